"""An objective on some of its columns alone, the others' coefficients being zero."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block, by_rows, join
from logitkit.data.from_arrays import split
from logitkit.data.source import MemorySource, Source
from logitkit.kernels import link
from logitkit.kernels.coordinate import gather_columns
from logitkit.solve.likelihood import BINARY
from logitkit.solve.loop import Solution
from logitkit.solve.objective import Objective, Point


class Columns:
    """The rising `slots` of an objective, which include slot 0. In memory they are copied."""

    def __init__(self, whole: Objective, slots: Ints) -> None:
        design, self._whole, self.slots = whole.design, whole, slots
        equations = np.arange(whole.likelihood.equations)
        #: Where the parameters kept are in the whole objective's theta.
        self.places = (design.width * equations[:, None] + slots).ravel()
        self.is_whole = len(slots) == design.width
        if self.is_whole:
            self.design = design
            return
        keep, per_row = partial(_keep, slots=slots), design.sparse_per_row
        self._pairs: Source[tuple[Block, Block]]
        if design.source.in_memory:
            pairs = design.source.map(lambda block: (block, keep(block)))
            joined = join([narrow for _, narrow in pairs])
            ends = np.cumsum([len(block) for block, _ in pairs])
            self._pairs = MemorySource(
                [
                    (b, joined.take(slice(e - len(b), e)))
                    for (b, _), e in zip(pairs, ends, strict=True)
                ]
            )
            source, half = split(joined), len(joined) // 2
            if source.n_parts == 1 and joined.dense.size > 300_000:  # for its Hessian's sake
                source = MemorySource([joined.take(slice(half)), joined.take(slice(half, None))])
            per_row = 0.0 if joined.sparse is None else len(joined.sparse.data) / len(joined)
        else:
            self._pairs = design.source.derive(lambda block: (block, keep(block)))
            source = design.source.derive(keep)
        centre = design.centre[slots[(slots > 0) & (slots <= len(design.centre))] - 1]
        self.design = replace(
            design, source=source, centre=centre, width=len(slots), sparse_per_row=per_row
        )

    def narrow(self, objective: Objective) -> Objective:
        """Any objective on the same rows, on these columns."""
        if self.is_whole:
            return objective
        places, bounds = self.places, objective.bounds
        by_parameter = {name: getattr(objective, name) for name in ("ridge", "lasso", "free")}
        kept = {name: v[places] for name, v in by_parameter.items() if v is not None}
        bounds = bounds and (bounds[0][places], bounds[1][places])
        return objective.but(design=self.design, bounds=bounds, **kept)

    def widen(self, theta: Floats) -> Floats:
        whole = np.zeros(self._whole.size)
        whole[self.places] = theta
        return whole

    def widened(self, solution: Solution) -> Solution:
        if self.is_whole:
            return solution
        theta, value, loss, gradient = solution.point[:4]
        point = Point(self.widen(theta), value, loss, self.widen(gradient))
        return replace(solution, theta=self.widen(solution.theta), point=point)

    def gradients(self, thetas: list[Floats]) -> Floats:
        """The loss's gradient in all the columns, a row for each narrow theta: one round."""
        likelihood = self._whole.likelihood
        if likelihood is BINARY and len(thetas) > 1:
            return self._pairs.sum(partial(_binary_gradients, thetas=np.column_stack(thetas)))
        wide = [self.widen(theta) for theta in thetas]
        return self._whole.design.source.sum(
            lambda block: np.array([likelihood.evaluate(block, theta, False)[1] for theta in wide])
        )


def _keep(block: Block, slots: Ints) -> Block:
    source, front = block.columns[0], 1 + block.dense.shape[1]
    columns = slots[(slots > 0) & (slots < front)] - 1
    dense = np.empty((len(block), len(columns)), source.dtype, "C" if by_rows(source) else "F")
    gather_columns(source, columns, dense)
    rest = products.sparse_part(block) if slots[-1] >= front else None
    return block.replace(
        dense=dense,
        width=len(slots),
        codes=None,
        sparse=None if rest is None else rest[:, slots[slots >= front] - front],
        centre=None if block.centre is None else block.centre[columns],
    )


def _binary_gradients(pair: tuple[Block, Block], thetas: Floats) -> Floats:
    block, narrow = pair
    residuals, terms = np.empty((thetas.shape[1], len(block))), np.empty((3, len(block)))
    for part, product in products.times(narrow, thetas):
        residuals[:, part] = product.T
    for row in residuals:
        scores = row if block.offset is None else row + block.offset
        link.row_terms(scores, block.outcomes(), block.weights(), terms)
        row[:] = terms[1]
    out = np.zeros((len(residuals), block.width))
    dense, centre = block.columns[:2]
    if dense.dtype != np.float64 or block.width > 1 + len(centre) or not len(block):
        for part, tile, rest in products.pieces(block):
            products.add_piece_transposed(tile, rest, residuals[:, part], out)
        return out
    # Centring afterwards halves the time, and keeps enough digits in all but far-off columns.
    out[:, 0], out[:, 1:] = residuals.sum(axis=1), residuals @ dense
    far = np.abs(centre) > 1e3 * (np.abs(dense[0] - centre) + np.abs(dense[-1] - centre))
    for row in out:
        row[1:] -= row[0] * centre
    out[:, 1 + np.flatnonzero(far)] = residuals @ (dense[:, far] - centre[far])
    return out
