"""Choosing a method and a start for an objective."""

import math
from functools import partial

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.data.design import Design
from logitkit.solve import costs, sampling
from logitkit.solve.conjugate import ConjugateGradient
from logitkit.solve.diagonal import DiagonalQuasiNewton, expected_passes
from logitkit.solve.loop import EXACT, FULL, Accuracy, Solution, minimise
from logitkit.solve.newton import IfSingular, Newton
from logitkit.solve.objective import Objective
from logitkit.solve.outliers import past_outliers

MAX_ITER = 500
_MOST_DIAGONAL_ITERATIONS = 90


def optimise(
    objective: Objective,
    accuracy: Accuracy,
    start: Floats | None = None,
    max_iter: int = MAX_ITER,
    *,
    if_singular: IfSingular = "qr",
    stop_if_diverging: bool = False,
) -> Solution:
    """Minimise by the quickest method."""
    solve = partial(_solve, objective, accuracy, max_iter, if_singular, stop_if_diverging)
    solution = solve(start)
    return solution if objective.ridge is None else past_outliers(solve, solution)


def _solve(
    objective: Objective, accuracy: Accuracy, max_iter: int, if_singular: IfSingular,
    stop_if_diverging: bool, start: Floats | None,
) -> Solution:  # fmt: skip
    small, spent = costs.is_small(objective), 0
    if small and accuracy.relative_objective < math.inf:
        accuracy = FULL
    rows = None if small else _sample_size(objective)
    if not small and accuracy is not EXACT:
        cost = _first_hessian_cost(objective, rows)
        # With a Hessian it takes about 7 passes more.
        if cost > 4 and cost + 7 > (expected := expected_passes(objective)):
            budget = min(max(cost, 1.5 * expected), _MOST_DIAGONAL_ITERATIONS)
            step = DiagonalQuasiNewton(objective, accuracy, budget, tame=expected < 30)
            solution = minimise(step, objective.start() if start is None else start, max_iter)
            if solution.status in ("converged", "max_iter"):
                return solution
            start, spent = solution.theta, solution.iterations
            if cost > 1000:
                return minimise(ConjugateGradient(objective, accuracy), start, max_iter).after(
                    spent
                )
    sample = None if rows is None else objective.design.sample(rows)
    if start is None:
        start = objective.start() if sample is None else _start_from(objective, sample)
    newton = Newton(
        objective, accuracy, sample=sample, if_singular=if_singular,
        stop_if_diverging=stop_if_diverging,
    )  # fmt: skip
    return minimise(newton, start, max_iter).after(spent)


def _sample_size(objective: Objective) -> float | None:
    least = 4 * objective.likelihood.classes * objective.design.width
    return sampling.sample_size(objective, costs.gram(objective, rough=True), least)


def _first_hessian_cost(objective: Objective, rows: float | None) -> float:
    """What Newton's method spends before its first step; infinite if that would not fit."""
    if objective.design.width > costs.MOST_HESSIAN_SIZE:
        return math.inf
    equations = objective.likelihood.equations
    if equations * objective.design.width**2 > 2 * costs.MOST_HESSIAN_SIZE**2:
        return math.inf
    share = 1.0 if rows is None else rows / objective.design.n_rows
    return share * costs.gram(objective, rough=True) + costs.factorisation(objective) / equations**2


def _start_from(objective: Objective, sample: Design) -> Floats:
    """The sample's own optimum, if it has rows enough for that to be near the real one."""
    design, classes = objective.design, objective.likelihood.classes
    if not sampling.gives_a_start(design, sample):
        return objective.start()
    ridge = np.zeros(objective.size) if objective.ridge is None else objective.ridge
    row_weight = classes * sampling.rarest_weight(design) / sample.n_rows
    if design.sparse_per_row:
        ridge = ridge + np.tile(
            _rare_column_ridge(sample, row_weight), objective.likelihood.equations
        )
    # Solving the sample much closer than its sampling error would gain nothing.
    noise = objective.size * row_weight / min(1.0, design.total_weight / sample.n_rows)
    sampled = objective.but(design=sample, ridge=ridge)
    # Not `optimise`: a sample's optimum may be infinite, and its leaps would go far towards that.
    accuracy = Accuracy(math.sqrt(0.05 * noise))
    return _solve(sampled, accuracy, 25, "ignore", stop_if_diverging=False, start=None).theta


def _rare_column_ridge(sample: Design, row_weight: float) -> Floats:
    """Half a row's pull towards zero, since a sample soon separates on a rare level."""
    sums, squares = sample.source.sum(lambda block: products.moments(block, block.weights()))
    typical = np.divide(squares, sums, out=np.ones_like(sums), where=sums != 0)
    ridge = (
        0.5 * row_weight * np.where(squares > 0, np.minimum(typical**2, squares / row_weight), 1)
    )
    ridge[: 1 + len(sample.centre)] = 0.0
    return ridge
