"""Brant's (1990) test of proportional odds: whether the logits of Y > k share their slopes."""

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix, design_matrix
from logitkit.families.family import to_probabilities
from logitkit.inference.wald import ChiSquared
from logitkit.solve.maximum import Optimum, maximise_likelihood
from logitkit.solve.objective import Objective

#: Values of rows by all the logits' coefficients that are held at once.
_TILE_VALUES = 1_000_000


def separate_logits(design: DesignMatrix, free: Mask, order: Ints) -> list[Optimum | None]:
    """The binary fit at each cutpoint, on the `free` slots; None for one that is separated."""

    def above(k: int) -> Optimum | None:
        source = design.source.derive(
            lambda block: block.replace(y=np.where(block.outcomes() > k, 1.0, 0.0))
        )
        objective = Objective(design_matrix(source, centre=design.centre), free=free)
        maximum = maximise_likelihood(objective, order)
        return maximum.optimum if maximum.separated is None else None

    return list(map(above, range(len(design.class_weights) - 1)))


def brant(design: DesignMatrix, logits: list[Optimum], slots: Ints) -> list[ChiSquared]:
    """The test of all the slots at once, and then that of each."""
    size = logits[0].root.shape[1]
    roots = np.hstack([logit.root for logit in logits])

    def between(block: Block) -> Floats:
        """For j < k, the events Y > j and Y > k have the covariance (1 - p_j) p_k."""
        p = np.array([to_probabilities(products.scores(block, fit.theta)) for fit in logits]).T
        total, weight = np.zeros((roots.shape[1],) * 2), block.weights()[:, None]
        for part, tile, rest in products.pieces(block, max(_TILE_VALUES // len(total), 256)):
            whitened = products.piece_times(tile, rest, roots)
            earlier = whitened * np.repeat(weight[part] * (1 - p[part]), size, axis=1)
            total += earlier.T @ (whitened * np.repeat(p[part], size, axis=1))
        return total

    count, inner = len(logits), design.source.sum(between)
    inner = np.triu(inner) + np.triu(inner, 1).T
    of_slots = np.array([logit.root[slots] for logit in logits])
    by_logit = inner.reshape(count, size, count, size)
    covariance = np.einsum("jak,jklm,lbm->jalb", of_slots, by_logit, of_slots, optimize=True)
    covariance = np.diff(np.diff(covariance, axis=0), axis=2)
    steps = np.diff([logit.theta[slots] for logit in logits], axis=0)

    def test(columns: slice) -> ChiSquared:
        gaps = steps[:, columns].ravel()
        matrix = covariance[:, columns, :, columns].reshape(len(gaps), -1)
        errors = np.sqrt(np.abs(matrix.diagonal()))
        chi2 = gaps / errors @ np.linalg.solve(matrix / errors / errors[:, None], gaps / errors)
        # The logits' curves can cross, and this covariance then need not be positive.
        return ChiSquared.of(chi2 if chi2 >= 0 else np.nan, len(gaps), "Wald")

    return [test(slice(None)), *(test(slice(j, j + 1)) for j in range(len(slots)))]
