"""Finds whether each candidate's value is in its list. Values and elements are given as codes, which count from 0."""

import numpy as np

from hedgerow.kernels.jit import kernel


@kernel
def search_lists(
    codes: np.ndarray,
    list_rows: np.ndarray,
    starts: np.ndarray,
    lengths: np.ndarray,
    element_codes: np.ndarray,
    last_seen_in: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write 1, 0 or NaN for each candidate, as SQL would. A null list has the length -1.

    `last_seen_in` has a -1 for each code, and the last code stands for null. A list is read once for each run of
    candidates that share it, so a user's long history costs little for each item.
    """
    null = len(last_seen_in) - 1
    current = -1
    for candidate in range(len(out)):
        row = list_rows[candidate]
        if row != current:
            current = row
            for position in range(starts[row], starts[row] + lengths[row]):
                last_seen_in[element_codes[position]] = row

        code = codes[candidate]
        if lengths[row] <= 0:
            out[candidate] = np.nan if lengths[row] < 0 else 0.0
        elif code == null:
            out[candidate] = np.nan
        elif last_seen_in[code] == row:
            out[candidate] = 1.0
        else:
            out[candidate] = np.nan if last_seen_in[null] == row else 0.0
