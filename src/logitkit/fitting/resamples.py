"""Seeded bootstrap resamples, as what each row's weight is multiplied by.

The unit drawn is a cluster or else a row, and each copy of a row that has a frequency weight. The
draws are the same however the rows are cut into parts, up to `MOST_LISTED` rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block, join
from logitkit.data.design import without_columns
from logitkit.data.source import MemorySource, Source
from logitkit.errors import OptionError
from logitkit.fitting.folds import Folds, copies_of
from logitkit.fitting.options import Options
from logitkit.fitting.refit import Shares
from logitkit.fitting.splits import folds_for
from logitkit.fitting.splitter import Splitter

#: More rows than this are not listed. Each then gets a Poisson count, which needs no memory and
#: differs only in letting the resample's size vary, by a thousandth or less.
MOST_LISTED = 1 << 20


class _Units(NamedTuple):
    #: A cluster's number, or a row's position.
    keys: Ints
    #: The position of its first row.
    first: Ints
    strata: Ints
    copies: Floats


def resampler(blocks: Source[Block], seed: int, frequencies: bool) -> Callable[[int], Shares]:
    """From a resample's number to its shares. With `frequencies`, weights count repeated rows."""
    n_rows, clustered, stratified = blocks.sum(
        lambda block: (len(block), block.cluster is not None, block.stratum is not None)
    )
    if n_rows > MOST_LISTED and not clustered:
        return lambda number: partial(_poisson_shares, (seed, number), frequencies)
    parts = blocks.map(partial(_units, frequencies))
    listed = _Units(*map(np.concatenate, zip(*parts, strict=True)))
    keys, once = np.unique(listed.keys, return_index=True)
    if len(keys) < 2:
        raise OptionError("A bootstrap needs at least two clusters or rows to draw from.")
    # Draw in order of appearance, which does not depend on how clusters are numbered.
    order = np.lexsort([listed.first[once], listed.strata[once]])
    strata, copies = listed.strata[once][order], listed.copies[once][order]

    def resample(number: int) -> Shares:
        rng, shares = np.random.default_rng((seed, number)), np.empty(len(keys))
        shares[order] = _within_strata(rng, strata) if stratified else _from_all(rng, copies)
        return partial(_looked_up, keys, shares)

    return resample


def _keys(block: Block) -> Ints:
    return block.row_positions() if block.cluster is None else block.cluster


def _copies(block: Block, frequencies: bool) -> Floats:
    return copies_of(block) if frequencies and block.cluster is None else np.ones(len(block))


def _units(frequencies: bool, block: Block) -> _Units:
    keys, rows = np.unique(_keys(block), return_index=True)
    strata = np.zeros(len(rows), np.intp) if block.stratum is None else block.stratum[rows]
    return _Units(keys, block.row_positions()[rows], strata, _copies(block, frequencies)[rows])


def _from_all(rng: np.random.Generator, copies: Floats) -> Floats:
    total, n = int(copies.sum()), len(copies)
    if total == n:  # several times as quick as the multinomial
        return np.bincount(rng.integers(0, n, n), minlength=n).astype(np.float64)
    return rng.multinomial(total, copies / total) / copies


def _within_strata(rng: np.random.Generator, strata: Ints) -> Floats:
    """Rao and Wu's (1988): n - 1 of a stratum's n units, scaled up, have the design's variance."""
    _, starts, sizes = np.unique(strata, return_index=True, return_counts=True)
    draws = np.maximum(sizes - 1, 1)
    drawn = np.repeat(starts, draws) + rng.integers(0, np.repeat(sizes, draws))
    times = np.bincount(drawn, minlength=len(strata)).astype(np.float64)
    return times * np.repeat(sizes / draws, sizes)


def _looked_up(keys: Ints, shares: Floats, block: Block) -> Floats:
    wanted = _keys(block)
    if block.cluster is None and len(wanted) == len(keys):  # one part holds every row, in order
        return shares
    return shares[np.searchsorted(keys, wanted)]


def _poisson_shares(seed: tuple[int, int], frequencies: bool, block: Block) -> Floats:
    copies, first = _copies(block, frequencies), block.row_positions()[:1].tolist()
    return np.random.default_rng((*seed, *first)).poisson(copies) / copies


@dataclass(frozen=True)
class _ByPosition(Folds):
    """The folds of the original `rows`, for any rows that were drawn from them."""

    folds: Folds
    rows: Block

    def held_out(self, block: Block, fold: int) -> Floats:
        return self.folds.held_out(self.rows, fold)[self._places(block)]

    def fitted_on(self, block: Block, fold: int) -> Floats:
        return self.folds.fitted_on(self.rows, fold)[self._places(block)]

    def _places(self, block: Block) -> Ints:
        return np.searchsorted(self.rows.row_positions(), block.row_positions())


def with_copies_together(
    options: Options, blocks: Source[Block], classes: int, table_rows: int, number: int
) -> Options:
    """The options for a resample, whose folds for `alpha="cv"` are those of the original rows.

    Were a row's draws dealt apart, each fold would be scored on rows that it had fitted, and too
    weak a penalty would be chosen.
    """
    if options.alpha != "cv":
        return options
    rows = join(blocks.map(without_columns))
    dealt_anew = replace(options, seed=options.seed + number + 1)
    folds = folds_for(MemorySource[Block]([rows]), classes, dealt_anew, table_rows)
    pinned = _ByPosition(folds.count, folds, rows)
    return replace(options, cv=Splitter.of("the original rows' folds", pinned))
