"""Marginal effects, curves and prediction intervals, against numerical derivatives."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from inference.cells import with_an_empty_cell
from inference.simulated import design_matrix, with_no_events
from numpy.testing import assert_allclose
from pytest import approx
from scipy import special, stats

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
ROWS = design_matrix(200).assign(many=lambda t: t.site % 6)


def delta_method(model, quantity):
    """A quantity of the model and its errors, by nudging the estimate along each error."""
    estimate, changes = model.estimate, []
    for direction in estimate.root.T:
        ends = []
        for step in (1e-3, -1e-3):
            model.result.estimate = replace(estimate, theta=estimate.theta + step * direction)
            ends.append(quantity())
        changes.append((ends[0] - ends[1]) / 2e-3)
    model.result.estimate = estimate
    return quantity(), np.linalg.norm(changes, axis=0)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ bs(x, df=4) + g", {"cluster": "site"}),
        ("y ~ log(x + 4) * g + x:z", {"offset": "0.2 * x"}),
        ("k ~ x + g", {"multinomial": True}),
        ("k ~ x * g", {"multinomial": True, "cov": "hc1"}),
        ("many ~ x + g", {"multinomial": True}),  # more classes than columns
    ],
)
def test_effects_and_curves(formula, options):
    model = lk.fit(formula, ROWS, **options)

    def mean(**values):
        return np.atleast_1d(model.probability(ROWS.assign(**values)).mean(axis=0))

    def effects():
        slope = (mean(x=ROWS.x + 1e-4) - mean(x=ROWS.x - 1e-4)) / 2e-4
        return np.concatenate([slope, mean(g="b") - mean(g="a"), mean(g="c") - mean(g="a")])

    found = model.margins(variables=["x", "g"])
    assert_allclose(found[["estimate", "se"]].T, delta_method(model, effects), rtol=1e-5)
    logits, errors = delta_method(model, lambda: special.logit([mean(x=-1), mean(x=2)]).ravel())
    curve = model.effect("x", [-1, 2])
    assert_allclose(curve["prob"], special.expit(logits))
    reach = stats.t.ppf(0.975, ROWS.site.nunique() - 1) if "cluster" in options else 1.959964
    assert_allclose(curve["upper"], special.expit(logits + reach * errors), rtol=1e-5)
    assert model.effect("x")["value"].agg(["min", "max"]).tolist() == [ROWS.x.min(), ROWS.x.max()]


def test_arrays_with_many_classes_have_the_effects_of_the_table():
    table = lk.fit("many ~ x + z", ROWS, multinomial=True)
    arrays = lk.fit_arrays(ROWS[["x", "z"]], ROWS.many, multinomial=True)
    assert_allclose(arrays.margins()[["estimate", "se"]], table.margins()[["estimate", "se"]])


def test_multinomial_prediction_intervals():
    model, rows = lk.fit("k ~ x + g", ROWS, multinomial=True), ROWS[5:9]
    logits, errors = delta_method(model, lambda: special.logit(model.probability(rows)))
    found = model.interval(rows)
    assert list(found["lower"].columns) == list(model.classes) and list(found.index) == [5, 6, 7, 8]
    assert_allclose(found["lower"], special.expit(logits - 1.959964 * errors), rtol=1e-5)


def test_a_step_has_a_difference_and_no_slope():
    model = lk.fit("y ~ I(x > 0) + z", ROWS)
    dummy = lk.fit("y ~ s + z", ROWS.assign(s=ROWS.x > 0))
    assert_allclose(model.margins()[["estimate", "se"]], dummy.margins()[["estimate", "se"]])


def test_at_the_limit_only_what_is_determined_has_an_interval(tmp_path):
    table = with_no_events()
    lk.fit("y ~ x + g", table, separation="limit").save(tmp_path / "m.json")
    model, core = lk.load(tmp_path / "m.json"), lk.fit("y ~ x + g", table[table.g != "c"])
    new = pd.DataFrame({"x": [0.5, 0.5, 0.5, np.nan], "g": list("abca")})
    found = model.interval(new)
    assert_allclose(found[:2], core.interval(new[:2]), rtol=1e-6)
    assert list(found.iloc[2]) == [0, 0, 1] and found.iloc[3].isna().all()
    assert list(model.margins(table)["se"].isna()) == [False, False, True]
    assert list(model.contrast(["x", "g[T.c] - g[T.b]"])["se"].isna()) == [False, True]
    assert model.effect("g", data=table).iloc[2, 1:].tolist() == [0, 0, 1]


@pytest.mark.parametrize("reference", "abc")
def test_an_effect_that_needs_an_empty_cell_is_blank_with_its_cause(reference):
    formula = f"k ~ C(g, contr.treatment('{reference}')) * h"
    model = lk.fit(formula, with_an_empty_cell(), trials="n")
    with pytest.warns(lk.Notice, match=r"h \(v - u\): it rests on a column that was dropped"):
        assert model.margins(variables="h").iloc[0, 2:].isna().all()
    with pytest.warns(lk.Notice, match="for g = c: it rests on a column"):
        curve = model.effect("g").set_index("value")["prob"]
    assert_allclose(curve[list("abc")], [(3 * 10 + 2 * 12) / 100, (3 * 8 + 2 * 17) / 100, np.nan])


def test_variance_inflation():
    table = ROWS.assign(z=ROWS.z + ROWS.x + (ROWS.g == "b"))
    model = lk.fit("y ~ x + z + g", table)
    V = model.cov.to_numpy()[1:, 1:]
    R = V / np.sqrt(np.outer(V.diagonal(), V.diagonal()))
    found = model.vif()
    assert_allclose(found["gvif"][:2], np.linalg.inv(R).diagonal()[:2])
    det = np.linalg.det
    assert found["gvif"]["g"] == approx(det(R[2:, 2:]) * det(R[:2, :2]) / det(R))
    assert_allclose(lk.fit("y ~ x + z + g", table, cov="hc3").vif(), found)


def test_the_most_influential_rows_go_by_their_place_in_the_data():
    table = ROWS.assign(x=ROWS.x.mask(ROWS.index == 2))
    table.loc[7, ["x", "y"]] = [15, 0]
    model = lk.fit("y ~ x", table)
    assert 2 not in model.influence().index and model.influence()["hat"].sum() == approx(2)
    pd.testing.assert_frame_equal(model.influence(top=3), model.influence().nlargest(3, "cooks"))
    assert model.influence(top=1).index[0] == 7


@pytest.mark.parametrize(
    ("terms", "variable", "value"),
    [
        ("sex", "sex", "man"),
        ("sex * age", "sex", "other"),
        ("C(age)", "age", 50.5),
        ("log(age) + sex", "age", -1),
    ],
)
def test_an_effect_is_refused_where_there_is_no_prediction(terms, variable, value):
    model = lk.fit(f"disease ~ {terms}", lk.example("heart"))
    with pytest.raises(lk.DataError, match=f"no prediction where {variable} is"):
        model.effect(variable, [value])


def test_variables_may_be_any_sequence():
    model = lk.fit("y ~ x + g", ROWS)
    assert model.margins(variables=pd.Index(["x", "g"])).equals(model.margins())
