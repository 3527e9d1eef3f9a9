"""The maximum likelihood estimate, or what stands in its way: dependent columns or separation."""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import ConvergenceError
from logitkit.solve import factors
from logitkit.solve.factors import Triangle
from logitkit.solve.loop import EXACT, Solution
from logitkit.solve.newton import Newton
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER, optimise
from logitkit.solve.rank import find_rank
from logitkit.solve.separation import CLEARED_BELOW, Separated, find_separation

#: Past this variance inflation, Cholesky's standard errors have fewer than seven good digits.
_MOST_INFLATION = 3e8


@dataclass
class Optimum:
    """A minimum of an objective, with the exact Hessian there."""

    objective: Objective
    theta: Floats
    loss: float
    factor: Triangle
    #: F with FF' the inverse Hessian: parameters by free parameters.
    root: Floats
    iterations: int


@dataclass
class Maximum:
    #: The objective given, with its dependent columns no longer free.
    objective: Objective
    #: Its optimum or, under separation, that of the limit.
    optimum: Optimum
    separated: Separated | None = None


def maximise_likelihood(
    objective: Objective, order: Ints, max_iter: int = MAX_ITER, start: Floats | None = None
) -> Maximum:
    """Fit an unpenalised objective. Of dependent columns, the later slot in `order` is dropped."""
    solution = optimise(
        objective, EXACT, start, max_iter, if_singular="stop", stop_if_diverging=True
    )
    optimum, inflation = _optimum(objective, solution)
    if solution.status == "singular" or inflation > _MOST_INFLATION:
        objective = without_dependent(objective, order)
        if not np.isfinite(solution.theta).all() or solution.theta[~objective.free_mask()].any():
            solution.theta = objective.start()
        solution = optimise(objective, EXACT, solution.theta, max_iter, stop_if_diverging=True)
        optimum, inflation = _optimum(objective, solution)
    if optimum is not None and inflation < 1e10:
        if objective.moves_less_than(
            CLEARED_BELOW, solution.point, optimum.factor(solution.point.gradient)
        ):
            return Maximum(objective, _sharpened(optimum, inflation))
    elif solution.status == "max_iter" and max_iter < MAX_ITER:
        raise not_converged(solution)

    free_slots = objective.free_mask()[order]
    separated = find_separation(objective, solution.theta, order[free_slots])
    if separated is None:
        return Maximum(objective, exact_optimum(objective, solution.theta, max_iter))
    return Maximum(objective, exact_optimum(separated.limit, None, max_iter), separated)


def without_dependent(objective: Objective, order: Ints) -> Objective:
    free = objective.free_mask()
    independent = find_rank(objective.design, order[free[order]]).independent
    return objective.but(free=free & np.tile(independent, objective.likelihood.equations))


def exact_optimum(
    objective: Objective, start: Floats | None = None, max_iter: int = MAX_ITER
) -> Optimum:
    """Minimise an objective that is known to have one finite minimum."""
    solution = optimise(objective, EXACT, start, max_iter)
    optimum, inflation = _optimum(objective, solution)
    if optimum is None:
        raise not_converged(solution)
    return _sharpened(optimum, inflation)


def not_converged(solution: Solution) -> ConvergenceError:
    if solution.status == "max_iter":
        return ConvergenceError(
            f"The fit had not converged after {solution.iterations} iterations. Raise max_iter."
        )
    return ConvergenceError(
        "The fit cannot converge in double precision: some columns are almost dependent, or "
        "their values span too many orders of magnitude. Rescale or drop them, or add a penalty."
    )


def _optimum(objective: Objective, solution: Solution) -> tuple[Optimum | None, float]:
    step = solution.step
    if solution.status != "converged" or not isinstance(step, Newton) or step.exact is None:
        return None, 0.0
    root, inflation = step.exact.root()
    loss = solution.point.loss
    return Optimum(
        objective, solution.theta, loss, step.exact, root, solution.iterations
    ), inflation


def _sharpened(optimum: Optimum, inflation: float) -> Optimum:
    """Redo the factor by QR if Cholesky's has lost too many digits."""
    if inflation > _MOST_INFLATION and not optimum.factor.by_qr:
        optimum.factor = factors.by_qr(optimum.objective, optimum.theta) or optimum.factor
        optimum.root = optimum.factor.root()[0]
    return optimum
