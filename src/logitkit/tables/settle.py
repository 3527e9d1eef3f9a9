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
from logitkit.tables.reading import Conventions, Reading, option
from logitkit.tables.values import DATES, NUMERIC, OPEN_CENTURY, WORDS, Kind

#: Up to this many distinct numbers may be categories beside words.
_FEW_NUMBERS = 20
_HAS_DIGIT = re.compile(r"\d").search
_AMOUNT = re.compile(r"-?\d[\d.,]* ?([^\W\d_]\D*)").fullmatch
#: A ticket or invoice number with capitals in front, such as PC 17599.
_LETTERED_CODE = re.compile(r"[A-Z][^a-z]*\d{3}").fullmatch
_WHOLE_NUMBERS = {Kind.CODE, Kind.NATIVE, Kind.WHOLE, Kind.BIT, Kind.LONG}
_ALLOWED = {
    "number": NUMERIC | {Kind.BOOLEAN},
    "boolean": {Kind.BOOLEAN, Kind.YES_NO, Kind.BIT},
    "date": DATES,
}
_PLURAL = {"number": "numbers", "boolean": "true or false", "date": "dates"}
#: ISO 3166's countries, and the usual codes of continents and regions.
_PLACE_CODES = (
    "AD AE AF AG AI AL AM AN AO AP AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO "
    "BQ BR BS BT BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM "
    "DO DZ EC EE EG EH ER ES ET EU FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS "
    "GT GU GW GY HK HM HN HR HT HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN KP "
    "KR KW KY KZ LA LB LC LI LK LR LS LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ MR MS "
    "MT MU MV MW MX MY MZ NA NC NE NF NG NI NL NO NP NR NU NZ OC OM PA PE PF PG PH PK PL PM PN PR "
    "PS PT PW PY QA RE RO RS RU RW SA SB SC SD SE SG SH SI SJ SK SL SM SN SO SR SS ST SV SX SY SZ "
    "TC TD TF TG TH TJ TK TL TM TN TO TR TT TV TW TZ UA UG UK UM US UY UZ VA VC VE VG VI VN VU WF "
    "WS YE YT ZA ZM ZW"
)
_PLACES = frozenset(_PLACE_CODES.split())


class Plan(NamedTuple):
    type: ColumnType
    #: The decimal mark or the date order, if any cell depends on it.
    convention: str | None = None
    #: The marks that mean missing in a column of labels.
    missing: frozenset[str] = frozenset()


class _Unsettled(Exception):
    """A cell stands in the way. Finding its line is costly, and not always needed."""

    def __init__(self, cell: Example, problem: str) -> None:
        self.cell, self.problem = cell, problem


@dataclass(frozen=True)
class Judge:
    reading: Reading
    known: Conventions
    #: The decimal marks that the rest of the file shows.
    hints: Collection[str]
    separator: str | None
    describe_row: Callable[[int], str]

    def plan(self, name: str, found: Evidence, forced: ColumnType | None, lenient: bool) -> Plan:
        native = found.kinds.keys() == {Kind.NATIVE} and not found.categorical
        if native and forced in (None, "number"):
            return Plan("number", self.reading.decimal)  # it was never text, so nothing is in doubt
        chosen = forced or _likely_type(found, lenient)
        if chosen != "label":
            try:
                return self._quantities(name, found, chosen, bool(forced))
            except _Unsettled as unsettled:
                if forced or not lenient:
                    row, text = unsettled.cell
                    shown = text if len(text) <= 60 else f"{text[:60]}..."
                    place = self.describe_row(row)
                    raise DataError(
                        f"Column {name!r} has {shown!r} in {place}, {unsettled.problem}"
                    ) from None
        return Plan("label", missing=_missing_among_labels(found, bool(forced)))

    def _quantities(self, name: str, found: Evidence, chosen: ColumnType, forced: bool) -> Plan:
        allowed = _ALLOWED[chosen] if forced or chosen != "number" else NUMERIC
        if stray := found.first(set(found.kinds) - allowed - {Kind.MARK}):
            where = (
                f"where the model needs {_PLURAL[chosen]}" if forced else f"among {_PLURAL[chosen]}"
            )
            text = name if name.isidentifier() else f"`{name}`"
            advice = f" If it holds categories, write C({text}), or 'y ~ . - {text} + C({text})'."
            raise _Unsettled(
                stray,
                f"{where}. Correct the cell or, if it marks a missing value, say so with "
                f"{option('missing', stray.text[:60])}.{'' if forced else advice}",
            )
        if chosen == "date":
            return Plan(chosen, self._date_order(found))
        _check_units(found)
        return Plan(chosen, self._decimal_mark(found))

    def _decimal_mark(self, found: Evidence) -> str | None:
        shown = {".": found.kinds.get(Kind.POINT), ",": found.kinds.get(Kind.COMMA)}
        mark = _convention(shown, self.reading.decimal, "decimal mark")
        unclear = found.first((Kind.POINT_OR_COMMA, Kind.COMMA_OR_POINT))
        if mark or not unclear:
            return mark
        suggested = set(self.hints)
        # Commas between cells suggest decimal points, unless the model was fitted on "1,234".
        as_in_training = self.known.decimal == "," and Kind.POINT_OR_COMMA not in found.kinds
        if self.separator == "," and not as_in_training:
            suggested.add(".")
        if len(suggested) == 1:
            return suggested.pop()
        if self.known.decimal:
            return self.known.decimal
        # 850 beside 1.234, and never another number of decimals, is what thousands look like.
        like_thousands = Kind.WHOLE in found.kinds and Kind.NATIVE not in found.kinds
        # Semicolons are the custom where the comma is the decimal mark.
        in_doubt = like_thousands or suggested or self.separator == ";"
        if not in_doubt and Kind.COMMA_OR_POINT not in found.kinds:
            return "."
        raise _Unsettled(
            unclear,
            "where the mark could be a decimal mark or could group thousands. Say which is the "
            f"decimal mark, '.' or ',': for example {option('decimal', ',')}.",
        )

    def _date_order(self, found: Evidence) -> str | None:
        shown = {"dmy": found.kinds.get(Kind.DAY_FIRST), "mdy": found.kinds.get(Kind.MONTH_FIRST)}
        order = _convention(shown, self.reading.date_order, "date order")
        order = order or self.known.date_order
        if not order and (unclear := found.kinds.get(Kind.DAY_OR_MONTH)):
            raise _Unsettled(
                unclear,
                "and no date shows whether the day or the month comes first. Say 'dmy' or 'mdy': "
                f"for example {option('date_order', 'dmy')}.",
            )
        return order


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
    if _has_codes(found) or (lenient and (Kind.LONG in found.kinds or "None" in found.marks)):
        return "label"
    lettered_codes = [word for word in found.words if _LETTERED_CODE(word)]
    if len(lettered_codes) >= 3 and NUMERIC.intersection(found.kinds) <= _WHOLE_NUMBERS:
        return "label"
    if len(found.numbers) <= _FEW_NUMBERS:
        # 0, 1, 2, 3+ is a scale of categories.
        open_ended = words > 1 and all(re.fullmatch(r"\d+ ?\+", word) for word in found.words)
        # So is 1, 2, 3a, 3b. One plain word may mark missing values, however often it comes.
        varied = len(found.words) > 1 or any(map(_HAS_DIGIT, found.words))
        frequent = not dates and words >= max(5, numbers / 10)
        if open_ended or (varied and frequent) or words > numbers + dates:
            return "label"
    elif words > numbers + dates and len(found.words) > _FEW_NUMBERS:
        return "label"
    return "date" if dates > numbers else "number"


