"""`path`, `alpha="cv"` and their folds."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import brentq
from scipy.special import expit

import logitkit as lk
from logitkit.data.block import Block
from logitkit.data.source import MemorySource
from logitkit.fitting.folds import make_folds


def made(n=200, p=8):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)) * (rng.random((n, p)) < 0.6)
    return X * rng.uniform(0.5, 5, p), (rng.random(n) < expit(2 * X[:, 0] - X[:, 1])).astype(int)


def block_of(y, **more):
    return Block(np.empty((len(y), 0)), 1, y=np.asarray(y, float), **more)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(("p", "l1_ratio"), [(8, 0.0), (8, 1.0), (300, 0.5)])
def test_a_path_is_the_single_fits_in_the_order_given(form, p, l1_ratio):
    X, y = made(p=p)
    alphas, weights = [0.03, 0.2, 0.01, 0.03, 0.05], np.linspace(0.5, 2, len(y))
    found = lk.path(form(X), y, alphas=alphas, l1_ratio=l1_ratio, weights=weights)
    assert list(found.alphas) == alphas
    for alpha, intercept, coef in zip(alphas, found.intercepts, found.coefs, strict=True):
        single = lk.fit_arrays(X, y, alpha=alpha, l1_ratio=l1_ratio, weights=weights).coef
        np.testing.assert_allclose([intercept, *coef], single, atol=1e-6)
        assert ((coef == 0) == (single[1:] == 0)).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0.5},
        {"standardize": False},
        {"intercept": False},
        {"offset": np.arange(200) / 99},
    ],
)
def test_default_alphas_start_where_the_first_column_comes_in(options):
    X, y = made()
    found = lk.path(X, y, **options)
    assert found.coefs.shape == (100, 8)
    assert found.alphas[-1] / found.alphas[0] == pytest.approx(1e-4)
    assert not found.coefs[0].any()
    assert lk.path(X, y, [0.9999 * found.alphas[0]], **options).coefs.any()


@pytest.mark.parametrize("kind", ["float32", "far off", "offset"])
def test_columns_left_out_of_the_working_set_are_checked_exactly(kind):
    X, y = made(100, 600)
    X, offset = X.round(), np.linspace(-2, 2, 100) * (kind == "offset")
    given = {"float32": X.astype(np.float32), "far off": X + 1e14}.get(kind, X)
    found = lk.path(given, y, 40, offset=offset, standardize=False)
    for alpha, coef in zip(found.alphas, found.coefs, strict=True):
        z = X @ coef + offset
        z += brentq(lambda b, z=z: (expit(z + b) - y).sum(), -30, 30)
        assert abs(X.T @ (expit(z) - y)).max() / 100 == pytest.approx(alpha, rel=1e-5)


def test_cross_validation_on_dask_has_the_same_folds():
    import dask.array as da

    X, y = made(60, 2)
    options = {"alpha": "cv", "cv": 2, "l1_ratio": 1}
    chunked = lk.fit_arrays(da.from_array(X, (35, -1)), da.from_array(y, 35), **options)
    want = lk.fit_arrays(X, y, **options).result.penalty
    np.testing.assert_allclose(chunked.result.penalty.cv_mean, want.cv_mean, 1e-6)


def test_unpenalised_columns_are_in_from_the_start():
    X, y = made()
    found = lk.path(X, y, 5, penalty_factor={"x0": 0})
    assert list(np.flatnonzero(found.coefs[0])) == [0]
    assert found.coefs[0, 0] == pytest.approx(lk.fit_arrays(X[:, 0], y).coef["x0"])


def test_a_multinomial_path():
    X, y = made()
    y = y + (X[:, 2] > 1)
    found = lk.path(X, y, 6, l1_ratio=0.8, multinomial=True)
    single = lk.fit_arrays(X, y, alpha=found.alphas[2], l1_ratio=0.8, multinomial=True)
    both = np.column_stack([found.intercepts[2], found.coefs[2]])
    np.testing.assert_allclose(both.ravel(), single.coef, atol=1e-6)


def test_an_alpha_of_zero_is_the_plain_fit_unless_that_diverges():
    X, y = made()
    np.testing.assert_allclose(lk.path(X, y, [0.1, 0]).coefs[1], lk.fit_arrays(X, y).coef[1:])
    with pytest.raises(lk.SeparationError):
        lk.path(X, X[:, 0] > 0, [0.1, 0])


@pytest.mark.parametrize(
    "options", [{"alphas": []}, {"alphas": [-1]}, {"alphas": "cv"}, {"l1_ratio": 2}, {"alpha": 1}]
)
def test_bad_options(options):
    with pytest.raises(lk.OptionError, match=next(iter(options))):
        lk.path(*made(), **options)


def test_a_path_says_that_it_left_rows_out():
    X, y = made()
    want, X[0, 0] = lk.path(X[1:], y[1:], 3).coefs, np.nan
    with pytest.warns(lk.Notice, match="left out: 1"):
        np.testing.assert_allclose(lk.path(X, y, 3).coefs, want, 1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("counted", [False, True])
def test_tuning_is_by_log_loss_not_accuracy(l1_ratio, counted):
    rows = pd.DataFrame({"x": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": [20, 80, 5, 95]})
    options = {"weights": "n"} if counted else {}
    rows = rows if counted else rows.loc[rows.index.repeat(rows.n)]
    model = lk.fit("y ~ x", rows, alpha="cv", l1_ratio=l1_ratio, **options)
    np.testing.assert_allclose(model.probability({"x": [1, 0]}), [0.2, 0.05], atol=0.015)


def test_the_curve_is_that_of_separate_fits_standardised_inside_each_fold():
    X, y = made()
    model = lk.fit_arrays(X, y, alpha="cv", l1_ratio=1, cv=4, seed=3, alpha_rule="1se")
    penalty, block = model.result.penalty, block_of(y)
    fold = make_folds(MemorySource([block]), 2, 4, 3).of(block)
    losses = []
    for held in (fold == k for k in range(4)):
        p = lk.fit_arrays(X[~held], y[~held], alpha=penalty.alphas[25], l1_ratio=1)
        losses.append(-np.log(abs(1 - y[held] - p.probability(X[held]))).mean())
    assert penalty.cv_mean[25] == pytest.approx(np.mean(losses))
    assert penalty.cv_se[25] == pytest.approx(np.std(losses, ddof=1) / 2)
    best = penalty.cv_mean.argmin()
    near = penalty.cv_mean <= penalty.cv_mean[best] + penalty.cv_se[best]
    assert penalty.alpha == penalty.alphas[near].max() > penalty.alphas[best]
    np.testing.assert_allclose(penalty.path[near.argmax()], model.coef, atol=1e-6)


def test_grouped_folds_do_not_reward_memorising_a_cluster():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((30, 25)).repeat(6, axis=0), np.arange(180) // 6 % 2
    options = {"alpha": "cv", "cv": 3}
    assert lk.fit_arrays(X, y, **options).result.penalty.cv_mean.min() < 0.4
    grouped = lk.fit_arrays(X, y, cluster=np.arange(180) // 6, **options)
    assert grouped.result.penalty.cv_mean.min() > 0.6


def test_a_class_of_one_row_cannot_be_cross_validated():
    with pytest.raises(lk.OutcomeError, match="at least two rows"):
        lk.fit_arrays(made()[0], np.arange(200) == 7, alpha="cv")


@pytest.mark.parametrize("clustered", [False, True])
def test_folds_are_balanced_seeded_and_blind_to_parts(clustered):
    rng = np.random.default_rng(0)
    y, cluster = rng.choice(3, 1003, p=[0.9, 0.08, 0.02]), rng.integers(0, 50, 1003)
    block = block_of(y, cluster=cluster if clustered else None)
    parts = [block.take(rows) for rows in (slice(0, 400), slice(400, 400), slice(400, 1003))]
    fold = make_folds(MemorySource([block]), 3, 5).of(block)
    in_parts = make_folds(MemorySource(parts), 3, 5)
    assert (np.concatenate([in_parts.of(part) for part in parts]) == fold).all()
    assert (make_folds(MemorySource([block]), 3, 5, seed=1).of(block) != fold).mean() > 0.5
    if clustered:
        assert list((pd.crosstab(cluster, fold) > 0).sum()) == [10] * 5
    else:
        assert np.ptp(pd.crosstab(y, fold).to_numpy(), axis=1).max() <= 1


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_classes_intercepts_sum_to_zero_however_the_columns_are_stored(l1_ratio):
    heart = lk.example("heart")
    X, y = np.column_stack([heart["age"], heart["sex"] == "male"]), heart["chest_pain"]
    options = {"l1_ratio": l1_ratio, "multinomial": True}
    dense, sparse = (lk.fit_arrays(A, y, alpha=0.01, **options).coef for A in (X, sp.csr_array(X)))
    assert dense[:, "Intercept"].sum() == pytest.approx(0, abs=1e-12)
    assert lk.path(X, y, 5, **options).intercepts.sum(axis=1) == pytest.approx(0, abs=1e-12)
    if l1_ratio < 1:  # with an even number of classes, the lasso alone has many optima
        np.testing.assert_allclose(dense, sparse, atol=1e-6)
