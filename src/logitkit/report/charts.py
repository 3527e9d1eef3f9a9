"""Charts of figures that are already computed: scores, coefficients, costs and paths."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import ticker

from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.report import style
from logitkit.report.style import BLUE, GREY, INK, RED
from logitkit.report.validation_charts import draw_smooth_calibration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from logitkit.evaluate.evaluation import Evaluation
    from logitkit.evaluate.scores import ClassScores

_MOST_PATHS, _NAMED_PATHS = 300, 7


def classes_drawn(scores: Evaluation) -> list[ClassScores]:
    """Those that occur or, of more than could be told apart, the commonest."""
    present = [c for c in scores.by_class if c.count] or scores.by_class
    if len(present) <= style.MOST_SERIES:
        return present
    commonest = np.argsort([-c.count for c in present], kind="stable")[: style.MOST_SERIES // 2]
    return [present[k] for k in sorted(commonest)]


def plot_roc(scores: Evaluation, ax: Axes | None = None) -> Axes:
    shown, ax = _with_curves(scores), style.axes(ax)
    ax.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
    lines = [ax.plot(*c.roc, linewidth=_width(shown), **style.line(k))[0] for k, c in shown]
    score = "AUC" if scores.bootstrap is None else "corrected AUC"
    entries = list(zip(lines, _named(scores, shown, score, lambda c: c.auc), strict=True))
    entries += _operating_point(ax, scores, 1 - scores.specificity, scores.sensitivity)
    style.legend(ax, entries, title=None if len(scores.by_class) == 1 else score)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    names = "False positive rate (1 − specificity)", "Sensitivity"
    return style.label(ax, *names, f"ROC on {scores.describe_rows()}")


def plot_precision_recall(scores: Evaluation, ax: Axes | None = None) -> Axes:
    shown, ax, score = _with_curves(scores), style.axes(ax), "average precision"
    look: dict[str, Any] = {"linewidth": _width(shown), "drawstyle": "steps-pre"}
    lines = [ax.plot(*c.precision_recall, **look, **style.line(k))[0] for k, c in shown]
    texts = _named(scores, shown, score, lambda c: c.average_precision)
    entries = list(zip(lines, texts, strict=True))
    if scores.threshold is not None:
        entries.append((ax.axhline(scores.event_rate, linestyle=":", color=GREY), "chance"))
    entries += _operating_point(ax, scores, scores.sensitivity, scores.ppv)
    style.legend(ax, entries, title=None if len(scores.by_class) == 1 else score)
    # The first few rows can be all events by luck, which would flatten a rare event's curve.
    curves = (c.precision_recall for _, c in shown)
    highest = max(precision[recall >= 0.05].max() for recall, precision in curves)
    top = min(1.0, 1.5 * np.fmax(highest, scores.ppv))
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02 * top, 1.02 * top))
    return style.label(ax, "Recall (sensitivity)", "Precision", f"On {scores.describe_rows()}")


def plot_calibration(scores: Evaluation, ax: Axes | None = None) -> Axes:
    shown, ax, entries, top = classes_drawn(scores), style.axes(ax), [], 0.0
    for k, c in enumerate(shown):
        size, predicted, seen = c.calibration
        if c.smooth_calibration is None:
            artist = ax.plot(predicted, seen, linewidth=1.2, **style.line(k))[0]
        else:
            artist = draw_smooth_calibration(ax, c, k, band=len(shown) == 1)
            top = max(top, c.smooth_calibration[1:].max())
            if len(shown) == 1:
                entries.append((artist, "smooth, with 95% band"))
        if len(shown) <= style.MOST_WITH_DETAIL:
            artist = style.rates_with_intervals(ax, predicted, seen, size, style.colour(k))
        entries.append((artist, c.label if len(scores.by_class) > 1 else "rows grouped by risk"))
        top = max(top, predicted.max(), seen.max())
    top = min(1.0, 1.2 * top) or 1.0  # a rare event would be squeezed into a corner
    entries.append((ax.plot([0, top], [0, top], ":", color=GREY)[0], "perfect calibration"))
    style.legend(ax, entries)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    names = "Predicted probability", "Observed rate"
    return style.label(ax, *names, f"Calibration on {scores.describe_rows()}")


#: Classes, each with its place among those drawn, which gives it one colour in every chart.
_Numbered = list[tuple[int, "ClassScores"]]


def _with_curves(scores: Evaluation) -> _Numbered:
    if not (shown := [(k, c) for k, c in enumerate(classes_drawn(scores)) if c.roc.size]):
        raise OptionError(
            "There is no such curve: these rows, or those of each fold, are all of one class."
        )
    return shown


def _width(shown: _Numbered) -> float:
    return 2.0 if len(shown) <= style.MOST_WITH_DETAIL else 1.2


def _named(
    scores: Evaluation, shown: _Numbered, score: str, value: Callable[[ClassScores], float]
) -> list[str]:
    if len(scores.by_class) == 1:
        return [f"{score} {value(c):.3f}" for _, c in shown]
    return [f"{c.label}: {value(c):.3f}" for _, c in shown]


def _operating_point(ax: Axes, scores: Evaluation, x: float, y: float) -> list[tuple[Any, str]]:
    if scores.threshold is None or np.isnan(x + y):
        return []
    dot = ax.plot([x], [y], "o", color=RED, markeredgecolor="white", markersize=8)[0]
    return [(dot, f"threshold {scores.threshold:.3g}")]


def plot_costs(costs: Floats, rate: float, ax: Axes | None = None) -> Axes:
    ax = style.axes(ax)
    ax.plot(costs, color=BLUE, linewidth=2, marker="o" if len(costs) <= 40 else "", markersize=4)
    if len(costs) > 300:
        ax.set_xscale("symlog", linthresh=1, linscale=0.3)
        ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
        ax.set_xlim(0, len(costs))
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    return style.label(
        ax, "Step", "Cost (mean log loss)", f"Gradient descent at a rate of {rate:.3g}"
    )


def plot_path(
    alphas: Floats,
    coefs: Floats,
    names: Sequence[Any] | None = None,
    ax: Axes | None = None,
    chosen: float | None = None,
) -> Axes:
    """Coefficients (alphas by coefficients) against the penalty. The first to enter are named."""
    ax, coefs = style.axes(ax), coefs.reshape(len(alphas), -1)
    # Order of entry, unlike size, does not depend on the columns' units.
    size, steps_in = np.abs(coefs).max(axis=0, initial=0), np.count_nonzero(coefs, axis=0)
    order = np.lexsort([-size, -steps_in])[: min(np.count_nonzero(size), _MOST_PATHS)]
    named, rest = order[:_NAMED_PATHS], order[_NAMED_PATHS:]
    marker = "o" if len(alphas) == 1 else ""
    if len(rest):
        ax.plot(alphas, coefs[:, rest], color=GREY, linewidth=0.6, alpha=0.45, marker=marker)
    entries = [
        (
            ax.plot(alphas, coefs[:, j], color=style.colour(k), marker=marker)[0],
            f"x{j}" if names is None else names[j],
        )
        for k, j in enumerate(named)
    ]
    ax.axhline(0, color=GREY, linewidth=0.8)
    if chosen is not None and (reach := 1.6 * np.abs(coefs[alphas >= chosen]).max(initial=0)):
        ax.set_ylim(*np.clip(ax.get_ylim(), -reach, reach))  # far weaker penalties blow up
    entries += _penalty_axis(ax, alphas, chosen)
    style.legend(ax, entries)
    return style.label(ax, "Penalty (alpha)", "Coefficient", "Coefficients as the penalty weakens")


def plot_cv(
    alphas: Floats, mean: Floats, se: Floats, chosen: float, ax: Axes | None = None
) -> Axes:
    ax = style.axes(ax)
    band = ax.fill_between(alphas, mean - se, mean + se, color=BLUE, alpha=0.15, linewidth=0)
    line = ax.plot(alphas, mean, color=BLUE, linewidth=2)[0]
    entries = [((band, line), "mean ± one standard error"), *_penalty_axis(ax, alphas, chosen)]
    style.legend(ax, entries)
    return style.label(ax, "Penalty (alpha)", "Held-out log loss", "Choosing the penalty")


def _penalty_axis(ax: Axes, alphas: Floats, chosen: float | None) -> list[tuple[Any, str]]:
    if np.min(alphas) > 0:
        ax.set_xscale("log")
    if not ax.xaxis_inverted():
        ax.invert_xaxis()
    if chosen is None:
        return []
    return [(ax.axvline(chosen, color=INK, linestyle="--", linewidth=1), f"chosen: {chosen:.3g}")]
