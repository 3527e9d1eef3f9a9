"""The shortcuts for a factor of many levels, against figures computed from all the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx
from scipy import special, stats

import logitkit as lk
from logitkit.inference.level_profile import LevelProfiles
from logitkit.inference.profile import Surface

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")


def with_levels(n=6000, levels=40, reference_share=None, confounding=0.0, spread=0.5):
    rng = np.random.default_rng(0)
    shares = np.ones(levels)
    if reference_share:
        shares[0] = reference_share / (1 - reference_share) * (levels - 1)
    g = rng.choice(levels, n, p=shares / shares.sum())
    x = rng.normal(size=n) + confounding * rng.normal(size=levels)[g]
    h = rng.integers(3, size=n)
    latent = 0.5 * x + 0.3 * h + rng.normal(0, spread, levels)[g] + rng.logistic(size=n)
    return pd.DataFrame({
        "x": x, "g": [f"g{k:03}" for k in g], "h": np.array(list("abc"))[h],
        "y": (latent > 0).astype(int), "k": np.digitize(latent, [-0.5, 1]),
        "w": rng.integers(1, 4, n), "shift": rng.normal(0, 0.3, n),
    })  # fmt: skip


def least_deviance(X, y, weight, offset):
    beta = np.zeros(X.shape[1])
    for _ in range(12):
        p = special.expit(X @ beta + offset)
        beta += np.linalg.solve((X.T * (weight * p * (1 - p))) @ X, X.T @ (weight * (y - p)))
    z = X @ beta + offset
    return 2 * weight @ (np.logaddexp(0, z) - y * z)


@pytest.mark.parametrize(
    "shape", [{}, {"confounding": 2.0}, {"reference_share": 0.9, "n": 9000}], ids=str
)
def test_the_deviance_at_a_levels_limits_has_risen_by_the_quantile(shape):
    rows = with_levels(**shape)
    table = lk.fit("y ~ x + g + h", rows, weights="w", offset="shift").table(ci="profile")
    X = pd.get_dummies(rows[["x", "g", "h"]], drop_first=True, dtype=float).assign(one=1.0)
    y, weight, offset = (rows[name].to_numpy() for name in ("y", "w", "shift"))
    least = least_deviance(X.to_numpy(), y, weight, offset)
    for level in ("g001", "g017", "g039"):
        column, others = X[f"g_{level}"].to_numpy(), X.drop(columns=f"g_{level}").to_numpy()
        for limit in table.loc[f"g[T.{level}]", ["lower", "upper"]]:
            rise = least_deviance(others, y, weight, offset + limit * column) - least
            assert rise == approx(stats.chi2.ppf(0.95, 1), abs=2e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("k ~ x + g + h", {"ordinal": True}),
        ("k ~ x + g", {"multinomial": True}),
        ("y ~ 0 + g + x + I(2 * x) + x:h", {}),
        ("separated ~ x + g", {}),
        ("separated ~ x + g", {"separation": "limit"}),
    ],
)
def test_profiles_by_level_are_those_from_all_the_rows(formula, options, monkeypatch):
    rows = with_levels(levels=25).assign(separated=lambda t: t.y * ~t.g.between("g001", "g009"))
    found = lk.fit(formula, rows, **options).table(ci="profile")
    monkeypatch.setattr(LevelProfiles, "of", lambda *_: None)
    model = lk.fit(formula, rows, **options)
    wanted, figures = model.table(ci="profile"), ["lower", "upper", "p"]
    assert_allclose(found[figures], wanted[figures], rtol=1e-6, atol=1e-5 * wanted["se"].min())


def test_levels_take_hardly_any_rounds_over_all_the_rows(monkeypatch):
    rounds, heights = [], Surface.heights

    def counted(surface, points, numbers):
        rounds.extend(numbers)
        return heights(surface, points, numbers)

    monkeypatch.setattr(Surface, "heights", counted)
    lk.fit("y ~ x + g", with_levels(levels=100)).table(ci="profile")
    assert 0 < len(rounds) < 30


@pytest.mark.parametrize("spread", [0.3, 2.5])
def test_each_levels_mean_probability_and_its_error_are_sums_over_the_rows(spread):
    rows = with_levels(levels=120, spread=spread)
    model = lk.fit("y ~ x + g", rows)
    coef, x = model.coef, rows["x"].to_numpy()
    effects = np.append(0.0, coef.filter(like="g["))
    p = special.expit(coef["Intercept"] + coef["x"] * x + effects[:, None])
    assert_allclose(model.effect("g")["prob"], p.mean(axis=1), rtol=1e-11)

    slopes = p * (1 - p)
    gradients = pd.DataFrame(
        np.diag(slopes.mean(axis=1))[:, 1:], None, coef.filter(like="g[").index
    )
    gradients = gradients.assign(Intercept=slopes.mean(axis=1), x=(slopes * x).mean(axis=1))
    changes = (gradients[1:] - gradients.iloc[0])[coef.index].to_numpy()
    errors = np.sqrt(np.diag(changes @ model.cov.to_numpy() @ changes.T))
    assert_allclose(model.margins(variables="g")["se"], errors, rtol=1e-9)


def test_an_ordinal_models_mean_probabilities_are_those_of_the_rows():
    rows = with_levels(2000, 60)
    model = lk.fit("k ~ x + g", rows, ordinal=True)
    found = model.effect("g").set_index("value")["prob"]
    for level in ("g000", "g031"):
        assert_allclose(found[level], model.probability(rows.assign(g=level)).mean(axis=0), 1e-11)
