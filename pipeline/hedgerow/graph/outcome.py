"""What tasks report, and the running of one step's tasks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from hedgerow.engines.calibration import Calibration
from hedgerow.graph.cluster import Cluster
from hedgerow.graph.exchange import Spill
from hedgerow.ranking.tally import Tally


@dataclass
class Outcome:
    """What one task did, or several."""

    rows_in: int = 0
    rows_out: int = 0
    groups: int = 0
    parts: list[str] = field(default_factory=list)
    spills: list[Spill] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    calibrations: set[Calibration] = field(default_factory=set)

    def add(self, other: "Outcome") -> None:
        self.rows_in += other.rows_in
        self.rows_out += other.rows_out
        self.groups += other.groups
        self.parts += other.parts
        self.spills += other.spills
        self.tally.add(other.tally)
        self.calibrations |= other.calibrations


class Steps:
    """Runs one step after another. After each task, `watch` gets the step, its tasks done and in all, and `total`."""

    def __init__(self, cluster: Cluster, watch: Callable[[str, int, int, Outcome], None]) -> None:
        self._cluster, self._watch = cluster, watch
        self.total = Outcome()

    def results(self, name: str, function: Callable[..., Any], shared: Any, items: Sequence[Any]) -> list[Any]:
        """Of `function(shared, item)`, in any order. An `Outcome` is added to the total instead."""
        results, finished = [], 0

        def done(result: Any) -> None:
            nonlocal finished
            finished += 1
            if isinstance(result, Outcome):
                self.total.add(result)
            else:
                results.append(result)
            self._watch(name, finished, len(items), self.total)

        if items:
            self._watch(name, 0, len(items), self.total)
            self._cluster.run(function, shared, items, done)
        return results

    def spills(self, name: str, function: Callable[..., Outcome], shared: Any, items: Sequence[Any]) -> list[Spill]:
        """Run a step, and give what its tasks spilled, in the order of the files' names."""
        before = len(self.total.spills)
        self.results(name, function, shared, items)
        return sorted(self.total.spills[before:])
