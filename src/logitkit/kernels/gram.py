"""The parts of X'WX that BLAS cannot do: preparing dense tiles, and coded and sparse columns."""

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels.jit import kernel
from logitkit.kernels.machine import contiguous
from logitkit.kernels.passes import by_rows


@kernel(writes="tile", strided="dense tile")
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


@kernel(writes="sums squares", strided="dense")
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
