"""The scores of a model's predictions on some rows."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

from logitkit.arrays import Floats
from logitkit.evaluate.calibration import HosmerLemeshow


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
class Scores:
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


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_strict(item) for item in value]
    if isinstance(value, float):
        return None if math.isnan(value) else str(value) if math.isinf(value) else float(value)
    return value
