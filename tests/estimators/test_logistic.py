"""`LogisticRegression` against scikit-learn's optimum, optimality conditions and closed forms."""

import gc
import math
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning

import logitkit as lk
from logitkit import LogisticRegression

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TWO_BY_TWO = np.repeat([[1.0], [0.0]], 8, axis=0), np.repeat([1, 0, 1, 0], [6, 2, 2, 6])


def data(classes=2, n=400, columns=5):
    rng = np.random.default_rng(classes)
    X = rng.normal(size=(n, columns))
    scores = X[:, :3] @ rng.normal(size=(3, classes)) + rng.gumbel(size=(n, classes))
    return X + 2, scores.argmax(axis=1), rng.uniform(0, 2, n) * (rng.random(n) > 0.1)


def theirs(**parameters):
    return linear_model.LogisticRegression(solver="newton-cg", tol=1e-11, **parameters)


def assert_optimal(model, X, y, weight, C, l1_ratio, within):
    """The Karush-Kuhn-Tucker conditions of scikit-learn's objective."""
    residual = model.predict_proba(X) - (y[:, None] == model.classes_)
    residual = C * (weight[:, None] * residual)[:, -len(model.coef_) :]
    slope = (X.T @ residual).T + (1 - l1_ratio) * model.coef_
    gap = np.where(
        model.coef_ != 0, slope + l1_ratio * np.sign(model.coef_), (abs(slope) - l1_ratio).clip(0)
    )
    assert abs(gap).max() < within
    assert abs(residual.sum(axis=0)).max() < within or not model.fit_intercept


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"C": np.inf},
        {"C": 0.01, "fit_intercept": False},
        {"C": np.inf, "fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {1: 3.0}, "C": np.inf},
    ],
    ids=str,
)
@pytest.mark.usefixtures("scikit_learn_1_9")
def test_same_optimum_and_outputs_as_scikit_learn(classes, form, parameters):
    X, y, weight = data(classes)
    ours = LogisticRegression(**parameters).fit(form(X), y, weight)
    expected = theirs(**parameters).fit(X, y, weight)
    for name in ("coef_", "intercept_", "classes_"):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(expected, name), atol=1e-6, strict=True
        )
    assert (ours.n_iter_.shape, ours.n_iter_.dtype) == ((1,), np.int32)
    for name in ("decision_function", "predict_proba", "predict_log_proba", "predict"):
        np.testing.assert_allclose(
            getattr(ours, name)(form(X)), getattr(expected, name)(X), atol=1e-6, strict=True
        )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("parameters", "l1_ratio"),
    [({"penalty": "l1", "solver": "liblinear"}, 1), ({"l1_ratio": 1}, 1), ({"l1_ratio": 0.6}, 0.6)],
)
def test_lasso_and_elastic_net_are_optimal(classes, form, intercept, parameters, l1_ratio):
    X, y, weight = data(classes, columns=12)
    model = LogisticRegression(C=0.03, fit_intercept=intercept, **parameters)
    model.fit(form(X), y, weight)
    assert 0 < np.count_nonzero(model.coef_) < model.coef_.size
    assert_optimal(model, X, y, weight, 0.03, l1_ratio, 1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_one_hot_columns_keep_their_places(l1_ratio):
    rng = np.random.default_rng(0)
    X = np.eye(60)[rng.integers(60, size=10_000)]
    X[:, [7, 31]] = rng.normal(5, 1, (len(X), 2))
    y = rng.logistic(size=len(X)) < X @ rng.normal(0, 0.5, 60)
    model = LogisticRegression(l1_ratio=l1_ratio, tol=1e-8, warm_start=True).fit(X, y)
    assert_optimal(model, X, y, np.ones(len(y)), 1, l1_ratio, 1e-3)
    cold = model.n_iter_[0]
    assert model.fit(X, y).n_iter_[0] <= min(cold - 1, 2)


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
@pytest.mark.parametrize("C", [1, 1e4])
def test_converges_on_raw_columns(load, C):
    X, y = load(return_X_y=True)
    model = LogisticRegression(C=C).fit(X, y)
    assert model.converged_
    assert_optimal(model, X, y, np.ones(len(y)), C, 0, 1e-5 * C)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([7, -3]),
        np.array([True, False]),
        np.array([2.0, 1.0], np.float32),
        np.array([2**63 + 1, 2**63], np.uint64),
        np.array(["yes", "Yes"]),
        np.array(["b", "c", "a"]),
        np.array(["b", "a"], object),
        np.array([5, 10**12, -1], ">i8"),
        np.array([3.0, -1.0, 0.0]),
        pd.Series(["b", "a"], dtype="string"),
        pd.Series(pd.Categorical(["b", "a"], ["unused", "b", "a"])),
        pd.Series([4, 2, 3], dtype="Int64"),
        pd.Series([True, False], dtype="boolean"),
    ],
    ids=lambda labels: f"{labels.dtype}-{len(labels)}",
)
def test_labels_are_scikit_learns(labels):
    X, codes, _ = data(len(labels))
    y = labels.take(codes)
    ours, expected = LogisticRegression().fit(X, y), theirs().fit(X, y)
    np.testing.assert_array_equal(ours.classes_, expected.classes_)
    assert ours.classes_.dtype.kind == expected.classes_.dtype.kind
    np.testing.assert_array_equal(ours.predict(X), expected.predict(X))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 1, np.nan, 1], "NaN: row 3"),
        (["a", None, "b", "a"], "NaN: row 2"),
        ([0, np.inf, 0, np.inf], "infinity"),
        ([0.5, 1.5, 0.5, 1.5], "continuous"),
        ([1, 1, 1, 1], "only one class: 1"),
        ([0, 1, 0], "inconsistent numbers"),
        (np.array(["a", 1, "a", 1], object), "mixes"),
    ],
)
def test_unusable_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(np.eye(4), y)


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("parameters", [{}, {"C": np.inf}, {"l1_ratio": 1, "C": 1e-6}], ids=str)
@pytest.mark.parametrize(("classes", "n"), [(2, 400), (3, 400), (2, 100_000)])
def test_a_gap_in_X_is_refused_wherever_it_is(bad, form, parameters, classes, n):
    X, y, weight = data(classes, n)
    model = LogisticRegression(**parameters).fit(X[:400], y[:400])
    X[-2, 4], weight[-2] = bad, 0
    for call in (model.predict_proba, model.predict, lambda X: model.fit(X, y, weight)):
        with pytest.raises(lk.DataError, match=r"Input X contains (NaN|infinity)"):
            call(form(X))


