"""One rule for labels, and a table's conventions, in training and in every scorer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.formula.labels import Folding, label_key
from logitkit.formula.levels import Lookup
from logitkit.tables.columns import Numbers

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

HEART = lk.example("heart").dropna().reset_index(drop=True)
KEEP = lk.Reading(case="keep")


def respelt(labels):
    """The same labels, a tenth each in capitals, with a full stop, and at full width."""
    labels, place = labels.astype(str), labels.index % 10
    wide = labels.str.translate({code: code + 0xFEE0 for code in range(33, 127)})
    swapped = labels.str.swapcase()
    return labels.mask(place == 0, swapped).mask(place == 1, labels + ".").mask(place == 2, wide)


def reloaded(model, tmp_path):
    model.save(tmp_path / "model.json")
    return lk.load(tmp_path / "model.json")


def one_by_one(model, rows):
    return np.concatenate([model.probability(row) for row in rows.to_dict("records")])


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("male", "MALE", True),
        ("Straße", "STRASSE", True),
        ("ｶﾞｽ", "ガス", True),
        (">50K", ">50K.", True),
        ("AA", "Aa", False),
        ("AaBb", "AABB", False),
        ("m²", "m2", False),
        ("1.5", "15", False),
    ],
)
def test_the_key(one, other, same):
    assert (label_key(one, Folding.WORDS) == label_key(other, Folding.WORDS)) == same


@pytest.mark.parametrize("sexes", [("female", "male"), ("F", "M"), ("no", "yes")])
@pytest.mark.parametrize("right", ["age * sex", "age + I(sex == {!r})", "C(sex, Treatment({!r}))"])
def test_mixed_spellings_give_the_clean_tables_model(sexes, right, tmp_path):
    formula = "ill ~ " + right.format(sexes[1])
    clean = HEART.assign(
        sex=np.where(HEART.sex == "male", sexes[1], sexes[0]),
        ill=np.where(HEART.max_heart_rate < 150, "yes", "no"),
        site="site " + (HEART.index % 40).astype(str),
    )
    messy = clean.assign(sex=respelt(clean.sex), ill=respelt(clean.ill))
    messy["site"] = clean.site.mask(clean.index % 7 == 0, clean.site.str.upper())
    expected, found = (lk.fit(formula, rows, cluster="site") for rows in (clean, messy))
    pd.testing.assert_frame_equal(found.table(), expected.table(), rtol=1e-10)
    assert "spellings of one label" in str(found.summary())
    for model in (reloaded(found, tmp_path), expected):
        assert_allclose(model.probability(messy), expected.probability(clean), rtol=1e-10)
        assert_allclose(one_by_one(model, messy[:20]), expected.probability(clean[:20]), rtol=1e-10)
        assert model.evaluate(messy).auc == pytest.approx(expected.evaluate().auc)


def test_a_pair_is_known_beside_longer_words():
    rows = {"y": [0, 1] * 6, "g": ["no", "no", "No", "yes", "YES", "yes"] + ["maybe"] * 6}
    assert list(lk.fit("y ~ g", rows).coef.index) == ["Intercept", "g[T.no]", "g[T.yes]"]


def test_genotypes_stay_apart_wherever_they_stand():
    rows = pd.DataFrame({"y": [0, 1] * 6, "gene": ["AA", "Aa", "aa"] * 4})
    assert len(lk.fit("y ~ gene", rows).coef) == 3
    assert lk.fit("gene ~ 1", rows, multinomial=True).classes == ("AA", "Aa", "aa")
    for model in (lk.fit("gene ~ 1", rows, positive="Aa"), lk.fit("I(gene == 'Aa') ~ 1", rows)):
        assert model.coef["Intercept"] == pytest.approx(np.log(4 / 8))
    assert np.isnan(lk.fit("y ~ gene", rows).probability({"gene": "aA"}))


def test_folds_keep_the_order_of_classes_whichever_spelling_they_have_most():
    x = np.random.default_rng(0).normal(size=120) + np.repeat([0, 2, 4], 40)
    rows = {"x": x, "y": ["ant"] * 40 + ["bee"] * 40 + ["cat", "Cat"] * 20}
    assert lk.fit("y ~ x", rows, multinomial=True, cv=7).cv_scores.log_loss < 0.7


def test_booleans_find_the_levels_t_and_f():
    model = lk.fit("y ~ flag", {"y": [0, 0, 1, 0, 1, 1], "flag": [*"fffttt"]})
    assert_allclose(model.probability({"flag": [False, True]}), [1 / 3, 2 / 3])
    assert model.probability({"flag": True}) == pytest.approx(2 / 3)


def test_case_can_be_kept(tmp_path):
    rows = pd.DataFrame({"y": [0, 1, 1] * 20, "sex": ["male", "Male", "female", "male."] * 15})
    model = reloaded(lk.fit("y ~ sex", rows, reading=KEEP, cv=3), tmp_path)
    assert len(model.coef) == 4
    assert np.isnan(model.probability({"sex": "MALE"}))


def test_a_model_keeps_its_marks_for_missing_values(tmp_path):
    rows = HEART.assign(age=HEART.age.mask(HEART.index == 0, 55.5))
    rows["sex"] = rows.sex.astype(str).mask(rows.index == 1, "MALE")
    reading = lk.Reading(missing=["55.50", "MALE"])
    model = reloaded(lk.fit("disease ~ age + sex", rows, reading=reading), tmp_path)
    assert model.stats.rows_dropped == model.evaluate(rows).rows_dropped == 2
    for found in (model.probability(rows[:3]), one_by_one(model, rows[:3])):
        assert np.isnan(found).tolist() == [True, True, False]


def test_a_float32_in_a_dict_is_the_number_that_it_prints_as():
    model = lk.fit("y ~ I(k >= 6.1)", {"y": [0, 1, 0, 1, 1, 0], "k": [6, 6, 6, 6.1, 6.1, 7]})
    assert model.probability({"k": np.float32(6.1)}) == pytest.approx(2 / 3)


@pytest.mark.parametrize("levels", [[3, 1, 2], [7], range(-5, 600, 2), np.arange(900, 0, -1) * 7.5])
@pytest.mark.parametrize("rows", [20, 3000])
def test_numbers_find_their_levels_by_table_or_by_search(levels, rows):
    levels = list(map(float, levels))
    pool = [*levels[:9], levels[-1], -9.0, 0.5, 1e4, 1e30, -np.inf, np.nan]
    values = np.random.default_rng(0).choice(pool, rows)
    expected = [levels.index(value) if value in levels else -1 for value in values]
    assert Lookup(levels)(Numbers(values)).tolist() == expected
