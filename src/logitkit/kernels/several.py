"""Products of X with several vectors, in one read of X."""

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels import plain
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.machine import LANES, contiguous, load, prefetch, spread, store

#: The vectors come in groups of this many: with two sets of lanes each, they fill the registers.
GROUP = 6


@kernel(writes="out", strided="dense", plain=plain.add_transposed)
def add_transposed(dense: Array, centre: Floats, vectors: Floats, out: Floats) -> None:
    """out[:, 1:] += vectors' (dense - centre), for `dense` stored by rows.

    BLAS would first copy it, which doubles the time.
    """
    n, columns = dense.shape
    whole = columns - columns % (2 * LANES)
    for start in range(0, n, 24):
        rows, some = dense[start : start + 24], vectors[start : start + 24]
        for j in range(0, whole, 2 * LANES):
            for k in range(0, len(out), GROUP):
                _add_group(rows, centre, some, j, k, out)
        for i in range(len(rows)):
            for j in range(whole, columns):
                for k in range(len(out)):
                    out[k, j + 1] += (rows[i, j] - centre[j]) * some[i, k]


@inner(inline=True)
def _add_group(rows: Array, centre: Floats, vectors: Floats, j: int, k: int, out: Floats) -> None:
    a0 = a1 = a2 = a3 = a4 = a5 = b0 = b1 = b2 = b3 = b4 = b5 = spread(0.0)
    for i in range(len(rows)):
        row, r = contiguous(rows[i]), vectors[i, np.uint64(k) :]
        prefetch(row, j + 8 * LANES)
        a, b = load(row, j) - load(centre, j), load(row, j + LANES) - load(centre, j + LANES)
        a0, b0 = a0 + a * spread(r[0]), b0 + b * spread(r[0])
        a1, b1 = a1 + a * spread(r[1]), b1 + b * spread(r[1])
        a2, b2 = a2 + a * spread(r[2]), b2 + b * spread(r[2])
        a3, b3 = a3 + a * spread(r[3]), b3 + b * spread(r[3])
        a4, b4 = a4 + a * spread(r[4]), b4 + b * spread(r[4])
        a5, b5 = a5 + a * spread(r[5]), b5 + b * spread(r[5])
    _add_pair(out[k], j + 1, a0, b0)
    _add_pair(out[k + 1], j + 1, a1, b1)
    _add_pair(out[k + 2], j + 1, a2, b2)
    _add_pair(out[k + 3], j + 1, a3, b3)
    _add_pair(out[k + 4], j + 1, a4, b4)
    _add_pair(out[k + 5], j + 1, a5, b5)


@inner(inline=True)
def _add_pair(out: Floats, index: int, first: Floats, second: Floats) -> None:
    store(out, index, load(out, index) + first)
    store(out, index + LANES, load(out, index + LANES) + second)


def _by_scipy(
    indptr: Ints, indices: Ints, values: Floats, transposed: bool, vectors: Floats, out: Floats
) -> None:
    from scipy.sparse import csr_array

    matrix = csr_array(
        (values, indices, indptr), (len(indptr) - 1, len(out if transposed else vectors))
    )
    out += (matrix.T if transposed else matrix) @ vectors


@kernel(writes="out", plain=_by_scipy)
def add_sparse_product(
    indptr: Ints, indices: Ints, values: Floats, transposed: bool, vectors: Floats, out: Floats
) -> None:
    """out += X vectors, or X' vectors, for X in CSR form."""
    _add_sparse_product(indptr, indices, values, transposed, vectors, out)


@inner()
def _add_sparse_product(
    indptr: Ints, indices: Ints, values: Floats, transposed: bool, vectors: Floats, out: Floats
) -> None:
    count, last = out.shape[1], np.uint64(max(indptr[-1] - 1, 0))
    whole, by_column = count - count % LANES, out if transposed else vectors
    for i in range(np.uint64(len(indptr) - 1)):
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + np.uint64(1)])):
            column, value = np.uint64(np.uint32(indices[k])), values[k]
            coming = by_column[np.uint32(indices[min(k + np.uint64(8), last)])]
            source, target = vectors[i if transposed else column], out[column if transposed else i]
            for j in range(0, whole, LANES):
                prefetch(coming, j)
                store(target, j, load(target, j) + spread(value) * load(source, j))
            for j in range(whole, count):
                target[j] += value * source[j]
