"""Penalties and bounds through `fit` and `fit_arrays`."""

import cases
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.special import expit, softmax

import logitkit as lk

REFERENCE = [
    (name, index)
    for name in cases.names("penalised")
    for index in range(len(cases.CASES[name]["penalised"]))
]


def made(n=300, p=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    y = rng.random(n) < expit(X[:, 0] - X[:, 1] + 0.3 * X[:, 2])
    return X * rng.uniform(0.1, 10, p) + rng.uniform(-5, 5, p), y.astype(int)


def table(n=400):
    X, y = made(n, 3)
    group = np.random.default_rng(1).choice(list("pqrs"), n)
    return pd.DataFrame(X, columns=list("abc")).assign(y=y, g=group)


def scores(model, X, y):
    """The mean loss's slope in each coefficient."""
    return X.T @ (model.probability(X) - y) / len(y)


@pytest.mark.parametrize(("name", "index"), REFERENCE)
def test_glmnet(name, index):
    case, rows = cases.CASES[name], cases.rows(name)
    want = case["penalised"][index]
    alpha, ratio = want["lambda"], want["alpha"]
    model = cases.fit(name, alpha=alpha, l1_ratio=ratio, standardize=want["standardize"])
    coef, expected = model.coef[case["terms_python"]].to_numpy(), np.array(want["coef"])
    sd = rows[case["terms_python"][1:]].std(ddof=0).to_numpy()
    np.testing.assert_allclose(coef[1:] * sd, expected[1:] * sd, atol=1e-5, rtol=0)
    assert coef[0] == pytest.approx(expected[0], abs=1e-4)
    assert ((coef == 0) == (expected == 0)).all()
    u = coef[1:] * (sd if want["standardize"] else 1)
    penalty = alpha * (ratio * abs(u).sum() + (1 - ratio) * u @ u / 2)
    assert penalty - model.stats.loglik / len(rows) == pytest.approx(want["objective"], abs=1e-9)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_weights_and_trials_are_repeated_rows(l1_ratio):
    X, y = made(80)
    counts, penalty = np.random.default_rng(0).integers(0, 4, 80), {"alpha": 0.03}
    penalty["l1_ratio"] = l1_ratio
    repeated = lk.fit_arrays(X.repeat(counts, axis=0), y.repeat(counts), **penalty).coef
    np.testing.assert_allclose(lk.fit_arrays(X, y, weights=counts, **penalty).coef, repeated, 1e-7)
    grouped = lk.fit_arrays(X, y * counts, trials=counts, **penalty)
    np.testing.assert_allclose(grouped.coef, repeated, 1e-7)


def test_standardising_makes_units_and_origin_irrelevant():
    X, y = made()
    units = np.array([1e-6, 1e9, 1, 1, 3, 1])
    moved = lk.fit_arrays(X * units + [0, 0, 1.7e9, 0, 0, 0], y, alpha=0.01, l1_ratio=0.7)
    plain = lk.fit_arrays(X, y, alpha=0.01, l1_ratio=0.7)
    np.testing.assert_allclose(moved.coef[1:] * units, plain.coef[1:], 1e-5)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_constant_column_gets_zero(form, l1_ratio):
    X, y = made()
    padded = form(np.column_stack([X, np.full(len(X), 0.3), np.zeros(len(X))]))
    coef = lk.fit_arrays(padded, y, alpha=0.01, l1_ratio=l1_ratio).coef
    assert list(coef[-2:]) == [0, 0]
    np.testing.assert_allclose(coef[:-2], lk.fit_arrays(X, y, alpha=0.01, l1_ratio=l1_ratio).coef)


def test_without_an_intercept_a_column_of_ones_stands_in_for_it():
    X, y = made()
    ones = np.column_stack([np.ones(len(X)), X])
    model = lk.fit_arrays(ones, y, alpha=0.02, l1_ratio=1, intercept=False)
    np.testing.assert_allclose(model.coef, lk.fit_arrays(X, y, alpha=0.02, l1_ratio=1).coef, 1e-6)


def test_an_offset_is_in_the_optimality_conditions():
    X, y = made()
    offset = np.linspace(-2, 3, len(X))
    model = lk.fit_arrays(X, y, alpha=0.1, offset=offset)
    slopes = X.T @ (model.probability(X, offset=offset) - y) / len(y)
    np.testing.assert_allclose(slopes, -0.1 * X.var(axis=0) * model.coef[1:], atol=1e-9)


def test_penalty_factors_multiply_alpha_as_given():
    X, y = made()
    model = lk.fit_arrays(X, y, alpha=0.1, penalty_factor={"x0": 0, "x1": 5})
    pull = -0.1 * X.var(axis=0) * model.coef[1:] * [0, 5, 1, 1, 1, 1]
    np.testing.assert_allclose(scores(model, X, y), pull, atol=1e-9)


def test_a_term_covers_its_coefficients_unless_one_is_named():
    factors = {"g[T.q]": 1, "g": 0}
    coef = lk.fit("y ~ a + g", table(), alpha=9, l1_ratio=1, penalty_factor=factors).coef
    assert list(coef.index[coef != 0]) == ["Intercept", "g[T.r]", "g[T.s]"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1, "penalty_factor": {"aa": 1}}, "Did you mean 'a'"),
        ({"bounds": {"Intercept": (0, 1)}}, "always free"),
        ({"bounds": {"a": (1, 0)}}, "No value lies within"),
        ({"alpha": "cv", "penalty_factor": {"a": 0}}, "No column is penalised"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(lk.OptionError, match=message):
        lk.fit("y ~ a", table(), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 0.1, "penalty_factor": {"rare": 0}},
        {"alpha": "cv", "l1_ratio": 1, "penalty_factor": {"rare": 0}},
        {"bounds": {"a": (0, None)}},
        {"bounds": {"rare": (None, 0)}},
    ],
)
def test_separation_that_nothing_restrains_is_refused(options):
    rows = table()
    rows["rare"] = ((rows.y == 0) & (rows.index < 20)).astype(int)
    with pytest.raises(lk.SeparationError, match="finite best value for rare"):
        lk.fit("y ~ a + rare", rows, **options)
    assert lk.fit("y ~ a + rare", rows, bounds={"rare": (-3, None)}).coef["rare"] == -3


