"""What all charts share: colours, axes, legends, and users' text of any script and length."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.text import Text
from matplotlib.ticker import AutoLocator, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from logitkit.analysis.observed import wilson_limits
from logitkit.arrays import Floats
from logitkit.report.fonts import families_for
from logitkit.words import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = (
    "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9",
)  # fmt: skip
INK, GREY, FAINT = "#1f2933", "#7b8794", "#e4e7eb"
_COLOURS = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, "#6a3d9a", "#8c564b", "#99a000", INK)
#: Each colour serves a solid line and a dashed one. More could not be told apart.
MOST_SERIES = 2 * len(_COLOURS)
#: More curves are drawn bare, since their bands and bars would hide them.
MOST_WITH_DETAIL = 5
SIZE = (6.0, 4.0)
#: Text is measured in Latin letters. This many of a legend's fit across a chart.
_LEGEND_WIDTH = 60
#: In the same measure, what a legend's key and the gap after its text take.
_KEY_WIDTH = 5
_POINTS_AN_INCH = 72

Entry = tuple[Any, Any]


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def line(index: int) -> dict[str, Any]:
    return {"color": colour(index), "linestyle": "-" if index < len(_COLOURS) else (0, (3, 1.2))}


def marker(index: int) -> dict[str, Any]:
    return {"color": colour(index), "marker": "os^Dv"[(index + index // len(_COLOURS)) % 5]}


def width_of(text: str) -> int:
    """In Latin letters. East Asian ones are twice as wide."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _start(text: str, width: int) -> str:
    """As much of the text as fits."""
    text = text[:width]
    while width_of(text) > width:
        text = text[:-1]
    return text


def _cut(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    return f"{_start(text, width // 2)}…{_start(text[::-1], (width - 1) // 2)[::-1]}"


def _wrapped(text: str, width: int) -> str:
    """Broken after a space or a sign where there is one. textwrap takes all letters as narrow."""
    lines = []
    while width_of(text) > width:
        fitting = _start(text, width)
        breaks = [found.end() for found in re.finditer(r"[ _:/-]|.(?=\[)", fitting)]
        end = breaks[-1] if breaks and breaks[-1] > len(fitting) / 2 else len(fitting)
        lines.append(text[:end].rstrip())
        text = text[end:].lstrip()
    return "\n".join([*lines, text])


def plain(text: Any, width: int = 48) -> str:
    """A user's text, cut in the middle if long, and safe from matplotlib's mathtext."""
    return _cut(printable(text), width).replace("$", r"\$")


def _what_differs(texts: list[str], context: int) -> list[str]:
    """Without the start and the end that all share, but for a little of each."""
    for _ in range(2):  # from the start and then, reversed, from the end
        shared = os.path.commonprefix(texts)  # noqa: RUF071, these are not paths
        dropped = len(shared) - len(_start(shared[::-1], context))
        texts = [(f"…{text[dropped:]}" if dropped > 3 else text)[::-1] for text in texts]
    return texts


def names(texts: Iterable[Any], width: int = 34, lines: int = 2) -> list[str]:
    """Users' texts on about so many `lines`, or on more where cutting would make two alike."""
    whole = list(map(printable, texts))
    if len(set(whole)) > 1 and max(map(width_of, whole)) > width:
        whole = _what_differs(whole, width // 3)
    room = width * lines
    while len({_cut(text, room) for text in whole}) < len(set(whole)):
        room += width
    return [_wrapped(_cut(text, room), width).replace("$", r"\$") for text in whole]


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The caller's axes, or new ones that `pyplot.show` and notebooks will display."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY)
    if isinstance(ax.xaxis.get_major_locator(), AutoLocator):  # which lets long numbers collide
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.set_axisbelow(True)
    ax.grid(color=FAINT, linewidth=0.6)
    return ax


def label(ax: Axes, x: str, y: str, title: str = "") -> Axes:
    """It also finds fonts for the names of the ticks, so set those first."""
    texts = [ax.set_xlabel(plain(x, 52)), ax.set_ylabel(names([y], 36)[0])]
    if title:
        texts.append(ax.set_title(names([title], 54)[0], loc="left", fontsize="medium"))
    _find_fonts(texts + [tick.label1 for axis in (ax.xaxis, ax.yaxis) for tick in axis.majorTicks])
    return ax


def _find_fonts(texts: Iterable[Text]) -> None:
    for text in texts:
        if not text.get_text().isascii():
            text.set_fontfamily(families_for(text.get_text()))


def legend(ax: Axes, entries: Sequence[Entry], title: str | None = None) -> None:
    """Entries are (artist, text). Going through `label=` would hide text that starts with _.

    It goes under the axes, where it covers nothing, if the figure's layout will make room there.
    """
    if not entries:
        return
    texts = names([text for _, text in entries], _LEGEND_WIDTH - _KEY_WIDTH, lines=1)
    widths = [max(map(width_of, text.split("\n"))) + _KEY_WIDTH for text in texts]
    columns = len(texts) if sum(widths) <= _LEGEND_WIDTH else _LEGEND_WIDTH // max(widths)
    figure = ax.get_figure(root=True)
    place: dict[str, Any] = {}
    if figure is not None and figure.get_layout_engine() is not None:
        ticks = max((tick.get_window_extent().height for tick in ax.get_xticklabels()), default=0)
        # Past the ticks' labels, their padding and a line for the axis's own label.
        inches = ticks / figure.dpi + 2.4 * float(ax.xaxis.label.get_fontsize()) / _POINTS_AN_INCH
        under = ax.transAxes + ScaledTranslation(0, -inches, figure.dpi_scale_trans)
        place = {"loc": "upper right", "bbox_to_anchor": (1, 0), "bbox_transform": under}
        place |= {"ncols": max(columns, 1), "borderaxespad": 0}
    box = ax.legend(
        [artist for artist, _ in entries], [" "] * len(entries), title=title and plain(title),
        edgecolor="none", columnspacing=1, handlelength=1.5,
        handletextpad=0.4, labelspacing=0.3, alignment="left", **place,
    )  # fmt: skip
    for shown, text in zip(box.get_texts(), texts, strict=True):
        shown.set_text(text)
    _find_fonts([box.get_title(), *box.get_texts()])


def height_needed(ax: Axes, usual: float) -> float:
    """In inches: the usual height, or more to hold the names down the side and the legend."""
    dpi, ticks, box = ax.figure.dpi, ax.get_yticklabels(), ax.get_legend()
    tallest = max((tick.get_window_extent().height for tick in ticks), default=0) / dpi
    rows, margins = len(ticks) * (tallest + 0.04), 0.9
    return max(usual, rows + margins) + (0 if box is None else box.get_window_extent().height / dpi)


def rates_with_intervals(ax: Axes, x: Floats, rate: Floats, n: Floats, shade: str = INK) -> Any:
    """Observed rates, each with Wilson's 95% interval for `n` rows."""
    ax.vlines(x, *wilson_limits(rate, n), color=shade, linewidth=1, alpha=0.45, zorder=3)
    return ax.plot(
        x, rate, "o", color=shade, markersize=5, markeredgecolor="white", mew=0.6, zorder=4
    )[0]
