"""The lesson's charts. Each draws on `ax` and returns its caption, so that the two agree."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import ticker
from matplotlib.lines import Line2D

from logitkit import textbook
from logitkit.arrays import Floats
from logitkit.lazy import special
from logitkit.lesson.facts import Lesson, Rates
from logitkit.lesson.features import Feature, figure
from logitkit.lesson.race import STEPS
from logitkit.report import style
from logitkit.report.style import BLUE, GREY, INK, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RUN_COLOURS = (style.PURPLE, style.ORANGE, style.GREEN, INK)
_MOST_POINTS, _FEWEST_FOR_RATES = 500, 40
_Z = np.linspace(-7, 7, 201)
Entries = list[tuple[Any, str]]


def straight_line(lesson: Lesson, ax: Axes) -> str:
    x = _along(lesson, ax, margin=0.15)
    entries, caption = _rows(lesson, ax)
    entries.append((ax.plot(x, lesson.line.at(x), color=INK, lw=2)[0], "straight line"))
    for low in (-0.4, 1):
        ax.axhspan(low, low + 0.4, color=GREY, alpha=0.13, linewidth=0)
        ax.text(x.mean(), low + 0.2, "not a probability", ha="center", va="center", color=GREY)
    ax.set(ylim=(-0.4, 1.4), yticks=[0, 0.5, 1])
    style.legend(ax, entries)
    return caption


def pulled_line(lesson: Lesson, ax: Axes) -> str:
    assert lesson.pull is not None
    x, entries, marked = _along(lesson, ax, margin=0.15), [], 0
    _rows(lesson, ax)
    looks = ("without", GREY, "--"), ("with", INK, "-")
    which = "the far rows" if lesson.pull.made_up is None else "the far row"
    for line, (word, colour, dashes) in zip(lesson.pull.lines, looks, strict=True):
        entries.append((ax.plot(x, line.at(x), dashes, color=colour, lw=2)[0], f"{word} {which}"))
        if x.min() < (cut := line.reaches(0.5)) < x.max():
            ax.plot([cut, cut], [-0.4, 0.5], ":o", color=colour, markevery=[1])
            marked += 1
    ax.set(ylim=(-0.4, 1.4), yticks=[0, 0.5, 1])
    style.legend(ax, entries)
    if marked == 2:
        return f"Dotted lines mark where each crosses 0.5. The chart stops short of {which}."
    return f"The dotted line marks the cut without {which}. The other cut is off the chart."


def line_and_rates(lesson: Lesson, ax: Axes) -> str:
    X = _along(lesson, ax)
    entries = [_observed(lesson, lesson.rates, ax)]
    if lesson.layout == "groups" and len(lesson.features) == 1:
        line = ax.plot([0, 1], lesson.line.at(X), color=GREY, linewidth=2.2)[0]
    else:
        line = _fitted(lesson, ax, X, lesson.line.at(X), GREY)
    entries.append((line, "straight line"))
    style.legend(ax, entries)
    return "Dots are the shares of events, with 95% intervals." + _scale_probability(ax)


def rates(lesson: Lesson, ax: Axes) -> str:
    X = _along(lesson, ax)
    entries = [_observed(lesson, lesson.rates, ax)]
    entries.append((_fitted(lesson, ax, X, lesson.opening.probability(X)), "logistic model"))
    style.legend(ax, entries)
    return "Upright lines are 95% intervals." + _scale_probability(ax)


def log_odds(lesson: Lesson, ax: Axes) -> str:
    X, found = _along(lesson, ax), lesson.rates
    mixed, entries = found.mixed, []
    if mixed.any():
        places, heights = _places(lesson, found)[mixed], special.logit(found.rate[mixed])
        entries.append((ax.plot(places, heights, "o", color=INK, ms=5, zorder=4)[0], "observed"))
    entries.append((_fitted(lesson, ax, X, lesson.opening.log_odds(X)), "logistic model"))
    low, high = ax.get_ylim()
    if high - low < 1:  # a close-up would make a trend of nothing
        ax.set_ylim((low + high - 1) / 2, (low + high + 1) / 2)
    ax.set_ylabel("Log odds")
    style.legend(ax, entries)
    if mixed.all():
        return "Log odds of 0 are a probability of 0.5."
    kind = "groups" if lesson.layout == "groups" else "ranges"
    return (
        f"No dot is drawn for {np.count_nonzero(~mixed)} of the {len(mixed)} {kind}: with only "
        "events or none, the log odds are infinite."
    )


def sigmoid(ax: Axes) -> str:
    ax.plot(_Z, textbook.sigmoid(_Z), color=BLUE, linewidth=2.2)
    ax.plot(0, 0.5, "o", color=INK)
    ax.annotate("g(0) = 0.5", (0, 0.5), (8, -10), textcoords="offset points")
    style.label(ax, "z", "g(z)")
    return "Any number goes in, and a probability comes out."


def derivative(ax: Axes) -> str:
    ax.plot(_Z, textbook.sigmoid_derivative(_Z), color=BLUE, linewidth=2.2)
    ax.plot(0, 0.25, "o", color=INK)
    ax.annotate("g′(0) = 0.25", (0, 0.25), (12, 0), textcoords="offset points")
    ax.set_ylim(-0.01, 0.28)
    style.label(ax, "z", "g′(z)")
    return "A change in z matters most where the model is least sure."


def row_cost(y: int, ax: Axes) -> str:
    ax.plot(textbook.sigmoid(_Z), textbook.row_cost(_Z, y), color=RED if y else BLUE, linewidth=2.2)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.1, 5))
    style.label(ax, "Predicted probability h", "−log h" if y else "−log(1 − h)")
    return f"The cost falls to 0 as h nears {y}."


def backdrop(lesson: Lesson, ax: Axes) -> str:
    """The data, over which the page's script draws each step's fit."""
    if lesson.layout == "plane":
        entries, caption = _rows(lesson, ax, plane=True)
        style.legend(ax, entries)
        return (
            "Where a run's model reaches 50% on this chart, a solid line marks it. Dashed lines "
            f"mark 25% and 75%. {caption}"
        )
    X = _along(lesson, ax)
    if lesson.layout == "groups":
        style.legend(ax, [_observed(lesson, lesson.rates, ax)])
        caption = "Each coloured bar is one run's probability for that group."
    elif len(lesson.features) == 1:
        style.legend(ax, _evidence(lesson, ax))
        caption = "Each curve is one run's model."
    else:
        names = list(lesson.features[1].levels.values())
        pairs = zip(lesson.rates_by_curve, (INK, GREY), names, strict=True)
        style.legend(ax, [(_observed(lesson, r, ax, shade)[0], name) for r, shade, name in pairs])
        caption = f"Each run has a solid curve for {names[0]} and a dashed one for {names[1]}."
    if lesson.layout == "curves":
        ax.update_datalim([(X[0, 0], p) for curve in _curves(lesson, X) for p in curve])
    caption += _scale_probability(ax)
    low, high = ax.get_ylim()
    return caption if low < 0.5 < high else f"{caption} Every fit starts off the chart, at 0.5."


def surface(lesson: Lesson, ax: Axes) -> str:
    across, up, costs = lesson.race.surface
    levels = costs.min() + np.ptp(costs) * np.linspace(0, 1, 13) ** 2
    ax.contourf(across, up, costs, levels, cmap="Blues", alpha=0.5, extend="both")
    lines = ax.contour(across, up, costs, levels[1:], colors=BLUE, linewidths=0.5, alpha=0.6)
    ax.clabel(lines, levels[2::2], fmt="%.3g", fontsize=7)
    ax.grid(False)
    if lesson.fit.separation and len(lesson.features) == 2:
        caption = "Paler is lower. One slice may have a bottom, though the whole bowl has none."
    elif lesson.fit.separation:
        caption = "Paler is lower. The valley runs downhill off the chart, and never ends."
    else:
        ax.plot(*lesson.race.goal[-2:], "+", color=INK, markersize=12)
        caption = "Paler is lower, and + is the minimum."
    if len(lesson.features) == 1:
        style.label(ax, "θ₀ (intercept)", "θ₁ (slope)")
        return caption
    style.label(ax, "θ₁", "θ₂")
    return f"{caption} This is the slice at θ₀ = {figure(lesson.race.goal[0], 3)}."


def histories(lesson: Lesson, ax: Axes) -> str:
    runs, entries = lesson.race.runs, []
    for run, colour in zip(runs, RUN_COLOURS, strict=True):
        line = ax.plot(run.descent.costs, color=colour, lw=0.7 if run.overshoots else 1.8)[0]
        entries.append((line, f"α = {run.rate:g}"))
    floor, costs = lesson.fit.least_cost, np.array([run.descent.costs for run in runs])
    ax.axhline(floor, color=GREY, linestyle=":")
    start = costs[0, 0]
    top = min(max(np.median(costs, axis=1).max(), start) + 0.3 * (start - floor), 2.0) + 1e-3
    ax.set(xlim=(-2, STEPS + 2), ylim=(floor - 0.06 * (top - floor), top))
    style.legend(ax, entries)
    style.label(ax, "Step", "Cost J(θ)")
    if lesson.fit.separation:
        return "The dotted line is the floor, which no run can reach."
    return "The dotted line is the minimum."


def decision(lesson: Lesson, ax: Axes) -> str:
    if lesson.layout == "plane":
        return _boundary(lesson, ax)
    X, threshold = _along(lesson, ax), lesson.decision.threshold
    if lesson.layout == "groups":
        entries = [_observed(lesson, lesson.rates, ax)]
        entries.append((_fitted(lesson, ax, X, lesson.fit.probability(X)), "model"))
        caption = "The event is predicted for a group whose bar is above the dotted line."
    elif len(lesson.features) == 2:
        names, entries = lesson.features[1].levels.values(), []
        groups = zip(names, _curves(lesson, X), lesson.rates_by_curve, strict=True)
        for colour, (name, curve, seen) in zip((style.GREEN, style.PURPLE), groups, strict=True):
            _observed(lesson, seen, ax, colour)
            entries.append((_fitted(lesson, ax, X, curve, colour), name))
        caption = "The event is predicted where a group's curve is above the dotted line."
    else:
        entries = _evidence(lesson, ax)
        entries.append((_fitted(lesson, ax, X, lesson.fit.probability(X)), "model"))
        caption = _shade_sides(lesson, ax, X)
    entries.append((ax.axhline(threshold, color=GREY, ls=":"), f"threshold {figure(threshold, 9)}"))
    ax.update_datalim([(0, threshold)], updatex=False)
    style.legend(ax, entries)
    return caption + _scale_probability(ax)


def _shade_sides(lesson: Lesson, ax: Axes, X: Floats) -> str:
    left, cut, right = X[0, 0], lesson.fit.cut(lesson.decision.threshold), X[-1, 0]
    if not left < cut < right:
        return "The curve does not cross the threshold on this chart."
    below, above = (BLUE, RED) if lesson.fit.best[1] > 0 else (RED, BLUE)
    ax.axvspan(left, cut, color=below, alpha=0.08, linewidth=0)
    ax.axvspan(cut, right, color=above, alpha=0.08, linewidth=0)
    ax.axvline(cut, color=INK, linewidth=1.5)
    return "The event is predicted on the orange side of the black line."


def _boundary(lesson: Lesson, ax: Axes) -> str:
    entries, caption = _rows(lesson, ax, plane=True)
    style.legend(ax, entries)
    mesh = np.meshgrid(ax.get_xlim(), ax.get_ylim())  # the corners are enough for a plane
    z = lesson.fit.log_odds(np.stack(mesh, axis=-1)) - special.logit(lesson.decision.threshold)
    if not z.min() < 0 < z.max():
        return f"The model does not cross the threshold on this chart. {caption}"
    ax.contourf(*mesh, z, [z.min(), 0, z.max()], colors=[BLUE, RED], alpha=0.08, zorder=1)
    ax.contour(*mesh, z, [0], colors=INK, linewidths=2, zorder=3)
    return f"The event is predicted on the orange side of the black line. {caption}"


def _along(lesson: Lesson, ax: Axes, margin: float = 0.04) -> Floats:
    """Put the groups or the first feature on the x axis, and return the values to draw at."""
    ax.set_ylabel(style.plain(f"P({lesson.event})", 38))
    if lesson.layout == "groups":
        X, features = lesson.rates.X, lesson.features
        texts = [
            "\n".join(
                style.plain(f.levels[v], 52 // len(X)) for f, v in zip(features, row, strict=True)
            )
            for row in X
        ]
        ax.set_xticks(range(len(X)), texts)
        ax.set(
            xlim=(-0.5, len(X) - 0.5),
            xlabel=" and ".join(style.plain(f.name, 24) for f in features),
        )
        return X
    low, high = _mark(ax.xaxis, lesson.features[0], margin)
    ax.set_xlim(low, high)
    return np.linspace(low, high, 401)[:, None]


def _mark(axis: Any, feature: Feature, margin: float) -> tuple[float, float]:
    """Give an axis the feature's name and as many ticks as fit, and return its limits."""
    low, high = feature.low - margin * feature.span, feature.high + margin * feature.span
    for most in range(7, 1, -1):
        locator = ticker.MaxNLocator(most, steps=[1, 2, 5, 10], integer=feature.span >= 2)
        ticks = [tick for tick in locator.tick_values(low, high) if low <= tick <= high]
        texts = [feature.spelt(tick) for tick in ticks]
        if len(texts) * (max(map(len, texts)) + 2) <= 52:
            break
    axis.set_ticks(ticks, texts)
    axis.set_label_text(style.plain(feature.name, 52 if axis.axis_name == "x" else 36))
    return low, high


