"""Coordinate descent straight on sparse columns, for a quadratic model that has no matrix.

It only proposes, so its copy of the columns is in float32.
"""

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels.coordinate import threshold
from logitkit.kernels.jit import kernel
from logitkit.kernels.passes import sparse_dot


@kernel(writes="counts")
def count_by_column(indices: Ints, counts: Ints) -> None:
    for k in range(len(indices)):
        counts[np.uint32(indices[k])] += 1


@kernel(writes="places rows values", strided="rows values")
def place_by_column(
    indptr: Ints, indices: Ints, entries: Floats, first_row: int, places: Ints, rows: Ints,
    values: Array,
) -> None:  # fmt: skip
    """Write each entry of a CSR matrix to its column's next place."""
    for i in range(len(indptr) - 1):
        for k in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            column = np.uint32(indices[k])
            place = np.uint64(places[column])
            rows[place], values[place] = first_row + i, entries[k]
            places[column] += 1


@kernel(writes="order x", strided="rows values")
def descend_columns(
    indptr: Ints, rows: Ints, values: Array, curvature: Floats, slope: Floats, terms: Floats,
    profiled: bool, order: Ints, x: Floats, sweeps: int,
) -> None:  # fmt: skip
    """Move the parameters in `order`, as `coordinate.sweep` does.

    Column j of the CSC arrays is slot j + 1. If `profiled`, the intercept follows every move.
    """
    state = np.zeros((len(curvature), 2))  # side by side: each row's change in slope, and weight
    changes, total_weight = state[:, 0], 1e-300
    for i in range(len(curvature)):
        state[i, 1] = curvature[i]
        total_weight += curvature[i]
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
            low, high = np.uint64(indptr[j - 1]), np.uint64(indptr[j])
            gradient, total, square = slope[j] + terms[0, j] * x[j], sums[j], squares[j]
            if sweep == 0:
                for k in range(low, high):
                    value, i = np.float64(values[k]), rows[k]
                    gradient += value * state[i, 0]
                    total += value * state[i, 1]
                    square += value * value * state[i, 1]
                sums[j], squares[j] = total, square
            else:
                gradient += sparse_dot(rows, values, low, high, changes)
            mean = total / total_weight if profiled else 0.0
            own = max(square - mean * total, 1e-14 * square, 1e-200) + terms[0, j]
            gradient -= mean * constant
            best = threshold(own, x[j], gradient, terms[1, j], terms[2, j], terms[3, j])
            change, x[j] = best - x[j], best
            if change != 0:
                constant += total * change
                for k in range(low, high):
                    state[rows[k], 0] += change * values[k] * state[rows[k], 1]
            if change == 0 and best == 0:  # leave it out of the other sweeps
                active -= 1
                order[place], order[active] = order[active], j
            else:
                place += 1
    if profiled:
        x[0] -= constant / total_weight
