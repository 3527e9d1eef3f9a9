"""Cross-validation against refitting by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import logitkit as lk
from logitkit.evaluate.folds import make_folds

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
HEART = lk.example("heart")
Y = (HEART.disease == "yes").to_numpy()


def by_hand(model, k, predict):
    blocks = model.rows().blocks
    fold, p = np.concatenate(blocks.map(make_folds(blocks, 2, k).of)), np.empty(len(Y))
    for i in range(k):
        p[fold == i] = predict(fold != i, fold == i)
    return metrics.log_loss(Y, p), metrics.roc_auc_score(Y, p)


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 0.05, "l1_ratio": 0.5}, {"firth": True}, {"cluster": "age"}], ids=str
)
def test_knots_and_levels_are_learnt_in_each_fold(options):
    formula = "disease ~ cr(max_heart_rate, df=4) + chest_pain + resting_ecg"
    model = lk.fit(formula, HEART, cv=4, **options)

    def predict(train, test):
        return lk.fit(formula, HEART[train], **options).probability(HEART[test], unseen="average")

    scores = model.cv_scores
    assert (scores.log_loss, scores.auc) == pytest.approx(by_hand(model, 4, predict), rel=1e-6)
    assert scores.log_loss > model.evaluate().log_loss
    assert "4-fold" in model.summary()


def test_arrays():
    X = HEART[["age", "max_heart_rate"]].to_numpy(float)
    model = lk.fit_arrays(X, Y)
    expected = by_hand(model, 5, lambda a, b: lk.fit_arrays(X[a], Y[a]).probability(X[b]))
    scores = model.evaluate(cv=5)
    assert (scores.log_loss, scores.auc) == pytest.approx(expected)


def test_counted_rows_are_shared_among_the_folds():
    table = pd.DataFrame({"x": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": [60, 20, 20, 60]})
    arrays = lk.fit_arrays(table.x, table.y, weights=table.n, cv=4)
    for model in lk.fit("y ~ x", table, weights="n", cv=4), arrays:
        assert (model.cv_scores.nobs, model.cv_scores.rows_used) == (160, 4)
        assert model.cv_scores.log_loss == pytest.approx(model.evaluate().log_loss)


def test_clusters_stay_whole():
    """Each patient's rows are copies, so a split patient would be predicted perfectly."""
    rng = np.random.default_rng(0)
    patients = pd.DataFrame({"id": [f"p{i}" for i in range(60)], "y": rng.integers(0, 2, 60)})
    table = patients.loc[patients.index.repeat(6)].assign(who=lambda t: t.id)
    assert lk.fit("y ~ who", table, alpha=0.01, cv=3).cv_scores.auc > 0.95
    assert lk.fit("y ~ who", table, alpha=0.01, cv=3, cluster="id").cv_scores.auc < 0.6


def test_the_penalty_is_chosen_anew_in_each_fold():
    formula, options = "disease ~ age + sex + chest_pain", {"alpha": "cv", "cv": 3}
    model = lk.fit(formula, HEART, **options)
    expected = by_hand(
        model, 3, lambda a, b: lk.fit(formula, HEART[a], **options).probability(HEART[b])
    )
    assert model.evaluate(cv=3).log_loss == pytest.approx(expected[0], rel=1e-6)


def test_scores_are_saved(tmp_path):
    model = lk.fit("disease ~ age", HEART, cv=3, costs=(1, 2))
    model.save(tmp_path / "model.json")
    assert lk.load(tmp_path / "model.json").cv_scores.to_json() == model.cv_scores.to_json()


def test_a_class_of_one_row_is_refused_by_name():
    table = {"x": np.arange(12.0), "y": ["a", "b"] * 5 + ["c", "a"]}
    with pytest.raises(lk.OutcomeError, match=r"without fold.*'c'"):
        lk.fit("y ~ x", table, multinomial=True, cv=3)
