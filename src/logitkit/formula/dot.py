"""Which columns `y ~ .` should not take: those that only identify rows, or are mostly empty."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logitkit.data.source import Source
from logitkit.errors import DataError
from logitkit.formula.summaries import Moments
from logitkit.tables.columns import Column, Frame, Labels

_INDEX_NAME = re.compile(
    r"(?i:|unnamed.*|_*(row|index|idx|obs|no|nr|rowid|row.?(names?|n|no|nr|num|number|index))_*"
    r"|level_0|__index_level_\d+__|column ?_?\d+|#|\.\.\.1|(.*[\W_])?id)|.*[a-z]I[dD]"
)
_MOST_REMEMBERED = 100_000


@dataclass(frozen=True)
class _Survey:
    rows: int
    present: int
    #: The first labels met, while none has repeated.
    labels: set[str] | None = None
    #: Of a column named like an index, while all its values are whole.
    whole: Moments | None = None

    def __add__(self, other: _Survey) -> _Survey:
        labels = self.labels
        if labels is None or other.labels is None or not labels.isdisjoint(other.labels):
            labels = None
        elif len(labels) < _MOST_REMEMBERED:
            labels = labels | other.labels
        whole = self.whole + other.whole if self.whole and other.whole else None
        return _Survey(self.rows + other.rows, self.present + other.present, labels, whole)

    @property
    def consecutive(self) -> bool:
        """Whether the values have the range, mean and variance of consecutive integers."""
        n, m = self.rows, self.whole
        if m is None or m.high - m.low != n - 1:
            return False
        centred = abs(m.mean - (m.low + m.high) / 2) <= 1e-12 * max(abs(m.low), abs(m.high))
        return centred and abs(m.squares * 12 / (n * (n * n - 1)) - 1) < 1e-6


def _survey(name: str, column: Column) -> _Survey:
    missing = column.missing()
    rows, present = len(missing), len(missing) - int(np.count_nonzero(missing))
    if isinstance(column, Labels):
        codes = column.codes[~missing] if present <= len(column.levels) else None
        if codes is not None and np.bincount(codes).max(initial=0) <= 1:
            return _Survey(rows, present, {column.levels[c] for c in codes[:_MOST_REMEMBERED]})
    elif column.type == "number" and _INDEX_NAME.fullmatch(name):
        x = column.values
        if (np.abs(x) < 2**53).all() and (x == np.floor(x)).all():
            return _Survey(rows, present, whole=Moments.of(x, None, squares=True))
    return _Survey(rows, present)


def identifiers(frames: Source[Frame], names: Sequence[str]) -> dict[str, str]:
    """Why each of the columns that identifies rows is left out. Refuses a mostly empty one."""
    surveys = frames.sum(lambda frame: tuple(_survey(n, frame.columns[n]) for n in names))
    left_out = {}
    for name, survey in zip(names, surveys, strict=True):
        if survey.present < survey.rows / 2:
            raise DataError(
                f"{name!r} is missing in {survey.rows - survey.present:,} of {survey.rows:,} rows, "
                f"which would all be dropped. Leave it out with '. - `{name}`', or keep it by "
                f"naming it: '. + `{name}`'."
            )
        if survey.present > 2 and survey.labels is not None:
            left_out[name] = "its text is different in every row"
        elif survey.present > 2 and survey.consecutive:
            left_out[name] = "it numbers the rows"
    return left_out
