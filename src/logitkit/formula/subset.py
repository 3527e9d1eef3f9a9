"""`subset=`: a condition in the formula's language, and the rows that meet it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data.source import Source
from logitkit.errors import DataError, FormulaError, OptionError, did_you_mean
from logitkit.formula.expression import (
    Expression,
    columns_of,
    compares_text,
    evaluate,
    is_scaled,
    nodes,
)
from logitkit.formula.labels import Folding, column_folding
from logitkit.formula.learn import absent_choices
from logitkit.formula.levels import tally_present
from logitkit.formula.syntax import STRING, Written, read_factor, written_column
from logitkit.tables.base import Table
from logitkit.tables.columns import ColumnType, Frame, Labels

_LONE_EQUALS = re.compile(r"(?<![=!<>])=(?!=)")
_QUOTED = re.compile(rf"{STRING}|`[^`]*`")


@dataclass(frozen=True)
class Condition:
    """`Condition.read(text, names).learnt(frames, keep_case)` turns a frame into a mask."""

    written: Written
    #: Of comparisons with a label that no row has.
    notices: tuple[str, ...] = ()

    @classmethod
    def read(cls, text: str, names: Collection[str]) -> Condition:
        """Its `columns` need not be among the `names`, which only help to read unusual ones."""
        if not isinstance(text, str) or not text.strip():
            raise OptionError("subset= is a condition as text, such as 'age >= 18'.")
        if text in names:
            return cls(written_column(text))
        if _LONE_EQUALS.search(_QUOTED.sub("", text)):
            raise FormulaError(f"Cannot use the subset {text!r}: compare with ==, not =.")
        written = read_factor(text, set(names))
        expression = written.expression
        if written.transform is not None or is_scaled(expression) or not columns_of(expression):
            raise FormulaError(
                f"Cannot use the subset {text!r}: it must be true or false of each row by "
                "itself, as 'age >= 18' is."
            )
        return cls(written)

    @property
    def columns(self) -> list[str]:
        return columns_of(self.written.expression)

    @property
    def compared_with_text(self) -> list[str]:
        return [node[1] for node in nodes(self.written.expression) if compares_text(node)]

    def learnt(self, frames: Source[Frame], keep_case: bool) -> Condition:
        """Set to match labels as each column's own levels do. The frames must have `columns`."""
        if not (names := self.compared_with_text):
            return self
        found = frames.sum(lambda frame: tuple(tally_present(name, frame) for name in names))
        tallies = {tally.name: tally for tally in found if tally.type == "label"}
        foldings = {name: column_folding(t.labels(), keep_case) for name, t in tallies.items()}
        written = replace(self.written, expression=_folded(self.written.expression, foldings))
        return Condition(written, tuple(absent_choices(written, tallies)))

    def __call__(self, frame: Frame) -> Mask:
        """A row for which a missing value leaves it undecided does not meet it."""
        return np.asarray(self.truth(frame) == 1)

    def truth(self, frame: Frame) -> Floats:
        """1, 0, or NaN where it is undecided."""
        if not len(frame):  # its columns' types mean nothing
            return np.empty(0)
        self.written.check_date(lambda name: frame.columns[name].type)
        return self._truth(self.written.expression, frame)

    def _truth(self, expression: Expression, frame: Frame) -> Floats:
        """As in R and SQL, true or unknown is true, and false and unknown is false."""
        head, *arguments = expression
        if head == "not":
            return 1 - self._truth(arguments[0], frame)
        if head in ("and", "or"):
            first, second = (self._truth(argument, frame) for argument in arguments)
            deciding = float(head == "or")
            decided = (first == deciding) | (second == deciding)
            return np.where(decided, deciding, np.minimum(first, second))
        if head == "column" and isinstance(column := frame.columns[arguments[0]], Labels):
            example = column.levels[0] if column.levels else "yes"
            raise DataError(
                f"The subset needs true or false, but {arguments[0]!r} holds categories. Compare "
                f"it with one, as in {written_column(arguments[0]).text} == {example!r}."
            )
        values = evaluate(expression, frame)
        if (other := (values != 0) & (values != 1) & ~np.isnan(values)).any():
            raise DataError(
                f"The subset needs true or false, but {self.written.name} gives numbers such as "
                f"{values[other.argmax()]:g}. Write a comparison, such as 'age >= 18'."
            )
        return values


def _folded(node: Expression, foldings: Mapping[str, Folding]) -> Expression:
    if node[0] == "is":
        return ("is", node[1], foldings.get(node[1], Folding.NONE), *node[3:])
    return tuple(_folded(part, foldings) if isinstance(part, tuple) else part for part in node)


class Selection(NamedTuple):
    #: Every row, which a survey's design needs.
    whole: Source[Frame]
    #: Those in the subset.
    frames: Source[Frame]
    notices: tuple[str, ...] = ()
    n_outside: int = 0


def select(
    table: Table,
    subset: str | None,
    keep_case: bool,
    names: Sequence[str],
    types: Mapping[str, ColumnType] | None = None,
    lenient: Sequence[str] = (),
) -> Selection:
    """Read these columns, as `Table.frames` does, and choose the rows."""
    if subset is None:
        whole = table.frames(names, types, lenient)
        return Selection(whole, whole)
    condition = Condition.read(subset, table.names)
    if absent := [name for name in condition.columns if name not in table.names]:
        hint = did_you_mean(absent[0], table.names) or " Text to compare with goes in quotes."
        raise DataError(f"There is no column {absent[0]!r}, which the subset names.{hint}")
    further = [name for name in condition.columns if name not in names]
    labels = [name for name in further if name in condition.compared_with_text]
    whole = table.frames([*names, *further], types, [*lenient, *labels])
    condition = condition.learnt(whole, keep_case)

    def counts(frame: Frame) -> tuple[int, int, int]:
        truth = condition.truth(frame)
        return len(frame), int(np.count_nonzero(truth == 1)), int(np.isnan(truth).sum())

    n_rows, n_members, n_undecided = whole.sum(counts)
    if n_rows and not n_members:
        raise DataError(" ".join([f"No row is in the subset {subset!r}.", *condition.notices]))
    notice = f"The subset {subset} has {n_members:,} of the {n_rows:,} rows."
    if n_undecided:
        notice += f" A missing value leaves it undecided for {n_undecided:,}, which are left out."
    frames = whole.derive(lambda frame: frame.take(np.flatnonzero(condition(frame))))
    if frames.in_memory:
        frames = frames.store()
    return Selection(whole, frames, (notice, *condition.notices), n_rows - n_members)