def _places(lesson: Lesson, found: Rates) -> Floats:
    return np.arange(float(len(found.X))) if lesson.layout == "groups" else found.X[:, 0]


def _curves(lesson: Lesson, X: Floats) -> list[Floats]:
    rows = (np.column_stack([X, np.tile(held, (len(X), 1))]) for held in lesson.held)
    return list(map(lesson.fit.probability, rows))


def _observed(lesson: Lesson, found: Rates, ax: Axes, colour: str = INK) -> tuple[Any, str]:
    places, rows = _places(lesson, found), found.rows.astype(float)
    return style.rates_with_intervals(ax, places, found.rate, rows, colour), "observed rate"


def _evidence(lesson: Lesson, ax: Axes) -> Entries:
    """What one curve is judged against: the rates or, if those would say little, the rows."""
    if lesson.fit.separation or len(lesson.y) < _FEWEST_FOR_RATES:
        return _rows(lesson, ax)[0]
    return [_observed(lesson, lesson.rates, ax)]


def _fitted(lesson: Lesson, ax: Axes, X: Floats, heights: Floats, colour: str = BLUE) -> Any:
    if lesson.layout != "groups":
        return ax.plot(X, heights, color=colour, linewidth=2.2)[0]
    places = np.arange(len(X))
    return ax.hlines(heights, places - 0.3, places + 0.3, color=colour, linewidth=2.2)


