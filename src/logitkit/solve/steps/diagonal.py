"""The first step to try on a design too wide for a Hessian: L-BFGS on its centred diagonal."""

import math

import numpy as np

from logitkit.solve import constants, factors
from logitkit.solve.factors import Inverse
from logitkit.solve.loop import Accuracy, Failure, Proposal, Step
from logitkit.solve.objective import Objective, Point
from logitkit.solve.rough import RoughPasses
from logitkit.solve.steps.newton import first_stretch
from logitkit.solve.steps.secants import Secants

#: The iterations at which the diagonal is computed. Later on it hardly changes.
_RENEWALS = (0, 6)
#: L-BFGS remembers as many moves as have so many values in all, within these limits.
_REMEMBERED_VALUES, _LEAST_MEMORY, _MOST_MEMORY = 1_000_000, 6, 50
#: From so many parameters they are kept in float32, unless some column needs all its digits.
_LEAST_IN_FLOAT32 = 50_000
#: The limits on how it rescales the diagonal, and how much longer steps do better if correlated.
_SCALE_LIMITS, _BOOST = (1e-3, 10.0), 1.4
#: The rows that show the columns' correlation, and the passes taken when they have none.
_ROWS_SEEN, _IDEAL_PASSES = 100, 4.3


class DiagonalQuasiNewton(Step):
    """Gives up as "slow" when it is not worth its passes, beside a Hessian of the given cost."""

    def __init__(
        self, objective: Objective, accuracy: Accuracy, cost: float, expected: float,
        rough: RoughPasses | None,
    ) -> None:  # fmt: skip
        """`expected` is from `expected_passes`."""
        super().__init__(objective, accuracy)
        spare = 1.5 * expected * (1.0 if rough is None else constants.COARSE_PASS)
        self._budget, self.rough = min(max(cost, spare), constants.MOST_DIAGONAL_PASSES), rough
        self._uncorrelated = expected < constants.FEW_PASSES
        memory = min(max(_REMEMBERED_VALUES // objective.size, _LEAST_MEMORY), _MOST_MEMORY)
        self._secants = Secants(memory, _SCALE_LIMITS, 1.0 if self._uncorrelated else _BOOST)
        self._last: Point | None = None
        self._inverse: Inverse

    def propose(self, point: Point, target: float) -> Proposal:
        objective, design, iteration = self.objective, self.objective.design, len(self._decrements)
        if iteration == 0 and self._uncorrelated:  # even weights will do
            variance = float(np.prod(design.class_weights / design.total_weight))
            evenly = objective.curved(point).derive(lambda p: (p[0], variance * p[0].weights()))
            self._inverse, self.stiff = factors.centred_diagonal(objective, evenly)
        elif iteration in _RENEWALS and not self._uncorrelated:
            self._inverse, self.stiff = factors.centred_diagonal(objective, objective.curved(point))
        if iteration == 0 and objective.size >= _LEAST_IN_FLOAT32 and not len(self.stiff):
            self._secants.dtype = np.float32
        if self._last is not None:
            if point.value < constants.GREAT_FALL * self._last.value:
                self._secants.clear()  # the curvature has changed too much since
            self._secants.remember(self._last, point)
        self._last = point._replace(curved=None)
        direction = self._secants.solve(self._inverse, -point.gradient)
        decrement = max(-float(point.gradient @ direction), 0.0)
        self._decrements.append(decrement)
        if iteration == 0 and self._uncorrelated:
            stretch = first_stretch(objective, point.theta, decrement)
            direction, decrement = stretch * direction, stretch * decrement
        self._budget -= 1.0 if self.rough is None else constants.COARSE_PASS
        failure: Failure | None = "slow" if self._budget < 0 else None
        return Proposal(direction, decrement, decrement, failure)

    def doubted(self, margin: float) -> Failure | None:
        # The gap is seldom so loose unless the diagonal is blind to some direction.
        return "slow" if 0 < margin < constants.LEAST_DIAGONAL_MARGIN else None


def expected_passes(objective: Objective) -> float:
    """A guess from how correlated a few rows show the columns to be, if all are dense."""
    design = objective.design
    if design.sparse_per_row or not design.source.in_memory or objective.family.classes > 2:
        return constants.USUAL_PASSES
    step = design.n_rows // _ROWS_SEEN + 1
    rows = np.concatenate([block.dense[::step] for block in design.source], dtype=np.float64)
    with np.errstate(all="ignore"):
        rows -= rows.mean(axis=0)
        rows /= np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
        products = rows @ rows.T
        # Products of different rows measure the correlation matrix's sum of squares.
        excess = np.var(products[np.triu_indices(len(rows), 1)]) / rows.shape[1] - 1
    if not np.isfinite(excess):  # some column is rarely anything but its usual value
        return constants.USUAL_PASSES
    # The root of the condition number, were the columns a chain with this correlation.
    correlation = math.sqrt(max(excess, 0.0) / (max(excess, 0.0) + 2))
    crowding = min(math.sqrt(design.width / design.n_rows), 0.9)
    return min(
        _IDEAL_PASSES * (1 + correlation) * (1 + crowding) / ((1 - correlation) * (1 - crowding)),
        constants.USUAL_PASSES,
    )
