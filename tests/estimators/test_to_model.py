"""The `Model` behind an estimator says what the estimator says."""

import pickle
import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

HEART = lk.example("heart")
X, Y = HEART[["age", "max_heart_rate"]].astype(float), HEART.disease
FITS = [{"C": np.inf}, {"C": np.inf, "fit_intercept": False}, {}, {"l1_ratio": 1}]


@pytest.mark.parametrize("parameters", FITS, ids=str)
def test_edited_coefficients_reach_the_model_its_file_and_its_sql(parameters, tmp_path):
    estimator = lk.LogisticRegression(**parameters).fit(X, Y)
    estimator.intercept_ += 1.5
    estimator.coef_[0, 0] = 0.02
    expected = estimator.predict_proba(X)[:, 1]
    estimator.to_model().save(tmp_path / "model.json")
    for model in estimator.to_model(), lk.load(tmp_path / "model.json"):
        assert_allclose(model.probability(X), expected, rtol=1e-12)
        assert model.table()["se"].isna().all() and np.isnan(model.stats.loglik)
        assert "changed after the fit" in model.summary() and "nan" not in model.summary()
    with sqlite3.connect(":memory:") as database:
        X.to_sql("heart", database)
        found = database.execute(f"SELECT {model.to_sql('sqlite')} FROM heart").fetchall()
    assert_allclose(np.ravel(found), expected, rtol=1e-12)


def test_an_edit_to_one_of_several_classes():
    estimator = lk.LogisticRegression(C=np.inf).fit(X, HEART.chest_pain)
    estimator.intercept_[2] -= 1
    assert_allclose(estimator.to_model().probability(X), estimator.predict_proba(X), rtol=1e-12)


def test_what_changes_no_coefficient_keeps_the_errors():
    estimator = lk.LogisticRegression(C=np.inf).fit(X.astype("float32"), Y)
    estimator = pickle.loads(pickle.dumps(estimator.sparsify()))
    assert_allclose(estimator.to_model().table()["se"], lk.fit_arrays(X, Y).table()["se"], 1e-5)


def test_fractional_sample_weights_are_sampling_weights():
    w = np.random.default_rng(0).uniform(5, 50, len(Y))
    model = lk.LogisticRegression(C=np.inf).fit(X, Y, w).to_model()
    sampled = lk.fit_arrays(X, Y, sampling_weights=w)
    assert model.options.sampling
    assert_allclose(model.table()["se"], sampled.table()["se"], rtol=1e-6)
    ridge = lk.LogisticRegression().fit(X, Y, w).to_model().evaluate((X, Y, {"weights": w}))
    assert ridge.auc_se == pytest.approx(sampled.evaluate().auc_se, rel=1e-2)


@pytest.mark.parametrize("lazy", [False, True])
def test_rows_that_break_a_dependence_get_numbers_and_a_notice(lazy):
    dummies = pd.get_dummies(HEART.chest_pain).to_numpy(float)
    with pytest.warns(lk.Notice):
        estimator = lk.LogisticRegression(C=np.inf).fit(dummies, Y)
    rows = np.vstack([dummies[:3], np.zeros((2, 4))])  # as for a category that is new
    given = pytest.importorskip("dask.array").from_array(rows, (5, 2)) if lazy else rows
    with pytest.warns(lk.Notice, match="2 of the rows are arbitrary"):
        p = np.asarray(estimator.predict_proba(given))[:, 1]
    assert np.isfinite(p).all()
    with pytest.warns(lk.Notice, match="No probability for 2 rows"):
        assert_allclose(estimator.to_model().probability(given), [*p[:3], np.nan, np.nan])
