"""`subset=` gives the model of the rows that meet it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
HEART = lk.example("heart")


@pytest.mark.parametrize(
    ("formula", "subset", "options"),
    [
        ("disease ~ bs(age, df=4) + scale(cholesterol) + sex", "age >= 50", {}),
        ("disease ~ age + chest_pain", "chest_pain != 'asymptomatic' & sex == 'male'", {}),
        ("chest_pain ~ age", "chest_pain != 'asymptomatic'", {"multinomial": True}),
        ("vessels ~ age", "vessels < 3", {"ordinal": True}),
        ("disease ~ sex", "cholesterol > 220", {"matched": "age"}),
        ("disease ~ .", "sex == 'male'", {"alpha": "cv", "cv": 3}),
    ],
)
def test_everything_is_learnt_from_the_subset_alone(formula, subset, options):
    model = lk.fit(formula, HEART, subset=subset, **options)
    expected = lk.fit(formula, HEART.query(subset), **options)
    pd.testing.assert_frame_equal(model.table(), expected.table(), rtol=1e-9)
    assert model.stats.rows_dropped == expected.stats.rows_dropped


def test_evaluation_and_rows_given_again_keep_to_it_and_scoring_does_not():
    model, men = lk.fit("disease ~ age", HEART, subset="sex == 'male'"), HEART.sex == "male"
    expected, loaded = lk.fit("disease ~ age", HEART[men]), pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.margins(HEART).se, expected.margins().se)
    assert loaded.evaluate(HEART).auc == expected.evaluate().auc
    assert model.evaluate(cv=3).nobs == men.sum()
    assert_allclose(loaded.probability(HEART[["age"]]), expected.probability(HEART))
    assert list(model.influence().index) == list(np.flatnonzero(men))
    with pytest.warns(lk.Notice, match="no column 'sex', so the subset is not applied"):
        assert loaded.evaluate(HEART.drop(columns="sex")).nobs == len(HEART)


@pytest.mark.parametrize(
    ("subset", "kept"),
    [
        ("a == 1 or b == 1", {"10", "11", "1?", "01", "?1"}),
        ("not (a == 1 and b == 1)", {"00", "01", "0?", "10", "?0"}),
        ("a != 1", {"00", "01", "0?"}),
        ("a", {"10", "11", "1?"}),
    ],
)
def test_a_missing_value_leaves_a_row_out_only_if_it_could_matter(subset, kept):
    pairs = [a + b for a in "01?" for b in "01?"] * 2
    values = [[np.nan if sign == "?" else float(sign) for sign in pair] for pair in pairs]
    rows = pd.DataFrame(values, columns=["a", "b"]).assign(pair=pairs, y=[0] * 9 + [1] * 9)
    model = lk.fit("y ~ pair", rows, subset=subset)
    assert set(model.encoding.variables["pair"].levels) == kept
    assert "leaves it undecided" in " ".join(model.result.notices)


def test_labels_match_in_any_spelling_that_the_levels_do():
    rows = HEART.assign(sex=HEART.sex.where(HEART.index % 2 == 0, HEART.sex.str.upper()))
    model = lk.fit("disease ~ age", rows, subset="sex == 'Male'")
    assert model.stats.nobs == (HEART.sex == "male").sum()


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("sex = 'male'", "compare with =="),
        ("sex == male", "no column 'male'.* quotes"),
        ("sex == 'mael'", "No row is in the subset.*'male'"),
        ("agee > 1", "no column 'agee'.*'age'"),
        ("age", "true or false"),
        ("sex", "sex == '"),
        ("scale(age) > 0", "each row by itself"),
        (HEART.age > 50, "as text"),
    ],
)
def test_a_bad_subset_is_refused(subset, message):
    with pytest.raises(lk.LogitkitError, match=message):
        lk.fit("disease ~ age", HEART, subset=subset)


def test_arrays_take_a_mask():
    X, chosen = HEART[["age"]], HEART.chest_pain != "asymptomatic"
    y = HEART.chest_pain.astype(pd.CategoricalDtype(HEART.chest_pain.unique(), ordered=True))
    model = lk.fit_arrays(X, y, ordinal=True, subset=chosen)
    expected = lk.fit_arrays(X[chosen], y[chosen], ordinal=True)
    assert model.classes == expected.classes
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.anova((X, y, {"subset": chosen})), expected.anova())
    weights = np.where(np.arange(len(X)) == (row := np.flatnonzero(chosen)[9]), -1, 1)
    with pytest.raises(lk.DataError, match=f"in row {row + 1}"):
        lk.fit_arrays(X, HEART.disease, weights=weights, subset=chosen)
    for bad, message in (("age > 1", "an array"), (np.arange(len(X)), "true or false")):
        with pytest.raises(lk.LogitkitError, match=message):
            lk.fit_arrays(X, HEART.disease, subset=bad)
    with pytest.raises(lk.DataError, match="No row is in the subset"):
        lk.fit_arrays(X, HEART.disease, subset=HEART.age < 0)


def test_a_file_without_rows_is_not_blamed_on_the_subset(tmp_path):
    (tmp_path / "empty.csv").write_text("y,x,sex\n")
    with pytest.raises(lk.DataError, match="has no rows"):
        lk.fit("y ~ x", tmp_path / "empty.csv", subset="sex == 'male'")
