"""The tables that a report shows beyond the summary's, as text that is not yet escaped."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from logitkit.analysis import associations, diagnostics, hypotheses, ordinal
from logitkit.analysis.overview import is_like_a_number
from logitkit.errors import LogitkitError
from logitkit.feedback import Notice
from logitkit.fitting.record import Fit
from logitkit.layout import Sections
from logitkit.report.answers import marginal_effects
from logitkit.report.summary import MOST_ROWS
from logitkit.words import listed, number, p_value

if TYPE_CHECKING:
    import pandas as pd

#: The two fits that separated rows have.
LIMIT, SHRUNK = "limit", "shrunk fit"


def marked(fit: Fit, text: str, source: str) -> str:
    """With the fit that it comes from, if there are two."""
    return f"{text} ({source})" if fit.remedy == "shrink" else text


def inference_sections(
    fit: Fit, level: float, steps: Mapping[str, float]
) -> tuple[pd.DataFrame | None, dict[str, Sections]]:
    """The tests by term if they were made, and by title the tables that this model can have."""
    terms = fit.table_encoding.terms if fit.estimate.root is not None else ()
    if not terms or not fit.has_rows:
        return None, {}
    anova, lacks = cache(partial(hypotheses.anova, fit)), fit.family.lacks
    tests = _too_many_terms()
    if associations.can_test_each_term(fit):
        tests = _attempted(lambda: _tests(fit, anova()))
    found = {marked(fit, "Tests by term", LIMIT if fit.result.cov == "model" else SHRUNK): tests}
    if is_like_a_number(fit):
        found["Figures by class"] = _note(
            f"With {len(fit.classes):,} classes, the report has no cutpoints, effects or scores "
            "for each. model.cutpoints, model.margins() and model.evaluate() give them."
        )
    elif fit.outcome.kind == "ordinal" and len(fit.classes) > 2:
        found["Proportional odds"] = _attempted(partial(proportional_odds, fit, level))
    of_the_estimate: dict[str, Callable[[], Sections]] = {}
    if "probabilities" not in lacks and not is_like_a_number(fit):
        of_the_estimate["Average marginal effects"] = partial(marginal_effects, fit, level, steps)
    if len(terms) > 1:
        of_the_estimate["Collinearity"] = partial(collinearity, fit)
    if "leverage" not in lacks:
        of_the_estimate["Most influential rows"] = partial(influential_rows, fit)
    for title, make in of_the_estimate.items():
        found[marked(fit, title, SHRUNK)] = _attempted(make)
    return anova() if tests.rows else None, found


def _attempted(make: Callable[[], Sections]) -> Sections:
    """The table with its notices as notes, or else the reason that there is none."""
    try:
        with warnings.catch_warnings(record=True, action="always", category=Notice) as heard:
            table = make()
    except LogitkitError as error:
        return _note(str(error))
    table.notes += [str(warning.message) for warning in heard if warning.category is Notice]
    return table


def _table(header: list[str], rows: list[list[str]], note: str) -> Sections:
    notes = [note]
    if len(rows) > MOST_ROWS:
        notes.append(f"The first {MOST_ROWS} of {len(rows):,} rows are shown.")
    return Sections([], [], header, rows[:MOST_ROWS], notes)


def _note(text: str) -> Sections:
    return Sections([], [], [], [], [text])


def _too_many_terms() -> Sections:
    return _note(
        f"A report has likelihood-ratio tests for up to {associations.MOST_TESTED_TERMS} terms, "
        "since each takes a refit. model.anova(), or --anova on the command line, gives them for "
        "any number."
    )


def tests_by_term(fit: Fit) -> Sections:
    return _tests(fit, hypotheses.anova(fit))


def _tests(fit: Fit, table: pd.DataFrame) -> Sections:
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
    if fit.remedy == "shrink" and table.attrs["test"] != "Wald":
        note += (
            " They compare the likelihood's limits, with no prior, so a separated term's p can be "
            "far from the shrunk fit's in the table of coefficients."
        )
    return _table(["term", "F" if by_f else "chi-squared", "df", "p"], rows, note)


def contrasts(fit: Fit, asked: Any, level: float = 0.95) -> Sections:
    table = hypotheses.contrast(fit, asked, level)
    rows = []
    for row in table.itertuples():
        name, coef, se, _, p, _, _, ratio, lower, upper = row
        limits = "" if math.isnan(lower) else f"{number(lower)} to {number(upper)}"
        rows.append([name, number(coef) or "-", number(se), p_value(p), number(ratio), limits])
    header = ["contrast", "estimate", "std err", "p", "odds ratio", f"{100 * level:g}% interval"]
    return _table(header, rows, "The tests and intervals of contrasts are Wald's.")


def proportional_odds(fit: Fit, level: float = 0.95) -> Sections:
    tests = ordinal.proportional_odds(fit)
    rows = [[term, number(chi2), str(df), p_value(p)] for term, chi2, df, p in tests.itertuples()]
    note = "Brant's test. A small p says that the odds ratio is not the same at every cutpoint."
    table = _table(["term", "chi-squared", "df", "p"], rows, note)
    overall, by_column = tests["p"].iloc[0], tests["p"].iloc[1:].sort_values()
    if overall < 1 - level:
        doubted = by_column.index[by_column < 1 - level]
        where = f", above all for {listed(doubted, 6)}" if len(doubted) else ""
        table.warnings.append(
            f"Brant's test doubts that one odds ratio holds at every cutpoint{where}. Read such a "
            "ratio as an average over the cutpoints."
        )
    return table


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
