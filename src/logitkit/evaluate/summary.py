"""An evaluation in words and tables, for the terminal, the notebook and the pages."""

import html
import math

from logitkit.evaluate.scores import Scores
from logitkit.layout import Grid, Sections, html_table, render, text_table
from logitkit.words import count, decimal, p_value, percent

#: A confusion matrix of more classes is left to `Evaluation.confusion`.
_MOST_CLASSES_SHOWN = 20


def facts(scores: Scores) -> list[tuple[str, str]]:
    rows = f"{scores.rows_used:,} used, {scores.rows_dropped:,} dropped"
    found = [("Scored on", scores.describe_rows()), ("Rows", rows)]
    if scores.threshold is None:
        return [*found, ("Outcome", scores.outcome)]
    events = scores.by_class[0].count
    share = f"{count(events)} of {count(scores.nobs)} ({percent(events / scores.nobs)})"
    threshold = f"{scores.threshold:.4g}"
    if scores.costs is not None:
        alarm, miss = scores.costs
        threshold += f", as a false positive costs {alarm:g} and a false negative {miss:g}"
    return [*found, ("Event", f"{scores.outcome}, in {share}"), ("Threshold", threshold)]


def meanings(scores: Scores) -> list[list[str]]:
    """Each score's name, value and meaning."""
    s, (low, high) = scores, scores.auc_ci
    interval = "" if math.isnan(low) else f"95% interval {low:.3f} to {high:.3f}; "
    rows = [
        ["AUC", decimal(s.auc), f"{interval}0.5 is chance, 1 is perfect"],
        ["Average precision", decimal(s.average_precision), "1 is perfect"],
        ["Log loss", decimal(s.log_loss, 4), f"{s.null_log_loss:.4f} with no predictors"],
        ["Brier score", decimal(s.brier, 4), f"{s.null_brier:.4f} with no predictors"],
        ["Accuracy", percent(s.accuracy), "predictions that are right"],
        ["Sensitivity", percent(s.sensitivity), "events that are caught"],
        ["Specificity", percent(s.specificity), "other rows that are cleared"],
        ["Positive predictive value", percent(s.ppv), "predicted events that are events"],
        ["Negative predictive value", percent(s.npv), "cleared rows that are not events"],
        [
            "Calibration intercept",
            decimal(s.calibration_intercept),
            "0 is ideal; more means risks run low",
        ],
        [
            "Calibration slope",
            decimal(s.calibration_slope),
            "1 is ideal; less means overconfidence",
        ],
    ]
    if (test := s.hosmer_lemeshow) is not None and test.df:
        detail = f"chi-squared {test.chi2:,.2f} on {test.df} df; small p is bad"
        rows.append(["Hosmer-Lemeshow p", p_value(test.p), detail])
    if s.mean_cost is not None:
        rows.append(["Mean cost", f"{s.mean_cost:.4g}", "of the errors, for each row"])
    return rows


def grids(scores: Scores) -> list[Grid]:
    found = []
    if len(scores.classes) <= _MOST_CLASSES_SHOWN:
        header = ["observed", *(f"predicted {label}" for label in scores.classes)]
        pairs = zip(scores.classes, scores.confusion, strict=True)
        rows = [[label, *map(count, row)] for label, row in pairs]
        found.append(Grid("Confusion matrix", header, rows))
    if len(scores.by_class) > 1:
        header = ["class", "rows", "AUC", "average precision", "sensitivity", "predictive value"]
        rows = [
            [c.label, count(c.count), decimal(c.auc), decimal(c.average_precision),
             percent(c.sensitivity), percent(c.ppv)]
            for c in scores.by_class
        ]  # fmt: skip
        found.append(Grid("Each class against the rest", header, rows))
    return found


def threshold_grid(scores: Scores) -> list[Grid]:
    if scores.by_threshold is None:
        return []
    header = ["threshold", "flagged", "sensitivity", "specificity", "PPV", "NPV"]
    rows = [[f"{row[0]:g}", *map(percent, row[1:])] for row in scores.by_threshold if row[1] > 0]
    note = "A lower threshold catches more events and raises more false alarms."
    return [Grid("Other thresholds", header, rows, note)] if rows else []


def as_text(scores: Scores) -> str:
    lines = [f"{name:<26}{value:>8}   {meaning}" for name, value, meaning in meanings(scores)]
    blocks = [
        render(Sections([], facts(scores), [], [], [])),
        "\n".join(lines),
        *("\n".join(text_table(grid.header, grid.rows)) for grid in grids(scores)),
        render(Sections([], [], [], [], scores.notes)),
    ]
    return "\n\n".join(filter(None, blocks))


def as_html(scores: Scores) -> str:
    top = render(Sections([], facts(scores), ["score", "value", ""], meanings(scores), []))
    tables = (html_table(grid.header, grid.rows) for grid in grids(scores))
    return "".join([top.html, *tables, *(f"<p>{html.escape(note)}</p>" for note in scores.notes)])
