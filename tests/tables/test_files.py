"""Files as people save them."""

import bz2
import contextlib
import csv
import datetime as dt
import gzip
import io
import random
import zipfile

import openpyxl
import pandas as pd
import pytest

from logitkit.errors import DataError, LogitkitError
from logitkit.feedback import Notice
from logitkit.tables.table import open_table


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


CLEAN = "x,town,n\n1.5,Zürich,1\n-2.25,Köln,2\n1234.5,Köln,3\n,Zürich,4\n"
TYPED = {
    "x": ("number", [1.5, -2.25, 1234.5, None]),
    "town": ("label", ["Zürich", "Köln", "Köln", "Zürich"]),
    "n": ("number", [1, 2, 3, 4]),
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN.replace("1234", "1.234"),
    "sep line": "sep=;\n" + GERMAN,
    "unicode minus": CLEAN.replace("-", "−"),
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace(",Köln", ', "Köln"'),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "title": "Survey, 2024\n\n" + CLEAN,
    "title with separators": "Survey,,\n,,\n" + CLEAN,
    "title with commas over semicolons": "Survey, towns, 2024\n" + GERMAN,
    "details": "Exported:,2024-01-01,\nBy:,me,\n\n" + CLEAN,
    "groups": "Place,,Count\n" + CLEAN,
    "comment": "# Saved by us, in May, 2024\n" + CLEAN,
    "fence": f"```csv\n{CLEAN}```\n",
    "units": CLEAN.replace("n\n", "n\n(cm),,(count)\n", 1),
    "empty rows": CLEAN.replace("2\n", "2\n\n , ,\n  \n") + ",,\n\n",
    "empty column": CLEAN.replace("\n", ",\n"),
    "separator after rows only": CLEAN.replace("\n", ",\n").replace("n,\n", "n\n", 1),
    "total": CLEAN + "Total,,10\n",
    "notes": CLEAN + "\nCollected by hand\nSource: us, 2024\n",
    "cp1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "quick bzip2": bz2.compress(CLEAN.encode(), 1),
    "zip": zipped({"a/t.csv": CLEAN, "__MACOSX/a/._t.csv": "\0", "a/README.txt": "Ours"}),
    "spaces": CLEAN.replace("\n,", "\nNA,").replace(",", " "),
    "aligned": CLEAN.replace("\n,", "\nNA,").replace(",", "   ").replace("\n", " \r\n  "),
    "qualtrics": CLEAN.replace(
        "n\n",
        'n\nHow far?,town,"1, 2 or\nmore"\n' + ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n",
        1,
    ),
}


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet():
    return pd.read_csv(io.StringIO(CLEAN)).to_parquet()


@pytest.mark.filterwarnings("ignore::logitkit.feedback.Notice")
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_clean_result(read, form):
    assert read(as_bytes(FORMS[form])) == TYPED


def test_streams(read, monkeypatch):
    assert read(io.BytesIO(parquet())) == read(io.StringIO(CLEAN)) == TYPED
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert read("-") == TYPED


def test_packed_files_of_any_format(read):
    assert read(gzip.compress(parquet())) == read(zipped({"t.parquet": parquet()})) == TYPED
    assert read(zipped({"t.xlsx": workbook(a=[["x"], [1]])})) == {"x": ("number", [1])}


def test_r_write_table_of_a_subset(read):
    text = '"name" "age"\n"7" "Braund, Mr.  \\"O\\"" 22.5\n"3" "Allen, Miss" NA\n'
    expected = {
        "Unnamed: 0": ("number", [7, 3]),
        "name": ("label", ['Braund, Mr.  "O"', "Allen, Miss"]),
        "age": ("number", [22.5, None]),
    }
    assert read(text.encode()) == expected
    for separator in ",\t":
        assert read(text.replace('" ', f'"{separator}').encode()) == expected


@pytest.mark.parametrize("value", ["New York", "31 Jan 2024", "1 234", "2024-01-31 10:00"])
@pytest.mark.parametrize("name", ["x", "a name"])
def test_spaces_within_one_column_separate_nothing(read, name, value):
    assert list(read(f"{name}\n{value}\n{value}\n".encode())) == [name]


@pytest.mark.parametrize("escape", ['\\"', '""'])
def test_both_ways_of_escaping_a_quote(read, escape):
    texts = ["plain"] * 9000 + ['5"', 'say "a", then "b" twice', '{"k": "v"}', "p,q"] * 2000
    lines = ['"{}",{}\n'.format(text.replace('"', escape), i) for i, text in enumerate(texts)]
    found = read(("s,i\n" + "".join(lines)).encode(), memory_limit="100kB")
    assert found == {"s": ("label", texts), "i": ("number", list(range(len(texts))))}


