"""Inputs on which a decrement by an approximate Hessian, or beside an outlier, vanishes early."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import helmert
from scipy.special import expit
from stress import judge
from stress.reference import Reference
from stress.test_mid_sized import by_estimator, by_fit_arrays, by_path, check, pytestmark  # noqa: F401

import logitkit as lk


def with_times(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    odds = X[:, 2:] @ rng.normal(size=p - 2) / p**0.5
    seconds = rng.exponential(60, n)
    X[:, 0] = 1.7e9 + 3e7 * rng.random(n)
    X[:, 1] = X[:, 0] + seconds
    return X, (rng.random(n) < expit(odds + seconds / 60 - 1)) * 1.0


def test_a_start_and_an_end_time():
    X, y = with_times(20_000, 300)
    model = lk.LogisticRegression().fit(X, y)
    z, coef = model.decision_function(X), model.coef_[0]
    objective = np.sum(np.logaddexp(0, z) - y * z) + coef @ coef / 2
    assert objective == pytest.approx(10932.85, abs=0.005)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
@pytest.mark.parametrize("door", [by_estimator, by_fit_arrays])
def test_the_times_with_few_rows(door, l1_ratio):
    door(*with_times(3000, 300), None, 1.0, l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_the_times_beside_a_wide_factor(l1_ratio):
    times, y = with_times(20_000, 2)
    level = np.random.default_rng(1).integers(8000, size=len(y))
    factor = sp.csr_array((np.ones(len(y)), level, np.arange(len(y) + 1)))
    by_estimator(sp.hstack([sp.csr_array(times), factor], "csr"), y, None, 1.0, l1_ratio)


def test_the_refit_after_cross_validation():
    X, y = with_times(3000, 300)
    model = lk.LogisticRegressionCV(Cs=[0.01, 0.1], cv=2).fit(X, y)
    check(Reference(X, y), model.intercept_, model.coef_[0], 1 / model.C_[0], 0.0, 0.01, 1e-8)


def test_two_columns_nearly_equal_under_a_weak_penalty():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 300))
    y = (rng.random(len(X)) < expit(X[:, 1])) * 1.0
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    by_estimator(X, y, None, 1e6, 0.0)


@pytest.mark.parametrize(("seed", "l1_ratio"), [(0, 0.0), (1, 0.0), (2, 1.0)])
def test_a_sentinel_in_each_of_three_columns(seed, l1_ratio):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4000, 300))
    y = (rng.random(len(X)) < expit(X[:, :3].sum(axis=1) / 3)) * 1.0
    X[np.flatnonzero(y)[:3], [0, 1, 2]] = 999_999_999
    by_estimator(X, y, None, 1.0, l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_path_with_rare_columns(l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 120))
    X[:, 40:] = rng.random((len(X), 80)) < 4 / len(X)
    y = (rng.random(len(X)) < expit(X[:, 0] + 4 * X[:, 40:60].sum(axis=1) - 2)) * 1.0
    by_path(X, y, None, 1000.0, l1_ratio)


@pytest.mark.parametrize("far", [None, 999_999_999, 1e14])
def test_three_classes(far):
    X, y = with_times(3000, 20)
    y[(y == 1) & (X[:, 5] > np.random.default_rng(1).logistic(size=len(y)))] = 2
    if far:
        X[np.flatnonzero(y == 2)[0], 5] = far
    model, contrast = lk.LogisticRegression().fit(X, y), helmert(3).T
    coef = np.vstack([model.intercept_, model.coef_.T]).astype(judge.LONG) @ contrast
    usual, ridge = X[:, 5] < 100, np.r_[0, np.ones(20)]  # the outlier's loss is zero at the optimum
    rows = X[usual], y[usual].astype(int), np.ones(usual.sum())
    assert judge.multinomial_newton(*rows, coef, contrast, ridge)[0] < 0.01
