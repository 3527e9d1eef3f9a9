"""Part of a text column, read every way it might be meant, with the evidence for each way.

Text is interpreted once for each distinct value. Which reading holds is settled later, from the
evidence of all the parts, so a column's type does not depend on where a file was cut.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logitkit.arrays import Array, Floats, Ints
from logitkit.tables.columns import Numbers
from logitkit.tables.values import MARKS, MISSING, NUMERIC, Kind, Value, clean, interpret, spell

#: How many distinct words and numbers the evidence keeps.
SAMPLE = 32
#: Below this many distinct values, Python is quicker than calls into Arrow.
_FEW = 48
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
    declared: bool = False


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


def from_distinct(
    codes: Ints,
    texts: Sequence[str],
    missing: Collection[str],
    known: Mapping[int, Value] | None = None,
) -> Cells:
    """Interpret distinct texts. `known` gives the entries that were numbers before being spelt."""
    cleaned = [clean(text) for text in texts]
    values = [interpret(text) for text in cleaned]
    for index, value in (known or {}).items():
        values[index] = value
    counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:].tolist()
    evidence = Evidence()
    for index, (text, (kind, number, _, unit)) in enumerate(zip(cleaned, values, strict=True)):
        if kind is Kind.MISSING or text in missing:
            cleaned[index], values[index] = "", _NO_VALUE
        elif counts[index]:
            evidence.rows[kind] = evidence.rows.get(kind, 0) + counts[index]
            if kind not in evidence.kinds:
                evidence.kinds[kind] = Example(int((codes == index).argmax()), text)
            if kind is Kind.MARK:
                evidence.marks.add(text)
            elif kind not in NUMERIC:
                if len(evidence.words) < SAMPLE:
                    evidence.words.add(text)
            else:
                if number and unit not in evidence.units:
                    evidence.units[unit] = Example(int((codes == index).argmax()), text)
                if len(evidence.numbers) < SAMPLE:
                    evidence.numbers.add(number)
    values.append(_NO_VALUE)
    first, second = np.array([v.first for v in values]), np.array([v.second for v in values])
    return Cells(codes, first, second, cleaned, evidence)


def from_text(text: Any, missing: Collection[str], keep_spelling: bool) -> Cells:
    """Interpret an Arrow array of strings."""
    varied = len(text) > _FEW and len(text[:1024].unique()) > 0.7 * min(len(text), 1024)
    if varied and not keep_spelling and (cells := _in_bulk(text, None, missing)):
        return cells
    coded = text.dictionary_encode()
    codes, distinct = codes_of(coded), coded.dictionary
    many = not varied and not keep_spelling and len(distinct) > _FEW
    plain = _in_bulk(distinct, codes, missing) if many else None
    return plain or from_distinct(codes, distinct.to_pylist(), missing)


def codes_of(coded: Any) -> Ints:
    """An Arrow dictionary array's indices, with -1 for null."""
    indices = coded.indices if coded.indices.type == pa.int32() else coded.indices.cast(pa.int32())
    codes: Ints = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    return codes


def bytes_of(text: Any) -> tuple[Ints, Array]:
    """An Arrow string array's offsets, from 0, into its bytes."""
    _, offsets, data = text.buffers()
    width = np.int64 if text.type == pa.large_string() else np.int32
    bounds = np.frombuffer(offsets, width, text.offset + len(text) + 1)[text.offset :]
    return bounds - bounds[0], np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]


