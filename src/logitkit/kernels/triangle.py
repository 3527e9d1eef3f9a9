"""Taking a parameter out of a Cholesky factor, which LAPACK has no routine for."""

import math

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.jit import kernel


@kernel(writes="packed")
def drop_row(packed: Floats, size: int, dropped: int) -> None:
    """Remove a row of a lower triangle stored row after row, keeping the others' products.

    Each later row is then one too long, and Givens rotations fold its spare entry into the rest.
    """
    cosines, sines = np.empty(size), np.empty(size)
    for row in range(dropped + 1, size):
        old, new = packed[row * (row + 1) // 2 :], packed[row * (row - 1) // 2 :]
        for j in range(dropped):
            new[j] = old[j]
        spare = old[dropped]
        for j in range(dropped + 1, row):
            entry = old[j]
            new[j - 1] = cosines[j] * spare + sines[j] * entry
            spare = cosines[j] * entry - sines[j] * spare
        length = math.sqrt(spare * spare + old[row] * old[row])
        cosines[row], sines[row], new[row - 1] = spare / length, old[row] / length, length
