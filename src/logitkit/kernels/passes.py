"""Passes over a block that cost one read of it.

Memory sets the pace, so each pass does all its work on a few rows while they are in cache:
scores, then residuals, then the gradient. The arguments before `coef` are a block's columns:
dense ones with their centre, factor codes, and sparse ones in CSR form from slot `first`.
"""

from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels import plain
from logitkit.kernels.budget import BY_ARRAYS
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.link import (
    MOST_GATHERED,
    binary_slopes,
    both_probabilities,
    gather_losses,
    gathered_loss,
    to_losses,
    total,
)
from logitkit.kernels.machine import (
    LANES,
    add_at,
    add_sums,
    contiguous,
    each,
    load,
    load_last,
    prefetch,
    spread,
    store,
)


@inner(inline=True)
def by_rows(dense: Array) -> bool:
    return bool(dense.strides[1] == dense.itemsize and dense.shape[1] > 0)


@inner(inline=True, plain=plain.tile_rows)
def _tile_rows(dense: Array, sparse_entries: int) -> int:
    """Rows to take at a time: a multiple of 8. Columns need long runs to stream from memory."""
    n, columns = dense.shape
    if by_rows(dense) or not columns:
        rows = max(3000 // (columns + sparse_entries // max(n, 1) + 1), 8)
    else:
        rows = max(32768 // columns, 256)
    return int(min(rows // 8, 32 if by_rows(dense) else 128, n // 8 + 1) * 8)


@inner(inline=True)
def four_rows(dense: Array, first: int, last: int) -> tuple[Array, Array, Array, Array]:
    """A short last group repeats a row, so that all take one path and equal rows get equal bits."""
    return (
        contiguous(dense[np.uint64(first)]),
        contiguous(dense[np.uint64(min(first + 1, last))]),
        contiguous(dense[np.uint64(min(first + 2, last))]),
        contiguous(dense[np.uint64(min(first + 3, last))]),
    )


@inner(inline=True)
def _prefetch_lines(vector: Array, index: int) -> None:
    """Twice as many values as there are lanes: a cache line holds eight."""
    for line in range(LANES // 4):
        prefetch(vector, index + 8 * line)


@inner()
def _add_row_scores(
    dense: Array, centre: Floats, coef: Floats, start: int, size: int, z: Floats
) -> None:
    whole, ahead = len(centre) - len(centre) % LANES, size * dense.strides[0] // dense.itemsize
    last_centre, last_coef = load_last(centre, whole), load_last(coef, whole)
    for i in range(0, size, 4):
        a, b, c, d = four_rows(dense, start + i, start + size - 1)
        m, k = last_centre, last_coef
        sa, sb = (load_last(a, whole) - m) * k, (load_last(b, whole) - m) * k
        sc, sd = (load_last(c, whole) - m) * k, (load_last(d, whole) - m) * k
        for j in range(0, whole, LANES):
            m, k = load(centre, j), load(coef, j)
            sa, sb = sa + (load(a, j) - m) * k, sb + (load(b, j) - m) * k
            sc, sd = sc + (load(c, j) - m) * k, sd + (load(d, j) - m) * k
            # Memory stays busy throughout: half of the next tile now, half with the gradient.
            _prefetch_lines(a, ahead - i * len(centre) // 2 + 2 * j)
        add_sums(z, i, sa, sb, sc, sd)


@inner()
def _add_row_gradient(
    dense: Array, centre: Floats, r: Floats, start: int, size: int, out: Floats
) -> None:
    whole, ahead = len(centre) - len(centre) % LANES, size * dense.strides[0] // dense.itemsize
    last_centre, last_sum = load_last(centre, whole), spread(0.0)
    for i in range(0, size, 4):
        a, b, c, d = four_rows(dense, start + i, start + size - 1)
        ra, rb, rc, rd = spread(r[i]), spread(r[i + 1]), spread(r[i + 2]), spread(r[i + 3])
        for j in range(0, whole, LANES):
            m = load(centre, j)
            half = load(out, j) + (load(a, j) - m) * ra + (load(b, j) - m) * rb
            store(out, j, half + (load(c, j) - m) * rc + (load(d, j) - m) * rd)
            _prefetch_lines(a, ahead + (ahead - i * len(centre)) // 2 + 2 * j)
        m = last_centre
        half = (load_last(a, whole) - m) * ra + (load_last(b, whole) - m) * rb
        last_sum += half + (load_last(c, whole) - m) * rc + (load_last(d, whole) - m) * rd
    add_at(out, whole, last_sum)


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


@inner()
def _add_column_gradient(dense: Array, centre: Floats, r: Floats, start: int, out: Floats) -> None:
    size, last = len(r), len(centre) - 1
    whole, columns = size - size % LANES, dense[start : start + size]
    for j in range(0, len(centre), 4):
        j1, j2, j3 = min(j + 1, last), min(j + 2, last), min(j + 3, last)
        a, b = contiguous(columns[:, j]), contiguous(columns[:, j1])
        c, d = contiguous(columns[:, j2]), contiguous(columns[:, j3])
        ma, mb = spread(centre[j]), spread(centre[j1])
        mc, md = spread(centre[j2]), spread(centre[j3])
        k = load_last(r, whole)
        sa, sb = (load_last(a, whole) - ma) * k, (load_last(b, whole) - mb) * k
        sc, sd = (load_last(c, whole) - mc) * k, (load_last(d, whole) - md) * k
        for i in range(0, whole, LANES):
            k = load(r, i)
            sa, sb = sa + (load(a, i) - ma) * k, sb + (load(b, i) - mb) * k
            sc, sd = sc + (load(c, i) - mc) * k, sd + (load(d, i) - md) * k
        add_sums(out, j, sa, sb, sc, sd)


@inner(plain=plain.scores)
def _scores(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, coef: Floats, offset: Floats, start: int, size: int, z: Floats,
) -> None:  # fmt: skip
    for i in range(len(z)):
        z[i] = coef[0]
    shift = offset[start : start + size]
    for i in range(len(shift)):
        z[i] += shift[i]
    if by_rows(dense):
        _add_row_scores(dense, centre, coef[1 : 1 + len(centre)], start, size, z)
    else:
        _add_column_scores(dense, centre, coef[1 : 1 + len(centre)], start, z[:size])
    for f in range(codes.shape[1]):
        slots = codes[start:, f]
        for i in range(size):
            z[i] += coef[np.uint32(slots[i])] * (slots[i] != 0)
    if len(indptr):
        tail, starts = coef[first:], indptr[start:]
        for i in range(size):
            z[i] += sparse_dot(
                indices, values, np.uint64(starts[i]), np.uint64(starts[i + 1]), tail
            )


@inner(inline=True)
def sparse_dot(indices: Ints, values: Floats, low: Any, high: Any, coef: Floats) -> float:
    even, odd, one, k = 0.0, 0.0, np.uint64(1), low
    while k + one < high:
        even += values[k] * coef[np.uint32(indices[k])]
        odd += values[k + one] * coef[np.uint32(indices[k + one])]
        k += one + one
    if k < high:
        even += values[k] * coef[np.uint32(indices[k])]
    return even + odd


@inner(plain=plain.add_gradient)
def _add_gradient(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, r: Floats, start: int, size: int, out: Floats,
) -> None:  # fmt: skip
    for i in range(size, len(r)):
        r[i] = 0.0
    constant = out[0] + total(r)
    if by_rows(dense):
        _add_row_gradient(dense, centre, r, start, size, out[1 : 1 + len(centre)])
    else:
        _add_column_gradient(dense, centre, r[:size], start, out[1 : 1 + len(centre)])
    for i in range(size if codes.shape[1] else 0):
        slots = codes[start + i]
        for f in range(len(slots)):
            out[np.uint32(slots[f])] += r[i]
    out[0] = constant  # the code for "no column" has been adding to it
    if len(indptr):
        tail, starts = out[first:], indptr[start:]
        for i in range(size):
            residual = r[i]
            for k in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                tail[np.uint32(indices[k])] += values[k] * residual


@kernel(writes="out", strided="dense", cost=BY_ARRAYS)
def scores(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, coef: Floats, offset: Floats, out: Floats,
) -> float:  # fmt: skip
    """Write each row's score or, if `out` is twice as long, both its probabilities.

    Returns the sum of the scores, which is finite only if the input is.
    """
    n, tile = len(dense), _tile_rows(dense, len(values))
    z, check = np.empty(tile), 0.0
    for start in range(0, n, tile):
        size = min(tile, n - start)
        _scores(dense, centre, codes, indptr, indices, values, first, coef, offset, start, size, z)
        check += total(z[:size])
        if len(out) > n:
            others, events = out[2 * start :: 2], out[2 * start + 1 :: 2]
            for i in each(size):
                others[i], events[i] = both_probabilities(z[i])
        else:
            target = out[start:]
            for i in each(size):
                target[i] = z[i]
    return check


@kernel(writes="out curvature", strided="dense", cost=BY_ARRAYS)
def binary_pass(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, coef: Floats, offset: Floats, y: Floats, weight: Floats, out: Floats,
    curvature: Floats,
) -> float:  # fmt: skip
    """Return the log loss, add its gradient to `out`, and keep each row's curvature if asked.

    With no outcomes, add X'WX coef instead; with no coefficients either, X'w.
    """
    n, tile = len(dense), _tile_rows(dense, len(values))
    work, loss = np.empty((7, tile)), 0.0
    z, r, spare, e, ones = work[0], work[1], work[2], work[3], work[4]
    linear, growth = work[5], work[6]
    for i in each(tile):
        ones[i] = z[i] = 1.0
        linear[i] = growth[i] = 0.0
    for start in range(0, n, tile):
        size = min(tile, n - start)
        w = weight[start:] if len(weight) else ones
        if len(coef):
            _scores(
                dense, centre, codes, indptr, indices, values, first, coef, offset, start, size, z
            )
        if len(y):
            h = curvature[start:] if len(curvature) else spare
            binary_slopes(z[:size], y[start:], w, e, r, h)
            if len(weight) or n < 16 * tile:  # gathering ends in a slow logarithm for each place
                to_losses(z[:size], y[start:], w, e)
                loss += total(e[:size])
            else:
                gather_losses(z[:size], y[start:], e, linear, growth)
                if start + size == n or (start // tile + 1) % MOST_GATHERED == 0:
                    loss += gathered_loss(linear, growth)
        else:
            for i in each(size):
                r[i] = w[i] * z[i]
        _add_gradient(dense, centre, codes, indptr, indices, values, first, r, start, size, out)
    return loss
