"""The optimality conditions, checked in plain NumPy on seeded problems of every awkward kind."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import expit, logsumexp, softmax

from logitkit.data.design import design_matrix
from logitkit.data.from_arrays import split, whole_block
from logitkit.families.binomial import BINOMIAL
from logitkit.families.multinomial import Multinomial
from logitkit.solve.loop import FULL, PRACTICAL, Accuracy, NotFiniteError, minimise
from logitkit.solve.objective import Objective
from logitkit.solve.path import at_strength, follow_path
from logitkit.solve.penalised import solve_penalised
from logitkit.solve.steps.projected import ProjectedNewton

KINDS = ["plain", "scales", "duplicates", "separated", "wide", "sparse", "rare", "tall"]


class Problem:
    def __init__(self, kind, seed, classes=2, l1_ratio=1.0, bounded=False, intercept=True):
        rng = np.random.default_rng([seed, KINDS.index(kind)])
        n, p = {"wide": (60, 400), "sparse": (500, 300), "tall": (5000, 70)}.get(kind, (300, 12))
        X = rng.standard_normal((n, p)) + rng.uniform(0, 2) * rng.standard_normal((n, 1))
        if kind == "sparse":
            X = rng.poisson(1 / np.arange(2, p + 2), (n, p)).astype(float)
        if kind == "duplicates":
            X[:, 1], X[:, 2], X[:, 3] = X[:, 0], -2 * X[:, 0], X[:, 4] + 1e-7 * X[:, 3]
        z = X[:, :8] @ rng.standard_normal((8, classes)) * (30 if kind == "separated" else 0.7)
        z[:, 0] += 5 * (kind == "rare")
        y = (z + rng.gumbel(size=z.shape)).argmax(axis=1)
        y[:classes] = range(classes)
        if kind == "scales":
            X = (X + 100 * intercept) * 10 ** rng.uniform(-4, 4, p)
        self.X, self.y, self.weight = X, y, rng.uniform(0.2, 2, n) if seed % 2 else np.ones(n)
        stored = sp.csr_array(X) if kind == "sparse" else X
        block = whole_block(stored, y=y.astype(float), weight=self.weight if seed % 2 else None)
        design = design_matrix(split(block), classes, intercept)
        equations = 1 if classes == 2 else classes
        slopes = np.tile(np.arange(p + 1) > 0, equations) * 1.0
        bounds = None
        if bounded:
            lower = np.where(slopes > 0, rng.choice([-np.inf, -0.1, 0, 0.01], len(slopes)), -np.inf)
            bounds = lower, np.where(slopes > 0, rng.choice([np.inf, 0.2], len(slopes)), np.inf)
        self.objective = Objective(
            design, BINOMIAL if classes == 2 else Multinomial(np.eye(classes)),
            slopes * (1 - l1_ratio) if l1_ratio < 1 else None,
            slopes * l1_ratio if l1_ratio else None, bounds,
        )  # fmt: skip

    def judge(self, strength, theta):
        """The objective, and the worst breach of its optimality conditions in standard errors."""
        objective, weight = at_strength(self.objective, strength), self.weight
        centre = objective.design.centre
        X = np.column_stack([np.ones(len(self.y)), self.X - centre if len(centre) else self.X])
        z = X @ theta.reshape(-1, X.shape[1]).T
        if z.shape[1] == 1:
            loss, residual = np.logaddexp(0, z[:, 0] * (1 - 2 * self.y)), expit(z) - self.y[:, None]
        else:
            loss = logsumexp(z, axis=1) - z[np.arange(len(z)), self.y]
            residual = softmax(z, axis=1) - np.eye(z.shape[1])[self.y]
        ridge, lasso = (0 * theta if v is None else v for v in (objective.ridge, objective.lasso))
        lower, upper = objective.bounds or (-np.inf, np.inf)
        assert (lower <= theta).all()
        assert (theta <= upper).all()
        gradient = (residual.T * weight @ X).ravel() + ridge * theta
        least = np.where(theta == lower, -np.inf, gradient + np.where(theta > 0, lasso, -lasso))
        most = np.where(theta == upper, np.inf, gradient + np.where(theta < 0, -lasso, lasso))
        breach = np.maximum(np.maximum(least, -most), 0) * objective.free_mask()
        size = np.tile(np.sqrt(weight @ X**2), z.shape[1]) + 1e-300
        return weight @ loss + ridge @ theta**2 / 2 + lasso @ abs(theta), (breach / size).max()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("seed", range(4))
def test_a_single_fit_is_optimal(kind, classes, seed):
    l1_ratio, strength = [(1, 3.0), (0.5, 0.3), (1, 0.02), (0.01, 1.0)][seed]
    problem = Problem(kind, seed, classes, l1_ratio, bounded=seed in (1, 3) and kind != "scales")
    solution = solve_penalised(at_strength(problem.objective, strength), FULL)
    assert solution.status == "converged"
    assert problem.judge(strength, solution.theta)[1] < 2e-6


@pytest.mark.parametrize("kind", KINDS)
def test_without_an_intercept(kind):
    problem = Problem(kind, 5, intercept=False)
    solution = solve_penalised(problem.objective, FULL)
    assert solution.theta[0] == 0
    assert problem.judge(1.0, solution.theta)[1] < 2e-6


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("classes", "bounded"), [(2, False), (2, True), (3, False)])
def test_the_step_without_a_hessian_reaches_the_same_objective(kind, classes, bounded):
    problem = Problem(kind, 7, classes, bounded=bounded and kind != "scales")
    objective = problem.objective
    start = np.clip(objective.start(), *(objective.bounds or (-np.inf, np.inf)))
    solution = minimise(ProjectedNewton(objective, PRACTICAL), start, 200)
    assert solution.status == "converged"
    theta = np.clip(solution.theta, *(objective.bounds or (-np.inf, np.inf)))
    best = problem.judge(1.0, solve_penalised(objective, FULL).theta)[0]
    assert problem.judge(1.0, theta)[0] == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("kind", ["wide", "sparse", "tall", "separated"])
@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 1.0), (2, 0.3), (2, 0.0), (3, 1.0)])
def test_every_point_of_a_path_is_as_accurate_as_asked(kind, classes, l1_ratio):
    problem = Problem(kind, 2, classes, l1_ratio)
    strengths = len(problem.y) * np.geomspace(0.5, 0.002, 25)
    found = follow_path(problem.objective, strengths, Accuracy(np.inf, 2e-7))
    for strength, solution in list(zip(strengths, found, strict=True))[::3]:
        assert solution.status == "converged"
        polished = solve_penalised(at_strength(problem.objective, strength), FULL, solution.theta)
        best, breach = problem.judge(strength, polished.theta)
        assert breach < 2e-6
        assert problem.judge(strength, solution.theta)[0] <= best * (1 + 3e-7)


def test_a_rounded_hessian_does_not_hide_a_flat_direction():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((20_000, 80))
    y = rng.random(len(X)) < expit(X[:, 0] + 0.1 * X[:, 1])
    X[:, 1] = 1e9 * X[:, 2] + 1e4 * X[:, 1]
    X[:, 2] *= 1e9
    lasso = np.minimum(np.arange(81.0), 1)
    objective = Objective(design_matrix(split(whole_block(X, y=y * 1.0))), lasso=lasso)
    theta = solve_penalised(objective, PRACTICAL).theta
    assert 1e4 * theta[2] == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize("kind", ["plain", "wide"])
def test_the_first_pass_finds_a_missing_value(kind):
    problem = Problem(kind, 0)
    problem.X[1, -1] = np.nan
    with pytest.raises(NotFiniteError):
        solve_penalised(problem.objective, FULL)
