"""Opening a table, whatever holds it."""

import copy
import os
from typing import Any

from logitkit.data.dask_source import is_dask
from logitkit.errors import OptionError
from logitkit.tables.base import Table
from logitkit.tables.memory import MemoryTable
from logitkit.tables.memory_limit import parse_memory_limit
from logitkit.tables.reading import Conventions, Reading

__all__ = ["Reading", "Table", "open_table"]

_UNSAID = Reading()


def open_table(
    data: Any,
    *,
    reading: Reading | None = None,
    memory_limit: str | int | None = None,
    distributed: bool = False,
    known: Conventions | None = None,
) -> Table:
    """Open a table, reading no more of a file than its first rows.

    `data` is a path, glob or folder, a list of those, "-" or a file object; a pandas, polars, Arrow
    or Dask table; a dict of columns or of one row's values; a list of dicts; or an open table.
    Files stream if they would not fit in `memory_limit`; with `distributed`, Dask reads them.
    `known` is a model's conventions: its marks always apply, and its decimal mark and date order
    settle what this table leaves open.
    """
    table = data if isinstance(data, Table) else _open(data, reading, memory_limit, distributed)
    if known is not None and known != table.known:
        table = copy.copy(table)
        table.known = known
    return table


def _open(
    data: Any, reading: Reading | None, memory_limit: str | int | None, distributed: bool
) -> Table:
    if not isinstance(reading, Reading | None):
        raise OptionError(
            f"reading must be a Reading, such as Reading(decimal=','), not {reading!r}."
        )
    reading, limit = reading or _UNSAID, parse_memory_limit(memory_limit)
    sources = data if isinstance(data, list | tuple) and data else [data]
    if all(isinstance(s, str | os.PathLike) or _is_stream(s) for s in sources):
        from logitkit.tables.files import FileTable

        return FileTable(sources, reading, limit, distributed)
    if is_dask(data):
        from logitkit.tables.partitioned import DaskTable

        return DaskTable(data, reading)
    return MemoryTable(data, reading)


def _is_stream(source: Any) -> bool:
    # A data frame's column may be called "read".
    return not hasattr(type(source), "columns") and callable(getattr(source, "read", None))
