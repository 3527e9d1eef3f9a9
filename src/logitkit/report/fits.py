"""Charts of a model over its rows: the fitted probability, and the decision boundary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.lines import Line2D

from logitkit.analysis import slices
from logitkit.analysis.response import MOST_POINTS, Plane, Response, levels_of
from logitkit.analysis.slices import Observed
from logitkit.arrays import Floats
from logitkit.families.family import class_shares
from logitkit.fitting.record import Fit
from logitkit.formula.levels import spell
from logitkit.lazy import special
from logitkit.report import style
from logitkit.report.style import BLUE, INK, RED, Entry

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The letters that fit along the bottom of a chart.
_AXIS_WIDTH = 54
#: Probabilities that all lie this near to 0 or to 1 get an axis that stops short of the other end.
_NEAR_AN_END = 0.3


def shows_limits(response: Response) -> bool:
    few = len(response.curves) <= style.MOST_WITH_DETAIL
    return few and bool(np.isfinite(response.curves[:, 1:]).any())


def shows_rates(response: Response) -> bool:
    return response.rates is not None and len(response.curves) <= style.MOST_WITH_DETAIL


def probability_range(response: Response) -> tuple[float, float]:
    """The whole of 0 to 1, unless a rare outcome would then be a flat line."""
    figures = [response.curves]
    if response.rates is not None and shows_rates(response):
        figures.append(response.rates.figures)
    p, lower, upper = np.nan_to_num(np.concatenate(figures, axis=2), nan=-1).swapaxes(0, 1)

    def reach(distances: Floats, limits: Floats) -> float:
        """From the nearer end: past the estimates, and past their limits unless those are huge."""
        most = distances.max(initial=0)
        if not 0 < most < _NEAR_AN_END:
            return 1.0
        return float(np.clip(limits.max(initial=0), 1.15 * most, 2.5 * most))

    return 1 - reach(1 - p[p >= 0], 1 - lower[lower >= 0]), reach(p, upper)


def plot_response(fit: Fit, response: Response, ax: Axes | None) -> Axes:
    name, single = response.name, len(fit.classes) == 2
    sideways = response.discrete and _is_crowded(fit, name)
    height = 1.5 + 0.3 * len(response.grid) if sideways else 0
    ax = style.axes(ax, (style.SIZE[0], max(style.SIZE[1], height)))
    artists = (
        _draw_marks(ax, response, sideways) if response.discrete else _draw_lines(ax, response)
    )
    entries: list[Entry] = list(zip(artists, response.outcomes.labels, strict=True))
    if single:
        limits = f", with {100 * response.level:g}% limits" if shows_limits(response) else ""
        entries = [(artists[0], f"fitted{limits}")] if shows_rates(response) else []
    if shows_rates(response):
        entries.append((_draw_rates(ax, response, sideways), "observed rate"))
    low, high = probability_range(response)
    padded = low - 0.03 * (high - low), high + 0.03 * (high - low)
    mark_values(fit, ax.yaxis if sideways else ax.xaxis, name)
    labels, along = (name, _probability_of(fit)), _extent(response)
    if sideways:  # the first level at the top
        ax.set(xlim=padded, ylim=along[::-1])
        labels = labels[::-1]
    else:
        ax.set(xlim=along, ylim=padded)
    style.legend(ax, entries, title=None if single else fit.outcome.name)
    if response.held is None:
        return style.label(ax, *labels, "Adjusted for the other variables")
    return style.label(ax, *labels, _held_text(fit, [name], response.held))


def _gap(levels: Floats) -> float:
    return float(np.diff(np.sort(levels)).min()) if len(levels) > 1 else 1.0


def _extent(response: Response) -> tuple[float, float]:
    grid = response.grid
    margin = _gap(grid) / 2 if response.discrete else (0.03 * np.ptp(grid) or 0.5)
    return grid.min() - margin, grid.max() + margin


def _shift(response: Response, curve: int) -> float:
    """Each curve's marks stand beside the others', so that no bar hides another."""
    return 0.6 * ((curve + 0.5) / len(response.curves) - 0.5) * _gap(response.grid)


def _draw_lines(ax: Axes, response: Response) -> list[Any]:
    artists: list[Any] = []
    for k, (p, lower, upper) in enumerate(response.curves):
        artists.append(ax.plot(response.grid, p, linewidth=2, **style.line(k))[0])
        if shows_limits(response):
            look: dict[str, Any] = {"color": style.colour(k), "alpha": 0.17, "linewidth": 0}
            artists[-1] = ax.fill_between(response.grid, lower, upper, **look), artists[-1]
    return artists


def _draw_marks(ax: Axes, response: Response, sideways: bool) -> list[Any]:
    artists = []
    for k, figures in enumerate(response.curves):
        shown = figures if shows_limits(response) else figures[:1]
        places = response.grid + _shift(response, k)
        artists.append(_dots(ax, places, shown, sideways, 2, **style.marker(k)))
    return artists


def _draw_rates(ax: Axes, response: Response, sideways: bool) -> Line2D:
    assert response.rates is not None
    x, by_curve = response.rates
    look: dict[str, Any] = {"marker": "o", "markerfacecolor": "white"}
    for k, figures in enumerate(by_curve):
        beside = 0.0
        if response.discrete:
            beside = _shift(response, k) + 0.2 * _gap(response.grid) / len(by_curve)
        if len(by_curve) == 1:
            _dots(ax, x + beside, figures, sideways, 0.7, color=INK, **look)
        else:
            _dots(ax, x + beside, figures[:1], sideways, 0, color=style.colour(k), **look)
    return Line2D([], [], linestyle="", color=INK, markersize=5, **look)


def _dots(
    ax: Axes, places: Floats, figures: Floats, sideways: bool, bar_width: float, **look: Any
) -> Line2D:
    """`figures` is a row of values and, for bars, rows of their lower and upper limits."""
    if len(figures) > 1:
        bars = ax.hlines if sideways else ax.vlines
        bars(places, figures[1], figures[2], color=look["color"], linewidth=bar_width, alpha=0.6)
    x, y = (figures[0], places) if sideways else (places, figures[0])
    return ax.plot(x, y, linestyle="", markersize=5, zorder=4, **look)[0]


def _probability_of(fit: Fit) -> str:
    outcome = fit.outcome
    if outcome.kind == "counts":
        return "Probability of a success"
    event = f" = {outcome.classes[1]}" if len(outcome.classes) == 2 else ""
    return f"P({outcome.name}{event})"


def plot_plane(fit: Fit, plane: Plane, threshold: float, ax: Axes | None) -> Axes:
    ax, points, names = style.axes(ax), plane.points, plane.names
    entries = [] if points is None else _draw_points(ax, _jittered(fit, names, points), fit.classes)
    if plane.log_odds.ndim == 2:
        entries.append(_two_regions(ax, plane, threshold))
    else:
        regions = _class_regions(ax, plane, fit.classes)
        entries = entries if 0 < len(entries) <= style.MOST_SERIES else regions
    ax.grid(False)
    x_limits, y_limits = (a[[0, -1]] + np.ptp(a) * np.array([-0.02, 0.02]) for a in plane.axes)
    ax.set(xlim=x_limits, ylim=y_limits)
    mark_values(fit, ax.xaxis, names[0])
    mark_values(fit, ax.yaxis, names[1])
    style.legend(ax, entries[: style.MOST_SERIES], title=fit.outcome.name)
    remarks = [_held_text(fit, names, plane.held)]
    if points is not None and len(points.y) == MOST_POINTS:
        remarks.insert(0, f"A sample of {MOST_POINTS:,} rows")
    return style.label(ax, names[0], names[1], ". ".join(filter(None, remarks)))


def _draw_points(ax: Axes, points: Observed, classes: Sequence[Any]) -> list[Entry]:
    """Each class's rows, with area by weight; a group of trials is in both classes."""
    size = float(np.clip(400 / len(points.y) ** 0.5, 7, 30))
    shares = class_shares(points.y, len(classes))
    entries = []
    for k, (name, share) in enumerate(zip(classes, shares, strict=True)):
        weight = points.weight * share / points.weight.mean()
        x, y = points.values[weight > 0].T
        area = size * weight[weight > 0].clip(0.3, 10)
        rarer_on_top = 3 - float(share.mean())
        ax.scatter(x, y, area, alpha=0.6, linewidths=0, zorder=rarer_on_top, **style.marker(k))
        entries.append((Line2D([], [], linestyle="", **style.marker(k)), name))
    return entries


