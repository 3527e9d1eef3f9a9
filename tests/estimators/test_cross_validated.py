"""`LogisticRegressionCV` against scikit-learn's, and against plain fits of each fold."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import linear_model
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold

import logitkit as lk
from logitkit import LogisticRegression, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("error", "ignore::FutureWarning")


def data(classes=2, n=200):
    X, y = make_classification(
        n, 5, n_informative=3, n_redundant=0, n_classes=classes, flip_y=0.2, random_state=1
    )
    return X, np.array(list("abc"))[y], np.random.default_rng(0).uniform(0.5, 2, n)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        ours, theirs = np.array(list(ours.values())), np.array(list(theirs.values()))
    assert type(ours) is type(theirs)
    if np.asarray(theirs).dtype == object:
        assert ours.tolist() == theirs.tolist()
    else:
        np.testing.assert_allclose(ours, theirs, atol=2e-5, strict=True)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize(
    "parameters",
    [
        {"scoring": "neg_log_loss"},
        {"scoring": "roc_auc_ovr", "refit": False, "class_weight": "balanced"},
        {"scoring": None, "fit_intercept": False, "l1_ratios": (0.0,)},
        {"scoring": "neg_log_loss", "l1_ratios": np.array([0.9, 0.2]), "solver": "saga"},
    ],
    ids=str,
)
@pytest.mark.usefixtures("scikit_learn_1_9")
def test_attributes_are_scikit_learns(classes, legacy, parameters):
    X, y, weight = data(classes)
    given = {"Cs": [1.0, 0.1, 10.0], "cv": 4, "use_legacy_attributes": legacy} | parameters
    ours = LogisticRegressionCV(**given).fit(X, y, weight)
    exact = {"solver": "newton-cg", "tol": 1e-9, "max_iter": 10_000, "random_state": 0}
    theirs = linear_model.LogisticRegressionCV(**exact | given).fit(X, y, weight)
    names = "coef_ intercept_ C_ Cs_ l1_ratio_ l1_ratios_ scores_ coefs_paths_"
    for name in names.split():
        assert_same(getattr(ours, name), getattr(theirs, name))
    assert (ours.n_iter_.shape, ours.n_iter_.dtype) == (theirs.n_iter_.shape, np.int32)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)
    loss = log_loss(y, ours.predict_proba(X), sample_weight=weight, normalize=False)
    assert "class_weight" in given or ours.to_model().stats.loglik == pytest.approx(-loss)


def test_the_default_score_does_not_choose_the_null_model():
    X = np.tile([[1.0], [0.0]], (100, 1))
    y = np.where(X[:, 0], np.arange(200) % 10 == 0, np.arange(200) % 40 == 1)
    model = LogisticRegressionCV().fit(X, y)
    assert model.predict_proba([[1], [0]])[:, 1] == pytest.approx([0.2, 0.05], abs=0.01)
    assert model.score(X, y) == 0.875


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.csr_matrix, da.from_array])
@pytest.mark.parametrize("by_outcome_first", [False, True])
def test_sorted_rows_do_not_choose_the_null_model(form, by_outcome_first):
    X, y = np.repeat([[1.0], [0.0]], 100, axis=0), np.isin(np.arange(200), np.r_[:20, 100:105])
    order = np.argsort(y, kind="stable") if by_outcome_first else np.arange(200)
    model = LogisticRegressionCV(Cs=[0.01, 3]).fit(form(X[order]), y[order])
    assert model.predict_proba([[1], [0]])[:, 1] == pytest.approx([0.2, 0.05], abs=0.01)


def test_only_the_default_folds_of_sorted_rows_are_shuffled():
    def scores(X, y, cv):
        return LogisticRegressionCV(Cs=3, cv=cv).fit(X, y).scores_["b"].tolist()

    X, y, _ = data(n=3000)
    X = np.column_stack([X, np.ones(len(X)), np.arange(len(X)) < 2])
    assert scores(X, y, None) == scores(X, y, StratifiedKFold(5))
    order = X[:, 1].argsort()
    X, y = X[order], y[order]
    X[-100:, 1] = np.median(X[:, 1])  # as gaps that were sorted last, and then filled
    assert scores(X, y, None) == scores(X, y, StratifiedKFold(5, shuffle=True, random_state=0))
    with pytest.warns(lk.Notice, match="sorted by a column"):
        assert scores(X, y, 5) == scores(X, y, StratifiedKFold(5))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_each_fold_is_a_fit_of_its_own_rows(form):
    X, y, weight = data(n=120_000)  # several parts
    rng = np.random.default_rng(0)
    train, test = rng.integers(len(y), size=len(y)), rng.random(len(y)) < 0.2
    model = LogisticRegressionCV(Cs=[1e-4, np.inf], cv=[(train, test)], tol=1e-8)
    model.fit(form(X), y, weight)
    for C, coef, score in zip(
        model.Cs_, *model.coefs_paths_["b"], *model.scores_["b"], strict=True
    ):
        alone = LogisticRegression(C=C, tol=1e-8).fit(X[train], y[train], weight[train])
        assert coef == pytest.approx([*alone.coef_[0], *alone.intercept_], abs=1e-6)
        loss = log_loss(y[test], alone.predict_proba(X[test]), sample_weight=weight[test])
        assert score == pytest.approx(-loss)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scoring", ["warn", "neg_brier_score"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.usefixtures("scikit_learn_1_9")
def test_folds_may_lack_a_class(classes, scoring, l1_ratio):
    X, y, _ = data(classes)
    folds = [(y != label, y == label) for label in "ab"]
    model = LogisticRegressionCV(Cs=3, cv=folds, scoring=scoring, l1_ratios=[l1_ratio]).fit(X, y)
    assert np.isfinite(model.scores_["b"]).all() and model.converged_


def test_reaching_max_iter_warns_once():
    with pytest.warns(ConvergenceWarning) as caught:
        LogisticRegressionCV(max_iter=1).fit(*data())
    assert len(caught) == 1


@pytest.mark.parametrize(
    "bad",
    [{"Cs": [1, 0]}, {"Cs": []}, {"l1_ratios": [2]}, {"penalty": "elasticnet"}, {"cv": []}],
    ids=str,
)
def test_bad_grids_are_refused(bad):
    with pytest.raises(lk.OptionError):
        LogisticRegressionCV(**bad).fit(*data())
