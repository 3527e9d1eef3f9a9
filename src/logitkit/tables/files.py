"""A table in one or more files, kept in memory if it fits and in a temporary file if not."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from logitkit.data.dask_source import DaskSource
from logitkit.data.disk import DiskSource, Spool, threads_within
from logitkit.data.source import MemorySource, Source
from logitkit.data.threads import usable_cores
from logitkit.errors import OptionError
from logitkit.feedback import notify, progress
from logitkit.tables.base import PartEvidence, RawPart, Table
from logitkit.tables.convert import ColumnRequest
from logitkit.tables.formats import open_readers
from logitkit.tables.memory_limit import default_memory_limit
from logitkit.tables.paths import find_files
from logitkit.tables.reader import Batch, Reader
from logitkit.tables.reading import Reading
from logitkit.tables.values import spell

_CHUNK_BYTES, _CLUSTER_CHUNK_BYTES = 1 << 23, 1 << 26
_COLUMN_BYTES = 1 << 15
#: A value is held as a cell, in a frame and in a block.
_BYTES_PER_VALUE = 3 * 8
_ALWAYS_FITS = 1 << 25


@dataclass
class _FileColumns:
    """Some columns of one file: each a place in it, text that its folder gives, or absent."""

    reader: Reader
    origins: Sequence[int | str | None]
    keep_empty: bool

    @property
    def places(self) -> list[int]:
        return [origin for origin in self.origins if isinstance(origin, int)]

    def parse(self, chunk: Any) -> Batch:
        n_rows, parsed, n_empty = self.reader.parse(chunk, self.places, self.keep_empty)
        read = iter(parsed)
        columns = [next(read) if isinstance(o, int) else pa.repeat(o, n_rows) for o in self.origins]
        return Batch(n_rows, columns, n_empty)

    def load(
        self, loader: Callable[[], Any], number: int, requests: Sequence[ColumnRequest]
    ) -> RawPart:
        batch = self.parse(loader())
        return RawPart.of(number, batch.n_rows, batch.columns, requests)


class FileTable(Table):
    def __init__(
        self, sources: Sequence[Any], reading: Reading, memory_limit: int | None, distributed: bool
    ) -> None:
        self._readers = open_readers(find_files(sources), reading)
        if distributed and any(isinstance(reader.file.place, Spool) for reader in self._readers):
            raise OptionError(
                "Workers cannot read a stream, nor any packed file but text. "
                "Give a path that they can all see."
            )
        self._distributed = distributed
        self._keep_empty = False
        self.reading, self.style = reading, self._readers[0].style
        self.hints = {mark for reader in self._readers for mark in reader.hints}
        self.headerless = self._readers[0].headerless
        self.separator = self._readers[0].separator
        self.declared = {name for reader in self._readers for name in reader.declared}
        self.untyped = any(reader.untyped for reader in self._readers)
        self.header = self._readers[0].header
        for reader in self._readers:
            self.header = self.header.extended(reader.header.names).extended(reader.file.keys)
        self._about_rows = sum(reader.about_rows for reader in self._readers)
        small = _bytes_for(self._about_rows, len(self.names)) < _ALWAYS_FITS
        self._limit = memory_limit or (64 * _CHUNK_BYTES if small else default_memory_limit())
        # Each column of each chunk has a fixed cost, so a wide table needs larger chunks.
        worthwhile = max(_CHUNK_BYTES, _COLUMN_BYTES * len(self.names))
        self._chunk_bytes = min(max(self._limit // 64, _COLUMN_BYTES), worthwhile)

    def _select(self, names: Sequence[str], may_lack: bool = False) -> list[_FileColumns]:
        def origin(name: str, reader: Reader) -> int | str | None:
            if name in reader.file.keys and name not in reader.header.cleaned:
                return reader.file.keys[name]
            return None if may_lack and name not in reader.header else reader.header.place(name)

        return [
            _FileColumns(reader, [origin(name, reader) for name in names], self._keep_empty)
            for reader in self._readers
        ]

    def _chunks(self, selections: Sequence[_FileColumns]) -> Iterator[tuple[_FileColumns, Any]]:
        for selection in selections:
            for chunk in selection.reader.chunks(selection.places, self._chunk_bytes):
                yield selection, chunk

    def _keeps_empty_rows(self, columns: Sequence[str]) -> bool:
        """In a file of only the columns to score, an empty row is a row of missing values."""
        return set(map(self.header.resolve, columns)) >= set(self.names)

    def _read(
        self, requests: Sequence[ColumnRequest], scoring: bool
    ) -> tuple[Source[RawPart], list[PartEvidence]]:
        names = [request.name for request in requests]
        self._keep_empty = scoring and self._keeps_empty_rows(names)
        selections = self._select(names)
        if self._distributed:
            raw_parts = _on_workers(selections, requests).store()
            return raw_parts, raw_parts.map(RawPart.evidence)
        raw_parts, by_part, n_empty = self._read_here(selections, requests)
        if scoring and n_empty:
            rows, are = ("rows", "are") if n_empty > 1 else ("row", "is")
            notify(
                f"{n_empty:,} {rows} of {self.header.owner} with nothing in any "
                f"cell {are} taken for spacing and left out."
            )
        return raw_parts, by_part

    def _read_here(
        self, selections: Sequence[_FileColumns], requests: Sequence[ColumnRequest]
    ) -> tuple[Source[RawPart], list[PartEvidence], int]:
        """The parts, the evidence of each, and the number of empty rows passed over."""
        most_rows = self._limit // _bytes_for(1, len(requests))
        spool = Spool() if self._about_rows > most_rows else None

        def read(item: tuple[int, tuple[_FileColumns, Any]]) -> tuple[Any, PartEvidence, int]:
            number, (selection, chunk) = item
            batch = selection.parse(chunk)
            raw = RawPart.of(number, batch.n_rows, batch.columns, requests)
            return spool.put(raw) if spool else raw, raw.evidence(), batch.n_empty

        kept, by_part, n_rows, n_empty = [], [], 0, 0
        with progress(f"Reading {self.header.owner}", self._about_rows) as advance:
            for part, evidence, empty in self._in_waves(read, enumerate(self._chunks(selections))):
                kept.append(part)
                by_part.append(evidence)
                advance(evidence.n_rows)
                n_rows, n_empty = n_rows + evidence.n_rows, n_empty + empty
                if spool is None and n_rows > most_rows:  # the first rows were no guide to the rest
                    spool = Spool()
        if spool is None:
            return MemorySource(kept), by_part, n_empty
        tickets = [spool.put(part) if isinstance(part, RawPart) else part for part in kept]
        pa.default_memory_pool().release_unused()
        return DiskSource(spool, tickets, self._limit), by_part, n_empty

    def _in_waves(self, function: Callable[[Any], Any], items: Iterator[Any]) -> Iterator[Any]:
        """Map on threads over items that come one by one, holding only a few at a time."""
        width = threads_within(self._limit, self._chunk_bytes)
        while wave := list(islice(items, min(width, 2))):
            if len(wave) > 1:  # counting the cores is slow the first time
                wave += islice(items, min(width, 2 * usable_cores()) - 2)
            yield from MemorySource(wave).map(function)

    def originals(self, columns: Sequence[str]) -> Iterator[list[Any]]:
        """Every column as it came, in Arrow batches, with the rows that scoring `columns` has."""
        self._keep_empty = self._keeps_empty_rows(columns)
        if all(reader.header.written == self.header.written for reader in self._readers):
            every = range(len(self.header.written))
            selections = [_FileColumns(reader, every, self._keep_empty) for reader in self._readers]
        else:
            selections = self._select(self.header.cleaned, may_lack=True)
        for batch in self._in_waves(lambda item: item[0].parse(item[1]), self._chunks(selections)):
            yield [
                _to_arrow(column) if isinstance(column, list) else column
                for column in batch.columns
            ]

    def describe_row(self, position: int) -> str:
        row = int(position)
        for reader in self._readers:
            found = reader.locate(row, self._keep_empty)
            if isinstance(found, str):
                return found
            row -= found
        return super().describe_row(position)


def _bytes_for(n_rows: int, n_columns: int) -> int:
    return n_rows * (n_columns + 2) * _BYTES_PER_VALUE


def _to_arrow(cells: list[Any]) -> Any:
    """A workbook's column; as text if its values are of several types, which Arrow would merge."""
    types = set(map(type, cells)) - {type(None)}
    if len(types) < 2 or types == {int, float}:
        with contextlib.suppress(pa.ArrowException, OverflowError):
            return pa.array(cells)
    return pa.array([spell(cell) or None for cell in cells], pa.string())


def _on_workers(
    selections: Sequence[_FileColumns], requests: Sequence[ColumnRequest]
) -> Source[RawPart]:
    import dask

    loaders = [(s, f) for s in selections for f in s.reader.loaders(s.places, _CLUSTER_CHUNK_BYTES)]
    tasks = [partial(s.load, loader, i, requests) for i, (s, loader) in enumerate(loaders)]
    return DaskSource([dask.delayed(task, pure=False, traverse=False)() for task in tasks])
