"""Every row of every file is used once, or its file is named."""

import glob

import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from logitkit.errors import DataError
from logitkit.feedback import Notice
from logitkit.tables.table import open_table


def lay_out(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def part(x):
    return f"x,y\n{x},a\n"


def test_parts_come_in_natural_order_and_are_matched_by_name(read, tmp_path):
    lay_out(tmp_path, {"year=2/part.csv": part(1), "year=10/part.csv": "y;x\nb;2\n"})
    expected = {"x": ("number", [1, 2]), "y": ("label", ["a", "b"]), "year": ("number", [2, 10])}
    assert read(tmp_path) == read(f"{tmp_path}/*/*.csv") == expected
    assert open_table(tmp_path).describe_row(1) == f"line 2 of {tmp_path / 'year=10' / 'part.csv'}"


def test_tables_are_found_by_their_bytes_and_through_links(read, tmp_path):
    files = {"000000_0": part(1), "feb.txt": part(2), "jan.csv": part(3), "sub/a.csv": part(5)}
    lay_out(tmp_path / "d", files | {"empty.csv": "", "README": "Us", "jan.csv.bak": part(3)})
    lay_out(tmp_path, {"far/a.csv": part(4)})
    for name, target in [("linked", "far"), ("again", "d/sub"), ("sub/loop", "d")]:
        (tmp_path / "d" / name).symlink_to(tmp_path / target)
    assert read(tmp_path / "d")["x"][1] == read(f"{tmp_path}/d/*")["x"][1] == [1, 2, 3, 4, 5]
    (tmp_path / "d" / "gone").symlink_to(tmp_path / "nowhere")
    with pytest.raises(DataError, match="gone"):
        read(tmp_path / "d")


def test_other_files_are_named(read, tmp_path):
    others = {"model.json": '{"a": 1}', "notes.txt": "By us.\nIn May\n", "m.pkl": b"\x81\0\x8d"}
    lay_out(tmp_path, {"a.csv": part(1)} | others)
    with pytest.warns(Notice, match=r"m\.pkl.*model\.json.*notes\.txt"):
        assert read(tmp_path)["x"][1] == [1]
    lay_out(tmp_path, {"000001_0": b"PAR1\x15\0\0\0"})
    with pytest.raises(DataError, match="000001_0 is truncated"):
        read(tmp_path)


def test_what_may_be_a_copy_is_named(read, tmp_path):
    lay_out(tmp_path, {"a.csv": part(1), "a.tsv": part(1)})
    with pytest.warns(Notice, match=r"Both .*a\.csv and .*a\.tsv"):
        assert read(tmp_path)["x"][1] == [1, 1]


@pytest.mark.parametrize("pattern", ["", "/*", "/**", "/**/*.csv"])
def test_what_spark_leaves_behind_is_skipped(read, tmp_path, pattern):
    out = tmp_path / "_work" / "out"
    left = {"_SUCCESS": "{}", "_temporary/0/p0.csv": part(1), ".p0.csv.crc": "crc"}
    lay_out(out, {"p0.csv": part(1), "p1.csv": part(2)} | left)
    assert read(f"{out}{pattern}")["x"][1] == [1, 2]
    if pattern != "/**":  # as a shell expands it
        assert read(sorted(glob.glob(f"{out}{pattern}", recursive=True)))["x"][1] == [1, 2]
    assert read(f"{out}/_t*/*/*")["x"][1] == [1]


@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/h", "Hudi"),
    ],
)
def test_tables_with_a_log_are_refused(tmp_path, mark, kind):
    lay_out(tmp_path, {mark: "{}", "data/a.csv": part(1), "data/b.csv": part(2)})
    files = list((tmp_path / "data").iterdir())
    for source in (tmp_path, tmp_path / "data", f"{tmp_path}/*/*.csv", files):
        with pytest.raises(DataError, match=f"{kind}.*Arrow table"):
            open_table(source)


def test_hive_keys_are_as_pyarrow_gives_them(read, tmp_path):
    table = pa.table({"x": [1, 2, 3], "year": [2024] * 3, "home town": ["New York", "a/b", None]})
    keys = {"partitioning": ["year", "home town"], "partitioning_flavor": "hive"}
    ds.write_dataset(table, tmp_path, format="parquet", **keys)

    def rows(data):
        found = read(data)
        return sorted(zip(*(found[name][1] for name in table.column_names), strict=True))

    expected = rows(ds.dataset(tmp_path, partitioning="hive").to_table())
    assert expected == rows(table) == rows(tmp_path) == rows(list(tmp_path.glob("*/*/*")))


def test_a_column_of_later_files_is_an_error_only_if_used(read, tmp_path):
    lay_out(tmp_path, {"a.csv": part(1), "b.csv": "x,Y,z\n2,b,9\n"})
    table = open_table(tmp_path)
    assert table.names == ["x", "y", "z"]
    with pytest.raises(DataError, match=r"no column 'z' in .*a\.csv"):
        read(tmp_path)
    assert [batch[2].to_pylist() for batch in table.originals(["x"])] == [[None], ["9"]]


def test_hive_text_has_no_header(read, tmp_path):
    lay_out(tmp_path, {"000000_0": "3\x01a\n5\x01a\n", "000001_0": "4\x01b\n\\N\x01c\n"})
    assert read(tmp_path) == {"x0": ("number", [3, 5, 4, None]), "x1": ("label", list("aabc"))}
