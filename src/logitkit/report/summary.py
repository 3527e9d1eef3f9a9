"""The summary: what was fitted and found, for a reader who is no statistician."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from logitkit.analysis import coefficients
from logitkit.analysis.hypotheses import overall_test
from logitkit.analysis.intervals import profiled_by_default, too_many_to_profile, wants_profile
from logitkit.analysis.mixed import test_against_none
from logitkit.analysis.ordinal import cutpoint_figures, cutpoint_names
from logitkit.analysis.ratios import against_first_class, arbitrary
from logitkit.analysis.steps import needed_steps
from logitkit.fitting.record import Fit
from logitkit.formula.encoding import Encoding
from logitkit.formula.levels import spell
from logitkit.inference.contrasts import predictors, readable_columns
from logitkit.inference.wald import ChiSquared, joint_test
from logitkit.layout import Sections
from logitkit.report import mixed
from logitkit.words import count, label, listed, number, p_value

MOST_ROWS = 200
_MOST_CURVES, _MOST_CUTPOINTS = 30, 20
_METHODS = {
    "ordinal": "proportional odds, logit P(Y ≤ k) = cutpoint k - x'b",
    "matched": "exact conditional likelihood",
}


def warnings_of(fit: Fit) -> list[str]:
    found = []
    if (separation := fit.separation) is not None:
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
        if separation.remedy == "firth" and (against := _against_the_data(fit)):
            found.append(
                f"The sign of Firth's estimate contradicts the data for {listed(against)}. The "
                "penalty pulls a small group's risk towards one half, which can make no events "
                "look like harm. Do not report it as an effect; the default remedy keeps the sign."
            )
    estimate = fit.estimate
    if (dropped := ~fit.estimated[: len(fit.columns)]).any():
        cause = "constant or a linear combination of earlier columns"
        if fit.roles.matched is not None:
            cause = f"{cause} within every set that informs"
        found.append(
            f"Dropped, being {cause}: {listed(compress(fit.columns, dropped))}. "
            "A prediction, contrast or effect that rests on a dropped column is left blank."
        )
    if estimate.one_cluster is not None:
        places = fit.places
        blank = np.isnan(estimate.standard_errors()[places]) & estimate.estimated[places]
        names = compress(fit.names, blank)
        unit = "matched set" if fit.roles.matched else "group of trials"
        unit = "cluster" if fit.result.cov == "cluster" else unit
        found.append(
            f"No error, test or interval for {listed(map(label, names))}: each rests on one "
            f"{unit}, and robust errors come from the variation between several."
        )
    return found + fit.result.warnings


def _against_the_data(fit: Fit) -> list[str]:
    """The slopes whose sign is opposite to that of the infinity that the likelihood wants."""
    separation, coef, found = fit.separation, coefficients.as_series(fit), []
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


def sections(
    fit: Fit, ci: Any = None, level: float = 0.95, per: Mapping[str, float] | None = None
) -> Sections:
    """`per` has the steps of the odds ratios, unless they are to be per unit where that is sane."""
    if per is None:  # the steps of arrays would take rounds over the rows
        per = needed_steps(fit) if isinstance(fit.encoding, Encoding) else {}
    warnings = warnings_of(fit)
    if not fit.converged:
        warnings.append("Not converged: the solver stopped before it reached the optimum.")
    header, rows = _coefficient_rows(fit, ci, level, per)
    facts = _facts(fit) + (mixed.facts(fit, level) if fit.result.random else [])
    return Sections(warnings, facts, header, rows, _notes(fit, ci))


def _facts(fit: Fit) -> list[tuple[str, str]]:
    stats, outcome, roles = fit.stats, fit.outcome, fit.roles
    total, facts = sum(stats.class_counts), []
    if fit.formula:
        facts.append(("Formula", textwrap.shorten(fit.formula, 600, placeholder=" ...")))
    if outcome.by_class:
        pairs = zip(outcome.classes, stats.class_counts, strict=True)
        facts.append(
            ("Outcome", f"{outcome.name}: {listed(f'{c} ({count(n)})' for c, n in pairs)}")
        )
        if outcome.kind == "multinomial" and fit.family.equations < len(outcome.classes):
            facts.append(("Baseline class", str(outcome.classes[0])))
    else:
        share = f"{count(stats.events)} of {count(total)} ({100 * stats.events / total:.3g}%)"
        facts.append(("Event", f"{outcome.describe()}, in {share}"))
    rows = f"{stats.rows_used:,} used, {stats.rows_dropped:,} dropped"
    if stats.missing:
        rows += f" (missing: {listed(f'{name} {n:,}' for name, n in stats.missing.items())})"
    facts.append(("Rows", rows))
    if (sets := fit.result.sets) is not None:
        informing = f"{sets.n_informative:,} have both outcomes and inform the fit"
        rows = f"{sets.n_rows_informative:,} rows and {sets.n_events_informative:,} events"
        facts.append(("Matched sets", f"{sets.n:,} by {roles.matched}; {informing}, with {rows}"))
    weights = "Sampling weights" if fit.options.sampling else "Weights"
    named = {weights: roles.weights, "Trials": roles.trials, "Offset": roles.offset}
    facts += [(role, column) for role, column in named.items() if column is not None]
    if references := getattr(fit.encoding, "references", None):
        facts.append(("Reference levels", listed(f"{k} = {v}" for k, v in references.items())))
    if knots := getattr(fit.encoding, "knots", None):
        facts.append(
            ("Knots", "; ".join(_spelt_knots(fit, name, at) for name, at in knots.items()))
        )
    facts += method_facts(fit)
    if fit.result.learning_rate is not None and fit.costs is not None:
        rate, steps = fit.result.learning_rate, len(fit.costs) - 1
        facts.append(("Solver", f"gradient descent, {steps:,} steps at a rate of {rate:.3g}"))
    if fit.result.penalty is not None:
        facts.append(("Penalty", fit.result.penalty.describe(fit.options.cv)))
    if fit.threshold != 0.5:
        facts.append(("Threshold", f"{fit.threshold:.4g}"))
    return facts


def _spelt_knots(fit: Fit, name: str, knots: Sequence[float]) -> str:
    encoding = fit.table_encoding
    column = next(factor.column for factor in encoding.factors if factor.name == name)
    is_date = column is not None and encoding.variables[column].type == "date"
    spelt = (spell(round(knot), "date") if is_date else f"{knot:.6g}" for knot in knots)
    return f"{name} at {listed(spelt)}"


def method_facts(fit: Fit) -> list[tuple[str, str]]:
    """How the estimates and errors differ from the plain ones, if they do."""
    options, result, facts = fit.options, fit.result, []
    if fit.family.name in _METHODS:
        facts.append(("Method", _METHODS[fit.family.name]))
    if result.random is not None:
        facts.append(("Method", mixed.method(fit)))
    if options.firth:
        refitted = ", with the intercept refitted (FLIC)" * (options.firth == "flic")
        facts.append(("Method", f"Firth's penalised likelihood{refitted}"))
    if fit.roles.subset is not None:
        facts.append(("Subset", fit.roles.subset if fit.formula else "given as an array"))
    if result.survey is not None:
        facts.append(("Errors", result.survey.describe(fit.roles, fit.estimate.df)))
    elif result.cov == "cluster":
        errors = f"clustered by {fit.roles.cluster} ({result.clusters:,} clusters)"
        if math.isfinite(df := fit.estimate.df):
            errors += f", with t and F on {df:,g} degrees of freedom"
        facts.append(("Errors", errors))
    elif result.cov != "model":
        facts.append(("Errors", "robust" + f" ({result.cov.upper()})" * (result.cov != "sampling")))
    if imputations := fit.estimate.imputations:
        rules = "by Rubin's rules, so counts are means and each test has its own degrees of freedom"
        facts.append(("Pooled", f"{imputations:,} imputations {rules}"))
    if options.prevalence is not None:
        moved = f"the intercept is corrected by {result.prevalence_shift:+.4g}"
        facts.append(("Prevalence", f"{100 * options.prevalence:.4g}% in the population; {moved}"))
    return facts


def _coefficient_rows(
    fit: Fit, ci: Any, level: float, per: Mapping[str, float]
) -> tuple[list[str], list[list[str]]]:
    table, separation = coefficients.as_table(fit, ci, level), fit.separation
    shrunk = set(separation.terms) if separation and separation.remedy == "shrink" else set()
    header = ["term", "coef", "std err", "p", "odds ratio", f"{100 * level:g}% interval"]
    names, shown = fit.names, range(len(table))
    if len(table) > MOST_ROWS and fit.estimate.root is None:
        shown = sorted((-table["coef"].abs().to_numpy()).argsort()[:MOST_ROWS])  # type: ignore[assignment]
    rows, unreadable, unsettled = [], _without_a_ratio(fit), arbitrary(fit)
    by_equation = table[["coef", "lower", "upper"]].to_numpy().reshape(fit.family.equations, -1, 3)
    logs = against_first_class(fit, by_equation).reshape(-1, 3)
    baseline = len(table) - len(logs)  # a penalised multinomial fit has rows for that class too
    for place, row in zip(shown, table.iloc[list(shown)].itertuples(index=False), strict=True):
        coef, se, _, p, *_ = row
        name = names[place]
        column = name[1] if isinstance(name, tuple) else name
        intercept = column == "Intercept"
        step = per.get(column, 1.0)
        with np.errstate(over="ignore"):
            ratio, lower, upper = np.exp(step * logs[max(place - baseline, 0)])
        interval = "" if math.isnan(lower) else f"{_ratio(lower)} to {_ratio(upper)}"
        odds = [_ratio(ratio) + ("" if step == 1 else f" per {step:,.10g}"), interval]
        if intercept or column in unreadable or unsettled[place] or place < baseline:
            odds = ["", ""]
        mark = " *" * (name in shrunk and not intercept)
        rows.append([label(name) + mark, number(coef) or "-", number(se), p_value(p), *odds])
    if fit.outcome.kind == "ordinal" and len(fit.classes) <= _MOST_CUTPOINTS + 1:
        for name, (coef, se) in zip(cutpoint_names(fit), cutpoint_figures(fit), strict=True):
            rows.append([f"cutpoint {name}", number(coef) or "-", number(se), "", "", ""])
    if fit.estimate.root is None:
        return [header[0], header[1], header[4]], [[row[0], row[1], row[4]] for row in rows]
    return header, rows


def _without_a_ratio(fit: Fit) -> set[str]:
    """The slopes of curves and interactions, which are not log odds ratios as they stand."""
    if not isinstance(encoding := fit.encoding, Encoding):
        return set()
    return {name for term in encoding.terms for name in term.columns} - readable_columns(encoding)


def _curve_notes(fit: Fit) -> list[str]:
    if not _without_a_ratio(fit):
        return []
    notes = [
        "The coefficients of a curve or an interaction are not odds ratios one by one. "
        "odds_ratios() and publication_table() give the ratios, and effect() the curve."
    ]
    curves = [found for found in predictors(fit.table_encoding) if found.factor is None]
    for curve in curves[:_MOST_CURVES] if fit.estimate.root is not None else []:
        chosen = fit.coefficients_in(curve.terms) & fit.estimated
        test = joint_test(fit.estimate, fit.functions(chosen))
        if not math.isnan(test.p):
            notes.append(f"All the terms of {curve.name} at once (Wald): {spelt_test(test)}.")
    return notes


def _ratio(value: float) -> str:
    """An odds ratio, with digits enough to tell it from 1."""
    gap = abs(value - 1)
    return number(value, min(2 - math.floor(math.log10(gap)), 9) if 0 < gap < 0.01 else 4)


def odds_of(fit: Fit) -> str:
    """What a ratio multiplies, in a model with one equation."""
    if fit.outcome.kind == "ordinal":
        return "the odds of a higher class"
    if fit.result.random is not None:
        return "the odds within a group"
    return "the odds of the event" if fit.roles.matched is None else "the odds within a set"


def _notes(fit: Fit, ci: str | None) -> list[str]:
    stats, notes = fit.stats, []
    against = (
        f"each class's odds against {fit.classes[0]}"
        if fit.outcome.kind == "multinomial"
        else odds_of(fit)
    )
    notes.append(
        f"An odds ratio multiplies {against} for one more unit of a number, unless marked, or "
        "for a level against its reference, with the other terms held fixed. 1 means no "
        "association."
    )
    figures = [f"Log-likelihood {stats.loglik:,.2f}", f"McFadden's R² {stats.mcfadden_r2:.3f}"]
    if not math.isnan(stats.aic):
        figures[1:1] = [f"AIC {stats.aic:,.2f}", f"BIC {stats.bic:,.2f}"]
    # With a prior, the likelihood's figures are not those of the coefficients shown.
    shrunk = fit.separation is not None and fit.separation.remedy == "shrink"
    at_the_limit = " (at the limit, with no prior)" if shrunk else ""
    if not math.isnan(stats.loglik):
        notes.append(f"{', '.join(figures)}{at_the_limit}.")
    if not math.isnan((test := overall_test(fit)).p):
        kind = at_the_limit if test.test == "likelihood ratio" else f" ({test.test})"
        notes.append(f"Against the model with no predictors{kind}: {spelt_test(test)}.")
    if fit.result.random is not None:
        notes.append(
            f"Against the model with no random effects: {spelt_test(test_against_none(fit))}."
        )
        notes += mixed.notes(fit)
    notes += _curve_notes(fit)
    if fit.outcome.kind == "ordinal" and len(fit.classes) > 2:
        notes.append(
            "Each ratio is taken to hold at every cutpoint, which proportional_odds() tests. "
            "The attribute cutpoints has them all."
        )
    if fit.estimate.withheld is not None:
        notes.append(
            "Some covariances rest on one or two rows and were not saved, so that no row can be "
            "read back. Intervals and contrasts that need them are blank."
        )
    notes += filter(None, [_kind_of_intervals(fit, ci)])
    if fit.options.penalised:
        notes.append(
            "There are no standard errors or p-values: a penalty biases the coefficients on "
            "purpose, so the usual ones would be wrong."
        )
        if (size := len(fit.places)) > MOST_ROWS:
            notes.append(f"The {MOST_ROWS} largest of {size:,} coefficients are shown.")
    if fit.cv_scores is not None:
        notes.append(fit.cv_scores.headline())
    return notes + fit.result.notices


def spelt_test(test: ChiSquared) -> str:
    p = p_value(test.p)
    p = f"p < {p[1:]}" if p.startswith("<") else f"p = {p}"
    if math.isinf(test.df_denominator):
        return f"chi-squared {test.chi2:,.2f} on {test.df} df, {p}"
    return f"F {test.f:,.2f} on {test.df} and {test.df_denominator:,g} df, {p}"


def _kind_of_intervals(fit: Fit, ci: str | None) -> str | None:
    """Where they come from, unless they are Wald's."""
    if ci == "profile" and not fit.options.firth:
        which = " The diverging terms' intervals and p-values come from the penalised one."
        return (
            f"The intervals come from the profile likelihood.{which if wants_profile(fit) else ''}"
        )
    if ci == "wald" or not wants_profile(fit):
        return None
    if ci == "profile" or profiled_by_default(fit):
        which = "Intervals" if fit.options.firth else "The diverging terms' intervals"
        return f"{which} and p-values come from the profile of the penalised likelihood."
    if too_many_to_profile(fit):
        return (
            "The diverging terms are too many to profile unasked, so their intervals and p-values "
            "are left blank. table(ci='profile') computes them."
        )
    return (
        "The diverging terms' intervals need the rows, which were not kept. Give them to "
        "table(data=), or ask for rough ones with table(ci='wald')."
    )
