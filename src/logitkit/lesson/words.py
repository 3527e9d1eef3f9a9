"""The sentences of steps 1 to 5 that depend on the data."""

from __future__ import annotations

import math

import numpy as np

from logitkit.arrays import Floats
from logitkit.lesson.facts import Lesson, Pull
from logitkit.lesson.features import Feature, figure
from logitkit.lesson.race import STEPS, Run


def notes(lesson: Lesson) -> list[str]:
    found = []
    for feature, far, values in zip(lesson.features, lesson.far.T, lesson.X.T, strict=True):
        name, levels = feature.name, feature.levels
        if feature.is_date:
            found.append(f"In the formulas, {name} is the number of days since 1970-01-01.")
        elif list(levels) == [0, 1] and list(levels.values()) != ["0", "1"]:
            found.append(f"In the formulas, {name} is 0 for {levels[0]} and 1 for {levels[1]}.")
        if far.any():
            farthest = values[np.abs(values - feature.low).argmax()]
            found.append(
                f"The charts show {name} from {feature.spelt(feature.low)} to "
                f"{feature.spelt(feature.high)}. That leaves out {counted(far.sum(), 'far row')}, "
                f"reaching {feature.spelt(farthest)}, which the fits still use."
            )
    rarer = min(lesson.events, len(lesson.y) - lesson.events)
    if rarer < 10 * len(lesson.features):
        found.append(
            f"The rarer outcome has only {counted(rarer, 'row')}. That is enough to show the "
            "method, but one more row could change the answer a good deal."
        )
    return found


def line(lesson: Lesson) -> list[str]:
    feature, fitted, X = lesson.features[0], lesson.line, lesson.opening.X
    impossible, heights = fitted.impossible(X), fitted.at(X)
    names = _names(lesson) if lesson.layout == "groups" else feature.name
    text = (
        f"The first thing to try is a least-squares line through y against {names}, predicting "
        "the event wherever the line is above 0.5. "
    )
    if not fitted.slopes.any():
        return [f"{text}Here that line is flat, at {figure(fitted.height, 3)}: no overall slope."]
    if impossible:
        text += (
            f"But a line does not stay between 0 and 1. This one gives {impossible:,} of the "
            f"{len(X):,} rows a “probability” below 0 or above 1."
        )
    elif lesson.layout != "groups":
        text += "This one stays between 0 and 1 on these rows, but no sloping line does for ever."
    elif len(lesson.features) == 1:
        text += (
            "With just two groups nothing goes wrong: the line joins the two groups' rates, and "
            "logistic regression aims at the same rates. The two part ways when a feature has many "
            "values, or when effects are added up, since a line can then pass 0 or 1."
        )
    else:
        text += (
            "It adds a fixed amount of probability for each feature. Here every group stays "
            "between 0 and 1, but nothing makes it so: two large amounts could add up past 1."
        )
    if lesson.layout != "groups" and not heights.min() <= 0.5 < heights.max():
        side, rows = ("reaches", "no") if heights.max() <= 0.5 else ("falls to", "every")
        text += f" It never {side} 0.5 on these rows, so it predicts the event for {rows} row."
    return [text] if lesson.pull is None else [text, _pull(lesson, lesson.pull)]


