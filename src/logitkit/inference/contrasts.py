"""Which odds ratios a formula has, and the function of the coefficients behind each.

A coefficient is a log odds ratio only if its column can change while all the others stay. In
`sex * age` or `age + I(age ** 2)` none can, so a ratio compares two settings of a variable through
every term that has it.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.design import evaluate_factor
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import evaluate_column
from logitkit.formula.factors import Factor, Term, Variable
from logitkit.formula.ranges import value_of_each_level
from logitkit.tables.columns import Frame

#: A variable by its name, or a factor such as `log(age)` or `C(year)` on its own scale.
Quantity: TypeAlias = str | Factor
#: A level or a number for each of some quantities.
Setting: TypeAlias = Mapping[Quantity, Any]


def contrast(
    encoding: Encoding, quantity: Quantity, start: Any, end: Any, at: Setting | None = None
) -> Floats:
    """By slot, how the columns change when a quantity goes from `start` to `end`.

    Of the variables that `at` does not set, a number is at its mean and categories are averaged
    by their shares. The offset is left out. The weights are NaN where the formula is undefined.
    """
    weights = np.zeros(encoding.width)
    for piece in encoding.pieces:
        if not any(quantity is f or quantity in f.variables for f, _ in piece.coding):
            continue
        for sign, value in (-1.0, start), (1.0, end):
            setting, product = {**(at or {}), quantity: value}, np.array([sign])
            for factor, reduced in piece.coding:
                columns = _columns(encoding, factor, setting)
                columns = np.delete(columns, factor.reference) if reduced else columns
                product = np.outer(columns, product).ravel()  # the first factor changes fastest
            weights[piece.start : piece.start + piece.size] += product
    return weights


def _columns(encoding: Encoding, factor: Factor, setting: Setting) -> Floats:
    """All of a factor's columns, its reference's included, in one made-up row."""
    if factor in setting:
        value = setting[factor]
        if not factor.levels:
            return np.array([value], float)
        level = factor.levels.index(value)
    elif factor.levels and all(
        encoding.variables[name].levels and name not in setting for name in factor.variables
    ):
        return np.array(factor.shares, float)
    else:
        (found,) = evaluate_factor(factor, _row(encoding, factor.variables, setting))
        if not factor.levels:
            return np.asarray(found)
        level = found
    if level < 0:
        return np.full(factor.size, np.nan)
    return np.asarray(np.arange(factor.size) == level, float)


def _row(encoding: Encoding, names: Sequence[str], setting: Setting) -> Frame:
    row = Frame({}, np.zeros(1, np.int64))
    for name in names:
        value = setting[name] if name in setting else usual_value(encoding.variables[name])
        row = encoding.with_value(row, name, value)
    return row


def usual_value(variable: Variable) -> Any:
    """A number's mean. Inside an expression labels cannot be averaged, so the commonest."""
    if variable.type == "label":
        return variable.levels[int(np.argmax(variable.shares))]
    return variable.mean or 0.0


class Comparison(NamedTuple):
    """A level against the reference or, for a number, 1 against 0."""

    start: Any
    end: Any
    #: The subgroup in which it holds.
    at: Setting


