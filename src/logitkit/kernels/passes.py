"""Passes over a block that cost one read of it.

Memory sets the pace, so each pass does all its work on a few rows while they are in cache:
scores, then residuals, then the gradient. The arguments before `coef` are a block's columns:
dense ones with their centre, factor codes, and sparse ones in CSR form from slot `first`.
"""

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.link import binary_terms, both_probabilities, total
from logitkit.kernels.machine import contiguous, prefetch


@inner(inline=True)
def by_rows(dense: Array) -> bool:
    return bool(dense.strides[1] == dense.itemsize and dense.shape[1] > 0)


@inner(inline=True)
def _tile_rows(dense: Array) -> int:
    """Rows to take at a time. Columns need longer runs than rows do to stream from memory."""
    columns: int = max(dense.shape[1], 1)
    if by_rows(dense):
        return min(max(2048 // columns // 4 * 4, 8), 256)
    return min(max(32768 // columns // 8 * 8, 256), 1024)


@inner(sums=True)
def _add_row_scores(dense: Array, centre: Floats, coef: Floats, start: int, z: Floats) -> None:
    # A short last group repeats its last row, so that every row takes the same path: equal
    # rows then get equal bits.
    last = len(z) - 1
    for i in range(0, len(z), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b = contiguous(dense[start + i]), contiguous(dense[start + i1])
        c, d = contiguous(dense[start + i2]), contiguous(dense[start + i3])
        sa = sb = sc = sd = 0.0
        for j in range(len(coef)):
            sa += _less(a[j], centre[j]) * coef[j]
            sb += _less(b[j], centre[j]) * coef[j]
            sc += _less(c[j], centre[j]) * coef[j]
            sd += _less(d[j], centre[j]) * coef[j]
        z[i], z[i1], z[i2], z[i3] = z[i] + sa, z[i1] + sb, z[i2] + sc, z[i3] + sd


@inner(inline=True)
def _less(value: float, centre: float) -> float:
    """A subtraction that the compiler may not reorder, which would undo the centring."""
    return value - centre


@inner()
def _add_row_gradient(dense: Array, centre: Floats, r: Floats, start: int, out: Floats) -> None:
    last, line = len(r) - 1, 64 // dense.itemsize
    for i in range(0, len(r), 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b = contiguous(dense[start + i]), contiguous(dense[start + i1])
        c, d = contiguous(dense[start + i2]), contiguous(dense[start + i3])
        ra, rb, rc, rd = r[i], r[i1] * (i1 > i), r[i2] * (i2 > i1), r[i3] * (i3 > i2)
        for j in range(0, 4 * len(out), line):  # keep memory busy with the next tile
            prefetch(dense, start + len(r) + i, j)
        for j in range(len(out)):
            m = centre[j]
            out[j] += (a[j] - m) * ra + (b[j] - m) * rb + (c[j] - m) * rc + (d[j] - m) * rd


@inner()
def _add_column_scores(dense: Array, centre: Floats, coef: Floats, start: int, z: Floats) -> None:
    last, stop = len(coef) - 1, start + len(z)
    for j in range(0, len(coef), 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a, b = contiguous(dense[start:stop, j]), contiguous(dense[start:stop, j1])
        c, d = contiguous(dense[start:stop, j2]), contiguous(dense[start:stop, j3])
        ma, mb, mc, md = centre[j], centre[j1], centre[j2], centre[j3]
        ca, cb, cc, cd = coef[j], coef[j1] * (j1 > j), coef[j2] * (j2 > j1), coef[j3] * (j3 > j2)
        for i in range(len(z)):
            z[i] = z[i] + (a[i] - ma) * ca + (b[i] - mb) * cb + (c[i] - mc) * cc + (d[i] - md) * cd


@inner(sums=True)
def _add_column_gradient(dense: Array, centre: Floats, r: Floats, start: int, out: Floats) -> None:
    for j in range(len(out)):
        column, m, product = contiguous(dense[start : start + len(r), j]), centre[j], 0.0
        for i in range(len(r)):
            product += _less(column[i], m) * r[i]
        out[j] += product


@inner()
def _scores(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, coef: Floats, offset: Floats, start: int, z: Floats,
) -> None:  # fmt: skip
    for i in range(len(z)):
        z[i] = coef[0]
    shift = offset[start : start + len(z)]
    for i in range(len(shift)):
        z[i] += shift[i]
    if by_rows(dense):
        _add_row_scores(dense, centre, coef[1 : 1 + len(centre)], start, z)
    else:
        _add_column_scores(dense, centre, coef[1 : 1 + len(centre)], start, z)
    for f in range(codes.shape[1]):
        slots = codes[start:, f]
        for i in range(len(z)):
            z[i] += coef[np.uint32(slots[i])] * (slots[i] != 0)
    if len(indptr):
        tail = coef[first:]
        for i in range(len(z)):
            low, high = indptr[start + i], indptr[start + i + 1]
            z[i] += _sparse_dot(indices[low:high], values[low:high], tail)


@inner(inline=True)
def _sparse_dot(indices: Ints, values: Floats, coef: Floats) -> float:
    even = odd = 0.0
    pairs = len(values) // 2
    for k in range(pairs):
        even += values[2 * k] * coef[np.uint32(indices[2 * k])]
        odd += values[2 * k + 1] * coef[np.uint32(indices[2 * k + 1])]
    if len(values) % 2:
        even += values[2 * pairs] * coef[np.uint32(indices[2 * pairs])]
    return even + odd


@inner()
def _add_gradient(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, r: Floats, start: int, out: Floats,
) -> None:  # fmt: skip
    constant = out[0] + total(r)
    if by_rows(dense):
        _add_row_gradient(dense, centre, r, start, out[1 : 1 + len(centre)])
    else:
        _add_column_gradient(dense, centre, r, start, out[1 : 1 + len(centre)])
    for i in range(len(r) if codes.shape[1] else 0):
        slots = codes[start + i]
        for f in range(len(slots)):
            out[np.uint32(slots[f])] += r[i]
    out[0] = constant  # the code for "no column" has been adding to it
    if len(indptr):
        tail = out[first:]
        for i in range(len(r)):
            low, high, residual = indptr[start + i], indptr[start + i + 1], r[i]
            columns, entries = indices[low:high], values[low:high]
            for k in range(len(entries)):
                tail[np.uint32(columns[k])] += entries[k] * residual


@kernel(writes="out", strided="dense")
def scores(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, coef: Floats, offset: Floats, out: Floats,
) -> float:  # fmt: skip
    """Write each row's score or, if `out` is twice as long, both its probabilities.

    Returns the sum of the scores, which is finite only if the input is.
    """
    n, tile = len(dense), _tile_rows(dense)
    work, check = np.empty(tile), 0.0
    for start in range(0, n, tile):
        z = work[: min(tile, n - start)] if len(out) > n else out[start : start + tile]
        _scores(dense, centre, codes, indptr, indices, values, first, coef, offset, start, z)
        check += total(z)
        if len(out) > n:
            pairs = out[2 * start :]
            for i in range(len(z)):
                pairs[2 * i], pairs[2 * i + 1] = both_probabilities(z[i])
    return check


@kernel(writes="out curvature", strided="dense")
def binary_pass(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, coef: Floats, offset: Floats, y: Floats, weight: Floats, out: Floats,
    curvature: Floats,
) -> float:  # fmt: skip
    """Return the log loss, add its gradient to `out`, and keep each row's curvature if asked.

    With no outcomes, add X'WX coef instead; with no coefficients either, X'w.
    """
    n, tile = len(dense), _tile_rows(dense)
    work, loss = np.empty((5, tile)), 0.0
    for i in range(tile):
        work[4, i] = 1.0
    for start in range(0, n, tile):
        size = min(tile, n - start)
        z, r = work[0, :size], work[1, :size]
        w = weight[start : start + size] if len(weight) else work[4, :size]
        if len(coef):
            _scores(dense, centre, codes, indptr, indices, values, first, coef, offset, start, z)
        if len(y):
            h = curvature[start:] if len(curvature) else work[2]
            binary_terms(z, y[start:], w, work[3], r, h)
            loss += total(work[3, :size])
        else:
            for i in range(size):
                r[i] = w[i] * z[i] if len(coef) else w[i]
        _add_gradient(dense, centre, codes, indptr, indices, values, first, r, start, out)
    return loss
