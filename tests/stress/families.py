"""Seeded problems too large for an exact Hessian at every step, each hard in its own way."""

import numpy as np
import scipy.sparse as sp
from scipy.special import expit


def _normal(rng):
    """Tall enough for a sample's Hessian, or wide enough for a diagonal."""
    n, p = [(24_000, 24), (6000, 90), (2200, 260)][rng.integers(3)]
    X = rng.standard_normal((n, p))
    return X, X[:, 3:] @ rng.standard_normal(p - 3) * rng.uniform(0.5, 2) / p**0.5


def _levels(rng, n, count):
    level = rng.integers(count, size=n)
    X = sp.csr_array((np.ones(n), level, np.arange(n + 1)), shape=(n, count))
    return X, rng.standard_normal(count)[level]


def _times(rng, n):
    """When something started and ended, in seconds since 1970, and the effect of its length."""
    typical = 10 ** rng.uniform(1.3, 3)
    seconds, started = rng.exponential(typical, n), 1.7e9 + 3e7 * rng.random(n)
    return np.column_stack([started, started + seconds]), seconds / typical - 1


def near_duplicates(rng):
    if rng.random() < 0.2:  # every level of a factor too wide for a Hessian has a near twin
        levels, odds = _levels(rng, 8000, 2600)
        twins = sp.diags_array(1 + 0.01 * rng.standard_normal(len(odds))) @ levels
        return sp.hstack([levels, twins], "csr"), odds, None, 10 ** rng.uniform(2, 4)
    X, odds = _normal(rng)
    odds += X[:, 0] + 0.5 * X[:, 1]
    X[:, 1] = X[:, 0] + 10 ** rng.uniform(-5.5, -3) * X[:, 1]
    return X, odds, None, 10 ** rng.uniform(0, 6)


def dense_timestamps(rng):
    X, odds = _normal(rng)
    X[:, :2], effect = _times(rng, len(X))
    return X, odds + effect, None, 10 ** rng.uniform(-1, 2)


def sparse_timestamps(rng):
    X, odds = _levels(rng, 9000, rng.choice([300, 1500, 5500]))
    times, effect = _times(rng, len(odds))
    return sp.hstack([sp.csr_array(times), X], "csr"), odds + effect, None, 10 ** rng.uniform(-1, 1)


def sentinels(rng):
    """Most lie on the side that their row's outcome favours, where they hide the other rows."""
    X, odds = _normal(rng)
    odds += X[:, :3].sum(axis=1) / 3
    for column in rng.choice(6, rng.integers(2, 6), replace=False):
        rows = rng.choice(len(X), rng.integers(1, 3))
        X[rows, column] = rng.choice([999_999, 999_999_999, 1e12])
        odds[rows] += 2
    return X, odds, None, 10 ** rng.uniform(-1, 2)


def common_factor(rng):
    X, odds = _normal(rng)
    factors = rng.standard_normal((len(X), rng.integers(1, 4)))
    X += factors @ rng.normal(0, 10 ** rng.uniform(0, 2), (factors.shape[1], X.shape[1]))
    return X, odds + factors[:, 0], None, 10 ** rng.uniform(-1, 2)


def equicorrelated(rng):
    X, odds = _normal(rng)
    own = 10 ** rng.uniform(-4, -0.3)
    X = own**0.5 * X + (1 - own) ** 0.5 * rng.standard_normal((len(X), 1))
    return X, odds, None, 10 ** rng.uniform(-1, 3)


def huge_C(rng):
    """Some rare columns have one outcome, so that only the penalty holds them."""
    X, odds = _normal(rng)
    X[:, :3] = rng.random((len(X), 3)) < 5 / len(X)
    return X, odds + 30 * (X[:, 0] - X[:, 1]), None, 10 ** rng.uniform(4, 9)


def heavy_weights(rng):
    """On word counts, beside a factor that may be too wide for a Hessian."""
    levels, odds = _levels(rng, 5000, rng.choice([200, 5200]))
    words = sp.csr_array(rng.poisson(3 / np.arange(3, 63), (len(odds), 60)).astype(float))
    weights = np.where(rng.random(len(odds)) < 0.02, np.round(10 ** rng.uniform(2, 4)), 1.0)
    odds += words @ rng.normal(0, 0.3, 60)
    return sp.hstack([words, levels], "csr"), odds, weights, 10 ** rng.uniform(-1.5, 2.5)


FAMILIES = [
    near_duplicates, dense_timestamps, sparse_timestamps, sentinels, common_factor, equicorrelated,
    huge_C, heavy_weights,
]  # fmt: skip


def make(seed):
    """X, y, the weights and C."""
    rng = np.random.default_rng(seed)
    X, odds, weights, C = FAMILIES[seed % len(FAMILIES)](rng)
    return X, (rng.random(len(odds)) < expit(odds)).astype(float), weights, C
