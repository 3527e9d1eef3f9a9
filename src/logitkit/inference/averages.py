"""Probabilities and their slopes averaged over rows, with the gradients for the delta method.

An *output* is the event or, for more than two classes, each class. Every function here returns
sums over one block as an array of outputs by (1 + parameters): the value, then its gradient.
"""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.inference.estimate import Estimate
from logitkit.inference.fitted import from_predictors, linear_predictors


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
        return self._probability(block, weight, linear_predictors(block, self.estimate.theta))

    def with_columns(self, block: Block, weight: Floats, slots: Ints, settings: Floats) -> Floats:
        """The probability once for each row of `settings`, which replaces the columns `slots`."""
        theta = self.estimate.theta.reshape(-1, block.width).copy()
        effects, theta[:, slots] = theta[:, slots] @ settings.T, 0.0
        rest = linear_predictors(block, theta.ravel())
        found = np.array([self._probability(block, weight, rest + e[:, None]) for e in effects.T])
        for start in range(1, found.shape[2], block.width):
            found[:, :, start + slots] = found[:, :, start, None] * settings[:, None, :]
        return found

    def slope(self, block: Block, weight: Floats, change: Block) -> Floats:
        """The derivative of the probability, given that of each column in `change`."""
        theta = self.estimate.theta.reshape(-1, block.width).copy()
        theta[:, 0] = 0.0
        p = self._probabilities(linear_predictors(block, self.estimate.theta))
        found = self._slope(block, weight, p, linear_predictors(change, theta.ravel()))
        direct = self._gradient(change, weight * self._derivatives(p))
        direct[:, :: block.width] = 0.0
        found[:, 1:] += direct
        return found

    def unit_slopes(self, block: Block, weight: Floats) -> Floats:
        """For each equation, the derivative of the probability by its linear predictor."""
        p = self._probabilities(linear_predictors(block, self.estimate.theta))
        units = np.eye(self.estimate.equations)[:, :, None]
        return np.array([self._slope(block, weight, p, unit) for unit in units])

    def plain_slope(self, units: Floats, slot: int) -> Floats:
        """The slope by a variable that is one column and no more, from `unit_slopes`."""
        width = self.estimate.width
        found = np.tensordot(self.estimate.theta[slot::width], units, 1)
        found[:, 1 + slot :: width] += units[:, :, 0].T
        return found

    def _probabilities(self, scores: Floats) -> Floats:
        return from_predictors(self.estimate.classes, scores)

    def _own(self, p: Floats) -> Floats:
        """Outputs by equations by rows: 1 where the equation is the output's, less its p."""
        equations = self.estimate.equations
        return np.eye(len(p))[:, -equations:, None] - p[-equations:]

    def _derivatives(self, p: Floats) -> Floats:
        return p[:, None] * self._own(p)

    def _gradient(self, block: Block, values: Floats) -> Floats:
        return np.array([np.hstack([products.transposed(block, v) for v in row]) for row in values])

    def _probability(self, block: Block, weight: Floats, scores: Floats) -> Floats:
        p = self._probabilities(scores)
        return np.column_stack([p @ weight, self._gradient(block, weight * self._derivatives(p))])

    def _slope(self, block: Block, weight: Floats, p: Floats, change: Floats) -> Floats:
        """The slope when the linear predictors change so, with that change taken as fixed."""
        own = self._own(p)
        slope = p * (own * change).sum(axis=1)
        second = slope[:, None] * own - p[:, None] * slope[-self.estimate.equations :]
        return np.column_stack([slope @ weight, self._gradient(block, weight * second)])
