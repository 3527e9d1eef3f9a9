"""Charts of a model over its rows: the fitted curve, and the decision boundary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.lines import Line2D
from scipy import special

from logitkit.analysis import slices
from logitkit.analysis.slices import Observed
from logitkit.arrays import Floats
from logitkit.data.source import Source
from logitkit.errors import OptionError
from logitkit.families.family import to_probabilities
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.formula.levels import spell
from logitkit.inference import wald
from logitkit.report import style
from logitkit.report.style import BLUE, INK, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_LEVELS = 40
#: Rows drawn as points, and rows from which ranges are chosen. Rates count every row.
MOST_POINTS, _MOST_SAMPLED = 2000, 50_000
#: The made-up rows behind a chart hold at most this many values.
_MOST_GRID_VALUES = 4e6


def plot_curve(fit: Fit, rows: Rows | None, name: str, ax: Axes | None) -> Axes:
    source = None if rows is None else slices.observed(fit, rows, [name])
    drawn = None if source is None else slices.sample(source, _MOST_SAMPLED)
    held, levels = slices.typical_values(fit, rows), levels_of(fit, name)
    grid = levels if levels is not None else np.linspace(*_span(fit, name, drawn, 0), 201)
    curves, ax = _fitted(fit, name, grid, held), style.axes(ax)
    texts: Sequence[Any] = fit.classes
    if len(curves) == 1:
        texts = ["fitted" + ", with 95% limits" * bool(np.isfinite(curves[0, 1]).any())]
    entries = [
        (draw_probability(ax, grid, curve, levels is not None, k), texts[k])
        for k, curve in enumerate(curves)
    ]
    if source is not None and drawn is not None:
        entries += _draw_observed(ax, fit, source, drawn, levels)
    finish_probability(fit, ax, name)
    style.legend(ax, entries)
    return style.label(ax, name, probability_of(fit), _held_text(fit, [name], held))


def _fitted(fit: Fit, name: str, grid: Floats, held: Mapping[str, float]) -> Floats:
    """For the event or for each class: the probability along the grid, and its limits."""
    scores, block = slices.log_odds_at(fit, {name: grid}, held)
    p = to_probabilities(scores).reshape(len(grid), -1)
    curves = np.full((len(grid), 3, p.shape[1]), np.nan)
    if fit.estimate.root is not None:
        limits = wald.prediction_intervals(
            fit.estimate, wald.critical_value(0.95, fit.estimate.df), block
        )
        curves = np.where(np.isnan(p)[:, None], np.nan, limits.reshape(curves.shape))
    curves[:, 0] = p
    return curves.T


def _draw_observed(
    ax: Axes, fit: Fit, source: Source[Observed], drawn: Observed, levels: Floats | None
) -> list[tuple[Any, str]]:
    if levels is None:
        edges, shift = slices.range_edges(drawn.values[:, 0], drawn.weight), 0.0
    else:
        gaps = np.diff(np.sort(levels))
        edges = np.sort(levels)[:-1] + gaps / 2
        shift = 0.15 * gaps.min(initial=np.ptp(levels) or 1)  # beside the fitted value
    x, weight, rates = slices.rates_by_range(source, edges, len(fit.classes))
    if fit.options.sampling:
        weight *= drawn.weight.mean() / np.square(drawn.weight).mean()
    if len(rates) == 2:
        return [(style.rates_with_intervals(ax, x + shift, rates[1], weight), "observed rate")]
    for k, rate in enumerate(rates):
        ax.plot(x + shift, rate, "o", color=style.colour(k), markersize=4)
    return [(Line2D([], [], color=INK, marker="o", markersize=4, linestyle=""), "observed rate")]


def draw_probability(ax: Axes, x: Floats, curve: Floats, discrete: bool, series: int) -> Any:
    (p, lower, upper), shade = curve, style.colour(series)
    if discrete:
        ax.vlines(x, lower, upper, color=shade, linewidth=2)
        return ax.plot(x, p, "s", color=shade, markersize=6)[0]
    line = ax.plot(x, p, color=shade, linewidth=2.2)[0]
    if not np.isfinite(lower).any():
        return line
    return ax.fill_between(x, lower, upper, color=shade, alpha=0.17, linewidth=0), line


def finish_probability(fit: Fit, ax: Axes, name: str) -> None:
    """The whole of 0 to 1, unless a rare event would then be a flat line."""
    top = ax.dataLim.y1 * 1.15 if 0 < ax.dataLim.y1 < 0.25 else 1.0
    ax.set_ylim(-0.03 * top, 1.03 * top)
    mark_values(fit, ax.xaxis, name)
    if levels_of(fit, name) is not None:
        ax.margins(x=0.25 / max(len(ax.get_xticks()) - 1, 1))


def probability_of(fit: Fit) -> str:
    outcome = fit.outcome
    if outcome.kind == "counts":
        return "Probability of a success"
    event = f" = {outcome.classes[1]}" if len(outcome.classes) == 2 else ""
    return f"P({outcome.name}{event})"


def plot_boundary(fit: Fit, rows: Rows | None, names: Sequence[str], ax: Axes | None) -> Axes:
    drawn = None if rows is None else slices.sample(slices.observed(fit, rows, names), MOST_POINTS)
    held, ax = slices.typical_values(fit, rows), style.axes(ax)
    width = max(len(held), len(fit.estimate.centre), len(fit.classes))
    side = int(np.clip((_MOST_GRID_VALUES / width) ** 0.5, 12, 160))
    axes = [np.linspace(*_span(fit, name, drawn, j), side) for j, name in enumerate(names)]
    mesh = np.meshgrid(*axes)
    varied = {name: _snapped(fit, name, m.ravel()) for name, m in zip(names, mesh, strict=True)}
    scores = slices.log_odds_at(fit, varied, held)[0]
    entries = [] if drawn is None else draw_points(ax, jittered(fit, names, drawn), fit.classes)
    if scores.ndim == 1:
        entries += _two_regions(ax, axes, scores.reshape(side, side), fit.threshold)
    else:
        regions = _class_regions(ax, axes, scores.reshape(side, side, -1))
        entries = entries or list(zip(regions, fit.classes, strict=True))
    ax.grid(False)
    x_limits, y_limits = (a[[0, -1]] + np.ptp(a) * np.array([-0.02, 0.02]) for a in axes)
    ax.set(xlim=x_limits, ylim=y_limits)
    mark_values(fit, ax.xaxis, names[0])
    mark_values(fit, ax.yaxis, names[1])
    style.legend(ax, entries, title=fit.outcome.name)
    sampled = drawn is not None and len(drawn.y) == MOST_POINTS
    remarks = [f"A sample of {MOST_POINTS:,} rows" * sampled, _held_text(fit, names, held)]
    return style.label(ax, names[0], names[1], ". ".join(filter(None, remarks)))


def draw_points(ax: Axes, drawn: Observed, classes: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Each class's rows, with area by weight; a group of trials is in both classes."""
    entries, size = [], float(np.clip(400 / len(drawn.y) ** 0.5, 7, 30))
    for k, name in enumerate(classes):
        share = drawn.y == k if len(classes) > 2 else drawn.y if k else 1 - drawn.y
        weight = drawn.weight * share / drawn.weight.mean()
        look = {"color": style.colour(k), "marker": "o^sDv"[k % 5]}
        x, y = drawn.values[weight > 0].T
        area = size * weight[weight > 0].clip(0.3, 10)
        ax.scatter(x, y, area, alpha=0.6, linewidths=0, zorder=2, **look)  # type: ignore[arg-type]
        entries.append((Line2D([], [], linestyle="", **look), name))  # type: ignore[arg-type]
    return entries


