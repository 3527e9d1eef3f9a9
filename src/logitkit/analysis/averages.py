"""A model's mean probability and its slopes over the training rows, or over some of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.errors import DataError, OptionError, did_you_mean
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.rows import make_block
from logitkit.inference import remedies
from logitkit.inference.averages import Averager
from logitkit.solve.costs import MOST_HESSIAN_SIZE
from logitkit.tables.columns import Column, Frame, Labels, Numbers

_SETTINGS_AT_ONCE = 256


class Averages:
    """Averages over a model's training rows, each an array of outputs by (1 + parameters)."""

    def __init__(self, fit: Fit, subgroup: Rows | None = None) -> None:
        fit.require("probabilities", "An effect on the probability")
        if len(fit.estimate.theta) > MOST_HESSIAN_SIZE:
            raise OptionError(f"Effects are computed for up to {MOST_HESSIAN_SIZE:,} coefficients.")
        self.fit, self.encoding = fit, fit.table_encoding
        self.training, self.total = fit.training(), sum(fit.stats.class_counts)
        self.rows = subgroup or self.training.rows
        balance = None
        if (prevalence := fit.options.prevalence) is not None:
            share = fit.stats.events / self.total
            balance = (1 - prevalence) / (1 - share), prevalence / share
        self.averager = Averager(fit.estimate, balance)
        if self.rows is not self.training.rows:
            weights = self.averager.weights
            self.total = self.rows.blocks.sum(lambda block: float(weights(block).sum()))
        slot_of = dict(zip(self.encoding.names, self.encoding.slots, strict=True))
        self.terms: dict[str, list[Any]] = {}
        self.slots: dict[str, Ints] = {}
        for term in self.encoding.terms:
            for name in term.variables:
                self.terms.setdefault(name, []).append(term)
        # A number that has only a random slope may still have an indicator of its gaps.
        self.terms = {
            name: terms
            for name, terms in self.terms.items()
            if not all(term.marks_gaps for term in terms)
        }
        for name in self.encoding.only_random:
            self.terms[name] = []
        for name, terms in self.terms.items():
            self.slots[name] = np.array([slot_of[c] for term in terms for c in term.columns], int)

    def check(self, name: str) -> None:
        if name not in self.terms:
            hint = did_you_mean(str(name), self.terms)
            raise DataError(f"The model has no predictor {name!r}.{hint}")

    def check_values(self, name: str, values: Sequence[Any]) -> None:
        """Refuse a level that was never seen, and a number at which the formula is undefined."""

        def scored(row: Frame) -> bool:
            gaps = self.encoding.block(row)[1]
            return not (gaps.unusable.any() or gaps.averaged)

        for value in values:
            if not scored(self.encoding.with_value(self._row, name, value)) and scored(self._row):
                hint = did_you_mean(str(value), self.encoding.variables[name].levels)
                raise DataError(f"The model has no prediction where {name} is {value!r}.{hint}")

    def is_additive(self, name: str) -> bool:
        """Whether the variable's columns depend on nothing else, and so need no encoding anew."""
        offset = self.encoding.offset
        alone = all(term.variables == (name,) for term in self.terms[name])
        if self.encoding.random and name in self.encoding.random.slope_variables:
            return False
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
            settings = self.settings_at(name, values)
            return self._over_blocks(lambda b, w: averager.with_columns(b, w, slots, settings))

        def on_frame(frame: Frame, _: Block, weight: Floats) -> Floats:
            blocks = (encoding.training_block(encoding.with_value(frame, name, v)) for v in values)
            return np.array([averager.probability(centred(block), weight) for block in blocks])

        return self._over_frames(on_frame)

    def settings_at(self, name: str, values: Sequence[Any]) -> Floats:
        """The variable's centred columns at each value."""
        encoding, estimate, slots = self.encoding, self.fit.estimate, self.slots[name]
        centre = np.zeros(estimate.width)
        centre[1 : 1 + len(estimate.centre)] = estimate.centre
        if self.is_plain(name) and not any(isinstance(value, str) for value in values):
            return np.array(np.subtract.outer(values, centre[slots]), float)
        rows = self._row.take(np.zeros(len(values), np.intp))
        cells = [encoding.with_value(self._row, name, value).columns[name] for value in values]
        frame = Frame(rows.columns | {name: _joined(cells)}, rows.positions)
        parts = products.matrices(encoding.training_block(frame), _SETTINGS_AT_ONCE)
        return np.vstack([columns[:, slots] - centre[slots] for _, columns in parts])

    @cached_property
    def _row(self) -> Frame:
        """One made-up row of values that occurred in training."""
        row, encoding = Frame({}, np.zeros(1, np.int64)), self.encoding
        for name, variable in encoding.variables.items():
            row = encoding.with_value(row, name, variable.reference or variable.high or 0.0)
        return row

    @cached_property
    def mean(self) -> Floats:
        """The mean probability of the rows as they are."""
        return self._over_blocks(self.averager.probability)

    @cached_property
    def _unit_slopes(self) -> Floats:
        return self._over_blocks(self.averager.unit_slopes)

    @cached_property
    def _indicators(self) -> Any:
        return remedies.indicators(self.training.rows.blocks)

    def _over_blocks(self, function: Callable[[Block, Floats], Floats]) -> Floats:
        weights, centred = self.averager.weights, self.fit.estimate.centred
        found = self.rows.blocks.sum(lambda b: function(centred(b), weights(b)))
        return found / self.total

    def _over_frames(self, function: Callable[[Frame, Block, Floats], Floats]) -> Floats:
        fit, weights = self.fit, self.averager.weights
        meaning, centred = (self.encoding, fit.outcome, fit.roles), fit.estimate.centred

        def on_frame(frame: Frame) -> Floats:
            block = centred(make_block(frame, *meaning))
            return function(frame, block, weights(block))

        return self.rows.frames.sum(on_frame) / self.total


def _joined(cells: list[Column]) -> Column:
    """Columns of one type, and of one row each, as one."""
    if isinstance(first := cells[0], Numbers):
        numbers = [cell.values for cell in cells if isinstance(cell, Numbers)]
        return Numbers(np.concatenate(numbers), first.type)
    labels = [cell.levels[0] for cell in cells if isinstance(cell, Labels)]
    code_of = {label: code for code, label in enumerate(dict.fromkeys(labels))}
    return Labels(np.array([code_of[label] for label in labels], np.int32), tuple(code_of))
