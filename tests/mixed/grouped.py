"""Simulated groups, and their likelihood written out."""

import numpy as np
import pandas as pd
from scipy import optimize, special

from logitkit.analysis import mixed


def simulated(groups=40, size=12, sd=0.9, slope_sd=0.6, seed=0):
    """Groups `g` of uneven size in no order, nested in `top` and crossed with `item`."""
    rng = np.random.default_rng(seed)
    n = groups * size
    g = rng.permutation(np.append(np.repeat(np.arange(groups), 3), rng.integers(0, groups, n)))[:n]
    x, w, item = rng.normal(size=n), rng.normal(size=n), rng.integers(0, 11, n)
    f = rng.choice(["a", "b", "c"], n)
    u, v = rng.normal(size=(2, groups))
    z = -0.4 + 0.7 * x + 0.5 * (f == "b") + sd * u[g] + slope_sd * (v + 0.4 * u)[g] * x
    z += 0.6 * rng.normal(size=11)[item] + 0.6 * rng.normal(size=groups)[g // 4]
    y = (rng.random(n) < special.expit(z)).astype(int)
    return pd.DataFrame({"y": y, "x": x, "w": w, "f": f, "g": g, "top": g // 4, "item": item})


def normal_grid(covariance, points=61):
    """Even steps over a normal distribution: effects by points, and the points' weights."""
    axis = np.linspace(-7, 7, points)
    grid = np.array([a.ravel() for a in np.meshgrid(*[axis] * len(covariance))])
    weights = np.exp(-np.square(grid).sum(axis=0) / 2)
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(min=0)) @ grid, weights / weights.sum()


def exact_loglik(y, scores, columns, groups, covariance, points=61):
    effects, weights = normal_grid(covariance, points)
    z = np.asarray(scores)[:, None] + columns @ effects
    by_row = special.log_expit(np.where(np.asarray(y)[:, None], z, -z))
    by_group = pd.DataFrame(by_row).groupby(np.asarray(groups)).sum().to_numpy()
    return special.logsumexp(by_group, axis=1, b=weights).sum()


def laplace_loglik(y, scores, loadings):
    """`loadings` is rows by all the standard normal effects, in full."""
    u = np.zeros(loadings.shape[1])
    for _ in range(12):
        p = special.expit(z := scores + loadings @ u)
        hessian = loadings.T * (p * (1 - p)) @ loadings + np.eye(len(u))
        u -= np.linalg.solve(hessian, loadings.T @ (p - y) + u)
    at_the_modes = special.log_expit(np.where(y, z, -z)).sum() - u @ u / 2
    return at_the_modes - np.linalg.slogdet(hessian)[1] / 2, u, hessian


def sds(model):
    """As in `model.random`, without the time that its intervals take."""
    return mixed.sds_and_correlations(model)[0]


def covariance_of(model, group):
    own = np.array([name == group for name, _ in model.encoding.random.effects])
    spreads, correlations = mixed.sds_and_correlations(model)
    return (np.nan_to_num(correlations) * np.outer(spreads, spreads))[own][:, own]


def derivatives(function, at, step=1e-3):
    """The gradient and Hessian, by central differences."""
    steps = step * np.eye(len(at))
    gradient = np.array([function(at + s) - function(at - s) for s in steps]) / (2 * step)
    hessian = np.empty((len(at), len(at)))
    for i, j in zip(*np.tril_indices(len(at)), strict=True):
        a, b = steps[i], steps[j]
        corners = function(at + a + b) - function(at + a - b) - function(at - a + b)
        hessian[i, j] = hessian[j, i] = (corners + function(at - a - b)) / (2 * step) ** 2
    return gradient, hessian


def greatest(function, start):
    return -optimize.minimize(lambda values: -function(values), start, tol=1e-6).fun