def _two_regions(ax: Axes, plane: Plane, threshold: float) -> Entry:
    height = np.ma.masked_invalid(plane.log_odds - special.logit(threshold))
    shades = colors.LinearSegmentedColormap.from_list("", [BLUE, "white", RED])
    levels = [-3, -2, -1, 0, 1, 2, 3]
    ax.contourf(*plane.axes, height, levels, cmap=shades, alpha=0.16, extend="both", zorder=1)
    if not plane.has_boundary(threshold):
        return Line2D([], [], linestyle=""), f"p does not cross {threshold:.3g} here"
    ax.contour(*plane.axes, height, [0], colors=INK, linewidths=2, zorder=3)
    return Line2D([], [], color=INK, linewidth=2), f"boundary, p = {threshold:.3g}"


def _class_regions(ax: Axes, plane: Plane, classes: Sequence[Any]) -> list[Entry]:
    """Each class that is somewhere the most probable."""
    scores, entries = plane.log_odds, []
    winner, second = scores.argmax(axis=2), np.partition(scores, -2)[..., -2]
    for k in np.unique(winner):
        rival = np.where(winner == k, second, scores.max(axis=2))
        lead = np.ma.masked_invalid(scores[..., k] - rival)
        ax.contourf(*plane.axes, lead, [0, np.inf], colors=[style.colour(k)], alpha=0.13, zorder=1)
        if lead.min() < 0 < lead.max():
            ax.contour(*plane.axes, lead, [0], colors=INK, linewidths=1.2, zorder=3)
        entries.append((Line2D([], [], color=style.colour(k), linewidth=6), classes[k]))
    return entries


