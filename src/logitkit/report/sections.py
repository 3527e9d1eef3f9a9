"""The tables that a report shows beyond the summary's, as text that is not yet escaped."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable

from logitkit.analysis import diagnostics, effects, hypotheses, ordinal
from logitkit.errors import ConvergenceError
from logitkit.feedback import Notice
from logitkit.fitting.record import Fit
from logitkit.layout import Sections
from logitkit.report.summary import MOST_ROWS
from logitkit.words import number, p_value

MOST_TESTED_TERMS = 50
#: An ordinal outcome with more classes is as good as a number, and gets no table by class.
_MOST_CLASSES = 20


def inference_sections(fit: Fit) -> dict[str, Sections]:
    """By title, leaving out what this kind of model lacks."""
    terms = fit.table_encoding.terms if fit.estimate.root is not None else ()
    if not terms or not fit.has_rows:
        return {}
    makers: dict[str, Callable[[Fit], Sections]] = {"Tests by term": _tests_unless_too_many}
    if 2 < len(fit.classes) <= _MOST_CLASSES and fit.family.extras and fit.result.cov == "model":
        makers["Proportional odds"] = proportional_odds
    if "probabilities" not in fit.family.lacks and (
        len(fit.classes) <= _MOST_CLASSES or not fit.family.extras
    ):
        makers["Average marginal effects"] = marginal_effects
    if len(terms) > 1:
        makers["Collinearity"] = collinearity
    if "leverage" not in fit.family.lacks:
        makers["Most influential rows"] = influential_rows
    found = {}
    for title, make in makers.items():
        try:
            with warnings.catch_warnings(record=True, action="always", category=Notice) as heard:
                found[title] = make(fit)
            found[title].notes += [str(w.message) for w in heard if w.category is Notice]
        except ConvergenceError as error:
            found[title] = Sections([str(error)], [], [], [], [])
    return found


def _table(header: list[str], rows: list[list[str]], note: str) -> Sections:
    notes = [note]
    if len(rows) > MOST_ROWS:
        notes.append(f"The first {MOST_ROWS} of {len(rows):,} rows are shown.")
    return Sections([], [], header, rows[:MOST_ROWS], notes)


def _tests_unless_too_many(fit: Fit) -> Sections:
    if fit.result.cov != "model" or len(fit.table_encoding.terms) <= MOST_TESTED_TERMS:
        return tests_by_term(fit)
    note = (
        f"A report has likelihood-ratio tests for up to {MOST_TESTED_TERMS} terms, since each "
        "takes a refit. model.anova(), or --anova on the command line, gives them for any number."
    )
    return Sections([], [], [], [], [note])


def tests_by_term(fit: Fit, test: str | None = None) -> Sections:
    table = hypotheses.anova(fit, test)
    by_f = "f" in table
    statistics = table["f" if by_f else "chi2"]
    rows = [
        [term, number(value), str(df), p_value(p)]
        for term, value, df, p in zip(table.index, statistics, table["df"], table["p"], strict=True)
    ]
    note = (
        f"Type II {table.attrs['test']} tests: whether each term, with all its levels, adds to "
        "the others, interactions that contain it aside."
    )
    if by_f:
        note += f" F's denominator has {fit.estimate.df:,g} degrees of freedom."
    return _table(["term", "F" if by_f else "chi-squared", "df", "p"], rows, note)


def proportional_odds(fit: Fit) -> Sections:
    rows = [
        [term, number(chi2), str(df), p_value(p)]
        for term, chi2, df, p in ordinal.proportional_odds(fit).itertuples()
    ]
    note = "Brant's test. A small p says that the odds ratio is not the same at every cutpoint."
    return _table(["term", "chi-squared", "df", "p"], rows, note)


def marginal_effects(fit: Fit, level: float = 0.95) -> Sections:
    table = effects.margins(fit, level=level)
    keys, rows = list(table.columns[:-6]), []
    for *names, value, se, _, p, lower, upper in table.itertuples(index=False):
        names[1] = "per unit" if names[1] == "dY/dX" else names[1]
        limits = "" if math.isnan(se) else f"{number(lower, 3)} to {number(upper, 3)}"
        rows.append([*map(str, names), number(value, 3) or "-", limits, p_value(p)])
    note = (
        "The change in the probability, averaged over the rows, for one more unit of a number or "
        "for a level against its reference. 0.05 is five percentage points."
    )
    return _table([*keys, "effect", f"{100 * level:g}% interval", "p"], rows, note)


def collinearity(fit: Fit) -> Sections:
    rows = [
        [t, number(g, 3), str(df), number(f, 3)]
        for t, g, df, f in diagnostics.vif(fit).itertuples()
    ]
    note = (
        "The last column says how many times wider a term's intervals are for its overlap with "
        "other terms. Above about 2.2 is high, though it is harmless among a variable's own "
        "powers and interactions."
    )
    return _table(["term", "GVIF", "df", "widening"], rows, note)


def influential_rows(fit: Fit) -> Sections:
    rows = [
        [f"{position + 1:,}", *(number(value, 3) for value in values)]
        for position, *values in diagnostics.influence(fit, top=5).itertuples()
    ]
    note = (
        "Rows are counted from 1, without the header. Cook's distance measures how far the "
        "coefficients would move without the row; near 1 or above deserves a look."
    )
    header = ["row", "leverage", "Cook's distance", "deviance residual", "Pearson residual"]
    return _table(header, rows, note)
