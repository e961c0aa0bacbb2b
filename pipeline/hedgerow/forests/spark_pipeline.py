"""Traces a Spark model's vector back through its pipeline's stages, to the data's own columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from hedgerow.errors import some_of
from hedgerow.forests import spark_transformers as transformers
from hedgerow.forests.checks import MOST_COLUMNS, checked_count
from hedgerow.forests.forest import Column, Element, Feature, Forest, Input, Product
from hedgerow.forests.preprocessing import Interaction, with_inputs
from hedgerow.forests.spark_stages import Stage
from hedgerow.forests.spark_transformers import Value

TRANSFORMERS_PACKAGE = "org.apache.spark.ml.feature."
SELECTORS = "ChiSqSelectorModel", "UnivariateFeatureSelectorModel", "VarianceThresholdSelectorModel", "VectorSlicer"
SAY_THE_SIZE = "Spark does not save a vector column's size, so put a VectorSizeHint for it first in the PipelineModel"


def behind_stages(model: Forest, stages: Sequence[Stage], features_column: str) -> Forest:
    """Returns the model on the data's columns, given the stages before it, and the name of the vector that it takes."""
    tracer = _Tracer(stages)
    if tracer.maker_of(features_column, len(stages)) is None:
        return model
    vector = tracer.vector(features_column, len(stages), len(model.columns))
    sources = list(tracer.sources)

    has_steps = any(value.factors or value.reading.steps for value in vector)
    has_selector = any(stage.kind in SELECTORS for stage in stages)
    if not has_steps and not has_selector:  # the model's columns are just the data's
        columns = [
            value.reading._replace(name=sources[value.source].name, element=sources[value.source].element)
            for value in vector
        ]
        return replace(model, columns=tuple(columns), named=True)

    forest = with_inputs(model, sources, list(map(_as_input, vector)), named=True)
    # Binding checks the type of each column that a feature reads, so these get one, though no tree tests it.
    inputs = (*forest.inputs, *map(Input, sorted(tracer.unconfirmed)))
    checks = [Feature((position,)) for position in range(len(forest.inputs), len(inputs))]
    return replace(forest, inputs=inputs, features=(*forest.features, *checks))


def _as_input(value: Value) -> Input | Interaction:
    if not value.factors:
        return Input(value.source, value.reading)
    factors = tuple(Input(factor.source, factor.reading) for factor in value.factors)
    absent_zeros = tuple(factor.zero == "absent" for factor in value.factors)
    return Interaction(factors, Product(absent_zeros, value.reading.steps))


def _unsupported(stage: Stage) -> ValueError:
    return ValueError(
        f"its pipeline has a {stage.kind}, which is not supported; "
        "apply that stage in Spark, and save a PipelineModel of just the stages after it"
    )


def _outputs(stage: Stage) -> list[str]:
    """Returns the columns that a stage makes. Only Spark's own transformers are sure to change no others."""
    if stage.metadata["class"].startswith(TRANSFORMERS_PACKAGE):
        if stage.kind == "VectorSizeHint":
            return [stage.param("inputCol")]
        if outputs := stage.param("outputCols") or stage.param("outputCol"):
            return outputs if isinstance(outputs, list) else [outputs]
    raise _unsupported(stage)


class _Made(NamedTuple):
    """What a column holds in each row."""

    values: list[Value]
    is_vector: bool


def _any_vector(values: Sequence[Value]) -> _Made:
    """A vector that may be dense in one row and sparse in the next."""
    checked_count(len(values), "columns", MOST_COLUMNS)
    return _Made([replace(value, zero="either") for value in values], is_vector=True)


