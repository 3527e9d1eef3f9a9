"""Copies of some rows, some columns or a few digits of the blocks in memory.

The dense columns of all the parts go into one array. A large one gets large pages, which the
system hands over several times as fast.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from logitkit.arrays import Array, Ints
from logitkit.data import products
from logitkit.data.block import Block, join
from logitkit.data.source import MemorySource, Source
from logitkit.kernels import coarse, columnwise
from logitkit.kernels.rows import gather_rows


def of_rows(picks: Sequence[tuple[Block, Ints]], parts: int) -> list[Block]:
    """The given rows of each block, in about so many parts."""
    first, lengths = picks[0][0], [len(rows) for _, rows in picks]
    copy = first.empty_dense(sum(lengths), first.dense.shape[1])

    def fill(block: Block, rows: Ints, out: Array) -> Block:
        if out.size:
            gather_rows(block.columns[0], rows, out)
        return block.replace(dense=block.dense[:, :0]).take(rows)

    jobs = [(*pick, out) for pick, out in zip(picks, cut(copy, lengths), strict=True)]
    return _joined(
        MemorySource[tuple[Block, Ints, Array]](jobs).map(lambda j: fill(*j)), copy, parts
    )


def of_columns(blocks: Sequence[Block], slots: Ints, parts: int) -> list[Block]:
    """These rising slots, which include slot 0, in about so many parts."""
    first, lengths = blocks[0], list(map(len, blocks))
    copy = first.empty_dense(sum(lengths), int((slots[1:] <= first.dense.shape[1]).sum()))
    jobs = MemorySource[tuple[Block, Array]]([*zip(blocks, cut(copy, lengths), strict=True)])
    return _joined(jobs.map(lambda job: products.narrowed(job[0], slots, job[1])), copy, parts)


def coarsened(source: Source[Block]) -> Source[Block]:
    """Blocks that have only dense columns, each with its `coarse` copy."""
    blocks = list(source)
    columns, lengths = blocks[0].dense.shape[1], list(map(len, blocks))
    copy = np.zeros((sum(lengths), columns + -columns % coarse.ROW_MULTIPLE), np.int16)

    def fill(job: tuple[Block, Array]) -> Block:
        block, values = job
        units = np.empty((-(-len(block) // coarse.BAND), columns))
        coarse.coarsen(*block.columns[:2], values, units)
        return block.replace(coarse=(values, units))

    return MemorySource[Block]([*zip(blocks, cut(copy, lengths), strict=True)], fill).store()


def by_columns(blocks: Sequence[Block]) -> tuple[Ints, Ints, Array]:
    """Every column but the constant in CSC form: where each starts, rows, and float32 values."""
    parts = MemorySource[Block](blocks, products.as_sparse).store()

    def count(part: Any) -> Ints:
        counts = np.zeros(part.shape[1], np.int64)
        columnwise.count_by_column(part.indices, counts)
        return counts

    counts = np.array(parts.map(count))
    starts = np.concatenate([[0], np.cumsum(counts.sum(axis=0))])
    places = starts[:-1] + np.cumsum(counts, axis=0) - counts
    # Side by side, an entry's row and value share a cache line.
    entries = np.empty((starts[-1], 2), np.uint32)
    rows, values = entries[:, 0], entries[:, 1].view(np.float32)

    def fill(job: tuple[Any, int, Ints]) -> None:
        part, first_row, own = job
        columnwise.place_by_column(
            part.indptr, part.indices, part.data, first_row, own, rows, values
        )

    first_rows = accumulate(map(len, blocks[:-1]), initial=0)
    MemorySource[Any]([*zip(parts, first_rows, places, strict=True)]).map(fill)
    return starts, rows, values


def cut(copy: Array, lengths: Sequence[int]) -> list[Array]:
    return [copy[end - n : end] for n, end in zip(lengths, accumulate(lengths), strict=True)]


def _joined(blocks: list[Block], dense: Array, parts: int) -> list[Block]:
    """Consecutive blocks as fewer, whose dense columns are already together in `dense`."""
    step = -(-len(blocks) // parts)
    groups = [blocks[i : i + step] for i in range(0, len(blocks), step)]
    views = cut(dense, [sum(map(len, group)) for group in groups])
    return [
        join([block.replace(dense=block.dense[:, :0]) for block in group]).replace(dense=view)
        for group, view in zip(groups, views, strict=True)
    ]
