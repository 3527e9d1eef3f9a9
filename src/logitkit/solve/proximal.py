"""Proximal Newton: each step minimises the penalty plus a quadratic model of the loss.

See Lee, Sun and Saunders (2014). As in `newton`, only the exact gradient decides the answer, so
the model's Hessian may be sampled, rounded or old. It belongs to the loss alone, and so serves
one penalty after another along a path.
"""

import math

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data.design import Design
from logitkit.solve import costs, factors
from logitkit.solve.loop import FULL, Accuracy, Decrements, Proposal, Step
from logitkit.solve.objective import Objective, Point
from logitkit.solve.quadratic import Terms, minimise_quadratic


def proposal_towards(
    goal: Floats, point: Point, terms: Terms, objective: Objective
) -> tuple[Floats, float]:
    """The direction and its decrement, which counts the lasso's change too."""
    if objective.likelihood.equations == objective.likelihood.classes:
        goal = terms.shifted(goal, objective.likelihood.classes)
    direction = goal - point.theta
    rise = point.gradient @ direction + terms.lasso @ (np.abs(goal) - np.abs(point.theta))
    if not rise <= 1e-11 * abs(point.value):
        # Rounding has made the Hessian indefinite. The search will fail, and ask for damping.
        return direction, abs(point.value)
    return direction, max(-float(rise), 0.0)


def searched(direction: Floats, decrement: float, point: Point) -> Proposal:
    """A fall that rounding in the loss could hide cannot be searched for, and need not be."""
    return Proposal(direction, decrement if decrement > 1e-11 * abs(point.value) else None)


def is_tall(objective: Objective) -> bool:
    """Whether work on a Hessian costs little beside a pass over the rows."""
    return objective.design.n_rows * (objective.design.values_per_row + 12) > 20 * objective.size**2


def is_always_exact(objective: Objective, accuracy: Accuracy) -> bool:
    """Whether an exact Hessian at every step costs nothing, or less than the rounds it saves."""
    if not objective.design.source.in_memory:
        return objective.size <= 1000
    return accuracy is FULL and costs.is_small(objective)


def _nearly_dependent(objective: Objective, hessian: Floats) -> bool:
    """Whether some direction is too flat for the five digits of a rough Hessian."""
    width = objective.design.width
    if objective.design.n_rows < 10 * width:  # there the penalty, not the rows, pins theta down
        return False
    last = hessian[-width:, -width:]
    return factors.cholesky(last, last.diagonal() > 0, 1e-4) is None


def _fits_float32(hessian: Floats) -> bool:
    diagonal = hessian.diagonal()
    return bool(((diagonal == 0) | ((diagonal > 1e-20) & (diagonal < 1e30))).all())


