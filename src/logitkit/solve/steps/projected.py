"""Proximal Newton without the matrix, for more non-zero coefficients than a Hessian can hold.

The quadratic model is minimised in cycles. A diagonal step shows which coefficients belong at
zero or a bound, conjugate gradients move the others, and the result is projected back so that no
sign changes (Bertsekas 1982; Moré and Toraldo 1991). All of it is in coordinates that centre the
columns, in which the diagonal is a good preconditioner.
"""

import math

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.solve import constants, factors
from logitkit.solve.columns import Columns
from logitkit.solve.loop import Accuracy, Proposal, Step
from logitkit.solve.objective import Objective, Point, Terms
from logitkit.solve.steps.conjugate import conjugate_gradients, hessian_times
from logitkit.solve.steps.proximal import towards

_MOST_CYCLES, _MOST_RESOLVES = 40, 10
#: A step that gains nothing is cut to this share of itself, at most so many times.
_CUT, _MOST_CUTS = 0.3, 30
#: Among correlated columns, only those with this share of the greatest urge come in together.
_LEAST_URGE = 0.15
#: The products that a solve may take at first, if many coefficients will meet zero and if few.
_HASTY, _PATIENT = 2, 32
#: A column is copied if its gradient is this share of its penalty.
_NEARLY_IN = 0.85
#: The largest share of the columns that is worth copying.
_MOST_COPIED = 0.5
#: A solve may leave this share of the model's gain, and a cycle this share of its own residual.
_LEAST_FORCING, _CYCLE_FORCING = 1e-6, 0.03
#: A step cut below the first share adds the second of the diagonal to the Hessian, or multiplies
#: what is added by the third. Whole steps take that back until it is below the fourth.
_POOR_STEP, _FIRST_CAUTION, _MORE_CAUTION, _NO_CAUTION, _MOST_CAUTION = 0.1, 0.1, 30, 1e-3, 1e12
#: The slack takes this share of the target, and at most the second of a penalty. It should be so
#: many times a typical error.
_SPENT_ON_SLACK, _MOST_SLACK, _DEVIATIONS = 0.25, 1e-6, 4
#: Duplicate columns make the Hessian singular, on which conjugate gradients would run away.
_LIFT = 1e-9


