"""What a run did."""

from dataclasses import dataclass
from pathlib import Path

from hedgerow.engines.calibration import Calibration


@dataclass(frozen=True)
class Report:
    run_id: str
    output: Path
    rows_in: int
    rows_out: int
    users: int | None  # None where nothing was ranked
    files_out: int
    skipped_files: list[Path]
    unseen_categories: dict[str, int]  # for each column, the values that a model's list lacked
    calibrations: list[Calibration]
    seconds: float

    def __str__(self) -> str:
        users = "" if self.users is None else f" for {self.users:,} users"
        lines = [
            ("scored", f"{self.rows_in:,} rows in {self.seconds:.1f} s"),
            *(("engine", str(calibration)) for calibration in self.calibrations),
            *(("unseen", f"{count:,} values of {name}") for name, count in self.unseen_categories.items()),
            *([("skipped", f"damaged files: {len(self.skipped_files):,}")] if self.skipped_files else []),
            ("wrote", f"{self.rows_out:,} rows{users} to {self.output}"),
        ]
        return "\n".join(f"{label:<7} {text}" for label, text in lines)
