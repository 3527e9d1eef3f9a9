"""What must hold of a fit, whatever form its data came in."""

from contextlib import contextmanager

import numpy as np
import pytest
from stress import judge

import logitkit as lk


@contextmanager
def unless_flat():
    """The one refusal allowed: a maximum that double precision cannot locate."""
    try:
        yield
    except lk.ConvergenceError as error:
        assert "flat to rounding error" in str(error)
        pytest.skip(f"refused: {error}")


def counted_rows(problem):
    n = len(problem.y)
    weights = np.ones(n) if problem.weights is None else problem.weights
    offset = np.zeros(n) if problem.offset is None else problem.offset
    return (values[weights > 0] for values in (problem.X, problem.y, weights, offset, problem.tame))


def rank(tame):
    return np.linalg.matrix_rank(judge.with_constant(tame)) if len(tame) else 0


def diverging(tame, perfect):
    """For each independent column, whether the other rows leave its coefficient open."""
    core = tame[~perfect]
    return [rank(np.delete(core, j, axis=1)) == rank(core) for j in range(tame.shape[1])]


def check_maximum(model, problem):
    X, y, weights, offset, tame = counted_rows(problem)
    table = model.table(ci="wald")
    kept = table["coef"].notna().to_numpy()
    assert kept.sum() == rank(tame)
    assert not (problem.dependent and kept[-1])
    X, tame = X[:, kept[1:]], tame[:, kept[1 : 1 + tame.shape[1]]]

    ridge, found = np.zeros(kept.sum()), model.separation
    if len(y) <= 1000:
        perfect = judge.perfectly_predicted(tame, y)
        assert perfect.sum() == (found.n_perfectly_predicted if found else 0)
    if found:
        named = table.index[kept].isin(found.terms)[1:]
        if len(y) <= 1000 and np.allclose(abs(np.corrcoef(X.T, tame.T).diagonal(len(X.T))), 1):
            assert list(named) == diverging(tame, perfect)
        mean, total = np.average(X, 0, weights), weights.sum()
        sd = np.sqrt(weights @ (X - mean) ** 2 / (total - 1 if total > 1 else total))
        ridge[1:] = named * (np.where(np.isin(X, [0, 1]).all(axis=0), 1, 2 * sd) / 2.5) ** 2

    step, se, moves = judge.newton(X, y, weights, offset, table["coef"].to_numpy()[kept], ridge)
    assert np.abs(step / se).max() < 1e-6
    np.testing.assert_allclose(table["se"][kept], se, rtol=1e-6)
    assert found or np.abs(moves).max() < 0.5  # Stiemke's lemma: there is no separation


def check_ridge(X, problem, C):
    fitted = lk.LogisticRegression(C=C).fit(X, problem.y, problem.weights)
    X, y, weights, _, _ = counted_rows(problem)
    coef = np.concatenate([fitted.intercept_, fitted.coef_[0]])
    step, se, _ = judge.newton(X, y, weights, 0.0, coef, np.r_[0, np.full(X.shape[1], 1 / C)])
    assert np.abs(step / se).max() < 0.01
