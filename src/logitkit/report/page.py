"""The two reports: on a fit, and on how a model does on some rows."""

from __future__ import annotations

import os
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from logitkit.analysis import slices
from logitkit.analysis.associations import associations
from logitkit.analysis.boundary import boundary
from logitkit.analysis.overview import overview
from logitkit.errors import LogitkitError
from logitkit.evaluate import summary as score_summary
from logitkit.evaluate.evaluation import Evaluation
from logitkit.feedback import Notice
from logitkit.fitting.record import Fit
from logitkit.layout import Grid, Sections
from logitkit.report import charts, judgement, sections, summary
from logitkit.report.findings import Findings
from logitkit.report.html import Plate, chart, write_page
from logitkit.report.odds_ratios import OddsRatios, odds_ratios, worth_drawing
from logitkit.report.plots import Plots
from logitkit.report.sections import LIMIT, SHRUNK, marked
from logitkit.report.shapes import shapes
from logitkit.words import decimal, label, number, p_value

_KINDS = {
    "ordinal": "Ordinal logistic regression",
    "matched": "Conditional logistic regression",
    "multinomial": "Multinomial logistic regression",
}
_ROWS = {"training": "training rows", "new": "rows given", "cross-validation": "cross-validated"}
_TWO_FITS = (
    "This page has figures from two fits, and marks each. The “limit” is what the likelihood "
    "tends to with no prior, as the separated rows are predicted ever more surely. The “shrunk "
    "fit” is the one with the prior, and is the model that predicts. Terms without a * are the "
    "same in both."
)


def write_report(
    fit: Fit,
    path: str | os.PathLike[str],
    data: Any = None,
    ci: str | None = None,
    level: float = 0.95,
    contrast: Any = None,
) -> None:
    """`data` is a loaded model's training rows, or new rows to score and draw it on."""
    with warnings.catch_warnings(action="ignore", category=Notice):  # the page says it all
        fit, rows, scores = overview(fit, data)
        ratios = odds_ratios(fit)
        parts = summary.sections(fit, ci, level)
        asked = {} if contrast is None else {"Contrasts": sections.contrasts(fit, contrast, level)}
        anova, tables = sections.inference_sections(fit, level)
        found = Findings(fit, ratios, associations(fit, anova), ci, level)
        useful = judgement.useful_threshold(scores[0]) if scores else None
        threshold = fit.threshold if useful is None else useful.threshold
        doubts = [warning for table in tables.values() for warning in table.warnings]
        curves = shapes(fit, rows, found.strongest_variables(), threshold, level)
        write_page(
            "report.html",
            path,
            kind=_KINDS.get(fit.family.name, "Logistic regression"),
            title=f"A model of {_subject(fit)}",
            warnings=parts.warnings + ([_TWO_FITS] if sections.is_shrunk(fit) else []),
            tiles=_tiles(fit, scores),
            facts=parts.facts,
            findings=found.sentences() + doubts + _predictions(fit, scores, threshold),
            basis=_basis(fit, anova),
            shrunk=marked(fit, "", SHRUNK),
            shapes=curves,
            coefficients=Grid("", parts.header, parts.rows),
            notes=parts.notes,
            ratios=[*filter(None, [_by_subgroup(ratios)]), *_grids(asked)],
            forest=_forest(ratios),
            inference=_grids(tables),
            judged=[judgement.judgement(one, in_full=one is scores[0]) for one in scores],
            fitting=_fitting(fit),
            has_rows=fit.has_rows,
        )


def write_evaluation(fit: Fit, scores: Evaluation, path: str | os.PathLike[str]) -> None:
    write_page(
        "evaluation.html",
        path,
        title=f"How well the model predicts {scores.outcome}",
        formula=fit.formula,
        warnings=summary.warnings_of(fit),
        tiles=[(f"{scores.rows_used:,}", "rows scored"), *judgement.tiles(scores)],
        facts=score_summary.facts(scores),
        one=judgement.judgement(scores),
    )


def _subject(fit: Fit) -> str:
    outcome = fit.outcome
    if outcome.kind == "counts":
        return f"successes in {outcome.name}"
    return outcome.name if outcome.by_class else outcome.describe()


def _tiles(fit: Fit, scores: list[Evaluation]) -> list[tuple[str, str]]:
    stats = fit.stats
    tiles = [(f"{stats.rows_used:,}", "rows used")]
    if (sets := fit.result.sets) is not None:
        tiles.append((f"{sets.n_informative:,}", f"of {sets.n:,} matched sets inform the fit"))
    elif fit.outcome.by_class:
        tiles.append((f"{len(fit.classes):,}", "classes"))
    else:
        tiles.append((f"{100 * stats.events / sum(stats.class_counts):.3g}%", "have the event"))
    if not scores:
        return [*tiles, (decimal(stats.mcfadden_r2), marked(fit, "McFadden's R²", LIMIT))]
    return tiles + [
        (value, marked(fit, f"{name}, {_ROWS[scores[0].rows]}", SHRUNK))
        for value, name in judgement.tiles(scores[0])[:2]
    ]


def _predictions(fit: Fit, scores: list[Evaluation], threshold: float) -> list[str]:
    """How well it predicts and, for a model of one or two variables, by what rule."""
    found = judgement.verdict(scores[0])[:1] if scores else []
    is_own = threshold == fit.threshold
    splits = not scores or not is_own or judgement.classes_predicted(scores[0]) > 1
    if splits and len(slices.predictors(fit)) in (1, 2):
        with suppress(LogitkitError):  # more than two classes, say
            rule = boundary(fit, threshold).text
            found.append(rule if is_own else f"At {threshold:.3g}: {rule}")
    return [f"{marked(fit, text.removesuffix('.'), SHRUNK)}." for text in found]


def _basis(fit: Fit, anova: Any) -> str:
    """What the findings rest on."""
    text = (
        "These are associations, each with the model's other terms held fixed. They do not show "
        "what causes what."
    )
    if fit.estimate.root is None:
        return text
    text += " The clearest of a variable's many ratios tends to overstate it."
    if anova is None:
        test = marked(fit, "as in the table of coefficients or, for several, Wald's", SHRUNK)
        return f"{text} Each p tests all of a variable's coefficients at once: {test}."
    name = anova.attrs["test"]
    test = marked(fit, f"a {name} test", SHRUNK if name == "Wald" else LIMIT)
    return f"{text} Each p is from {test} of all of a variable's terms at once."


def _grids(tables: dict[str, Sections]) -> list[Grid]:
    return [Grid(title, t.header, t.rows, " ".join(t.notes)) for title, t in tables.items()]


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


def _fitting(fit: Fit) -> list[Plate]:
    plot, plates = Plots(fit), []
    for draw, title, caption in (
        (plot.cost, "The descent", "The cost at each step, starting from zero."),
        (plot.cv, "The choice of penalty", "Lower is better on rows that the fit did not see."),
        (plot.path, "The path", "Coefficients grow from zero as the penalty weakens."),
    ):
        with suppress(LogitkitError):  # not fitted that way
            plates.append(Plate(chart(draw), title, caption))
    return plates
