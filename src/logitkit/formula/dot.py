"""Which columns `y ~ .` should not take: those that only identify rows, or are mostly empty."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Array, Ints
from logitkit.data.source import Source
from logitkit.errors import DataError
from logitkit.formula.summaries import Moments
from logitkit.formula.syntax import written_column
from logitkit.tables.columns import Column, ColumnType, Frame, Labels

_INDEX_NAME = re.compile(
    r"(?i:|unnamed.*|_*(row|index|idx|obs|no|nr|rowid|row.?(names?|n|no|nr|num|number|index))_*"
    r"|level_0|__index_level_\d+__|column ?_?\d+|#|\.\.\.1|(.*[\W_])?id)|.*[a-z]I[dD]"
)
#: Up to this many different labels are counted exactly, and more to about 1%.
_HASHES = 8192
#: Text with this many labels and with under 1.5 rows to a label is names or notes, not categories.
_MANY_LABELS, _LEAST_ROWS_PER_LABEL = 30, 1.5


@dataclass(frozen=True)
class _Survey:
    type: ColumnType
    #: The smallest hashes of the labels, which do not depend on how the rows are cut into parts.
    hashes: Array | None = None
    n_labelled: int = 0
    #: Of a column named like an index, while all its values are whole.
    whole: Moments | None = None

    def __add__(self, other: _Survey) -> _Survey:
        hashes = None
        if self.hashes is not None and other.hashes is not None:
            hashes = np.union1d(self.hashes, other.hashes)[:_HASHES]
        whole = self.whole + other.whole if self.whole and other.whole else None
        return _Survey(self.type, hashes, self.n_labelled + other.n_labelled, whole)

    @property
    def n_labels(self) -> float:
        """How many labels differ, by the k-minimum-values estimate where they are many."""
        if self.hashes is None or len(self.hashes) < _HASHES:
            return 0 if self.hashes is None else len(self.hashes)
        return (_HASHES - 1) * 2.0**64 / float(self.hashes[-1])

    @property
    def consecutive(self) -> bool:
        """Whether the values have the range, mean and variance of consecutive integers."""
        m = self.whole
        if m is None or (n := m.rows) < 3 or m.high - m.low != n - 1:
            return False
        centred = abs(m.mean - (m.low + m.high) / 2) <= 1e-12 * max(abs(m.low), abs(m.high))
        return centred and abs(m.squares * 12 / (n * (n * n - 1)) - 1) < 1e-6


def _survey(name: str, column: Column) -> _Survey:
    if isinstance(column, Labels):
        from pandas.util import hash_array

        counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
        labels = [label.encode(errors="surrogatepass") for label in column.levels]
        hashes = np.sort(hash_array(np.array(labels, object)[counts > 0], categorize=False))[
            :_HASHES
        ]
        return _Survey("label", hashes, int(counts.sum()))
    if column.type == "number" and _INDEX_NAME.fullmatch(name):
        x = column.values
        if (np.abs(x) < 2**53).all() and (x == np.floor(x)).all():
            return _Survey("number", whole=Moments.of(x, None, squares=True))
    return _Survey(column.type)


def _lost_rows(frame: Frame, names: Sequence[str], outcome: Sequence[str]) -> tuple[int, Ints]:
    """The rows that have an outcome, and how many of those each column would drop."""
    wanted = np.ones(len(frame), bool)
    for name in outcome:
        wanted &= ~frame.columns[name].missing()
    lost = [np.count_nonzero(frame.columns[name].missing() & wanted) for name in names]
    return int(np.count_nonzero(wanted)), np.array(lost, int)


def identifiers(
    frames: Source[Frame], names: Sequence[str], outcome: Sequence[str]
) -> tuple[dict[str, str], list[str]]:
    """Why each column that identifies rows is left out, and notices of doubtful ones."""

    def survey_all(frame: Frame) -> tuple[tuple[int, Ints], tuple[_Survey, ...]]:
        return _lost_rows(frame, names, outcome), tuple(_survey(n, frame.columns[n]) for n in names)

    (n_rows, lost), surveys = frames.sum(survey_all)
    left_out, notices = {}, []
    for name, n_lost, survey in zip(names, lost, surveys, strict=True):
        text = written_column(name).text
        n_labels = survey.n_labels if n_lost <= n_rows / 2 else 0
        if n_labels == survey.n_labelled > 2:
            left_out[name] = "its text is different in every row"
        elif n_labels >= max(_MANY_LABELS, survey.n_labelled / _LEAST_ROWS_PER_LABEL):
            left_out[name] = "its text seldom repeats, like names or notes"
        elif survey.consecutive:
            left_out[name] = "it numbers the rows"
        elif n_lost > n_rows / 2:
            raise DataError(
                f"{name!r} is missing in {n_lost:,} of {n_rows:,} rows, which would all be "
                f"dropped. Leave it out with '. - {text}', or keep it with '. + {text}'."
            )
        elif survey.whole and not survey.whole.binary:
            notices.append(
                f"{name!r} is named like an identifier but is fitted as a quantity. "
                f"To leave it out, write '. - {text}'."
            )
        elif survey.type == "date":
            notices.append(
                f"{name!r} is a date, fitted as a trend per day. "
                f"To leave it out, write '. - {text}'."
            )
    return left_out, notices
