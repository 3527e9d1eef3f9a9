"""Categories: how they are spelt, counted over the parts of a source, and recognised again."""

from __future__ import annotations

import hashlib
import math
import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import compress, count, repeat
from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats, Ints, search
from logitkit.errors import DataError
from logitkit.formula.labels import (
    Folding,
    all_differ,
    column_folding,
    is_yes_no,
    label_key,
    label_keys,
    spelling_notices,
)
from logitkit.tables import values as cells
from logitkit.tables.columns import Column, ColumnType, Declared, Frame, Labels, Numbers

MAX_LEVELS = 1_000_000
#: Up to this many rows, a sort or a search is quicker than setting up a table of whole numbers.
_FEW_ROWS = 256
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
#: PostgreSQL exports its booleans as these letters.
_INITIALS = {"false": "f", "true": "t"}
#: Threads that work on parts of one frame wait for one table of places, and do not each make it.
_MAKING_TABLE = threading.Lock()
_EPOCH = datetime(1970, 1, 1)


def spell(value: float, kind: ColumnType = "number") -> str:
    """A number as a level's name: 2 rather than 2.0, True, 2020-01-31."""
    if kind == "boolean":
        return str(bool(value))
    if kind == "date" and -719_162 <= value < 2_932_897:
        return str(_EPOCH + timedelta(days=value)).removesuffix(" 00:00:00")
    return cells.spell(float(value))


def spell_cell(column: Column, row: int) -> str:
    if isinstance(column, Labels):
        return str(column.levels[column.codes[row]])
    return spell(column.values[row], column.type)


def as_number(value: Any, kind: ColumnType = "number") -> float | None:
    """What `value` would be in a numeric column of the given kind, if anything."""
    if isinstance(value, int | float | np.number | np.bool_):
        return float(value)
    text = str(value).strip()
    if kind == "date":
        try:
            return (datetime.fromisoformat(text) - _EPOCH) / timedelta(days=1)
        except (ValueError, TypeError):
            return None
    if kind == "boolean" and text.casefold() in ("false", "true"):
        return float(text.casefold() == "true")
    # Longer numbers are identifiers, which floating point would run together.
    longest = 23 if "." in text else 15
    return float(text) if len(text) <= longest and _NUMBER.fullmatch(text) else None


