"""Loops for mixed models other than quadrature: sorting, Schur complements and normal averages."""

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.link import both_probabilities, exp_of_negative
from logitkit.kernels.machine import each, select

#: The normal density beyond this many SDs is left out of an average.
_REACH = 7.5
#: The trapezoid rule's step, in log odds or in SDs, whichever is finer. It leaves ten digits.
_STEP = 0.6
#: A larger variance would take too many steps, and its averages are NaN.
_MOST_VARIANCE = 1e8
#: Rows that are averaged side by side, which lets the loop over them be vectorised.
_TILE = 256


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


@inner()
def _sums_over_nodes(means: Floats, variances: Floats, work: Floats) -> None:
    """Into the first six rows of `work`: the nodes' weights, and what `normal_averages` gives."""
    count, most_nodes = len(means), 0.0
    total, value, first, second, third, fourth = (
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
    )
    centre, sd, step, last = work[6], work[7], work[8], work[9]
    for i in each(count):
        usable = (np.abs(means[i]) < np.inf) & (variances[i] < _MOST_VARIANCE)
        centre[i] = select(usable, -np.abs(means[i]), np.nan)
        sd[i] = np.sqrt(select(usable, variances[i], 0.0))
        step[i] = _STEP / np.maximum(sd[i], 1.0)
        # A rare event's probability comes from the upper tail.
        last[i] = _REACH + np.fmin(sd[i], -centre[i] / np.maximum(sd[i], 1.0))
        total[i] = value[i] = first[i] = second[i] = third[i] = fourth[i] = 0.0
    for i in range(count):
        most_nodes = max(most_nodes, (_REACH + last[i]) / step[i])
    for k in range(int(most_nodes) + 2):
        for i in each(count):
            u = k * step[i] - _REACH
            density = select(u <= last[i], exp_of_negative(-u * u / 2), 0.0)
            q, p = both_probabilities(centre[i] + sd[i] * u)
            slope = density * p * q
            total[i] += density
            value[i] += density * p
            first[i] += slope
            second[i] += slope * (q - p)
            third[i] += slope * (1 - 6 * p * q)
            fourth[i] += slope * (q - p) * (1 - 12 * p * q)


@kernel(writes="out")
def normal_averages(means: Floats, variances: Floats, out: Floats) -> None:
    """The sigmoid and its first four derivatives, averaged over normal log odds.

    The first row gets the probability of the less likely outcome, which keeps its digits.
    """
    work = np.empty((10, _TILE))
    for start in range(0, len(means), _TILE):
        own = means[start : start + _TILE]
        _sums_over_nodes(own, variances[start : start + _TILE], work)
        for order in range(5):
            averages, sums, total = out[order, start:], work[1 + order], work[0]
            # The sums are at the negative of a positive mean, which turns the even derivatives.
            turned = -1.0 if order in (2, 4) else 1.0
            for i in each(len(own)):
                averages[i] = select(own[i] > 0, turned, 1.0) * sums[i] / total[i]
