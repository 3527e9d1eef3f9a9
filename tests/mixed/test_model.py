"""All that a model offers is right for a mixed one, or is refused by name."""

import dataclasses
import inspect
import json
import pickle
import shlex

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from mixed.grouped import covariance_of, normal_grid, sds, simulated
from numpy.testing import assert_allclose
from scipy import special, stats

import logitkit as lk
from logitkit.cli import main
from logitkit.fitting.options import Options
from logitkit.kernels.mixed import normal_averages

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
ROWS = simulated()
FORMULA = "y ~ x + f + (1 + x | g)"


@pytest.fixture(scope="module")
def model():
    return lk.fit(FORMULA, ROWS)


@pytest.fixture(scope="module")
def intercepts():
    return lk.fit("y ~ x + f + (1 | g)", ROWS)


def fixed_scores(coef, rows):
    levels = [rows["f"] == "b", rows["f"] == "c"]
    return np.column_stack([np.ones(len(rows)), rows["x"], *levels]) @ np.asarray(coef)


def averaged(coef, covariance, rows):
    effects, weights = normal_grid(covariance, 41)
    columns = np.column_stack([np.ones(len(rows)), rows["x"]])[:, : len(covariance)]
    return special.expit(fixed_scores(coef, rows)[:, None] + columns @ effects) @ weights


def delta_method(model, figure):
    """A function of the coefficients and the covariance, and its error."""
    estimate, layout = model.estimate, model.family.layout

    def at(theta):
        factor = layout.whitener @ layout.factor(theta)
        return figure(estimate.for_user_columns(theta)[model.places], factor @ factor.T)

    moves = [
        at(estimate.theta + step) - at(estimate.theta - step) for step in estimate.root.T / 1e3
    ]
    return at(estimate.theta), np.linalg.norm(moves, axis=0) * 1e3 / 2


# Scoring


def test_a_known_group_has_its_effect_and_a_new_one_the_average(model):
    modes = model.group_effects().pivot(columns="term", values="mode").loc[ROWS["g"]].to_numpy()
    scores = fixed_scores(model.coef, ROWS) + modes[:, 0] + modes[:, 1] * ROWS["x"]
    assert_allclose(model.probability(ROWS), special.expit(scores), rtol=1e-10)
    assert model.probability(ROWS.iloc[0].to_dict()) == pytest.approx(special.expit(scores[0]))
    assert (model.predict(ROWS) == (scores > 0)).all()
    expected = averaged(model.coef, covariance_of(model, "g"), ROWS)
    for label in (-1, "new"):
        with pytest.warns(lk.Notice, match="averaged over the distribution"):
            assert_allclose(model.probability(ROWS.assign(g=label)), expected, rtol=1e-7)
    assert np.isnan(model.probability(ROWS[:2].assign(g=[None, 3.0]))).tolist() == [True, False]


def test_a_new_group_in_a_known_one_averages_over_its_own_effect():
    model = lk.fit("y ~ x + f + (1 | top/g)", ROWS)
    coef = model.coef + np.array([model.group_effects("top").loc[2, "mode"], 0, 0, 0])
    expected = averaged(coef, covariance_of(model, "top:g"), ROWS)
    assert_allclose(model.probability(ROWS.assign(top=2, g=39)), expected, rtol=1e-7)
    assert model.group_effects("g:top").equals(model.group_effects("g"))
    assert list(model.group_effects("top:g").index[3:5]) == ["0:3", "1:4"]
    outer, inner = sds(model) ** 2
    icc = np.array([outer, outer + inner]) / (outer + inner + np.pi**2 / 3)
    assert_allclose(list(model.random.attrs["icc"].values()), icc)


def test_a_rare_events_average_keeps_its_digits(intercepts):
    rows = ROWS[:5].assign(x=-60.0, g=-1)
    lognormal_mean = np.exp(fixed_scores(intercepts.coef, rows) + sds(intercepts) ** 2 / 2)
    assert_allclose(intercepts.probability(rows), lognormal_mean, rtol=1e-8)


