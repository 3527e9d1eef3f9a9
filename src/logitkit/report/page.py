"""The two reports: on a fit, and on how a model does on some rows."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.errors import DataError, LogitkitError
from logitkit.feedback import Notice
from logitkit.formula.matrix import MatrixEncoding
from logitkit.model import slices
from logitkit.model.evaluation import Evaluation
from logitkit.model.rows import Rows
from logitkit.model.validation import evaluate_rows
from logitkit.report import charts, findings, fits, scores, text
from logitkit.report.html import SIZE, Plate, chart, write_page
from logitkit.report.odds_ratios import OddsRatios, odds_ratios, strengths, worth_drawing
from logitkit.report.scores import Grid
from logitkit.report.sections import inference_sections

if TYPE_CHECKING:
    from logitkit.model.model import Model

#: Curves are drawn for the strongest few variables, unless the model is too wide to slice.
_MOST_EFFECTS, _MOST_VARIABLES = 6, 1000


def write_report(model: Model, path: str | os.PathLike[str], data: Any = None) -> None:
    """`data` is a loaded model's training rows, or new rows to score and draw it on."""
    with warnings.catch_warnings(action="ignore", category=Notice):  # the page says it all
        model, rows, training = _with_rows(model, data)
        parts = text.sections(model)
        judged = [] if model.cv_scores is None else [model.cv_scores]
        judged += [] if rows is None else [evaluate_rows(model, rows, training)]
        judged.sort(key=lambda one: ["new", "cross-validation", "training"].index(one.rows))
        ratios = odds_ratios(model)
        outcome, brief = model.outcome, findings.findings(model, ratios)
        if len(slices.predictors(model)) <= 2:
            with suppress(LogitkitError):
                brief.append(model.boundary().text)
        subject = {"binary": outcome.describe(), "counts": f"successes in {outcome.name}"}
        write_page(
            "report.html",
            path,
            title=f"A model of {subject.get(outcome.kind, outcome.name)}",
            parts=parts,
            brief=brief + (findings.verdict(judged[0])[:1] if judged else []),
            tiles=_fit_tiles(model, judged),
            coefficients=Grid("", parts.header, parts.rows),
            by_subgroup=_by_subgroup(ratios),
            forest=_forest(ratios),
            shapes=_shapes(model, rows, ratios),
            inference=_inference(model),
            fitting=_fitting(model),
            judged=[_judgement(one, plates=one is judged[0]) for one in judged],
            has_rows=model.has_rows,
        )


def write_evaluation(
    model: Model, data: Any, path: str | os.PathLike[str], **options: Any
) -> Evaluation:
    """`data` is rows to score, with `evaluate`'s options, or an evaluation already made."""
    found = data if isinstance(data, Evaluation) else model.evaluate(data, **options)
    write_page(
        "evaluation.html",
        path,
        title=f"How well the model predicts {found.outcome}",
        formula=model.formula,
        warnings=model.warnings(),
        tiles=[(f"{found.rows_used:,}", "rows scored"), *_score_tiles(found)],
        one=_judgement(found, plates=True),
    )
    return found


def _with_rows(model: Model, data: Any) -> tuple[Model, Rows | None, bool]:
    """The model, holding its training rows if it can; the rows to show; whether those are they."""
    if data is None:
        return model, model.rows() if model.has_rows else None, True
    rows = model.rows(data)
    if rows.blocks.sum(len) == model.stats.rows_used:
        with suppress(DataError):
            model = model.with_rows(data)
            return model, model.rows(), True
    return model, rows, False


def _fit_tiles(model: Model, judged: list[Evaluation]) -> list[tuple[str, str]]:
    stats = model.stats
    tiles = [(f"{stats.rows_used:,}", "rows used")]
    if len(model.classes) == 2:
        tiles.append((f"{100 * stats.events / sum(stats.class_counts):.3g}%", "have the event"))
    else:
        tiles.append((str(len(model.classes)), "classes"))
    if not judged:
        return [*tiles, (scores.decimal(stats.mcfadden_r2), "McFadden's R²")]
    on = {"training": "training rows", "new": "rows given", "cross-validation": "cross-validated"}
    return tiles + [
        (value, f"{name}, {on[judged[0].rows]}") for value, name in _score_tiles(judged[0])[:2]
    ]


