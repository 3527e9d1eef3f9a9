"""A model's probability as one SQL expression of the raw columns.

sqlglot translates each template once and quotes every name and label; the results are then put
together as text, which stays quick with 100,000 levels.
"""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import LogitkitError, OptionError, did_you_mean
from logitkit.formula.encoding import Encoding, check_unseen
from logitkit.formula.expression import Expression, choices_as_labels, choices_as_numbers, nodes
from logitkit.formula.factors import Factor
from logitkit.formula.levels import Lookup, spell
from logitkit.formula.operations import HUGE, OPERATIONS
from logitkit.tables.values import MISSING

#: For each dialect, in its own words, a date or time as days since 1970.
_DAYS = {
    "duckdb": "EPOCH_US(CAST(:a AS TIMESTAMP)) / 864e8",
    "sqlite": "ROUND((JULIANDAY(:a) - 2440587.5) * 864e5) / 864e5",
    "postgres": "CAST(EXTRACT(EPOCH FROM CAST(:a AS TIMESTAMP)) AS DOUBLE PRECISION) / 86400",
    "mysql": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', :a) / 864e8",
    "bigquery": "UNIX_MICROS(CAST(:a AS TIMESTAMP)) / 864e8",
    "snowflake": "CAST(DATE_PART(EPOCH_MICROSECOND, CAST(:a AS TIMESTAMP_NTZ)) AS DOUBLE) / 864e8",
    "spark": "TIMESTAMPDIFF(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', CAST(:a AS TIMESTAMP_NTZ))"
    " / 864e8",
}
DIALECTS = tuple(_DAYS)
MAX_LENGTH = 50_000_000

_TRIM = "TRIM(CAST(:a AS TEXT), ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))"
_TRIM_IN_MYSQL = "REGEXP_REPLACE(CAST(:a AS CHAR), '^[[:space:]]+|[[:space:]]+$', '')"
_BOOLEAN = """CASE WHEN :a IN ('1', '1.0', 'true', 't', 'yes', 'y') THEN 1e0
    WHEN :a IN ('0', '0.0', 'false', 'f', 'no', 'n') THEN 0e0 END"""
# GREATEST and LEAST skip NULL in some databases, so the caller tests for it.
_ODDS = "EXP(LEAST(GREATEST(CAST(:a AS DOUBLE), -7e2), 7e2))"
_PLACE = re.compile(r":([abc])\b")


def to_sql(
    encoding: Encoding, coef: Floats, centre: Floats, dialect: str, unseen: str = "missing"
) -> str | list[str]:
    """The event's probability, or each class's if `coef` has a column for each."""
    check_unseen(unseen)
    dialect = _known(dialect)
    if not np.isfinite(coef).all():
        raise OptionError("A model with infinite or undefined coefficients has no SQL form.")
    writer = _Writer(encoding, centre, dialect, unseen == "average")
    if coef.ndim == 1:
        return writer.probability([-coef])
    return [writer.probability(np.delete(coef.T - own, k, axis=0)) for k, own in enumerate(coef.T)]


def select_list(expressions: Mapping[str, str], dialect: str) -> str:
    """Expressions under their names, one a line, to stand after SELECT."""
    dialect = _known(dialect)
    return ",\n".join(f"{sql} AS {_quoted(name, dialect)}" for name, sql in expressions.items())


def _known(dialect: str) -> str:
    dialect = str(dialect).lower().replace("postgresql", "postgres")
    if dialect not in DIALECTS:
        raise OptionError(
            f"Unknown SQL dialect {dialect!r}.{did_you_mean(dialect, DIALECTS)} "
            f"Choose from {', '.join(DIALECTS)}."
        )
    return dialect


def _quoted(name: str, dialect: str) -> str:
    if dialect == "bigquery":  # whose quoted names escape as its strings do
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"
    return str(_sqlglot().exp.to_identifier(name, quoted=True).sql(dialect))


def _sqlglot() -> Any:
    try:
        import sqlglot
    except ImportError:
        raise LogitkitError("SQL needs the `sql` extra: pip install 'logitkit[sql]'.") from None
    return sqlglot


@cache
def _translated(template: str, dialect: str) -> str:
    sqlglot = _sqlglot()
    tree = sqlglot.parse_one(_PLACE.sub(r"argument_\1", template))
    for division in tree.find_all(sqlglot.exp.Div):
        division.set("typed", dialect in ("sqlite", "postgres"))  # nothing here is an integer
    return str(tree.sql(dialect)).replace("argument_", ":")


