"""Runs a step's tasks on the cluster, with retries, and skips those that an earlier run finished."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from hedgerow.cluster.exchange import Spill
from hedgerow.cluster.interface import Cluster
from hedgerow.cluster.outcome import Outcome
from hedgerow.publishing.staging import Stage
from hedgerow.tables.retries import with_retries

Watch = Callable[[str, int, int, Outcome], None]


class _Step(NamedTuple):
    function: Callable[..., Any]
    shared: Any
    stage: Stage


def _task(step: _Step, marked_item: tuple[str, Any]) -> Any:
    """A task that ends in an `Outcome` records it, last of all, under its marker."""
    marker, item = marked_item

    def attempt() -> Any:
        result = step.function(step.shared, item)
        if isinstance(result, Outcome):
            step.stage.write(marker, result.to_json())
        return result

    return with_retries(attempt)


class Steps:
    """After each task, `watch` gets the step's name, its tasks done and in all, and `total`."""

    def __init__(self, cluster: Cluster, stage: Stage, watch: Watch) -> None:
        self.cluster, self._watch, self.stage = cluster, watch, stage
        self._staged, self._count = stage.names(), 0
        self.total = Outcome()
        self.reused = 0

    def results(
        self, name: str, function: Callable[..., Any], shared: Any, items: Sequence[Any], on_card: bool = False
    ) -> list[Any]:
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

        self._count += 1
        if items:
            self._watch(name, 0, len(items), self.total)
        left = []
        for item in items:
            marker = hashlib.sha256(repr((self._count, item)).encode(errors="replace")).hexdigest()[:32] + ".done"
            if earlier := self._finished_earlier(marker):
                self.reused += 1
                done(earlier)
            else:
                left.append((marker, item))
        if left:
            self.cluster.run(_task, _Step(function, shared, self.stage), left, done, name, on_card)
        return results

    def spills(
        self, name: str, function: Callable[..., Outcome], shared: Any, items: Sequence[Any], on_card: bool = False
    ) -> list[Spill]:
        """Run a step, and give what its tasks spilled, in the order of the files' names."""
        before = len(self.total.spills)
        self.results(name, function, shared, items, on_card)
        return sorted(self.total.spills[before:])

    def _finished_earlier(self, marker: str) -> Outcome | None:
        if marker not in self._staged:
            return None
        outcome = Outcome.from_json(with_retries(partial(self.stage.read, marker)))
        return outcome if outcome and self._staged >= {*outcome.parts, *(own.name for own in outcome.spills)} else None
