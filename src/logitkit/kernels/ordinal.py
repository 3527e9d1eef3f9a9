"""The proportional-odds loss of rows.

A row's probability is g(upper cut - z) - g(lower cut - z), which is also the product of three
factors: g(z - lower cut), g(upper cut - z) and 1 - exp(-gap between the cuts). So its loss is two
binary losses and a term of its class alone, and no digits are lost to a subtraction.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.jit import kernel
from logitkit.kernels.link import binary_terms, total

_TILE = 256


@kernel(writes="rows by_cut")
def ordinal_terms(
    lower: Floats, upper: Floats, y: Floats, weight: Floats, cuts: Floats, gaps: Floats,
    rows: Floats, by_cut: Floats,
) -> float:  # fmt: skip
    """The loss of rows whose predictors at their two cuts are `lower` and `upper`.

    Class k lies between cuts k and k + 1, and `gaps` has its own term's loss, slope and curvature.
    `rows` gets, for each row, the slopes by its two predictors, their curvatures, the slope by its
    gap, and that curvature. The gradient by each cut is added to `by_cut`.
    """
    z, losses, loss = np.empty((2, _TILE)), np.empty((2, _TILE)), 0.0
    ones, zeros = np.ones(_TILE), np.zeros(_TILE)
    for start in range(0, len(y), _TILE):
        stop = min(start + _TILE, len(y))
        size, w, classes = stop - start, weight[start:stop], y[start:stop]
        below, above = rows[0, start:stop], rows[1, start:stop]
        for i in range(size):
            k = int(classes[i])
            z[0, i], z[1, i] = lower[start + i] - cuts[k], upper[start + i] - cuts[k + 1]
        binary_terms(z[0, :size], ones, w, losses[0], below, rows[2, start:stop])
        binary_terms(z[1, :size], zeros, w, losses[1], above, rows[3, start:stop])
        loss += total(losses[0, :size]) + total(losses[1, :size])
        for i in range(size):
            k, slope, curvature = int(classes[i]), 0.0, 0.0
            # An end class has no gap, nor has a row that one of its cuts predicts perfectly.
            if w[i] > 0 and z[0, i] < 1e29 and z[1, i] > -1e29:
                loss += w[i] * gaps[0, k]
                slope, curvature = w[i] * gaps[1, k], w[i] * gaps[2, k]
            rows[4, start + i], rows[5, start + i] = slope, curvature
            by_cut[k] -= below[i] + slope
            by_cut[k + 1] -= above[i] - slope
    return loss
