"""L-BFGS: correcting an approximate inverse Hessian by the gradients seen on the way.

Nocedal and Wright, Numerical Optimization, algorithm 7.4.
"""

from collections import deque

from logitkit.arrays import Floats
from logitkit.lazy import blas
from logitkit.solve.factors import Inverse
from logitkit.solve.objective import Point


class Secants:
    """The last few moves and the changes in gradient that they made."""

    def __init__(self, most: int, scale_limits: tuple[float, float], boost: float = 1.0) -> None:
        """The usual scale errs on the short side with a poor inverse, which `boost` offsets."""
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=most)
        self._scale_limits, self._boost = scale_limits, boost

    def clear(self) -> None:
        self._pairs.clear()

    def remember(self, before: Point, after: Point) -> None:
        move, change = after.theta - before.theta, after.gradient - before.gradient
        if (curvature := float(move @ change)) > 0:
            self._pairs.append((move, change, curvature))

    def solve(self, inverse: Inverse, vector: Floats) -> Floats:
        if not self._pairs:
            return inverse(vector)
        shares, vector = [], vector.copy()
        for move, change, curvature in reversed(self._pairs):
            shares.append(float(move @ vector) / curvature)
            vector = blas.daxpy(change, vector, a=-shares[-1])
        _, change, curvature = self._pairs[-1]
        scale = self._boost * curvature / max(float(change @ inverse(change)), 1e-300)
        low, high = self._scale_limits
        result = inverse(vector)
        result *= min(max(scale, low), high)
        for (move, change, curvature), share in zip(self._pairs, reversed(shares), strict=True):
            result = blas.daxpy(move, result, a=share - float(change @ result) / curvature)
        return result