class _Tracer:
    """Works out what a column holds `before` the stage at some position, since a later stage may replace it.

    A saved pipeline does not say which of the data's columns are vectors. One is taken for a number unless a `width`
    is known, which comes down from the model, or from a stage that learnt something about each element.
    """

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages
        self._outputs = list(map(_outputs, stages))
        self._made: dict[tuple[int, str], _Made] = {}
        self.sources: dict[Column, int] = {}  # the data's columns, numbered as they are met
        self._assumed: set[int] = set()  # those taken for numbers, until a stage bears that out
        # Those still only assumed when a selector picks by position. A vector among them would shift the later ones.
        self.unconfirmed: set[int] = set()

    def maker_of(self, name: str, before: int) -> int | None:
        """Returns the position of the stage that last made this column, or None if it is the data's own."""
        return next((position for position in reversed(range(before)) if name in self._outputs[position]), None)

    def vector(self, name: str, before: int, width: int | None) -> list[Value]:
        values, is_vector = self._column(name, before, width)
        if not is_vector:
            raise ValueError(f"its pipeline takes '{name}' as a vector; {SAY_THE_SIZE}")
        if width is not None and len(values) != width:
            raise ValueError(f"its pipeline makes {len(values):,} of the {width:,} numbers in '{name}'; {SAY_THE_SIZE}")
        if width is not None:
            self._assumed.difference_update(*(value.sources for value in values))
        return values

    def _column(self, name: str, before: int, width: int | None = None) -> _Made:
        position = self.maker_of(name, before)
        if position is None:
            return self._from_data(name, width)
        if (position, name) not in self._made:
            self._made[position, name] = self._output(position, self._outputs[position].index(name), width)
        return self._made[position, name]

    def _from_data(self, name: str, width: int | None) -> _Made:
        if width is None:
            source = self._source(Column(name))
            self._assumed.add(source)
            return _Made([Value(source, has_data_type=True)], is_vector=False)
        width = checked_count(width, "columns", MOST_COLUMNS)
        elements = [Column(name, element=Element(position, width)) for position in range(width)]
        return _any_vector([Value(self._source(element)) for element in elements])

    def _source(self, column: Column) -> int:
        return self.sources.setdefault(column, len(self.sources))

    def _output(self, position: int, which: int, width: int | None) -> _Made:
        """Returns what the stage at this position puts in one of its output columns."""
        stage = self._stages[position]
        if stage.kind == "VectorAssembler":
            return _any_vector(self._assembled(position, width))
        if stage.kind == "Interaction":
            columns = [self._column(name, position).values for name in stage.param("inputCols")]
            return _any_vector(transformers.interacted(columns))
        if stage.kind in SELECTORS:
            return _any_vector(self._selected(position))

        given = stage.for_each_column("inputCol", "inputCols")[which]
        if stage.kind in transformers.ON_NUMBERS:
            (value,) = self._column(given, position).values
            self._assumed -= value.sources
            values = transformers.ON_NUMBERS[stage.kind](stage, which, value)
            return _Made(values, is_vector=stage.kind == "OneHotEncoderModel")
        if stage.kind == "Binarizer":
            threshold = float(stage.for_each_column("threshold", "thresholds")[which])
            values, is_vector = self._column(given, position, width)
            values = [transformers.binarized(value, threshold, in_vector=is_vector) for value in values]
            return _any_vector(values) if is_vector else _Made(values, is_vector=False)
        if stage.kind in transformers.SCALERS:
            all_steps = transformers.SCALERS[stage.kind](stage)
            values = self.vector(given, position, len(all_steps))
            return _any_vector([value.then(*steps) for value, steps in zip(values, all_steps, strict=True)])
        if stage.kind == "VectorIndexerModel":
            values = self.vector(given, position, stage.fitted["numFeatures"])
            return _any_vector(transformers.vector_indexed(stage, values))
        if stage.kind == "VectorSizeHint":
            return _Made(self.vector(given, position, stage.param("size")), is_vector=True)
        raise _unsupported(stage)

    def _assembled(self, position: int, width: int | None) -> list[Value]:
        stage = self._stages[position]
        names = stage.param("inputCols")
        from_data = [name for name in names if self.maker_of(name, position) is None]
        widths = {}
        if width is not None and len(from_data) == 1:  # it takes up whatever room the others leave
            # The others are traced apart, so that this tracer still meets the data's columns in order.
            others = _Tracer(self._stages)
            room = width - sum(len(others._column(name, position).values) for name in names if name not in from_data)
            if room > 1 and not others._assumed:
                widths[from_data[0]] = room

        assembled = []
        for name in names:
            values, is_vector = self._column(name, position, widths.get(name))
            for number, value in enumerate(values):
                # The assembler refuses a null vector, as a one-hot encoding may be, but not a NaN within a vector.
                if not transformers.keeps_invalid(stage) and (not is_vector or value.zero == "absent"):
                    value = value.never_missing()
                assembled.append(replace(value, name=f"{name}_{value.name or number}" if is_vector else name))
        return assembled

    def _selected(self, position: int) -> list[Value]:
        stage = self._stages[position]
        is_slicer = stage.kind == "VectorSlicer"
        values = self.vector(stage.param("inputCol" if is_slicer else "featuresCol"), position, width=None)
        if is_slicer:
            position_of = {value.name: number for number, value in enumerate(values)}
            if unknown := [name for name in stage.param("names") if name not in position_of]:
                raise ValueError(f"its VectorSlicer picks {some_of(unknown)} by name; give it `indices` instead")
            chosen = [*stage.param("indices"), *(position_of[name] for name in stage.param("names"))]
        else:
            chosen = sorted(stage.fitted["selectedFeatures"])
        if not all(0 <= number < len(values) for number in chosen):
            raise ValueError(f"its {stage.kind} picks elements beyond the {len(values):,} it is given; {SAY_THE_SIZE}")
        for value in values[: max(chosen, default=0)]:
            self.unconfirmed |= value.sources & self._assumed
        return [values[number] for number in chosen]
