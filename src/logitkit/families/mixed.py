"""Two outcomes, with normal random effects on the log odds.

The effects of a run of correlated columns are L u, where u is standard normal and L is a square
*factor* of their covariance. The factors' entries are the extras of theta. They refer to columns
that have been whitened, so that units do not matter and sizes are in log odds.

The likelihood is no sum over blocks, and is in `solve.mixed`. This family predicts. A known group
adds its modes to a row's log odds, and a new one is averaged over the distribution.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.errors import OptionError
from logitkit.families.family import Family
from logitkit.kernels.mixed import normal_averages

_NO_EQUATION = "a row's log odds depend on its group, and a new group's are an integral"


@dataclass(frozen=True, eq=False)
class RandomLayout:
    """An *effect* is one random column of one grouping."""

    #: The grouping and the size of each run of correlated effects.
    runs: tuple[tuple[int, int], ...]
    #: The random columns times this are orthonormal within each run. It also turns effects on
    #: those columns into effects on the given ones.
    whitener: Floats

    @cached_property
    def grouping(self) -> Ints:
        """Each effect's."""
        return np.array([grouping for grouping, size in self.runs for _ in range(size)])

    @cached_property
    def run(self) -> Ints:
        """Each effect's."""
        return np.array([k for k, (_, size) in enumerate(self.runs) for _ in range(size)])

    @cached_property
    def entries(self) -> Ints:
        """The row, and then the column, of each extra in the factor of all the effects."""
        return np.array(np.nonzero(self.run[:, None] == self.run), order="C")

    @cached_property
    def free(self) -> Ints:
        """The extras in the lower triangles, which are enough for any covariance."""
        return np.flatnonzero(self.entries[0] >= self.entries[1])

    def effects_of(self, grouping: int) -> Ints:
        return np.flatnonzero(self.grouping == grouping)

    def factor(self, theta: Floats) -> Floats:
        """From any vector that ends in the extras."""
        factor = np.zeros(self.whitener.shape)
        factor[self.entries[0], self.entries[1]] = theta[-self.entries.shape[1] :]
        return factor

    def whitened(self, block: Block) -> Floats:
        assert block.random_columns is not None
        whitened: Floats = np.dot(block.random_columns, self.whitener)
        return whitened


