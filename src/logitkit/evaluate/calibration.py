"""Whether probabilities mean what they say, by tenths of risk.

As in `discrimination`, each fold of a cross-validation is a ranking of its own. Groups of risk
compare rows only within a fold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.evaluate.ranking import Ranking
from logitkit.families.family import to_probabilities
from logitkit.lazy import special


@dataclass(frozen=True)
class HosmerLemeshow:
    chi2: float
    df: int
    p: float
    group_sizes: tuple[float, ...]


class RiskGroups(NamedTuple):
    #: Rows of each group's weight, mean probability and observed rate.
    table: Floats
    #: For each fold: where in its ranking each run of scores starts, and the run's group.
    runs: list[tuple[Ints, Ints]]


def probabilities(ranking: Ranking) -> Floats:
    return to_probabilities(ranking.middles())


def risk_groups(folds: Sequence[Ranking], rows_per_weight: float) -> RiskGroups:
    """Groups cut at the deciles of risk. Over folds, a group joins the same tenth of each."""
    sums, runs = np.zeros((3, 10)), []
    for ranking in folds:
        p, weight = probabilities(ranking), ranking.events + ranking.others
        if len(folds) == 1:
            starts = _decile_starts(p, weight.cumsum() * rows_per_weight)
            tenths = np.arange(len(starts))
        else:
            midranks = (weight.cumsum() - weight / 2) / weight.sum()
            tenths, starts = np.unique((10 * midranks).astype(int).clip(max=9), return_index=True)
        sums[:, tenths] += [
            np.add.reduceat(v, starts) for v in (weight, weight * p, ranking.events)
        ]
        runs.append((starts, tenths))
    used = np.flatnonzero(sums[0])
    size, expected, seen = sums[:, used]
    runs = [(starts, np.searchsorted(used, tenths)) for starts, tenths in runs]
    return RiskGroups(np.array([size, expected / size, seen / size]), runs)


def _decile_starts(p: Floats, cumulative: Floats) -> Ints:
    """As R's cut(p, unique(quantile(p, 0:10 / 10))) on rows repeated by their weights."""
    # Weights that average less than one cannot be repeats, so their scale is ignored.
    cumulative = cumulative * max(1.0, len(p) / cumulative[-1])
    place = 1 + (cumulative[-1] - 1) * (np.arange(11) / 10)
    below, above = (
        p[np.searchsorted(cumulative, whole).clip(max=len(p) - 1)]
        for whole in (np.floor(place), np.ceil(place))
    )
    share = place % 1
    breaks = np.unique(np.where(below == above, below, (1 - share) * below + share * above))
    starts = np.unique(np.r_[0, np.searchsorted(p, breaks[1:-1], "right")])
    return starts[starts < len(p)]


def hosmer_lemeshow(
    groups: Floats, rows_per_weight: float, fitted: int, covariance: Floats | None
) -> HosmerLemeshow:
    """`fitted` is 2 where the model's level and slope suit these rows by construction.

    `covariance` is that of the groups' observed less expected events, if rows are clustered or
    sampled. The statistic is then corrected as by Rao and Scott (1981): divided by the mean design
    effect, and referred to the chi-squared distribution that has its mean and variance.
    """
    size, expected, seen = groups
    sizes, df = tuple((size * rows_per_weight).tolist()), max(len(size) - fitted, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        chi2 = float(np.nansum(size * np.square(seen - expected) / (expected * (1 - expected))))
    if not df:
        return HosmerLemeshow(chi2 * rows_per_weight, df, math.nan, sizes)
    if covariance is None:
        chi2 *= rows_per_weight
        return HosmerLemeshow(chi2, df, float(special.chdtrc(df, chi2)), sizes)
    effects = _design_effects(groups, covariance, fitted)
    total, squares = float(effects.sum()), float(effects @ effects)
    if not squares > 0:
        return HosmerLemeshow(math.nan, df, math.nan, sizes)
    p = float(special.chdtrc(total**2 / squares, chi2 * total / squares))
    return HosmerLemeshow(chi2 * df / total, df, p, sizes)


def _design_effects(groups: Floats, covariance: Floats, fitted: int) -> Floats:
    """The variances of the standardised residuals, in the directions that the fit left free."""
    size, expected, _ = groups
    spread = np.sqrt(size * expected * (1 - expected))
    scale = 1 / np.where(spread > 0, spread, np.inf)
    level_and_slope = np.column_stack([spread, spread * special.logit(expected).clip(-750, 750)])
    free = np.linalg.qr(level_and_slope, "complete").Q[:, fitted:] * scale[:, None]
    return np.linalg.eigvalsh(free.T @ covariance @ free)


def independent_rows(groups: Floats, rows_per_weight: float, covariance: Floats | None) -> Floats:
    """How many independent rows would give each group's observed rate the error that it has."""
    size, expected, _ = groups
    most: Floats = size * rows_per_weight
    if covariance is None:
        return most
    with np.errstate(divide="ignore", invalid="ignore"):
        worth = np.square(size) * expected * (1 - expected) / covariance.diagonal()
    # A group without events has tiny residuals, which is no evidence of a small error.
    return np.where(worth > 0, np.minimum(worth, most), most)
