"""The solver's one loop: propose a direction, test the point, search along the direction.

Every method is a `Step`, and differs only in how it proposes. Progress is measured by the
Newton decrement g'H⁻¹g, which has no units: it is the squared distance to the optimum in
standard errors, and twice the objective's excess.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import DataError
from logitkit.feedback import progress
from logitkit.solve import constants, stopping
from logitkit.solve.objective import Objective, Point
from logitkit.solve.rough import RoughPasses
from logitkit.solve.stopping import Floor, Proof

Failure: TypeAlias = Literal["stalled", "singular", "diverging", "slow"]
Status: TypeAlias = Literal["converged", "max_iter"] | Failure


class NotFiniteError(DataError):
    """The first pass met a NaN or an infinity. Callers that have names can say where."""


@dataclass(frozen=True)
class Accuracy:
    """How near the optimum to stop. Both limits must be met."""

    standard_errors: float
    relative_objective: float = math.inf
    #: False takes the step's own word for it, which is enough for a starting point.
    proved: bool = True

    def decrement(self, objective: Objective, value: float) -> float:
        # Tiny weights would make every point "within a standard error".
        unit = min(1.0, objective.design.total_weight / max(objective.design.n_rows, 1))
        wanted = min(self.standard_errors**2 * unit, self.relative_objective * abs(value))
        return max(wanted, 1e-26 * abs(value))


#: Near enough that the Hessian there gives standard errors to seven digits.
EXACT = Accuracy(3e-7)
#: Full accuracy in the coefficients alone.
FULL = Accuracy(1e-6, 1e-12)
#: What no prediction can tell from the optimum.
PRACTICAL = Accuracy(0.01, 1e-8)
_ROUNDING_ERROR = Accuracy(math.sqrt(constants.ROUNDING_DECREMENT))


class Decrements(list[float]):
    """The decrements so far, and what they say of the error that the next step will leave."""

    def rate(self, span: int) -> float:
        """The worst factor by which the decrement has fallen in up to `span` iterations."""
        if span == 1 and len(self) > 1 and self[-2] > 0:
            return self[-1] / self[-2]
        seen = self[-min(span, 3) - 1 :]
        if len(seen) < 2 or not min(seen[:-1]) > 0:
            return 1.0
        return max(after / before for before, after in pairwise(seen))

    def mean_rate(self, span: int) -> float:
        """The geometric mean of those factors, over exactly `span` iterations."""
        return float((self[-1] / max(self[-1 - span], 1e-300)) ** (1 / span)) if span else 1.0

    def forcing(self, value: float, scale: float = 1.0, least: float = 0.01) -> float:
        """The share of its gain by which the next inner solve may fall short.

        Far from the optimum the quadratic model is too rough to be worth solving well.
        """
        seen = self[-1] / max(abs(value), 1e-300) if self else 1.0
        return min(max(scale * math.sqrt(seen), least), 0.1)

    def left(self, span: int) -> float:
        """A guess at the decrement after the next step."""
        rate = min(self.rate(span), 0.95)
        return self[-1] * rate / (1 - math.sqrt(rate)) ** 2


class Proposal(NamedTuple):
    direction: Floats
    #: The objective's rate of fall along the direction. None takes any finite step.
    decrement: float | None
    #: The step's guess at what the test will find, which decides only when it is worth running.
    left: float
    #: Why the step gives up, if it does.
    failure: Failure | None = None


class Step(ABC):
    #: A Hessian that the stopping test may rely on.
    floor: Floor | None = None
    #: The slots that the duality gap should treat exactly.
    stiff: Ints = np.empty(0, np.intp)
    #: The share of the target to aim for, to make up for the looseness of the test's bound.
    margin = 1.0
    #: What stands in for most of the passes, until it has no more to give.
    rough: RoughPasses | None = None

    def __init__(self, objective: Objective, accuracy: Accuracy) -> None:
        self.objective, self.accuracy = objective, accuracy
        self._decrements = Decrements()

    def visit(self, theta: Floats) -> Point:
        """Evaluate the objective, and whatever else the next proposal needs from that round."""
        if self.rough is not None:
            return self.rough.evaluate(theta, keep_curvature=self.floor is None)
        return self.objective.evaluate(theta, keep_curvature=self.floor is None)

    def sharpened(self, point: Point, target: float) -> Point:
        """Decide, at a rough point, how the next passes are made.

        Returns the point, evaluated exactly if the passes need correcting or have been given up.
        """
        rough, left = self.rough, self._decrements[-1] if self._decrements else math.inf
        if rough is not None and not rough.biased:
            rate = min(max(self._decrements.rate(3), 1e-6), 1.0)
            if rough.hides(left, point) or self._looks_done(point, left * rate, target, rate):
                self.rough = None  # the next point will be exact
            return point
        spent = rough is None or rough.hides(left, point)
        if not spent and not self._looks_done(point, left, target, 1.0):
            return point
        self.rough = None
        exact = _finite(self.visit(point.theta.copy()))
        self.rough = None if rough is None else rough.corrected(point, exact)
        return exact

    def _looks_done(self, point: Point, left: float, target: float, rate: float) -> bool:
        """Whether the test should pass, once the point's decrement has fallen by `rate`."""
        if not self.accuracy.proved or left > constants.WORTH_A_GAP * target:
            return False
        if self._floor_may_prove(left, target):
            return True
        return 2 * rate * stopping.gap_estimate(self.objective, point, self.stiff) <= target

    def _floor_may_prove(self, decrement: float, target: float) -> bool:
        return self.floor is not None and 2 * decrement <= self.floor.share * target

    @abstractmethod
    def propose(self, point: Point, target: float) -> Proposal:
        """`target` is the decrement that the test must prove."""

    def moved(self, length: float) -> bool:
        """Learn what share of the direction was taken. After none, say whether to try again."""
        return length > 0

    def doubted(self, margin: float) -> Failure | None:
        """Learn that the test failed, its bound being 1 / margin times the step's guess."""
        self.margin = margin
        return None


