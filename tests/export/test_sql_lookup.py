"""Models of many levels, lookup tables, limits on text, and rows that are not estimable."""

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.cli import main
from logitkit.export.sql_dialects import DIALECTS

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def zip_rows(n_levels):
    rng = np.random.default_rng(0)
    code = np.arange(2 * n_levels) % n_levels
    return pd.DataFrame(
        {
            "zip": [f"{k:05}" for k in code],
            "town": [f"Town's é {k % 150}" for k in code],
            "shop": code % 120,
            "h": rng.choice(["u", "v"], len(code)),
            "x": rng.normal(size=len(code)),
            "y": rng.integers(0, 2, len(code)),
            "three": rng.choice(["a", "b", "c"], len(code)),
        }
    )


ROWS = zip_rows(2600)
NEW = ROWS[::130].reset_index(drop=True)
NEW.loc[:3, "zip"] = ["new", None, " 00007", "7"]
NEW.loc[4:5, "town"] = ["TOWN'S É 3", "elsewhere"]
NEW.loc[6, ["shop", "h"]] = [999, "w"]


@pytest.fixture(scope="module")
def zip_model():
    return lk.fit("y ~ zip + x", ROWS, alpha=0.01)


@pytest.fixture(scope="module", params=["y ~ zip + town * h + C(shop):x", "three ~ town + x"])
def model(request):
    return lk.fit(request.param, ROWS, alpha=0.01, multinomial="three" in request.param)


@pytest.mark.parametrize("unseen", ["missing", "average"])
@pytest.mark.parametrize("lookup", [False, True])
def test_many_levels_agree_with_python(database, model, lookup, unseen):
    sql = model.to_sql(database.dialect, unseen=unseen, lookup=lookup)
    assert_allclose(database.run(sql, NEW), model.probability(NEW, unseen=unseen), 1e-10)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_label_is_cleaned_no_more_often_for_more_levels(zip_model, dialect):
    few = lk.fit("y ~ zip + x", zip_rows(5), alpha=0.01).to_sql(dialect)
    sql = zip_model.to_sql(dialect)
    assert sql.count("zip") == few.count("zip")
    if dialect in ("duckdb", "spark"):  # which copy the subject of a CASE for each WHEN
        assert sql.count("WHEN") == few.count("WHEN")


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_text_past_a_limit_is_refused_and_lookup_tables_fit(dialect):
    rows = zip_rows(20_000)
    model = lk.fit("y ~ zip", rows, alpha=0.01)
    with pytest.raises(lk.OptionError, match=r"1,000,000 bytes.*lookup=True"):
        model.to_sql(dialect)
    sql = model.to_sql(dialect, lookup=True)
    query = f"SELECT {sql.expression} FROM data {sql.joins}"
    assert max(map(len, [query, *sql.tables])) < 100_000
    for statement in [query, *sql.tables[:3]]:
        sqlglot.parse_one(statement, dialect)


def test_two_models_keep_their_own_tables(zip_model):
    first = zip_model.to_sql(lookup=True)
    second = lk.fit("y ~ zip + x", ROWS, alpha=0.02).to_sql(lookup=True)
    assert first.tables[0] != second.tables[0]
    assert first == zip_model.to_sql(lookup=True)


def test_the_commands_script_scores_a_table(zip_model, tmp_path, capsys):
    zip_model.save(tmp_path / "model.json")
    assert main(["sql", str(tmp_path / "model.json"), "--lookup"]) == 0
    with duckdb.connect() as connection:
        connection.register("data", NEW.reset_index())
        scored = connection.execute(capsys.readouterr().out).df().sort_values("index")
    assert_allclose(scored.probability, zip_model.probability(NEW), 1e-10)


def dependent_rows():
    rng = np.random.default_rng(0)
    g, h = rng.choice(["a", "b", "c"], 600), rng.choice(["u", "v"], 600)
    x, z = rng.normal(size=(2, 600))
    rows = pd.DataFrame({"g": g, "h": np.where(g == "c", "u", h), "x": x + 1e3, "z": z})
    return rows.assign(
        y=rng.integers(0, 2, 600),
        total=rows.x + 2 * z,
        county=rows.g + rows.h,
        size=rows.g.map({"a": 1.5, "b": 4.0, "c": 9.0}),
    )


@pytest.mark.parametrize("unseen", ["missing", "average"])
@pytest.mark.parametrize(
    ("right", "change"),
    [
        ("g * h", {"g": "c", "h": "v"}),
        ("g + county + h", {"g": "a", "county": "bu"}),
        ("x + z + total", {"total": 1000.001}),
        ("g + size + z", {"size": 5.0}),
        ("g:h:z", {"g": "c", "h": "v"}),
    ],
)
def test_a_row_that_is_not_estimable_is_null(database, right, change, unseen):
    rows = dependent_rows()
    model = lk.fit(f"y ~ {right}", rows)
    new = pd.concat([rows[:20], rows[:1].assign(**change), rows[:3].assign(g="new")])
    found = database.run(model.to_sql(database.dialect, unseen=unseen), new)
    assert np.isfinite(found[:20]).all()
    assert np.isnan(found[20])
    assert_allclose(found, model.probability(new, unseen=unseen), 1e-10)
