"""L-BFGS: correcting an approximate inverse Hessian by the gradients seen on the way.

Each of its two loops is written as matrix products and a triangular solve (Byrd, Nocedal and
Schnabel 1994).
"""

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.lazy import blas
from logitkit.solve.factors import Inverse
from logitkit.solve.objective import Point


class Secants:
    """The last few moves and the changes in gradient that they made."""

    def __init__(self, most: int, scale_limits: tuple[float, float], boost: float = 1.0) -> None:
        """The usual scale errs on the short side with a poor inverse, which `boost` offsets."""
        self._most, self._scale_limits, self._boost = most, scale_limits, boost
        #: How they are stored. For a long theta, reading them is most of the work.
        self.dtype: type = np.float64
        #: A row for each pair, the newest in place of the oldest, and every move times change.
        self._moves = self._changes = self._products = np.empty((0, 0))
        self._count = 0

    def clear(self) -> None:
        self._count = 0

    def remember(self, before: Point, after: Point) -> None:
        move, change = after.theta - before.theta, after.gradient - before.gradient
        if not (curvature := float(move @ change)) > 0:
            return
        if not len(self._moves):
            self._moves, self._changes = np.empty((2, self._most, len(move)), self.dtype)
            self._products = np.zeros((self._most, self._most))
        row, self._count = self._count % self._most, self._count + 1
        with np.errstate(over="ignore", invalid="ignore"):
            np.multiply(move, curvature**-0.5, out=self._moves[row], casting="same_kind")
            np.multiply(change, curvature**-0.5, out=self._changes[row], casting="same_kind")
            self._products[: self._count, row] = self._moves[: self._count] @ self._changes[row]
        self._products[row, row] = 1.0
        if not np.isfinite(self._products[: self._count, row]).all():
            self.clear()

    def solve(self, inverse: Inverse, vector: Floats) -> Floats:
        if not self._count:
            return inverse(vector)
        moves, changes = self._moves[: self._count], self._changes[: self._count]
        by_age = np.arange(self._count - len(moves), self._count) % self._most
        triangle = self._products[by_age][:, by_age]
        shares, corrections = np.empty((2, len(moves)), self.dtype)
        shares[by_age] = blas.dtrsv(triangle, (moves @ self._stored(vector))[by_age])
        result = inverse(vector - shares @ changes)
        result *= self._scale(inverse, np.asarray(changes[by_age[-1]], np.float64))
        left = (shares - changes @ self._stored(result))[by_age]
        corrections[by_age] = blas.dtrsv(triangle, left, trans=1)
        result += corrections @ moves
        return result

    def _scale(self, inverse: Inverse, change: Floats) -> float:
        low, high = self._scale_limits
        return min(max(self._boost / max(float(change @ inverse(change)), 1e-300), low), high)

    def _stored(self, vector: Floats) -> Array:
        return np.asarray(vector, self.dtype)
