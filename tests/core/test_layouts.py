"""Arrays in any layout give the same fit, and a damaged sparse matrix never reaches a kernel."""

import numpy as np
import pytest
import scipy.sparse as sp

import logitkit as lk
from logitkit.data.design import design_matrix
from logitkit.data.from_arrays import split, whole_block

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
LAYOUTS = {
    "reversed rows": lambda X: X[::-1],
    "reversed columns": lambda X: X[:, ::-1],
    "column-major, reversed columns": lambda X: np.asfortranarray(X)[:, ::-1],
    "column-major, reversed rows": lambda X: np.asfortranarray(X)[::-1],
    "every other column": lambda X: X[:, ::2],
    "one column": lambda X: X[:, 1:2],
    "one row repeated": lambda X: np.broadcast_to(X[0], X.shape),
    "one column repeated": lambda X: np.broadcast_to(X[:, 0].copy()[:, None], X.shape),
    "one value repeated": lambda X: np.broadcast_to(X[0, 0], X.shape),
    "overlapping": lambda X: np.lib.stride_tricks.sliding_window_view(X.ravel(), 5)[: len(X)],
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_does_not_matter(layout, classes):
    rng = np.random.default_rng(0)
    X, y = LAYOUTS[layout](rng.normal(size=(203, 9))), rng.integers(classes, size=203)
    copy = np.array(X, order="C")
    for options in ({}, {"alpha": 0.01, "l1_ratio": 0.5}):
        model, truth = (lk.fit_arrays(A, y, multinomial=classes > 2, **options) for A in (X, copy))
        np.testing.assert_allclose(model.coef, truth.coef, atol=1e-5)
        for rows in (slice(None), slice(3, 4)):
            expected = model.probability(copy[rows])
            np.testing.assert_allclose(model.probability(X[rows]), expected, atol=1e-12)


@pytest.mark.parametrize("damage", ["from one", "negative", "falling indptr", "long indptr"])
def test_damaged_sparse_matrix_is_refused(damage):
    rng = np.random.default_rng(0)
    X, y = rng.random((40, 3)), rng.random(40) < 0.5
    by_row, by_column = sp.csr_array(X), sp.csc_array(X)
    for matrix in (by_row, by_column):
        if "indptr" in damage:
            matrix.indptr[-1 if damage == "long indptr" else 1] = 1000
        else:
            matrix.indices += 1 if damage == "from one" else -1
        with pytest.raises(lk.DataError, match="sparse matrix X"):
            lk.fit_arrays(matrix, y)
        with pytest.raises(lk.DataError, match="sparse matrix X"):
            lk.fit_arrays(X, y).probability(matrix)
    with pytest.raises(lk.DataError, match="sparse matrix X"):
        lk.LogisticRegression().fit(X, y).predict_proba(by_row)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_spread_of_uncentred_columns(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 4)) * [1, 30, 0, 1] + [0, 1.7e9, 0.1, 1e5]
    weight = rng.random(500)
    block = whole_block(form(X), y=np.arange(500.0) % 2, weight=weight)
    sd = design_matrix(split(block), intercept=False).moments()[1]
    X -= X[0]
    truth = np.average((X - np.average(X, 0, weight)) ** 2, 0, weight) ** 0.5
    np.testing.assert_allclose(sd, [0, *truth], rtol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_column_that_is_dependent_to_float32_rounding(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)).astype(np.float32)
    X[:, 2] = np.float32(0.3) * X[:, 0] + X[:, 1]
    y = X[:, 0] > rng.logistic(size=300)
    expected = [*lk.fit_arrays(X[:, :2], y).coef, np.nan]
    np.testing.assert_allclose(lk.fit_arrays(form(X), y).coef, expected, atol=1e-6)
