"""Putting SQL together as text, which stays quick with 100,000 levels, within a bound."""

import re
from collections.abc import Iterable

from logitkit.errors import OptionError

#: A formula's nested functions can double the text at each step, so every step is checked.
MAX_LENGTH = 50_000_000
#: Databases limit an expression's depth, so long chains are bracketed in groups of this many.
_GROUP = 16
#: A template's arguments.
PLACE = re.compile(r":([abc])\b")


def filled(template: str, *arguments: str) -> str:
    """The template with its arguments in the places :a, :b and :c."""
    by_place = dict(zip("abc", arguments, strict=False))
    _check(sum(len(by_place[place]) for place in PLACE.findall(template)))
    return PLACE.sub(lambda match: by_place[match[1]], template)


def bounded(texts: Iterable[str]) -> list[str]:
    kept, length = [], 0
    for text in texts:
        length += len(text)
        _check(length)
        kept.append(text)
    return kept


def joined(operator: str, texts: Iterable[str]) -> str:
    items = bounded(texts)
    while len(items) > 1:
        groups = (items[start : start + _GROUP] for start in range(0, len(items), _GROUP))
        items = [f"({f' {operator} '.join(group)})" for group in groups]
    return items[0]


def first_of(texts: Iterable[str]) -> str:
    """The first that is not NULL."""
    items = bounded(texts)
    return f"COALESCE({', '.join(items)})" if len(items) > 1 else items[0]


def too_long(limit: int, whose: str) -> OptionError:
    return OptionError(
        f"This model's SQL would be longer than {limit:,} bytes, which is {whose} limit. "
        "If it has many levels, lookup=True moves them into tables."
    )


def _check(length: int) -> None:
    if length > MAX_LENGTH:
        raise too_long(MAX_LENGTH, "logitkit's")
