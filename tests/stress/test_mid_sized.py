"""Problems that take the solver's shortcuts end within the documented tolerance.

`make stress` runs 500. A refusal, or a warning that the fit did not converge, is a failure.
"""

import numpy as np
import pytest
from scipy.special import expit
from stress import families, problems
from stress.reference import Reference

import logitkit as lk
from logitkit.solve import constants, optimise, rough

pytestmark = [
    pytest.mark.filterwarnings("ignore::logitkit.Notice"),
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
]


def check(reference, intercept, slopes, strength, l1_ratio, standard_errors, relative):
    ridge, lasso = strength * (1 - l1_ratio), strength * l1_ratio
    excess, least = reference.excess(intercept, slopes, ridge, lasso)
    assert 2 * excess <= standard_errors**2
    assert excess <= relative * least


def by_estimator(X, y, weights, C, l1_ratio):
    model = lk.LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y, weights)
    check(Reference(X, y, weights), model.intercept_, model.coef_[0], 1 / C, l1_ratio, 0.01, 1e-8)


def by_fit_arrays(X, y, weights, C, l1_ratio):
    alpha = 1 / C / (len(y) if weights is None else weights.sum())
    model = lk.fit_arrays(X, y, weights=weights, alpha=alpha, l1_ratio=l1_ratio, standardize=False)
    coef, tolerance = model.coef.fillna(0).to_numpy(), 1e-6 if X.size <= 500_000 else 2e-5
    check(Reference(X, y, weights), coef[0], coef[1:], 1 / C, l1_ratio, tolerance, 1e-11)


def by_path(X, y, weights, C, l1_ratio):
    strengths, reference = np.geomspace(100, 1, 12) / C, Reference(X, y, weights)
    alphas = strengths / reference.weights.sum()
    path = lk.path(X, y, alphas, l1_ratio, standardize=False, weights=weights)
    for k in (5, 11):
        check(reference, path.intercepts[k], path.coefs[k], strengths[k], l1_ratio, np.inf, 1e-6)


DOORS = [
    (by_estimator, 0.0), (by_estimator, 1.0), (by_fit_arrays, 0.0), (by_path, 1.0),
    (by_fit_arrays, 1.0), (by_estimator, 0.5), (by_path, 0.0),
]  # fmt: skip


#: Between them, these take every step.
REACHING = (0, 1, 18, 112)
#: In these, a sentinel lies against its row's outcome.
AGAINST = (123, 203, 211, 275)
#: A weak lasso on thousands of near twins, too many for a Hessian.
TWINS = (32,)


@pytest.mark.parametrize(
    "seed", sorted({*problems.seeds(0.1, least=16), *REACHING, *AGAINST, *TWINS})
)
def test_a_hard_problem(seed):
    door, l1_ratio = DOORS[seed % len(DOORS)]
    door(*families.make(seed), l1_ratio)


DENSE = [seed for seed in problems.seeds(0.1, least=16) if seed % 8 not in (2, 7)]


@pytest.mark.parametrize("seed", sorted({*DENSE, *AGAINST}))
def test_a_coarse_copy_changes_no_answer(seed, monkeypatch):
    monkeypatch.setattr(rough, "_LEAST_COLUMNS", 1)
    monkeypatch.setattr(rough, "_LEAST_VALUES", 0)
    monkeypatch.setattr(constants, "FEW_ROWS_A_COLUMN", np.inf)
    (by_estimator, by_fit_arrays)[seed // 8 % 2](*families.make(seed), 0.0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("factor", [1e-60, 1e-30, 1e30, 1e60])
def test_a_column_beyond_float32_in_a_wide_fit(factor, order):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((4000, 300))
    y = (X[:, :30].sum(axis=1) / 4 + rng.logistic(size=len(X)) > 0).astype(float)
    units = np.r_[1.0, factor, np.ones(299)]
    scaled = lk.fit_arrays(np.asarray(X * units[1:], order=order), y).coef.to_numpy() * units
    design = np.column_stack([np.ones(len(X)), X])
    assert np.abs(design.T @ (y - expit(design @ scaled))).max() < 1e-6


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shared", [0, 1])
@pytest.mark.parametrize("row", [1234, 1235])
def test_a_coarse_copy_hides_no_missing_value(row, shared, order):
    rng = np.random.default_rng(0)
    X = np.asarray(
        rng.standard_normal((4000, 300)) + shared * rng.normal(size=(4000, 1)), order=order
    )
    y, X[row, 56] = X[:, 0] + rng.logistic(size=len(X)) > 0, np.nan
    assert lk.fit_arrays(X, y).stats.nobs == len(X) - 1
    for X[row, 56] in (np.nan, np.inf):
        with pytest.raises(ValueError, match="Input X contains"):
            lk.LogisticRegression(max_iter=2).fit(X, y)


def test_the_problems_reach_every_step(monkeypatch):
    minimise, reached = optimise.minimise, set()

    def recorded(step, *arguments):
        reached.add(type(step).__name__)
        return minimise(step, *arguments)

    monkeypatch.setattr(optimise, "minimise", recorded)
    for seed in REACHING:
        X, y, weights, C = families.make(seed)
        lk.LogisticRegression(C=C, l1_ratio=DOORS[seed % len(DOORS)][1]).fit(X, y, weights)
    assert reached == {
        "Newton", "ProximalNewton", "DiagonalQuasiNewton", "ConjugateGradient", "ColumnNewton",
        "ProjectedNewton",
    }  # fmt: skip
