"""The parts of X'WX that BLAS does slowly or not at all: narrow, coded and sparse columns."""

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels import plain
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.machine import LANES, add_sums, contiguous, load, spread
from logitkit.kernels.passes import by_rows


@kernel(writes="tile", strided="dense tile", plain=plain.fill_tile)
def fill_tile(dense: Array, centre: Floats, scale: Floats, root: Floats, tile: Array) -> None:
    """tile = diag(root) [1, dense - centre] diag(scale), in the same memory order as `dense`."""
    n, columns = dense.shape
    slopes = scale[1:]
    for i in range(n):
        tile[i, 0] = root[i] * scale[0]
    if by_rows(dense):
        for i in range(n):
            row, target, factor = contiguous(dense[i]), contiguous(tile[i, 1:]), root[i]
            for j in range(columns):
                target[j] = (row[j] - centre[j]) * slopes[j] * factor
    else:
        for j in range(columns):
            column, target = contiguous(dense[:, j]), contiguous(tile[:, j + 1])
            middle, factor = centre[j], slopes[j]
            for i in range(n):
                target[i] = (column[i] - middle) * factor * root[i]


@kernel(writes="out", strided="dense")
def narrow_gram(dense: Array, centre: Floats, weight: Floats, out: Floats) -> None:
    """The Gram matrix of the constant and a few dense columns."""
    n, front = len(dense), len(out)
    rows = 128 if front > 16 else 256
    # Spare columns make up whole groups; the odd row length keeps them apart in the cache.
    tile, sums = np.zeros((front + 3, rows + LANES)), np.zeros((front + 3, front + 3))
    root = tile[0]
    for start in range(0, n, rows):
        size, weights = min(rows, n - start), weight[start:]
        for i in range(size):
            root[i] = np.sqrt(weights[i])
        for j in range(front - 1):
            column, target, middle = dense[start : start + size, j], tile[j + 1], centre[j]
            if by_rows(dense):
                for i in range(size):
                    target[i] = (column[i] - middle) * root[i]
            else:
                run = contiguous(column)
                for i in range(size):
                    target[i] = (run[i] - middle) * root[i]
        for j in range(front if size < rows else 0):
            for i in range(size, size + LANES):
                tile[j, i] = 0.0
        for j in range(0, front, 3):
            for k in range(0, min(j + 3, front), 4):
                _add_products(tile, j, k, size, sums)
    for j in range(front):
        for k in range(j + 1):
            out[j, k] = out[k, j] = sums[j, k]


@inner(inline=True)
def _add_products(tile: Floats, j: int, k: int, size: int, sums: Floats) -> None:
    """Three rows of the tile against four: twelve sums from seven loads fill the registers."""
    p0 = p1 = p2 = p3 = q0 = q1 = q2 = q3 = r0 = r1 = r2 = r3 = spread(0.0)
    for i in range(0, size, LANES):
        p, q, r = load(tile[j], i), load(tile[j + 1], i), load(tile[j + 2], i)
        x = load(tile[k], i)
        p0, q0, r0 = p0 + p * x, q0 + q * x, r0 + r * x
        x = load(tile[k + 1], i)
        p1, q1, r1 = p1 + p * x, q1 + q * x, r1 + r * x
        x = load(tile[k + 2], i)
        p2, q2, r2 = p2 + p * x, q2 + q * x, r2 + r * x
        x = load(tile[k + 3], i)
        p3, q3, r3 = p3 + p * x, q3 + q * x, r3 + r * x
    add_sums(sums[j], k, p0, p1, p2, p3)
    add_sums(sums[j + 1], k, q0, q1, q2, q3)
    add_sums(sums[j + 2], k, r0, r1, r2, r3)


@kernel(writes="out", strided="dense")
def add_sparse_gram(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, weight: Floats, out: Floats,
) -> None:  # fmt: skip
    """Add the products that involve a coded or sparse column to one triangle or the other."""
    width = len(out)
    slots, entries = np.empty(width + codes.shape[1], np.uint32), np.empty(width + codes.shape[1])
    front = np.empty(1 + len(centre))
    for i in range(len(dense)):
        count, w = 0, weight[i]
        for f in range(codes.shape[1]):
            slots[count], entries[count] = codes[i, f], 1.0
            count += codes[i, f] != 0
        if len(indptr):
            for k in range(indptr[i], indptr[i + 1]):
                slots[count], entries[count] = first + indices[k], values[k]
                count += 1
        front[0] = 1.0
        for j in range(len(centre) if count else 0):
            front[j + 1] = dense[i, j] - centre[j]
        for a in range(count):
            slot, weighted = slots[a], w * entries[a]
            for j in range(len(front)):
                out[slot, j] += weighted * front[j]
            for b in range(a + 1):
                out[slot, slots[b]] += weighted * entries[b]


@kernel(writes="sums squares", strided="dense", plain=plain.add_moments)
def add_moments(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, weight: Floats, sums: Floats, squares: Floats,
) -> None:  # fmt: skip
    """Add each column's weighted sum and sum of squares, leaving the constant's slot spoilt."""
    n, columns = dense.shape
    dense_sums, dense_squares = sums[1:], squares[1:]
    if by_rows(dense):
        for i in range(n):
            row, w = contiguous(dense[i]), weight[i]
            for j in range(columns):
                x = row[j] - centre[j]
                dense_sums[j] += w * x
                dense_squares[j] += w * x * x
    else:
        for j in range(columns):
            column_sum = column_square = 0.0
            for i in range(n):
                x = dense[i, j] - centre[j]
                column_sum += weight[i] * x
                column_square += weight[i] * x * x
            dense_sums[j] += column_sum
            dense_squares[j] += column_square
    for i in range(n):
        w = weight[i]
        for f in range(codes.shape[1]):
            sums[np.uint32(codes[i, f])] += w
            squares[np.uint32(codes[i, f])] += w
        if len(indptr):
            for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
                slot, x = np.uint32(first + indices[k]), values[k]
                sums[slot] += w * x
                squares[slot] += w * x * x
