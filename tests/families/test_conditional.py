"""Matched sets, against R's survival::clogit and against the likelihood written out."""

import json
from functools import cache
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cases import DESIGNS, design_rows, designs
from numpy.testing import assert_allclose
from pytest import approx
from scipy import optimize, special, stats

import logitkit as lk
from logitkit.cli import main

pytestmark = pytest.mark.filterwarnings("error", "ignore::logitkit.Notice")
each_case = pytest.mark.parametrize("name", designs("conditional"))


@cache
def fitted(name):
    case = DESIGNS[name]
    shuffled = design_rows(name).sample(frac=1, random_state=0)
    return lk.fit(case["formula_python"], shuffled, matched=case["set"], positive=case["positive"])


@each_case
def test_estimates_are_rs_in_any_order_of_rows(name):
    case, model = DESIGNS[name], fitted(name)
    fit, table = case["fit"], model.table().loc[case["terms_python"]]
    coef, se = np.array(fit["coef"], float), np.array(fit["se"], float)
    assert list(table.coef.isna()) == fit["aliased"]
    assert np.nanmax(np.abs(table.coef - coef) / se) < 1e-6
    assert_allclose(table.se, se, rtol=1e-6)
    logliks = model.stats.loglik, model.stats.loglik - model.stats.lr_chi2 / 2
    assert logliks == approx((fit["loglik"], fit["null_loglik"]), rel=1e-9)
    assert model.result.sets._asdict() == case["sets"]


@each_case
def test_tests_by_term_are_rs(name):
    table = fitted(name).anova()
    for wanted in DESIGNS[name]["lr_tests"]:
        found = table.loc[wanted["term"]]
        assert (found.chi2, found.df) == approx((wanted["chi2"], wanted["df"]), abs=1e-6)


def test_the_summary_counts_the_sets_and_names_what_never_varies():
    text = " ".join(str(fitted("union_conditional").summary()).split())
    assert "246" in text and "545" in text
    assert "within every set that informs: school" in text


def test_a_level_for_each_set_points_to_matched():
    rows = design_rows("infert_conditional")
    with pytest.warns(lk.Notice, match="matched='stratum'"):
        lk.fit("case ~ spontaneous + induced + C(stratum)", rows)
    model = lk.fit("case ~ spontaneous + induced", rows, matched="stratum")
    assert np.exp(model.coef["spontaneous"]) == approx(7.29, abs=0.005)


