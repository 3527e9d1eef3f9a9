"""Scores of many classes, against SciPy's softmax of a matrix product."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import special

from logitkit.data.linear_scores import linear_scores


def with_repeats(X):
    """Each entry as two halves, in no order."""
    n, width = X.shape
    indices = np.tile(np.r_[np.arange(width)[::-1], np.arange(width)], n)
    values = np.hstack([X[:, ::-1], X]).ravel() / 2
    return sp.csr_array((values, indices, 2 * width * np.arange(n + 1)), X.shape)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32, with_repeats])
@pytest.mark.parametrize(("n", "classes"), [(1, 3), (7, 16), (4001, 37)])
def test_scores_and_probabilities(form, n, classes):
    rng = np.random.default_rng(0)
    X, coef = rng.integers(-40, 40, (n, 33)) / 16, rng.normal(size=(classes, 34))
    X[-1] = X[0]
    scores = X @ coef[:, 1:].T + coef[:, 0]
    assert_allclose(linear_scores(form(X), coef, False)[0], scores, atol=1e-12)
    found = linear_scores(form(X), coef, True)[0]
    assert_allclose(found, special.softmax(scores, axis=1), rtol=1e-11)
    assert np.array_equal(found[0], found[-1])


def test_a_missing_value_shows_in_the_total():
    X = np.ones((9, 4))
    X[8, 3] = np.nan
    assert np.isnan(linear_scores(X, np.zeros((3, 5)), True)[1])
