"""A trained model as plain data: its columns, the features made from them, its trees and its link.

What a model has thousands of is a named tuple, which is several times as quick as a dataclass to make, copy and hash.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from hedgerow.forests.steps import Steps, tell_nan_from_null
from hedgerow.forests.trees import Trees

CategoryValue = str | int | float | bool
LinkFunction = Literal[
    "identity",
    "sigmoid",
    "softmax",
    "exp",
    "softplus",
    "signed_square",
    "step",
    "shares",
    "sorted",
    "rising",
    "mean_and_variance",
]


@dataclass(frozen=True)
class Element:
    """One place in a column of lists or vectors, each of which must have `width` numbers."""

    position: int  # from 0
    width: int
    absent_is_missing: bool = False  # what a sparse vector leaves out is otherwise zero


class Column(NamedTuple):
    """One input of a model, and how it becomes a number."""

    name: str
    categories: tuple[CategoryValue, ...] | None = None  # a value's code is its position in the list
    other_code: int | None = None  # for unlisted values and nulls, which otherwise count as missing
    null_code: int | None = None  # where the trainer took a null for a category of its own
    list_is_lost: bool = False  # the file's list is damaged, so the user must give one
    list_is_unknown: bool = False  # the file has no list for this category; the user gives one, or says `codes`
    hashed: bool = False  # the number is CatBoost's hash of the value's text
    seen_hashes: bytes | None = None  # those met in training, where the model tells, as sorted int64s
    needs_value: bool = False  # the trainer refuses a null
    fill: CategoryValue | None = None  # stands in for a null
    marker: tuple[float, float] | None = None  # numbers within these bounds mean missing
    steps: Steps = ()  # a pipeline's, on the number or the code
    list_is_partial: bool = False  # it has only the values that a step replaces, so no other counts as unseen
    path: tuple[str, ...] = ()  # the fields that lead to it, once it is bound to a column of structs
    element: Element | None = None  # where it is, if that column or field holds lists

    @property
    def is_category(self) -> bool:
        """Whether its values are hashed or found in a list, and not read as numbers."""
        return self.hashed or self.categories is not None

    @property
    def dotted_name(self) -> str:
        """The name of the column or field that it is read from, such as `profile.age`."""
        return ".".join([self.name, *self.path])

    @property
    def label(self) -> str:
        """What a user calls it, such as `profile.age` or `embedding[3]`."""
        return f"{self.dotted_name}[{self.element.position}]" if self.element else self.dotted_name


class Input(NamedTuple):
    """What a pipeline gives its model: one of its own columns, read in one way. The reading's name means nothing."""

    source: int
    reading: Column = Column("")


class Number(NamedTuple):
    """The rule for a feature that is its column's number."""

    missing: tuple[float, float] | None = None  # values within these bounds count as missing
    zero: float = 0.0  # values this close to zero count as zero
    whole: Literal["towards zero", "down from float32"] | None = None


@dataclass(frozen=True)
class Product:
    """The rule for a feature that is its columns' product, in order, after some steps."""

    absent_zeros: tuple[bool, ...]  # for each column, whether its zero makes the product zero, even with NaN or inf
    steps: Steps = ()


class KeyPart(NamedTuple):
    """What one column adds to a combination's key: its hash, or whether it is `above` or `equals` a given number.

    `above` is a float32, and a value is rounded to one before it is compared.
    """

    above: float | None = None
    missing_is_above: bool = False
    equals: int | None = None


@dataclass(frozen=True, eq=False)
class Combination:
    """The parts that make one key of several columns' values, and the keys that were met in training."""

    parts: tuple[KeyPart, ...]
    keys: np.ndarray  # uint64


@dataclass(frozen=True, eq=False)
class Statistic:
    """The rule for a feature that is looked up by a combination of columns: CatBoost's CTR."""

    combination: Combination
    values: np.ndarray  # float32: one for each key, then one for any other


class Feature(NamedTuple):
    """A value that the trees' conditions read, made by a rule from the columns at these positions."""

    columns: tuple[int, ...]
    rule: Number | Product | Statistic = Number()


@dataclass(frozen=True)
class LooseCategories:
    """A category list that the file stores without its column. Such lists are in column order."""

    values: tuple[CategoryValue, ...]
    # The columns whose training values could be its codes, each with how many codes they span, or 0 if not recorded.
    fits: dict[int, int]
    likely: int | None  # its column, if the model was trained in the usual way


@dataclass(frozen=True, eq=False)
class Finish:
    """Turns sums into raw scores: `sum * scale / divisor + bias`."""

    scale: float = 1.0
    divisor: int = 1
    bias: np.ndarray | None = None  # for each output


class Sigmoid(NamedTuple):
    """A calibration curve: `1 / (1 + exp(slope * x + intercept))`."""

    slope: float
    intercept: float


@dataclass(frozen=True, eq=False)
class Isotonic:
    """A calibration curve: straight lines between these points, and level beyond them."""

    x: np.ndarray
    y: np.ndarray


class Calibrated(NamedTuple):
    """One member of a calibrated classifier: its own link, and a curve for each of its outputs."""

    link: "Link"
    curves_take: Literal["raw scores", "probabilities", "logits"]
    curves: tuple[Sigmoid | Isotonic, ...]


@dataclass(frozen=True)
class Link:
    """Turns raw scores into predictions: `function(max(raw, floor) / divisor * slope)`.

    With `members`, it is instead the mean of their probabilities. Each takes the next of the raw scores.
    """

    function: LinkFunction = "identity"
    divisor: int = 1
    slope: float = 1.0
    floor: float = -np.inf
    members: tuple[Calibrated, ...] = ()


