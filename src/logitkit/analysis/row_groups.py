"""`evaluate(by=)`: the group or period of each row of the user's data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data.labels import check_paired
from logitkit.data.source import Source
from logitkit.errors import DataError, OptionError, did_you_mean
from logitkit.formula.encoded import Rows
from logitkit.formula.expression import columns_of, evaluate_column, nodes
from logitkit.formula.labels import column_folding
from logitkit.formula.levels import Lookup, Tally, spell
from logitkit.formula.syntax import Written, read_factor, written_column
from logitkit.tables.base import Table
from logitkit.tables.columns import Column, Frame, Numbers
from logitkit.tables.table import open_table

#: A group's number takes a byte for each row.
MOST_GROUPS = 250
#: Dates are grouped by the shortest period of which there are no more than this.
_MOST_PERIODS = 24
_MISSING = "(missing)"


class RowGroups(NamedTuple):
    name: str
    labels: Sequence[str]
    #: By position in the user's data: the place in `labels`.
    numbers: Array


def row_groups(by: Any, data: Any, table: Table | None, rows: Rows) -> RowGroups:
    """`by` is a column or expression, of the `table` if there is one, or a value for each row."""
    keep_case = rows.roles.keep_case
    if not isinstance(by, str):
        return _of_values(by, data, rows)
    if table is not None:
        by = table.header.resolve(by)
        written = _read(by, table.names, "")
        frames = table.frames(columns_of(written.expression), lenient=[by])
    else:
        frames = rows.frames
        names = frames.reduce(lambda frame: list(frame.columns), lambda first, _: first)
        hint = " The model keeps only the columns that it uses: give the table as data."
        if rows.typed is None:
            hint = " For arrays, by= may be an array with a value for each row."
        written = _read(by, names, hint)

    def column_of(frame: Frame) -> Column:
        written.check_date(lambda name: frame.columns[name].type)
        return evaluate_column(written.expression, frame)

    return _grouped(by, frames, column_of, keep_case)


def _read(text: str, names: Sequence[str], hint: str) -> Written:
    if text in names:
        return written_column(text)
    plain = not any(sign in text for sign in "()<>=`/")
    written = None if plain else read_factor(text, set(names))
    for name in [text] if written is None else columns_of(written.expression):
        if name not in names:
            raise DataError(
                f"There is no column {name!r} for by=.{did_you_mean(name, names)}{hint}"
            )
    assert written is not None
    learns = any(node[0] == "scale" for node in nodes(written.expression))
    if learns or written.transform not in (None, "C") or not columns_of(written.expression):
        raise OptionError(f"by= is a column, or an expression such as 'age >= 65', not {text!r}.")
    return written


def _of_values(values: Any, data: Any, rows: Rows) -> RowGroups:
    import pandas as pd

    if np.ndim(values) != 1:
        raise OptionError("by= is a column's name, or an array with a value for each row.")
    if data is not None:
        check_paired({"data": data[0] if isinstance(data, tuple) else data, "by": values})
    name = str(getattr(values, "name", None) or "group")
    n_rows = rows.n_read or rows.blocks.sum(len)
    if len(values) != n_rows:
        raise DataError(
            f"by= has {len(values):,} values, and the data has {n_rows:,} rows. Give one column's "
            "name, or a value for each row."
        )
    column = values if isinstance(values, pd.Series) else pd.Series(np.asarray(values))
    frames = open_table(column.to_frame(name)).frames([name], lenient=[name])
    return _grouped(name, frames, lambda frame: frame.columns[name], rows.roles.keep_case)


def _grouped(
    name: str, frames: Source[Frame], column_of: Callable[[Frame], Column], keep_case: bool
) -> RowGroups:
    def tally_of(frame: Frame) -> Tally:
        column = _in_whole_days(column_of(frame))
        return Tally.of(name, column.take(~column.missing()), None)

    tally = frames.sum(tally_of)
    if tally.type == "label":
        folding = column_folding(tally.labels(), keep_case)
        texts = list(tally.levels(folding))
        lookup = Lookup(texts, folding)
    elif tally.type == "date":
        lookup, texts = Lookup(tally.values), _periods(tally.values)
    else:
        lookup, texts = Lookup(tally.values), [spell(value, tally.type) for value in tally.values]
    places = {label: place for place, label in enumerate(dict.fromkeys([*texts, _MISSING]))}
    if len(places) - 1 > MOST_GROUPS:
        raise OptionError(
            f"by= takes up to {MOST_GROUPS} groups, and {name!r} has {len(places) - 1:,} values. "
            "Group them first, or give an expression such as 'age // 10 * 10'."
        )
    # A missing value is looked up as -1, and so gets the last of these.
    of_level = np.array([places[text] for text in [*texts, _MISSING]], np.uint8)

    def numbered(frame: Frame) -> tuple[Array, Array]:
        column = _in_whole_days(column_of(frame))
        levels = lookup(column) if len(texts) else np.full(len(frame), -1)
        return frame.positions, of_level[levels]

    last = max(frames.map(lambda frame: int(frame.positions.max(initial=0))))
    numbers = np.zeros(last + 1, np.uint8)
    for positions, found in frames.derive(numbered):
        numbers[positions] = found
    return RowGroups(name, list(places), numbers)


def _in_whole_days(column: Column) -> Column:
    if isinstance(column, Numbers) and column.type == "date":
        return Numbers(np.floor(column.values), "date")
    return column


def _periods(days: Floats) -> list[str]:
    """The day, month, quarter or year of each."""
    dates = days.astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    years = dates.astype("datetime64[Y]").astype(str)
    quarters = np.strings.add(
        years, np.array([" Q1", " Q2", " Q3", " Q4"])[months.astype(int) % 12 // 3]
    )
    choices = dates.astype(str), months.astype(str), quarters
    labels = next((found for found in choices if len(set(found)) <= _MOST_PERIODS), years)
    return list(map(str, labels))
