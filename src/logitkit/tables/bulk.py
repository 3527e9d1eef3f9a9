"""Columns of many different numbers or dates, converted by Arrow instead of value by value.

Each way here gives what `values.interpret` would, or None if it does not apply.
"""

import math
import re
from typing import Any

import numpy as np
import pyarrow as pa

from logitkit.arrays import Array, Floats, Ints
from logitkit.tables.cells import SAMPLE, Cells, Evidence, Example, from_distinct
from logitkit.tables.values import DATES, DAY, MARKS, MISSING, NUMERIC, Kind, clean, interpret

#: Below this many distinct values, Python is quicker than calls into Arrow.
FEW = 48
_PROBE = 1024
_ABSENT = {Kind.MISSING, Kind.MARK}
_WITH_COMMA = (Kind.COMMA, Kind.COMMA_OR_POINT)
_EXPONENT_OR_WIDE_DIGIT = re.compile(r"[eE][-+−]?\d|[０-９]").search


def from_text(text: Any, missing: tuple[str, ...], keep_spelling: bool) -> Cells:
    """Interpret an Arrow array of strings."""
    # A look at the first rows spares a long column of different values from being coded.
    varied = len(text) > 4 * _PROBE and len(text[:_PROBE].unique()) > 0.7 * _PROBE
    if varied and not keep_spelling and (cells := _in_bulk(text, None, missing)):
        return cells
    coded = text.dictionary_encode()
    codes, distinct = codes_of(coded), coded.dictionary
    many = not varied and not keep_spelling and len(distinct) > FEW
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