def test_dependent_columns_that_nothing_restrains_are_named():
    rows = table().eval("d = 2 * a")
    with pytest.warns(lk.Notice, match="Dropped.*: d"):
        model = lk.fit("y ~ a + b + d", rows, alpha=0.1, penalty_factor={"a": 0, "d": 0})
    assert np.isnan(model.coef["d"])
    without = lk.fit("y ~ a + b", rows, alpha=0.1, penalty_factor={"a": 0})
    np.testing.assert_allclose(model.coef[:3], without.coef)
    bounded = lk.fit("y ~ a + d", rows, bounds={"a": (-9, 9), "d": (-9, 9)})
    assert "fit equally well" in str(bounded.summary())


def test_a_bound_that_holds_is_an_offset_and_one_that_does_not_is_nothing():
    rows = table()
    held = lk.fit("y ~ a + b", rows, bounds={"b": (0.1, None), "a": (None, 50)})
    assert held.coef["b"] == 0.1
    np.testing.assert_allclose(held.coef[:2], lk.fit("y ~ a", rows, offset="0.1 * b").coef)
    assert "bounds hold 1 of 2" in str(held.summary())


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_multinomial_has_an_equation_for_every_class(l1_ratio):
    X, _ = made()
    y = np.digitize(X[:, 0] + np.random.default_rng(3).normal(0, 5, len(X)), [-2, 3])
    model = lk.fit_arrays(X, y, multinomial=True, alpha=0.02, l1_ratio=l1_ratio)
    coef, sd = model.coef.to_numpy().reshape(3, -1), X.std(axis=0)
    np.testing.assert_allclose(model.probability(X), softmax(X @ coef[:, 1:].T + coef[:, 0], 1))
    u = coef[:, 1:] * sd
    slopes = scores(model, X, np.eye(3)[y]).T / sd + 0.02 * (1 - l1_ratio) * u
    np.testing.assert_allclose(slopes[u != 0], -0.02 * l1_ratio * np.sign(u[u != 0]), atol=1e-8)
    assert (abs(slopes) <= 0.02 * l1_ratio + 1e-8).all()


def test_multinomial_bounds_without_a_penalty_keep_the_baseline():
    rows = table()
    free = lk.fit("g ~ a + b", rows, multinomial=True)
    loose = lk.fit("g ~ a + b", rows, multinomial=True, bounds={"a": (-9, 9)})
    pd.testing.assert_series_equal(loose.coef, free.coef, rtol=1e-6)
    held = lk.fit("g ~ a + b", rows, multinomial=True, bounds={"a": (1, None)})
    assert held.coef.xs("a", level="term").min() == 1