@dataclass
class Solution:
    theta: Floats
    #: The last point evaluated, which is `theta` or one short Newton step from it.
    point: Point
    iterations: int
    status: Status
    step: Step
    #: That of the `Proof`.
    residual_shift: float = 0.0


def minimise(step: Step, start: Floats, max_iter: int, guess: Floats | None = None) -> Solution:
    """A `guess` is preferred to `start` unless it is the worse, or its loss is infinite."""
    with progress("Fitting") as advance:
        point, test = _first_point(step, start, guess), _Test(step)
        for iteration in range(1, max_iter + 1):
            target = step.accuracy.decrement(step.objective, point.value)
            if point.rough:
                point = step.sharpened(point, target)
            verdict: Proof | Failure | None = test.before_proposal(point, target)
            if verdict is None:
                proposal = step.propose(point, target)
                verdict = proposal.failure or test.after_proposal(point, proposal, target)
            if isinstance(verdict, Proof):
                theta, _, shift = verdict
                return Solution(theta, point, iteration, "converged", step, shift)
            if verdict is not None:
                return _unfinished(step, point, iteration, verdict)
            length, point = _line_search(step, point, proposal.direction, proposal.decrement)
            if step.rough is not None and (
                length < constants.TINY_STEP or 2 * iteration > max_iter
            ):
                step.rough = None  # its error may be to blame
            elif not step.moved(length):
                return _unfinished(step, point, iteration, "stalled")
            advance(1)
    return _unfinished(step, point, max_iter, "max_iter")


def _unfinished(step: Step, point: Point, iterations: int, status: Status) -> Solution:
    point = _finite(step.objective.evaluate(point.theta)) if point.rough else point
    return Solution(point.theta, point, iterations, status, step)


def _is_finite(point: Point) -> bool:
    return math.isfinite(point.value + point.gradient.sum())


def _finite(point: Point) -> Point:
    if not _is_finite(point):
        raise NotFiniteError("The data holds a missing, infinite or overflowing value.")
    return point


def _first_point(step: Step, start: Floats, guess: Floats | None) -> Point:
    point = _better_of(step, start, guess)
    if point.rough and not _is_finite(point):  # float32 has the narrower range
        step.rough = None
        point = _better_of(step, start, guess)
    return _finite(point)


def _better_of(step: Step, start: Floats, guess: Floats | None) -> Point:
    if guess is None:
        return step.visit(start)
    point, design = step.visit(guess), step.objective.design
    # No worse than equal chances, it is not worth a round to compare. A sample's optimum can be
    # far worse, if the sample missed an outlier.
    if point.loss <= design.total_weight * math.log(step.objective.family.classes):
        return point
    return point if point.value <= step.objective.evaluate(start).value else step.visit(start)


