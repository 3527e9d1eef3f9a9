"""The summary: what was fitted and found, for a reader who is no statistician."""

from __future__ import annotations

import html
import math
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.formula.encoding import Encoding
from logitkit.formula.levels import spell
from logitkit.inference.contrasts import predictors, readable_columns
from logitkit.inference.profile import MOST_SHRUNK_TERMS
from logitkit.inference.wald import ChiSquared, joint_test
from logitkit.model.hypotheses import coefficients_in, estimated, overall_test
from logitkit.model.intervals import (
    functions_of,
    profiled_by_default,
    too_many_to_profile,
    wants_profile,
)
from logitkit.model.ratios import arbitrary
from logitkit.model.result import parameter_names, parameter_places

if TYPE_CHECKING:
    from logitkit.model.model import Model

MOST_ROWS = 200
_MOST_CURVES = 30
_WIDTH = 100


class Summary(str):
    """Text that prints as itself at a prompt, and as a table in a notebook."""

    html = ""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


@dataclass
class Sections:
    """A summary's content, in plain strings that are not yet escaped for anything."""

    warnings: list[str]
    facts: list[tuple[str, str]]
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def printable(text: Any) -> str:
    """Text in which control characters, which a terminal would obey, are spelt out."""
    if (spelt := str(text)).isprintable():
        return spelt
    return "".join(repr(c)[1:-1] if unicodedata.category(c)[0] == "C" else c for c in spelt)


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return ""
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}" if value else "0"


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def count(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) else f"{value:,.6g}"


def listed(items: Iterable[Any], most: int = 12) -> str:
    texts = list(map(str, items))
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def label(name: Any) -> str:
    return f"{name[0]}: {name[1]}" if isinstance(name, tuple) else str(name)


def warnings_of(model: Model) -> list[str]:
    found = []
    if (separation := model.separation) is not None:
        events = dict(zip(separation.terms, separation.events, strict=True))
        terms = [
            label(term) + (f" ({count(n[0])}/{count(n[1])} events)" if (n := events[term]) else "")
            for term in dict.fromkeys([*separation.alone, *separation.terms])
        ]
        blame = ""
        if separation.alone and len(terms) > len(separation.alone) + 1:
            blame = f"Enough by itself to cause it: {listed(map(label, separation.alone), 5)}. "
        remedy = {
            "shrink": "The slopes among these (marked *) are shrunk towards zero by a weak prior, "
            "so their size says more about the prior than about the data.",
            "limit": "They are shown at their limits, blank where the sign is open.",
            "firth": "Firth's method gives them finite estimates.",
        }[separation.remedy]
        found.append(
            f"Separation ({separation.type}): some outcomes can be predicted perfectly, so there "
            f"is no finite best value for {listed(terms)}. {blame}{remedy}"
        )
        if separation.remedy == "firth" and (against := _against_the_data(model)):
            found.append(
                f"The sign of Firth's estimate contradicts the data for {listed(against)}. The "
                "penalty pulls a small group's risk towards one half, which can make no events "
                "look like harm. Do not report it as an effect; the default remedy keeps the sign."
            )
    estimate = model.estimate
    dropped = ~estimate.estimated[parameter_places(model.encoding, 1)]
    if dropped.any():
        names = [name for name, out in zip(model.encoding.names, dropped, strict=True) if out]
        found.append(
            f"Dropped, being constant or a linear combination of earlier columns: {listed(names)}. "
            "A prediction, contrast or effect that rests on a dropped column is left blank."
        )
    if estimate.one_cluster is not None:
        places = parameter_places(model.encoding, estimate.equations)
        blank = np.isnan(estimate.standard_errors()[places]) & estimate.estimated[places]
        names = compress(parameter_names(model, estimate.equations), blank)
        unit = "cluster" if model.result.cov == "cluster" else "group of trials"
        found.append(
            f"No error, test or interval for {listed(map(label, names))}: each rests on one "
            f"{unit}, and robust errors come from the variation between several."
        )
    return found + model.result.warnings


