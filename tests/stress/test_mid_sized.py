"""Problems that take the solver's shortcuts end within the documented tolerance.

`make stress` runs 500. A refusal, or a warning that the fit did not converge, is a failure.
"""

import numpy as np
import pytest
from stress import families, problems
from stress.reference import Reference

import logitkit as lk
from logitkit.solve import optimise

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