def _jittered(fit: Fit, names: Sequence[str], points: Observed) -> Observed:
    reach = [0.0 if levels_of(fit, name) is None else 0.3 for name in names]
    noise = np.random.default_rng(0).uniform(-1, 1, points.values.shape)
    return points._replace(values=points.values + noise * reach)


def _level_texts(fit: Fit, name: str) -> list[str]:
    levels = levels_of(fit, name)
    return [] if levels is None else [value_text(fit, name, value) for value in levels]


def _is_crowded(fit: Fit, name: str) -> bool:
    """Whether the names of a variable's levels would run together along the bottom."""
    texts = _level_texts(fit, name)
    return len(texts) * (max(map(style.width_of, texts)) + 1) > _AXIS_WIDTH


def mark_values(fit: Fit, axis: Any, name: str) -> None:
    if (levels := levels_of(fit, name)) is not None:
        look = {}
        if axis.axis_name == "x" and _is_crowded(fit, name):
            look = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axis.set_ticks(levels, style.names(_level_texts(fit, name), 26), **look)
    elif slices.describe(fit, name).type == "date":
        axis.set_major_locator(ticker.MaxNLocator(4, integer=True))
        axis.set_major_formatter(lambda days, _: value_text(fit, name, days))


def value_text(fit: Fit, name: str, value: float) -> str:
    variable = slices.describe(fit, name)
    if variable.levels:
        return variable.levels[np.abs(slices.level_values(fit, name) - value).argmin()]
    return spell(value, "boolean") if variable.type == "boolean" else slices.spelt(variable, value)


def _held_text(fit: Fit, shown: Sequence[str], held: Mapping[str, float]) -> str:
    others, parts = [name for name in slices.predictors(fit) if name not in shown], []
    if len(others) > 3:
        parts.append(f"The other {len(others):,} variables held at typical values")
    elif others:
        values = (f"{name} = {value_text(fit, name, held[name])}" for name in others)
        parts.append(f"At {', '.join(values)}")
    if fit.roles.offset is not None or getattr(fit.encoding, "has_offset", False):
        parts.append("(no offset)")
    if fit.result.random:
        parts.append("(averaged over the groups)")
    return " ".join(parts)