def _against_the_data(model: Model) -> list[str]:
    """The slopes whose sign is opposite to that of the infinity that the likelihood wants."""
    separation, coef, found = model.separation, model.coef, []
    assert separation is not None
    for term, status, events in zip(
        map(str, separation.terms), separation.status, separation.events, strict=True
    ):
        sign = {"+inf": 1, "-inf": -1}.get(status, 0)
        if status == "unknown" and events is not None:
            sign = (events[0] == events[1]) - (events[0] == 0)
        if term != "Intercept" and sign * coef[term] < 0:
            found.append(term)
    return found


def sections(model: Model, ci: Any = None, level: float = 0.95) -> Sections:
    warnings = warnings_of(model)
    if not model.converged:
        warnings.append("Not converged: the solver stopped before it reached the optimum.")
    header, rows = _coefficient_rows(model, ci, level)
    return Sections(warnings, _facts(model), header, rows, _notes(model, ci))


def _facts(model: Model) -> list[tuple[str, str]]:
    stats, outcome, roles = model.stats, model.outcome, model.roles
    total, facts = sum(stats.class_counts), []
    if model.formula:
        facts.append(("Formula", textwrap.shorten(model.formula, 600, placeholder=" ...")))
    if outcome.kind == "multinomial":
        pairs = zip(outcome.classes, stats.class_counts, strict=True)
        facts.append(
            ("Outcome", f"{outcome.name}: {listed(f'{c} ({count(n)})' for c, n in pairs)}")
        )
        if model.estimate.equations < len(outcome.classes):
            facts.append(("Baseline class", str(outcome.classes[0])))
    else:
        share = f"{count(stats.events)} of {count(total)} ({100 * stats.events / total:.3g}%)"
        facts.append(("Event", f"{outcome.describe()}, in {share}"))
    rows = f"{stats.rows_used:,} used, {stats.rows_dropped:,} dropped"
    if stats.missing:
        rows += f" (missing: {listed(f'{name} {n:,}' for name, n in stats.missing.items())})"
    facts.append(("Rows", rows))
    weights = "Sampling weights" if model.options.sampling else "Weights"
    named = {weights: roles.weights, "Trials": roles.trials, "Offset": roles.offset}
    facts += [(role, column) for role, column in named.items() if column is not None]
    if references := getattr(model.encoding, "references", None):
        facts.append(("Reference levels", listed(f"{k} = {v}" for k, v in references.items())))
    if knots := getattr(model.encoding, "knots", None):
        facts.append(
            ("Knots", "; ".join(_spelt_knots(model, name, at) for name, at in knots.items()))
        )
    facts += method_facts(model)
    if model.result.learning_rate is not None and model.costs is not None:
        rate, steps = model.result.learning_rate, len(model.costs) - 1
        facts.append(("Solver", f"gradient descent, {steps:,} steps at a rate of {rate:.3g}"))
    if model.result.penalty is not None:
        facts.append(("Penalty", model.result.penalty.describe()))
    if model.threshold != 0.5:
        facts.append(("Threshold", f"{model.threshold:.4g}"))
    return facts


def _spelt_knots(model: Model, name: str, knots: Sequence[float]) -> str:
    encoding = model.table_encoding
    expression = next(factor.expression for factor in encoding.factors if factor.name == name)
    is_date = expression[0] == "column" and encoding.variables[expression[1]].type == "date"
    spelt = (spell(round(knot), "date") if is_date else f"{knot:.6g}" for knot in knots)
    return f"{name} at {listed(spelt)}"


