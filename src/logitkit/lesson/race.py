"""Gradient descent at four learning rates, and the cost that they descend."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit import textbook
from logitkit.arrays import Floats
from logitkit.feedback import Notice
from logitkit.lesson.fitted import LessonFit

STEPS = 100
_GRID = 35
#: A run has arrived once its cost stays within this share of the whole fall to the minimum.
_CLOSE = 2e-4


class Run(NamedTuple):
    rate: float
    descent: textbook.Descent
    #: The step from which it stays at the minimum; None if it never does.
    arrival: int | None

    @property
    def overshoots(self) -> bool:
        return self.descent.first_rise is not None

    @property
    def bounces(self) -> bool:
        return self.arrival is None and bool((np.diff(self.descent.costs[-20:]) > 1e-12).any())


@dataclass
class Race:
    fit: LessonFit

    @cached_property
    def runs(self) -> list[Run]:
        """A slow rate, a fair one, the safe one and a large one."""
        safe = textbook.safe_learning_rate(self.fit.standardised)
        return [*map(self._run, (0.1, 1.0, float(int(safe)))), self._wild_run(safe)]

    def _wild_run(self, safe: float) -> Run:
        fit = self.fit
        if fit.separation == "complete":  # the cost flattens out, so no rate is unstable for long
            return self._run(10.0 * int(safe))
        ones = np.column_stack([np.ones(len(fit.y)), fit.standardised])
        hessian = ones.T * textbook.sigmoid_derivative(ones @ fit.best) @ ones / len(ones)
        # Past 2 / the sharpest curvature, each step near the minimum overshoots by more.
        unstable = 2 / max(np.linalg.eigvalsh(hessian)[-1], 0.002)
        for excess in (1.03, 1.1, 1.3, 1.6):  # the gentlest that is plain to see
            run = self._run(float(f"{excess * unstable:.2g}"))
            above = run.descent.costs - fit.least_cost
            if run.bounces and above[-10:].mean() > 0.2 * above[0]:
                break
        return run

    def _run(self, rate: float) -> Run:
        with warnings.catch_warnings(action="ignore", category=Notice):
            descent = textbook.gradient_descent(self.fit.standardised, self.fit.y, rate, STEPS)
        above = descent.costs - self.fit.least_cost
        away = np.flatnonzero(above > max(_CLOSE * above[0], 1e-12))
        arrival = int(away.max(initial=-1)) + 1
        return Run(rate, descent, None if self.fit.separation or arrival > STEPS else arrival)

    @property
    def goal(self) -> Floats:
        """The minimum or, if there is none, as far as the safe rate gets."""
        return self.runs[2].descent.theta if self.fit.separation else self.fit.best

    @cached_property
    def surface(self) -> tuple[Floats, Floats, Floats]:
        """The cost over the last two parameters, with any other held at the goal's value."""
        calm = [run.descent.thetas for run in self.runs[:3] if not run.overshoots]
        seen = np.vstack([self.goal, *calm])[:, -2:]
        low, high = seen.min(axis=0), seen.max(axis=0)
        middle = (low + high + 2 * self.goal[-2:]) / 4
        reach = np.array([1.3, 1.0]) * max((high - low).max(), 0.1)
        across, up = np.linspace(middle - reach, middle + reach, _GRID).T
        X, y, held = self.fit.standardised, self.fit.y, self.goal[:-2]
        return (
            across,
            up,
            np.array([[textbook.cost([*held, a, b], X, y) for a in across] for b in up]),
        )