def test_bad_weights_and_parameters_are_refused():
    X, y = TWO_BY_TWO
    with pytest.raises(lk.DataError, match="-1 in row 2"):
        LogisticRegression().fit(X, y, [1, -1] * 8)
    with pytest.raises(lk.OptionError, match="not in class_weight"):
        LogisticRegression(class_weight={"1": 2}).fit(X, y)
    LogisticRegression(max_iter=100).fit(X, y)
    with pytest.raises(ValueError, match="'max_iter' parameter"):
        LogisticRegression(max_iter=100.0).fit(X, y)  # equal to a value that has passed


def test_frames_go_by_their_names():
    X, y, _ = data()
    frame = pd.DataFrame(X, columns=list("abcde")).assign(d=X[:, 3] > 2, e=X[:, 4].astype(int))
    expected = LogisticRegression().fit(frame.to_numpy(float), y)
    for table in (frame, frame.convert_dtypes(), pl.from_pandas(frame)):
        model = LogisticRegression().fit(table, y)
        assert list(model.feature_names_in_) == list(model.to_model().coef.index[1:]) == [*"abcde"]
        assert model.predict_proba(table) == pytest.approx(expected.predict_proba(frame.values))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("edcba")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_float32_stays_float32():
    X, y, _ = data()
    single = X.astype(np.float32)
    model = LogisticRegression().fit(single, y)
    assert model.coef_.dtype == model.intercept_.dtype == model.predict_proba(single).dtype == "f4"
    assert model.predict_proba(X).dtype == "f8"
    assert model.coef_ == pytest.approx(theirs().fit(X, y).coef_, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_many_rows_are_scored_in_order_and_equal_rows_alike(classes):
    X, y, _ = data(classes, 333)
    model = LogisticRegression().fit(X, y)
    many = model.predict_proba(np.tile(X, (600, 1)))
    assert (many == np.tile(model.predict_proba(X), (600, 1))).all()


def test_predictions_follow_edited_and_sparse_coefficients():
    X, y, _ = data()
    model = LogisticRegression().fit(X, y)
    model.coef_[0, 1:], model.intercept_ = 0, 1000.0
    z = X[:, 0] * model.coef_[0, 0] + 1000
    assert model.sparsify().decision_function(X) == pytest.approx(z)
    assert model.densify().predict_log_proba(X)[:, 0] == pytest.approx(-z)


@pytest.mark.parametrize("parameters", [{}, {"C": np.inf}, {"l1_ratio": 0.5}], ids=str)
@pytest.mark.parametrize("classes", [2, 3])
def test_max_iter_warns_and_marks_and_warm_starts_go_on(parameters, classes):
    X, y, _ = data(classes)
    model = LogisticRegression(max_iter=1, warm_start=True, **parameters)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model.fit(X, y)
    assert not model.converged_ and model.n_iter_ == [1]
    assert "Not converged" in model.summary()
    with pytest.warns(ConvergenceWarning):
        for _ in range(10):
            model.fit(X, y)
    assert model.converged_
    assert model.coef_ == pytest.approx(LogisticRegression(**parameters).fit(X, y).coef_, abs=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("parameters", [{}, {"C": np.inf}, {"l1_ratio": 1}], ids=str)
@pytest.mark.parametrize("absent", [0, 1])
def test_a_class_without_weight_is_never_predicted(classes, parameters, absent):
    X, y, _ = data(classes)
    model = LogisticRegression(**parameters).fit(X, y, y != absent)
    assert model.predict_proba(X)[:, absent].max() < 1e-8


@pytest.mark.parametrize("unpenalised", [{"C": np.inf}, {"penalty": None}])
@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_inference_without_a_penalty(unpenalised, origin):
    X, y = TWO_BY_TWO
    model = LogisticRegression(**unpenalised).fit(X + origin, y)
    row = model.to_model().table().loc["x0"]
    assert [model.coef_[0, 0], row["se"]] == pytest.approx([math.log(9), math.sqrt(4 / 3)])
    assert "1.155" in model.summary()


def test_sample_weights_are_counts_but_class_weights_are_not():
    X, y = TWO_BY_TWO
    counted = LogisticRegression(C=np.inf).fit(X, y, 100).to_model()
    assert counted.table()["se"]["x0"] == pytest.approx(math.sqrt(4 / 3) / 10)
    weighted = LogisticRegression(C=np.inf, class_weight={0: 100, 1: 100}).fit(X, y).to_model()
    assert weighted.table()["se"]["x0"] == pytest.approx(math.sqrt(4 / 3), rel=0.08)


def test_a_dependent_column_gets_zero():
    X, y = TWO_BY_TWO
    with pytest.warns(lk.Notice, match="x1"):
        model = LogisticRegression(C=np.inf).fit(np.hstack([X, 1 - X]), y)
    assert model.coef_[0] == pytest.approx([math.log(9), 0])


@pytest.mark.parametrize("C", [1e9, 1e15, 1e42])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_huge_C_copes_with_dependent_and_separating_columns(C, l1_ratio):
    X, y = TWO_BY_TWO
    both = np.hstack([X, 1 - X])
    model = LogisticRegression(C=C, l1_ratio=l1_ratio)
    assert model.fit(both, y).predict_proba(both)[:, 1] == pytest.approx(0.25 + X[:, 0] / 2)
    assert abs(model.coef_).max() < 10
    assert model.fit(both, X[:, 0]).predict_proba(both)[:, 1] == pytest.approx(X[:, 0], abs=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_a_class_without_weight_leaves_the_others_as_they_were(l1_ratio):
    X, y, _ = data(4)
    ours = LogisticRegression(l1_ratio=l1_ratio).fit(X + 1000, y, y != 1)
    rest = LogisticRegression(l1_ratio=l1_ratio).fit(X[y != 1] + 1000, y[y != 1])
    assert ours.predict_proba(X + 1000)[:, [0, 2, 3]] == pytest.approx(rest.predict_proba(X + 1000))


def test_separation_is_named_and_shrunk():
    X, y = np.repeat([[1.0], [0.0]], [10, 40], axis=0), np.arange(50) >= 38
    with pytest.warns(lk.Notice, match="Separation.*x0"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.coef_[0, 0] == pytest.approx(-2.381353, abs=1e-6)
    with pytest.warns(lk.Notice, match="Separation"):
        assert LogisticRegression(C=np.inf).fit(*load_iris(return_X_y=True)).converged_


def test_too_wide_for_inference_still_fits():
    groups = np.repeat(np.arange(5200), 3)
    X, y = (
        sp.eye_array(5200, 5300, format="csr")[groups],
        np.arange(len(groups)) % 3 < 1 + groups % 2,
    )
    with pytest.warns(lk.Notice, match="at most 5,000"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.predict_proba(X)[:, 1] == pytest.approx((1 + groups % 2) / 3, abs=1e-3)
    assert "5,301 coefficients" in model.summary()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_a_penalised_model_has_the_fits_likelihood_and_no_errors(classes, l1_ratio, tmp_path):
    X, y, weight = data(classes, 30_000)
    fitted = LogisticRegression(C=0.01, l1_ratio=l1_ratio).fit(X, y, weight)
    fitted.to_model().save(tmp_path / "model.json")
    model, logs = lk.load(tmp_path / "model.json"), fitted.predict_log_proba(X)
    assert model.stats.loglik == pytest.approx(weight @ logs[np.arange(len(y)), y], rel=1e-7)
    assert np.log(model.probability(X)) == pytest.approx(logs[:, 1] if classes == 2 else logs)
    assert "no standard errors" in fitted.summary() and "C = 0.01" in fitted.summary()


@pytest.mark.parametrize("C", [1, np.inf])
def test_the_rows_are_neither_changed_nor_kept(C):
    arrays = data()
    for array in arrays:
        array.flags.writeable = False
    model = LogisticRegression(C=C, class_weight="balanced").fit(*arrays)
    references = [weakref.ref(array) for array in arrays]
    del arrays, array
    gc.collect()
    assert model.converged_ and not any(reference() is not None for reference in references)


def test_class_weights_on_too_few_rows_for_errors_still_fit():
    X, y = np.random.default_rng(0).normal(size=(12, 40)), np.arange(12) % 3 == 0
    model = LogisticRegression(C=np.inf, class_weight="balanced").fit(X, y)
    assert model.score(X, y) == 1
    assert "There is no inference" in model.summary()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 0), (2, 1), (3, 0.5)])
def test_a_penalised_model_knows_its_training_rows(classes, l1_ratio, dtype):
    X, y, _ = data(classes, n=30_000, columns=40)
    X = X.astype(dtype)
    fitted = LogisticRegression(C=0.002, l1_ratio=l1_ratio).fit(X, y)
    p, model = fitted.predict_proba(X), fitted.to_model()
    slopes = np.r_[[0] * (classes == 2), fitted.coef_[:, 0]]
    expected = np.mean(p[:, -1] * (slopes[-1] - p @ slopes))
    assert model.margins((X, y), variables="x0").estimate.iloc[-1] == pytest.approx(expected, 1e-4)
    with pytest.raises(lk.DataError, match="not the rows"):
        model.margins((X, np.roll(y, 1)))


def test_shrunk_terms_are_profiled_once_the_rows_are_given():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(lk.Notice, match="Separation"):
        fitted, plain = (
            LogisticRegression(C=np.inf).fit(X, y),
            lk.fit_arrays(X, y, multinomial=True),
        )
    np.testing.assert_allclose(fitted.to_model().table(data=(X, y)), plain.table(), 1e-6)
