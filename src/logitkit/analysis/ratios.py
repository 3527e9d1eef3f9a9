"""A model's odds ratios: each coefficient that is one, and the contrasts of an interaction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitkit.analysis import coefficients, intervals, mixed_refits
from logitkit.arrays import Floats, Mask
from logitkit.fitting.record import Fit
from logitkit.inference import contrasts, wald
from logitkit.inference.contrasts import Predictor
from logitkit.inference.estimate import NOT_ESTIMABLE
from logitkit.inference.profile import Surface, profile

FIGURES = ["coef", "lower", "upper", "p", "se"]
_NEEDS_ROWS = "a profile needs the training rows, given as data="
_TOO_MANY = "there are too many shrunk terms to profile unless ci='profile' asks for it"
_LOST = "its profile could not be followed in double precision"


class Ratio(NamedTuple):
    """On the scale of log odds. NaN where there is no such figure."""

    value: float
    lower: float
    upper: float
    p: float
    se: float = np.nan
    #: Whether separation leaves it without a finite maximum.
    diverges: bool = False
    #: Why it has no value or no interval, to follow a colon.
    why_blank: str | None = None

    def times(self, units: float) -> Ratio:
        value, lower, upper = (float(units * figure) for figure in self[:3])
        if units < 0:
            lower, upper = upper, lower
        return self._replace(value=value, lower=lower, upper=upper, se=abs(units) * self.se)


def against_first_class(fit: Fit, by_equation: Floats) -> Floats:
    """A penalised multinomial fit gives every class an equation. Only differences are ratios."""
    if len(by_equation) < len(fit.classes):
        return by_equation
    return by_equation[1:] - by_equation[:1]


def arbitrary(fit: Fit) -> Mask:
    """Which of `model.coef` would differ if another dependent column had been dropped."""
    if fit.estimate.dependences is None:
        return ~fit.estimated
    return wald.not_estimable(fit.estimate, fit.functions())


class Ratios:
    """By the method that `model.table(ci, level)` uses.

    A multinomial model has ratios for each later class against the first. Other models have one
    *outcome*.
    """

    def __init__(self, fit: Fit, ci: Any = None, level: float = 0.95) -> None:
        self._fit, self._ci, self._level = fit, ci, level
        table = coefficients.as_table(fit, ci, level)[FIGURES].to_numpy()
        table = np.where(arbitrary(fit)[:, None], np.nan, table)
        equations = fit.estimate.equations
        #: The coefficients as ratios: outcomes by `fit.columns` by `FIGURES`.
        self.figures = against_first_class(fit, table.reshape(equations, -1, len(FIGURES)))
        #: Outcomes by `fit.columns`.
        self.diverging = fit.diverging.reshape(equations, -1)[-len(self.figures) :]
        #: The class that each outcome's odds are of; None unless the model is multinomial.
        self.outcomes = fit.classes[1:] if fit.outcome.kind == "multinomial" else (None,)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self._fit.columns)}

    def of(self, predictor: Predictor) -> list[list[Ratio]]:
        """By outcome, then in the order of `predictor.comparisons()`."""
        if not predictor.is_plain:
            encoding, factor = self._fit.table_encoding, predictor.factor
            assert factor is not None
            changes = (contrasts.contrast(encoding, factor, *c) for c in predictor.comparisons())
            return self.of_changes(list(changes))
        places = [self._places[column] for column in predictor.terms[0].columns]
        return [
            [self._of_coefficient(outcome, place) for place in places]
            for outcome in range(len(self.outcomes))
        ]

    def of_changes(self, changes: Sequence[Floats]) -> list[list[Ratio]]:
        """By outcome, then for each change in the columns, which is given by slot."""
        slots = self._fit.encoding.slots[-len(self._fit.columns) :]
        # A change in one column takes that coefficient's figures, whose profile may be saved.
        moved = [np.flatnonzero(change[slots]) for change in changes]
        wider = [change for change, places in zip(changes, moved, strict=True) if len(places) != 1]
        found = []
        for outcome, contrasted in enumerate(map(iter, self._of_contrasts(wider))):
            found.append(
                [
                    self._of_coefficient(outcome, places[0]).times(change[slots[places[0]]])
                    if len(places) == 1
                    else next(contrasted)
                    for change, places in zip(changes, moved, strict=True)
                ]
            )
        return found

    def _of_coefficient(self, outcome: int, place: int) -> Ratio:
        fit, figures = self._fit, self.figures[outcome, place]
        diverges, cause = bool(self.diverging[outcome, place]), None
        if fit.estimate.root is not None and np.isnan(figures[:3]).any():
            chosen = np.array([outcome * len(fit.columns) + place])
            (cause,) = wald.why_blank(fit.estimate, fit.functions(chosen))
            cause = cause or (NOT_ESTIMABLE if np.isnan(figures[0]) else self._why_not_profiled())
        value, lower, upper, p, se = figures.tolist()
        return Ratio(value, lower, upper, p, se, diverges, cause)

    def _of_contrasts(self, changes: Sequence[Floats]) -> list[list[Ratio]]:
        if not changes:
            return [[] for _ in self.outcomes]
        fit, estimate = self._fit, self._fit.estimate
        functions = estimate.family.directions(np.transpose(changes))
        by_outcome = against_first_class(fit, np.array(np.hsplit(functions, estimate.equations)))
        functions = np.hstack(list(by_outcome))
        values, errors = wald.values_and_errors(estimate, functions)
        df = wald.degrees_of_freedom(estimate, functions)
        table = coefficients.wald_table(values, errors, self._level, df)
        figures = table[[coefficients.COLUMNS.index(name) for name in FIGURES]]
        causes, diverging = wald.why_blank(estimate, functions), self._diverge(functions)
        known = np.isfinite(values) & functions.any(axis=0)
        penalised = known & (diverging | bool(fit.options.firth))
        penalised &= intervals.wants_profile(fit) and self._ci != "wald"
        plain = known & ~penalised & (self._ci == "profile")
        figures[1:4, penalised] = self._profile(functions[:, penalised], penalised=True)
        figures[1:3, plain] = self._profile(functions[:, plain], penalised=False)[:2]
        for j in np.flatnonzero((penalised | plain) & np.isnan(figures[1])):
            causes[j] = self._why_not_profiled() or _LOST
        ratios = list(map(Ratio, *figures.tolist(), diverging.tolist(), causes))
        return [ratios[k : k + len(changes)] for k in range(0, len(ratios), len(changes))]

    def _why_not_profiled(self) -> str | None:
        if self._ci is None and intervals.too_many_to_profile(self._fit):
            return _TOO_MANY
        return None if self._fit.has_rows else _NEEDS_ROWS

    def _profile(self, functions: Floats, penalised: bool) -> Floats:
        """Rows of lower limits, upper limits and, under a penalty, p-values."""
        fit = self._fit
        if not functions.size or self._why_not_profiled():
            return np.full((3, functions.shape[1]), np.nan)
        if fit.result.random is not None:
            return mixed_refits.profile(fit, functions, self._level, penalised)
        training = fit.training()
        assert training.optimum is not None and training.maximum is not None
        if penalised:
            surface = Surface.around(training.optimum, training.maximum.separated)
        else:  # under separation, what is estimable keeps the limit's figures
            surface = Surface.around(training.maximum.optimum)
        nulls = np.zeros(functions.shape[1]) if penalised else None
        return profile(surface, functions, self._level, nulls)

    def _diverge(self, functions: Floats) -> Mask:
        fit, estimate = self._fit, self._fit.estimate
        if fit.separation is not None and estimate.flat is None:
            if fit.has_rows and fit.result.random is not None:
                flat = mixed_refits.diverging_directions(fit)
            elif fit.has_rows:
                maximum = fit.training().maximum
                assert maximum is not None and maximum.separated is not None
                flat = maximum.separated.flat
            else:  # all that is known is which coefficients diverge
                flat = fit.functions(fit.diverging)
            estimate = replace(estimate, flat=flat)
        return wald.undetermined(estimate, functions)