def test_labels_name_groups_as_numbers_do(intercepts):
    rows = ROWS.assign(
        g=[f"Ward {g:02}" if k % 9 else f"ward {g:02}" for k, g in ROWS["g"].items()]
    )
    model = lk.fit("y ~ x + f + (1 | g)", rows)
    assert_allclose(model.probability(rows), intercepts.probability(ROWS), rtol=1e-6)
    dotted = lk.fit("y ~ . + (1 | C(g))", ROWS[["y", "x", "f", "g"]])
    assert dotted.formula == "y ~ x + f + (1 | g)"


def test_dask_tables_are_scored_but_not_fitted(model, tmp_path):
    table = pytest.importorskip("dask.dataframe").from_pandas(ROWS, npartitions=2)
    assert_allclose(model.probability(table).compute(), model.probability(ROWS))
    with pytest.raises(lk.OptionError, match="Random effects need the rows in memory"):
        lk.fit(FORMULA, table)
    pd.concat([ROWS] * 100).to_csv(path := tmp_path / "rows.csv", index=False)
    with pytest.raises(lk.OptionError, match="Random effects need the rows in memory"):
        lk.fit(FORMULA, path, memory_limit="1MB")


def test_a_new_groups_interval_allows_for_the_variances(model):
    rows = ROWS[:6].assign(g=-1)
    logits, errors = delta_method(model, lambda *found: special.logit(averaged(*found, rows)))
    expected = special.expit(logits + np.outer([0, -1, 1], stats.norm.ppf(0.975) * errors))
    assert_allclose(model.interval(rows).T, expected, rtol=1e-5)


# Inference


def test_a_variable_with_only_a_random_slope_has_effects():
    model = lk.fit("y ~ 1 + (1 + x | g)", ROWS)
    effects, weights = normal_grid(covariance_of(model, "g"))

    def mean(x):
        z = model.coef["Intercept"] + effects[0] + np.multiply.outer(x, effects[1])
        return np.mean(special.expit(z) @ weights)

    x = ROWS["x"].to_numpy()
    (row,) = model.margins().itertuples()
    assert row.estimate == pytest.approx((mean(x + 1e-4) - mean(x - 1e-4)) / 2e-4, rel=1e-5)
    assert model.effect("x", 2.0)["prob"][0] == pytest.approx(mean(2.0))
    with pytest.raises(lk.DataError, match="only a random slope"):
        model.odds_ratios("x")


@pytest.mark.parametrize("name", ["model", "intercepts"])
def test_margins_average_over_the_groups(name, request):
    model = request.getfixturevalue(name)

    def effects(*found):
        def mean(**values):
            return averaged(*found, ROWS.assign(**values)).mean()

        slope = (mean(x=ROWS["x"] + 1e-4) - mean(x=ROWS["x"] - 1e-4)) / 2e-4
        return np.array([slope, mean(f="b") - mean(f="a"), mean(f="c") - mean(f="a")])

    assert_allclose(model.margins()[["estimate", "se"]].T, delta_method(model, effects), rtol=1e-5)
    at_two = averaged(model.coef, covariance_of(model, "g"), ROWS.assign(x=2.0)).mean()
    assert model.effect("x", 2.0)["prob"][0] == pytest.approx(at_two)


@pytest.mark.parametrize("random", ["(1 + x | g)", "(1 | g) + (1 | item)"])
def test_terms_are_tested_with_the_variances_refitted(random):
    model, smaller = (lk.fit(f"y ~ {fixed} + {random}", ROWS) for fixed in ("x + f", "x"))
    gain = pytest.approx(2 * (model.stats.loglik - smaller.stats.loglik), abs=1e-4)
    assert tuple(model.anova().loc["f", ["chi2", "df"]]) == (gain, 2)
    assert (model.compare(smaller).chi2, model.compare(smaller).df) == (gain, 2)
    coef, cov = model.coef.iloc[2:], model.cov.iloc[2:, 2:]
    wald = pytest.approx(coef @ np.linalg.solve(cov, coef))
    assert model.anova(test="wald").loc["f", "chi2"] == wald
    assert model.wald_test(["f[T.b]", "f[T.c]"]).chi2 == wald
    assert model.compare(smaller, test="wald").chi2 == wald


