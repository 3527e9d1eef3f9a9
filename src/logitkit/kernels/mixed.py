"""Loops for mixed models other than quadrature: sorting, Schur complements and normal averages."""

import math

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.link import both_probabilities, exp_of_negative

#: The normal density beyond this many SDs is left out of an average.
_REACH = 7.5
#: The trapezoid rule's step, in log odds or in SDs, whichever is finer. It leaves ten digits.
_STEP = 0.6


@kernel(writes="next_place places")
def place_by_group(groups: Ints, next_place: Ints, places: Ints) -> None:
    """A counting sort: where each row goes, given where each group's rows begin."""
    for i in range(len(groups)):
        places[i] = next_place[groups[i]]
        next_place[groups[i]] += 1


@inner(inline=True)
def _place(keys: Ints, key: int) -> int:
    """Where an entry of a matrix is stored: among sorted keys or, with none, at its own key."""
    if not len(keys):
        return key
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@kernel(writes="lower")
def subtract_gram(
    starts: Ints, columns: Ints, values: Floats, size: int, keys: Ints, lower: Floats
) -> None:
    """lower -= V'V for a CSR matrix V. The key of the entry (i, j) is i * size + j, for j <= i."""
    for row in range(len(starts) - 1):
        for a in range(starts[row], starts[row + 1]):
            first, value = columns[a] * size, values[a]
            for b in range(starts[row], a + 1):
                lower[_place(keys, first + columns[b])] -= value * values[b]


@kernel(writes="out")
def times_symmetric(
    starts: Ints, columns: Ints, values: Floats, size: int, keys: Ints, lower: Floats, out: Floats
) -> None:
    """The entries of V S where V has one, for the symmetric S with this lower triangle."""
    for row in range(len(starts) - 1):
        for a in range(starts[row], starts[row + 1]):
            first, value = columns[a] * size, values[a]
            total = lower[_place(keys, first + columns[a])] * value
            for b in range(starts[row], a):
                entry = lower[_place(keys, first + columns[b])]
                total += entry * values[b]
                out[b] += entry * value
            out[a] = total


@kernel(writes="out")
def selected_inverse(
    starts: Ints, rows: Ints, unit_lower: Floats, pivots: Floats, out: Floats
) -> None:
    """The inverse of L D L' where the CSC matrix L has entries (Takahashi and others 1973).

    `out` starts at zero. Each column's first entry is on the diagonal.
    """
    for j in range(len(pivots) - 1, -1, -1):
        for b in range(starts[j] + 1, starts[j + 1]):
            at = starts[rows[b]]
            out[b] -= out[at] * unit_lower[b]
            for a in range(b + 1, starts[j + 1]):
                while rows[at] < rows[a]:
                    at += 1
                out[a] -= out[at] * unit_lower[b]
                out[b] -= out[at] * unit_lower[a]
        total = 1.0 / pivots[j]
        for a in range(starts[j] + 1, starts[j + 1]):
            total -= unit_lower[a] * out[a]
        out[starts[j]] = total


@inner(sums=True)
def _normal_average(mean: float, sd: float) -> tuple[float, float, float, float, float]:
    """For a mean that is not positive."""
    step = _STEP / max(sd, 1.0)
    # A rare event's probability comes from the upper tail.
    count = int((2 * _REACH + min(sd, -mean / max(sd, 1.0))) / step) + 1
    total, value, first, second, third, fourth = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for k in range(count):
        u = k * step - _REACH
        density = exp_of_negative(-u * u / 2)
        q, p = both_probabilities(mean + sd * u)
        slope = density * p * q
        total += density
        value += density * p
        first += slope
        second += slope * (q - p)
        third += slope * (1 - 6 * p * q)
        fourth += slope * (q - p) * (1 - 12 * p * q)
    return value / total, first / total, second / total, third / total, fourth / total


@kernel(writes="out")
def normal_averages(means: Floats, variances: Floats, out: Floats) -> None:
    """The sigmoid and its first four derivatives, averaged over normal log odds.

    The first row gets the probability of the less likely outcome, which keeps its digits.
    """
    for i in range(len(means)):
        if not (np.isfinite(means[i]) and variances[i] < 1e8):
            out[:, i] = np.nan
            continue
        value, first, second, third, fourth = _normal_average(
            -abs(means[i]), math.sqrt(variances[i])
        )
        sign = -1.0 if means[i] > 0 else 1.0
        out[0, i], out[1, i], out[2, i] = value, first, sign * second
        out[3, i], out[4, i] = third, sign * fourth
