"""No training row can be read back from a saved or pickled model."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

SECRET = 61.37
NUMBERS = "disease ~ age + cholesterol + max_heart_rate"


def patients(label, rows):
    """The given rows, one without the disease and then one with it, have a clinic to themselves."""
    heart = lk.example("heart").dropna().reset_index(drop=True)
    heart = heart.assign(clinic=np.where(heart.index % 2, "m", "n"), age=heart.age * 1.0)
    heart.loc[rows, ["clinic", "age"]] = label, SECRET
    return heart.assign(own=(heart.clinic == label) * 1, site=heart.index % 40)


def stored(model, tmp_path):
    model.save(tmp_path / "model.json")
    return [lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))]


def read_back(root, estimate):
    """Every row of the information over its first entry, in the columns' own units."""
    root = estimate.for_user_columns(root)
    information = np.linalg.pinv(root @ root.T, rcond=1e-15, hermitian=True)
    others = information[0] - information[4:].sum(axis=0)  # the reference level's
    rows = np.vstack([information, others])
    return rows[np.abs(rows[:, 0]) > 1e-9] / rows[np.abs(rows[:, 0]) > 1e-9, :1]


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"cluster": "site"}])
@pytest.mark.parametrize("rows", [[0], [0, 1]])
@pytest.mark.parametrize(("term", "label"), [("clinic", "z"), ("clinic", "a"), ("own", "z")])
def test_covariances_of_rare_rows_are_withheld(term, label, rows, options, tmp_path):
    data = patients(label, rows)
    model = lk.fit(f"{NUMBERS} + {term}", data, **options)
    if options == {"firth": True}:  # the attack works on what is not withheld
        assert np.isclose(read_back(model.estimate.root, model.estimate), SECRET).any()
    for copy in stored(model, tmp_path):
        assert not np.isclose(read_back(copy.estimate.root, copy.estimate), SECRET).any()
        pd.testing.assert_frame_equal(copy.table(), model.table())
        np.testing.assert_array_equal(copy.probability(data), model.probability(data))
        cov, whole = copy.cov.to_numpy(), model.cov.to_numpy()
        assert np.isnan(cov).any() and not np.isnan(cov[1:4, 1:4][: 3 * (label != "a")]).any()
        np.testing.assert_allclose(cov[~np.isnan(cov)], whole[~np.isnan(cov)], rtol=1e-7)
        limits = copy.interval(data)
        assert limits.lower.isna().tolist() == (data.own == 1).tolist()
        pd.testing.assert_frame_equal(limits.drop(rows), model.interval(data).drop(rows))
        pd.testing.assert_frame_equal(copy.margins(data), model.margins(), rtol=1e-6)


def numbers_in(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in numbers_in(item)]
    return [value] if isinstance(value, float) else []


@pytest.mark.parametrize("label", "az")
def test_an_interaction_does_not_store_the_row_value(label, tmp_path):
    data = patients(label, [0])
    model = lk.fit("disease ~ clinic * age", data)
    loaded = stored(model, tmp_path)[0]
    found = np.abs(numbers_in(json.loads((tmp_path / "model.json").read_text())))
    assert not np.isclose(found, SECRET, rtol=1e-6).any()
    np.testing.assert_array_equal(loaded.probability(data)[1:], model.probability(data)[1:])


def test_three_rows_and_grouped_counts_keep_their_covariances(tmp_path):
    groups = pd.DataFrame({"g": list("abc"), "k": [3, 5, 9], "n": 20})
    three = lk.fit(f"{NUMBERS} + clinic", patients("z", [0, 1, 2]))
    for model in three, lk.fit("k ~ g", groups, trials="n"):
        pd.testing.assert_frame_equal(stored(model, tmp_path)[0].cov, model.cov)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1}])
def test_a_model_outlives_its_cluster(options, tmp_path):
    data = patients("z", [0])
    with Client(processes=False, protocol="inproc", dashboard_address=None):
        model = lk.fit(NUMBERS, dd.from_pandas(data, 2), **options)
    with pytest.warns(lk.Notice, match="saved without"):
        model.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(lk.load(tmp_path / "model.json").table(), model.table())