def test_a_variance_is_tested_at_its_boundary(model, intercepts):
    plain, apart = lk.fit("y ~ x + f", ROWS), lk.fit("y ~ x + f + (1 + x || g)", ROWS)

    def gain(larger, smaller):
        return 2 * (larger.stats.loglik - smaller.stats.loglik)

    halved = pytest.approx(stats.chi2.sf(gain(intercepts, plain), 1) / 2)
    assert plain.compare(intercepts).p == halved and intercepts.random.attrs["test"].p == halved
    mixture = stats.chi2.sf(gain(model, intercepts), [1, 2]).mean()
    assert model.compare(intercepts).p == pytest.approx(mixture)
    assert model.compare(apart).p == pytest.approx(stats.chi2.sf(gain(model, apart), 1))
    crossed = lk.fit("y ~ x + f + (1 | g) + (1 | item)", ROWS)
    by_laplace = lk.fit("y ~ x + f + (1 | g)", ROWS, quadrature=1)
    assert crossed.compare(intercepts).chi2 == pytest.approx(gain(crossed, by_laplace), abs=1e-4)
    with pytest.raises(lk.OptionError, match="not nested"):
        crossed.compare(model)
    with pytest.raises(lk.OptionError, match="Wald's test fails for a variance"):
        model.compare(intercepts, test="wald")


def test_ratios_are_the_mixed_models(intercepts):
    table, crude = intercepts.table(), lk.fit("y ~ x + (1 | g)", ROWS).table().loc["x"]
    row = intercepts.publication_table().query("Variable == 'x'").iloc[0]
    shown = "{odds_ratio:.2f} ({or_lower:.2f} to {or_upper:.2f})"
    assert row["Crude OR (95% CI)"] == shown.format(**crude)
    assert row["Adjusted OR (95% CI)"] == shown.format(**table.loc["x"])
    assert_allclose(intercepts.odds_ratios("f")["se"].dropna().iloc[-2:], table["se"].iloc[2:])
    assert_allclose(intercepts.contrast("x"), table.loc[["x"]])
    by_b = lk.fit("y ~ x * C(f, Treatment('b')) + (1 | g)", ROWS).table("profile").loc["x"]
    ratios = lk.fit("y ~ x * f + (1 | g)", ROWS).odds_ratios("x", by="f", per=1, ci="profile")
    assert ratios["upper"].iloc[1] == pytest.approx(by_b["upper"], abs=1e-3)
    correlation = np.linalg.det(intercepts.cov.iloc[1:, 1:])
    gvif = intercepts.cov.loc["x", "x"] * np.linalg.det(intercepts.cov.iloc[2:, 2:]) / correlation
    assert intercepts.vif().loc["x", "gvif"] == pytest.approx(gvif)


def test_the_summary_has_the_spread_of_the_groups(intercepts):
    text, (row,) = " ".join(intercepts.summary().split()), intercepts.random.itertuples()
    median_ratio = np.exp(stats.norm.ppf(0.75) * np.sqrt(2) * row.sd)
    for part in (
        f"{row.sd:#.4g} (95% interval {row.lower:#.3g} to {row.upper:#.3g}) for Intercept by g",
        f"median odds ratio is {median_ratio:#.3g}",
        f"intraclass correlation is {row.sd**2 / (row.sd**2 + np.pi**2 / 3):.3f}",
        "Against the model with no random effects",
        "hold within a group",
    ):
        assert part in text


# Judging and showing


