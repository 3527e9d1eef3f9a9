"""The solver's one loop: propose a direction, search along it, repeat.

Every method is a `Step`, and differs only in how it proposes. Progress is measured by the
Newton decrement g'H⁻¹g, which has no units: it is the squared distance to the optimum in
standard errors, and twice the objective's excess.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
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
        """The factor by which the decrement has been falling, over up to `span` iterations."""
        seen = self[-min(span, 3) - 1 :]
        if len(seen) < 2 or not seen[0] > 0 < seen[-2]:
            return 1.0
        return float(max(seen[-1] / seen[-2], (seen[-1] / seen[0]) ** (1 / (len(seen) - 1))))

    def left(self, span: int, best_rate: float = 0.03) -> float:
        """However well it has gone, the next step is trusted to do no better than `best_rate`."""
        rate = min(self.rate(span), 0.95)
        return self[-1] * max(rate / (1 - math.sqrt(rate)) ** 2, best_rate)


class Proposal(NamedTuple):
    direction: Floats
    #: The objective's rate of fall along the direction. None takes the step with no search.
    decrement: float | None
    #: Why to stop, if so. With "converged" the direction is still taken, unchecked.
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


def minimise(step: Step, start: Floats, max_iter: int) -> Solution:
    with progress("Fitting") as advance:
        point = step.visit(start)
        if not math.isfinite(point.value + point.gradient.sum()):
            raise NotFiniteError("The data holds a missing, infinite or overflowing value.")
        for iteration in range(1, max_iter + 1):
            direction, decrement, status = step.propose(point)
            if status is not None:
                theta = point.theta + direction if status == "converged" else point.theta
                return Solution(theta, point, iteration, status, step)
            length, point = _line_search(step, point, direction, decrement)
            if not step.moved(length):
                return Solution(point.theta, point, iteration, "stalled", step)
            advance(1)
    return Solution(point.theta, point, max_iter, "max_iter", step)


def _line_search(
    step: Step, point: Point, direction: Floats, decrement: float | None
) -> tuple[float, Point]:
    """Backtrack until the objective falls enough (Armijo's rule); length 0 if it never does."""
    if decrement is None:
        return 1.0, step.visit(point.theta + direction)
    length, rounding = 1.0, 1e-13 * abs(point.value)
    for _ in range(8):
        trial = step.visit(point.theta + (direction if length == 1 else length * direction))
        rise = trial.value - point.value
        if rise <= -1e-4 * length * decrement + rounding:
            return length, trial
        # Close in, the loss's rounding error hides the fall, but the slope still shows it.
        if rise <= 1e6 * rounding and abs(trial.gradient @ direction) <= 0.5 * decrement:
            return length, trial
        to_parabola_minimum = 0.5 * length * decrement / (rise + length * decrement)
        length *= min(max(float(np.nan_to_num(to_parabola_minimum)), 0.1), 0.5)
    return 0.0, point
