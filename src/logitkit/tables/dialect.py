"""How a text file is written: its encoding, separator, quoting and decimal mark."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest

from logitkit.errors import DataError
from logitkit.tables.layout import Row, is_blank, usual_width
from logitkit.tables.reading import option
from logitkit.tables.stored import NoTableError
from logitkit.tables.values import NUMERIC, QUANTITIES, WORDS, Kind, kind_of

#: The last is Hive's.
_SEPARATORS = ",\t;|\x01"
_BLANKS = re.compile(rb"[ \t]{2,}|\t")


def find_encoding(data: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # So small a sample leaves it to which encoding is valid, not which reads most like a language.
    best = from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
    ).best()
    if best is None:
        raise (NoTableError if b"\0" in data else DataError)(
            f"{name} is not text in UTF-8, UTF-16 or cp1252. Give a CSV, TSV, Parquet or Excel "
            f"file, or name its encoding: for example {option('encoding', 'cp1250')}."
        )
    return best.encoding


def decode(data: bytes, encoding: str | None, name: str) -> str:
    encoding = encoding or ("ascii" if data.isascii() else find_encoding(data, name))
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        near = data[max(error.start - 20, 0) : error.end + 20]
        raise DataError(
            f"{name} is not valid {encoding} near {near!r}. Save it as UTF-8, or name its "
            f"encoding: for example {option('encoding', 'cp1252')}."
        ) from error


@dataclass(frozen=True)
class CsvDialect:
    #: A space stands for any run of spaces and tabs.
    separator: str
    #: Whether spaces may come between a separator and a quote.
    padded: bool = False

    def records(self, text: str) -> Iterator[tuple[list[str], int]]:
        """Each row's cells, with the number of lines read so far."""
        text = self.without_padding(self.with_doubled_quotes(text.encode())).decode()
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=self.separator)
        return ((row, reader.line_num) for row in reader)

    def without_padding(self, data: bytes) -> bytes:
        if self.separator == " ":
            parts = data.split(b'"')
            unquoted = _BLANKS.sub(b" ", b'"'.join(parts[::2])).strip(b" ")
            for end in (b"\r", b"\n"):
                unquoted = unquoted.replace(b" " + end, end).replace(end + b" ", end)
            parts[::2] = unquoted.split(b'"')
            return b'"'.join(parts)
        if self.padded:
            return re.sub(b'(?<=%s) +(?=")' % re.escape(self.separator.encode()), b"", data)
        return data

    def with_doubled_quotes(self, data: bytes) -> bytes:
        """Whole rows, with Spark's and R's \\" as "" in the values that make no sense otherwise."""
        if b"\\" not in data or b'\\"' not in data:
            return data
        edge = re.escape(self.separator.encode()) + rb"\r\n"
        start, end = rb"(?<![^%s])" % edge, rb"(?![^%s])" % edge
        standard, escaped = rb'"(?:[^"]++|"")*+"', rb'"(?:[^"\\]++|\\(?s:.))*+"'
        return re.sub(
            b"%s(?:%s|(%s))%s" % (start, standard, escaped, end),
            lambda value: value[0][:-1].replace(b'\\"', b'""') + b'"' if value[1] else value[0],
            data,
        )

    def in_quotes(self, data: bytes, end: int) -> bool:
        """Whether `data[:end]`, which starts a row, ends inside a quoted value.

        An even run of quotes changes nothing. An odd run in mid-field either closes a value or is
        a plain character, as in 5'10", so the search goes back only as far as the last of those.
        """
        inside, edge = False, self.separator.replace(" ", " \t").encode() + b"\r\n"
        while (last := data.rfind(b'"', 0, end)) >= 0:
            end = last
            while end and data[end - 1] == ord('"'):
                end -= 1
            if (last - end) % 2 == 0:
                before = end
                while self.padded and before and data[before - 1] == ord(" "):
                    before -= 1
                if before and data[before - 1] not in edge:
                    break
                inside = not inside
        return inside

    def swallows_rows(self, row: Row) -> bool:
        """Whether a quoted value runs over lines that are rows, as between two ditto marks."""
        for place, cell in enumerate(row):
            if "\n" not in cell and "\r" not in cell:
                continue
            text = self.separator.join([*["x"] * place, cell, *["x"] * (len(row) - place - 1)])
            lines = [line.split(self.separator) for line in re.split("[\r\n]+", text)]
            if any(len(line) != len(row) for line in lines):
                continue
            lines[0][:place], lines[-1][place + 1 :] = row[:place], row[place + 1 :]
            lone_quotes = is_blank([lines[0][place], lines[-1][place]])
            columns = zip(lines[0], lines[-1], strict=True)
            if lone_quotes or any(set(map(kind_of, pair)) <= QUANTITIES for pair in columns):
                return True
        return False