@pytest.mark.parametrize("random", ["(1 | top)", "(1 | g) + (1 | top)"])
def test_cross_validation_scores_whole_groups_as_new_ones(random):
    formula, losses = f"y ~ x + {random}", []
    rows = ROWS.assign(top=ROWS["g"] % 4)
    for top in range(4):
        held_out = rows[rows["top"] == top]
        p = lk.fit(formula, rows[rows["top"] != top]).probability(held_out)
        losses += list(-np.log(np.where(held_out["y"], p, 1 - p)))
    assert lk.fit(formula, rows, cv=4).cv_scores.log_loss == pytest.approx(np.mean(losses))


def test_scores_use_the_groups_effects(model, intercepts):
    for rows in (None, ROWS.assign(g=ROWS["g"] + 20)):
        p = model.probability(ROWS if rows is None else rows)
        assert model.evaluate(rows).brier == pytest.approx(np.mean((p - ROWS["y"]) ** 2))
    gap = model.evaluate().auc - intercepts.evaluate().auc
    assert model.compare_auc(intercepts, ROWS).difference == pytest.approx(gap)


def test_plots_and_the_report(model, tmp_path):
    plt.switch_backend("agg")
    drawn = model.plot.group_effects("g", "x").lines[-1].get_xdata()
    assert_allclose(drawn, np.sort(model.group_effects().query("term == 'x'")["mode"]))
    alone = lk.fit("y ~ x + (1 | g)", ROWS)
    x, p = max((line.get_data() for line in alone.plot.curve().lines), key=lambda xy: len(xy[0]))
    assert_allclose(p, alone.probability({"x": x, "g": np.full(len(x), -1)}))
    plt.close("all")
    model.report(path := tmp_path / "report.html")
    for part in ("Mixed-effects", "How the groups differ", "median odds ratio", "Tests by term"):
        assert part in path.read_text()


# Saving


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(path := tmp_path / "model.json")
    for loaded in (lk.load(path), pickle.loads(pickle.dumps(model))):
        assert loaded.summary() == model.summary()
        assert loaded.random.equals(model.random)
        assert loaded.group_effects().equals(model.group_effects())
        rows = ROWS.assign(g=ROWS["g"] + 20)
        assert_allclose(loaded.probability(rows), model.probability(rows), rtol=1e-14)
    assert_allclose(loaded.anova(ROWS), model.anova(), rtol=1e-5)
    with pytest.raises(lk.DataError, match="not the rows"):
        loaded.anova(ROWS.assign(g=ROWS["g"].to_numpy()[::-1]))
    record = json.loads(path.read_text())
    record["group_effects"]["modes"][0]["shape"] = [20, 4]
    path.write_text(json.dumps(record))
    with pytest.raises(lk.ModelFileError, match="misshapen"):
        lk.load(path)


def test_a_group_of_one_or_two_rows_is_not_saved(tmp_path):
    rows = ROWS.assign(g=["Ann", "Bob", "Bob", *(f"ward {g}" for g in ROWS["g"][3:])])
    model = lk.fit("y ~ x + (1 | g)", rows)
    with pytest.warns(lk.Notice, match=r"not saved, for groups of g \(2 of 42\)"):
        model.save(path := tmp_path / "model.json")
    assert "Ann" not in path.read_text() and b"Bob" not in pickle.dumps(model)
    loaded, as_new = lk.load(path), rows.replace({"g": ["Ann", "Bob"]}, "new")
    assert_allclose(loaded.probability(rows), model.probability(as_new))
    assert (len(loaded.group_effects()), len(model.group_effects())) == (40, 42)
    assert_allclose(loaded.group_effects(data=rows)["mode"], model.group_effects()["mode"])


def test_a_withheld_effect_is_not_the_rest_of_a_known_sum():
    """By Laplace's method, a parent's mode is a multiple of the sum of its groups' modes."""
    rows = ROWS.assign(g=[99, *ROWS["g"][1:]])
    model = lk.fit("y ~ x + (1 | top/g)", rows)
    saved = pickle.loads(pickle.dumps(model)).group_effects("g").index
    lost = model.group_effects("g").index.difference(saved)
    assert [label.split(":")[0] for label in lost] == [str(rows["top"][0])] * 2


