"""The user's marks for a missing value, which match by value: -999 also marks -999.0."""

import math
from functools import lru_cache
from typing import Any

from logitkit.tables.columns import ColumnType
from logitkit.tables.values import DATES, NUMERIC, QUANTITIES, clean, interpret, spell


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


def matching_marks(text: str, marks: tuple[str, ...], assume_point: bool) -> set[str]:
    """The marks that a cell's cleaned text is, by spelling or by value.

    Without `assume_point`, only a spelling can match a number such as 1.234, which has two values.
    """
    found = {text} if text in marks else set()
    if not marked_values(marks) and not marked_values(marks, "date"):
        return found
    kind, first, second, _ = interpret(text)
    readings = [value for value in (first, second) if not math.isnan(value)]
    if kind not in QUANTITIES or (len(set(readings)) > 1 and not assume_point):
        return found
    candidates = marked_values(marks, "date" if kind in DATES else "number")
    return found | {mark for mark, marked in candidates.items() if marked == readings[0]}


def is_marked(cell: Any, marks: tuple[str, ...]) -> bool:
    """Whether a cell, be it text, a number or a date, is one of the marks."""
    return bool(marks and matching_marks(clean(spell(cell)), marks, assume_point=True))
