"""A ranking: the distinct scores in order, with the weight of events and of others at each.

Every score that depends on order is a function of it, so ties and weights are handled once.
Where there are too many distinct scores to hold, neighbours share a cell of a grid. Cells are
powers of two wide and so nest, which lets parts of the data be coarsened apart and then merged.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints


class Ranking(NamedTuple):
    #: Rising log odds; on a grid, the cells' lower edges.
    scores: Floats
    events: Floats
    others: Floats
    #: The width of the grid's cells, or 0 if the scores are exact.
    cell: float = 0.0

    def middles(self) -> Floats:
        return self.scores + self.cell / 2 if self.cell else self.scores

    @property
    def pairs(self) -> float:
        """The weight of all its pairs of an event and a non-event."""
        return float(self.events.sum() * self.others.sum())


def rank(scores: Floats, y: Floats, weight: Floats | None) -> Ranking:
    """`y` is the share of each row's weight that is events."""
    if weight is not None or np.count_nonzero(y == 1) != np.count_nonzero(y):
        order, weight = np.argsort(scores), np.ones(len(y)) if weight is None else weight
        weight, y = weight[order], y[order]
        return grouped(scores[order], weight * y, weight * (1 - y))
    # Two sorts of values take a third of the time of one sort of indices.
    ordered = np.sort(scores)
    starts = _run_starts(ordered)
    distinct = ordered if len(starts) == len(ordered) else ordered[starts]
    places = np.searchsorted(distinct, np.sort(scores.compress(y == 1)))
    events = np.bincount(places, minlength=len(distinct)).astype(np.float64)
    return Ranking(distinct, events, np.diff(starts, append=len(ordered)) - events)


def merge(rankings: Sequence[Ranking], most: float = math.inf) -> Ranking:
    """One ranking of all their rows, with at most `most` entries."""
    merged = rankings[0] if len(rankings) == 1 else _joined(rankings)
    return merged if len(merged.scores) <= most else _coarsened(merged, int(most))


def _joined(rankings: Sequence[Ranking]) -> Ranking:
    cell = max(ranking.cell for ranking in rankings)
    scores = np.concatenate([_on_grid(ranking.scores, cell) for ranking in rankings])
    order = np.argsort(scores, kind="stable")  # which merges sorted runs in linear time
    scores = scores[order]
    events = np.concatenate([ranking.events for ranking in rankings])[order]
    others = np.concatenate([ranking.others for ranking in rankings])[order]
    return grouped(scores, events, others, cell)


def _coarsened(ranking: Ranking, most: int) -> Ranking:
    """The finest grid that has few enough occupied cells. Empty cells cost nothing."""
    # Scores more than a cell apart cannot share one, so no finer grid than this can do.
    gap = np.partition(np.diff(ranking.scores), -most)[-most]
    cell = max(2.0 ** math.ceil(math.log2(max(gap, 1e-100))), 2 * ranking.cell)
    while True:
        ranking = grouped(_on_grid(ranking.scores, cell), ranking.events, ranking.others, cell)
        if len(ranking.scores) <= most:
            return ranking
        cell *= 2


def _on_grid(scores: Floats, cell: float) -> Floats:
    return np.floor(scores / cell) * cell if cell else scores


def _run_starts(ordered: Floats) -> Ints:
    first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return np.flatnonzero(first)


def grouped(ordered: Floats, events: Floats, others: Floats, cell: float = 0.0) -> Ranking:
    """The ranking of scores that are in order already."""
    starts = _run_starts(ordered)
    if len(starts) < len(ordered):
        ordered = ordered[starts]
        events, others = np.add.reduceat(events, starts), np.add.reduceat(others, starts)
    return Ranking(ordered, events, others, cell)
