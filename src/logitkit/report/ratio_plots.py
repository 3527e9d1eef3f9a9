"""One variable's odds ratios, by subgroup or along a curve, as a plot."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.text import Text

from logitkit.analysis.variable_ratios import VariableRatios
from logitkit.errors import OptionError
from logitkit.fitting.record import Fit
from logitkit.report import fits, style
from logitkit.report.answers import VariableWords
from logitkit.report.fonts import families_for
from logitkit.report.forest import Forest, Row, mark_ratios, ratio_range
from logitkit.report.quoting import check_digits, separation_note
from logitkit.report.wording import Wording

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Straight lines between fewer points of a curve would misstate it, so those get a row each.
_FEWEST_POINTS = 10


def plot_variable(
    fit: Fit, found: VariableRatios, wording: Wording, ci: Any, digits: int | None, ax: Axes | None
) -> Axes:
    check_digits(digits)
    words = VariableWords(fit, found, wording)
    if found.compared.kind == "curve" and len(found.compared.values) >= _FEWEST_POINTS:
        return _plot_curves(words, separation_note(fit, ci), ax)
    return _forest(words, separation_note(fit, ci), digits).draw(ax)


def _forest(words: VariableWords, separated: str, digits: int | None) -> Forest:
    found, rows = words.found, []
    several = len(found.compared.values) > 1 or not found.by
    for outcome, at, value, ratio in found.rows():
        headings = () if outcome is None else (words.outcome(outcome),)
        if found.compared.kind == "step" and not found.by:
            rows.append(Row(headings, words.comparison(value), ratio))
        elif not several:
            rows.append(Row((*headings, words.comparison(value)), words.subgroup(at), ratio))
        elif value != found.compared.reference:
            title = f"{words.title}, at {words.subgroup(at)}" if at else words.title
            reference = words.value(found.compared.reference)
            rows.append(Row((*headings, title), words.value(value), ratio, reference))
    if not rows:
        raise OptionError("There is nothing to plot: the only value is the reference.")
    return Forest(rows, found.level, separated, words.notes(), digits)


def _plot_curves(words: VariableWords, separated: str, ax: Axes | None) -> Axes:
    found = words.found
    if (count := len(found.outcomes) * len(found.subgroups)) > style.MOST_SERIES:
        raise OptionError(
            f"That is {count} curves, and a plot can tell {style.MOST_SERIES} apart. Choose "
            "subgroups with a dict, such as by={'site': ['a', 'b']}."
        )
    ax, entries, order = style.axes(ax), [], np.argsort(found.compared.values)
    x = np.array(found.compared.values)[order]
    ratios = [ratio for *_, ratio in found.rows()]
    curves = np.reshape([ratio[:3] for ratio in ratios], (count, len(x), 3))[:, order]
    # The band closes at the reference, which need not be one of the points.
    if x[0] < (start := found.compared.reference) < x[-1]:
        place = np.searchsorted(x, start)
        x, curves = np.insert(x, place, start), np.insert(curves, place, 0.0, axis=1)
    bottom, top = ratio_range(curves.reshape(-1, 3))
    names = [
        ", ".join(filter(None, [words.outcome(outcome), words.subgroup(at)]))
        for outcome in found.outcomes
        for at in found.subgroups
    ]
    ax.axhline(1, color=style.GREY, linewidth=1)
    for k, (curve, name) in enumerate(zip(curves, names, strict=True)):
        ratio, lower, upper = np.exp(curve.clip(bottom - 1, top + 1)).T
        ax.fill_between(x, lower, upper, color=style.colour(k), alpha=0.15, linewidth=0)
        entries.append((ax.plot(x, ratio, linewidth=2, **style.line(k))[0], name))
    ax.plot([start], [1], "o", color=style.INK, markerfacecolor="white", markersize=5)
    ax.set(yscale="log", ylim=np.exp([bottom, top]))
    mark_ratios(ax.yaxis, bottom, top)
    fits.mark_values(words.fit, ax.xaxis, found.predictor.name)
    has_band = any(not math.isnan(ratio.lower) for ratio in ratios)
    name = f"Odds ratio ({100 * found.level:g}% CI)" if has_band else "Odds ratio"
    notes = [f"Against {words.title} = {words.value(start)}.", *words.notes()]
    notes += [separated] if any(ratio.diverges for ratio in ratios) else []
    causes = dict.fromkeys(ratio.why_blank for ratio in ratios if ratio.why_blank)
    notes += [f"Where it is blank, {cause}." for cause in causes]
    style.label(ax, words.title, name)
    ax.set_title("\n".join(style.names(notes, 62, 3)), loc="left", fontsize="small")
    style.legend(ax, entries if count > 1 else [])
    font = families_for("".join([*notes, *names]))
    for text in ax.findobj(Text):
        text.set(family=font)
    return ax
