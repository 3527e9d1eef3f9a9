"""Whether a table's first row names its columns, or reads like the rest and is data."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise

from logitkit.errors import DataError
from logitkit.tables.reading import option
from logitkit.tables.values import DATES, NUMERIC, QUANTITIES, WORDS, clean, interpret, kind_of

#: About this many columns are looked at, spread over the table.
_COLUMNS = 50
_YEARS = frozenset(map(str, range(1900, 2100)))


class _Likeness(Enum):
    #: A label that recurs, or a number within its column's range.
    ALIKE = auto()
    NEW = auto()
    #: Of another type, such as a word above numbers.
    FOREIGN = auto()


def is_header(row: Sequence[str], below: Sequence[Sequence[str]], owner: str) -> bool:
    # Files that were joined end to end repeat their header, but seldom, and not at once.
    if row not in below[:1] and below.count(row) <= len(below) / 3:
        below = [other for other in below if other != row]
    step = 1 + len(row) // _COLUMNS
    places = range((len(row) - 1) % step, len(row), step)  # the last column is among them
    cells = {i: row[i] for i in places if kind_of(row[i]) in QUANTITIES | WORDS}
    columns = {i: [other[i] for other in below if i < len(other)] for i in cells}
    words = [i for i, cell in cells.items() if kind_of(cell) in WORDS]
    if len(words) == len(cells) and sum(cells[i] in columns[i] for i in words) <= len(words) / 2:
        return True
    votes = Counter(_likeness(cell, columns[i]) for i, cell in cells.items())
    alike, foreign = votes[_Likeness.ALIKE], votes[_Likeness.FOREIGN]
    numbers = [interpret(clean(cell)).first for cell in cells.values() if kind_of(cell) in NUMERIC]
    years = all(cells[i] in _YEARS for i in cells.keys() - words)
    if _in_even_steps(numbers) or (foreign and foreign >= alike) or (years and below and not alike):
        return True
    if len(row) > 1 and list(row) == [str(place) for place in range(len(row))]:
        if alike < len(cells) and (len(row) > 2 or any("." in "".join(other) for other in below)):
            return True  # as pandas numbers unnamed columns
    elif not foreign and (alike or not words or not below):
        return False
    raise DataError(
        f"The first row of {owner}, {', '.join(row)[:60]!r}, could be names or data. "
        f"If it is names, use {option('header', True)}. If not, use {option('header', False)}."
    )


def _in_even_steps(numbers: Sequence[float]) -> bool:
    """Whether numbers rise as the names of periods or wavelengths do."""
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    return len(numbers) > 3 and len(steps) == 1 and min(steps) > 0


def _likeness(cell: str, column: Sequence[str]) -> _Likeness:
    if cell in column:
        return _Likeness.ALIKE
    own = interpret(clean(cell))
    family = next(kinds for kinds in (NUMERIC, DATES, WORDS) if own.kind in kinds)
    others = [interpret(clean(other)) for other in column]
    values = [other.first for other in others if other.kind in family]
    if not values:
        filled = any(other.kind in QUANTITIES | WORDS for other in others)
        return _Likeness.FOREIGN if filled else _Likeness.NEW
    among_measurements = cell.isdecimal() and all("." in other for other in column)
    within = family != WORDS and min(values) <= own.first <= max(values)
    return _Likeness.ALIKE if within and not among_measurements else _Likeness.NEW
