"""Keeping single rows out of a saved model.

The inverse of the covariance is the sum of each row's w x x'. If some combination u of the columns
is zero in all rows but one, as for a level with one row, that sum times u is the row itself. So
along every such u, for one row or two, a saved covariance holds nothing.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.data.source import Source
from logitkit.inference.dependence import ROUNDING, Dependences
from logitkit.inference.estimate import Estimate
from logitkit.inference.fitted import whitening_root
from logitkit.solve.rank import Rank, find_rank

#: How near to singular the rows' block of I - hat must be for a closer look by `find_rank`.
_NEARLY = 1e-6


def without_rare_rows(
    estimate: Estimate, design: DesignMatrix, order: Ints, sampling: bool
) -> Estimate:
    """The estimate as it may be saved. `order` lists the slots, as for `find_rank`.

    A frequency weight or a number of trials counts as that many rows.
    """
    kept = order[estimate.estimated[order]]

    def counted(block: Block) -> Block:
        counts = block.weight
        if sampling and counts is not None:
            counts = np.where(counts > 0, 1.0 if block.trials is None else block.trials, 0.0)
        return block.replace(weight=counts)

    design = replace(design, source=design.source.derive(counted))
    if _plainly_common(design, kept):
        return estimate
    exposed = _exposed_rows(design, np.isin(np.arange(design.width), kept))
    if not len(exposed):
        return estimate

    def without_them(block: Block) -> Block:
        return block.replace(weight=block.weights() * ~np.isin(block.row_positions(), exposed))

    rest = design.derive(without_them)
    rare = find_rank(rest, kept)
    if not len(rare.dropped):
        return estimate
    dependences = estimate.dependences and _without_values(estimate.dependences, rare, rest)
    return replace(_withholding(estimate, rare), dependences=dependences)


def rare_columns(blocks: Source[Block]) -> Mask:
    """By slot, whether only a row or two is not zero. It is for fits too wide for anything more."""

    def count(block: Block) -> Ints:
        counts, rest = np.zeros(block.width, np.int64), products.sparse_part(block)
        front = 1 + block.dense.shape[1]
        counts[0], counts[1:front] = len(block), np.count_nonzero(block.dense, axis=0)
        if rest is not None:
            counts[front:] = (rest != 0).sum(axis=0)
        return counts

    counts = blocks.sum(count)
    return np.asarray((counts > 0) & (counts <= 2))


def without_covariances(estimate: Estimate) -> Estimate:
    """For when the rows are not there to say which covariances are safe."""
    size, errors = len(estimate.theta), estimate.standard_errors()
    nothing = np.zeros((size, 0))
    return replace(
        estimate, root=nothing, one_cluster=None, withheld=np.eye(size), own_errors=errors
    )


def _plainly_common(design: DesignMatrix, kept: Ints) -> bool:
    """Whether three sets of rows each span every direction, so that no two rows own one."""
    if not design.source.in_memory:
        return False
    block = next(iter(design.source))
    size = min(len(block) // 3, 3 * len(kept) + 100)
    for start in (0, size, 2 * size):
        rows = block.take(slice(start, start + size))
        gram = products.gram(rows, np.sign(rows.weights()))[kept][:, kept]
        try:
            np.linalg.cholesky(gram - np.diag(1e-4 * gram.diagonal()))
        except np.linalg.LinAlgError:
            return False
    return True


def _exposed_rows(design: DesignMatrix, kept: Mask) -> Ints:
    """The positions of the rows with a leverage of 1, alone or as a pair."""
    root = whitening_root(design, kept)[0]

    def heavy_rows(block: Block) -> list[tuple[int, float, Floats]]:
        """Of two rows that have a direction to themselves, one has at least half of it."""
        counts, found = block.weights(), []
        for part, whitened in products.times(block, root):
            leverage = counts[part] * np.einsum("ij,ij->i", whitened, whitened)
            for row in np.flatnonzero((leverage > 0.5 - _NEARLY) & (counts[part] <= 2)):
                position = int(block.row_positions()[part.start + row])
                found.append((position, float(counts[part][row]), whitened[row].copy()))
        return found

    heavy = design.source.sum(heavy_rows)
    alone = [at for at, count, row in heavy if count * row @ row > 1 - _NEARLY]
    halves = [(at, row) for at, count, row in heavy if count == 1 and row @ row <= 1 - _NEARLY]
    if not halves:
        return np.array(alone, np.int64)
    positions, rows = map(np.array, zip(*halves, strict=True))
    left = 1 - np.einsum("ij,ij->i", rows, rows)

    def pairs(block: Block) -> list[int]:
        own, single, found = block.row_positions(), block.weights() == 1, []
        for part, whitened in products.times(block, root):
            own_left = 1 - np.einsum("ij,ij->i", whitened, whitened)
            singular = np.outer(own_left, left) - np.square(whitened @ rows.T) < _NEARLY * left
            can_pair = single[part] & (own_left > _NEARLY)
            singular &= (own[part, None] != positions) & can_pair[:, None]
            partners, halves = np.nonzero(singular)
            found += [*own[part][partners].tolist(), *positions[halves].tolist()]
        return found

    return np.unique(np.array(alone + design.source.sum(pairs), np.int64))


def _withholding(estimate: Estimate, rare: Rank) -> Estimate:
    """The same coefficients and errors, with no covariance along the rare directions."""
    assert estimate.root is not None
    directions = estimate.family.directions(rare.null_space)
    pivots = estimate.family.places(rare.dropped, estimate.width)

    def outside(matrix: Floats) -> Floats:
        """Any function that the directions do not move is the same function of this."""
        return matrix - directions @ matrix[pivots]

    def refactored(root: Floats) -> Floats:
        """The root as it is would remember how it was made. This one has only its product."""
        used, factor = np.flatnonzero(root.any(axis=1)), np.zeros((len(root), 0))
        if len(used):
            upper: Any = np.linalg.qr(root[used].T, mode="r")
            factor = np.zeros((len(root), len(upper)))
            factor[used] = upper.T
        return factor

    one_cluster = estimate.one_cluster
    return replace(
        estimate,
        root=refactored(outside(estimate.root)),
        one_cluster=None if one_cluster is None else refactored(outside(one_cluster)),
        withheld=directions,
        own_errors=estimate.standard_errors(),
    )


def _without_values(dependences: Dependences, rare: Rank, rest: DesignMatrix) -> Dependences:
    """A level of one row times a number is that level times the row's value. Withhold the value.

    Only the rows outside such a level can then be told to be estimable.
    """
    multiples = dependences.combinations[rare.dropped]
    sizes = np.abs(multiples)
    revealing = (sizes > ROUNDING) & (np.abs(sizes - 1) > ROUNDING)
    silent = dependences.combinations - rare.null_space @ (multiples * revealing)
    return Dependences.of(rest, np.hstack([silent, rare.null_space[:, revealing.any(axis=1)]]))
