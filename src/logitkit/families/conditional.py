"""Matched sets: the likelihood of which rows are the events, given how many each set has.

A set's own intercept cancels, and so does anything else that its rows share. The rows are therefore
fitted as differences from their set's first event, in which a term that never varies within a set
is exactly zero, and is dropped as any dependent column is.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products, sets
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix, design_matrix
from logitkit.data.from_arrays import whole_block
from logitkit.errors import SeparationError
from logitkit.families.family import Family
from logitkit.kernels.conditional import MOST_POINTS, conditional_terms

#: Values in the pairs of an event and another row that the search for separation may write out.
_MOST_PAIR_VALUES = 200_000_000


@dataclass(frozen=True)
class Conditional(Family):
    """A block's `group` is its rows' set. Every set has both outcomes, and no row a weight."""

    name = "matched"
    classes = 2
    has_intercept = False
    lacks: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("leverage", "probabilities", "boundary"),
        "a row has no probability of its own, only a chance beside the others in its set",
    )

    def fitted_rows(self, design: DesignMatrix) -> DesignMatrix:
        return design_matrix(sets.informative_differences(design.source), intercept=False)

    def start(self, design: DesignMatrix) -> Floats:
        return np.zeros(design.width)

    def null_loss(self, design: DesignMatrix) -> float:
        zero = self.start(design)
        return design.source.sum(lambda block: self._terms(block, zero, False)[0])

    def _terms(self, block: Block, theta: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        starts, y, rows = block.group_starts, block.outcomes(), 0
        if curved:
            sizes, events = np.diff(starts), sets.totals(block, y)
            longer_side = np.maximum(events, sizes - events)[events > 1]
            rows = 2 + 2 * min(int(longer_side.max(initial=-3) + 3) // 2, MOST_POINTS)
        chances, curvature = np.empty(len(block)), np.zeros((rows, len(block)))
        loss = conditional_terms(products.scores(block, theta), y, starts, chances, curvature)
        return loss, chances, curvature

    def evaluate(self, block: Block, theta: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        loss, chances, curvature = self._terms(block, theta, curved)
        return loss, products.transposed(block, chances - block.outcomes()), curvature

    def hessian(self, block: Block, curvature: Floats, damping: float, rough: bool) -> Floats:
        own, ones = curvature[0] + damping, np.ones(len(block.group_starts) - 1)
        hessian = products.gram(block, own.clip(min=0))
        if len(negative := np.flatnonzero(own < 0)):
            hessian -= products.gram(block.take(negative), -own[negative])
        for row in np.flatnonzero(curvature[1:].any(axis=1)) + 1:
            gram = products.gram(sets.sums(block, curvature[row]), ones)
            hessian += -gram if row % 2 else gram
        return hessian

    def moves(self, block: Block, step: Floats) -> Floats:
        """For each row, the most that one choice of its set's events gains on another."""
        if not len(block):
            return np.empty(0)
        z, starts = products.scores(block, step, with_offset=False), block.group_starts
        sizes, events = np.diff(starts), sets.totals(block, block.outcomes())
        spread = np.maximum.reduceat(z, starts[:-1]) - np.minimum.reduceat(z, starts[:-1])
        return np.repeat(spread * np.minimum(events, sizes - events), sizes)

    def _moves_with_curvature(self, block: Block, theta: Floats, step: Floats) -> Floats:
        """In a set of one event, a row that is very far behind weighs nothing."""
        moves, starts = self.moves(block, step), block.group_starts
        single = np.repeat(sets.totals(block, block.outcomes()) == 1, np.diff(starts))
        possible = np.flatnonzero(single & (self._terms(block, theta, False)[1] > 0))
        z = products.scores(block, step, with_offset=False)
        moves[single] = 0.0
        moves[possible] = 2 * np.abs(z[possible])  # the event's own move is zero
        return moves

    def residuals(self, block: Block, theta: Floats) -> tuple[Floats, None]:
        return (block.outcomes() - self._terms(block, theta, False)[1])[None], None

    def pairs(self, block: Block) -> Block:
        """Each event less each other row of its set."""
        if sets.count_pairs(block) * (block.dense.shape[1] + 8) > _MOST_PAIR_VALUES:
            raise SeparationError(
                "The outcome is almost perfectly predicted, and the sets are too large to check "
                "for separation. Leave out rare levels, or match more finely."
            )
        events, others = sets.pairs(block)
        matrix = products.with_constant(block)
        return whole_block(matrix[events] - matrix[others], y=np.ones(len(events)))

    def in_the_limit(self, block: Block, perfect: Mask) -> Block:
        """A row is still in doubt if any of its pairs is."""
        return block.take(np.unique(np.array(sets.pairs(block))[:, ~perfect]))
