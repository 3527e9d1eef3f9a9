"""Proximal Newton for a wide, sparse, binary design in memory: coordinate descent on its columns.

This is the method of glmnet and of LIBLINEAR (Yuan, Ho and Lin 2012), with centred columns.
"""

import numpy as np
import scipy.sparse

from logitkit.data import products
from logitkit.data.block import Block
from logitkit.kernels.columnwise import descend_columns
from logitkit.solve.conjugate import ConjugateGradient
from logitkit.solve.likelihood import BINARY
from logitkit.solve.loop import Accuracy, Decrements, Proposal
from logitkit.solve.objective import Objective, Point
from logitkit.solve.proximal import proposal_towards, searched
from logitkit.solve.quadratic import Terms

_MOST_SWEEPS = 200


def suits(objective: Objective) -> bool:
    design = objective.design
    mostly_sparse = design.sparse_per_row > len(design.centre)
    return objective.likelihood is BINARY and design.source.in_memory and mostly_sparse


class ColumnNewton(ConjugateGradient):
    """Gives up as "slow" when coordinate descent crawls, as it does on correlated columns."""

    def __init__(self, objective: Objective, accuracy: Accuracy) -> None:
        super().__init__(objective, accuracy)
        self._columns = scipy.sparse.vstack(objective.design.source.map(_as_sparse), "csr").tocsc()
        self._unfinished = 0

    def retarget(self, objective: Objective) -> None:
        """Turn to another penalty on the same rows."""
        self.objective, self._decrements, self._unfinished = objective, Decrements(), 0

    def propose(self, point: Point) -> Proposal:
        objective, columns, theta = self.objective, self._columns, point.theta
        target, terms = self.accuracy.decrement(objective, point.value), Terms.of(objective, theta)
        moving = ((theta != 0) & objective.free_mask()) | (terms.pull(point.gradient, theta) > 0)
        goal, share = theta.copy(), self._decrements.forcing(point.value)
        solved = descend_columns(
            columns.indptr, columns.indices, columns.data,
            np.concatenate([curvature for _, curvature in self._curved]),
            point.gradient - terms.ridge * theta, np.array(terms), bool(objective.free_mask()[0]),
            np.flatnonzero(moving[1:]) + 1, goal, share, 0.05 * target, _MOST_SWEEPS,
        )  # fmt: skip
        direction, decrement = proposal_towards(goal, point, terms, objective)
        self._decrements.append(decrement)
        self._unfinished += not solved
        if self._unfinished > 3:
            return Proposal(direction, decrement, "slow")
        if solved and min(10 * decrement, self._decrements.left(1, 0.2)) <= target:
            return Proposal(direction, decrement, "converged")
        return searched(direction, decrement, point)


def _as_sparse(block: Block) -> scipy.sparse.csr_array:
    rest, (dense, centre) = products.sparse_part(block), block.columns[:2]
    if not len(centre):
        return rest
    return scipy.sparse.hstack([scipy.sparse.csr_array(dense - centre), rest], "csr")
