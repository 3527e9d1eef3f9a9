"""Files with and without a row of names."""

import io

import numpy as np
import pandas as pd
import pytest

from logitkit.errors import DataError
from logitkit.examples import example


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("name", ["heart", "tumours"])
def test_a_table_without_its_header_keeps_every_row(read, name, separator):
    table = example(name).iloc[:, -14:]
    for start in range(0, 240, 60):
        rows = table[start : start + 60]
        text = rows.to_csv(index=False, header=False, sep=separator, na_rep="?")
        assert read(io.StringIO(text)) == read(rows.rename(columns=x_names(rows)))


def x_names(rows):
    return {name: f"x{place}" for place, name in enumerate(rows)}


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("6,148,72,1\n1,85,66,0\n", [6, 1]),
        ("6,148,72,1\n", [6]),
        ('18.0   8\t"chevy malibu"\n15.0   8\t"buick"\n', [18, 15]),
        ("A11 6 A34 1\n", ["A11"]),
        ("34.62,78.02,0\n30.28,43.89,0\n", [34.62, 30.28]),
        ("p,x,s\ne,x,s\np,b,y\n", ["p", "e", "p"]),
        ("6,,\n1,85,0\n2,80,1\n", [6, 1, 2]),
        ("Pima\n6,148,1\n1,85,1\n", [6, 1]),
        ("1,5;2,5\n3,5;2,5\n", [1.5, 3.5]),
        ("".join(f"{i},{i * i + 0.5}\n" for i in range(20)), list(range(20))),
        ("a,p\na,p\nb,q\n", ["a", "a", "b"]),
    ],
)
def test_first_rows_that_are_data(read, text, first):
    assert read(text.encode())["x0"][1] == first


@pytest.mark.parametrize(
    "names",
    [[0, 1, 2], [0, 1, 2, 3, 4], ["y", 2019, 2020], [400, 402, 404, 406, "y"], [2010, 2020]],
)
def test_numbers_that_are_names(read, names):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, len(names))), columns=names)
    assert read(table.to_csv(index=False).encode()) == read(table)


def test_a_header_whose_words_recur(read):
    assert list(read(b"x,y\n1,y\n2,n\n")) == ["x", "y"]
    assert list(read(b"a,b\np,q\na,b\nr,s\n")) == ["a", "b"]


def test_doubt_is_for_the_user_to_settle(read):
    text = b"0,1\n1,0\n0,1\n1,1\n0,0\n"
    with pytest.raises(DataError, match=r"could be names or data.*--header.*--no-header"):
        read(text)
    assert read(text, header=True)["0"][1] == [1, 0, 1, 0]
    assert read(text, header=False)["x0"][1] == [0, 1, 0, 1, 0]
    assert read(b"a,b\nc,d\n", header=False)["x1"][1] == ["b", "d"]