def test_quoted_values_that_only_look_faulty(read):
    assert read(b'a,b\n"C:\\","D:\\"\n')["b"][1] == ["D:\\"]
    assert read(b'n,at\n1,"Main St\nTown, State"\n')["at"][1] == ["Main St\nTown, State"]


def test_ditto_marks_in_a_column_that_is_not_used():
    rows = [f"{i},{chr(34) if i in (10, 200) else 'note'},{i % 2}\n" for i in range(300)]
    with pytest.raises(DataError, match="quote in line 12"):
        open_table(io.StringIO("x,note,y\n" + "".join(rows))).frames(["x", "y"])


def test_encodings(read):
    assert read("x\n掺冬包姬\n".encode())["x"][1] == ["掺冬包姬"]
    assert read("x\nŁódź\n".encode("cp1250"), encoding="cp1250")["x"][1] == ["Łódź"]
    assert read(CLEAN.encode("utf-16-le"), encoding="utf-16-le") == TYPED
    assert read("€\n€5\n".encode()) == read("€\n€5\n".encode("cp1252")) == {"€": ("number", [5])}
    for padding in ("", " "):  # so that the first block ends inside a character
        long = f"x{padding}\n" + ("é" * 40 + "\n") * 1000
        assert read(long.encode())["x"][1] == ["é" * 40] * 1000
    late = "x,y\n" + "plain,1\n" * 20_000 + "café,2\n"
    for encoding in ("utf-8", "cp1252", "utf-16"):
        assert read(late.encode(encoding))["x"][1] == ["plain"] * 20_000 + ["café"]


def test_index_columns_get_the_name_that_pandas_gives(read):
    expected = {
        "Unnamed: 0": ("number", [1, 2]),
        "a": ("label", ["p", "q"]),
        "b": ("label", ["r", "s"]),
    }
    assert read(b",a,b\n1,p,r\n2,q,s\n") == read(b'"a","b"\n"1",p,r\n"2",q,s\n') == expected


def test_rows_that_only_look_like_trimmings_are_kept(read):
    assert read(b"kind,n\nTotal,1\nPartial,2\nTotal,3\n")["n"][1] == [1, 2, 3]
    assert read(b"name,n,m\na,1,2\nb,3,4\nc,,\n")["name"][1] == ["a", "b", "c"]
    assert read(b"a,,c\nx,y,z\np,q,r\n")["a"][1] == ["x", "p"]


def test_the_file_settles_what_a_column_leaves_open(read):
    assert read(b"a;b\n1.234;0,5\n")["a"][1] == [1234]
    assert read(b"a;b\n1.234;0.5\n")["a"][1] == [1.234]
    assert read(b'a,b\n"1,234",5\n')["a"][1] == [1234]
    assert read(b"a\n1,5\n2,5\n")["a"][1] == [1.5, 2.5]
    with pytest.raises(DataError, match=r"'1.234' in line 2 of t.csv.*--decimal"):
        read(b"a;b\n1.234;5\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n ,\n", "is empty"),
        (CLEAN[:-6], "2 fields in line 5 of t.csv.*truncated"),
        (CLEAN + '5,"Köl', "ends inside a quoted value"),
        (CLEAN.replace("Köln,2", "Köln, Rhein,2"), "4 fields in line 3 of t.csv.*quotes"),
        ("x,y\n3,5,yes\n7,5,no\n", "3 fields in line 2"),
        ('Title\n\nx,y\n1,"a\nb"\n\n,\n2,c\noops,d\n', "'oops' in line 9 of t.csv"),
        ("x,y\noops,a\n1,b\n2,c\n3,d\n", "'oops' in line 2 of t.csv"),
        (FORMS["gzip"][:-12], "truncated"),
        (parquet()[:-20], "truncated"),
        (workbook(a=[["x"], [1]])[:-200], "truncated"),
        (bytes(range(256)) * 8, "not text"),
        ('[{"x": 1}]', "JSON"),
        (CLEAN.encode("utf-16-le"), "--encoding 'utf-16-le'"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "archive of 2 files.*'a.csv', 'b.csv'"),
        ('x,s,n\n1,a,2\n2,",3\n3,",4\n', "quote in line 3 of t.csv"),
        ('x,s\na,b\nc,"\nd,e\n\nf,"\n', "quote in line 3 of t.csv"),
        ('x,s,n\r\n1,"5 inch,2\r\n2,b,3\r\n3,6",4\r\n', "quote in line 2 of t.csv"),
    ],
    ids=range(18),
)
def test_bad_files_are_refused(read, content, message):
    with pytest.raises(DataError, match=message):
        read(as_bytes(content))


