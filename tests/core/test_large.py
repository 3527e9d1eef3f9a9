"""The shortcuts that only large inputs take reach the same optimum as plain Newton's method."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import special
from stress import judge

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def outcomes(rng, score, intercept=0.0):
    return (rng.random(len(score)) < special.expit(score + intercept)).astype(float)


def hard_for_a_sample(kind, n=120_000):
    rng = np.random.default_rng(3)
    X = rng.standard_normal((n, 8))
    if kind == "periodic":
        X[:, 0] = np.arange(n) % 16 == 5
    elif kind == "rare level":
        X[:, 0] = np.isin(np.arange(n), rng.choice(n, 12))
    elif kind == "heavy tails":
        X[:, :4] = rng.standard_t(1.5, (n, 4))
    elif kind == "year and its square":
        X[:, 0] = rng.integers(2010, 2025, n)
        X[:, 1] = X[:, 0] ** 2
    elif kind == "one-hot":
        X = np.column_stack([X[:, :2], rng.integers(0, 60, n)[:, None] == np.arange(1, 60)])
    score = np.clip(X - np.median(X, axis=0), -3, 3) @ rng.normal(0, 0.4, X.shape[1])
    y = outcomes(rng, score, -7.0 if kind == "rare events" else 0.0)
    order = np.argsort(y) if kind == "sorted" else slice(None)
    return X[order], y[order]


@pytest.mark.parametrize(
    "kind",
    [
        "sorted",
        "periodic",
        "rare level",
        "rare events",
        "heavy tails",
        "year and its square",
        "one-hot",
    ],
)
def test_a_sample_never_decides_the_answer(kind):
    X, y = hard_for_a_sample(kind, 15_000 if kind == "one-hot" else 120_000)
    ones, ridge = np.ones(len(y)), np.r_[0, np.ones(X.shape[1])]
    table = lk.fit_arrays(X, y).table()
    step, se, _ = judge.newton(X, y, ones, 0.0, table["coef"].to_numpy(), 0 * ridge)
    assert np.abs(step / se).max() < 1e-6
    assert_allclose(table["se"], se, rtol=1e-6)
    fitted = lk.LogisticRegression().fit(X, y)
    step, se, _ = judge.newton(X, y, ones, 0.0, np.r_[fitted.intercept_, fitted.coef_[0]], ridge)
    assert np.abs(step / se).max() < 0.01


@pytest.mark.parametrize("C", [1.0, 3000.0])
def test_a_design_too_wide_for_a_hessian(C):
    rng = np.random.default_rng(0)
    X = sp.random_array((3000, 12_000), density=0.002, rng=rng).tocsr()
    X = sp.hstack([X, X[:, :4000] * 1.01 + X[:, 4000:8000] * 0.01], "csr")
    y = outcomes(rng, X @ rng.standard_normal(X.shape[1]))
    fitted = lk.LogisticRegression(C=C).fit(X, y)
    z, coef = fitted.decision_function(X), fitted.coef_[0]
    gradient = C * X.T @ (special.expit(z) - y) + coef
    objective = C * np.sum(np.logaddexp(0, z) - y * z) + coef @ coef / 2
    assert gradient @ gradient / 2 < 1e-8 * objective  # a bound on the excess, by strong convexity


def test_many_classes_with_an_approximate_hessian():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30_000, 25))
    y = (X @ rng.normal(0, 0.4, (25, 6)) + rng.gumbel(size=(len(X), 6))).argmax(axis=1)
    model, A = lk.fit_arrays(X, y, multinomial=True), judge.with_constant(X)
    coef = np.vstack([np.zeros(26), model.coef.to_numpy().reshape(5, 26)])
    assert np.abs(A.T @ (special.softmax(A @ coef.T, axis=1) - np.eye(6)[y])).max() < 1e-6


def test_complete_separation_of_many_rows_and_of_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40_000, 20))
    tall = lk.fit_arrays(X, X @ rng.standard_normal(20) > 0)
    wide = lk.fit_arrays(rng.standard_normal((120, 200)), np.arange(120) % 2)
    assert (tall.separation.type, tall.separation.n_perfectly_predicted) == ("complete", 40_000)
    assert (wide.separation.type, wide.stats.rank, wide.stats.deviance) == ("complete", 120, 0)


def test_a_cubic_in_years_is_not_taken_for_dependent():
    rng = np.random.default_rng(0)
    year = rng.integers(1990, 2021, 2000).astype(float)
    y = outcomes(rng, np.sin((year - 2005) / 8))
    raw, scaled = (lk.fit_arrays(x[:, None] ** [1, 2, 3], y).table() for x in (year, year - 2005))
    assert_allclose(raw.loc["x2", ["coef", "se"]], scaled.loc["x2", ["coef", "se"]], rtol=1e-6)


FITS = {
    "fit": lambda X, y: lk.fit_arrays(X, y).coef.to_numpy()[1:],
    "ridge": lambda X, y: lk.LogisticRegression().fit(X, y).coef_[0],
    "lasso": lambda X, y: lk.LogisticRegression(l1_ratio=1).fit(X, y).coef_[0],
}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("n", [40, 20_000, 200_000])
@pytest.mark.parametrize("far", [999_999_999, 1e14, 1e34])
def test_a_far_outlier_on_the_right_side_changes_nothing(fit, n, far):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((n, 6))
    y = outcomes(rng, X[:, 0] - X[:, 1])
    with_outliers = X.copy()
    rows = np.flatnonzero(y)[: 1 + n // 4000]  # enough that a sample has one
    with_outliers[rows, 0] = far
    expected = FITS[fit](np.delete(X, rows, axis=0), np.delete(y, rows))
    assert_allclose(FITS[fit](with_outliers, y), expected, atol=0.05 / np.sqrt(n))


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("far", [999_999_999, 1e20])
@pytest.mark.parametrize("n", [500, 200_000])
def test_a_code_in_most_rows_is_not_taken_for_the_centre(fit, far, n):
    rng = np.random.default_rng(2)
    X = rng.standard_normal((n, 6))
    y = outcomes(rng, 2 + X[:, 0] - X[:, 1])
    coded = (y == 1) & (rng.random(n) < 0.8)
    expected = FITS[fit](X[~coded], y[~coded])
    X[coded, 0] = far
    assert_allclose(FITS[fit](X, y), expected, atol=0.1 / np.sqrt(n))


@pytest.mark.parametrize("seed", range(8))
def test_a_flat_direction_hides_no_outlier_from_a_lasso_of_several_classes(seed):
    """Such a fit may be out of reach, but is never wrong."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((600, 4))
    y = (X[:, :1] * [1.5, 0, -1.5] + rng.gumbel(size=(600, 3))).argmax(axis=1)
    model, row = lk.LogisticRegression(C=0.2, l1_ratio=1), y.argmin()
    expected = model.fit(np.delete(X, row, axis=0), np.delete(y, row)).coef_
    X[row, 0] = 1e60
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    assert not model.converged_ or np.abs(model.coef_ - expected).max() < 1e-4


@pytest.mark.parametrize("options", [{"alpha": 1e-3, "l1_ratio": 0.5}, {"bounds": {"x5": (0, 1)}}])
@pytest.mark.parametrize("seed", range(20))
def test_an_outlier_is_followed_when_its_steps_gain_less_than_rounding(seed, options):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((3000, 6))
    y = outcomes(rng, X[:, 0] - X[:, 1])
    coefs = []
    for far in (1e3, 1e60):  # at either, the row is predicted to the last digit
        X[y.argmax(), 0] = far
        coefs.append(lk.fit_arrays(X, y, standardize=False, **options).coef)
    assert_allclose(*coefs, atol=1e-6)
