"""Dask DataFrames. Each partition is read as a pandas frame is, on the worker that holds it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import dask

from logitkit.arrays import Array
from logitkit.data.cluster import ClusterSource
from logitkit.data.source import Source
from logitkit.errors import DataError
from logitkit.tables.base import Piece, Survey, Table
from logitkit.tables.cells import Cells
from logitkit.tables.columns import ColumnType, Frame
from logitkit.tables.convert import Request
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
        self, requests: Sequence[Request], scoring: bool
    ) -> tuple[Source[Piece], list[Survey]]:
        frame = self._select([request.name for request in requests])
        # Categories that Dask does not know differ between partitions, and declare no order.
        known = [dtype != "category" or frame[c].cat.known for c, dtype in frame.dtypes.items()]
        read = dask.delayed(partial(_piece, requests, known), pure=False, traverse=False)
        tasks = [read(part, number) for number, part in enumerate(frame.to_delayed())]
        pieces = ClusterSource[Piece](tasks).store()
        return pieces, pieces.map(Piece.survey)

    def map_rows(
        self,
        columns: Sequence[str],
        types: Mapping[str, ColumnType],
        function: Callable[[Frame], Array],
        width: int | None = None,
    ) -> Any:
        reading, known = self.reading, self.known

        def on_part(part: Any) -> Any:
            table = MemoryTable(part, reading)
            table.known = known
            return table.map_rows(columns, types, function)

        parts = ClusterSource[Any](self._select(columns).to_delayed())
        return parts.to_array(on_part, width)


def _piece(requests: Sequence[Request], known: Sequence[bool], part: Any, number: int) -> Piece:
    piece = Piece.of(number, len(part), [part.iloc[:, i] for i in range(len(requests))], requests)
    for column, order_is_known in zip(piece.columns, known, strict=False):
        if isinstance(column, Cells):
            column.declared &= order_is_known
    return piece
