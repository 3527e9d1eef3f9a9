"""An evaluation in words and tables, for the terminal, the notebook and the pages."""

import html
import math
from typing import Any

from logitkit.evaluate.scores import Scores
from logitkit.layout import Grid, Sections, html_table, render, text_table
from logitkit.words import count, decimal, number, p_value, percent

#: A confusion matrix of more classes is left to `Evaluation.confusion`.
_MOST_CLASSES_SHOWN = 20
_NAMES = {
    "auc": "AUC", "gini": "Gini", "log_loss": "Log loss", "brier": "Brier score",
    "calibration_intercept": "Calibration intercept", "calibration_slope": "Calibration slope",
}  # fmt: skip


def facts(scores: Scores) -> list[tuple[str, str]]:
    rows = f"{scores.rows_used:,} used, {scores.rows_dropped:,} dropped"
    found = [("Scored on", scores.describe_rows()), ("Rows", rows)]
    if scores.bootstrap is not None:
        found.append(
            ("Corrected (*)", f"for optimism, by {scores.bootstrap.resamples:,} resamples")
        )
    if scores.threshold is None:
        return [*found, ("Outcome", scores.outcome)]
    events = scores.by_class[0].count
    share = f"{count(events)} of {count(scores.nobs)} ({_rate(scores.event_rate)})"
    threshold = f"{scores.threshold:.4g}"
    if scores.costs is not None:
        alarm, miss = scores.costs
        threshold += f", as a false positive costs {alarm:g} and a false negative {miss:g}"
    return [*found, ("Event", f"{scores.outcome}, in {share}"), ("Threshold", threshold)]


def meanings(scores: Scores) -> list[list[str]]:
    """Each score's name, value and meaning."""
    s, names = scores, _names(scores)
    rows = [
        [names["auc"], decimal(s.auc), _with_interval(s.auc_ci, "0.5 is chance, 1 is perfect")],
        [names["gini"], decimal(s.gini), "2 × AUC - 1"],
        ["Kolmogorov-Smirnov", decimal(s.ks), "the most by which sensitivity leads false alarms"],
        ["Average precision", decimal(s.average_precision), "1 is perfect"],
        [names["log_loss"], decimal(s.log_loss, 4), f"{s.null_log_loss:.4f} with no predictors"],
        [names["brier"], decimal(s.brier, 4), f"{s.null_brier:.4f} with no predictors"],
        ["Accuracy", percent(s.accuracy), "predictions that are right"],
        ["Sensitivity", percent(s.sensitivity), "events that are caught"],
        ["Specificity", percent(s.specificity), "other rows that are cleared"],
        ["Positive predictive value", percent(s.ppv), "predicted events that are events"],
        ["Negative predictive value", percent(s.npv), "cleared rows that are not events"],
        [
            names["calibration_intercept"],
            decimal(s.calibration_intercept),
            _with_interval(s.calibration_intercept_ci, "0 is ideal; more: risks run low"),
        ],
        [
            names["calibration_slope"],
            decimal(s.calibration_slope),
            _with_interval(s.calibration_slope_ci, "1 is ideal; less: overconfident"),
        ],
    ]
    if (test := s.hosmer_lemeshow) is not None and test.df:
        detail = f"chi-squared {test.chi2:,.2f} on {test.df} df; small p is bad"
        rows.append(["Hosmer-Lemeshow p", p_value(test.p), detail])
    if s.mean_cost is not None:
        rows.append(["Mean cost", f"{s.mean_cost:.4g}", "of the errors, for each row"])
    return rows


def _names(scores: Scores) -> dict[str, str]:
    """A star marks the scores that a bootstrap has corrected."""
    if scores.bootstrap is None:
        return _NAMES
    return {attribute: f"{name} *" for attribute, name in _NAMES.items()}


def _with_interval(interval: tuple[float, float], meaning: str) -> str:
    return meaning if math.isnan(interval[0]) else f"95% interval {_limits(interval)}; {meaning}"


def _limits(interval: tuple[float, float]) -> str:
    return "-" if math.isnan(interval[0]) else " to ".join(map(decimal, interval))


def _rate(value: float) -> str:
    """A percentage that does not round a rare event away."""
    return f"{100 * value:.2g}%" if 0 < value < 0.01 else percent(value)


def grids(scores: Scores) -> list[Grid]:
    """Every table but that of the thresholds."""
    found = _optimism_grid(scores) + _group_grid(scores)
    if scores.comparison is not None:
        found.append(scores.comparison.grid())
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
    return found + _gains_grid(scores)


