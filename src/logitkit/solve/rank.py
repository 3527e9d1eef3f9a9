"""Which columns are linear combinations of earlier ones.

The Gram matrix of the centred columns settles the usual case, in which a dependence is exact.
It squares rounding error, though, and cannot tell such a column from a nearly dependent one (a
cube of years, say). So its verdict is checked on the rows, and QR decides if the check fails.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.lazy import linalg
from logitkit.solve.objective import Objective

_LEAST_RECIPROCAL_CONDITION = 1e-7
_MOST_TOLERANCE = 1e-4


class Rank(NamedTuple):
    #: By slot: the columns to keep.
    independent: Mask
    #: The slots dropped, and for each a combination of columns that is zero in every row.
    dropped: Ints
    null_space: Floats


def find_rank(design: DesignMatrix, order: Ints) -> Rank:
    """Go through the slots in `order`, keeping each that adds something to those before it."""
    gram = design.source.sum(lambda block: products.gram(block, block.weights()))
    norms = np.sqrt(gram.diagonal())
    # A column as stored is only as precise as its size before centring.
    stored = norms.copy()
    stored[1 : 1 + len(design.centre)] += np.abs(design.centre) * norms[0]
    order = np.asarray(order)
    varying = norms[order] > 2.0**-51 * stored[order]
    unit = np.where(norms > 0, norms, 1.0)

    scaled = (gram / unit / unit[:, None])[np.ix_(order, order)]
    kept, upper = _eliminate_gram(scaled, varying)
    null = _null_space(upper, kept, order, design.width)
    triangle = upper[np.ix_(kept, kept)]
    # Several small pivots multiply the rounding error, until a dependent column seems to have one.
    trusted = not kept.any() or linalg.lapack.dtrcon(triangle)[0] > _LEAST_RECIPROCAL_CONDITION
    if trusted and varying[~kept].any():
        squares, leaning = design.source.sum(lambda b: _residuals(b, null / unit[:, None]))
        explained = np.sqrt(squares) <= _tolerance(design, stored / unit @ np.abs(null))
        trusted = explained[varying[~kept]].all()
        if trusted:  # a step of refinement wins back the digits that squaring lost
            null[order[kept]] -= linalg.cho_solve(
                (triangle, False), (leaning / unit).T[order[kept]]
            )
    if not trusted:
        kept, upper = _eliminate_root(design, order, unit, varying, stored / unit)
        null = _null_space(upper, kept, order, design.width)
    independent = np.zeros(design.width, bool)
    independent[order[kept]] = True
    null[np.abs(null) < max(3e-11, 8 * design.precision)] = 0.0
    return Rank(independent, order[~kept], null / unit[:, None] * unit[order[~kept]])


def _tolerance(design: DesignMatrix, stored: Floats) -> Floats:
    """The relative residual that rounding alone could leave, given the sizes that cancelled."""
    return np.clip(max(2 * design.precision, 2.0**-47) * stored, 1e-9, _MOST_TOLERANCE)


def _eliminate_gram(gram: Floats, varying: Mask) -> tuple[Mask, Floats]:
    """Cholesky that passes over the columns with next to nothing left."""
    upper, kept = np.zeros_like(gram), varying.copy()
    for j in np.flatnonzero(varying):
        row = gram[j, j:] - upper[:j, j] @ upper[:j, j:]
        kept[j] = row[0] > 1e-7
        if kept[j]:
            upper[j, j:] = row / np.sqrt(row[0])
    return kept, upper


def _eliminate_root(
    design: DesignMatrix, order: Ints, unit: Floats, varying: Mask, stored: Floats
) -> tuple[Mask, Floats]:
    """The same from the QR triangle, by Gram-Schmidt applied twice to each column."""
    flat = design.source.derive(lambda block: block.replace(offset=None))
    plain = Objective(replace(design, source=flat, intercept=True))
    columns = 2 * (plain.hessian_root(np.zeros(design.width)) / unit)[:, order]  # p (1 - p) = 1/4
    basis, upper = np.zeros_like(columns, order="F"), np.zeros((len(order), len(order)))
    kept = np.zeros(len(order), bool)

    def noise(j: int) -> Floats:
        """The sizes that cancelled in column j's residual."""
        made_of = (
            linalg.solve_triangular(upper[np.ix_(kept, kept)], upper[kept, j]) if kept.any() else []
        )
        return np.asarray(stored[order[j]] + stored[order[kept]] @ np.abs(made_of))

    for j in np.flatnonzero(varying):
        residual = columns[:, j]
        for _ in range(2):
            shares = basis[:, :j].T @ residual
            residual = residual - basis[:, :j] @ shares
            upper[:j, j] += shares
        size = float(np.linalg.norm(residual))
        kept[j] = size > _MOST_TOLERANCE or size > _tolerance(design, noise(int(j)))
        if kept[j]:
            basis[:, j], upper[j, j] = residual / size, size
    return kept, upper


def _null_space(upper: Floats, kept: Mask, order: Ints, width: int) -> Floats:
    null = np.zeros((width, (~kept).sum()))
    null[order[~kept], np.arange(null.shape[1])] = 1.0
    if kept.any() and not kept.all():
        null[order[kept]] = -linalg.solve_triangular(
            upper[np.ix_(kept, kept)], upper[np.ix_(kept, ~kept)]
        )
    return null


def _residuals(block: Block, combinations: Floats) -> tuple[Floats, Floats]:
    """Each combination's weighted sum of squares, and its products with the columns."""
    squares, weight = np.zeros(combinations.shape[1]), block.weights()
    leaning = np.zeros(combinations.shape[::-1])
    for part, tile, rest in products.pieces(block, max(2_000_000 // block.width, 256)):
        values = products.piece_times(tile, rest, combinations).T
        squares += np.square(values) @ weight[part]
        products.add_piece_transposed(tile, rest, values * weight[part], leaning)
    return squares, leaning
