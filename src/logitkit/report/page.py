"""The two reports: on a fit, and on how a model does on some rows."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from logitkit.analysis import coefficients, slices
from logitkit.analysis.boundary import boundary
from logitkit.analysis.validation import evaluate, evaluate_rows
from logitkit.errors import DataError, LogitkitError
from logitkit.evaluate import summary as score_summary
from logitkit.evaluate.evaluation import Evaluation
from logitkit.feedback import Notice
from logitkit.fitting import restore
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.formula.matrix import MatrixEncoding
from logitkit.layout import Grid
from logitkit.report import charts, findings, fits, summary
from logitkit.report.html import SIZE, Plate, chart, write_page
from logitkit.report.odds_ratios import OddsRatios, odds_ratios, strengths, worth_drawing
from logitkit.report.plots import Plots
from logitkit.report.sections import inference_sections
from logitkit.words import decimal, label, number, p_value, percent

#: Curves are drawn for the strongest few variables, unless the model is too wide to slice.
_MOST_EFFECTS, _MOST_VARIABLES = 6, 1000


def write_report(fit: Fit, path: str | os.PathLike[str], data: Any = None) -> None:
    """`data` is a loaded model's training rows, or new rows to score and draw it on."""
    with warnings.catch_warnings(action="ignore", category=Notice):  # the page says it all
        fit, rows, training = _with_rows(fit, data)
        parts = summary.sections(fit)
        by_row = "probabilities" not in fit.family.lacks
        judged = [] if fit.cv_scores is None else [fit.cv_scores]
        judged += [] if rows is None or not by_row else [evaluate_rows(fit, rows, training)]
        judged.sort(key=lambda one: ["new", "cross-validation", "training"].index(one.rows))
        ratios = odds_ratios(fit)
        outcome, brief = fit.outcome, findings.findings(fit, ratios)
        if len(slices.predictors(fit)) <= 2:
            with suppress(LogitkitError):
                brief.append(boundary(fit).text)
        subject = {"binary": outcome.describe(), "counts": f"successes in {outcome.name}"}
        write_page(
            "report.html",
            path,
            title=f"A model of {subject.get(outcome.kind, outcome.name)}",
            parts=parts,
            brief=brief + (findings.verdict(judged[0])[:1] if judged else []),
            tiles=_fit_tiles(fit, judged),
            coefficients=Grid("", parts.header, parts.rows),
            by_subgroup=_by_subgroup(ratios),
            forest=_forest(ratios),
            shapes=_shapes(fit, rows, ratios) if by_row else [],
            inference=_inference(fit),
            fitting=_fitting(fit),
            judged=[_judgement(one, plates=one is judged[0]) for one in judged],
            has_rows=fit.has_rows,
        )


def write_evaluation(
    fit: Fit, data: Any, path: str | os.PathLike[str], **options: Any
) -> Evaluation:
    """`data` is rows to score, with `evaluate`'s options, or an evaluation already made."""
    found = data if isinstance(data, Evaluation) else evaluate(fit, data, **options)
    write_page(
        "evaluation.html",
        path,
        title=f"How well the model predicts {found.outcome}",
        formula=fit.formula,
        warnings=summary.warnings_of(fit),
        tiles=[(f"{found.rows_used:,}", "rows scored"), *_score_tiles(found)],
        one=_judgement(found, plates=True),
    )
    return found


def _with_rows(fit: Fit, data: Any) -> tuple[Fit, Rows | None, bool]:
    """The model, holding its training rows if it can; the rows to show; whether those are they."""
    if data is None:
        return fit, fit.training().rows if fit.has_rows else None, True
    rows = restore.rows_for(fit, data)
    if rows.blocks.sum(len) == fit.stats.rows_used:
        with suppress(DataError):
            return restore.restored(fit, rows), rows, True
    return fit, rows, False


def _fit_tiles(fit: Fit, judged: list[Evaluation]) -> list[tuple[str, str]]:
    stats = fit.stats
    tiles = [(f"{stats.rows_used:,}", "rows used")]
    if len(fit.classes) == 2:
        tiles.append((f"{100 * stats.events / sum(stats.class_counts):.3g}%", "have the event"))
    else:
        tiles.append((str(len(fit.classes)), "classes"))
    if not judged:
        return [*tiles, (decimal(stats.mcfadden_r2), "McFadden's R²")]
    on = {"training": "training rows", "new": "rows given", "cross-validation": "cross-validated"}
    return tiles + [
        (value, f"{name}, {on[judged[0].rows]}") for value, name in _score_tiles(judged[0])[:2]
    ]


def _score_tiles(found: Evaluation) -> list[tuple[str, str]]:
    return [
        (decimal(found.auc), "AUC" if len(found.by_class) == 1 else "mean AUC"),
        (percent(found.accuracy), "accuracy"),
        (decimal(found.log_loss), "log loss"),
    ]


