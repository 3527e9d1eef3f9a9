"""The table that papers print: crude and adjusted odds ratios on the same rows, with events/n."""

from __future__ import annotations

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from logitkit.atomic import atomic_write
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import OptionError, SeparationError, did_you_mean
from logitkit.formula.factors import Coding, Factor, Term, column_names
from logitkit.inference import remedies
from logitkit.model import hypotheses
from logitkit.model.estimation import estimate
from logitkit.model.intervals import profiled_by_default, require_errors, slow_to_profile
from logitkit.model.result import parameter_places
from logitkit.report import markup
from logitkit.report.text import count, listed, method_facts, p_value

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.model.model import Model

_BLANK = ["", ""]


def publication_table(
    model: Model,
    format: str | None = None,
    *,
    path: str | os.PathLike[str] | None = None,
    labels: Mapping[str, str] | None = None,
    per: Mapping[str, float] | None = None,
    digits: int | None = None,
    level: float = 0.95,
    ci: Literal["wald", "profile"] | None = None,
    data: Any = None,
) -> pd.DataFrame | str:
    """A DataFrame of text or, given a format or a path whose ending names one, that text.

    `labels` renames variables ("sex") and levels ("sex=male"). `per` gives a number's odds ratio
    for that many units.
    """
    import pandas as pd

    write = markup.writer(format, path)
    require_errors(model, "intervals for a publication table")
    if not model.encoding.intercept or not model.table_encoding.terms:
        raise OptionError("A publication table needs a model with an intercept and a predictor.")
    if digits is not None and not (isinstance(digits, int) and 0 <= digits <= 15):
        raise OptionError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    maker = _Maker(model.with_rows(data), dict(labels or {}), dict(per or {}), digits, level, ci)
    share = f"({100 * level:g}% CI)"
    header = ["Variable", "Level", "Events/n", f"Crude OR {share}", "Crude p"]
    header += [f"Adjusted OR {share}", "Adjusted p"]
    header[:0] = ["Outcome"] * (model.outcome.kind == "multinomial")
    rows, notes = list(maker.rows()), maker.notes()
    if write is None:
        table = pd.DataFrame(rows, columns=header)
        table.attrs["notes"] = notes
        return table
    text = write(markup.Table(header, rows, len(header) - 5, notes))
    if path is not None:
        with atomic_write(path) as file:
            file.write(text.encode())
    return text


@dataclass
class _Figures:
    """One fit's model and coefficient table."""

    model: Model
    table: pd.DataFrame


