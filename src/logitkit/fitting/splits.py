"""Folds that the user's splitter makes. Its row numbers are the table's, dropped rows included."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block, join
from logitkit.data.design import without_columns
from logitkit.data.source import Source
from logitkit.errors import OptionError
from logitkit.fitting.folds import Folds, kept_whole, make_folds, strata_of
from logitkit.fitting.options import Options
from logitkit.fitting.splitter import Splitter

#: The folds that choose a penalty, unless `cv=` says otherwise.
FOLDS = 10


class _Positions(NamedTuple):
    """How many times each position is listed, by runs, so that a stretch of time takes no room."""

    starts: Ints
    times: Floats

    @classmethod
    def between(cls, start: int, stop: int) -> "_Positions":
        return cls(np.array([0, start, stop]), np.array([0.0, 1.0, 0.0]))

    @classmethod
    def of(cls, positions: Ints) -> "_Positions":
        times = np.append(np.bincount(positions), 0)
        starts = np.flatnonzero(np.diff(times, prepend=-1))
        return cls(starts, times[starts].astype(np.float64))

    def shares(self, block: Block) -> Floats:
        positions = block.row_positions()
        if block.group is not None:  # a matched set goes whole where its first row does
            starts = block.group_starts
            positions = np.repeat(positions[starts[:-1]], np.diff(starts))
        return self.times[np.searchsorted(self.starts, positions, "right") - 1]


class _Split(NamedTuple):
    fitted: _Positions
    scored: _Positions


@dataclass(frozen=True)
class _Splits(Folds):
    splits: list[_Split]

    def held_out(self, block: Block, fold: int) -> Floats:
        return self.splits[fold].scored.shares(block)

    def fitted_on(self, block: Block, fold: int) -> Floats:
        return self.splits[fold].fitted.shares(block)


def folds_for(blocks: Source[Block], classes: int, options: Options, table_rows: int) -> Folds:
    """The folds that `options.cv` asks for.

    `table_rows` counts the rows that were read. It is 0 for those of an outer fold, which are then
    split as a table that ends with the last of them.
    """
    cv = options.cv
    if not isinstance(cv, Splitter):
        return make_folds(
            blocks, classes, cv or FOLDS, options.seed,
            frequencies=not options.sampling, or_fewer=cv is None,
        )  # fmt: skip
    if isinstance(cv.source, Folds):
        return cv.source
    reached = max(blocks.map(lambda block: int(block.row_positions().max(initial=-1)))) + 1
    n_rows = max(table_rows, reached)
    if cv.time_splits:
        splits = _in_time(n_rows, cv.time_splits)
    else:
        limit = n_rows if table_rows else None
        splits = [_checked(cv, pair, limit) for pair in _pairs(cv, blocks, n_rows)]

    def sizes(block: Block) -> Floats:
        return np.array([[side.shares(block).sum() for side in split] for split in splits])

    # Dropped rows can leave a split with nothing to fit or nothing to score.
    usable = [split for split, n in zip(splits, blocks.sum(sizes), strict=True) if n.all()]
    if not usable:
        raise OptionError(f"No split by {cv.describe()} has both rows to fit and rows to score.")
    return _Splits(len(usable), usable)


def _in_time(n_rows: int, count: int) -> list[_Split]:
    """Those of scikit-learn's TimeSeriesSplit, without a list of the rows."""
    size = n_rows // (count + 1)
    if not size:
        raise OptionError(f"{count} splits in time need more than {count} rows, not {n_rows}.")
    return [
        _Split(_Positions.between(0, start), _Positions.between(start, start + size))
        for start in range(n_rows - count * size, n_rows, size)
    ]


def _pairs(splitter: Splitter, blocks: Source[Block], n_rows: int) -> Iterable[Any]:
    if splitter.source is None:
        raise OptionError(
            f"The penalty was chosen with {splitter.name}, which a saved model does not keep, so "
            "it cannot be chosen again. Fit the model anew."
        )
    if isinstance(splitter.source, list):
        return splitter.source
    return _asked(splitter, join(blocks.map(without_columns)), n_rows)


def _asked(splitter: Splitter, rows: Block, n_rows: int) -> Iterator[Any]:
    """The splitter gets the outcomes, and the clusters as groups."""
    order = np.argsort(rows.row_positions(), kind="stable")
    # A row that was dropped borrows both from the last row in use before it.
    before = np.searchsorted(rows.row_positions()[order], np.arange(n_rows), "right") - 1
    stand_ins = order[before.clip(min=0)]
    groups = None if (whole := kept_whole(rows)) is None else whole[stand_ins]
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            yield from splitter.source.split(
                np.empty((n_rows, 0)), strata_of(rows)[stand_ins], groups
            )
    except ValueError as error:
        hint = " Its groups come from cluster=." if "groups" in str(error) else ""
        reason = str(error).rstrip(".")
        raise OptionError(f"{splitter.name} cannot split these rows: {reason}.{hint}") from error


def _checked(splitter: Splitter, pair: Any, n_rows: int | None) -> _Split:
    sides = []
    for side in map(np.asarray, pair):
        if side.dtype == bool and n_rows in (None, side.size):
            side = np.flatnonzero(side)
        if side.ndim != 1 or (side.size and (side.dtype.kind not in "iu" or side.min() < 0)):
            raise OptionError("Each split of cv= is two lists of row numbers, which count from 0.")
        if side.size and n_rows is not None and side.max() >= n_rows:
            raise OptionError(
                f"A split of cv= lists row {side.max():,}, but the data's rows are numbered from 0 "
                f"to {n_rows - 1:,}."
            )
        sides.append(side.astype(np.intp))
    if np.isin(sides[1], sides[0]).any():
        raise OptionError(f"With {splitter.name}, cv= would score rows that it has fitted.")
    return _Split(*map(_Positions.of, sides))
