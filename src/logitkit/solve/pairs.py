"""Separation as a question about pairs: a row's own outcome against one other outcome.

A family writes its pairs out as a binary problem, in which the search for separation takes place.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data.block import Block
from logitkit.data.design import design_matrix
from logitkit.families.binomial import BINOMIAL
from logitkit.solve.objective import Objective

RowTest: TypeAlias = Callable[[Block], Mask]


class Pairs:
    """An objective's pairs as a binary objective, whose last slots are the original parameters."""

    def __init__(self, original: Objective, order: Ints) -> None:
        self.original, self.binary, self.order = original, original, order
        family, design = original.family, original.design
        if family != BINOMIAL:
            source = design.source.derive(family.pairs)
            pairs = design_matrix(source.store() if source.in_memory else source, intercept=False)
            self.binary = Objective(pairs, free=np.concatenate([[False], original.free_mask()]))
            by_slot = family.places(order, design.width).reshape(family.equations, -1).T.ravel()
            # Extras come first and so are kept: a cutpoint held at zero could cross the others.
            self.order = 1 + np.concatenate([original.places(order[:0]), by_slot])
        self.extra = self.binary.size - original.size

    def without(self, perfect: RowTest) -> Objective:
        """The original objective in the limit where the chosen pairs are predicted perfectly."""
        family, design = self.original.family, self.original.design
        limit = design.derive(
            lambda block: family.in_the_limit(block, perfect(family.pairs(block)))
        )
        return self.original.but(design=limit)


def signs(block: Block) -> Floats:
    """+1 for events, -1 for the others, and 0 for rows with both or with no weight."""
    y = block.outcomes()
    return np.where(block.weights() > 0, (y == 1) * 1.0 - (y == 0), 0.0)
