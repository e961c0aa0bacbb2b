"""Follows one candidate through a job, for `hedgerow explain --item`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from hedgerow.errors import ConfigError, DataError
from hedgerow.features.inputs import values_within
from hedgerow.features.places import places_of
from hedgerow.forests.forest import Forest
from hedgerow.job.candidate import Candidate, FeatureValue, ModelView
from hedgerow.job.explanation import (
    batches_of_user,
    fates_of,
    has_key,
    key_from_text,
    scoring_steps,
    user_key,
    without_cuts,
)
from hedgerow.job.plan import Plan
from hedgerow.predict.models import LoadedModel
from hedgerow.ranking.batch import Batch
from hedgerow.ranking.pipeline import Pipeline
from hedgerow.ranking.result import EARLY, RANK, SCORE
from hedgerow.ranking.tally import Tally
from hedgerow.ranking.top_k import sorted_order
from hedgerow.values.arrays import from_numpy, rows_where, to_numpy, whole
from hedgerow.values.texts import usual_texts


def explain_item(plan: Plan, declared_types: Mapping[str, str], user: str | None, item: str) -> Candidate:
    """The fate of one of the user's candidates, with each model's feature values and their contributions."""
    group = plan.result.group
    item_column = plan.result.item
    if item_column is None:
        raise ConfigError("--item needs input.item, to find the candidate by")
    pipeline = without_cuts(plan)
    item_key = key_from_text("--item", item, item_column, pipeline)
    key = user_key(user, plan)
    batches_of_item = []

    def noting_the_item() -> Iterator[Batch]:
        """The user's batches. The item's rows are set aside first, since scoring a batch drops rows from it."""
        for batch in batches_of_user(key, plan, pipeline, declared_types):
            is_the_item = has_key(item_column, batch.column(item_column), item_key, pipeline)
            if is_the_item.any():
                batches_of_item.append(_unscored_copy(batch, np.flatnonzero(is_the_item)))
            yield batch

    candidates = fates_of(noting_the_item(), user, key, plan, pipeline)
    its_rows = rows_where(candidates, has_key(item_column, whole(candidates[item_column]), item_key, pipeline))
    if not its_rows:
        among = f" among those of the {group} {user}" if group else ""
        raise DataError(f"no candidate{among} has the {item_column} {item}")
    # A row that was dropped may still be filled in from the fallback, and then both are part of its story.
    fates = list(dict.fromkeys(its_rows.columns[-1].to_pylist()))
    places = its_rows[RANK].drop_null().to_pylist() if RANK in its_rows.column_names else []

    row = _row_that_counts(batches_of_item, pipeline) if batches_of_item else None
    return Candidate(
        keys={name: text for name, text in [(group, user), (item_column, item)] if name and text is not None},
        fate="; ".join(fates),
        rank=places[0] if places else None,
        score=float(row.scores[SCORE][0]) if row and row.scores else None,
        models={model.name: _view(model, row, pipeline) for model in pipeline.models} if row else {},
    )


def _unscored_copy(batch: Batch, rows: np.ndarray) -> Batch:
    """Some rows of a batch that is yet to be scored. Either can then be scored without changing the other."""
    copy = replace(batch, scores={})
    copy.keep(rows)
    return copy


def _row_that_counts(batches: list[Batch], pipeline: Pipeline) -> Batch:
    """Of one pair's rows, the scored one by which it is ranked; or the first, as it was, if all are dropped."""
    result = pipeline.result
    assert result
    first = _unscored_copy(batches[0], np.array([0]))
    for batch in batches:
        for step in scoring_steps(pipeline):
            step.apply(batch, Tally())
    rows = [(batch, position) for batch in batches for position in range(len(batch))]
    if not rows:
        return first
    scored = pa.concat_tables([pipeline.scored_rows(batch) for batch in batches])
    # Without a top k the kept columns need not be sortable, and no tie needs settling.
    by = EARLY if result.cascade else SCORE
    best = sorted_order(scored, result, by)[0] if result.k else to_numpy(whole(scored[SCORE])).argmax()
    batch, position = rows[best]
    batch.keep(np.array([position]))
    return batch


def _view(model: LoadedModel, row: Batch, pipeline: Pipeline) -> ModelView:
    assert model.as_loaded
    labels = [column.label for column in model.as_loaded.columns]
    values = _values_of(model.as_loaded, row, pipeline)
    view = ModelView([FeatureValue(labels[position], value, None) for position, value in values.items()])
    if not row.scores:
        return view
    view = replace(view, prediction=float(row.predictions[model.name][0]))
    try:
        explainer = pipeline.explainers.of(model.name)
    except ConfigError as error:
        return replace(view, refusal=str(error).removeprefix(f"model {model.name}: "))

    assert row.vectors is not None
    *contributions, bias = explainer.contributions(row.vectors)[0, 0].tolist()
    largest_first = sorted(values, key=lambda position: -abs(contributions[position]))
    features = [FeatureValue(labels[position], values[position], contributions[position]) for position in largest_first]
    return replace(view, features=features, bias=bias)


def _values_of(forest: Forest, row: Batch, pipeline: Pipeline) -> dict[int, str]:
    """The text of the row's value in each column that an unbound forest tests, by the column's position."""
    stored = {name: row.column(name) for name in pipeline.extractor.column_names}
    places = places_of(forest, {name: values.type for name, values in stored.items()})
    texts = {}
    for position in forest.used_columns:
        column = forest.columns[position]
        name, *path = places[column.name][0]
        value = values_within(column._replace(name=name, path=tuple(path)), stored[name])
        (texts[position],) = usual_texts(from_numpy(value) if isinstance(value, np.ndarray) else value)
    return texts