class _Test:
    """Runs the stopping test whenever it may pass, and tells the step when it has not."""

    def __init__(self, step: Step) -> None:
        self._step, self._objective = step, step.objective
        self._proving = step.accuracy.proved and step.objective.is_convex
        #: The last proposal's guess, and the exact decrement and the value where it was made.
        self._left = self._decrement = self._value = math.inf
        #: The duality gap at this point, the least seen, and the failures since that halved.
        self._gap = self._least_gap = math.inf
        self._failures = self._failures_in_vain = 0
        #: How many times too large the gap's quick estimate was, when that was last found out.
        self._overestimate = math.inf

    def before_proposal(self, point: Point, target: float) -> Proof | None:
        """The duality gap needs no direction, and a direction may take many passes."""
        step, objective, self._gap = self._step, self._objective, math.inf
        wanted = (
            self._proving
            and step.accuracy is not EXACT
            and self._left <= constants.WORTH_A_GAP * target
        )
        wanted = wanted and not point.rough
        if not wanted or (step.floor is not None and (step.floor.exact or not objective.is_smooth)):
            return None
        if not objective.is_smooth:  # its gap falls only as the root of the decrement does
            stalled = self._failures_in_vain >= constants.MOST_FAILED_TESTS
            resolution = constants.STALLED_GAP if stalled else constants.GAP_RESOLUTION
            target = max(target, resolution * point.value)
        if (
            self._failures_in_vain % constants.FAILURES_TO_DISTRUST
            == constants.FAILURES_TO_DISTRUST - 1
        ):
            self._overestimate = math.inf
        effort = constants.EFFORT_A_FAILURE * self._failures
        proof, self._overestimate = stopping.by_gap(
            objective, point, step.stiff, target, effort, self._overestimate
        )
        self._gap = proof.bound
        return proof if proof.bound <= target else None

    def after_proposal(
        self, point: Point, proposal: Proposal, target: float
    ) -> Proof | Failure | None:
        step, floor, self._left = self._step, self._step.floor, proposal.left
        if point.rough and self._proving:
            return None
        if floor is not None and floor.exact and floor.theta is point.theta:
            target = max(target, self._rounding_error(point, proposal))
        if not self._proving:
            # Firth's objective has no proof. A start gets no last step, which might be a long one.
            last = 0.0 if self._objective.is_convex else proposal.direction
            return Proof(point.theta + last) if proposal.left <= target else None
        if proposal.left > target * (1.0 if floor is None else step.margin):
            return None
        bound = self._gap
        if floor is not None:
            in_place = step.accuracy is EXACT
            proof = stopping.by_hessian(self._objective, point, floor, target, in_place)
            if proof.bound <= target:
                return proof._replace(theta=point.theta + proposal.direction) if in_place else proof
            bound = min(bound, proof.bound)
        elif self._has_stalled():
            return "stalled"
        return step.doubted(proposal.left / bound)

    def _rounding_error(self, point: Point, proposal: Proposal) -> float:
        """What is left if an exact step has cut neither a tiny decrement nor the objective."""
        decrement, rounding = proposal.decrement or proposal.left, constants.ROUNDING * point.value
        stuck = decrement > 0.6 * self._decrement and self._value - point.value <= abs(rounding)
        self._decrement, self._value = decrement, point.value
        if stuck and decrement < _ROUNDING_ERROR.decrement(self._objective, 1.0):
            return 4 * decrement
        return 0.0

    def _has_stalled(self) -> bool:
        self._failures += 1
        self._failures_in_vain += 1
        if self._gap < self._least_gap / 2:
            self._least_gap, self._failures_in_vain = self._gap, 0
        return self._failures_in_vain > constants.MOST_FAILED_TESTS


def _line_search(
    step: Step, point: Point, direction: Floats, decrement: float | None
) -> tuple[float, Point]:
    """Shorten the step until the objective falls enough; length 0 if it never does.

    A shortened step must not be too short either (Goldstein's rule). What stopped it is often a
    row too far out for the Hessian to see, and going on towards it brings it into view.
    """
    length, rounding = 1.0, constants.ROUNDING * abs(point.value)
    worst_rounding = constants.WORST_ROUNDING * abs(point.value)
    best, too_long = (0.0, point), math.inf
    for attempt in range(constants.MOST_TRIALS):
        trial = step.visit(point.theta + (direction if length == 1 else length * direction))
        rise, promised = trial.value - point.value, length * (decrement or 0.0)
        if (point.rough or trial.rough) and abs(rise) < constants.ROUGH_LOSS * point.value:
            rise = length * float((point.gradient + trial.gradient) @ direction) / 2
        if decrement is None and math.isfinite(rise):
            return length, trial
        # Close in, the loss's rounding error hides the fall, but the slope still shows it.
        if promised <= worst_rounding and rise <= worst_rounding:
            slope = length * abs(trial.gradient @ direction)
            level = rise <= rounding or (length == 1 and promised <= 100 * rounding)
            if level or slope <= 0.5 * promised:
                return length, trial
        if rise <= -constants.LEAST_GAIN * promised:
            if length == 1 or rise > -constants.MOST_GAIN * promised:
                return length, trial
            best = length, trial
        else:
            too_long = length
        if best[0]:
            length = (best[0] + too_long) / 2
        elif attempt < 8 or not rise <= worst_rounding:
            # To the least of a parabola, or a tenth of the way to an outlier or an infinite loss.
            share = 0.5 * promised / (rise + promised) if math.isfinite(rise) else 0.0
            length *= min(max(share, 0.1), 0.5)
        else:
            break
    return best if not best[0] else (best[0], step.visit(best[1].theta))
