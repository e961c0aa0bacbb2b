"""The conditions that trees test, as arrays.

Each reader restates its library's comparisons as one of two conditions on a float64 value `x`. A row goes right when

- `x > threshold`, or
- `x` is a member of the split's set, where the threshold is NaN.

A NaN value goes right when the split's `missing_right` says so.
"""

from dataclasses import dataclass

import numpy as np

from hedgerow.ragged import counting_within


@dataclass(frozen=True, eq=False)
class Splits:
    """Some conditions, each with its feature."""

    feature: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    set_start: np.ndarray  # split n's set is members[set_start[n] : set_start[n + 1]], sorted
    members: np.ndarray

    def __len__(self) -> int:
        return len(self.feature)

    def set_of(self, split: int) -> np.ndarray:
        """Returns the sorted values that send a row right at a split whose threshold is NaN."""
        return self.members[self.set_start[split] : self.set_start[split + 1]]

    def take(self, positions: np.ndarray) -> "Splits":
        """Returns the splits at these positions, which may repeat."""
        set_start = np.zeros(len(positions) + 1, np.int64)
        members = self.members
        if len(members):
            old_start = self.set_start[positions]
            set_sizes = self.set_start[positions + 1] - old_start
            np.cumsum(set_sizes, out=set_start[1:])
            members = members[np.repeat(old_start, set_sizes) + counting_within(set_sizes)]
        return Splits(
            feature=self.feature[positions],
            threshold=self.threshold[positions],
            missing_right=self.missing_right[positions],
            set_start=set_start,
            members=members,
        )

    def repeats(self) -> np.ndarray:
        """Says, for each split, whether it is the same as the one before it."""
        threshold_bits = self.threshold.view(np.int64)  # by which the NaN of one set equals that of another
        is_repeat = np.zeros(len(self), bool)
        is_repeat[1:] = threshold_bits[1:] == threshold_bits[:-1]
        is_repeat[1:] &= self.feature[1:] == self.feature[:-1]
        is_repeat[1:] &= self.missing_right[1:] == self.missing_right[:-1]
        if len(self.members):
            set_sizes = np.diff(self.set_start)
            is_repeat[1:] &= set_sizes[1:] == set_sizes[:-1]
            splits = np.flatnonzero(is_repeat & (set_sizes > 0))
            sizes = set_sizes[splits]
            split_of_member = np.repeat(splits, sizes)
            positions = np.flatnonzero(np.repeat(is_repeat, set_sizes))
            differs = self.members[positions] != self.members[positions - np.repeat(sizes, sizes)]
            is_repeat[split_of_member[differs]] = False
        return is_repeat
