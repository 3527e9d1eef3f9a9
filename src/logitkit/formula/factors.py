"""The records that an encoding is made of, and the rules that keep its columns at full rank."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from logitkit.formula.basis import Basis
from logitkit.formula.expression import Expression, columns_of
from logitkit.formula.labels import Folding
from logitkit.formula.levels import Lookup
from logitkit.tables.columns import ColumnType

#: The levels that stand for no one value: for rare and new values, and for a missing one.
OTHER_LEVEL, MISSING_LEVEL = "(other)", "(missing)"
#: The numbers behind them in a factor of numbers, which no real category has.
_STAND_INS = {OTHER_LEVEL: 1e99, MISSING_LEVEL: 2e99}


@dataclass(frozen=True)
class Variable:
    """A raw column as it was in training."""

    type: ColumnType
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    #: Whether it held only 0 and 1.
    binary: bool = False
    #: For labels and for numbers used as categories: the levels as spelt in names.
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    reference: str | None = None
    folded: Folding = Folding.NONE
    #: Whether a row in which it is missing is fitted and scored all the same.
    takes_gaps: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        """The range of a column that does not hold labels."""
        return self.low or 0.0, self.high or 0.0


@dataclass(frozen=True, eq=False)
class Factor:
    """One side of an interaction: a number, a basis of several columns, or categories."""

    name: str
    #: As it can be written in a formula.
    text: str
    expression: Expression
    basis: Basis | None = None
    levels: tuple[str, ...] = ()
    #: The number behind each level, unless the levels are labels.
    values: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()
    #: The level or basis column that is left out where the rest of the model spans it.
    reference: int = 0
    #: Which other spellings match a level.
    folded: Folding = Folding.NONE
    #: A spline's knots, from bound to bound. Models of format 1 did not keep them.
    knots: tuple[float, ...] = ()
    #: Whether a value that is none of its levels counts as `OTHER_LEVEL`.
    pools: bool = False
    #: Whether a missing value counts as `MISSING_LEVEL`.
    takes_gaps: bool = False
    #: The factors whose combinations are its levels. Each of `values` is then a cell's number.
    parts: tuple[Factor, ...] = ()

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.values or self.levels, self.folded)

    @cached_property
    def variables(self) -> list[str]:
        return columns_of(self.expression)

    @property
    def column(self) -> str | None:
        """The column that it is made from, if nothing is computed from that but to fill gaps."""
        source = self.expression[1] if self.expression[0] == "or_else" else self.expression
        return source[1] if source[0] == "column" else None

    @cached_property
    def unseen_place(self) -> int | None:
        """The level of a value that training lacked: `size` for the mean effect, None for none."""
        if self.pools and (place := self._place_of(OTHER_LEVEL)) >= 0:
            return place
        return self.size if self.pools or self.takes_gaps else None

    @cached_property
    def missing_place(self) -> int | None:
        """The same for a missing value."""
        if not self.takes_gaps:
            return None
        return place if (place := self._place_of(MISSING_LEVEL)) >= 0 else self.size

    def _place_of(self, level: str) -> int:
        if self.values or not self.levels:
            return self.levels.index(level) if level in self.levels else -1
        return self.lookup.find(level)

    def with_level(self, level: str, share: float, numeric: bool) -> Factor:
        """With a share of the rows for `OTHER_LEVEL` or `MISSING_LEVEL`, which it may have."""
        shares = [own * (1 - share) for own in self.shares]
        if (place := self._place_of(level)) >= 0:
            shares[place] += share
            return replace(self, shares=tuple(shares))
        values = (*self.values, _STAND_INS[level]) if numeric else ()
        return replace(self, levels=(*self.levels, level), values=values, shares=(*shares, share))

    @property
    def strides(self) -> list[int]:
        """What each part's place is multiplied by in a cell's number. Places run to `size`."""
        radices = [part.size + 1 for part in self.parts]
        return [math.prod(radices[:k]) for k in range(len(radices))]

    def places_in(self, cells: Any) -> list[Any]:
        """Each part's place in a cell's number, or in an array of those."""
        steps = zip(self.parts, self.strides, strict=True)
        return [cells // stride % (part.size + 1) for part, stride in steps]

    @property
    def marks_gaps(self) -> bool:
        """Whether it is the indicator of a missing number."""
        return bool(self.expression[0] == "missing")

    @property
    def spans_intercept(self) -> bool:
        return self.basis.spans_intercept if self.basis else bool(self.levels)

    @property
    def size(self) -> int:
        return self.basis.coefficients.shape[2] if self.basis else len(self.levels) or 1

    def names(self, reduced: bool) -> list[str]:
        if self.basis:
            names = [f"{self.name}[{self.basis.first + k}]" for k in range(self.size)]
        elif self.parts:
            names = [f"{self.name}[{OTHER_LEVEL}]", *self.levels[1:]]
        else:
            prefix = "T." if reduced else ""
            names = [f"{self.name}[{prefix}{level}]" for level in self.levels]
        if reduced:
            del names[self.reference]
        return names if self.basis or self.levels else [self.name]


#: Factors multiplied together, each with whether its reference is left out.
Coding: TypeAlias = tuple[tuple[Factor, bool], ...]


def count_columns(coding: Coding) -> int:
    return math.prod(factor.size - reduced for factor, reduced in coding)


def column_names(coding: Coding) -> list[str]:
    """The first factor's levels change fastest."""
    names = [factor.names(reduced) for factor, reduced in reversed(coding)]
    if len(names) == 1:
        return names[0]
    return [":".join(reversed(product)) for product in itertools.product(*names)]


@dataclass(frozen=True, eq=False)
class Term:
    name: str
    #: As it can be written in a formula.
    text: str
    columns: tuple[str, ...]
    factors: frozenset[str]
    variables: tuple[str, ...]
    codings: tuple[Coding, ...] = field(repr=False)

    @property
    def marks_gaps(self) -> bool:
        return self.codings[0][0][0].marks_gaps


def full_rank(terms: Sequence[Sequence[Factor]], intercept: bool) -> list[list[Coding]]:
    """For each term, the products that add what earlier terms do not span: formulaic's rule."""
    spanned: set[frozenset[tuple[Factor, bool]]] = {frozenset()} if intercept else set()
    result = []
    for term in terms:
        options = [[((f, True),), ()] if f.spans_intercept else [((f, False),)] for f in term]
        spans: list[Coding] = [sum(product, ()) for product in itertools.product(*options)]
        new = [coding for coding in spans if frozenset(coding) not in spanned]
        spanned.update(map(frozenset, new))
        result.append(_merged(new))
    return result


def _merged(codings: list[Coding]) -> list[Coding]:
    """Join a product, and the same times a reduced factor, into one with that factor in full."""
    kept: list[Coding] = []
    for coding in sorted(codings, key=len):
        for smaller in kept:
            if len(smaller) + 1 != len(coding):
                continue
            extra = set(coding).difference(smaller)
            if len(extra) == 1 and (only := extra.pop())[1]:
                joined = tuple((only[0], False) if pair == only else pair for pair in coding)
                kept = _merged([other for other in kept if other is not smaller] + [joined])
                break
        else:
            kept.append(coding)
    return kept
