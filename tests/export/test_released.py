"""Model files and pickles of every format give the figures that they gave when written."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import logitkit as lk
from logitkit.formula import design

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

FOLDER = Path(__file__).with_name("released")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
MODELS = sorted(set(EXPECTED) - {"estimator.pickle"})
SAMPLES = Path(__file__).with_name("samples")
SAMPLE_PROBABILITIES = json.loads((SAMPLES / "format1" / "probabilities.json").read_text())
FORMAT_2 = json.loads((SAMPLES / "format2" / "expected.json").read_text())


def heart():
    rows = lk.example("heart").dropna().reset_index(drop=True)
    place = rows.index
    return rows.assign(site="s" + (place % 23).astype(str), n=1 + place % 4, k=place % 2)


def opened(path):
    return pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else lk.load(path)


def assert_as_released(model, expected):
    found = {
        "probability": model.probability(heart().head(12)),
        "coef": model.coef,
        "threshold": model.threshold,
        "se": model.table()["se"],
        "p": model.table()["p"],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], np.array(values, float), rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("name", MODELS)
def test_models_open_whole(name, tmp_path):
    model = opened(FOLDER / name)
    assert_as_released(model, EXPECTED[name])
    assert model.formula in str(model.summary())
    model.save(tmp_path / "again.json")
    assert_as_released(lk.load(tmp_path / "again.json"), EXPECTED[name])


def test_the_estimator_opens_whole():
    estimator = opened(FOLDER / "estimator.pickle")
    rows = heart()[["age", "cholesterol", "max_heart_rate"]].head(12)
    expected = np.array(EXPECTED["estimator.pickle"]["probability"])
    rows = rows if hasattr(estimator, "feature_names_in_") else rows.to_numpy()
    np.testing.assert_allclose(estimator.predict_proba(rows), expected, rtol=1e-12)
    np.testing.assert_allclose(estimator.to_model().probability(rows), expected[:, 1], rtol=1e-12)


@pytest.mark.parametrize("name", SAMPLE_PROBABILITIES)
def test_each_kind_of_format_1_model_scores_as_it_did(name):
    model, rows = opened(SAMPLES / "format1" / name), lk.example("heart")[::30]
    model = model.to_model() if name.startswith("estimator") else model
    rows = rows if model.formula else rows[["age", "cholesterol", "st_depression"]].to_numpy()
    np.testing.assert_allclose(model.probability(rows), SAMPLE_PROBABILITIES[name], rtol=1e-12)
    assert "Log-likelihood" in model.summary()


@pytest.mark.parametrize("suffix", [".json", ".pickle"])
@pytest.mark.parametrize("name", FORMAT_2)
def test_each_kind_of_format_2_model_has_its_figures(name, suffix):
    model = opened(SAMPLES / "format2" / (name + suffix))
    model = model.to_model() if isinstance(model, lk.LogisticRegression) else model
    assert_as_released(model, FORMAT_2[name])
    assert str(model.summary())


def test_clustered_errors_get_their_degrees_of_freedom():
    assert opened(FOLDER / "clustered.json").estimate.df == heart().site.nunique() - 1


@pytest.mark.parametrize("most_dense", [0, 1000])
def test_their_order_of_columns_is_their_own(monkeypatch, most_dense):
    monkeypatch.setattr(design, "MOST_DENSE", most_dense)
    for name in MODELS:
        assert_as_released(opened(FOLDER / name), EXPECTED[name])