@dataclass
class _Maker:
    model: Model
    labels: dict[str, str]
    per: dict[str, float]
    digits: int | None
    level: float
    ci: Literal["wald", "profile"] | None

    def __post_init__(self) -> None:
        self.encoding, self.training = self.model.table_encoding, self.model.training()
        self._check_names()
        self.adjusted = _Figures(self.model, self.model.table(self.ci, self.level))
        self.facts = remedies.column_facts(self.training.objective.design)
        self.slots = dict(zip(self.encoding.names, self.encoding.slots, strict=True))
        self.crude: dict[tuple[str, ...], _Figures | None] = {}
        self.any_shrunk = False

    def _check_names(self) -> None:
        factors = [f for f in self.encoding.factors if f is not self.encoding.offset]
        known = [_key(f) for f in factors] + [f.name for f in factors]
        known += [f"{_key(f)}={level}" for f in factors for level in f.levels]
        known += [term.name for term in self.encoding.terms]
        for name in self.labels.keys() - set(known):
            raise OptionError(f"There is no {name!r} to label.{did_you_mean(str(name), known)}")
        numbers = [f.name for f in factors if not f.levels and not f.basis]
        for name, units in self.per.items():
            if name not in numbers:
                hint = did_you_mean(str(name), numbers)
                raise OptionError(f"per= is for numeric terms, and {name!r} is none.{hint}")
            if not isinstance(units, int | float | np.number) or not 0 < units < math.inf:
                raise OptionError(f"per= needs a positive number for {name!r}, not {units!r}.")

    def rows(self) -> Iterator[list[str]]:
        multinomial = self.model.outcome.kind == "multinomial"
        for number, outcome in enumerate(self.model.classes[1:], 1):
            for term in self.encoding.terms:
                for row in self._term_rows(term, number):
                    yield [str(outcome)] * multinomial + row

    def _term_rows(self, term: Term, number: int) -> Iterator[list[str]]:
        fits, totals = [self._crude(term), self.adjusted], self.facts.class_totals
        for coding in term.codings:
            names, factors = column_names(coding), [factor for factor, _ in coding]
            title = self.labels.get(term.name) or " × ".join(map(self._title, factors))
            if any(factor.basis for factor in factors):  # a basis column's ratio means nothing
                tests = [self._joint(fit, term) for fit in fits]
                yield [title, "", _share(totals[:, 0], number), *tests[0], *tests[1]]
                return
            units = math.prod(self.per.get(factor.name, 1) for factor in factors)
            if len(coding) == 1 and coding[0][1]:
                rest = totals[:, 0] - totals[:, [self.slots[name] for name in names]].sum(axis=1)
                level = self._level(factors[0], factors[0].levels[factors[0].reference])
                marks = [["Reference", ""] if fit else _BLANK for fit in fits]
                yield [title, level, _share(rest, number), *marks[0], *marks[1]]
            for name, level in zip(names, self._levels(coding), strict=True):
                slot = self.slots[name]
                if len(coding) == 1 and not level and self.facts.indicator[slot] and units == 1:
                    zeros = _share(totals[:, 0] - totals[:, slot], number)
                    marks = [["Reference", ""] if fit else _BLANK for fit in fits]
                    yield [title, "0", zeros, *marks[0], *marks[1]]
                    level, counted = "1", slot
                elif not all(factor.levels for factor in factors):
                    each = "per unit" if units == 1 else f"per {units:g}"
                    level, counted = f"{level}, {each}" if level else each, 0
                else:
                    counted = slot
                share = _share(totals[:, counted], number) if counted or len(coding) == 1 else ""
                cells = [self._ratio(fit, name, number, units) for fit in fits]
                yield [title, level, share, *cells[0], *cells[1]]

    def _title(self, factor: Factor) -> str:
        return self.labels.get(factor.name) or self.labels.get(_key(factor), _key(factor))

    def _level(self, factor: Factor, level: str) -> str:
        return self.labels.get(f"{_key(factor)}={level}", level)

    def _levels(self, coding: Coding) -> list[str]:
        """In the order of the columns, in which the first factor's levels change fastest."""
        choices = [
            [
                self._level(f, x)
                for k, x in enumerate(f.levels)
                if not (reduced and k == f.reference)
            ]
            for f, reduced in reversed(coding)
            if f.levels
        ]
        return [" × ".join(reversed(levels)) for levels in itertools.product(*choices)]

    def _crude(self, term: Term) -> _Figures | None:
        """The fit of a variable's own terms alone. An interaction has none."""
        if len(term.factors) > 1:
            return None
        if term.variables not in self.crude:
            self.crude[term.variables] = self._fit_alone(term.variables)
        return self.crude[term.variables]

    def _fit_alone(self, variables: tuple[str, ...]) -> _Figures | None:
        model, rows = self.model, self.training.rows
        own = [t for t in self.encoding.terms if t.variables == variables and len(t.factors) == 1]
        free = np.arange(len(model.estimate.theta)) % model.estimate.width == 0
        places = parameter_places(model.encoding, model.estimate.equations)
        free[places[hypotheses.coefficients_in(model, own)]] = True
        options = replace(model.options, solver="auto", max_iter=None)
        try:
            with borrowed_cores_for(rows.blocks):
                result, training = estimate(rows, options, free)
        except SeparationError:  # with separation="limit", when nothing finite is left
            return None
        alone = type(model)(
            None, model.encoding, model.outcome, model.roles, options, result, training
        )
        return _Figures(alone, alone.table(self.ci, self.level))

    def _joint(self, fit: _Figures | None, term: Term) -> list[str]:
        if fit is None:
            return _BLANK
        test = hypotheses.test_name(fit.model, None)
        p = hypotheses.term_tester(fit.model, test, None)(term).p
        return ["Curve", p_value(p)]

    def _ratio(self, fit: _Figures | None, name: str, number: int, units: float) -> list[str]:
        if fit is None:
            return _BLANK
        model, separation = fit.model, fit.model.separation
        key: Any = (model.classes[number], name) if model.outcome.kind == "multinomial" else name
        row: Any = fit.table.iloc[fit.table.index.get_loc(key)]
        if math.isnan(row["coef"]):
            return ["Not estimable", ""]
        with np.errstate(over="ignore"):
            ratios = np.exp(units * row[["coef", "lower", "upper"]].to_numpy(float))
        digits = _enough_digits(*ratios[1:]) if self.digits is None else self.digits
        ratio, lower, upper = (_odds(value, digits) for value in ratios)
        marked = separation is not None and key in separation.terms
        self.any_shrunk |= marked
        text = f"{ratio} ({lower} to {upper})" if lower else ratio
        return [text + " †" * marked, p_value(row["p"])]

    def notes(self) -> list[str]:
        """Call after `rows`."""
        model, stats = self.model, self.model.stats
        what = f"The event is {model.outcome.describe()}"
        if model.outcome.kind == "multinomial":
            what = f"Odds are of each outcome against {model.classes[0]}"
        profiled = self.ci == "profile" or (
            self.ci is None and bool(model.options.firth) and profiled_by_default(model)
        )
        dropped = f" ({stats.rows_dropped:,} with a missing value left out)"
        notes = [
            f"OR, odds ratio; CI, {'profile-likelihood' if profiled else 'Wald'} confidence "
            f"interval. {what}. All models use the same {count(stats.nobs)} observations"
            f"{dropped * bool(stats.rows_dropped)}. Adjusted ratios allow for every term shown."
        ]
        notes += [f"{name}: {text}." for name, text in method_facts(model)]
        if model.options.sampling:
            notes.append("Events/n are sums of sampling weights.")
        if any(len(term.factors) > 1 for term in self.encoding.terms):
            notes.append(
                "For a variable in an interaction, the adjusted ratio holds where the other "
                "variable is zero or at its reference."
            )
        alone = Counter(t.variables for t in self.encoding.terms if len(t.factors) == 1)
        if repeated := [" and ".join(names) for names, terms in alone.items() if terms > 1]:
            notes.append(
                f"No one ratio describes {listed(repeated)}: the terms of a variable change "
                "together, and its crude model has them all."
            )
        if self.any_shrunk:
            profiled |= self.ci is None and model.result.cov == "model"
            profiled &= self.ci is not None or not slow_to_profile(model)
            remedy = {
                "shrink": "it is shrunk by a weak prior"
                + " and its interval is profiled" * profiled,
                "limit": "its limit is shown",
            }[model.options.separation]
            remedy = "Firth's estimate is shown" if model.options.firth else remedy
            notes.append(f"† The ratio has no finite maximum (separation); {remedy}.")
        return notes


def _key(factor: Factor) -> str:
    """A factor that is a column, or categories or a curve made from one, goes by its name."""
    return str(factor.expression[1]) if factor.expression[0] == "column" else factor.name


def _share(totals: Any, number: int) -> str:
    events, n = (count(round(float(total), 2) + 0.0) for total in (totals[number], totals.sum()))
    return f"{events}/{n}"


def _enough_digits(lower: float, upper: float) -> int:
    """Two, or as many more as keep an interval from reading 1.00 to 1.00."""
    narrow = lower > 0.5 and 1e-12 < upper - lower < 0.03
    return math.ceil(math.log10(3 / (upper - lower))) if narrow else 2


def _odds(value: float, digits: int) -> str:
    """To a fixed number of decimals, unless that would show a finite ratio as 0 or at length."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞"
    if value >= 1e6 or 0 < value < 0.5 * 10.0**-digits:
        return f"{value:.2g}"
    return f"{value:.{digits}f}"
