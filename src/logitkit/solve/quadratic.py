"""The subproblem of proximal Newton: a quadratic with an elastic-net penalty and bounds.

Coordinate descent finds which coefficients are zero or at a bound, and is often enough (Friedman,
Hastie and Tibshirani 2010). It crawls on correlated columns, so once it has cost as much as a
Cholesky factorisation, an active-set method solves for the other coefficients exactly.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from logitkit.arrays import Array, Floats
from logitkit.kernels.coordinate import sweep
from logitkit.solve.objective import Objective

_MOST_ROUNDS = 50


class Terms(NamedTuple):
    """An objective's penalties and bounds, for every parameter."""

    ridge: Floats
    lasso: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, objective: Objective, theta: Floats) -> "Terms":
        """Parameters that are not free are bounded to their values in `theta`."""
        zeros, far = np.zeros(objective.size), np.full(objective.size, np.inf)
        lower, upper = objective.bounds or (-far, far)
        if (free := objective.free) is not None:
            lower, upper = np.where(free, lower, theta), np.where(free, upper, theta)
        ridge, lasso = objective.ridge, objective.lasso
        return cls(
            zeros if ridge is None else ridge, zeros if lasso is None else lasso, lower, upper
        )

    def orthant(self, signs: Floats) -> tuple[Floats, Floats]:
        """The bounds within which the lasso's coefficients keep these signs."""
        kinked = self.lasso > 0
        lower = np.where(kinked & (signs >= 0), np.maximum(self.lower, 0.0), self.lower)
        return lower, np.where(kinked & (signs <= 0), np.minimum(self.upper, 0.0), self.upper)

    def shifted(self, theta: Floats, classes: int) -> Floats:
        """Subtract from all the classes' coefficients of a column what least penalises them.

        The loss does not change, so steps scaled by its curvature are slow to find this. The
        amount is a median (Li and Osher 2009), if the classes are penalised alike.
        """
        by_class = theta.reshape(classes, -1).copy()
        used = np.flatnonzero(by_class.any(axis=0) & (self.lasso[: by_class.shape[1]] > 0))
        ridge, lasso, lower, upper = (values.reshape(classes, -1)[:, used] for values in self)
        alike = (ridge == ridge[0]) & (lasso == lasso[0]) & np.isinf(lower) & np.isinf(upper)
        keep = alike.all(axis=0)
        values, ridge, lasso = by_class[:, used[keep]], ridge[0, keep], lasso[0, keep]
        reach = lasso / np.maximum(ridge, 1e-100 * lasso)
        marks = np.outer(np.arange(-classes, classes + 1, 2) / classes, reach)
        marks += values.mean(axis=0) * (ridge > 0)
        by_class[:, used[keep]] -= np.sort(np.vstack([values, marks]), axis=0)[classes]
        return by_class.ravel()

    def pull(self, gradient: Floats, theta: Floats) -> Floats:
        """How hard the gradient pulls each parameter away from its value, net of the lasso."""
        up = -gradient - np.where(theta < 0, -self.lasso, self.lasso)
        down = gradient + np.where(theta > 0, self.lasso, -self.lasso)
        return np.maximum(up * (theta < self.upper), down * (theta > self.lower)).clip(0)


def minimise_quadratic(
    hessian: Array, width: int, terms: Terms, theta: Floats, slope: Floats, share: float,
    floor: float,
) -> Floats:  # fmt: skip
    """The minimum of the penalty plus the quadratic that has this slope at theta.

    It may fall short by `floor`, or by `share` of what it gains, on the decrement's scale.
    """
    x, slope, stacked = theta.copy(), slope.copy(), np.array(terms)
    for _ in range(_MOST_ROUNDS):
        # A sweep costs size × active operations, and a factorisation active³ / 3 quicker ones.
        gains = np.zeros(8 + np.count_nonzero(x) ** 2 // (10 * len(x)))
        if sweep(hessian, width, stacked, x, slope, gains, share, floor) and share:
            break
        gained = gains.sum() + _solve_face(hessian, terms, x, slope)
        floor = max(floor, share * gained, 1e-10 * gained)
        sweep(hessian, width, stacked, x, slope, gains[:1], 0.0, 0.0)
        if gains[0] <= 1e-4 * floor:
            break
    return x


def _solve_face(hessian: Array, terms: Terms, x: Floats, slope: Floats) -> float:
    """Move the parameters that are not at zero or a bound to their optimum, in place."""
    lower, upper = terms.orthant(x)
    face = np.flatnonzero((lower < x) & (x < upper) & (hessian.diagonal() + terms.ridge > 0))
    if not len(face):
        return 0.0
    rows = hessian[face].astype(np.float64, copy=False)
    matrix, start = rows[:, face], x[face]
    # The lift makes a flat direction a very long step, which ends at the first zero on its way.
    matrix.flat[:: len(face) + 1] = matrix.diagonal() * (1 + 1e-12) + terms.ridge[face]
    factor, failed = lapack.dpotrf(matrix.T, clean=False)
    if failed:
        matrix.flat[:: len(face) + 1] *= 1 + 1e-8
        factor, failed = lapack.dpotrf(matrix.T, clean=False)
        if failed:
            return 0.0
    gradient = (slope + terms.ridge * x + terms.lasso * np.sign(x))[face]
    end = _walk(factor, gradient, start, lower[face], upper[face])
    move = end - start
    change = move @ rows
    gain = -float(move @ (2 * gradient + change[face] + terms.ridge[face] * move))
    if not gain > 0:
        return 0.0
    x[face] = end
    slope += change
    return gain


def _walk(factor: Floats, gradient: Floats, x: Floats, lower: Floats, upper: Floats) -> Floats:
    """Take the Newton step, bending it to hold each parameter that meets a bound on the way."""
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
