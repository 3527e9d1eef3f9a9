"""The summary's table of coefficients, as text that is not yet escaped."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from logitkit.analysis import coefficients
from logitkit.analysis.ordinal import cutpoint_figures, cutpoint_names
from logitkit.analysis.ratios import against_first_class, arbitrary
from logitkit.fitting.record import Fit
from logitkit.formula.encoding import Encoding
from logitkit.inference.contrasts import readable_columns
from logitkit.words import label, number, p_value

_MOST_CUTPOINTS = 20


def coefficient_rows(
    fit: Fit, ci: Any, level: float, per: Mapping[str, float], most_rows: int
) -> tuple[list[str], list[list[str]]]:
    """The header and the rows. A large model without errors shows its largest coefficients."""
    table, separation = coefficients.as_table(fit, ci, level), fit.separation
    shrunk = set(separation.terms) if separation and separation.remedy == "shrink" else set()
    header = ["term", "coef", "std err", "p", "odds ratio", f"{100 * level:g}% interval"]
    names, shown = fit.names, list(range(len(table)))
    if len(table) > most_rows and fit.estimate.root is None:
        shown = sorted((-table["coef"].abs().to_numpy()).argsort()[:most_rows])
    rows, unreadable, unsettled = [], without_a_ratio(fit), arbitrary(fit)
    figures = dict(zip(table.columns.tolist(), table.to_numpy().T, strict=True))
    limits = np.column_stack([figures["coef"], figures["lower"], figures["upper"]])
    by_equation = limits.reshape(fit.family.equations, -1, 3)
    logs = against_first_class(fit, by_equation).reshape(-1, 3)
    baseline = len(table) - len(logs)  # a penalised multinomial fit has rows for that class too
    for place in shown:
        coef, se, p = (float(figures[heading][place]) for heading in ("coef", "se", "p"))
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
        mark = " *" if name in shrunk and not intercept else ""
        rows.append([label(name) + mark, number(coef) or "-", number(se), p_value(p), *odds])
    if fit.outcome.kind == "ordinal" and len(fit.classes) <= _MOST_CUTPOINTS + 1:
        for name, (coef, se) in zip(cutpoint_names(fit), cutpoint_figures(fit), strict=True):
            rows.append([f"cutpoint {name}", number(coef) or "-", number(se), "", "", ""])
    if fit.estimate.root is None:
        return [header[0], header[1], header[4]], [[row[0], row[1], row[4]] for row in rows]
    return header, rows


def without_a_ratio(fit: Fit) -> set[str]:
    """The slopes of curves and interactions, which are not log odds ratios as they stand."""
    if not isinstance(encoding := fit.encoding, Encoding):
        return set()
    return {name for term in encoding.terms for name in term.columns} - readable_columns(encoding)


def _ratio(value: float) -> str:
    """An odds ratio, with digits enough to tell it from 1."""
    gap = abs(value - 1)
    return number(value, min(2 - math.floor(math.log10(gap)), 9) if 0 < gap < 0.01 else 4)