@dataclass(frozen=True)
class Predictor:
    """A factor that can change while the other factors stay, or else a variable as a whole."""

    name: str
    #: None for a curve, which has one joint test and no one ratio.
    factor: Factor | None
    variables: tuple[str, ...]
    terms: tuple[Term, ...]
    #: The other factors in its interactions.
    partners: tuple[Factor, ...]
    #: For each of its interactions, the quantities with levels, by which its ratios are given.
    subgroups: tuple[dict[Quantity, Sequence[Any]], ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether each of its coefficients is a log odds ratio as it stands."""
        if self.factor is None or self.partners:
            return False
        return len(self.terms[0].columns) == max(len(self.factor.levels) - 1, 1)

    def comparisons(self) -> Iterator[Comparison]:
        """A plain predictor's are in the order of its columns."""
        if self.factor is None:
            return
        start: Any = 0.0
        ends: list[Any] = [1.0]
        if self.factor.levels:
            ends = list(self.factor.levels)
            start = ends.pop(self.factor.reference)
        for by in self.subgroups or ({},):
            for values in itertools.product(*by.values()):
                at = dict(zip(by, values, strict=True))
                yield from (Comparison(start, end, at) for end in ends)

    def left_open(self, at: Setting) -> list[str]:
        """The variables of its interactions that a subgroup leaves at their means."""
        names = (name for f in self.partners if f not in at for name in f.variables)
        return [name for name in dict.fromkeys(names) if name not in at and name != self.name]


def predictors(encoding: Encoding) -> list[Predictor]:
    """In the order in which the formula's terms first have them."""
    terms_of: dict[Quantity, list[Term]] = defaultdict(list)
    factors_of: dict[str, set[Factor]] = defaultdict(set)
    for term in encoding.terms:
        for factor in _factors([term]):
            terms_of[factor].append(term)
        if term.marks_gaps:  # it stays as it is while a number that is known changes
            continue
        for name in term.variables:
            terms_of[name].append(term)
        for factor in _factors([term]):
            for name in factor.variables:
                factors_of[name].add(factor)
    tied = {name for name, factors in factors_of.items() if len(factors) > 1}
    found: dict[Quantity, Predictor] = {}
    for factor in _factors(encoding.terms):
        if not tied.issuperset(factor.variables) or not factor.variables or factor.marks_gaps:
            found[factor] = _of_factor(encoding, factor, terms_of[factor], tied)
        for name in factor.variables:
            if name in tied:
                partners = tuple(f for f in _factors(terms_of[name]) if name not in f.variables)
                found[name] = Predictor(name, None, (name,), tuple(terms_of[name]), partners)
    return list(found.values())


def whole_variable(encoding: Encoding, name: str) -> Predictor:
    """A variable with all the terms that have it, however they transform it."""
    terms = tuple(t for t in encoding.terms if name in t.variables and not t.marks_gaps)
    partners = tuple(factor for factor in _factors(terms) if factor.variables != [name])
    return Predictor(name, None, (name,), terms, partners)


def factors_with(encoding: Encoding, name: str) -> list[Factor]:
    return [f for f in _factors(whole_variable(encoding, name).terms) if name in f.variables]


def is_number(factor: Factor) -> bool:
    """Whether its coefficient is per unit of a column."""
    return factor.column is not None and not factor.levels and not factor.basis


def examples_of_ranges(encoding: Encoding, name: str) -> dict[str, Any]:
    """If a number enters only as categories made from it, a value in each, the reference first."""
    if name in encoding.only_random:
        assert encoding.random is not None
        own = [factor for factor in encoding.random.factors if name in factor.variables]
        factor: Quantity = own[0] if len(own) == 1 and own[0].variables == [name] else name
    else:
        factor, _ = categories(encoding, name)
    variable = encoding.variables[name]
    if not isinstance(factor, Factor) or not factor.levels or variable.levels:
        return {}
    return value_of_each_level(factor, variable)


def categories(encoding: Encoding, name: str) -> tuple[Quantity, Sequence[Any]]:
    """The few values that the model tells apart in a variable, and what they are values of.

    Those of `cut(age, [40, 60])` are its ranges. A number that varies smoothly has none.
    """
    factor, *others = factors_with(encoding, name)
    tied = {name} if others or factor.variables != [name] else set()
    found = _levels(encoding, factor, tied)
    return (factor, found[factor]) if factor in found else (name, found.get(name, ()))


def _factors(terms: Sequence[Term]) -> list[Factor]:
    return list(dict.fromkeys(f for term in terms for coding in term.codings for f, _ in coding))


def _of_factor(encoding: Encoding, factor: Factor, terms: list[Term], tied: set[str]) -> Predictor:
    partners = tuple(other for other in _factors(terms) if other is not factor)
    name, variables = name_of(factor), tuple(factor.variables)
    if factor.basis:
        return Predictor(name, None, variables, tuple(terms), partners)
    subgroups: dict[frozenset[Quantity], dict[Quantity, Sequence[Any]]] = {}
    for term in terms if partners else []:
        by: dict[Quantity, Sequence[Any]] = {}
        for other in _factors([term]):
            if other is not factor:
                by |= _levels(encoding, other, tied)
        subgroups[frozenset(by)] = by
    finest = [by for key, by in subgroups.items() if not any(key < other for other in subgroups)]
    return Predictor(name, factor, variables, tuple(terms), partners, tuple(finest))


def _levels(encoding: Encoding, factor: Factor, tied: set[str]) -> dict[Quantity, Sequence[Any]]:
    """A factor's levels or, if it has none or cannot be set alone, those of its variables."""
    if tied.isdisjoint(factor.variables):
        if factor.levels:
            return {factor: factor.levels}
        row = _row(encoding, factor.variables, {})
        if evaluate_column(factor.expression, row).type == "boolean":
            return {factor: (False, True)}
    variables = {name: encoding.variables[name] for name in factor.variables}
    return {name: v.levels or (0, 1) for name, v in variables.items() if v.levels or v.binary}


def name_of(quantity: Quantity) -> str:
    """A factor that is a column, or categories or a curve made from one, goes by its name."""
    if isinstance(quantity, str):
        return quantity
    return quantity.column or quantity.name


def readable_columns(encoding: Encoding) -> set[str]:
    """The coefficients that are log odds ratios as they stand."""
    return {column for p in predictors(encoding) if p.is_plain for column in p.terms[0].columns}
