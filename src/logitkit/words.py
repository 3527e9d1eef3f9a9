"""Numbers, names and lists as they are written for people."""

import math
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any


def printable(text: Any) -> str:
    """Text in which control characters, which a terminal would obey, are spelt out."""
    if (spelt := str(text)).isprintable():
        return spelt
    return "".join(repr(c)[1:-1] if unicodedata.category(c)[0] == "C" else c for c in spelt)


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return ""
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}" if value else "0"


def p_value(p: float) -> str:
    if math.isnan(p):
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def p_phrase(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def count(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,.6g}"


def listed(items: Iterable[Any], most: int = 12) -> str:
    texts = list(map(str, items))
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def label(name: Any) -> str:
    return f"{name[0]}: {name[1]}" if isinstance(name, tuple) else str(name)


def decimal(value: float, places: int = 3) -> str:
    return "-" if math.isnan(value) else f"{value:z.{places}f}"


def percent(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.1%}"


def sentences_by_cause(opening: str, causes: Mapping[str, str | None]) -> list[str]:
    """A sentence for each cause, with the names that it applies to."""
    return [
        f"{opening} {listed(name for name in causes if causes[name] == cause)}: {cause}."
        for cause in dict.fromkeys(causes.values())
        if cause is not None
    ]
