"""Excel and OpenDocument workbooks. A sheet is small enough to be read whole."""

import re
import zipfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from logitkit.errors import DataError, LogitkitError, did_you_mean
from logitkit.feedback import notify
from logitkit.tables import layout
from logitkit.tables.header import Header
from logitkit.tables.reader import Batch, WholeReader
from logitkit.tables.reading import Reading, option
from logitkit.tables.stored import Stored
from logitkit.tables.values import spell

#: Calamine holds every cell of the rectangle round a sheet's values, empty or not.
_MOST_EMPTY_CELLS = 20_000_000
_MOST_UNPACKED = 4 << 30
#: A cell with only a format is <c .../> or, from some writers, <c ...></c>.
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>/]*>(?!</)')


class WorkbookReader(WholeReader):
    def __init__(self, file: Stored, reading: Reading) -> None:
        self.file = file
        self._name, top, rows = _load(file, reading.sheet)
        head = _as_text(rows[: layout.HEAD_ROWS])
        if all(map(layout.is_blank, head)):
            raise DataError(f"There is no table in {self._name}: it is empty.")
        found = layout.find_layout(head, self._name, reading.header)
        self.header = Header(found.names, self._name, found.unused)
        body, self.headerless = rows[found.above :], found.headerless
        while body and _is_empty(body[-1]):
            body.pop()
        tail = _as_text(body[-layout.TAIL_ROWS :])
        before = _as_text(body[: -layout.TAIL_ROWS][: layout.HEAD_ROWS])
        if length := layout.footer_length(tail, before, len(found.names)):
            layout.report_footer(tail[-length:], self._name)
            del body[-length:]
        self._rows, self._first_number = body, top + found.above + 1
        self.about_rows = len(body)

    def _kept(self, keep_empty: bool) -> list[int]:
        return [i for i, row in enumerate(self._rows) if keep_empty or not _is_empty(row)]

    def parse(self, chunk: None, places: Sequence[int], keep_empty: bool) -> Batch:
        rows = [self._rows[i] for i in self._kept(keep_empty)]
        columns = [[None if row[p] == "" else row[p] for row in rows] for p in places]
        return Batch(len(rows), columns, len(self._rows) - len(rows))

    def locate(self, row: int, keep_empty: bool) -> str | int:
        kept = self._kept(keep_empty)
        return (
            f"row {self._first_number + kept[row]} of {self._name}"
            if row < len(kept)
            else len(kept)
        )


def _is_empty(row: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) and not cell.strip() for cell in row)


def _as_text(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [[spell(cell) for cell in row] for row in rows]


def _load(file: Stored, wanted: str | int | None) -> tuple[str, int, list[list[Any]]]:
    """A sheet's description, the number of empty rows above its cells, and the cells."""
    try:
        with file.open() as stream:
            opendocument = b"opendocument" in stream.read(100)
            if zipfile.is_zipfile(stream):
                _check_size(zipfile.ZipFile(stream), file.name)
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
        get = partial(book.get_sheet_by_name, load_merged_cells=not opendocument)
        sheet = _choose(book, get, wanted, file.name)
        name = f"sheet {sheet.name!r} of {file.name}" if len(book.sheet_names) > 1 else file.name
        top, left = sheet.start or (0, 0)
        rows = sheet.to_python()
        # A cell that is merged down a column gives its value to each of its rows.
        for (first, column), (last, last_column) in sheet.merged_cell_ranges or ():
            if column == last_column and first >= top and 0 <= column - left < sheet.width:
                for row in rows[first - top : last - top + 1]:
                    row[column - left] = rows[first - top][column - left]
        return name, top, rows
    except (LogitkitError, KeyboardInterrupt, SystemExit, Warning):
        raise
    except BaseException as error:  # a panic in calamine is no Exception
        raise DataError(
            f"{file.name} is truncated, damaged, protected by a password or not a workbook "
            f"({str(error)[:100]!r})."
        ) from error


def _check_size(archive: zipfile.ZipFile, name: str) -> None:
    """Refuse a workbook that would exhaust memory, which in calamine ends the process."""
    unpacked = sum(member.file_size for member in archive.infolist())
    packed = sum(member.compress_size for member in archive.infolist())
    if unpacked > min(_MOST_UNPACKED, max(200 * packed, 100 << 20)):
        raise DataError(
            f"{name} unpacks to {unpacked >> 20:,} MB, too much for a workbook of its size. "
            "Save the sheet as CSV."
        )
    for member in archive.namelist():
        if not re.search(r"worksheets/[^/]*\.xml$", member):
            continue
        filled, height, right = 0, 0, b""
        with archive.open(member) as xml:
            while block := xml.read(1 << 20) + xml.readline(1 << 10):
                if cells := _FILLED_CELL.findall(block):
                    filled, height = filled + len(cells), max(height, int(cells[-1][1]))
                    right = max({right} | {column for column, _ in cells}, key=_column_number)
        if height * _column_number(right) > max(_MOST_EMPTY_CELLS, 20 * filled):
            raise DataError(
                f"A sheet of {name} has values as far as column {right.decode()} and row "
                f"{height:,}, with little between. Delete the stray cells, or save it as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum(26**power * (letter - 64) for power, letter in enumerate(reversed(letters)))


def _choose(
    book: CalamineWorkbook, get: Callable[[str], Any], wanted: str | int | None, name: str
) -> Any:
    names = book.sheet_names
    if wanted is not None:
        by_number = {str(number): sheet for number, sheet in enumerate(names, 1)}
        chosen = wanted if wanted in names else by_number.get(str(wanted))
        if not isinstance(chosen, str):
            raise DataError(
                f"There is no sheet {wanted!r} in {name}. Its sheets, numbered from 1, are "
                f"{', '.join(map(repr, names))}.{did_you_mean(str(wanted), names)}"
            )
        return get(chosen)
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [get(sheet) for sheet in visible or names]
    filled = [sheet for sheet in sheets if sheet.height > 1] or sheets[:1]
    # A cover sheet or a legend is far smaller than the data.
    most = max(sheet.height * sheet.width for sheet in filled)
    first = next(sheet for sheet in filled if 10 * sheet.height * sheet.width >= most)
    if other := next((sheet.name for sheet in filled if sheet is not first), None):
        notify(
            f"Reading sheet {first.name!r} of {name}. For another, use {option('sheet', other)}."
        )
    return first
