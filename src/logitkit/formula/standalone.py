"""What the module from `Model.to_python` needs besides its numbers. The standard library only.

That module gets a copy of each definition that it uses, with its own values for the constants.
A `ValueError` or an `ArithmeticError` means that a row has no score.
"""

# It must run on Python 3.9, which is older than logitkit's own.
# ruff: noqa: B905, UP017, UP045

import math
import re
import unicodedata
from bisect import bisect_right
from datetime import datetime, timedelta, timezone
from typing import Any, Optional

#: What is trimmed from both ends of a cell.
PADDING = " "
#: Cells that stand for no value: among labels, and among numbers and dates.
NO_LABEL = frozenset({""})
NO_NUMBER = frozenset({""})
#: Numbers, and dates as days since 1970, that stand for no value.
MARKED_NUMBERS: frozenset[float] = frozenset()
MARKED_DAYS: frozenset[float] = frozenset()
#: The decimal mark of a number that is given as text.
DECIMAL = "."
#: Larger values count as infinite.
HUGE = 1e100

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
TRUTHS = {"false": 0, "f": 0, "no": 0, "n": 0, "true": 1, "t": 1, "yes": 1, "y": 1}
#: In the place of a level: the mean effect of the training rows, and no score at all.
AVERAGE = None
NO_SCORE = ...


