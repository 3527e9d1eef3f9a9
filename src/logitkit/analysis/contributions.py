"""Why a row has its log odds: each variable's part, against the average training row.

A term is centred on its mean, as in R's `predict(type="terms")`. An interaction is shared among its
factors by their Shapley values, which do not depend on the reference levels or on the origins.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.analysis import scoring
from logitkit.analysis.storable import shown_digest
from logitkit.arrays import Array, Floats, Ints
from logitkit.data.block import Block
from logitkit.errors import OptionError
from logitkit.feedback import notify
from logitkit.fitting.record import Fit
from logitkit.formula.design import Evaluated, Piece, evaluate_factor
from logitkit.formula.encoding import Encoding, check_unseen
from logitkit.formula.factors import Factor
from logitkit.formula.matrix import MatrixEncoding
from logitkit.tables.columns import Column, Frame, Labels, Numbers
from logitkit.tables.reading import Reading

if TYPE_CHECKING:
    import pandas as pd

BASE = "base"


def one_equation(fit: Fit, what: str) -> Floats:
    """The coefficients by slot of a model that has a single linear predictor."""
    fit.require("equation", what)
    link = fit.family.link(fit.estimate.theta)
    if link.kind == "softmax":
        raise OptionError(
            f"{what} is not available for multinomial models: each class has log odds of its own."
        )
    return link.coefficients


class Explainer:
    """Splits the log odds of a frame's rows among `columns`: the variables, then the base."""

    def __init__(self, fit: Fit) -> None:
        coef = one_equation(fit, "Explaining a score")
        self._estimate, self._encoding = fit.estimate, fit.table_encoding
        if fit.roles.matched is not None:
            # A term that is constant within the sets was dropped, and moves a set's rows alike.
            self._estimate = replace(fit.estimate, dependences=None)
        self._places = {name: place for place, name in enumerate(self._encoding.variables)}
        self._typical = _typical_values(self._encoding)
        digest = shown_digest(fit)
        if digest is None and fit.formula is None:
            notify("This model keeps no means of its columns, so contributions are against zero.")
        means = np.full(len(coef), np.nan) if digest is None else digest[1] / digest[1, 0]
        self._terms = [_Term(piece, coef, means, self._typical) for piece in self._encoding.pieces]
        centre = scoring.table_centre(fit)
        self._base = coef[0] - coef[1 : 1 + len(centre)] @ centre
        self._base += sum(term.mean for term in self._terms)
        if offset := self._encoding.offset:
            self._base += self._typical[offset].item()

    @property
    def columns(self) -> list[str]:
        renamed = BASE + "_"
        while renamed in self._places:
            renamed += "_"
        return [*(renamed if name == BASE else name for name in self._places), BASE]

    def of_frame(self, frame: Frame, unseen: str) -> tuple[Floats, scoring.Unscored]:
        """NaN in a row that has no score."""
        encoding, estimate = self._encoding, self._estimate
        blanks, unscored = scoring.score_rows(
            encoding, estimate, lambda block: np.zeros(len(block)), unseen, frame
        )
        return self.of_usable_rows(frame) + blanks[:, None], unscored

    def of_usable_rows(self, frame: Frame) -> Floats:
        result = np.zeros((len(frame), len(self._places) + 1), order="F")
        result[:, -1] = self._base
        with np.errstate(all="ignore"):
            for factor, part in self._by_factor(frame):
                for name in factor.variables:  # such as the two of a ratio, which share alike
                    result[:, self._places[name]] += part / len(factor.variables)
        return result

    def _by_factor(self, frame: Frame) -> Iterator[tuple[Factor, Array]]:
        values = {factor: evaluate_factor(factor, frame) for factor in self._encoding.factors}
        for term in self._terms:
            yield from term.shares(values)
        if offset := self._encoding.offset:
            yield offset, (values[offset] - self._typical[offset])[:, 0]


def greatest(contributions: Floats, count: int) -> Ints:
    """The places of the variables that raise each row's log odds, from the most; then -1."""
    parts = contributions[:, :-1]
    order = np.argsort(-parts, axis=1, kind="stable")[:, :count]
    found = np.where(np.take_along_axis(parts, order, axis=1) > 0, order, -1)
    return np.pad(found, ((0, 0), (0, count - found.shape[1])), constant_values=-1)


def _typical_values(encoding: Encoding) -> Evaluated:
    """Each factor in one row: a number at its variables' means, a category at its mean effect."""
    columns: dict[str, Column] = {}
    for name, variable in encoding.variables.items():
        if variable.type == "label":
            columns[name] = Labels(np.zeros(1, np.int32), (variable.reference or "",))
        else:
            columns[name] = Numbers(np.array([variable.mean], float), variable.type)
    frame = Frame(columns, np.zeros(1, np.int64))
    return {
        factor: np.array([factor.size])
        if factor.levels
        else np.nan_to_num(evaluate_factor(factor, frame))
        for factor in encoding.factors
    }


class _Term:
    """One product of factors, with its coefficients."""

    def __init__(self, piece: Piece, coef: Floats, means: Floats, typical: Evaluated) -> None:
        self._categorical, self._numeric, self._table = piece.effects(coef)
        self._factors, self._typical = [*self._categorical, *self._numeric], typical
        self._at_typical = self._value(typical, ()).item()
        slots = slice(piece.start, piece.start + piece.size)
        # Where a saved model withholds a column's sum, the typical row stands in for the mean.
        mean = float(coef[slots] @ np.where(coef[slots] == 0, 0.0, means[slots]))
        self.mean: float = self._at_typical if math.isnan(mean) else mean

    def _value(self, values: Evaluated, own: Sequence[Factor]) -> Array:
        """In each row, if only the factors `own` had that row's values and the rest typical."""
        chosen = {f: values[f] if f in own else self._typical[f] for f in self._factors}
        entries = self._table[tuple(chosen[factor] for factor in self._categorical)]
        if not self._categorical:
            entries = entries[None]
        for factor in self._numeric:
            entries = np.einsum("ij...,ij->i...", entries, chosen[factor])
        return entries

    def shares(self, values: Evaluated) -> Iterator[tuple[Factor, Array]]:
        count = len(self._factors)
        shares: dict[Factor, Any] = dict.fromkeys(
            self._factors, (self._at_typical - self.mean) / count
        )
        for size in range(count + 1):
            for own in combinations(self._factors, size):
                value = self._value(values, own)
                for factor in self._factors:
                    others = size - 1 if factor in own else size
                    weight = 1 / (count * math.comb(count - 1, others))
                    shares[factor] = shares[factor] + (weight if factor in own else -weight) * value
        yield from shares.items()


def contributions(
    fit: Fit, explainer: Explainer, data: Any, unseen: str, offset: Any, reading: Reading | None
) -> pd.DataFrame:
    check_unseen(unseen)
    encoding, columns = fit.encoding, explainer.columns
    if isinstance(encoding, MatrixEncoding):

        def of_block(block: Block) -> Floats:
            result = explainer.of_usable_rows(encoding.frame(block))
            return np.where(np.isfinite(result).all(axis=1, keepdims=True), result, np.nan)

        values = scoring.score(fit, of_block, len(columns), data, unseen, offset, reading)
    else:
        of_frame = partial(explainer.of_frame, unseen=unseen)
        values = scoring.score_table(fit, of_frame, len(columns), data, offset, reading)
    return scoring.as_frame(values, columns, data)
