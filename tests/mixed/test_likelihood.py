"""Mixed models against R, and against their likelihoods written out."""

import numpy as np
import pandas as pd
import pytest
from cases import DESIGNS, design_rows, designs
from mixed.grouped import (
    covariance_of,
    derivatives,
    exact_loglik,
    greatest,
    laplace_loglik,
    sds,
    simulated,
)
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import logitkit as lk
from logitkit.solve.mixed import curvature

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
ROWS = simulated()
BLOCKS = [
    (name, block)
    for name in designs("mixed")
    for block in ("quadrature", "laplace")
    if DESIGNS[name].get(block)
]


def fit_case(name, **options):
    case = DESIGNS[name]
    random = (f" + ({term['formula']} | {':'.join(term['group'])})" for term in case["random"])
    formula, roles = case["formula_python"] + "".join(random), ("positive", "trials")
    return lk.fit(formula, design_rows(name), **{role: case[role] for role in roles}, **options)


def assert_alike(model, other, within=1e-5):
    assert_allclose(model.coef, other.coef, atol=within)
    assert_allclose(model.table()["se"], other.table()["se"], rtol=1e-3)
    assert_allclose(sds(model), sds(other), atol=within)


@pytest.mark.parametrize(("name", "block"), BLOCKS)
def test_r_figures(name, block):
    case, expected = DESIGNS[name], DESIGNS[name][block]
    by_default = block == "quadrature" or not case.get("quadrature")
    model = fit_case(name, quadrature=None if by_default else 1)
    table = model.table().loc[case["terms_python"]]
    assert_allclose((table["coef"] - expected["coef"]) / expected["se"], 0, atol=1e-3)
    assert_allclose(table["se"], expected["se"], rtol=1e-3)
    assert model.stats.loglik == pytest.approx(expected["loglik"], abs=1e-4)
    assert model.stats.rows_used == case["n_complete"]
    assert ("Laplace" in model.summary()) == (block == "laplace")
    for term, figures in zip(case["random"], expected["random"], strict=True):
        group = ":".join(term["group"])
        own, effects = model.random.query("group == @group"), model.group_effects(group)
        assert list(own["term"]) == term["terms_python"]
        assert_allclose(own["sd"], figures["sd"], atol=1e-3)
        if figures["correlation"] is not None:
            assert own["correlation"].iloc[1] == pytest.approx(figures["correlation"], abs=1e-3)
        assert effects.index.nunique() == term["n_groups"]
        shown = effects.rename(index=str).loc[term["shown"], "mode"]
        assert_allclose(shown, np.ravel(figures["modes"]), atol=1e-3)


def test_a_variance_of_zero_is_the_plain_fit_and_no_warning():
    model = fit_case("infert_singular")
    plain = lk.fit(DESIGNS["infert_singular"]["formula_python"], design_rows("infert_singular"))
    assert_allclose(model.table(), plain.table(), rtol=1e-10)
    (row,) = model.random.itertuples()
    assert (row.sd, row.lower, model.random.attrs["test"].p) == (0, 0, 1)
    assert 0.1 < row.upper < 1
    assert not model.warnings() and "estimated at zero" in model.summary()


def test_laplace_warns_of_small_groups_only():
    def warns(name):
        return any("Laplace" in text for text in fit_case(name, quadrature=1).warnings())

    assert warns("immunisation_nested") and warns("muscatine_mixed")
    assert not warns("cbpp_mixed") and not warns("verbagg_crossed")


@pytest.mark.parametrize("random", ["1", "0 + x", "1 + x", "1 + x |"])
def test_the_default_maximises_the_exact_likelihood(random):
    model = lk.fit(f"y ~ x + ({random}| g)", ROWS)
    X = np.column_stack([np.ones(len(ROWS)), ROWS["x"]])
    Z = X[:, [("Intercept", "x").index(term) for _, term in model.encoding.random.effects]]
    entries = np.tril_indices(Z.shape[1]) if "|" not in random else np.diag_indices(2)

    def loglik(values):
        factor = np.zeros((Z.shape[1],) * 2)
        factor[entries] = values[2:]
        return exact_loglik(ROWS["y"], X @ values[:2], Z, ROWS["g"], factor @ factor.T, 35)

    found = np.append(model.coef, np.linalg.cholesky(covariance_of(model, "g"))[entries])
    gradient, hessian = derivatives(loglik, found)
    errors = np.sqrt(np.linalg.inv(-hessian).diagonal())
    assert model.stats.loglik == pytest.approx(loglik(found), abs=1e-4)
    assert_allclose(np.linalg.solve(hessian, gradient) / errors, 0, atol=1e-3)
    assert_allclose(model.table()["se"], errors[:2], rtol=1e-3)
    assert model.stats.aic == pytest.approx(2 * len(found) - 2 * model.stats.loglik)


