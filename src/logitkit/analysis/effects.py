"""Average marginal effects and adjusted curves: what a variable does on the probability scale."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from logitkit.analysis import coefficients
from logitkit.analysis.hypotheses import notify_causes
from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import DataError, OptionError, did_you_mean
from logitkit.fitting.record import Fit
from logitkit.formula.levels import spell
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.rows import make_block
from logitkit.inference import remedies, wald
from logitkit.inference.averages import Averager
from logitkit.solve.costs import MOST_HESSIAN_SIZE
from logitkit.tables.columns import Frame

if TYPE_CHECKING:
    import pandas as pd


_CURVE_POINTS = 50


class _Averages:
    """Averages over a model's training rows, each an array of outputs by (1 + parameters)."""

    def __init__(self, fit: Fit) -> None:
        fit.require("probabilities", "An effect on the probability")
        if len(fit.estimate.theta) > MOST_HESSIAN_SIZE:
            raise OptionError(f"Effects are computed for up to {MOST_HESSIAN_SIZE:,} coefficients.")
        self.fit, self.encoding = fit, fit.table_encoding
        self.training, self.total = fit.training(), sum(fit.stats.class_counts)
        balance = None
        if (prevalence := fit.options.prevalence) is not None:
            share = fit.stats.events / self.total
            balance = (1 - prevalence) / (1 - share), prevalence / share
        self.averager = Averager(fit.estimate, balance)
        slot_of = dict(zip(self.encoding.names, self.encoding.slots, strict=True))
        self.terms: dict[str, list[Any]] = {}
        self.slots: dict[str, Ints] = {}
        for term in self.encoding.terms:
            for name in term.variables:
                self.terms.setdefault(name, []).append(term)
        for name, terms in self.terms.items():
            self.slots[name] = np.array([slot_of[c] for term in terms for c in term.columns])

    def check(self, name: str) -> None:
        if name not in self.terms:
            hint = did_you_mean(str(name), self.terms)
            raise DataError(f"The model has no predictor {name!r}.{hint}")

    def check_values(self, name: str, values: Sequence[Any]) -> None:
        """Refuse a level that was never seen, and a number at which the formula is undefined."""

        def scored(row: Frame) -> bool:
            return not self.encoding.block(row)[1].unusable.any()

        for value in values:
            if not scored(self.encoding.with_value(self._row, name, value)) and scored(self._row):
                hint = did_you_mean(str(value), self.encoding.variables[name].levels)
                raise DataError(f"The model has no prediction where {name} is {value!r}.{hint}")

    def is_additive(self, name: str) -> bool:
        """Whether the variable's columns depend on nothing else, and so need no encoding anew."""
        offset = self.encoding.offset
        alone = all(term.variables == (name,) for term in self.terms[name])
        return alone and not (offset and name in offset.variables)

    def is_plain(self, name: str) -> bool:
        if not self.is_additive(name) or len(self.slots[name]) > 1:
            return False
        (factor, _), *others = self.terms[name][0].codings[0]
        bare = factor.expression == ("column", name) and not factor.levels and not factor.basis
        return bare and not others

    def is_binary(self, name: str) -> bool:
        if isinstance(self.fit.encoding, MatrixEncoding):
            return bool(self._indicators[self.slots[name][0]])
        return self.encoding.variables[name].binary

    def range_of(self, name: str) -> tuple[float, float]:
        if not isinstance(self.fit.encoding, MatrixEncoding):
            variable = self.encoding.variables[name]
            return variable.low or 0.0, variable.high or 0.0
        unit = (np.arange(self.encoding.width) == self.slots[name][0]) * 1.0

        def ends(block: Block) -> list[tuple[float, float]]:
            x = products.scores(block, unit, False)
            return [(x.min(initial=np.inf), x.max(initial=-np.inf))]

        lows, highs = zip(*self.training.rows.blocks.sum(ends), strict=True)
        return min(lows), max(highs)

    def slope(self, name: str) -> Floats:
        averager, encoding = self.averager, self.encoding
        if self.is_plain(name):
            estimate, slot = self.fit.estimate, self.slots[name][0]
            if estimate.equations >= estimate.width:
                return self._over_blocks(lambda block, w: averager.column_slope(block, w, slot))
            return averager.plain_slope(self._unit_slopes, slot)  # one round serves every column
        return self._over_frames(
            lambda frame, block, w: averager.slope(block, w, encoding.slope_block(frame, name))
        )

    def at(self, name: str, values: Sequence[Any]) -> Floats:
        """The mean probability with the variable set to each value in every row."""
        averager, encoding, slots = self.averager, self.encoding, self.slots[name]
        centred = self.fit.estimate.centred
        if self.is_additive(name):
            settings = self._settings(name, values)
            return self._over_blocks(lambda b, w: averager.with_columns(b, w, slots, settings))

        def on_frame(frame: Frame, _: Block, weight: Floats) -> Floats:
            blocks = (encoding.training_block(encoding.with_value(frame, name, v)) for v in values)
            return np.array([averager.probability(centred(block), weight) for block in blocks])

        return self._over_frames(on_frame)

    def _settings(self, name: str, values: Sequence[Any]) -> Floats:
        """The variable's centred columns at each value."""
        encoding, estimate, slots = self.encoding, self.fit.estimate, self.slots[name]
        centre = np.zeros(estimate.width)
        centre[1 : 1 + len(estimate.centre)] = estimate.centre
        if self.is_plain(name) and not any(isinstance(value, str) for value in values):
            return np.array(np.subtract.outer(values, centre[slots]), float)
        blocks = (encoding.training_block(encoding.with_value(self._row, name, v)) for v in values)
        return np.array([(products.transposed(b, np.ones(1)) - centre)[slots] for b in blocks])

    @cached_property
    def _row(self) -> Frame:
        """One made-up row of values that occurred in training."""
        row, encoding = Frame({}, np.zeros(1, np.int64)), self.encoding
        for name, variable in encoding.variables.items():
            row = encoding.with_value(row, name, variable.reference or variable.high or 0.0)
        return row

    @cached_property
    def _unit_slopes(self) -> Floats:
        return self._over_blocks(self.averager.unit_slopes)

    @cached_property
    def _indicators(self) -> Any:
        return remedies.indicators(self.training.rows.blocks)

    def _over_blocks(self, function: Callable[[Block, Floats], Floats]) -> Floats:
        weights, centred = self.averager.weights, self.fit.estimate.centred
        found = self.training.rows.blocks.sum(lambda b: function(centred(b), weights(b)))
        return found / self.total

    def _over_frames(self, function: Callable[[Frame, Block, Floats], Floats]) -> Floats:
        fit, weights = self.fit, self.averager.weights
        meaning, centred = (self.encoding, fit.outcome, fit.roles), fit.estimate.centred

        def on_frame(frame: Frame) -> Floats:
            block = centred(make_block(frame, *meaning))
            return function(frame, block, weights(block))

        return self.training.rows.frames.sum(on_frame) / self.total


