"""Typed columns: what every file and data frame becomes."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias

import numpy as np

from logitkit.arrays import Floats, Ints, Mask

#: A date is a number of days since 1970-01-01, and a boolean is 0 or 1.
ColumnType: TypeAlias = Literal["number", "boolean", "date", "label"]


class Declared(IntEnum):
    """What a categorical dtype says of its levels."""

    NOTHING = 0
    #: The order to list them in, and so the reference.
    LISTING = 1
    #: That they run from low to high.
    RANKING = 2


@dataclass(frozen=True)
class Numbers:
    """Float64 values, NaN where missing. They may share memory with the caller's table."""

    values: Floats
    type: Literal["number", "boolean", "date"] = "number"

    def missing(self) -> Mask:
        return np.isnan(self.values)

    def take(self, rows: slice | Ints | Mask) -> "Numbers":
        return Numbers(self.values[rows], self.type)


@dataclass(frozen=True)
class Labels:
    """Trimmed text as int32 codes into `levels`, -1 where missing.

    Levels are distinct, may include some that no row has, and belong to this frame alone.
    Their order means only what is `declared`.
    """

    codes: Ints
    levels: tuple[str, ...]
    declared: Declared = Declared.NOTHING
    type: Literal["label"] = "label"

    def missing(self) -> Mask:
        return self.codes < 0

    def take(self, rows: slice | Ints | Mask) -> "Labels":
        return Labels(self.codes[rows], self.levels, self.declared)


Column: TypeAlias = Numbers | Labels


@dataclass(frozen=True)
class Frame:
    """Some rows of a table. A column has the same type in every frame of a source."""

    columns: dict[str, Column]
    #: Each row's place in the whole table, from 0.
    positions: Ints

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: slice | Ints | Mask) -> "Frame":
        taken = {name: column.take(rows) for name, column in self.columns.items()}
        return Frame(taken, self.positions[rows])

    def only(self, names: Iterable[str]) -> "Frame":
        return Frame({name: self.columns[name] for name in names}, self.positions)