def _two_regions(
    ax: Axes, axes: list[Floats], z: Floats, threshold: float
) -> list[tuple[Any, str]]:
    height = np.ma.masked_invalid(z - special.logit(threshold))
    shades = colors.LinearSegmentedColormap.from_list("", [BLUE, "white", RED])
    levels = [-3, -2, -1, 0, 1, 2, 3]
    ax.contourf(*axes, height, levels, cmap=shades, alpha=0.16, extend="both", zorder=1)
    if not height.min() < 0 < height.max():
        return [(Line2D([], [], linestyle=""), f"p does not cross {threshold:.3g} here")]
    ax.contour(*axes, height, [0], colors=INK, linewidths=2, zorder=3)
    return [(Line2D([], [], color=INK, linewidth=2), f"boundary, p = {threshold:.3g}")]


def _class_regions(ax: Axes, axes: list[Floats], scores: Floats) -> list[Line2D]:
    second = np.partition(scores, -2)[..., -2]
    for k in np.unique(scores.argmax(axis=2)):
        rival = np.where(scores.argmax(axis=2) == k, second, scores.max(axis=2))
        lead = np.ma.masked_invalid(scores[..., k] - rival)
        ax.contourf(*axes, lead, [0, np.inf], colors=[style.colour(k)], alpha=0.13, zorder=1)
        if lead.min() < 0 < lead.max():
            ax.contour(*axes, lead, [0], colors=INK, linewidths=1.2, zorder=3)
    return [Line2D([], [], color=style.colour(k), lw=6) for k in range(scores.shape[2])]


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


