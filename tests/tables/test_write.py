"""Scored rows written back."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest

from logitkit.errors import DataError, OptionError
from logitkit.feedback import Notice
from logitkit.tables.table import open_table
from logitkit.tables.write import write_scored

pytestmark = pytest.mark.filterwarnings("error")


def score(frame):
    x = frame.columns["x"].values
    return {
        "probability": x / 8,
        "prediction": np.select([x > 4, x <= 4], ["yes", "no"], None),
    }


def write(data, out, raw=False, **options):
    table = open_table(io.StringIO(data) if isinstance(data, str) else data, **options)
    write_scored(table, ["x"], {"x": "number"}, score, out, raw)


def test_the_input_comes_out_as_it_went_in(capsys):
    rows = ["007,-5,2.0", '"a,""b""\nc",-1.50%,NA', " pad ,+3,6"]
    write("id,v,x\n" + "\n".join(rows), None)
    added = [",0.25,no\n", ",,\n", ",0.75,yes\n"]
    expected = "id,v,x,probability,prediction\n" + "".join(map(str.__add__, rows, added))
    assert capsys.readouterr().out == expected


def test_the_separator_and_decimal_mark_are_kept(tmp_path):
    write("x;y\n2,0;a\n", tmp_path / "o.csv.gz")
    written = gzip.decompress((tmp_path / "o.csv.gz").read_bytes())
    assert written == b"x;y;probability;prediction\n2,0;a;0,25;no\n"
    write("x,y\n2,a\n", tmp_path / "o.tsv")
    assert (tmp_path / "o.tsv").read_text() == "x\ty\tprobability\tprediction\n2\ta\t0.25\tno\n"


def test_formulas_are_escaped_unless_raw(capsys):
    text = "x,=h\n2,=1+1\n2,@a\n2,-2+cmd|x\n2,-\n2,-5\n"
    with pytest.warns(Notice, match="4 cells"):
        write(text, None)
    cells = [line.split(",")[1] for line in capsys.readouterr().out.splitlines()]
    assert cells == ["'=h", "'=1+1", "'@a", "'-2+cmd|x", "-", "-5"]
    write(text, None, raw=True)
    assert "'" not in capsys.readouterr().out


def test_a_clash_of_names_loses_nothing(capsys):
    with pytest.warns(Notice, match="probability_2"):
        write("x,probability\n2,old\n", None)
    assert capsys.readouterr().out == "x,probability,probability_2,prediction_2\n2,old,0.25,no\n"


def test_parquet_keeps_types_and_codes(tmp_path):
    write("id,x,v\n007,2,-5\n8,,1.5\n", out := tmp_path / "o.parquet")
    expected = pd.DataFrame({"id": ["007", "8"], "x": [2, None], "v": [-5, 1.5]})
    expected = expected.assign(probability=[0.25, None], prediction=["no", None])
    pd.testing.assert_frame_equal(pd.read_parquet(out), expected)
    frame = pd.DataFrame(
        {"x": [2], "c": pd.Categorical(["a"]), "d": pd.to_datetime(["2024-01-31"])}
    )
    frame.to_parquet(tmp_path / "i.parquet")
    write(tmp_path / "i.parquet", out)
    pd.testing.assert_frame_equal(pd.read_parquet(out)[["x", "c", "d"]], frame)


@pytest.mark.parametrize("source", ["csv", "parquet"])
@pytest.mark.parametrize("target", ["csv", "parquet"])
def test_streamed_rows_stay_beside_their_scores(tmp_path, source, target):
    frame = pd.DataFrame({"i": np.arange(20_000), "x": np.arange(20_000) % 7, "s": "text"})
    getattr(frame, f"to_{source}")(path := tmp_path / f"i.{source}", index=False)
    write(path, out := tmp_path / f"o.{target}", memory_limit="100kB")
    written = getattr(pd, f"read_{target}")(out)
    pd.testing.assert_frame_equal(written[["i", "x", "s"]], frame)
    assert written["probability"].tolist() == (frame["x"] / 8).tolist()


def test_a_workbook_is_written_as_it_reads(tmp_path, capsys):
    frame = pd.DataFrame(
        {"x": [2, 6], "d": pd.to_datetime(["2024-01-31", None]), "m": [1.5, "a"], "b": True}
    )
    frame.to_excel(tmp_path / "i.xlsx", index=False)
    write(tmp_path / "i.xlsx", None)
    rows = capsys.readouterr().out.splitlines()[1:]
    assert rows == ["2,2024-01-31,1.5,true,0.25,no", "6,,a,true,0.75,yes"]


def test_no_rows_give_a_header(capsys):
    write("x,y\n", None)
    assert capsys.readouterr().out == "x,y,probability,prediction\n"


def test_a_failure_leaves_the_old_file(tmp_path):
    (out := tmp_path / "o.csv").write_text("old")
    with pytest.raises(DataError, match="'a' in line 3"):
        write("x\n1\na\n", out)
    with pytest.raises(OptionError, match=r"\.parquet"):
        write("x\n1\n", tmp_path / "o.xlsx")
    assert out.read_text() == "old"
    assert list(tmp_path.iterdir()) == [out]


def test_typed_values_are_written_as_people_write_them(capsys):
    day = pd.to_datetime(["2024-01-31", None])
    table = {"x": [2, 2], "n": [12345678901234.0, 0.5], "d": day, "t": day + pd.Timedelta("10h")}
    write(io.BytesIO(pd.DataFrame(table).to_parquet()), None)
    assert capsys.readouterr().out.splitlines()[1:] == [
        "2,12345678901234,2024-01-31,2024-01-31 10:00:00,0.25,no",
        "2,0.5,,,0.25,no",
    ]