def test_a_missing_file_gets_a_suggestion(tmp_path):
    (tmp_path / "heart.csv").touch()
    with pytest.raises(DataError, match=r"Did you mean 'heart\.csv'"):
        open_table(tmp_path / "haert.csv")


def test_workbooks(read):
    rows = [
        [],
        ["Title"],
        [],
        ["x", "day", 2024],
        *([i + 0.125, dt.date(1970, 1, 2), "007"] for i in range(30)),
    ]
    book = workbook(About=[["Read me"], ["Text"]], Data=[*rows, [], ["2.5", "1970-01-03", "a"]])
    with pytest.warns(Notice, match="Reading sheet 'Data'"):
        found = read(book, lenient=["2024"])
    assert found["x"] == ("number", [i + 0.125 for i in range(30)] + [2.5])
    assert found["day"] == ("date", [1] * 30 + [2])
    assert found["2024"] == ("label", ["007"] * 30 + ["a"])
    assert read(book, sheet="About") == read(book, sheet=1) == {"Read me": ("label", ["Text"])}
    with pytest.raises(DataError, match="Did you mean 'Data'"):
        read(book, sheet="data")
    with pytest.raises(DataError, match=r"'late' in row 35 of t\.csv"):
        read(workbook(Data=[*rows, ["late", None, "1"]]))


def test_an_empty_row_is_scored_only_where_nothing_else_could_mark_it(read):
    types = {"a": "number", "b": "number"}
    assert read(b"a,b\n1,2\n,\n3,4\n", types)["a"][1] == [1, None, 3]
    assert read(b'a\n1\n""\n\n3\n', types)["a"][1] == [1, None, None, 3]
    table = open_table(io.StringIO("id,a\n1,2\n,\n3,\n"))
    with pytest.warns(Notice, match="1 row .* nothing in any cell"):
        assert sum(table.frames(["a"], types).map(len)) == 2


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_chunks_are_never_cut_inside_quotes(read, end):
    rng = random.Random(1)
    texts = ["a" + "".join(rng.choices('",\n b', k=12)) + "z" for _ in range(9000)]
    file = io.StringIO()
    for i, text in enumerate(["text", *texts]):
        file.write("5'10\",")
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator=end).writerow(
            [text, i or "i"]
        )
    found = read(file.getvalue().encode(), memory_limit="100kB")
    assert found["text"][1] == texts
    assert found["i"][1] == list(range(1, 9001))


@pytest.mark.filterwarnings("ignore::logitkit.feedback.Notice")
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_damaged_files_raise_nothing_but_logitkit_errors(read, seed=0, attempts=1000):
    rng = random.Random(seed)
    seeds = [*map(as_bytes, FORMS.values()), *[parquet(), workbook(a=[["x"], [1]])] * 4]
    survivors = 0
    for _ in range(attempts):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 1, 9])] = rng.choices(
                b'",;\t\n\r\0\xff\xc3 .-e%019', k=rng.randrange(3)
            )
        with contextlib.suppress(LogitkitError):
            survivors += len({len(values) for _, values in read(bytes(data)).values()}) == 1
    assert survivors > attempts / 10


def test_cells_merged_down_a_column_fill_their_rows(read):
    book = openpyxl.Workbook()
    for row in [["site", "n"], ["a", 1], [None, 2], ["b", 3]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(file := io.BytesIO())
    assert read(file.getvalue())["site"][1] == ["a", "a", "b"]


def test_a_stray_cell_in_a_far_corner_is_refused_but_formatting_there_is_not(read):
    def saved():
        book.save(file := io.BytesIO())
        return file.getvalue()

    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"] = "x", 1
    book.active["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    assert read(saved()) == {"x": ("number", [1])}
    book.active["XFD1048576"] = "oops"
    with pytest.raises(DataError, match="column XFD and row 1,048,576"):
        read(saved())


def test_files_that_unpack_past_the_limit_are_refused(read):
    block = b"0,1\n" * (1 << 22)
    with pytest.raises(DataError, match="500 times"):
        read(gzip.compress(b"y,x\n") + gzip.compress(block) * 40)
    file = io.BytesIO(workbook(a=[["x"], [1]]))
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", block * 7)
    with pytest.raises(DataError, match="unpacks to 112 MB"):
        read(file.getvalue())


def test_a_file_whose_first_rows_mislead_still_streams():
    content = b"x,note\n" + (b"1," + b"a" * 2000 + b"\n") * 100 + b"2,b\n" * 200_000
    frames = open_table(io.BytesIO(content), memory_limit="2MB").frames(["x"])
    assert not frames.in_memory
    assert frames.sum(lambda frame: frame.columns["x"].values.sum()) == 400_100
