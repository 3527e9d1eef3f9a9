"""Lookup tables, which hold the effects of many levels so that the expression need not."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from logitkit.export.sql_dialects import Dialect

#: Up to this many keys stay in the expression. Databases allow about 60 joins.
_MOST_INLINE = 100
#: An INSERT stays well within every database's limits on rows and on text.
_ROWS_IN_AN_INSERT, _TEXT_IN_AN_INSERT = 1000, 200_000


@dataclass(frozen=True)
class LookupSql:
    """Run `tables` once, then `SELECT {expression} FROM your_table {joins}`."""

    #: Statements that replace and fill the tables.
    tables: list[str] = field(repr=False)
    joins: str = field(repr=False)
    #: The probability; for more classes, a dict of them by class.
    expression: str | dict[str, str] = field(repr=False)


@dataclass
class _Table:
    name: str
    columns: list[dict[str | float, float]] = field(default_factory=list)


class LookupTables:
    """Gathers one table for each expression that is looked up, with a column for each use."""

    def __init__(self, dialect: Dialect, model: bytes) -> None:
        self._dialect = dialect
        # Named for the model, so that an expression never meets another model's effects.
        self._prefix = f"logitkit_{hashlib.sha256(model).hexdigest()[:10]}"
        self._by_subject: dict[str, _Table] = {}

    def pick(self, subject: str, keys: Sequence[str | float], values: Sequence[float]) -> str:
        if len(keys) <= _MOST_INLINE:
            return self._dialect.pick(subject, keys, values)
        name = f"{self._prefix}_{len(self._by_subject) + 1}"
        table = self._by_subject.setdefault(subject, _Table(name))
        if (column := dict(zip(keys, values, strict=True))) not in table.columns:
            table.columns.append(column)
        return f"{table.name}.logitkit_{table.columns.index(column) + 1}"

    def joins(self) -> str:
        """In the order of first use, since a later key may be made of an earlier table's values."""
        return "\n".join(
            f"LEFT JOIN {table.name} ON {table.name}.logitkit_key = {subject}"
            for subject, table in self._by_subject.items()
        )

    def statements(self) -> list[str]:
        return [text for table in self._by_subject.values() for text in self._statements(table)]

    def _statements(self, table: _Table) -> Iterator[str]:
        dialect = self._dialect
        keys = list(dict.fromkeys(key for column in table.columns for key in column))
        types = [f"logitkit_{k + 1} {dialect.number_type}" for k in range(len(table.columns))]
        yield f"DROP TABLE IF EXISTS {table.name}"
        yield (
            f"CREATE TABLE {table.name} "
            f"(logitkit_key {dialect.key_column(keys)}, {', '.join(types)})"
        )
        rows = []
        for key in keys:
            cells = [dialect.number(c[key]) if key in c else "NULL" for c in table.columns]
            rows.append(f"({dialect.literal(key)}, {', '.join(cells)})")
        step = max(1, min(_ROWS_IN_AN_INSERT, _TEXT_IN_AN_INSERT // max(map(len, rows))))
        for start in range(0, len(rows), step):
            yield f"INSERT INTO {table.name} VALUES {', '.join(rows[start : start + step])}"
