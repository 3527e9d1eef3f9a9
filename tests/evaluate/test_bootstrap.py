"""Optimism against R's, and against refitting each resample by hand."""

import numpy as np
import pandas as pd
import pytest
from cases import DESIGNS, design_rows, designs
from sklearn.model_selection import PredefinedSplit

import logitkit as lk
from logitkit.data.block import Block
from logitkit.data.source import MemorySource
from logitkit.fitting import resamples
from logitkit.fitting.folds import make_folds
from logitkit.fitting.refit import units

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
HEART = lk.example("heart").assign(site=lambda table: (np.arange(len(table)) % 25).astype(str))
HEART["rare"] = np.where(HEART.index.isin([0, 1]), "z", np.where(HEART.index % 2, "a", "b"))
HEART["grade"] = np.digitize(HEART.max_heart_rate, [135, 160])


@pytest.mark.parametrize("name", designs("validation"))
def test_against_rms(name):
    case, count = DESIGNS[name], 400
    scores = lk.fit(case["formula_python"], design_rows(name)).evaluate(bootstrap=count)
    for key, attribute in {"c": "auc", "slope": "calibration_slope", "brier": "brier"}.items():
        expected, found = case["bootstrap"][key], scores.optimism.loc[attribute]
        allowed = 4 * np.sqrt(1 + 2000 / count) * expected["mc_error"]
        assert found.apparent == pytest.approx(expected["apparent"], abs=1e-6)
        assert getattr(scores, attribute) == pytest.approx(expected["corrected"], abs=allowed)
        assert found.mc_error == pytest.approx(
            expected["mc_error"] * (2000 / count) ** 0.5, rel=0.2
        )
    assert np.mean(scores.auc_ci) == pytest.approx(scores.auc) and "AUC *" in str(scores)


def draws(model, count):
    blocks = units(model.training().rows)
    resample = resamples.resampler(blocks, 0, frequencies=True)
    return [np.concatenate(blocks.map(resample(number))) for number in range(count)]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("disease ~ age + chest_pain", {}),
        ("disease ~ age + rare", {}),  # most resamples are separated, or lack a level
        ("disease ~ bs(age, df=5) + sex", {}),
        ("disease ~ age + sex", {"cluster": "site"}),
        ("disease ~ age + chest_pain", {"firth": True}),
        ("disease ~ age + chest_pain", {"alpha": 0.05, "l1_ratio": 0.5}),
        ("grade ~ age + sex", {"ordinal": True}),
        ("grade ~ age + sex", {"multinomial": True}),
    ],
    ids=str,
)
def test_every_step_is_refitted(formula, options):
    model, gaps = lk.fit(formula, HEART, **options), []
    for times in draws(model, 6):
        resample = HEART.loc[HEART.index.repeat(times.astype(int))]
        refit = lk.fit(formula, resample, **options)
        own, whole = refit.evaluate(), refit.evaluate(HEART, unseen="average")
        names = ("auc", "calibration_intercept", "calibration_slope", "log_loss", "brier")
        gaps.append([getattr(own, name) - getattr(whole, name) for name in names])
        if "cluster" in options:
            assert (pd.Series(times).groupby(HEART.site).nunique() == 1).all()
    found = model.evaluate(bootstrap=6).optimism.optimism
    assert found.to_numpy() == pytest.approx(np.mean(gaps, axis=0), abs=1e-5)


def test_the_penalty_is_chosen_again_with_a_rows_draws_in_one_fold():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(80, 12)), rng.random(80) < 0.5
    model, gaps = lk.fit_arrays(X, y, alpha="cv", cv=3), []
    blocks = model.training().rows.blocks
    for number, times in enumerate(draws(model, 2)):
        folds = PredefinedSplit(*blocks.map(make_folds(blocks, 2, 3, seed=number + 1).of))
        refit = lk.fit_arrays(X, y, weights=times, alpha="cv", cv=folds)
        assert refit.result.penalty.alpha != model.result.penalty.alpha
        gaps.append(refit.evaluate().log_loss - refit.evaluate((X, y)).log_loss)
    found = model.evaluate(bootstrap=2).optimism.optimism.log_loss
    assert found == pytest.approx(np.mean(gaps), abs=1e-6)


