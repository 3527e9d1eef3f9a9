"""Proximal Newton: each step minimises the penalty plus a quadratic model of the loss.

See Lee, Sun and Saunders (2014). The model's Hessian belongs to the loss alone, and so serves one
penalty after another along a path.
"""

import math

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data.design import DesignMatrix
from logitkit.solve import constants, costs, factors
from logitkit.solve.loop import FULL, Accuracy, Decrements, Proposal
from logitkit.solve.objective import Objective, Point, Terms
from logitkit.solve.quadratic import minimise_quadratic
from logitkit.solve.steps.renewal import Grade, HessianStep, rounds_are_costly
from logitkit.solve.stopping import Floor


def towards(goal: Floats, point: Point, terms: Terms, objective: Objective) -> Proposal:
    """The proposal of a proximal step, whose guess at what is left is its decrement."""
    if objective.family.equations == objective.family.classes:
        goal = terms.shifted(goal, objective.family.classes)
    fall, rounding = terms.fall(point, goal), 100 * constants.ROUNDING * abs(point.value)
    if not fall >= -rounding:
        # Rounding has made the Hessian indefinite. The search will fail, and ask for damping.
        fall = abs(point.value)
    fall = max(fall, 0.0)
    return Proposal(goal - point.theta, fall, fall)


class ProximalNewton(HessianStep):
    def __init__(
        self, objective: Objective, accuracy: Accuracy, sample: DesignMatrix | None
    ) -> None:
        small = accuracy is FULL and costs.is_small(objective)
        super().__init__(objective, accuracy, sample, small or rounds_are_costly(objective))
        self._iteration_cost += costs.factorisation(objective) / 4
        self._hessian: Array = np.empty((0, 0))
        #: The last theta proposed from, and the loss's gradient there.
        self._last: tuple[Floats, Floats] | None = None

    def retarget(self, objective: Objective) -> Floats | None:
        """Turn to another penalty on the same rows, and predict its optimum if that is cheap."""
        self.objective, self._decrements, self._age = objective, Decrements(), 0
        if self._last is None or not costs.is_tall(objective):
            return None
        theta, slope = self._last
        return self._minimum(Terms.of(objective, theta), theta, slope, 0.0)

    def propose(self, point: Point, target: float) -> Proposal:
        theta, terms = point.theta, Terms.of(self.objective, point.theta)
        slope = point.gradient - terms.ridge * theta
        renewed = self._refresh(point)
        if not renewed and self._last is not None:
            self._learn(theta - self._last[0], slope - self._last[1])
        self._last = theta, slope
        goal = self._minimum(terms, theta, slope, self.margin * target)
        proposal = towards(goal, point, terms, self.objective)
        self._decrements.append(left := proposal.left)
        self._plan(left, target)
        if renewed and not self._grades:
            left = min(left, max(self._decrements.left(1), constants.LEFT_BY_LIFT * left))
        return proposal._replace(left=math.inf if self._hessian_damping else left)

    def _minimum(self, terms: Terms, theta: Floats, slope: Floats, aim: float) -> Floats:
        # There is no use in solving the model much more closely than it matches the loss.
        share = 1e-4 if costs.is_tall(self.objective) else 0.03
        # Where coordinate descent may crawl, only Cholesky can finish.
        ending = not self._decrements or self._decrements[-1] < 1e8 * aim
        if not self._grades or (ending and self.accuracy is FULL) or self.margin < 1e-3:
            share = 0.0
        width = self.objective.design.width
        return minimise_quadratic(self._hessian, width, terms, theta, slope, share, 0.01 * aim)[0]

    def _estimate(self, point: Point, grade: Grade) -> bool:
        rows = self.objective.but(design=grade.design, ridge=None)
        hessian = rows.hessian(point.theta, self._damping, rough=True)
        if grade.design is not self.objective.design and not hessian.diagonal().all():
            return False  # the sample missed a rare column
        if _nearly_dependent(self.objective, hessian):
            return False
        # A large one is never corrected, and sweeps go at the speed at which they read it.
        single = not costs.is_tall(rows) and _fits_float32(hessian)
        self._hessian = np.ascontiguousarray(hessian, np.float32 if single else np.float64)
        lowered, diagonal = self._hessian.copy(), hessian.diagonal().copy()
        np.fill_diagonal(lowered, diagonal * (1 - constants.FLOAT32_ERROR))
        np.fill_diagonal(self._hessian, diagonal * (1 + constants.FLOAT32_ERROR))
        if not self._damping:
            self.floor = Floor(rows, point.theta, grade.design.least_share, matrix=lowered)
        return True

    def _adopt_exact(self, point: Point, hessian: Floats | None) -> None:
        objective, theta, least = self.objective, point.theta, point.least_curvature
        if hessian is None:
            hessian, least = objective.but(ridge=None).hessian(theta, self._damping), 0.0
        elif objective.ridge is not None:
            hessian = hessian - np.diag(objective.ridge)
        self._hessian = np.ascontiguousarray(hessian)
        if not self._hessian_damping:
            self.floor = Floor(objective, theta, 1.0, None, self._hessian, True, least)

    def _learn(self, move: Floats, change: Floats) -> None:
        """Correct the Hessian by the change that a move made in the gradient (BFGS)."""
        if not costs.is_tall(self.objective):
            return
        expected = self._hessian @ move
        seen, foreseen = float(move @ change), float(move @ expected)
        if 0.1 * foreseen < seen < 100 * foreseen:
            # A new matrix: the stopping test may hold the old one.
            self._hessian = self._hessian + np.outer(change, change / seen)
            self._hessian -= np.outer(expected, expected / foreseen)


def _nearly_dependent(objective: Objective, hessian: Floats) -> bool:
    """Whether some direction is too flat for the five digits of a rough Hessian."""
    width = objective.design.width
    if objective.design.n_rows < 10 * width:  # there the penalty, not the rows, pins theta down
        return False
    first = hessian[:width, :width]
    return factors.cholesky(first, first.diagonal() > 0, constants.ROUGH_PIVOT) is None


def _fits_float32(hessian: Floats) -> bool:
    diagonal = hessian.diagonal()
    return bool(((diagonal == 0) | ((diagonal > 1e-20) & (diagonal < 1e30))).all())
