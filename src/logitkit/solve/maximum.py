"""The maximum likelihood estimate, or what stands in its way: dependent columns or separation."""

import math
from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import ConvergenceError
from logitkit.solve import factors
from logitkit.solve.factors import Triangle
from logitkit.solve.loop import EXACT, Accuracy, Solution
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER, optimise
from logitkit.solve.rank import Rank, find_rank
from logitkit.solve.separation import CLEARED_BELOW, Separated, find_separation
from logitkit.solve.steps.newton import Newton

#: Past this variance inflation, Cholesky's standard errors have fewer than seven good digits.
_MOST_INFLATION = 3e8
_NEGLIGIBLE_MOVE = 1e-6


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
    pearson: float | None = None


@dataclass
class Maximum:
    #: The objective given, with its dependent columns no longer free.
    objective: Objective
    #: Its optimum or, under separation, that of the limit.
    optimum: Optimum
    separated: Separated | None = None
    #: The dependent columns, if any were looked for.
    rank: Rank | None = None


def maximise_likelihood(
    objective: Objective, order: Ints, max_iter: int = MAX_ITER, *, with_errors: bool = True
) -> Maximum:
    """Fit an unpenalised objective. Of dependent columns, the later slot in `order` is dropped.

    Unless it is wanted `with_errors`, a likelihood too flat to give them is no fault.
    """
    solution = optimise(
        objective, EXACT, None, max_iter, if_singular="stop", stop_if_diverging=True
    )
    ending, rank = _Ending.of(solution), None
    if solution.status == "singular" or (ending and ending.inflation > _MOST_INFLATION):
        free = objective.free_mask().copy()
        rank = find_rank(objective.design, order[free[order]])
        objective.by_slot(free)[:] &= rank.independent
        objective = objective.but(free=free)
        reusable = (
            np.isfinite(solution.theta).all() and not solution.theta[~objective.free_mask()].any()
        )
        # If the Hessian is singular again, that is probably separation, and QR would be wasted.
        start = solution.theta if reusable else None
        near = optimise(
            objective,
            Accuracy(0.05, proved=False),
            start,
            min(max_iter, 60),
            if_singular="ignore",
            stop_if_diverging=True,
        )
        solution = optimise(
            objective, EXACT, near.theta, max_iter, if_singular="stop", stop_if_diverging=True
        )
        ending = _Ending.of(solution)
    # Past this inflation the step is too inexact for the lemma to be trusted.
    if ending and ending.inflation < 1e10 and ending.move < CLEARED_BELOW:
        return Maximum(objective, ending.polished(with_errors), rank=rank)
    if solution.status == "max_iter" and max_iter < MAX_ITER:
        raise not_converged(solution)

    free_slots = objective.free_mask()[order]
    separated = find_separation(objective, solution.theta, order[free_slots])
    if separated is None:
        optimum = exact_optimum(objective, solution.theta, max_iter, with_errors)
        return Maximum(objective, optimum, rank=rank)
    if separated.complete:
        nothing = Triangle(np.empty((0, 0)), separated.limit.free)
        limit = Optimum(
            separated.limit,
            np.zeros(objective.size),
            0.0,
            nothing,
            nothing.root()[0],
            solution.iterations,
        )
        return Maximum(objective, limit, separated, rank)
    limit = exact_optimum(separated.limit, None, max_iter, with_errors)
    return Maximum(objective, limit, separated, rank)


def exact_optimum(
    objective: Objective, start: Floats | None = None, max_iter: int = MAX_ITER,
    with_errors: bool = True,
) -> Optimum:  # fmt: skip
    """Minimise an objective that is known to have one finite minimum."""
    solution = optimise(objective, EXACT, start, max_iter)
    if (ending := _Ending.of(solution)) is None:
        raise not_converged(solution)
    return ending.polished(with_errors)


def not_converged(solution: Solution) -> ConvergenceError:
    # Newton's method uses up the default number of iterations only when rounding has stopped it.
    stuck = isinstance(solution.step, Newton) and solution.iterations >= MAX_ITER
    if solution.status == "max_iter" and not stuck:
        return ConvergenceError(
            f"The fit had not converged after {solution.iterations} iterations. Raise max_iter."
        )
    return ConvergenceError(
        "The fit cannot converge in double precision: some columns are almost dependent, or "
        "their values span too many orders of magnitude. Centre, rescale or drop them, or add a "
        "penalty."
    )


@dataclass
class _Ending:
    """A converged solution, and how far its Hessian can be trusted."""

    optimum: Optimum
    inflation: float
    #: The most that the last step changed any row's log odds, and so its weight in the Hessian.
    move: float

    @classmethod
    def of(cls, solution: Solution) -> "_Ending | None":
        step, point = solution.step, solution.point
        if solution.status != "converged" or not isinstance(step, Newton) or step.exact is None:
            return None
        objective, (root, inflation) = step.objective, step.exact.root()
        if point.hessian is None and objective.family.equations > 1:
            # Only the gradient that comes with a Hessian treats the farthest rows as that does.
            point = objective.evaluate(point.theta, hessian=True)
        last, move = step.exact(point.gradient), _NEGLIGIBLE_MOVE
        # The decrement is the sum of weight × move² over the rows, so it often settles this.
        if not abs(point.gradient @ last) < move**2 * point.least_curvature:
            move = objective.largest_move(point.theta, last)
        # Nothing has checked the last step, so it is kept only if it was a short one.
        theta = solution.theta if move < CLEARED_BELOW else point.theta
        optimum = Optimum(
            objective, theta, point.loss, step.exact, root, solution.iterations, point.pearson
        )
        return cls(optimum, inflation, move)

    def polished(self, with_errors: bool) -> Optimum:
        """Take whole Newton steps until the standard errors, too, have settled.

        Where the likelihood is very flat, a step of no size in standard errors still changes them.
        """
        optimum, objective = self.optimum, self.optimum.objective
        use_qr = self.inflation > _MOST_INFLATION
        settled = self.move <= _NEGLIGIBLE_MOVE and optimum.factor.by_qr >= use_qr
        theta, upper, free = optimum.theta, optimum.factor.upper, objective.free_mask()
        if settled or not with_errors:
            return optimum
        change, lowest = math.inf, objective.point(theta, optimum.loss, np.zeros_like(theta)).value
        for extra in range(1, 300):
            point = objective.evaluate(theta, hessian=True)
            assert point.hessian is not None
            factor = None if use_qr else factors.cholesky(point.hessian, objective.free, 1e-8)
            factor = factor or factors.by_qr(objective, theta)
            if factor is None or not point.value <= lowest + 1e-9 * abs(lowest):
                break
            if (decrement := point.gradient @ factor(point.gradient)) > 1e-6:
                return exact_optimum(objective, theta)  # a far outlier was hiding the other rows
            root, factor.exact_at = factor.root()[0], (objective, theta)
            if decrement <= max(1e-12, 1e-24 * point.value):
                iterations = self.optimum.iterations + extra
                optimum = Optimum(
                    objective, theta, point.loss, factor, root, iterations, point.pearson
                )
            before = change
            change = np.abs(np.linalg.norm(upper @ root[free], axis=0) - 1).max(initial=0.0)
            if before <= change < 1e-4:  # what is left is rounding error
                break
            if change < 1e-6 and (extra > 1 or self.move < CLEARED_BELOW):
                break
            theta, upper = theta - factor(point.gradient), factor.upper
        if change > 0.01:
            raise ConvergenceError(
                "The data is so nearly separated that the likelihood is flat to rounding error, "
                "and its maximum cannot be located. Use firth=True or a penalty (alpha=)."
            )
        return optimum
