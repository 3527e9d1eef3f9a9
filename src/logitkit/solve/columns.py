"""An objective on other columns: some of its own, or its own less their far origins."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import copies, products
from logitkit.data.block import Block, part_bounds
from logitkit.data.source import MemorySource, Source
from logitkit.families.binomial import BINOMIAL
from logitkit.kernels import link
from logitkit.solve.loop import Solution
from logitkit.solve.objective import Objective, Point


class Columns:
    """The rising `slots` of an objective, which include slot 0. In memory they are copied."""

    def __init__(self, whole: Objective, slots: Ints) -> None:
        design, self._whole, self.slots = whole.design, whole, slots
        #: Where the parameters kept are in the whole objective's theta.
        self.places = whole.places(slots)
        self.is_whole = len(slots) == design.width
        if self.is_whole:
            self.design = design
            return
        keep, per_row = partial(products.narrowed, slots=slots), design.sparse_per_row
        self._pairs: Source[tuple[Block, Block]]
        if design.source.in_memory:
            blocks, n = list(design.source), design.n_rows
            values = per_row + int(np.count_nonzero(slots <= len(design.centre)))
            # Fewer columns want fewer parts, but two share the Hessian's work.
            count = max(len(part_bounds(n, values, len(slots))), 1 + (n * values > 300_000))
            parts = copies.of_columns(blocks, slots, count)
            source: Source[Block] = MemorySource(parts)
            self._pairs = MemorySource([*_paired(blocks, parts)])
            per_row = sum(len(part.sparse.data) for part in parts if part.sparse is not None) / n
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
        by_parameter = {
            name: getattr(objective, name) for name in ("ridge", "lasso", "free", "tilt")
        }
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
        family = self._whole.family
        if family is BINOMIAL and len(thetas) > 1:
            return self._pairs.sum(partial(_binary_gradients, thetas=np.column_stack(thetas)))
        wide = [self.widen(theta) for theta in thetas]
        return self._whole.design.source.sum(
            lambda block: np.array([family.evaluate(block, theta, False)[1] for theta in wide])
        )


@dataclass
class Recentred:
    """An objective with its sparse columns centred where their origin is far, as for timestamps.

    The Hessian squares such a column, which would leave no digits for its differences.
    """

    objective: Objective
    #: What is subtracted, by slot.
    origins: Floats

    @classmethod
    def of(cls, objective: Objective) -> "Recentred | None":
        design = objective.design
        if not design.sparse_per_row or not objective.by_slot(objective.free_mask())[:, 0].all():
            return None
        seen = None if design.drawn is None else design.drawn.rows
        if design.source.in_memory:
            seen = next(iter(design.source))
        if seen is None or (origins := products.far_origins(seen)) is None:
            return None
        source = design.source.derive(partial(products.shifted, origins=origins))
        moved = replace(design, source=source.store() if source.in_memory else source, drawn=None)
        return cls(objective.but(design=moved), origins)

    def inward(self, theta: Floats, sign: float = 1.0) -> Floats:
        theta = theta.copy()
        by_slot = self.objective.by_slot(theta)
        by_slot[:, 0] += sign * (by_slot @ self.origins)
        return theta

    def outward(self, solution: Solution) -> Solution:
        theta, value, loss, gradient = solution.point[:4]
        gradient = gradient.copy()
        by_slot = self.objective.by_slot(gradient)
        by_slot += np.outer(by_slot[:, 0], self.origins)
        point = Point(self.inward(theta, -1.0), value, loss, gradient)
        return replace(solution, theta=self.inward(solution.theta, -1.0), point=point)


def _paired(blocks: list[Block], parts: list[Block]) -> Iterator[tuple[Block, Block]]:
    """Each block with its own rows of the narrow copy, whose parts are runs of blocks."""
    index = start = 0
    for block in blocks:
        if start + len(block) > len(parts[index]):
            index, start = index + 1, 0
        yield block, parts[index].take(slice(start, start + len(block)))
        start += len(block)


def _binary_gradients(pair: tuple[Block, Block], thetas: Floats) -> Floats:
    block, narrow = pair
    residuals, terms = np.empty((thetas.shape[1], len(block))), np.empty((3, len(block)))
    for part, product in products.times(narrow, thetas):
        residuals[:, part] = product.T
    for row in residuals:
        scores = row if block.offset is None else row + block.offset
        link.row_terms(scores, block.outcomes(), block.weights(), terms)
        row[:] = terms[1]
    return products.transposed_several(block, residuals)
