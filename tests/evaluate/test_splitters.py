"""`cv=` with a splitter, against fitting each split by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn import model_selection as ms

import logitkit as lk
from logitkit.fitting import tuning
from logitkit.fitting.options import Options
from logitkit.fitting.penalty_terms import Scheme
from logitkit.fitting.splits import folds_for
from logitkit.fitting.splitter import Splitter

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
FORMULA = "disease ~ age + max_heart_rate + sex"
HEART = lk.example("heart").assign(site=lambda table: np.arange(len(table)) // 20)
HEART["age"] = HEART.age.mask((HEART.index % 7 == 0) | (HEART.index > 290))


def by_hand(splits, **options):
    """The mean held-out log loss, and the number of rows that it is over."""
    y, p = [], []
    for train, test in splits:
        later = HEART.iloc[test].dropna(subset="age")
        y += list(later.disease == "yes")
        p += list(lk.fit(FORMULA, HEART.iloc[train], **options).probability(later))
    return metrics.log_loss(y, p), len(y)


@pytest.mark.parametrize(
    "splitter",
    [
        ms.TimeSeriesSplit(4, gap=10),
        ms.KFold(3, shuffle=True, random_state=0),
        ms.ShuffleSplit(3, test_size=0.4, random_state=0),
        ms.PredefinedSplit(np.where(HEART.index < 200, -1, 0)),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_positions_are_the_tables_whatever_is_dropped(splitter):
    expected = by_hand(splitter.split(HEART))
    scores = lk.fit(FORMULA, HEART, cv=splitter).cv_scores
    assert (scores.log_loss, scores.nobs) == pytest.approx(expected, rel=1e-7)
    assert type(splitter).__name__ in scores.headline()
    X = HEART[["age", "max_heart_rate"]].assign(sex=HEART.sex == "male").to_numpy(float)
    of_arrays = lk.fit_arrays(X, HEART.disease).evaluate(cv=splitter.split(X))
    assert of_arrays.log_loss == pytest.approx(expected[0], rel=1e-7)


def test_a_penalty_is_tuned_on_later_rows_and_saved_as_plain_data(tmp_path):
    model = lk.fit(FORMULA, HEART, alpha="cv", cv=ms.TimeSeriesSplit(3))
    penalty = model.result.penalty
    loss, _ = by_hand(ms.TimeSeriesSplit(3).split(HEART), alpha=penalty.alpha)
    assert penalty.cv_mean.min() == pytest.approx(loss, rel=1e-4)
    named = lk.fit(FORMULA, HEART, alpha="cv", cv="time:3")
    assert named.result.penalty.alpha == penalty.alpha
    assert b"sklearn" not in pickle.dumps(model)

    nested = named.evaluate(cv="time:2")
    expected, _ = by_hand(ms.TimeSeriesSplit(2).split(HEART), alpha="cv", cv="time:3")
    assert nested.log_loss == pytest.approx(expected, rel=1e-4)
    named.save(tmp_path / "named.json")
    again = lk.load(tmp_path / "named.json").evaluate(HEART, cv="time:2")
    assert again.log_loss == pytest.approx(nested.log_loss)
    model.save(tmp_path / "model.json")
    with pytest.raises(lk.OptionError, match="TimeSeriesSplit, which a saved model does not keep"):
        lk.load(tmp_path / "model.json").evaluate(HEART, cv=2)


def test_clusters_are_the_splitters_groups():
    model = lk.fit(FORMULA, HEART, cluster="site")
    scores = model.evaluate(cv=ms.LeaveOneGroupOut())
    splits = ms.LeaveOneGroupOut().split(HEART[:300], groups=HEART.site[:300])
    assert scores.log_loss == pytest.approx(by_hand(splits)[0], rel=1e-7)
    assert "both sides" not in str(scores.notes)
    assert "both sides" in str(model.evaluate(cv=ms.StratifiedKFold(3)).notes)
    with pytest.raises(lk.OptionError, match="groups come from cluster="):
        lk.fit(FORMULA, HEART, cv=ms.GroupKFold(3))


@pytest.mark.parametrize("roles", [{}, {"cluster": "site"}, {"sampling_weights": "max_heart_rate"}])
def test_scoring_rows_again_does_not_narrow_the_intervals(roles):
    model, splits = lk.fit(FORMULA, HEART, **roles), list(ms.KFold(3).split(HEART))
    once, twice = model.evaluate(cv=splits), model.evaluate(cv=splits * 2)
    assert (twice.rows_used, twice.nobs) == (once.rows_used, 2 * once.nobs)
    assert twice.auc_se == pytest.approx(once.auc_se, rel=0.01)
    assert twice.calibration_slope_ci == pytest.approx(once.calibration_slope_ci, rel=0.01)
    assert twice.hosmer_lemeshow.chi2 == pytest.approx(once.hosmer_lemeshow.chi2, rel=0.01)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        ("weekly", "cv must be"),
        ("time:400", "need more than 400 rows"),
        (ms.KFold(400), "KFold cannot split"),
        ([(range(100), range(100, 304))], "lists row 303"),
        ([(range(100), range(99, 200))], "rows that it has fitted"),
        ([([0.5], [1.5])], "row numbers"),
        ([(range(100), [294, 295])], "No split"),
    ],
)
def test_bad_splits_are_refused(cv, message):
    with pytest.raises(lk.OptionError, match=message):
        lk.fit(FORMULA, HEART, cv=cv)


@pytest.mark.parametrize("cv", [3, Splitter("time:2")], ids=str)
def test_folds_for_a_penalty_keep_matched_sets_whole(cv):
    model = lk.fit(FORMULA, HEART.assign(pair=HEART.index // 7), matched="pair")
    design, options = model.training().objective.design, Options(alpha="cv", cv=cv)
    (block,), folds = design.source, folds_for(design.source, 2, options, len(HEART))
    for fold in range(folds.count):
        for shares in (folds.held_out(block, fold), folds.fitted_on(block, fold)):
            assert (pd.Series(shares).groupby(block.group).nunique() == 1).all() and shares.any()
    scheme = Scheme.of(model.encoding, model.family, options)
    curve = tuning.cross_validate(scheme, scheme.objective(design), len(HEART))
    assert curve.mean.min() < 0.9 * curve.mean[0]
