"""The walk of an encoding that turns coefficients into a linear predictor, in any language.

SQL, the Python that a model writes and the scorer of one row all come from it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

from logitkit.arrays import Floats
from logitkit.formula.basis import Basis
from logitkit.formula.design import Piece
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import Expression
from logitkit.formula.factors import Factor
from logitkit.tables.values import MISSING

#: What an exported model takes for no label, unless it was a level in training.
MISSING_AMONG_LABELS = MISSING | {"NA", "-"}
#: What computes a number from a row: text that can stand as an operand, or a function.
Code = TypeVar("Code")


class Language(ABC, Generic[Code]):
    """Each piece of code has no value where one of its inputs has none."""

    def __init__(self, encoding: Encoding, average: bool) -> None:
        self.encoding, self.average = encoding, average

    @abstractmethod
    def number(self, value: float) -> Code: ...

    @abstractmethod
    def value(self, expression: Expression) -> Code: ...

    @abstractmethod
    def total(self, parts: Iterable[Code]) -> Code: ...

    @abstractmethod
    def times(self, a: Code, b: Code) -> Code: ...

    @abstractmethod
    def by_levels(self, factors: Sequence[Factor], table: Floats) -> Code:
        """The row's entry in a table with an axis for each factor, ending in its mean effect."""

    @abstractmethod
    def curve(self, factor: Factor, basis: Basis, coefficients: Floats) -> Code:
        """A piecewise polynomial of the factor's value. `coefficients` is pieces by powers."""

    def slope(self, weight: float, expression: Expression, centre: float) -> Code:
        """Centred first, so that a far origin costs no digits."""
        distance = self.total([self.value(expression), self.number(-centre)])
        return self.times(self.number(weight), distance)

    def unseen_place(self, factor: Factor) -> int | None:
        """Where on its axis a value belongs that is none of the factor's levels, if anywhere."""
        if factor.unseen_place is None and self.average:
            return factor.size
        return factor.unseen_place

    def n_places(self, factor: Factor) -> int:
        """How much of its axis a row can reach: the levels, and perhaps the mean effect."""
        takes_mean = factor.size in (self.unseen_place(factor), factor.missing_place)
        return factor.size + 1 if takes_mean else factor.size


def predictor_parts(language: Language[Code], coef: Floats, centre: Floats) -> list[Code]:
    """The constant, each piece's part, and then the offset if there is one."""
    encoding = language.encoding
    parts = addends(language, encoding.pieces, coef, centre)
    return [*parts, language.value(encoding.offset.expression)] if encoding.offset else parts


def addends(
    language: Language[Code], pieces: Iterable[Piece], coef: Floats, centre: Floats
) -> list[Code]:
    """The constant, then each piece's part of a row times `coef`."""
    constant, parts = float(coef[0]), []
    for piece in pieces:
        categorical, numeric, table = piece.effects(coef)
        bases = [factor for factor in numeric if factor.basis]
        plain = [factor.expression for factor in numeric if not factor.basis]
        if piece.storage == "dense":
            means = centre[piece.start - 1 : piece.start - 1 + piece.size]
            if len(piece.coding) == 1 and plain:
                parts.append(language.slope(float(table[0]), plain[0], float(means[0])))
                continue
            constant -= float(coef[piece.start : piece.start + piece.size] @ means)
        table = table.reshape([*table.shape[: len(categorical)], *(f.size for f in bases)])
        part = _effect(language, categorical, bases, table)
        for expression in plain:
            part = language.times(part, language.value(expression))
        parts.append(part)
    return [language.number(constant), *parts]


def pieces_in(encoding: Encoding, weights: Floats) -> list[Piece]:
    """Those in which a weight is not zero."""
    return [p for p in encoding.pieces if weights[p.start : p.start + p.size].any()]


def _effect(
    language: Language[Code], categorical: list[Factor], bases: list[Factor], table: Floats
) -> Code:
    if not bases:
        if categorical:
            return language.by_levels(categorical, table)
        return language.number(float(table))
    *others, last = bases
    assert last.basis is not None
    basis = last.basis
    # A weighted sum of a basis's columns is itself a piecewise polynomial.
    if table.ndim == 1:
        return language.curve(last, basis, basis.coefficients @ table)
    return language.total(
        language.times(
            _effect(language, categorical, others, table[..., column]),
            language.curve(last, basis, basis.coefficients[..., column]),
        )
        for column in range(last.size)
    )
