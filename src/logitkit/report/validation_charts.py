"""Charts of a validation: the smooth calibration curve, the decision curve, gains and groups."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import ticker

from logitkit.analysis.observed import wilson_limits
from logitkit.errors import OptionError
from logitkit.evaluate import decisions
from logitkit.report import style
from logitkit.report.style import BLUE, GREY, INK, RED

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from logitkit.evaluate.scores import ClassScores, Scores

#: The names of more groups could not be read.
_MOST_GROUPS = 60


def draw_smooth_calibration(ax: Axes, scores: ClassScores, index: int, band: bool) -> Any:
    """One class's curve, with its pointwise 95% `band`. Returns what a legend should show."""
    assert scores.smooth_calibration is not None
    worth, predicted, observed = scores.smooth_calibration
    line = ax.plot(predicted, observed, linewidth=2 if band else 1.2, **style.line(index))[0]
    if not band:
        return line
    limits, shade = wilson_limits(observed, worth), style.colour(index)
    return ax.fill_between(predicted, *limits, color=shade, alpha=0.15, linewidth=0), line


def plot_decision_curve(scores: Scores, ax: Axes | None = None, thresholds: Any = None) -> Axes:
    """Net benefit by threshold, beside that of treating every row and of treating none."""
    scores.require_event("A decision curve")
    if thresholds is not None:
        at = np.unique(decisions.checked_thresholds(thresholds))
        benefit = scores.net_benefit(at)
    elif scores.decision_curve is not None:
        at, benefit = scores.decision_curve
    else:
        raise OptionError("These scores were saved without a decision curve. Evaluate again.")
    if not scores.event_rate or len(at) < 2 or not at[-1] > 0:
        raise OptionError("A decision curve needs rows with the event, and two or more thresholds.")
    ax, of_all = style.axes(ax), decisions.benefit_of_treating_all(scores.event_rate, at)
    entries = [
        (ax.plot(at, benefit, color=BLUE, linewidth=2, zorder=3)[0], "model"),
        (ax.plot(at, of_all, "--", color=GREY, linewidth=1.4)[0], "treat all"),
        (ax.axhline(0, color=INK, linewidth=1), "treat none"),
    ]
    if scores.threshold is not None and at[0] <= scores.threshold <= at[-1]:
        in_use = ax.axvline(scores.threshold, color=RED, linestyle=":", linewidth=1.2)
        entries.append((in_use, f"threshold {scores.threshold:.3g}"))
    # Treating all falls without limit, so the axis follows the model.
    top = max(benefit.max(), of_all.max(), 0.1 * scores.event_rate)
    bottom = np.clip(1.1 * benefit.min(), -top, -0.15 * top)
    ax.set(xlim=(at[0], at[-1]), ylim=(bottom, 1.08 * top))
    style.label(
        ax, "Threshold probability", "Net benefit", f"Decision curve on {scores.describe_rows()}"
    )
    style.legend(ax, entries)
    return ax


def plot_gains(scores: Scores, ax: Axes | None = None) -> Axes:
    """The share of the events in the riskiest tenth of the rows, two tenths, and so on."""
    scores.require_event("A gains chart")
    if np.isnan(scores.auc):
        raise OptionError("There are no gains: these rows, or each fold's, are all of one class.")
    ax, captured = style.axes(ax), np.append(0, scores.gains["captured"])
    entries = [
        (ax.plot(np.linspace(0, 1, 11), captured, "o-", color=BLUE, ms=4, lw=2)[0], "model"),
        (ax.plot([0, scores.event_rate, 1], [0, 1, 1], "--", color=GREY, lw=1)[0], "perfect"),
        (ax.plot([0, 1], [0, 1], ":", color=GREY, lw=1)[0], "chance"),
    ]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(ticker.PercentFormatter(1))
    names = "Rows, from the highest risk", "Events among them"
    style.label(ax, *names, f"Gains on {scores.describe_rows()}")
    style.legend(ax, entries)
    return ax


def plot_groups(scores: Scores, ax: Axes | None = None) -> Axes:
    """Each group's AUC with its 95% interval, against that of all the rows."""
    if scores.grouping is None or np.isnan(scores.auc):
        raise OptionError("This chart needs scores from evaluate(by=), on rows of both outcomes.")
    if len(groups := scores.groups) > _MOST_GROUPS:
        raise OptionError(f"This chart takes up to {_MOST_GROUPS} groups, not {len(groups)}.")
    ax = style.axes(ax, (style.SIZE[0], max(style.SIZE[1], 1.5 + 0.2 * len(groups))))
    places = np.arange(len(groups))
    auc, lower, upper = np.array([(one.auc, *one.auc_ci) for one in groups.values()]).T
    ax.hlines(places, lower, upper, color=BLUE, linewidth=1.6)
    with_limits = "group, with 95% interval" if np.isfinite(lower).any() else "group"
    entries = [
        (ax.plot(auc, places, "o", color=BLUE, markersize=5)[0], with_limits),
        (ax.axvline(scores.auc, color=GREY, linestyle="--", linewidth=1), "all the rows"),
    ]
    ax.set_yticks(places, style.names(groups, 24))
    ax.set_ylim(len(groups) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    measure = "AUC" if scores.threshold is not None else "Mean AUC"
    style.label(ax, measure, "", f"By {scores.grouping.column}, on {scores.describe_rows()}")
    style.legend(ax, entries)
    return ax
