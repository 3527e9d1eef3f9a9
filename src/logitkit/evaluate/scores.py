"""The scores of a model's predictions on some rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.evaluate import decisions
from logitkit.evaluate.calibration import HosmerLemeshow
from logitkit.evaluate.paired import AucComparison

if TYPE_CHECKING:
    import pandas as pd

#: A table as its rows, each by column.
Records: TypeAlias = list[dict[str, Any]]

ON_TRAINING_ROWS = (
    "These are the rows that the model was fitted on, and it will tend to score worse on new ones."
)
NO_INTERVAL = (math.nan, math.nan)
_CURVES = ("roc", "precision_recall", "calibration", "smooth_calibration", "tenths")
_IN_GROUPS = (
    "rows_used", "nobs", "auc", "gini", "ks", "log_loss", "brier", "accuracy", "sensitivity",
    "specificity", "ppv", "npv", "calibration_intercept", "calibration_slope",
)  # fmt: skip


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
    ks: float = math.nan
    calibration_intercept_ci: tuple[float, float] = NO_INTERVAL
    calibration_slope_ci: tuple[float, float] = NO_INTERVAL
    #: As `calibration`, along a smooth curve. None if there are few distinct predictions.
    smooth_calibration: Floats | None = field(default=None, repr=False)
    #: Rows of each tenth's weight, expected events and observed events, from the highest risk.
    tenths: Floats | None = field(default=None, repr=False)


class Correction(NamedTuple):
    apparent: float
    optimism: float
    corrected: float
    #: How much `corrected` varies with the seed.
    mc_error: float


class Bootstrap(NamedTuple):
    resamples: int
    #: By the score's attribute.
    corrections: dict[str, Correction]


class ScoresByGroup(NamedTuple):
    column: str
    scores: Mapping[str, Scores]


class _Unsaved:
    """What a model file does not keep of its scores."""

    #: From `evaluate(bootstrap=)` and from `evaluate(by=)`.
    bootstrap: Bootstrap | None = None
    grouping: ScoresByGroup | None = None
    #: With another model on the same rows, to be shown beside these scores.
    comparison: AucComparison | None = None
    #: For two classes. It holds each row's score and outcome.
    tails: decisions.Tails | None = None


@dataclass(frozen=True, repr=False)
class Scores(_Unsaved):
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
    #: What made the folds, if they were not dealt at random.
    split_by: str | None = None
    ks: float = math.nan
    calibration_intercept_ci: tuple[float, float] = NO_INTERVAL
    calibration_slope_ci: tuple[float, float] = NO_INTERVAL
    #: Rows of thresholds and of the net benefit at each.
    decision_curve: Floats | None = None

    @property
    def gini(self) -> float:
        """Also called Somers' D and the accuracy ratio."""
        return 2 * self.auc - 1

    @property
    def event_rate(self) -> float:
        """Of two classes."""
        return self.by_class[0].count / self.nobs

    @property
    def warnings(self) -> list[str]:
        """The notes that must be read before the scores."""
        return [note for note in self.notes if note == ON_TRAINING_ROWS]

    def net_benefit(self, thresholds: Any) -> Floats:
        """True positives less false ones weighed by the threshold's odds, for each row.

        Rows at or above a threshold are treated.
        """
        self.require_event("Net benefit")
        if self.tails is None:
            raise OptionError(
                "Net benefit needs each row's score, which saved scores do not keep. Evaluate "
                "again, or read the thresholds and benefits in decision_curve."
            )
        return decisions.net_benefit(self.tails, decisions.checked_thresholds(thresholds))

    def require_event(self, what: str) -> None:
        if self.threshold is None:
            raise OptionError(
                f"{what} needs an outcome with one event, and {self.outcome} has "
                f"{len(self.classes)} classes."
            )

    @property
    def gains(self) -> pd.DataFrame:
        """By tenth of the rows, from the highest risk; for more than two classes, by class too."""
        index = ["tenth"] if len(self.by_class) == 1 else ["class", "tenth"]
        return _frame(self.gain_records(), index, "These scores were saved without their gains.")

    @property
    def thresholds(self) -> pd.DataFrame:
        """`by_threshold` with its counts, its costs and a mark on the one in use."""
        self.require_event("A threshold")
        return _frame(self.threshold_records(), ["threshold"], "These scores have no thresholds.")

    @property
    def optimism(self) -> pd.DataFrame:
        """Each corrected score: `apparent`, `optimism`, `corrected` and `mc_error`."""
        return _frame(self.optimism_records(), ["score"], "This needs evaluate(bootstrap=).")

    @property
    def by_group(self) -> pd.DataFrame:
        """The main scores in each group. `groups` has them all."""
        return _frame(self.group_records(), ["group"], "This needs evaluate(by=).")

    @property
    def groups(self) -> Mapping[str, Scores]:
        return {} if self.grouping is None else self.grouping.scores

    def gain_records(self) -> Records:
        records = []
        for scores in self.by_class:
            if scores.tenths is None:
                continue
            rows, expected, events = scores.tenths
            total = events.sum() or math.nan
            columns = {
                "tenth": np.arange(1, 11), "rows": rows, "events": events, "rate": events / rows,
                "predicted": expected / rows, "lift": events / rows * rows.sum() / total,
                "captured": events.cumsum() / total,
            }  # fmt: skip
            if len(self.by_class) > 1:
                columns = {"class": np.full(10, scores.label)} | columns
            records += _records(columns)
        return records

    def threshold_records(self) -> Records:
        if self.by_threshold is None:
            return []
        names = ("threshold", "flagged", "sensitivity", "specificity", "ppv", "npv")
        columns = dict(zip(names, self.by_threshold.T, strict=True))
        others, events = self.confusion.sum(axis=1)
        caught = _as_counts(columns["sensitivity"], events)
        cleared = _as_counts(columns["specificity"], others)
        alarms, missed = (others - cleared).clip(min=0), (events - caught).clip(min=0)
        columns |= {"tp": caught, "fp": alarms, "fn": missed, "tn": cleared}
        if self.costs is not None:
            columns["mean_cost"] = (self.costs[0] * alarms + self.costs[1] * missed) / self.nobs
        return _records(columns | {"in_use": columns["threshold"] == self.threshold})

    def optimism_records(self) -> Records:
        corrections = {} if self.bootstrap is None else self.bootstrap.corrections
        return [{"score": name} | found._asdict() for name, found in corrections.items()]

    def group_records(self) -> Records:
        records = []
        for label, scores in self.groups.items():
            record = {"group": label} | {name: getattr(scores, name) for name in _IN_GROUPS}
            if scores.threshold is not None:
                expected = np.asarray(scores.by_class[0].tenths)[1].sum()
                record |= {"auc_lower": scores.auc_ci[0], "auc_upper": scores.auc_ci[1]}
                record |= {"rate": scores.event_rate, "predicted": expected / scores.nobs}
            records.append(record)
        return records

    def describe_rows(self) -> str:
        if self.rows == "cross-validation" and self.split_by is not None:
            splits = "1 split" if self.folds == 1 else f"{self.folds} splits"
            return f"held-out rows ({splits} by {self.split_by})"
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
        record: dict[str, Any] = asdict(self) | {"gini": self.gini}
        del record["decision_curve"]
        for scores in record["by_class"]:
            for name in _CURVES:
                del scores[name]
        record |= {"gains": self.gain_records(), "thresholds": self.threshold_records()}
        if self.bootstrap is not None:
            record |= {"resamples": self.bootstrap.resamples, "optimism": self.optimism_records()}
        if self.comparison is not None:
            record["comparison"] = asdict(self.comparison)
        if self.grouping is not None:
            groups = {label: scores.to_json() for label, scores in self.groups.items()}
            record |= {"by": self.grouping.column, "groups": groups}
        return {name: _strict(value) for name, value in record.items()}


def _as_counts(rates: Floats, total: float) -> Floats:
    """Whole where they were whole before they became rates."""
    counts = np.nan_to_num(rates) * total
    whole = np.rint(counts)
    return np.where(np.isclose(counts, whole, rtol=1e-14, atol=0), whole, counts)


def _records(columns: Mapping[str, Any]) -> Records:
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _frame(records: Records, index: list[str], if_empty: str) -> pd.DataFrame:
    import pandas as pd

    if not records:
        raise OptionError(if_empty)
    return pd.DataFrame(records).set_index(index)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return list(map(_strict, value))
    if isinstance(value, float):
        if math.isnan(value):
            return None
        return str(value) if math.isinf(value) else float(value)
    return value
