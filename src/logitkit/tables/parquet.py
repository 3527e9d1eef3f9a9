"""Parquet files, read page by page so that a huge row group needs little memory."""

import base64
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from logitkit.errors import DataError, LogitkitError
from logitkit.tables.convert import joined
from logitkit.tables.header import Header
from logitkit.tables.memory import pandas_categoricals
from logitkit.tables.reader import Batch, Reader
from logitkit.tables.stored import Stored
from logitkit.tables.values import clean


class ParquetReader(Reader):
    def __init__(self, file: Stored) -> None:
        self.file = file
        with self._open() as parquet:
            self._schema = parquet.schema_arrow
            metadata = parquet.metadata
            self._groups = [metadata.row_group(i).num_rows for i in range(metadata.num_row_groups)]
            names = self._schema.names
            self.declared = pandas_categoricals(self._schema) | _decoded(self._schema, metadata)
        self.about_rows = sum(self._groups)
        index = {i for i, name in enumerate(names) if name.startswith(("__index_", "__null_dask_"))}
        self.header = Header(names, file.name, index)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        place = self.file.place
        try:
            with pa.OSFile(str(place)) if isinstance(place, Path) else place.open() as stream:
                # In nanoseconds, Spark's and Hive's INT96 times wrap round after the year 2262.
                yield pq.ParquetFile(
                    stream, buffer_size=1 << 18, pre_buffer=False, coerce_int96_timestamp_unit="us"
                )
        except LogitkitError:
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            raise DataError(
                f"{self.file.name} is truncated or damaged, and cannot be read as Parquet: "
                f"{str(error).strip()[:200]!a}."
            ) from error

    def _names(self, places: Sequence[int]) -> list[str]:
        return [self.header.written[place] for place in places]

    def chunks(self, places: Sequence[int], size: int) -> Iterator[Any]:
        names = self._names(places)
        if not self.about_rows:
            yield self._schema.empty_table()
            return
        n_read = 0
        with self._open() as parquet:
            for batch in parquet.iter_batches(_rows_in(size, places), columns=names):
                n_read += batch.num_rows
                yield batch
        self._check_count(n_read, self.about_rows)

    def _check_count(self, n_read: int, n_stated: int) -> None:
        """Arrow ends a column at some damaged pages without an error."""
        if n_read != n_stated:
            raise DataError(
                f"{self.file.name} is damaged: {n_read:,} rows could be read where it states "
                f"{n_stated:,}."
            )

    def parse(self, chunk: Any, places: Sequence[int], keep_empty: bool) -> Batch:
        try:
            columns = [joined(chunk[name]) for name in self._names(places)]
            for column in columns:
                column.validate(full=True)
        except (pa.ArrowException, KeyError, ValueError) as error:
            raise DataError(f"{self.file.name} is damaged: {str(error)[:200]!a}.") from error
        return Batch(chunk.num_rows, columns)

    def loaders(self, places: Sequence[int], size: int) -> list[Callable[[], Any]]:
        bundles: list[list[int]] = [[]]
        rows = 0
        for group, count in enumerate(self._groups):
            if rows >= _rows_in(size, places):
                bundles.append([])
                rows = 0
            bundles[-1].append(group)
            rows += count
        return [partial(self._read_groups, groups, places) for groups in bundles]

    def _read_groups(self, groups: list[int], places: Sequence[int]) -> Any:
        with self._open() as parquet:
            table = parquet.read_row_groups(groups, self._names(places), use_threads=False)
        self._check_count(table.num_rows, sum(self._groups[group] for group in groups))
        return table


def _decoded(schema: Any, metadata: Any) -> set[str]:
    """The categorical columns that Arrow reads back as plain ones: all but those of text."""
    if not (stored := (metadata.metadata or {}).get(b"ARROW:schema")):
        return set()
    written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))
    coded = {field.name for field in written if pa.types.is_dictionary(field.type)}
    return {
        clean(field.name)
        for field in schema
        if field.name in coded and not pa.types.is_dictionary(field.type)
    }


def _rows_in(size: int, places: Sequence[int]) -> int:
    return max(size // (4 * (len(places) + 2)), 64)
