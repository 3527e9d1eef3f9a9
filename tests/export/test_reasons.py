"""Contributions and scorecards, against sums worked out from the coefficients."""

import pickle

import numpy as np
import pandas as pd
import pytest
from formula.test_every_row import EVERYTHING, LATER, ROWS
from numpy.testing import assert_allclose
from scipy.special import logit

import logitkit as lk
from logitkit.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

HEART = lk.example("heart").dropna()


def loaded(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"weights": "max_heart_rate"}])
def test_each_term_is_centred_on_its_training_mean(options):
    model = lk.fit("disease ~ age + I(age**2) + log(cholesterol) + sex", HEART, **options)
    _, age, squared, cholesterol, male = model.coef
    terms = pd.DataFrame(
        {
            "age": age * HEART.age + squared * HEART.age**2,
            "cholesterol": cholesterol * np.log(HEART.cholesterol),
            "sex": male * (HEART.sex == "male"),
        }
    )
    means = np.average(terms, 0, HEART.get(options.get("weights")))
    expected = (terms - means).assign(base=model.coef["Intercept"] + means.sum())
    for twin in model, loaded(model):
        pd.testing.assert_frame_equal(twin.contributions(HEART), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01, "offset": "whole / w"}])
def test_a_row_sums_to_its_log_odds(options):
    model = lk.fit(f"{EVERYTHING} + I(x / w):z:h", ROWS, incomplete="indicator", **options)
    rows = LATER.assign(x=LATER.x.where(LATER.index != 5, -1))
    parts = model.contributions(rows)
    assert_allclose(parts.sum(axis=1, skipna=False), logit(model.probability(rows)), 0, 1e-10)
    assert parts.loc[5].isna().all() and parts.base.nunique() == 1
    pd.testing.assert_frame_equal(loaded(model).contributions(rows), parts, rtol=0, atol=1e-10)
    assert_allclose(model.contributions(rows.iloc[1].to_dict()), parts[1:2], 0, 1e-10)


def test_an_interaction_is_shared_whatever_the_reference_and_origin():
    def parts(formula, rows=HEART):
        return lk.fit(formula, rows).contributions(rows)

    found = parts("disease ~ age * chest_pain")
    other = "disease ~ age * C(chest_pain, contr.treatment('typical'))"
    assert_allclose(parts(other, HEART.assign(age=HEART.age - 500)), found, 0, 1e-6)
    assert_allclose(found[["age", "chest_pain"]].mean(), 0, atol=1e-10)


def test_arrays_ordinal_and_matched_models():
    X = HEART[["age", "cholesterol"]].rename(columns={"age": "base"})
    model = lk.fit_arrays(X, HEART.disease)
    parts = model.contributions(X.to_numpy())
    assert list(parts) == ["base_", "cholesterol", "base"]
    assert_allclose(parts.iloc[:, :2], (X - X.mean()) * model.coef.to_numpy()[1:], 0, 1e-10)
    ordinal = lk.fit("vessels ~ age + sex", HEART, ordinal=True)
    above_lowest = -logit(ordinal.probability(HEART)[:, 0])
    assert_allclose(ordinal.contributions(HEART).sum(axis=1), above_lowest, 0, 1e-10)
    matched = lk.fit("disease ~ cholesterol", HEART, matched="age")
    total = matched.contributions(HEART).sum(axis=1)
    assert_allclose(total, HEART.cholesterol * matched.coef.iloc[0], 0, 1e-10)
    with pytest.raises(lk.OptionError, match="not available for multinomial"):
        lk.fit("thal ~ age", HEART, multinomial=True).contributions(HEART)


def test_a_recalibrated_model_is_against_the_rows_that_recalibrated_it():
    model = lk.fit("disease ~ log(age) + sex", HEART[:150]).recalibrate(HEART[150:])
    parts = loaded(model).contributions(HEART[150:])
    assert_allclose(parts[["age", "sex"]].mean(), 0, atol=1e-10)
    assert_allclose(parts.sum(axis=1), logit(model.probability(HEART[150:])), 0, 1e-10)


def test_a_penalised_model_keeps_no_sum_of_one_row():
    rows = HEART.assign(own=np.where(np.arange(len(HEART)), 0, 61.37))
    digest = loaded(lk.fit("disease ~ age + own", rows, alpha=0.1)).result.digest
    assert np.isnan(digest).all(axis=0).tolist() == [False, False, True]


def test_reasons_on_the_command_line(tmp_path):
    model_path, data, out = (str(tmp_path / name) for name in ("m.json", "in.csv", "out.csv"))
    model, rows = lk.fit("disease ~ age + sex + thal", HEART), lk.example("heart")
    model.save(model_path)
    rows.to_csv(data, index=False)
    assert main(["predict", model_path, data, "--reasons", "4", "--out", out]) == 0
    found = pd.read_csv(out)[[f"reason_{k}" for k in (1, 2, 3, 4)]]
    for (_, parts), (_, reasons) in zip(
        model.contributions(rows).drop(columns="base").iterrows(), found.iterrows(), strict=True
    ):
        assert reasons.dropna().tolist() == list(parts[parts > 0].sort_values()[::-1].index)
    assert main(["predict", model_path, data, "--reasons", "0"]) != 0
    assert main(["python", model_path, "--out", str(tmp_path / "risk.py")]) == 0
    assert (tmp_path / "risk.py").read_text("utf-8") == model.to_python()


def test_a_scorecard_adds_up_to_the_score():
    formula = "y ~ cut(x, [3, 6]) + z + g + C(job, min_count=30)"
    model = loaded(lk.fit(formula, ROWS, incomplete="indicator"))
    card = model.scorecard(points=500, odds=20, double=40)
    points = card.set_index(["variable", "level"]).points
    ranges = card.level[card.variable == "x"].tolist()

    def score(row):
        total = points["base", ""]
        total += points["x", "(missing)" if np.isnan(row.x) else ranges[(row.x > 3) + (row.x > 6)]]
        if np.isnan(row.z):
            total += points["z", "(missing)"]
        else:
            total += points["z", "per unit"] * row.z
        for name in "g", "job":
            level = "(missing)" if pd.isna(row[name]) else row[name]
            total += points.get((name, level), points[name, "(other)"])
        return total

    odds_against = 1 / model.probability(LATER) - 1
    assert_allclose(LATER.apply(score, axis=1), 500 + 40 * np.log2(odds_against / 20), 1e-10)


def test_what_a_scorecard_refuses():
    with pytest.raises(lk.OptionError, match="is a curve"):
        lk.fit("disease ~ ns(age, 3)", HEART).scorecard()
    with pytest.raises(lk.OptionError, match="not available for ordinal"):
        lk.fit("vessels ~ age", HEART, ordinal=True).scorecard()
    with pytest.raises(lk.OptionError, match="odds must be a positive number"):
        lk.fit("disease ~ age", HEART).scorecard(odds=0)