def _filled(template: str, *arguments: str) -> str:
    if sum(len(arguments["abc".index(a)]) for a in _PLACE.findall(template)) > MAX_LENGTH:
        raise _too_long()
    return _PLACE.sub(lambda match: arguments["abc".index(match[1])], template)


def _too_long() -> OptionError:
    return OptionError(f"This model's SQL would be longer than {MAX_LENGTH:,} characters.")


def _bounded(texts: Iterable[str]) -> list[str]:
    kept, length = [], 0
    for text in texts:
        if (length := length + len(text)) > MAX_LENGTH:
            raise _too_long()
        kept.append(text)
    return kept


def _joined(operator: str, texts: Iterable[str]) -> str:
    """Joined in groups of groups, because databases limit an expression's depth."""
    items = _bounded(texts)
    while len(items) > 1:
        groups = (items[start : start + 16] for start in range(0, len(items), 16))
        items = [f"({f' {operator} '.join(group)})" for group in groups]
    return items[0]


class _Writer:
    """Every text that a method returns can stand as an operand without brackets."""

    def __init__(self, encoding: Encoding, centre: Floats, dialect: str, average: bool) -> None:
        self.encoding, self.centre, self.dialect, self.average = encoding, centre, dialect, average
        self.exp = _sqlglot().exp
        self.generator = _sqlglot().Dialect.get_or_raise(dialect).generator()

    def apply(self, template: str, *arguments: str) -> str:
        return _filled(_translated(template, self.dialect), *arguments)

    def number(self, value: float) -> str:
        """With an exponent, since DuckDB, MySQL and Spark read plain digits as DECIMAL."""
        text = repr(float(value) + 0.0)
        text = text if "e" in text else text.removesuffix(".0") + "e0"
        if self.dialect == "snowflake":  # which reads an exponent as DECIMAL too
            return f"CAST('{text}' AS DOUBLE)"
        return f"({text})" if value < 0 else text

    def text(self, value: str) -> str:
        return str(self.generator.sql(self.exp.Literal.string(value)))

    def name(self, column: str) -> str:
        return _quoted(column, self.dialect)

    def label(self, column: str, folded: bool) -> str:
        name, mysql = self.name(column), self.dialect == "mysql"
        label = _filled(_TRIM_IN_MYSQL, name) if mysql else self.apply(_TRIM, name)
        label = f"LOWER({label})" if folded else label
        return f"CAST({label} AS BINARY)" if mysql else label  # or MySQL would ignore case

    def spellings(self, lookup: Lookup) -> list[tuple[str, int]]:
        """The texts that stand for each level, as a database would spell numbers too."""
        texts = [level.lower() if lookup.folded else level for level in lookup.levels]
        texts += [way(n) for n in lookup.by_number if n is not None for way in (spell, repr)]
        found = ((text, lookup.find(text)) for text in dict.fromkeys(texts))
        return [(self.text(text), place) for text, place in found if place >= 0]

    def value(self, expression: Expression) -> str:
        head, first = expression[:2]
        if head == "number":
            return self.apply("CAST(:a AS DOUBLE)", self.number(first))
        if head in OPERATIONS:
            return f"({self.apply(OPERATIONS[head].sql, *map(self.value, expression[1:]))})"
        kind = self.encoding.variables[first].type
        if head == "is":
            if kind == "label":
                lookup = choices_as_labels(expression)
                subject = self.label(first, lookup.folded)
                choices = [text for text, _ in self.spellings(lookup)]
            else:
                subject = self.value(("column", first))
                choices = list(map(self.number, choices_as_numbers(expression, kind)))
            return f"CASE WHEN {subject} IN ({', '.join(choices)}) THEN 1e0 ELSE 0e0 END"
        if kind == "date":
            return f"({_filled(_DAYS[self.dialect], self.name(first))})"
        if kind == "boolean":
            return self.apply(
                _BOOLEAN, self.apply("LOWER(TRIM(CAST(:a AS TEXT)))", self.name(first))
            )
        return self.apply("CAST(:a AS DOUBLE)", self.name(first))

    def usable(self) -> list[str]:
        """Tests that each column has a value, where the linear predictor could hide its lack."""
        every = (node for factor in self.encoding.factors for node in nodes(factor.expression))
        compared = {node[1] for node in every if node[0] == "is"}
        tests = []
        for column, variable in self.encoding.variables.items():
            if variable.type != "label":
                value = self.value(("column", column))
                tests.append(f"ABS({value}) <= {self.number(HUGE)}")  # false for NaN, too
                if self.dialect == "sqlite" and variable.type == "number":
                    tests.append(f"{value} = {self.name(column)}")  # it casts any word to 0
            elif self.average or column in compared:
                marks = sorted((MISSING | {"NA", "-"}).difference(variable.levels))
                listed = ", ".join(map(self.text, marks))
                tests.append(f"{self.label(column, False)} NOT IN ({listed})")
        return tests

    def probability(self, rivals: Iterable[Floats]) -> str:
        """1 / (1 + the odds of each other class against this one), given their coefficients."""
        scores = _bounded(map(self.log_odds_against, rivals))
        odds = _joined("+", ["1e0", *(self.apply(_ODDS, score) for score in scores)])
        result = f"CASE WHEN {scores[0]} IS NOT NULL THEN 1e0 / {odds} END"
        tests = self.usable()
        return f"CASE WHEN {_joined('AND', tests)} THEN {result} END" if tests else result

    def log_odds_against(self, coef: Floats) -> str:
        constant, parts = float(coef[0]), []
        for piece in self.encoding.pieces:
            categorical, numeric, table = piece.effects(coef)
            if piece.storage == "dense":
                means = self.centre[piece.start - 1 : piece.start - 1 + piece.size]
                if len(piece.coding) == 1 and not numeric[0].basis:
                    centred = f"({self.value(numeric[0].expression)} - {self.number(means[0])})"
                    parts.append(f"{self.number(table[0])} * {centred}")
                    continue
                constant -= float(coef[piece.start : piece.start + piece.size] @ means)
            bases = [factor for factor in numeric if factor.basis]
            table = table.reshape([*table.shape[: len(categorical)], *(f.size for f in bases)])
            plain = [self.value(factor.expression) for factor in numeric if not factor.basis]
            parts.append(_joined("*", [self.effect([*categorical, *bases], table), *plain]))
        if self.encoding.offset:
            parts.append(f"{self.number(-1)} * {self.value(self.encoding.offset.expression)}")
        return _joined("+", [self.number(constant), *parts])

    def effect(self, factors: list[Factor], table: Floats) -> str:
        if not factors:
            return self.number(float(table))
        factor, rest = factors[0], factors[1:]
        if factor.levels:
            return self.by_level(factor, _bounded(self.effect(rest, row) for row in table))
        if not rest:
            return self.curve(factor, table)
        units = zip(np.eye(factor.size), table, strict=True)
        return _joined(
            "+", (f"({self.curve(factor, u)} * {self.effect(rest, t)})" for u, t in units)
        )

    def by_level(self, factor: Factor, effects: list[str]) -> str:
        computed = factor.expression[0] != "column" and any(value % 1 for value in factor.values)
        if computed:  # a database's log or exp may differ from NumPy's in the last digit
            subject = self.value(factor.expression)
            choices = [
                (f"ABS({subject} - {self.number(value)}) <= {self.number(abs(value) * 1e-13)}", k)
                for k, value in enumerate(factor.values)
            ]
        elif factor.values:
            subject = self.value(factor.expression)
            choices = [(self.number(value), place) for place, value in enumerate(factor.values)]
        else:
            subject = self.label(factor.expression[1], factor.folded)
            choices = self.spellings(factor.lookup)
        cases = " ".join(_bounded(f"WHEN {text} THEN {effects[place]}" for text, place in choices))
        if self.average:
            cases += f" ELSE CASE WHEN {subject} IS NOT NULL THEN {effects[-1]} END"
        return f"CASE {cases} END" if computed else f"CASE {subject} {cases} END"

    def curve(self, factor: Factor, weights: Floats) -> str:
        """A weighted sum of a basis's columns, which is itself a piecewise polynomial."""
        assert factor.basis is not None
        basis, x = factor.basis, self.value(factor.expression)
        flat = basis.coefficients.shape[1] == 1

        def polynomial(origin: float, coefficients: Floats) -> str:
            distance = f"({x} - {self.number(origin)})"
            # Horner's rule. A constant piece still mentions x, so that it is NULL where x is.
            result, *lower = map(self.number, np.pad(coefficients, (0, int(flat)))[::-1])
            for coefficient in lower:
                result = f"({result} * {distance} + {coefficient})"
            return result

        pieces = _bounded(map(polynomial, basis.origins, basis.coefficients @ weights))
        cases = [
            f"WHEN {x} < {self.number(b)} THEN {p}"
            for b, p in zip(basis.breaks, pieces, strict=False)
        ]
        return f"CASE {' '.join(cases)} ELSE {pieces[-1]} END" if cases else pieces[0]
