"""The same hard problems in other forms, and with other models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.linalg import helmert
from stress import judge, problems
from stress.checks import check_maximum, check_ridge, counted_rows, rank, refused_only_if

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")
seeded = pytest.mark.parametrize("seed", problems.seeds(0.12))


def fitted(X, problem, **options):
    return lk.fit_arrays(X, problem.y, weights=problem.weights, offset=problem.offset, **options)


def as_sparse(X, seed):
    matrix = (sp.csr_array, sp.csc_matrix)[seed % 2](X if seed % 3 else np.ones(X.shape))
    if seed % 3 == 0:  # with its zeros stored
        matrix.data[:] = X.ravel("CF"[seed % 2])
    if seed % 5 == 0:
        matrix.indices, matrix.indptr = matrix.indices.astype(int), matrix.indptr.astype(int)
    return matrix


def lightly_weighted(seed):
    """Sparse columns are not centred, so with a far origin and weights in the millions, rounding
    is more than the checks allow: a standard error is then a thousandth of its usual size."""
    problem = problems.make(seed)
    if problem.weights is not None and problem.weights.max() > 1e3:
        problem.weights = np.sign(problem.weights)
    return problem


@pytest.mark.parametrize("seed", sorted({*problems.seeds(0.12), 422}))
def test_sparse(seed):
    problem = lightly_weighted(seed)
    check_maximum(fitted(as_sparse(problem.X, seed), problem), problem)


@seeded
def test_sparse_ridge(seed):
    problem = lightly_weighted(seed)
    check_ridge(as_sparse(problem.X, seed), problem, C=10.0 ** (seed % 7 - 3))


@seeded
def test_float32(seed):
    problem = problems.make(seed)
    X = problem.X.astype(np.float32)
    exact = X[:, : problem.scaled.shape[1]].astype(float)
    exact -= np.median(exact, axis=0)
    scaled = exact / np.where(exact.any(axis=0), np.abs(exact).mean(axis=0), 1)
    # Dependent to about float32's rounding, a column may be kept or dropped: leave those out.
    while 1e5 < np.linalg.cond(judge.with_constant(scaled)) < 1e12:
        X, scaled = X[:, : scaled.shape[1] - 1], scaled[:, :-1]
        problem = replace(problem, dependent=0)
    check_maximum(fitted(X, problem), replace(problem, X=X.astype(float), scaled=scaled))


@seeded
def test_trials(seed):
    problem, rng = problems.make(seed), np.random.default_rng(seed)
    trials = rng.integers(1, 6, len(problem.y))
    events = np.where(rng.random(len(trials)) < 0.05, trials // 2, trials * problem.y)
    model = fitted(problem.X, replace(problem, y=events), trials=trials)
    weights = trials * (1.0 if problem.weights is None else problem.weights)
    check_maximum(model, replace(problem, y=events / trials, weights=weights))


@seeded
def test_no_intercept(seed):
    """The caller's own column of ones gives the same model, with nothing centred."""
    problem = problems.make(seed)
    with refused_only_if(seed in problems.FLAT):
        check_without_intercept(problem)


def check_without_intercept(problem):
    model = fitted(judge.with_constant(problem.X), problem, intercept=False)
    _, y, _, _, scaled = counted_rows(problem)
    table = model.table(ci="wald")
    kept = table["coef"].notna().to_numpy()
    assert kept.sum() == rank(scaled)
    if len(y) <= 1000:
        perfect, found = judge.perfectly_predicted(scaled, y), model.separation
        assert perfect.sum() == (found.n_perfectly_predicted if found else 0)
    if not model.separation:
        check_maximum(model, problem)


@seeded
def test_limit(seed):
    """The finite terms are those of a fit to the rows that are not predicted perfectly."""
    with refused_only_if(seed in problems.FLAT):
        check_limit(problems.make(seed))


def check_limit(problem):
    X, y, weights, offset, scaled = counted_rows(problem)
    if len(y) > 1000:
        return
    core = ~judge.perfectly_predicted(scaled, y)
    try:
        model = fitted(problem.X, problem, separation="limit")
    except lk.SeparationError as error:
        assert "no coefficient has a finite limit" in str(error)
        assert rank(scaled[core]) < rank(scaled)
        return
    rest = lk.fit_arrays(X[core], y[core], weights=weights[core], offset=offset[core])
    table, truth = model.table(ci="wald"), rest.table(ci="wald")
    finite = np.isfinite(table["coef"])
    assert rest.separation is None
    assert (abs(table["coef"] - truth["coef"]) < 1e-5 * truth["se"])[finite].all()
    np.testing.assert_allclose(table["se"][finite], truth["se"][finite], rtol=1e-5)


