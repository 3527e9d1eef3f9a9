"""How the fitted probability responds to one variable or to two: the figures behind the plots."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from logitkit.analysis import effects, slices
from logitkit.analysis.observed import bulk_of, wilson_limits
from logitkit.analysis.slices import Observed
from logitkit.arrays import Floats
from logitkit.data.source import Source
from logitkit.errors import OptionError
from logitkit.families.family import to_probabilities
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.inference import wald
from logitkit.lazy import special

MOST_LEVELS = 40
#: Rows drawn as points, and rows from which ranges are chosen. ObservedRates count every row.
MOST_POINTS, _MOST_SAMPLED = 2000, 50_000
#: The made-up rows behind a chart hold at most this many values.
_MOST_GRID_VALUES = 4e6
#: With more classes than these, a curve for each could not be told from the others.
_MOST_CLASSES, _MOST_ORDERED_CLASSES = 20, 8
_COMMONEST_SHOWN = 10
#: A range whose rate is shown should expect this many of the rarer outcome.
_EVENTS_A_RANGE, _FEWEST_RANGES = 8, 4


class Span(NamedTuple):
    low: float
    high: float
    #: Whether some far values lie outside it.
    trimmed: bool = False


class Outcomes(NamedTuple):
    """What each curve is the probability of."""

    labels: list[str]
    #: Curves by classes: 1 where the curve counts the class.
    members: Floats
    #: How they were chosen, if there is not simply one for the event or for each class.
    remark: str = ""


class ObservedRates(NamedTuple):
    """Observed rates, by level or in ranges of a variable."""

    x: Floats
    #: For each curve: the rates, their lower limits and their upper limits.
    figures: Floats


class Response(NamedTuple):
    name: str
    grid: Floats
    discrete: bool
    #: Whether some far values lie beyond the grid.
    trimmed: bool
    outcomes: Outcomes
    #: For each curve: the probability along the grid, and its limits, which may be NaN.
    curves: Floats
    level: float
    #: The values of the other variables, or None if the curves are means over the rows.
    held: Mapping[str, float] | None
    rates: ObservedRates | None = None


class Plane(NamedTuple):
    names: Sequence[str]
    axes: list[Floats]
    trimmed: bool
    #: By the second variable, the first and, if there are more than two, the class.
    log_odds: Floats
    held: Mapping[str, float]
    points: Observed | None

    def has_boundary(self, threshold: float) -> bool:
        """Whether the prediction changes anywhere on it."""
        known = self.log_odds[~np.isnan(np.atleast_3d(self.log_odds)).any(axis=2)]
        predicted = known > special.logit(threshold) if known.ndim == 1 else known.argmax(axis=1)
        return len(np.unique(predicted)) > 1


def at_typical_values(fit: Fit, rows: Rows | None, name: str, level: float = 0.95) -> Response:
    """With the other variables at their means or commonest levels, and the rates in `rows`."""
    levels, outcomes = levels_of(fit, name), _outcomes(fit)
    source = None if rows is None else slices.observed(fit, rows, [name])
    sample = None if source is None else slices.sample(source, _MOST_SAMPLED)
    span = _span(fit, name, None if sample is None else sample.values[:, 0])
    grid = np.linspace(span.low, span.high, 201) if levels is None else levels
    held = slices.typical_values(fit, rows)
    log_odds, block = slices.log_odds_at(fit, {name: grid}, held)
    p = to_probabilities(log_odds).reshape(len(grid), -1)
    figures = np.full((len(grid), 3, p.shape[1]), np.nan)
    if fit.estimate.root is not None:
        z = wald.critical_value(level, fit.estimate.df)
        figures = wald.prediction_intervals(fit.estimate, z, block).reshape(figures.shape)
        figures[np.isnan(p).any(axis=1)] = np.nan
    figures[:, 0] = p
    rates = None
    if source is not None and sample is not None:
        edges = _edges(fit, sample, span) if levels is None else _midpoints(np.sort(levels))
        rates = _rates(fit, source, sample, edges, outcomes, level)
        shown = (rates.x >= span.low) & (rates.x <= span.high) if span.trimmed else slice(None)
        rates = ObservedRates(rates.x[shown], rates.figures[:, :, shown])
    curves, discrete = _curves(figures.T, outcomes), levels is not None
    return Response(name, grid, discrete, span.trimmed, outcomes, curves, level, held, rates)


def averaged(fit: Fit, name: str, level: float = 0.95) -> Response:
    """The mean probability if every training row had each value of the variable."""
    levels, outcomes, span = levels_of(fit, name), _outcomes(fit), Span(0, 0)
    if levels is None:
        sample = slices.sample(slices.observed(fit, fit.training().rows, [name]), _MOST_SAMPLED)
        span = _span(fit, name, sample.values[:, 0])
    values = np.linspace(span.low, span.high, 50) if span.trimmed else None
    table = effects.effect(fit, name, values, level)
    outputs = len(fit.classes) if fit.outcome.by_class else 1
    grid = slices.as_numbers(table["value"].to_numpy()[::outputs]) if levels is None else levels
    figures = table[["prob", "lower", "upper"]].to_numpy(float).reshape(len(grid), outputs, 3)
    curves = _curves(figures.transpose(1, 2, 0), outcomes)
    return Response(name, grid, levels is not None, span.trimmed, outcomes, curves, level, None)


def plane(fit: Fit, rows: Rows | None, names: Sequence[str]) -> Plane:
    """The log odds over two variables, with the others at their typical values."""
    points = None if rows is None else slices.sample(slices.observed(fit, rows, names), MOST_POINTS)
    spans = [
        _span(fit, name, None if points is None else points.values[:, column])
        for column, name in enumerate(names)
    ]
    held = slices.typical_values(fit, rows)
    width = max(len(held), len(fit.estimate.centre), len(fit.classes))
    side = int(np.clip((_MOST_GRID_VALUES / width) ** 0.5, 12, 160))
    axes = [np.linspace(span.low, span.high, side) for span in spans]
    mesh = zip(names, np.meshgrid(*axes), strict=True)
    varied = {name: _nearest_levels(fit, name, values.ravel()) for name, values in mesh}
    log_odds = slices.log_odds_at(fit, varied, held)[0]
    log_odds = log_odds.reshape(side, side, *log_odds.shape[1:])
    return Plane(names, axes, any(span.trimmed for span in spans), log_odds, held, points)


def levels_of(fit: Fit, name: str) -> Floats | None:
    """The values of a variable that has only a few; None for a continuous one."""
    variable = slices.describe(fit, name)
    if len(variable.levels) > MOST_LEVELS:
        raise OptionError(
            f"{name!r} has {len(variable.levels):,} levels, and a plot shows at most "
            f"{MOST_LEVELS}. model.plot.odds_ratios() shows the strongest."
        )
    if variable.levels:
        return slices.level_values(fit, name)
    return np.array([0.0, 1.0]) if variable.binary else None


def _span(fit: Fit, name: str, values: Floats | None) -> Span:
    if (levels := levels_of(fit, name)) is not None:
        return Span(levels.min() - 0.5, levels.max() + 0.5)
    low, high = slices.describe(fit, name).bounds if values is None else bulk_of(values)
    if low == high:
        return Span(low - 0.5, high + 0.5)
    return Span(low, high, values is not None and bool(np.ptp(values) > high - low))


def _nearest_levels(fit: Fit, name: str, values: Floats) -> Floats:
    levels = levels_of(fit, name)
    return values if levels is None else levels[np.abs(values[:, None] - levels).argmin(axis=1)]


def _outcomes(fit: Fit) -> Outcomes:
    labels, counts = list(map(str, fit.classes)), np.array(fit.stats.class_counts)
    places = np.arange(len(labels))
    if len(labels) == 2:
        return Outcomes(labels[1:], np.array([[0.0, 1.0]]))
    if fit.outcome.kind == "ordinal" and len(labels) > _MOST_ORDERED_CLASSES:
        quartiles = np.searchsorted(counts.cumsum() / counts.sum(), [0.25, 0.5, 0.75])
        cuts = np.unique(np.minimum(quartiles, len(labels) - 2))
        members = (places > cuts[:, None]).astype(float)
        remark = f"The {len(labels):,} classes are cut at their quartiles."
        return Outcomes([f"above {labels[cut]}" for cut in cuts], members, remark)
    shown, remark = places, ""
    if len(labels) > _MOST_CLASSES:
        shown = np.sort(np.argsort(-counts, kind="stable")[:_COMMONEST_SHOWN])
        remark = f"These are the {len(shown)} commonest of the {len(labels):,} classes."
    return Outcomes([labels[k] for k in shown], (places == shown[:, None]).astype(float), remark)


def _curves(figures: Floats, outcomes: Outcomes) -> Floats:
    """From each class's probability and limits. Limits do not add up, so a sum has none."""
    if outcomes.members.shape[1] == 2:
        return figures[-1:]
    curves = np.stack([figures[members > 0].sum(axis=0) for members in outcomes.members])
    if outcomes.members.sum(axis=1).max() > 1:
        curves[:, 1:] = np.nan
    return curves


