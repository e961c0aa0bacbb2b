"""What tasks report."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from hedgerow.cluster.exchange import Spill
from hedgerow.engines.calibration import Calibration
from hedgerow.engines.engine import Blocks
from hedgerow.features.columns import MatchCounts
from hedgerow.ranking.tally import Tally


@dataclass
class Outcome:
    """What one task did, or several."""

    rows_in: int = 0
    rows_out: int = 0
    groups: int = 0
    repeated_pairs: int = 0
    parts: list[str] = field(default_factory=list)
    spills: list[Spill] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    calibrations: set[Calibration] = field(default_factory=set)

    def add(self, other: "Outcome") -> None:
        self.rows_in += other.rows_in
        self.rows_out += other.rows_out
        self.groups += other.groups
        self.repeated_pairs += other.repeated_pairs
        self.parts += other.parts
        self.spills += other.spills
        self.tally.add(other.tally)
        self.calibrations |= other.calibrations

    def to_json(self) -> bytes:
        """Not a pickle, since staging may be on storage that others can write."""

        def plain(value: object) -> object:
            return (
                value.tobytes().hex()
                if isinstance(value, np.ndarray)
                else list(value)
                if isinstance(value, set)
                else vars(value)
            )

        return json.dumps(self, default=plain).encode()

    @classmethod
    def from_json(cls, content: bytes) -> "Outcome | None":
        """None if it is damaged."""

        def counter(counts: dict[str, int]) -> Counter[int]:
            return Counter({int(key): count for key, count in counts.items()})

        try:
            own = json.loads(content)
            tally = own["tally"]
            tally |= {name: MatchCounts(*map(counter, tally[name].values())) for name in ("categories", "lookups")}
            tally |= {"nulls": Counter(tally["nulls"]), "seconds": defaultdict(float, tally["seconds"])}
            own["tally"] = Tally(**tally | {"sample": np.frombuffer(bytes.fromhex(tally["sample"])).reshape(-1, 2)})
            own["spills"] = [Spill(*spill) for spill in own["spills"]]
            own["calibrations"] = {
                Calibration(tuple(a), b, Blocks(*c), *rest) for a, b, c, *rest in own["calibrations"]
            }
            return cls(**own)
        except (ValueError, KeyError, TypeError):
            return None
