"""Proximal Newton for a wide, sparse, binary design in memory: coordinate descent on its columns.

This is the method of glmnet and of LIBLINEAR (Yuan, Ho and Lin 2012), with centred columns.
It soon finds which coefficients are zero, but is slow to give the others their last digits.
"""

import math

import numpy as np

from logitkit.data import copies
from logitkit.families.binomial import BINOMIAL
from logitkit.kernels.columnwise import descend_columns
from logitkit.solve.loop import Accuracy, Decrements, Proposal, Step
from logitkit.solve.objective import Objective, Point, Terms
from logitkit.solve.steps.proximal import towards

#: Far from the optimum, the quadratic model is not worth more sweeps than this.
_SWEEPS = 3
#: It hands over once the decrement is this share of the objective, or after so many iterations.
_NEAR, _MOST_ITERATIONS = 1e-3, 25


def suits(objective: Objective) -> bool:
    design = objective.design
    mostly_sparse = design.sparse_per_row > len(design.centre)
    return objective.family is BINOMIAL and design.source.in_memory and mostly_sparse


class ColumnNewton(Step):
    """Gives up as "slow" near the optimum, where conjugate gradients do better."""

    def __init__(self, objective: Objective, accuracy: Accuracy) -> None:
        super().__init__(objective, accuracy)
        self._columns = copies.by_columns(list(objective.design.source))

    def retarget(self, objective: Objective) -> None:
        """Turn to another penalty on the same rows."""
        self.objective, self._decrements = objective, Decrements()

    def propose(self, point: Point, target: float) -> Proposal:
        objective, theta, seen = self.objective, point.theta, self._decrements
        if seen and (seen[-1] < _NEAR * point.value or len(seen) >= _MOST_ITERATIONS):
            return Proposal(point.gradient, None, math.inf, "slow")
        terms, goal = Terms.of(objective, theta), theta.copy()
        moving = ((theta != 0) & objective.free_mask()) | (terms.pull(point.gradient, theta) > 0)
        descend_columns(
            *self._columns,
            np.concatenate([curvature for _, curvature in objective.curved(point)]),
            point.gradient - terms.ridge * theta, np.array(terms), bool(objective.free_mask()[0]),
            np.flatnonzero(moving[1:]) + 1, goal, _SWEEPS,
        )  # fmt: skip
        if not np.isfinite(goal).all():  # a value is out of float32's range
            return Proposal(point.gradient, None, math.inf, "slow")
        proposal = towards(goal, point, terms, objective)
        seen.append(proposal.left)
        return proposal
