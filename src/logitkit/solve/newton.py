"""Newton's method, and its quasi-Newton form that makes an old or cheap Hessian last.

Only the exact gradient decides the answer. A Hessian that is stale, rounded to float32 or taken
from a sample still points nearly the right way, and L-BFGS corrects it from the gradients seen.
When progress slows so that a better Hessian would cost fewer passes than it saves, the step
computes one.
"""

import math
from typing import Literal, TypeAlias

from logitkit.arrays import Floats
from logitkit.data.design import Design
from logitkit.solve import costs, estimates, factors
from logitkit.solve.factors import Inverse, Triangle
from logitkit.solve.loop import EXACT, PRACTICAL, Accuracy, Decrements, Proposal, Step
from logitkit.solve.objective import Objective, Point
from logitkit.solve.secants import Secants

#: What to do with a nearly singular Hessian: give up, use QR, or ignore the flat directions.
IfSingular: TypeAlias = Literal["stop", "qr", "ignore"]


class Newton(Step):
    """With `EXACT` accuracy it ends on the exact Hessian, which is then `self.exact`.

    `inverse` is a Hessian to begin with, and `sample` has rows from which to estimate one.
    The linear functions in the columns of `held` keep their starting values.
    """

    def __init__(
        self,
        objective: Objective,
        accuracy: Accuracy,
        *,
        inverse: Inverse | None = None,
        sample: Design | None = None,
        held: Floats | None = None,
        if_singular: IfSingular = "qr",
        stop_if_diverging: bool = False,
    ) -> None:
        self.objective, self.accuracy = objective, accuracy
        self.inverse = inverse if inverse is None else factors.holding(inverse, held)
        self.exact: Triangle | None = None
        self._held, self._if_singular, self._watching = held, if_singular, stop_if_diverging
        # Off this machine's memory a round costs more than any Hessian that fits in one, unless
        # a sample's Hessian gets there in as few.
        self._rounds_costly = not objective.design.source.in_memory and objective.size <= 1000
        sample_may_do = sample is not None and accuracy.standard_errors >= PRACTICAL.standard_errors
        self._always_exact = (inverse is None and costs.is_small(objective)) or (
            self._rounds_costly and not sample_may_do
        )
        self._ladder = [] if self._always_exact else estimates.ladder(objective, sample)
        self._exact_next, self._renew_next = self._always_exact, inverse is None
        self._secants = Secants(30, (0.5, 10.0))
        self._last: Point | None = None
        self._decrements = Decrements()
        self._age = 0  # iterations since the Hessian was computed
        self._damping = self._visited_damping = self._hessian_damping = 0.0

    def visit(self, theta: Floats) -> Point:
        self._visited_damping = self._damping
        return self.objective.evaluate(theta, self._exact_next, self._damping)

    def propose(self, point: Point) -> Proposal:
        self.exact = None
        if point.hessian is not None or self._renew_next:
            self._renew(point)
        elif self._last is not None:
            self._secants.remember(self._last, point)
        if self.inverse is None:
            return Proposal(point.gradient, math.inf, "singular")
        direction = self._secants.solve(self.inverse, -point.gradient)
        decrement = max(-float(point.gradient @ direction), 0.0)
        self._age += 1
        self._decrements.append(decrement)

        target = self.accuracy.decrement(self.objective, point.value)
        arrived, self._last = self._arrived(decrement, target, point), point
        if arrived:
            return Proposal(direction, decrement, "converged")
        if self._watching and self._diverging(decrement, point.loss):
            return Proposal(direction, decrement, "diverging")
        self._plan(decrement, target)
        if len(self._decrements) == 1 and self._held is None:
            stretch = first_stretch(self.objective, point.theta, decrement)
            direction, decrement = stretch * direction, stretch * decrement
        return Proposal(direction, decrement)

    def moved(self, length: float) -> bool:
        if length == 1:
            self._damping = self._damping / 10 if self._damping > 1e-9 else 0.0
        elif length < 0.02:
            # Rows far out on the sigmoid have next to no curvature, so steps are far too long.
            self._damping = max(100 * self._damping, 1e-4)
            self._renew_next = True
        return self._damping < 1e3

    def _arrived(self, decrement: float, target: float, point: Point) -> bool:
        if self._hessian_damping:
            return False
        if self.exact is not None:
            if decrement <= target or (self._decrements.rate(1) > 0.6 and self._at_rounding(point)):
                return True
            return self.accuracy is not EXACT and self._decrements.left(1, 1e-6) <= target
        # An approximate Hessian is believed only once the gradients have borne it out.
        if self.accuracy is EXACT or (self._age < 2 and decrement > 1e-6 * target):
            return False
        # One quick fall is not enough: what is left may lie where the Hessian is much too large.
        borne_out = self._age > 2 and self._decrements.left(self._age - 1) <= target
        return borne_out or decrement <= 1e-3 * target

    def _at_rounding(self, point: Point) -> bool:
        """Whether a tiny decrement is rounding error, because it no longer lowers the objective."""
        if self._last is None or len(self._decrements) < 2:
            return False
        fall = self._last.value - point.value
        tiny = self._decrements[-1] < 1e5 * EXACT.decrement(self.objective, point.value)
        return tiny and fall <= 1e-13 * abs(point.value)

    def _diverging(self, decrement: float, loss: float) -> bool:
        """Under separation a step cuts the decrement by only about e, however small it is."""
        design, seen = self.objective.design, self._decrements
        small = 0.01 * design.total_weight / design.n_rows
        if decrement >= small:
            return False
        crawling = self._age >= 6 and decrement > 0.02 * seen[-5]
        return loss < 10 * small or crawling or (self._age == 1 and 0.2 < seen.rate(1) < 1)

    def _plan(self, decrement: float, target: float) -> None:
        """Decide which Hessian, if any, the next iteration computes."""
        if self._hessian_damping and decrement < 1e6 * target:
            self._damping, self._renew_next = 0.0, True
        if self._rounds_costly and self._age > 1 and self._decrements.rate(1) > 0.02:
            self._always_exact = self._exact_next = True
        if self._always_exact:
            return
        span = min(max(self._age - 1, 1), 3, len(self._decrements) - 1)
        rate = (decrement / max(self._decrements[-1 - span], 1e-300)) ** (1 / span) if span else 1.0
        expected = decrement * (min(decrement, rate) if self.exact is not None else rate)
        self._exact_next = self.accuracy is EXACT and expected <= target
        if self._age >= 3 and decrement > target:
            cost = self._ladder[0].cost if self._ladder else costs.hessian(self.objective)
            passes_left = math.log(target / decrement) / math.log(min(max(rate, 1e-9), 0.8))
            self._renew_next |= passes_left > cost + 4 or self._age > cost + 15

    def _renew(self, point: Point) -> None:
        self._secants.clear()
        self._age, self._renew_next, self._hessian_damping = 0, False, self._damping
        inverse = None
        while inverse is None and point.hessian is None and self._ladder:
            inverse = self._ladder[0].make(point.theta, self._damping)
            if inverse is None or not self._ladder[0].repeats:
                del self._ladder[0]
        if inverse is None and self.objective.size <= costs.MOST_HESSIAN_SIZE:
            inverse = self._factorise(point)
        self.inverse = inverse if inverse is None else factors.holding(inverse, self._held)

    def _factorise(self, point: Point) -> Inverse | None:
        objective, hessian, visited = self.objective, point.hessian, self._visited_damping
        if hessian is None or visited < self._damping or visited > self._damping == 0:
            hessian = objective.hessian(point.theta, self._damping)
        else:
            self._hessian_damping = visited
        least_pivot = 1e-8 if self.accuracy is EXACT else 1e-12
        factor = factors.cholesky(hessian, objective.free, least_pivot)
        if factor is None and self._if_singular == "ignore":
            return factors.lifted_cholesky(hessian, objective.free)
        if factor is None and self._if_singular == "qr":
            factor = factors.by_qr(objective, point.theta, self._hessian_damping)
            if factor is None and not self._hessian_damping:
                self._damping = self._hessian_damping = 1e-4
                return factors.by_qr(objective, point.theta, self._damping)
        self.exact = None if self._hessian_damping else factor
        return factor


def first_stretch(objective: Objective, theta: Floats, decrement: float) -> float:
    """From the intercepts alone, Newton's step is least squares, and too short by about 1 - R².

    Lengthening it gives the linear discriminant, which saves an iteration or two.
    """
    design, equations = objective.design, objective.likelihood.equations
    if design.has_offset or theta.reshape(equations, -1)[:, 1:].any():
        return 1.0
    return 1 / (1 - min(decrement / (equations * design.total_weight), 0.5))
