"""What all charts share: colours, axes, and labels in which a dollar sign is only that."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.words import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = (
    "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9",
)  # fmt: skip
INK, GREY, FAINT = "#1f2933", "#7b8794", "#e4e7eb"
_SERIES = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY, "#6a3d9a", "#8c564b", "#99a000", INK)
#: Lines past this many go unnamed, as a legend would cover the chart.
MOST_NAMED = len(_SERIES)
SIZE = (6.0, 4.0)


def colour(index: int) -> str:
    return _SERIES[index % len(_SERIES)]


def plain(text: Any, most: int = 48) -> str:
    """A user's text, cut in the middle if long, and safe from matplotlib's mathtext."""
    shown = printable(text)
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[-(most - 1) // 2 :]}"
    return shown.replace("$", r"\$")


def axes(ax: Axes | None, size: tuple[float, float] = SIZE) -> Axes:
    """The caller's axes, or new ones that `pyplot.show` and notebooks will display."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY)
    ax.set_axisbelow(True)
    ax.grid(color=FAINT, linewidth=0.6)
    return ax


def label(ax: Axes, x: str, y: str, title: str = "") -> Axes:
    ax.set_xlabel(plain(x, 64))
    ax.set_ylabel(plain(y))
    if title:
        lines = textwrap.wrap(printable(title), 62, max_lines=2, placeholder=" …")
        ax.set_title("\n".join(plain(line, 70) for line in lines), loc="left", fontsize="medium")
    return ax


def legend(ax: Axes, entries: Sequence[tuple[Any, Any]], where: Any = "best", **style: Any) -> None:
    """Entries are (artist, text). Going through `label=` would hide text that starts with _."""
    if 0 < len(entries) <= MOST_NAMED + 2:
        artists, texts = [artist for artist, _ in entries], [" "] * len(entries)
        box = ax.legend(artists, texts, loc=where, fontsize="small", edgecolor="none", **style)
        for shown, (_, text) in zip(box.get_texts(), entries, strict=True):
            shown.set_text(plain(text, 44))


def rates_with_intervals(ax: Axes, x: Floats, rate: Floats, n: Floats, shade: str = INK) -> Any:
    """Observed rates, each with Wilson's 95% interval for `n` rows."""
    pull = 1.96**2 / n
    middle = (rate + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * np.abs(rate * (1 - rate)) + pull**2 / 4) / (1 + pull)
    ax.vlines(x, middle - reach, middle + reach, color=shade, linewidth=1, alpha=0.45, zorder=3)
    return ax.plot(
        x, rate, "o", color=shade, markersize=5, markeredgecolor="white", mew=0.6, zorder=4
    )[0]
