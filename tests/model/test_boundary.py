"""The boundary is where the probability equals the threshold."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

HEART, TUMOURS = lk.example("heart"), lk.example("tumours")


def test_cut_point():
    model = lk.fit("diagnosis ~ radius", TUMOURS)
    assert str(model.boundary()) == "Predicts diagnosis = malignant where radius is above 14.75."
    assert model.probability({"radius": model.boundary(0.1).cut}) == pytest.approx(0.1)
    assert "below" in str(lk.fit("disease ~ max_heart_rate", HEART).boundary())
    arrays = lk.fit_arrays(TUMOURS.radius.to_numpy(), TUMOURS.diagnosis)
    assert arrays.boundary().cut == pytest.approx(model.boundary().cut)


def test_cut_points_of_a_curve():
    model = lk.fit("disease ~ age + I(age ** 2) + I(age ** 3)", HEART)
    found = model.boundary()
    assert len(found.cuts) == 2 and found.cut is None and "between" in str(found)
    assert_allclose(model.probability({"age": list(found.cuts)}), 0.5)
    assert "no value" in str(model.boundary(0.99))


def test_cuts_keep_their_place_on_far_scales():
    table = HEART.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(HEART.age, "D"))
    assert "above 2020-02-2" in str(lk.fit("disease ~ day", table).boundary())
    assert "above 1000057." in str(
        lk.fit("disease ~ a", table.assign(a=HEART.age + 1e6)).boundary()
    )


def test_hyperplane_agrees_with_predict():
    model = lk.fit("disease ~ age + sex", HEART, threshold=0.3)
    found = model.boundary()
    columns = {"age": HEART.age, "sex[T.male]": HEART.sex == "male"}
    z = found.intercept + sum(weight * columns[term] for term, weight in found.weights.items())
    assert np.array_equal(z > 0, model.predict(HEART) == "yes")


def test_refusals():
    with pytest.raises(lk.OptionError, match="multinomial"):
        lk.fit("chest_pain ~ age", HEART, multinomial=True).boundary()
    with pytest.raises(lk.OptionError, match="between 0 and 1"):
        lk.fit("disease ~ age", HEART).boundary(1)


def test_one_categorical_variable_is_described_by_its_levels():
    assert str(lk.fit("disease ~ sex", HEART).boundary()).endswith("where sex is male.")
    assert str(lk.fit("disease ~ C(vessels)", HEART).boundary()).endswith("one of 1, 2, 3.")
    assert str(lk.fit("disease ~ b", HEART.assign(b=HEART.age > 55)).boundary()).endswith("true.")
