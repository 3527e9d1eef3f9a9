"""An evaluation: from the totals of scored rows to their scores."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from logitkit.data.source import Source, add
from logitkit.evaluate import calibration, summary
from logitkit.evaluate.calibration import RiskGroups
from logitkit.evaluate.design_errors import DesignErrors, design_errors
from logitkit.evaluate.discrimination import (
    Discrimination,
    discriminate,
    for_grouped_trials,
    rates_at,
)
from logitkit.evaluate.ranking import Ranking, merge
from logitkit.evaluate.scores import ClassScores, Scores
from logitkit.evaluate.totals import Scored, Sums, Totals

_THRESHOLDS = np.array([0.01, 0.02, 0.05, *np.arange(1, 10) / 10])


class Evaluation(Scores):
    """Scores that show themselves, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)


_AVERAGED = (
    "auc", "auc_error", "average_precision", "sensitivity", "specificity", "ppv", "npv", "f1",
    "calibration_intercept", "calibration_slope",
)  # fmt: skip


class Fold(NamedTuple):
    """Rows that one model scored: all of them, unless this is a cross-validation."""

    rows: Source[Scored]
    totals: Totals


def from_folds(
    scored: Sequence[Fold], classes: tuple[str, ...], threshold: float, sampling: bool, **about: Any
) -> Evaluation:
    """`about` says which rows they are. Clusters and sampling weights take one more round."""
    folds = [fold for fold in scored if fold.totals.sums.rows]
    sums: Sums = reduce(add, [fold.totals.sums for fold in folds])
    confusion, binary = sums.confusion, len(classes) == 2
    total = float(confusion.sum())
    # Sampling weights are not counts. Kish's effective size says how many rows they are worth.
    rows_per_weight = total / sums.squared_weights if sampling else 1.0
    rankings = list(zip(*(fold.totals.rankings() for fold in folds), strict=True))
    ranked = [discriminate(*of_class, rows_per_weight=rows_per_weight) for of_class in rankings]
    groups = [calibration.risk_groups(of_class, rows_per_weight) for of_class in rankings]
    errors: Sequence[DesignErrors | None] = [None] * len(rankings)
    if sums.clustered or sampling:
        aucs = [found.auc for found in ranked]
        errors = design_errors([fold.rows for fold in folds], rankings, aucs, groups)
    by_class = [
        _class_scores(classes[k], k, sums, rows_per_weight, *found)
        for k, found in enumerate(zip(rankings, ranked, groups, errors, strict=True), int(binary))
    ]
    fields: dict[str, Any] = {
        name: _mean([getattr(scores, name) for scores in by_class]) for name in _AVERAGED
    }
    fields |= {"auc_se": math.nan, "auc_ci": (math.nan, math.nan)}
    if binary:
        event = by_class[0]
        covariance = None if errors[0] is None else errors[0].residual_covariance
        # Between them, the folds' models have seen all the rows.
        fitted = 0 if about["rows"] == "new" else 2
        test = calibration.hosmer_lemeshow(groups[0].table, rows_per_weight, fitted, covariance)
        rates = rates_at(merge(rankings[0]), _THRESHOLDS)
        fields |= {"auc_se": event.auc_se, "auc_ci": event.auc_ci, "hosmer_lemeshow": test}
        fields |= {"threshold": threshold, "by_threshold": rates}
        if (costs := about.get("costs")) is not None:
            fields["mean_cost"] = float(np.dot(costs, confusion[[0, 1], [1, 0]])) / total
    shares = confusion.sum(axis=1) / total
    return Evaluation(
        classes=classes,
        nobs=total,
        log_loss=sums.loss / total,
        brier=sums.brier / total,
        null_log_loss=float(special.entr(shares).sum()),
        null_brier=float(1 - shares @ shares) / (1 + binary),
        accuracy=float(confusion.trace()) / total,
        confusion=confusion,
        by_class=by_class,
        **fields,
        **about,
    )


def _class_scores(
    label: str, k: int, sums: Sums, rows_per_weight: float, folds: Sequence[Ranking],
    found: Discrimination, groups: RiskGroups, errors: DesignErrors | None,
) -> ClassScores:  # fmt: skip
    confusion, covariance = sums.confusion, None
    if errors is not None:
        found, covariance = found._replace(auc_se=errors.auc_se), errors.residual_covariance
    found = for_grouped_trials(found, folds, sums.same_row_pairs)
    sizes = calibration.independent_rows(groups.table, rows_per_weight, covariance)
    _, expected, seen = groups.table
    rest = np.arange(len(confusion)) != k
    caught, missed, alarms = confusion[k, k], confusion[k, rest].sum(), confusion[rest, k].sum()
    cleared = confusion[rest][:, rest].sum()
    return ClassScores(
        label=label,
        count=float(caught + missed),
        auc=found.auc,
        auc_se=found.auc_se,
        auc_ci=found.auc_ci,
        average_precision=found.average_precision,
        sensitivity=_share(caught, missed),
        specificity=_share(cleared, alarms),
        ppv=_share(caught, alarms),
        npv=_share(cleared, missed),
        f1=_share(2 * caught, missed + alarms),
        calibration_intercept=calibration.intercept(merge(folds)),
        calibration_slope=calibration.slope(folds, rows_per_weight),
        auc_error=found.auc_error,
        roc=found.roc,
        precision_recall=found.precision_recall,
        calibration=np.array([sizes, expected, seen])[:, expected.argsort(kind="stable")],
    )


def _share(part: float, rest: float) -> float:
    return float(part / (part + rest)) if part + rest > 0 else math.nan


def _mean(values: list[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan
