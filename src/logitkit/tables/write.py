"""Scored rows back to a file: the input's own columns as they came, then the new ones."""

import codecs
import gzip
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import chain, count
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.atomic import atomic_write
from logitkit.data.source import MemorySource
from logitkit.errors import DataError, OptionError
from logitkit.feedback import Advance, notify, progress
from logitkit.tables.bulk import bytes_of
from logitkit.tables.columns import ColumnType, Frame
from logitkit.tables.files import FileTable
from logitkit.tables.reader import Style
from logitkit.tables.values import spell

#: The input's columns and the new ones, for the same rows.
_Rows: TypeAlias = tuple[list[Any], list[Any]]

_SLICE_ROWS = 1 << 15
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
# A signed number, however it is written, is no formula, and nor is a bare sign.
_HARMLESS = (
    r"(?i)^\s*([+-]?[\d\s\x{a0}\x{202f}.,'%$€£¥]*(e[+-]?\d+)?|[+-]inf(inity)?|-nan|[+-]+)\s*$"
)


def output_format(out: str | os.PathLike[str] | None) -> str:
    """What a name asks for: "csv" or "tsv", perhaps with ".gz"; "parquet"; or "" for any text."""
    name = "" if out is None else os.path.basename(out).lower()
    if match := re.search(r"\.((csv|tsv)(\.gz)?|parquet)$", name):
        return match[1]
    if "." not in name or name.endswith(".txt"):
        return ""
    raise OptionError(
        f"Cannot write {str(out)!r}: end the name in .csv, .tsv, .csv.gz, .tsv.gz or .parquet."
    )


def write_scored(
    table: FileTable,
    columns: Sequence[str],
    types: Mapping[str, ColumnType],
    score: Callable[[Frame], Mapping[str, Any]],
    out: str | os.PathLike[str] | None = None,
    raw: bool = False,
) -> None:
    """Write every row with its scores to `out`, or to standard output.

    `score` gives NumPy or Arrow columns by name. It is called once for each frame, in order, on
    this thread. Unless `raw`, text that a spreadsheet would run as a formula is escaped.
    """
    form = output_format(out)
    scored = map(score, table.frames(columns, types))
    first = next(scored)
    names = [*table.header.written, *_new_names(list(first), table.header.cleaned)]
    added = (
        pa.table({name: pa.array(values, from_pandas=True) for name, values in scores.items()})
        for scores in chain([first], scored)
    )
    rows = _side_by_side(table.originals(columns), added)
    with ExitStack() as stack:
        to_file = out is not None and os.fspath(out) != "-"
        file: Any = stack.enter_context(atomic_write(str(out))) if to_file else _StandardOutput()
        rows = _with_progress(rows, stack.enter_context(progress("Writing")))
        if form == "parquet":
            names[: len(table.header.cleaned)] = table.header.cleaned
            _write_parquet(file, names, rows, _common_types(table, columns))
            return
        if form.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 3, file))
        style = _style_for(form, table.style)
        if style.byte_order_mark and to_file:
            file.write(codecs.BOM_UTF8)
        escaped = _write_text(file, names, rows, style, raw)
    if escaped:
        cells = "cells" if escaped > 1 else "cell"
        notify(
            f"{escaped:,} {cells} that a spreadsheet would run as a formula "
            "got a ' in front. Use --raw to write such text unchanged."
        )


class _StandardOutput:
    def write(self, data: Any) -> None:
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.flush()
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        else:
            sys.stdout.write(bytes(data).decode())


def _new_names(names: Sequence[str], taken: Sequence[str]) -> list[str]:
    """The new columns' names, all with the same suffix if the input has one of them already."""
    suffixes = chain([""], (f"_{number}" for number in count(2)))
    suffix = next(s for s in suffixes if not any(name + s in taken for name in names))
    if suffix:
        clash = next(name for name in names if name in taken)
        notify(
            f"The input has a column {clash!r}, which is kept. The new one is {clash + suffix!r}."
        )
    return [name + suffix for name in names]


def _side_by_side(originals: Iterator[list[Any]], added: Iterator[Any]) -> Iterator[_Rows]:
    """Pair the same rows of two streams, which need not be cut at the same places."""
    waiting = next(added)
    for own in originals:
        n_rows = len(own[0])
        while len(waiting) < n_rows and (more := next(added, None)) is not None:
            waiting = pa.concat_tables([waiting, more], promote_options="permissive")
        if len(waiting) < n_rows:
            break
        yield own, [column.combine_chunks() for column in waiting[:n_rows].columns]
        waiting = waiting[n_rows:]
    else:
        if not len(waiting) and not any(map(len, added)):
            return
    raise DataError("The input changed while it was being scored.")


def _with_progress(rows: Iterator[_Rows], advance: Advance) -> Iterator[_Rows]:
    for own, new in rows:
        yield own, new
        advance(len(own[0]))


def _style_for(form: str, style: Style) -> Style:
    if form.startswith("tsv"):
        return style._replace(separator="\t")
    if form.startswith("csv") and style.separator in "\t \x01":
        return style._replace(separator=";" if style.decimal == "," else ",")
    return style


def _write_text(
    file: Any, names: Sequence[str], rows: Iterator[_Rows], style: Style, raw: bool
) -> int:
    """Write delimited text, and return how many cells were escaped."""

    def lines(columns: Sequence[Any]) -> tuple[Any, int]:
        cells, escaped = zip(*(_cells(column, style, raw) for column in columns), strict=True)
        ended = pc.binary_join_element_wise(cells[-1], _text("\n"), _text(""))
        joined = pc.binary_join_element_wise(*cells[:-1], ended, _text(style.separator))
        return bytes_of(joined)[1].data, sum(escaped)

    header, total = lines([pa.array([name]) for name in names])
    file.write(header)
    for own, new in rows:
        starts = range(0, len(own[0]), _SLICE_ROWS)
        slices = [[column[at : at + _SLICE_ROWS] for column in own + new] for at in starts]
        for data, escaped in MemorySource(slices).map(lines) if slices else ():
            file.write(data)
            total += escaped
    return total


