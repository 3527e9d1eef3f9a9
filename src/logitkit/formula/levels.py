"""Categories: how they are spelt, counted over the parts of a source, and recognised again."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import DataError
from logitkit.tables import values as cells
from logitkit.tables.columns import Column, ColumnType, Labels

MAX_LEVELS = 1_000_000
#: In each pair the second word is the event.
PAIRS = (
    ("no", "yes"),
    ("n", "y"),
    ("false", "true"),
    ("negative", "positive"),
    ("absent", "present"),
    ("control", "case"),
    ("benign", "malignant"),
)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
_EPOCH = datetime(1970, 1, 1)


def spell(value: float, kind: ColumnType = "number") -> str:
    """A number as a level's name: 2 rather than 2.0, True, 2020-01-31."""
    if kind == "boolean":
        return str(bool(value))
    if kind == "date" and -719_162 <= value < 2_932_897:
        return str(_EPOCH + timedelta(days=value)).removesuffix(" 00:00:00")
    return cells.spell(float(value))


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
    return float(text) if len(text) < 16 + 8 * ("." in text) and _NUMBER.fullmatch(text) else None


def is_yes_no(labels: Sequence[str]) -> bool:
    """Whether the labels are, in any case, words of one known pair."""
    words = {label.casefold() for label in labels[:64]}
    return len(labels) <= 64 and any(words <= set(pair) for pair in PAIRS)


@dataclass(frozen=True)
class Tally:
    """A column's distinct values and the weight of each, which can be zero. Tallies add."""

    name: str
    values: Any  # a tuple of labels, or sorted numbers
    weights: Floats
    type: ColumnType
    declared: bool = False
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
        return cls(name, *count_numbers(column.values, weights), column.type, False, limit)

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
        declared = all(tally.declared for tally in (self, other) if len(tally.values))
        return Tally(self.name, values, weights, self.type, declared, self.limit)

    def present(self, key: Callable[[str], Any] | None = None) -> dict[Any, float]:
        """The weight of each value that occurs, in level order.

        Labels with the same `key` are merged under their commonest spelling.
        """
        values = self.values if self.type == "label" else self.values.tolist()
        pairs = [pair for pair in zip(values, self.weights.tolist(), strict=True) if pair[1]]
        if key is not None and self.type == "label":
            groups: dict[Any, list[tuple[str, float]]] = {}
            for pair in pairs:
                groups.setdefault(key(pair[0]), []).append(pair)
            pairs = [
                (max(group, key=lambda pair: (pair[1], pair[0]))[0], sum(w for _, w in group))
                for group in groups.values()
            ]
            if is_yes_no([label for label, _ in pairs]) and not self.declared:
                return dict(sorted(pairs, key=lambda pair: pair[0].casefold()))
        return dict(pairs if self.declared else sorted(pairs))


def count_numbers(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The sorted distinct values and their total weights; without a sort for small integers."""
    if len(values) > 256 and (low := values.min()) >= values.max() - len(values) > -1e15:
        with np.errstate(invalid="ignore"):
            whole = values.astype(np.intp)
        if low < 1e15 and (whole == values).all():
            whole -= int(low)
            counts = np.bincount(whole, weights)
            found = np.flatnonzero(counts)
            return found + low + 0.0, counts[found].astype(float)
    if weights is None:
        distinct, counts = np.unique(values, return_counts=True)
    else:
        distinct, inverse = np.unique(values, return_inverse=True)
        counts = np.bincount(inverse, weights, len(distinct))
    return distinct + 0.0, counts.astype(float)  # adding zero turns -0.0 into 0.0


class Lookup:
    """Finds the place of each value among known levels; -1 where it is missing or unknown."""

    def __init__(self, levels: Sequence[Any], folded: bool = False) -> None:
        self.levels = levels
        self.folded = folded
        self._last: tuple[Any, Any] = (None, None)

    @cached_property
    def places(self) -> dict[Any, int]:
        levels = map(str.casefold, self.levels) if self.folded else self.levels
        return {level: place for place, level in enumerate(levels)}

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
        order = np.argsort(self.levels)
        values = np.asarray(self.levels, float)[order]
        return np.append(values, np.nan), np.append(order, -1).astype(np.int32)

    def find(self, label: str) -> int:
        place = self.places.get(label.casefold() if self.folded else label)
        return self.by_number.get(as_number(label), -1) if place is None else place

    def __call__(self, column: Column) -> Ints:
        if isinstance(column, Labels):
            levels, table = self._last  # parts cut from one frame share their levels
            if levels is not column.levels:
                table = np.array([*map(self.find, column.levels), -1], np.int32)
                self._last = column.levels, table
            places: Ints = table.take(column.codes)
            return places
        values, order = self._sorted
        nearest = np.searchsorted(values, column.values)
        places = order.take(nearest)
        places[values.take(nearest) != column.values] = -1
        return places
