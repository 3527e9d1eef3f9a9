"""Rows that a model cannot score are blank when scored, left out when evaluated, and counted."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import metrics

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


def test_unseen_categories_can_be_averaged():
    model = lk.fit("disease ~ age + chest_pain", HEART[HEART.chest_pain != "typical"])
    with pytest.warns(lk.Notice, match="23 of the 303 rows"):
        assert model.evaluate(HEART).rows_dropped == 23
    scores, p = model.evaluate(HEART, unseen="average"), model.probability(HEART, unseen="average")
    assert (scores.rows_used, scores.rows_dropped) == (303, 0)
    assert scores.log_loss == pytest.approx(metrics.log_loss(HEART.disease, p))
    assert "mean effect" in str(scores)
    with pytest.raises(lk.OptionError, match="unseen is"):
        model.evaluate(HEART, unseen="mean")


def test_a_category_that_is_new_to_a_fold_is_averaged_unless_told_otherwise():
    rows = HEART.assign(clinic=["lone", *["a", "b"] * 151])
    model = lk.fit("disease ~ age + clinic", rows)
    assert model.evaluate(cv=3).nobs == 303
    assert model.evaluate(cv=3, unseen="missing").nobs == 302


@pytest.mark.parametrize("arrays", [False, True])
def test_lost_rows_that_matter_are_named(arrays):
    def evaluate(rows):
        if arrays:
            return lk.fit_arrays(HEART[["age"]], HEART.disease).evaluate((rows.age, rows.disease))
        return lk.fit("disease ~ age", HEART).evaluate(rows)

    cases = HEART.index[HEART.disease == "yes"]
    with pytest.warns(lk.Notice, match="12 of the 303 rows.* 100% among them and 44% in the rest"):
        scores = evaluate(HEART.assign(age=HEART.age.drop(cases[:12])))
    assert "among them" in scores.notes[0]
    with warnings.catch_warnings(action="error", category=lk.Notice):
        assert evaluate(HEART.assign(age=HEART.age.drop(cases[:1]))).rows_dropped == 1


def test_a_fit_to_arrays_names_lost_rows_as_a_fit_to_a_table_does():
    rows = HEART.assign(age=HEART.age.drop(HEART.index[HEART.disease == "yes"][:12]))
    for fit in lambda: lk.fit("disease ~ age", rows), lambda: lk.fit_arrays(rows.age, rows.disease):
        with pytest.warns(lk.Notice, match="12 of the 303 rows.* 100% among them and 44% in the"):
            fit()


def test_the_models_missing_marks_hold_in_new_rows():
    rows = HEART.assign(age=HEART.age.where(HEART.index > 2, 999))
    model = lk.fit("disease ~ age", rows, reading=lk.Reading(missing=["999"]))
    assert model.evaluate(rows).rows_dropped == np.isnan(model.probability(rows)).sum() == 3