@dataclass(frozen=True)
class Tally:
    """A column's distinct values and the weight of each, which can be zero. Tallies add."""

    name: str
    values: Any  # a tuple of labels, or sorted numbers
    weights: Floats
    type: ColumnType
    declared: Declared = Declared.NOTHING
    limit: float = MAX_LEVELS

    def __post_init__(self) -> None:
        if len(self.values) > self.limit and np.count_nonzero(self.weights) > self.limit:
            raise DataError(
                f"{self.name!r} has more than {self.limit:,} different values, too many for "
                "categories. Group its values, or leave it out."
            )

    @classmethod
    def of(
        cls, name: str, column: Column, weights: Floats | None, limit: float = MAX_LEVELS
    ) -> Tally:
        """Count a column that has no missing value."""
        if isinstance(column, Labels):
            counts = np.bincount(column.codes, weights, len(column.levels)).astype(float)
            return cls(name, column.levels, counts, "label", column.declared, limit)
        return cls(
            name, *count_numbers(column.values, weights), column.type, Declared.NOTHING, limit
        )

    @classmethod
    def of_known(cls, name: str, column: Column, weights: Floats | None = None) -> Tally:
        """Count the rows that have a value, however many the values are."""
        if (missing := column.missing()).any():
            column = column.take(~missing)
            weights = None if weights is None else weights[~missing]
        return cls.of(name, column, weights, math.inf)

    def __add__(self, other: Tally) -> Tally:
        values: Any
        if self.type != "label":
            both = np.concatenate([self.values, other.values])
            values, weights = count_numbers(both, np.concatenate([self.weights, other.weights]))
        elif self.values is other.values or self.values == other.values:
            values, weights = self.values, self.weights + other.weights
        else:
            merged = dict(zip(self.values, self.weights.tolist(), strict=True))
            for label, weight in zip(other.values, other.weights.tolist(), strict=True):
                merged[label] = merged.get(label, 0.0) + weight
            values, weights = tuple(merged), np.fromiter(merged.values(), float, len(merged))
        declared = min((t.declared for t in (self, other) if len(t.values)), default=self.declared)
        return Tally(self.name, values, weights, self.type, declared, self.limit)

    def present(self, key: Callable[[str], Any] | None = None) -> dict[Any, float]:
        """The weight of each value that occurs, in level order.

        Labels with the same `key` are merged under their commonest spelling.
        """
        values = self.values if self.type == "label" else self.values.tolist()
        weights = self.weights.tolist()
        found = dict(compress(zip(values, weights, strict=True), weights))
        if key is not None and self.type == "label":
            found = dict(_merged(list(found.items()), key))
            if is_yes_no(found) and not self.declared:
                return {label: found[label] for label in sorted(found, key=str.casefold)}
        return found if self.declared else {value: found[value] for value in sorted(found)}

    def labels(self) -> list[str]:
        """The labels that occur, in every spelling and in no order; none if it counts numbers."""
        return list(compress(self.values, self.weights.tolist())) if self.type == "label" else []

    def column(self, values: Sequence[Any]) -> Column:
        """Some of the values, as a row each."""
        if self.type == "label":
            return Labels(np.arange(len(values), dtype=np.int32), tuple(values))
        return Numbers(np.array(values, float), self.type)

    def levels(self, folding: Folding) -> list[Any]:
        """The values that occur, in level order, with the spellings of a label as one."""
        return self.weighed_levels(folding)[0]

    def lookup(self, keep_case: bool) -> Lookup:
        """What numbers the values, as groups, alike in every part."""
        if self.type != "label":
            return Lookup(self.values)
        folding = column_folding(self.labels(), keep_case)
        return Lookup(self.levels(folding), folding)

    def weighed_levels(self, folding: Folding) -> tuple[list[Any], Floats]:
        labels = self.labels()
        # Telling words from codes is slow, and matters only if some labels are alike.
        if not labels or not all_differ(labels) or is_yes_no(labels):
            found = self.present(partial(label_key, folding=folding))
            return list(found), np.array(list(found.values()))
        weights = self.weights[self.weights != 0]
        if self.declared:
            return labels, weights
        order = sorted(range(len(labels)), key=labels.__getitem__)
        return [labels[k] for k in order], weights[order]

    def spelling_notices(self, lookup: Lookup) -> list[str]:
        """Say which labels were merged into the levels of `lookup`."""
        if len(labels := self.labels()) <= len(lookup.levels):
            return []
        others = set(labels).difference(lookup.levels)
        return spelling_notices(self.name, {o: lookup.levels[lookup.find(o)] for o in others})


def tally_present(name: str, frame: Frame, _weights: Floats | None = None) -> Tally:
    """A column's values, each row counted once."""
    return Tally.of_known(name, frame.columns[name])


def _merged(pairs: list[tuple[str, float]], key: Callable[[str], Any]) -> list[tuple[str, float]]:
    keys = [key(label) for label, _ in pairs]
    if len(set(keys)) == len(keys):
        return pairs
    groups: dict[Any, list[tuple[float, str]]] = {}
    for shared, (label, weight) in zip(keys, pairs, strict=True):
        groups.setdefault(shared, []).append((weight, label))
    return [(max(group)[1], sum(weight for weight, _ in group)) for group in groups.values()]


