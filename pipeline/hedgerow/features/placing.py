"""Works out which column owns each category list, for models that store the lists without saying."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from hedgerow.arrays import is_text
from hedgerow.errors import ConfigError
from hedgerow.forests.forest import Forest


def place_categories(forest: Forest, types: Mapping[str, pa.DataType]) -> Forest:
    lists = forest.loose_categories
    if not lists:
        return forest
    kinds = {at: types[column.name] for at, column in enumerate(forest.columns) if column.name in types}
    texts = [at for at, kind in kinds.items() if is_text(kind)]
    dictionaries = [at for at, kind in kinds.items() if pa.types.is_dictionary(kind)]
    options = [[at for at in loose.fits if at not in kinds or _could_hold(kinds[at], loose.values)] for loose in lists]

    earliest = _earliest(options)
    latest = [-at for at in reversed(_earliest([-at for at in reversed(own)] for own in reversed(options)))]
    usual = [loose.likely for loose in lists if loose.likely is not None]
    # Most telling first: the dtypes that training went by, the usual training, string columns, the only way that fits.
    guesses = [
        guess
        for guess in (dictionaries, usual, texts, earliest if earliest == latest else [])
        if len(guess) == len(lists) and all(at in own for at, own in zip(guess, options, strict=True))
    ]
    owners = next((guess for guess in guesses if set(texts) <= set(guess)), guesses[0] if guesses else usual)
    if not owners:
        raise ConfigError(
            f"it stores {len(lists)} category lists without their columns, and the data does not settle which they "
            "are; give every list as `categories: {column: [values]}`, in the order of its pandas_categorical line"
        )
    columns = list(forest.columns)
    for at, loose in zip(owners, lists, strict=True):
        if columns[at].categories is None:
            columns[at] = replace(columns[at], categories=loose.values)
    return replace(forest, columns=tuple(columns), loose_categories=())


def _could_hold(kind: pa.DataType, values: Sequence[object]) -> bool:
    return is_text(kind) or pa.types.is_null(kind) or not any(isinstance(value, str) for value in values)


def _earliest(options: Iterable[Iterable[int]]) -> list[int]:
    """The first of each list's ascending options that keeps the lists in order; empty if there is no such way."""
    chosen: list[int] = []
    for own in options:
        at = next((at for at in own if not chosen or at > chosen[-1]), None)
        if at is None:
            return []
        chosen.append(at)
    return chosen
