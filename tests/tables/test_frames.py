"""Tables in memory."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from logitkit.errors import DataError, OptionError
from logitkit.examples import example
from logitkit.tables.table import open_table

DAY = dt.datetime(1970, 1, 3, 12)
COLUMNS = {"x": [1.5, None], "n": [3, None], "b": [True, None], "s": ["a ", None], "d": [DAY, None]}
TYPED = {
    "x": ("number", [1.5, None]),
    "n": ("number", [3, None]),
    "b": ("boolean", [1, None]),
    "s": ("label", ["a", None]),
    "d": ("date", [2.5, None]),
}
HOLDERS = {
    "dict": dict,
    "records": lambda c: [{name: values[0] for name, values in c.items()}, {}],
    "pandas": pd.DataFrame,
    "objects": lambda c: pd.DataFrame(c, dtype=object),
    "nullable": lambda c: pd.DataFrame(c).convert_dtypes(),
    "arrow-backed": lambda c: pa.table(c).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
    "chunked": lambda c: pa.concat_tables([pa.table(c)[:1], pa.table(c)[1:]]),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_the_same_columns(read, holder):
    data = HOLDERS[holder](COLUMNS)
    assert read(data) == TYPED
    labels = read(data, dict.fromkeys("xnbs", "label"))
    assert [labels[name][1] for name in "xnbs"] == [[v, None] for v in ("1.5", "3", "True", "a")]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([1.234, "2,5", None, pd.NA]), ("number", [1.234, 2.5, None, None])),
        (pd.Series([Decimal("0.1"), 2]), ("number", [0.1, 2])),
        (pa.array([Decimal("0.1"), None]), ("number", [0.1, None])),
        (pd.Series([dt.date(1970, 1, 2), pd.NaT]), ("date", [1, None])),
        (pd.Series(pd.to_datetime(["1970-01-02 06:00+06:00"])), ("date", [1])),
        (pd.Series(pd.to_timedelta(["36h", None])), ("number", [1.5, None])),
        (pd.Series(pd.arrays.SparseArray([0, 2])), ("number", [0, 2])),
        (pd.Categorical([2.0, None, 10.0]), ("label", ["2", None, "10"])),
        (pd.cut([1, 7], [0, 5, 10]), ("label", ["(0, 5]", "(5, 10]"])),
        (np.ma.array([1, 2], mask=[0, 1]), ("number", [1, None])),
        (np.array([b"a", b"b"]), ("label", ["a", "b"])),
        (range(2), ("number", [0, 1])),
        (np.float32(0.5), ("number", [0.5])),
    ],
)
def test_other_dtypes(read, column, expected):
    assert read({"x": column})["x"] == expected


def test_only_a_categorical_declares_an_order(tmp_path):
    order = ["low", "mid", "high"]
    frame = pd.DataFrame({"x": pd.Categorical(["high", "low"], order)})
    frame.to_parquet(tmp_path / "t.parquet")
    enum = pl.DataFrame({"x": pl.Series(["high", "low"], dtype=pl.Enum(order))})
    for data in (frame, pa.table(frame), enum, tmp_path / "t.parquet"):
        (column,) = open_table(data).frames(["x"]).map(lambda f: f.columns["x"])
        assert column.declared
        assert [level for level in column.levels if level != "mid"] == ["low", "high"]
    unordered = pl.DataFrame({"x": pl.Series(["b", "a"], dtype=pl.Categorical)})
    assert open_table(unordered).frames(["x"]).map(lambda f: f.columns["x"].declared) == [False]


def test_floats_are_not_copied():
    frame = pd.DataFrame({"x": np.arange(5.0)})
    (values,) = open_table(frame).frames(["x"]).map(lambda f: f.columns["x"].values)
    assert np.shares_memory(values, frame["x"].to_numpy())


def test_odd_column_names():
    table = open_table(pd.DataFrame([[1, 2, 3, 4, 5]], columns=[0, " a ", "", "b", "b"]))
    assert table.names == ["0", "a", "Unnamed: 2", "b"]
    assert table.map_rows(["0", "a"], {}, lambda f: f.columns["a"].values).tolist() == [2]
    with pytest.raises(DataError, match="2 columns named 'b'"):
        table.frames(["b"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((2, 2)), "fit_arrays"),
        (None, "NoneType"),
        ({"x": [1, 2], "y": [1]}, "'y' has 1 values"),
        ({"x": [[1], [2]]}, "type list"),
        ({"x": np.array([1j])}, "complex"),
        (pa.table({"x": [[1]]}), "list"),
    ],
)
def test_what_is_no_table_is_refused(read, data, message):
    with pytest.raises(DataError, match=message):
        read(data)


@pytest.mark.parametrize(
    "options",
    [
        {"memory_limit": "lots"},
        {"decimal": ";"},
        {"encoding": "zip"},
        {"separator": "::"},
        {"date_order": "x"},
    ],
)
def test_bad_options_are_refused(read, options):
    with pytest.raises(OptionError):
        read({"x": 1}, **options)


def test_examples():
    assert example("heart")["disease"].value_counts().to_dict() == {"no": 164, "yes": 139}
    assert example("tumours")["diagnosis"].value_counts().to_dict() == {
        "benign": 357,
        "malignant": 212,
    }
    with pytest.raises(OptionError, match="Did you mean 'tumours'"):
        example("tumors")


def test_a_polars_type_that_arrow_lacks(read):
    assert read(pl.DataFrame({"x": pl.Series([1, 2], dtype=pl.Int128)}))["x"] == ("number", [1, 2])
