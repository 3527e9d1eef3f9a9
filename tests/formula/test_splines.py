"""`ns` and `rcs` against R's own figures, which splines.R wrote."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formula.support import frame_of, matrix, prepared
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.errors import DataError, FormulaError
from logitkit.formula import summaries

R = json.loads(Path(__file__).with_suffix(".json").with_stem("splines").read_text())


def sample(name):
    x = R["samples"][name]
    return pd.DataFrame({"x": x, "y": np.arange(len(x)) % 2})


def knots_of(term, rows, **roles):
    (knots,) = prepared(f"y ~ {term}", rows, **roles).encoding.knots.values()
    return knots


@pytest.mark.parametrize("case", R["cases"])
def test_knots_and_bases_are_rs(case):
    name, term = case.split(" ", 1)
    expected = R["cases"][case]
    if not expected:  # R refuses it too
        with pytest.raises(DataError):
            prepared(f"y ~ {term}", sample(name))
        return
    encoding = prepared(f"y ~ 0 + {term}", sample(name)).encoding
    assert_allclose(*encoding.knots.values(), expected["knots"], rtol=1e-12)
    block, _ = encoding.block(frame_of({"x": R["at"]}, encoding))
    assert_allclose(matrix(block, encoding), expected["basis"], rtol=1e-10, atol=1e-10)


def test_coefficients_are_rs():
    model = lk.fit(R["heart"]["formula"], lk.example("heart"))
    assert_allclose(model.coef, R["heart"]["coef"], rtol=1e-7)
    assert list(model.coef.index[[1, 5]]) == ["ns(age, 4)[1]", "rcs(cholesterol, 4)[1]"]


@pytest.mark.parametrize("name", ["few_rows", "zeros", "both_ends", "whole"])
@pytest.mark.parametrize("term", ["ns(x, 4)", "rcs(x, 5)"])
def test_knots_are_those_of_the_repeated_rows_however_coarse_the_bins(name, term, monkeypatch):
    rows = sample(name).assign(w=lambda rows: 1 + rows.index % 3)
    expected = knots_of(term, rows.loc[rows.index.repeat(rows.w)])
    monkeypatch.setattr(summaries, "MAX_BINS", 8)
    assert_allclose(knots_of(term, rows, weights="w"), expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ("ns(x, 3, knots=[1])", FormulaError, "either df or knots"),
        ("ns(x, 0)", FormulaError, "whole number, 1 to 100"),
        ("ns(x, knots=[99])", DataError, "knot 99 .* not between"),
        ("ns(x, 3, Boundary.knots=1)", FormulaError, "is a pair"),
        ("rcs(x, 2)", FormulaError, "whole number, 3 to 100"),
        ("rcs(x, knots=[1, 2, 2])", FormulaError, "3 different knots"),
        ("rcs(x, 3, knots=[1, 2, 3])", FormulaError, "either"),
        ("rcs(x > 1)", DataError, "more different values"),
    ],
)
def test_bad_splines_are_refused(term, error, message):
    with pytest.raises(error, match=message):
        prepared(f"y ~ {term}", sample("skewed"))