class ProximalNewton(Step):
    """`sample` has rows from which to estimate the first Hessians."""

    def __init__(self, objective: Objective, accuracy: Accuracy, sample: Design | None) -> None:
        self.objective, self.accuracy, self._sample = objective, accuracy, sample
        self._always_exact = is_always_exact(objective, accuracy)
        self._hessian: Array = np.empty((0, 0))
        self._rough, self._renew_next = True, True
        #: The last theta proposed from, and the loss's gradient there.
        self._last: tuple[Floats, Floats] | None = None
        self._decrements = Decrements()
        self._age = 0  # iterations on this penalty since the Hessian was computed
        self._wasted = 0  # passes that a fresh Hessian might have saved
        self._rate = 1.0  # how well the Hessian did the last time that it was put to the test
        self._damping = self._hessian_damping = 0.0

    def retarget(self, objective: Objective) -> Floats | None:
        """Turn to another penalty on the same rows, and predict its optimum if that is cheap."""
        self.objective, self._decrements, self._age = objective, Decrements(), 0
        if self._last is None or not is_tall(objective):
            return None
        theta, slope = self._last
        return self._minimum(Terms.of(objective, theta), theta, slope, 0.0)

    def visit(self, theta: Floats) -> Point:
        return self.objective.evaluate(theta, self._always_exact and not self._damping)

    def propose(self, point: Point) -> Proposal:
        theta, terms = point.theta, Terms.of(self.objective, point.theta)
        slope = point.gradient - terms.ridge * theta
        exact = point.hessian is not None
        if exact or self._renew_next:
            exact = self._renew(point, terms, slope)
        elif self._last is not None:
            self._learn(theta - self._last[0], slope - self._last[1])
        self._last = theta, slope
        target = self.accuracy.decrement(self.objective, point.value)
        goal = self._minimum(terms, theta, slope, target)
        direction, decrement = proposal_towards(goal, point, terms, self.objective)
        self._decrements.append(decrement)
        self._age += 1
        if self._age > 1:
            self._rate = self._decrements.rate(self._age - 1)
        if not self._hessian_damping and self._arrived(exact, target, point.value):
            return Proposal(direction, decrement, "converged")
        self._plan(decrement, target)
        return searched(direction, decrement, point)

    def moved(self, length: float) -> bool:
        if length == 1:
            self._damping = self._damping / 100 if self._damping > 1e-7 else 0.0
        elif length < 0.3 and self._age > 1:  # the Hessian's age is to blame
            self._sample, self._renew_next = None, True
        elif length < 0.02:
            # Rows far out on the sigmoid have next to no curvature, so steps are far too long.
            self._damping = max(100 * self._damping, 1e-4)
            self._sample, self._renew_next = None, True
        return self._damping < 1e3

    def _minimum(self, terms: Terms, theta: Floats, slope: Floats, target: float) -> Floats:
        # There is no use in solving the model much more closely than it matches the loss.
        share = 1e-4 if is_tall(self.objective) else 0.03
        # Where coordinate descent may crawl, only Cholesky can tell that the end is near.
        ending = not self._decrements or self._decrements[-1] < 1e8 * target
        if self._always_exact or (ending and (self.accuracy is FULL or not self._rough)):
            share = 0.0
        width = self.objective.design.width
        return minimise_quadratic(self._hessian, width, terms, theta, slope, share, 0.1 * target)

    def _arrived(self, exact: bool, target: float, value: float) -> bool:
        decrements, decrement = self._decrements, self._decrements[-1]
        if exact:
            stuck = len(decrements) > 2 and decrement < 1e-13 * value and decrements.rate(1) > 0.6
            return stuck or min(decrement, decrements.left(1)) <= target
        if self._age > 1:
            return decrement <= 1e-3 * target or decrements.left(self._age - 1, 0.1) <= target
        # An approximate Hessian is believed only as far as gradients have borne it out.
        return decrement <= target * (1 / max(4 * self._rate, 0.2) if self._rate < 0.5 else 0.01)

    def _plan(self, decrement: float, target: float) -> None:
        """Decide whether the next iteration computes a Hessian, and how good a one."""
        self._renew_next = self._hessian_damping > self._damping or self._always_exact
        self._wasted += self._age > 1
        if self._age < 2 or self._always_exact:
            return
        # In iterations, each of which is a pass and a subproblem.
        subproblem = costs.factorisation(self.objective)
        cost = (costs.hessian(self.objective, self._rough) - subproblem) / (1 + subproblem / 4)
        if self._sample is not None:
            cost *= self._sample.n_rows / self.objective.design.n_rows
        rate = min(max(self._decrements.rate(1), 1e-9), 0.99)
        to_come = math.log(target / decrement) / math.log(rate)
        if to_come > cost + 3 + 4 * (self._age < 3) or self._wasted > 2 * cost + 8:
            self._renew_next = True
            # Slow progress this near the optimum is the fault of the estimate, not of its age.
            if rate > 0.3 and decrement < 1e-4 * self.objective.design.total_weight:
                self._rough, self._sample = self._sample is not None, None

    def _renew(self, point: Point, terms: Terms, slope: Floats) -> bool:
        """Compute the loss's Hessian, and say whether it is exact."""
        self._age, self._wasted, self._renew_next = 0, 0, False
        self._hessian_damping = self._damping
        if point.hessian is not None and not self._damping:
            self._hessian = point.hessian - np.diag(terms.ridge)
            return True
        loss, rough = self.objective.but(ridge=None), self._rough and not self._always_exact
        if self._sample is not None:
            hessian = loss.but(design=self._sample).hessian(point.theta, self._damping, rough)
            if slope[hessian.diagonal() == 0].any():  # the sample missed a rare column
                self._sample = None
        if self._sample is None:
            hessian = loss.hessian(point.theta, self._damping, rough)
        if rough and _nearly_dependent(loss, hessian):
            self._rough = False
            return self._renew(point, terms, slope)
        if rough:  # keep rounding from making it indefinite
            hessian.flat[:: len(hessian) + 1] *= 1 + 3e-6
        # A large one is never corrected, and sweeps go at the speed at which they read it.
        single = rough and not is_tall(loss) and _fits_float32(hessian)
        self._hessian = np.ascontiguousarray(hessian, np.float32 if single else np.float64)
        return not rough and self._sample is None

    def _learn(self, move: Floats, change: Floats) -> None:
        """Correct the Hessian by the change that a move made in the gradient (BFGS)."""
        if not is_tall(self.objective):
            return
        expected = self._hessian @ move
        seen, foreseen = float(move @ change), float(move @ expected)
        if 0.1 * foreseen < seen < 100 * foreseen:
            self._hessian += np.outer(change, change / seen)
            self._hessian -= np.outer(expected, expected / foreseen)
