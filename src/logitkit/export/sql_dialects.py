"""What each database says in its own way. sqlglot translates a formula's operations and quotes."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from logitkit.errors import LogitkitError, OptionError, did_you_mean
from logitkit.export.sql_text import MAX_LENGTH, PLACE, bounded, filled
from logitkit.formula.operations import OPERATIONS
from logitkit.tables.values import PADDING

# Not every database's text can hold a zero byte.
_PADDING = sorted(map(ord, PADDING.replace("\0", "")))
_PADDING_ESCAPED = "".join(f"\\u{code:04x}" for code in _PADDING)
_PADDING_CLASS = "[" + "".join(f"\\x{{{code:x}}}" for code in _PADDING) + "]"
_PADDING_PATTERN = f"^{_PADDING_CLASS}+|{_PADDING_CLASS}+$"
_NUMBER = "'^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9][0-9]?)?$'"
_BOOLEAN_AS_DIGIT = "REPLACE(REPLACE(:a, 'true', '1'), 'false', '0')"


class Dialect:
    """Standard SQL. The attributes in capitals are templates, of the arguments :a, :b and :c."""

    name: str
    #: In bytes, for one statement.
    max_length = MAX_LENGTH
    text_type = "TEXT"
    number_type = "DOUBLE"
    #: Whether LOWER may leave all but A to Z as they are.
    ascii_lower = False

    #: A date or time as days since 1970: in UTC if it has a zone, and else as it is written.
    DAYS: str
    #: Text without its padding.
    TRIM: str
    #: The number that text spells, or NULL.
    SPELT_NUMBER: str
    #: A numeric or boolean column's value as it prints: a float32's 6.1 is not 6.0999999.
    PRINTED_NUMBER = "CAST(:a AS DOUBLE)"
    TEXT = "CAST(:a AS TEXT)"
    WITHOUT_STOP = "REGEXP_REPLACE(:a, '[.]$', '')"
    #: Text with each character of :b replaced by that of :c, where the database can.
    TRANSLATE: str | None = "TRANSLATE(:a, :b, :c)"
    #: Text in a form that equals only the very same text.
    EXACT = ":a"
    #: exp of any number, without an error and NULL only for NULL.
    ODDS = "EXP(LEAST(GREATEST(:a, -7e2), 7e2))"
    #: A value that is safe to multiply or divide.
    OPERAND = ":a"
    #: What else a boolean column may give as text, for false and for true.
    more_booleans: tuple[tuple[str, ...], tuple[str, ...]] = (), ()

    def __init__(self) -> None:
        self._exp = _sqlglot().exp
        self._generator = _sqlglot().Dialect.get_or_raise(self.name).generator()

    def number(self, value: float) -> str:
        """With an exponent, since DuckDB, MySQL and Spark read plain digits as DECIMAL."""
        text = repr(float(value) + 0.0)
        text = text if "e" in text else text.removesuffix(".0") + "e0"
        return f"({text})" if value < 0 else text

    def text(self, value: str) -> str:
        return str(self._generator.sql(self._exp.Literal.string(value)))

    def literal(self, value: str | float) -> str:
        if isinstance(value, str):
            return self.text(value)
        return str(value) if isinstance(value, int) else self.number(value)

    def quoted(self, name: str) -> str:
        return str(self._generator.sql(self._exp.to_identifier(name, quoted=True)))

    def double(self, value: str) -> str:
        return f"CAST({value} AS {self.number_type})"

    def operation(self, name: str, *arguments: str) -> str:
        if name in ("*", "/", "//", "%", "and"):
            arguments = tuple(filled(self.OPERAND, argument) for argument in arguments)
        return f"({filled(_translated(OPERATIONS[name].sql, self.name), *arguments)})"

    def pick(self, subject: str, keys: Sequence[str | float], values: Sequence[float]) -> str:
        """The value of the key that equals `subject`, which is computed once; else NULL."""
        pairs = zip(map(self.literal, keys), map(self.literal, values), strict=True)
        return f"CASE {subject} {' '.join(bounded(f'WHEN {k} THEN {v}' for k, v in pairs))} END"

    def listed(self, values: Iterable[str | float]) -> str:
        return ", ".join(bounded(map(self.literal, values)))

    def key_column(self, keys: Sequence[str | float]) -> str:
        """The type of a lookup table's key."""
        return self.text_type if isinstance(keys[0], str) else self.number_type


