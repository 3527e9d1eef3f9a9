"""`model.odds_ratios`, against fits to each subgroup, recoded fits and predicted log odds."""

import numpy as np
import pandas as pd
import pytest
from inference.cells import with_an_empty_cell
from inference.simulated import sample
from numpy.testing import assert_allclose
from pytest import approx
from scipy import special

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice", "error::RuntimeWarning")
ROWS = sample().assign(pair=lambda t: t.index // 6)
KINDS = {
    "binary": ("y", {}),
    "weights": ("y", {"weights": "w"}),
    "firth": ("y", {"firth": True}),
    "clustered": ("y", {"cluster": "site"}),
    "survey": ("y", {"sampling_weights": "w", "cluster": "site"}),
    "multinomial": ("k", {"multinomial": True}),
    "ordinal": ("k", {"ordinal": ["low", "mid", "high"]}),
    "matched": ("y", {"matched": "pair"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_subgroup_has_the_coefficient_of_the_model_that_makes_it_the_reference(kind):
    outcome, options = KINDS[kind]
    model = lk.fit(f"{outcome} ~ d * g + z", ROWS, **options)
    found = model.odds_ratios("d", by="g")
    assert list(found.columns) == list(model.table().columns)
    for level in "abc":
        recoded = lk.fit(f"{outcome} ~ d * C(g, contr.treatment('{level}')) + z", ROWS, **options)
        table = recoded.table()
        expected = table[table.index.get_level_values(-1) == "d"]
        assert_allclose(found.xs(level, level="g"), expected, rtol=1e-5)
    test = found.attrs["interaction"]
    assert [test.df, test.p] == approx(list(model.anova().loc["d:g", ["df", "p"]]))


@pytest.mark.parametrize("curve", ["ns(x, 3)", "rcs(x, 4)", "x + I(x ** 2)", "log(x + 3)"])
def test_a_curve_is_the_difference_in_log_odds_from_the_reference(curve):
    model, values = lk.fit(f"y ~ ({curve}) * g + z", ROWS), [-2, 0.5, 1, 2]
    found = model.odds_ratios("x", by="g", values=values, reference=0.5)
    assert list(found.index) == [(g, x) for g in "abc" for x in values]
    for level in "abc":
        at = pd.DataFrame({"x": values, "g": level, "z": 0.0})
        logits = special.logit(model.probability(at))
        assert_allclose(found.loc[level, "coef"], logits - logits[1], atol=1e-9)
        assert list(found.loc[(level, 0.5), ["odds_ratio", "or_lower", "or_upper"]]) == [1, 1, 1]
    additive = lk.fit(f"y ~ {curve} + g + z", ROWS)
    assert found.attrs["interaction"].p == approx(model.compare(additive).p)
    unasked = additive.odds_ratios("x")
    assert [unasked.index[0], unasked.index[-1]] == [ROWS.x.min(), ROWS.x.max()]
    assert unasked.attrs["reference"] == approx(ROWS.x.mean())


def test_a_curve_has_the_errors_of_its_contrast():
    model = lk.fit("y ~ x + I(x ** 2)", ROWS, cov="hc1")
    expected = model.contrast({"x": 2 - -1, "I(x ** 2)": 4 - 1}, level=0.9)
    assert_allclose(model.odds_ratios("x", values=2, reference=-1, level=0.9), expected)


def test_steps_levels_and_references():
    model = lk.fit("y ~ x + g + C(w)", ROWS)
    table = model.table(ci="profile")
    assert_allclose(model.odds_ratios("x", ci="profile").loc["per unit"], table.loc["x"])
    assert model.odds_ratios("x", per=10)["coef"]["per 10"] == approx(10 * model.coef["x"])
    assert list(model.odds_ratios("w").index) == [2, 3]
    assert model.odds_ratios("w", values=3, reference=2.0)["coef"][3] == approx(
        model.coef["C(w)[T.3]"] - model.coef["C(w)[T.2]"]
    )
    turned = model.odds_ratios("g", reference="b", ci="profile")
    assert list(turned.index) == ["a", "c"] and turned.attrs["reference"] == "b"
    assert_allclose(turned.loc["a", ["lower", "upper"]], -table.loc["g[T.b]", ["upper", "lower"]])


def test_ranges_and_conditions_are_subgroups_and_a_number_takes_values():
    model = lk.fit("y ~ d * cut(x, [0])", ROWS)
    halves = [lk.fit("y ~ d", half).coef["d"] for _, half in ROWS.groupby(ROWS.x > 0)]
    assert_allclose(model.odds_ratios("d", by="x")["coef"], halves)
    assert_allclose(lk.fit("y ~ d * I(x > 0)", ROWS).odds_ratios("d", by="x")["coef"], halves)
    assert len(model.odds_ratios("x", by="d")) == 2
    model = lk.fit("y ~ d * x", ROWS)
    found = model.odds_ratios("d", by={"x": [-1, 2]})
    assert_allclose(found["coef"], model.coef["d"] + model.coef["d:x"] * np.array([-1, 2]))
    assert len(model.odds_ratios("d", by="x")) == 3
    assert model.odds_ratios("d").attrs["averaged_over"] == ["x"]


@pytest.mark.parametrize("formula", ["g + g:x", "0 + g + g:x"])
def test_a_slope_for_each_group_is_tested_for_equality_and_not_for_zero(formula):
    crossed = lk.fit("y ~ g * x", ROWS).anova(test="wald").loc["g:x"]
    test = lk.fit(f"y ~ {formula}", ROWS).odds_ratios("x", by="g").attrs["interaction"]
    assert [test.chi2, test.df] == approx([crossed["chi2"], 2])


def test_the_publication_table_tests_nested_slopes_for_equality():
    p = lk.fit("y ~ g * x", ROWS).anova(test="wald")["p"]["g:x"]
    assert lk.fit("y ~ g + g:x", ROWS).publication_table()["Adjusted p"].iloc[-1] == f"{p:.3f}"


def test_a_multinomial_lasso_compares_each_class_with_the_first():
    model = lk.fit("k ~ x * d", ROWS, multinomial=True, alpha=0.005, l1_ratio=1)
    found = model.odds_ratios("x", by="d")
    assert found.attrs["interaction"] is None and found["se"].isna().all()
    for d in 0, 1:
        logs = np.log(model.probability({"x": [0, 1], "d": [d, d]}))
        change = logs[1] - logs[0]
        assert_allclose(found.xs(d, level="d")["coef"], change[1:] - change[0], atol=1e-12)


def test_separation_and_empty_cells_touch_only_their_own_subgroup():
    rows = ROWS.assign(y=ROWS.y.mask((ROWS.g == "a") & (ROWS.d == 1), 0))
    own = lk.fit("y ~ d", rows[rows.g == "b"]).table().loc["d"]
    for remedy in "shrink", "limit":
        model = lk.fit("y ~ g * d", rows, separation=remedy)
        found = model.odds_ratios("d", by="g")
        assert_allclose(found.loc["b", 1], own, rtol=1e-5)
        assert_allclose(found.loc["a", 1], model.table().loc["d"])
    model = lk.fit("k ~ g * h", with_an_empty_cell(), trials="n")
    with pytest.warns(lk.Notice, match=r"blank for h \(c, v\): it rests on a column"):
        found = model.odds_ratios("h", by="g")
    assert_allclose(found["odds_ratio"], [12 / 8, (17 / 3) / (8 / 12), np.nan], rtol=1e-6)


def test_a_loaded_model_needs_no_rows_and_dates_are_dates(tmp_path):
    rows = ROWS.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS.site, "D"))
    model = lk.fit("y ~ ns(day, 2) * g", rows)
    model.save(tmp_path / "model.json")
    loaded, asked = lk.load(tmp_path / "model.json"), {"by": "g", "reference": "2020-01-10"}
    found = loaded.odds_ratios("day", values=rows.day[:2], **asked)
    assert_allclose(found, model.odds_ratios("day", values=rows.day[:2], **asked))
    assert list(found.loc["a"].index) == list(rows.day[:2])
    assert found.attrs["interaction"].p == approx(model.anova(test="wald")["p"].iloc[-1])
    with_rows = loaded.odds_ratios("day", data=rows, **asked)
    assert with_rows.attrs["interaction"].p == approx(model.anova()["p"].iloc[-1])


def test_arrays():
    model = lk.fit_arrays(ROWS[["x", "z"]].to_numpy(), ROWS.y)
    assert_allclose(model.odds_ratios("x1").iloc[0], model.table().loc["x1"])
    found = model.odds_ratios("x0", values=[3], reference=1)
    assert found["coef"][3] == approx(2 * model.coef["x0"])


@pytest.mark.parametrize(
    ("variable", "options", "message"),
    [
        ("gg", {}, "Did you mean 'g'"),
        ("g", {"by": "z"}, r"their interaction: g \* z"),
        ("g", {"by": "g"}, "by itself"),
        ("g", {"by": 3}, "by is a variable"),
        ("g", {"values": ["e"]}, "no level 'e'"),
        ("g", {"per": 2}, "one ratio per unit"),
        ("x", {"values": [-5]}, "undefined"),
        ("x", {"values": ["old"]}, "holds numbers"),
        ("x", {"values": [1, None]}, "no missing one"),
        ("x", {"reference": [1, 2]}, "one value"),
        ("z", {"per": -1}, "positive number"),
    ],
)
def test_refusals(variable, options, message):
    with pytest.raises(lk.LogitkitError, match=message):
        lk.fit("y ~ log(x + 3) * g + z", ROWS).odds_ratios(variable, **options)


def test_a_value_beyond_the_rows_gets_a_notice():
    with pytest.warns(lk.Notice, match="x = 9 extrapolate"):
        lk.fit("y ~ ns(x, 3)", ROWS).odds_ratios("x", values=[0, 9])


def test_a_number_with_gaps_has_the_ratio_and_the_counts_of_the_rows_that_have_it():
    rows = ROWS.assign(x=ROWS.x.mask(ROWS.index % 5 == 0), d=ROWS.d.mask(ROWS.index % 7 == 0))
    kept, complete = lk.fit("y ~ x", rows, incomplete="indicator"), lk.fit("y ~ x", rows)
    assert_allclose(kept.odds_ratios("x"), complete.odds_ratios("x"), rtol=1e-6)
    table = lk.fit("y ~ x + d", rows, incomplete="indicator").publication_table()
    table = table.set_index(["Variable", "Level"])
    assert table.loc["x"].iloc[0, 1] == complete.publication_table().iloc[0, 3]
    groups = [rows.y[rows.d == 0], rows.y[rows.d == 1], rows.y[rows.d.isna()]]
    counts = table["Events/n"][[("d", "0"), ("d", "1"), ("missing(d)", "1")]]
    assert list(counts) == [f"{y.sum()}/{len(y)}" for y in groups]


def test_a_mixed_model_has_the_ratios_of_its_recoded_fit():
    found = lk.fit("y ~ x * d + (1 | site)", ROWS).odds_ratios("x", by="d")
    recoded = lk.fit("y ~ x * d + (1 | site)", ROWS.assign(d=1 - ROWS.d))
    assert_allclose(found.loc[(1, "per unit")], recoded.table().loc["x"], rtol=1e-4)
