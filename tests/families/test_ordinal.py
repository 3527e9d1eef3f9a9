"""Proportional odds, against R's ordinal::clm and against the likelihood written out."""

import json
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cases import DESIGNS, design_rows, designs
from numpy.testing import assert_allclose
from pytest import approx
from scipy import special

import logitkit as lk
from logitkit.cli import main

pytestmark = pytest.mark.filterwarnings("error", "ignore::logitkit.Notice")
each_case = pytest.mark.parametrize("name", designs("ordinal"))


@cache
def fitted(name):
    case = DESIGNS[name]
    options = {"ordinal": case["classes"], "weights": case["weights"]}
    return lk.fit(case["formula_python"], design_rows(name), **options)


def in_errors(found, wanted, errors):
    return np.max(np.abs(np.asarray(found) - wanted) / errors)


@each_case
def test_estimates_are_rs(name):
    case, model = DESIGNS[name], fitted(name)
    fit, table, cuts = case["fit"], model.table().loc[case["terms_python"]], model.cutpoints
    assert len(model.coef) == len(fit["coef"])
    assert in_errors(table.coef, fit["coef"], fit["se"]) < 1e-6
    assert in_errors(cuts.coef, fit["thresholds"], fit["threshold_se"]) < 1e-6
    assert_allclose([*table.se, *cuts.se], fit["se"] + fit["threshold_se"], rtol=1e-6)
    stats = model.stats
    found = stats.loglik, stats.loglik - stats.lr_chi2 / 2, stats.aic, stats.nobs
    assert found == approx((fit["loglik"], fit["null_loglik"], fit["aic"], fit["nobs"]), rel=1e-9)


@each_case
def test_profile_intervals_are_rs(name):
    case = DESIGNS[name]
    fit, table = case["fit"], fitted(name).table("profile").loc[case["terms_python"]]
    assert in_errors(table.lower, fit["profile_lower"], fit["se"]) < 1e-5
    assert in_errors(table.upper, fit["profile_upper"], fit["se"]) < 1e-5


@each_case
def test_tests_by_term_are_rs(name):
    table = fitted(name).anova()
    for wanted in DESIGNS[name]["lr_tests"]:
        found = table.loc[wanted["term"]]
        assert (found.chi2, found.df) == approx((wanted["chi2"], wanted["df"]), abs=1e-6)


@each_case
def test_probabilities_are_rs(name):
    wanted = DESIGNS[name]["predictions"]
    found = fitted(name).probability(design_rows(name).iloc[wanted["row"]])
    assert_allclose(found, wanted["prob"], rtol=1e-6)


@each_case
def test_brants_test_is_rs(name):
    wanted, table = DESIGNS[name]["brant"], fitted(name).proportional_odds()
    if wanted is None:
        assert table.chi2.isna().all()
        return
    for test in [wanted["omnibus"] | {"term": "omnibus"}, *wanted["columns"]]:
        found = table.loc[test["term"]]
        assert (found.chi2, found.df) == approx((test["chi2"], test["df"]), rel=1e-5)


