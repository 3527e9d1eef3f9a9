"""A model's odds ratios: each coefficient that is one, and the contrasts of an interaction."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.analysis import coefficients, intervals
from logitkit.arrays import Floats, Mask
from logitkit.data.threads import borrowed_cores_for
from logitkit.fitting.record import Fit
from logitkit.inference import contrasts, wald
from logitkit.inference.contrasts import Predictor
from logitkit.inference.estimate import NOT_ESTIMABLE
from logitkit.inference.profile import Surface, profile

_FIGURES = ["coef", "lower", "upper", "p"]
_NEEDS_ROWS = "a profile needs the training rows, given as data="
_TOO_MANY = "there are too many shrunk terms to profile unless ci='profile' asks for it"
_LOST = "its profile could not be followed in double precision"


class Ratio(NamedTuple):
    """On the scale of log odds. NaN where there is no such figure."""

    value: float
    lower: float
    upper: float
    p: float
    #: Whether separation leaves it without a finite maximum.
    diverges: bool = False
    #: Why it has no value or no interval, to follow a colon.
    why_blank: str | None = None

    def times(self, units: float) -> Ratio:
        value, lower, upper = (units * figure for figure in self[:3])
        return self._replace(value=value, lower=lower, upper=upper)


def arbitrary(fit: Fit) -> Mask:
    """Which of `model.coef` would differ if another dependent column had been dropped."""
    if fit.estimate.dependences is None:
        return ~fit.estimated
    return wald.not_estimable(fit.estimate, fit.functions())


class Ratios:
    """By the method that `model.table(ci, level)` uses."""

    def __init__(self, fit: Fit, ci: Any = None, level: float = 0.95) -> None:
        self._fit, self._ci, self._level = fit, ci, level
        table, equations = (
            coefficients.as_table(fit, ci, level)[_FIGURES].to_numpy(),
            fit.estimate.equations,
        )
        table = np.where(arbitrary(fit)[:, None], np.nan, table)
        self._table = table.reshape(equations, -1, len(_FIGURES))
        self._diverging = fit.diverging.reshape(equations, -1)
        self._places = {name: place for place, name in enumerate(fit.columns)}

    def of(self, predictor: Predictor) -> list[list[Ratio]]:
        """By equation, then in the order of `predictor.comparisons()`."""
        if not predictor.is_plain:
            return self._of_contrasts(predictor)
        places = [self._places[column] for column in predictor.terms[0].columns]
        return [
            [self._of_coefficient(equation, place) for place in places]
            for equation in range(len(self._table))
        ]

    def _of_coefficient(self, equation: int, place: int) -> Ratio:
        fit, figures = self._fit, self._table[equation, place]
        diverges, cause = bool(self._diverging[equation, place]), None
        if fit.estimate.root is not None and np.isnan(figures[:3]).any():
            chosen = np.array([equation * len(self._places) + place])
            (cause,) = wald.why_blank(fit.estimate, fit.functions(chosen))
            cause = cause or (NOT_ESTIMABLE if np.isnan(figures[0]) else self._why_not_profiled())
        value, lower, upper, p = figures.tolist()
        return Ratio(value, lower, upper, p, diverges, cause)

    def _of_contrasts(self, predictor: Predictor) -> list[list[Ratio]]:
        fit, estimate, factor = self._fit, self._fit.estimate, predictor.factor
        assert factor is not None
        encoding = fit.table_encoding
        by_slot = [contrasts.contrast(encoding, factor, *one) for one in predictor.comparisons()]
        functions = estimate.family.directions(np.transpose(by_slot))
        values, errors = wald.values_and_errors(estimate, functions)
        table = coefficients.wald_table(values, errors, self._level, estimate.df)
        figures = table[[coefficients.COLUMNS.index(name) for name in _FIGURES]]
        causes, diverging = wald.why_blank(estimate, functions), self._diverge(functions)
        known = np.isfinite(values) & functions.any(axis=0)
        penalised = known & (diverging | bool(fit.options.firth))
        penalised &= intervals.wants_profile(fit) and self._ci != "wald"
        plain = known & ~penalised & (self._ci == "profile")
        figures[1:, penalised] = self._profile(functions[:, penalised], penalised=True)
        figures[1:3, plain] = self._profile(functions[:, plain], penalised=False)[:2]
        for j in np.flatnonzero((penalised | plain) & np.isnan(figures[1])):
            causes[j] = self._why_not_profiled() or _LOST
        ratios = list(map(Ratio, *figures.tolist(), diverging.tolist(), causes))
        return [ratios[k : k + len(by_slot)] for k in range(0, len(ratios), len(by_slot))]

    def _why_not_profiled(self) -> str | None:
        if self._ci is None and intervals.too_many_to_profile(self._fit):
            return _TOO_MANY
        return None if self._fit.has_rows else _NEEDS_ROWS

    def _profile(self, functions: Floats, penalised: bool) -> Floats:
        """Rows of lower limits, upper limits and, under a penalty, p-values."""
        fit = self._fit
        if not functions.size or self._why_not_profiled():
            return np.full((3, functions.shape[1]), np.nan)
        training = fit.training()
        assert training.optimum is not None and training.maximum is not None
        with borrowed_cores_for(training.rows.blocks):
            if penalised:
                surface = Surface.around(training.optimum, training.maximum.separated)
            else:  # under separation, what is estimable keeps the limit's figures
                surface = Surface.around(training.maximum.optimum)
            nulls = np.zeros(functions.shape[1]) if penalised else None
            return profile(surface, functions, self._level, nulls)

    def _diverge(self, functions: Floats) -> Mask:
        fit, estimate = self._fit, self._fit.estimate
        if fit.separation is not None and estimate.flat is None:
            if fit.has_rows:
                maximum = fit.training().maximum
                assert maximum is not None and maximum.separated is not None
                flat = maximum.separated.flat
            else:  # all that is known is which coefficients diverge
                flat = fit.functions(self._diverging.ravel())
            estimate = replace(estimate, flat=flat)
        return wald.undetermined(estimate, functions)