def _text(value: str) -> Any:
    return pa.scalar(value, pa.large_string())


def _as_text(column: Any) -> Any:
    text = pa.large_string()
    with suppress(pa.ArrowException):
        if pa.types.is_timestamp(column.type):
            return _times_as_text(column)
        if column.type == pa.float64():
            return _floats_as_text(column)
        if not pa.types.is_duration(column.type):
            return column.cast(text)
    return pa.array(list(map(spell, column.to_pylist())), text)


def _floats_as_text(column: Any) -> Any:
    """Long whole numbers, such as a workbook's account numbers, get no exponent."""
    text, values = column.cast(pa.large_string()), column.to_numpy(zero_copy_only=False)
    long = (np.abs(values) >= 1e9) & (np.abs(values) < 2**63) & (values == np.floor(values))
    if not long.any():
        return text
    whole = pa.array(np.where(long, values, 0).astype(np.int64))
    return pc.if_else(long, whole.cast(text.type), text)


def _times_as_text(column: Any) -> Any:
    """Without fractions of a second, or times of day, where all of them are zero."""
    with suppress(pa.ArrowInvalid):  # the cast refuses to lose anything
        column = column.cast(pa.timestamp("s", column.type.tz))
        if (
            not column.type.tz
            and not (column.cast(pa.int64()).drop_null().to_numpy() % 86400).any()
        ):
            column = column.cast(pa.date32())
    return column.cast(pa.large_string())


def as_plain_text(cell: str) -> str:
    """One cell, escaped if a spreadsheet would run it as a formula."""
    runs, harmless = (pc.match_substring_regex(cell, p).as_py() for p in (_FORMULA, _HARMLESS))
    return f"'{cell}" if runs and not harmless else cell


def _cells(column: Any, style: Style, raw: bool) -> tuple[Any, int]:
    """A column as the text between separators, and how many of its cells were escaped."""
    text, escaped = _as_text(column).fill_null(""), 0
    if pa.types.is_floating(column.type):
        if style.decimal == ",":
            text = pc.replace_substring(text, ".", ",")
    elif not raw:
        bounds, data = bytes_of(text)
        if len(data) and np.isin(data.take(bounds[:-1], mode="clip"), list(b"=+-@ \t\r\n")).any():
            distinct = text.unique()
            risky = distinct.filter(pc.match_substring_regex(distinct, _FORMULA))
            risky = risky.filter(pc.invert(pc.match_substring_regex(risky, _HARMLESS)))
            if len(risky):
                runs = pc.is_in(text, risky)
                escaped = runs.true_count
                text = pc.if_else(
                    runs, pc.binary_join_element_wise(_text("'"), text, _text("")), text
                )
    special, data_bytes = f'"\r\n{style.separator}', bytes_of(text)[1].tobytes()
    if any(byte in data_bytes for byte in special.encode()):
        doubled = pc.replace_substring(text, '"', '""')
        quoted = pc.binary_join_element_wise(_text('"'), doubled, _text('"'), _text(""))
        pattern = "".join(f"\\x{ord(character):02x}" for character in special)
        text = pc.if_else(pc.match_substring_regex(text, f"[{pattern}]"), quoted, text)
    return text, escaped


def _common_types(table: FileTable, columns: Sequence[str]) -> list[Any]:
    """A type for each input column that holds every batch. A CSV's bare numbers become numbers."""
    seen: list[set[Any]] = [set() for _ in table.header.written]
    for batch in table.originals(columns):
        for found, column in zip(seen, batch, strict=True):
            found.add(_narrowest(column) if table.untyped else column.type)
    types = []
    for found in seen:
        found = found - {pa.null()} or {pa.null()}
        numeric = all(pa.types.is_integer(t) or pa.types.is_floating(t) for t in found)
        common = pa.float64() if numeric else pa.string()
        types.append(found.pop() if len(found) == 1 else common)
    return types


def _narrowest(text: Any) -> Any:
    if text.type != pa.string():
        return text.type
    if not len(filled := text.filter(pc.not_equal(text, ""))):
        return pa.null()
    whole = r"-?(0|[1-9]\d{0,14})"
    for kind, pattern in (
        (pa.int64(), whole),
        (pa.float64(), rf"{whole}(\.\d+)?([eE][+-]?\d\d?)?"),
    ):
        if not pc.match_substring_regex(filled, f"^{pattern}$").false_count:
            return kind
    return text.type


def _write_parquet(
    file: Any, names: list[str], rows: Iterator[_Rows], types: Sequence[Any]
) -> None:
    import pyarrow.parquet as pq

    def as_type(column: Any, kind: Any) -> Any:
        if column.type == pa.string() and kind != pa.string():
            column = pc.if_else(pc.equal(column, ""), None, column)
        return pa.nulls(len(column)) if kind == pa.null() else column.cast(kind)

    if repeated := [name for i, name in enumerate(names) if name in names[:i]]:
        raise DataError(
            f"Parquet cannot hold two columns named {repeated[0]!r}. Write CSV instead."
        )
    tables = (pa.table([*map(as_type, own, types), *new], names) for own, new in rows)
    first = next(tables)
    try:
        with pq.ParquetWriter(file, first.schema) as writer:
            for part in chain([first], tables):
                writer.write_table(part.cast(first.schema))
    except pa.ArrowException as error:
        raise DataError(
            f"Parquet cannot hold these columns ({error}). Write CSV instead."
        ) from error
