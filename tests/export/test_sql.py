"""SQL executed in real databases against NumPy. PostgreSQL needs LOGITKIT_TEST_POSTGRES."""

import os
import sqlite3
import sys

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from formula.support import FORMULAS, ROWS, frame_of, matrix, prepared
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from logitkit.errors import LogitkitError, OptionError
from logitkit.export.sql import DIALECTS, select_list, to_sql

TYPES = {"f": "DOUBLE PRECISION", "i": "INTEGER", "b": "BOOLEAN", "M": "TIMESTAMP"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def run(self, expressions, rows):
        def literal(value):
            if pd.isna(value):
                return "NULL"
            if isinstance(value, float):
                return "9e999" if np.isinf(value) and self.dialect == "sqlite" else f"'{value!r}'"
            return (
                str(value) if isinstance(value, int) else "'" + str(value).replace("'", "''") + "'"
            )

        quoted = ['"' + name.replace('"', '""') + '"' for name in rows]
        types = [TYPES.get(dtype.kind, "TEXT") for dtype in rows.dtypes]
        values = [
            f"({i}, {', '.join(map(literal, r.values()))})"
            for i, r in enumerate(rows.to_dict("records"))
        ]
        execute = self.connection.execute
        execute("DROP TABLE IF EXISTS scored")
        columns = ", ".join(map(" ".join, zip(quoted, types, strict=True)))
        execute(f"CREATE TEMPORARY TABLE scored (place INTEGER, {columns})")
        execute(f"INSERT INTO scored VALUES {', '.join(values)}")
        found = execute(f"SELECT {', '.join(expressions)} FROM scored ORDER BY place").fetchall()
        assert all(value is None or np.isfinite(value) for row in found for value in row)
        return np.array(found, float)

    def check(self, encoding, rows, unseen="missing", size=1.0):
        """Assert that the SQL agrees with NumPy, and return the probabilities."""
        rng = np.random.default_rng(0)
        coef, centre = size * rng.normal(size=encoding.width), rng.normal(size=encoding.n_dense)
        coef[0] *= encoding.intercept
        block, gaps = encoding.block(frame_of(rows, encoding), unseen)
        score = matrix(block, encoding) @ coef[encoding.slots] - centre @ coef[1 : 1 + len(centre)]
        score += 0 if block.offset is None else block.offset
        found = self.run([to_sql(encoding, coef, centre, self.dialect, unseen)], rows)[:, 0]
        assert_allclose(found, np.where(gaps.unusable, np.nan, expit(score)), 1e-10, 1e-300)
        return found


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres"])
def database(request):
    if request.param == "postgres":
        if not (address := os.environ.get("LOGITKIT_TEST_POSTGRES")):
            pytest.skip("LOGITKIT_TEST_POSTGRES is not set")
        import psycopg

        connection = psycopg.connect(address, autocommit=True)
    else:
        connection = {"duckdb": duckdb, "sqlite": sqlite3}[request.param].connect(":memory:")
    yield Database(request.param, connection)
    connection.close()


def awkward_rows():
    rows = ROWS.head(40).copy()
    rows.loc[:7, "x"] = [np.nan, 0, -1, -2.5, 9, np.inf, 2, 3]
    rows.loc[8:13, "g"] = [None, "new", " a\t", "A", "", "N/A"]
    rows.loc[14:15, ["k", "many", "h"]] = [9, "m99", "w"]
    rows.loc[16:17, "z"] = [np.nan, 0]
    return rows


@pytest.mark.parametrize("right", [*FORMULAS, "C(log1p(k)) + C(exp(flag))"])
def test_sql_agrees_with_numpy(database, right):
    encoding = prepared(f"y ~ {right}", offset="log(w)").encoding
    for unseen in ("missing", "average"):
        assert np.isfinite(database.check(encoding, awkward_rows(), unseen, 0.3)[18:]).all()


@pytest.mark.parametrize(
    "right",
    ["log(x)", "sqrt(x)", "I(1 / x)", "I(x ** -1.5)", "I(x ** 3)", "exp(x)", "I(2 ** x)",
     "I(3 % x)", "I(log(x) > 0)", "where(x > 0, log(x), 0)", "minimum(log(x), 1)", "C(log(x) > 1)",
     "x", "bs(log(x), df=2, degree=0)", "bs(x, df=4, extrapolation='na')", "I(not sqrt(x))"],
)  # fmt: skip
def test_extreme_values_give_null_or_a_probability_and_never_an_error(database, right):
    rows = pd.DataFrame({"x": [0, -1, -3.5, 1e-30, 800, -800, 1e6, -1e6, 1e30, 1e200, np.inf, 2]})
    encoding = prepared(f"y ~ {right}").encoding
    for unseen in ("missing", "average"):
        assert np.isfinite(database.check(encoding, rows, unseen)[-1])


def hostile_rows():
    levels = ["it's", 'a"b', "c\\", "'); DROP TABLE scored; --", "%s ? :a $1", "é`", "AA", "Aa"]
    names = ['x" + 1 --', "we'ird\\", "select", ":a"]
    return pd.DataFrame({name: np.roll(levels * 2, k) for k, name in enumerate(names)}).assign(
        y=[0, 1] * 8
    )


def test_names_and_levels_stay_text(database):
    rows = hostile_rows()
    assert len(set(database.check(prepared("y ~ .", rows).encoding, rows))) == 8


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_and_keeps_text_whole(dialect):
    rows = hostile_rows().assign(**{"tick`": ROWS.x[:16], "day": pd.date_range("2020", periods=16)})
    for encoding in [
        prepared("y ~ .", rows).encoding,
        prepared(f"y ~ flag + {' + '.join(FORMULAS[12:18])}").encoding,
    ]:
        sql = to_sql(encoding, np.ones(encoding.width), np.zeros(encoding.n_dense), dialect)
        (tree,) = sqlglot.parse(f"SELECT {sql} FROM t", dialect)
        assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == set(
            encoding.variables
        )
        texts = {literal.name for literal in tree.find_all(sqlglot.exp.Literal)}
        assert all(set(f.levels) <= texts for f in encoding.factors if not f.values)
        assert dialect != "mysql" or "AS BINARY" in sql


def test_dates_folded_labels_and_numeric_looking_levels(database):
    rows = pd.DataFrame(
        {
            "y": [0, 1] * 4,
            "day": pd.date_range("1969-12-28", periods=8, freq="30h"),
            "smoker": ["Yes", "no", "yes ", "NO"] * 2,
            "code": pd.Categorical(["1", "2", "007", "1"] * 2),
        }
    )
    encoding = prepared("y ~ day + I(day >= '1970-01-02') + C(day) + smoker + code", rows).encoding
    for codes in (rows.code, [1, 2, 7, 1] * 2, [1.0, 2.0, 7.0, 1.0] * 2):
        assert np.isfinite(database.check(encoding, rows.assign(code=codes, smoker="YES"))).all()


def test_more_terms_than_a_database_can_nest(database):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 900))).add_prefix("x")
    encoding = prepared("y ~ . * x0", rows.assign(y=[0, 1, 0, 1])).encoding
    assert np.isfinite(database.check(encoding, rows, size=0.02)).all()


def test_each_class_gets_an_expression(database):
    encoding, rows = prepared("y ~ x * g").encoding, awkward_rows()
    coef = np.random.default_rng(0).normal(size=(encoding.width, 3)) * [0, 1, 400]
    block, gaps = encoding.block(frame_of(rows, encoding))
    expected = softmax(matrix(block, encoding) @ coef[encoding.slots], axis=1)
    expected[gaps.unusable] = np.nan
    sql = to_sql(encoding, coef, np.zeros(encoding.n_dense), database.dialect)
    named = select_list(dict(zip(['a"', "b'", "c"], sql, strict=True)), database.dialect)
    assert_allclose(database.run([named], rows), expected, 1e-10, 1e-300)


def test_refusals(monkeypatch):
    model = prepared("y ~ x").encoding, np.ones(2), np.zeros(1)
    with pytest.raises(OptionError, match="Did you mean 'duckdb'"):
        to_sql(*model, "duckbd")
    with pytest.raises(OptionError, match="longer than"):
        to_sql(prepared(f"y ~ {'sqrt(' * 40}x{')' * 40}").encoding, *model[1:], "duckdb")
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(LogitkitError, match=r"logitkit\[sql\]"):
        to_sql(*model, "duckdb")