def _values_and_errors(fit: Fit, sums: Floats, names: list[str]) -> tuple[Floats, Floats]:
    """By name and then by class, from values and their gradients. A notice explains any blank."""
    if fit.outcome.by_class and sums.shape[-2] == 1:
        sums = np.concatenate([-sums, sums], axis=-2)
    estimate, by_name = fit.estimate, np.repeat(names, sums.shape[1])
    sums = sums.reshape(-1, sums.shape[-1])
    values, gradients = sums[:, 0].copy(), sums[:, 1:].T
    errors = wald.standard_errors(estimate, gradients, averaged=True)
    values[wald.not_estimable(estimate, gradients)] = np.nan
    if estimate.root is not None and (blank := np.isnan(errors)).any():
        causes = wald.why_blank(estimate, gradients[:, blank], averaged=True)
        notify_causes("Figures are left blank for", dict(zip(by_name[blank], causes, strict=True)))
    return values, errors


def _outputs(fit: Fit) -> Sequence[Any]:
    return fit.classes if fit.outcome.by_class else [None]


def margins(fit: Fit, variables: Any = None, level: float = 0.95) -> pd.DataFrame:
    import pandas as pd

    wald.critical_value(level)
    averages = _Averages(fit)
    names = [variables] if isinstance(variables, str) else variables
    names = list(averages.terms) if names is None or not len(names) else names
    found: list[tuple[str, str, Floats]] = []
    with borrowed_cores_for(averages.training.rows.blocks):
        for name in names:
            averages.check(name)
            found += [(name, *pair) for pair in _effects_of(averages, name)]
    if not found:
        raise OptionError("The model has no predictors, so it has no marginal effects.")
    labels = [f"{name} ({contrast})" for name, contrast, _ in found]
    values, errors = _values_and_errors(fit, np.array([effect for *_, effect in found]), labels)
    # Without a spread the effect is no estimate: its columns were dropped, or cancel.
    values[errors == 0] = errors[errors == 0] = np.nan
    columns = ["estimate", "se", "z", "p", "lower", "upper"]
    figures = coefficients.wald_table(values, errors, level, fit.estimate.df)
    table = pd.DataFrame(figures[:6].T, None, columns)
    keys = [(name, contrast, c) for name, contrast, _ in found for c in _outputs(fit)]
    headings = ["variable", "contrast"]
    if fit.outcome.by_class:
        headings.append("class")
    for place, column in enumerate(headings):
        table.insert(place, column, [key[place] for key in keys])
    return table


