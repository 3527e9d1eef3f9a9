"""Profile intervals, Firth's method and tests of terms, against general-purpose optimisation."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from inference.simulated import firth_loss, loss, lowest, sample, with_no_events
from numpy.testing import assert_allclose
from pytest import approx
from scipy import special

import logitkit as lk
from logitkit.inference.profile import Surface, profile
from logitkit.solve.firth import STRAIGHT

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
HEIGHT = special.chdtri(1, 0.05) / 2


def design(table):
    return np.column_stack([np.ones(len(table)), table.x, table.g == "b", table.g == "c"])


def test_a_shrunk_term_has_the_profile_of_its_posterior():
    table = with_no_events()
    model = lk.fit("y ~ x + g", table)
    found, wald = model.table(), model.table("wald")

    X, at = design(table), model.coef.to_numpy()
    # The tilt keeps the other terms at their limits, and leaves the shrunk term alone.
    tilt = X.T @ (table.y - special.expit(X @ at)) * [1, 1, 1, 0]

    def objective(beta):
        return loss(X, table.y, beta) + beta[3] ** 2 / 2 / 2.5**2 + tilt @ beta

    least, row = objective(model.coef.to_numpy()), found.loc["g[T.c]"]
    for side in ("lower", "upper"):
        assert lowest(objective, model.coef, {3: row[side]}) - least == approx(HEIGHT, abs=1e-5)
    rise = lowest(objective, model.coef, {3: 0}) - least
    assert row["p"] == approx(special.chdtrc(1, 2 * rise), rel=1e-5)
    pd.testing.assert_frame_equal(found[:3], wald[:3])


def test_an_infinite_coefficient_has_one_finite_limit():
    table = with_no_events()
    model = lk.fit("y ~ x + g", table, separation="limit")
    found, core = model.table("profile"), lk.fit("y ~ x + g", table[table.g != "c"])
    assert_allclose(found[:3], core.table("profile"), rtol=1e-5)
    assert found["lower"]["g[T.c]"] == -np.inf
    value = lowest(partial(loss, design(table), table.y), [0] * 4, {3: found["upper"]["g[T.c]"]})
    assert value + model.stats.loglik == approx(HEIGHT, abs=1e-5)


@pytest.mark.parametrize("remedy", ["shrink", "limit"])
@pytest.mark.parametrize("outcome", ["y", "k"])
def test_tests_under_separation_use_the_limit(remedy, outcome):
    fit = partial(lk.fit, data=with_no_events(), separation=remedy, multinomial=outcome == "k")
    whole, tests = fit(f"{outcome} ~ x + g"), fit(f"{outcome} ~ x + g").anova()
    for term, rest in (("x", "g"), ("g", "x")):
        smaller = fit(f"{outcome} ~ {rest}")
        assert tests["chi2"][term] == approx(smaller.stats.deviance - whole.stats.deviance)
        test = whole.compare(smaller)
        assert (test.chi2, test.df) == approx(tuple(tests.loc[term, ["chi2", "df"]]))
    if outcome == "y":
        table = with_no_events()
        core = lk.fit("y ~ x + g", table[table.g != "c"])
        assert tests["chi2"]["x"] == approx(core.anova()["chi2"]["x"])


def test_a_dependent_column_adds_nothing_and_neither_does_its_twin():
    tests = lk.fit("y ~ x + I(2 * x) + g", sample()).anova()
    assert list(tests["df"]) == [0, 0, 2]
    assert tests["chi2"]["g"] == approx(lk.fit("y ~ x + g", sample()).anova()["chi2"]["g"])


def test_multinomial_profile():
    table = sample()
    model = lk.fit("k ~ x", table, multinomial=True)
    own = pd.Categorical(table.k, model.classes).codes

    def objective(beta):
        z = np.column_stack([0 * table.x, design(table)[:, :2] @ beta.reshape(2, 2).T])
        return np.sum(special.logsumexp(z, axis=1) - z[np.arange(len(z)), own])

    limits = model.table("profile", 0.9)
    for j, side in [(0, "lower"), (2, "upper"), (3, "lower")]:
        rise = lowest(objective, model.coef, {j: limits[side].iloc[j]}) + model.stats.loglik
        assert rise == approx(special.chdtri(1, 0.1) / 2, abs=1e-5)


def test_firth_tests_keep_the_whole_models_penalty():
    table = with_no_events()
    model = lk.fit("y ~ x + g", table, firth=True)
    objective = partial(firth_loss, design(table), table.y.to_numpy())
    least = lowest(objective, [0] * 4)
    assert model.stats.penalised_loglik == approx(-least)
    chi2 = 2 * (lowest(objective, [0] * 4, {2: 0, 3: 0}) - least)
    assert model.anova()["chi2"]["g"] == approx(chi2, abs=1e-6)
    assert model.compare(lk.fit("y ~ x", table, firth=True)).chi2 == approx(chi2, abs=1e-6)
    null = lowest(objective, [0] * 4, {1: 0, 2: 0, 3: 0})
    assert model.stats.lr_chi2 == approx(2 * (null - least), abs=1e-6)


def test_firth_limits_with_even_leverage_are_roots_of_the_profile():
    table = sample(700).assign(g=lambda t: t.site % 6)
    model = lk.fit("y ~ x + C(g)", table, firth=True)
    assert model.training().optimum.objective.has_even_leverage
    X = np.column_stack([np.ones(700), table.x, pd.get_dummies(table.g, drop_first=True)])
    objective, found = partial(firth_loss, X.astype(float), table.y.to_numpy()), model.table()
    for j in (1, 4):
        for limit in found[["lower", "upper"]].iloc[j]:
            rise = lowest(objective, model.coef, {j: limit}) - objective(model.coef)
            assert np.sqrt(2 * rise) == approx(1.959963985, abs=1e-5)


def test_firth_on_many_rows_takes_a_short_cut_to_the_same_profile():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(12_000, 5))
    y = rng.random(len(X)) < special.expit(0.05 * X[:, 0] + 0.3 * X[:, 1] - 3)
    model = lk.fit_arrays(X, y, firth=True)
    assert model.training().optimum.objective.penalty_curvature < STRAIGHT
    short = model.table()
    model.training().optimum.objective.penalty_curvature, model.result.profile = 1.0, None
    long = model.table()
    for side in ("lower", "upper"):
        assert_allclose(short[side] / short["se"], long[side] / short["se"], rtol=0, atol=1e-5)
    assert_allclose(short["p"], long["p"], rtol=1e-5)
    ones = np.column_stack([np.ones(len(X)), X])
    assert model.stats.penalised_loglik == approx(-firth_loss(ones, y, model.coef), rel=1e-12)


def test_flic_keeps_the_slopes_and_matches_the_rate():
    table = with_no_events()
    plain, flic = (lk.fit("y ~ x + g", table, firth=kind) for kind in (True, "flic"))
    assert_allclose(flic.table()[1:], plain.table()[1:])
    assert flic.probability(table).mean() == approx(table.y.mean(), abs=1e-9)
    assert plain.probability(table).mean() != approx(table.y.mean(), abs=1e-4)


@pytest.mark.parametrize("firth", [False, True])
def test_profiles_of_nearly_dependent_columns(firth):
    table = sample().assign(year=lambda t: 2020 + t.x)
    raw = lk.fit("y ~ year + I(year ** 2) + I(year ** 3) + d", table, firth=firth).table("profile")
    near = lk.fit("y ~ x + I(x ** 2) + I(x ** 3) + d", table, firth=firth).table("profile")
    assert_allclose(raw[-2:], near[-2:], rtol=1e-4)
    assert (raw["lower"] < raw["coef"]).all() and (raw["coef"] < raw["upper"]).all()


@pytest.mark.parametrize("options", [{}, {"firth": True}])
def test_default_intervals_outlive_the_rows(options, tmp_path):
    table = with_no_events()
    expected = lk.fit("y ~ x + g", table, **options).table()
    lk.fit("y ~ x + g", table, **options).save(tmp_path / "m.json")
    pickled = pickle.loads(pickle.dumps(lk.fit("y ~ x + g", table, **options)))
    for model in (lk.load(tmp_path / "m.json"), pickled):
        pd.testing.assert_frame_equal(model.table(), expected)
        assert "profile" in model.summary()
        with pytest.raises(lk.OptionError, match="data="):
            model.table(level=0.9)
        assert (model.table(level=0.9, data=table)["lower"] > expected["lower"]).all()


def test_prevalence_moves_the_intercept_alone():
    table = sample()
    plain, corrected = lk.fit("y ~ x", table), lk.fit("y ~ x", table, prevalence=0.02)
    shift = special.logit(0.02) - special.logit(table.y.mean())
    columns = ["coef", "lower", "upper"]
    for ci in ("wald", "profile"):
        gaps = corrected.table(ci)[columns] - plain.table(ci)[columns]
        assert_allclose(gaps, [[shift] * 3, [0] * 3], atol=1e-9)
    # Effects are averaged over the population, not over a sample that is half cases.
    weights = np.where(table.y, 0.02 / table.y.mean(), 0.98 / (1 - table.y.mean()))
    p = corrected.probability(table)
    expected = np.average(p * (1 - p), weights=weights) * corrected.coef["x"]
    assert corrected.margins()["estimate"][0] == approx(expected)
    with pytest.raises(lk.OptionError, match="intercept"):
        lk.fit("y ~ 0 + x", table, prevalence=0.02)


def test_few_events_are_noted():
    assert "Few events" in lk.fit("y ~ x + z + g", sample(60)).summary()
    assert "Few events" not in lk.fit("y ~ x + z + g", sample()).summary()


def test_intervals_cover_as_they_should():
    rng, beta, n, runs = np.random.default_rng(11), np.array([-0.5, 0.8, 0.0]), 400, 200
    X = rng.normal(size=(n, 2))
    p = special.expit(beta[0] + X @ beta[1:])
    hits = {}
    for _ in range(runs):
        y = rng.random(n) < p
        model = lk.fit_arrays(X, y)
        # Rows that are entered twice are no more informative: clustered errors must know that.
        twice = lk.fit_arrays(np.tile(X, (2, 1)), np.tile(y, 2), cluster=np.tile(np.arange(n), 2))
        checks = {
            "wald": (model.table(), beta),
            "profile": (model.table("profile"), beta),
            "hc3": (lk.fit_arrays(X, y, cov="hc3").table(), beta),
            "cluster": (twice.table(), beta),
            "margins": (twice.margins(), beta[1:] * np.mean(p * (1 - p))),
            "prediction": (twice.interval(X[:3]), p[:3]),
        }
        for name, (table, truth) in checks.items():
            hits.setdefault(name, []).append((table["lower"] < truth) & (truth < table["upper"]))
    for name, covered in hits.items():
        assert np.mean(covered) == approx(0.95, abs=0.03), name


def test_a_model_whose_arrays_changed_can_still_be_kept():
    X, y = sample()[["x", "z"]].to_numpy().copy(), sample().y
    model = lk.fit_arrays(X, y, firth=True)
    X[:] = 0
    with pytest.warns(lk.Notice, match="saved without its covariances or profile"):
        kept = pickle.loads(pickle.dumps(model))
    assert_allclose(kept.table("wald"), model.table("wald"))
    assert kept.table()["lower"].isna().all() and "were not kept" in kept.summary()


@pytest.mark.parametrize("big", ["a", "z"], ids=["big reference", "empty reference"])
def test_sites_without_events_have_the_same_figures_as_weights_and_as_rows(big):
    sites, sizes = [f"s{j:02}" for j in range(20)], [100_000, 900_000, *range(15, 55, 2)]
    counts = pd.DataFrame({"site": [big, big, *sites], "y": [1] + [0] * 21, "n": sizes})
    counts = counts.astype({"site": "category"})
    rows = counts.loc[counts.index.repeat(counts.n)].reset_index(drop=True)
    weighted, repeated = lk.fit("y ~ site", counts, weights="n"), lk.fit("y ~ site", rows)
    assert_allclose(repeated.table(), weighted.table(), rtol=1e-5)
    assert not np.allclose(repeated.table()["upper"], repeated.table("wald")["upper"], rtol=1e-2)


@pytest.mark.parametrize("outcome", ["y", "k"])
@pytest.mark.parametrize("seed", range(4))
def test_the_quick_profile_agrees_with_the_safe_search(outcome, seed):
    rows = sample(60 + 60 * seed, seed)
    rows.loc[rows.g == "abc"[seed % 3], ["y", "k"]] = [0, "low"]
    model = lk.fit(f"{outcome} ~ x + z + g", rows, multinomial=outcome == "k")
    surface, functions = Surface.around(model.training().optimum), model.functions()
    lower, upper, p = profile(surface, functions, 0.95, np.zeros(len(model.coef)))
    for j, function in enumerate(functions.T):
        limits = [surface.limit(function, z) for z in special.ndtri([0.025, 0.975])]
        assert_allclose([lower[j], upper[j]], limits, rtol=0, atol=1e-5)
        assert special.chdtri(1, p[j]) == approx(surface.chi2(function[:, None]), abs=1e-5)
