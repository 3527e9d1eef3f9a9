"""Separation as a question about pairs: a row's own outcome against one other outcome.

A direction separates if it lowers no pair's log odds and raises some. A multinomial row has a
pair for each other class, so written out as pairs it is a binary problem with only events.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import survey
from logitkit.data.from_arrays import whole_block
from logitkit.solve.likelihood import Multinomial
from logitkit.solve.objective import Objective

RowTest: TypeAlias = Callable[[Block], Mask]

#: An offset that gives an outcome a probability of exactly zero.
_IMPOSSIBLE = -1e30


class Pairs:
    """An objective's pairs as a binary objective, whose last slots are the original parameters."""

    def __init__(self, original: Objective, order: Ints) -> None:
        self.original, self.binary, self.order = original, original, order
        likelihood, design = original.likelihood, original.design
        if isinstance(likelihood, Multinomial):
            source = design.source.derive(lambda block: _written_out(block, likelihood))
            pairs = survey(source.store() if source.in_memory else source, intercept=False)
            self.binary = Objective(pairs, free=np.concatenate([[False], original.free_mask()]))
            starts = 1 + design.width * np.arange(likelihood.equations)
            self.order = (starts + order[:, None]).ravel()
        self.extra = self.binary.size - original.size

    def without(self, perfect: RowTest) -> Objective:
        """The original objective in the limit where the chosen pairs are predicted perfectly."""
        likelihood = self.original.likelihood

        def in_the_limit(block: Block) -> Block:
            if not isinstance(likelihood, Multinomial):
                return dropping(block, perfect(block))
            n, classes = len(block), likelihood.classes
            shifts, rows = np.divmod(
                np.flatnonzero(perfect(_written_out(block, likelihood))), n or 1
            )
            offset = np.zeros((n, classes))
            offset[rows, (block.outcomes()[rows].astype(np.intp) + shifts + 1) % classes] = (
                _IMPOSSIBLE
            )
            return block.replace(offset=offset)

        return self.original.but(design=self.original.design.derive(in_the_limit))


def signs(block: Block) -> Floats:
    """+1 for events, -1 for the others, and 0 for rows with both or with no weight."""
    y = block.outcomes()
    return np.where(block.weights() > 0, (y == 1) * 1.0 - (y == 0), 0.0)


def dropping(block: Block, rows: Mask) -> Block:
    return block.replace(weight=np.where(rows, 0.0, block.weights()))


def _written_out(block: Block, likelihood: Multinomial) -> Block:
    import scipy.sparse

    own, contrast = block.outcomes().astype(np.intp), likelihood.contrast
    constant = scipy.sparse.csr_array(np.ones((len(block), 1)))
    matrix = scipy.sparse.hstack([constant, products.as_sparse(block)], "csr")
    stacked = []
    for shift in range(1, likelihood.classes):
        against = contrast[own] - contrast[(own + shift) % likelihood.classes]
        stacked.append([scipy.sparse.diags_array(column) @ matrix for column in against.T])
    pairs = scipy.sparse.block_array(stacked, format="csr")
    pairs.eliminate_zeros()
    weight = np.tile(block.weights(), len(stacked))
    return whole_block(pairs, y=np.ones(len(weight)), weight=weight)
