"""The subproblem of proximal Newton: a quadratic with an elastic-net penalty and bounds.

Coordinate descent finds which coefficients are zero or at a bound, and is often enough (Friedman,
Hastie and Tibshirani 2010). It crawls on correlated columns, so once it has cost as much as a
Cholesky factorisation, an active-set method solves for the other coefficients exactly.
"""

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels.coordinate import sweep
from logitkit.kernels.triangle import drop_row
from logitkit.lazy import blas, lapack
from logitkit.solve import constants
from logitkit.solve.factors import Inverse, barely_lifted
from logitkit.solve.objective import Terms

_MOST_ROUNDS = 50
#: A factor is updated if it has at least this many rows, and no more than this share change.
_LEAST_UPDATED, _MOST_CHANGED = 100, 0.12


class Quadratic:
    """The loss's Hessian, with the factor of the last *face*: the parameters that were solved for.

    Along a path few parameters come or go, and updating the factor is far cheaper than a new one.
    """

    def __init__(self, hessian: Array, width: int) -> None:
        self.hessian, self._width = hessian, width
        self._face: Ints = np.empty(0, np.intp)
        #: The factor's triangle, one parameter after another, and the ridge that it includes.
        self._packed = self._ridge = np.empty(0)
        #: The last problem that was solved exactly, and its minimum.
        self._question = self._answer = np.empty(0)

    @property
    def is_factorised(self) -> bool:
        """If so, an exact minimum costs less than a rough one."""
        return len(self._face) > 0

    def times(self, move: Floats) -> Floats:
        return np.asarray(self.hessian @ move.astype(self.hessian.dtype), np.float64)

    def minimum(
        self, terms: Terms, theta: Floats, slope: Floats, share: float, floor: float
    ) -> tuple[Floats, bool]:
        """The minimum of the penalty plus the quadratic that has this slope at theta, and
        whether it was reached.

        It may fall short by `floor`, or by `share` of what it gains, on the decrement's scale.
        """
        # The stopping test asks what the step has just asked.
        question = np.array([*terms, theta, slope])
        if not share and np.array_equal(question, self._question):
            return self._answer, True
        x, solved = self._minimum(terms, theta.copy(), slope.copy(), share, floor)
        if solved and not share:
            self._question, self._answer = question, x
        return x, solved

    def _minimum(
        self, terms: Terms, x: Floats, slope: Floats, share: float, floor: float
    ) -> tuple[Floats, bool]:
        problem = self.hessian, self._width, np.array(terms), x, slope
        for count in range(_MOST_ROUNDS):
            # A sweep costs size × active operations, and a factorisation active³ / 3 quicker ones.
            sweeps = 8 + np.count_nonzero(x) ** 2 // (10 * len(x)) if share else 2
            gains = np.zeros(0 if self.is_factorised and not share and count < 3 else sweeps)
            if len(gains) and sweep(*problem, gains, share, floor) and share:
                return x, True
            on_face = self._solve_face(terms, x, slope)
            if on_face is None and not share:
                break
            gained, before = gains.sum() + (on_face or 0.0), x.copy()
            floor = max(floor, share * gained, 1e-10 * gained)
            last = np.zeros(1)
            # No move is too small for a proof: one that gains nothing may take an outlier far.
            sweep(*problem, last, 0.0, floor if share else 0.0)
            # A parameter that comes in gains little alone, but may gain much with a near twin.
            held = (before == 0) | (before == terms.lower) | (before == terms.upper)
            settled = not (x != before)[held].any() or (count > 0 and gained <= floor)
            if settled and last[0] <= floor:
                return x, True
        return x, False

    def _solve_face(self, terms: Terms, x: Floats, slope: Floats) -> float | None:
        """Move the parameters that are not at zero or a bound to their optimum, in place.

        Returns the gain, or None if their Hessian is indefinite.
        """
        lower, upper = terms.orthant(x)
        inside = (lower < x) & (x < upper) & (self.hessian.diagonal() + terms.ridge > 0)
        face = np.flatnonzero(inside)
        if not len(face):
            return 0.0
        if not self._update(face, terms.ridge) and not self._factorise(face, terms.ridge):
            return None
        face, end = self._face, x.copy()
        gradient = slope + terms.ridge * x + terms.lasso * np.sign(x)
        end[face] = _walk(self._solve, gradient[face], x[face], lower[face], upper[face])
        move = end - x
        change = self.times(move)
        gain = -float(move @ (2 * gradient + change + terms.ridge * move))
        if not gain > 0:
            return 0.0
        x[:] = end
        slope += change
        return gain

    def _solve(self, vector: Floats) -> Floats:
        size, packed = len(vector), self._packed
        solved: Floats = blas.dtpsv(size, packed, blas.dtpsv(size, packed, vector, trans=1))
        return solved

    def _factorise(self, face: Ints, ridge: Floats) -> bool:
        matrix = self.hessian[face].take(face, axis=1).astype(np.float64, copy=False)
        matrix.flat[:: len(face) + 1] += ridge[face]
        # The lift makes a flat direction a very long step, which ends at the first zero on its way.
        if (factor := barely_lifted(matrix)) is None:
            self._face = face[:0]
            return False
        self._face, self._ridge, self._packed = face, ridge, lapack.dtrttp(factor.upper)[0]
        return True

    def _update(self, face: Ints, ridge: Floats) -> bool:
        """Turn the factor into that of another face, unless a new one would be cheaper or safer."""
        if not len(self._face) or not np.array_equal(ridge, self._ridge):
            return False
        membership = np.zeros(len(ridge), np.int8)
        membership[face] = 1
        leaving = np.flatnonzero(membership[self._face] == 0)
        membership[self._face] = 0
        entering = np.flatnonzero(membership)
        changes = len(leaving) + len(entering)
        if changes > (_MOST_CHANGED * len(face) if len(face) >= _LEAST_UPDATED else 0):
            return False
        for place in leaving[::-1].tolist():
            drop_row(self._packed, len(self._face), place)
            self._face = np.delete(self._face, place)
        if len(self._packed) < (needed := len(face) * (len(face) + 1) // 2):
            self._packed = np.concatenate([self._packed, np.empty(needed // 2)])
        return all(self._append(parameter) for parameter in entering.tolist())

    def _append(self, parameter: int) -> bool:
        size, row = len(self._face), self.hessian[parameter]
        shared = blas.dtpsv(size, self._packed, row[self._face], trans=1)
        own = float(row[parameter]) + self._ridge[parameter]
        if not (pivot := own - shared @ shared) > constants.FINE_PIVOT * own:
            return False
        start = size * (size + 1) // 2
        self._packed[start : start + size], self._packed[start + size] = shared, np.sqrt(pivot)
        self._face = np.append(self._face, parameter)
        return True


def _walk(solve: Inverse, gradient: Floats, x: Floats, lower: Floats, upper: Floats) -> Floats:
    """Take the Newton step, turning it to hold each parameter that meets a bound on the way."""
    step = -solve(gradient)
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
        column = solve(np.eye(1, len(x), j)[0]) - removed[:, j] @ removed
        if not column[j] > 0:
            return x
        step = (1 - length) * (step - column * (step[j] / column[j])) * ~held
        removed = np.vstack([removed, column / np.sqrt(column[j])])
