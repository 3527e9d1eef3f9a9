"""Proximal Newton without the matrix, for more non-zero coefficients than a Hessian can hold.

The quadratic model is minimised in cycles. A diagonal step shows which coefficients belong at
zero or a bound, conjugate gradients move the others, and the result is projected back so that no
sign changes (Bertsekas 1982; Moré and Toraldo 1991). All of it is in coordinates that centre the
columns, in which the diagonal is a good preconditioner.
"""

import math

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.solve import constants, factors
from logitkit.solve.loop import Accuracy, Proposal, Step
from logitkit.solve.objective import Objective, Point, Terms
from logitkit.solve.steps.conjugate import conjugate_gradients, hessian_times
from logitkit.solve.steps.proximal import towards

_MOST_CYCLES = 40
#: Duplicate columns make the Hessian singular, on which conjugate gradients would run away.
_LIFT = 1e-9


class ProjectedNewton(Step):
    """Gives up as "slow" after `budget` products, for callers that could afford a Hessian."""

    def __init__(self, objective: Objective, accuracy: Accuracy, budget: float = math.inf) -> None:
        super().__init__(objective, accuracy)
        self._budget = budget
        self._point: Point
        self._means: Floats
        self._diagonal: Floats
        self._is_stiff: Mask
        self._patience = 2  # products in a cycle; it grows while the projection spoils little
        self._crowded = False  # whether a projection has ever undone a whole cycle's gain
        self._caution = 0.0  # the share of the diagonal added to the Hessian after a poor step

    def propose(self, point: Point, target: float) -> Proposal:
        self._point, terms = point, Terms.of(self.objective, point.theta)
        self._centre(terms)
        proposal = towards(self._minimum(point, terms), point, terms, self.objective)
        self._decrements.append(proposal.left)
        return proposal._replace(failure="slow" if self._budget < 0 else None)

    def moved(self, length: float) -> bool:
        if length == 1:
            self._caution = self._caution / 10 if self._caution > 1e-3 else 0.0
        elif length < 0.1:
            self._caution = max(30 * self._caution, 0.1)
        return self._caution < 1e12

    def _centre(self, terms: Terms) -> None:
        """Find each equation's weighted column means, and the diagonal once they are removed."""
        objective = self.objective
        spread = factors.Spread.of(objective, objective.curved(self._point))
        plain = (terms.lower == -np.inf) & (terms.upper == np.inf) & (terms.lasso == 0)
        self._means = np.outer(objective.by_slot(plain)[:, 0], spread.means)
        self._means[:, 0] = 0.0
        diagonal = (spread.between.diagonal()[:, None] * spread.about(self._means)).ravel()
        self._diagonal = np.maximum(diagonal + terms.ridge, 1e-200)
        self.stiff = spread.stiff()
        self._is_stiff = np.isin(np.arange(objective.size), objective.places(self.stiff))

    def _preconditioner(self, face: Mask) -> factors.Inverse:
        """The diagonal, but for the stiff columns, which get their exact Hessian."""
        reciprocal, stiff, exact = face / self._diagonal, face & self._is_stiff, None
        if stiff.any() and not self._caution:
            core = stiff.copy()
            self.objective.by_slot(core)[:, 0] = self._means.any(axis=1)  # which centres them
            exact = factors.on_core(self.objective, self.objective.curved(self._point), core)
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
        product = self._centred(hessian_times(self.objective, self._point, self._uncentred(move)))
        lift = np.where(self._is_stiff, constants.LIFTS[0], _LIFT)
        return product + (self._caution + lift) * self._diagonal * move

    def _minimum(self, point: Point, terms: Terms) -> Floats:
        """The model's minimum, roughly."""
        forcing = self._decrements.forcing(point.value, least=1e-3)
        x, slope, first = point.theta, self._centred(point.gradient), 0.0
        for _ in range(_MOST_CYCLES):
            near, lower, upper = self._diagonal_step(x, slope, terms)
            size = float(self._diagonal @ np.square(near - x))
            first = first or size
            if size <= forcing * first or self._budget < 0:
                break
            gradient = slope + terms.lasso * np.sign(np.where(x == 0, near, x))
            end, change, gain = self._cycle(x, near, gradient, lower, upper, forcing * first)
            if not gain:
                break
            x, slope = end, slope + change
        width, goal = self.objective.design.width, x.copy()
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
            near = np.where((x == 0) & (urge < 0.15 * urge.max()), 0.0, near)
        face: Mask = (lower < near) & (near < upper)
        count = 0

        def enough(energy: float, gain: float, size: float, first: float) -> bool:
            nonlocal count
            count += 1
            return count >= self._patience or size <= min(0.3 * aim, 0.03 * first)

        step, energy = conjugate_gradients(
            lambda v: self._times(v) * face, self._preconditioner(face), -gradient * face, enough
        )
        step += (near - x) * ~face
        for cuts in range(30):
            end = np.clip(x + step, lower, upper)
            if not cuts:
                end = np.where(face, end, near)  # to the last bit
            change = self._times(end - x)
            gain = -float((end - x) @ (2 * gradient + change))
            if gain > 0:
                if cuts or gain < 0.5 * energy:
                    self._patience = max(self._patience // 2, 2)
                elif count >= self._patience:
                    self._patience *= 2
                return end, change, gain
            step *= 0.3
            self._crowded = True
        return x, change, 0.0
