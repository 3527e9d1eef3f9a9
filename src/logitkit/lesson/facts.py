"""What the lesson finds in the user's rows. Its sentences and charts show only these."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from logitkit.arrays import Array, Floats, Ints, Mask
from logitkit.lazy import special
from logitkit.lesson.features import Feature
from logitkit.lesson.fitted import LessonFit
from logitkit.lesson.race import Race
from logitkit.report.judgement import LEAST_FOUND

_ROUNDING = 1e-9
#: Log odds this near the threshold are on it: a group with a rate of exactly 0.5, say.
ON_THE_BOUNDARY = 1e-6


class Line(NamedTuple):
    """A least-squares fit, used as a classifier: the event wherever it is above 0.5."""

    centre: Floats
    height: float
    slopes: Floats

    @classmethod
    def through(cls, X: Floats, y: Floats) -> Line:
        centre = X.mean(axis=0)
        slopes = np.linalg.lstsq(X - centre, y - y.mean(), rcond=None)[0]
        slopes[np.abs(slopes) * np.ptp(X, axis=0) < _ROUNDING] = 0
        return cls(centre, float(y.mean()), slopes)

    def at(self, X: Floats) -> Floats:
        return self.height + (X - self.centre) @ self.slopes

    def reaches(self, height: float) -> float:
        slope = float(self.slopes[0])
        return float(self.centre[0]) + (height - self.height) / slope if slope else np.nan

    def errors(self, X: Floats, y: Floats) -> int:
        return int(np.count_nonzero((self.at(X) > 0.5) != y))

    def impossible(self, X: Floats) -> int:
        """How many rows it puts below 0 or above 1."""
        return int(np.count_nonzero(np.abs(self.at(X) - 0.5) > 0.5 + _ROUNDING))


class Pull(NamedTuple):
    """What far rows do. Each pair is without them and then with them."""

    #: Where one event was made up; None if the data has far rows of its own.
    made_up: float | None
    lines: tuple[Line, Line]
    #: The line's mistakes on the other rows.
    errors: tuple[int, int]
    fits: tuple[LessonFit, LessonFit]


class Rates(NamedTuple):
    """Groups of rows, or ranges of the first feature."""

    #: Each one's values of the features, or the range's median.
    X: Floats
    rows: Ints
    events: Floats
    #: How many events the model expects.
    expected: Floats

    @property
    def rate(self) -> Floats:
        return self.events / self.rows

    @property
    def mixed(self) -> Mask:
        return (self.events > 0) & (self.events < self.rows)

    def misfit(self, parameters: int) -> bool:
        """Whether Pearson's test plainly rejects the model's shape."""
        variance = self.expected * (1 - self.expected / self.rows)
        tested = variance > 1  # the chi-squared approximation fails on the others
        chi2 = np.sum((self.events - self.expected)[tested] ** 2 / variance[tested])
        df = np.count_nonzero(tested) - parameters
        return bool(df > 0 and special.chdtrc(df, chi2) < 0.001)


class Decision(NamedTuple):
    threshold: float
    predicted: Mask
    caught: int
    false_alarms: int

    @property
    def splits(self) -> bool:
        return bool(self.predicted.any() and not self.predicted.all())


@dataclass
class Lesson:
    #: A feature with two values comes after one with many.
    features: list[Feature]
    X: Floats
    y: Floats
    outcome: str
    #: The names of y = 0 and y = 1.
    classes: tuple[str, ...]

    @property
    def event(self) -> str:
        return f"{self.outcome} = {self.classes[1]}"

    @property
    def events(self) -> int:
        return int(self.y.sum())

    @property
    def layout(self) -> Literal["groups", "curves", "plane"]:
        """How a fit is drawn: a mark for each group, an S-curve for each, or a boundary."""
        numbers = sum(not feature.levels for feature in self.features)
        return "groups" if numbers == 0 else "curves" if numbers == 1 else "plane"

    @property
    def held(self) -> list[list[float]]:
        """For each S-curve, the value of the second feature if there is one."""
        return [[value] for f in self.features[1:] for value in f.levels] or [[]]

    @cached_property
    def fit(self) -> LessonFit:
        return LessonFit(self.X, self.y)

    @cached_property
    def opening(self) -> LessonFit:
        """Steps 1 and 2 look at groups, or else at the first feature alone."""
        if self.layout == "groups" or len(self.features) == 1:
            return self.fit
        return LessonFit(self.X[:, :1], self.y)

    @cached_property
    def race(self) -> Race:
        return Race(self.fit)

    @cached_property
    def line(self) -> Line:
        return Line.through(self.opening.X, self.y)

    @cached_property
    def far(self) -> Mask:
        """Rows by features: whether the value lies outside the bulk."""
        return np.column_stack(
            [~f.in_bulk(x) for f, x in zip(self.features, self.X.T, strict=True)]
        )

    @property
    def correlation(self) -> float:
        return float(self.fit.standardised.prod(axis=1).mean()) if len(self.features) == 2 else 0.0

    @property
    def misfit(self) -> bool:
        """Whether the whole model, not just the first feature's, plainly has the wrong shape."""
        return self.opening is self.fit and self.rates.misfit(len(self.fit.best))

    @property
    def may_be_chance(self) -> bool:
        return self.fit.separation is None and self.fit.model.stats.lr_p > 0.05

    @cached_property
    def pull(self) -> Pull | None:
        """None where there is no cut among the rows for far ones to move."""
        near = ~self.far[:, 0]
        X, y = self.opening.X[near], self.y[near]
        if self.layout == "groups" or not np.ptp(y):
            return None
        before = Line.through(X, y)
        if not X.min() < before.reaches(0.5) < X.max():
            return None
        if near.all():
            made_up = self._harmful_place()
            fits = self.opening, LessonFit(np.append(X, made_up)[:, None], np.append(y, 1))
        else:
            made_up, fits = None, (LessonFit(X, y), self.opening)
        after = Line.through(fits[1].X, fits[1].y)
        return Pull(made_up, (before, after), (before.errors(X, y), after.errors(X, y)), fits)

    def _harmful_place(self) -> float:
        """The nearest place on the events' side at which one more plainly harms the line."""
        X, y, span = self.opening.X, self.y, self.features[0].span
        reach = span * np.sign(self.line.slopes[0])
        errors = {}
        for spans in (2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 200):
            place = round(float(X.mean() + spans * reach), -math.floor(math.log10(span)))
            errors[place] = Line.through(np.append(X, place)[:, None], np.append(y, 1)).errors(X, y)
            if errors[place] >= self.line.errors(X, y) + 0.04 * len(y):
                break
        return max(errors, key=errors.__getitem__)

    @cached_property
    def rates(self) -> Rates:
        return self._rates(self.opening, ~self.far[:, 0])

    @cached_property
    def rates_by_curve(self) -> list[Rates]:
        """One for each of `held`."""
        near = ~self.far[:, 0]
        return [self._rates(self.fit, near & (self.X[:, 1:] == at).all(axis=1)) for at in self.held]

    def _rates(self, fit: LessonFit, chosen: Mask) -> Rates:
        X, y = fit.X[chosen], fit.y[chosen]
        keys: Array = X if self.layout == "groups" else _ranges(X[:, 0], y)[:, None]
        if fit.separation and X.shape[1] == 1:  # a range across the jump would blur it
            keys = np.column_stack([keys, np.sign(X - np.mean(fit.overlap))])
        places = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
        rows = np.bincount(places)
        medians = [np.median(X[places == place], axis=0) for place in range(len(rows))]
        return Rates(
            np.reshape(medians, (len(rows), X.shape[1])),
            rows,
            np.bincount(places, y).astype(float),
            np.bincount(places, fit.probability(X)).astype(float),
        )

    def decide(self, threshold: float) -> Decision:
        predicted = self.fit.log_odds(self.X) > special.logit(threshold) + ON_THE_BOUNDARY
        caught = int(self.y[predicted].sum())
        return Decision(threshold, predicted, caught, int(predicted.sum()) - caught)

    @cached_property
    def decision(self) -> Decision:
        """At 0.5, unless that all but ignores the rarer outcome; then at the rate of events."""
        usual, rate = self.decide(0.5), float(self.y.mean())
        rarer = self.y == (rate < 0.5)
        if self.fit.is_flat or np.mean(usual.predicted[rarer] == self.y[rarer]) >= LEAST_FOUND:
            return usual
        digits = 1 - math.floor(math.log10(min(rate, 1 - rate)))
        tried = (self.decide(round(rate, digits + more)) for more in range(6))
        return next((decision for decision in tried if decision.splits), usual)


def _ranges(x: Floats, y: Floats) -> Ints:
    """Each row's range: its own value if values recur often, or one of a few of equal size."""
    distinct, places = np.unique(x, return_inverse=True)
    if len(distinct) <= min(12, len(x) / 4):
        return places
    rarer = min(y.sum(), len(y) - y.sum())
    count = int(np.clip(min(len(x) ** 0.4, rarer / 5), 3, 20))
    return np.searchsorted(np.sort(x), x) * count // max(len(x), 1)
