"""How a column of text gets its type."""

import numpy as np
import pandas as pd
import pytest

from logitkit.errors import DataError
from logitkit.feedback import Notice
from logitkit.tables import cells
from logitkit.tables.table import open_table

pytestmark = pytest.mark.filterwarnings("error")

JAN_31, FEB_1 = 19753, 19754  # 2024, in days since 1970
WEIGHTS = [f"{n} kg" for n in range(50, 90)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1", " 2.5 ", "1e3", ".5", "+4", "5."], [1, 2.5, 1000, 0.5, 4, 5]),
        (["1,5", "1.234", "1.234.567,8"], [1.5, 1234, 1234567.8]),
        (["1,234", "1,234.5", "12,34,567"], [1234, 1234.5, 1234567]),
        (["1 234,5", "1\u00a0234", "0,123"], [1234.5, 1234, 0.123]),
        (["1'234.5", "１２"], [1234.5, 12]),
        (["−3", "(4.5)", "6-", "-$7", "$-8", "($9)"], [-3, -4.5, -6, -7, -8, -9]),
        (["$1,234", "12"], [1234, 12]),
        (["12,50 €", "€3"], [12.5, 3]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["inf", "-Infinity", "1"], [float("inf"), float("-inf"), 1]),
        (
            ["1", "", "NA", "n/a", "NaN", "null", "?", ".", "-", "None", "#DIV/0!"],
            [1] + [None] * 10,
        ),
        (["007.5", "08"], [7.5, 8]),
    ],
)
def test_numbers(read, texts, expected):
    assert read({"x": texts})["x"] == ("number", expected)


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31", "2024/2/1"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "1.2.2024"],
        ["31 Jan 2024", "1-Feb-24"],
        ["January 31st, 2024", "Feb 1, 2024"],
        ["2024-01-31T00:00:00Z", "2024-02-01 01:30:00+01:30"],
        ["1/31/2024 12:00 AM", "2/1/2024 0:00"],
    ],
)
def test_dates(read, texts):
    assert read({"x": texts})["x"] == ("date", [JAN_31, FEB_1])


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (
            ["None", " mild", "mild\u00a0", "Mild", "NA", ""],
            ["None", "mild", "mild", "Mild", None, None],
        ),
        (["e\u0301", "é"], ["é", "é"]),
        (["AA", "AG", "GG", "NA"], ["AA", "AG", "GG", None]),
        (["TX", "NY", "CA", "NA"], ["TX", "NY", "CA", None]),
        (["WW", "WM", "NA"], ["WW", "WM", None]),
        (["+", "-"], ["+", "-"]),
        (["a", "-"], ["a", None]),
        (["0", "1", "2", "3+", "3+", "0"], ["0", "1", "2", "3+", "3+", "0"]),
        (["1", "2", "3a"] * 5, ["1", "2", "3a"] * 5),
        (["a", "b", "c", "4"], ["a", "b", "c", "4"]),
        (["1.2.10", "1.2.11"], ["1.2.10", "1.2.11"]),
    ],
)
def test_labels(read, texts, expected):
    assert read({"x": texts})["x"] == ("label", expected)


def test_true_and_false_are_boolean(read):
    assert read({"x": ["TRUE", "false ", "NA"]})["x"] == ("boolean", [1, 0, None])


@pytest.mark.parametrize(
    ("texts", "expected", "notice"),
    [
        (["12.5%", "7 %", "0"], ("number", [0.125, 0.07, 0]), "percentages"),
        (["US", "NA", "DE"], ("label", ["US", "NA", "DE"]), "two-letter"),
        (["EU", "NA", "AS"], ("label", ["EU", "NA", "AS"]), "two-letter"),
        (["25/11/63", "01/01/70"], ("date", [-2229, 0]), "two-digit years"),
        (list("23456JQ") * 3, ("label", list("23456JQ") * 3), "words such as 'J'"),
        (WEIGHTS, ("label", WEIGHTS), "units, as in '50 kg'"),
        (["02134", "90210"], ("label", ["02134", "90210"]), "leading zeros"),
    ],
)
def test_choices_are_announced(read, texts, expected, notice):
    with pytest.warns(Notice, match=notice):
        assert read({"x": texts})["x"] == expected


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1", "2", "oops", "4"], "'oops' in row 3, among numbers"),
        ([*map(str, range(30)), *["unknown"] * 70], "'unknown' in row 31"),
        (["2024-01-31", "2024-02-01", "2024-02-30"], "'2024-02-30' in row 3, among dates"),
        (["1", "2", "unknown"] * 9, r"'unknown' in row 3.*C\(x\)"),
        (["5", "1,234"], "'1,234' in row 2.*--decimal"),
        (["850", "1.234"], "'1.234' in row 2.*--decimal"),
        (["850", *(f"{i}.250" for i in range(1, 200))], "'1.250' in row 2.*--decimal"),
        (["1.5", "2,5"], "'2,5' in row 2.*decimal mark of '1.5'"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024' in row 1.*--date-order"),
        (["31/01/2024", "01/31/2024"], "'01/31/2024' in row 2"),
        (["5%", "5"], "'5' in row 2.*unit"),
        (["$5", "€5"], "'€5' in row 2.*unit"),
    ],
)
def test_what_is_unclear_is_refused(read, texts, message):
    with pytest.raises(DataError, match=message):
        read({"x": texts})
    assert read({"x": texts}, lenient=["x"])["x"] == ("label", texts)


