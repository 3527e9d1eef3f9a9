"""Streamed files and Dask give the columns that memory gives."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from logitkit.errors import DataError
from logitkit.tables.table import open_table

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.feedback.Notice")

N = 6000
#: Columns whose last row decides how all the others are read.
TEXT = {
    "fraction": [*map(str, range(N - 1)), "41.7"],
    "grouped": [*(f"{i % 900 + 1}.250" for i in range(N - 1)), "0,5"],
    "day": ["01/02/1970"] * (N - 1) + ["13/01/1970"],
    "mixed": [*(f"{i}.50" for i in range(N - 1)), "other"],
    "zip": [*map(str, range(10_000, 10_000 + N - 1)), "00501"],
    "late": [""] * (N - 1) + ["here"],
    "flag": ["NA"] * (N - 1) + ["true"],
}
TYPED = {
    "fraction": ("number", [*range(N - 1), 41.7]),
    "grouped": ("number", [*((i % 900 + 1) * 1000 + 250 for i in range(N - 1)), 0.5]),
    "day": ("date", [31] * (N - 1) + [12]),
    "mixed": ("label", TEXT["mixed"]),
    "zip": ("label", TEXT["zip"]),
    "late": ("label", [None] * (N - 1) + ["here"]),
    "flag": ("boolean", [None] * (N - 1) + [1]),
}


@pytest.fixture(
    params=["memory", "csv", "csv.gz", "parquet", "dask", "csv workers", "parquet workers"]
)
def held(request, tmp_path, monkeypatch):
    """The table and how to open it."""
    frame, form = pd.DataFrame(TEXT), request.param
    if form in ("memory", "dask"):
        return (frame if form == "memory" else dd.from_pandas(frame, npartitions=4)), {}
    path = tmp_path / f"t.{form.split()[0]}"
    if "parquet" in form:
        frame.to_parquet(path, row_group_size=2000)
    else:
        frame.to_csv(path, index=False)
    monkeypatch.setattr("logitkit.tables.files._CLUSTER_CHUNK_BYTES", 50_000)
    return path, {"distributed": True} if "workers" in form else {"memory_limit": "200kB"}


def test_the_last_row_decides_for_all(read, held):
    data, options = held
    assert read(data, lenient=["mixed"], **options) == TYPED
    source = open_table(data, **options).frames(["day", "late", "zip", "fraction"])
    positions = source.map(lambda frame: frame.positions)
    assert np.array_equal(np.concatenate(positions), np.arange(N))
    assert source.in_memory == isinstance(data, pd.DataFrame) == (len(positions) == 1)


def test_a_stray_word_in_the_last_row_is_named(read, held):
    with pytest.raises(DataError, match=f"'other' in (line {N + 1}|row {N})"):
        read(held[0], **held[1])


def test_dask_is_typed_in_one_round_and_scored_lazily():
    frame = dd.from_pandas(pd.DataFrame({"x": np.arange(10.0), "s": list("ab") * 5}), npartitions=3)
    assert open_table(frame).frames(["s", "x"]).rounds == 1
    table = open_table(frame[frame.x > 4])
    twice = table.map_rows(["x"], {"x": "number"}, lambda f: 2 * f.columns["x"].values)
    assert twice.compute().tolist() == [10, 12, 14, 16, 18]
    wide = table.map_rows(["s"], {"s": "label"}, lambda f: np.ones((len(f), 3)), width=3)
    assert wide.compute().shape == (5, 3)
