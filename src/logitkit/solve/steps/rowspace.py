"""A ridge fit on many more columns than rows, made on as many columns as there are rows.

The penalised coefficients lie in the span of the rows. With XX' = LL', the columns of L give the
same scores for the same penalty, so the fit is made on them. The stopping test still judges it
on the real columns.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import Block, join
from logitkit.data.from_arrays import split
from logitkit.data.source import MemorySource
from logitkit.lazy import linalg
from logitkit.solve import constants
from logitkit.solve.loop import Accuracy, Proposal, Step
from logitkit.solve.objective import Objective, Point

#: The share of the target to which the narrow fit is taken: the gap can be far above the excess.
_CLOSENESS = 1e-8


def suits(objective: Objective) -> bool:
    design = objective.design
    if design.width < constants.LEAST_COLUMNS_A_ROW * design.n_rows or objective.ridge is None:
        return False
    if design.sparse_per_row or not design.source.in_memory or objective.tilt is not None:
        return False
    ridge, free = objective.by_slot(objective.ridge), objective.by_slot(objective.free_mask())
    alike = (ridge == ridge[0]).all() and free[:, 1:].all()
    narrow = design.n_rows + np.count_nonzero(ridge[0] == 0)
    return bool(alike and narrow <= min(constants.MOST_HESSIAN_SIZE, 2 * design.n_rows - 1))


class RowSpace(Step):
    """Takes one step, to the narrow problem's optimum, and gives up as "slow" if that fails."""

    def __init__(
        self, objective: Objective, accuracy: Accuracy,
        solve: Callable[[Objective, Accuracy, Floats | None], Floats],
    ) -> None:  # fmt: skip
        """`solve` minimises an objective from a start."""
        super().__init__(objective, accuracy)
        self._solve, self._proposed = solve, False
        self._basis: _Basis | None = None
        self._narrow_theta: Floats | None = None

    def retarget(self, objective: Objective) -> None:
        """Turn to a multiple of the penalty."""
        self.objective, self._proposed = objective, False

    def propose(self, point: Point, target: float) -> Proposal:
        objective = self.objective
        self._basis = basis = self._basis or _Basis(objective)
        if self._proposed or not basis.rank:
            return Proposal(point.gradient, None, math.inf, "slow")
        close = Accuracy(math.sqrt(_CLOSENESS * target), _CLOSENESS * target / point.value, False)
        self._narrow_theta = self._solve(basis.narrow(objective), close, self._narrow_theta)
        self._proposed, direction = True, basis.widen(self._narrow_theta) - point.theta
        return Proposal(direction, max(-float(point.gradient @ direction), 0.0), 0.0)


class _Basis:
    """The unpenalised columns, and then orthonormal combinations of the others that span the rows.

    Those others are first scaled so that their penalties are equal.
    """

    def __init__(self, objective: Objective) -> None:
        assert objective.ridge is not None
        self._objective, self._blocks = objective, list(objective.design.source)
        ridge = objective.by_slot(objective.ridge)[0]
        self._kept: Mask = ridge == 0
        self._kept[0] = True
        self._strongest = 1 + int(ridge[1:].argmax())
        self._squared_scale = np.zeros(len(ridge))
        np.divide(ridge[self._strongest], ridge, out=self._squared_scale, where=~self._kept)
        products_of_rows = products.row_gram(self._blocks, np.sqrt(self._squared_scale))
        # Pivoting leaves out the rows that others repeat. It can make nothing of an overflow.
        factor, pivots, self.rank, _ = linalg.lapack.dpstrf(
            np.nan_to_num(products_of_rows), lower=1
        )
        factor = np.tril(factor[:, : self.rank])
        self._triangle, self._spanning = factor[: self.rank], pivots[: self.rank] - 1
        self._ends = np.cumsum([len(block) for block in self._blocks])[:-1]
        columns, blocks = np.flatnonzero(self._kept[1:]), []
        for block, rows in zip(
            self._blocks, np.split(factor[pivots.argsort()], self._ends), strict=True
        ):
            dense = np.hstack([block.dense[:, columns] - block.columns[1][columns], rows])
            blocks.append(block.replace(dense=dense, centre=None, width=1 + dense.shape[1]))
        whole = join(blocks)
        self._design = replace(
            objective.design, source=split(whole), width=whole.width,
            centre=np.zeros(whole.width - 1),
        )  # fmt: skip

    def narrow(self, objective: Objective) -> Objective:
        slots = np.r_[np.flatnonzero(self._kept), np.full(self.rank, self._strongest)]
        places = objective.places(slots)
        assert objective.ridge is not None
        free = None if objective.free is None else objective.free[places]
        return Objective(self._design, objective.family, objective.ridge[places], free=free)

    def widen(self, narrow_theta: Floats) -> Floats:
        objective = self._objective
        own, combined = np.split(objective.by_slot(narrow_theta), [self._kept.sum()], axis=1)
        by_row = np.zeros((len(own), objective.design.n_rows))
        by_row[:, self._spanning] = linalg.solve_triangular(
            self._triangle, combined.T, trans="T", lower=True, check_finite=False
        ).T
        parts = [*zip(self._blocks, np.split(by_row, self._ends, axis=1), strict=True)]
        theta = MemorySource[tuple[Block, Floats]](parts).sum(
            lambda part: products.transposed_several(*part)
        )
        theta *= self._squared_scale
        theta[:, self._kept] = own
        return theta.ravel()