@pytest.mark.parametrize("points", [2, 5])
def test_fixed_points_maximise_that_rule(points):
    rows = simulated(groups=60, size=3, sd=2.5, slope_sd=0)
    model = lk.fit("y ~ x + (1 | g)", rows, quadrature=points)
    y, x, g = rows["y"].to_numpy(), rows["x"].to_numpy(), pd.factorize(rows["g"])[0]
    nodes, weights = special.roots_hermitenorm(points)

    def loglik(values):
        scores, members = values[0] + values[1] * x, np.eye(g.max() + 1)[g]
        _, modes, hessian = laplace_loglik(y, scores, values[2] * members)
        scales = hessian.diagonal()[:, None] ** -0.5
        u = modes[:, None] + scales * nodes
        z = scores[:, None] + values[2] * u[g]
        logs = members.T @ special.log_expit(np.where(y[:, None], z, -z)) + (nodes**2 - u**2) / 2
        return special.logsumexp(logs, axis=1, b=scales * weights / weights.sum()).sum()

    found = np.append(model.coef, sds(model))
    gradient, hessian = derivatives(loglik, found)
    assert model.stats.loglik == pytest.approx(loglik(found), abs=1e-6)
    assert_allclose(gradient, 0, atol=1e-4)
    assert_allclose(model.table()["se"], np.linalg.inv(-hessian).diagonal()[:2] ** 0.5, rtol=1e-3)
    assert any("too few" in warning for warning in model.warnings())


def test_few_points_for_two_effects_come_near_the_default():
    exact, rough = (lk.fit("y ~ x + (1 + x | g)", ROWS, quadrature=k) for k in (None, 4))
    assert_allclose(rough.coef, exact.coef, atol=5e-3)
    assert_alike(lk.fit("y ~ x + (1 + x | g)", ROWS, quadrature=25), exact)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("random", ["(1 + x | g) + (1 | item) + (1 | top)", "(1 + x | top/g)"])
