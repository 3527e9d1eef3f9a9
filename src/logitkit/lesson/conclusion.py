"""The last step's sentences: the fitted model, its decision and what they mean."""

from __future__ import annotations

import math

import numpy as np

from logitkit.lazy import special
from logitkit.lesson.facts import ON_THE_BOUNDARY, Decision, Lesson
from logitkit.lesson.features import Feature, figure
from logitkit.lesson.fitted import LessonFit
from logitkit.lesson.words import counted, group_name


def fitted(lesson: Lesson) -> str:
    if lesson.fit.separation:
        return (
            "No θ is best, so here is one good one, in the data's own units. There is always a "
            "surer one with a lower cost. To get finite coefficients from "
            "such rows, logitkit fit adds a weak prior, so its figures differ from these."
        )
    return (
        f"In the data's own units, the fitted model is this. Its cost is "
        f"{lesson.fit.least_cost:.4f}, against {math.log(2):.4f} at the start."
    )


def equation(lesson: Lesson) -> str:
    """With digits enough to give each row its probability and its side of the boundary."""
    theta, X, level = lesson.fit.theta, lesson.X, special.logit(lesson.decision.threshold)
    z = lesson.fit.log_odds(X)
    clear = np.abs(z - level) > ON_THE_BOUNDARY
    for digits in range(4, 16):
        rounded = [float(f"{value:.{digits}g}") for value in theta]
        shown = rounded[0] + X @ rounded[1:]
        same_side = np.array_equal(shown[clear] > level, z[clear] > level)
        if same_side and np.abs(special.expit(shown) - special.expit(z)).max() < 0.002:
            break
    terms = (
        f" {'−' if slope < 0 else '+'} {figure(abs(slope), digits)} × {feature.name}"
        for slope, feature in zip(theta[1:], lesson.features, strict=True)
    )
    return figure(theta[0], digits) + "".join(terms)


def threshold(lesson: Lesson) -> list[str]:
    usual, chosen = lesson.decide(0.5), lesson.decision
    if chosen.threshold == 0.5:
        return []
    if usual.splits:
        text = f"Here 0.5 all but ignores the rarer outcome: it {_tally(lesson, usual)}."
    elif usual.predicted.any():
        text = "Here every row is above 0.5, so that rule predicts the event for all of them."
    else:
        text = "Here no row gets above 0.5, so that rule never predicts the event."
    return [
        f"{text} The usual remedy is a threshold at the overall share of events, "
        f"{figure(chosen.threshold, 9)}, which picks out the rows at more than average risk. The "
        "rest of this step uses it."
    ]


def rule(lesson: Lesson) -> str:
    chosen = lesson.decision
    start = f"Predicts {lesson.event}"
    if not chosen.splits:
        return (
            f"{start} for {'every' if chosen.predicted.any() else 'no'} row: there is no boundary."
        )
    if lesson.layout == "groups":
        groups = np.unique(lesson.X[chosen.predicted], axis=0)
        return (
            f"{start} where {', or where '.join(group_name(lesson, values) for values in groups)}."
        )
    if lesson.layout == "plane":
        return f"{start} where {equation(lesson)} > {figure(special.logit(chosen.threshold))}."
    if len(lesson.features) == 1:
        return f"{start} {_side(lesson, [])}."
    second = lesson.features[1]
    sides = (
        f"with {second.name} = {text}, {_side(lesson, [v])}" for v, text in second.levels.items()
    )
    return f"{start}: {'; '.join(sides)}."


def _side(lesson: Lesson, held: list[float]) -> str:
    """Which of one curve's rows are predicted to be events."""
    fit, feature = lesson.fit, lesson.features[0]
    rows = (lesson.X[:, 1:] == held).all(axis=1)
    x, predicted = lesson.X[rows, 0], lesson.decision.predicted[rows]
    if predicted.all() or not predicted.any():
        return f"for {'every' if predicted.any() else 'no'} row"
    below, above = ("before", "after") if feature.is_date else ("below", "above")
    side, cut = above if fit.best[1] > 0 else below, fit.cut(lesson.decision.threshold, *held)
    nearest = float(x[np.abs(x - cut).argmin()])
    if fit.separation == "quasi-complete" and not held and nearest == fit.overlap[0]:
        at = "at or " if predicted[x == nearest].any() else ""
        return f"where {feature.name} is {at}{side} {feature.spelt(nearest)}"
    return f"where {feature.name} is {side} {feature.spelt(cut, nearest)}"


def findings(lesson: Lesson) -> list[str]:
    fit, chosen, n = lesson.fit, lesson.decision, len(lesson.y)
    found = []
    if fit.separation == "complete" and lesson.layout == "curves" and len(lesson.features) == 1:
        (low, high), spelt = fit.overlap, lesson.features[0].spelt
        found.append(
            f"That is the middle of the gap. Any cut between {spelt(low, high)} and "
            f"{spelt(high, low)} does as well, and these rows cannot choose among them."
        )
    found += [_effect(fit, lesson.features, j) for j in range(len(lesson.features))]
    if lesson.misfit:
        found.append("Step 2 showed that this model misses part of the pattern, so it may mislead.")
    elif lesson.may_be_chance and chosen.splits:
        found.append(
            f"Chance alone could give a fit this good (p = {fit.model.stats.lr_p:.2f}), so do not "
            "rely on this rule for new rows."
        )
    commoner = int(2 * lesson.events > n)
    right, baseline = np.sum(chosen.predicted == lesson.y), np.sum(lesson.y == commoner)
    found.append(
        f"On the rows it was fitted to, the rule {_tally(lesson, chosen)}. It is right for "
        f"{right:,} of the {n:,} rows; always answering "
        f"“{lesson.classes[commoner]}” is right for {baseline:,}."
    )
    if chosen.threshold != 0.5 and right < baseline:
        found.append("The lower accuracy is the price of noticing the rarer outcome.")
    return found


def _effect(fit: LessonFit, features: list[Feature], column: int) -> str:
    feature = features[column]
    if fit.diverges(column):
        return f"These rows give no finite odds ratio for {feature.name}."
    if feature.levels:
        first, second = feature.levels.values()
        text = f"Having {feature.name} = {second} rather than {first}"
    elif feature.is_date:
        text = f"An increase of {counted(feature.step, 'day')} in {feature.name}"
    else:
        text = f"An increase of {figure(feature.step)} in {feature.name}"
    if len(features) == 2:
        text += f", with {features[1 - column].name} held fixed,"
    ratios = fit.odds_ratio(column, feature.step)
    distinct = len({1, *ratios})  # each figure needs digits enough to differ from the others and 1
    digits = next(
        (d for d in range(3, 9) if len({figure(r, d) for r in (1, *ratios)}) == distinct), 3
    )
    ratio, lower, upper = (figure(value, digits) for value in ratios)
    text += f" goes with {ratio} times the odds (95% interval {lower} to {upper})."
    if ratios[1] <= 1 <= ratios[2]:
        text += " The interval includes 1, so the direction is uncertain."
    return text


def _tally(lesson: Lesson, decision: Decision) -> str:
    return (
        f"catches {decision.caught:,} of the {counted(lesson.events, 'event')} and wrongly flags "
        f"{decision.false_alarms:,} of the {counted(len(lesson.y) - lesson.events, 'other row')}"
    )
