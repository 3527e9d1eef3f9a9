"""The forest plot: names on the left, ratios on a log scale, and their figures on the right."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.transforms import ScaledTranslation

from logitkit.analysis.ratios import Ratio
from logitkit.arrays import Floats
from logitkit.report import style
from logitkit.report.fonts import fallbacks_for, families_for
from logitkit.report.odds_ratios import Naming, OddsRatios, strengths, worth_drawing
from logitkit.report.quoting import check_digits, ratio_text
from logitkit.report.style import BLUE, GREY, INK
from logitkit.words import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

#: A plot of more ratios shows the strongest, as their names could not be read.
MOST_RATIOS = 120
#: Names are wrapped at this many Latin letters, and cut in the middle past this many lines.
_NAME_WIDTH, _NAME_LINES = 36, 4
#: Sizes of type in points: the usual one, that for many rows, and the least that can be read.
_LARGE, _SMALL, _LEAST = 9.0, 8.0, 6.0
_MANY_ROWS = 30
#: In sizes of type: a line's height, the gap between two rows, and a letter's width.
_LINE, _GAP, _LETTER = 1.2, 0.6, 0.58
#: In inches: the width of the axes, and the height of what is above and below them.
_AXES_WIDTH, _MARGINS = 2.5, 0.95
#: On the log scale: an interval that sets no limit to the axis, how far any may stretch it past
#: the estimates, and the farthest that it goes.
_HUGE_INTERVAL, _MOST_STRETCH, _FARTHEST = 15.0, 5.0, 28.0


class Row(NamedTuple):
    #: What it is listed under, from the outermost.
    headings: tuple[str, ...]
    name: str
    ratio: Ratio
    #: The level that the rows under its headings are compared with, which gets a row too.
    reference: str = ""
    #: Which rows to keep when not all fit.
    strength: float = 0.0


class _Line(NamedTuple):
    """A row as it is drawn. A heading has no ratio."""

    name: str
    depth: int
    figures: str = ""
    ratio: Ratio | None = None


_REFERENCE = Ratio(0.0, math.nan, math.nan, math.nan)


@dataclass
class Forest:
    rows: Sequence[Row]
    level: float
    #: What to say of the ratios that diverge.
    separation_note: str
    notes: list[str] = field(default_factory=list)
    digits: int | None = None
    #: How many weaker ratios there are that are not among the rows.
    others: int = 0

    caption = "Right of 1, the odds go up; left of 1, down. A number's is per unit unless marked."

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def size(self) -> tuple[float, float]:
        """In inches, with room for every name."""
        lines = self._lines(MOST_RATIOS)
        points = _LARGE if len(lines) <= _MANY_ROWS else _SMALL
        letters = max(_width(line.name) + 2 * line.depth for line in lines)
        letters += max(map(len, [self._heading, *(line.figures for line in lines)])) + 6
        width = _AXES_WIDTH + letters * _LETTER * points / 72
        notes = _LINE * len(self._footnote(lines, width).splitlines())
        return width, _MARGINS + (_heights(lines).sum() + notes) * points / 72

    @property
    def _heading(self) -> str:
        has_intervals = any(not math.isnan(row.ratio.lower) for row in self.rows)
        return f"OR ({100 * self.level:g}% CI)" if has_intervals else "OR"

    def draw(self, ax: Axes | None = None) -> Axes:
        ax = style.axes(ax, self.size)
        room = 72 * max(ax.bbox.height, _laid_out_height(ax)) / ax.figure.dpi
        counts = range(2, min(len(self), MOST_RATIOS) + 1)
        fitting = bisect_right(counts, room / _LEAST, key=lambda n: _heights(self._lines(n)).sum())
        lines = self._lines(1 + fitting)
        heights = _heights(lines)
        places = heights.cumsum() - heights / 2
        points = min(_LARGE if len(lines) <= _MANY_ROWS else _SMALL, room / heights.sum())
        _draw_ratios(ax, lines, places, points)
        ax.set_ylim(heights.sum() + _GAP / 2, -_GAP / 2)
        self._write(ax, lines, places, points)
        return ax

    @cached_property
    def _by_strength(self) -> list[int]:
        return sorted(range(len(self)), key=lambda place: -self.rows[place].strength)

    def _lines(self, most: int) -> list[_Line]:
        """The strongest rows in their own order, with their headings and references."""
        lines: list[_Line] = []
        above: tuple[str, ...] = ()
        for row in (self.rows[place] for place in sorted(self._by_strength[:most])):
            depth = len(row.headings)
            new = [k for k in range(depth) if row.headings[: k + 1] != above[: k + 1]]
            lines += [_Line(row.headings[k], k) for k in new]
            if new and row.reference:
                lines.append(_Line(row.reference, depth, "Reference", _REFERENCE))
            figures = ratio_text(row.ratio, self.digits) or "Not estimable"
            marked = f"{figures} *" if row.ratio.diverges else figures
            lines.append(_Line(row.name, depth, marked, row.ratio))
            above = row.headings
        names = style.names((line.name for line in lines), _NAME_WIDTH, _NAME_LINES)
        return [line._replace(name=name) for line, name in zip(lines, names, strict=True)]

    def _footnote(self, lines: Sequence[_Line], inches: float) -> str:
        ratios = [line.ratio for line in lines if line.ratio and line.ratio is not _REFERENCE]
        notes = list(self.notes)
        if len(ratios) < (total := len(self) + self.others):
            notes.insert(0, f"The strongest {len(ratios)} of {total:,} ratios are shown.")
        if any(ratio.diverges for ratio in ratios):
            notes.append(f"* {self.separation_note}")
        letters = int(0.85 * inches * 72 / (_LETTER * _SMALL))
        return "\n".join(style.names(notes, letters, _NAME_LINES))

    def _write(self, ax: Axes, lines: Sequence[_Line], places: Floats, points: float) -> None:
        """Names and figures are the labels of ticks, for which every layout makes room."""
        figure = ax.get_figure(root=True)
        assert figure is not None
        font = families_for("".join([*self.notes, *(line.name for line in lines)]))
        ax.set_yticks(places, [line.name for line in lines], fontsize=points, family=font)
        # They are set flush left, and so must be moved out by the width of the widest.
        indents = [1.2 * points * line.depth for line in lines]
        widest = 0.0
        for name, line, indent in zip(ax.get_yticklabels(), lines, indents, strict=True):
            name.set(ha="left", va="center")
            if line.ratio is None and not fallbacks_for(line.name):  # which may have no bold
                name.set(weight="bold", family=families_for(""))
            widest = max(widest, indent + 72 * name.get_window_extent().width / figure.dpi)
        ax.tick_params(axis="y", length=0, pad=widest + points)
        for name, indent in zip(ax.get_yticklabels(), indents, strict=True):
            shift = ScaledTranslation(indent / 72, 0, figure.dpi_scale_trans)
            name.set_transform(name.get_transform() + shift)

        right = ax.secondary_yaxis("right")
        right.set_ticks(places, [line.figures for line in lines], fontsize=points, va="center")
        right.tick_params(length=0, pad=points)
        right.spines["right"].set_visible(False)
        ax.annotate(
            self._heading, (1, 1), (points, 2), "axes fraction", "offset points",
            fontsize=points, weight="bold", va="bottom",
        )  # fmt: skip
        ax.set_xlabel("Odds ratio (log scale)", fontsize=points)
        if note := self._footnote(lines, self.size[0]):
            ax.annotate(
                note, (0, 0), (-widest - points, -4), (ax.transAxes, ax.xaxis.label),
                "offset points", fontsize=min(points, _SMALL), family=font, va="top",
            )  # fmt: skip


def _width(name: str) -> int:
    return max(map(style.width_of, name.split("\n")))


def _heights(lines: Sequence[_Line]) -> Floats:
    """In sizes of type."""
    return np.array([_GAP + _LINE * (1 + line.name.count("\n")) for line in lines])


def _laid_out_height(ax: Axes) -> float:
    """In pixels. Axes that have a figure to themselves will be given all but its margins."""
    figure = ax.get_figure(root=True)
    if figure is None or figure.get_layout_engine() is None or len(figure.axes) > 1:
        return 0.0
    return float(figure.bbox.height - _MARGINS * figure.dpi)


def _draw_ratios(ax: Axes, lines: Sequence[_Line], places: Floats, points: float) -> None:
    """A ratio that diverges has a hollow mark, and an arrow shows what runs off the side."""
    limits = np.array([line.ratio[:3] if line.ratio else [np.nan] * 3 for line in lines])
    left, right = ratio_range(limits)
    ratio, lower, upper = np.exp(limits.clip(left, right)).T
    ax.axvline(1, color=GREY, linewidth=1)
    ax.hlines(places, lower, upper, color=BLUE, linewidth=1.3)
    inside = (limits[:, 0] > left) & (limits[:, 0] < right)
    reference = np.array([line.ratio is _REFERENCE for line in lines])
    diverges = np.array([line.ratio is not None and line.ratio.diverges for line in lines])
    for shown, marker, edge, face in (
        (inside & ~reference & ~diverges, "s", BLUE, BLUE),
        (inside & diverges, "s", BLUE, "white"),
        (reference, "o", INK, "white"),
    ):
        size = points * (0.55 if marker == "s" else 0.45)
        ax.plot(ratio[shown], places[shown], marker, color=edge, mfc=face, markersize=size)
    for end, beyond, arrow in (left, limits <= left, "<"), (right, limits >= right, ">"):
        if len(rows := places[beyond.any(axis=1)]):
            ends = np.full(len(rows), np.exp(end))
            ax.plot(ends, rows, arrow, color=BLUE, markersize=0.55 * points, clip_on=False)
    ax.set(xscale="log", xlim=np.exp([left, right]))
    mark_ratios(ax.xaxis, left, right)
    ax.tick_params(axis="x", labelsize=points, labeltop=len(lines) > 40)
    ax.grid(False, axis="y")
    ax.spines["left"].set_visible(False)


def ratio_range(limits: Floats) -> tuple[float, float]:
    """From rows of log ratio, lower and upper limit: an axis that holds 1, but no huge interval."""
    with np.errstate(invalid="ignore"):
        modest = ~(limits[:, 2] - limits[:, 1] > _HUGE_INTERVAL)
    if limits[modest & np.isfinite(limits[:, 0]), 0].any():
        limits = limits[modest]
    finite, estimates = limits[np.isfinite(limits)], limits[np.isfinite(limits[:, 0]), 0]
    left = max(finite.min(initial=0), estimates.min(initial=0) - _MOST_STRETCH, -_FARTHEST)
    right = min(finite.max(initial=0), estimates.max(initial=0) + _MOST_STRETCH, _FARTHEST)
    margin = 0.06 * (right - left) or 1.0
    return left - margin, right + margin


def mark_ratios(axis: Axis, left: float, right: float) -> None:
    """A few round ticks between two log ratios, one of which is always at 1."""
    low, high, decades = math.exp(left), math.exp(right), (right - left) / math.log(10)
    if decades < 0.7:
        even = np.asarray(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
        gap = even[1] - even[0]
        ticks = 1 + gap * np.arange(-7, 8)
    elif decades < 3:
        ticks = np.outer(10.0 ** np.arange(-3, 3), [1, 2, 5] if decades < 2 else [1, 3]).ravel()
    else:
        ticks = 10.0 ** (math.ceil(decades / 5) * np.arange(-6, 7))
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    axis.set_ticks(ticks, [f"{t:.10g}" if decades < 0.7 else f"{t:g}" for t in ticks])
    axis.set_minor_locator(ticker.NullLocator())


def forest_of(ratios: OddsRatios, digits: int | None = None) -> Forest:
    """A model's strongest ratios, in the formula's order. It may have no rows."""
    check_digits(digits)
    table, notes = worth_drawing(ratios.table), list(ratios.notes)
    if zeros := len(ratios.table) - len(table):
        notes.append(f"Left out: {zeros:,} of {len(ratios.table):,}, which the penalty sets to 1.")
    if ratios.left_out:
        notes.append(f"No one ratio describes {listed(ratios.left_out, 6)}.")
    strength = np.where(np.isinf(table["coef"]), np.inf, strengths(table, ratios.changes))
    kept = np.sort(np.argsort(-strength, kind="stable")[:MOST_RATIOS])
    outcomes = list(ratios.table.index.unique(0)) if table.index.nlevels > 1 else [None]
    order = {row: place for place, row in enumerate(ratios.names)}
    # In an interaction, a level's rows for all the subgroups go where its first one is.
    firsts: dict[Naming, int] = {}
    placed = []
    for (key, value, lower, upper, p, diverges), own_strength in zip(
        table.iloc[kept].itertuples(), strength[kept], strict=True
    ):
        outcome, row = key if isinstance(key, tuple) else (None, key)
        naming = ratios.names[row]
        ratio = Ratio(value, lower, upper, p, diverges=diverges).times(naming.step)
        headings = () if outcome is None else (f"{outcome} vs {ratios.baseline}",)
        first = firsts.setdefault(naming._replace(subgroup=""), order[row])
        drawn = _named_row(headings, naming, ratio)._replace(strength=own_strength)
        placed.append(((outcomes.index(outcome), first), drawn))
    rows = [row for _, row in sorted(placed, key=lambda pair: pair[0])]
    return Forest(rows, ratios.level, ratios.separation_note, notes, digits, len(table) - len(kept))


def _named_row(headings: tuple[str, ...], naming: Naming, ratio: Ratio) -> Row:
    if naming.subgroup:
        return Row((*headings, naming._replace(subgroup="").in_full()), naming.subgroup, ratio)
    if naming.level:
        return Row((*headings, naming.title), naming.level, ratio, naming.reference)
    return Row(headings, naming.title, ratio)
