"""Newton's method, with L-BFGS to make an old or cheap Hessian last."""

import math
from typing import Literal, TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.design import DesignMatrix
from logitkit.solve import constants, costs, factors
from logitkit.solve.factors import Inverse, Triangle
from logitkit.solve.kronecker import kronecker
from logitkit.solve.loop import EXACT, PRACTICAL, Accuracy, Failure, Proposal, Step
from logitkit.solve.objective import Objective, Point
from logitkit.solve.rough import RoughPasses
from logitkit.solve.steps.renewal import Grade, HessianStep, rounds_are_costly
from logitkit.solve.steps.secants import Secants
from logitkit.solve.stopping import Floor

#: What to do with a nearly singular Hessian: give up, use QR, or ignore the flat directions.
IfSingular: TypeAlias = Literal["stop", "qr", "ignore"]

#: Separation is suspected below this decrement, if a fresh Hessian's step leaves this share of it,
_SMALL_DECREMENT, _DIVERGING_RATE = 0.01, 0.2
#: or an old one's leave the first share in so many iterations, and still move some log odds so far.
_CRAWL, _CRAWL_SPAN, _DIVERGING_MOVE = 0.02, 5, 0.1
#: A loss of less than this, in rows' weights, says that every row is predicted.
_NO_LOSS = 0.1
#: Without a proof, the limits on what a step is believed to leave, as multiples of its decrement.
_LEAST_LEFT, _MOST_LEFT = 0.05, 1e3
#: Where rounds are costly, an estimate that leaves this share of the decrement is given up.
_TOO_SLOW_TO_STREAM = 0.02
#: Cholesky needs this share of each column unexplained by others: for errors, and for a step.
_PIVOT_FOR_ERRORS, _PIVOT_FOR_A_STEP = 1e-8, 1e-12
#: The moves that L-BFGS remembers, and the limits on how it rescales the Hessian.
_MEMORY, _SCALE_LIMITS = 30, (0.5, 10.0)


