"""A model's probability in SQL: the link around its linear predictors, and the rows it refuses."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.export.sql_dialects import Dialect, dialect_named
from logitkit.export.sql_estimable import estimable
from logitkit.export.sql_lookup import LookupSql, Tables
from logitkit.export.sql_text import bounded, filled, joined, too_long
from logitkit.export.sql_walk import linear_predictor
from logitkit.export.sql_writer import Writer
from logitkit.feedback import notify
from logitkit.formula.encoding import Encoding, check_unseen
from logitkit.inference.dependence import Dependences


def to_sql(
    encoding: Encoding,
    coef: Floats,
    centre: Floats,
    dialect: str,
    unseen: str = "missing",
    *,
    classes: Sequence[Any] = (),
    dependences: Dependences | None = None,
    lookup: bool = False,
) -> str | dict[Any, str] | LookupSql:
    """The event's probability or, if `coef` has a column for each of `classes`, each one's."""
    check_unseen(unseen)
    database = dialect_named(dialect)
    if not np.isfinite(coef).all():
        raise OptionError("A model with infinite or undefined coefficients has no SQL form.")
    identity = repr((encoding.names, encoding.variables, unseen)).encode() + coef.tobytes()
    tables = Tables(database, identity)
    writer = Writer(
        encoding, database, tables.pick if lookup else database.pick, unseen == "average"
    )

    def predictor(weights: Floats) -> str:
        return linear_predictor(writer, encoding, weights, centre)

    rivals: Iterable[Iterable[str]]
    if coef.ndim == 1:
        rivals = [[f"-{predictor(coef)}"]]
    elif lookup:  # a column of a table for each class, rather than for each pair of classes
        scores = bounded(map(predictor, coef.T))
        rivals = (
            (f"({other} - {own})" for other in scores[:k] + scores[k + 1 :])
            for k, own in enumerate(scores)
        )
    else:
        rivals = (map(predictor, np.delete(coef.T - own, k, 0)) for k, own in enumerate(coef.T))
    tests = writer.has_values()
    if dependences is not None:
        tests += estimable(writer, dependences, centre)
    texts = bounded(_only_where(tests, _probability(database, against)) for against in rivals)

    joins = tables.joins()
    if sum(len(text.encode()) for text in [*texts, joins]) > database.max_length:
        raise too_long(database.max_length, f"the {database.name} dialect's")
    if database.name == "mysql" and "date" in encoding.types.values():
        notify(
            "MySQL gives a TIMESTAMP column in the connection's time zone. If a date here has "
            "that type, rather than DATE or DATETIME, first run SET time_zone = '+00:00'."
        )
    expression = texts[0] if coef.ndim == 1 else dict(zip(classes, texts, strict=True))
    return LookupSql(tables.statements(), joins, expression) if lookup else expression


def _probability(dialect: Dialect, rivals: Iterable[str]) -> str:
    """1 / (1 + the odds of each other class against this one), given their logarithms."""
    odds = bounded(filled(dialect.ODDS, log_odds) for log_odds in rivals)
    return f"(1e0 / {joined('+', ['1e0', *odds])})"


def _only_where(tests: list[str], value: str) -> str:
    return f"CASE WHEN {joined('AND', tests)} THEN {value} END" if tests else value


def as_script(sql: str | dict[Any, str] | LookupSql, dialect: str) -> str:
    """What `to_sql` gave, as one text. With lookup tables, it scores a table called `data`."""
    if isinstance(sql, LookupSql):
        columns = as_script(sql.expression, dialect)
        if isinstance(sql.expression, str):
            columns += " AS probability"
        query = f"SELECT data.*,\n{columns}\nFROM data\n{sql.joins}".rstrip()
        return "\n".join(f"{statement};" for statement in [*sql.tables, query])
    if isinstance(sql, str):
        return sql
    quoted = dialect_named(dialect).quoted
    return ",\n".join(f"{text} AS {quoted(f'probability_{name}')}" for name, text in sql.items())
