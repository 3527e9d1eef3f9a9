"""Deciding a column's type and conventions from the evidence of all its rows."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.errors import DataError
from logitkit.feedback import notify
from logitkit.tables.cells import Cells, Evidence, Example
from logitkit.tables.columns import Column, ColumnType, Labels, Numbers
from logitkit.tables.reading import Reading, option
from logitkit.tables.values import DATES, NUMERIC, WORDS, Kind

#: Up to this many distinct numbers may be categories beside words.
_FEW_NUMBERS = 20
_ALLOWED = {
    "number": NUMERIC | {Kind.BOOLEAN},
    "boolean": {Kind.BOOLEAN, Kind.YES_NO, Kind.BIT},
    "date": DATES,
}
_PLURAL = {"number": "numbers", "boolean": "true or false", "date": "dates"}


class Plan(NamedTuple):
    type: ColumnType
    #: Whether the decimal mark is a comma, or the month comes first.
    second: bool = False
    #: The marks that mean missing in a column of labels.
    missing: frozenset[str] = frozenset()


class _Unsettled(Exception):
    """A cell stands in the way. Finding its line is costly, and not always needed."""

    def __init__(self, cell: Example, problem: str) -> None:
        self.cell, self.problem = cell, problem


@dataclass(frozen=True)
class Judge:
    reading: Reading
    #: The decimal marks that the rest of the file suggests.
    hints: Collection[str]
    describe_row: Callable[[int], str]

    def plan(self, name: str, found: Evidence, forced: ColumnType | None, lenient: bool) -> Plan:
        chosen = forced or _likely_type(found, lenient)
        if chosen != "label":
            try:
                return self._quantities(found, chosen, bool(forced))
            except _Unsettled as unsettled:
                if forced or not lenient:
                    row, text = unsettled.cell
                    shown = text if len(text) <= 60 else f"{text[:60]}..."
                    place = self.describe_row(row)
                    raise DataError(
                        f"Column {name!r} has {shown!r} in {place}, {unsettled.problem}"
                    ) from None
        return Plan("label", missing=_missing_among_labels(found, bool(forced)))

    def _quantities(self, found: Evidence, chosen: ColumnType, forced: bool) -> Plan:
        allowed = _ALLOWED[chosen] if forced or chosen != "number" else NUMERIC
        if stray := found.first(set(found.kinds) - allowed - {Kind.MARK}):
            where = (
                f"where the model needs {_PLURAL[chosen]}" if forced else f"among {_PLURAL[chosen]}"
            )
            advice = "" if forced else " If the column holds categories, put it in C(...)."
            raise _Unsettled(
                stray,
                f"{where}. Correct the cell or, if it marks a missing value, say so with "
                f"{option('missing', stray.text[:60])}.{advice}",
            )
        if chosen == "date":
            return Plan(chosen, self._month_first(found))
        _check_units(found)
        return Plan(chosen, self._decimal_comma(found))

    def _decimal_comma(self, found: Evidence) -> bool:
        shown = {".": found.kinds.get(Kind.POINT), ",": found.kinds.get(Kind.COMMA)}
        mark = _convention(shown, self.reading.decimal, "decimal mark")
        unclear = found.first((Kind.POINT_OR_COMMA, Kind.COMMA_OR_POINT))
        if mark or not unclear:
            return mark == ","
        if len(self.hints) == 1:
            return "," in self.hints
        # 850 beside 1.234, and never another number of decimals, is what thousands look like.
        like_thousands = Kind.WHOLE in found.kinds and Kind.NATIVE not in found.kinds
        if not self.hints and not like_thousands and Kind.COMMA_OR_POINT not in found.kinds:
            return False
        raise _Unsettled(
            unclear,
            "where the mark could be a decimal mark or could group thousands. Say which is the "
            f"decimal mark, '.' or ',': for example {option('decimal', ',')}.",
        )

    def _month_first(self, found: Evidence) -> bool:
        shown = {"dmy": found.kinds.get(Kind.DAY_FIRST), "mdy": found.kinds.get(Kind.MONTH_FIRST)}
        order = _convention(shown, self.reading.date_order, "date order")
        if not order and (unclear := found.kinds.get(Kind.DAY_OR_MONTH)):
            raise _Unsettled(
                unclear,
                "and no date shows whether the day or the month comes first. Say 'dmy' or 'mdy': "
                f"for example {option('date_order', 'dmy')}.",
            )
        return order == "mdy"


def _convention(shown: dict[str, Example | None], given: str | None, what: str) -> str | None:
    """The one convention that the user gave and the cells show, if any."""
    seen = sorted((cell, way) for way, cell in shown.items() if cell)
    chosen = given or (seen[0][1] if seen else None)
    for cell, way in seen:
        if way != chosen:
            source = "that was asked for" if given else f"of {seen[0][0].text!r} above it"
            raise _Unsettled(
                cell, f"which does not fit the {what} {source}. Write the whole column one way."
            )
    return chosen


def _check_units(found: Evidence) -> None:
    """A bare amount may stand among dollars, but not euros, nor a bare number among percentages."""
    cells = sorted(cell for unit, cell in found.units.items() if unit or "%" in found.units)
    if len(cells) > 1:
        raise _Unsettled(
            cells[1], f"whose unit is not that of {cells[0].text!r}. Write the column in one unit."
        )


def _likely_type(found: Evidence, lenient: bool) -> ColumnType:
    numbers, dates, words = (found.count(kinds) for kinds in (NUMERIC, DATES, WORDS))
    if found.categorical:
        return "label"
    if not numbers and not dates:
        if words:
            return "boolean" if words == found.rows.get(Kind.BOOLEAN) else "label"
        return "label" if found.marks - {"NA", "-"} else "number"
    if has_codes(found) or (lenient and (Kind.LONG in found.kinds or "None" in found.marks)):
        return "label"
    if len(found.numbers) <= _FEW_NUMBERS:
        # 0, 1, 2, 3+ is a scale of categories.
        open_ended = words > 1 and all(re.fullmatch(r"\d+ ?\+", word) for word in found.words)
        if open_ended or words > numbers + dates:
            return "label"
    elif words > numbers + dates and len(found.words) > _FEW_NUMBERS:
        return "label"
    return "date" if dates > numbers else "number"


def has_codes(found: Evidence) -> bool:
    """Whether a column holds only whole numbers, some of them with leading zeros."""
    others = set(found.kinds) - {Kind.CODE, Kind.NATIVE, Kind.WHOLE, Kind.BIT, Kind.LONG, Kind.MARK}
    return Kind.CODE in found.kinds and not others


def _missing_among_labels(found: Evidence, forced: bool) -> frozenset[str]:
    """NA is Namibia or North America among other two-letter codes, and - is a grade beside +.

    Rows to be scored may be too few to show that, so there the marks stay unless ruled out.
    """
    if not found.marks:
        return frozenset()
    words = found.words
    initials = all(re.fullmatch("[A-Z]{2}", word) for word in words) and not found.count(NUMERIC)
    genotypes = set("".join(words)) <= set("ABCGT")
    keeps_na = initials and (forced or (len(words) > 1 and not genotypes))
    keeps_dash = any(word.startswith("+") for word in words) or (forced and not words)
    return frozenset(["NA"] * (not keeps_na) + ["-"] * (not keeps_dash))


def explain(name: str, found: Evidence, plan: Plan, lenient: bool) -> None:
    """Tell the user of a choice that they might have made otherwise."""
    if plan.type != "label":
        if percent := found.units.get("%"):
            notify(
                f"Column {name!r} holds percentages such as {percent.text!r}: 100% is read as 1."
            )
    elif "NA" in found.marks - plan.missing:
        notify(
            f"In column {name!r}, 'NA' stands among other two-letter codes and is kept as a "
            f"category. If it marks a missing value, say so with {option('missing', 'NA')}."
        )
    elif has_codes(found) and not lenient and not found.categorical:
        notify(
            f"Column {name!r} has leading zeros, as in {found.kinds[Kind.CODE].text!r}, so its "
            "values are read as categories. Remove the zeros if they are quantities."
        )


def follow(plan: Plan, column: Numbers | Cells) -> Column:
    """The typed column that a plan makes of one part."""
    if isinstance(column, Numbers):
        assert plan.type != "label"
        return column if column.type == plan.type else Numbers(column.values, plan.type)
    if plan.type != "label":
        values = column.second if plan.second else column.first
        return Numbers(values if column.codes is None else values[column.codes], plan.type)
    assert column.texts is not None and column.codes is not None
    levels: dict[str, int] = {}
    recode = [
        levels.setdefault(text, len(levels)) if text and text not in plan.missing else -1
        for text in column.texts
    ]
    unchanged = len(levels) == len(recode)
    codes = column.codes if unchanged else np.array([*recode, -1], np.int32)[column.codes]
    return Labels(codes, tuple(levels), column.declared)
