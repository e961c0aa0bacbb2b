"""Data to train small models of any library on."""

import numpy as np
import pandas as pd

WORDS = ["", "x", "NO", "a b", "x" * 20, "x" * 40, "x" * 70, "zebra"]


def numeric_task(rows=1500, missing=0.05):
    """Returns a matrix of shape (rows, 5), and a signal to make any kind of label from. Column 3 holds codes."""
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(rows, 5))
    matrix[:, 2] = rng.integers(-2, 3, rows)
    matrix[:, 3] = rng.integers(0, 40, rows)
    signal = matrix[:, 0] + np.sin(3 * matrix[:, 1]) + matrix[:, 2] ** 2 / 3 + (matrix[:, 3] % 3 == 0) - 1
    gaps = rng.random(matrix.shape) < missing
    return np.where(gaps, np.nan, matrix), signal + 2 * gaps[:, 4]


def mixed_task(rows=1500, seed=0, words=WORDS):
    """Returns a frame with string, integer and two-valued categories whose effects interact, and its signal."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=rows),
            "word": rng.choice(words, rows),
            "page views": np.where(rng.random(rows) < 0.1, np.nan, rng.exponential(size=rows)),
            "shop": rng.choice([-7, 3, 10, 500, 2**40], rows),
            "flag": rng.choice(["yes", "no"], rows),
        }
    )
    long_word = frame.word.str.len() % 2 == 0
    big_shop = frame.shop > 5
    signal = frame.x * (2 * big_shop - 1) + 2 * (long_word ^ (frame.flag == "yes")) + (long_word ^ big_shop)
    return frame, (signal + frame["page views"].fillna(3) / 2 - 2 + rng.normal(size=rows) / 3).to_numpy()


def classes(signal, count=2):
    """Cuts a signal into `count` classes, of which there may be up to four."""
    return np.digitize(signal, [0, 1, 2][: count - 1])
