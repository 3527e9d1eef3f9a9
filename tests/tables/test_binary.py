"""Typed formats give their values as written."""

import datetime as dt
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import logitkit as lk
from logitkit.errors import DataError
from logitkit.feedback import Notice
from logitkit.kernels.float32 import as_printed
from logitkit.tables.table import open_table


def test_int96_times_past_2262(read, tmp_path):
    table = pa.table({"x": pa.array([dt.datetime(9999, 12, 31)], pa.timestamp("us"))})
    path = tmp_path / "t.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(path)["x"] == ("date", [(dt.date(9999, 12, 31) - dt.date(1970, 1, 1)).days])


def test_binary_ids_stay_distinct(read, tmp_path):
    ids = {
        "short": [i.to_bytes(4) for i in range(500)],
        "uuid": pa.array([uuid.UUID(int=i << 60).bytes for i in range(500)], pa.uuid()),
    }
    pq.write_table(pa.table(ids), tmp_path / "t.parquet")
    for _, labels in read(tmp_path / "t.parquet", lenient=list(ids)).values():
        assert len(set(labels) - {None}) == 500


def test_integer_categoricals_stay_categories(read, tmp_path):
    pd.DataFrame({"x": pd.Categorical([10, None, 2])}).to_parquet(tmp_path / "a")
    pq.write_table(pa.table({"x": pa.array([10, None, 2]).dictionary_encode()}), tmp_path / "b")
    assert read(tmp_path / "a") == read(tmp_path / "b") == {"x": ("label", ["10", None, "2"])}


def test_float32_is_what_it_prints():
    rng = np.random.default_rng(0)
    anything = rng.normal(size=100_000) * 10 ** rng.uniform(-10, 6.5, 100_000)
    special = [0, np.nan, np.inf, -np.inf, 3e10, 1e20, 16777216, *2.0 ** np.arange(-30, 24)]
    values = np.concatenate([anything, np.arange(20_000) / 100, special]).astype(np.float32)
    np.testing.assert_array_equal(as_printed(values), values.astype(str).astype(float))
    extremes = np.float32([1e-45, 1e-38, 3.4028235e38])
    np.testing.assert_array_equal(as_printed(extremes).astype(np.float32), extremes)


def test_float32_in_formulas(read):
    frame = pd.DataFrame({"k": np.float32([0.1, 6.1] * 4), "y": [0, 1, 0, 1, 0, 1, 1, 0]})
    assert lk.fit("y ~ I(k >= 6.1)", frame).coef.iloc[1] == pytest.approx(np.log(9))
    assert lk.fit("y ~ C(k)", frame).coef.index[1] == "C(k)[T.6.1]"
    for column in (pd.Categorical(frame.k[:2]), pa.array(frame.k[:2]).dictionary_encode()):
        assert read({"k": column})["k"][1] == ["0.1", "6.1"]


SURVEY = pd.DataFrame({"age": [40.5, np.nan, 99], "pain": [3.0, 1, 2], "town": ["a", "", "b"]})
PAIN = {"pain": {1: "slight", 2: "moderate", 3: "bad"}}


@pytest.mark.parametrize("form", ["dta", "sav", "por", "xport"])
def test_statistical_files(read, tmp_path, form):
    getattr(pyreadstat, f"write_{form}")(SURVEY, path := str(tmp_path / "t"))
    assert list(read(path).values()) == list(read(SURVEY).values())
    with pytest.raises(DataError, match="truncated"):
        read((tmp_path / "t").read_bytes()[:100])


@pytest.mark.parametrize("version", [114, 118])
def test_stata_dates_and_floats(read, tmp_path, version):
    frame = pd.DataFrame({"x": np.float32([6.1]), "d": pd.to_datetime(["1970-01-03"])})
    frame.to_stata(tmp_path / "t", write_index=False, version=version, convert_dates={"d": "td"})
    assert read(tmp_path / "t") == {"x": ("number", [6.1]), "d": ("date", [2])}


@pytest.mark.parametrize("form", ["dta", "sav"])
def test_value_labels_are_levels_in_their_order(tmp_path, form):
    getattr(pyreadstat, f"write_{form}")(SURVEY, str(tmp_path / "t"), variable_value_labels=PAIN)
    (pain,) = open_table(tmp_path / "t").frames(["pain"]).map(lambda f: f.columns["pain"])
    assert (pain.declared, pain.levels) == (2, ("slight", "moderate", "bad"))
    assert pain.codes.tolist() == [2, 0, 1]


def test_declared_missing_values(read, tmp_path):
    path, labels = str(tmp_path / "t"), {"age": {99: "Refused"}}
    pyreadstat.write_sav(SURVEY, path, variable_value_labels=labels, missing_ranges={"age": [99]})
    assert read(path)["age"] == ("number", [40.5, None, None])
    pyreadstat.write_sav(SURVEY, path, variable_value_labels=labels)
    with pytest.warns(Notice, match="'Refused' for 99"):
        assert read(path)["age"] == ("number", [40.5, None, 99])
    assert read(path, missing=[99])["age"] == ("number", [40.5, None, None])


def test_a_parquet_file_with_a_damaged_page_does_not_lose_rows_silently(tmp_path):
    """Each byte of a page's header is changed in turn: its kind, sizes and count of values."""
    path, rows = tmp_path / "t.parquet", {"y": [0, 1, 1, 0, 1] * 4, "x": list(range(20))}
    pq.write_table(pa.table(rows), path, compression=None, use_dictionary=False)
    whole, messages = path.read_bytes(), []
    start = pq.read_metadata(path).row_group(0).column(1).data_page_offset
    for place in range(start, start + 12):
        path.write_bytes(whole[:place] + b"\x02" + whole[place + 1 :])
        try:
            assert lk.fit("y ~ x", path).stats.rows_used == 20
        except DataError as error:
            messages.append(str(error))
    assert any("rows could be read where it states 20" in message for message in messages)
