"""Matched sets as blocks: each set's rows side by side, and as differences from one of them."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block, join, part_bounds
from logitkit.data.source import MemorySource, Source
from logitkit.errors import DataError, OutcomeError
from logitkit.kernels.groups import subtract_rows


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
    informs, whole = (events > 0) & (events < sizes), join(list(blocks))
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
    even = [part.start for part in part_bounds(len(rows), whole.dense.shape[1] + 8, whole.width)]
    cuts = np.unique([*starts[starts.searchsorted(even)], len(rows)])
    parts = MemorySource[slice](list(map(slice, cuts[:-1], cuts[1:])))
    return parts.derive(lambda part: differences(whole, rows[part], anchors[part])).store()


def differences(block: Block, rows: Ints, anchors: Ints) -> Block:
    """The given rows, each less the columns of another."""
    dense = np.empty((len(rows), block.dense.shape[1]))
    subtract_rows(block.columns[0], rows, anchors, dense)
    rest = products.sparse_part(block)
    if rest is not None:
        rest = rest[rows] - rest[anchors]
        rest.sum_duplicates()
    bare = block.replace(dense=block.dense[:, :0], codes=None, sparse=None, centre=None)
    return bare.take(rows).replace(dense=dense, sparse=rest)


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