def _rows(lesson: Lesson, ax: Axes, plane: bool = False) -> tuple[Entries, str]:
    """Rows as marks: over both features, or at heights of 0 and 1 over the first."""
    random, entries = np.random.default_rng(0), []
    far = lesson.far.any(axis=1) if plane else lesson.far[:, 0]
    if plane:
        heights, caption = lesson.X[:, 1], "Each mark is a row."
        ax.set_xlim(_mark(ax.xaxis, lesson.features[0], 0.04))
        ax.set_ylim(_mark(ax.yaxis, lesson.features[1], 0.04))
    else:
        heights = lesson.y + random.uniform(-0.025, 0.025, len(lesson.y))
        caption = "Each mark is a row, shaken a little so that equal rows show."
    size, drawn = float(np.clip(400 / len(lesson.y) ** 0.5, 8, 36)), 0
    for k, (colour, marker) in enumerate([(BLUE, "o"), (RED, "^")]):
        rows = random.permutation(np.flatnonzero((lesson.y == k) & ~far))[:_MOST_POINTS]
        ax.scatter(lesson.X[rows, 0], heights[rows], size, colour, marker=marker, alpha=0.6, lw=0)
        entries.append((Line2D([], [], color=colour, marker=marker, ls=""), lesson.classes[k]))
        drawn += len(rows)
    if drawn < np.count_nonzero(~far):
        caption += f" At most {_MOST_POINTS} of each outcome are drawn."
    return entries, caption


def _scale_probability(ax: Axes) -> str:
    """The whole of 0 to 1, unless all that is drawn would then be a flat line at one end."""
    least, most = float(ax.dataLim.y0), float(ax.dataLim.y1)
    low = 1 - 1.1 * (1 - least) if least > 0.6 else 0.0
    high = 1.1 * most if most < 0.4 else 1.0
    pad = 0.04 * (high - low)
    ax.set_ylim(min(low, least) - pad, max(high, most) + pad)
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    return "" if high - low == 1 else " The axis shows only part of 0 to 1."