def simulated(sets=60, size=5, seed=0):
    rng, n = np.random.default_rng(seed), sets * size
    rows = pd.DataFrame({"set": np.arange(n) // size, "x": rng.normal(50, 10, n)})
    rows["z"], own = rng.integers(0, 2, n), rng.normal(size=sets)[rows.set]
    y = 0.08 * (rows.x - 50) + rows.z + own > rng.logistic(size=n)
    return rows.assign(y=y.astype(int), town=rows.set // 3)


ROWS = simulated()


def by_set(beta, rows=ROWS):
    """Each set's log-likelihood, from every way to choose its events."""
    z, y, found = rows[["x", "z"]].to_numpy() @ beta, rows.y.to_numpy(), []
    for places in rows.groupby("set").indices.values():
        choices = [z[list(chosen)].sum() for chosen in combinations(places, y[places].sum())]
        found.append(z[places] @ y[places] - special.logsumexp(choices))
    return np.array(found)


def test_profile_limits_lower_the_likelihood_by_the_critical_amount():
    model = lk.fit("y ~ x + z", ROWS, matched="set")
    assert model.stats.loglik == approx(by_set(model.coef.to_numpy()).sum(), rel=1e-12)
    limit = model.table("profile").upper["z"]
    best = optimize.minimize_scalar(lambda b: -by_set([b, limit]).sum(), (0.0, 0.1), tol=1e-6)
    assert 2 * (model.stats.loglik + best.fun) == approx(stats.chi2.ppf(0.95, 1), abs=1e-5)


@pytest.mark.parametrize("clustered", [False, True])
def test_robust_errors_take_a_set_or_a_cluster_as_their_unit(clustered):
    plain = lk.fit("y ~ x + z", ROWS, matched="set")
    options = {"cluster": "town"} if clustered else {"cov": "hc0"}
    model, beta = lk.fit("y ~ x + z", ROWS, matched="set", **options), plain.coef.to_numpy()
    scores = np.column_stack(
        [(by_set(beta + h) - by_set(beta - h)) / 2e-6 for h in np.eye(2) / 1e6]
    )
    if clustered:
        scores = scores.reshape(-1, 3, 2).sum(axis=1) * np.sqrt(20 / 19)
    assert_allclose(model.cov, plain.cov @ (scores.T @ scores) @ plain.cov.to_numpy(), rtol=1e-5)


def test_a_set_may_not_span_clusters():
    with pytest.raises(lk.DataError, match="set"):
        lk.fit("y ~ x", ROWS, matched="set", cluster="z")


def test_a_set_of_thousands_is_fishers_noncentral_hypergeometric():
    table = np.array([[1500, 900], [700, 1900]])
    rows = pd.DataFrame({"x": np.repeat([1, 1, 0, 0], table.flat), "set": 1})
    model = lk.fit("y ~ x", rows.assign(y=np.repeat([1, 0, 1, 0], table.flat)), matched="set")
    counts = np.arange(2201)
    ways = stats.hypergeom.logpmf(counts, 5000, 2400, 2200)
    chances = special.softmax(ways + model.coef["x"] * counts)
    assert chances @ counts == approx(1500, abs=1e-6)
    assert model.table().se["x"] == approx((chances @ (counts - 1500) ** 2) ** -0.5, rel=1e-6)


def test_many_blocks_cut_no_set():
    pairs = np.repeat([[1, 0], [0, 1], [1, 1]], [90_000, 30_000, 50_000], axis=0)
    rows = pd.DataFrame({"x": pairs.ravel(), "y": [1, 0] * len(pairs)})
    rows = rows.assign(set=rows.index // 2).sample(frac=1, random_state=0)
    found = lk.fit("y ~ x", rows, matched="set").table().loc["x"]
    assert (found.coef, found.se) == approx((np.log(3), np.sqrt(1 / 90_000 + 1 / 30_000)))
    arrays = lk.fit_arrays(rows[["x"]], rows.y, matched=rows.set)
    assert arrays.coef["x"] == approx(np.log(3))


def test_an_exposure_that_only_cases_have_is_separation():
    rows = ROWS.assign(rare=((ROWS.y == 1) & (ROWS.index % 23 == 0)) * 1)
    limit = lk.fit("y ~ x + z + rare", rows, matched="set", separation="limit")
    others = lk.fit("y ~ x + z", rows[rows.rare == 0], matched="set")
    assert limit.separation.terms == ["rare"] and limit.coef["rare"] == np.inf
    assert_allclose(limit.table().iloc[:2], others.table(), rtol=1e-5)
    shrunk = lk.fit("y ~ x + z + rare", rows, matched="set").table().loc["rare"]
    assert shrunk.lower < shrunk.coef < np.inf and shrunk.coef > 0


def test_a_probability_is_the_chance_of_being_the_sets_one_event():
    model, rows = lk.fit("y ~ x + z", ROWS, matched="set"), ROWS.sample(frac=1, random_state=1)
    odds = np.exp(rows[["x", "z"]] @ model.coef)
    wanted = odds / odds.groupby(rows.set).transform("sum")
    assert_allclose(model.probability(rows.drop(columns="y")), wanted, rtol=1e-12)


def test_the_publication_tables_crude_ratios_are_matched_too():
    table = lk.fit("y ~ x + z", ROWS, matched="set").publication_table("csv", digits=4)
    assert f"{np.exp(lk.fit('y ~ z', ROWS, matched='set').coef['z']):.4f}" in table


def test_what_it_lacks_is_refused_by_name():
    model = lk.fit("y ~ x + z", ROWS, matched="set")
    methods = [model.margins, model.evaluate, model.influence, model.boundary, model.to_sql]
    for method in [*methods, lambda: model.effect("x"), lambda: model.interval(ROWS)]:
        with pytest.raises(lk.OptionError, match="matched"):
            method()
    for options in ({"alpha": 0.1}, {"weights": "z"}, {"firth": True}, {"cv": 5}):
        with pytest.raises(lk.OptionError, match="matched and"):
            lk.fit("y ~ x", ROWS, matched="set", **options)
    with pytest.raises(lk.OptionError, match="matched"):
        lk.fit("y ~ x", dd.from_pandas(ROWS, 2), matched="set")
    with pytest.raises(lk.OutcomeError, match="No matched set"):
        lk.fit("y ~ x", ROWS.assign(set=ROWS.y), matched="set")


def test_the_command_line_fits_saves_and_scores(tmp_path, capsys):
    data, saved = tmp_path / "a.csv", tmp_path / "m.json"
    ROWS.to_csv(data, index=False)
    wanted = lk.fit("y ~ x + z", ROWS, matched="set")
    flags = ["--matched", "set", "--diagnostics", "--anova", "--json"]
    outputs = ["--out", saved, "--table", tmp_path / "t.md", "--report", tmp_path / "r.html"]
    assert main(list(map(str, ["fit", data, "y ~ x + z", *flags, *outputs]))) == 0
    assert json.loads(capsys.readouterr().out)["sets"]["n"] == 60
    assert main(["predict", str(saved), str(data), "--out", str(tmp_path / "p.csv")]) == 0
    assert_allclose(pd.read_csv(tmp_path / "p.csv").probability, wanted.probability(ROWS))
    assert_allclose(lk.load(saved).anova(ROWS), wanted.anova())