def _by_subgroup(ratios: OddsRatios) -> Grid | None:
    table, rows = ratios.contrasted, []
    if table.empty:
        return None
    for name, *logs, p, diverges in table.itertuples():
        with np.errstate(over="ignore"):
            ratio, lower, upper = map(number, np.exp(logs))
        shown = f"{label(name)} *" if diverges else label(name)
        limits = f"{lower} to {upper}" if lower else ""
        rows.append([shown, ratio or "not estimable", limits, p_value(p)])
    note = (
        "In an interaction, a variable's ratio depends on the others. Each is for one more unit, "
        "or for a level against its reference, in the subgroup named."
    )
    return Grid("Odds ratios by subgroup", ["ratio", "odds ratio", "95% interval", "p"], rows, note)


def _forest(ratios: OddsRatios) -> list[Plate]:
    table, names = worth_drawing(ratios.table), []
    if len(table) < 2:
        return []
    # The steps of the sentences above, since one unit may be a sliver of a range or beyond it.
    limits = table[["coef", "lower", "upper"]].to_numpy(float, copy=True)
    for row, term in enumerate(table.index):
        change = ratios.changes.get(term[1] if isinstance(term, tuple) else term)
        step = 1 if change is None else change.step
        limits[row] *= step
        names.append(label(term) if step == 1 else f"{label(term)} (per {step:,.10g})")
    picture = chart(partial(charts.plot_forest, names, limits), charts.forest_size(len(names)))
    caption = "Right of 1, the odds go up; left of 1, down. Each is per unit unless marked."
    return [Plate(picture, "Odds ratios", caption)]


def _shapes(fit: Fit, rows: Rows | None, ratios: OddsRatios) -> list[Plate]:
    names, plates = slices.predictors(fit), []
    if len(names) > _MOST_VARIABLES or (rows is None and isinstance(fit.encoding, MatrixEncoding)):
        return []
    if len(names) == 2 and any(slices.is_continuous(fit, name) for name in names):
        with suppress(LogitkitError):
            pair = sorted(names, key=lambda name: not slices.is_continuous(fit, name))
            caption = "The prediction changes at the black line."
            picture = chart(partial(fits.plot_boundary, fit, rows, pair))
            plates.append(Plate(picture, "The decision boundary", caption))
    for name in _strongest(fit, names, ratios):
        with suppress(LogitkitError):  # too many levels to draw
            plates.append(_shape(fit, rows, name, alone=len(names) == 1))
    return plates


def _shape(fit: Fit, rows: Rows | None, name: str, alone: bool) -> Plate:
    if not alone and fit.has_rows:
        with suppress(LogitkitError):
            caption = "The mean probability if every row had that value."
            return Plate(chart(partial(Plots(fit).effect, name)), f"By {name}", caption)
    caption = "The fitted probability."
    if alone and rows is not None:
        caption += " Dots are the observed rates, with 95% intervals."
    seen = rows if alone or isinstance(fit.encoding, MatrixEncoding) else None
    picture = chart(partial(fits.plot_curve, fit, seen, name))
    return Plate(picture, f"By {name}", caption)


def _strongest(fit: Fit, names: list[str], ratios: OddsRatios) -> list[str]:
    """The variables worth a curve. Those that a lasso dropped would have a flat one."""
    strength = strengths(coefficients.as_table(fit), ratios.changes).groupby(level=-1).max()
    best = dict.fromkeys(names, 0.0)
    for term in fit.table_encoding.terms:
        for name in term.variables:
            best[name] = max(best[name], strength[list(term.columns)].max())
    names = [name for name in names if best[name] or not fit.options.penalised]
    if len(names) <= _MOST_EFFECTS:
        return names
    return sorted(names, key=lambda name: -best[name])[:_MOST_EFFECTS]


def _inference(fit: Fit) -> list[Grid]:
    found = inference_sections(fit)
    return [
        Grid(title, part.header, part.rows, " ".join([*part.warnings, *part.notes]))
        for title, part in found.items()
    ]


def _fitting(fit: Fit) -> list[Plate]:
    plot, plates = Plots(fit), []
    for draw, title, caption in (
        (plot.cost, "The descent", "The cost at each step, starting from zero."),
        (plot.cv, "The choice of penalty", "Lower is better on rows that the fit did not see."),
        (plot.path, "The path", "Coefficients grow from zero as the penalty weakens."),
    ):
        with suppress(LogitkitError):  # not fitted that way
            plates.append(Plate(chart(draw, SIZE), title, caption))
    return plates


def _curves(found: Evaluation) -> list[Plate]:
    shown = []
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
    ):
        with suppress(LogitkitError):  # rows of one class
            shown.append(Plate(chart(partial(draw, found)), title, caption))
    return shown


def _judgement(found: Evaluation, plates: bool) -> dict[str, Any]:
    grids = score_summary.grids(found) + score_summary.threshold_grid(found) if plates else []
    return {
        "rows": found.describe_rows(),
        "verdict": findings.verdict(found),
        "facts": score_summary.facts(found),
        "meanings": score_summary.meanings(found),
        "grids": grids,
        "plates": _curves(found) if plates else [],
        "notes": found.notes,
    }
