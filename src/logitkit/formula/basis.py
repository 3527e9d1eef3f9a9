"""Splines and polynomials, all held as piecewise polynomials so that one form is evaluated,
differentiated, saved and written as SQL."""

from dataclasses import dataclass, replace
from math import comb, factorial
from typing import Any

import numpy as np

from logitkit.arrays import Floats


@dataclass(frozen=True, eq=False)
class Basis:
    #: Where each piece after the first starts.
    breaks: Floats
    #: Each piece is a polynomial in x less its origin.
    origins: Floats
    #: Pieces by powers, from 0, by columns.
    coefficients: Floats
    #: The number in the first column's name.
    first: int
    #: Whether the columns add up to 1, so that one is left out beside an intercept.
    spans_intercept: bool = False

    def __call__(self, x: Floats) -> Floats:
        piece = np.searchsorted(self.breaks, x, "right")
        distance = x - self.origins[piece]
        result = np.zeros((len(x), self.coefficients.shape[2]), order="F")
        with np.errstate(all="ignore"):
            for total, table in zip(result.T, self.coefficients.T, strict=True):
                for coefficient in table[::-1]:
                    total *= distance
                    total += coefficient[piece] if len(self.breaks) else coefficient[0]
        return result

    def derivative(self) -> "Basis":
        powers = np.arange(1, self.coefficients.shape[1])[:, None]
        return replace(self, coefficients=self.coefficients[:, 1:] * powers)


def polynomial(origin: float, coefficients: Floats, first: int) -> Basis:
    return Basis(np.empty(0), np.array([origin]), coefficients[None], first)


def _b_splines(knots: Floats, degree: int) -> Any:
    from scipy.interpolate import BSpline

    padded = np.pad(knots, degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)


def b_spline(knots: Floats, degree: int, with_first: bool) -> Basis:
    """B-splines on sorted knots, bounds included. They go straight on beyond the bounds."""
    spline, distinct = _b_splines(knots, degree), np.unique(knots)
    origins = np.append(distinct[0], distinct)
    taylor = np.stack([spline(origins, k) / factorial(k) for k in range(degree + 1)], axis=1)
    taylor[[0, -1], 2:] = 0.0
    first = 0 if with_first else 1
    return Basis(distinct, origins, taylor[:, :, first:], first, with_first)


def natural_spline(knots: Floats, with_intercept: bool) -> Basis:
    """R's `ns`: the combinations of cubic B-splines that have no curvature at the bounds.

    They are the last columns of a Householder QR of the two constraints, as R chooses them.
    """
    cubic = b_spline(knots, 3, with_intercept)
    curvature = _b_splines(knots, 3)(knots[[0, -1]], 2)[:, cubic.first :]
    # Adding zero turns -0.0 into 0.0, whose sign would otherwise turn a reflection round.
    free = np.linalg.qr(curvature.T + 0.0, mode="complete")[0][:, 2:]
    return replace(cubic, coefficients=cubic.coefficients @ free, first=1)


def restricted_cubic_spline(knots: Floats) -> Basis:
    """Harrell's `rcs`: x itself, then truncated cubes that are made straight past the last knot.

    The cubes are divided by the square of the knots' range (Regression Modeling Strategies, 2.4.5).
    """
    inner, (before_last, last) = knots[:-2], knots[-2:]
    # By knot, how much of the cube that starts there each column has.
    ends = np.array([inner - last, before_last - inner]) / (last - before_last)
    amounts = np.vstack([np.eye(len(inner)), ends]) / (last - knots[0]) ** 2
    origins = np.append(knots[0], knots)
    coefficients = np.zeros((len(origins), 4, len(knots) - 1))
    coefficients[:, 0, 0], coefficients[:, 1, 0] = origins, 1.0
    past = np.subtract.outer(knots, knots)
    for power in range(4):
        coefficients[1:, power, 1:] = np.tril(comb(3, power) * past ** (3 - power)) @ amounts
    coefficients[-1, 2:] = 0.0  # what is left there is rounding
    return Basis(knots, origins, coefficients, 1)


def cardinal_spline(knots: Floats) -> Basis:
    """Cubic splines that are each 1 at one knot and 0 at the rest, and straight beyond them."""
    from scipy.interpolate import CubicSpline

    spline = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
    ends = np.zeros((2, 4, len(knots)))
    ends[:, 0], ends[:, 1] = spline(knots[[0, -1]]), spline(knots[[0, -1]], 1)
    pieces = np.concatenate([ends[:1], spline.c[::-1].transpose(1, 0, 2), ends[1:]])
    return Basis(knots, np.append(knots[0], knots), pieces, 1, True)
