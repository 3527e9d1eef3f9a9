"""How well scores put events above the others: ROC, AUC, precision and recall.

Each fold of a cross-validation is a ranking of its own, and rows are compared only within it.
A fold's model is shifted away from the outcomes that it did not see, so comparing the scores of
different folds would count that shift as a failure to discriminate.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.evaluate.ranking import Ranking
from logitkit.inference.wald import critical_value

#: A curve keeps about this many points, spread evenly along it.
_CURVE_POINTS = 400


class Discrimination(NamedTuple):
    auc: float
    auc_se: float
    average_precision: float
    #: The most by which a grid's cells can have changed the AUC.
    auc_error: float
    #: Kolmogorov and Smirnov's: the widest gap between the shares of each class above a score.
    ks: float
    #: Rows of false and true positive rates, and of recall and precision.
    roc: Floats
    precision_recall: Floats

    @property
    def auc_ci(self) -> tuple[float, float]:
        low, high = np.clip(wald_interval(self.auc, self.auc_se), 0, 1).tolist()
        return low, high


def wald_interval(value: float, se: float) -> tuple[float, float]:
    reach = float(critical_value(0.95) * se)
    return value - reach, value + reach


_NO_CURVE = np.empty((2, 0))
_UNDEFINED = Discrimination(math.nan, math.nan, math.nan, 0.0, math.nan, _NO_CURVE, _NO_CURVE)


def placements(ranking: Ranking) -> tuple[Floats, Floats]:
    """DeLong's: the share of the other class that an event, and a non-event, beats at each score.

    A tie counts half. The weighted mean of either is the AUC.
    """
    below = ranking.others.cumsum()
    above = ranking.events[::-1].cumsum()[::-1]
    return (below - 0.5 * ranking.others) / below[-1], (above - 0.5 * ranking.events) / above[0]


def area_under_roc(ranking: Ranking) -> float:
    """The AUC alone, of one ranking."""
    if not (pairs := ranking.pairs) > 0:
        return math.nan
    return float(ranking.events @ (ranking.others.cumsum() - 0.5 * ranking.others)) / pairs


def discriminate(*folds: Ranking, rows_per_weight: float = 1.0) -> Discrimination:
    """The AUC is the share of the folds' pairs that are in order, with DeLong's error.

    `rows_per_weight` turns weights into numbers of independent rows.
    """
    two_class = [ranking for ranking in folds if ranking.pairs > 0]
    if not two_class:
        return _UNDEFINED
    pairs = np.array([ranking.pairs for ranking in two_class])
    pair_shares = pairs / pairs.sum()
    events = np.array([ranking.events.sum() for ranking in two_class])
    event_shares = events / events.sum()
    places = [placements(ranking) for ranking in two_class]
    aucs = [
        r.events @ of_events for r, (of_events, _) in zip(two_class, places, strict=True)
    ] / events
    auc = float(pair_shares @ aucs)
    sides = (
        [(r.events, of_events) for r, (of_events, _) in zip(two_class, places, strict=True)],
        [(r.others, of_others) for r, (_, of_others) in zip(two_class, places, strict=True)],
    )
    variance = sum(_variance_from(side, pair_shares, auc, rows_per_weight) for side in sides)
    pooled_ties = sum(float(r.events @ r.others) for r in two_class if r.cell)
    average_precisions, gaps, rocs, precision_recalls = zip(*map(_curves, two_class), strict=True)
    roc = _mean_roc(rocs, pair_shares)
    # The mean of the folds' own widest gaps would run high, as the largest of noisy figures does.
    ks = gaps[0] if len(two_class) == 1 else float(np.abs(roc[1] - roc[0]).max())
    return Discrimination(
        auc,
        math.sqrt(variance),
        float(event_shares @ average_precisions),
        0.5 * pooled_ties / float(pairs.sum()),
        ks,
        roc,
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


def _curves(ranking: Ranking) -> tuple[float, float, Floats, Floats]:
    """The average precision, the widest gap, the ROC curve and the precision-recall curve."""
    events = ranking.events[::-1].copy()
    caught, alarms = events.cumsum(), ranking.others[::-1].cumsum()
    precision = caught / (caught + alarms)
    recall, fallout = caught / caught[-1], alarms / alarms[-1]
    kept = _thinned(recall + fallout)
    return (
        float(events @ precision / caught[-1]),
        float(np.abs(recall - fallout).max()),
        np.array([np.append(0.0, fallout[kept]), np.append(0.0, recall[kept])]),
        np.array([np.append(0.0, recall[kept]), np.append(precision[0], precision[kept])]),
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


def variance_by_units(products: Floats, occupied: Ints, units: int) -> float:
    """Obuchowski's (1997), from products of the units' influences as events and as others.

    `occupied` counts the units that have each of those.
    """
    if min(occupied.min(), units) < 2:
        return math.nan
    own = float(occupied / (occupied - 1) @ products.diagonal())
    return max(own + units / (units - 1) * float(products.sum() - products.trace()), 0.0)
