"""Firth's method: the log loss less half the log determinant of the information (Firth 1993).

The penalty's gradient is that of giving each row half its leverage as an extra event and half as
an extra non-event. Its Hessian would cost a factor of p more, so steps use the information, and
where a few rows have much of the leverage, quasi-Newton updates make up the difference.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.threads import borrowed_cores
from logitkit.errors import ConvergenceError
from logitkit.kernels.link import sigmoid
from logitkit.solve import factors
from logitkit.solve.factors import Triangle
from logitkit.solve.loop import Accuracy, Proposal, Solution, Step, minimise
from logitkit.solve.maximum import Maximum, Optimum, not_converged
from logitkit.solve.objective import Objective, Point
from logitkit.solve.steps.newton import Newton

#: Below the first `penalty_curvature`, the information is nearly the Hessian. Below the second, the
#: penalty's gradient may be taken as fixed: a chi-squared changes by under its square, relatively.
_EVEN, STRAIGHT = 0.05, 0.003
_ACCURACY = Accuracy(1e-8)


class Visit(NamedTuple):
    point: Point
    #: None where the information is singular, and the objective therefore infinite.
    information: Triangle | None
    #: The information with each row's weight raised by its leverage, if that was asked for.
    augmented: Floats | None = None


@dataclass
class Firth(Objective):
    """The determinant is over the free parameters, so hold others with `held`, not `free`.

    A `tilt` is taken for the penalty's gradient, which saves the leverages. Its value stays exact.
    """

    #: A bound on the penalty's curvature as a share of the information's: about p / n at best.
    penalty_curvature: float = 1.0
    is_convex: ClassVar[bool] = False

    @property
    def has_even_leverage(self) -> bool:
        return self.penalty_curvature < _EVEN

    def plain(self) -> Objective:
        return Objective(self.design, free=self.free)

    def visit(self, theta: Floats, augmented: bool = False) -> Visit:
        """Two rounds: the information, then the leverages that it gives."""
        point = self.plain().evaluate(theta, hessian=True)
        assert point.hessian is not None
        factor = factors.cholesky(point.hessian, self.free, 1e-6)
        if (factor := factor or factors.by_qr(self.plain(), theta)) is None:
            return Visit(Point(theta, math.inf, point.loss, point.gradient), None)
        push, extra = self.tilt, None
        if push is None:
            root = factor.root()[0]
            push, extra = self.design.source.sum(lambda b: _pull(b, theta, root, augmented))
        value = point.loss - float(np.log(np.abs(factor.upper.diagonal())).sum())
        found = Point(theta, value, point.loss, point.gradient + push)
        return Visit(found, factor, None if extra is None else point.hessian + extra)

    def evaluate(
        self,
        theta: Floats,
        hessian: bool = False,
        damping: float = 0.0,
        keep_curvature: bool = False,
    ) -> Point:
        return self.visit(theta).point

    def hessian(self, at: Floats | Point, damping: float = 0.0, rough: bool = False) -> Floats:
        return self.plain().hessian(at, damping, rough)

    def penalty_curvature_at(self, theta: Floats) -> float:
        """Each of the two terms of the penalty's Hessian is at most half the augmentation."""
        _, factor, augmented = self.visit(theta, augmented=True)
        if factor is None or augmented is None or factor.by_qr or not len(factor.upper):
            return 1.0
        root = factor.root()[0]
        return float(np.linalg.eigvalsh(root.T @ augmented @ root)[-1]) - 1

    def linearised(self, theta: Floats) -> Objective:
        """A stand-in near theta, with the penalty's tangent in its place: one cheap round."""
        exact, plain = self.evaluate(theta), self.plain().evaluate(theta)
        tilt = exact.gradient - plain.gradient
        level = exact.value - plain.value - float(tilt @ theta)
        return Objective(self.design, free=self.free, tilt=tilt, level=level)


def _pull(
    block: Block, theta: Floats, root: Floats, augmented: bool
) -> tuple[Floats, Floats | None]:
    z, p, q = products.scores(block, theta), np.empty(len(block)), np.empty(len(block))
    sigmoid(z, p)
    sigmoid(-z, q)
    leverage = block.weights() * p * q * products.quadratic_forms(block, root)
    extra = products.gram(block, leverage * p * q) if augmented else None
    return products.transposed(block, leverage * (p - 0.5)), extra


class Scoring(Step):
    """Fisher scoring. The information is needed for the objective anyway, so it is always fresh."""

    objective: Firth

    def __init__(self, objective: Firth, accuracy: Accuracy, held: Floats | None) -> None:
        super().__init__(objective, accuracy)
        self._held = held
        self.factor: Triangle | None = None

    def visit(self, theta: Floats) -> Point:
        self._last = self.objective.visit(theta, augmented=not self.objective.has_even_leverage)
        return self._last.point

    def propose(self, point: Point, target: float) -> Proposal:
        _, factor, augmented = self._last
        if augmented is not None:
            factor = factors.cholesky(augmented, self.objective.free, 1e-12) or factor
        assert factor is not None  # the line search accepts no infinite value
        self.factor = factor
        direction = factors.holding(factor, self._held)(-point.gradient)
        decrement = max(-float(point.gradient @ direction), 0.0)
        self._decrements.append(decrement)
        rate = self._decrements.rate(1)
        # Uneven leverage can hide a flat direction, in which much more is left than it seems.
        trust = 1.0 if self.objective.has_even_leverage else 1e-2 if rate < 0.05 else 1e-5
        left = decrement / trust
        slow = len(self._decrements) > 1 and rate > 0.05 and decrement < 4e-4 and left > target
        return Proposal(direction, decrement, left, "slow" if slow else None)


def descend(
    objective: Firth, start: Floats, accuracy: Accuracy, max_iter: int, held: Floats | None = None
) -> Solution:
    """Minimise, leaving the linear functions in the columns of `held` as they are at the start."""
    step = Scoring(objective, accuracy, held)
    solution = minimise(step, start, max_iter)
    tight = Accuracy(min(accuracy.standard_errors, 3e-5))
    while solution.status != "converged" and (done := solution.iterations) < max_iter:
        # In short runs, to notice when rounding error in the determinant is all that is left.
        before, newton = solution.point, Newton(objective, tight, inverse=step.factor, held=held)
        solution = minimise(newton, before.theta, min(50, max_iter - done))
        solution.iterations += done
        if before.value - solution.point.value < 1e-9:
            break
    return solution


@borrowed_cores()  # on products this small, BLAS's threads cost more than they give
def fit_firth(maximum: Maximum, max_iter: int) -> tuple[Optimum, float]:
    """The estimate with the information there, and the penalised log loss."""
    objective = Firth(maximum.objective.design, free=maximum.objective.free)
    # The objective can have several minima. Starting from zero finds the one that logistf does.
    start = np.zeros(objective.size)
    if maximum.separated is None:
        objective.penalty_curvature = objective.penalty_curvature_at(maximum.optimum.theta)
        start = maximum.optimum.theta if objective.has_even_leverage else start
    solution = descend(objective, start, _ACCURACY, max_iter)
    point, factor = objective.visit(solution.theta)[:2]
    if factor is None:
        raise ConvergenceError("Firth's method met a singular information matrix.")
    # Rounding error in the determinant can stall the search when next to nothing is left.
    if solution.status != "converged" and point.gradient @ factor(point.gradient) > 1e-11:
        raise not_converged(solution)
    found = Optimum(
        objective, solution.theta, point.loss, factor, factor.root()[0], solution.iterations
    )
    return found, point.value
