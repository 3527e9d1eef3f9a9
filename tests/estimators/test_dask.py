"""Dask collections give what the same rows give in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

import logitkit as lk
from logitkit import LogisticRegression, LogisticRegressionCV
from logitkit.data.dask_source import DaskSource


def data(classes):
    """Sorted by class, so that no chunk has them all."""
    X, y = make_classification(
        600, 4, n_informative=3, n_redundant=0, n_classes=classes, random_state=0
    )
    order = y.argsort()
    return X[order], np.array(list("abc"))[y[order]], np.linspace(0, 2, len(y))


def never_compute(*args, **kwargs):
    raise AssertionError("It should have stayed lazy.")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "parameters", [{"class_weight": "balanced"}, {"C": np.inf}, {"l1_ratio": 1, "C": 0.1}], ids=str
)
def test_arrays(classes, parameters):
    X, y, weight = data(classes)
    lazy = da.from_array(X, ((150, 0, 450), 3))
    ours = LogisticRegression(tol=1e-8, **parameters).fit(lazy, da.from_array(y, 250), weight)
    expected = LogisticRegression(**parameters).fit(X, y, weight)
    assert ours.coef_ == pytest.approx(expected.coef_, abs=1e-5)
    for name in ("predict_proba", "predict_log_proba", "decision_function", "predict"):
        with dask.config.set(scheduler=never_compute):
            result = getattr(ours, name)(lazy)
        np.testing.assert_array_equal(result.compute(), getattr(ours, name)(X), strict=True)
        assert result.shape == getattr(ours, name)(X).shape


def test_frames():
    X, y, weight = data(2)
    frame = pd.DataFrame(X, columns=list("pqrs")).assign(s=X[:, 3] > 0, y=y, w=weight)
    lazy, columns = dd.from_pandas(frame, 3), list("pqrs")
    ours = LogisticRegression().fit(lazy[columns], lazy["y"], lazy["w"])
    expected = LogisticRegression().fit(frame[columns], y, weight)
    assert list(ours.feature_names_in_) == columns
    with dask.config.set(scheduler=never_compute):
        p = ours.predict_proba(lazy[columns])
    assert p.compute() == pytest.approx(expected.predict_proba(frame[columns]), abs=1e-5)
    assert ours.score(lazy[columns], lazy["y"]) == expected.score(frame[columns], y)
    with pytest.raises(ValueError, match="same order"):
        ours.predict(lazy[columns[::-1]])


@pytest.mark.parametrize("scoring", ["warn", "roc_auc"])
def test_cross_validation(scoring):
    X, y, weight = data(2)
    parameters = {"Cs": [0.01, 1], "cv": 2, "class_weight": {"a": 2}, "scoring": scoring}
    ours = LogisticRegressionCV(**parameters).fit(da.from_array(X, 300), y, weight)
    expected = LogisticRegressionCV(**parameters).fit(X, y, weight)
    assert ours.scores_["b"] == pytest.approx(expected.scores_["b"], abs=1e-4)
    assert ours.coef_ == pytest.approx(expected.coef_, abs=1e-4)


def test_a_fit_takes_few_rounds(monkeypatch):
    rounds, reduce = [], DaskSource.reduce
    monkeypatch.setattr(DaskSource, "reduce", lambda *a: rounds.append(1) or reduce(*a))
    X, y = make_classification(100_000, 10, n_redundant=0, random_state=0)
    LogisticRegression().fit(da.from_array(X, (25_000, 10)), da.from_array(y, 25_000))
    assert 0 < len(rounds) < 10


def test_a_gap_is_refused():
    X, y, _ = data(2)
    X[500, 1] = np.nan
    with pytest.raises(lk.DataError, match="contains NaN"):
        LogisticRegression().fit(da.from_array(X, 200), y)
