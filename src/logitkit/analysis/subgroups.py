"""A model's training rows in subgroups, by columns of the model or of its training table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.analysis.slices import as_written
from logitkit.arrays import Ints
from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.errors import DataError, OptionError, did_you_mean
from logitkit.feedback import notify
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.formula.labels import column_folding
from logitkit.formula.levels import Lookup, Tally, tally_present
from logitkit.formula.subset import Condition
from logitkit.tables.columns import Frame
from logitkit.tables.table import open_table

MOST_SUBGROUPS = 100


def subgroups(fit: Fit, by: Sequence[str], subset: str | None, data: Any) -> dict[Any, Rows]:
    """The rows that meet `subset`, for each tuple of the values of `by` that some of them have.

    A model keeps only the columns that it uses. Others come from `data`, its training table.
    """
    rows = fit.training().rows
    if not by and subset is None:
        return {(): rows}
    frames, condition = _frames_and_condition(fit, rows, by, subset, data)
    tallies = frames.sum(lambda frame: tuple(tally_present(name, frame) for name in by))
    groupings = [_grouping(fit, tally) for tally in tallies]

    def members(frame: Frame) -> tuple[Ints, Ints]:
        frame = frame if condition is None else frame.take(condition(frame))
        places = [find(frame.columns[name]) for name, (find, _) in zip(by, groupings, strict=True)]
        return frame.positions, np.array(places, np.int32).reshape(len(by), len(frame)).T

    positions, places = map(np.concatenate, zip(*frames.map(members), strict=True))
    fitted = np.isin(positions, np.concatenate(rows.blocks.map(_counted_positions)))
    known = (places >= 0).all(axis=1)
    if unknown := int(np.count_nonzero(fitted & ~known)):
        notify(f"{unknown:,} of the model's rows are in no subgroup: {' or '.join(by)} is missing.")
    positions, places = positions[fitted & known], places[fitted & known]
    if not len(positions):
        where = "a subgroup" if subset is None else f"the subset {subset!r}"
        raise DataError(f"None of the model's rows is in {where}.")
    if not by:
        return {(): _at_positions(rows, positions)}
    keys, groups = np.unique(places, axis=0, return_inverse=True)
    if len(keys) > MOST_SUBGROUPS:
        raise OptionError(_too_many(" and ".join(by), len(keys)))
    return {
        tuple(values[place] for (_, values), place in zip(groupings, key, strict=True)): (
            _at_positions(rows, positions[groups.ravel() == group])
        )
        for group, key in enumerate(keys)
    }


def _frames_and_condition(
    fit: Fit, rows: Rows, by: Sequence[str], subset: str | None, data: Any
) -> tuple[Source[Frame], Condition | None]:
    frames, encoding = rows.frames, fit.table_encoding
    names = kept = list(next(iter(frames)).columns)
    table = None
    if data is not None and rows.typed is not None:
        table = open_table(data, known=encoding.conventions)
        names = list(table.names)
    condition = None if subset is None else Condition.read(subset, names)
    needed = list(dict.fromkeys([*by, *(condition.columns if condition else [])]))
    for name in (name for name in needed if name not in names and name not in kept):
        hint = did_you_mean(name, names)
        if table is None and not hint and rows.typed is not None:
            hint = " It keeps only the columns that it uses, so give its training table as data=."
        raise DataError(f"The {'model' if table is None else 'data'} has no column {name!r}.{hint}")
    if table is not None and not set(needed) <= set(kept):
        types = {name: kind for name, kind in encoding.types.items() if name in needed}
        labels = [*by, *(condition.compared_with_text if condition else [])]
        frames = table.frames(needed, types, [name for name in labels if name not in types])
    if condition is not None:
        condition = condition.learnt(frames, fit.roles.keep_case)
        for notice in condition.notices:
            notify(notice)
    return frames, condition


def _grouping(fit: Fit, tally: Tally) -> tuple[Lookup, list[Any]]:
    """What finds each row's value among a column's, and those values as the user knows them."""
    if tally.type != "label":
        numbers = list(tally.present())
        if len(numbers) > MOST_SUBGROUPS:
            raise OptionError(_too_many(tally.name, len(numbers)))
        return Lookup(numbers), [as_written(number, tally.type) for number in numbers]
    folding = column_folding(tally.labels(), fit.roles.keep_case)
    levels = list(tally.levels(folding))
    return Lookup(levels, folding), levels


def _too_many(names: str, count: int) -> str:
    return (
        f"The values of {names} make {count:,} subgroups, and the limit is {MOST_SUBGROUPS}. "
        "For a range of a number, give a subset such as 'age >= 65'."
    )


def _counted_positions(block: Block) -> Ints:
    return block.row_positions()[block.weights() > 0]


def _at_positions(rows: Rows, positions: Ints) -> Rows:
    """The rows are taken anew in each round, so that subgroups together hold no copy of them."""
    typed = None if rows.typed is None else rows.typed.derive(partial(_frame_at, positions))
    return replace(rows, blocks=rows.blocks.derive(partial(_block_at, positions)), typed=typed)


def _frame_at(positions: Ints, frame: Frame) -> Frame:
    return frame.take(np.isin(frame.positions, positions))


def _block_at(positions: Ints, block: Block) -> Block:
    return block.take(np.flatnonzero(np.isin(block.row_positions(), positions)))
