"""Firth's method: the log loss less half the log determinant of the information (Firth 1993).

The penalty's gradient is that of giving each row half its leverage as an extra event and half as
an extra non-event. Its Hessian would cost a factor of p more, so steps use the information, and
where a few rows have much of the leverage, quasi-Newton updates make up the difference.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.errors import ConvergenceError
from logitkit.kernels.link import sigmoid
from logitkit.solve import factors
from logitkit.solve.factors import Triangle
from logitkit.solve.loop import Accuracy, Decrements, Proposal, Solution, Step, minimise
from logitkit.solve.maximum import Maximum, Optimum, not_converged
from logitkit.solve.newton import Newton
from logitkit.solve.objective import Objective, Point

#: With no leverage above this, the penalty bends the objective by under a tenth.
_EVEN_LEVERAGE = 0.05
_ACCURACY = Accuracy(1e-8)


class Visit(NamedTuple):
    point: Point
    #: None where the information is singular, and the objective therefore infinite.
    information: Triangle | None
    #: The information with each row's weight raised by its leverage, if that was asked for.
    augmented: Floats | None = None
    most_leverage: float = 1.0


@dataclass
class Firth(Objective):
    """The determinant is over the free parameters, so hold others with `held`, not `free`."""

    #: The largest leverage of any row, or 1 if that is not known.
    leverage: float = 1.0

    @property
    def even(self) -> bool:
        """Whether the information is nearly the Hessian."""
        return self.leverage < _EVEN_LEVERAGE

    def plain(self) -> Objective:
        return Objective(self.design, free=self.free)

    def visit(self, theta: Floats, augmented: bool = False) -> Visit:
        """Two rounds: the information, then the leverages that it gives."""
        point = self.plain().evaluate(theta, hessian=True)
        assert point.hessian is not None
        factor = factors.cholesky(point.hessian, self.free, 1e-6)
        if (factor := factor or factors.by_qr(self.plain(), theta)) is None:
            return Visit(Point(theta, math.inf, point.loss, point.gradient), None)
        root = factor.root()[0]
        push, extra, most = self.design.source.sum(lambda b: _pull(b, theta, root, augmented))
        value = point.loss - float(np.log(np.abs(factor.upper.diagonal())).sum())
        found = Point(theta, value, point.loss, point.gradient + push)
        return Visit(found, factor, None if extra is None else point.hessian + extra, max(most))

    def evaluate(self, theta: Floats, hessian: bool = False, damping: float = 0.0) -> Point:
        return self.visit(theta).point

    def hessian(self, theta: Floats, damping: float = 0.0, rough: bool = False) -> Floats:
        return self.plain().hessian(theta, damping, rough)

    def linearised(self, theta: Floats) -> Objective:
        """A stand-in near theta, with the penalty's tangent in its place: one cheap round."""
        exact, plain = self.evaluate(theta), self.plain().evaluate(theta)
        tilt = exact.gradient - plain.gradient
        level = exact.value - plain.value - float(tilt @ theta)
        return _Tilted(self.design, free=self.free, tilt=tilt, level=level)


@dataclass(kw_only=True)
class _Tilted(Objective):
    tilt: Floats
    level: float

    def evaluate(self, theta: Floats, hessian: bool = False, damping: float = 0.0) -> Point:
        point = super().evaluate(theta, hessian, damping)
        value = point.value + self.level + float(self.tilt @ theta)
        return point._replace(value=value, gradient=point.gradient + self.tilt)


def _pull(
    block: Block, theta: Floats, root: Floats, augmented: bool
) -> tuple[Floats, Floats | None, list[float]]:
    z, p, q = products.scores(block, theta), np.empty(len(block)), np.empty(len(block))
    sigmoid(z, p)
    sigmoid(-z, q)
    leverage = block.weights() * p * q * products.quadratic_forms(block, root)
    extra = products.gram(block, leverage * p * q) if augmented else None
    most = float(leverage.max(initial=0.0))
    return products.transposed(block, leverage * (p - 0.5)), extra, [most]


class Scoring(Step):
    """Fisher scoring. The information is needed for the objective anyway, so it is always fresh."""

    objective: Firth

    def __init__(self, objective: Firth, accuracy: Accuracy, held: Floats | None) -> None:
        self.objective, self._accuracy, self._held = objective, accuracy, held
        self.factor: Triangle | None = None
        self._decrements = Decrements()

    def visit(self, theta: Floats) -> Point:
        self._last = self.objective.visit(theta, augmented=not self.objective.even)
        return self._last.point

    def propose(self, point: Point) -> Proposal:
        _, factor, augmented, _ = self._last
        if augmented is not None:
            factor = factors.cholesky(augmented, self.objective.free, 1e-12) or factor
        assert factor is not None  # the line search accepts no infinite value
        self.factor = factor
        direction = factors.holding(factor, self._held)(-point.gradient)
        decrement = max(-float(point.gradient @ direction), 0.0)
        self._decrements.append(decrement)
        rate, target = (
            self._decrements.rate(1),
            self._accuracy.decrement(self.objective, point.value),
        )
        # Uneven leverage can hide a flat direction, in which much more is left than it seems.
        trust = 1.0 if self.objective.even else 1e-2 if rate < 0.05 else 1e-5
        if decrement <= trust * target:
            return Proposal(direction, decrement, "converged")
        slow = len(self._decrements) > 1 and rate > 0.05 and decrement < 4e-4
        return Proposal(direction, decrement, "slow" if slow else None)


def descend(
    objective: Firth, start: Floats, accuracy: Accuracy, max_iter: int, held: Floats | None = None
) -> Solution:
    """Minimise, leaving the linear functions in the columns of `held` as they are at the start."""
    step = Scoring(objective, accuracy, held)
    first = minimise(step, start, max_iter)
    if first.status == "converged":
        return first
    tight = Accuracy(min(accuracy.standard_errors, 1e-5))
    last = minimise(Newton(objective, tight, inverse=step.factor, held=held), first.theta, max_iter)
    last.iterations += first.iterations
    return last


def fit_firth(maximum: Maximum, max_iter: int) -> tuple[Optimum, float]:
    """The estimate with the information there, and the penalised log loss."""
    objective = Firth(maximum.objective.design, free=maximum.objective.free)
    # The objective can have several minima. Starting from zero finds the one that logistf does.
    start = np.zeros(objective.size)
    if maximum.separated is None:
        objective.leverage = objective.visit(maximum.optimum.theta).most_leverage
        start = maximum.optimum.theta if objective.even else start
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