class DuckDB(Dialect):
    name = "duckdb"
    DAYS = (
        "CASE WHEN TYPEOF(:a) = 'TIMESTAMP WITH TIME ZONE' THEN EPOCH_US(CAST(:a AS TIMESTAMPTZ))"
        " ELSE EPOCH_US(CAST(:a AS TIMESTAMP)) END / 864e8"
    )
    TRIM = f"REGEXP_REPLACE(:a, '{_PADDING_PATTERN}', '', 'g')"
    SPELT_NUMBER = f"TRY_CAST(REGEXP_EXTRACT(:a, {_NUMBER}) AS DOUBLE)"
    PRINTED_NUMBER = (
        "CASE WHEN TYPEOF(:a) = 'FLOAT' THEN CAST(CAST(:a AS TEXT) AS DOUBLE)"
        " ELSE CAST(:a AS DOUBLE) END"
    )
    # TRANSLATE is slow, and ASCII does not need it.
    TRANSLATE = "CASE WHEN STRLEN(:a) = LENGTH(:a) THEN :a ELSE TRANSLATE(:a, :b, :c) END"
    ODDS = "EXP(:a)"

    def pick(self, subject: str, keys: Sequence[str | float], values: Sequence[float]) -> str:
        """CASE would compute its subject again for each key. A cast to an ENUM is a hash lookup."""
        if isinstance(keys[0], str):
            place = f"ENUM_CODE(TRY_CAST({subject} AS ENUM({self.listed(keys)}))) + 1"
        else:
            place = f"LIST_POSITION([{self.listed(keys)}], {subject})"
        return f"LIST_EXTRACT([{self.listed(values)}], {place})"


class SQLite(Dialect):
    name = "sqlite"
    ascii_lower = True
    DAYS = "ROUND((JULIANDAY(:a) - 2440587.5) * 864e5) / 864e5"
    TRIM = f"TRIM(:a, CHAR({', '.join(map(str, _PADDING))}))"
    # The cast reads any word as 0, but only a number's text equals its cast.
    SPELT_NUMBER = "CASE WHEN CAST(:a AS DOUBLE) = :a THEN CAST(:a AS DOUBLE) END"
    WITHOUT_STOP = "RTRIM(REPLACE(:a || CHAR(1), '.' || CHAR(1), ''), CHAR(1))"
    TRANSLATE = None
    ODDS = "EXP(:a)"

    def quoted(self, name: str) -> str:
        """In double quotes, the name of an absent column would be taken for text."""
        return "`" + name.replace("`", "``") + "`"


class Postgres(Dialect):
    name = "postgres"
    number_type = "DOUBLE PRECISION"
    ascii_lower = True  # under the C locale
    DAYS = "CAST(EXTRACT(EPOCH FROM :a) AS DOUBLE PRECISION) / 86400"
    TRIM = f"BTRIM(:a, E'{_PADDING_ESCAPED}')"
    SPELT_NUMBER = f"CAST(SUBSTRING(:a FROM '(' || {_NUMBER} || ')') AS DOUBLE PRECISION)"
    PRINTED_NUMBER = f"CAST({filled(_BOOLEAN_AS_DIGIT, Dialect.TEXT)} AS DOUBLE PRECISION)"
    # GREATEST and LEAST skip NULL.
    ODDS = (
        "CASE WHEN :a IS NOT NULL"
        " THEN EXP(LEAST(GREATEST(CAST(:a AS DOUBLE PRECISION), -7e2), 7e2)) END"
    )
    # Underflow is an error. This rounds to a multiple of about 1e-156, whose square is not yet 0.
    OPERAND = "(:a + 1e-140 - 1e-140)"


def _utf8_in_mysql(text: str) -> str:
    return f"CONVERT(x'{text.encode().hex()}' USING utf8mb4)"


class MySQL(Dialect):
    """MariaDB too. Text is compared as UTF-8 bytes, since collations ignore case and accents."""

    name = "mysql"
    max_length = 16_000_000  # MariaDB's max_allowed_packet by default; MySQL's is larger
    DAYS = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', :a) / 864e8"
    TEXT = "CONVERT(:a USING utf8mb4)"
    TRIM = "REGEXP_REPLACE(:a, {}, '')".format(
        _utf8_in_mysql("^[{0}]+|[{0}]+$".format("".join(map(chr, _PADDING))))
    )
    SPELT_NUMBER = f"CASE WHEN :a REGEXP {_NUMBER} THEN CAST(:a AS DOUBLE) END"
    TRANSLATE = None
    EXACT = "CAST(:a AS BINARY)"
    more_booleans = ("\0",), ("\1",)  # BIT(1)
    _LONGEST_INDEXED = 3072

    def text(self, value: str) -> str:
        """Hex means the same under any character set and SQL mode, and inside a view."""
        is_plain = value.isascii() and value.isprintable() and "\\" not in value
        return super().text(value) if is_plain else f"x'{value.encode().hex()}'"

    def key_column(self, keys: Sequence[str | float]) -> str:
        """With an index, without which a join would compare every pair of rows."""
        if not isinstance(keys[0], str):
            return "DOUBLE PRIMARY KEY"
        longest = max(len(str(key).encode()) for key in keys)
        return f"VARBINARY({longest}) PRIMARY KEY" if longest <= self._LONGEST_INDEXED else "BLOB"


