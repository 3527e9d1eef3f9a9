"""Opening a table."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.data.source import MemorySource, Source
from logitkit.errors import DataError, did_you_mean
from logitkit.tables.columns import Column, ColumnType, Frame, Labels, Numbers


@dataclass(frozen=True)
class Reading:
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | int | None = None
    missing: Sequence[str] = ()


class Table:
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.names = [str(name) for name in frame.columns]

    def frames(
        self,
        columns: Sequence[str],
        types: Mapping[str, ColumnType] | None = None,
        lenient: Collection[str] = (),
    ) -> Source[Frame]:
        typed = {name: self._column(name, (types or {}).get(name)) for name in columns}
        return MemorySource([Frame(typed, np.arange(len(self._frame)))])

    def _column(self, name: str, forced: ColumnType | None) -> Column:
        import pandas as pd

        if name not in self.names:
            raise DataError(f"There is no column {name!r}.{did_you_mean(name, self.names)}")
        series = self._frame.iloc[:, self.names.index(name)]
        if series.dtype.kind in "fiub" and forced != "label":
            values = series.to_numpy(np.float64, na_value=np.nan)
            return Numbers(values, "boolean" if series.dtype.kind == "b" else "number")
        coded = pd.Categorical(series)
        levels = tuple(f"{v:.15g}" if isinstance(v, float) else str(v) for v in coded.categories)
        return Labels(coded.codes.astype(np.int32), levels, series.dtype == "category")

    def describe_row(self, position: int) -> str:
        return f"row {position + 1}"


def open_table(
    data: Any, *, reading: Reading | None = None, memory_limit: str | int | None = None
) -> Table:
    import pandas as pd

    if isinstance(data, str | os.PathLike):
        return Table(pd.read_csv(data))
    if isinstance(data, dict) and all(np.ndim(value) == 0 for value in data.values()):
        data = [data]
    return Table(data if isinstance(data, pd.DataFrame) else pd.DataFrame(data))
