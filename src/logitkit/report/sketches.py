"""The lesson's charts. Each draws on `ax`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit import textbook
from logitkit.arrays import Floats
from logitkit.data.source import MemorySource
from logitkit.model import slices
from logitkit.model.rows import Rows
from logitkit.model.slices import Observed
from logitkit.report import fits, style
from logitkit.report.lesson import STEPS, Lesson
from logitkit.report.style import BLUE, GREY, INK, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from logitkit.model.model import Model

_Z = np.linspace(-7, 7, 201)


def over_feature(
    model: Model, name: str, draw: Callable[[Axes], None], x: str, y: str
) -> Callable[..., None]:
    """`draw`, with the feature's own ticks and with labels."""

    def dressed(ax: Axes) -> None:
        draw(ax)
        fits.mark_values(model, ax.xaxis, name)
        style.label(ax, x, y)

    return dressed


def _rows(lesson: Lesson) -> Observed:
    return Observed(lesson.X, lesson.y, np.ones(len(lesson.y)))


def _span(lesson: Lesson, margin: float, *places: float) -> Floats:
    """The first feature's range, widened to take in any `places` that are near it."""
    x = lesson.X[:, 0]
    near = [place for place in places if abs(place - x.mean()) < 1.4 * np.ptp(x)]
    low, high = min([x.min(), *near]), max([x.max(), *near])
    return np.linspace(low - margin * (high - low), high + margin * (high - low), 201)


def _outcomes(lesson: Lesson, classes: Sequence[Any], ax: Axes) -> list[tuple[Any, Any]]:
    """The rows at 0 and 1, shaken a little so that equal ones show."""
    rows = slices.sample(MemorySource([_rows(lesson)]), fits.MOST_POINTS // 2)
    heights = rows.y + np.random.default_rng(0).uniform(-0.025, 0.025, len(rows.y))
    return fits.draw_points(ax, rows._replace(values=np.c_[rows.values[:, 0], heights]), classes)


def straight_line(lesson: Lesson, classes: Sequence[Any], ax: Axes) -> None:
    x = _span(lesson, 0.2, lesson.line.reaches(0), lesson.line.reaches(1))
    for low, high in (-0.4, 0), (1, 1.4):
        ax.axhspan(low, high, color=GREY, alpha=0.13, linewidth=0)
        ax.text(
            0.5,
            (low + high) / 2,
            "not a probability",
            transform=ax.get_yaxis_transform(),
            ha="center",
            va="center",
            color=GREY,
        )
    entries = _outcomes(lesson, classes, ax)
    entries.append((ax.plot(x, lesson.line.at(x), color=INK, linewidth=2)[0], "straight line"))
    ax.set(xlim=x[[0, -1]], ylim=(-0.4, 1.4), yticks=[0, 0.5, 1])
    style.legend(ax, entries, "center left")


def far_point(lesson: Lesson, classes: Sequence[Any], ax: Axes) -> None:
    far = lesson.far_point
    x = _span(lesson, 0.2, far.line.reaches(0.5))
    _outcomes(lesson, classes, ax)
    entries = []
    for line, text, look in (
        (lesson.line, "before", {"color": GREY, "ls": "--"}),
        (far.line, "after", {"color": INK, "ls": "-"}),
    ):
        entries.append((ax.plot(x, line.at(x), linewidth=2, **look)[0], text))  # type: ignore[arg-type]
        ax.plot(
            [line.reaches(0.5)] * 2,
            [-0.4, 0.5],
            color=look["color"],
            linestyle=":",
            marker="o",
            markevery=[1],
        )
    right = far.x > x[100]
    ax.text(
        0.99 if right else 0.01, 1.2, "one more event →" if right else "← one more event",
        transform=ax.get_yaxis_transform(), ha="right" if right else "left", color=RED,
        bbox={"color": "white", "alpha": 0.8, "pad": 1},
    )  # fmt: skip
    ax.set(xlim=x[[0, -1]], ylim=(-0.4, 1.4), yticks=[0, 0.5, 1])
    style.legend(ax, entries, "center left")


def _by_range(lesson: Lesson) -> tuple[Floats, Floats, Floats]:
    rows = _rows(lesson)
    edges = slices.range_edges(rows.values[:, 0], rows.weight)
    x, size, shares = slices.rates_by_range(MemorySource([rows]), edges, 2)
    return x, size, shares[1]


def rates(lesson: Lesson, ax: Axes) -> None:
    (x, size, rate), (start, end) = _by_range(lesson), lesson.first_alone(np.array([0.0, 1.0]))
    tails = [(z - start) / (end - start) for z in (-2.7, 2.7) if end != start]
    wide, grid = _span(lesson, 0.03, *tails), _span(lesson, 0)
    ax.plot(wide, textbook.sigmoid(lesson.first_alone(wide)), ":", color=BLUE)
    curve = ax.plot(grid, textbook.sigmoid(lesson.first_alone(grid)), color=BLUE, linewidth=2.2)[0]
    dots = style.rates_with_intervals(ax, x, rate, size)
    ax.set_ylim(-0.03, 1.03)
    style.legend(ax, [(dots, "observed rate"), (curve, "S-curve")])


def log_odds(lesson: Lesson, ax: Axes) -> None:
    x, _, rate = _by_range(lesson)
    mixed, ends = (rate > 0) & (rate < 1), np.array([x.min(), x.max()])
    line = ax.plot(ends, lesson.first_alone(ends), color=BLUE, linewidth=2.2)[0]
    dots = ax.plot(x[mixed], np.log(rate[mixed] / (1 - rate[mixed])), "o", color=INK, markersize=5)[
        0
    ]
    style.legend(ax, [(dots, "observed log odds"), (line, "the S-curve, now straight")])


def sigmoid(ax: Axes) -> None:
    ax.plot(_Z, textbook.sigmoid(_Z), color=BLUE, linewidth=2.2)
    ax.plot(0, 0.5, "o", color=INK)
    ax.annotate("g(0) = 0.5", (0, 0.5), (8, -10), textcoords="offset points")
    style.label(ax, "z", "g(z)")


def derivative(ax: Axes) -> None:
    ax.plot(_Z, textbook.sigmoid_derivative(_Z), color=BLUE, linewidth=2.2)
    ax.plot(0, 0.25, "o", color=INK)
    ax.annotate("g′(0) = 0.25", (0, 0.25), (12, 0), textcoords="offset points")
    ax.set_ylim(-0.01, 0.28)
    style.label(ax, "z", "g′(z)")


def row_cost(y: int, ax: Axes) -> None:
    ax.plot(textbook.sigmoid(_Z), textbook.row_cost(_Z, y), color=RED if y else BLUE, linewidth=2.2)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.1, 5))
    style.label(ax, "Predicted probability h", "−log h" if y else "−log(1 − h)")


