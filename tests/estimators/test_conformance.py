"""The estimators as parts of scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn
from sklearn import linear_model
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from logitkit import LogisticRegression, LogisticRegressionCV

X, y = make_classification(300, 8, n_informative=3, n_redundant=0, shuffle=False, random_state=0)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(y))
EXACT = {"solver": "newton-cholesky", "tol": 1e-12}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), LogisticRegression(l1_ratio=0.5), LogisticRegressionCV(cv=3)],
    ids=repr,
)
def test_check_estimator(estimator):
    check_estimator(estimator)
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("ours", [LogisticRegression, LogisticRegressionCV])
@pytest.mark.usefixtures("scikit_learn_1_9")
def test_parameters_and_methods_are_scikit_learns(ours):
    theirs = getattr(linear_model, ours.__name__)
    assert ours().get_params() == theirs().get_params()
    assert {n for n in dir(theirs) if n[0] != "_" and callable(getattr(theirs, n))} <= {*dir(ours)}


def test_grid_search_over_a_pipeline_in_other_processes():
    grid = {"logisticregression__C": [0.001, 0.1, 10]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, scoring="neg_log_loss", n_jobs=n)
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for model, n in [(LogisticRegression(), 2), (linear_model.LogisticRegression(**EXACT), 1)]
    )
    assert ours == pytest.approx(theirs, rel=1e-7)


def test_calibration():
    ours, theirs = (
        CalibratedClassifierCV(model, cv=3).fit(X, y, sample_weight=WEIGHTS).predict_proba(X)
        for model in (LogisticRegression(), linear_model.LogisticRegression(**EXACT))
    )
    assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("lasso", [{"l1_ratio": 1}, {"penalty": "l1"}])
@pytest.mark.usefixtures("scikit_learn_1_9")
def test_selection_keeps_the_columns_that_the_lasso_does(lasso):
    selector = SelectFromModel(LogisticRegression(C=0.1, **lasso)).fit(X, y)
    kept = selector.estimator_.coef_[0] != 0
    assert 0 < kept.sum() < 8
    assert (selector.get_support() == kept).all()


def test_routing_takes_weights_through_a_pipeline():
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = LogisticRegression().set_fit_request(sample_weight=True)
        make_pipeline(scaler, model).fit(X, y, sample_weight=WEIGHTS)
    direct = LogisticRegression().fit(scaler.transform(X), y, WEIGHTS)
    assert model.coef_ == pytest.approx(direct.coef_)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("weighted_score", [True, False])
@pytest.mark.usefixtures("scikit_learn_1_9")
def test_routing_takes_groups_to_the_splitter_and_weights_to_the_scorer(weighted_score):
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_brier_score").set_score_request(sample_weight=weighted_score)
        ours, theirs = (
            kind(Cs=3, cv=GroupKFold(3), scoring=scorer, **EXACT).fit(
                X, y, sample_weight=WEIGHTS, groups=np.arange(len(y)) % 7
            )
            for kind in (LogisticRegressionCV, linear_model.LogisticRegressionCV)
        )
        assert ours.scores_[1] == pytest.approx(theirs.scores_[1], rel=1e-6)
        weights = {"sample_weight": WEIGHTS} if weighted_score else {}
        assert ours.score(X, y, **weights) == pytest.approx(theirs.score(X, y, **weights))


@pytest.mark.parametrize(
    "estimator",
    [LogisticRegression(), LogisticRegression(C=np.inf), LogisticRegressionCV(Cs=2, cv=2)],
    ids=repr,
)
def test_pickles_hold_the_summary_and_no_rows(estimator):
    small = pickle.dumps(clone(estimator).fit(X, y, WEIGHTS))
    fitted = clone(estimator).fit(np.tile(X, (20, 1)), np.tile(y, 20), np.tile(WEIGHTS, 20))
    large = pickle.dumps(fitted)
    assert len(large) < len(small) + 100
    assert pickle.loads(large).summary() == fitted.summary()
    assert (pickle.loads(large).predict_proba(X) == fitted.predict_proba(X)).all()
    assert not hasattr(clone(fitted), "coef_")


@pytest.mark.usefixtures("scikit_learn_1_9")
def test_callbacks_see_the_fit():
    callback = pytest.importorskip("sklearn.callback")
    monitor = callback.ScoringMonitor(scoring="accuracy")
    model = LogisticRegression().set_callbacks(monitor).fit(X, y)
    assert [row["accuracy"] for row in monitor.get_logs().data] == [model.score(X, y)]