class ProjectedNewton(Step):
    """Gives up as "slow" after `budget` products, for callers that could afford a Hessian."""

    def __init__(
        self,
        objective: Objective,
        accuracy: Accuracy,
        budget: float = math.inf,
        settled: bool = False,
    ) -> None:
        """`settled` says that few coefficients will come to zero or leave it."""
        super().__init__(objective, accuracy)
        self._budget = budget
        self._columns: Columns | None = None
        #: The objective and the point on those columns, and the stiff slots among them.
        self._narrow: Objective
        self._point: Point
        self._stiff: Ints
        self._means: Floats
        self._diagonal: Floats
        self._is_stiff: Mask
        self._patience = (
            _PATIENT if settled else _HASTY
        )  # it doubles while projections spoil little
        self._thorough = False  # whether the cycles have ever run out
        self._crowded = False  # whether a projection has ever undone a whole cycle's gain
        self._caution = 0.0  # the share of the diagonal added to the Hessian after a poor step

    def propose(self, point: Point, target: float) -> Proposal:
        whole, terms = self.objective, Terms.of(self.objective, point.theta)
        columns = self._working_set(point, terms)
        self._narrow, self._point = columns.narrow(whole), point
        if not columns.is_whole:
            self._point = self._narrow.evaluate(point.theta[columns.places], keep_curvature=True)
        narrow_terms = Terms.of(self._narrow, self._point.theta)
        self._centre(narrow_terms)
        self.stiff = columns.slots[self._stiff]
        slack = self._slack(narrow_terms, target)
        eased = narrow_terms._replace(lasso=narrow_terms.lasso - slack)
        goal = columns.widen(self._minimum(self._point, eased, slack))
        proposal = towards(goal, point, terms, whole)
        self._decrements.append(proposal.left)
        return proposal._replace(failure="slow" if self._budget < 0 else None)

    def _slack(self, terms: Terms, target: float) -> Floats:
        """By how much to aim inside each penalty.

        A gradient a little inside adds only its own parameter's share to the duality gap, but one
        outside adds the shares of all. So each gets room for its error, which grows as the root of
        its curvature.
        """
        root = np.sqrt(self._diagonal) * (terms.lasso > 0)
        share = _SPENT_ON_SLACK * target / max(float(root @ np.abs(self._point.theta)), 1e-300)
        return np.asarray(np.minimum(share * root, _MOST_SLACK * terms.lasso))

    def _working_set(self, point: Point, terms: Terms) -> Columns:
        """The columns that may move, since the many products need read no others."""
        objective, theta = self.objective, point.theta

        def moving(terms: Terms) -> Mask:
            by_parameter = (theta != 0) | (terms.pull(point.gradient, theta) > 0)
            by_slot: Mask = np.count_nonzero(objective.by_slot(by_parameter), axis=0) > 0
            by_slot[0] = True
            return by_slot

        if self._columns is None or np.delete(moving(terms), self._columns.slots).any():
            likely = moving(terms._replace(lasso=_NEARLY_IN * terms.lasso))
            if likely.mean() > _MOST_COPIED or not objective.design.source.in_memory:
                likely[:] = True
            self._columns = Columns(objective, np.flatnonzero(likely))
        return self._columns

    def moved(self, length: float) -> bool:
        if length == 1:
            self._caution = self._caution / 10 if self._caution > _NO_CAUTION else 0.0
        elif length < _POOR_STEP:
            self._caution = max(_MORE_CAUTION * self._caution, _FIRST_CAUTION)
        return self._caution < _MOST_CAUTION

    def _centre(self, terms: Terms) -> None:
        """Find each equation's weighted column means, and the diagonal once they are removed."""
        objective = self._narrow
        spread = factors.Spread.of(objective, objective.curved(self._point))
        plain = (terms.lower == -np.inf) & (terms.upper == np.inf) & (terms.lasso == 0)
        self._means = np.outer(objective.by_slot(plain)[:, 0], spread.means)
        self._means[:, 0] = 0.0
        diagonal = (spread.between.diagonal()[:, None] * spread.about(self._means)).ravel()
        self._diagonal = np.maximum(diagonal + terms.ridge, 1e-200)
        self._stiff = spread.stiff()
        self._is_stiff = np.isin(np.arange(objective.size), objective.places(self._stiff))

    def _preconditioner(self, face: Mask) -> factors.Inverse:
        """The diagonal, but for the stiff columns, which get their exact Hessian."""
        reciprocal, stiff, exact = face / self._diagonal, face & self._is_stiff, None
        if stiff.any() and not self._caution:
            core = stiff.copy()
            self._narrow.by_slot(core)[:, 0] = self._means.any(axis=1)  # which centres them
            exact = factors.on_core(self._narrow, self._narrow.curved(self._point), core)
        if exact is None:
            return lambda residual: residual * reciprocal
        return lambda residual: np.where(stiff, exact(residual * stiff), residual * reciprocal)

    def _uncentred(self, move: Floats) -> Floats:
        rows = move.reshape(self._means.shape).copy()
        rows[:, 0] -= np.einsum("ij,ij->i", rows, self._means)
        return rows.ravel()

    def _centred(self, gradient: Floats) -> Floats:
        rows = gradient.reshape(self._means.shape)
        return (rows - rows[:, :1] * self._means).ravel()

    def _times(self, move: Floats) -> Floats:
        self._budget -= 1
        product = self._centred(hessian_times(self._narrow, self._point, self._uncentred(move)))
        lift = np.where(self._is_stiff, constants.LIFTS[0], _LIFT)
        return product + (self._caution + lift) * self._diagonal * move

    def _minimum(self, point: Point, terms: Terms, slack: Floats) -> Floats:
        """The model's minimum, roughly."""
        forcing = self._decrements.forcing(point.value, least=_LEAST_FORCING)
        x, slope, first = point.theta, self._centred(point.gradient), 0.0
        # There is no use in going on once the errors are well within the slack.
        enough = float(np.square(slack / _DEVIATIONS) @ ((x != 0) / self._diagonal))
        for _ in range(_MOST_CYCLES):
            near, lower, upper = self._diagonal_step(x, slope, terms)
            size = float(self._diagonal @ np.square(near - x))
            first = first or size
            aim = max(forcing * first, min(enough, 0.1 * first))
            if size <= aim or self._budget < 0:
                break
            gradient = slope + terms.lasso * np.sign(np.where(x == 0, near, x))
            end, change, gain = self._cycle(x, near, gradient, lower, upper, aim)
            if not gain:
                break
            x, slope = end, slope + change
        else:
            self._thorough = True
        width, goal = self._narrow.design.width, x.copy()
        goal[::width] -= np.einsum("ij,ij->i", (x - point.theta).reshape(-1, width), self._means)
        return goal

    def _diagonal_step(self, x: Floats, slope: Floats, terms: Terms) -> tuple[Floats, ...]:
        """Where each parameter would go alone, short of changing sign, and that orthant."""
        pull = self._diagonal * x - slope
        near = np.sign(pull) * np.maximum(np.abs(pull) - terms.lasso, 0.0) / self._diagonal
        lower, upper = terms.orthant(np.where(x == 0, near, x))
        return np.clip(near, lower, upper), lower, upper

    def _cycle(
        self, x: Floats, near: Floats, gradient: Floats, lower: Floats, upper: Floats, aim: float
    ) -> tuple[Floats, Floats, float]:
        """A better x, the change in the slope, and twice the fall in the model."""
        if self._crowded:  # correlated columns that all come in at once overshoot together
            urge = np.abs(near) * np.sqrt(self._diagonal) * (x == 0)
            near = np.where((x == 0) & (urge < _LEAST_URGE * urge.max()), 0.0, near)
        face: Mask = (lower < near) & (near < upper)
        step, energy, cut_short = self._on_face(face, gradient, aim)
        goal = np.where(face, x + step, near)

        def projected(goal: Floats) -> tuple[Floats, Floats, float]:
            end = np.clip(goal, lower, upper)
            change = self._times(end - x)
            return end, change, -float((end - x) @ (2 * gradient + change))

        end, change, gain = projected(goal)
        if gain < 0.5 * energy:
            self._patience = max(self._patience // 2, _PATIENT if self._thorough else _HASTY)
        elif cut_short:
            self._patience *= 2
        # A column that stops at zero leaves its near twin far astray, so the rest are solved anew.
        for _ in range(_MOST_RESOLVES if self._thorough else 0):
            inside = face & (lower < end) & (end < upper)
            if gain > 0 or np.array_equal(inside, face):
                break
            face, held = inside, np.where(inside, x, end)
            rest = self._on_face(face, gradient + self._times(held - x), aim)[0]
            end, change, gain = projected(held + rest)
        self._crowded |= not gain > 0
        for cuts in range(1, _MOST_CUTS):
            if gain > 0:
                return end, change, gain
            end, change, gain = projected(x + _CUT**cuts * (goal - x))
        return x, change, 0.0

    def _on_face(self, face: Mask, gradient: Floats, aim: float) -> tuple[Floats, float, bool]:
        """Newton's step in these parameters, its gain, and whether patience ran out."""
        count = 0

        def enough(energy: float, gain: float, size: float, first: float) -> bool:
            nonlocal count
            count += 1
            return count >= self._patience or size <= min(0.3 * aim, _CYCLE_FORCING * first)

        step, energy = conjugate_gradients(
            lambda v: self._times(v) * face, self._preconditioner(face), -gradient * face, enough
        )
        return step, energy, count >= self._patience