def _midpoints(values: Floats) -> Floats:
    return values[:-1] + np.diff(values) / 2


def _edges(fit: Fit, sample: Observed, span: Span) -> Floats:
    """Fewer ranges for a rare outcome, and ranges of their own for far values."""
    values = sample.values[:, 0]
    inside = (values >= span.low) & (values <= span.high)
    edges = slices.range_edges(values[inside], sample.weight[inside])
    counts = fit.stats.class_counts
    most = max((sum(counts) - max(counts)) / _EVENTS_A_RANGE, _FEWEST_RANGES)
    joined = math.ceil((len(edges) + 1) / most)
    edges = edges[joined - 1 :: joined]
    if span.trimmed:
        return np.concatenate([[np.nextafter(span.low, -np.inf)], edges, [span.high]])
    return edges


def _rates(
    fit: Fit,
    source: Source[Observed],
    sample: Observed,
    edges: Floats,
    outcomes: Outcomes,
    level: float,
) -> ObservedRates:
    x, rows, by_class = slices.rates_by_range(source, edges, len(fit.classes))
    if fit.options.sampling:  # Kish's effective number of rows
        rows *= sample.weight.mean() / np.square(sample.weight).mean()
    rates = outcomes.members @ by_class
    return ObservedRates(x, np.stack([rates, *wilson_limits(rates, rows, level)], axis=1))