def _pull(lesson: Lesson, pull: Pull) -> str:
    feature, (before, after) = lesson.features[0], pull.errors
    if pull.made_up is None:
        rows, them = "the other rows", "them"
        text = f"Far rows pull a line. Fit it without the far values of {feature.name}, then with."
    else:
        rows, them = "the real rows", "that row"
        text = (
            f"Far rows pull a line, even those that it gets right. Add one made-up event with "
            f"{feature.name} at {feature.spelt(pull.made_up)}, far out on the events' side, "
            "however unlikely that value is."
        )
    old, new = (_cut(feature, fitted.reaches(0.5)) for fitted in pull.lines)
    text += f" The line's 0.5 cut is {old} without {them} and {new} with {them}. "
    if after > before:
        text += f"It now gets {after:,} of {rows} wrong, up from {before:,}. "
    else:
        text += f"On {rows} that happens to add no mistakes. "
    if pull.fits[1].separation:
        return f"{text}Logistic regression keeps its cut where the two outcomes meet."
    old, new = (_cut(feature, fit.cut()) for fit in pull.fits)
    if old == new:
        return f"{text}Logistic regression's cut is {old} either way."
    text += f"Logistic regression's cut is {old} without {them} and {new} with {them}."
    far = lesson.far[:, 0]
    if ((pull.fits[0].log_odds(lesson.opening.X[far]) > 0) != lesson.y[far]).any():
        text += " A far row that goes against the trend pulls it too: step 4 shows why."
    return text


def _cut(feature: Feature, value: float) -> str:
    if math.isnan(value) or not feature.low - feature.span < value < feature.high + feature.span:
        return "far off the chart"
    return feature.spelt(value)


def rates(lesson: Lesson) -> list[str]:
    fit, name, found = lesson.opening, lesson.features[0].name, lesson.rates
    if lesson.layout == "groups":
        return _group_rates(lesson)
    text = (
        f"Cut {name} into ranges and work out the share of events in each. A share cannot go "
        "below 0 or above 1, so a steady trend has to flatten at both ends, into an S. Turn each "
        "rate p into log odds, log(p / (1 − p)), and an S becomes a straight line. Logistic "
        "regression fits that line."
    )
    fitted = fit.probability(fit.X[~lesson.far[:, 0]])
    if fit.separation:
        seen = (
            "Here the outcome jumps from one value to the other, so the S that fits best is a "
            "sheer step. The curve drawn is one of many that come close."
        )
    elif found.misfit(2):
        seen = (
            "Here the rates stray from the curve by more than chance would explain, so this "
            f"model misses part of the pattern. A logarithm or a spline of {name} may fit better."
        )
    elif fit.model.stats.lr_p > 0.05:
        seen = f"Here the rates show no clear trend with {name}: chance could explain the slope."
    else:
        seen = f"Here the rate {'rises' if fit.best[1] > 0 else 'falls'} with {name}."
        if fitted.max() < 0.5 or fitted.min() > 0.5:
            seen += (
                f" These rows cover only the {'foot' if fitted.max() < 0.5 else 'top'} of the S."
            )
    if len(lesson.features) == 2:
        seen += f" So far this is {name} alone; {lesson.features[1].name} joins in step 3."
    return [text, seen]


def _group_rates(lesson: Lesson) -> list[str]:
    found = lesson.rates
    text = (
        f"The rows fall into {len(found.rows)} groups. Work out the share of events p in each, "
        "then its odds, p / (1 − p), and their logarithm. Log odds can be any number, so effects "
        "can be added to them freely. Logistic regression works on that scale."
    )
    if len(found.rows) == 4:
        seen = (
            "The model has three parameters for four groups, so it takes each feature to add the "
            "same log odds whatever the other is."
        )
        if lesson.misfit:
            seen += " These rates plainly disagree: they call for an interaction."
    elif not found.mixed.all():
        seen = "A group with only events, or none, has infinite log odds, which no θ can match."
    else:
        seen = "With one parameter for each group, the model matches every group's rate exactly."
        if found.X.tolist() == [[0], [1]]:
            seen += " θ₀ is the first group's log odds, and θ₁ is what the second adds to them."
    return [text, seen]


def group_table(lesson: Lesson) -> list[list[str]]:
    """Each group's name, events, rate, odds and log odds."""
    table, found = [], lesson.rates
    for values, rows, events in zip(found.X, found.rows, found.events, strict=True):
        with np.errstate(divide="ignore"):
            odds = events / (rows - events)
            numbers = [events / rows, odds, np.log(odds)]
        cells = [f"{n:.3g}".replace("-", "−").replace("inf", "∞") for n in numbers]
        table.append([group_name(lesson, values), f"{events:,.0f} of {rows:,}", *cells])
    return table