class Newton(HessianStep):
    """With `EXACT` accuracy it ends on the exact Hessian, which is then `self.exact`.

    `inverse` is a Hessian to begin with. The linear functions in the columns of `held` keep their
    starting values.
    """

    def __init__(
        self,
        objective: Objective,
        accuracy: Accuracy,
        *,
        inverse: Inverse | None = None,
        sample: DesignMatrix | None = None,
        held: Floats | None = None,
        if_singular: IfSingular = "qr",
        stop_if_diverging: bool = False,
    ) -> None:
        # A sample's Hessian may get there in as few rounds.
        sample_may_do = sample is not None and accuracy.standard_errors >= PRACTICAL.standard_errors
        always_exact = (inverse is None and costs.hessian_is_cheap(objective)) or (
            rounds_are_costly(objective) and not sample_may_do
        )
        super().__init__(objective, accuracy, sample, always_exact)
        self.exact: Triangle | None = None
        self._held, self._if_singular, self._watching = held, if_singular, stop_if_diverging
        self._secants = Secants(_MEMORY, _SCALE_LIMITS)
        self._last: Point | None = None
        self._inverse: Inverse | None = None
        #: The objective where the last Kronecker product was made.
        self._value_then = math.inf
        if inverse is not None:
            self._inverse, self._renew_next = factors.holding(inverse, held), False
        if isinstance(inverse, Triangle) and inverse.exact_at is not None:
            other, theta = inverse.exact_at
            same_rows = other.design is objective.design and other.ridge is objective.ridge
            if same_rows and np.array_equal(other.free_mask(), objective.free_mask()):
                self.floor = Floor(objective, theta, inverse=self._inverse)

    def inherit(self, other: Step) -> None:
        """Begin with the Kronecker product that fitted the sample: a new one would be no better."""
        if not (isinstance(other, Newton) and other._by_kronecker() and self._by_kronecker()):
            return
        if other._grades[0].design is self._grades[0].design and other._inverse is not None:
            self._inverse, self._value_then = other._inverse, other._value_then
            self._renew_next = False
            self.rough = None if other.rough is None else RoughPasses.in_float32(self.objective)

    def propose(self, point: Point, target: float) -> Proposal:
        self.exact = None
        if self._by_kronecker() and point.value < constants.GREAT_FALL * self._value_then:
            self._renew_next = True
        if self._refresh(point):
            self._secants.clear()
        elif self._last is not None:
            self._secants.remember(self._last, point)
        if self._inverse is None:
            return Proposal(point.gradient, None, math.inf, "singular")
        direction = self._secants.solve(self._inverse, -point.gradient)
        decrement, self._last = max(-float(point.gradient.dot(direction)), 0.0), point
        self._decrements.append(decrement)
        if self._watching and decrement > target and self._diverging(point, direction):
            return Proposal(direction, decrement, decrement, "diverging")
        left = self._left(decrement)
        self._plan(decrement, target)
        if not self._always_exact:
            self._plan_exact(decrement, target)
        if len(self._decrements) == 1 and self._held is None and left > target:
            stretch = first_stretch(self.objective, point.theta, decrement)
            direction, decrement = stretch * direction, stretch * decrement
        return Proposal(direction, decrement, left)

    def doubted(self, margin: float) -> Failure | None:
        if self._watching and not margin:  # the decrement has vanished, but rows are still moving
            return "diverging"
        if rounds_are_costly(self.objective):
            self._always_exact = self._exact_next = True
        return super().doubted(margin)

    def _left(self, decrement: float) -> float:
        if self._hessian_damping:
            return math.inf
        if self.accuracy is EXACT:
            return math.inf if self.exact is None else decrement
        if self.exact is not None:
            return min(decrement, self._decrements.left(1))
        if self.objective.is_convex:
            return decrement
        # No test will follow, so believe this Hessian only as far as gradients have borne it out.
        borne_out = self._decrements.left(self._age - 1) if self._age > 2 else math.inf
        return min(_MOST_LEFT * decrement, max(borne_out, _LEAST_LEFT * decrement))

    def _diverging(self, point: Point, direction: Floats) -> bool:
        """Under separation a step cuts the decrement by only about e, however small it is."""
        design, seen = self.objective.design, self._decrements
        unit = design.total_weight / design.n_rows
        if seen[-1] >= _SMALL_DECREMENT * unit:
            return False
        crawling = self._age > _CRAWL_SPAN and seen[-1] > _CRAWL * seen[-_CRAWL_SPAN]
        if crawling and self._by_kronecker():  # that crawls by itself, but in steps that shrink
            crawling = self.objective.largest_move(point.theta, direction) > _DIVERGING_MOVE
        slow = self._age == 1 and _DIVERGING_RATE < seen.rate(1) < 1 and not self._by_kronecker()
        return point.loss < _NO_LOSS * unit or crawling or slow

    def _plan_exact(self, decrement: float, target: float) -> None:
        """Decide whether the next round brings the exact Hessian along."""
        seen = self._decrements
        if (
            rounds_are_costly(self.objective)
            and self._age > 1
            and seen.rate(1) > _TOO_SLOW_TO_STREAM
        ):
            self._always_exact = True
        span = min(max(self._age - 1, 1), 3, len(seen) - 1)
        rate = seen.mean_rate(span)
        expected = decrement * (min(decrement, rate) if self.exact is not None else min(rate, 1.0))
        provable = self._floor_may_prove(expected, target)
        needed = self.accuracy is EXACT or (rounds_are_costly(self.objective) and not provable)
        self._exact_next = self._always_exact or (needed and expected <= target)

    def _estimate(self, point: Point, grade: Grade) -> bool:
        rows, damping = self.objective.but(design=grade.design), self._damping
        point = self._on_rows(point, grade.design)
        if grade.kind == "kronecker":
            first = self._value_then == math.inf
            found, self._value_then = kronecker(rows, point), point.value
            if found is None or not found.suits_float32:
                self.rough = None
            elif first:
                self.rough = RoughPasses.in_float32(self.objective)
            return self._adopt(None if found is None else found.inverse)
        hessian = rows.hessian(point, damping, rough=True)
        hessian.flat[:: len(hessian) + 1] *= 1 - constants.FLOAT32_ERROR
        factor = factors.cholesky(hessian, rows.free, constants.ROUGH_PIVOT)
        if factor is None and grade.design is not self.objective.design:
            self.rough = None  # it has too few digits to tell such columns apart
            factor = factors.cholesky(rows.hessian(point, damping), rows.free, constants.FINE_PIVOT)
        if self._adopt(factor) and not damping:
            share = grade.design.least_share
            self.floor = Floor(rows, point.theta, share, self._inverse, curved=point.curved)
        return factor is not None

    def _adopt_exact(self, point: Point, hessian: Floats | None) -> None:
        objective, theta, self.rough = self.objective, point.theta, None
        if point.rough:  # its curvature is not exact
            point = point._replace(curved=None)
        if objective.size > constants.MOST_HESSIAN_SIZE:
            self._adopt(None)
            return
        least_curvature = 0.0 if hessian is None else point.least_curvature
        hessian = objective.hessian(point, self._damping) if hessian is None else hessian
        factor = factors.cholesky(
            hessian,
            objective.free,
            _PIVOT_FOR_ERRORS if self.accuracy is EXACT else _PIVOT_FOR_A_STEP,
        )
        if factor is None and self._if_singular == "ignore":
            self._adopt(factors.lifted_cholesky(hessian, objective.free))
            return
        if factor is None and self._if_singular == "qr":
            factor = factors.by_qr(objective, theta, self._hessian_damping)
            if factor is None and not self._hessian_damping:
                self._damping = self._hessian_damping = constants.LEAST_DAMPING
                factor = factors.by_qr(objective, theta, self._damping)
        self._adopt(factor)
        if factor is not None and not self._hessian_damping:
            self.exact, factor.exact_at = factor, (objective, theta)
            self.floor = Floor(
                objective, theta, inverse=self._inverse, exact=True,
                least_curvature=least_curvature, curved=point.curved,
            )  # fmt: skip

    def _adopt(self, inverse: Inverse | None) -> bool:
        self._inverse = None if inverse is None else factors.holding(inverse, self._held)
        return inverse is not None


def first_stretch(objective: Objective, theta: Floats, decrement: float) -> float:
    """From the intercepts alone, Newton's step is least squares, and too short by about 1 - R².

    Lengthening it gives the linear discriminant, which saves an iteration or two.
    """
    design, equations = objective.design, objective.family.equations
    if design.has_offset or objective.family.extras or objective.by_slot(theta)[:, 1:].any():
        return 1.0
    return 1 / (1 - min(decrement / (equations * design.total_weight), 0.5))