def _in_bulk(text: Any, codes: Ints | None, missing: Collection[str]) -> Cells | None:
    """Bare numbers or ISO dates, and marks for missing, converted by Arrow. Otherwise None."""
    import pyarrow.compute as pc

    kinds = {interpret(clean(cell or "")).kind for cell in text[:4].to_pylist()}
    if not kinds <= _PLAIN:
        return None
    parse = _to_days if Kind.DATE in kinds else _to_floats
    values = None if missing else parse(text)
    marks: set[str] = set()
    if values is None:
        text = pc.ascii_trim_whitespace(text)
        absent = pc.is_in(text, pa.array([*MISSING, *MARKS, *missing], text.type))
        marks = set(text.filter(absent).unique().to_pylist()) & MARKS - set(missing)
        text = pc.if_else(absent, pa.scalar(None, text.type), text)
        if (values := parse(text)) is None:
            return None
    present = ~np.isnan(values)
    if not present.any() or _has_codes(text, values):
        return None
    kind, index, other = Kind.DATE, int(present.argmax()), values
    if Kind.DATE not in kinds:
        kind, index, other = _decimal_mark(text, values, index)
    first, second = (other, values) if kind in _WITH_COMMA else (values, other)
    if codes is not None:
        first, second = np.append(first, np.nan), np.append(second, np.nan)
        present = np.append(present, False)[codes]
    example = Example(index if codes is None else int((codes == index).argmax()), str(text[index]))
    sample = set(values[~np.isnan(values)][: SAMPLE * (kind in NUMERIC)].tolist())
    rows = {kind: int(np.count_nonzero(present))}
    evidence = Evidence(rows, {kind: example}, {"": example}, marks, numbers=sample, spelt=False)
    if other is not values and ((other == values) & (values > 1)).any():
        evidence.rows[Kind.WHOLE], evidence.kinds[Kind.WHOLE] = 0, example
    return Cells(codes, first, second, None, evidence)


_PLAIN = NUMERIC | {Kind.MISSING, Kind.MARK, Kind.DATE}
_WITH_COMMA = (Kind.COMMA, Kind.COMMA_OR_POINT)


def _to_floats(text: Any) -> Floats | None:
    import pyarrow.compute as pc

    data = bytes_of(text)[1].tobytes()
    if b"," in data and b"." not in data:
        text = pc.replace_substring(text, ",", ".")
    numbers = _cast(text, pa.float64())
    return None if numbers is None else np.asarray(numbers)


def _to_days(text: Any) -> Floats | None:
    for zone in (None, "UTC"):
        if (times := _cast(text, pa.timestamp("us", zone))) is not None:
            return days(np.asarray(times))
    return None


def _cast(text: Any, kind: Any) -> Any:
    try:
        if len(text) > 1024:
            text[:64].cast(kind)  # failing is slow, so fail early
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def days(times: Array) -> Floats:
    """NumPy datetimes as days since 1970."""
    return np.asarray((times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def _has_codes(text: Any, values: Floats) -> bool:
    """Whether some value has a leading zero, or is a whole number too long for a float."""
    bounds, data = bytes_of(text)
    starts = bounds[:-1][np.diff(bounds) > 1]
    after_zero = data[starts[data[starts] == ord("0")] + 1]
    if (after_zero - ord("0") < 10).any():  # unsigned, so other characters wrap round
        return True
    return bool((np.abs(values) >= 2**53).any()) and b"." not in data.tobytes()


def _decimal_mark(text: Any, values: Floats, first_present: int) -> tuple[Kind, int, Floats]:
    """The kind of bare numbers, one that shows it, and the values if the mark groups thousands."""
    import pyarrow.compute as pc

    data = bytes_of(text)[1].tobytes()
    if b"." not in data and b"," not in data:
        return Kind.WHOLE, first_present, values
    mark = "." if b"." in data else ","
    decided = Kind.POINT if mark == "." else Kind.COMMA
    for index, cell in enumerate(text[:8].to_pylist()):
        if interpret(cell or "").kind is decided:
            return decided, index, values
    marked = np.asarray(pc.match_substring(text, mark).fill_null(False))
    grouped = pc.match_substring_regex(text, r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$").fill_null(False)
    if (decisive := marked & ~np.asarray(grouped)).any():
        return decided, int(decisive.argmax()), values
    kind = Kind.POINT_OR_COMMA if mark == "." else Kind.COMMA_OR_POINT
    return kind, int(marked.argmax()), np.where(marked, np.round(values * 1000), values)
