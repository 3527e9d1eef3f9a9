"""Tables that are already in memory: pandas, polars, Arrow, and dicts and lists."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from logitkit.data.labels import check_paired
from logitkit.data.source import MemorySource, Source
from logitkit.errors import DataError
from logitkit.tables.base import PartEvidence, RawPart, Table
from logitkit.tables.convert import ColumnRequest, convert
from logitkit.tables.header import Header
from logitkit.tables.reading import Reading
from logitkit.tables.values import clean, spell

#: From this many rows on, columns are converted side by side.
_ROWS_FOR_THREADS = 100_000


class MemoryTable(Table):
    def __init__(self, data: Any, reading: Reading) -> None:
        labels, self._n_rows, self._column = _columns_of(data)
        self.header = header_of(labels)
        self.reading = reading
        if isinstance(data, pa.Table | pa.RecordBatch):
            self.declared = pandas_categoricals(data.schema)

    def _read(
        self, requests: Sequence[ColumnRequest], scoring: bool
    ) -> tuple[Source[RawPart], list[PartEvidence]]:
        columns = [self._column(self.header.place(request.name)) for request in requests]
        if self._n_rows < _ROWS_FOR_THREADS or len(columns) < 2:
            raw = RawPart.of(0, self._n_rows, columns, requests)
        else:
            pairs: Source[tuple[Any, ColumnRequest]] = MemorySource(
                list(zip(columns, requests, strict=True))
            )
            raw = RawPart(0, self._n_rows, pairs.map(lambda pair: convert(*pair)))
        return MemorySource([raw]), [raw.evidence()]


def header_of(labels: Sequence[Any]) -> Header:
    return Header([label if type(label) is str else spell(label) for label in labels], "the table")


def pandas_categoricals(schema: Any) -> set[str]:
    """The columns that were pandas categoricals, whose order Arrow keeps but does not declare."""
    with contextlib.suppress(ValueError, KeyError, TypeError):
        described = schema.pandas_metadata["columns"]
        return {clean(c["field_name"]) for c in described if c["pandas_type"] == "categorical"}
    return set()


def _columns_of(data: Any) -> tuple[Sequence[Any], int, Callable[[int], Any]]:
    """A table's column labels, its number of rows, and a way to get a column by its place."""
    library = type(data).__module__.partition(".")[0]
    if hasattr(data, "iloc") and data.ndim == 2:
        labels = data.columns.tolist()
        by_label = data.columns.is_unique and data.columns.inferred_type == "string"
        return labels, len(data), lambda i: data[labels[i]] if by_label else data.iloc[:, i]
    if library == "polars" and hasattr(data, "collect_schema"):
        frame = data.collect() if hasattr(data, "collect") else data
        return frame.columns, frame.height, lambda i: _one_column(frame.to_series(i))
    if hasattr(data, "iloc") and data.index.inferred_type == "string":
        return _columns_of([data.to_dict()])  # one row of a pandas frame
    if isinstance(data, Mapping):
        return _from_dict(data)
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        labels = list(dict.fromkeys(label for row in data for label in row))
        return labels, len(data), lambda i: [row.get(labels[i]) for row in data]
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _from_dict({name: data[name] for name in data.dtype.names})
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        with contextlib.suppress(pa.ArrowException):
            table = data if isinstance(data, pa.Table) else pa.table(data)
            return table.column_names, len(table), table.column
    raise DataError(
        f"Cannot use a value of type {type(data).__name__} as a table with named columns. Give a "
        "path, a pandas, polars, Arrow or Dask table, or a dict of columns. For arrays, use "
        "fit_arrays."
    )


def _from_dict(data: Mapping[Any, Any]) -> tuple[Sequence[Any], int, Callable[[int], Any]]:
    """Columns of equal length, among which a single value stands for every row."""
    check_paired({repr(label): column for label, column in data.items()})
    labels, values = list(data), list(data.values())
    lengths = {
        i: len(value)
        for i, value in enumerate(values)
        if hasattr(value, "__len__")
        and not isinstance(value, str | bytes)
        and getattr(value, "ndim", 1) > 0
    }
    longest = max(lengths, key=lengths.__getitem__, default=0)
    n_rows = lengths.get(longest, 1)
    for i, length in lengths.items():
        if getattr(values[i], "ndim", 1) > 1 or isinstance(values[i], Mapping | set):
            raise DataError(f"Column {labels[i]!r} must be a list or a 1-D array of values.")
        if length != n_rows:
            raise DataError(
                f"Column {labels[i]!r} has {length:,} values "
                f"but {labels[longest]!r} has {n_rows:,}."
            )

    def column(i: int) -> Any:
        if i in lengths:
            return _one_column(values[i])
        return [values[i][()] if isinstance(values[i], np.ndarray) else values[i]] * n_rows

    return labels, n_rows, column


def _one_column(values: Any) -> Any:
    is_series = hasattr(values, "iloc")
    if is_series or isinstance(values, list | np.ndarray | pa.Array | pa.ChunkedArray):
        return values
    if hasattr(values, "to_arrow") and str(values.dtype) != "Object":
        with contextlib.suppress(pa.ArrowException):  # Arrow lacks some types, such as Int128
            return values.to_arrow()
    if type(values).__module__.startswith("pandas"):
        import pandas as pd

        return pd.Series(values)
    return list(values)
