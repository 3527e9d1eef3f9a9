"""The summary: what was fitted and found, for a reader who is no statistician."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from logitkit.analysis.hypotheses import overall_test
from logitkit.analysis.intervals import profiled_by_default, too_many_to_profile, wants_profile
from logitkit.analysis.mixed import test_against_none
from logitkit.analysis.steps import needed_steps
from logitkit.fitting.record import Fit
from logitkit.formula.encoding import Encoding
from logitkit.formula.levels import spell
from logitkit.inference.contrasts import predictors
from logitkit.inference.wald import ChiSquared, joint_test
from logitkit.layout import Sections
from logitkit.report import mixed
from logitkit.report.summary_table import coefficient_rows, without_a_ratio
from logitkit.report.summary_warnings import warnings_of
from logitkit.words import count, listed, p_phrase

MOST_ROWS = 200
_MOST_CURVES = 30
_METHODS = {
    "ordinal": "proportional odds, logit P(Y ≤ k) = cutpoint k - x'b",
    "matched": "exact conditional likelihood",
}


def sections(
    fit: Fit, ci: Any = None, level: float = 0.95, per: Mapping[str, float] | None = None
) -> Sections:
    """`per` has the steps of the odds ratios, unless they are to be per unit where that is sane."""
    if per is None:  # the steps of arrays would take rounds over the rows
        per = needed_steps(fit) if isinstance(fit.encoding, Encoding) else {}
    warnings = warnings_of(fit)
    if not fit.converged:
        warnings.append("Not converged: the solver stopped before it reached the optimum.")
    header, rows = coefficient_rows(fit, ci, level, per, MOST_ROWS)
    facts = _facts(fit) + (mixed.facts(fit, level) if fit.result.random else [])
    return Sections(warnings, facts, header, rows, _notes(fit, ci))


def _facts(fit: Fit) -> list[tuple[str, str]]:
    stats, outcome, roles = fit.stats, fit.outcome, fit.roles
    total, facts = sum(stats.class_counts), []
    if fit.formula:
        facts.append(("Formula", textwrap.shorten(fit.formula, 600, placeholder=" ...")))
    if outcome.by_class:
        pairs = zip(outcome.classes, stats.class_counts, strict=True)
        classes = listed(f"{name} ({count(n)})" for name, n in pairs)
        facts.append(("Outcome", f"{outcome.name}: {classes}"))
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
        spelt = (_spelt_knots(fit, name, at) for name, at in knots.items())
        facts.append(("Knots", "; ".join(spelt)))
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
        refitted = ", with the intercept refitted (FLIC)" if options.firth == "flic" else ""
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
        kind = "" if result.cov == "sampling" else f" ({result.cov.upper()})"
        facts.append(("Errors", f"robust{kind}"))
    if imputations := fit.estimate.imputations:
        rules = "by Rubin's rules, so counts are means and each test has its own degrees of freedom"
        facts.append(("Pooled", f"{imputations:,} imputations {rules}"))
    if options.prevalence is not None:
        moved = f"the intercept is corrected by {result.prevalence_shift:+.4g}"
        facts.append(("Prevalence", f"{100 * options.prevalence:.4g}% in the population; {moved}"))
    return facts


def _curve_notes(fit: Fit) -> list[str]:
    if not without_a_ratio(fit):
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
    at_the_limit = " (at the limit, with no prior)" if fit.remedy == "shrink" else ""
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
    if (size := len(fit.places)) > MOST_ROWS and fit.estimate.root is None:
        notes.append(f"The {MOST_ROWS} largest of {size:,} coefficients are shown.")
    if fit.cv_scores is not None:
        notes.append(fit.cv_scores.headline())
    return notes + fit.result.notices


def spelt_test(test: ChiSquared) -> str:
    p = p_phrase(test.p)
    if math.isinf(test.df_denominator):
        return f"chi-squared {test.chi2:,.2f} on {test.df} df, {p}"
    return f"F {test.f:,.2f} on {test.df} and {test.df_denominator:,g} df, {p}"


def _kind_of_intervals(fit: Fit, ci: str | None) -> str | None:
    """Where they come from, unless they are Wald's."""
    if ci == "profile" and not fit.options.firth:
        note = "The intervals come from the profile likelihood."
        if wants_profile(fit):
            note += " The diverging terms' intervals and p-values come from the penalised one."
        return note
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
