"""CSV and its kin. Python's csv module looks at the two ends; Arrow parses the rows between."""

import codecs
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from logitkit.errors import DataError
from logitkit.tables import layout
from logitkit.tables.bulk import bytes_of
from logitkit.tables.convert import joined
from logitkit.tables.dialect import decimal_hints, decode, find_dialect, find_encoding
from logitkit.tables.header import Header
from logitkit.tables.reader import Batch, Reader, Style
from logitkit.tables.reading import Reading, option
from logitkit.tables.stored import NoTableError, Stored
from logitkit.tables.values import PADDING

_HEAD_BYTES, _TAIL_BYTES = 1 << 16, 1 << 13
_LONGEST_ROW = 1 << 26
#: The longest start that ends between two characters, in UTF-8 and UTF-16 alike.
_WHOLE_CHARACTERS = re.compile(rb"(?s)(?:..)*[\0-\x7f]{2}").match


class DelimitedReader(Reader):
    untyped = True
    separator: str

    def __init__(self, file: Stored, reading: Reading) -> None:
        self.file, self._name = file, file.name
        self._recoded_from: str | None = None
        with file.open() as stream:
            start = stream.read(_HEAD_BYTES)
            self._plain = isinstance(stream, io.BufferedReader)
        encoding = reading.encoding
        # An ASCII start says nothing of the rest, whose chunks are then each asked about.
        if not encoding and not start.isascii():
            whole = _WHOLE_CHARACTERS(start) if len(start) == _HEAD_BYTES else None
            encoding = find_encoding(whole[0] if whole else start, file.name)
        self._encoding = encoding and encoding.replace("_", "-").removesuffix("-sig")
        # Where a line end is not the one byte, the stream is recoded before it is cut.
        if encoding and not "\n\n".encode(encoding).endswith(b"\n\n"):
            self._recoded_from, self._encoding, self._plain = encoding, "utf-8", False
        head = self._head()
        self._start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        plain_utf8 = not (self._start or self._recoded_from) and self._encoding in (
            None,
            "utf-8",
            "ascii",
        )
        self._read_header(head[self._start :], reading)
        self.hints = decimal_hints(self._sample[:50])
        decimal = "," if self.hints == {","} and self.separator != "," else "."
        self.style = Style(self.separator, reading.decimal or decimal, not plain_utf8)

    def _not_text(self) -> DataError:
        return NoTableError(
            f"{self._name} is not text. Give a CSV, TSV, Parquet or Excel file. If it is UTF-16 "
            f"without a byte-order mark, say so with {option('encoding', 'utf-16-le')}."
        )

    def _read_header(self, head: bytes, reading: Reading) -> None:
        text = decode(head, self._encoding, self._name)
        if not text.strip():
            raise NoTableError(f"{self._name} is empty.")
        if len(re.findall(r"[\x00\x02-\x08\x0e-\x1a]", text[:4000])) > 2 + len(text[:4000]) // 40:
            raise self._not_text()
        if re.match(r'\s*(\[\s*)?\{\s*"|\s*<(\?xml|!doctype|html)', text, re.I):
            raise NoTableError(
                f"{self._name} holds JSON or markup. Save it as CSV, Parquet or Excel."
            )
        declared = re.match(r'"?sep=([\t -~])"?[,;\t]*(\r\n|\r|\n)', text)
        self._dialect = find_dialect(text, reading.separator or (declared and declared[1]))
        self.separator = self._dialect.separator
        text = text[declared.end() :] if declared else text
        records = list(islice(self._dialect.records(text), layout.HEAD_ROWS))
        rows = [row for row, _ in records]
        if all(map(layout.is_blank, rows)):
            raise NoTableError(f"{self._name} is empty.")
        cut_at_commas = self.separator == "," and '\n"' not in text
        found = layout.find_layout(rows, self._name, reading.header, cut_at_commas)
        self.header = Header(found.names, self._name, found.unused)
        self._sample, self.headerless = rows[found.above :], found.headerless
        n_even = sum(len(row) == len(found.names) for row in self._sample)
        self.plainly_a_table = len(found.names) > 1 and n_even > len(self._sample) / 2
        self._lines_above = records[found.above - 1][1] if found.above else 0
        if declared:
            self._lines_above += 1
        self._start += sum(map(len, head.splitlines(keepends=True)[: self._lines_above]))
        self.about_rows = self.file.estimate_size() * len(head.splitlines()) // len(head)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        with self.file.open() as stream:
            try:
                yield (
                    codecs.EncodedFile(stream, "utf-8", self._recoded_from)
                    if self._recoded_from
                    else stream
                )
            except UnicodeError as error:
                raise DataError(
                    f"{self._name} is truncated or not {self._recoded_from} text."
                ) from error

    def _head(self) -> bytes:
        """The first whole lines: enough to find the header in, even of a very wide table."""
        head, more = b"", _HEAD_BYTES
        with self._open() as stream:
            while block := stream.read(more):
                head, more = head + block, 2 * more
                if len(lines := head.splitlines(keepends=True)) > 40 and len(block) >= more // 2:
                    return b"".join(lines[:-1])
                if len(head) > _LONGEST_ROW:
                    raise self._overlong()
        return head

    def _overlong(self) -> DataError:
        return DataError(
            f"{self._name} has a quote that is never closed, or rows of more than "
            f"{_LONGEST_ROW >> 20} MB. Check that it is a CSV file."
        )

    def _last_row_end(self, data: bytes, end: int) -> int:
        """The place just after the last whole row that ends before `end`, or 0."""
        while end > 0:
            cut = data.rfind(b"\n", 0, end) + 1 or data.rfind(b"\r", 0, end - 1) + 1
            if not cut or not self._dialect.in_quotes(data, cut):
                return cut
            end = data.rfind(b'"', 0, cut)
        return 0

    def chunks(self, places: Sequence[int], size: int) -> Iterator[bytes]:
        with self._open() as stream:
            # A recoded stream gives as many bytes as it likes.
            data = stream.read(self._start)[self._start :] + self._read(stream, size)
            data, whole = self._dialect.with_doubled_quotes(data), True
            # The last rows are held back until it is known whether they are a footer.
            while block := self._read(stream, size):
                held = _TAIL_BYTES if len(block) < _TAIL_BYTES else 0
                if cut := self._last_row_end(data, len(data) - held):
                    yield data[:cut]
                    whole = False
                data = self._dialect.with_doubled_quotes(data[cut:] + block)
                if len(data) > _LONGEST_ROW + 2 * size:
                    raise self._overlong()
        yield self._without_footer(data, whole)

    def _read(self, stream: Any, size: int) -> bytes:
        """About `size` bytes. If they end with a line, no copy is needed to cut them."""
        if self._plain:
            start = stream.tell()
            stream.seek(start + size)
            size += len(stream.readline(_HEAD_BYTES))
            stream.seek(start)
        block: bytes = stream.read(size)
        return block

    def _without_footer(self, data: bytes, whole: bool) -> bytes:
        if self._dialect.in_quotes(data, len(data)):
            row = data[self._last_row_end(data, len(data)) :][:60].splitlines()[0]
            raise DataError(
                f"{self._name} ends inside a quoted value, which opens in the row "
                f"{row.decode(errors='replace')!r}: it is truncated or lacks a quote."
            )
        start = self._last_row_end(data, len(data) - _TAIL_BYTES)
        lines = data[start:].splitlines(keepends=True)
        while lines and not lines[-1].strip(b" \r\n\x1a"):
            lines.pop()
        records = list(self._dialect.records(decode(b"".join(lines), self._encoding, self._name)))
        tail = [row for row, _ in records]
        head = self._sample[: -layout.TAIL_ROWS] if start or not whole else []
        if length := layout.footer_length(tail, head, len(self.header.written)):
            layout.report_footer(tail[-length:], self._name)
            kept = [line for row, line in records[:-length] if not layout.is_blank(row)]
            lines = lines[: kept[-1] if kept else 0]
        return data[: start + sum(map(len, lines))]

    def parse(self, chunk: bytes, places: Sequence[int], keep_empty: bool) -> Batch:
        try:
            table, n_empty = self._parse(chunk, places, keep_empty)
        except pa.ArrowInvalid as error:
            raise self._fault(error) from error
        return Batch(len(table), [joined(table[str(place)]) for place in places], n_empty)

    def _parse(self, data: bytes, places: Sequence[int], keep_empty: bool) -> tuple[Any, int]:
        if not data.isascii():
            data = decode(data, self._encoding, self._name).encode()
        data = self._dialect.without_padding(data)
        table = self._table(data, sorted({*places} or {0}), keep_empty)
        if b'"' in data and _count_lines(data) > len(table):
            self._check_long_values(data)
        if keep_empty or _empty_rows(table) is None:
            return table, 0
        # Whether a row is empty depends on the columns that were not asked for, too.
        table = self._table(data, range(len(self.header.written)), keep_empty)
        empty = _empty_rows(table)
        return (table, 0) if empty is None else (table.filter(~empty), int(empty.sum()))

    def _check_long_values(self, data: bytes) -> None:
        """Rows that a stray quote swallows leave a value with a row's worth of separators."""
        import pyarrow.compute as pc

        width, line_end = len(self.header.written), "\n" if b"\n" in data else "\r"
        table = self._table(data, range(width), keep_empty=False)
        for column in table.columns:
            broken = pc.match_substring(column, line_end)
            if not pc.any(broken).as_py():
                continue
            wide = pc.greater_equal(pc.count_substring(column, self.separator), width - 1)
            suspects = table.filter(pc.and_(broken, wide))
            rows = zip(*suspects.to_pydict().values(), strict=True)
            if any(map(self._dialect.swallows_rows, rows)):
                raise pa.ArrowInvalid("a quoted value runs over several rows")

    def _table(self, data: bytes, places: Sequence[int], keep_empty: bool) -> Any:
        names = [str(place) for place in range(len(self.header.written))]
        wanted = {names[place]: pa.string() for place in places}
        if not data:
            return pa.schema(wanted).empty_table()
        blank = f'"{self.separator}{PADDING}'
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(len(data) + 1, 1 << 30)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=not (keep_empty and len(names) == 1),
                invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
            ),
            pyarrow.csv.ConvertOptions(include_columns=list(wanted), column_types=wanted),
        )

    def _walk(self) -> Iterator[tuple[bytes, int]]:
        """Small chunks with their first line's number. Lines are counted only for messages."""
        line = self._lines_above + 1
        for chunk in self.chunks((), 1 << 20):
            yield chunk, line
            line += chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n")

    def _numbered(self, chunk: bytes, first_line: int) -> Iterator[tuple[list[str], int]]:
        """A chunk's rows, each with the line on which it starts."""
        above = 0
        for row, lines in self._dialect.records(decode(chunk, self._encoding, self._name)):
            yield row, first_line + above
            above = lines

    def _fault(self, error: Exception) -> DataError:
        width = len(self.header.written)
        for chunk, first_line in self._walk():
            try:
                self._parse(chunk, (), keep_empty=True)
            except pa.ArrowInvalid:
                for row, line in self._numbered(chunk, first_line):
                    if self._dialect.swallows_rows(row):
                        return DataError(
                            f"A quote in line {line} of {self._name} opens a value that swallows "
                            "the rows after it. If it is a ditto or inch mark, write it out."
                        )
                    if len(row) != width and not layout.is_blank(row):
                        return self._ragged(line, len(row), width)
        return DataError(f"Cannot read {self._name} as CSV: {str(error)[:200]!a}.")

    def _ragged(self, line: int, fields: int, width: int) -> DataError:
        cause = (
            "The file may be truncated, or the line may lack a separator."
            if fields < width
            else f"Put quotes round values that hold {self.separator!r} or, if that is not the "
            f"separator, name it: for example {option('separator', ';')}."
        )
        return DataError(
            f"There {'is 1 field' if fields == 1 else f'are {fields} fields'} in line {line} of "
            f"{self._name}, but the table has {width} columns. {cause}"
        )

    def locate(self, row: int, keep_empty: bool) -> str | int:
        seen, width = 0, len(self.header.written)
        for chunk, first_line in self._walk():
            count = self.parse(chunk, (), keep_empty).n_rows
            if row < seen + count:
                lines = [
                    line
                    for cells, line in self._numbered(chunk, first_line)
                    if not layout.is_blank(cells) or (keep_empty and max(len(cells), 1) == width)
                ]
                # Python's parser and Arrow's may count a chunk's rows differently.
                line = lines[min(row - seen, len(lines) - 1)] if lines else first_line
                return f"line {line} of {self._name}"
            seen += count
        return seen

    def loaders(self, places: Sequence[int], size: int) -> list[Callable[[], Any]]:
        if not self._plain:
            return [lambda: b"".join(self.chunks(places, size))]
        bounds = accumulate(map(len, self.chunks(places, size)), initial=self._start)
        return [partial(self._between, start, stop) for start, stop in pairwise(bounds)]

    def _between(self, start: int, stop: int) -> bytes:
        with self.file.open() as stream:
            stream.seek(start)
            return self._dialect.with_doubled_quotes(stream.read(stop - start))


def _count_lines(data: bytes) -> int:
    line_end = "\n" if b"\n" in data else "\r"
    # The last byte ends the last line, whatever it is.
    return 1 + int(np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord(line_end)))


def _empty_rows(table: Any) -> Any:
    """A mask of the rows whose cells are all blank, or None if there are none."""
    empty: Any = True
    for column in table.columns:
        text = joined(column)
        bounds, data = bytes_of(text)
        if len(data) and (data.take(bounds[:-1], mode="clip") <= ord(" ")).any():
            import pyarrow.compute as pc

            bounds = bytes_of(pc.ascii_trim_whitespace(text))[0]
        empty = empty & (bounds[1:] == bounds[:-1])
        if not empty.any():
            return None
    return empty