def _optimism_grid(scores: Scores) -> list[Grid]:
    if scores.bootstrap is None:
        return []
    header = ["score", "apparent", "optimism", "corrected", "Monte Carlo error"]
    rows = [
        [_NAMES[name], *(decimal(value, 4) for value in found)]
        for name, found in scores.bootstrap.corrections.items()
    ]
    note = "Optimism is how much better a refit scores on its own resample than on all the rows."
    return [Grid("Optimism", header, rows, note)]


def _group_grid(scores: Scores) -> list[Grid]:
    if scores.grouping is None:
        return []
    binary, rows = scores.threshold is not None, []
    middle = ["observed", "predicted", "AUC", "95% interval"] if binary else ["accuracy", "AUC"]
    header = [scores.grouping.column, "rows", *middle, "Brier", "intercept", "slope"]
    for record, one in zip(scores.group_records(), scores.groups.values(), strict=True):
        if binary:
            rates = _rate(record["rate"]), _rate(record["predicted"])
            cells = [*rates, decimal(one.auc), _limits(one.auc_ci)]
        else:
            cells = [percent(one.accuracy), decimal(one.auc)]
        line = decimal(one.calibration_intercept, 2), decimal(one.calibration_slope, 2)
        rows.append([record["group"], count(one.nobs), *cells, decimal(one.brier, 4), *line])
    note = "The intercept and slope are those of calibration, ideally 0 and 1."
    return [Grid(f"By {scores.grouping.column}", header, rows, note)]


def _gains_grid(scores: Scores) -> list[Grid]:
    if scores.threshold is None or math.isnan(scores.auc):
        return []
    header = ["tenth by risk", "rows", "events", "observed", "predicted", "lift", "events so far"]
    rows = [
        [str(r["tenth"]), count(round(r["rows"], 1)), count(round(r["events"], 1)),
         _rate(r["rate"]), _rate(r["predicted"]), decimal(r["lift"], 2), percent(r["captured"])]
        for r in scores.gain_records()
    ]  # fmt: skip
    note = "The first tenth has the highest risk. Lift is its observed rate over that of all rows."
    return [Grid("Gains", header, rows, note)] if rows else []


def threshold_grid(scores: Scores) -> list[Grid]:
    """Of thresholds that flag the same rows, only one is shown."""
    shown: dict[float, dict[str, Any]] = {}
    for record in scores.threshold_records():
        if record["in_use"] or (0 < record["flagged"] < 1 and record["flagged"] not in shown):
            shown[record["flagged"]] = record
    header = ["threshold", "flagged", "caught", "missed", "false alarms", "sensitivity"]
    header += ["specificity", "PPV"] + ([] if scores.costs is None else ["mean cost"])
    rows = [
        [f"{r['threshold']:.4g} (in use)" if r["in_use"] else f"{r['threshold']:g}",
         _rate(r["flagged"]), count(r["tp"]), count(r["fn"]), count(r["fp"]),
         percent(r["sensitivity"]), percent(r["specificity"]), _rate(r["ppv"]),
         *([number(r["mean_cost"])] if "mean_cost" in r else [])]
        for r in shown.values()
    ]  # fmt: skip
    note = "A lower threshold catches more events and raises more false alarms."
    return [Grid("Thresholds", header, rows, note)] if rows else []


def _shown_at_a_prompt(scores: Scores) -> list[Grid]:
    """Thresholds are shown to one who has chosen a threshold, or who needs to."""
    chosen = scores.costs is not None or scores.threshold != 0.5
    flags_none = not scores.confusion[:, -1].any()
    return grids(scores) + (threshold_grid(scores) if chosen or flags_none else [])


def _other_notes(scores: Scores) -> list[str]:
    of_comparison = [] if scores.comparison is None else scores.comparison.notes
    return [note for note in scores.notes if note not in scores.warnings] + of_comparison


def as_text(scores: Scores) -> str:
    lines = [f"{name:<26}{value:>8}   {meaning}" for name, value, meaning in meanings(scores)]
    blocks = [
        render(Sections(scores.warnings, facts(scores), [], [], [])),
        "\n".join(lines),
        *("\n".join(text_table(grid.header, grid.rows)) for grid in _shown_at_a_prompt(scores)),
        render(Sections([], [], [], [], _other_notes(scores))),
    ]
    return "\n\n".join(filter(None, blocks))


def as_html(scores: Scores) -> str:
    header = ["score", "value", ""]
    top = render(Sections(scores.warnings, facts(scores), header, meanings(scores), []))
    tables = (html_table(grid.header, grid.rows) for grid in _shown_at_a_prompt(scores))
    notes = (f"<p>{html.escape(note)}</p>" for note in _other_notes(scores))
    return "".join([top.html, *tables, *notes])