def count_numbers(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The sorted distinct values and their total weights; without a sort for small integers."""
    if not len(values):
        return values, values
    many = len(values) > _FEW_ROWS
    if many and abs(low := values.min()) < 1e15 and values.max() - low <= len(values):
        whole = values.astype(np.intp)
        if (whole == values).all():
            whole -= int(low)
            counts = np.bincount(whole, weights)
            (steps,) = counts.nonzero()
            return steps + (low + 0.0), counts[steps].astype(float)
    if weights is None:
        found, counts = np.unique(values, return_counts=True)
    else:
        found, inverse = np.unique(values, return_inverse=True)
        counts = np.bincount(inverse, weights, len(found))
    return found + 0.0, counts.astype(float)  # adding zero turns -0.0 into 0.0


def distinct(values: Array) -> Array:
    """`np.unique`, which since NumPy 2.3 hashes integers, and takes ten times as long as a sort."""
    values = np.sort(values)
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


class Lookup:
    """Finds the place of each value among known levels; -1 where it is missing or unknown."""

    def __init__(self, levels: Sequence[Any], folded: Folding = Folding.NONE) -> None:
        self.levels = levels
        self.folded = folded
        self._last: tuple[Any, Any] = (None, None)

    @cached_property
    def places(self) -> dict[Any, int]:
        """Each level's place by its key."""
        if not self.folded:
            return self._as_spelt
        return dict(zip(label_keys(self.levels, self.folded), count()))

    @cached_property
    def _as_spelt(self) -> dict[Any, int]:
        return dict(zip(self.levels, count()))

    @cached_property
    def by_number(self) -> dict[float | None, int]:
        """Labels by their value as numbers, so that 2.0 finds "2"; -1 for "7" beside "007"."""
        places: dict[float | None, int] = {}
        for place, level in enumerate(self.levels):
            if (number := as_number(level)) is not None:
                places[number] = -1 if number in places else place
        return places

    @cached_property
    def _sorted(self) -> tuple[Floats, Ints]:
        """The levels in rising order and then NaN; and the place of each, and then -1."""
        values = np.empty(len(self.levels) + 1)
        values[:-1], values[-1] = self.levels, np.nan
        order = values.argsort(kind="stable").astype(np.int32)
        values, order[-1] = values.take(order), -1
        return values, order

    @cached_property
    def _by_whole_number(self) -> Ints | None:
        """Places from the lowest level on, then -1, if the levels are close whole numbers."""
        values, order = (array[:-1] for array in self._sorted)
        if not len(values) or values[-1] - values[0] > 8 * len(values) or (values % 1).any():
            return None
        table = np.full(int(values[-1] - values[0]) + 2, -1, np.int32)
        table[(values - values[0]).astype(np.intp)] = order
        return table

    def find(self, label: str) -> int:
        if (place := self._as_spelt.get(label)) is not None:
            return place
        key = label_key(label, self.folded)
        place = self.places.get(key)
        if place is None and self.folded == Folding.ALL and self.places.keys() <= {"f", "t"}:
            place = self.places.get(_INITIALS.get(key))
        if place is None and (number := as_number(key)) is not None:
            place = self.by_number.get(number)
        return -1 if place is None else place

    def _table(self, labels: tuple[str, ...]) -> Ints:
        """The place of each label, and then of a missing one."""
        with _MAKING_TABLE:
            if self._last[0] is not labels:  # parts cut from one frame share their levels
                table = np.array([*map(self._as_spelt.get, labels, repeat(-1)), -1], np.int32)
                for other in np.flatnonzero(table[:-1] < 0).tolist():
                    table[other] = self.find(labels[other])
                self._last = labels, table
            places: Ints = self._last[1]
        return places

    def __call__(self, column: Column) -> Ints:
        places: Ints
        if isinstance(column, Labels):
            places = self._table(column.levels).take(column.codes)
            return places
        values, order = self._sorted
        # On many rows, a table is ten times as quick as a search.
        if len(column.values) > _FEW_ROWS and (table := self._by_whole_number) is not None:
            with np.errstate(invalid="ignore"):
                steps = (column.values - values[0]).astype(np.intp)
            found = (values[0] + steps == column.values) & (steps >= 0)
            return np.where(found, table.take(steps, mode="clip"), np.int32(-1))
        nearest = search(values, column.values)
        places = order.take(nearest)
        places[values.take(nearest) != column.values] = -1
        return places


def group_numbers(column: Column, folding: Folding) -> Ints:
    """Numbers that every part agrees on without a round to list the groups."""
    if not isinstance(column, Labels):
        return (column.values + 0.0).view(np.int64)
    used, places = np.unique(column.codes, return_inverse=True)
    keys = (label_key(column.levels[i], folding).encode() for i in used)
    digests = (hashlib.blake2b(key, digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), np.int64)[places]
