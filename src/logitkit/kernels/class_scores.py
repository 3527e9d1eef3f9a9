"""The scores of dense rows for many classes at once."""

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.kernels.budget import BY_ARRAYS
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.machine import LANES, load, spread, store

#: The classes come in groups of this many.
GROUP = 2 * LANES


def _by_einsum(dense: Array, slopes: Floats, out: Floats) -> None:
    np.einsum("ij,jk->ik", np.ascontiguousarray(dense, np.float64), slopes, out=out)


@kernel(writes="out", strided="dense", plain=_by_einsum, cost=5 * BY_ARRAYS)
def class_scores(dense: Array, slopes: Floats, out: Floats) -> None:
    """out = dense @ slopes. Equal rows get equal bits, which they would not from BLAS."""
    for k in range(0, slopes.shape[1], GROUP):
        for i in range(0, len(dense), 4):
            _score_four_rows(dense, slopes, i, k, out)


@inner(inline=True)
def _score_four_rows(dense: Array, slopes: Floats, first: int, k: int, out: Floats) -> None:
    """A short last group repeats a row, so that all take one path."""
    last = len(dense) - 1
    i0, i1 = np.uint64(first), np.uint64(min(first + 1, last))
    i2, i3 = np.uint64(min(first + 2, last)), np.uint64(min(first + 3, last))
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = spread(0.0)
    for j in range(np.uint64(len(slopes))):
        a, b = load(slopes[j], k), load(slopes[j], k + LANES)
        x0, x1 = spread(np.float64(dense[i0, j])), spread(np.float64(dense[i1, j]))
        x2, x3 = spread(np.float64(dense[i2, j])), spread(np.float64(dense[i3, j]))
        a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
        b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
    _store_pair(out[i0], k, a0, b0)
    _store_pair(out[i1], k, a1, b1)
    _store_pair(out[i2], k, a2, b2)
    _store_pair(out[i3], k, a3, b3)


@inner(inline=True)
def _store_pair(out: Floats, index: int, first: Floats, second: Floats) -> None:
    store(out, index, first)
    store(out, index + LANES, second)
