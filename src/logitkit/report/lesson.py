"""The lesson's figures, worked out on the user's own rows with `logitkit.textbook`."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit import textbook
from logitkit.arrays import Floats
from logitkit.feedback import Notice
from logitkit.model.fitting import fit_arrays
from logitkit.model.model import Model

STEPS = 100
_GRID = 45


class Line(NamedTuple):
    """A least-squares line, used as a classifier: the event wherever it is above 0.5."""

    slope: float
    intercept: float
    errors: int

    def at(self, x: Floats) -> Floats:
        return self.intercept + self.slope * x

    def reaches(self, height: float) -> float:
        return (height - self.intercept) / self.slope if self.slope else np.nan


class FarPoint(NamedTuple):
    x: float
    line: Line
    #: The logistic fit's cut, without the point and with it.
    cuts: list[float]


@dataclass
class Lesson:
    X: Floats
    y: Floats
    #: The model's intercept and slopes, in the columns' own units.
    theta: Floats

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(self.X.mean(axis=0))

    @cached_property
    def sd(self) -> Floats:
        return np.asarray(self.X.std(axis=0))

    @cached_property
    def standardised(self) -> Floats:
        return (self.X - self.mean) / self.sd

    @cached_property
    def best(self) -> Floats:
        """`theta` for the standardised columns."""
        return np.append(self.theta[0] + self.theta[1:] @ self.mean, self.theta[1:] * self.sd)

    @cached_property
    def line(self) -> Line:
        return self._line(self.X[:, 0], self.y)

    def _line(self, x: Floats, y: Floats) -> Line:
        away = x - x.mean()
        slope = float(away @ y / (away @ away))
        slope = slope if abs(slope) * np.ptp(x) > 1e-12 else 0.0
        intercept = float(y.mean() - slope * x.mean())
        errors = np.count_nonzero((intercept + slope * self.X[:, 0] > 0.5) != self.y)
        return Line(slope, intercept, int(errors))

    @cached_property
    def far_point(self) -> FarPoint:
        """The nearest made-up event, on the events' side, that plainly harms the line."""
        x, y = self.X[:, 0], np.append(self.y, 1)
        side = -1 if self.line.slope < 0 else 1
        places = [
            round(x.mean() + side * spans * np.ptp(x), -math.floor(math.log10(np.ptp(x))))
            for spans in (2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 200)
        ]
        tried = [(far, self._line(np.append(x, far), y)) for far in places]
        harmful = (pair for pair in tried if pair[1].errors >= self.line.errors + 0.04 * len(x))
        far, line = next(harmful, max(tried, key=lambda pair: pair[1].errors))
        cuts = self._alone.boundary().cut, _quiet_fit(np.append(x, far), y).boundary().cut
        return FarPoint(far, line, [np.nan if cut is None else cut for cut in cuts])

    @cached_property
    def _alone(self) -> Model:
        return _quiet_fit(self.X[:, 0], self.y)

    def first_alone(self, x: Floats) -> Floats:
        """The log odds by the first feature alone."""
        intercept, slope = map(float, self._alone.coef)
        return intercept + slope * x

    @cached_property
    def descents(self) -> dict[float, textbook.Descent]:
        """By learning rate: a slow one, a fair one, the safe one and one too large to settle."""
        Z, safe = self.standardised, textbook.safe_learning_rate(self.standardised)
        ones = np.column_stack([np.ones(len(Z)), Z])
        hessian = ones.T * textbook.sigmoid_derivative(ones @ self.best) @ ones / len(Z)
        # Past 2 / the sharpest curvature, each step near the minimum overshoots by more.
        unstable = min(2 / max(np.linalg.eigvalsh(hessian)[-1], 1e-9), 100)
        runs = {rate: self._descend(rate) for rate in (0.1, 1.0, float(int(safe)))}
        least = textbook.cost(self.best, Z, self.y)
        for excess in (1.03, 1.1, 1.3, 1.6):  # the gentlest that is plain to see
            wild = self._descend(rate := float(f"{excess * unstable:.2g}"))
            if wild.costs[-10:].mean() - least > 0.2 * (wild.costs[0] - least):
                break
        return runs | {rate: wild}

    def _descend(self, rate: float) -> textbook.Descent:
        with warnings.catch_warnings(action="ignore", category=Notice):
            return textbook.gradient_descent(self.standardised, self.y, rate, STEPS)

    @cached_property
    def surface(self) -> tuple[Floats, Floats, Floats]:
        """The cost over the last two parameters, with any other at its best value."""
        calm = [d.thetas[:, -2:] for d in self.descents.values() if d.first_rise is None]
        seen = np.vstack([self.best[-2:], *calm])
        low, high = seen.min(axis=0), seen.max(axis=0)
        size = max((high - low).max(), 0.1)
        reach = np.array([1.05, 0.8]) * size
        middle = (low + high + 2 * self.best[-2:]) / 4
        across, up = np.linspace(middle - 1.25 * reach, middle + 1.25 * reach, _GRID).T
        costs = [
            [textbook.cost([*self.best[:-2], a, b], self.standardised, self.y) for a in across]
            for b in up
        ]
        return across, up, np.array(costs)


def _quiet_fit(x: Floats, y: Floats) -> Model:
    with warnings.catch_warnings(action="ignore", category=Notice):
        return fit_arrays(x, y)