def method_facts(model: Model) -> list[tuple[str, str]]:
    """How the estimates and errors differ from the plain ones, if they do."""
    options, result, facts = model.options, model.result, []
    if options.firth:
        refitted = ", with the intercept refitted (FLIC)" * (options.firth == "flic")
        facts.append(("Method", f"Firth's penalised likelihood{refitted}"))
    if result.cov == "cluster":
        errors = f"clustered by {model.roles.cluster} ({result.clusters:,} clusters)"
        if math.isfinite(df := model.estimate.df):
            errors += f", with t and F on {df:,g} degrees of freedom"
        facts.append(("Errors", errors))
    elif result.cov != "model":
        facts.append(("Errors", "robust" + f" ({result.cov.upper()})" * (result.cov != "sampling")))
    if options.prevalence is not None:
        moved = f"the intercept is corrected by {result.prevalence_shift:+.4g}"
        facts.append(("Prevalence", f"{100 * options.prevalence:.4g}% in the population; {moved}"))
    return facts


def _coefficient_rows(model: Model, ci: Any, level: float) -> tuple[list[str], list[list[str]]]:
    table, separation = model.table(ci, level), model.separation
    shrunk = set(separation.terms) if separation and separation.remedy == "shrink" else set()
    header = ["term", "coef", "std err", "p", "odds ratio", f"{100 * level:g}% interval"]
    names, shown = parameter_names(model, model.estimate.equations), range(len(table))
    if len(table) > MOST_ROWS and model.estimate.root is None:
        shown = sorted((-table["coef"].abs().to_numpy()).argsort()[:MOST_ROWS])  # type: ignore[assignment]
    rows, unreadable, unsettled = [], _without_a_ratio(model), arbitrary(model)
    for place, row in zip(shown, table.iloc[list(shown)].itertuples(index=False), strict=True):
        coef, se, _, p, _, _, ratio, lower, upper = row
        name = names[place]
        column = name[1] if isinstance(name, tuple) else name
        intercept = column == "Intercept"
        interval = "" if math.isnan(lower) else f"{_ratio(lower)} to {_ratio(upper)}"
        odds = (
            ["", ""]
            if intercept or column in unreadable or unsettled[place]
            else [_ratio(ratio), interval]
        )
        mark = " *" * (name in shrunk and not intercept)
        rows.append([label(name) + mark, number(coef) or "-", number(se), p_value(p), *odds])
    if model.estimate.root is None:
        return [header[0], header[1], header[4]], [[row[0], row[1], row[4]] for row in rows]
    return header, rows


def _without_a_ratio(model: Model) -> set[str]:
    """The slopes of curves and interactions, which are not log odds ratios as they stand."""
    if not isinstance(encoding := model.encoding, Encoding):
        return set()
    return {name for term in encoding.terms for name in term.columns} - readable_columns(encoding)


def _curve_notes(model: Model) -> list[str]:
    if not _without_a_ratio(model):
        return []
    notes = [
        "The coefficients of a curve or an interaction are not odds ratios one by one. "
        "publication_table() gives the ratios, and effect() the curve."
    ]
    curves = [found for found in predictors(model.table_encoding) if found.factor is None]
    for curve in curves[:_MOST_CURVES] if model.estimate.root is not None else []:
        chosen = coefficients_in(model, curve.terms) & estimated(model)
        test = joint_test(model.estimate, functions_of(model, chosen))
        if not math.isnan(test.p):
            notes.append(f"All the terms of {curve.name} at once (Wald): {spelt_test(test)}.")
    return notes


def _ratio(value: float) -> str:
    """An odds ratio, with digits enough to tell it from 1."""
    gap = abs(value - 1)
    return number(value, min(2 - math.floor(math.log10(gap)), 9) if 0 < gap < 0.01 else 4)


