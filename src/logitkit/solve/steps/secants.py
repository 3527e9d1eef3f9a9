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
        with np.errstate(over="ignore", invalid="ignore"):
            move = self._difference(after.theta, before.theta)
            change = self._difference(after.gradient, before.gradient)
            if not 0 < move @ change < np.inf:
                return
        if not len(self._moves):
            self._moves, self._changes = np.empty((2, self._most, len(move)), self.dtype)
            self._products = np.zeros((self._most, self._most))
        row, self._count = self._count % self._most, self._count + 1
        self._moves[row], self._changes[row] = move, change
        with np.errstate(over="ignore", invalid="ignore"):
            self._products[: self._count, row] = self._moves[: self._count] @ change

    def _difference(self, after: Floats, before: Floats) -> Array:
        return np.subtract(after, before, out=np.empty(len(after), self.dtype), casting="same_kind")

    def solve(self, inverse: Inverse, vector: Floats) -> Floats:
        if not self._count:
            return inverse(vector)
        with np.errstate(all="ignore"):
            result = self._corrected(inverse, vector)
            if self.dtype is np.float64 or np.isfinite(result.sum()):
                return np.asarray(result, np.float64)
        self.dtype, self._moves, self._count = np.float64, np.empty((0, 0)), 0  # out of range
        return inverse(vector)

    def _corrected(self, inverse: Inverse, vector: Array) -> Array:
        moves, changes = self._moves[: self._count], self._changes[: self._count]
        by_age = np.arange(self._count - len(moves), self._count) % self._most
        triangle, newest = self._products[by_age][:, by_age], changes[by_age[-1]]
        shares, corrections = np.empty_like(moves[:, 0]), np.empty_like(moves[:, 0])
        vector = vector.astype(self.dtype)
        shares[by_age] = blas.dtrsv(triangle, (moves @ vector)[by_age])
        vector -= shares @ changes
        scale = self._boost * triangle[-1, -1] / max(float(newest @ inverse(newest)), 1e-300)
        low, high = self._scale_limits
        result = inverse(vector)
        result *= min(max(scale, low), high)
        left = triangle.diagonal() * shares[by_age] - (changes @ result)[by_age]
        corrections[by_age] = blas.dtrsv(triangle, left, trans=1)
        result += corrections @ moves
        return result