def _has_codes(found: Evidence) -> bool:
    """Whether a column holds only whole numbers, some of them with leading zeros."""
    others = set(found.kinds) - _WHOLE_NUMBERS - {Kind.MARK}
    return Kind.CODE in found.kinds and not others


def _missing_among_labels(found: Evidence, forced: bool) -> frozenset[str]:
    """NA is Namibia or North America among the codes of other places, and - is a grade beside +.

    Rows to be scored may be too few to show that, so there the marks stay unless ruled out.
    """
    if not found.marks:
        return frozenset()
    words = found.words
    initials = all(re.fullmatch("[A-Z]{2}", word) for word in words) and not found.count(NUMERIC)
    genotypes = set("".join(words)) <= set("ABCGT")
    places = initials and len(words) > 1 and len(words & _PLACES) > 0.7 * len(words)
    keeps_na = (initials and forced) or (places and not genotypes)
    keeps_dash = any(word.startswith("+") for word in words) or (forced and not words)
    return frozenset(mark for mark, kept in (("NA", keeps_na), ("-", keeps_dash)) if not kept)


def explain(name: str, found: Evidence, plan: Plan, lenient: bool) -> None:
    """Tell the user of a choice that they might have made otherwise."""
    if plan.type != "label":
        if percent := found.units.get("%"):
            notify(
                f"Column {name!r} holds percentages such as {percent.text!r}: 100% is read as 1."
            )
        if date := found.units.get(OPEN_CENTURY):
            notify(
                f"Column {name!r} has two-digit years, as in {date.text!r}, which are read as "
                "1940 to 2039. Write them in full if they lie outside that."
            )
    elif "NA" in found.marks - plan.missing:
        notify(
            f"In column {name!r}, 'NA' stands among two-letter codes of places and is kept as a "
            f"category. If it marks a missing value, say so with {option('missing', 'NA')}."
        )
    elif lenient or found.categorical:
        return
    elif _has_codes(found):
        notify(
            f"Column {name!r} has leading zeros, as in {found.kinds[Kind.CODE].text!r}, so its "
            "values are read as categories. Remove the zeros if they are quantities."
        )
    elif _are_amounts(found.words):
        notify(
            f"Column {name!r} has units, as in {min(found.words)!r}, so its values are read as "
            "categories. Remove the units if they are quantities."
        )
    elif found.count(NUMERIC) > found.count(WORDS):
        word = min((word for word in found.words if not _HAS_DIGIT(word)), default=None)
        if word:
            notify(
                f"Column {name!r} has words such as {word!r} among a few numbers, so all are read "
                f"as categories. If a word marks a missing value, use {option('missing', word)}."
            )


def _are_amounts(words: Collection[str]) -> bool:
    """Whether many words are all numbers with the same unit, such as 70 kg."""
    units = {match and match[1] for match in map(_AMOUNT, words)}
    return len(words) > _FEW_NUMBERS and len(units) == 1 and None not in units


def follow(plan: Plan, column: Numbers | Cells) -> Column:
    """The typed column that a plan makes of one part."""
    if isinstance(column, Numbers):
        assert plan.type != "label"
        return column if column.type == plan.type else Numbers(column.values, plan.type)
    if plan.type != "label":
        values = column.second if plan.convention in (",", "mdy") else column.first
        return Numbers(values if column.codes is None else values[column.codes], plan.type)
    assert column.texts is not None and column.codes is not None
    distinct = set(column.texts)
    if len(distinct) == len(column.texts) and distinct.isdisjoint(["", *plan.missing]):
        return Labels(column.codes, tuple(column.texts), column.declared)
    levels: dict[str, int] = {}
    recode = [
        levels.setdefault(text, len(levels)) if text and text not in plan.missing else -1
        for text in column.texts
    ]
    codes = np.array([*recode, -1], np.int32)[column.codes]
    return Labels(codes, tuple(levels), column.declared)