def find_dialect(text: str, separator: str | None) -> CsvDialect:
    separator = separator or _find_separator(text)
    before, padded, _ = text.partition(f'{separator} "')
    if not padded or separator == " ":
        return CsvDialect(separator)
    data = before.encode()
    return CsvDialect(separator, not CsvDialect(separator).in_quotes(data, len(data)))


def _first_rows(text: str, dialect: CsvDialect) -> list[list[str]]:
    return [row for row, _ in islice(dialect.records(text), 100) if not is_blank(row)]


def _find_separator(text: str) -> str:
    """The separator that cuts the most rows, the header among them, into equally many fields."""

    def merit(separator: str) -> tuple[float, bool]:
        if separator not in text:
            return 0, False
        rows = _first_rows(text, CsvDialect(separator, separator != "\t"))
        width = usual_width(rows)
        fitting = [i for i, row in enumerate(rows) if len(row) == width]
        # Decimal commas cut the rows evenly too, but leave no row of names.
        heads = rows[max(fitting[0] - 1, 0) : fitting[0] + 1] if fitting else []
        named = any(len(row) > 1 and WORDS & set(map(kind_of, row)) for row in heads)
        if width < 2:
            return 0, False
        if fitting[0] and not named and kind_of(separator.join(rows[fitting[0]])) in NUMERIC:
            return 0, False
        return len(fitting) / len(rows), separator in ";\t"

    if " " in text and _is_spaced(text):
        return " "
    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    if merits[best][0]:
        return best
    # One column, whose values may hold decimal commas; or a header that the rows do not fit.
    first = text.lstrip().splitlines()[0]
    return next((s for s in ",\t;" if s in first), ";" if "," in text and '"' not in text else ",")


def _is_spaced(text: str) -> bool:
    """Whether spaces separate the cells, and not just the words of one cell."""
    text = re.sub(r"(?m)^#.*", "", text)
    bare = re.sub(r'"(?:[^"\\]|\\.)*+"?', "quoted", text)
    aligned = re.search(r"\d {2,}-?\d", bare)  # tabs may then do some of the aligning
    if any(separator in bare for separator in (";|\x01" if aligned else ";|\x01\t")):
        return False
    if any("," in word and kind_of(word) not in NUMERIC for word in bare.split()):
        return False
    rows = _first_rows(text, CsvDialect(" "))
    width = usual_width(rows)
    fitting = [row for row in rows if len(row) == width]
    if width < 2 or len(rows[0]) < 2 or len(fitting) < 0.8 * len(rows) - 1:
        return False
    if all(kind_of(" ".join(row)) in QUANTITIES for row in rows[1:]) and len(rows) > 1:
        return False  # 31 Jan 2024
    return width > 2 or bare != text or bool(NUMERIC & set(map(kind_of, fitting[-1])))


def decimal_hints(rows: Sequence[Row]) -> set[str]:
    """The decimal marks that a file's first rows show."""
    marks: set[str] = set()
    for column in islice(zip_longest(*rows, fillvalue=""), 200):
        unknown = [mark for mark in ".," if mark not in marks]
        if any(mark in "".join(column) for mark in unknown):
            kinds = set(map(kind_of, column))
            if not kinds & WORDS:
                marks |= {m for m, kind in ((".", Kind.POINT), (",", Kind.COMMA)) if kind in kinds}
    return marks