def _notes(model: Model, ci: str | None) -> list[str]:
    stats, notes = model.stats, []
    against = (
        "each class's odds against the baseline"
        if model.outcome.kind == "multinomial"
        else "the odds of the event"
    )
    notes.append(
        f"An odds ratio multiplies {against} for one more unit of a number, or for a level "
        "against its reference, with the other terms held fixed. 1 means no association."
    )
    figures = [f"Log-likelihood {stats.loglik:,.2f}", f"McFadden's R² {stats.mcfadden_r2:.3f}"]
    if not math.isnan(stats.aic):
        figures[1:1] = [f"AIC {stats.aic:,.2f}", f"BIC {stats.bic:,.2f}"]
    if not math.isnan(stats.loglik):
        notes.append(", ".join(figures) + ".")
    if not math.isnan((test := overall_test(model)).p):
        kind = "" if test.test == "likelihood ratio" else f" ({test.test})"
        notes.append(f"Against the model with no predictors{kind}: {spelt_test(test)}.")
    notes += _curve_notes(model)
    if model.estimate.withheld is not None:
        notes.append(
            "Some covariances rest on one or two rows and were not saved, so that no row can be "
            "read back. Intervals and contrasts that need them are blank."
        )
    notes += filter(None, [_kind_of_intervals(model, ci)])
    if model.options.penalised:
        notes.append(
            "There are no standard errors or p-values: a penalty biases the coefficients on "
            "purpose, so the usual ones would be wrong."
        )
        if (size := len(model.coef)) > MOST_ROWS:
            notes.append(f"The {MOST_ROWS} largest of {size:,} coefficients are shown.")
    if model.cv_scores is not None:
        notes.append(model.cv_scores.headline())
    return notes + model.result.notices


def spelt_test(test: ChiSquared) -> str:
    p = p_value(test.p)
    p = f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
    if math.isinf(test.df_denominator):
        return f"chi-squared {test.chi2:,.2f} on {test.df} df, {p}"
    return f"F {test.f:,.2f} on {test.df} and {test.df_denominator:,g} df, {p}"


def _kind_of_intervals(model: Model, ci: str | None) -> str | None:
    """For Firth's estimates and shrunk terms, where they come from."""
    if ci == "wald" or not wants_profile(model):
        return None
    if ci == "profile" or profiled_by_default(model):
        which = "Intervals" if model.options.firth else "The diverging terms' intervals"
        return f"{which} and p-values come from the profile of the penalised likelihood."
    if too_many_to_profile(model):
        return (
            f"With over {MOST_SHRUNK_TERMS:,} diverging terms, their intervals and p-values are "
            "left blank. table(ci='profile') computes them."
        )
    return (
        "The diverging terms' intervals need the rows, which were not kept. Give them to "
        "table(data=), or ask for rough ones with table(ci='wald')."
    )


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Lines with the first column flush left and the others flush right."""
    cells = [list(map(printable, row)) for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    ]
    return [lines[0], "-" * (sum(widths) + 2 * len(widths) - 2), *lines[1:]]


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str], tag: str) -> str:
        aligned = zip(["left"] + ["right"] * len(cells), map(html.escape, cells), strict=False)
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:{a}">{c}</{tag}>' for a, c in aligned)
            + "</tr>"
        )

    head = f"<thead>{line(header, 'th')}</thead>" if header else ""
    return f"<table>{head}<tbody>{''.join(line(row, 'td') for row in rows)}</tbody></table>"


def render(parts: Sections) -> Summary:
    def wrapped(text: str, indent: int = 0) -> str:
        breaks = {"break_long_words": False, "break_on_hyphens": False}
        return textwrap.fill(printable(text), _WIDTH, subsequent_indent=" " * indent, **breaks)  # type: ignore[arg-type]

    pad = max((len(name) for name, _ in parts.facts), default=0) + 2
    blocks = [
        [wrapped(warning) for warning in parts.warnings],
        [wrapped(f"{name:<{pad}}{value}", pad) for name, value in parts.facts],
        text_table(parts.header, parts.rows) if parts.rows else [],
        [wrapped(note) for note in parts.notes],
    ]
    summary = Summary("\n\n".join("\n".join(lines) for lines in blocks if lines))
    summary.html = "".join(
        [
            *(f"<p><strong>{html.escape(warning)}</strong></p>" for warning in parts.warnings),
            *(f"<b>{html.escape(k)}:</b> {html.escape(v)}<br>" for k, v in parts.facts),
            html_table(parts.header, parts.rows) if parts.rows else "",
            *(f"<p>{html.escape(note)}</p>" for note in parts.notes),
        ]
    )
    return summary
