"""Rows are never paired against their indexes, nor named columns matched by their order."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import logitkit as lk
from logitkit.data.labels import check_paired, column_labels

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
HEART = lk.example("heart")
X, Y = HEART[["age", "cholesterol", "max_heart_rate"]].astype(float), HEART.disease == "yes"
SORTED, ONES = X.sort_values("age"), pd.Series(1.0, X.index)
BACKWARDS = ONES[::-1]

MISPAIRED = {
    "fit_arrays": lambda: lk.fit_arrays(SORTED, Y),
    "weights": lambda: lk.fit_arrays(X, Y, weights=BACKWARDS),
    "cluster": lambda: lk.fit_arrays(X.to_numpy(), Y, cluster=SORTED.age),
    "path": lambda: lk.path(SORTED, Y),
    "search": lambda: lk.LogisticRegressionCV().fit(SORTED, Y),
    "estimator": lambda: lk.LogisticRegression().fit(SORTED, Y),
    "sample_weight": lambda: lk.LogisticRegression().fit(X.to_numpy(), Y, BACKWARDS),
    "score": lambda: lk.LogisticRegression().fit(X, Y).score(SORTED, Y),
    "search's score": lambda: lk.LogisticRegressionCV(Cs=2, cv=2).fit(X, Y).score(X, Y, BACKWARDS),
    "tuple": lambda: lk.fit_arrays(X, Y).evaluate((SORTED, Y)),
    "tuple's weights": lambda: lk.fit_arrays(X, Y).evaluate((X, Y, {"weights": BACKWARDS})),
    "offset": lambda: lk.fit_arrays(X, Y, offset=ONES).probability(X, offset=BACKWARDS),
}


@pytest.mark.parametrize("case", MISPAIRED)
def test_the_same_labels_in_another_order_are_refused(case):
    with pytest.raises(lk.DataError, match="same labels in different orders"):
        MISPAIRED[case]()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(list("abca")),
        pd.Index([1, "a", None, 2.5]),
        pd.date_range("2020", periods=4, tz="UTC"),
        pd.MultiIndex.from_product([[1, 2], ["a", "b"]]),
        pd.CategoricalIndex(list("abcd")),
    ],
    ids=lambda index: type(index).__name__,
)
def test_any_kind_of_index_is_compared(index):
    values = pd.Series(range(4), index)
    check_paired({"a": values, "b": values.copy(), "c": values.reset_index(drop=True)})
    with pytest.raises(lk.DataError, match="indexes of a and b"):
        check_paired({"a": values, "b": values.iloc[[1, 0, 2, 3]]})


def test_dask_indexes_are_compared_however_they_are_cut():
    dd = pytest.importorskip("dask.dataframe")
    lazy, expected = dd.from_pandas(X, npartitions=3), lk.LogisticRegression().fit(X, Y).coef_
    for y in Y, dd.from_pandas(Y, npartitions=2):
        assert_allclose(lk.LogisticRegression().fit(lazy, y).coef_, expected, rtol=1e-5)
        with pytest.raises(lk.DataError, match="different orders"):
            lk.LogisticRegression().fit(dd.from_pandas(SORTED, npartitions=3, sort=False), y)


def test_rows_shuffled_together_pass_through_pipelines_and_folds():
    pipeline = make_pipeline(StandardScaler(), lk.LogisticRegression())
    y, folds = Y.loc[SORTED.index], KFold(3, shuffle=True, random_state=0)
    plain = cross_val_score(pipeline, SORTED.to_numpy(), y.to_numpy(), cv=folds)
    framed = cross_val_score(pipeline.set_output(transform="pandas"), SORTED, y, cv=folds)
    assert_allclose(framed, plain)


LABELS = [["Intercept", "a", "b"], [0, 1, 2], [2, 0, 1], [2019, 2020, 7], ["a", 1, 2.5]]


@pytest.mark.parametrize("labels", LABELS, ids=str)
def test_columns_are_matched_by_any_label(labels, tmp_path):
    frame, expected = X.set_axis(labels, axis=1), lk.fit_arrays(X, Y).probability(X)
    lk.fit_arrays(frame, Y).save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    for order in [2, 0, 1], [1, 2, 0]:
        moved = frame.iloc[:, order]
        assert_allclose(model.probability(moved), expected)
        assert_allclose(model.probability(moved.iloc[5]), expected[5])
        assert model.evaluate((moved, Y)).auc == pytest.approx(lk.fit_arrays(X, Y).evaluate().auc)
    assert_allclose(model.probability(frame.to_numpy()), expected)
    with pytest.raises(lk.DataError, match="no column"):
        model.probability(frame.rename(columns={labels[1]: "other"}))


@pytest.mark.parametrize("labels", LABELS[:4], ids=str)
def test_estimators_and_their_models_match_by_label(labels):
    frame = X.set_axis(labels, axis=1)
    fitted = pickle.loads(pickle.dumps(lk.LogisticRegression().fit(frame, Y)))
    expected, moved = fitted.predict_proba(frame)[:, 1], frame.iloc[:, ::-1]
    assert_allclose(fitted.to_model().probability(moved), expected)
    if "Intercept" not in labels:  # scikit-learn itself refuses text labels in another order
        assert_allclose(fitted.predict_proba(moved)[:, 1], expected)


def test_a_row_is_matched_by_name_for_a_model_of_one_column():
    model = lk.fit_arrays(X[["cholesterol"]], Y)
    assert_allclose(model.probability(X.iloc[0]), model.probability(X.cholesterol)[:1])


def test_names_of_awkward_columns():
    assert list(lk.fit_arrays(pd.DataFrame(X.to_numpy()), Y).coef.index[1:]) == ["x0", "x1", "x2"]
    names = lk.fit_arrays(X.set_axis(LABELS[0], axis=1), Y).coef.index
    assert list(names) == ["Intercept", "Intercept_", "a", "b"]
    repeated = pd.DataFrame(np.eye(4), columns=["a", "a", "a.1", "a"])
    assert column_labels(repeated) == ("a", "a.2", "a.1", "a.3")


def test_a_frame_is_matched_by_name_beside_an_offset():
    shift = X.age / 100
    model = lk.fit_arrays(X, Y, offset=shift)
    expected = model.probability(X.to_numpy(), offset=shift.to_numpy())
    assert_allclose(model.probability(X.iloc[:, ::-1], offset=shift), expected)


def test_a_misspelt_role_in_a_tuple_is_refused():
    with pytest.raises(lk.DataError, match="'weight' cannot go with"):
        lk.fit_arrays(X, Y).evaluate((X, Y, {"weight": ONES}))
