"""Bins a column that has more categories than a byte has values, as several features.

The commoner categories have a bin each, in *pages* of 255. Each page is split by sets, as any column of categories is,
and so can learn how a category acts together with other features. pages.py says how they all fit in two bytes.

The column's own feature is a number: each category's place when all are sorted by their *effect* on the label. One
split on that parts thousands of categories, however rare. The model's list has the categories in that order, so that a
code is a place, and both kinds are plain LightGBM splits on the one column.

A rare category's effect would give its own rows' labels away, and the trees would trust it too far. So the training
rows are dealt into folds, and each row is placed by the effect that the other folds give its category.

The effects come from every training row, so until all are read the two bytes hold the digits of a provisional code.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from hedgerow.bins.search import MISSING
from hedgerow.config.training_file import TrainSpec
from hedgerow.forests.forest import Column
from hedgerow.training.dataset import Dataset
from hedgerow.training.feature_bins import BYTE_VALUES, FeatureBins, Page, cuts_between, even_shares, further_bytes
from hedgerow.training.pages import HOME, TWO_BYTES, plain_homes

FOLDS = 5
NO_FOLD = FOLDS  # tables have a row for leaving out each fold, and then this one
FEWEST_ROWS = 3  # rarer categories count as missing, so that the trees learn what to do with unseen ones
SURE_ROWS = 250  # with so many, a category has one place in every fold, so that a split can tell it from the next
SMOOTHING_ROWS = 10  # each effect is drawn towards 0, as if by so many more rows
PAGE_ROWS = 10  # with fewer, a category has no bin of its own, since it would only overfit
MOST_PAGES = 16  # with more, each would be drawn too seldom; see draws.py


def settle_categories(
    features: Sequence[FeatureBins], spec: TrainSpec, data: Dataset, held_out: Dataset | None
) -> tuple[list[FeatureBins], Dataset, Dataset | None]:
    """Gives the final features and datasets. In those, bins replace the provisional codes, and `homes` is filled in."""
    settled = list(features)
    page_homes = []
    for position, byte in further_bytes(features).items():
        settled[position], pages = _settle(features[position].column, position, byte, spec, data, held_out)
        settled += pages
        # Even a short page claims every bin, since counting sums them all to find its missing rows.
        page_homes += [(byte, number, TWO_BYTES, BYTE_VALUES) for number in range(len(pages))]
    own_homes = plain_homes([feature.bin_count for feature in settled[: len(features)]])
    homes = np.array(own_homes.tolist() + page_homes, HOME)
    return settled, data._replace(homes=homes), held_out._replace(homes=homes) if held_out else None


def _settle(
    column: Column, position: int, byte: int, spec: TrainSpec, data: Dataset, held_out: Dataset | None
) -> tuple[FeatureBins, list[FeatureBins]]:
    """Does that for one column, and gives its own feature and its pages. Only `data`'s labels count."""
    assert column.categories is not None
    missing_code = len(column.categories)
    codes = _provisional_codes(data, byte, missing_code)
    counts = np.bincount(codes, minlength=missing_code)[:missing_code]
    commonest_first = np.argsort(-counts, kind="stable")
    # A single tree has too few splits to go page by page, and nothing to keep their sets from overfitting.
    most_paged = BYTE_VALUES if spec.grow == "tree" else MOST_PAGES * BYTE_VALUES
    paged = commonest_first[: min(np.count_nonzero(counts >= PAGE_ROWS), most_paged)]

    folds = _deal(data, spec.seed)
    effects = _effects(codes, missing_code + 1, folds, spec.objective, data)
    sure = np.flatnonzero(counts >= SURE_ROWS)
    effects[:, sure] = effects[NO_FOLD, sure]
    kept = np.union1d(commonest_first[:BYTE_VALUES], np.flatnonzero(counts >= FEWEST_ROWS))
    kept = kept[np.argsort(effects[NO_FOLD, kept], kind="stable")]
    rising_effects = effects[NO_FOLD, kept]
    effect_cuts = np.unique(rising_effects[even_shares(counts[kept])])

    place_bins = np.full(effects.shape, MISSING, np.uint8)
    place_bins[:, kept] = np.searchsorted(effect_cuts, effects[:, kept])
    page_bytes = np.full((missing_code + 1, 2), MISSING, np.uint8)
    page_bytes[:, 0] = np.arange(missing_code + 1) % BYTE_VALUES  # unused, but adding to one bin over and over is slow
    page_bytes[paged, 1], page_bytes[paged, 0] = np.divmod(np.arange(len(paged)), BYTE_VALUES)
    data.bins[:, position] = place_bins[folds, codes]
    data.bins[:, byte : byte + 2] = page_bytes.take(codes, axis=0)
    if held_out:
        codes = _provisional_codes(held_out, byte, missing_code)
        held_out.bins[:, position] = place_bins[NO_FOLD, codes]
        held_out.bins[:, byte : byte + 2] = page_bytes.take(codes, axis=0)

    ordered = Column(column.name, tuple(column.categories[code] for code in kept))
    place_cuts = np.searchsorted(rising_effects, effect_cuts, side="right") - 0.5
    final_codes = np.empty(missing_code, np.int64)
    final_codes[kept] = np.arange(len(kept))
    return FeatureBins(ordered, place_cuts, is_category=False), _pages(ordered, position, final_codes[paged])


