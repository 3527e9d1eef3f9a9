"""Seeded rows, and a plain NumPy logistic regression to check against."""

import numpy as np
import pandas as pd
from scipy import optimize, special


def sample(n=300, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.integers(-40, 40, n) / 16,
            "z": rng.normal(size=n),
            "d": rng.integers(2, size=n),
            "g": rng.choice(list("abc"), n),
            "site": rng.integers(40, size=n),
            "w": rng.integers(1, 4, n),
        }
    )
    odds = 0.6 * table.x - 0.5 * table.d + 0.7 * (table.g == "b") + 0.3 * table.z**2 - 0.4
    table["y"] = (rng.random(n) < special.expit(odds)).astype(int)
    table["k"] = np.where(table.y, "high", rng.choice(["low", "mid"], n))
    return table


def with_no_events(n=300):
    """Level c has no events."""
    table = sample(n)
    table.loc[table.g == "c", ["y", "k"]] = [0, "low"]
    return table.drop(table.index[table.g == "c"][12:]).reset_index(drop=True)


def loss(X, y, beta):
    return np.sum(np.logaddexp(0, X @ beta) - y * (X @ beta))


def firth_loss(X, y, beta):
    p = special.expit(X @ beta)
    return loss(X, y, beta) - np.linalg.slogdet(X.T @ (X * (p * (1 - p))[:, None]))[1] / 2


def lowest(function, start, held=None):
    """The minimum by SciPy, with some coefficients held at given values."""
    held = held or {}
    free = [j for j in range(len(start)) if j not in held]

    def filled(values):
        beta = np.zeros(len(start))
        beta[free], beta[list(held)] = values, list(held.values())
        return function(beta)

    return optimize.minimize(filled, np.array(start)[free], jac="3-point", tol=1e-9).fun