def days(times: Array) -> Floats:
    """NumPy datetimes as days since 1970."""
    return np.asarray((times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def _in_bulk(text: Any, codes: Ints | None, missing: tuple[str, ...]) -> Cells | None:
    """The cells of `text`, which has each row's entry or, with `codes`, the distinct ones."""
    import pyarrow.compute as pc

    kinds = {interpret(clean(cell or "")).kind for cell in text[:4].to_pylist()} - _ABSENT
    if not (kinds <= NUMERIC or kinds <= DATES):
        return None
    plain, formatted = (
        (_iso_dates, _dates_and_times) if kinds & DATES else (_bare_numbers, _written_numbers)
    )
    if missing or not (cells := plain(text)):
        text = pc.ascii_trim_whitespace(text)
        absent = pc.is_in(text, pa.array([*MISSING, *MARKS, *missing], text.type))
        seen = set(text.filter(absent).unique().to_pylist())
        text = pc.if_else(absent, pa.scalar(None, text.type), text)
        if not (cells := plain(text) or formatted(text)):
            return None
        cells.evidence.marks |= (seen & MARKS) - set(missing)
        cells.evidence.matched |= seen & set(missing)
    return cells if codes is None else _for_rows(cells, codes)


def _for_rows(cells: Cells, codes: Ints) -> Cells:
    """From the cells of distinct values to those of the rows that hold them."""
    first, second = np.append(cells.first, np.nan), np.append(cells.second, np.nan)
    evidence = cells.evidence
    for examples in (evidence.kinds, evidence.units):
        for key, (entry, text) in examples.items():
            examples[key] = Example(int((codes == entry).argmax()), text)  # type: ignore[index]
    # The kinds are all numbers or all dates, and only the total of either is ever asked for.
    present = np.count_nonzero(~np.isnan(np.fmax(first, second))[codes])
    evidence.rows = dict.fromkeys(evidence.rows, 0) | {next(iter(evidence.rows)): int(present)}
    return Cells(codes, first, second, None, evidence)


def _of_one_kind(text: Any, kind: Kind, index: int, first: Floats, second: Floats) -> Cells:
    present = first[~np.isnan(first)]
    example = Example(index, str(text[index]))
    sample = set(present[:SAMPLE].tolist()) if kind in NUMERIC else set()
    evidence = Evidence({kind: len(present)}, {kind: example}, {"": example}, numbers=sample)
    evidence.spelt = False
    return Cells(None, first, second, None, evidence)


def _cast(text: Any, kind: Any) -> Any:
    """The converted values, or None if some cannot be converted or there are none."""
    try:
        if len(text) > 1024:
            text[:64].cast(kind)  # failing is slow, so fail early
        return np.asarray(text.cast(kind)) if text.null_count < len(text) else None
    except pa.ArrowInvalid:
        return None


def _iso_dates(text: Any) -> Cells | None:
    for zone in (None, "UTC"):
        if (times := _cast(text, pa.timestamp("us", zone))) is not None:
            values = days(times)
            return _of_one_kind(text, Kind.DATE, int(np.isnan(values).argmin()), values, values)
    return None


def _dates_and_times(text: Any) -> Cells | None:
    """Dates repeat and so do times of day, so each half is interpreted on its own."""
    import pyarrow.compute as pc

    halves = pc.extract_regex(text, r"^(?P<date>.*?\d)(?P<time>(?:[Tt]|,? +)\d\d?:\d\d.*)?$")
    if halves.null_count > text.null_count:
        return None
    dates, times = (half.dictionary_encode() for half in halves.flatten())
    codes = codes_of(dates)
    cells = from_distinct(codes, dates.dictionary.to_pylist(), ())
    shares = [interpret(f"1970-01-01{time}").first for time in times.dictionary.to_pylist()]
    if not set(cells.evidence.kinds) <= DATES or np.isnan(shares).any():
        return None
    micros = np.round(np.append(shares, 0) * DAY)[codes_of(times)]
    for kind, (row, _) in cells.evidence.kinds.items():
        cells.evidence.kinds[kind] = Example(row, str(text[row]))
    cells.evidence.spelt = False
    first, second = ((day[codes] * DAY + micros) / DAY for day in (cells.first, cells.second))
    return Cells(None, first, second, None, cells.evidence)


def _bare_numbers(text: Any) -> Cells | None:
    """Digits with at most a sign, one kind of mark and an exponent."""
    import pyarrow.compute as pc

    data = bytes_of(text)[1].tobytes()
    mark = "." if b"." in data else "," if b"," in data else ""
    values = _cast(pc.replace_substring(text, ",", ".") if mark == "," else text, pa.float64())
    if values is None or np.isnan(values).all() or _has_codes(text, values, mark):
        return None
    if not mark:
        return _of_one_kind(text, Kind.WHOLE, int(np.isnan(values).argmin()), values, values)
    kind, index, grouped = _decimal_mark(text, values, mark)
    first, second = (grouped, values) if kind in _WITH_COMMA else (values, grouped)
    cells = _of_one_kind(text, kind, index, first, second)
    if grouped is not values and ((grouped == values) & (values > 1)).any():
        evidence = cells.evidence
        evidence.rows[Kind.WHOLE], evidence.kinds[Kind.WHOLE] = 0, evidence.kinds[kind]
    return cells


def _has_codes(text: Any, values: Floats, mark: str) -> bool:
    """Whether some value has a leading zero, or is a whole number too long for a float."""
    bounds, data = bytes_of(text)
    starts = bounds[:-1][np.diff(bounds) > 1]
    after_zero = data[starts[data[starts] == ord("0")] + 1]
    if (after_zero - ord("0") < 10).any():  # unsigned, so other characters wrap round
        return True
    return not mark and bool((np.abs(values) >= 2**53).any())


def _decimal_mark(text: Any, values: Floats, mark: str) -> tuple[Kind, int, Floats]:
    """The kind of bare numbers, one that shows it, and the values if the mark groups thousands."""
    import pyarrow.compute as pc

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


def _written_numbers(text: Any) -> Cells | None:
    """Numbers with thousands marks, units or brackets.

    A column has few shapes, such as $2,222.22. Each is interpreted once, which gives the sign and
    the power of ten for the digits of every cell of that shape.
    """
    codes, shapes, digits = _shapes(text)
    meanings = [interpret(clean(shape)) for shape in shapes]
    unusual = {meaning.kind for meaning in meanings} - (NUMERIC - {Kind.CODE, Kind.LONG})
    if unusual - {Kind.MISSING} or any(map(_EXPONENT_OR_WIDE_DIGIT, shapes)):
        return None
    if any(math.isinf(meaning.first) for meaning in meanings):
        return None
    first = _scaled(digits, codes, shapes, [meaning.first for meaning in meanings])
    second = _scaled(digits, codes, shapes, [meaning.second for meaning in meanings])
    values = np.where(np.isnan(first), second, first)
    kinds = np.array([meaning.kind for meaning in meanings], np.int8)[codes]
    kinds[(kinds == Kind.WHOLE) & (values == 1)] = Kind.BIT
    evidence = Evidence(numbers=set(values[kinds > 0][:SAMPLE].tolist()), spelt=False)

    def example(rows: Array) -> Example:
        return Example(int(rows.argmax()), clean(str(text[int(rows.argmax())])))

    for kind in NUMERIC.intersection(np.flatnonzero(np.bincount(kinds)).tolist()):
        evidence.rows[Kind(kind)] = int(np.count_nonzero(kinds == kind))
        evidence.kinds[Kind(kind)] = example(kinds == kind)
    for unit in {meaning.unit for meaning in meanings}:
        has_unit = np.array([meaning.unit == unit for meaning in meanings])[codes]
        if (shown := has_unit & (np.abs(values) > 0)).any():
            evidence.units[unit] = example(shown)
    return Cells(None, first, second, None, evidence) if evidence.rows else None


def _shapes(text: Any) -> tuple[Ints, list[str], Any]:
    """Each cell's shape, as a code; the shapes; and each cell's digits alone."""
    bounds, data = bytes_of(text.fill_null(""))
    is_digit = data - ord("0") < 10
    # A zero that starts a run of digits stays: 0,123 cannot be thousands, and 007 is a code.
    follows_digit = np.append(False, is_digit)
    follows_digit[bounds] = False
    replaced = is_digit & (follows_digit[:-1] | (data != ord("0")))
    shapes = _strings(bounds, np.where(replaced, np.uint8(ord("2")), data)).dictionary_encode()
    digit_bounds = np.append(0, np.cumsum(is_digit))[bounds]
    return codes_of(shapes), shapes.dictionary.to_pylist(), _strings(digit_bounds, data[is_digit])


def _strings(bounds: Ints, data: Array) -> Any:
    offsets = pa.py_buffer(bounds.astype(np.int64))
    return pa.LargeStringArray.from_buffers(len(bounds) - 1, offsets, pa.py_buffer(data))


def _scaled(digits: Any, codes: Ints, shapes: list[str], values: list[float]) -> Floats:
    """Each cell's digits, with the sign and power of ten that give its shape that shape's value."""
    import pyarrow.compute as pc

    powers: list[str | None] = []
    for shape, value in zip(shapes, values, strict=True):
        whole = int("0" + re.sub(r"[^0-9]", "", shape))
        ratio = abs(value) / whole if whole and value else 1
        powers.append(None if math.isnan(value) else f"e{round(math.log10(ratio))}")
    kind = pa.large_string()
    ends = pa.array(powers, kind).take(codes)
    magnitudes = pc.binary_join_element_wise(digits, ends, pa.scalar("", kind)).cast(pa.float64())
    return np.asarray(np.copysign(np.asarray(magnitudes), np.array(values)[codes]))
