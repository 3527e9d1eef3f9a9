"""X' times several vectors in one read of X. BLAS would first copy X, which doubles the time."""

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.kernels import plain
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.machine import LANES, contiguous, load, prefetch, spread, store

#: The vectors come in groups of this many: with two sets of lanes each, they fill the registers.
GROUP = 6


@kernel(writes="out", strided="dense", plain=plain.add_transposed)
def add_transposed(dense: Array, centre: Floats, vectors: Floats, out: Floats) -> None:
    """out[:, 1:] += vectors' (dense - centre), for `dense` stored by rows."""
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