@pytest.mark.parametrize("seed", sorted({*problems.seeds(0.12), *problems.FLAT}))
def test_firth(seed):
    problem = problems.make(seed)
    table = fitted(problem.X, problem, firth=True).table(ci="wald").dropna(subset="coef")
    X, y, weights, offset, scaled = counted_rows(problem)
    assert len(table) == rank(scaled)
    X = X[:, [int(name[1:]) for name in table.index[1:]]]
    distance, se = judge.firth_distance(X, y, weights, offset, table["coef"].to_numpy())
    assert distance < 1e-4
    np.testing.assert_allclose(table["se"], se, rtol=1e-5)


@seeded
def test_lasso_estimator(seed):
    problem, C, share = (
        problems.make(seed, tiny_weights=True),
        10.0 ** (seed % 7 - 3),
        (1.0, 0.5)[seed % 2],
    )
    given = as_sparse(problem.X, seed // 4) if seed % 4 < 2 else problem.X
    model = lk.LogisticRegression(C=C, l1_ratio=share).fit(given, problem.y, problem.weights)
    X, y, weights, _, _ = counted_rows(problem)
    coef = np.r_[model.intercept_, model.coef_[0]]
    assert judge.lasso_distance(X, y, weights, 0.0, coef, (1 - share) / C, share / C) < 0.01


@seeded
def test_lasso(seed):
    problem, alpha, share = problems.make(seed), 10.0 ** -(seed % 5 + 1), (1.0, 0.5)[seed % 2]
    coef = (
        fitted(problem.X, problem, alpha=alpha, l1_ratio=share, standardize=True)
        .coef.fillna(0)
        .to_numpy()
    )
    X, y, weights, offset, _ = counted_rows(problem)
    sd = np.sqrt(np.average((X - np.average(X, 0, weights)) ** 2, 0, weights))
    ridge, lasso = weights.sum() * alpha * np.array([(1 - share) * sd**2, share * sd])
    assert judge.lasso_distance(X, y, weights, offset, coef, ridge, lasso) < 1e-3


def known_shortfall(request, seed, reasons):
    if seed in reasons:
        request.applymarker(pytest.mark.xfail(reason=reasons[seed]))


def with_classes(seed):
    problem, rng, classes = problems.make(seed), np.random.default_rng(seed), 3 + seed % 2
    y = np.where(problem.y == 1, rng.integers(1, classes, len(problem.y)), 0)
    y[:classes] = range(classes)
    weights = problem.weights
    if weights is not None:
        weights[:classes] = np.ceil(np.median(weights[weights > 0]))
    return replace(problem, y=y, offset=None), classes


@pytest.mark.parametrize("seed", sorted({*problems.seeds(0.12), 293, 339, 488}))
def test_multinomial(seed, request):
    """In 339 and 488, the separated rows are so far out that their probabilities vanish."""
    known_shortfall(request, seed, {517: "refused: weights of 1e6 and 1e12 with separation"})
    problem, classes = with_classes(seed)
    model = fitted(problem.X, problem, multinomial=True)
    X, y, weights, _, scaled = counted_rows(problem)
    table = model.table(ci="wald")
    kept = table["coef"].notna().to_numpy().reshape(classes - 1, -1)
    assert (kept.sum(axis=1) == rank(scaled)).all()
    if len(y) <= 700:
        perfect, found = judge.separable_pairs(scaled, y, classes), model.separation
        assert perfect.sum() == (found.n_perfectly_predicted if found else 0)
    if not model.separation:
        table, X = table[kept.ravel()], X[:, kept[0, 1:]]
        coef, contrast = table["coef"].to_numpy().reshape(classes - 1, -1).T, np.eye(classes)[:, 1:]
        distance, se = judge.multinomial_newton(X, y, weights, coef, contrast, 0 * coef[:, 0])
        assert distance < 1e-5
        np.testing.assert_allclose(table["se"], se, rtol=1e-5)


@pytest.mark.parametrize("seed", sorted({*problems.seeds(0.12), 150, 488}))
def test_multinomial_estimator(seed):
    (problem, classes), C = with_classes(seed), 10.0 ** (seed % 7 - 3)
    model = lk.LogisticRegression(C=C).fit(problem.X, problem.y, problem.weights)
    X, y, weights, _, _ = counted_rows(problem)
    contrast, ridge = helmert(classes).T, np.r_[0, np.full(X.shape[1], 1 / C)]
    coef = np.vstack([model.intercept_, model.coef_.T]).astype(judge.LONG) @ contrast
    assert judge.multinomial_newton(X, y, weights, coef, contrast, ridge)[0] < 0.02


@pytest.mark.parametrize("seed", sorted({*problems.seeds(0.12), 23, 33, 53, 57, 127}))
def test_factors(seed, request):
    """Rare, nested and one-sided levels, empty cells, and a slope by level far from the origin."""
    known_shortfall(request, seed, {113: "refused: separation within uncentred x:g columns"})
    rng = np.random.default_rng(seed)
    n = int(10 ** rng.uniform(1.5, 3))
    g, h = (rng.choice(k, n, p=rng.dirichlet(np.ones(k))) for k in rng.integers(2, 7, 2))
    g[:3], h[:3] = (0, 1, 2), (0, 1, 0)
    x = np.round(rng.standard_normal(n) * 1000)
    y = rng.random(n) < 1 / (1 + np.exp(rng.normal(0, 1, 7)[g] + x / 1000))
    y[g == 0] &= seed % 3 > 0
    y[1:3] = False, True
    G, H = np.eye(7)[g], np.eye(7)[h]
    cells, slopes = np.eye(49)[7 * g + h], G * x[:, None] / 1000
    formula, columns = [
        ("g * h + x", [cells, x / 1000]),
        ("wider + g + h", [G, H]),
        ("g + wider + x:g", [G, slopes]),
        ("x * g + h", [G, H, slopes]),
        ("0 + g:h + x", [cells, x / 1000]),
    ][seed % 5]
    words = np.array(list("abcdefg"))
    data = {"g": words[g], "h": words[h], "wider": words[g // 2], "x": x + 1.7e9 * (seed % 2)}
    data = pd.DataFrame(data | {"y": y})
    model = lk.fit(f"y ~ {formula}", data)
    scaled = np.column_stack(columns)
    assert model.coef.notna().sum() == rank(scaled)
    perfect, found = judge.perfectly_predicted(scaled, y * 1.0), model.separation
    assert perfect.sum() == (found.n_perfectly_predicted if found else 0)
    # The other rows keep their own maximum likelihood.
    residuals = y - np.asarray(model.probability(data))
    assert np.abs(residuals[~perfect] @ scaled[~perfect]).max(initial=0) < 1e-6


def test_a_separated_reference_level_beside_a_timestamp_narrows_no_interval():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": rng.choice(list("abc"), 400), "x": rng.normal(1.7e9, 1000, 400)})
    data["y"] = (rng.random(400) < 0.5) & (data["g"] != "a")
    table = lk.fit("y ~ x * g", data).table()
    assert ((table["upper"] - table["lower"]) / table["se"]).between(3, 6).all()


@pytest.mark.parametrize("seed", sorted({*problems.seeds(0.02), 9, 119}))
def test_sampled_and_stale_hessians(seed):
    """In 9 and 119, a last step that nothing checked would undo a rare column's coefficient."""
    rng = np.random.default_rng(seed)
    p = int(10 ** rng.uniform(1.3, 2.4))
    n = int(10 ** rng.uniform(3.3, np.log10(2e6 / p)))
    X = rng.standard_t(rng.choice([1, 2, 30]), (n, p)) + rng.normal(0, seed % 3, (n, 1))
    rare = rng.random(p) < rng.choice([0.1, 0.5, 0.95])
    X[:, rare] = rng.random((n, rare.sum())) < 10 ** rng.uniform(0.5, 2.5, rare.sum()) / n
    odds = np.clip(X, -5, 5) @ rng.normal(0, 10 ** rng.uniform(-0.5, 1) / p**0.5, p)
    y = (odds - rng.choice([0, 5]) > rng.logistic(size=n)) * 1.0
    X *= 10 ** rng.uniform(-3, 3, p) if seed % 2 else 1
    C = 10.0 ** (seed % 5 * 2 - 2)
    given = sp.csr_array(X) if seed % 4 == 3 else X
    model = lk.LogisticRegression(C=C).fit(given, y)
    A, ridge = judge.with_constant(X), np.r_[0, np.full(p, 1 / C)]
    coef = np.r_[model.intercept_, model.coef_[0]]
    chance, other = (
        values.astype(float) for values in judge.probabilities(A @ coef + judge.LONG(0))
    )
    gradient = (y - chance) @ A - ridge * coef
    hessian = (A.T * (chance * other)) @ A + np.diag(ridge)
    assert gradient @ np.linalg.solve(hessian, gradient) < 0.03**2
    model = lk.LogisticRegression(C=C, l1_ratio=1).fit(given, y)
    coef = np.r_[model.intercept_, model.coef_[0]]
    assert judge.lasso_distance(X, y, np.ones(n), 0.0, coef, 0.0, 1 / C) < 0.03
    model = lk.fit_arrays(given, y)
    if not model.separation:
        table = model.table(ci="wald").dropna(subset="coef")
        A = A[:, model.coef.notna()]
        chance = judge.probabilities(A @ table["coef"].to_numpy() + judge.LONG(0))[0].astype(float)
        cov, gradient = np.linalg.inv((A.T * (chance * (1 - chance))) @ A), (y - chance) @ A
        assert gradient @ cov @ gradient < 1e-10
        np.testing.assert_allclose(table["se"], cov.diagonal() ** 0.5, rtol=1e-5)
