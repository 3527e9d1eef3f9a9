"""Coordinate descent on a quadratic with an elastic-net penalty and bounds, and column copying."""

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels import plain
from logitkit.kernels.jit import inner, kernel
from logitkit.kernels.passes import by_rows


@inner(inline=True)
def _add_multiple(row: Array, factor: float, out: Floats) -> None:
    for i in range(len(out)):
        out[i] += factor * row[i]


@inner(inline=True)
def threshold(
    curvature: float, x: float, gradient: float, lasso: float, lower: float, upper: float
) -> float:
    """One coefficient's optimum, the others being fixed."""
    excess = max(abs(curvature * x - gradient) - lasso, 0.0) / curvature
    return min(max(excess if curvature * x > gradient else -excess, lower), upper)


@inner()
def _sweep_equation(
    hessian: Array, first: int, stop: int, profiled: bool, terms: Floats, x: Floats, slope: Floats,
    negligible: float,
) -> float:  # fmt: skip
    """Minimise over each coefficient in turn, and return twice the fall in the objective.

    If `profiled`, each coefficient is minimised jointly with the intercept, which is the same as
    centring its column. Those moves do not depend on the intercept, so it moves once, last.
    """
    ridge, lasso, lower, upper = terms[0], terms[1], terms[2], terms[3]
    constant, gain = hessian[first], 0.0
    profiled = profiled and constant[first] > 0
    reciprocal = 1.0 / constant[first] if profiled else 0.0
    for j in range(first + int(profiled), stop):
        mean = float(constant[j]) * reciprocal
        gradient = slope[j] - mean * slope[first] + ridge[j] * x[j]
        if x[j] == 0 and abs(gradient) <= lasso[j] * (1 + 1e-11):  # a tie stays at exactly zero
            continue
        own = hessian[j, j]
        curvature = max(own - mean * constant[j], 1e-14 * own, 1e-200) + ridge[j]
        best = threshold(curvature, x[j], gradient, lasso[j], lower[j], upper[j])
        change = best - x[j]
        gain += curvature * change * change
        stays_inside = x[j] * best > 0 and lower[j] < min(x[j], best) and max(x[j], best) < upper[j]
        if change != 0 and not (stays_inside and curvature * change * change < negligible):
            x[j] = best
            _add_multiple(hessian[j], change, slope)
    if profiled:
        change = -slope[first] * reciprocal
        x[first] += change
        gain += constant[first] * change * change
        _add_multiple(constant, change, slope)
    return gain


@kernel(writes="x slope gains")
def sweep(
    hessian: Array, width: int, terms: Floats, x: Floats, slope: Floats, gains: Floats,
    share: float, floor: float,
) -> int:  # fmt: skip
    """Sweep over x, writing each sweep's gain, until what is left looks small enough.

    `slope` is the quadratic's gradient at x, and `terms` has the rows ridge, lasso, lower and
    upper. Small enough is `floor`, or `share` of the total gained. Returns the number of sweeps
    made, or 0 if there was no room in `gains` for enough of them.
    """
    total, negligible = 0.0, 0.01 * floor / len(x)  # a move that is not worth reading a row for
    for count in range(len(gains)):
        gain = 0.0
        for first in range(0, len(x), width):
            free = terms[2, first] == -np.inf and terms[3, first] == np.inf
            profiled = free and terms[0, first] == 0 and terms[1, first] == 0
            stop = min(first + width, len(x))  # parameters of no column may follow the equations
            gain += _sweep_equation(hessian, first, stop, profiled, terms, x, slope, negligible)
        gains[count] = gain
        total += gain
        if gain == 0:
            return count + 1
        # Gains fall about geometrically, but the first few fall faster than the rest.
        rate = min(gain / gains[count - 1], 0.999) if count > 1 else 0.999
        if count and 2 * gain * max(rate, 0.5) / (1 - rate) <= max(share * total, floor):
            return count + 1
    return 0


@kernel(writes="out", strided="dense out", plain=plain.gather_columns)
def gather_columns(dense: Array, columns: Ints, out: Array) -> None:
    """out = dense[:, columns], reading along whichever axis is contiguous."""
    if by_rows(dense):
        for i in range(len(dense)):
            for j in range(len(columns)):
                out[i, j] = dense[i, np.uint64(columns[j])]
    else:
        for j in range(len(columns)):
            for i in range(len(dense)):
                out[i, j] = dense[i, np.uint64(columns[j])]
