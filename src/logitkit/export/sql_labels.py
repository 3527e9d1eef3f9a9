"""Finding a label's level in SQL as `Lookup.find` does in Python.

The database trims a cell, drops its final stop and, as far as it can, gives it ordinary width and
lower case. Whatever it cannot do is made up for by listing more spellings of each level.
"""

import string
import unicodedata
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from logitkit.export.sql_dialects import Dialect
from logitkit.export.sql_text import filled
from logitkit.formula.labels import ORDINARY_WIDTH, Folding
from logitkit.formula.levels import Lookup

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_OTHER_WIDTH = {ord(ordinary): chr(code) for code, ordinary in ORDINARY_WIDTH.items()}
_WIDE_ASCII = {code: other for code, other in _OTHER_WIDTH.items() if code < 128}
_NARROW_KANA = {code: other for code, other in _OTHER_WIDTH.items() if code >= 128}
_composed = partial(unicodedata.normalize, "NFC")
_decomposed = partial(unicodedata.normalize, "NFD")


class Match(NamedTuple):
    """One way to find a level: an expression, and the level that each of its values stands for."""

    subject: str
    places: dict[str | float, int]


def trimmed(dialect: Dialect, column: str) -> str:
    return filled(dialect.TRIM, filled(dialect.TEXT, dialect.quoted(column)))


def label_matches(dialect: Dialect, column: str, lookup: Lookup) -> list[Match]:
    """The ways to find a cell's level, to be tried in order: as spelt, in lower case, by value."""
    as_spelt: dict[str | float, int] = {}
    in_lower_case: dict[str | float, int] = {}
    ignores_form = lookup.folded >= Folding.WORDS
    translates = ignores_form and dialect.TRANSLATE is not None

    def as_cleaned(spelling: str) -> str:
        spelling = spelling.translate(ORDINARY_WIDTH) if translates else spelling
        return spelling.removesuffix(".") if ignores_form else spelling

    for spelling, place in _spellings(lookup, widths=ignores_form and not translates):
        lowered = _lowered(spelling, dialect)
        cases = [*lowered, spelling.upper()]
        if lookup.folded and all(lookup.find(_composed(case)) == place for case in cases):
            in_lower_case |= dict.fromkeys(map(as_cleaned, lowered), place)
        else:
            as_spelt[as_cleaned(spelling)] = place
    by_value: dict[str | float, int] = {
        number: place
        for number, place in lookup.by_number.items()
        if number is not None and place >= 0
    }

    text = filled(dialect.TEXT, dialect.quoted(column))
    if ignores_form and dialect.TRANSLATE:
        letters = "".join(map(str, [*as_spelt, *in_lower_case]))
        needed = {*letters, *letters.upper(), *". ", *(string.digits if by_value else "")}
        pairs = {chr(code): usual for code, usual in ORDINARY_WIDTH.items() if usual in needed}
        others, usual = dialect.text("".join(pairs)), dialect.text("".join(pairs.values()))
        text = filled(dialect.TRANSLATE, text, others, usual)
    text = filled(dialect.TRIM, text)
    if ignores_form:
        text = filled(dialect.WITHOUT_STOP, text)
    matches = [
        Match(filled(dialect.EXACT, text), as_spelt),
        Match(filled(dialect.EXACT, f"LOWER({text})"), in_lower_case),
        Match(filled(dialect.SPELT_NUMBER, text), by_value),
    ]
    return [match for match in matches if match.places]


def _spellings(lookup: Lookup, widths: bool) -> Iterator[tuple[str, int]]:
    """The levels, then their other likely spellings: a database tries them in this order."""
    yield from ((level, place) for place, level in enumerate(lookup.levels))
    for boolean in ("true", "false"):  # which also find t and f, as PostgreSQL writes them to files
        if (place := lookup.find(boolean)) >= 0:
            yield boolean, place
    for place, level in enumerate(lookup.levels):
        if level.isascii() and not widths:
            continue
        plain = _composed(level.translate(ORDINARY_WIDTH))
        forms = [level, plain, plain.lower(), plain.upper(), plain.title(), plain.capitalize()]
        forms += [_decomposed(form) for form in forms]
        if widths:
            others = (_WIDE_ASCII, _NARROW_KANA, _OTHER_WIDTH)
            forms += [form.translate(other) for form in forms for other in others]
        for form in dict.fromkeys(forms):
            if lookup.find(_composed(form)) == place:
                yield form, place


def _lowered(text: str, dialect: Dialect) -> list[str]:
    """What LOWER may give. Databases differ on a final sigma and a dotted I."""
    if text.isascii():
        return [text.lower()]
    forms = [text.lower(), "".join(letter.lower()[0] for letter in text)]
    return [*forms, text.translate(_ASCII_LOWER)] if dialect.ascii_lower else forms
