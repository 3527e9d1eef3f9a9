"""The user's marks for a missing value, which match by value: -999 also marks -999.0."""

import math
from functools import lru_cache
from typing import Any

from logitkit.tables.columns import ColumnType
from logitkit.tables.values import DATES, NUMERIC, clean, interpret, spell


@lru_cache(maxsize=64)
def marked_values(marks: tuple[str, ...], column_type: ColumnType = "number") -> dict[str, float]:
    """The marks that are numbers, or for "date" dates, with their values. Do not change it."""
    kinds = DATES if column_type == "date" else NUMERIC
    meanings = {mark: interpret(mark) for mark in marks}
    return {
        mark: meaning.second if math.isnan(meaning.first) else meaning.first
        for mark, meaning in meanings.items()
        if meaning.kind in kinds
    }


def matching_marks(text: str, marks: tuple[str, ...], decimal: str | None = ".") -> set[str]:
    """The marks that a cell's cleaned text is, by spelling or by value.

    `decimal` settles a number such as 1.234. With None, only a spelling can match that.
    """
    found = {text} if text in marks else set()
    if not marked_values(marks) and not marked_values(marks, "date"):
        return found
    kind, first, second, _ = interpret(text)
    readings = [value for value in (first, second) if not math.isnan(value)]
    if not (kind in NUMERIC or kind in DATES) or (decimal is None and readings[0] != readings[-1]):
        return found
    value = readings[-1] if decimal == "," and kind in NUMERIC else readings[0]
    candidates = marked_values(marks, "date" if kind in DATES else "number")
    return found | {mark for mark, marked in candidates.items() if marked == value}


def is_marked(cell: Any, marks: tuple[str, ...], decimal: str | None = None) -> bool:
    """Whether a cell, be it text, a number or a date, is one of the marks."""
    if not marks:
        return False
    decimal = decimal if isinstance(cell, str) else "."
    return bool(matching_marks(clean(spell(cell)), marks, decimal or "."))
