"""How well a model predicts some rows: the part that a report shares with the evaluation page."""

from __future__ import annotations

import math
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from logitkit.errors import LogitkitError
from logitkit.evaluate import summary
from logitkit.evaluate.evaluation import Evaluation
from logitkit.layout import Grid
from logitkit.report import charts, validation_charts
from logitkit.report.html import Plate, chart
from logitkit.words import decimal, listed, percent

#: A threshold that finds a smaller share of the rarer outcome all but ignores it.
LEAST_FOUND = 0.25


class Judgement(NamedTuple):
    rows: str
    warnings: list[str]
    verdict: list[str]
    meanings: list[list[str]]
    notes: list[str]
    plates: list[Plate]
    grids: list[Grid]


class Operating(NamedTuple):
    threshold: float
    sensitivity: float
    specificity: float


def judgement(scores: Evaluation, in_full: bool = True) -> Judgement:
    plates = _plates(scores) if in_full else []
    grids = summary.grids(scores) + summary.threshold_grid(scores) if in_full else []
    notes = [note for note in scores.notes if note not in scores.warnings]
    if scores.comparison is not None:
        notes += scores.comparison.notes
    rows, meanings = scores.describe_rows(), summary.meanings(scores)
    return Judgement(rows, scores.warnings, verdict(scores), meanings, notes, plates, grids)


def tiles(scores: Evaluation) -> list[tuple[str, str]]:
    """The headline figures. Accuracy would flatter a model that ignores the rarer outcome."""
    second = percent(scores.accuracy), "accuracy"
    if scores.mean_cost is not None:
        second = f"{scores.mean_cost:.3g}", "mean cost"
    elif _ignores_the_rarer_outcome(scores):
        second = percent(scores.sensitivity), f"of events caught at {scores.threshold:.3g}"
        if scores.specificity < scores.sensitivity:
            second = percent(scores.specificity), f"of others cleared at {scores.threshold:.3g}"
    auc = "AUC" if len(scores.by_class) == 1 else "mean AUC"
    return [
        (decimal(scores.auc), auc + _corrected(scores)),
        second,
        (decimal(scores.log_loss), "log loss" + _corrected(scores)),
    ]


def _corrected(scores: Evaluation) -> str:
    return "" if scores.bootstrap is None else ", corrected for optimism"


def classes_predicted(scores: Evaluation) -> int:
    return int(np.count_nonzero(scores.confusion.sum(axis=0)))


def _ignores_the_rarer_outcome(scores: Evaluation) -> bool:
    if scores.threshold is None:
        return False
    rare_event = scores.event_rate < 0.5
    return (scores.sensitivity if rare_event else scores.specificity) < LEAST_FOUND


def useful_threshold(scores: Evaluation) -> Operating | None:
    """The one nearest the share of events, where 0.5 was left in place and is of no use."""
    if scores.threshold != 0.5 or scores.costs is not None or scores.by_threshold is None:
        return None
    if not _ignores_the_rarer_outcome(scores):
        return None
    points = [Operating(row[0], row[2], row[3]) for row in scores.by_threshold]
    splitting = [at for at in points if min(at.sensitivity, at.specificity) >= LEAST_FOUND]
    return min(splitting, key=lambda at: abs(at.threshold - scores.event_rate), default=None)


def verdict(scores: Evaluation) -> list[str]:
    found = [_accuracy(scores)]
    if scores.threshold is None:
        missed = [f"“{c.label}”" for c in scores.by_class if c.count and math.isnan(c.ppv)]
        if missed and classes_predicted(scores) > 1:
            found[0] += f" It never answers {listed(missed, 4)}."
        return found
    if math.isnan(scores.auc):
        return found
    if classes_predicted(scores) > 1:
        in_use = Operating(scores.threshold, scores.sensitivity, scores.specificity)
        found[0] += f" At its threshold of {in_use.threshold:.3g} it {_rates(in_use)}."
    if scores.costs is not None:
        (alarm, miss), rate = scores.costs, scores.event_rate
        found[0] += (
            f" Its errors cost {scores.mean_cost:.3g} a row, against {miss * rate:.3g} for "
            f"flagging no row and {alarm * (1 - rate):.3g} for flagging all."
        )
    if (useful := useful_threshold(scores)) is not None:
        found[0] += (
            " A threshold near the share of events finds more of the rarer outcome: at "
            f"{useful.threshold:.3g} it {_rates(useful)}."
        )
    found.append(
        "Given one row with the event and one without, it ranks the first higher in "
        f"{scores.auc:.1%} of such pairs, with ties counted as half{_corrected(scores)}."
    )
    if scores.rows != "training" and (tenths := scores.by_class[0].tenths) is not None:
        rows, expected, _ = tenths.sum(axis=1)
        found.append(
            f"Its probabilities average {100 * expected / rows:.3g}%, and the event "
            f"occurs in {100 * scores.event_rate:.3g}% of these rows."
        )
    return found


def _accuracy(scores: Evaluation) -> str:
    counts, opening = scores.confusion.sum(axis=1), f"On {scores.describe_rows()},"
    if classes_predicted(scores) > 1:
        return (
            f"{opening} the model is right {scores.accuracy:.1%} of the time. Always answering "
            f"“{scores.classes[counts.argmax()]}” would get {counts.max() / scores.nobs:.1%}."
        )
    answer = scores.confusion.sum(axis=0).argmax()
    if scores.threshold is not None:
        which = "every row is above" if answer else "no row reaches"
        opening += f" {which} the threshold of {scores.threshold:.3g}, so"
    return (
        f"{opening} the model always answers “{scores.classes[answer]}”, which is right "
        f"{scores.accuracy:.1%} of the time."
    )


def _rates(at: Operating) -> str:
    return (
        f"catches {at.sensitivity:.1%} of the events and clears {at.specificity:.1%} of the others"
    )


def _plates(scores: Evaluation) -> list[Plate]:
    each, present = "", sum(c.count > 0 for c in scores.by_class)
    if scores.threshold is None:
        each = " Each line is one class against the rest."
    if (drawn := len(charts.classes_drawn(scores))) < present:
        each += f" These are the {drawn} commonest of {present:,}."
    plates = []
    for draw, title, caption in (
        (
            charts.plot_roc,
            "ROC curve",
            "Events caught against false alarms, at every threshold. The top left is best.",
        ),
        (
            charts.plot_calibration,
            "Calibration",
            "On the dotted line, probabilities mean what they say.",
        ),
        (
            charts.plot_precision_recall,
            "Precision and recall",
            "How many predicted events are real, as more are caught.",
        ),
        (
            validation_charts.plot_decision_curve,
            "Decision curve",
            "Net benefit is events caught less false alarms, weighed by the threshold's odds, for "
            "each row. The model is worth using at thresholds where its line is the highest.",
        ),
        (validation_charts.plot_gains, "Gains", "How many of the events the riskiest rows hold."),
    ):
        with suppress(LogitkitError):  # rows of one class
            plates.append(Plate(chart(partial(draw, scores)), title, caption + each))
    with suppress(LogitkitError):  # no groups, or too many to name
        picture = chart(partial(validation_charts.plot_groups, scores))
        plates.append(Plate(picture, "By group", "How well the model ranks within each group."))
    return plates
