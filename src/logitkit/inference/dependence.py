"""What a fit cannot say because some of its columns were combinations of others.

The data then fixes only the functions of the coefficients that are the same whichever column is
dropped: the estimable ones (Searle 1971, chapter 5). Any other figure would be arbitrary.
"""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.solve.rank import Rank

#: What is left of a sum that should cancel, as a share of the sizes added.
ROUNDING = 1e-9
#: New rows may miss a dependence by this many times as much as any training row did.
_LEEWAY = 10.0


@dataclass(frozen=True)
class Dependences:
    #: Centred slots by dropped columns: combinations that were zero in every training row.
    combinations: Floats
    #: How far from zero each may be in a row that obeys it.
    tolerances: Floats
    #: By slot, the size of a typical value.
    scales: Floats
    #: Whether a row that breaks one has no prediction. If not, dropped columns count as zero in it.
    refuse_rows: bool = True

    @classmethod
    def among(cls, design: DesignMatrix, rank: Rank | None) -> "Dependences | None":
        return cls.of(design, rank.null_space) if rank is not None and len(rank.dropped) else None

    @classmethod
    def of(cls, design: DesignMatrix, combinations: Floats) -> "Dependences":
        def largest_miss(block: Block) -> Floats:
            counted, largest = block.weights() > 0, np.zeros(combinations.shape[1])
            for part, misses in products.times(block, combinations):
                largest = np.maximum(largest, np.abs(misses[counted[part]]).max(axis=0, initial=0))
            return largest

        # A saved model may withhold every row, which leaves none to measure.
        scales = np.hypot(*design.moments()) if design.total_weight else np.zeros(design.width)
        stored = scales.copy()
        stored[1 : 1 + len(design.centre)] += np.abs(design.centre)
        floor = design.precision * stored @ np.abs(combinations)
        misses = design.source.reduce(largest_miss, lambda a, b: np.maximum(a, b))
        tolerances = _LEEWAY * np.maximum(misses, floor)
        return cls(combinations, tolerances, np.where(scales > 0, scales, 1.0))

    def broken_by_rows(self, block: Block) -> Mask:
        """Which rows of a centred block have no estimable prediction."""
        if not self.refuse_rows:
            return np.zeros(len(block), bool)
        return rows_moved_by(block, self.combinations, self.tolerances, ROUNDING)

    def broken_by(self, functions: Floats) -> Mask:
        """Which functions of the slots, one a column, are not estimable."""
        sizes = np.linalg.norm(self.combinations * self.scales[:, None], axis=0)
        lengths = np.linalg.norm(functions / self.scales[:, None], axis=0)
        allowed = np.outer(lengths, ROUNDING * sizes + self.tolerances)
        return np.asarray((np.abs(functions.T @ self.combinations) > allowed).any(axis=1))


def rows_moved_by(
    block: Block, directions: Floats, tolerances: Floats | float, rounding: float
) -> Mask:
    """Which rows' scores change along any of the directions, beyond the rounding of their sums."""
    moved, sizes = np.zeros(len(block), bool), np.abs(directions)
    for part, tile, rest in products.pieces(block, max(1_000_000 // directions.shape[1], 256)):
        moves = products.piece_times(tile, rest, directions)
        added = products.piece_times(abs(tile), None if rest is None else abs(rest), sizes)
        moved[part] = (np.abs(moves) > tolerances + rounding * added).any(axis=1)
    return moved
