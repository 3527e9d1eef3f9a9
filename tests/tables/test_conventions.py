"""A cell means the same at scoring as in training."""

import datetime as dt
import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from logitkit.errors import DataError
from logitkit.feedback import Notice
from logitkit.tables.columns import Declared
from logitkit.tables.marks import is_marked
from logitkit.tables.reading import Conventions, Reading
from logitkit.tables.table import open_table


def values(data, column_type="number", **known):
    table = open_table(
        io.StringIO(data) if isinstance(data, str) else data, known=Conventions(**known)
    )
    return np.asarray(table.map_rows(["x"], {"x": column_type}, lambda f: f.columns["x"].values))


@pytest.mark.parametrize("n_others", [3, 300])
@pytest.mark.parametrize("cell", ["-999", "-999.0", "-999.000", "-9.99e2", " −999", -999, -999.0])
def test_marks_match_by_value(read, cell, n_others):
    others = [i + 0.5 for i in range(n_others)]
    column = [*map(str, others), cell] if isinstance(cell, str) else [*others, cell]
    assert read({"x": column}, missing=["-999"])["x"] == ("number", [*others, None])
    assert is_marked(cell, ("-999",))
    assert not is_marked(cell, ("999", "unknown"))


def test_marks_in_other_types(read):
    assert read({"x": ["a", "99.0"]}, missing=[99])["x"] == ("label", ["a", None])
    assert read({"x": ["1,5", "-99,90"]}, missing=[-99.9])["x"] == ("number", [1.5, None])
    assert read({"x": np.float32([1, -99.9])}, missing=[-99.9])["x"] == ("number", [1, None])
    days = [dt.date(1970, 1, 2), dt.date(1900, 1, 1)]
    for column in (days, np.array(days, "M8[D]"), ["2 Jan 1970", "1 Jan 1900"]):
        assert read({"x": column}, missing=["1900-01-01"])["x"] == ("date", [1, None])


def test_a_mark_that_matches_nothing_is_reported(read):
    with pytest.warns(Notice, match="No cell .* '-99'") as caught:
        read({"x": [1, -999]}, missing=["-999", "-99"])
    assert len(caught) == 1


def test_a_table_tells_what_reading_settled():
    text = "x;d;unused\n1,5;13/01/2024;2.5\n9;01/02/2024;1\n"
    table = open_table(io.StringIO(text), reading=Reading(missing=[9], case="keep"))
    table.frames(["x", "d"])
    assert table.conventions == Conventions(("9",), ",", "dmy", "keep")


def test_known_conventions_settle_only_what_is_open():
    assert np.isnan(values("x\n99.0\n", missing=("99",))).all()
    assert values("x;y\n1,234;1\n", decimal=",") == values('x,y\n"1,234",1\n', decimal=",") == 1.234
    assert values("x;y\n1.234;1\n", decimal=",") == 1234
    assert values("x;y\n1.234;0.5\n", decimal=",") == values("x,y\n1.234,1\n", decimal=",") == 1.234
    assert values("x\n1.5\n", decimal=",") == 1.5
    assert values("x\n02/01/1970\n", "date", date_order="dmy") == 1
    assert values("x\n02/01/1970\n01/13/1970\n", "date", date_order="dmy").tolist() == [31, 12]


def test_one_dask_partition_settles_the_dates_of_another():
    frame = pd.DataFrame({"x": ["02/01/1970", "13/01/1970"]})
    assert values(dd.from_pandas(frame, npartitions=2), "date").tolist() == [1, 12]
    with pytest.raises(DataError, match="day or the month"):
        values(dd.from_pandas(frame[:1], npartitions=1), "date")


@pytest.mark.parametrize("ordered", [True, False])
def test_categories_keep_their_order_on_dask(tmp_path, ordered):
    order = ["low", "mid", "high"]
    frame = pd.DataFrame({"x": pd.Categorical(["high", "mid", "low", "high"], order, ordered)})
    dd.from_pandas(frame, npartitions=2).to_parquet(tmp_path)
    columns = open_table(dd.read_parquet(tmp_path)).frames(["x"]).map(lambda f: f.columns["x"])
    declared = Declared.RANKING if ordered else Declared.LISTING
    assert {(column.declared, column.levels) for column in columns} == {(declared, tuple(order))}
    found = dd.from_pandas(frame.astype(str), npartitions=2).astype("category")
    assert not any(open_table(found).frames(["x"]).map(lambda f: f.columns["x"].declared))