def _pages(column: Column, position: int, codes: np.ndarray) -> list[FeatureBins]:
    """Gives a feature for each 255 of the codes."""
    pages = [Page(position, codes[first : first + BYTE_VALUES]) for first in range(0, len(codes), BYTE_VALUES)]
    return [FeatureBins(column, cuts_between(len(page.codes)), is_category=True, page=page) for page in pages]


def _provisional_codes(data: Dataset, byte: int, missing_code: int) -> np.ndarray:
    """Puts the two digits together."""
    return np.minimum(data.bins[:, byte] + data.bins[:, byte + 1].astype(np.uint16) * BYTE_VALUES, missing_code)


def _deal(data: Dataset, seed: int) -> np.ndarray:
    """Gives each row a fold. In a ranking, a row's excess tells of its user's others, so they all share one."""
    rng = np.random.default_rng(seed)
    if data.user_starts is None:
        return rng.integers(FOLDS, size=len(data.labels), dtype=np.uint8)
    sizes = np.diff(data.user_starts)
    return np.repeat(rng.integers(FOLDS, size=len(sizes), dtype=np.uint8), sizes)


def _effects(codes: np.ndarray, code_count: int, folds: np.ndarray, objective: str, data: Dataset) -> np.ndarray:
    """Gives each category's mean excess, as `(FOLDS + 1, code_count)`.

    With several classes it takes the one that the category most favours, and adds that one's number. So the categories
    are sorted by their class, and then by how much they favour it.
    """
    cells = folds * np.int64(code_count) + codes
    weights = None if data.weights is None else data.weights / np.float32(data.weights.mean(dtype=np.float64) or 1)

    def sums_of(values: np.ndarray | None) -> np.ndarray:
        by_fold = np.bincount(cells, values, FOLDS * code_count).reshape(FOLDS, code_count)
        whole = by_fold.sum(axis=0)
        return np.vstack([whole - by_fold, whole])

    smoothed_weights = sums_of(weights) + SMOOTHING_ROWS
    effects = greatest = np.full(smoothed_weights.shape, -np.inf)
    for number, excess in enumerate(_excesses(objective, data, weights)):
        if weights is not None:
            excess *= weights
        means = sums_of(excess) / smoothed_weights
        effects = np.where(means > greatest, number + means, effects)
        greatest = np.maximum(greatest, means)
    return effects


def _excesses(objective: str, data: Dataset, weights: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yields how far each label is above the mean, or in a ranking its user's mean; or the same for each class."""
    if data.user_starts is not None:
        sizes = np.diff(data.user_starts)
        user_means = np.add.reduceat(data.labels, data.user_starts[:-1], dtype=np.float64) / sizes
        yield data.labels - np.repeat(user_means, sizes)
        return
    targets = (data.labels == label for label in np.unique(data.labels)) if objective == "multiclass" else [data.labels]
    for target in targets:
        yield target - np.mean(target if weights is None else target * weights, dtype=np.float64)
