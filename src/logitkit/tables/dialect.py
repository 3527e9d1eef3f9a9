"""How a text file is written: its encoding, separator, quoting and decimal mark."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

from logitkit.errors import DataError
from logitkit.tables.layout import Row, is_blank, usual_width
from logitkit.tables.reading import option
from logitkit.tables.values import WORDS, Kind, clean, interpret


def find_encoding(data: bytes, whole: bool, name: str) -> str | None:
    """The encoding of a file that starts with `data`. None if that is ASCII, which says nothing."""
    if b"\0" not in data:
        if data.isascii():
            return None
        if not whole:
            data = data[: data.rfind(b"\n") + 1] or data  # not in the middle of a character
    from charset_normalizer import from_bytes

    wide = data.count(0) > len(data) // 10 or data.startswith((b"\xff\xfe", b"\xfe\xff"))
    candidates = ["utf_16", "utf_16_le", "utf_16_be"] if wide else ["utf_8", "cp1252"]
    matches = from_bytes(data, cp_isolation=candidates, threshold=100, preemptive_behaviour=False)
    # Text is next to never valid UTF-8 by chance, however much cp1252 looks like a language.
    best = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    if best is None:
        raise DataError(
            f"{name} is not text in UTF-8, UTF-16 or cp1252. Give a CSV, TSV, Parquet or Excel "
            f"file, or name its encoding: for example {option('encoding', 'cp1250')}."
        )
    return best.encoding


def decode(data: bytes, encoding: str | None, name: str) -> str:
    encoding = encoding or find_encoding(data, True, name) or "ascii"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        near = data[max(error.start - 20, 0) : error.end + 20]
        raise DataError(
            f"{name} is not valid {encoding} near {near!r}. Save it as UTF-8, or name its "
            f"encoding: for example {option('encoding', 'cp1252')}."
        ) from error


def records(text: str, separator: str, padded: bool = False) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, with the number of lines read so far."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=padded)
    return ((row, reader.line_num) for row in reader)


def find_separator(text: str) -> str:
    """The separator that cuts the most rows, the header among them, into equally many fields."""

    def merit(separator: str) -> tuple[float, bool]:
        if separator not in text:
            return 0, False
        found = islice(records(text, separator, separator != "\t"), 100)
        rows = [row for row, _ in found if not is_blank(row)]
        width = usual_width(rows)
        fitting = [i for i, row in enumerate(rows) if len(row) == width]
        # Decimal commas cut the rows evenly too, but leave no row of names.
        heads = rows[max(fitting[0] - 1, 0) : fitting[0] + 1] if fitting else []
        named = any(len(r) > 1 and any(interpret(clean(c)).kind in WORDS for c in r) for r in heads)
        if width < 2 or not (named or fitting[0] == 0):
            return 0, False
        return len(fitting) / len(rows), separator in ";\t"

    merits = {separator: merit(separator) for separator in ",\t;|"}
    best = max(merits, key=merits.__getitem__)
    if merits[best][0]:
        return best
    # One column, whose values may hold decimal commas; or a header that the rows do not fit.
    first = text.lstrip().splitlines()[0]
    return next((s for s in ",\t;" if s in first), ";" if "," in text and '"' not in text else ",")


def in_quotes(data: bytes, separator: bytes, padded: bool, end: int | None = None) -> bool:
    """Whether `data[:end]`, which starts a row, ends inside a quoted value.

    An even run of quotes changes nothing. An odd run in mid-field either closes a value or is a
    plain character, as in 5'10", so the search goes back only as far as the last of those.
    """
    inside = False
    end = len(data) if end is None else end
    while (last := data.rfind(b'"', 0, end)) >= 0:
        end = last
        while end and data[end - 1] == ord('"'):
            end -= 1
        if (last - end) % 2 == 0:
            before = end
            while padded and before and data[before - 1] == ord(" "):
                before -= 1
            if before and data[before - 1] not in separator + b"\r\n":
                break
            inside = not inside
    return inside


def decimal_hints(rows: Sequence[Row]) -> set[str]:
    """The decimal marks that a file's first rows show."""
    marks: set[str] = set()
    for column in islice(zip_longest(*rows, fillvalue=""), 200):
        unknown = [mark for mark in ".," if mark not in marks]
        if any(mark in "".join(column) for mark in unknown):
            kinds = {interpret(clean(cell)).kind for cell in column}
            if not kinds & WORDS:
                marks |= {m for m, kind in ((".", Kind.POINT), (",", Kind.COMMA)) if kind in kinds}
    return marks