@dataclass(frozen=True, eq=False)
class Mixed(Family):
    layout: RandomLayout
    #: For each grouping, its groups by its effects on the whitened columns.
    modes: tuple[Floats, ...]

    name = "mixed"
    classes = 2
    lacks: ClassVar[Mapping[str, str]] = {
        "leverage": "a row also moves its group's effect, so it has no leverage of its own",
        "boundary": "each group has its own",
        "equation": _NO_EQUATION,
        "resampling": "a group that is drawn twice would count as one large group. Use cv=",
    }

    def __post_init__(self) -> None:
        object.__setattr__(self, "extras", self.layout.entries.shape[1])

    @property
    def outcomes_compared(self) -> int:
        return 2

    def _no_sum_over_rows(self, *_: Any, **__: Any) -> NoReturn:
        raise OptionError("This is not available for mixed models: their rows are not independent.")

    start = evaluate = hessian = moves = residuals = in_the_limit = _no_sum_over_rows

    def link(self, theta: Floats) -> NoReturn:
        raise OptionError(
            f"SQL or Python code is not available for mixed models: {_NO_EQUATION}. Score rows "
            "with the saved model."
        )

    def log_odds(self, block: Block, theta: Floats) -> Floats:
        assert block.random_groups is not None
        layout, scores = self.layout, super().log_odds(block, theta)
        columns, new = layout.whitened(block), block.random_groups < 0
        for grouping, modes in enumerate(self.modes):
            known = np.flatnonzero(~new[:, grouping])
            own = columns[np.ix_(known, layout.effects_of(grouping))]
            scores[known] += np.einsum("ij,ij->i", own, modes[block.random_groups[known, grouping]])
        if len(rows := np.flatnonzero(new.any(axis=1))):
            loadings = columns[rows] @ layout.factor(theta) * new[rows][:, layout.grouping]
            scores[rows] = _logits(scores[rows], _averages(scores[rows], loadings)[0])
        return scores

    def logits_and_errors(self, block: Block, theta: Floats, root: Floats) -> tuple[Floats, Floats]:
        assert block.random_groups is not None
        if (block.random_groups >= 0).any():
            raise OptionError(
                "interval is not available for a mixed model's known groups, whose effects are "
                "predictions that share their errors with the coefficients. Give the rows a new "
                "group's label for the mean over groups, or see group_effects()."
            )
        scores, columns = super().log_odds(block, theta), self.layout.whitened(block)
        loadings = columns @ self.layout.factor(theta)
        rarer, slope, bend = _averages(scores, loadings)[:3]
        rows, across = self.layout.entries
        by_extra = bend[:, None] * columns[:, rows] * loadings[:, across]
        errors = np.empty(len(block))
        for part, by_slot in products.times(block, root[: block.width]):
            gradients = slope[part, None] * by_slot + by_extra[part] @ root[block.width :]
            errors[part] = np.linalg.norm(gradients, axis=1)
        errors /= np.maximum(rarer * (1 - rarer), np.finfo(float).tiny)
        return _logits(scores, rarer)[None], errors[None]

    # Effects on the probability are averaged over the distribution of every grouping. By the heat
    # equation, an average's derivative by the variance is half its second by the mean.

    def probability_sums(self, block: Block, weight: Floats, z: Floats, theta: Floats) -> Floats:
        columns = self.layout.whitened(block)
        loadings = columns @ self.layout.factor(theta)
        rarer, first, second = weight * _averages(z[0], loadings)[:3]
        value = np.where(z[0] > 0, weight - rarer, rarer).sum()
        return self._sums(block, value, first, columns.T @ (second[:, None] * loadings))

    def slope_sums(
        self, block: Block, weight: Floats, z: Floats, theta: Floats, change: Floats
    ) -> Floats:
        columns = self.layout.whitened(block)
        loadings = columns @ self.layout.factor(theta)
        first, second, third = weight * change[0] * _averages(z[0], loadings)[1:4]
        return self._sums(block, first.sum(), second, columns.T @ (third[:, None] * loadings))

    def spread_sums(
        self, block: Block, weight: Floats, z: Floats, theta: Floats, change: Block
    ) -> Floats:
        """What a random slope adds to `slope_sums`: the variance changes with the variable."""
        layout, factor = self.layout, self.layout.factor(theta)
        columns, moves = layout.whitened(block), layout.whitened(change)
        loadings, moved = columns @ factor, moves @ factor
        widening = np.einsum("ij,ij->i", loadings, moved)  # half the variance's derivative
        second, third, fourth = (weight * _averages(z[0], loadings)[2:])[:, :, None]
        by_factor = columns.T @ (fourth * widening[:, None] * loadings + second * moved)
        by_factor += moves.T @ (second * loadings)
        return self._sums(block, second[:, 0] @ widening, third[:, 0] * widening, by_factor)

    def _sums(self, block: Block, value: float, by_score: Floats, by_factor: Floats) -> Floats:
        rows, across = self.layout.entries
        parts = [value], products.transposed(block, by_score), by_factor[rows, across]
        return np.concatenate(parts)[None]


def _averages(scores: Floats, loadings: Floats) -> Floats:
    out = np.empty((5, len(scores)))
    normal_averages(np.ascontiguousarray(scores), np.einsum("ij,ij->i", loadings, loadings), out)
    return out


def _logits(scores: Floats, rarer: Floats) -> Floats:
    """The log odds of averaged probabilities, from those of the less likely outcome."""
    rarer = np.maximum(rarer, np.finfo(float).tiny)
    logits: Floats = np.copysign(np.log1p(-rarer) - np.log(rarer), scores)
    return logits