def surface(lesson: Lesson, ax: Axes) -> None:
    across, up, costs = lesson.surface
    levels = costs.min() + np.ptp(costs) * np.linspace(0, 1, 13) ** 2
    ax.contourf(across, up, costs, levels, cmap="Blues", alpha=0.5, extend="both")
    lines = ax.contour(across, up, costs, levels[1:], colors=BLUE, linewidths=0.5, alpha=0.6)
    ax.clabel(lines, levels[2::2], fmt="%.3g", fontsize=7)
    ax.plot(*lesson.best[-2:], "+", color=INK, markersize=12)
    ax.grid(False)
    names = ("θ₀ (intercept)", "θ₁ (slope)") if len(lesson.best) == 2 else ("θ₁", "θ₂")
    style.label(ax, *names)


def backdrop(model: Model, lesson: Lesson, names: Sequence[str], ax: Axes) -> None:
    """The rows, over which the page's script draws each step's fit."""
    if len(names) == 2:
        rows = slices.sample(MemorySource([_rows(lesson)]), fits.MOST_POINTS // 2)
        entries = fits.draw_points(ax, fits.jittered(model, names, rows), model.classes)
        fits.mark_values(model, ax.yaxis, names[1])
        style.legend(ax, entries)
    else:
        _outcomes(lesson, model.classes, ax)
        x, size, rate = _by_range(lesson)
        style.rates_with_intervals(ax, x, rate, size)
    fits.mark_values(model, ax.xaxis, names[0])
    style.label(ax, names[0], names[1] if len(names) == 2 else fits.probability_of(model))


def histories(lesson: Lesson, colours: Sequence[str], ax: Axes) -> None:
    entries = [
        (
            ax.plot(
                descent.costs, color=colour, linewidth=1.8 if descent.first_rise is None else 0.7
            )[0],
            f"α = {rate:g}",
        )
        for (rate, descent), colour in zip(lesson.descents.items(), colours, strict=True)
    ]
    costs = np.array([descent.costs for descent in lesson.descents.values()])
    low, start = costs.min(), costs[0, 0]
    top = min(max(np.median(costs, axis=1).max(), start) + 0.3 * (start - low), 2.0)
    ax.set(xlim=(-2, STEPS + 2), ylim=(low - 0.06 * (top - low) - 1e-4, top + 1e-4))
    style.legend(
        ax,
        entries,
        "lower center",
        ncols=4,
        bbox_to_anchor=(0.5, 1),
        columnspacing=1,
        handlelength=1.2,
    )
    style.label(ax, "Step", "Cost J(θ)")


def decision(model: Model, rows: Rows, name: str, ax: Axes) -> None:
    fits.plot_curve(model, rows, name, ax)
    (left, right), found = ax.get_xlim(), model.boundary()
    ax.axhline(0.5, color=GREY, linestyle=":")
    if found.cut is not None and left < found.cut < right:
        sides = (BLUE, RED) if found.weights[name] > 0 else (RED, BLUE)
        for low, high, shade in zip((left, found.cut), (found.cut, right), sides, strict=True):
            ax.axvspan(low, high, color=shade, alpha=0.06, linewidth=0)
        ax.axvline(found.cut, color=INK, linewidth=1.5)
        ax.set_xlim(left, right)
