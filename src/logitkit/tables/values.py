"""What one cell's text may mean, before the rest of its column is known."""

import datetime as dt
import math
import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum, auto
from itertools import compress
from typing import Any, NamedTuple


class Kind(IntEnum):
    MISSING = 0
    #: Missing among numbers, but perhaps a category among words: "None", "NA", "-".
    MARK = auto()
    WORD = auto()
    YES_NO = auto()
    BOOLEAN = auto()
    #: The number 0 or 1.
    BIT = auto()
    #: A number that was never text.
    NATIVE = auto()
    #: A whole number that either decimal mark reads alike.
    WHOLE = auto()
    #: Digits with a leading zero, such as 007.
    CODE = auto()
    #: More digits than a float can tell apart.
    LONG = auto()
    POINT = auto()
    COMMA = auto()
    #: 1.234 and 1,234.
    POINT_OR_COMMA = auto()
    COMMA_OR_POINT = auto()
    DATE = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()
    DAY_OR_MONTH = auto()


NUMERIC = frozenset(kind for kind in Kind if Kind.BIT <= kind < Kind.DATE)
DATES = frozenset(kind for kind in Kind if kind >= Kind.DATE)
QUANTITIES = NUMERIC | DATES
WORDS = frozenset({Kind.WORD, Kind.YES_NO, Kind.BOOLEAN})


class Value(NamedTuple):
    kind: Kind
    #: The value with a decimal point, or with the day first.
    first: float = math.nan
    #: The value with a decimal comma, or with the month first.
    second: float = math.nan
    #: A currency or percent sign, or `OPEN_CENTURY`.
    unit: str = ""


#: The unit of a date whose two-digit year could well be in either century.
OPEN_CENTURY = "century"
_ALWAYS_MISSING = (
    "na N/A n/a N/a n.a. N.A. NaN nan NAN -nan NaT <NA> NULL null Null (null) \\N ? . .. -- – — "
    "#N/A #NA #NV #DIV/0! #VALUE! #REF! #NUM! #NAME? #NULL!"
)
MISSING = frozenset({"", *_ALWAYS_MISSING.split()})
MARKS = frozenset({"NA", "-", "None", "Na", "missing", "Missing", "MISSING"})

_WORD = Value(Kind.WORD)
_KNOWN = dict.fromkeys(MISSING, Value(Kind.MISSING)) | dict.fromkeys(MARKS, Value(Kind.MARK))
_KNOWN_IN_ANY_CASE = {
    word: Value(kind, number, number)
    for kind, number, words in (
        (Kind.BOOLEAN, 0.0, "false"),
        (Kind.BOOLEAN, 1.0, "true"),
        (Kind.YES_NO, 0.0, "no n f"),
        (Kind.YES_NO, 1.0, "yes y t"),
        (Kind.WHOLE, math.inf, "inf +inf infinity +infinity ∞"),
        (Kind.WHOLE, -math.inf, "-inf -infinity -∞"),
    )
    for word in words.split()
}
_KNOWN_IN_LOWER_CASE = frozenset(map(str.lower, [*_KNOWN, *_KNOWN_IN_ANY_CASE]))