def _score_tiles(found: Evaluation) -> list[tuple[str, str]]:
    return [
        (scores.decimal(found.auc), "AUC" if len(found.by_class) == 1 else "mean AUC"),
        (scores.percent(found.accuracy), "accuracy"),
        (scores.decimal(found.log_loss), "log loss"),
    ]


def _by_subgroup(ratios: OddsRatios) -> Grid | None:
    table, rows = ratios.contrasted, []
    if table.empty:
        return None
    for name, *logs, p, diverges in table.itertuples():
        with np.errstate(over="ignore"):
            ratio, lower, upper = map(text.number, np.exp(logs))
        label = f"{text.label(name)} *" if diverges else text.label(name)
        limits = f"{lower} to {upper}" if lower else ""
        rows.append([label, ratio or "not estimable", limits, text.p_value(p)])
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
        names.append(text.label(term) if step == 1 else f"{text.label(term)} (per {step:,.10g})")
    picture = chart(partial(charts.plot_forest, names, limits), charts.forest_size(len(names)))
    caption = "Right of 1, the odds go up; left of 1, down. Each is per unit unless marked."
    return [Plate(picture, "Odds ratios", caption)]


def _shapes(model: Model, rows: Rows | None, ratios: OddsRatios) -> list[Plate]:
    names, plates = slices.predictors(model), []
    if len(names) > _MOST_VARIABLES or (
        rows is None and isinstance(model.encoding, MatrixEncoding)
    ):
        return []
    if len(names) == 2 and any(slices.is_continuous(model, name) for name in names):
        with suppress(LogitkitError):
            pair = sorted(names, key=lambda name: not slices.is_continuous(model, name))
            caption = "The prediction changes at the black line."
            picture = chart(partial(fits.plot_boundary, model, rows, pair))
            plates.append(Plate(picture, "The decision boundary", caption))
    for name in _strongest(model, names, ratios):
        with suppress(LogitkitError):  # too many levels to draw
            plates.append(_shape(model, rows, name, alone=len(names) == 1))
    return plates


def _shape(model: Model, rows: Rows | None, name: str, alone: bool) -> Plate:
    if not alone and model.has_rows:
        with suppress(LogitkitError):
            caption = "The mean probability if every row had that value."
            return Plate(chart(partial(model.plot.effect, name)), f"By {name}", caption)
    caption = "The fitted probability."
    if alone and rows is not None:
        caption += " Dots are the observed rates, with 95% intervals."
    seen = rows if alone or isinstance(model.encoding, MatrixEncoding) else None
    picture = chart(partial(fits.plot_curve, model, seen, name))
    return Plate(picture, f"By {name}", caption)


def _strongest(model: Model, names: list[str], ratios: OddsRatios) -> list[str]:
    """The variables worth a curve. Those that a lasso dropped would have a flat one."""
    strength = strengths(model.table(), ratios.changes).groupby(level=-1).max()
    best = dict.fromkeys(names, 0.0)
    for term in model.table_encoding.terms:
        for name in term.variables:
            best[name] = max(best[name], strength[list(term.columns)].max())
    names = [name for name in names if best[name] or not model.options.penalised]
    if len(names) <= _MOST_EFFECTS:
        return names
    return sorted(names, key=lambda name: -best[name])[:_MOST_EFFECTS]


def _inference(model: Model) -> list[Grid]:
    found = inference_sections(model)
    return [
        Grid(title, part.header, part.rows, " ".join([*part.warnings, *part.notes]))
        for title, part in found.items()
    ]


def _fitting(model: Model) -> list[Plate]:
    plot, plates = model.plot, []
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
    return {
        "rows": found.describe_rows(),
        "verdict": findings.verdict(found),
        "facts": scores.facts(found),
        "meanings": scores.meanings(found),
        "grids": scores.grids(found) + scores.threshold_grid(found) if plates else [],
        "plates": _curves(found) if plates else [],
        "notes": found.notes,
    }