# What is refused


REFUSED = {
    "influence": (), "boundary": (), "to_sql": (), "to_python": (), "scorecard": (),
    "contributions": (ROWS,), "recalibrate": (ROWS,), "interval": (ROWS,),
}  # fmt: skip
#: Those that the tests above check, and those of other kinds of model.
OFFERED = {
    "coef", "table", "cov", "random", "group_effects", "summary", "warnings", "anova", "compare",
    "contrast", "wald_test", "odds_ratios", "margins", "effect", "vif", "publication_table",
    "probability", "predict", "evaluate", "compare_auc", "plot", "report", "save", "cutpoints",
    "proportional_odds",
}  # fmt: skip


def test_each_method_is_checked_or_refused(model):
    assert {name for name in vars(lk.Model) if name[0] != "_"} == OFFERED | REFUSED.keys()
    for name, arguments in REFUSED.items():
        with pytest.raises(lk.OptionError, match=r"not available for (a )?mixed model"):
            getattr(model, name)(*arguments)
    with pytest.raises(lk.OptionError, match=r"bootstrap=\) is not available for mixed"):
        model.evaluate(bootstrap=20)
    for ask in (lambda: model.cutpoints, model.proportional_odds):
        with pytest.raises(lk.OptionError, match="ordinal"):
            ask()
    with pytest.raises(lk.OptionError, match="no random effects"):
        lk.fit("y ~ x", ROWS).group_effects()


REFUSED_OPTIONS = {
    "multinomial": True, "ordinal": True, "matched": "top", "sampling_weights": "n",
    "cluster": "top", "strata": "item", "fpc": "many", "cov": "hc1", "firth": True,
    "prevalence": 0.1, "alpha": 0.1, "bounds": {"x": (0, 1)}, "solver": "gd",
}  # fmt: skip
#: These need one of the above, or are no options of `fit`.
UNREACHABLE = {
    "l1_ratio", "penalty_factor", "alpha_rule", "standardize", "learning_rate", "intercept",
    "sampling", "clustered", "formula", "data", "options",
}  # fmt: skip
HONOURED = {
    "positive", "trials", "weights", "offset", "subset", "incomplete", "reading", "memory_limit",
    "separation", "cv", "seed", "max_iter", "quadrature", "threshold", "costs",
}  # fmt: skip


def test_each_option_is_honoured_or_refused(intercepts):
    every = {*inspect.signature(lk.fit).parameters, *(f.name for f in dataclasses.fields(Options))}
    assert every == HONOURED | UNREACHABLE | REFUSED_OPTIONS.keys()
    rows, formula = ROWS.assign(n=2, many=10_000, half=0.5), intercepts.formula
    for name, value in REFUSED_OPTIONS.items():
        with pytest.raises(lk.OptionError, match=f"Random effects and {name}"):
            lk.fit(formula, rows, **{name: value})
    with pytest.raises(lk.OptionError, match="weights that are not whole"):
        lk.fit(formula, rows, weights="half")
    assert_allclose(lk.fit(formula, rows, positive=0).coef, -intercepts.coef, atol=1e-6)
    part = lk.fit(formula, rows, subset="g < 30")
    assert_allclose(part.table(), lk.fit(formula, rows.query("g < 30")).table())
    assert lk.fit(formula, rows, costs=(1, 3)).threshold == 0.25
    gaps = rows.assign(x=rows["x"].mask(rows.index < 30), g=rows["g"].mask(rows.index > 469))
    assert lk.fit(FORMULA, gaps, incomplete="indicator").stats.rows_used == 470
    with pytest.raises(lk.ConvergenceError, match="max_iter"):
        lk.fit(formula, rows, max_iter=1)