def _span(fit: Fit, name: str, drawn: Observed | None, column: int) -> tuple[float, float]:
    if (levels := levels_of(fit, name)) is not None:
        return levels.min() - 0.5, levels.max() + 0.5
    if drawn is None:
        variable = slices.describe(fit, name)
        low, high = variable.low or 0.0, variable.high or 0.0
    else:
        # A few far values among many rows would squeeze all the others together.
        least, low, high, most = np.quantile(drawn.values[:, column], [0, 0.005, 0.995, 1])
        low, high = (least, most) if most - least < 3 * (high - low) or low == high else (low, high)
    return (low, high) if high > low else (low - 0.5, high + 0.5)


def _snapped(fit: Fit, name: str, values: Floats) -> Floats:
    levels = levels_of(fit, name)
    return values if levels is None else levels[np.abs(values[:, None] - levels).argmin(axis=1)]


def jittered(fit: Fit, names: Sequence[str], drawn: Observed) -> Observed:
    reach = [0.3 * (levels_of(fit, name) is not None) for name in names]
    noise = np.random.default_rng(0).uniform(-1, 1, drawn.values.shape)
    return drawn._replace(values=drawn.values + noise * reach)


def mark_values(fit: Fit, axis: Any, name: str) -> None:
    if (levels := levels_of(fit, name)) is not None:
        texts = [style.plain(value_text(fit, name, value), 20) for value in levels]
        crowded = axis.axis_name == "x" and len(texts) * max(map(len, texts)) > 52
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axis.set_ticks(levels, texts, fontsize="x-small" if len(texts) > 20 else None, **slant)
    elif slices.describe(fit, name).type == "date":
        axis.set_major_locator(ticker.MaxNLocator(4, integer=True))
        axis.set_major_formatter(lambda days, _: value_text(fit, name, days))


def value_text(fit: Fit, name: str, value: float) -> str:
    variable = slices.describe(fit, name)
    if variable.levels:
        return variable.levels[np.abs(slices.level_values(fit, name) - value).argmin()]
    return spell(value, "boolean") if variable.type == "boolean" else slices.spelt(variable, value)


def _held_text(fit: Fit, shown: Sequence[str], held: Mapping[str, float]) -> str:
    others = [name for name in held if name not in shown]
    shift = " (no offset)" * bool(getattr(fit.encoding, "has_offset", False))
    if len(others) > 3:
        return f"The other {len(others):,} variables held at typical values{shift}"
    values = ", ".join(f"{name} = {value_text(fit, name, held[name])}" for name in others)
    return (f"At {values}" * bool(others) + shift).strip()
