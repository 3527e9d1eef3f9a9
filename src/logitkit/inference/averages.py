"""Probabilities and their slopes averaged over rows, with the gradients for the delta method.

Every method returns sums over one block as an array of the family's outputs by (1 + parameters):
the value, then its gradient.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block
from logitkit.data.design import without_columns
from logitkit.families.mixed import Mixed
from logitkit.inference.estimate import Estimate

#: In log odds from their median. Over a wider range, tiny probabilities would lose their digits.
_FARTHEST_INTERPOLATED = 3.0
#: The interpolation's relative error is about exp(-this), which is below rounding error.
_LOG_PRECISION = 40


@dataclass
class Averager:
    estimate: Estimate
    #: What to multiply the weights of non-events and events by, to match a known prevalence.
    balance: tuple[float, float] | None = None

    def weights(self, block: Block) -> Floats:
        if self.balance is None:
            return block.weights()
        others, events = self.balance
        return block.weights() * (others + (events - others) * block.outcomes())

    def probability(self, block: Block, weight: Floats) -> Floats:
        """Of the rows as they are in a centred block."""
        family, theta = self.estimate.family, self.estimate.theta
        return family.probability_sums(block, weight, family.predictors(block, theta), theta)

    def with_columns(self, block: Block, weight: Floats, slots: Ints, settings: Floats) -> Floats:
        """The probability once for each row of `settings`, which replaces the columns `slots`."""
        family, theta = self.estimate.family, self.estimate.theta.copy()
        effects = settings @ family.by_slot(theta)[:, slots].T
        family.by_slot(theta)[:, slots] = 0.0
        rest = family.predictors(block, theta)

        def sums(effect: Floats) -> Floats:
            return family.probability_sums(block, weight, rest + effect[:, None], theta)

        found = _at_each(sums, effects)
        for constant in 1 + self._places(0):
            found[:, :, constant + slots] = found[:, :, constant, None] * settings[:, None, :]
        return found

    def slope(self, block: Block, weight: Floats, change: Block) -> Floats:
        """The derivative of the probability, given that of each column in `change`."""
        family, theta = self.estimate.family, self.estimate.theta
        slopes, z = theta.copy(), family.predictors(block, theta)
        slopes[self._places(0)] = 0.0
        found = family.slope_sums(block, weight, z, theta, family.predictors(change, slopes))
        if isinstance(family, Mixed):
            found += family.spread_sums(block, weight, z, theta, change)
            change = change.replace(random_columns=block.random_columns)
        columns = 1 + family.places(np.arange(1, block.width), block.width)
        found[:, columns] += family.probability_sums(change, weight, z, theta)[:, columns]
        return found

    def column_slope(self, block: Block, weight: Floats, slot: int) -> Floats:
        """The slope by a variable that is one column and no more."""
        family, theta, places = self.estimate.family, self.estimate.theta, self._places(slot)
        z = family.predictors(block, theta)
        found = family.slope_sums(block, weight, z, theta, theta[places, None])
        by_predictor = family.probability_sums(without_columns(block), weight, z, theta)
        found[:, 1 + places] += by_predictor[:, 1 : 1 + len(places)]
        return found

    def unit_slopes(self, block: Block, weight: Floats) -> Floats:
        """For each equation, the derivative of the probability by its linear predictor."""
        family, theta = self.estimate.family, self.estimate.theta
        z, units = family.predictors(block, theta), np.eye(family.equations)[:, :, None]
        return np.array([family.slope_sums(block, weight, z, theta, unit) for unit in units])

    def plain_slope(self, units: Floats, slot: int) -> Floats:
        """The same as `column_slope`, from `unit_slopes` and without the rows."""
        places = self._places(slot)
        found = np.tensordot(self.estimate.theta[places], units, 1)
        found[:, 1 + places] += units[:, :, 0].T
        return found

    def _places(self, slot: int) -> Ints:
        return self.estimate.family.places(np.array([slot]), self.estimate.width)


def _at_each(sums: Callable[[Floats], Floats], effects: Floats) -> Floats:
    """`sums` at each row of `effects`. If there is one equation, many rows cost only a few.

    A sum of sigmoids has no pole within pi of the real line, so interpolation at Chebyshev's points
    converges at a known rate (Trefethen, Approximation Theory and Approximation Practice, ch. 8).
    """
    if effects.shape[1] > 1:
        return np.array([sums(effect) for effect in effects])
    distinct, numbers = np.unique(effects[:, 0], return_inverse=True)  # equal ones get equal bits
    near = np.abs(distinct - distinct[len(distinct) // 2]) <= _FARTHEST_INTERPOLATED
    found: dict[int, Floats] = {}
    if near.sum() > 1:
        low, high = distinct[near][[0, -1]]
        middle, reach = (low + high) / 2, (high - low) / 2
        degree = math.ceil(_LOG_PRECISION / math.asinh(math.pi / max(reach, 1e-9)))
        if degree + 1 < near.sum():
            nodes = chebyshev.chebpts1(degree + 1)
            at_nodes = np.array([sums(middle + reach * node) for node in nodes[:, None]])
            wanted = chebyshev.chebvander((distinct[near] - middle) / reach, degree)
            shares = wanted @ np.linalg.inv(chebyshev.chebvander(nodes, degree))
            found = dict(zip(np.flatnonzero(near), np.tensordot(shares, at_nodes, 1), strict=True))
    found |= {k: sums(distinct[k, None]) for k in range(len(distinct)) if k not in found}
    return np.array([found[number] for number in numbers])
