"""Proximal Newton: each step minimises the penalty plus a quadratic model of the loss.

See Lee, Sun and Saunders (2014). The model's Hessian belongs to the loss alone, and so serves one
penalty after another along a path.
"""

import math

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.design import DesignMatrix
from logitkit.families.binomial import BINOMIAL
from logitkit.solve import constants, costs, factors
from logitkit.solve.loop import FULL, Accuracy, Decrements, Proposal
from logitkit.solve.objective import Objective, Point, Terms
from logitkit.solve.quadratic import Quadratic
from logitkit.solve.steps.renewal import Grade, HessianStep, rounds_are_costly
from logitkit.solve.stopping import Floor, Reach

#: There is no use in solving the model much more closely than it matches the loss. It may fall
#: short by this share of its gain, on many rows and on few.
_TALL_SHARE, _WIDE_SHARE = 1e-4, 0.03
#: It is solved exactly within so many times the target: given a factor, and for full accuracy.
_NEAR, _NEAR_FULL_ACCURACY = 1e4, 1e8
#: So it is when the proof has found the step's guess this much too hopeful.
_POOR_MARGIN = 1e-3
#: A move corrects the Hessian if it met between these multiples of the curvature foreseen.
_LEAST_SEEN, _MOST_SEEN = 0.1, 100
#: With fewer rows than this for each column, it is the penalty that pins theta down.
_ROWS_TO_PIN = 10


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
        self._model: Quadratic
        self._reach: Reach | None = None
        #: The last theta proposed from, and the loss's gradient there.
        self._last: tuple[Floats, Floats] | None = None

    def retarget(self, objective: Objective) -> Floats | None:
        """Turn to another penalty on the same rows, and predict its optimum if that is cheap."""
        self.objective, self._decrements, self._age = objective, Decrements(), 0
        if self._last is None or not costs.is_tall(objective):
            return None
        if self.floor is not None and self._reach is None and self._pays_to_know_the_reach():
            diagonal = self._model.hessian.diagonal()
            self._reach = Reach.of(objective, np.sqrt(np.where(diagonal > 0, diagonal, 1.0)))
            self.floor.reach = self._reach
        theta, slope = self._last
        return self._minimum(Terms.of(objective, theta), theta, slope, 0.0)

    def _pays_to_know_the_reach(self) -> bool:
        """It takes a few passes, and saves one in each proof that would read all the rows."""
        objective = self.objective
        on_all_rows = self.floor is not None and self.floor.rows.design is objective.design
        return on_all_rows and objective.family is BINOMIAL and not self._always_exact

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
        share = _TALL_SHARE if costs.is_tall(self.objective) else _WIDE_SHARE
        last = self._decrements[-1] if self._decrements else 0.0
        # Where coordinate descent may crawl, only Cholesky can finish.
        needed = not self._grades or self.margin < _POOR_MARGIN
        ending = self.accuracy is FULL and last < _NEAR_FULL_ACCURACY * aim
        if needed or ending or (self._model.is_factorised and last <= _NEAR * aim):
            share = 0.0
        goal, solved = self._model.minimum(
            terms, theta, slope, share, constants.MODEL_SHORTFALL * aim
        )
        if not solved and self._can_upgrade():  # rounding has hidden some direction's curvature
            self._renew_next = self._upgrade_next = True
        return goal

    def _estimate(self, point: Point, grade: Grade) -> bool:
        rows = self.objective.but(design=grade.design, ridge=None)
        point = self._on_rows(point, grade.design)
        hessian = rows.hessian(point, self._damping, rough=True)
        if grade.design is not self.objective.design and not hessian.diagonal().all():
            return False  # the sample missed a rare column
        if _nearly_dependent(self.objective, hessian):
            return False
        hessian.flat[:: len(hessian) + 1] *= 1 - constants.FLOAT32_ERROR
        # A large one is never corrected, and sweeps go at the speed at which they read it.
        single = not costs.is_tall(rows) and factors.fits_float32(hessian)
        matrix = np.ascontiguousarray(hessian, np.float32 if single else np.float64)
        self._model = Quadratic(matrix, rows.design.width)
        if not self._damping:
            self.floor = Floor(
                rows, point.theta, grade.design.least_share, matrix=self._model,
                curved=point.curved, reach=self._reach,
            )  # fmt: skip
        return True

    def _adopt_exact(self, point: Point, hessian: Floats | None) -> None:
        objective, least = self.objective, point.least_curvature
        if hessian is None:
            hessian, least = objective.but(ridge=None).hessian(point, self._damping), 0.0
        elif objective.ridge is not None:
            hessian = hessian - np.diag(objective.ridge)
        self._model = Quadratic(np.ascontiguousarray(hessian), objective.design.width)
        if not self._hessian_damping:
            self.floor = Floor(
                objective, point.theta, matrix=self._model, exact=True, least_curvature=least,
                curved=point.curved, reach=self._reach,
            )  # fmt: skip

    def _learn(self, move: Floats, change: Floats) -> None:
        """Correct the Hessian by the change that a move made in the gradient (BFGS)."""
        if not costs.is_tall(self.objective):
            return
        expected = self._model.times(move)
        seen, foreseen = float(move @ change), float(move @ expected)
        if _LEAST_SEEN * foreseen < seen < _MOST_SEEN * foreseen:
            # A new matrix: the stopping test may hold the old one.
            hessian = self._model.hessian + np.outer(change, change / seen)
            hessian -= np.outer(expected, expected / foreseen)
            self._model = Quadratic(hessian, self.objective.design.width)


def _nearly_dependent(objective: Objective, hessian: Floats) -> bool:
    """Whether some direction is too flat for the five digits of a rough Hessian."""
    width = objective.design.width
    if objective.design.n_rows < _ROWS_TO_PIN * width:
        return False
    first = hessian[:width, :width]
    return factors.cholesky(first, first.diagonal() > 0, constants.ROUGH_PIVOT) is None