def test_a_frequency_weight_is_drawn_as_that_many_rows():
    cells = HEART.groupby(["disease", "sex", "chest_pain"]).size().rename("n").reset_index()
    formula = "disease ~ sex + chest_pain"
    counted = lk.fit(formula, cells, weights="n").evaluate(bootstrap=150).optimism
    listed = lk.fit(formula, HEART).evaluate(bootstrap=150).optimism
    assert (abs(counted.corrected - listed.corrected) < 5 * listed.mc_error).all()
    assert counted.mc_error.to_numpy() == pytest.approx(listed.mc_error, rel=0.3)


def test_units_are_drawn_within_strata():
    block = Block(np.empty((9, 0)), 1, cluster=np.array([0, 0, 1, 2, 3, 4, 4, 5, 5]))
    block.stratum = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2])
    resample = resamples.resampler(MemorySource([block]), 0, frequencies=False)
    shares = np.array([resample(number)(block) for number in range(400)])[:, [0, 2, 3, 4, 5, 7]]
    assert (np.add.reduceat(shares, [0, 2, 5], axis=1) == [2, 3, 1]).all()
    assert shares.var(axis=0) == pytest.approx([1, 1, 1, 1, 1, 0], abs=0.15)


def test_a_survey_of_two_units_a_stratum_is_refitted_with_one():
    table = HEART.assign(stratum=HEART.index % 12, unit=HEART.index // 12 % 2, w=2.5)
    design = {"strata": "stratum", "cluster": "unit", "sampling_weights": "w"}
    # The same model, whose columns are learnt again in the second and not in the first.
    fixed, learnt = (
        lk.fit(f"disease ~ {age}", table, **design).evaluate(bootstrap=4)
        for age in ("age", "scale(age)")
    )
    assert learnt.bootstrap.resamples == 4
    assert learnt.log_loss == pytest.approx(fixed.log_loss, abs=1e-6)


def test_rows_too_many_to_list_get_poisson_counts(monkeypatch):
    monkeypatch.setattr(resamples, "MOST_LISTED", 100)
    counts = np.array(draws(lk.fit("disease ~ age", HEART), 50))
    assert (counts.mean(), counts.var()) == pytest.approx((1, 1), abs=0.05)
    assert counts.std(axis=0).min() > 0


def test_the_seed_decides_and_a_loaded_model_takes_its_rows(tmp_path):
    model = lk.fit("disease ~ age + sex", HEART)
    model.save(tmp_path / "model.json")
    loaded, first = lk.load(tmp_path / "model.json"), model.evaluate(bootstrap=5)
    assert loaded.evaluate(HEART, bootstrap=5).auc == pytest.approx(first.auc, rel=1e-9)
    assert model.evaluate(bootstrap=5, seed=1).auc != first.auc
    with pytest.raises(lk.DataError, match="not the rows"):
        model.evaluate(HEART[10:], bootstrap=5)
    for options in ({"bootstrap": True}, {"bootstrap": 2.5}, {"bootstrap": 5, "cv": 3}):
        with pytest.raises(lk.OptionError, match="bootstrap"):
            model.evaluate(**options)


def test_separation_and_lost_classes():
    x = np.random.default_rng(0).normal(size=(40, 2))
    scores = lk.fit_arrays(x, x[:, 0] > 0).evaluate(bootstrap=10)
    assert scores.optimism.apparent.auc == 1 and 0.9 < scores.auc <= 1
    two_events = lk.fit_arrays(x, np.arange(40) < 2)
    with pytest.warns(lk.Notice, match="of the 40 resamples could not be fitted"):
        assert two_events.evaluate(bootstrap=40).bootstrap.resamples < 40