def test_laplace_is_that_of_the_whole_matrix(random, sparse, monkeypatch):
    if sparse:
        monkeypatch.setattr(curvature, "_ALWAYS_FULL", 0)
        monkeypatch.setattr(curvature, "_FILLED", 100)
    model, y = lk.fit(f"y ~ x + {random}", ROWS), ROWS["y"].to_numpy()
    X = np.column_stack([np.ones(len(ROWS)), ROWS["x"]])
    groups, factors = [grouping.name for grouping in model.encoding.random.groupings], []
    for group in groups:
        values, vectors = np.linalg.eigh(covariance_of(model, group))
        factors.append(vectors * np.sqrt(values.clip(min=0)))

    def laplace(coef, scale=1.0):
        parts = []
        for group, factor in zip(groups, factors, strict=True):
            members = pd.get_dummies(ROWS[group.split(":")[-1]]).to_numpy()
            own = X[:, : len(factor)] @ factor * scale
            parts.append((members[:, :, None] * own[:, None]).reshape(len(y), -1))
        return laplace_loglik(y, X @ coef, np.hstack(parts))

    found = np.append(model.coef, 1.0)
    loglik, modes, hessian = laplace(found[:2])
    assert model.stats.loglik == pytest.approx(loglik, abs=1e-5)
    assert_allclose(derivatives(lambda v: laplace(v[:2], v[2])[0], found)[0], 0, atol=1e-3)
    first, inverse = 0, np.linalg.inv(hessian)
    for group, factor in zip(groups, factors, strict=True):
        effects = model.group_effects(group)
        own, first = slice(first, first + len(effects)), first + len(effects)
        to_effects = np.kron(np.eye(len(effects) // len(factor)), factor)
        assert_allclose(effects["mode"], to_effects @ modes[own], atol=1e-5)
        errors = (to_effects @ inverse[own, own] @ to_effects.T).diagonal() ** 0.5
        assert_allclose(effects["se"], errors, rtol=1e-3)


def test_profiles_are_where_the_likelihood_has_fallen():
    rows = simulated(groups=15, slope_sd=0)
    model, x, ones = lk.fit("y ~ x + (1 | g)", rows), rows["x"].to_numpy(), np.ones((len(rows), 1))

    def loglik(a, b, sd):
        return exact_loglik(rows["y"], a + b * x, ones, rows["g"], [[sd * sd]], 121)

    (a, b), (sd,) = model.coef, sds(model)
    fallen = pytest.approx(model.stats.loglik - stats.chi2.ppf(0.95, 1) / 2, abs=5e-3)
    for limit in model.random.loc[0, ["lower", "upper"]]:
        assert greatest(lambda v, at=limit: loglik(*v, at), [a, b]) == fallen
    for limit in model.table("profile").loc["x", ["lower", "upper"]]:
        assert greatest(lambda v, at=limit: loglik(v[0], at, v[1]), [a, sd]) == fallen


def test_a_slopes_sd_is_profiled_over_the_correlation():
    rows = simulated(groups=25, slope_sd=1.0)
    model = lk.fit("y ~ x + (1 + x | g)", rows)
    X, upper = np.column_stack([np.ones(len(rows)), rows["x"]]), model.random.loc[1, "upper"]

    def loglik(values):
        factor = np.array([values[2:], [upper, 0]])
        return exact_loglik(rows["y"], X @ values[:2], X, rows["g"], factor @ factor.T, 41)

    fallen = model.stats.loglik - stats.chi2.ppf(0.95, 1) / 2
    assert greatest(loglik, [*model.coef, 0.3, 0.8]) == pytest.approx(fallen, abs=5e-3)


def test_tiny_groups_with_large_sds_are_fitted_and_profiled_exactly():
    """Each group's integrand is all cliffs, which Hermite's points are too far apart to see."""
    rows = simulated(groups=30, size=4, sd=5, slope_sd=4, seed=1)
    model = lk.fit("y ~ x + (1 + x | g)", rows)
    X, lower = np.column_stack([np.ones(len(rows)), rows["x"]]), model.random.loc[0, "lower"]

    def loglik(coef, covariance, points):
        return exact_loglik(rows["y"], X @ coef, X, rows["g"], covariance, points)

    def at_the_limit(values):
        factor = np.array([[lower, 0], values[2:]])
        return loglik(values[:2], factor @ factor.T, 61)

    exact = loglik(model.coef, covariance_of(model, "g"), 301)
    assert sds(model).min() > 3 and not model.warnings()
    assert model.stats.loglik == pytest.approx(exact, abs=1e-5)
    fallen = exact - stats.chi2.ppf(0.95, 1) / 2
    assert greatest(at_the_limit, [*model.coef / 2, 1, 2]) == pytest.approx(fallen, abs=5e-3)


@pytest.mark.parametrize("random", ["(1 + x | g)", "(1 | g) + (1 | item)"])
def test_weights_and_trials_are_repeated_rows(random):
    rows = ROWS.assign(x=ROWS["x"].round(), copies=np.arange(len(ROWS)) % 3)
    repeated, formula = rows.loc[rows.index.repeat(rows["copies"])], f"y ~ x + {random}"
    model = lk.fit(formula, repeated)
    counts = repeated.groupby(["x", "g", "item"])["y"].agg(y="sum", n="size").reset_index()
    assert_alike(lk.fit(formula, rows, weights="copies"), model)
    assert_alike(lk.fit(formula, counts, trials="n"), model)


def test_an_offset_moves_its_coefficient():
    model, moved = (lk.fit("y ~ x + (1 | g)", ROWS, offset=o) for o in (None, "2 * x + 5"))
    assert_allclose(moved.coef, model.coef - [5, 2], atol=1e-5)


@pytest.mark.parametrize("more", ["", " + (1 | item)"])
def test_raw_units_need_no_rescaling(more):
    formula = f"y ~ x + (1 + x | g){more}"
    model, raw = lk.fit(formula, ROWS), lk.fit(formula, ROWS.assign(x=1.7e9 + 3e4 * ROWS["x"]))
    assert raw.stats.loglik == pytest.approx(model.stats.loglik, abs=1e-5)
    figures = ["coef", "se"]
    assert_allclose(3e4 * raw.table().loc["x", figures], model.table().loc["x", figures], 1e-3)
    assert 3e4 * sds(raw)[1] == pytest.approx(sds(model)[1], rel=1e-4)


def test_groups_of_thousands_with_nearly_certain_events():
    """Their rows are taken in several chunks, and the products of their odds overflow."""
    rng = np.random.default_rng(1)
    g = np.arange(9000) % 6
    rows = pd.DataFrame({"g": g, "y": rng.random(9000) < special.expit(3.5 + np.sin(3 * g))})
    counts = rows.groupby("g")["y"].agg(y="sum", n="size").reset_index()
    assert_alike(lk.fit("y ~ (1 | g)", rows), lk.fit("y ~ (1 | g)", counts, trials="n"))


def test_a_dependent_column_is_dropped():
    model = lk.fit("y ~ x + twice + w + (1 | g)", ROWS.assign(twice=2 * ROWS["x"]))
    without = lk.fit("y ~ x + w + (1 | g)", ROWS)
    assert np.isnan(model.coef["twice"]) and "twice" in model.warnings()[0]
    assert_allclose(model.table().drop("twice"), without.table(), rtol=1e-6)
    assert_allclose(model.anova().loc["w"], without.anova().loc["w"], atol=1e-5)


@pytest.mark.parametrize("random", ["(1 | g)", "(1 | g) + (1 | item)"])
def test_separation_leaves_the_other_figures_at_their_limits(random):
    rows = ROWS.assign(rare=(ROWS["y"] == 0) & (ROWS.index % 30 == 0))
    formula, rest = f"y ~ x + rare + {random}", lk.fit(f"y ~ x + {random}", rows[~rows["rare"]])
    shrunk, limit = lk.fit(formula, rows), lk.fit(formula, rows, separation="limit")
    for model in (shrunk, limit):
        assert model.separation.terms == ["rare"]
        assert_allclose(model.table().drop("rare"), rest.table(), rtol=1e-3)
        assert_allclose(sds(model), sds(rest), atol=1e-5)
        smaller = lk.fit(f"y ~ x + {random}", rows)
        gain = 2 * (rest.stats.loglik - smaller.stats.loglik)
        assert model.anova().loc["rare", "chi2"] == pytest.approx(gain, abs=1e-4)
    assert limit.coef["rare"] == -np.inf and not limit.probability(rows[rows["rare"]]).any()
    row = shrunk.table().loc["rare"]
    assert -10 < row["lower"] < row["coef"] < row["upper"] < 0


def test_a_shrunk_slope_is_the_mode_under_the_prior():
    rows = ROWS.assign(rare=1 * ((ROWS["y"] == 0) & (ROWS.index % 30 == 0)))
    model, ones = lk.fit("y ~ x + rare + (1 | g)", rows), np.ones((len(rows), 1))
    known, variance = (
        model.coef["Intercept"] + model.coef["x"] * rows["x"],
        covariance_of(model, "g"),
    )

    def cost(slope):
        loglik = exact_loglik(rows["y"], known + slope * rows["rare"], ones, rows["g"], variance)
        return (slope / 2.5) ** 2 / 2 - loglik

    assert model.coef["rare"] == pytest.approx(optimize.minimize_scalar(cost).x, abs=1e-3)


def test_complete_separation_is_the_plain_fit():
    rows = ROWS.assign(y=ROWS["x"] > 0)
    model, plain = lk.fit("y ~ x + (1 | g)", rows), lk.fit("y ~ x", rows)
    assert_allclose(model.table(), plain.table(), rtol=5e-3)
    assert model.random.loc[0, "sd"] == 0 and "Separation (complete)" in model.summary()


@pytest.mark.parametrize("seed", range(6))
def test_more_random_effects_never_fit_worse(seed):
    """Small, with little true variance, so that most of these fits are singular."""
    rows = simulated(groups=12, size=10, sd=0.2, slope_sd=0.1, seed=seed)
    for points, chain in (
        (None, ["", "+ (1 | g)", "+ (1 + x || g)", "+ (1 + x | g)"]),
        (1, ["+ (1 | g)", "+ (1 + x | g)", "+ (1 + x + w | g)", "+ (1 + x + w | g) + (1 | item)"]),
    ):
        models = [lk.fit(f"y ~ x {random}", rows, quadrature=points) for random in chain]
        assert (np.diff([model.stats.loglik for model in models]) > -1e-4).all()
        assert all(model.table()["se"].between(0.1, 2).all() for model in models)


def test_a_sparse_factor_with_fill_gives_the_full_ones_fit(monkeypatch):
    """Each person sees a few neighbouring doctors, who work in clinics."""
    rows = simulated(groups=600, size=6, slope_sd=0)
    rows["doctor"] = (rows["g"] + rows["item"] % 5 * 2) % 600 // 2
    formula = "y ~ x + (1 | g) + (1 | doctor) + (1 | top)"
    sparse = lk.fit(formula, rows)
    monkeypatch.setattr(curvature, "_ALWAYS_FULL", 1000)
    full = lk.fit(formula, rows)
    assert_alike(sparse, full)
    assert_allclose(*(m.group_effects("top")[["mode", "se"]] for m in (sparse, full)), atol=1e-5)


def test_a_model_needs_no_fixed_effect():
    model, x = lk.fit("y ~ 0 + (0 + x | g)", ROWS), ROWS[["x"]].to_numpy()

    def loglik(sd):
        return exact_loglik(ROWS["y"], np.zeros(len(x)), x, ROWS["g"], [sd * sd], 121)

    assert model.table().empty
    assert model.stats.loglik == pytest.approx(greatest(loglik, [1.0]), abs=1e-5)
