"""What must hold of a fit, whatever form its data came in."""

import re
from contextlib import contextmanager

import numpy as np
from scipy.linalg import qr
from stress import judge

import logitkit as lk


@contextmanager
def refused_only_if(listed):
    """A maximum that double precision cannot locate may be refused, for a seed listed as such."""
    try:
        yield
    except lk.ConvergenceError as error:
        if not listed or not re.search("flat to rounding|in double precision", str(error)):
            raise


def counted_rows(problem):
    n = len(problem.y)
    weights = np.ones(n) if problem.weights is None else problem.weights
    offset = np.zeros(n) if problem.offset is None else problem.offset
    return (
        values[weights > 0] for values in (problem.X, problem.y, weights, offset, problem.scaled)
    )


def rank(scaled):
    return np.linalg.matrix_rank(judge.with_constant(scaled)) if len(scaled) else 0


def diverging(scaled, perfect):
    """For each independent column, whether the other rows leave its coefficient open."""
    core = scaled[~perfect]
    return [rank(np.delete(core, j, axis=1)) == rank(core) for j in range(scaled.shape[1])]


def check_maximum(model, problem):
    X, y, weights, offset, scaled = counted_rows(problem)
    table = model.table(ci="wald")
    kept = table["coef"].notna().to_numpy()
    assert kept.sum() == rank(scaled)
    assert not (problem.dependent and kept[-1])
    X, scaled = X[:, kept[1:]], scaled[:, kept[1 : 1 + scaled.shape[1]]]

    found, coef, se = model.separation, table["coef"].to_numpy()[kept], table["se"].to_numpy()[kept]
    perfect = np.zeros(len(y), bool)
    if len(y) <= 1000 or found:
        perfect = judge.perfectly_predicted(scaled, y)
        assert perfect.sum() == (found.n_perfectly_predicted if found else 0)
    if not found:
        step, true_se, moves = judge.newton(X, y, weights, offset, coef, 0 * coef)
        assert np.abs(step / true_se).max() < 1e-6
        np.testing.assert_allclose(se, true_se, rtol=1e-6)
        assert np.abs(moves).max() < 0.5  # Stiemke's lemma: there is no separation
        return
    named = table.index[kept].isin(found.terms)[1:]
    if np.allclose(abs(np.corrcoef(X.T, scaled.T).diagonal(len(X.T))), 1):
        assert list(named) == diverging(scaled, perfect)
    mean, total = np.average(X, 0, weights), weights.sum()
    sd = np.sqrt(weights @ (X - mean) ** 2 / (total - 1 if total > 1 else total))
    ridge = np.r_[0, named * (np.where(np.isin(X, [0, 1]).all(axis=0), 1, 2 * sd) / 2.5) ** 2]
    if perfect.all():  # the prior settles every direction
        step, true_se, _ = judge.newton(X, y, weights, offset, coef, ridge)
        assert np.abs(step / true_se).max() < 1e-6
        np.testing.assert_allclose(se, true_se, rtol=1e-6)
    else:
        _check_limit(
            X[~perfect], scaled[~perfect], *(v[~perfect] for v in (y, weights, offset)), coef
        )


def _check_limit(X, scaled, y, weights, offset, coef):
    """The rows that are not predicted perfectly keep their own maximum likelihood."""
    independent = qr(scaled - scaled[0], mode="r", pivoting=True)[1][: rank(scaled) - 1]
    A, centred, _ = judge.centred(X, coef)
    zeros = np.zeros(1 + len(independent))
    step, se, _ = judge.newton(
        scaled[:, independent], y, weights, A @ centred + offset, zeros, zeros
    )
    assert np.abs(step / se).max() < 1e-6


def check_ridge(X, problem, C):
    fitted = lk.LogisticRegression(C=C).fit(X, problem.y, problem.weights)
    X, y, weights, _, _ = counted_rows(problem)
    coef = np.concatenate([fitted.intercept_, fitted.coef_[0]])
    step, se, _ = judge.newton(X, y, weights, 0.0, coef, np.r_[0, np.full(X.shape[1], 1 / C)])
    assert np.abs(step / se).max() < 0.01
