"""Proximal Newton without the matrix, for more non-zero coefficients than a Hessian can hold.

The quadratic model is minimised in cycles. A diagonal step shows which coefficients belong at
zero or a bound, conjugate gradients move the others, and the result is projected back so that no
sign changes (Bertsekas 1982; Moré and Toraldo 1991). All of it is in coordinates that centre the
columns, in which the diagonal is a good preconditioner.
"""

import math

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.solve.conjugate import ConjugateGradient, conjugate_gradients
from logitkit.solve.loop import Accuracy, Proposal
from logitkit.solve.objective import Objective, Point
from logitkit.solve.proximal import proposal_towards, searched
from logitkit.solve.quadratic import Terms

_MOST_CYCLES = 40
#: Duplicate columns make the Hessian singular, on which conjugate gradients would run away.
_LIFT = 1e-9


class ProjectedNewton(ConjugateGradient):
    """Gives up as "slow" after `budget` products, for callers that could afford a Hessian."""

    def __init__(self, objective: Objective, accuracy: Accuracy, budget: float = math.inf) -> None:
        super().__init__(objective, accuracy)
        self._budget = budget
        self._means: Floats
        self._diagonal: Floats
        self._patience = 2  # products in a cycle; it grows while the projection spoils little
        self._crowded = False  # whether a projection has ever undone a whole cycle's gain
        self._caution = 0.0  # the share of the diagonal added to the Hessian after a poor step

    def propose(self, point: Point) -> Proposal:
        target = self.accuracy.decrement(self.objective, point.value)
        terms = Terms.of(self.objective, point.theta)
        # Near the optimum the rows' weights hardly change.
        if not self._decrements or self._decrements[-1] > 1e-3 * point.value:
            self._centre(terms)
        goal, solved = self._minimum(point, terms, target)
        direction, decrement = proposal_towards(goal, point, terms, self.objective)
        self._decrements.append(decrement)
        if self._budget < 0:
            return Proposal(direction, decrement, "slow")
        near = decrement <= 0.1 * target or (solved and self._decrements.left(1) <= target)
        if near and not self._caution:
            return Proposal(direction, decrement, "converged")
        return searched(direction, decrement, point)

    def moved(self, length: float) -> bool:
        if length == 1:
            self._caution = self._caution / 10 if self._caution > 1e-3 else 0.0
        elif length < 0.1:
            self._caution = max(30 * self._caution, 0.1)
        return self._caution < 1e12

    def _centre(self, terms: Terms) -> None:
        """Find each equation's weighted column means, and the diagonal once they are removed."""
        likelihood, width = self.objective.likelihood, self.objective.design.width

        def on_block(curved: tuple[Block, Floats]) -> tuple[Floats, Floats, Floats]:
            weight, between = likelihood.factored(*curved)
            return *products.moments(curved[0], weight), between

        sums, squares, between = self._curved.sum(on_block)
        total = max(sums[0], 1e-300)
        plain = (terms.lower == -np.inf) & (terms.upper == np.inf) & (terms.lasso == 0)
        self._means = np.outer(plain[::width], sums / total)
        self._means[:, 0] = 0.0
        spread = np.maximum(squares - self._means * sums, 1e-12 * squares)
        diagonal = (between.diagonal()[:, None] / total * spread).ravel() + terms.ridge
        self._diagonal = np.maximum(diagonal, 1e-200)

    def _uncentred(self, move: Floats) -> Floats:
        rows = move.reshape(self._means.shape).copy()
        rows[:, 0] -= np.einsum("ij,ij->i", rows, self._means)
        return rows.ravel()

    def _centred(self, gradient: Floats) -> Floats:
        rows = gradient.reshape(self._means.shape)
        return (rows - rows[:, :1] * self._means).ravel()

    def _times(self, move: Floats) -> Floats:
        self._budget -= 1
        product = self._centred(self.hessian_times(self._uncentred(move)))
        return product + (self._caution + _LIFT) * self._diagonal * move

    def _minimum(self, point: Point, terms: Terms, target: float) -> tuple[Floats, bool]:
        """The model's minimum, roughly, and whether it is close enough to end on."""
        forcing = self._decrements.forcing(point.value)
        x, slope = point.theta, self._centred(point.gradient)
        total = gain = first = 0.0
        solved = False
        for cycle in range(_MOST_CYCLES):
            near, lower, upper = self._diagonal_step(x, slope, terms)
            size = float(self._diagonal @ np.square(near - x))
            first = first or size
            solved = size <= 1e-2 * target and gain <= 0.3 * target and cycle > 0
            rough = size <= forcing * first and (total > 30 * target or cycle > 8)
            if solved or rough or not size or self._budget < 0:
                break
            gradient = slope + terms.lasso * np.sign(np.where(x == 0, near, x))
            end, change, gain = self._cycle(x, near, gradient, lower, upper, forcing * first)
            if not gain:
                break
            x, slope, total = end, slope + change, total + gain
        width, goal = self.objective.design.width, x.copy()
        goal[::width] -= np.einsum("ij,ij->i", (x - point.theta).reshape(-1, width), self._means)
        return goal, solved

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
        reciprocal, count = face / self._diagonal, 0

        def enough(energy: float, gain: float, size: float, first: float) -> bool:
            nonlocal count
            count += 1
            return count >= self._patience or size <= min(0.3 * aim, 0.03 * first)

        step, energy = conjugate_gradients(
            lambda v: self._times(v) * face, lambda r: r * reciprocal, -gradient * face, enough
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
