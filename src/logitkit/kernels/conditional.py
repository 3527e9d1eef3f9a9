"""The exact likelihood of matched sets, given each one's number of events.

Take a set's rows as independent trials with the log odds z + t. Whatever t is, the conditional
likelihood is their joint probability over P(S = m), S being their total. With t chosen so that m
is S's mean, nothing overflows, and a few points of S's characteristic function give P(S = m) and
its derivatives exactly. So the work is linear in the rows, even with thousands in a set.
"""

import cmath
import math

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.link import binary_terms, exp_of_negative, total

#: No set needs more points of the characteristic function.
MOST_POINTS = 38


@kernel(writes="chances curvature")
def conditional_terms(
    z: Floats, y: Floats, starts: Ints, chances: Floats, curvature: Floats
) -> float:
    """The loss of the sets that begin at `starts`, and each row's chance of being an event.

    The Hessian is X' diag(c[0]) X, less the Gram matrix of the sets' sums of X weighted by c[1],
    plus that of c[2], less that of c[3] and so on. `curvature` is c, zeroed, or has no rows.
    """
    scratch, loss = np.empty((6, len(z))), 0.0
    for i in range(len(z)):
        scratch[0, i] = 1.0
    points = np.empty((2, MOST_POINTS), np.complex128)
    for s in range(len(starts) - 1):
        first, last = starts[s], starts[s + 1]
        own, outcomes, chance = z[first:last], y[first:last], chances[first:last]
        events = round(total(outcomes))
        if events == 1:
            loss += _one_event(own, outcomes, chance)
            for row in range(min(len(curvature), 2)):
                for i in range(last - first):
                    curvature[row, first + i] = chance[i]
        else:
            loss += _centre_on(events, own, outcomes, scratch)
            p = scratch[3, : last - first]
            count, mass = _characteristic(p, events, points)
            loss += math.log(mass)
            _conditional_moments(p, points, count, chance, curvature, first)
    return loss


@inner()
def _one_event(z: Floats, y: Floats, chance: Floats) -> float:
    """The softmax."""
    top, own = z[0], 0.0
    for i in range(len(z)):
        top, own = max(top, z[i]), own + y[i] * z[i]
    for i in range(len(z)):
        chance[i] = exp_of_negative(z[i] - top)
    mass = total(chance)
    for i in range(len(z)):
        chance[i] /= mass
    return float(top - own + math.log(mass))


@inner()
def _centre_on(events: int, z: Floats, y: Floats, scratch: Floats) -> float:
    """Find t by Newton's method within a bracket. Return the trials' loss, and leave p in row 3."""
    n = len(z)
    ones, shifted, losses, p, slopes = (
        scratch[0],
        scratch[1, :n],
        scratch[2],
        scratch[3],
        scratch[4],
    )
    even, low, high = math.log(events / (n - events)), math.inf, -math.inf
    for i in range(n):
        low, high = min(low, even - z[i]), max(high, even - z[i])
    t = even - total(z) / n
    for _ in range(200):
        for i in range(n):
            shifted[i] = z[i] + t
        binary_terms(shifted, y, ones, losses, p, slopes)
        excess, variance = total(p[:n]), total(slopes[:n])
        if not abs(excess) > 0.3 + 0.3 * math.sqrt(variance):
            break
        low, high = (low, t) if excess > 0 else (t, high)
        t -= excess / max(variance, 1e-300)
        if not low < t < high:
            t = (low + high) / 2
    for i in range(n):
        p[i] += y[i]
    return total(losses[:n])


@inner()
def _characteristic(p: Floats, events: int, points: Array) -> tuple[int, float]:
    """Fill in points of the unit circle and their shares of P(S = m). Return how many, and P.

    A rule of N points adds P(S = m ± N) and so on, which are zero or, by Bernstein, below 1e-17.
    An odd N keeps clear of -1, at which a row's factor could be zero.
    """
    variance = 0.0
    for i in range(len(p)):
        variance += p[i] * (1 - p[i])
    rule = min(max(events, len(p) - events) + 1, int(9 * math.sqrt(variance)) + 30) | 1
    count, mass = 0, 0.0
    while 2 * count < rule:
        angle = 2 * math.pi * count / rule
        turn = complex(math.cos(angle), math.sin(angle))
        if variance * (1 - turn.real) > 44:  # the function is below exp(-44) from here on
            break
        value = complex(math.cos(angle * events), -math.sin(angle * events))
        for i in range(len(p)):
            value *= complex(1 + p[i] * (turn.real - 1), p[i] * turn.imag)
        points[0, count], points[1, count] = turn, value * (2 if count else 1)  # and its mirror
        mass += points[1, count].real
        count += 1
    for k in range(count):
        points[1, k] *= 1 / mass
    return count, mass / rule


@inner(inline=True)
def _tilted(p: float, turn: complex) -> complex:
    """p e / (1 - p + p e): what a row's probability is at the point e."""
    real, imaginary = 1 + p * (turn.real - 1), p * turn.imag
    scale = p / (real * real + imaginary * imaginary)
    return turn * complex(real * scale, -imaginary * scale)


@inner()
def _conditional_moments(
    p: Floats, points: Array, count: int, chance: Floats, curvature: Floats, first: int
) -> None:
    """The rows are independent at each point, so a moment is the points' weighted sum."""
    for i in range(len(p)):
        chance[i] = 0.0
    for k in range(count):
        for i in range(len(p)):
            chance[i] += (points[1, k] * _tilted(p[i], points[0, k])).real
    for k in range(count if len(curvature) else 0):
        share, root = points[1, k], cmath.sqrt(points[1, k])
        for i in range(len(p)):
            tilted = _tilted(p[i], points[0, k])
            deviation = root * (tilted - chance[i])
            curvature[0, first + i] += (share * tilted * (1 - tilted)).real
            curvature[2 + 2 * k, first + i] = deviation.real
            curvature[3 + 2 * k, first + i] = deviation.imag
