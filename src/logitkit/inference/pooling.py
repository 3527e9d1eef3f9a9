"""Rubin's rules for the estimates of several imputed tables, and their degrees of freedom.

The pooled covariance is the mean of the fits' own, the *within* part, plus (1 + 1/m) times the
covariance *between* the m estimates. `increase` is the ratio of the second part to the first.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.estimate import Estimate


def pooled_estimate(estimates: Sequence[Estimate], complete_df: float) -> Estimate:
    """They have the same columns and no `flat` or `withheld` directions."""
    first, m = estimates[0], len(estimates)

    def side_by_side(field: str) -> Floats | None:
        found = [(one, getattr(one, field)) for one in estimates]
        parts = [_recentred(one, first, matrix) for one, matrix in found if matrix is not None]
        return np.hstack(parts) / math.sqrt(m) if parts else None

    thetas = np.column_stack([_recentred(one, first, one.theta) for one in estimates])
    theta, roots = thetas.mean(axis=1), side_by_side("root")
    assert roots is not None
    within = np.transpose(np.linalg.qr(roots.T, mode="r"))
    between = (thetas - theta[:, None]) * math.sqrt((1 + 1 / m) / (m - 1))
    return replace(
        first, theta=theta, root=np.hstack([within, between]), imputations=m, df=complete_df,
        one_cluster=side_by_side("one_cluster"),
    )  # fmt: skip


def _recentred(own: Estimate, other: Estimate, values: Floats) -> Floats:
    """Theta, or a matrix with a row for each parameter, for columns centred as the other's are."""
    shift = np.zeros(own.width - 1)
    shift[: len(other.centre)] += other.centre
    shift[: len(own.centre)] -= own.centre
    values = values.copy()
    for equation in own.family.by_slot(values):
        equation[0] += shift @ equation[1:]
    return values


def variance_roots(estimate: Estimate, functions: Floats) -> tuple[Floats, Floats]:
    """Of the within and the between part, with a row for each function."""
    assert estimate.root is not None and estimate.imputations
    whitened = functions.T @ estimate.root
    return whitened[:, : -estimate.imputations], whitened[:, -estimate.imputations :]


def variance_increase(estimate: Estimate, functions: Floats) -> Floats:
    within, between = (np.square(root).sum(axis=1) for root in variance_roots(estimate, functions))
    increase: Floats = between / np.where(within > 0, within, np.nan)
    return increase


def barnard_rubin_df(estimate: Estimate, increase: Floats) -> Floats:
    """Of Student's t for single functions (Barnard and Rubin 1999)."""
    missing_share = increase / (1 + increase)
    observed = _shrunk_df(estimate.df) * (1 - missing_share)
    return 1 / (np.square(missing_share) / (estimate.imputations - 1) + 1 / observed)


def missing_information(increase: Floats, df: Floats) -> Floats:
    return (increase + 2 / (df + 3)) / (1 + increase)


def _shrunk_df(complete_df: float) -> float:
    return complete_df * (complete_df + 1) / (complete_df + 3)


def joint_df(estimate: Estimate, increase: float, size: int) -> float:
    """F's denominator in the D1 test of `size` functions with this mean increase.

    It is Reiter's (2007) where that exists. Otherwise it is the large-sample one of Li,
    Raghunathan and Rubin (1991), limited as Barnard and Rubin limit Rubin's. For one function
    the test is that of its t.
    """
    t, complete = size * (estimate.imputations - 1), _shrunk_df(estimate.df)
    if size == 1 or t <= 4:
        inverse_large = 2 * size / (t * (size + 1)) * (increase / (1 + increase)) ** 2
    else:
        a = increase * t / (t - 2)
        if complete > 4 * (1 + a):
            return _reiter_df(a, t, complete)
        inverse_large = a**2 / (4 * a**2 + (t - 4) * (1 + a) ** 2)
    return 1 / (inverse_large + (1 + increase) / complete)


def _reiter_df(a: float, t: int, complete: float) -> float:
    less_two, less_four = complete - 2 * (1 + a), complete - 4 * (1 + a)
    terms = (
        less_two / ((1 + a) ** 2 * less_four),
        8 * less_two / ((1 + a) * less_four**2),
        4 / ((1 + a) * less_four),
        4 / (less_four * less_two),
        16 * less_two / less_four**3,
        8 / less_four**2,
    )
    return 4 + 1 / (1 / less_four + a**2 * sum(terms) / (t - 4))


def adjusted_for(estimate: Estimate, functions: Floats, others: Floats) -> Floats:
    """The combinations of the functions that, within imputations, are uncorrelated with `others`.

    The others are among their combinations. Testing these is testing the rest of the functions
    in the model that holds the others at zero.
    """
    if not others.shape[1]:
        return functions
    own, theirs = (variance_roots(estimate, each)[0] for each in (functions, others))
    sizes = np.linalg.norm(own, axis=1)
    correlations = (own / sizes[:, None]) @ (theirs.T / np.linalg.norm(theirs, axis=1))
    axes = np.linalg.qr(correlations, mode="complete")[0]
    return np.asarray(functions / sizes @ axes[:, others.shape[1] :])
