"""The errors of the AUC and of the calibration, where rows are clustered or have sampling weights.

Both are linearised and summed by independent unit: a cluster, or else a row. For the AUC that is
Obuchowski's (1997) method, and DeLong's own if every unit is one row of equal weight.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.source import Source, add
from logitkit.evaluate.calibration import RiskGroups, probabilities
from logitkit.evaluate.calibration_line import CalibrationLine, Influence, influences
from logitkit.evaluate.discrimination import placements, variance_by_units
from logitkit.evaluate.ranking import Ranking
from logitkit.evaluate.totals import Scored, as_ranked
from logitkit.lazy import sparse

#: A unit's sums for each class, by column: the influence of its events and of its others on the
#: AUC, the weight of each, its influence on the calibration intercept and slope, and then its
#: observed less expected events in each risk group.
_AUC_BY_EVENTS, _AUC_BY_OTHERS, _EVENTS, _OTHERS, _INTERCEPT, _SLOPE, _RESIDUALS = range(7)
_WIDTH = _RESIDUALS + 10


class DesignErrors(NamedTuple):
    auc_se: float
    #: Those of the calibration intercept and slope.
    line_errors: Floats
    #: That of the risk groups' observed less expected events.
    residual_covariance: Floats


class _Terms(NamedTuple):
    """For one class in one fold, what a unit of weight contributes at each score."""

    scores: Floats
    event_influence: Floats
    other_influence: Floats
    p: Floats
    group: Ints
    has_pairs: bool
    lines: Sequence[Influence]


class _Products(NamedTuple):
    """By class: the units' sums of products, and how many units are not zero in each column."""

    products: Floats
    nonzero: Ints
    units: int


#: Clusters' numbers, and a sparse row of sums for each.
_ByCluster = tuple[Ints, Any]


class ClassFigures(NamedTuple):
    """For one class, the figures that need errors."""

    #: By fold.
    rankings: Sequence[Ranking]
    auc: float
    groups: RiskGroups
    #: The calibration intercept and slope.
    lines: tuple[CalibrationLine, CalibrationLine]


def design_errors(
    folds: Sequence[Source[Scored]], by_class: Sequence[ClassFigures], repeats: float
) -> list[DesignErrors]:
    """It takes a round, and memory by cluster. Each row is in `repeats` folds on average."""
    by_fold = zip(folds, zip(*map(_terms, by_class), strict=True), strict=True)
    # A cluster may span parts and folds, so its sums are complete only at the end.
    of_rows, (numbers, of_clusters) = reduce(
        _combined, (rows.reduce(partial(_on_part, terms), _combined) for rows, terms in by_fold)
    )
    total: _Products = add(of_rows, _products(of_clusters))
    # The same row in two folds was taken for two units, which the same cluster was not.
    products = total.products * (1.0 if len(numbers) else repeats)
    return [
        _errors(*found, total.units)
        for found in zip(by_class, products, total.nonzero, strict=True)
    ]


def _errors(found: ClassFigures, products: Floats, nonzero: Ints, units: int) -> DesignErrors:
    on_auc, occupied = slice(_AUC_BY_EVENTS, _AUC_BY_OTHERS + 1), nonzero[[_EVENTS, _OTHERS]]
    auc_variance = variance_by_units(products[on_auc, on_auc], occupied, units)
    covariance = products * units / max(units - 1, 1)
    of_lines = covariance.diagonal()[[_INTERCEPT, _SLOPE]]
    residuals = slice(_RESIDUALS, _RESIDUALS + found.groups.table.shape[1])
    return DesignErrors(
        math.nan if math.isnan(found.auc) else math.sqrt(auc_variance),
        np.sqrt(np.where((of_lines > 0) & (units > 1), of_lines, np.nan)),
        covariance[residuals, residuals],
    )


def _terms(found: ClassFigures) -> list[_Terms]:
    folds, auc, groups, lines = found
    pairs, terms = sum(ranking.pairs for ranking in folds), []
    on_lines = zip(*(influences(line, folds) for line in lines), strict=True)
    for ranking, (starts, numbers), by_line in zip(folds, groups.runs, on_lines, strict=True):
        event_influence = other_influence = np.zeros(len(ranking.scores))
        if has_pairs := ranking.pairs > 0:
            of_events, of_others = placements(ranking)
            event_influence = (of_events - auc) * (ranking.others.sum() / pairs)
            other_influence = (of_others - auc) * (ranking.events.sum() / pairs)
        group = np.repeat(numbers, np.diff(starts, append=len(ranking.scores)))
        p = probabilities(ranking)
        terms.append(
            _Terms(ranking.scores, event_influence, other_influence, p, group, has_pairs, by_line)
        )
    return terms


def _combined(
    first: tuple[_Products, _ByCluster], second: tuple[_Products, _ByCluster]
) -> tuple[_Products, _ByCluster]:
    return add(first[0], second[0]), _joined(first[1], second[1])


def _on_part(terms: Sequence[_Terms], part: Scored) -> tuple[_Products, _ByCluster]:
    nothing = sparse.csr_array((0, _WIDTH * len(terms)))
    sums = _row_sums(terms, part) if len(part.y) else nothing
    if part.cluster is None:
        return _products(sums), (np.empty(0, np.int64), nothing)
    return _products(nothing), _by_cluster(part.cluster, sums)


def _row_sums(terms: Sequence[_Terms], part: Scored) -> Any:
    weight, n, by_class = 1.0 if part.weight is None else part.weight, len(part.y), []
    for term, (scores, y) in zip(terms, as_ranked(part), strict=True):
        order, at = np.argsort(scores), np.empty(n, np.intp)  # a search in order stays in cache
        at[order] = np.searchsorted(term.scores, scores[order], "right") - 1
        compared = weight if term.has_pairs else 0.0
        events, others = compared * y, compared * (1 - y)
        on_auc = events * term.event_influence[at], others * term.other_influence[at]
        on_lines = (weight * (y - line.p[at]) * line.per_residual[at] for line in term.lines)
        values = np.column_stack([*on_auc, events, others, *on_lines, weight * (y - term.p[at])])
        columns = np.tile(np.arange(_RESIDUALS + 1), (n, 1))
        columns[:, _RESIDUALS] += term.group[at]
        entries = values.ravel(), columns.ravel(), np.arange(n + 1) * values.shape[1]
        by_class.append(sparse.csr_array(entries, shape=(n, _WIDTH)))
    return by_class[0] if len(by_class) == 1 else sparse.hstack(by_class, "csr")


def _by_cluster(cluster: Ints, sums: Any) -> _ByCluster:
    numbers, members = np.unique(cluster, return_inverse=True)
    entries = np.ones(len(cluster)), members, np.arange(len(cluster) + 1)
    membership = sparse.csr_array(entries, shape=(len(cluster), len(numbers)))
    return numbers, membership.T.tocsr() @ sums


def _joined(first: _ByCluster, second: _ByCluster) -> _ByCluster:
    sums = sparse.vstack([first[1], second[1]], "csr")
    return _by_cluster(np.concatenate([first[0], second[0]]), sums)


def _products(sums: Any) -> _Products:
    units, width = sums.shape
    by_class = [sums[:, start : start + _WIDTH] for start in range(0, width, _WIDTH)]
    nonzero = np.bincount(sums.indices[sums.data != 0], minlength=width).reshape(-1, _WIDTH)
    return _Products(np.array([(part.T @ part).toarray() for part in by_class]), nonzero, units)
