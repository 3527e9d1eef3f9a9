"""Small inputs on which other tools are wrong, most of them without a warning."""

import math
import pickle

import cases
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import logitkit as lk

SLOPE, ERROR = math.log(9), math.sqrt(4 / 3)


def groups(*counts):
    """Rows from (x, events, n)."""
    rows = [(x, int(i < events)) for x, events, n in counts for i in range(n)]
    return pd.DataFrame(rows, columns=["x", "y"])


def test_there_is_no_hidden_penalty():
    row = lk.fit("y ~ x", cases.table_t()).table().loc["x"]
    assert (row["coef"], row["se"]) == approx((SLOPE, ERROR), rel=1e-7)


@pytest.mark.parametrize(("shift", "unit"), [(2020, 1), (1.7e9, 1), (0, 1e-4), (0, 1e9)])
def test_origin_and_units_do_not_matter(shift, unit):
    table = cases.table_t().assign(x=lambda t: t.x * unit + shift)
    for model in (lk.fit("y ~ x", table), lk.fit_arrays(table[["x"]], table.y)):
        row = model.table().loc["x"]
        assert (row["coef"] * unit, row["se"] * unit) == approx((SLOPE, ERROR), rel=1e-7)


def test_a_rare_exposure_is_fitted_to_the_end():
    model = lk.fit("y ~ x", groups((1, 2, 100), (0, 20, 100_000)))
    assert model.coef["x"] == approx(math.log(2 / 98 * 99_980 / 20), abs=1e-7)
    assert model.coef["x"] == approx(4.62517, abs=5e-6)


@pytest.mark.parametrize(
    ("options", "slope"),
    [({}, -2.381353), ({"firth": True}, -2.220347), ({"separation": "limit"}, -math.inf)],
)
def test_separation_is_named_and_remedied(options, slope):
    with pytest.warns(lk.Notice, match=r"x \(0/10 events\)"):
        model = lk.fit("y ~ x", groups((1, 0, 10), (0, 12, 40)), **options)
    assert (model.separation.terms, model.separation.status) == (["x"], ["-inf"])
    assert model.coef["x"] == approx(slope, abs=1e-6)
    assert model.summary().startswith("Separation")
    assert not model.table()["p"]["x"] < 0.01


def test_no_events_are_not_turned_into_harm():
    table = groups((1, 0, 1), (0, 20, 10_000))
    with pytest.warns(lk.Notice, match="Separation"):
        model = lk.fit("y ~ x", table)
    assert model.coef["x"] == approx(-0.012347, abs=1e-6)
    assert model.probability({"x": 1})[0] == approx(0.00198, abs=5e-6)
    with pytest.warns(lk.Notice) as notices:
        model = lk.fit("y ~ x", table, firth=True)
    assert model.table()["odds_ratio"]["x"] == approx(162, abs=0.5)
    assert any("contradicts the data for x" in str(notice.message) for notice in notices)
    assert "contradicts the data" in model.summary()


def test_the_later_of_dependent_columns_is_named_and_dropped():
    with pytest.warns(lk.Notice, match="linear combination of earlier columns: z"):
        model = lk.fit("y ~ x + z", cases.table_t().assign(z=lambda t: 1 - t.x))
    assert model.coef["x"] == approx(SLOPE)
    assert model.table().loc["z"].isna().all()


@pytest.mark.parametrize("values", [(False, True), ("no", "yes"), (1, 2)])
def test_the_outcome_may_be_coded_in_any_plain_way(values):
    table = cases.table_t().assign(y=lambda t: np.array(values)[t.y])
    assert lk.fit("y ~ x", table).coef["x"] == approx(SLOPE)


def test_weights_count_rows():
    table = {"x": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": [6, 2, 2, 6]}
    row = lk.fit("y ~ x", table, weights="n").table().loc["x"]
    assert (row["coef"], row["se"]) == approx((SLOPE, ERROR))


@pytest.mark.parametrize(
    ("kind", "error"), [("hc0", 1.15470), ("hc1", 1.23443), ("hc2", 1.23443), ("hc3", 1.31966)]
)
def test_each_robust_error_is_its_own(kind, error):
    assert lk.fit("y ~ x", cases.table_t(), cov=kind).table()["se"]["x"] == approx(error, abs=5e-6)


def test_a_marginal_effect_follows_its_variable_through_a_square():
    model = lk.fit("y ~ x + I(x ** 2)", groups((1, 2, 10), (2, 3, 10), (3, 8, 10)))
    assert list(model.margins()["estimate"]) == approx([0.244912], abs=1e-6)


def test_a_penalty_is_not_tuned_by_accuracy():
    model = lk.fit("y ~ x", groups((1, 20, 100), (0, 5, 100)), alpha="cv")
    assert model.probability({"x": [1, 0]}) == approx([0.20, 0.05], abs=0.025)


def test_a_level_without_rows_is_left_out():
    table = cases.table_t()
    table["x"] = pd.Categorical(np.array(["a", "c"])[table.x], ["a", "b", "c"])
    assert lk.fit("y ~ x", table).coef.to_dict() == approx(
        {"Intercept": -math.log(3), "x[T.c]": SLOPE}
    )


def test_no_rows_are_in_a_saved_model(tmp_path):
    model = lk.fit("y ~ x", cases.table_t().assign(name=[f"Patient{i}" for i in range(16)]))
    model.save(tmp_path / "model.json")
    assert b"Patient" not in (tmp_path / "model.json").read_bytes() + pickle.dumps(model)
