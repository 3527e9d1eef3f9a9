"""SQL executed in real databases against NumPy, for every kind of term."""

import sys

import numpy as np
import pandas as pd
import pytest
import sqlglot
from formula.support import FORMULAS, ROWS, frame_of, matrix, prepared
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

import logitkit as lk
from logitkit.errors import LogitkitError, OptionError
from logitkit.export.sql import to_sql
from logitkit.export.sql_dialects import DIALECTS
from logitkit.families.family import Link

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def check(database, encoding, rows, unseen="missing", size=1.0):
    """Assert that the SQL agrees with NumPy, and return the probabilities."""
    rng = np.random.default_rng(0)
    coef, centre = size * rng.normal(size=encoding.width), rng.normal(size=encoding.n_dense)
    coef[0] *= encoding.intercept
    block, gaps = encoding.block(frame_of(rows, encoding), unseen)
    score = matrix(block, encoding) @ coef[encoding.slots] - centre @ coef[1 : 1 + len(centre)]
    score += 0 if block.offset is None else block.offset
    sql = to_sql(encoding, Link("logistic", coef), centre, database.dialect, unseen)
    found = database.run(sql, rows)
    assert_allclose(found, np.where(gaps.unusable, np.nan, expit(score)), 1e-10, 1e-300)
    return found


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
        assert np.isfinite(check(database, encoding, awkward_rows(), unseen, 0.3)[18:]).all()


@pytest.mark.parametrize(
    "right",
    ["log(x)", "sqrt(x)", "I(1 / x)", "I(x ** -1.5)", "I(x ** 3)", "exp(x)", "I(2 ** x)",
     "I(3 % x)", "I(log(x) > 0)", "where(x > 0, log(x), 0)", "minimum(log(x), 1)", "C(log(x) > 1)",
     "x", "bs(log(x), df=2, degree=0)", "bs(x, df=4, extrapolation='na')", "I(not sqrt(x))",
     "I(np.floor(x) / x)", "I(np.ceil(x) / x)", "I(x * x * x * x)"],
)  # fmt: skip
def test_extreme_values_give_null_or_a_probability_and_never_an_error(database, right):
    x = [0, -1, -3.5, 1e-30, 800, -800, 1e6, -1e6, 1e30, 1e200, np.inf, 2]
    rows = pd.DataFrame({"x": x})
    encoding = prepared(f"y ~ {right}").encoding
    for unseen in ("missing", "average"):
        assert np.isfinite(check(database, encoding, rows, unseen)[-1])


@pytest.mark.parametrize(
    "right", ["I(x * x)", "x:z:I(x + z)", "poly(x, 3, raw=True)", "I(1 / x)", "log(x)"]
)
def test_tiny_values_do_not_underflow(database, right):
    rows = pd.DataFrame({"x": [1e-200, -1e-300, 1e-120, 2], "z": [1e-200, 1e-60, 1e-130, 2]})
    assert np.isfinite(check(database, prepared(f"y ~ {right}").encoding, rows)[-1])


def hostile_rows():
    levels = ["it's", 'a"b', "c\\", "'); DROP TABLE data; --", "%s ? :a $1", "é`${x}", "AA", "Aa"]
    names = ['x" + 1 --', "we'ird\\", "select", ":a"]
    return pd.DataFrame({name: np.roll(levels * 2, k) for k, name in enumerate(names)}).assign(
        y=[0, 1] * 8
    )


def test_names_and_levels_stay_text(database):
    rows = hostile_rows()
    assert len(set(check(database, prepared("y ~ .", rows).encoding, rows))) == 8


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_and_keeps_text_whole(dialect):
    rows = hostile_rows().assign(**{"tick`": ROWS.x[:16], "day": pd.date_range("2020", periods=16)})
    for encoding in [
        prepared("y ~ .", rows).encoding,
        prepared(f"y ~ flag + {' + '.join(FORMULAS[12:18])}").encoding,
    ]:
        link = Link("logistic", np.ones(encoding.width))
        sql = to_sql(encoding, link, np.zeros(encoding.n_dense), dialect)
        (tree,) = sqlglot.parse(f"SELECT {sql} FROM t", dialect)
        assert {column.name for column in tree.find_all(sqlglot.exp.Column)} == set(
            encoding.variables
        )
        texts = {literal.name.lower() for literal in tree.find_all(sqlglot.exp.Literal)}
        levels = {level.lower() for f in encoding.factors if not f.values for level in f.levels}
        escaped = {"mysql": {"c\\", "é`${x}"}, "spark": {"é`${x}"}}.get(dialect, set())
        assert levels - escaped <= texts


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
        assert np.isfinite(check(database, encoding, rows.assign(code=codes, smoker="YES"))).all()


def test_more_terms_than_a_database_can_nest(database):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 900))).add_prefix("x")
    encoding = prepared("y ~ . * x0", rows.assign(y=[0, 1, 0, 1])).encoding
    assert np.isfinite(check(database, encoding, rows, size=0.02)).all()


def test_each_class_gets_an_expression(database):
    encoding, rows = prepared("y ~ x * g").encoding, awkward_rows()
    coef = np.random.default_rng(0).normal(size=(encoding.width, 3)) * [0, 1, 400]
    block, gaps = encoding.block(frame_of(rows, encoding))
    expected = softmax(matrix(block, encoding) @ coef[encoding.slots], axis=1)
    expected[gaps.unusable] = np.nan
    link = Link("softmax", coef)
    sql = to_sql(encoding, link, np.zeros(encoding.n_dense), database.dialect, classes="abc")
    assert_allclose(database.run(sql, rows), expected, 1e-10, 1e-300)


@pytest.mark.parametrize("outcome", ["vessels", "fasting"])
@pytest.mark.parametrize("lookup", [False, True])
def test_an_ordinal_model_keeps_the_digits_of_unlikely_classes(database, outcome, lookup):
    heart = lk.example("heart").dropna().assign(fasting=lambda rows: rows.index % 2)
    formula = f"{outcome} ~ age * sex + thal"
    model = lk.fit(formula, heart, ordinal=True, offset="st_depression")
    rows = heart[["age", "sex", "thal", "st_depression"]].head(12).reset_index(drop=True)
    rows.loc[:4, "st_depression"] = [40, -40, 300, -300, np.nan]
    rows.loc[5, "thal"] = "new"
    found = database.run(model.to_sql(database.dialect, lookup=lookup), rows)
    assert_allclose(found, model.probability(rows), 1e-10, 1e-200)
    assert np.isnan(found).all(axis=1).sum() == 2 and np.nanmin(found) < 1e-100


def test_a_matched_model_has_no_sql():
    heart = lk.example("heart")
    model = lk.fit("disease ~ cholesterol", heart, matched="age")
    with pytest.raises(OptionError, match="SQL is not available for matched models"):
        model.to_sql()


def test_refusals(monkeypatch):
    model = prepared("y ~ x").encoding, Link("logistic", np.ones(2)), np.zeros(1)
    with pytest.raises(OptionError, match="Did you mean 'duckdb'"):
        to_sql(*model, "duckbd")
    with pytest.raises(OptionError, match="longer than"):
        to_sql(prepared(f"y ~ {'sqrt(' * 40}x{')' * 40}").encoding, *model[1:], "duckdb")
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(LogitkitError, match=r"logitkit\[sql\]"):
        to_sql(*model, "duckdb")
