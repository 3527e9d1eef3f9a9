"""Model files and pickles that release 0.1.0 wrote give the figures that it gave."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

FOLDER = Path(__file__).with_name("released")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
MODELS = sorted(set(EXPECTED) - {"estimator.pickle"})


def heart():
    rows = lk.example("heart").dropna().reset_index(drop=True)
    place = rows.index
    return rows.assign(site="s" + (place % 23).astype(str), n=1 + place % 4, k=place % 2)


def opened(name):
    path = FOLDER / name
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else lk.load(path)


def assert_as_released(model, expected):
    found = {
        "probability": model.probability(heart().head(12)),
        "coef": model.coef,
        "threshold": model.threshold,
        "se": model.table()["se"],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], np.array(values, float), rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("name", MODELS)
def test_models_open_whole(name, tmp_path):
    model = opened(name)
    assert_as_released(model, EXPECTED[name])
    assert model.formula in str(model.summary())
    model.save(tmp_path / "again.json")
    assert_as_released(lk.load(tmp_path / "again.json"), EXPECTED[name])


def test_the_estimator_opens_whole():
    estimator = opened("estimator.pickle")
    rows = heart()[["age", "cholesterol", "max_heart_rate"]].head(12)
    expected = np.array(EXPECTED["estimator.pickle"]["probability"])
    rows = rows if hasattr(estimator, "feature_names_in_") else rows.to_numpy()
    np.testing.assert_allclose(estimator.predict_proba(rows), expected, rtol=1e-12)
    np.testing.assert_allclose(estimator.to_model().probability(rows), expected[:, 1], rtol=1e-12)