def _effects_of(averages: _Averages, name: str) -> list[tuple[str, Floats]]:
    variable, found = averages.encoding.variables[name], []
    values: list[Any] = []
    if variable.levels:
        values = sorted(variable.levels, key=lambda level: level != variable.reference)
    else:
        if variable.type != "boolean" and (slope := averages.slope(name)).any():
            # An infinite coefficient times a vanishing p (1 - p) has no one value.
            found.append(("dY/dX", slope * np.nan if _diverges(averages, name) else slope))
        if averages.is_binary(name):
            values = [0.0, 1.0]
        elif not found:  # it enters only through a step such as I(age > 50)
            values = list(averages.range_of(name))
    if len(values) > 1:
        means = averages.at(name, values)
        texts = [v if isinstance(v, str) else spell(v, variable.type) for v in values]
        for text, value, mean in zip(texts[1:], values[1:], means[1:], strict=True):
            found.append((f"{text} - {texts[0]}", mean - means[0]))
            if _diverges(averages, name, [values[0], value]):
                found[-1][1][:, 1:] = np.nan
    return found


def _diverges(averages: _Averages, name: str, values: list[Any] | None = None) -> bool:
    """Whether, with separation="limit", the effect rests on an infinite coefficient."""
    estimate, slots = averages.fit.estimate, averages.slots[name]
    if estimate.flat is None:
        return False
    if values is not None and averages.is_additive(name):
        slots = slots[np.ptp(averages._settings(name, values), axis=0) != 0]
    return bool(estimate.family.by_slot(estimate.flat)[:, slots].any())


def effect(fit: Fit, name: str, values: Any = None, level: float = 0.95) -> pd.DataFrame:
    import pandas as pd

    z, averages = wald.critical_value(level, fit.estimate.df), _Averages(fit)
    averages.check(name)
    variable = averages.encoding.variables[name]
    if values is not None:
        shown = values = np.atleast_1d(np.asarray(values, object)).tolist()
        if not values or pd.isna(values).any():
            raise OptionError("values must hold at least one value, and no missing one.")
        values = [v if isinstance(v, str | int | float) else str(v) for v in values]
        averages.check_values(name, values)
    elif variable.levels or averages.is_binary(name):
        shown = values = list(variable.levels) or [0.0, 1.0]
    else:
        shown = values = np.linspace(*averages.range_of(name), _CURVE_POINTS).tolist()
        if variable.type == "date":
            shown = list(pd.to_datetime(values, unit="D").round("s"))
    with borrowed_cores_for(averages.training.rows.blocks):
        means = averages.at(name, values)
    labels = [f"{name} = {v:.6g}" if isinstance(v, float) else f"{name} = {v}" for v in shown]
    p, errors = _values_and_errors(fit, means, labels)
    p[np.signbit(p)] += 1.0  # the first of two classes
    with np.errstate(all="ignore"):
        reach = z * errors / (p * (1 - p))
        lower, upper = special.expit([special.logit(p) - reach, special.logit(p) + reach])
    certain = ((p == 0) | (p == 1)) & ~np.isnan(errors)  # as for a diverging prediction
    lower[certain], upper[certain] = 0.0, 1.0
    table = pd.DataFrame({"prob": p, "lower": lower, "upper": upper})
    table.insert(0, "value", [value for value in shown for _ in _outputs(fit)])
    if fit.outcome.by_class:
        table.insert(1, "class", list(fit.classes) * len(shown))
    return table
