"""The sigmoid, the softmax and the log loss: the only place where they are written.

Everything goes through e = exp(-|z|), which lies in [0, 1], so nothing overflows and a
probability near 0 or 1 keeps its relative precision. exp and log are polynomials, good to the
last bit or two, because the compiler vectorises those and does not vectorise the C library's.
"""

import math

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels import plain
from logitkit.kernels.budget import BY_ARRAYS
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.machine import each, power_of_two, select

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k * high is exact
_LOG2_E = 1 / math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(33, 0, -2))
#: Each loss gathered can double a product, which must not overflow.
MOST_GATHERED = 512


@inner(inline=True, plain=plain.exp_of_negative)
def exp_of_negative(x: float) -> float:
    """exp(x) for x <= 0."""
    bounded = x if x > -708.0 else -708.0
    k = np.rint(bounded * _LOG2_E)
    r = (bounded - k * _LN2_HIGH) - k * _LN2_LOW
    c, r2 = _EXP_SERIES, r * r
    odd = (((((c[0] * r2 + c[2]) * r2 + c[4]) * r2 + c[6]) * r2 + c[8]) * r2 + c[10]) * r2 + c[12]
    even = ((((c[1] * r2 + c[3]) * r2 + c[5]) * r2 + c[7]) * r2 + c[9]) * r2 + c[11]
    value: float = (1.0 + r * (odd + r * even)) * power_of_two(k)
    return value if x > -708.0 else (0.0 if x <= -708.0 else x)


@inner(inline=True, plain=np.log1p)
def _log1p(e: float) -> float:
    """log(1 + e) for e in [0, 1], as 2 atanh(e / (2 + e))."""
    s = e / (2.0 + e)
    u = s * s if s > 1e-20 else 0.0  # subnormal powers would be slow
    c, v = _ATANH_SERIES, u * u
    a = (((((c[0] * v + c[2]) * v + c[4]) * v + c[6]) * v + c[8]) * v + c[10]) * v + c[12]
    b = (((((c[1] * v + c[3]) * v + c[5]) * v + c[7]) * v + c[9]) * v + c[11]) * v + c[13]
    return s * (c[16] + u * (b * v + c[15] + u * (a * v + c[14])))


@inner(inline=True, plain=np.log1p)
def _any_log1p(x: float) -> float:
    return _log1p(x) if x <= 1.0 else math.log(1.0 + x)


@inner(inline=True)
def both_probabilities(z: float) -> tuple[float, float]:
    """1 - g(z) and g(z) = 1 / (1 + exp(-z))."""
    return _from_exp(z, exp_of_negative(-abs(z)))


@inner(inline=True)
def _from_exp(z: float, e: float) -> tuple[float, float]:
    larger = 1.0 / (1.0 + e)
    return select(z >= 0, e * larger, larger), select(z >= 0, larger, e * larger)


@inner(inline=True)
def binary_slopes(
    z: Floats, y: Floats, weight: Floats, e: Floats, residual: Floats, curvature: Floats
) -> None:
    """Each row's e, and the first two derivatives of its weighted log loss at the score z."""
    # Short loops overlap their work better than one long chain does.
    for i in each(len(z)):
        e[i] = exp_of_negative(-abs(z[i]))
    for i in each(len(z)):
        q, p = _from_exp(z[i], e[i])
        residual[i] = weight[i] * ((1.0 - y[i]) * p - y[i] * q)
        curvature[i] = weight[i] * p * q


@inner(inline=True)
def _linear_part(z: float, y: float) -> float:
    """The log loss less log(1 + e)."""
    slope: float = select(z > 0, 1.0 - y, -y)
    return slope * z


@inner(inline=True)
def to_losses(z: Floats, y: Floats, weight: Floats, e: Floats) -> None:
    """Turn each row's e into its weighted log loss."""
    for i in each(len(z)):
        e[i] = weight[i] * (_linear_part(z[i], y[i]) + _log1p(e[i]))


@inner()
def binary_terms(
    z: Floats, y: Floats, weight: Floats, loss: Floats, residual: Floats, curvature: Floats
) -> None:
    """Each row's weighted log loss, and its first and second derivatives."""
    binary_slopes(z, y, weight, loss, residual, curvature)
    to_losses(z, y, weight, loss)


@inner(inline=True)
def gather_losses(z: Floats, y: Floats, e: Floats, linear: Floats, growth: Floats) -> None:
    """Add unweighted losses without a logarithm, since a sum of logs is the log of a product.

    `growth` is the product of the 1 + e, less 1 so that it keeps the digits of a tiny loss.
    """
    for i in each(len(z)):
        linear[i] += _linear_part(z[i], y[i])
        growth[i] += e[i] + e[i] * growth[i]


@inner(inline=True)
def gathered_loss(linear: Floats, growth: Floats) -> float:
    """The sum of what has been gathered, which starts again from nothing."""
    for i in each(len(linear)):
        growth[i] = linear[i] + np.log1p(growth[i])
    loss = total(growth)
    for i in each(len(linear)):
        linear[i] = growth[i] = 0.0
    return loss


@inner(sums=True, plain=np.sum)
def total(values: Floats) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@kernel(writes="out", cost=4 * BY_ARRAYS)
def row_terms(z: Floats, y: Floats, weight: Floats, out: Floats) -> None:
    """`binary_terms`, into the three rows of `out`."""
    binary_terms(z, y, weight, out[0], out[1], out[2])


@kernel(writes="out", cost=4 * BY_ARRAYS)
def sigmoid(z: Floats, out: Floats) -> None:
    for i in each(len(z)):
        out[i] = both_probabilities(z[i])[1]


@inner(inline=True, plain=lambda z, y, i: np.take_along_axis(z, y[None].astype(int), 0)[0])
def _of_own_class(z: Floats, y: Floats, i: int) -> float:
    return float(z[int(y[i]), i])


@kernel(writes="z residual", cost=4 * BY_ARRAYS)
def softmax(z: Floats, y: Floats, weight: Floats, residual: Floats) -> float:
    """Turn scores (classes by rows) into probabilities in place.

    Given outcomes, also write the weighted residuals and return the summed log loss.
    """
    classes, n = z.shape
    top, rest, losses = np.empty(n), np.empty(n), np.empty(len(y))
    for i in each(n):
        top[i], rest[i] = z[0, i], 0.0
    for k in range(1, classes):
        for i in each(n):
            top[i] = select(z[k, i] > top[i], z[k, i], top[i])
    for i in each(len(y)):
        losses[i] = top[i] - _of_own_class(z, y, i)
    for k in range(classes):
        for i in each(n):
            z[k, i] = exp_of_negative(z[k, i] - top[i])
        if len(y):
            for i in each(n):
                rest[i] += select(y[i] == k, 0.0, z[k, i])
        else:
            for i in each(n):
                rest[i] += z[k, i]
    # Summing the other classes apart keeps 1 - p accurate when the observed one is near 1.
    for i in each(n):
        own = _of_own_class(z, y, i) if len(y) else 0.0
        top[i] = 1.0 / (rest[i] + own)
        if len(y):
            losses[i] = weight[i] * (losses[i] + _any_log1p(rest[i] + (own - 1.0)))
    for k in range(classes):
        for i in each(n):
            z[k, i] *= top[i]
        for i in each(len(y)):
            residual[k, i] = weight[i] * select(y[i] == k, -rest[i] * top[i], z[k, i])
    return total(losses)
