"""Coordinate descent straight on sparse columns, for a quadratic model that has no matrix."""

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.coordinate import threshold
from logitkit.kernels.jit import kernel


@kernel(writes="order x")
def descend_columns(
    indptr: Ints, rows: Ints, values: Floats, curvature: Floats, slope: Floats, terms: Floats,
    profiled: bool, order: Ints, x: Floats, share: float, floor: float, most_sweeps: int,
) -> bool:  # fmt: skip
    """Move the parameters in `order`, as `coordinate.sweep` does; True if little is left to gain.

    Column j of the CSC arrays is slot j + 1. If `profiled`, the intercept follows every move.
    """
    state = np.zeros((len(curvature), 2))  # side by side: each row's change in slope, and weight
    state[:, 1] = curvature
    total_weight = max(curvature.sum(), 1e-300)
    sums, squares = np.zeros(len(x)), np.zeros(len(x))
    for j in order:
        for k in range(np.uint64(indptr[j - 1]), np.uint64(indptr[j])):
            weighted = curvature[np.uint32(rows[k])] * values[k]
            sums[j] += weighted
            squares[j] += weighted * values[k]
    constant, total, previous, draw, done = slope[0], 0.0, np.inf, 1, False
    active = len(order)
    for _ in range(most_sweeps):
        gain, place, whole = 0.0, 0, active == len(order)
        while place < active:
            # A fixed order is slow when all the columns correlate, as counts do through length.
            draw = draw * 48271 % 2147483647
            other = place + (draw * (active - place) >> 31)
            j = order[other]
            order[other], order[place] = order[place], j
            entries = range(np.uint64(indptr[j - 1]), np.uint64(indptr[j]))
            mean = sums[j] / total_weight if profiled else 0.0
            gradient = slope[j] - mean * constant + terms[0, j] * x[j]
            for k in entries:
                gradient += values[k] * state[np.uint32(rows[k]), 0]
            own = max(squares[j] - mean * sums[j], 1e-14 * squares[j], 1e-200) + terms[0, j]
            best = threshold(own, x[j], gradient, terms[1, j], terms[2, j], terms[3, j])
            change, x[j] = best - x[j], best
            if change != 0:
                gain += own * change * change
                constant += sums[j] * change
                for k in entries:
                    i = np.uint32(rows[k])
                    state[i, 0] += change * values[k] * state[i, 1]
            if change == 0 and best == 0:  # leave it out until the others have settled
                active -= 1
                order[place], order[active] = order[active], j
            else:
                place += 1
        total += gain
        rate = min(max(gain / previous, 0.7), 0.99)
        settled, previous = gain * rate / (1 - rate) <= max(share * total, floor), max(gain, 1e-300)
        if settled and whole:
            done = True
            break
        active = len(order) if settled else active
    if profiled:
        x[0] -= constant / total_weight
    return done
