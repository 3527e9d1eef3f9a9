"""Part of a text column, read every way it might be meant, with the evidence for each way.

Text is interpreted once for each distinct value. Which reading holds is settled later, from the
evidence of all the parts, so a column's type does not depend on where a file was cut.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.tables.columns import ColumnType, Declared, Numbers
from logitkit.tables.marks import marked_values, matching_marks
from logitkit.tables.values import (
    DATES,
    NUMERIC,
    Kind,
    Value,
    clean,
    interpret,
    may_mean_more,
    spell,
)

#: How many distinct words and numbers the evidence keeps.
SAMPLE = 32
_MANY = 200
_NO_VALUE = Value(Kind.MISSING)


class Example(NamedTuple):
    row: int
    text: str


@dataclass
class Evidence:
    rows: dict[Kind, int] = field(default_factory=dict)
    #: The first cell of each kind, and the first number other than 0 with each unit.
    kinds: dict[Kind, Example] = field(default_factory=dict)
    units: dict[str, Example] = field(default_factory=dict)
    marks: set[str] = field(default_factory=set)
    #: The user's marks that some cell matched.
    matched: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    numbers: set[float] = field(default_factory=set)
    categorical: bool = False
    #: Whether every value's own spelling was kept, as labels need.
    spelt: bool = True

    def absorb(self, later: "Evidence", start: int) -> None:
        """Add the evidence of a part that begins at row `start`."""
        for kind, (row, text) in later.kinds.items():
            self.rows[kind] = self.rows.get(kind, 0) + later.rows[kind]
            self.kinds.setdefault(kind, Example(start + row, text))
        for unit, (row, text) in later.units.items():
            self.units.setdefault(unit, Example(start + row, text))
        self.marks |= later.marks
        self.matched |= later.matched
        self.words |= later.words
        self.numbers |= later.numbers
        self.categorical |= later.categorical
        self.spelt &= later.spelt

    def count(self, kinds: Collection[Kind]) -> int:
        return sum(rows for kind, rows in self.rows.items() if kind in kinds)

    def first(self, kinds: Collection[Kind]) -> Example | None:
        return min((cell for kind, cell in self.kinds.items() if kind in kinds), default=None)


@dataclass
class Cells:
    #: Each row's entry in the arrays below, where -1 is a last, missing entry. None: one a row.
    codes: Ints | None
    #: The values with a decimal point or the day first, and with a comma or the month first.
    first: Floats
    second: Floats
    #: The cleaned text of each entry, empty if missing. None where only numbers were kept.
    texts: list[str] | None
    evidence: Evidence
    declared: Declared = Declared.NOTHING


def evidence_of(column: Numbers | Cells) -> Evidence:
    if isinstance(column, Cells):
        return column.evidence
    kind = {"number": Kind.NATIVE, "boolean": Kind.BOOLEAN, "date": Kind.DATE}[column.type]
    values = column.values
    row = int(np.argmin(np.isnan(values))) if len(values) and np.isnan(values[0]) else 0
    if not len(values) or np.isnan(values[row]):
        return Evidence(spelt=False)
    text = f"a {column.type}" if kind != Kind.NATIVE else spell(float(values[row]))
    return Evidence({kind: len(values)}, {kind: Example(row, text)}, spelt=False)


def without_marked(column: Numbers | Cells, missing: tuple[str, ...]) -> Numbers | Cells:
    """The column without the values that are marks, whichever way it comes to be read."""
    if isinstance(column, Numbers):
        if column.type == "boolean":
            return column
        column = Cells(None, column.values, column.values, None, evidence_of(column))
    elif not column.evidence.count(NUMERIC | DATES):
        return column
    column_type: ColumnType = "date" if column.evidence.count(DATES) else "number"
    for mark, value in marked_values(missing, column_type).items():
        if (column.first == value).any() or (column.second == value).any():
            column.evidence.matched.add(mark)
            column.first = np.where(column.first == value, np.nan, column.first)
            column.second = np.where(column.second == value, np.nan, column.second)
    return column


def _not_mere_words(texts: list[str], counts: Ints) -> Ints:
    """Identifiers can be very many. Beyond a sample, those that must be words are not read."""
    skipped = np.ones(len(texts), bool)
    skipped[may_mean_more(texts)] = False
    skipped[np.flatnonzero(skipped & (counts > 0))[:SAMPLE]] = False
    return np.flatnonzero(~skipped)


def from_distinct(
    codes: Ints,
    texts: Sequence[str],
    missing: tuple[str, ...],
    known: Mapping[int, Value] | None = None,
) -> Cells:
    """Interpret distinct texts. `known` gives the entries that were numbers before being spelt."""
    cleaned, known = list(map(clean, texts)), known or {}
    counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    examined: Ints | slice = slice(len(texts))
    indexes: Sequence[int] = range(len(texts))
    if len(texts) > _MANY and not missing and not known:
        examined = _not_mere_words(cleaned, counts)
        indexes = examined.tolist()
    values = [known.get(index) or interpret(cleaned[index]) for index in indexes]
    evidence = Evidence()
    entries = zip(indexes, counts[examined].tolist(), values, strict=True)
    for place, (index, count, (kind, number, _, unit)) in enumerate(entries):
        text = cleaned[index]
        matched = missing and matching_marks(text, missing, assume_point=kind is Kind.NATIVE)
        if matched and count:
            evidence.matched.update(matched)
        if kind is Kind.MISSING or matched:
            cleaned[index], values[place] = "", _NO_VALUE
        elif count:
            evidence.rows[kind] = evidence.rows.get(kind, 0) + count
            if kind not in evidence.kinds:
                evidence.kinds[kind] = Example(int((codes == index).argmax()), text)
            if number and unit not in evidence.units and (unit or kind in NUMERIC):
                evidence.units[unit] = Example(int((codes == index).argmax()), text)
            if kind is Kind.MARK:
                evidence.marks.add(text)
            elif kind not in NUMERIC:
                if len(evidence.words) < SAMPLE:
                    evidence.words.add(text)
            elif len(evidence.numbers) < SAMPLE:
                evidence.numbers.add(number)
    if len(indexes) < len(texts) and (n_words := int(counts.sum() - counts[examined].sum())):
        evidence.rows[Kind.WORD] += n_words
    first, second = np.full((2, len(texts) + 1), np.nan)
    first[examined], second[examined] = [v.first for v in values], [v.second for v in values]
    return Cells(codes, first, second, cleaned, evidence)
