"""Seeded folds for cross-validation, the same however the rows are cut into parts.

Without clusters, each class's rows are shuffled and dealt out in turn. The shuffle is a keyed
permutation that a block computes for its own rows, so nothing row-sized is kept or sent.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.errors import OptionError


@dataclass(frozen=True)
class Folds(ABC):
    """Give its methods the source's own blocks, uncut."""

    count: int

    @abstractmethod
    def held_out(self, block: Block, fold: int) -> Floats:
        """The share of each row's weight that a fold scores."""

    def fitted_on(self, block: Block, fold: int) -> Floats:
        """The share of each row's weight that a fold's model is fitted on."""
        return 1 - self.held_out(block, fold)


@dataclass(frozen=True)
class AssignedFolds(Folds):
    #: The fold of each of a block's rows, from 0.
    of: Callable[[Block], Ints]
    #: Whether a whole-number weight stands for that many rows, which go to different folds.
    copies: bool = False

    def held_out(self, block: Block, fold: int) -> Floats:
        turn = (fold - self.of(block)) % self.count
        if not self.copies or block.weight is None:
            return np.where(turn == 0, 1.0, 0.0)
        copies = copies_of(block)
        return (copies // self.count + (turn < copies % self.count)) / copies


def make_folds(
    blocks: Source[Block], classes: int, count: int, seed: int = 0, frequencies: bool = False,
    or_fewer: bool = False,
) -> AssignedFolds:  # fmt: skip
    """Folds that keep clusters or matched sets whole, and are stratified if there are none.

    With `frequencies`, weights count repeated rows. With `or_fewer`, too few rows or clusters
    give fewer folds instead of an error. It takes one round.
    """
    tallies = [t for t in blocks.map(partial(_tally, classes=classes)) if t is not None]
    rng = np.random.default_rng(seed)
    if tallies and tallies[0].clusters is not None:
        return _by_cluster(tallies, count, or_fewer, rng)
    totals = np.sum([tally.counts for tally in tallies], axis=0)
    rows = sum(tally.copies for tally in tallies) if frequencies else totals.sum()
    count = int(max(min(count, rows), 2)) if or_fewer else count
    if rows < count:
        raise OptionError(f"{count} folds need at least {count} rows, but there are {rows:.0f}.")
    earlier = np.cumsum([tally.counts for tally in tallies], axis=0)
    before = {t.first: seen - t.counts for t, seen in zip(tallies, earlier, strict=True)}
    keys = rng.integers(0, 2**62, (classes, 4, 2))
    deal = partial(_deal, before=before, totals=totals, keys=keys, count=count)
    return AssignedFolds(count, deal, frequencies)


@dataclass
class _PartCounts:
    first: int
    counts: Ints
    copies: float
    #: Each cluster's number, first position, rows, and sum of outcomes.
    clusters: tuple[Ints, Ints, Ints, Floats] | None


def kept_whole(block: Block) -> Ints | None:
    """The number of each row's cluster or else of its matched set, which lies within a cluster."""
    return block.group if block.cluster is None else block.cluster


def strata_of(block: Block) -> Ints:
    return np.rint(block.outcomes()).astype(np.intp)


def copies_of(block: Block) -> Floats:
    weight = block.weights() if block.trials is None else block.weights() / block.trials
    return np.where((weight >= 1) & (weight == np.rint(weight)), weight, 1.0)


def _tally(block: Block, classes: int) -> _PartCounts | None:
    if not len(block):
        return None
    positions, clusters = block.row_positions(), None
    if (whole := kept_whole(block)) is not None:
        numbers, first, which = np.unique(whole, return_index=True, return_inverse=True)
        outcomes = np.bincount(which, block.outcomes()).astype(np.float64)
        clusters = numbers, positions[first], np.bincount(which), outcomes
    counts = np.bincount(strata_of(block), minlength=classes)
    return _PartCounts(int(positions[0]), counts, float(copies_of(block).sum()), clusters)


def _deal(block: Block, before: dict[int, Ints], totals: Ints, keys: Ints, count: int) -> Ints:
    folds, strata = np.empty(len(block), np.intp), strata_of(block)
    for stratum in np.flatnonzero(np.bincount(strata)):
        rows = np.flatnonzero(strata == stratum)
        ranks = before[int(block.row_positions()[0])][stratum] + np.arange(len(rows))
        # Each class starts where the last left off, so that the folds' sizes are even too.
        places = totals[:stratum].sum() + _permuted(ranks, int(totals[stratum]), keys[stratum])
        folds[rows] = places % count
    return folds


def _permuted(ranks: Ints, size: int, keys: Ints) -> Ints:
    """Where a permutation of range(size) takes `ranks`.

    Each step permutes the numbers below a power of two. Those that land past `size` go round
    again (Black and Rogaway's cycle walking).
    """
    bits = max(size - 1, 15).bit_length()
    out, todo = ranks.astype(np.int64), np.arange(len(ranks))
    while len(todo):
        values = out[todo]
        for multiplier, addend in keys:
            values = (values * (multiplier | 1) + addend) & ((1 << bits) - 1)
            values ^= values >> (bits + 1) // 2
        out[todo] = values
        todo = todo[values >= size]
    return out


def _by_cluster(
    tallies: list[_PartCounts], count: int, or_fewer: bool, rng: np.random.Generator
) -> AssignedFolds:
    found = [tally.clusters for tally in tallies if tally.clusters is not None]
    numbers, positions, rows, outcomes = map(np.concatenate, zip(*found, strict=True))
    numbers, first, which = np.unique(numbers, return_index=True, return_inverse=True)
    count = max(min(count, len(numbers)), 2) if or_fewer else count
    if len(numbers) < count:
        raise OptionError(
            f"{count} folds need at least {count} clusters, but there are {len(numbers)}. "
            "Ask for fewer folds with cv=."
        )
    # Shuffle from the order of appearance, which does not depend on how clusters are numbered.
    order = rng.permutation(np.argsort(positions[first]))
    # Dealing by mean outcome spreads the clusters of a rare class over the folds.
    means = np.round(np.bincount(which, outcomes) / np.bincount(which, rows), 9)
    order = order[np.argsort(means[order], kind="stable")]
    rounds = np.tile(np.arange(count), (len(order) // count + 1, 1))
    folds = np.empty(len(numbers), np.intp)
    folds[order] = rng.permuted(rounds, axis=1).ravel()[: len(order)]
    return AssignedFolds(count, partial(_look_up, numbers=numbers, folds=folds))


def _look_up(block: Block, numbers: Ints, folds: Ints) -> Ints:
    whole = kept_whole(block)
    assert whole is not None
    return folds[np.searchsorted(numbers, whole)]
