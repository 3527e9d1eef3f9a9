"""Rows that a model cannot score are blank when scored, left out when evaluated, and counted."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
HEART = lk.example("heart")
CELLS = pd.DataFrame(
    {"g": list("aabbcc"), "h": list("uvuvuv"), "k": [10, 12, 8, 17, 7, 9], "n": 20}
)
RATES = [0.5, 0.6, 0.4, 0.85, 0.35, np.nan]


@pytest.mark.parametrize("form", ["table", "dict", "dask"])
def test_a_cell_that_was_empty_has_no_probability(form):
    model, new = lk.fit("k ~ g * h", CELLS[:5], trials="n"), CELLS
    if form == "dask":
        new = pytest.importorskip("dask.dataframe").from_pandas(CELLS, npartitions=2)
    with pytest.warns(lk.Notice, match="No probability for 1 row .* dropped as dependent"):
        if form == "dict":
            p = [model.probability(row)[0] for row in CELLS.to_dict("records")]
        else:
            p = np.asarray(model.probability(new))
    assert_allclose(p, RATES)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("outcome", ["disease", "chest_pain"])
def test_arrays_that_break_a_dependence(form, outcome):
    X, y = np.outer(HEART.age, [1.0, 12.0]), HEART[outcome]
    model = lk.fit_arrays(form(X), y, multinomial=outcome == "chest_pain")
    new = X.copy()
    new[:3, 1] += 6
    new[3, 0] = np.nan
    with pytest.warns(lk.Notice) as caught:
        p = model.probability(form(new))
    assert [str(w.message)[:22] for w in caught] == [
        "No probability for 1 o",
        "No probability for 3 r",
    ]
    assert np.isnan(p[:4]).all()
    assert_allclose(p[4:], model.probability(form(X))[4:])
    with pytest.warns(lk.Notice, match="3 rows"):
        scores = model.evaluate((form(new), y))
    assert (scores.rows_used, scores.rows_dropped) == (299, 4)
    assert scores.log_loss == pytest.approx(model.evaluate((form(X[4:]), y[4:])).log_loss)


def test_a_cell_that_only_one_fold_has_is_left_out_of_cross_validation():
    lone = (HEART.chest_pain == "typical") & (HEART.sex == "female")
    rows = HEART.drop(HEART.index[lone][1:])
    with pytest.warns(lk.Notice, match="No probability for 1 row"):
        scores = lk.fit("disease ~ chest_pain * sex", rows).evaluate(cv=4)
    assert (scores.nobs, scores.rows_used, scores.rows_dropped) == (len(rows) - 1,) * 2 + (1,)
