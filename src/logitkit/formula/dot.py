"""Which columns `y ~ .` should not take: those that only identify rows, or are mostly empty."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Array, Ints
from logitkit.data.source import Source
from logitkit.formula.levels import distinct
from logitkit.formula.summaries import Moments
from logitkit.formula.syntax import written_column
from logitkit.tables.columns import Column, ColumnType, Frame, Labels

#: What programs call the column of row numbers, and names that end in "id".
_INDEX_NAME = re.compile(
    r"(?i:|unnamed.*|_*(row|index|idx|obs|no|nr|rowid|row.?(names?|n|no|nr|num|number|index))_*"
    r"|level_0|__index_level_\d+__|column ?_?\d+|#|\.\.\.1|(.*[\W_])?id)|.*[a-z]I[dD]"
)
#: Names such as SK_ID_CURR, application_no and CaseNumber, which quantities can have too.
_KEY_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|seq|seqn|serial)([\W_\d].*)?|(.*[\W_])?(no|nr|nbr|num|number|code)\.?"
    r"|.*#)|.*[a-z](I[dD]|No|Nr|Num|Number|Key|Code)|.*[a-z]I[dD][A-Z_].*"
)
#: What readers call any column without a name, whatever it holds. R's row names come first.
_NO_NAME = re.compile(r"(?i)unnamed\W*[1-9].*|column ?_?\d+")
#: Fewer different numbers than this could be a quantity's, one row for each.
_LEAST_KEYS = 20
#: Among fewer rows than this, a large count such as cell_number may never repeat either.
_LEAST_SHUFFLED_KEYS = 200
#: Up to this many different labels are counted exactly, and more to about 1%.
_HASHES = 8192
#: Text with this many labels and with under 1.5 rows to a label is names or notes, not categories.
_MANY_LABELS, _LEAST_ROWS_PER_LABEL = 30, 1.5


@dataclass(frozen=True)
class _Contents:
    type: ColumnType
    #: The smallest hashes of the values, which do not depend on how the rows are cut into parts.
    hashes: Array | None = None
    n_hashed: int = 0
    #: Of a column named like an identifier, while all its values are whole.
    whole: Moments | None = None
    #: Whether each of those is above the one before.
    increasing: bool = False

    def __add__(self, other: _Contents) -> _Contents:
        hashes = None
        if self.hashes is not None and other.hashes is not None:
            hashes = distinct(np.append(self.hashes, other.hashes))[:_HASHES]
        whole, increasing = None, False
        if self.whole and other.whole:
            whole = self.whole + other.whole
            increasing = self.increasing and other.increasing and self.whole.high < other.whole.low
        return _Contents(self.type, hashes, self.n_hashed + other.n_hashed, whole, increasing)

    @property
    def n_distinct(self) -> float:
        """How many values differ, by the k-minimum-values estimate where they are many."""
        if self.hashes is None or len(self.hashes) < _HASHES:
            return 0 if self.hashes is None else len(self.hashes)
        return (_HASHES - 1) * 2.0**64 / float(self.hashes[-1])

    @property
    def unique(self) -> bool:
        """Whether no value repeats, as far as the estimate can tell."""
        margin = 0.0 if self.n_hashed < _HASHES else 4 / math.sqrt(_HASHES)
        return self.hashes is not None and self.n_distinct >= (1 - margin) * self.n_hashed

    @property
    def consecutive(self) -> bool:
        """Whether the values have the range, mean and variance of consecutive integers."""
        m = self.whole
        if m is None or (n := m.rows) < 3 or m.high - m.low != n - 1:
            return False
        centred = abs(m.mean - (m.low + m.high) / 2) <= 1e-12 * max(abs(m.low), abs(m.high))
        return centred and abs(m.squares * 12 / (n * (n * n - 1)) - 1) < 1e-6


def _contents_of(name: str, column: Column, only_part: bool) -> _Contents:
    if isinstance(column, Labels):
        counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
        if only_part and (n_labels := np.count_nonzero(counts)) < _HASHES:
            # With no other part to merge with, any distinct numbers will do for hashes.
            return _Contents("label", np.arange(n_labels), int(counts.sum()))
        labels = [label.encode(errors="surrogatepass") for label in column.levels]
        hashes = _smallest_hashes(np.array(labels, object)[counts > 0])
        return _Contents("label", hashes, int(counts.sum()))
    if column.type == "number" and (_INDEX_NAME.fullmatch(name) or _KEY_NAME.fullmatch(name)):
        x = column.values[~column.missing()]
        if (np.abs(x) < 2**63).all() and (x == np.floor(x)).all():
            moments, increasing = Moments.of(x, None, squares=True), bool((np.diff(x) > 0).all())
            return _Contents("number", _smallest_hashes(x), len(x), moments, increasing)
    return _Contents(column.type)


def _smallest_hashes(values: Array) -> Array:
    from pandas.util import hash_array

    return distinct(hash_array(values, categorize=False))[:_HASHES]


def _why_it_identifies(name: str, contents: _Contents) -> str | None:
    if contents.type == "label":
        if contents.n_hashed > 2 and contents.n_distinct == contents.n_hashed:
            return "its text is different in every row"
        if contents.n_distinct >= max(_MANY_LABELS, contents.n_hashed / _LEAST_ROWS_PER_LABEL):
            return "its text seldom repeats, like names, notes or tickets"
    elif contents.consecutive and _INDEX_NAME.fullmatch(name):
        return "it numbers the rows"
    elif contents.whole and contents.n_hashed >= _LEAST_KEYS:
        if contents.increasing:
            return "it numbers the rows"
        enough = contents.n_hashed >= _LEAST_SHUFFLED_KEYS or _INDEX_NAME.fullmatch(name)
        if contents.unique and enough and not _NO_NAME.fullmatch(name):
            return "it is named like an identifier and is different in every row"
    return None


def _lost_rows(frame: Frame, names: Sequence[str], outcome: Sequence[str]) -> tuple[int, Ints]:
    """The rows that have an outcome, and how many of those each column would drop."""
    wanted = np.ones(len(frame), bool)
    for name in outcome:
        wanted &= ~frame.columns[name].missing()
    lost = [np.count_nonzero(frame.columns[name].missing() & wanted) for name in names]
    return int(np.count_nonzero(wanted)), np.array(lost, int)


def unfit_columns(
    frames: Source[Frame], names: Sequence[str], outcome: Sequence[str], keep_gaps: bool
) -> tuple[dict[str, str], list[str]]:
    """Why each column that would do harm is left out, and notices of doubtful ones."""

    only_part = frames.n_parts == 1

    def examine(frame: Frame) -> tuple[tuple[int, Ints], tuple[_Contents, ...]]:
        by_column = tuple(_contents_of(name, frame.columns[name], only_part) for name in names)
        return _lost_rows(frame, names, outcome), by_column

    (n_rows, lost), by_column = frames.sum(examine)
    left_out, notices = {}, []
    for name, n_lost, contents in zip(names, lost, by_column, strict=True):
        text = written_column(name).text
        if n_lost > n_rows / 2 and (n_lost == n_rows or not keep_gaps):
            remedy = "; incomplete='indicator' would keep it" if n_lost < n_rows else ""
            left_out[name] = f"it is missing in {n_lost:,} of {n_rows:,} rows{remedy}"
        elif reason := _why_it_identifies(name, contents):
            left_out[name] = reason
        elif contents.whole and not contents.whole.binary and _INDEX_NAME.fullmatch(name):
            notices.append(
                f"{name!r} is named like an identifier but is fitted as a quantity. "
                f"To leave it out, write '. - {text}'."
            )
        elif contents.type == "date":
            notices.append(
                f"{name!r} is a date, fitted as a trend per day. "
                f"To leave it out, write '. - {text}'."
            )
    return left_out, notices
