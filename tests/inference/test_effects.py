"""Marginal effects, curves and prediction intervals, against numerical derivatives."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from cases import DESIGNS, design_rows, designs, table_t
from inference.cells import with_an_empty_cell
from inference.simulated import sample, with_no_events
from numpy.testing import assert_allclose
from pytest import approx
from scipy import special, stats

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
ROWS = sample(200).assign(many=lambda t: t.site % 6)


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


@pytest.mark.parametrize("name", designs("validation"))
def test_adjusted_risks_match_r(name):
    case = DESIGNS[name]
    model = lk.fit(case["formula_python"], design_rows(name))
    exposure, expected = case["exposure"], case["adjusted"]
    assert_allclose(model.effect(exposure)["prob"], expected["risk"], rtol=1e-8)
    difference = model.margins(variables=exposure).set_index("contrast").loc["1 - 0"]
    assert difference["estimate"] == approx(expected["difference"], abs=1e-6 * difference["se"])
    assert difference["se"] == approx(expected["difference_se"], rel=1e-6)
    (ratio,) = model.margins(variables=exposure, scale="ratio").itertuples()
    assert np.log(ratio.estimate) == approx(np.log(expected["ratio"]), abs=1e-6 * ratio.se)
    assert (ratio.contrast, ratio.se) == ("1 / 0", approx(expected["log_ratio_se"], rel=1e-6))
    assert ratio.upper == approx(expected["ratio"] * np.exp(1.959964 * ratio.se))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g + d + z", {"weights": "w"}),
        ("y ~ ns(x, 3) * g + d + z", {"sampling_weights": "w", "cluster": "site"}),
        ("k ~ x + g + d + z", {"multinomial": True}),
        ("y ~ x + g + d + z", {"multinomial": True}),
        ("k ~ x * g + d + z", {"ordinal": ["low", "mid", "high"]}),
        ("y ~ x + g + d + z", {"ordinal": True}),
    ],
)
def test_ratios_and_differences_in_subgroups(formula, options):
    model = lk.fit(formula, ROWS, **options)
    asked = {"variables": ["x", "g"], "by": "d", "subset": "z > -0.5"}
    differences, ratios = model.margins(**asked), model.margins(scale="ratio", **asked)
    rows = ROWS[(ROWS.d == 1) & (ROWS.z > -0.5)]
    weights = rows.w if "w" in options.values() else None

    def effects(scale):
        def mean(**values):
            p = model.probability(rows.assign(**values))
            return scale(np.atleast_1d(np.average(p, 0, weights)))

        slope = (mean(x=rows.x + 1e-4) - mean(x=rows.x - 1e-4)) / 2e-4
        return np.concatenate([slope, mean(g="b") - mean(g="a"), mean(g="c") - mean(g="a")])

    ratios["estimate"] = np.log(ratios["estimate"])
    for found, scale in (differences, np.asarray), (ratios, np.log):
        assert list(found["d"].unique()) == [0, 1]
        expected = delta_method(model, partial(effects, scale))
        assert_allclose(found[found["d"] == 1][["estimate", "se"]].T, expected, rtol=2e-5)


def test_subgroups_by_a_column_that_the_model_lacks(tmp_path):
    rows = ROWS.assign(x=ROWS.x.mask(ROWS.index % 7 == 0), g=ROWS.g.mask(ROWS.index == 1))
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    model = lk.fit("y ~ x + d", path)
    with pytest.raises(lk.DataError, match=r"no column 'g'.*data="):
        model.margins(by="g")
    with pytest.warns(lk.Notice, match="1 of the model's rows are in no subgroup"):
        found = model.margins(path, variables="d", scale="ratio", by="g", subset="k != 'mid'")
    for level, part in rows.dropna().query("k != 'mid'").groupby("g"):
        risks = [model.probability(part.assign(d=d)).mean() for d in (0, 1)]
        assert found.set_index("g")["estimate"][level] == approx(risks[1] / risks[0])


def test_a_saturated_risk_ratio_is_that_of_the_counts():
    """Katz's interval: 6 of 8 against 2 of 8."""
    (found,) = lk.fit("y ~ x", table_t()).margins(scale="ratio").itertuples()
    assert [found.estimate, found.se**2] == approx([3, 1 / 6 - 1 / 8 + 1 / 2 - 1 / 8])


def test_subgroups_of_arrays():
    X = ROWS[["x", "d"]].to_numpy()
    expected = lk.fit("y ~ x + d", ROWS).margins(scale="ratio", by="d", subset="x > 0")
    found = lk.fit_arrays(X, ROWS.y).margins(scale="ratio", by="x1", subset="x0 > 0")
    assert_allclose(found[["estimate", "se"]], expected[["estimate", "se"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "odds"}, "'difference' or 'ratio'"),
        ({"by": "z"}, "200 subgroups"),
        ({"by": 1}, "a column's name"),
        ({"subset": "z > 99"}, "None of the model's rows"),
        ({"subset": "z"}, "true or false"),
    ],
)
def test_refusals_of_scales_and_subgroups(options, message):
    with pytest.raises(lk.LogitkitError, match=message):
        lk.fit("y ~ z + g", ROWS).margins(**options)


def test_a_matched_model_has_no_risks():
    model = lk.fit("y ~ x", ROWS, matched="many")
    for call in model.margins, partial(model.effect, "x"), model.plot.effect, model.plot.curve:
        with pytest.raises(lk.OptionError, match="matched models"):
            call()


def test_ranges_of_a_number_are_compared_as_levels():
    found = lk.fit("y ~ cut(x, [-1, 1])", ROWS).margins(scale="ratio")
    low, *others = ROWS.groupby(pd.cut(ROWS.x, [-9, -1, 1, 9])).y.mean()
    assert_allclose(found["estimate"], np.array(others) / low)
    assert found["contrast"][0] == "(-1, 1] / (-inf, -1]"
