"""The AUC's standard error when rows come in clusters (Obuchowski 1997).

It sums DeLong's placements by cluster, and is DeLong's own if each row is a cluster.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.source import Source
from logitkit.evaluate.discrimination import placements
from logitkit.evaluate.ranking import Ranking
from logitkit.evaluate.totals import Scored, as_ranked

#: Clusters, and for each ranking four rows by cluster: the shares of all events and of all
#: others that it holds, and its part of each kind's mean placement.
_Sums = tuple[Ints, Floats]


def auc_errors(sources: Sequence[Source[Scored]], rankings: list[Ranking]) -> list[float]:
    """One for each ranking of the sources' rows. It takes a round, and memory by cluster."""
    on_part = partial(_by_cluster, rankings, [_table(ranking) for ranking in rankings])
    _, sums = reduce(_joined, (source.reduce(on_part, _joined) for source in sources))
    return [_error(*rows) for rows in np.split(sums, len(rankings))]


def _table(ranking: Ranking) -> Floats:
    """By score, what a unit of weight adds to each of the four sums. 0 for an absent class."""
    with np.errstate(all="ignore"):
        shares = 1 / np.array([[ranking.events.sum()], [ranking.others.sum()]])
        means = np.array(placements(ranking)) * shares
    table: Floats = np.vstack([np.broadcast_to(shares, means.shape), means])
    return np.where(np.isfinite(table), table, 0.0)


def _by_cluster(rankings: list[Ranking], tables: list[Floats], part: Scored) -> _Sums:
    if not len(part.y):
        return np.empty(0, np.int64), np.empty((4 * len(rankings), 0))
    assert part.cluster is not None
    clusters, members = np.unique(part.cluster, return_inverse=True)
    weight, sums = 1.0 if part.weight is None else part.weight, []
    for ranking, table, (scores, y) in zip(rankings, tables, as_ranked(part), strict=True):
        places = np.searchsorted(ranking.scores, scores, "right") - 1
        for row, share in zip(table, [y, 1 - y] * 2, strict=True):
            sums.append(np.bincount(members, weight * share * row[places]))
    return clusters, np.array(sums)


def _joined(first: _Sums, second: _Sums) -> _Sums:
    clusters, members = np.unique(np.r_[first[0], second[0]], return_inverse=True)
    rows = np.hstack([first[1], second[1]])
    return clusters, np.array([np.bincount(members, row, len(clusters)) for row in rows])


def _error(events: Floats, others: Floats, of_events: Floats, of_others: Floats) -> float:
    counts = np.array([np.count_nonzero(events), np.count_nonzero(others), len(events)])
    if counts.min() < 2:
        return math.nan
    auc = of_events.sum()
    a, b = of_events - auc * events, of_others - auc * others
    return math.sqrt(max(counts / (counts - 1) @ [a @ a, b @ b, 2 * a @ b], 0.0))
