"""Proximal Newton for a wide, sparse, binary design in memory: coordinate descent on its columns.

This is the method of glmnet and of LIBLINEAR (Yuan, Ho and Lin 2012), with centred columns.
"""

import numpy as np

from logitkit.data import products
from logitkit.families.binomial import BINOMIAL
from logitkit.kernels.columnwise import descend_columns
from logitkit.solve.loop import Accuracy, Decrements, Proposal, Step
from logitkit.solve.objective import Objective, Point, Terms
from logitkit.solve.steps.proximal import towards

_MOST_SWEEPS = 200


def suits(objective: Objective) -> bool:
    design = objective.design
    mostly_sparse = design.sparse_per_row > len(design.centre)
    return objective.family is BINOMIAL and design.source.in_memory and mostly_sparse


class ColumnNewton(Step):
    """Gives up as "slow" when coordinate descent crawls, as it does on correlated columns."""

    def __init__(self, objective: Objective, accuracy: Accuracy) -> None:
        super().__init__(objective, accuracy)
        self._columns = products.by_columns(list(objective.design.source))
        self._unfinished = 0

    def retarget(self, objective: Objective) -> None:
        """Turn to another penalty on the same rows."""
        self.objective, self._decrements, self._unfinished = objective, Decrements(), 0
        self.margin = 1.0

    def propose(self, point: Point, target: float) -> Proposal:
        objective, columns, theta = self.objective, self._columns, point.theta
        terms = Terms.of(objective, theta)
        moving = ((theta != 0) & objective.free_mask()) | (terms.pull(point.gradient, theta) > 0)
        goal, share = theta.copy(), self._decrements.forcing(point.value, least=1e-4)
        solved = descend_columns(
            columns.indptr, columns.indices, columns.data,
            np.concatenate([curvature for _, curvature in objective.curved(point)]),
            point.gradient - terms.ridge * theta, np.array(terms), bool(objective.free_mask()[0]),
            np.flatnonzero(moving[1:]) + 1, goal, share, 0.0, _MOST_SWEEPS,
        )  # fmt: skip
        proposal = towards(goal, point, terms, objective)
        self._decrements.append(proposal.left)
        self._unfinished += not solved
        return proposal._replace(failure="slow" if self._unfinished > 3 else None)
