"""Plain gradient descent, on standardised columns so that one learning rate suits them all."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.errors import OptionError
from logitkit.feedback import notify
from logitkit.solve import factors
from logitkit.solve.constants import MOST_HESSIAN_SIZE
from logitkit.solve.loop import Accuracy, Proposal, Step
from logitkit.solve.objective import Objective, Point
from logitkit.solve.stopping import Floor

_CLOSE_ENOUGH = Accuracy(5e-4)
#: A cost that has risen and then reaches no new low for this many steps is not going to settle.
_PATIENCE = 100


class GradientDescent(Step):
    """theta ← theta - rate × the mean cost's gradient, in standardised coordinates."""

    def __init__(self, objective: Objective, learning_rate: float | None) -> None:
        if objective.size > MOST_HESSIAN_SIZE:
            raise OptionError(
                f"solver='gd' takes at most {MOST_HESSIAN_SIZE:,} coefficients, and this model "
                f"has {objective.size:,}. Use the default solver."
            )
        super().__init__(objective, _CLOSE_ENOUGH)
        design, equations = objective.design, objective.family.equations
        mean, sd = design.moments()
        if not design.intercept:
            mean, sd = np.zeros_like(mean), np.hypot(mean, sd)
        mean[0], sd[0] = 0.0, 1.0
        scale = np.divide(1.0, sd, out=np.zeros_like(sd), where=sd > 0)
        # Standardised coefficients u give theta = standardising @ u.
        standardising = np.diag(scale)
        standardising[0] -= mean * scale
        self._back = np.kron(np.eye(equations), standardising) * objective.free_mask()
        self._total = design.total_weight

        # p (1 - p) is at most 1/4 (1/2 for softmax), which bounds the curvature anywhere.
        gram = design.source.sum(lambda block: products.gram(block, block.weights()))
        bound = np.kron(np.eye(equations), gram) / (4 if equations == 1 else 2)
        if objective.ridge is not None:
            bound += np.diag(objective.ridge)
        steepest = np.linalg.eigvalsh(self._back.T @ bound @ self._back)[-1] / self._total
        # The cost falls at any rate below 2 / steepest. Two digits, so that a user can retype it.
        self.safe_rate = float(f"{1.5 / steepest:.2g}") if steepest > 0 else 1.0
        self.rate = self.safe_rate if learning_rate is None else learning_rate
        self._inverse = factors.lifted_cholesky(bound, objective.free)
        self.costs: list[float] = []
        self._lowest_at = 0
        self._first_rise: int | None = None

    def visit(self, theta: Floats) -> Point:
        with np.errstate(all="ignore"):
            point = self.objective.evaluate(theta)
        step, costs = len(self.costs), self.costs
        costs.append(point.value / self._total)
        if costs[step] < costs[self._lowest_at]:
            self._lowest_at = step
        if step and self._first_rise is None and not costs[step] <= costs[-2] * (1 + 1e-12):
            self._first_rise = step
        if self._first_rise is not None and not (
            step - self._lowest_at < _PATIENCE and costs[step] < 1e100
        ):
            self.report_rise(converged=False)
        return point

    def report_rise(self, converged: bool) -> None:
        """A descent that overshot is refused, unless it still came to rest at the optimum."""
        if (step := self._first_rise) is None:
            return
        rise = f"the cost rose from {self.costs[step - 1]:.6g} to {self.costs[step]:.6g}"
        advice = f"A rate of {self.safe_rate:g} would work; leave the rate out to get that one."
        if not converged:
            raise OptionError(
                f"The learning rate {self.rate:g} is too large: {rise} at step {step}, and did "
                f"not settle. {advice}"
            )
        notify(
            f"At the learning rate {self.rate:g}, {rise} at step {step}, though the descent "
            f"did converge. {advice}"
        )

    def propose(self, point: Point, target: float) -> Proposal:
        objective = self.objective
        if self._decrement(point) <= self.margin * target:
            # That was by an older Hessian, which may understate the distance.
            hessian, free = objective.hessian(point.theta), objective.free_mask()
            if (exact := factors.barely_lifted(hessian[np.ix_(free, free)])) is not None:
                self._inverse = factors.Triangle(exact.upper, free)
                # Not marked exact, which would let the test end on a Newton step.
                self.floor, self.margin = Floor(objective, point.theta, inverse=self._inverse), 1.0
        direction = self._back @ (self._back.T @ point.gradient) * (-self.rate / self._total)
        return Proposal(direction, None, self._decrement(point))

    def doubted(self, margin: float) -> None:
        self.margin = margin or 0.5

    def _decrement(self, point: Point) -> float:
        if self._inverse is None:
            return np.inf
        return abs(float(point.gradient @ self._inverse(point.gradient)))
