"""A cell means the same in each database as in Python, whatever its spelling, type or zone."""

import sqlite3
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def model_of(levels, formula="y ~ g", **options):
    """A model in which the k-th of n levels has the probability k / (n + 1), and those figures."""
    n = len(levels) + 1
    rows = [(level, int(i < k)) for k, level in enumerate(levels, 1) for i in range(n)]
    table = pd.DataFrame(rows, columns=["g", "y"])
    return lk.fit(formula, table, **options), np.arange(1, n) / n


def scores(database, model, cells, unseen="missing", **types):
    sql = model.to_sql(database.dialect, unseen=unseen)
    return database.run(sql, pd.DataFrame({"g": cells}), **types)


def assert_as_in_python(database, model, cells, unseen="missing"):
    expected = model.probability(pd.DataFrame({"g": cells}), unseen=unseen)
    assert_allclose(scores(database, model, cells, unseen), expected, 1e-10)
    return expected


SPELLINGS = {
    "male": ["MALE", "mAle.", "\u3000male\u00a0", "\ufeffMale\r\n", "ｍａｌｅ", "ＭＡＬＥ"],
    "Évry": ["ÉVRY", "évry", unicodedata.normalize("NFD", "Évry")],
    "Straße": ["STRASSE", "straße", "Strasse"],
    "Οδός": ["ΟΔΌΣ", "οδός"],
    "İzmir": ["İZMIR"],
    "Izmir": ["izmir"],
    "ガス1": ["ｶﾞｽ1", "ガス１", "ｶﾞｽ１"],
    "AA": ["ＡＡ", "AA."],
    "aa": ["aa "],
    "etc": ["etc."],
    "etc...": ["ETC..."],
    "1.5": ["1.50", "+1.5", "15e-1"],
    "7": ["7."],
    "007": [" 007"],
    "1D": ["1D."],
}
STRANGERS = ["Aa", "aA", "Evry", "etc..", "07", "1.5d", "ma le", "NULL", "", None]


def test_each_spelling_finds_its_level_and_no_other_does(database):
    model, chances = model_of(list(SPELLINGS))
    cells = [cell for level, others in SPELLINGS.items() for cell in (level, *others)]
    expected = np.repeat(chances, [1 + len(others) for others in SPELLINGS.values()])
    found = assert_as_in_python(database, model, cells + STRANGERS)
    assert_allclose(found, [*expected, *[np.nan] * len(STRANGERS)], 1e-6)
    assert_as_in_python(database, model, cells + STRANGERS, "average")


@pytest.mark.parametrize("case", [None, "keep"])
@pytest.mark.parametrize("formula", ["y ~ g", "y ~ I(g == 'M')", "y ~ I(g.isin(['Other', 2]))"])
def test_short_pairs_comparisons_and_kept_case(database, formula, case):
    model, _ = model_of(["M", "F", "Other"], formula, reading=lk.Reading(case=case))
    cells = ["M", "m", "f.", "Ｆ", "Other", "OTHER", "Other.", "2.0", "x", "N/A", None]
    assert_as_in_python(database, model, cells)


@pytest.mark.parametrize("unseen", ["missing", "average"])
def test_the_models_missing_marks(database, unseen):
    reading = lk.Reading(missing=["-999", "Unknown"])
    model, _ = model_of([1.0, 2.0, 4.0], reading=reading)
    found = assert_as_in_python(database, model, [-999.0, 999.0], unseen)
    assert np.isnan(found).tolist() == [True, False]
    model, _ = model_of(["one", "two", "unknown"], reading=reading)
    cells = ["-999", " -999.0", "Unknown", "UNKNOWN", "two", "three"]
    found = assert_as_in_python(database, model, cells, unseen)
    assert np.isnan(found).tolist() == [True, True, True, False, False, unseen == "missing"]


def test_decimals_find_labels_by_value(database):
    model, chances = model_of(["1.5", "2", "more"], "y ~ C(g)")
    found = scores(database, model, [1.5, 2.0, 2.5], g="DECIMAL(10, 2)")
    assert_allclose(found, [*chances[:2], np.nan], 1e-6)


@pytest.mark.parametrize(
    ("levels", "formula"), [([False, True], "y ~ g"), ([0, 1], "y ~ g"), ([0, 1], "y ~ C(g)")]
)
def test_booleans_and_bits_stand_for_one_another(database, levels, formula):
    model, chances = model_of(levels, formula)
    bit = "BIT(1)" if database.dialect == "mysql" else "DOUBLE"
    for cells, kind in [([False, True], "BOOLEAN"), ([0, 1], "INTEGER"), ([0, 1], bit)]:
        assert_allclose(scores(database, model, cells, g=kind), chances, 1e-6)


def test_t_and_f_find_a_boolean(database):
    model, chances = model_of(["f", "t"])
    has_booleans = database.dialect not in ("sqlite", "mysql")
    cells = [False, True] if has_booleans else ["f", "t"]
    assert_allclose(assert_as_in_python(database, model, cells), chances, 1e-6)


@pytest.mark.parametrize("formula", ["y ~ C(g)", "y ~ I(g >= 6.1)"])
def test_single_precision_is_read_as_it_prints(database, formula):
    model, chances = model_of([0.1, 6.1], formula)
    assert_allclose(scores(database, model, [0.1, 6.1], g="REAL"), chances, 1e-6)


def test_dates_do_not_follow_the_connections_zone(database):
    times = ["2021-03-14 02:30:00", "2021-07-01 00:00:00"]  # New York had no such 02:30
    model, chances = model_of(pd.to_datetime(times), "y ~ C(g)")
    assert_allclose(scores(database, model, times, g="TIMESTAMP"), chances, 1e-6)
    assert_allclose(scores(database, model, ["2021-07-01"], g="DATE"), chances[1:], 1e-6)
    if database.dialect != "mysql":
        zoned = ["2021-03-14 04:30:00+02:00", "2021-06-30 20:00:00-04:00"]
        assert_allclose(scores(database, model, zoned, g="TIMESTAMPTZ"), chances, 1e-6)


def test_mysql_warns_of_the_one_type_that_follows_the_zone():
    model, _ = model_of(pd.to_datetime(["2021-01-01", "2021-01-02"]))
    with pytest.warns(lk.Notice, match="SET time_zone"):
        model.to_sql("mysql")


def test_an_absent_column_is_an_error_in_sqlite():
    sql = model_of(["a", "b"])[0].to_sql("sqlite", unseen="average")
    with pytest.raises(sqlite3.OperationalError, match="no such column: g"):
        sqlite3.connect(":memory:").execute(f"SELECT {sql} FROM (SELECT 1 AS other)")


def test_a_name_that_spark_would_substitute_is_refused():
    model = lk.fit("y ~ .", pd.DataFrame({"${x}": [1, 2, 3, 1], "y": [0, 1, 0, 1]}))
    with pytest.raises(lk.OptionError, match="for a variable"):
        model.to_sql("spark")
