"""Whether probabilities mean what they say: by tenths of risk, and by refitting on the scores."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block
from logitkit.data.design import survey, uncentred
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


def risk_groups(ranking: Ranking, rows_per_weight: float) -> Floats:
    """Rows of size, mean probability and observed rate, for groups cut at the deciles."""
    p, weight = np.empty(len(ranking.scores)), ranking.events + ranking.others
    link.sigmoid(ranking.middles(), p)
    starts = _decile_starts(p, weight.cumsum() * rows_per_weight)
    size, expected, seen = (
        np.add.reduceat(v, starts) for v in (weight, weight * p, ranking.events)
    )
    return np.array([size * rows_per_weight, expected / size, seen / size])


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


def hosmer_lemeshow(groups: Floats, fitted_here: bool) -> HosmerLemeshow:
    """Fitting the model to these same rows costs the test two degrees of freedom."""
    size, expected, seen = groups
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = size * np.square(seen - expected) / (expected * (1 - expected))
    chi2, df = float(np.nansum(terms)), max(len(size) - 2 * fitted_here, 0)
    p = float(special.chdtrc(df, chi2)) if df else math.nan
    return HosmerLemeshow(chi2, df, p, tuple(size.tolist()))


def intercept_and_slope(ranking: Ranking) -> tuple[float, float]:
    """The shift in log odds that makes the mean right, and the slope of outcome on log odds."""
    z, weight = ranking.middles(), ranking.events + ranking.others
    has_events, has_others = ranking.events > 0, ranking.others > 0
    if not (has_events.any() and has_others.any()):
        return math.nan, math.nan
    rows = Block(np.empty((len(z), 0)), 1, y=ranking.events / weight, weight=weight)
    intercept = _refit(rows.replace(offset=z), 0.0)
    # With the classes apart, or meeting at one score, no finite slope is best.
    for low, high, limit in (has_others, has_events, math.inf), (has_events, has_others, -math.inf):
        if len(z) - 1 - low[::-1].argmax() <= high.argmax():
            return intercept, limit if len(z) > 1 else math.nan
    return intercept, _refit(rows.replace(dense=z[:, None], width=2), 1.0)


def _refit(block: Block, ideal: float) -> float:
    """The last coefficient, sought from its ideal value and then from the solver's own start."""
    design = survey(split(block))
    perfect = np.array([*design.centre, ideal])
    for start in (perfect, None):
        try:
            solution = optimise(Objective(design), FULL, start, 100)
        except LogitkitError:
            continue
        if solution.status == "converged":
            return float(uncentred(solution.theta, design.centre)[-1])
    return math.nan
