"""The two reports: on a fit, and on how a model does on some rows."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.analysis import slices
from logitkit.analysis.boundary import boundary
from logitkit.analysis.overview import is_like_a_number, overview
from logitkit.errors import LogitkitError
from logitkit.evaluate import summary as score_summary
from logitkit.evaluate.evaluation import Evaluation
from logitkit.feedback import Notice
from logitkit.fitting.record import Fit
from logitkit.layout import Grid, Sections
from logitkit.report import answers, judgement, mixed, sections, summary
from logitkit.report.findings import Findings
from logitkit.report.forest import MOST_RATIOS, forest_of
from logitkit.report.group_plots import group_plates
from logitkit.report.html import Plate, chart, write_page
from logitkit.report.odds_ratios import OddsRatios, odds_ratios
from logitkit.report.plots import Plots
from logitkit.report.sections import LIMIT, SHRUNK, marked
from logitkit.report.shapes import MOST_CURVES, shapes
from logitkit.report.summary_warnings import warnings_of
from logitkit.words import decimal

_KINDS = {
    "ordinal": "Ordinal logistic regression",
    "matched": "Conditional logistic regression",
    "mixed": "Mixed-effects logistic regression",
    "multinomial": "Multinomial logistic regression",
}
#: In inches. A taller one would have to shrink too far to fit a printed page.
_TALLEST_CHART = 11
#: A rule with more coefficients is no plainer than the table of them.
_MOST_IN_A_RULE = 4
_ROWS = {"training": "training rows", "new": "rows given", "cross-validation": "cross-validated"}
_TWO_FITS = (
    "This page has figures from two fits, and marks each. The “limit” is what the likelihood "
    "tends to with no prior, as the separated rows are predicted ever more surely. The “shrunk "
    "fit” is the one with the prior, and is the model that predicts. Slopes without a * are the "
    "same in both."
)


def write_report(
    fit: Fit,
    path: str | os.PathLike[str],
    data: Any = None,
    ci: str | None = None,
    level: float = 0.95,
    contrast: Any = None,
    more: Mapping[str, Sections] | None = None,
) -> None:
    """`data` is a loaded model's training rows, or new rows to score and draw it on.

    `more` is tables that were asked for, each of which replaces the page's own of that title.
    """
    with warnings.catch_warnings(action="ignore", category=Notice):  # the page says it all
        fit, rows, scores = overview(fit, data)
        ratios = odds_ratios(fit, ci, level)
        parts = summary.sections(fit, ci, level, ratios.steps)
        of_ratios = _ratio_tables(fit, ratios, contrast)
        anova, tables = sections.inference_sections(fit, level, ratios.steps)
        for title, table in (more or {}).items():
            if (own := marked(fit, title, SHRUNK)) in tables:
                tables[own] = table
            else:
                of_ratios[title] = table
        found = Findings(fit, ratios, anova, ci, level)
        useful = judgement.useful_threshold(scores[0]) if scores else None
        threshold = fit.threshold if useful is None else useful.threshold
        doubts = [warning for table in tables.values() for warning in table.warnings]
        curves = shapes(fit, rows, found.strongest_variables(), threshold, level)
        by_class = not is_like_a_number(fit)
        of_groups = mixed.findings(fit) if fit.result.random else []
        write_page(
            "report.html",
            path,
            kind=_KINDS.get(fit.family.name, "Logistic regression"),
            title=f"A model of {_subject(fit)}",
            warnings=parts.warnings + ([_TWO_FITS] if fit.remedy == "shrink" else []),
            tiles=_tiles(fit, scores),
            facts=parts.facts,
            findings=found.sentences() + of_groups + doubts + _predictions(fit, scores, threshold),
            basis=found.basis(),
            shrunk=marked(fit, "", SHRUNK),
            shapes=curves + _ratio_curves(fit, ratios, ci),
            coefficients=Grid("", parts.header, parts.rows),
            notes=parts.notes,
            ratios=_grids(of_ratios),
            forest=_forest(ratios),
            groups=group_plates(fit, level),
            inference=_grids(tables),
            judged=[
                judgement.judgement(one, in_full=by_class and one is scores[0]) for one in scores
            ],
            fitting=_fitting(fit),
            has_rows=fit.has_rows,
        )


def write_evaluation(fit: Fit, scores: Evaluation, path: str | os.PathLike[str]) -> None:
    write_page(
        "evaluation.html",
        path,
        title=f"How well the model predicts {scores.outcome}",
        formula=fit.formula,
        warnings=warnings_of(fit),
        tiles=[(f"{scores.rows_used:,}", "rows scored"), *judgement.tiles(scores)],
        facts=score_summary.facts(scores),
        one=judgement.judgement(scores, in_full=not is_like_a_number(fit)),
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
    names = slices.predictors(fit)
    is_short = len(names) == 1 or (len(names) == 2 and len(fit.columns) <= _MOST_IN_A_RULE)
    if splits and is_short:
        with suppress(LogitkitError):  # more than two classes, say
            rule = boundary(fit, threshold).text
            found.append(rule if is_own else f"At {threshold:.3g}: {rule}")
    return [f"{marked(fit, text.removesuffix('.'), SHRUNK)}." for text in found]


def _ratio_tables(fit: Fit, ratios: OddsRatios, contrast: Any) -> dict[str, Sections]:
    tables = {}
    if (subgroups := answers.by_subgroup(fit, ratios)) is not None:
        tables["Odds ratios by subgroup"] = subgroups
    if contrast is not None:
        tables["Contrasts"] = sections.contrasts(fit, contrast, ratios.level)
    return tables


def _grids(tables: dict[str, Sections]) -> list[Grid]:
    return [Grid(title, t.header, t.rows, " ".join(t.notes)) for title, t in tables.items()]


def _ratio_curves(fit: Fit, ratios: OddsRatios, ci: str | None) -> list[Plate]:
    plates = []
    for name in ratios.curves[:MOST_CURVES]:
        with suppress(LogitkitError):  # too many subgroups to draw, say
            picture = chart(partial(Plots(fit).odds_ratio, name, level=ratios.level, ci=ci))
            caption = "Above 1, the odds are higher than at the reference value."
            plates.append(Plate(picture, f"The odds ratio along {name}", caption))
    return plates


def _forest(ratios: OddsRatios) -> list[Plate]:
    whole = forest_of(ratios)
    if len(whole) < 2:
        return []
    if len(whole) > MOST_RATIOS or whole.size[1] <= _TALLEST_CHART:
        return [Plate(chart(whole.draw, whole.size), "Odds ratios", whole.caption)]
    count, plates = math.ceil(whole.size[1] / _TALLEST_CHART), []
    for number, places in enumerate(np.array_split(range(len(whole)), count), 1):
        part = replace(whole, rows=[whole.rows[place] for place in places])
        title = f"Odds ratios, part {number} of {count}"
        caption = f"{part.caption} Each part has its own axis."
        plates.append(Plate(chart(part.draw, part.size), title, caption))
    return plates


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
