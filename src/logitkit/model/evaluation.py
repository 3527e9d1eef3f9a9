"""An evaluation: the scores of a model's predictions on some rows."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special

from logitkit.arrays import Floats
from logitkit.data.source import Source, add
from logitkit.evaluate import calibration
from logitkit.evaluate.calibration import HosmerLemeshow, RiskGroups
from logitkit.evaluate.design_errors import DesignErrors, design_errors
from logitkit.evaluate.discrimination import (
    Discrimination,
    discriminate,
    for_grouped_trials,
    rates_at,
)
from logitkit.evaluate.ranking import Ranking, merge
from logitkit.evaluate.totals import Scored, Sums, Totals

_THRESHOLDS = np.array([0.01, 0.02, 0.05, *np.arange(1, 10) / 10])


@dataclass(frozen=True)
class ClassScores:
    """One class against the rest. Its curves have a bounded number of points."""

    label: str
    count: float
    auc: float
    auc_se: float
    auc_ci: tuple[float, float]
    average_precision: float
    sensitivity: float
    specificity: float
    ppv: float
    npv: float
    f1: float
    calibration_intercept: float
    calibration_slope: float
    #: The most by which the AUC can differ from the exact one: 0 unless scores were rounded.
    auc_error: float
    #: Rows of false and true positive rates; of recall and precision; and of each risk group's
    #: number of independent rows, mean probability and observed rate.
    roc: Floats = field(repr=False)
    precision_recall: Floats = field(repr=False)
    calibration: Floats = field(repr=False)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """Counts are weighted, and a trial counts as a row. An undefined score is NaN.

    With more than two classes, the scores from `auc` to `calibration_slope` are plain means of
    those in `by_class`. In cross-validation, scores that order the rows do so within each fold.
    """

    rows: Literal["training", "new", "cross-validation"]
    outcome: str
    classes: tuple[str, ...]
    nobs: float
    rows_used: int
    rows_dropped: int
    log_loss: float
    brier: float
    #: Those two for a model that gives every row the observed rates.
    null_log_loss: float
    null_brier: float
    accuracy: float
    #: Observed classes (rows) by predicted classes (columns).
    confusion: Floats
    auc: float
    auc_se: float
    auc_ci: tuple[float, float]
    auc_error: float
    average_precision: float
    sensitivity: float
    specificity: float
    ppv: float
    npv: float
    f1: float
    calibration_intercept: float
    calibration_slope: float
    #: The event alone, or every class of more than two.
    by_class: list[ClassScores]
    hosmer_lemeshow: HosmerLemeshow | None = None
    threshold: float | None = None
    #: Columns of threshold, share predicted to be events, sensitivity, specificity, PPV and NPV.
    by_threshold: Floats | None = None
    #: The costs of a false positive and a false negative, and their mean for a row.
    costs: tuple[float, float] | None = None
    mean_cost: float | None = None
    folds: int | None = None
    notes: list[str] = field(default_factory=list)

    def describe_rows(self) -> str:
        if self.rows == "cross-validation":
            return f"held-out rows ({self.folds}-fold cross-validation)"
        return "the training rows" if self.rows == "training" else "the rows given"

    def headline(self) -> str:
        auc = "" if math.isnan(self.auc) else f"AUC {self.auc:.3f}, "
        auc = f"mean {auc}" if auc and len(self.by_class) > 1 else auc
        return (
            f"On {self.describe_rows()}: {auc}log loss {self.log_loss:.4f}, "
            f"Brier score {self.brier:.4f}, accuracy {self.accuracy:.1%}."
        )

    def to_json(self) -> dict[str, Any]:
        """Everything but the curves, as strict JSON: null for NaN, and "inf" for infinity."""
        record = asdict(self)
        for scores in record["by_class"]:
            del scores["roc"], scores["precision_recall"], scores["calibration"]
        return {name: _strict(value) for name, value in record.items()}

    def __repr__(self) -> str:
        from logitkit.report.scores import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from logitkit.report.scores import as_html

        return as_html(self)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else str(value) if math.isinf(value) else float(value)
    return value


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
