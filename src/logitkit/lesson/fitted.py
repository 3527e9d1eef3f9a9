"""A logistic fit to the lesson's rows, which takes separated rows as they are."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitkit import textbook
from logitkit.arrays import Floats
from logitkit.feedback import Notice
from logitkit.model.fitting import fit_arrays
from logitkit.model.model import Model

#: A ridge so weak that the fit is the limit to the eye, yet finite.
_FAINT_RIDGE = 1e-9
#: The log odds, 95%, that a separating boundary gives the rows nearest to it.
_MARGIN = 3.0


@dataclass
class LessonFit:
    X: Floats
    y: Floats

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
    def model(self) -> Model:
        """On the standardised columns. If they are separated, its slopes owe much to a prior."""
        return self._fit()

    def _fit(self, **options: Any) -> Model:
        with warnings.catch_warnings(action="ignore", category=Notice):
            return fit_arrays(self.standardised, self.y, **options)

    @property
    def separation(self) -> str | None:
        return None if self.model.separation is None else self.model.separation.type

    @property
    def least_cost(self) -> float:
        """The minimum or, for separated rows, the floor that the cost falls towards."""
        return max(self.model.stats.deviance, 0.0) / (2 * len(self.y))

    @cached_property
    def best(self) -> Floats:
        """θ for the standardised columns. Separated rows have no best, so one that is good."""
        if self.separation == "complete":
            return _widest_margin(self.standardised, self.y)
        model = self._fit(alpha=_FAINT_RIDGE) if self.separation else self.model
        theta = model.coef.fillna(0).to_numpy()
        return np.where(np.abs(theta) < 1e-8, 0.0, theta)

    @property
    def theta(self) -> Floats:
        """`best` in the columns' own units."""
        slopes = self.best[1:] / self.sd
        return np.append(self.best[0] - slopes @ self.mean, slopes)

    @property
    def is_flat(self) -> bool:
        return not self.best[1:].any()

    def diverges(self, column: int) -> bool:
        separation = self.model.separation
        return separation is not None and self.model.coef.index[1 + column] in separation.terms

    @property
    def overlap(self) -> tuple[float, float]:
        """For one separated feature: the top of the lower class and the bottom of the upper."""
        upper = self.y == (self.best[1] > 0)
        return float(self.X[~upper].max()), float(self.X[upper].min())

    def log_odds(self, X: Floats) -> Floats:
        return np.asarray(self.best[0] + (X - self.mean) / self.sd @ self.best[1:])

    def probability(self, X: Floats) -> Floats:
        return np.asarray(textbook.sigmoid(self.log_odds(X)))

    def cut(self, threshold: float = 0.5, *second: float) -> float:
        """The first feature's value where the probability is `threshold`; NaN if it has no say."""
        if not self.best[1]:
            return np.nan
        at_mean = self.log_odds(np.array([self.mean[0], *second]))
        return float(self.mean[0] + (np.log(threshold / (1 - threshold)) - at_mean) / self.theta[1])

    def odds_ratio(self, column: int, step: float) -> Floats:
        """For a rise of `step` in that column, with Wald's 95% limits."""
        logs = self.model.table(ci="wald").iloc[1 + column][["coef", "lower", "upper"]]
        return np.asarray(np.exp((logs.to_numpy(float) * step / self.sd[column]).clip(-700, 700)))


def _widest_margin(X: Floats, y: Floats) -> Floats:
    """The boundary that leaves the most room on both sides. For one column, the gap's middle."""
    from scipy.optimize import linprog

    signed = (2 * y - 1)[:, None] * np.column_stack([np.ones(len(X)), X])
    found = linprog(  # the unknowns are θ and then the margin, which every row must clear
        c=[0] * signed.shape[1] + [-1],
        A_ub=np.column_stack([-signed, np.ones(len(X))]),
        b_ub=np.zeros(len(X)),
        bounds=[(None, None), *[(-1, 1)] * X.shape[1], (None, None)],
    ).x
    return np.asarray(found[:-1] * _MARGIN / max(found[-1], 1e-12))
