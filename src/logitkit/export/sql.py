"""A model's probability in SQL: the link around its linear predictors, and the rows it refuses."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.export.sql_dialects import Dialect, dialect_named
from logitkit.export.sql_estimable import estimable
from logitkit.export.sql_lookup import LookupSql, LookupTables
from logitkit.export.sql_text import bounded, filled, joined, too_long
from logitkit.export.sql_writer import SqlWriter
from logitkit.families.family import Link
from logitkit.feedback import notify
from logitkit.formula.encoding import Encoding, check_unseen
from logitkit.formula.walk import predictor_parts
from logitkit.inference.dependence import Dependences


def to_sql(
    encoding: Encoding,
    link: Link,
    centre: Floats,
    dialect: str,
    unseen: str = "missing",
    *,
    classes: Sequence[Any] = (),
    dependences: Dependences | None = None,
    lookup: bool = False,
) -> str | dict[Any, str] | LookupSql:
    """The event's probability or, given `classes`, each one's."""
    check_unseen(unseen)
    database = dialect_named(dialect)
    numbers = np.append(link.coefficients, link.cuts)
    if not np.isfinite(numbers).all():
        raise OptionError("A model with infinite or undefined coefficients has no SQL form.")
    identity = repr((encoding.names, encoding.variables, unseen)).encode() + numbers.tobytes()
    tables = LookupTables(database, identity)
    writer = SqlWriter(
        encoding, database, tables.pick if lookup else database.pick, unseen == "average"
    )

    def predictor(weights: Floats) -> str:
        return writer.total(predictor_parts(writer, weights, centre))

    probabilities: Iterable[str]
    if link.kind == "softmax":
        rivals = _rivals(link.coefficients.T, predictor, lookup)
        probabilities = (_probability(database, against) for against in rivals)
    elif link.kind == "cumulative":
        probabilities = _between_cuts(database, predictor(link.coefficients), link.cuts.tolist())
    else:
        score = predictor(link.coefficients)
        rivals = [[score], [f"-{score}"]] if classes else [[f"-{score}"]]
        probabilities = (_probability(database, against) for against in rivals)
    tests = writer.has_values()
    if dependences is not None and dependences.refuse_rows:
        tests += estimable(writer, dependences, centre)
    texts = bounded(_only_where(tests, probability) for probability in probabilities)

    joins = tables.joins()
    if sum(len(text.encode()) for text in [*texts, joins]) > database.max_length:
        raise too_long(database.max_length, f"the {database.name} dialect's")
    if database.name == "mysql" and "date" in encoding.types.values():
        notify(
            "MySQL gives a TIMESTAMP column in the connection's time zone. If a date here has "
            "that type, rather than DATE or DATETIME, first run SET time_zone = '+00:00'."
        )
    expression = dict(zip(classes, texts, strict=True)) if classes else texts[0]
    return LookupSql(tables.statements(), joins, expression) if lookup else expression


def _rivals(
    by_class: Floats, predictor: Callable[[Floats], str], lookup: bool
) -> Iterable[Iterable[str]]:
    """For each class, the log odds of each other class against it."""
    if not lookup:
        return (map(predictor, np.delete(by_class - own, k, 0)) for k, own in enumerate(by_class))
    # A column of a table for each class, rather than for each pair of classes.
    scores = bounded(map(predictor, by_class))
    return (
        (f"({other} - {own})" for other in scores[:k] + scores[k + 1 :])
        for k, own in enumerate(scores)
    )


def _between_cuts(dialect: Dialect, score: str, cuts: list[float]) -> Iterator[str]:
    """Each class's probability as a product, since a difference of sigmoids would cancel."""
    number = dialect.number
    for low, high in pairwise([-math.inf, *cuts, math.inf]):
        factors = [number(-math.expm1(low - high))]
        if math.isfinite(low):
            factors.append(_probability(dialect, [f"({number(low)} - {score})"]))
        if math.isfinite(high):
            factors.append(_probability(dialect, [f"({score} - {number(high)})"]))
        yield joined("*", factors)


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
