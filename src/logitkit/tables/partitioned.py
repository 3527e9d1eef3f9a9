"""Dask DataFrames. Each partition is read as a pandas frame is, on the worker that holds it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask

from logitkit.arrays import Array
from logitkit.data.dask_source import DaskSource
from logitkit.data.source import Source
from logitkit.errors import DataError
from logitkit.tables.base import PartEvidence, RawPart, Table
from logitkit.tables.cells import Cells
from logitkit.tables.columns import ColumnType, Declared, Frame
from logitkit.tables.convert import ColumnRequest
from logitkit.tables.memory import MemoryTable, header_of
from logitkit.tables.reading import Reading


class DaskTable(Table):
    def __init__(self, frame: Any, reading: Reading) -> None:
        if not hasattr(frame, "columns") or frame.ndim != 2:
            raise DataError(
                "A table needs named columns: give a Dask DataFrame, or use fit_arrays."
            )
        self._frame, self.reading = frame, reading
        self.header = header_of(list(frame.columns))

    def _select(self, names: Sequence[str]) -> Any:
        places = [self.header.place(name) for name in dict.fromkeys(names)]
        return self._frame[[self._frame.columns[place] for place in places or [0]]]

    def _read(
        self, requests: Sequence[ColumnRequest], scoring: bool
    ) -> tuple[Source[RawPart], list[PartEvidence]]:
        frame = self._select([request.name for request in requests])
        read = dask.delayed(partial(_raw_part, requests), pure=False, traverse=False)
        tasks = [read(part, number) for number, part in enumerate(frame.to_delayed())]
        raw_parts = DaskSource[RawPart](tasks).store()
        by_part, orders = zip(*raw_parts.map(lambda p: (p.evidence(), _orders(p))), strict=True)
        # Categories that differ between partitions were found in the rows, and declare no order.
        differing = [
            len(set(column) - {None}) > 1 and not getattr(dtype, "ordered", False)
            for column, dtype in zip(zip(*orders, strict=True), frame.dtypes, strict=False)
        ]
        return raw_parts.derive(partial(_undeclared, differing)), list(by_part)

    def map_rows(
        self,
        columns: Sequence[str],
        types: Mapping[str, ColumnType],
        function: Callable[[Frame], Array],
        width: int | None = None,
    ) -> Any:
        frame, reading, known = self._select(columns), self.reading, self.known
        dtypes = zip(dict.fromkeys(columns), frame.dtypes, strict=False)
        if any(types.get(name) != "label" and dtype.kind in "OU" for name, dtype in dtypes):
            # What 01/02/2024 or 1,234 means may show only in another partition.
            frames = self.frames(columns, types)
            assert isinstance(frames, DaskSource)
            return frames.to_array(function, width)

        def on_part(part: Any) -> Any:
            table = MemoryTable(part, reading)
            table.known = known
            return table.map_rows(columns, types, function)

        return DaskSource[Any](frame.to_delayed()).to_array(on_part, width)


def _raw_part(requests: Sequence[ColumnRequest], part: Any, number: int) -> RawPart:
    return RawPart.of(number, len(part), [part.iloc[:, i] for i in range(len(requests))], requests)


def _orders(raw: RawPart) -> list[tuple[str, ...] | None]:
    """The categories that each column declares, if any."""
    return [
        tuple(column.texts)
        if isinstance(column, Cells) and column.declared and column.texts
        else None
        for column in raw.columns
    ]


def _undeclared(differing: Sequence[bool], raw: RawPart) -> RawPart:
    columns = [
        replace(column, declared=Declared.NOTHING)
        if differs and isinstance(column, Cells)
        else column
        for column, differs in zip(raw.columns, differing, strict=True)
    ]
    return replace(raw, columns=columns)
