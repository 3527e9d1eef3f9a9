"""Passes over a coarse copy of the dense columns, which is about a quarter as much to read.

The values are centred and rounded to 16-bit integers. Each column has a unit of its own in each
*band* of rows, so an outlier costs only its neighbours their digits. The arithmetic is in float32.
"""

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.link import binary_terms, total
from logitkit.kernels.machine import (
    LANES,
    add_sums,
    contiguous,
    load_singles,
    prefetch,
    spread,
    store,
)
from logitkit.kernels.passes import by_rows, four_rows

BAND = 64
#: Rows are padded with zeros to a multiple of the most lanes.
ROW_MULTIPLE = 16
_LARGEST = 32767.0
#: The rows whose scores and gradient are computed together, while they are in the cache.
_TILE = 16


@kernel(writes="out units", strided="dense")
def coarsen(dense: Array, centre: Floats, out: Array, units: Floats) -> None:
    """Fill the first columns of `out`, and of a row of `units` for each band."""
    scales = np.empty(len(centre))
    for band in range(len(units)):
        rows, copy = dense[band * BAND : (band + 1) * BAND], out[band * BAND :]
        _find_units(rows, centre, scales, units[band])
        _round(rows, centre, scales, copy)


@inner()
def _find_units(rows: Array, centre: Floats, scales: Floats, units: Floats) -> None:
    """The scales are the units' reciprocals."""
    for j in range(len(scales)):
        scales[j] = 0.0
    if by_rows(rows):
        for i in range(0, len(rows), 2):
            a, b, _, _ = four_rows(rows, i, len(rows) - 1)
            for j in range(len(scales)):
                scales[j] = _larger(scales[j], _larger(a[j] - centre[j], b[j] - centre[j]))
    else:
        for j in range(len(scales)):
            column = contiguous(rows[:, j])
            low = high = 0.0
            for i in range(0, len(rows), 2):
                low = _larger(low, column[i] - centre[j])
                high = _larger(high, column[min(i + 1, len(rows) - 1)] - centre[j])
            scales[j] = _larger(low, high)
    for j in range(len(scales)):
        units[j] = scales[j] / _LARGEST
        scales[j] = _LARGEST / scales[j] if scales[j] > 1e-300 else 0.0


@inner(inline=True)
def _larger(a: float, b: float) -> float:
    """The larger size. A NaN is kept, since the first pass is the check for one."""
    return (abs(a) if abs(a) > abs(b) else abs(b)) + 0.0 * a


@inner()
def _round(rows: Array, centre: Floats, scales: Floats, out: Array) -> None:
    if by_rows(rows):
        for i in range(len(rows)):
            row, target = contiguous(rows[i]), out[i]
            for j in range(len(centre)):
                target[j] = np.int32(np.rint((row[j] - centre[j]) * scales[j]))
    else:
        for first in range(0, len(centre), 32):  # as many columns as fill a cache line
            middles, factors = centre[first : first + 32], scales[first:]
            for i in range(len(rows)):
                row, target = rows[i, first:], out[i, first:]
                for j in range(len(middles)):
                    target[j] = np.int32(np.rint((row[j] - middles[j]) * factors[j]))


@inner(inline=True)
def _factor(value: float) -> Array:
    """The addition keeps float32 clear of subnormal numbers, which are very slow."""
    return spread(np.float32(value + 1e-25))


@inner()
def _add_scores(rows: Array, coef: Array, z: Floats) -> None:
    length, zero = len(coef), spread(np.float32(0))
    for i in range(0, len(rows), 4):
        a, b, c, d = four_rows(rows, i, len(rows) - 1)
        sa = sb = sc = sd = zero
        for j in range(0, length, 2 * LANES):
            k = load_singles(coef, j)
            sa, sb = sa + load_singles(a, j) * k, sb + load_singles(b, j) * k
            sc, sd = sc + load_singles(c, j) * k, sd + load_singles(d, j) * k
            # Memory stays busy throughout: half of the next tile now, half with the gradient.
            prefetch(a, rows.size - i * length // 2 + 2 * j)
        add_sums(z, i, sa, sb, sc, sd)


@inner()
def _add_gradient(rows: Array, r: Floats, out: Array) -> None:
    length = len(out)
    for i in range(0, len(rows), 4):
        a, b, c, d = four_rows(rows, i, len(rows) - 1)
        ra, rb, rc, rd = _factor(r[i]), _factor(r[i + 1]), _factor(r[i + 2]), _factor(r[i + 3])
        for j in range(0, length, 2 * LANES):
            half = load_singles(out, j) + load_singles(a, j) * ra + load_singles(b, j) * rb
            store(out, j, half + load_singles(c, j) * rc + load_singles(d, j) * rd)
            prefetch(a, rows.size + (rows.size - i * length) // 2 + 2 * j)


@kernel(writes="out curvature")
def binary_pass(
    coarse: Array, units: Floats, coef: Floats, offset: Floats, y: Floats, weight: Floats,
    out: Floats, curvature: Floats,
) -> float:  # fmt: skip
    """As `passes.binary_pass`, for a block that has only dense columns."""
    narrow, work = np.zeros((2, coarse.shape[1]), np.float32), np.empty((5, _TILE))
    slopes, sums, loss = narrow[0], narrow[1], 0.0
    z, r, spare, losses, ones = work[0], work[1], work[2], work[3], work[4]
    for i in range(_TILE):
        ones[i] = 1.0
    for start in range(0, len(coarse), _TILE):
        rows, unit = coarse[start : start + _TILE], units[start // BAND]
        size, w = len(rows), weight[start:] if len(weight) else ones
        for j in range(0 if start % BAND else len(unit)):
            slopes[j] = coef[j + 1] * unit[j]
        for i in range(size):
            z[i] = coef[0] + (offset[start + i] if len(offset) else 0.0)
        _add_scores(rows, slopes, z)
        if len(y):
            h = curvature[start:] if len(curvature) else spare
            binary_terms(z[:size], y[start:], w, losses, r, h)
            loss += total(losses[:size])
        else:
            for i in range(size):
                r[i] = w[i] * z[i]
        for i in range(size, _TILE):
            r[i] = 0.0
        out[0] += total(r)
        _add_gradient(rows, r, sums)
        if start + size == len(coarse) or (start + size) % BAND == 0:
            for j in range(len(unit)):
                out[j + 1] += sums[j] * unit[j]
                sums[j] = 0.0
    return loss


@kernel(writes="sums squares")
def add_moments(
    coarse: Array, units: Floats, weight: Floats, sums: Floats, squares: Floats
) -> None:
    """Add each column's weighted sum and sum of squares."""
    narrow = np.zeros((2, coarse.shape[1]), np.float32)
    for band in range(len(units)):
        start = band * BAND
        _add_moments(coarse[start : start + BAND], weight[start:], narrow[0], narrow[1])
        for j in range(units.shape[1]):
            unit = units[band, j]
            sums[j + 1] += narrow[0, j] * unit
            squares[j + 1] += narrow[1, j] * unit * unit
            narrow[0, j] = narrow[1, j] = 0.0


@inner()
def _add_moments(rows: Array, weight: Floats, sums: Array, squares: Array) -> None:
    for i in range(len(rows)):
        row, w = rows[i], _factor(weight[i])
        for j in range(0, len(row), 2 * LANES):
            x = load_singles(row, j)
            store(sums, j, load_singles(sums, j) + w * x)
            store(squares, j, load_singles(squares, j) + w * x * x)
            prefetch(row, j + 2048)