def spelt(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e16:
        cell = int(cell)
    text = "" if cell is None else str(cell)
    if isinstance(cell, datetime):
        text = text.removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", text.strip(PADDING))


def number(cell: Any) -> Optional[float]:
    """None if it is missing."""
    if isinstance(cell, (int, float)):
        value = float(cell)
    elif (text := spelt(cell)) in NO_NUMBER:
        return None
    elif text.lower() in TRUTHS:
        value = float(TRUTHS[text.lower()])
    else:
        if DECIMAL == "," and isinstance(cell, str):
            text = text.translate(str.maketrans(",.", ".,"))
        if not NUMBER.fullmatch(text):
            raise ValueError(f"{cell!r} is not a number")
        value = float(text)
    return None if math.isnan(value) or value in MARKED_NUMBERS else finite(value)


def boolean(cell: Any) -> Optional[float]:
    if (value := number(cell)) not in (0, 1, None):
        raise ValueError(f"{cell!r} is neither true nor false")
    return value


def days(cell: Any) -> Optional[float]:
    """A date or its ISO 8601 text as days since 1970: in UTC, if it has a zone."""
    if (text := spelt(cell)) in NO_NUMBER:
        return None
    moment = datetime.fromisoformat(text.replace("Z", "+00:00"))
    epoch = datetime(1970, 1, 1, tzinfo=timezone.utc if moment.tzinfo else None)
    value = (moment - epoch) / timedelta(days=1)
    return None if value in MARKED_DAYS else value


def label(cell: Any, levels: tuple[str, ...] = ()) -> Optional[str]:
    """`levels` are those that would otherwise stand for no value."""
    text = spelt(cell)
    if text not in levels and (text in NO_LABEL or as_number(text) in MARKED_NUMBERS):
        return None
    return text


def as_number(text: str) -> Optional[float]:
    """Longer numbers are identifiers, which floating point would run together."""
    longest = 23 if "." in text else 15
    return float(text) if len(text) <= longest and NUMBER.fullmatch(text) else None


def known(value: Any) -> Any:
    if value is None:
        raise ValueError("a value is missing")
    return value


def finite(value: float) -> float:
    if not abs(value) <= HUGE:
        raise OverflowError("a value is infinite")
    return value


def sign(value: float) -> float:
    return float((value > 0) - (value < 0))


def remainder(a: float, b: float) -> float:
    return a - b * math.floor(a / b)


def or_else(value: Optional[float], filler: float) -> float:
    return filler if value is None else value


def if_defined(compute: Any) -> Any:
    try:
        return compute()
    except (ValueError, ArithmeticError):
        return None


class Levels:
    """Finds a value's level. `unseen` and `missing` are the levels of values that have none."""

    def __init__(self, unseen: Any = NO_SCORE, missing: Any = NO_SCORE) -> None:
        self.unseen, self.missing = unseen, missing

    def find(self, value: Any) -> Optional[str]:
        raise NotImplementedError

    def of(self, value: Any) -> Any:
        level = self.missing if value is None else self.find(value)
        if level is None and value is not None:
            level = self.unseen
        if level is NO_SCORE:
            raise ValueError(f"{value!r} was not seen in training")
        return level

    def has(self, value: Any) -> Optional[float]:
        return None if value is None else float(self.find(value) is not None)


class Values(Levels):
    """Levels by their numbers, or by the levels that they combine."""

    def __init__(self, levels: dict[Any, str], rounded: bool = False, **others: Any) -> None:
        super().__init__(**others)
        self.levels, self.rounded = levels, rounded

    def find(self, value: Any) -> Optional[str]:
        if self.rounded:  # the last digit of a logarithm, say, differs between machines
            near = (own for own in self.levels if math.isclose(own, value, rel_tol=1e-13))
            value = next(near, value)
        return self.levels.get(value)


class Labels(Levels):
    """`ignoring` is "nothing", "case", "form" (width, a final stop, a word's case) or "all"."""

    def __init__(self, levels: list[str], ignoring: str, **others: Any) -> None:
        super().__init__(**others)
        self.ignoring, self.levels = ignoring, set(levels)
        self.by_key = {self.key(level): level for level in levels}
        if ignoring == "all" and self.by_key.keys() <= {"f", "t"}:
            words = {"f": "false", "t": "true"}
            self.by_key |= {words[key]: level for key, level in self.by_key.items()}
        self.by_number: dict[Optional[float], Optional[str]] = {}
        for level in levels:  # so that 2.0 finds "2", but not where there is also "02"
            if (value := as_number(level)) is not None:
                self.by_number[value] = None if value in self.by_number else level

    def key(self, text: str) -> str:
        if self.ignoring in ("nothing", "case"):
            return text.casefold() if self.ignoring == "case" else text
        if not text.isascii():
            text = unicodedata.normalize("NFC", "".join(map(of_ordinary_width, text)))
        text = text.removesuffix(".")
        # Fewer letters may be a code in which case matters, such as the genotypes AA and Aa.
        is_word = len({letter for letter in text.casefold() if letter.isalpha()}) >= 3
        return text.casefold() if is_word or self.ignoring == "all" else text

    def find(self, value: str) -> Optional[str]:
        if value in self.levels:
            return value
        key = self.key(value)
        return self.by_key.get(key, self.by_number.get(as_number(key)))


def of_ordinary_width(character: str) -> str:
    kind, _, code = unicodedata.decomposition(character).partition(" ")
    return chr(int(code, 16)) if kind in ("<wide>", "<narrow>") else character


def curve(x: float, breaks: list[float], pieces: list[list[float]]) -> float:
    """Each piece is an origin, then the coefficients of x less that, from the highest power."""
    origin, *coefficients = pieces[bisect_right(breaks, x)]
    value = 0.0
    for coefficient in coefficients:
        value = value * (x - origin) + coefficient
    return finite(value)


def check_estimable(parts: list[float], tolerance: float, rounding: float) -> None:
    """The parts cancelled in every training row, so the data says nothing of any other row."""
    if abs(sum(parts)) > tolerance + rounding * sum(map(abs, parts)):
        raise ValueError("this combination of values is new")


def logistic(log_odds: float) -> float:
    smaller = math.exp(-abs(log_odds))
    return (1 if log_odds >= 0 else smaller) / (1 + smaller)


def softmax(log_odds: list[float]) -> list[float]:
    highest = max(log_odds)
    odds = [math.exp(value - highest) for value in log_odds]
    total = sum(odds)
    return [value / total for value in odds]


def between_cuts(log_odds: float, cuts: list[float]) -> list[float]:
    """Each class's probability as a product, since a difference of two would lose its digits."""
    return [
        -math.expm1(low - high) * logistic(log_odds - low) * logistic(high - log_odds)
        for low, high in zip([-math.inf, *cuts], [*cuts, math.inf])
    ]
