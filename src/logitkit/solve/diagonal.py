"""The first step to try on a design too wide for a Hessian: L-BFGS on its centred diagonal."""

import math

import numpy as np

from logitkit.solve import factors
from logitkit.solve.factors import Inverse
from logitkit.solve.loop import Accuracy, Decrements, Proposal, Step
from logitkit.solve.newton import first_stretch
from logitkit.solve.objective import Objective, Point
from logitkit.solve.secants import Secants

#: The iterations at which the diagonal is computed. Later on it hardly changes.
_RENEWALS = (0, 8)
_USUAL_PASSES = 47.0


class DiagonalQuasiNewton(Step):
    """Gives up as "slow" after `budget` iterations, which means the columns are correlated."""

    def __init__(self, objective: Objective, accuracy: Accuracy, budget: float, tame: bool) -> None:
        """A `tame` objective is binary, with dense columns that are little correlated."""
        self.objective, self.accuracy, self._budget, self._tame = objective, accuracy, budget, tame
        memory = min(max(1_000_000 // objective.size, 6), 50)
        self._secants = Secants(memory, (1e-3, 10.0), boost=1.0 if tame else 1.4)
        self._decrements = Decrements()
        self._last: Point | None = None
        self._inverse: Inverse

    def propose(self, point: Point) -> Proposal:
        objective, iteration = self.objective, len(self._decrements)
        if iteration == 0 and self._tame:  # even weights will do, and save a pass
            variance = float(
                np.prod(objective.design.class_weights / objective.design.total_weight)
            )
            evenly = objective.design.source.derive(lambda b: (b, variance * b.weights()))
            self._inverse = factors.centred_diagonal(objective, evenly)
        elif iteration in _RENEWALS and not self._tame:
            self._inverse = factors.centred_diagonal(objective, objective.curved(point.theta))
        if self._last is not None:
            if point.value < 0.8 * self._last.value:
                self._secants.clear()  # the curvature has changed too much since
            self._secants.remember(self._last, point)
        self._last = point
        direction = self._secants.solve(self._inverse, -point.gradient)
        decrement = max(-float(point.gradient @ direction), 0.0)
        self._decrements.append(decrement)
        if self._arrived(self.accuracy.decrement(objective, point.value)):
            return Proposal(direction, decrement, "converged")
        if iteration == 0 and self._tame:
            stretch = first_stretch(objective, point.theta, decrement)
            direction, decrement = stretch * direction, stretch * decrement
        return Proposal(direction, decrement, "slow" if iteration >= self._budget else None)

    def _arrived(self, target: float) -> bool:
        """A diagonal understates the distance, so add up the decrements that are yet to come."""
        seen = self._decrements
        span = min(len(seen) // 3, 4)
        if seen[-1] > target or span < 2:
            return seen[-1] <= 1e-4 * target
        recent, earlier = sum(seen[-span:]), sum(seen[-2 * span : -span])
        quick = seen.rate(3) < 0.15
        return quick or (
            seen[-1] <= 0.2 * target and recent**2 <= 0.4 * target * (earlier - recent)
        )


def expected_passes(objective: Objective) -> float:
    """A guess from how correlated a few rows show the columns to be, if all are dense."""
    design = objective.design
    if design.sparse_per_row or not design.source.in_memory or objective.likelihood.classes > 2:
        return _USUAL_PASSES
    step = design.n_rows // 100 + 1
    rows = np.concatenate([block.dense[::step] for block in design.source], dtype=np.float64)
    with np.errstate(all="ignore"):
        rows -= rows.mean(axis=0)
        rows /= np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
        products = rows @ rows.T
        # Products of different rows measure the correlation matrix's sum of squares.
        excess = np.var(products[np.triu_indices(len(rows), 1)]) / rows.shape[1] - 1
    if not np.isfinite(excess):  # some column is rarely anything but its usual value
        return _USUAL_PASSES
    # The root of the condition number, were the columns a chain with this correlation.
    correlation = math.sqrt(max(excess, 0.0) / (max(excess, 0.0) + 2))
    crowding = min(math.sqrt(design.width / design.n_rows), 0.9)
    return min(
        4.3 * (1 + correlation) * (1 + crowding) / ((1 - correlation) * (1 - crowding)),
        _USUAL_PASSES,
    )