@pytest.mark.parametrize(
    ("right", "options", "message"),
    [
        ("x + (1 | one)", {}, "one has one group"),
        ("x + (1 | row)", {}, "Each group of row has one row"),
        ("x + (1 | pure)", {}, "No group of pure has both outcomes"),
        ("x + (1 | g/top)", {}, "make the same groups"),
        ("x + (1 | g) + (x | g)", {}, "Intercept is zero, is there twice"),
        ("x + (1 + odd | g)", {}, "odd never varies within a group"),
        ("x + (C(g) | top)", {}, "the limit is 30"),
        ("x + (1 | y)", {}, "cannot also be a predictor"),
        ("x + (1 | gg)", {}, "no column 'gg'"),
        ("x + (1 | g + top)", {}, "Write crossed groups apart"),
        ("x + (1 | log(g))", {}, "Right of | come the columns"),
        ("x + (0 | g)", {}, "needs an intercept or a slope"),
        ("x + (. | g)", {}, "A dot cannot stand"),
        *[
            (right, {}, "brackets of its own")
            for right in ("x:(1 | g)", "x - (1 | g)", "(1 | g)*(x)", "(1 |)", "(1 | g | top)")
        ],
        ("x", {"quadrature": 5}, "no effect without a random effect"),
        ("x + (1 | g)", {"quadrature": 0}, "from 1 to 300"),
        ("x + (1 | top/g)", {"quadrature": 5}, "needs one grouping"),
        ("ranked + (1 | g)", {}, "no finite best value"),
    ],
)
def test_what_cannot_be_fitted_is_named(right, options, message):
    g = ROWS["g"]
    rows = ROWS.assign(one=1, row=ROWS.index, pure=2 * g + ROWS["y"], odd=g % 2)
    rows["ranked"] = ROWS["y"] + np.sin(g) + ROWS["x"] / 10  # it separates within each group
    with pytest.raises(lk.LogitkitError) as error:
        lk.fit(f"y ~ {right}", rows, **options)
    assert message in str(error.value)


def test_commands(intercepts, tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        found, shown = main(shlex.split(line)), capsys.readouterr()
        assert found == status, shown.err
        return shown.err if status else shown.out

    monkeypatch.chdir(tmp_path)
    ROWS.to_csv("rows.csv", index=False)
    fit = f"fit rows.csv '{intercepts.formula}'"
    found = json.loads(run(f"{fit} --json --anova --margins --diagnostics --out model.json"))
    assert found["random"][0]["sd"] == pytest.approx(sds(intercepts)[0])
    assert "Laplace" in run(f"{fit} --quadrature 1")
    run("predict model.json rows.csv --out scored.csv")
    assert_allclose(pd.read_csv("scored.csv")["probability"], intercepts.probability(ROWS))
    scores = json.loads(run("evaluate model.json rows.csv --json"))
    assert scores["log_loss"] == pytest.approx(intercepts.evaluate().log_loss)
    for line in (
        "sql model.json",
        "python model.json",
        "predict model.json rows.csv --interval",
        "predict model.json rows.csv --reasons 2",
        "evaluate model.json rows.csv --recalibrate slope --out new.json",
    ):
        assert "mixed model" in run(line, status=1)


def test_averages_are_alike_compiled_and_not_and_keep_rows_apart():
    means, variances = np.array([-9, 0.3, np.nan, 2, 40]), np.array([0.2, 30, 1, 1e9, 0])
    compiled, plain, alone = np.empty((5, 5)), np.empty((5, 5)), np.empty((5, 1))
    normal_averages(means, variances, compiled)
    normal_averages._interpret(means, variances, plain)
    normal_averages(means[:1], variances[:1], alone)
    assert_allclose(compiled, plain, rtol=1e-12)
    assert np.isnan(compiled[:, 2:4]).all() and (alone[:, 0] == compiled[:, 0]).all()
    assert compiled[0, 4] == pytest.approx(special.expit(-40), rel=1e-12)
