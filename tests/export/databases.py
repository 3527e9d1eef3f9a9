"""Real databases, each in a time zone other than UTC, that score rows with a model's SQL.

PostgreSQL needs a connection string in LOGITKIT_TEST_POSTGRES, MySQL a socket's path in
LOGITKIT_TEST_MYSQL, and Spark LOGITKIT_TEST_SPARK=1.
"""

import os
import sqlite3
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd
import pytest

from logitkit.export.sql_lookup import LookupSql

TYPES = {"f": "DOUBLE", "i": "INTEGER", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}
OWN_TYPES = {
    "postgres": {"DOUBLE": "DOUBLE PRECISION"},
    "mysql": {"TIMESTAMP": "DATETIME(6)", "TIMESTAMPTZ": "TIMESTAMP NULL"},
    "spark": {"TEXT": "STRING", "TIMESTAMP": "TIMESTAMP_NTZ", "TIMESTAMPTZ": "TIMESTAMP"},
}


class Database:
    def __init__(self, dialect, execute):
        self.dialect, self.execute = dialect, execute

    def quoted(self, name):
        mark = "`" if self.dialect in ("mysql", "spark") else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def literal(self, value):
        if pd.isna(value) or (value == np.inf and self.dialect == "mysql"):
            return "NULL"
        if value == np.inf and self.dialect == "sqlite":
            return "9e999"
        if isinstance(value, int):
            return str(value)
        if self.dialect == "spark":
            return f"CAST(x'{str(value).encode().hex()}' AS STRING)"
        text = str(value).replace("'", "''")
        return "'" + (text.replace("\\", "\\\\") if self.dialect == "mysql" else text) + "'"

    def load(self, rows, types):
        """Put the rows in the table `data`. `types` overrides the usual type of some columns."""
        kinds = [types.get(name, TYPES.get(rows[name].dtype.kind)) for name in rows]
        kinds = ["INTEGER", *(OWN_TYPES.get(self.dialect, {}).get(kind, kind) for kind in kinds)]
        names = ["place", *map(self.quoted, rows)]
        cells = [[i, *row.values()] for i, row in enumerate(rows.to_dict("records"))]
        values = ", ".join(f"({', '.join(map(self.literal, row))})" for row in cells)
        if self.dialect == "spark":
            casts = (f"CAST(col{k + 1} AS {kinds[k]}) AS {name}" for k, name in enumerate(names))
            select = f"SELECT {', '.join(casts)} FROM VALUES {values}"
            self.execute(f"CREATE OR REPLACE TEMPORARY VIEW data AS {select}")
            return
        self.execute("DROP TABLE IF EXISTS data")
        self.execute(f"CREATE TABLE data ({', '.join(map('{} {}'.format, names, kinds))})")
        self.execute(f"INSERT INTO data VALUES {values}")

    def run(self, sql, rows, **types):
        """The probabilities that a result of `to_sql` gives, through a view."""
        self.load(rows, types)
        joins = ""
        if isinstance(sql, LookupSql):
            for statement in sql.tables:
                self.execute(statement)
            sql, joins = sql.expression, sql.joins
        texts = [sql] if isinstance(sql, str) else sql.values()
        columns = ", ".join(f"{text} AS p{k}" for k, text in enumerate(texts))
        query = f"SELECT place, {columns} FROM data {joins}"
        self.execute(f"CREATE {'TEMPORARY' if self.dialect == 'spark' else ''} VIEW v AS {query}")
        try:
            found = sorted(map(tuple, self.execute("SELECT * FROM v")))
        finally:
            self.execute("DROP VIEW v")
        assert all(value is None or np.isfinite(value) for row in found for value in row)
        return np.array(found, float)[:, 1 if isinstance(sql, str) else slice(1, None)]


def setting(name):
    return os.environ.get(name) or pytest.skip(f"{name} is not set")


def executor(connection):
    cursor = connection.cursor()

    def execute(statement):
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None

    return execute


@contextmanager
def duckdb(folder):
    import duckdb

    with duckdb.connect() as connection:
        execute = executor(connection)
        execute("SET TimeZone = 'America/New_York'")
        yield execute


@contextmanager
def sqlite(folder):
    with closing(sqlite3.connect(":memory:")) as connection:
        yield executor(connection)


@contextmanager
def postgres(folder):
    import psycopg

    with psycopg.connect(setting("LOGITKIT_TEST_POSTGRES"), autocommit=True) as connection:
        execute = executor(connection)
        execute("SET TIME ZONE 'America/New_York'")
        execute("SET search_path = pg_temp")
        yield execute


@contextmanager
def mysql(folder):
    import pymysql

    socket, name = setting("LOGITKIT_TEST_MYSQL"), f"logitkit_test_{os.getpid()}"
    with pymysql.connect(unix_socket=socket, user="root", autocommit=True) as connection:
        execute = executor(connection)
        execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        execute(f"USE {name}")
        execute("SET time_zone = '-05:00', default_storage_engine = MyISAM")  # for wide tables
        yield execute
        execute(f"DROP DATABASE {name}")


@contextmanager
def spark(folder):
    setting("LOGITKIT_TEST_SPARK")
    from pyspark.sql import SparkSession

    options = {
        "spark.master": "local[1]",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(folder),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkSession.builder.config(map=options).getOrCreate() as session:
            yield lambda statement: session.sql(statement).collect()


CONNECTIONS = {connect.__name__: connect for connect in (duckdb, sqlite, postgres, mysql, spark)}
