"""An evaluation: from the totals of scored rows to their scores."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.source import Source, add
from logitkit.evaluate import calibration, calibration_line, decisions, risk_slices, summary
from logitkit.evaluate.design_errors import ClassFigures, DesignErrors, design_errors
from logitkit.evaluate.discrimination import (
    Discrimination,
    discriminate,
    for_grouped_trials,
    wald_interval,
)
from logitkit.evaluate.ranking import merge
from logitkit.evaluate.scores import NO_INTERVAL, ClassScores, Scores
from logitkit.evaluate.totals import Scored, Sums, Totals
from logitkit.lazy import special


class Evaluation(Scores):
    """Scores that show themselves, at a prompt and in a notebook."""

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)


_AVERAGED = (
    "auc", "auc_error", "average_precision", "sensitivity", "specificity", "ppv", "npv", "f1",
    "calibration_intercept", "calibration_slope", "ks",
)  # fmt: skip
_INTERVALS = ("auc_ci", "calibration_intercept_ci", "calibration_slope_ci")


class Fold(NamedTuple):
    """Rows that one model scored: all of them, unless this is a cross-validation."""

    rows: Source[Scored]
    totals: Totals


def from_folds(
    scored: Sequence[Fold], classes: tuple[str, ...], threshold: float, sampling: bool,
    repeats: float = 1.0, all_fitted: bool = True, **about: Any,
) -> Evaluation:  # fmt: skip
    """`about` says which rows they are. Clusters and sampling weights take one more round.

    Each row is in `repeats` folds on average. Without `all_fitted` the rows are only a part of
    those that were fitted, and so are no more bound to be calibrated than new ones.
    """
    folds = [fold for fold in scored if fold.totals.sums.rows]
    sums: Sums = reduce(add, [fold.totals.sums for fold in folds])
    confusion, binary = sums.confusion, len(classes) == 2
    total = float(confusion.sum())
    # Sampling weights are not counts. Kish's effective size says how many rows they are worth.
    within_a_fold = total / sums.squared_weights if sampling else 1.0
    rows_per_weight = within_a_fold / repeats
    rankings = list(zip(*(fold.totals.rankings() for fold in folds), strict=True))
    ranked = [discriminate(*of_class, rows_per_weight=rows_per_weight) for of_class in rankings]
    figures = [
        ClassFigures(
            of_class,
            found.auc,
            calibration.risk_groups(of_class, rows_per_weight),
            (calibration_line.intercept(of_class), calibration_line.slope(of_class, within_a_fold)),
        )
        for of_class, found in zip(rankings, ranked, strict=True)
    ]
    errors: Sequence[DesignErrors | None] = [None] * len(rankings)
    if sums.clustered or sampling:
        errors = design_errors([fold.rows for fold in folds], figures, repeats)
    by_class = [
        _class_scores(classes[k], k, sums, rows_per_weight, *found)
        for k, found in enumerate(zip(figures, ranked, errors, strict=True), int(binary))
    ]
    fields: dict[str, Any] = {
        name: mean_of_defined(getattr(scores, name) for scores in by_class) for name in _AVERAGED
    }
    fields |= {"auc_se": math.nan} | dict.fromkeys(_INTERVALS, NO_INTERVAL)
    tails = None
    if binary:
        fields |= {name: getattr(by_class[0], name) for name in ("auc_se", *_INTERVALS)}
        covariance = None if errors[0] is None else errors[0].residual_covariance
        # Between them, the folds' models have seen all the rows.
        fitted = 2 if all_fitted and about["rows"] != "new" else 0
        test = calibration.hosmer_lemeshow(
            figures[0].groups.table, rows_per_weight, fitted, covariance
        )
        tails = decisions.Tails(merge(rankings[0]))
        rates = decisions.rates_at(tails, decisions.useful_thresholds(tails, threshold))
        fields |= {"hosmer_lemeshow": test, "decision_curve": decisions.decision_curve(tails)}
        fields |= {"threshold": threshold, "by_threshold": rates}
        if (costs := about.get("costs")) is not None:
            fields["mean_cost"] = float(np.dot(costs, confusion[[0, 1], [1, 0]])) / total
    shares = confusion.sum(axis=1) / total
    scores = Evaluation(
        classes=classes,
        nobs=total,
        log_loss=sums.loss / total,
        brier=sums.brier / total,
        null_log_loss=float(special.entr(shares).sum()),
        null_brier=float(1 - shares @ shares) / (2 if binary else 1),
        accuracy=float(confusion.trace()) / total,
        confusion=confusion,
        by_class=by_class,
        **fields,
        **about,
    )
    scores.tails = tails
    return scores


def _class_scores(
    label: str, k: int, sums: Sums, rows_per_weight: float, figures: ClassFigures,
    found: Discrimination, errors: DesignErrors | None,
) -> ClassScores:  # fmt: skip
    folds, _, groups, (intercept, slope) = figures
    confusion, covariance, slices = sums.confusion, None, risk_slices.risk_slices(folds)
    if errors is None:
        intercept_se = calibration_line.standard_error(intercept, folds, rows_per_weight)
        slope_se = calibration_line.standard_error(slope, folds, rows_per_weight)
    else:
        found, covariance = found._replace(auc_se=errors.auc_se), errors.residual_covariance
        intercept_se, slope_se = errors.line_errors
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
        ks=found.ks,
        calibration_intercept=intercept.value,
        calibration_slope=slope.value,
        calibration_intercept_ci=wald_interval(intercept.value, intercept_se),
        calibration_slope_ci=wald_interval(slope.value, slope_se),
        tenths=risk_slices.tenths(slices),
        smooth_calibration=risk_slices.smooth_calibration(folds, slices, float(sizes.sum())),
        auc_error=found.auc_error,
        roc=found.roc,
        precision_recall=found.precision_recall,
        calibration=np.array([sizes, expected, seen])[:, expected.argsort(kind="stable")],
    )


def _share(part: float, rest: float) -> float:
    return float(part / (part + rest)) if part + rest > 0 else math.nan


def mean_of_defined(values: Iterable[float]) -> float:
    defined = [value for value in values if not math.isnan(value)]
    return sum(defined) / len(defined) if defined else math.nan
