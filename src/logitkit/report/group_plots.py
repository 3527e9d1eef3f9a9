"""The chart of a mixed model's groups: their effects in order, each with its interval."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from logitkit.analysis import mixed
from logitkit.errors import OptionError, did_you_mean
from logitkit.fitting.record import Fit
from logitkit.report import style
from logitkit.report.html import Plate, chart
from logitkit.words import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Groups that are named on the axis, and groups that are drawn, evenly spaced in their order.
_MOST_NAMED, _MOST_DRAWN = 24, 300
_MOST_PLATES = 6


def plot_group_effects(
    fit: Fit, group: str | None, term: str | None, level: float, ax: Axes | None = None
) -> Axes:
    table = mixed.group_effects(fit, group, level)
    name, terms = table.index.name, list(dict.fromkeys(table["term"]))
    if not terms:
        raise OptionError(f"The groups of {name} are too small for their effects to be saved.")
    term = terms[0] if term is None else term
    if term not in terms:
        hint = did_you_mean(str(term), terms) or f" They have {listed(terms)}."
        raise OptionError(f"The groups of {name} have no effect {term!r}.{hint}")
    table = table[table["term"] == term].sort_values("mode", kind="stable")
    count, ax = len(table), style.axes(ax)
    ranks = np.linspace(1, count, min(count, _MOST_DRAWN)).round().astype(int)
    drawn, named = table.iloc[ranks - 1], count <= _MOST_NAMED
    ax.axvline(0, color=style.INK, linewidth=0.8)
    width = 1.4 if named else 0.8
    ax.hlines(ranks, drawn["lower"], drawn["upper"], color=style.BLUE, linewidth=width, alpha=0.45)
    ax.plot(drawn["mode"], ranks, "o", color=style.BLUE, markersize=4.5 if named else 2)
    if named:
        ax.set_yticks(ranks, [style.plain(label, 24) for label in drawn.index])
    ax.grid(False, axis="y")
    what = "Log odds" if term == "Intercept" else f"Coefficient of {term}"
    shown = f"{count:,}" if count <= _MOST_DRAWN else f"{_MOST_DRAWN} of the {count:,}"
    title = f"{shown} groups, with {100 * level:g}% intervals"
    ranked = name if named else f"{name}, by rank"
    return style.label(ax, f"{what}, less the typical group's", str(ranked), title)


def group_plates(fit: Fit, level: float) -> list[Plate]:
    """A chart for each effect that varies, and none for a model without random effects."""
    if fit.result.random is None:
        return []
    effects, sds = mixed.parts(fit).terms.effects, mixed.sds_and_correlations(fit)[0]
    varying = [effect for effect, sd in zip(effects, sds, strict=True) if sd]
    caption = (
        "Right of zero, a group is above the typical one. Groups with few rows are pulled towards "
        "zero."
    )
    plates = []
    for group, term in varying[:_MOST_PLATES]:
        with suppress(OptionError):  # a saved model may have none of the groups
            picture = chart(partial(plot_group_effects, fit, group, term, level))
            plates.append(Plate(picture, f"{term} by {group}", caption))
    return plates
