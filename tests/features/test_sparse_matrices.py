"""`predict` on SciPy's sparse matrices and arrays."""

import subprocess
import sys
import tracemalloc
from functools import cache

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import hedgerow
from tests.support.exact import ODD_VALUES, assert_same_bits, rows_on_splits

TRAINERS = {
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=8, n_jobs=1, verbose=-1),
    "zero as missing": lambda: lightgbm.LGBMRegressor(n_estimators=8, n_jobs=1, verbose=-1, zero_as_missing=True),
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=8, n_jobs=1),
    "catboost": lambda: catboost.CatBoostRegressor(8, thread_count=1, verbose=False, allow_writing_files=False),
    "scikit-learn": lambda: RandomForestRegressor(3, max_depth=6, random_state=0),
}


def matrix(seed=0, dtype=np.float64):
    """A fifth of the stored entries are zeros."""
    rng = np.random.default_rng(seed)
    rows = sparse.random(400, 12, density=0.4, format="csr", random_state=seed)
    rows.data = rng.integers(-2, 3, rows.nnz).astype(dtype)
    return rows


@cache
def trained(name):
    rows = matrix()
    is_stored = sparse.csr_matrix((np.ones(rows.nnz), rows.indices, rows.indptr)).toarray()
    return TRAINERS[name]().fit(rows, rows.toarray()[:, :6].sum(axis=1) + 3 * is_stored[:, :6].sum(axis=1))


@pytest.mark.parametrize("name", TRAINERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_absent_entries_mean_what_they_do_to_the_trainer(name, dtype):
    rows = matrix(1, dtype)
    rows.data *= np.random.default_rng(0).random(rows.nnz)
    model = hedgerow.load_model(trained(name))
    assert_same_bits(model.predict(rows), trained(name).predict(rows))
    assert np.array_equal(model.predict(rows), model.predict(rows.toarray())) == (name != "xgboost")


@pytest.mark.parametrize("name", ["lightgbm", "zero as missing", "xgboost"])
def test_values_on_the_splits(name):
    model = hedgerow.load_model(trained(name))
    rows = sparse.csr_matrix(rows_on_splits(model.loaded.forest, 2000, odd_values=ODD_VALUES))
    assert_same_bits(model.predict(rows), trained(name).predict(rows))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "lil", "dok"])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csr_array])
def test_every_format(form, kind):
    rows = kind(matrix(1)).asformat(form)
    assert_same_bits(hedgerow.load_model(trained("xgboost")).predict(rows), trained("xgboost").predict(rows.tocsr()))


@pytest.mark.parametrize(
    "rows", [matrix(1, np.int8), matrix(1, bool), matrix(1)[:0], sparse.csr_matrix((3, 12)), sparse.eye(12)]
)
def test_other_types_and_few_entries(rows):
    model = hedgerow.load_model(trained("lightgbm"))
    assert_same_bits(model.predict(rows), model.predict(rows.toarray()))


def test_indices_in_any_order_leave_the_matrix_as_it_was():
    rows = matrix(1)[:, np.random.default_rng(0).permutation(12)]
    indices = rows.indices.copy()
    assert not rows.has_sorted_indices
    scores = hedgerow.load_model(trained("xgboost")).predict(rows)
    assert np.array_equal(rows.indices, indices)
    assert_same_bits(scores, trained("xgboost").predict(rows))


def test_categories_are_integers_to_catboost():
    rows = matrix(dtype=np.int64)
    labels = rows.toarray()[:, 0] ** 2
    fitted = TRAINERS["catboost"]().fit(rows, labels, cat_features=[0])
    model = hedgerow.load_model(fitted)
    assert_same_bits(model.predict(rows), fitted.predict(rows))
    with pytest.raises(hedgerow.DataError, match="has an element, 0, that is double"):
        model.predict(matrix())


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (matrix()[:, :11], r"shape \(rows, 12\), not \(400, 11\)"),
        (sparse.coo_array(np.ones(12)), r"not \(12,\)"),
        (matrix(dtype=complex), "holds complex128"),
        (sparse.csr_matrix(([1.0, 2.0], [3, 3], [0, 2]), (1, 12)), "sum_duplicates"),
    ],
)
def test_a_matrix_that_does_not_fit_is_refused(rows, message):
    with pytest.raises(hedgerow.DataError, match=message):
        hedgerow.load_model(trained("lightgbm")).predict(rows)


def test_a_pipeline_is_refused():
    pipeline = make_pipeline(MaxAbsScaler(), TRAINERS["xgboost"]()).fit(matrix().toarray(), np.arange(400))
    with pytest.raises(hedgerow.DataError, match="give a dense array"):
        hedgerow.load_model(pipeline).predict(matrix())


def test_a_wide_matrix_is_never_spread_out():
    count, width = 20_000, 5_000
    rng = np.random.default_rng(0)
    indices = np.column_stack([rng.integers(0, 8, count), rng.integers(8, width, count)]).ravel()
    rows = sparse.csr_matrix((rng.random(2 * count), indices, np.arange(count + 1) * 2), (count, width))
    fitted = xgboost.XGBRegressor(n_estimators=3, n_jobs=1, max_bin=16).fit(rows[:500], indices[:1000:2])
    model = hedgerow.load_model(fitted)
    model.predict(rows[:5000])

    tracemalloc.start()
    scores = model.predict(rows, threads=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert_same_bits(scores, fitted.predict(rows))
    assert peak < count * width * 8 / 100


def test_scipy_is_not_imported_for_other_data(space):
    script = (
        "import sys, numpy, hedgerow;"
        "from hedgerow.features.sparse_matrices import is_sparse;"
        "hedgerow.load_model(sys.argv[1]);"
        "sys.exit(is_sparse(numpy.zeros((1, 4))) or 'scipy.sparse' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, space.folder / "click.txt"], check=True)
