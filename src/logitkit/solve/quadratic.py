"""The subproblem of proximal Newton: a quadratic with an elastic-net penalty and bounds.

Coordinate descent finds which coefficients are zero or at a bound, and is often enough (Friedman,
Hastie and Tibshirani 2010). It crawls on correlated columns, so once it has cost as much as a
Cholesky factorisation, an active-set method solves for the other coefficients exactly.
"""

import numpy as np
from scipy.linalg import lapack

from logitkit.arrays import Array, Floats
from logitkit.kernels.coordinate import sweep
from logitkit.solve.factors import barely_lifted
from logitkit.solve.objective import Terms

_MOST_ROUNDS = 50


def minimise_quadratic(
    hessian: Array, width: int, terms: Terms, theta: Floats, slope: Floats, share: float,
    floor: float,
) -> tuple[Floats, bool]:  # fmt: skip
    """The minimum of the penalty plus the quadratic that has this slope at theta, and
    whether it was reached.

    It may fall short by `floor`, or by `share` of what it gains, on the decrement's scale.
    """
    x, slope, stacked = theta.copy(), slope.copy(), np.array(terms)
    for count in range(_MOST_ROUNDS):
        # A sweep costs size × active operations, and a factorisation active³ / 3 quicker ones.
        gains = np.zeros(8 + np.count_nonzero(x) ** 2 // (10 * len(x)) if share else 2)
        if sweep(hessian, width, stacked, x, slope, gains, share, floor) and share:
            return x, True
        on_face = _solve_face(hessian, terms, x, slope)
        if on_face is None and not share:
            break
        gained, before = gains.sum() + (on_face or 0.0), x.copy()
        floor = max(floor, share * gained, 1e-10 * gained)
        sweep(hessian, width, stacked, x, slope, gains[:1], 0.0, 0.0)
        # A parameter that comes in gains little alone, but may gain much with a near twin.
        held = (before == 0) | (before == terms.lower) | (before == terms.upper)
        settled = not (x != before)[held].any() or (count > 0 and gained <= floor)
        if settled and gains[0] <= floor:
            return x, True
    return x, False


def _solve_face(hessian: Array, terms: Terms, x: Floats, slope: Floats) -> float | None:
    """Move the parameters that are not at zero or a bound to their optimum, in place.

    Returns the gain, or None if their Hessian is indefinite.
    """
    lower, upper = terms.orthant(x)
    face = np.flatnonzero((lower < x) & (x < upper) & (hessian.diagonal() + terms.ridge > 0))
    if not len(face):
        return 0.0
    rows = hessian[face].astype(np.float64, copy=False)
    matrix, start = rows[:, face], x[face]
    # The lift makes a flat direction a very long step, which ends at the first zero on its way.
    matrix.flat[:: len(face) + 1] += terms.ridge[face]
    if (factor := barely_lifted(matrix)) is None:
        return None
    gradient = (slope + terms.ridge * x + terms.lasso * np.sign(x))[face]
    end = _walk(factor.upper, gradient, start, lower[face], upper[face])
    move = end - start
    change = move @ rows
    gain = -float(move @ (2 * gradient + change[face] + terms.ridge[face] * move))
    if not gain > 0:
        return 0.0
    x[face] = end
    slope += change
    return gain


def _walk(factor: Floats, gradient: Floats, x: Floats, lower: Floats, upper: Floats) -> Floats:
    """Take the Newton step, turning it to hold each parameter that meets a bound on the way."""
    step = -lapack.dpotrs(factor, gradient)[0]
    x, held = x.copy(), np.zeros(len(x), bool)
    # Taking these rows' outer products from the inverse Hessian holds those parameters still.
    removed = np.empty((0, len(x)))
    while True:
        end: Floats = x + step
        outside = np.flatnonzero((end < lower) | (end > upper))
        if not len(outside):
            return end
        edges = np.where(step < 0, lower, upper)[outside]
        lengths = (edges - x[outside]) / step[outside]
        nearest = lengths.argmin()
        j, length = outside[nearest], lengths[nearest]
        np.clip(x + length * step, lower, upper, out=x)
        x[j], held[j] = edges[nearest], True
        column = lapack.dpotrs(factor, np.eye(1, len(x), j)[0])[0] - removed[:, j] @ removed
        if not column[j] > 0:
            return x
        step = (1 - length) * (step - column * (step[j] / column[j])) * ~held
        removed = np.vstack([removed, column / np.sqrt(column[j])])
