"""The steps made for one shape of problem reach the optimum, as plain NumPy measures it."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import special
from stress.test_mid_sized import by_estimator, by_path, pytestmark  # noqa: F401

import logitkit as lk
from logitkit.solve import optimise
from logitkit.solve.objective import Terms
from logitkit.solve.quadratic import Quadratic


@pytest.fixture
def steps(monkeypatch):
    """The name of each step taken on the user's own columns, in the order in which they ended."""
    minimise, ended = optimise.minimise, []

    def recorded(step, *arguments):
        solution = minimise(step, *arguments)
        ended.append(type(step).__name__)
        return solution

    monkeypatch.setattr(optimise, "minimise", recorded)
    return ended


def labels(rng, X, classes):
    scores = X @ rng.standard_normal((X.shape[1], classes))
    scores = 1.5 * (scores - scores.mean(axis=0)) / scores.std(axis=0)
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def assert_optimal(model, X, y, weights=1.0):
    """By strong convexity, the squared gradient over the ridge bounds twice the excess."""
    coef, C = model.coef_.astype(float), model.C
    scores = X @ coef.T + model.intercept_
    scores = scores if len(coef) > 1 else np.column_stack([0 * scores, scores])
    logs, own = special.log_softmax(scores, axis=1), y[:, None] == model.classes_
    residuals = ((np.exp(logs) - own).T * weights)[-len(coef) :]
    gradient = residuals @ X + coef / C
    if model.fit_intercept:
        gradient -= np.outer(residuals.sum(axis=1), np.ravel(X.mean(axis=0)))
        assert np.abs(residuals.sum(axis=1)).max() < 0.05
    objective = -np.sum((logs * own).T * weights) + np.sum(coef**2) / (2 * C)
    assert C * np.sum(gradient**2) / 2 < 3e-8 * objective


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", ["plain", "repeated rows", "by columns", "no intercept", "weak"])
def test_more_columns_than_rows(kind, classes, steps):
    rng = np.random.default_rng(0)
    X = 2 + rng.standard_normal((90, 3000)) + rng.standard_normal((90, 1))
    y, weights = labels(rng, X, classes), rng.integers(0, 4, 90)
    if kind == "repeated rows":
        X[:30] = X[30:60]
    X = np.asfortranarray(X) if kind == "by columns" else X
    model = lk.LogisticRegression(
        C=1e4 if kind == "weak" else 1, fit_intercept=kind != "no intercept"
    )
    assert_optimal(model.fit(X, y, weights), X, y, weights)
    assert steps[-1] == "RowSpace"


def test_more_columns_than_rows_with_uneven_penalties(steps):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 5000)) * rng.lognormal(size=5000)
    y, factors = labels(rng, X, 2), np.r_[0, 0, np.ones(4998)]
    alphas = np.array([10.0, 1.0, 0.1])
    path = lk.path(X, y, alphas, l1_ratio=0, standardize=True, penalty_factor={"x0": 0, "x1": 0})
    assert steps[-1] == "RowSpace"
    slopes = (special.expit(X @ path.coefs.T + path.intercepts).T - y) @ X / len(y)
    assert_allclose(slopes, -np.outer(alphas, factors * X.var(axis=0)) * path.coefs, atol=1e-5)


def test_times_among_more_columns_than_rows():
    """They leave the products of rows no digits for the other columns."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 1200))
    y = labels(rng, X, 2)
    X[:, 0] = 1.7e9 + 3e7 * rng.random(100)
    X[:, 1] = X[:, 0] + rng.exponential(60, 100)
    by_estimator(X, y * 1.0, None, 1.0, 0.0)


@pytest.mark.parametrize(
    "kind", ["plain", "uneven classes", "tiny units", "no intercept", "sparse"]
)
@pytest.mark.parametrize("classes", [9, 21])
def test_many_classes(kind, classes):
    rng = np.random.default_rng(0)
    X = 1 + rng.standard_normal((3000, 70)) @ (np.eye(70) + 0.1 * rng.standard_normal((70, 70)))
    y = labels(rng, X, classes)
    if kind == "uneven classes":
        y[(y > 5) & (rng.random(len(y)) < 0.97)] = 0
    elif kind == "tiny units":
        X[:, :5] *= 1e-30
    elif kind == "sparse":
        X = sp.random_array((3000, 6000), density=0.003, rng=rng).tocsr()
        y = labels(rng, X, classes)
    model = lk.LogisticRegression(C=10, fit_intercept=kind != "no intercept")
    assert_optimal(model.fit(X, y), X, y)


def test_a_lasso_path_with_hundreds_of_columns_in_use():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((450, 1200)) + 0.5 * rng.standard_normal((450, 1))
    by_path(X, labels(rng, X, 2) * 1.0, None, 2.0, 1.0)


def test_an_updated_factor_gives_the_minimum_of_each_quadratic():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((400, 300))
    hessian, theta, far = rows.T @ rows, np.zeros(300), np.full(300, np.inf)
    model, slope = Quadratic(hessian, 300), rng.normal(0, 20, 300)
    for _ in range(15):
        slope = slope + rng.standard_normal(300)
        terms = Terms(np.zeros(300), np.full(300, 10.0), -far, far)
        x, solved = model.minimum(terms, theta, slope + hessian @ theta, 0.0, 1e-20)
        gradient, theta = slope + hessian @ x, x
        assert solved
        assert_allclose(gradient[x != 0], -10 * np.sign(x[x != 0]), rtol=1e-9)
        assert np.abs(gradient).max() < 10 + 1e-8


def test_a_lasso_on_several_classes_that_keeps_no_column():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((200, 300)), rng.choice(5, 200)
    model = lk.LogisticRegression(C=1e-3, l1_ratio=1).fit(X, y)
    assert not model.coef_.any()
    assert_allclose(special.softmax(model.intercept_), np.bincount(y) / len(y), rtol=1e-7)
