"""Seeded problems that are hard in the ways that real data is."""

import os
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

#: In this seed one direction rests on rows with log odds beyond ±100, and so is flat to rounding.
FLAT = (530,)


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    #: Well-scaled columns with the same span as X, apart from the constant.
    scaled: np.ndarray
    #: How many columns of X are exact copies or sums of others.
    dependent: int


def seeds(share=1.0, least=0):
    return range(max(int(share * int(os.environ.get("LOGITKIT_STRESS_PROBLEMS", "150"))), least))


def make(seed, tiny_weights=False):
    """Tiny weights suit the estimator alone: `fit` takes fractions for sampling weights."""
    rng = np.random.default_rng(seed)

    def sometimes(chance):
        return rng.random() < chance

    n = int(rng.integers(20_000, 80_000) if sometimes(0.04) else 10 ** rng.uniform(0.8, 3))
    p = int(n + rng.integers(1, 6) if n < 25 and sometimes(0.5) else rng.integers(1, 13))
    kinds = rng.choice(6, p, p=[0.45, 0.1, 0.1, 0.15, 0.1, 0.1])
    draw = [
        lambda: rng.standard_normal(n),
        lambda: rng.lognormal(0, 1.5, n),
        lambda: rng.standard_t(2, n),
        lambda: rng.random(n) < rng.uniform(0.1, 0.9),
        lambda: rng.random(n) < rng.uniform(1, 8) / n,
        lambda: rng.integers(0, 4, n),
    ]
    scaled = np.column_stack([draw[kind]() for kind in kinds]).astype(float)
    strength = 10 ** rng.uniform(-0.5, 1.6 if sometimes(0.2) else 0.3)
    offset = rng.normal(0, rng.choice([0.5, 5]), n) if sometimes(0.1) else None
    odds = np.clip(scaled, -5, 5) @ rng.standard_normal(p) * strength / np.sqrt(p)
    odds += -np.log(n / 8) if sometimes(0.2) else rng.standard_normal()
    y = (rng.random(n) < expit(odds + (0 if offset is None else offset))).astype(float)
    y[:2] = 0, 1
    if sometimes(0.15):
        scaled[rng.integers(n), rng.integers(p)] = rng.choice([-1, 1]) * 10 ** rng.uniform(1, 4)

    X, smooth = scaled.copy(), np.flatnonzero(kinds == 0)
    if len(smooth) > 1 and n > 40 and np.abs(scaled).max() < 50 and sometimes(0.3):
        X[:, smooth[1]] = X[:, smooth[0]] + 10 ** rng.uniform(-6, -1) * X[:, smooth[1]]
    elif sometimes(0.3):
        X += np.round(10 ** rng.uniform(0, 6, p))
    if sometimes(0.5):
        X *= 10 ** rng.uniform(-8, 8, p)
    dependent = int(sometimes(0.1))
    if dependent:
        X = np.column_stack([X, 2 * X[:, rng.integers(p)]])

    weights = None
    if sometimes(0.3):
        weights = rng.integers(0, 4, n) * 10.0 ** rng.choice([0, 0, -6 if tiny_weights else 0, 6])
        weights[:2] = weights.max() or 1
        if sometimes(0.3):
            weights[rng.integers(n, size=3)] *= 1e6
    order = np.argsort(y, kind="stable") if sometimes(0.3) else np.arange(n)
    weights, offset = (v if v is None else v[order] for v in (weights, offset))
    X = np.asarray(X[order], order=rng.choice(["C", "F"]))
    return Problem(X, y[order], weights, offset, scaled[order], dependent)
