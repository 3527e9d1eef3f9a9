"""How well scores put events above the others: ROC, AUC, precision and recall."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from logitkit.arrays import Floats, Ints
from logitkit.evaluate.ranking import Ranking

#: A curve keeps about this many points, spread evenly along it.
_CURVE_POINTS = 400


class Discrimination(NamedTuple):
    auc: float
    auc_se: float
    average_precision: float
    #: The most by which a grid's cells can have changed the AUC.
    auc_error: float
    #: Rows of false and true positive rates, and of recall and precision.
    roc: Floats
    precision_recall: Floats

    @property
    def auc_ci(self) -> tuple[float, float]:
        reach = special.ndtri(0.975) * self.auc_se
        low, high = np.clip([self.auc - reach, self.auc + reach], 0, 1).tolist()
        return low, high


def placements(ranking: Ranking) -> tuple[Floats, Floats]:
    """DeLong's: the share of the other class that an event, and a non-event, beats at each score.

    A tie counts half. The weighted mean of either is the AUC.
    """
    below = ranking.others.cumsum()
    above = ranking.events[::-1].cumsum()[::-1]
    return (below - 0.5 * ranking.others) / below[-1], (above - 0.5 * ranking.events) / above[0]


def discriminate(ranking: Ranking, rows_per_weight: float = 1.0) -> Discrimination:
    """`rows_per_weight` turns weights into numbers of independent rows."""
    events, others = ranking.events[::-1].copy(), ranking.others[::-1].copy()
    caught, alarms = events.cumsum(), others.cumsum()
    n_events, n_others = float(caught[-1]), float(alarms[-1])
    if not n_events > 0 < n_others:
        return Discrimination(math.nan, math.nan, math.nan, 0.0, np.empty((2, 0)), np.empty((2, 0)))
    of_events, of_others = placements(ranking)
    auc = float(ranking.events @ of_events) / n_events
    variance = sum(
        float(weights @ np.square(shares - auc)) / total / (total * rows_per_weight - 1)
        if total * rows_per_weight > 1
        else math.nan
        for weights, shares, total in (
            (ranking.events, of_events, n_events),
            (ranking.others, of_others, n_others),
        )
    )
    precision = caught / (caught + alarms)
    recall, fallout = caught / n_events, alarms / n_others
    kept = _thinned(recall + fallout)
    return Discrimination(
        auc,
        math.sqrt(variance),
        float(events @ precision) / n_events,
        0.5 * float(events @ others) / n_events / n_others if ranking.cell else 0.0,
        np.array([[0.0, *fallout[kept]], [0.0, *recall[kept]]]),
        np.array([[0.0, *recall[kept]], [precision[0], *precision[kept]]]),
    )


def _thinned(distance: Floats) -> Ints:
    if len(distance) <= 2 * _CURVE_POINTS:
        return np.arange(len(distance))
    # The point before each mark too, so that a long stride of ties keeps both its ends.
    after = np.searchsorted(distance, np.linspace(0, distance[-1], _CURVE_POINTS))
    return np.unique(np.r_[after, after - 1, len(distance) - 1].clip(0, len(distance) - 1))


def rates_at(ranking: Ranking, thresholds: Floats) -> Floats:
    """Columns of threshold, share called events, sensitivity, specificity, PPV and NPV."""
    cuts = np.searchsorted(ranking.middles(), special.logit(thresholds), "right")
    missed, cleared, caught, alarms = (
        np.array([w[cut:].sum() if above else w[:cut].sum() for cut in cuts])
        for above in (False, True)
        for w in (ranking.events, ranking.others)
    )
    called, uncalled = caught + alarms, missed + cleared
    with np.errstate(invalid="ignore"):
        rates = caught / (caught + missed), cleared / (cleared + alarms)
        values = caught / called, cleared / uncalled
    return np.column_stack([thresholds, called / (called + uncalled), *rates, *values])