def test_gradient_descent_reaches_the_ridge_optimum():
    X, y = made()
    descended = lk.fit_arrays(X, y, alpha=0.05, solver="gd")
    np.testing.assert_allclose(descended.coef, lk.fit_arrays(X, y, alpha=0.05).coef, atol=1e-3)
    assert descended.costs[-1] < descended.costs[0]


def test_reaching_max_iter_is_an_error():
    with pytest.raises(lk.ConvergenceError, match="max_iter"):
        lk.fit_arrays(*made(), alpha=0.001, l1_ratio=1, max_iter=1)


def test_gaps_are_dropped_and_overflowing_values_refused():
    X, y = made()
    want = lk.fit_arrays(X[1:], y[1:], alpha=0.01, l1_ratio=1).coef
    X[0, 2] = np.nan
    np.testing.assert_allclose(lk.fit_arrays(X, y, alpha=0.01, l1_ratio=1).coef, want, 1e-7)
    X[0, 2] = 1e200
    with pytest.raises(lk.DataError, match="x2"):
        lk.fit_arrays(X, y, alpha=0.01, l1_ratio=1)


def test_a_streamed_file_gives_the_same_fit(tmp_path):
    rows = table(12_000)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    formula, options = "y ~ a + b + c + g", {"alpha": 0.002, "l1_ratio": 0.9}
    streamed = lk.fit(formula, tmp_path / "rows.csv", memory_limit="1MB", **options)
    assert not streamed.training().rows.blocks.in_memory
    np.testing.assert_allclose(streamed.coef, lk.fit(formula, rows, **options).coef, atol=1e-7)


def test_dask_arrays_give_the_same_fit_on_a_working_set():
    import dask.array as da

    X, y = made(200, 1100)
    chunked = lk.fit_arrays(
        da.from_array(X, (70, -1)), da.from_array(y, 70), alpha=0.06, l1_ratio=1
    )
    np.testing.assert_allclose(chunked.coef, lk.fit_arrays(X, y, alpha=0.06, l1_ratio=1).coef, 1e-4)


def test_a_working_set_of_factor_levels_agrees_with_dense_indicators():
    rng = np.random.default_rng(0)
    level, x = rng.integers(0, 700, 3000), rng.standard_normal(3000)
    rows = pd.DataFrame({"y": rng.random(3000) < expit(x + 3 * (level < 40)), "x": x, "g": level})
    X = np.column_stack([x, pd.get_dummies(level, drop_first=True)]).astype(float)
    lasso = {"alpha": 0.017, "l1_ratio": 1, "standardize": True}
    coded = lk.fit("y ~ x + C(g)", rows, **lasso).coef
    assert 5 < np.count_nonzero(coded) < 100
    np.testing.assert_allclose(coded, lk.fit_arrays(X, rows.y, **lasso).coef, atol=1e-5)


def test_a_million_sparse_columns():
    rng = np.random.default_rng(0)
    words = (10 ** rng.uniform(0, 6, 40_000)).astype(np.int64)
    X = sp.csr_array((np.ones(len(words)), words, np.arange(0, 40_001, 10)), (4000, 10**6))
    y = rng.random(4000) < expit(X @ rng.standard_normal(10**6))
    model = lk.fit_arrays(X, y, alpha=1e-3, l1_ratio=1, standardize=False)
    slopes, coef = scores(model, X, y), model.estimate.theta[1:]
    pull = -1e-3 * np.sign(coef)
    np.testing.assert_allclose(slopes[coef != 0], pull[coef != 0], atol=1e-8)
    assert abs(slopes[coef == 0]).max() <= 1e-3


def test_a_lasso_on_a_factor_with_too_many_levels_for_a_hessian():
    rng = np.random.default_rng(0)
    level, x = rng.integers(0, 20_000, 100_000), rng.standard_normal(100_000)
    y = rng.random(len(x)) < expit(x + rng.normal(0, 2, 20_000)[level])
    rows = pd.DataFrame({"y": y, "x": x, "g": level})
    model = lk.fit("y ~ x + C(g)", rows, alpha=5e-6, l1_ratio=1, standardize=False)
    residuals = pd.Series(model.probability(rows) - y).groupby(level).sum().to_numpy()[1:]
    coef = model.coef.filter(like="C(g)").to_numpy()
    assert np.count_nonzero(coef) > 10_000
    np.testing.assert_allclose(residuals[coef != 0], -0.5 * np.sign(coef[coef != 0]), atol=1e-5)
    assert abs(residuals[coef == 0]).max() <= 0.5 + 1e-5
