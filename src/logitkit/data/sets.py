"""Matched sets as blocks: each set's rows side by side, and as differences from one of them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block, join, part_bounds
from logitkit.data.source import MemorySource, Source
from logitkit.data.threads import run_each
from logitkit.errors import DataError, OutcomeError


class SetCounts(NamedTuple):
    """A set informs if it has both outcomes. All but `n` are counted over those that do."""

    n: int
    n_informative: int
    n_rows_informative: int
    n_events_informative: int
    largest: int
    most_events: int


def _sizes_and_events(blocks: Source[Block]) -> tuple[Ints, Floats]:
    groups = np.concatenate([block.groups() for block in blocks])
    y = np.concatenate([block.outcomes() for block in blocks])
    return np.bincount(groups), np.bincount(groups, y).astype(np.float64)


def count_sets(blocks: Source[Block]) -> SetCounts:
    sizes, events = _sizes_and_events(blocks)
    informs = (events > 0) & (events < sizes)
    counts = (sizes > 0).sum(), informs.sum(), sizes[informs].sum(), events[informs].sum()
    return SetCounts(*map(int, (*counts, sizes[informs].max(), events[informs].max())))


def informative_differences(blocks: Source[Block]) -> Source[Block]:
    """The sets that have both outcomes, in parts that cut none, less their first events."""
    sizes, events = _sizes_and_events(blocks)
    informs, parts = (events > 0) & (events < sizes), list(blocks)
    whole = join([_without_columns(part) for part in parts])
    if not informs.any():
        raise OutcomeError(
            "No matched set has both an event and a row without one, so none can inform the fit. "
            "Check that matched= names the column of sets."
        )
    rows = np.flatnonzero(informs[whole.groups()])
    rows = rows[np.argsort(whole.groups()[rows], kind="stable")]
    starts = np.append(0, np.cumsum(sizes[informs]))
    is_event = np.flatnonzero(whole.outcomes()[rows])
    anchors = np.repeat(rows[is_event[is_event.searchsorted(starts[:-1])]], sizes[informs])
    if whole.cluster is not None and (whole.cluster[rows] != whole.cluster[anchors]).any():
        raise DataError(
            "A matched set lies in more than one cluster. Clusters must hold sets whole."
        )
    found = differences(parts, rows, anchors)
    even = [part.start for part in part_bounds(len(rows), found.dense.shape[1] + 8, found.width)]
    cuts = np.unique([*starts[starts.searchsorted(even)], len(rows)])
    return MemorySource[Block]([found.take(slice(*ends)) for ends in pairwise(cuts.tolist())])


def _without_columns(block: Block) -> Block:
    return block.replace(dense=block.dense[:, :0], codes=None, sparse=None, centre=None)


def differences(parts: Sequence[Block], rows: Ints, anchors: Ints) -> Block:
    """The given rows of the parts laid end to end, each less the columns of another."""
    by_column = np.empty((parts[0].dense.shape[1], len(rows)))

    def subtract(j: int) -> None:
        # One column stays in cache, however the rows are shuffled.
        column = np.concatenate([part.columns[0][:, j] for part in parts], dtype=np.float64)
        np.subtract(column.take(rows), column.take(anchors), out=by_column[j])

    run_each(subtract, len(by_column), most_threads=len(parts))
    rest = None
    if (others := [products.sparse_part(part) for part in parts])[0] is not None:
        import scipy.sparse

        stacked = scipy.sparse.vstack(others, "csr")
        rest = stacked[rows] - stacked[anchors]
        rest.sum_duplicates()
    bare = join([_without_columns(part) for part in parts])
    return bare.take(rows).replace(dense=by_column.T, sparse=rest)


def totals(block: Block, values: Floats) -> Floats:
    """Each set's sum of the values."""
    return np.add.reduceat(values, block.group_starts[:-1]) if len(block) else np.empty(0)


def sums(block: Block, weight: Floats) -> Block:
    """A row for each set: the weighted sum of its rows' columns."""
    sizes = np.diff(block.group_starts)
    dense, rest = products.group_sums(
        block, weight, np.repeat(np.arange(len(sizes)), sizes), len(sizes)
    )
    return Block(dense[:, 1:], block.width, sparse=rest)


def count_pairs(block: Block) -> float:
    events = totals(block, block.outcomes())
    return float(events @ (np.diff(block.group_starts) - events))


def pairs(block: Block) -> tuple[Ints, Ints]:
    """The rows of every event and other row that share a set."""
    y, groups = block.outcomes(), block.groups()
    events, others = np.flatnonzero(y), np.flatnonzero(y == 0)
    first = groups[others].searchsorted(groups[events], "left")
    counts = groups[others].searchsorted(groups[events], "right") - first
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(events, counts), others[np.repeat(first, counts) + within]