PADDING = "".join(c for c in map(chr, range(0x3001)) if c.isspace()) + "\0\u200b\u200e\u200f\ufeff"
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–’\u00a0\u202f\u2009", "--'   "
)
_SWAP_MARKS = str.maketrans(".,", ",.")
_UNGROUP = str.maketrans("", "", ",' ")
_CURRENCY = r"(?:US|R|A|C)?\$|[€£¥₹₩₽₺]|(?:USD|EUR|GBP|CHF|kr\.?|zł)(?![0-9])"
_NUMBER = re.compile(
    rf"(\(?)([+-]?) *({_CURRENCY})? *([(-]?)([0-9.,][0-9.,' ]*?)(?:[eE]([+-]?[0-9]{{1,4}}))?"
    rf" *(%|{_CURRENCY})?(-?)(\)?)"
).fullmatch
#: The commonest case, worth a short cut: a point that cannot be grouping thousands.
_BARE_FRACTION = re.compile(r"-?(?![1-9]\d{0,2}\.\d{3}$)\d+\.\d+", re.ASCII).fullmatch
# Thousands come in threes, or in twos before the last three as in India.
_WITH_POINT = re.compile(
    r"(?:\d+|(?=\.\d)|[1-9]\d{0,2}([,' ])\d{3}(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?"
).fullmatch

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_MAY_BE_QUANTITY = re.compile(r"\W*(?:(?:[a-z]{3,9}|US|[RAC]|kr|zł)\W+)?\d", re.I).match
_DATE = re.compile(
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?(\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[.,]?"
    r"(?:\2| ) ?(\d{1,4})(?:(?:t|,? +)(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?"
    r" ?(?:z|utc|([+-])(\d\d):?(\d\d)?)?)?",
    re.ASCII,
).fullmatch
DAY = 86_400e6  # microseconds
_EPOCH = dt.date(1970, 1, 1).toordinal()


def clean(text: str) -> str:
    """Text without padding, and with accents composed so that what looks equal is equal."""
    text = text.strip(PADDING)
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def is_absent(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return type(value).__name__ in ("NoneType", "NAType", "NaTType", "MaskedConstant")


def spell(value: Any) -> str:
    """A Python value as a label: 1 and 2.5, never 1.0. Empty if it is absent."""
    if is_absent(value):
        return ""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(float(value))
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        # Binary ids must stay distinct through trimming.
        return text if text.isprintable() else f"0x{value.hex()}"
    text = str(value)
    return text.removesuffix(" 00:00:00") if isinstance(value, dt.datetime) else text


def interpret(text: str) -> Value:
    """The meanings of a cell's cleaned text."""
    if _BARE_FRACTION(text):
        number = float(text)
        return Value(Kind.BIT if text in ("0.0", "1.0") else Kind.POINT, number, number)
    if known := _KNOWN.get(text) or _KNOWN_IN_ANY_CASE.get(text.lower()):
        return known
    if len(text) > 80 or not _MAY_BE_QUANTITY(text):
        return _WORD
    if not text.isascii():
        text = text.translate(_TO_ASCII)
    return _number(text) or _date(text.lower()) or _WORD


def may_mean_more(texts: Sequence[str]) -> list[int]:
    """The places of the cleaned texts that `interpret` might not take for a mere word."""
    places = range(len(texts))
    quantities = compress(places, map(_MAY_BE_QUANTITY, texts))
    known = compress(places, map(_KNOWN_IN_LOWER_CASE.__contains__, map(str.lower, texts)))
    return [*quantities, *known]


def kind_of(cell: str) -> Kind:
    return interpret(clean(cell)).kind


def _number(text: str) -> Value | None:
    if not (match := _NUMBER(text)):
        return None
    opens, sign, before, inner, digits, exponent, after, trailing, closes = match.groups("")
    signs = opens + sign + inner + trailing
    if len(signs) > 1 or (signs == "(") != bool(closes) or (before and after):
        return None
    unit = before or after
    minus = "-" if signs in ("-", "(") else ""
    power = int(exponent or 0) - (2 if unit == "%" else 0)
    point = _with_point(minus, digits, power)
    if "." not in digits and "," not in digits:
        return None if math.isnan(point) else Value(_whole_kind(text, point), point, point, unit)
    comma = _with_point(minus, digits.translate(_SWAP_MARKS), power)
    if math.isnan(point):
        return None if math.isnan(comma) else Value(Kind.COMMA, point, comma, unit)
    # Those who write $ or £ before a number write a decimal point in it.
    if math.isnan(comma) or before in ("$", "£", "US$", "¥", "₹"):
        return Value(Kind.POINT, point, point, unit)
    return Value(Kind.POINT_OR_COMMA if "." in digits else Kind.COMMA_OR_POINT, point, comma, unit)


def _with_point(minus: str, digits: str, power: int) -> float:
    if not _WITH_POINT(digits):
        return math.nan
    return float(f"{minus}{digits.translate(_UNGROUP)}e{power}")


def _whole_kind(text: str, number: float) -> Kind:
    if text.isdigit() and len(text) > 1 and text[0] == "0":
        return Kind.CODE
    if text.lstrip("-").isdigit() and abs(number) >= 2**53:
        return Kind.LONG
    return Kind.BIT if number in (0, 1) else Kind.WHOLE


def _date(text: str) -> Value | None:
    if not (match := _DATE(text)):
        return None
    a, joint, b, c, hour, minute, second, noon, sign, zone_hour, zone_minute = match.groups("")
    hours = int(hour or 0) % 12 + 12 * (noon == "pm") if noon else int(hour or 0)
    zone = int(f"{sign}1") * (60 * int(zone_hour or 0) + int(zone_minute or 0))
    micros = (60 * hours + int(minute or 0) - zone) * 60_000_000 + round(float(second or 0) * 1e6)
    if joint == " " and (a + b).isdigit():
        return None
    if len(a) == 4 and a.isdigit():
        day_first = month_first = _days(a, b, c)
    elif a.isalpha():
        day_first = month_first = _days(c, a, b)
    elif b.isalpha() or joint == ".":
        # Dotted dates put the day first everywhere, and 1.2.10 is a version number.
        short = b.isdigit() and len(a + b + c) < 6
        day_first = month_first = math.nan if short else _days(c, b, a)
    else:
        day_first, month_first = _days(c, b, a), _days(c, a, b)
    if day_first == month_first:
        kind = Kind.DATE
    elif math.isnan(day_first):
        kind = Kind.WORD if math.isnan(month_first) else Kind.MONTH_FIRST
    else:
        kind = Kind.DAY_FIRST if math.isnan(month_first) else Kind.DAY_OR_MONTH
    unit = OPEN_CENTURY if len(a) != 4 and len(c) == 2 and 30 <= int(c) < 69 else ""
    # Rounding once, as NumPy does, makes text and datetimes agree to the last bit.
    return Value(kind, (day_first * DAY + micros) / DAY, (month_first * DAY + micros) / DAY, unit)


def _days(year: str, month: str, day: str) -> float:
    """Days since 1970, or NaN if there is no such date. Two-digit years run from 1940 to 2039."""
    if len(year) not in (2, 4) or len(day) > 2:
        return math.nan
    try:
        full_year = int(year) if len(year) == 4 else 1940 + (int(year) - 40) % 100
        return dt.date(full_year, _MONTHS.get(month) or int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return math.nan