def test_options_settle_what_is_unclear(read):
    assert read({"x": ["1,234"]}, decimal=",")["x"][1] == [1.234]
    assert read({"x": ["1,234"]}, decimal=".")["x"][1] == [1234]
    assert read({"x": ["01/02/2024"]}, date_order="dmy")["x"][1] == [FEB_1]
    assert read({"x": ["02/01/2024"]}, date_order="mdy")["x"][1] == [FEB_1]
    assert read({"x": ["US", "NA", "DE"]}, missing="NA")["x"][1] == ["US", None, "DE"]
    both = read({"x": ["1", "-999", "?!"], "y": [1, -999, 3]}, missing=["-999", "?!"])
    assert both == {"x": ("number", [1, None, None]), "y": ("number", [1, None, 3])}


def test_forced_types(read):
    data = {
        "a": [1.0, 2.5, None],
        "b": ["007", "NA", "1.50"],
        "c": ["007", "8", ""],
        "d": ["Yes", 0, True],
    }
    assert read(data, {"a": "label", "b": "label", "c": "number", "d": "boolean"}) == {
        "a": ("label", ["1", "2.5", None]),
        "b": ("label", ["007", None, "1.50"]),
        "c": ("number", [7, 8, None]),
        "d": ("boolean", [1, 0, 1]),
    }
    assert read({"x": "NA"}, {"x": "label"})["x"][1] == ["NA"]
    for value, kind in [("a", "number"), (2, "boolean"), (45292, "date"), ("2024-01-31", "number")]:
        with pytest.raises(DataError, match="where the model needs"):
            read({"x": value}, {"x": kind})


def test_long_identifiers_stay_distinct(read):
    ids = [2**60 + i for i in range(100)]
    for column in (ids, [str(i) for i in ids]):
        assert read({"x": column}, lenient=["x"])["x"] == ("label", [str(i) for i in ids])


@pytest.mark.parametrize("form", ["{}", "{}.5", "{},5", "{}.125", " {} ", "-{}e-2"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_arrow_reads_many_values_as_python_reads_few(read, form, repeats):
    texts = [form.format(i) for i in range(1, 200)] * repeats + ["NA", ""]
    expected = [float(text.replace(",", ".")) for text in texts[:-2]] + [None, None]
    assert read({"x": texts})["x"] == ("number", expected)


def test_a_misspelt_column_gets_a_suggestion():
    with pytest.raises(DataError, match="Did you mean 'age'"):
        open_table({"age": [1]}).frames(["Agee"])


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M:%S%z", "%d %b %Y %H:%M:%S%z"])
def test_times_in_text_equal_datetimes(read, zone, form):
    times = pd.Series(pd.date_range("2024-01-01", periods=200, freq="1001s", tz=zone))
    assert read({"x": [*times.dt.strftime(form), "NA"]}) == read({"x": times.reindex(range(201))})


def test_many_words_are_read_as_few_would_be(monkeypatch):
    odd = [" padded ", "NA", "null", "NULL", "Yes", "inf", "12", "$3", "May 1 2020", "", "é", "a-1"]
    texts = [f"user{k}" for k in range(500)] + odd
    codes = np.random.default_rng(0).integers(-1, len(texts), 3000).astype(np.int32)
    quick = cells.from_distinct(codes, texts, ())
    monkeypatch.setattr(cells, "_MANY", len(texts))
    slow = cells.from_distinct(codes, texts, ())
    assert (quick.texts, quick.evidence) == (slow.texts, slow.evidence)
    np.testing.assert_array_equal([quick.first, quick.second], [slow.first, slow.second])
