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

#: About what a processor's cache holds.
_TILE_VALUES = 200_000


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
        direct = self._probability_gradient(change, weight, p)
        direct[:, :: block.width] = 0.0
        found[:, 1:] += direct
        return found

    def column_slope(self, block: Block, weight: Floats, slot: int) -> Floats:
        """The slope by a variable that is one column and no more."""
        width, equations = block.width, self.estimate.equations
        p = self._probabilities(linear_predictors(block, self.estimate.theta))
        found = self._slope(block, weight, p, self.estimate.theta[slot::width, None])
        by_score = np.diag(p @ weight) - (weight * p) @ p.T
        found[:, 1 + slot :: width] += by_score[:, -equations:]
        return found

    def unit_slopes(self, block: Block, weight: Floats) -> Floats:
        """For each equation, the derivative of the probability by its linear predictor."""
        p = self._probabilities(linear_predictors(block, self.estimate.theta))
        units = np.eye(self.estimate.equations)[:, :, None]
        return np.array([self._slope(block, weight, p, unit) for unit in units])

    def plain_slope(self, units: Floats, slot: int) -> Floats:
        """The same as `column_slope`, from `unit_slopes` and without the rows."""
        width = self.estimate.width
        found = np.tensordot(self.estimate.theta[slot::width], units, 1)
        found[:, 1 + slot :: width] += units[:, :, 0].T
        return found

    def _probabilities(self, scores: Floats) -> Floats:
        return from_predictors(self.estimate.classes, scores)

    def _probability(self, block: Block, weight: Floats, scores: Floats) -> Floats:
        p = self._probabilities(scores)
        return np.column_stack([p @ weight, self._probability_gradient(block, weight, p)])

    def _probability_gradient(self, block: Block, weight: Floats, p: Floats) -> Floats:
        """By class l's score, p_k changes by -p_k p_l, and by its own, p_k (1 - p_k)."""
        weighted = weight * p
        return self._gradient(block, weighted * (1 - p), -_between_classes(block, weighted, p))

    def _slope(self, block: Block, weight: Floats, p: Floats, change: Floats) -> Floats:
        """The slope when the linear predictors change so, with that change taken as fixed.

        By class l's score, the slope s_k changes by -s_k p_l - p_k s_l, and by its own,
        s_k (1 - 2 p_k).
        """
        change = np.pad(change, ((len(p) - len(change), 0), (0, 0)))  # a baseline's score is fixed
        weighted = weight * p * (change - (p * change).sum(axis=0))
        between = _between_classes(block, weighted, p)
        gradient = self._gradient(block, weighted * (1 - 2 * p), -between - between.swapaxes(0, 1))
        return np.column_stack([weighted.sum(axis=1), gradient])

    def _gradient(self, block: Block, own: Floats, between: Floats) -> Floats:
        """Put each row's derivative by the output's own score on the diagonal of `between`."""
        for k, values in enumerate(own):
            between[k, k] = products.transposed(block, values)
        return between[:, -self.estimate.equations :].reshape(len(own), -1)


def _between_classes(block: Block, left: Floats, right: Floats) -> Floats:
    """The sums over rows of left_k right_l x, as classes by classes by slots.

    No array has a value for each row and pair of classes. One output alone has no pairs.
    """
    classes, width = len(left), block.width
    if classes == 1:
        return np.zeros((1, 1, width))
    if width > classes:
        return np.array([products.transposed_several(block, values * right) for values in left])
    total = np.zeros((classes, classes * width))
    for part, matrix in products.matrices(block, max(_TILE_VALUES // (classes * width), 64)):
        by_class_and_slot = right[:, None, part] * np.ascontiguousarray(matrix.T)
        total += left[:, part] @ by_class_and_slot.reshape(classes * width, -1).T
    return total.reshape(classes, classes, width)