def simulated(n=400, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.normal(50, 10, n), "g": rng.choice(list("abc"), n)})
    rows["shift"], rows["w"] = rng.normal(size=n) / 2, rng.integers(1, 4, n)
    latent = 0.08 * rows.x + (rows.g == "b") + rows["shift"] + rng.logistic(size=n)
    return rows.assign(y=pd.qcut(latent, classes, labels=False), site=np.arange(n) // 8)


ROWS = simulated()


def columns(rows):
    return np.column_stack([rows.x, rows.g == "b", rows.g == "c"]).astype(float)


def log_likelihoods(parameters, rows, offset=0.0):
    z, cuts = columns(rows) @ parameters[:3] + offset, np.r_[-np.inf, parameters[3:], np.inf]
    return np.log(special.expit(cuts[rows.y + 1] - z) - special.expit(cuts[rows.y] - z))


def parameters_of(model):
    return np.r_[model.coef, model.cutpoints.coef]


def jacobian(function, at, step=1e-6):
    moves = np.eye(len(at)) * step
    return np.array([(function(at + m) - function(at - m)) / (2 * step) for m in moves]).T


def test_weights_and_an_offset_enter_the_likelihood():
    model = lk.fit("y ~ x + g", ROWS, ordinal=True, weights="w", offset="shift")
    found = parameters_of(model)

    def loglik(parameters):
        return ROWS.w @ log_likelihoods(parameters, ROWS, ROWS["shift"].to_numpy())

    assert model.stats.loglik == approx(loglik(found), rel=1e-10)
    assert np.abs(jacobian(loglik, found)).max() < 1e-3


@pytest.mark.parametrize("clustered", [False, True])
def test_robust_errors_are_the_sandwich(clustered):
    options = {"cluster": "site"} if clustered else {"cov": "hc0"}
    model = lk.fit("y ~ x + g", ROWS, ordinal=True, **options)
    at = parameters_of(model)

    def scores(parameters):
        return jacobian(lambda p: log_likelihoods(p, ROWS), parameters, 1e-5)

    bread = np.linalg.inv(jacobian(lambda p: scores(p).sum(axis=0), at, 1e-4))
    units = pd.DataFrame(scores(at)).groupby(ROWS.site).sum() if clustered else scores(at)
    units, factor = np.asarray(units), len(units) / (len(units) - 1) if clustered else 1
    wanted = np.sqrt(np.diag(factor * bread @ units.T @ units @ bread))
    assert_allclose([*model.table().se, *model.cutpoints.se], wanted, rtol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_a_penalty_falls_on_the_slopes_alone(l1_ratio):
    alpha = 0.03
    options = {"alpha": alpha, "l1_ratio": l1_ratio, "standardize": False}
    found = parameters_of(lk.fit("y ~ x + g", ROWS, ordinal=True, **options))
    gradient = jacobian(lambda p: log_likelihoods(p, ROWS).mean(), found)
    slopes, held = found[:3], found[:3] == 0
    pull = alpha * (l1_ratio * np.sign(slopes) + (1 - l1_ratio) * slopes)
    assert_allclose(gradient[3:], 0, atol=1e-6)
    assert_allclose(gradient[:3][~held], pull[~held], atol=1e-5)
    assert held.any() == bool(l1_ratio) and (np.abs(gradient[:3][held]) <= alpha).all()


def test_the_penalty_can_be_chosen_by_cross_validation():
    model = lk.fit("y ~ x + g", ROWS, ordinal=True, alpha="cv", l1_ratio=1)
    assert model.coef["x"] == approx(0.08, abs=0.03)


def test_two_classes_are_an_ordinary_model():
    rows = ROWS.assign(y=ROWS.y > 1).astype({"y": int})
    ordinal, plain = lk.fit("y ~ x + g", rows, ordinal=True), lk.fit("y ~ x + g", rows)
    assert_allclose(ordinal.table(), plain.table().iloc[1:], rtol=1e-6)
    assert ordinal.cutpoints.coef.iloc[0] == approx(-plain.coef.iloc[0])
    assert_allclose(ordinal.probability(rows)[:, 1], plain.probability(rows), rtol=1e-7)


def test_hundreds_of_classes_reach_the_maximum():
    rows = simulated(1200, 400)
    model = lk.fit("y ~ x + g", rows, ordinal=True)
    found = parameters_of(model)
    assert len(found) == 3 + 399
    assert np.abs(jacobian(lambda p: log_likelihoods(p, rows).sum(), found, 1e-7)).max() < 1e-2
    assert_allclose(model.probability(rows).sum(axis=1), 1)
    assert len(str(model.summary()).splitlines()) < 80


def test_margins_are_the_mean_slopes_of_the_probabilities():
    model = lk.fit("y ~ x + g", ROWS, ordinal=True)
    above, below = (model.probability(ROWS.assign(x=ROWS.x + h)) for h in (1e-4, -1e-4))
    margins = model.margins(variables="x")
    assert_allclose(margins.iloc[:, -6], (above - below).mean(axis=0) / 2e-4, rtol=1e-6)


def test_evaluation_scores_the_class_probabilities():
    model = lk.fit("y ~ x + g", ROWS, ordinal=True, cv=5)
    assert model.evaluate().log_loss == approx(-model.stats.loglik / len(ROWS))
    assert 0 < model.cv_scores.log_loss - model.evaluate().log_loss < 0.05


def test_a_level_in_the_top_class_alone_is_separation():
    rows = ROWS.assign(rare=(ROWS.y == 3) & (ROWS.index % 7 == 0))
    limit = lk.fit("y ~ x + g + rare", rows, ordinal=True, separation="limit")
    others = lk.fit("y ~ x + g", rows[~rows.rare], ordinal=True)
    assert limit.separation.terms == ["rare"] and limit.coef.iloc[-1] == np.inf
    assert_allclose(limit.table().iloc[:3], others.table(), rtol=1e-5)
    shrunk = lk.fit("y ~ x + g + rare", rows, ordinal=True).table().iloc[-1]
    assert 0 < shrunk.lower < shrunk.coef < np.inf


def test_complete_separation_gives_finite_probabilities_that_are_right():
    rows = pd.DataFrame({"x": np.arange(30), "y": np.arange(30) // 10})
    model = lk.fit("y ~ x", rows, ordinal=True)
    assert model.separation.type == "complete"
    assert list(model.predict(rows)) == list(rows.y)


def test_every_source_gives_the_same_model(tmp_path):
    rows = simulated(6000)
    wanted, path = lk.fit("y ~ x + g", rows, ordinal=True, cluster="site"), tmp_path / "rows.csv"
    rows.to_csv(path, index=False)
    for data, options in [(path, {"memory_limit": "100kB"}), (dd.from_pandas(rows, 3), {})]:
        model = lk.fit("y ~ x + g", data, ordinal=True, cluster="site", **options)
        assert_allclose(model.table(), wanted.table(), rtol=1e-6)
        assert_allclose(model.cutpoints, wanted.cutpoints, rtol=1e-6)
    arrays = lk.fit_arrays(columns(rows), rows.y, ordinal=True, cluster=rows.site)
    assert_allclose(arrays.table(), wanted.table(), rtol=1e-6)


def test_an_ordered_categorical_gives_its_order_and_an_unordered_one_none():
    labels = ["none", "mild", "bad", "awful"]
    rows = ROWS.assign(y=pd.Categorical.from_codes(ROWS.y, labels, ordered=True))
    model = lk.fit("y ~ x + g", rows, ordinal=True)
    assert model.classes == tuple(labels)
    assert_allclose(model.coef, lk.fit("y ~ x + g", ROWS, ordinal=True).coef)
    assert lk.fit_arrays(rows[["x"]], rows.y, ordinal=True).classes == tuple(labels)
    for y in (rows.y.cat.as_unordered(), rows.y.astype(str)):
        with pytest.raises(lk.OutcomeError, match="no order of its own"):
            lk.fit("y ~ x", rows.assign(y=y), ordinal=True)
        with pytest.raises(lk.OutcomeError, match="no order of its own"):
            lk.fit_arrays(rows[["x"]], y, ordinal=True)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS.assign(y=2), {}, "only|one"),
        (ROWS, {"ordinal": [0, 1, 2]}, "3"),
        (ROWS, {"ordinal": "yes"}, "low to high"),
        (ROWS, {"firth": True}, "ordinal and firth"),
        (ROWS, {"multinomial": True}, "ordinal and multinomial"),
        (ROWS, {"cov": "hc3"}, "hc3"),
    ],
)
def test_what_cannot_be_is_refused_by_name(rows, options, message):
    with pytest.raises(lk.LogitkitError, match=message):
        lk.fit("y ~ x", rows, **{"ordinal": True} | options)


def test_diagnostics_that_it_lacks_are_refused_by_name():
    model = lk.fit("y ~ x + g", ROWS, ordinal=True)
    for method in (model.influence, model.boundary):
        with pytest.raises(lk.OptionError, match="ordinal"):
            method()
    with pytest.raises(lk.OptionError, match="ordinal"):
        lk.fit("y ~ x", ROWS, multinomial=True).proportional_odds()


def test_the_command_line_fits_saves_and_scores(tmp_path, capsys):
    labels = np.array(["none", "mild", "bad", "very bad"])
    rows, data, saved = ROWS.assign(y=labels[ROWS.y]), tmp_path / "a.csv", tmp_path / "m.json"
    rows.to_csv(data, index=False)
    wanted = lk.fit("y ~ x + g", rows, ordinal=list(labels))
    flags = ["--ordinal", ",".join(labels), "--diagnostics", "--anova", "--margins", "--json"]
    outputs = ["--out", saved, "--table", tmp_path / "t.md", "--report", tmp_path / "r.html"]
    assert main(list(map(str, ["fit", data, "y ~ x + g", *flags, *outputs]))) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["cutpoints"]["none|mild"]["coef"] == approx(wanted.cutpoints.coef.iloc[0])
    assert found["proportional_odds"]["omnibus"]["df"] == 6
    assert main(["predict", str(saved), str(data), "--out", str(tmp_path / "p.csv")]) == 0
    scored = pd.read_csv(tmp_path / "p.csv").filter(like="probability_")
    assert_allclose(scored, wanted.probability(rows), rtol=1e-9)
    loaded = lk.load(saved)
    assert_allclose(loaded.cutpoints, wanted.cutpoints)
    assert_allclose(loaded.proportional_odds(rows), wanted.proportional_odds())


def test_probability_intervals_follow_the_delta_method():
    model, row = lk.fit("y ~ x + g", ROWS, ordinal=True), ROWS.iloc[:1]
    at = parameters_of(model)

    def logits(parameters):
        each = pd.concat([row] * 4).assign(y=range(4))
        return special.logit(np.exp(log_likelihoods(parameters, each)))

    def gradient(parameters):
        return jacobian(lambda p: log_likelihoods(p, ROWS).sum(), parameters, 1e-5)

    covariance, slopes = -np.linalg.inv(jacobian(gradient, at, 1e-4)), jacobian(logits, at)
    errors = np.sqrt(np.diag(slopes @ covariance @ slopes.T))
    wanted = special.expit(logits(at) + special.ndtri(0.975) * errors)
    assert_allclose(model.interval(row)["upper"].iloc[0], wanted, rtol=1e-4)
