"""Two models' AUCs on the same rows, by the test of DeLong, DeLong and Clarke-Pearson (1988)."""

import math
from dataclasses import dataclass, field

import numpy as np

from logitkit.arrays import Floats, Ints, search
from logitkit.errors import DataError
from logitkit.evaluate.discrimination import placements, variance_by_units, wald_interval
from logitkit.evaluate.ranking import rank
from logitkit.evaluate.totals import Scored, as_ranked
from logitkit.inference.wald import two_sided_p
from logitkit.layout import Grid, Sections, render
from logitkit.words import decimal, p_value


@dataclass(frozen=True, repr=False)
class AucComparison:
    """`difference` is `auc` less `other_auc`, and `lower` and `upper` are its 95% limits."""

    auc: float
    other_auc: float
    difference: float
    se: float
    z: float
    p: float
    lower: float
    upper: float
    rows_used: int
    notes: list[str] = field(default_factory=list)

    def grid(self) -> Grid:
        header = ["rows", "AUC", "other's AUC", "difference", "95% interval", "p"]
        figures = (decimal(value, 4) for value in (self.auc, self.other_auc, self.difference))
        limits = f"{decimal(self.lower, 4)} to {decimal(self.upper, 4)}"
        row = [f"{self.rows_used:,}", *figures, limits, p_value(self.p)]
        return Grid("Against the other model (DeLong's test)", header, [row], " ".join(self.notes))

    def __repr__(self) -> str:
        grid = self.grid()
        return str(render(Sections([], [], grid.header, grid.rows, self.notes)))


def compare(first: Scored, second: Scored, sampling: bool) -> AucComparison:
    """The same rows, in the same order. For several classes the AUCs are means over them."""
    weight = first.weights()
    aucs, influences = [], []
    for (ours, y), (theirs, _) in zip(as_ranked(first), as_ranked(second), strict=True):
        if weight @ y > 0 and weight @ (1 - y) > 0:
            auc, influence = _auc_and_influence(ours, y, weight)
            other_auc, other_influence = _auc_and_influence(theirs, y, weight)
            aucs.append((auc, other_auc))
            influences.append(influence - other_influence)
    if not aucs:
        raise DataError("These rows all have one outcome, so there is no AUC to compare.")
    auc, other_auc = np.mean(aucs, axis=0).tolist()
    if first.scores.ndim == 1:
        sides, amounts = influences[0], np.array([first.y, 1 - first.y]) * weight
    else:  # a row has one class, and so one influence on the mean
        as_event, as_other = np.swapaxes(influences, 0, 1)
        observed = np.unique(first.y)[:, None] == first.y
        sides = np.where(observed, as_event, as_other).mean(axis=0)[None]
        amounts = weight[None]
    se = math.sqrt(_variance(sides, amounts, first, sampling))
    difference = auc - other_auc
    with np.errstate(divide="ignore"):
        z = float(np.divide(difference, se)) if difference else 0.0
    p = float(two_sided_p(np.array(z)))
    limits = wald_interval(difference, se)
    return AucComparison(auc, other_auc, difference, se, z, p, *limits, len(first.y))


def _auc_and_influence(scores: Floats, y: Floats, weight: Floats) -> tuple[float, Floats]:
    """The AUC, and how far a unit of each row's weight moves it: as an event, and as another."""
    ranking = rank(scores, y, weight)
    of_events, of_others = placements(ranking)
    events, others = ranking.events.sum(), ranking.others.sum()
    auc, at = float(ranking.events @ of_events / events), search(ranking.scores, scores)
    return auc, np.array([(of_events[at] - auc) / events, (of_others[at] - auc) / others])


def _variance(sides: Floats, amounts: Floats, rows: Scored, sampling: bool) -> float:
    """From each side's influence for a unit of weight, and each row's weight on that side."""
    if rows.cluster is None and not sampling:
        counts = amounts.sum(axis=1)
        if counts.min() <= 1:
            return math.nan
        return float(counts / (counts - 1) @ (amounts * np.square(sides)).sum(axis=1))
    sums = sides * amounts
    if rows.cluster is not None:
        units = np.unique(rows.cluster, return_inverse=True)[1]
        sums, amounts = _by_unit(units, sums), _by_unit(units, amounts)
    return variance_by_units(sums @ sums.T, np.count_nonzero(amounts, axis=1), sums.shape[1])


def _by_unit(units: Ints, sides: Floats) -> Floats:
    return np.array([np.bincount(units, side) for side in sides], np.float64)
