"""How well scores put events above the others: ROC, AUC, precision and recall.

Each fold of a cross-validation is a ranking of its own, and rows are compared only within it.
A fold's model is shifted away from the outcomes that it did not see, so comparing the scores of
different folds would count that shift as a failure to discriminate.
"""

import math
from collections.abc import Sequence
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


_UNDEFINED = Discrimination(math.nan, math.nan, math.nan, 0.0, np.empty((2, 0)), np.empty((2, 0)))


def placements(ranking: Ranking) -> tuple[Floats, Floats]:
    """DeLong's: the share of the other class that an event, and a non-event, beats at each score.

    A tie counts half. The weighted mean of either is the AUC.
    """
    below = ranking.others.cumsum()
    above = ranking.events[::-1].cumsum()[::-1]
    return (below - 0.5 * ranking.others) / below[-1], (above - 0.5 * ranking.events) / above[0]


def discriminate(*folds: Ranking, rows_per_weight: float = 1.0) -> Discrimination:
    """The AUC is the share of the folds' pairs that are in order, with DeLong's error.

    `rows_per_weight` turns weights into numbers of independent rows.
    """
    mixed = [ranking for ranking in folds if ranking.pairs > 0]
    if not mixed:
        return _UNDEFINED
    pairs = np.array([ranking.pairs for ranking in mixed])
    pair_shares = pairs / pairs.sum()
    events = np.array([ranking.events.sum() for ranking in mixed])
    event_shares = events / events.sum()
    places = [placements(ranking) for ranking in mixed]
    aucs = [r.events @ of_events for r, (of_events, _) in zip(mixed, places, strict=True)] / events
    auc = float(pair_shares @ aucs)
    sides = (
        [(r.events, of_events) for r, (of_events, _) in zip(mixed, places, strict=True)],
        [(r.others, of_others) for r, (_, of_others) in zip(mixed, places, strict=True)],
    )
    variance = sum(_variance_from(side, pair_shares, auc, rows_per_weight) for side in sides)
    pooled_ties = sum(float(r.events @ r.others) for r in mixed if r.cell)
    average_precisions, rocs, precision_recalls = zip(*map(_curves, mixed), strict=True)
    return Discrimination(
        auc,
        math.sqrt(variance),
        float(event_shares @ average_precisions),
        0.5 * pooled_ties / float(pairs.sum()),
        _mean_roc(rocs, pair_shares),
        _mean_precision_recall(precision_recalls, event_shares),
    )


def for_grouped_trials(
    found: Discrimination, folds: Sequence[Ranking], same_row_pairs: float
) -> Discrimination:
    """Give the pairs of trials in one row, which all tie, the share that they have in the whole.

    Folds keep all of those pairs and lose most others, which would pull the AUC towards a half.
    """
    if len(folds) == 1 or not same_row_pairs:
        return found
    within_folds = 1 - same_row_pairs / sum(ranking.pairs for ranking in folds)
    if within_folds < 1e-9:
        return _UNDEFINED
    events, others = np.sum([(r.events.sum(), r.others.sum()) for r in folds], axis=0)
    stretch = float(1 - same_row_pairs / (events * others)) / within_folds
    return found._replace(
        auc=0.5 + stretch * (found.auc - 0.5),
        auc_se=stretch * found.auc_se,
        auc_error=stretch * found.auc_error,
    )


def _variance_from(
    side: list[tuple[Floats, Floats]], pair_shares: Floats, auc: float, rows_per_weight: float
) -> float:
    """One class's part of the AUC's variance, from its weights and placements in each fold."""
    totals = np.array([weights.sum() for weights, _ in side])
    degrees_of_freedom = rows_per_weight * totals.sum() - 1
    if degrees_of_freedom <= 0:
        return math.nan
    squares = [weights @ np.square(places - auc) for weights, places in side]
    return float(np.square(pair_shares / totals) @ squares * totals.sum() / degrees_of_freedom)


def _curves(ranking: Ranking) -> tuple[float, Floats, Floats]:
    """The average precision, the ROC curve and the precision-recall curve."""
    events = ranking.events[::-1].copy()
    caught, alarms = events.cumsum(), ranking.others[::-1].cumsum()
    precision = caught / (caught + alarms)
    recall, fallout = caught / caught[-1], alarms / alarms[-1]
    kept = _thinned(recall + fallout)
    return (
        float(events @ precision / caught[-1]),
        np.array([[0.0, *fallout[kept]], [0.0, *recall[kept]]]),
        np.array([[0.0, *recall[kept]], [precision[0], *precision[kept]]]),
    )


def _mean_roc(curves: Sequence[Floats], shares: Floats) -> Floats:
    """The mean sensitivity at each false positive rate, so that its area is the mean area."""
    if len(curves) == 1:
        return curves[0]
    fallout = np.linspace(0, 1, _CURVE_POINTS + 1)
    recall = shares @ [np.interp(fallout, *curve) for curve in curves]
    return np.array([[0.0, *fallout], [0.0, *recall]])


def _mean_precision_recall(curves: Sequence[Floats], shares: Floats) -> Floats:
    """The mean precision with which each recall is first reached."""
    if len(curves) == 1:
        return curves[0]
    recall = np.linspace(0, 1, _CURVE_POINTS + 1)
    middles = (recall[:-1] + recall[1:]) / 2
    precision = shares @ [values[np.searchsorted(steps, middles)] for steps, values in curves]
    return np.array([recall, [precision[0], *precision]])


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
