"""The walk of an encoding that turns coefficients into a linear predictor, in any language."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.basis import Basis
from logitkit.formula.design import Piece
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import Expression
from logitkit.formula.factors import Factor


class Language(Protocol):
    """Each text can stand as an operand without brackets, and has no value if an input has none."""

    def number(self, value: float) -> str: ...

    def value(self, expression: Expression) -> str: ...

    def total(self, texts: Iterable[str]) -> str: ...

    def times(self, a: str, b: str) -> str: ...

    def by_levels(self, factors: Sequence[Factor], table: Floats) -> str:
        """The row's entry in a table with an axis for each factor, ending in its mean effect."""

    def by_range(self, x: str, breaks: Floats, texts: Sequence[str]) -> str:
        """The text before the first break that lies above x, or else the last."""


def linear_predictor(language: Language, encoding: Encoding, coef: Floats, centre: Floats) -> str:
    parts = addends(language, encoding.pieces, coef, centre)
    if encoding.offset:
        parts.append(language.value(encoding.offset.expression))
    return language.total(parts)


def addends(language: Language, pieces: Iterable[Piece], coef: Floats, centre: Floats) -> list[str]:
    """The constant, then each piece's part of a row times `coef`."""
    constant, parts = float(coef[0]), []
    for piece in pieces:
        categorical, numeric, table = piece.effects(coef)
        bases = [factor for factor in numeric if factor.basis]
        plain = [language.value(factor.expression) for factor in numeric if not factor.basis]
        if piece.storage == "dense":
            means = centre[piece.start - 1 : piece.start - 1 + piece.size]
            if len(piece.coding) == 1 and plain:  # centred first, so a far origin costs no digits
                plain = [_less(language, plain[0], means[0])]
            else:
                constant -= float(coef[piece.start : piece.start + piece.size] @ means)
        table = table.reshape([*table.shape[: len(categorical)], *(f.size for f in bases)])
        part = _effect(language, categorical, bases, table)
        for value in plain:
            part = language.times(part, value)
        parts.append(part)
    return [language.number(constant), *parts]


def _less(language: Language, x: str, origin: float) -> str:
    return language.total([x, language.number(-origin)])


def _effect(
    language: Language, categorical: list[Factor], bases: list[Factor], table: Floats
) -> str:
    if not bases:
        if categorical:
            return language.by_levels(categorical, table)
        return language.number(float(table))
    *others, last = bases
    assert last.basis is not None
    basis, x = last.basis, language.value(last.expression)
    if table.ndim == 1:
        return _curve(language, basis, x, table)
    return language.total(
        language.times(
            _effect(language, categorical, others, table[..., column]),
            _curve(language, basis, x, unit),
        )
        for column, unit in enumerate(np.eye(last.size))
    )


def _curve(language: Language, basis: Basis, x: str, weights: Floats) -> str:
    """A weighted sum of a basis's columns, which is itself a piecewise polynomial."""

    def polynomial(origin: float, coefficients: Floats) -> str:
        # Horner's rule. A constant piece still mentions x, to lack a value where x does.
        degree = max(1, int(np.flatnonzero(coefficients).max(initial=0)))
        result, *lower = map(language.number, np.append(coefficients, 0.0)[degree::-1])
        distance = _less(language, x, origin)
        for coefficient in lower:
            result = language.total([language.times(result, distance), coefficient])
        return result

    pieces = list(map(polynomial, basis.origins, basis.coefficients @ weights))
    return language.by_range(x, basis.breaks, pieces)
