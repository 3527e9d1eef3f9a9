"""The scale of each column under `standardize="numeric"`: numbers are scaled, indicators are not.

An indicator's standard deviation is about the root of its share of the rows. Scaling by it would
penalise a level the less, the fewer rows there are to estimate it from.
"""

import math

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.formula.design import Piece
from logitkit.formula.encoding import Encoding
from logitkit.formula.factors import Factor
from logitkit.formula.matrix import MatrixEncoding


def numeric_units(
    encoding: Encoding | MatrixEncoding, centre: Floats, centred_mean: Floats, sd: Floats
) -> Floats:
    """By slot. `centre` is what was subtracted from the dense columns."""
    origin = np.zeros(len(sd))
    origin[1 : 1 + len(centre)] = centre
    mean, units = centred_mean + origin, sd.copy()
    if isinstance(encoding, Encoding):
        for piece in encoding.pieces:
            shares = [_indicated_share(encoding, *pair) for pair in piece.coding]
            indicated = [share for share in shares if share is not None]
            if 0 < len(indicated) < len(shares):  # indicators times numbers
                slots = slice(piece.start, piece.start + piece.size)
                squares = np.square(sd[slots]) + np.square(mean[slots])
                units[slots] = np.sqrt(_summed_over_levels(piece, squares) / math.prod(indicated))
    units[_is_zero_or_one(origin, mean, sd)] = 1.0
    # Without an intercept a constant column stands in for it, and stays unpenalised.
    return np.where(sd > 0, units, 0.0)


def _is_zero_or_one(origin: Floats, mean: Floats, sd: Floats) -> Mask:
    """The mean of x (x - 1) is zero for a 0/1 column, and positive for any other whole numbers."""
    bernoulli = mean * (1 - mean)
    agrees = np.abs(np.square(sd) - bernoulli) <= 1e-9 * bernoulli + 1e-14 * mean
    # A column's origin is one of its own values, which rules out fractions that happen to agree.
    return np.asarray(agrees & ((origin == 0) | (origin == 1)))


def _indicated_share(encoding: Encoding, factor: Factor, reduced: bool) -> float | None:
    """The share of the rows in which one of a factor's indicators is 1. None for a number."""
    if factor.levels:
        return 1 - factor.shares[factor.reference] if reduced else 1.0
    if factor.expression[0] == "column" and factor.basis is None:
        variable = encoding.variables[factor.expression[1]]
        if variable.binary and variable.mean:
            return variable.mean
    return None


def _summed_over_levels(piece: Piece, values: Floats) -> Floats:
    """For each column of a number by a factor, the total over that number's columns.

    Every level then has one unit, the number's root mean square. That is its standard deviation
    if it is centred; if it is not, a level's slope also shifts the level, and pays for that.
    """
    shape = [factor.size - reduced for factor, reduced in piece.coding]
    levels = tuple(axis for axis, (factor, _) in enumerate(piece.coding) if factor.levels)
    totals = values.reshape(shape, order="F").sum(axis=levels, keepdims=True)
    return np.broadcast_to(totals, shape).ravel(order="F")
