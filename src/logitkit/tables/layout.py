"""Finding the table among the titles, units, totals and notes that people put around it."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from logitkit.feedback import notify
from logitkit.tables.header_row import is_header
from logitkit.tables.values import NUMERIC, QUANTITIES, WORDS, Kind, kind_of

Row: TypeAlias = Sequence[str]

#: How many rows at either end are looked at.
HEAD_ROWS, TAIL_ROWS = 200, 40
_MOST_TITLE_ROWS = 30
_TOTAL = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|gesamt|average|mean):?", re.I)
_NOTE = re.compile(r"[#*©]|```|\(\d+ rows?\b|(sources?|notes?|quelle|exported|generated)\b", re.I)


class Layout(NamedTuple):
    names: list[str]
    #: The number of rows above the first row of data.
    above: int
    #: The columns with neither a name nor values.
    unused: set[int]
    headerless: bool = False


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields; the later one in a tie, since titles come first."""
    widths = Counter(len(row) for row in reversed(rows) if not is_blank(row))
    return widths.most_common(1)[0][0] if widths else 0


def find_layout(
    rows: Sequence[Row], owner: str, header: bool | None, cut_at_commas: bool = False
) -> Layout:
    """The layout of a table that starts with these rows, which are not all blank.

    `cut_at_commas` says that a row's one field too many could come from a decimal comma.
    """
    numbers = [i for i, row in enumerate(rows) if not is_blank(row)]
    filled = [[cell.strip() for cell in rows[i]] for i in numbers]
    at = _header_row(filled)
    names, body = list(rows[numbers[at]]), filled[at + 1 :]
    if header is None:
        header = is_header(filled[at], body, owner)
    if not header:
        titles = takewhile(lambda row: _is_title(row, len(names)), filled[:at])
        first = len(list(titles))
        names = [f"x{place}" for place in range(len(names))]
        blank_end = len(filled) > 2 and not _column(filled[first:], len(names) - 1)
        return Layout(names, numbers[first], {len(names) - 1} if blank_end else set(), True)
    if len(body) > 1 and body[1][0].startswith('{"ImportId"'):
        notify(f"The two rows below the header of {owner} are Qualtrics' own, and are left out.")
        at, body = at + 2, body[2:]
    elif len(body) > 2 and _is_units(body[0], body[1:]):
        notify(f"The row below the header of {owner} holds units, not values, and is left out.")
        at, body = at + 1, body[1:]
    width = usual_width(body)
    if width > len(names) and not any(any(row[len(names) :]) for row in body):
        names += [""] * (width - len(names))
    elif width == len(names) + 1 and _are_row_names([row[0] for row in body], cut_at_commas):
        names.insert(0, "")  # R's write.table gives the row names no header cell
    while width and len(names) > width and not names[-1].strip():
        names.pop()
    unused = {i for i, name in enumerate(names) if not name.strip() and not _column(body, i)}
    return Layout(names, numbers[at] + 1, unused)


def _is_title(row: Row, width: int) -> bool:
    """Whether a row above a table without a header is none of its own."""
    return len(row) != width or (_n_filled(row) == 1 and kind_of(row[0]) is Kind.WORD)


def _n_filled(row: Row) -> int:
    return sum(map(bool, row))


def _column(rows: Sequence[Row], place: int) -> list[str]:
    return [row[place] for row in rows if place < len(row) and row[place]]


def _header_row(rows: Sequence[Row]) -> int:
    width, fullest = usual_width(rows), max(map(_n_filled, rows))

    def is_title(row: Row) -> bool:
        if len(row) != width and (row[0].startswith(("#", "```")) or len(row) == 1):
            return True
        return _n_filled(row) == 1 and fullest > 2

    top = range(min(len(rows), _MOST_TITLE_ROWS))
    first = next((i for i in top if not is_title(rows[i])), 0)
    if not rows[first][0] and all(rows[first][1:]):
        return first  # a header above an index column
    # Details of an export, and names of groups of columns, are sparser than the header below them.
    for i in top[first + 1 :]:
        count = _n_filled(rows[i])
        comment = rows[first][0].startswith("# ")
        fuller = count > _n_filled(rows[first]) or len(rows[first]) != width or comment
        if fuller and len(rows[i]) == width and _is_all_names(rows[i], rows[i + 1 :]):
            # Above nothing but words, a header with one name missing would look the same.
            below = (kind_of(cell) for row in rows[i + 1 : i + 3] for cell in row)
            if len(rows[first]) != width or _n_filled(rows[first]) == 1 or QUANTITIES & set(below):
                return i
        if count > max(2, 0.6 * fullest) or count == fullest:
            break
    return first


def _is_all_names(row: Row, below: Sequence[Row]) -> bool:
    cells = [(i, cell) for i, cell in enumerate(row) if cell]
    return bool(below) and all(
        kind_of(cell) in WORDS and cell not in _column(below, i) for i, cell in cells
    )


def _is_units(row: Row, below: Sequence[Row]) -> bool:
    if any(kind_of(cell) in QUANTITIES for cell in row):
        return False
    if set(row) == {"", "-"}:
        return True
    words = [cell if kind_of(cell) in WORDS else "" for cell in row]
    columns = (_column(below[:10], i) for i, cell in enumerate(words) if cell)
    over_numbers = sum(any(kind_of(cell) in NUMERIC for cell in column) for column in columns)
    # One word above numbers may be a stray value, which must be reported.
    bracketed = all(cell[0] + cell[-1] in ("()", "[]") for cell in words if cell)
    return over_numbers >= (1 if bracketed else 2) and _is_all_names(words, below)


def _are_row_names(cells: Sequence[str], cut_at_commas: bool) -> bool:
    if len(set(cells)) < len(cells):
        return False
    if not cut_at_commas or not NUMERIC & set(map(kind_of, cells)):
        return True
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 12]
    increasing = len(numbers) == len(cells) and numbers == sorted(numbers)
    return increasing and (numbers[0] == 1 or len(numbers) >= 10)


def footer_length(tail: Sequence[Row], head: Sequence[Row], width: int) -> int:
    """How many of the last rows are totals and notes. `head` has some of the rows before them."""
    rows = [[cell.strip() for cell in row] for row in tail]
    start = len(rows)
    for i in reversed(range(len(rows))):
        if is_blank(rows[i]):
            continue
        after_gap = i > 0 and is_blank(rows[i - 1])
        if not _is_total(rows[i], [*head, *rows[:i]]) and not _is_note(rows[i], width, after_gap):
            break
        start = i
    return len(rows) - start


def _is_total(row: Row, above: Sequence[Row]) -> bool:
    place = next(i for i, cell in enumerate(row) if cell)
    if not _TOTAL.fullmatch(row[place]) or any(kind_of(cell) in WORDS for cell in row[place + 1 :]):
        return False
    earlier = _column(above, place)
    return bool(earlier) and row[place] not in earlier


def _is_note(row: Row, width: int, after_gap: bool) -> bool:
    if row[0] == "```":
        return True
    alone = width > 1 and _n_filled(row) == 1 and kind_of(row[0]) is Kind.WORD
    if len(row) < width:
        return bool(_NOTE.match(row[0])) or (alone and after_gap)
    return alone and (after_gap or (bool(_NOTE.match(row[0])) and " " in row[0]))


def report_footer(footer: Sequence[Row], owner: str) -> None:
    cells = [cell.strip() for row in footer for cell in row if cell.strip()]
    if cells and cells[0] != "```":
        notify(
            f"The end of {owner}, from {cells[0][:40]!r} on, is a total or note and is left out."
        )