def separation(lesson: Lesson) -> list[str]:
    fit, feature = lesson.fit, lesson.features[0]
    if fit.model.separation is None:
        return []
    if lesson.layout == "groups":
        found = lesson.rates
        how = "; ".join(
            f"{'every' if events else 'no'} row with {group_name(lesson, values)} is an event"
            for values, events in zip(
                found.X[~found.mixed], found.events[~found.mixed], strict=True
            )
        )
    elif len(lesson.features) == 1:
        low, high = fit.overlap
        lower, upper = ("no", "every") if fit.best[1] > 0 else ("every", "no")
        ends = feature.spelt(low, high), feature.spelt(high, low)
        sides = [
            f"{which} row with {feature.name} {where} is an event"
            for which, where, occupied in (
                (lower, f"{'up to' if low < high else 'below'} {ends[0]}", high > lesson.X.min()),
                (upper, f"{'from' if low < high else 'above'} {ends[1]}", low < lesson.X.max()),
            )
            if occupied
        ]
        how = ", and ".join(sides)
    elif pure := _pure_levels(lesson):
        how = "; ".join(pure)
    else:
        exact = fit.model.separation.n_perfectly_predicted
        how = f"{_names(lesson)} predict {exact:,} of the {len(lesson.y):,} rows without fail"
    return [
        f"These rows are separated: {how}. A surer model then always fits a little better, so "
        "there is no best one. Steps 5 and 6 show what that does."
    ]


def _pure_levels(lesson: Lesson) -> list[str]:
    """The second feature's groups that have only events, or none."""
    second = lesson.features[1]
    outcomes = {text: lesson.y[lesson.X[:, 1] == value] for value, text in second.levels.items()}
    return [
        f"{'every' if y[0] else 'no'} row with {second.name} = {text} is an event"
        for text, y in outcomes.items()
        if not np.ptp(y)
    ]


def race(lesson: Lesson) -> list[str]:
    fit, runs = lesson.fit, lesson.race.runs
    if fit.separation:
        floor = "0" if fit.separation == "complete" else f"{fit.least_cost:.4f}"
        return [
            "On separated rows the bowl has no bottom. θ grows without end and the cost falls for "
            f"ever, towards a floor of {floor} that it never reaches."
        ]
    if not fit.best.any():
        return ["Here θ = 0 is the minimum already, so descent has nowhere to go."]
    found = []
    if abs(lesson.correlation) > 0.9:
        found.append(
            f"{_names(lesson)} nearly repeat each other (correlation "
            f"{figure(math.trunc(1000 * lesson.correlation) / 1000)}). The bowl is a long, narrow "
            "valley, in which very different pairs of slopes cost almost the same."
        )
    if all(run.arrival is None for run in runs):
        if lesson.far.any():
            found.append(
                "The far rows inflate the standard deviation, so standardising squeezes the other "
                "rows together and stretches the bowl into a long valley."
            )
        found.append(
            f"On these rows no run reaches the minimum in {STEPS} steps. Step 6 uses the true "
            "minimum, found by Newton's method, which also looks at how the bowl curves."
        )
    return found


def fate(run: Run) -> str:
    if run.arrival == 0:
        return "starts at the minimum"
    if run.bounces:
        return "too large: it bounces"
    text = "still falling" if run.arrival is None else f"arrives in {counted(run.arrival, 'step')}"
    return f"{text}, after overshooting" if run.overshoots else text


def group_name(lesson: Lesson, values: Floats) -> str:
    pairs = zip(lesson.features, values, strict=True)
    return " and ".join(f"{feature.name} = {feature.levels[value]}" for feature, value in pairs)


def _names(lesson: Lesson) -> str:
    return " and ".join(feature.name for feature in lesson.features)


def counted(count: float, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,.10g} {noun}s"
