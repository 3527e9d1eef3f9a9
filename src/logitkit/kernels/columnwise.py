"""Coordinate descent straight on sparse columns, for a quadratic model that has no matrix."""

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.coordinate import threshold
from logitkit.kernels.jit import kernel


@kernel(writes="order x")
def descend_columns(
    indptr: Ints, rows: Ints, values: Floats, curvature: Floats, slope: Floats, terms: Floats,
    profiled: bool, order: Ints, x: Floats, sweeps: int,
) -> None:  # fmt: skip
    """Move the parameters in `order`, as `coordinate.sweep` does.

    Column j of the CSC arrays is slot j + 1. If `profiled`, the intercept follows every move.
    """
    state = np.zeros((len(curvature), 2))  # side by side: each row's change in slope, and weight
    state[:, 1] = curvature
    total_weight = max(curvature.sum(), 1e-300)
    sums, squares = np.zeros(len(x)), np.zeros(len(x))
    constant, draw, active = slope[0], 1, len(order)
    for sweep in range(sweeps):
        place = 0
        while place < active:
            # A fixed order is slow when all the columns correlate, as counts do through length.
            draw = draw * 48271 % 2147483647
            other = place + (draw * (active - place) >> 31)
            j = order[other]
            order[other], order[place] = order[place], j
            entries = range(np.uint64(indptr[j - 1]), np.uint64(indptr[j]))
            gradient, total, square = slope[j] + terms[0, j] * x[j], sums[j], squares[j]
            if sweep == 0:
                for k in entries:
                    i = np.uint32(rows[k])
                    gradient += values[k] * state[i, 0]
                    total += values[k] * state[i, 1]
                    square += values[k] * values[k] * state[i, 1]
                sums[j], squares[j] = total, square
            else:
                for k in entries:
                    gradient += values[k] * state[np.uint32(rows[k]), 0]
            mean = total / total_weight if profiled else 0.0
            own = max(square - mean * total, 1e-14 * square, 1e-200) + terms[0, j]
            gradient -= mean * constant
            best = threshold(own, x[j], gradient, terms[1, j], terms[2, j], terms[3, j])
            change, x[j] = best - x[j], best
            if change != 0:
                constant += total * change
                for k in entries:
                    i = np.uint32(rows[k])
                    state[i, 0] += change * values[k] * state[i, 1]
            if change == 0 and best == 0:  # leave it out of the other sweeps
                active -= 1
                order[place], order[active] = order[active], j
            else:
                place += 1
    if profiled:
        x[0] -= constant / total_weight
