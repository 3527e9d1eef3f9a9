"""The decision boundary: where a model's prediction changes, in the columns' own units."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from logitkit.analysis import coefficients, slices
from logitkit.arrays import Floats
from logitkit.errors import OptionError, SeparationError
from logitkit.fitting.options import check_options
from logitkit.fitting.record import Fit
from logitkit.words import listed, printable

_MOST_TERMS_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Boundary:
    """The event is predicted where intercept + Σ weights[term] × term (+ any offset) > 0."""

    threshold: float
    #: The model's intercept less the threshold's log odds.
    intercept: float
    weights: dict[str, float]
    #: For a model of one numeric variable: its name, and the values at which the prediction
    #: changes. If the formula makes it a curve, only those within its training range.
    variable: str | None
    cuts: tuple[float, ...]
    text: str

    @property
    def cut(self) -> float | None:
        """The cut point, if there is exactly one."""
        return self.cuts[0] if len(self.cuts) == 1 else None

    def __repr__(self) -> str:
        return printable(self.text)


def boundary(fit: Fit, threshold: float | None = None) -> Boundary:
    fit.require("boundary", "A single boundary")
    if fit.outcome.by_class:
        raise OptionError("A model that predicts the most probable class has no threshold to draw.")
    if fit.remedy == "limit":
        raise SeparationError("Infinite coefficients give no boundary. Use separation='shrink'.")
    if threshold is not None:
        threshold = check_options({"threshold": threshold}, {}).threshold
    threshold = fit.threshold if threshold is None else float(threshold)
    level = math.log(threshold / (1 - threshold))
    weights = {str(term): value for term, value in coefficients.as_series(fit).dropna().items()}
    intercept = (weights.pop("Intercept", 0.0) if fit.encoding.intercept else 0.0) - level
    start = f"Predicts {fit.outcome.describe()}"
    names = slices.predictors(fit)
    if len(names) != 1 or fit.roles.offset is not None:
        rule = _inequality(intercept, weights, fit.roles.offset)
        return Boundary(threshold, intercept, weights, None, (), f"{start} {rule}.")
    name = names[0]
    variable = fit.table_encoding.variables[name]
    if variable.levels or variable.type == "boolean":
        rule = _levels(fit, name, level)
        return Boundary(threshold, intercept, weights, None, (), f"{start} {rule}.")
    if list(weights) == [name] and weights[name]:
        cuts, event_first = [-intercept / weights[name]], weights[name] < 0
    elif not any(weights.values()):
        cuts, event_first = [], intercept > 0
    else:
        cuts, event_first = _crossings(fit, name, level)
    rule = _ranges(name, [slices.spelt(variable, cut) for cut in cuts], event_first)
    low, high = variable.bounds
    if variable.binary:
        rule = _levels(fit, name, level)
    elif low < high and len(cuts) == 1 and not low <= cuts[0] <= high:
        which = "every" if event_first == (cuts[0] > high) else "no"
        ends = " to ".join(slices.spelt(variable, end) for end in (low, high))
        rule = f"at {which} value of {name} in its range ({ends})"
    return Boundary(threshold, intercept, weights, name, tuple(cuts), f"{start} {rule}.")


def _levels(fit: Fit, name: str, level: float) -> str:
    variable = slices.describe(fit, name)
    two = ("false", "true") if variable.type == "boolean" else ("0", "1")
    texts = np.array(variable.levels or two)
    values = slices.level_values(fit, name)
    scores = slices.log_odds_at(fit, {name: values if len(values) else np.arange(2.0)}, {})[0]
    chosen = texts[scores > level]
    if not len(chosen):
        return "for no row"
    return f"where {name} is {'one of ' if len(chosen) > 1 else ''}{listed(chosen)}"


def _crossings(fit: Fit, name: str, level: float) -> tuple[list[float], bool]:
    from scipy.optimize import brentq

    def height(values: Floats) -> Floats:
        return slices.log_odds_at(fit, {name: values}, {})[0] - level

    def height_at(value: float) -> float:
        return float(np.nan_to_num(height(np.array([value]))[0]))

    variable = fit.table_encoding.variables[name]
    grid = np.linspace(*variable.bounds, 2001)
    heights = height(grid)
    grid, above = grid[~np.isnan(heights)], heights[~np.isnan(heights)] > 0
    cuts = [
        float(brentq(height_at, grid[i], grid[i + 1], xtol=1e-300, disp=False))
        for i in np.flatnonzero(np.diff(above))
    ]
    return cuts, bool(above[0])


def _ranges(name: str, cuts: list[str], event_first: bool) -> str:
    if not cuts:
        return f"at {'every' if event_first else 'no'} value of {name} in its range"
    between = [f"between {low} and {high}" for low, high in pairwise(cuts)]
    spans = [f"below {cuts[0]}", *between, f"above {cuts[-1]}"]
    spans = spans[::2] if event_first else spans[1::2]
    return f"where {name} is {' or '.join(spans)}"


def _inequality(intercept: float, weights: dict[str, float], offset: str | None) -> str:
    terms = [
        f"{'-' if weight < 0 else '+'} {abs(weight):.4g} × {term}"
        for term, weight in weights.items()
        if weight
    ]
    if not terms and offset is None:
        return "for every row" if intercept > 0 else "for no row"
    if len(terms) > _MOST_TERMS_SHOWN:
        terms[_MOST_TERMS_SHOWN:] = [f"+ {len(terms) - _MOST_TERMS_SHOWN:,} more terms"]
    if offset:
        terms.append(f"+ {offset}")
    return " ".join(["where", f"{intercept:.4g}", *terms, "> 0"])
