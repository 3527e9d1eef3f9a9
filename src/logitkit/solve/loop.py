"""The solver's one loop: propose a direction, search along it, repeat.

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

from logitkit.arrays import Floats
from logitkit.errors import DataError
from logitkit.feedback import progress
from logitkit.solve.objective import Objective, Point

Status: TypeAlias = Literal["converged", "max_iter", "stalled", "singular", "diverging", "slow"]


class NotFiniteError(DataError):
    """The first pass met a NaN or an infinity. Callers that have names can say where."""


@dataclass(frozen=True)
class Accuracy:
    """How near the optimum to stop. Both limits must be met."""

    standard_errors: float
    relative_objective: float = math.inf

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


class Decrements(list[float]):
    """The decrements so far, and what they say of the error that the next step will leave."""

    def rate(self, span: int) -> float:
        """The worst factor by which the decrement has fallen in up to `span` iterations."""
        seen = self[-min(span, 3) - 1 :]
        if len(seen) < 2 or not min(seen[:-1]) > 0:
            return 1.0
        return max(after / before for before, after in pairwise(seen))

    def forcing(self, value: float, scale: float = 1.0, least: float = 0.01) -> float:
        """The share of its gain by which the next inner solve may fall short.

        Far from the optimum the quadratic model is too rough to be worth solving well.
        """
        seen = self[-1] / max(abs(value), 1e-300) if self else 1.0
        return min(max(scale * math.sqrt(seen), least), 0.1)

    def left(self, span: int, best_rate: float = 0.05) -> float:
        """However well it has gone, the next step is trusted to do no better than `best_rate`."""
        rate = min(self.rate(span), 0.95)
        return self[-1] * max(rate / (1 - math.sqrt(rate)) ** 2, best_rate)


class Proposal(NamedTuple):
    direction: Floats
    #: The objective's rate of fall along the direction. None takes the step with no search.
    decrement: float | None
    #: Why to stop, if so. With "converged" the direction is still taken.
    status: Status | None = None


class Step(ABC):
    objective: Objective

    def visit(self, theta: Floats) -> Point:
        """Evaluate the objective, and whatever else the next proposal needs from that round."""
        return self.objective.evaluate(theta)

    @abstractmethod
    def propose(self, point: Point) -> Proposal: ...

    def moved(self, length: float) -> bool:
        """Learn what share of the direction was taken. After none, say whether to try again."""
        return length > 0


@dataclass
class Solution:
    theta: Floats
    #: The last point evaluated, which is one last short step from `theta` if converged.
    point: Point
    iterations: int
    status: Status
    step: Step
    #: The change in theta that led to `point`.
    last_move: Floats | None = None

    def after(self, iterations: int) -> "Solution":
        """Count the iterations that led to this solution's start."""
        self.iterations += iterations
        return self


def minimise(step: Step, start: Floats, max_iter: int) -> Solution:
    with progress("Fitting") as advance:
        point = step.visit(start)
        if not math.isfinite(point.value + point.gradient.sum()):
            raise NotFiniteError("The data holds a missing, infinite or overflowing value.")
        previous = point
        for iteration in range(1, max_iter + 1):
            direction, decrement, status = step.propose(point)
            if status is not None:
                last = status == "converged" and _safe(step.objective, point, direction)
                theta = point.theta + direction if last else point.theta
                return Solution(theta, point, iteration, status, step, point.theta - previous.theta)
            previous = point
            length, point = _line_search(step, point, direction, decrement)
            if not step.moved(length):
                return Solution(point.theta, point, iteration, "stalled", step)
            advance(1)
    return Solution(point.theta, point, max_iter, "max_iter", step)


def _safe(objective: Objective, point: Point, direction: Floats) -> bool:
    """Whether to take the last step. Near separation even a tiny decrement can mean a long one."""
    design = objective.design
    if point.hessian is not None:  # no row's log odds then move by more than a half
        short = abs(float(point.gradient @ direction)) < 0.25 * point.faintest
    else:
        overlapping = point.loss > 0.05 * (design.total_weight - design.class_weights.max())
        short = bool(overlapping) and not _pulled_back(objective, point, direction)
    return short or objective.evaluate(point.theta + direction).value <= point.value * (1 + 1e-12)


def _pulled_back(objective: Objective, point: Point, direction: Floats) -> bool:
    """Whether a weak penalty alone is shrinking a coefficient, as for a rare column with no events.

    Its rows are so far out that they do not resist, and the step may carry them all the way back.
    """
    shrunk = np.flatnonzero(direction * point.theta < -0.02 * np.square(point.theta))
    if objective.size > 1000:  # among so many, some next to zero would look like that by chance
        size = np.abs(point.theta)
        shrunk = shrunk[size[shrunk] > 0.1 * size.mean()]
    theta = point.theta[shrunk]
    ridge = 0.0 if objective.ridge is None else objective.ridge[shrunk] * theta
    lasso = 0.0 if objective.lasso is None else objective.lasso[shrunk]
    return bool((np.abs(point.gradient[shrunk] - ridge) < 0.5 * (np.abs(ridge) + lasso)).any())


def _line_search(
    step: Step, point: Point, direction: Floats, decrement: float | None
) -> tuple[float, Point]:
    """Shorten the step until the objective falls enough; length 0 if it never does.

    A shortened step must not be too short either (Goldstein's rule). What stopped it is often a
    row too far out for the Hessian to see, and going on towards it brings it into view.
    """
    if decrement is None:
        return 1.0, step.visit(point.theta + direction)
    length, rounding = 1.0, 1e-13 * abs(point.value)
    best, too_long = (0.0, point), math.inf
    for attempt in range(30):
        trial = step.visit(point.theta + (direction if length == 1 else length * direction))
        rise, promised = trial.value - point.value, length * decrement
        # Close in, the loss's rounding error hides the fall, but the slope still shows it.
        hidden = promised <= 1e4 * rounding >= rise
        if hidden and (rise <= rounding or abs(trial.gradient @ direction) <= 0.5 * decrement):
            return length, trial
        if rise <= -1e-4 * promised:
            if length == 1 or rise > -0.95 * promised:
                return length, trial
            best = length, trial
        else:
            too_long = length
        if best[0]:
            length = (best[0] + too_long) / 2
        elif attempt < 8:
            length *= min(max(float(np.nan_to_num(0.5 * promised / (rise + promised))), 0.1), 0.5)
        else:
            break
    return best if not best[0] else (best[0], step.visit(best[1].theta))
