"""Whether probabilities mean what they say: by tenths of risk, and by refitting on the scores.

As in `discrimination`, each fold of a cross-validation is a ranking of its own. Groups of risk
and the slope compare rows only within a fold.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block
from logitkit.data.design import design_matrix, uncentred
from logitkit.data.from_arrays import split
from logitkit.errors import LogitkitError
from logitkit.evaluate.ranking import Ranking
from logitkit.kernels import link
from logitkit.solve.loop import FULL
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise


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
    p = np.empty(len(ranking.scores))
    link.sigmoid(ranking.middles(), p)
    return p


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


def intercept(ranking: Ranking) -> float:
    """The shift in log odds that makes the mean probability right."""
    if not ranking.pairs > 0:
        return math.nan
    weight = ranking.events + ranking.others
    rows = Block(np.empty((len(weight), 0)), 1, y=ranking.events / weight, weight=weight)
    return _refit(rows.replace(offset=ranking.middles()), 0.0)


def slope(folds: Sequence[Ranking], rows_per_weight: float) -> float:
    """The slope of the outcome on the log odds, with an intercept for each fold."""
    mixed = [ranking for ranking in folds if ranking.pairs > 0 and len(ranking.scores) > 1]
    if not mixed:
        return math.nan
    if all(_all_below(ranking.others, ranking.events) for ranking in mixed):
        return math.inf
    if all(_all_below(ranking.events, ranking.others) for ranking in mixed):
        return -math.inf
    z = np.concatenate([ranking.middles() for ranking in mixed])
    events = np.concatenate([ranking.events for ranking in mixed])
    weight = events + np.concatenate([ranking.others for ranking in mixed])
    rows = Block(z[:, None], 1 + len(mixed), y=events / weight, weight=weight)
    if len(mixed) == 1:
        return _refit(rows, 1.0)
    slots = np.array([0, *range(2, 1 + len(mixed))], np.int32)  # the first fold is the reference
    codes = np.repeat(slots, [len(ranking.scores) for ranking in mixed])[:, None]
    # An intercept for every m rows inflates a slope by about m / (m - 1): twofold for pairs.
    rows_per_fold = max(float(weight.sum()) * rows_per_weight / len(mixed), 2.0)
    return _refit(rows.replace(codes=codes), 1.0) * (1 - 1 / rows_per_fold)


def _all_below(low: Floats, high: Floats) -> bool:
    """Whether two classes are apart or meet at one score, so that no finite slope is best."""
    return bool(len(low) - 1 - (low[::-1] > 0).argmax() <= (high > 0).argmax())


def _refit(block: Block, ideal: float) -> float:
    """The dense column's coefficient, or without one the intercept.

    It is sought from its ideal value, and then from the solver's own start.
    """
    design, slot = design_matrix(split(block)), block.dense.shape[1]
    perfect = np.zeros(block.width)
    perfect[: slot + 1] = [*design.centre, ideal]
    for start in (perfect, None):
        try:
            solution = optimise(Objective(design), FULL, start, 100)
        except LogitkitError:
            continue
        if solution.status == "converged":
            return float(uncentred(solution.theta, design.centre)[slot])
    return math.nan