@dataclass(frozen=True, eq=False)
class LeafRecords:
    """What the trainer recorded of each leaf, in the order of `Trees.leaves`. Scoring has no use for it.

    A leaf's weight says how much of the training data reached it. The weights are parsed only when they are wanted, and
    `read_weights` raises `ValueError` if the file lacks them. Leaves that `first_rounds` cuts off keep their records.
    """

    read_weights: Callable[[], np.ndarray]
    numbers: np.ndarray | None = None  # the trainer's number for each, unless it counts each tree's leaves from 0


@dataclass(frozen=True, eq=False)
class Forest:
    """A trained model, in the same form whatever library trained it.

    A row's `columns` make its `features`, which pick a leaf in each of the `trees`. The leaves are added to `start`,
    `finish` turns those sums into raw scores, and `link` turns raw scores into predictions.

    A pipeline also has `inputs`, which are made from its columns, and its features are made from those. Binding it to
    data folds them away.
    """

    library: str
    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    trees: Trees
    round_ends: np.ndarray  # the number of trees after each round
    start: np.ndarray  # each sum before the first tree, in the dtype of the leaves
    link: Link
    finish: Finish = Finish()
    inputs: tuple[Input, ...] = ()
    link_doubt: str = ""  # why the link is not known, if it is not; only raw scores can then be given
    positive_class: int | None = None  # the only sum to show, where the link needs the other class too
    best_rounds: int | None = None  # where early stopping tells the trainer to use only so many
    has_tree_weights: bool = False  # which the trainer applies as it adds; the leaves already allow for them
    float32_input: bool = False  # the thresholds already allow for this; a missing marker must too
    arrays_hold_values: bool = False  # rather than codes, where a column has a category list
    named: bool = True  # false where the trainer made the column names up
    spaces_became_underscores: bool = False
    given_names: frozenset[str] = frozenset()  # those that the user chose, which match a column exactly
    loose_categories: tuple[LooseCategories, ...] = ()
    categorical_columns: frozenset[int] = frozenset()  # those trained as categories, where the lists are loose
    given_categories: frozenset[int] = frozenset()  # the columns that the user's `categories` settled
    sha256: str = ""  # of its files, where it was read by `read_with_digest`
    leaf_records: LeafRecords | None = None

    def __post_init__(self) -> None:
        trees = self.trees
        used = self.used_columns
        if used and not 0 <= used[0] <= used[-1] < len(self.columns):
            raise ValueError("a split names a column that the model does not have")
        tested = trees.splits.feature
        if len(tested) and not 0 <= tested.min() <= tested.max() < len(self.features):
            raise ValueError("a split names a feature that the model does not have")
        if trees.output.min() < 0 or int(trees.output.max()) + trees.leaves.shape[1] > len(self.start):
            raise ValueError("a tree feeds an output that the model does not have")
        if self.start.ndim != 1 or self.start.dtype != trees.leaves.dtype:
            raise ValueError("its starting values do not match its leaves")
        if self.finish.bias is not None and self.finish.bias.shape != self.start.shape:
            raise ValueError("its bias does not match its outputs")
        ends = self.round_ends
        if not len(ends) or ends[-1] != len(trees) or ends[0] <= 0 or (ends[1:] <= ends[:-1]).any():
            raise ValueError("its rounds do not match its trees")

    @property
    def outputs(self) -> int:
        """The number of scores that the model gives for a row."""
        if self.link.members:
            return len(self.link.members[0].curves)
        return len(self.start) if self.positive_class is None else 1

    @property
    def used_columns(self) -> list[int]:
        """The positions of the columns that some feature is made from, in order."""
        read = self._read_by_features
        return sorted({self.inputs[position].source for position in read}) if self.inputs else read

    @property
    def tells_nan_from_null(self) -> bool:
        """Whether a NaN and a null may get different scores, as they may in a Spark pipeline."""
        readings = [*self.columns, *(reading for _, reading in self.inputs)]
        return any(tell_nan_from_null(reading.steps) for reading in readings if reading.steps)

    @property
    def _read_by_features(self) -> list[int]:
        return sorted(set().union(*[feature.columns for feature in self.features]))

    def just_columns(self) -> "Forest":
        """Returns a small stand-in that binds and reads columns as this forest does, but scores nothing of use."""
        return replace(
            self,
            features=tuple(Feature((position,)) for position in self._read_by_features),
            trees=self.trees.between(0, 1).renumbered([0] * len(self.features)),
            round_ends=np.array([1]),
        )

    def later_rounds(self, count: int) -> "Forest":
        """Returns the model without its first `count` rounds. Its trees are to be added to `first_rounds`' sums."""
        first_tree = int(self.round_ends[count - 1])
        trees = self.trees.between(first_tree, len(self.trees))
        return replace(self, trees=trees, round_ends=self.round_ends[count:] - first_tree, leaf_records=None)

    def first_rounds(self, count: int) -> "Forest":
        """Returns the model as it stood after `count` rounds. An average is then over just those."""
        trees = self.trees.between(0, int(self.round_ends[count - 1]))
        used = trees.used_features()
        return replace(
            self,
            features=tuple(self.features[feature] for feature in used),
            trees=trees.renumbered(np.searchsorted(used, np.arange(len(self.features)))),
            round_ends=self.round_ends[:count],
            link=replace(self.link, divisor=min(self.link.divisor, count)),
            finish=replace(self.finish, divisor=min(self.finish.divisor, count)),
            best_rounds=None,
        )
