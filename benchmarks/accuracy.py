"""The objectives in plain NumPy, so that no contender marks its own work."""

import numpy as np
from scipy.special import logsumexp

from .frames import CLICK_LEVELS, CLICK_NUMBERS

CHUNK = 50_000  # rows whose scores are held at once


def _losses(problem, coefs, intercepts, multinomial=False):
    """The summed log loss of each row of `coefs`, or of all as the classes of one model."""
    total = 0.0
    for start in range(0, len(problem.y), CHUNK):
        y = problem.y[start : start + CHUNK]
        scores = problem.X[start : start + CHUNK] @ coefs.T + intercepts
        if multinomial:
            total += np.sum(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y], keepdims=True)
        else:
            total += np.logaddexp(0, scores * (1 - 2 * y[:, None])).sum(axis=0)
    return total


def _as_float64(coefs, intercepts):
    return np.atleast_2d(np.asarray(coefs, float)), np.ravel(np.asarray(intercepts, float))


def fit_objective(problem, answer) -> list[float]:
    """scikit-learn's objective, over C."""
    coefs, intercepts = _as_float64(*answer)
    penalty = np.abs(coefs).sum() if problem.lasso else np.square(coefs).sum() / 2
    return (_losses(problem, coefs, intercepts, len(coefs) > 1) + penalty / problem.C).tolist()


def path_objective(problem, answer) -> list[float]:
    """glmnet's objective at each penalty."""
    coefs, intercepts = _as_float64(*answer)
    penalties = problem.alphas * np.abs(coefs).sum(axis=1)
    return (_losses(problem, coefs, intercepts) / len(problem.y) + penalties).tolist()


def clicks_objective(problem, answer) -> list[float]:
    """scikit-learn's objective, from a function that gives the coefficients by name."""
    frame, coefs = problem.frame, answer()
    scores = coefs["Intercept"] + frame[CLICK_NUMBERS].to_numpy() @ coefs[CLICK_NUMBERS].to_numpy()
    for factor in CLICK_LEVELS:
        codes, levels = frame[factor].factorize()
        by_level = coefs.reindex([f"{factor}[T.{level}]" for level in levels], fill_value=0)
        scores += by_level.to_numpy()[codes]
    loss = np.logaddexp(0, scores * (1 - 2 * frame["y"].to_numpy())).sum()
    return [loss + np.square(coefs.drop("Intercept").to_numpy()).sum() / 2 / problem.C]


ALLOWED_GAP = {fit_objective: 1e-8, clicks_objective: 1e-8, path_objective: 1e-6}


def gap(objective, optimum) -> float:
    """The worst relative excess over the optimum."""
    return float(np.nan_to_num(np.max(np.divide(objective, optimum) - 1), nan=np.inf))