class BigQuery(Dialect):
    name = "bigquery"
    max_length = 1_000_000
    text_type = "STRING"
    number_type = "FLOAT64"
    # The first form refuses text that has a zone, which only a TIMESTAMP's has.
    DAYS = (
        "UNIX_MICROS(COALESCE(SAFE.TIMESTAMP(CAST(:a AS STRING), 'UTC'), CAST(:a AS TIMESTAMP)))"
        " / 864e8"
    )
    TEXT = "CAST(:a AS STRING)"
    TRIM = f"TRIM(:a, '{_PADDING_ESCAPED}')"
    SPELT_NUMBER = f"CASE WHEN REGEXP_CONTAINS(:a, {_NUMBER}) THEN CAST(:a AS FLOAT64) END"
    PRINTED_NUMBER = f"CAST({filled(_BOOLEAN_AS_DIGIT, TEXT)} AS FLOAT64)"

    def quoted(self, name: str) -> str:
        """Quoted names escape as strings do."""
        return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


class Snowflake(Dialect):
    name = "snowflake"
    max_length = 1_000_000
    # Adding nothing makes a time of a date, and keeps a time's zone.
    DAYS = "CAST(DATE_PART(EPOCH_MICROSECOND, DATEADD(MICROSECOND, 0, :a)) AS DOUBLE) / 864e8"
    TRIM = f"TRIM(:a, '{_PADDING_ESCAPED}')"
    SPELT_NUMBER = f"TRY_CAST(REGEXP_SUBSTR(:a, {_NUMBER}) AS DOUBLE)"

    def number(self, value: float) -> str:
        """An exponent is read as DECIMAL too."""
        return f"CAST('{float(value) + 0.0!r}' AS DOUBLE)"


class Spark(Dialect):
    """It substitutes ${name} anywhere in a statement, even between quotes."""

    name = "spark"
    text_type = "STRING"
    # Through text, since even TIMESTAMPDIFF reads a time without a zone in the session's.
    DAYS = (
        "UNIX_MICROS(CASE WHEN TYPEOF(:a) = 'timestamp' THEN CAST(:a AS TIMESTAMP)"
        " ELSE CAST(CAST(CAST(:a AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP) END) / 864e8"
    )
    TEXT = "CAST(:a AS STRING)"
    TRIM = f"BTRIM(:a, '{_PADDING_ESCAPED}')"
    SPELT_NUMBER = f"TRY_CAST(REGEXP_EXTRACT(:a, {_NUMBER}, 0) AS DOUBLE)"
    PRINTED_NUMBER = (
        "CASE WHEN TYPEOF(:a) = 'float' THEN CAST(CAST(:a AS STRING) AS DOUBLE)"
        " ELSE CAST(:a AS DOUBLE) END"
    )
    ODDS = "EXP(:a)"

    def text(self, value: str) -> str:
        return super().text(value).replace("${", "$\\u007b")

    def quoted(self, name: str) -> str:
        if "${" in name:
            raise OptionError(f"Spark would take part of the name {name!r} for a variable.")
        return super().quoted(name)

    def pick(self, subject: str, keys: Sequence[str | float], values: Sequence[float]) -> str:
        """CASE would copy its subject for each key, and exhaust the planner's memory."""
        table = f"MAP_FROM_ARRAYS(ARRAY({self.listed(keys)}), ARRAY({self.listed(values)}))"
        return f"TRY_ELEMENT_AT({table}, {subject})"


DIALECTS = {
    dialect.name: dialect
    for dialect in (DuckDB, SQLite, Postgres, MySQL, BigQuery, Snowflake, Spark)
}
_OTHER_NAMES = {"postgresql": "postgres", "mariadb": "mysql"}


def dialect_named(name: str) -> Dialect:
    name = str(name).lower()
    name = _OTHER_NAMES.get(name, name)
    if name not in DIALECTS:
        raise OptionError(
            f"Unknown SQL dialect {name!r}.{did_you_mean(name, DIALECTS)} "
            f"Choose from {', '.join(DIALECTS)}."
        )
    return DIALECTS[name]()


def _sqlglot() -> Any:
    try:
        import sqlglot
    except ImportError:
        raise LogitkitError("SQL needs the `sql` extra: pip install 'logitkit[sql]'.") from None
    return sqlglot


@cache
def _translated(template: str, dialect: str) -> str:
    sqlglot = _sqlglot()
    exp = sqlglot.exp
    tree = sqlglot.parse_one(PLACE.sub(r"argument_\1", template))
    for division in tree.find_all(exp.Div):
        division.set("typed", dialect in ("sqlite", "postgres"))  # nothing here is an integer

    def rounded_in_spark(node: Any) -> Any:
        """FLOOR and CEIL give a BIGINT, which overflows. Doubles so large are whole already."""
        if not isinstance(node, exp.Floor | exp.Ceil):
            return node
        safe = "CASE WHEN ABS(:a) < 1e18 THEN CAST(:b AS DOUBLE) ELSE :a END"
        return sqlglot.parse_one(filled(safe, node.this.sql("spark"), node.sql("spark")), "spark")

    if dialect == "spark":
        tree = tree.transform(rounded_in_spark)
    return str(tree.sql(dialect)).replace("argument_", ":")
