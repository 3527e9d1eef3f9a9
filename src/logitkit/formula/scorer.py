"""One row's linear predictors in plain Python, which for so little work beats NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from datetime import date
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.feedback import notify
from logitkit.formula import standalone
from logitkit.formula.basis import Basis
from logitkit.formula.encoding import Encoding, check_unseen
from logitkit.formula.expression import Expression, choices_as_labels, choices_as_numbers
from logitkit.formula.factors import Factor, Variable
from logitkit.formula.gaps import Gaps
from logitkit.formula.levels import as_number, spell
from logitkit.formula.operations import OPERATIONS
from logitkit.formula.walk import Language, addends, pieces_in, predictor_parts
from logitkit.tables.marks import is_marked, marked_values
from logitkit.tables.values import MARKS, MISSING, clean, is_absent

#: A row's clean values by column, without the missing ones, and under `_GAPS` what to tell of it.
Values: TypeAlias = dict[Any, Any]
#: It raises `KeyError` for a missing value, and another error where the general path must say.
Compiled: TypeAlias = Callable[[Values], Any]
RowScorer: TypeAlias = Callable[[Mapping[str, Any]], list[float] | None]
_NUMERIC = frozenset({float, int, bool, np.float64, np.int64, np.int32, np.bool_})
_GAPS = object()


def predictor_scorer(
    encoding: Encoding,
    equations: Iterable[Floats],
    centre: Floats,
    unseen: str = "missing",
    vanishing: Iterable[tuple[Floats, float]] = (),
) -> RowScorer:
    """The scorer gives None for a row that has no score, or that needs a table's closer reading.

    `vanishing` has combinations of the slots that must be zero in a row, each with its tolerance.
    """
    check_unseen(unseen)
    language = _Functions(encoding, unseen == "average")
    predictors = [language.total(predictor_parts(language, coef, centre)) for coef in equations]
    checks = [
        (
            language.total(addends(language, pieces_in(encoding, weights), weights, centre)),
            tolerance,
        )
        for weights, tolerance in vanishing
    ]
    readers = {name: _reader(encoding, name) for name in encoding.variables}
    # A number in its training range, which is the usual cell, is taken without a call.
    plain = not marked_values(encoding.conventions.missing)
    ranges = [
        (name, *variable.bounds)
        for name, variable in encoding.variables.items()
        if plain and variable.type == "number"
    ]
    others = [name for name in readers if not plain or encoding.variables[name].type != "number"]

    def score(row: Mapping[str, Any]) -> list[float] | None:
        values: Values = {}
        try:
            for name, low, high in ranges:
                cell = row[name]
                if type(cell) in _NUMERIC and low <= (x := float(cell)) <= high:
                    values[name] = x
                else:
                    readers[name](cell, values)
            for name in others:
                readers[name](row[name], values)
            for combination, tolerance in checks:
                if abs(combination(values)) > tolerance:
                    return None
            scores = [standalone.finite(predictor(values)) for predictor in predictors]
        except (LookupError, ValueError, ArithmeticError):
            return None
        if _GAPS in values:
            for notice in values[_GAPS].notices():
                notify(notice)
        return scores

    return score


def _gaps(values: Values) -> Gaps:
    gaps: Gaps = values.setdefault(_GAPS, Gaps())
    return gaps


def _reader(encoding: Encoding, name: str) -> Callable[[Any, Values], None]:
    """Enters a cell among the values, where its meaning is beyond doubt."""
    variable, marks = encoding.variables[name], encoding.conventions.missing
    levels = set(variable.levels) if variable.type == "label" else set()
    low, high = variable.bounds

    def read(cell: Any, values: Values) -> None:
        if type(cell) is str and cell in levels:
            values[name] = cell
        elif is_absent(cell) or (type(cell) is str and not cell):
            if not variable.takes_gaps:
                raise LookupError
            if name not in encoding.had_gaps:
                _gaps(values).filled[name] = 1
        elif is_marked(cell, marks):
            raise LookupError
        elif variable.type == "label":
            values[name] = _label(cell)
        else:
            x = values[name] = _number(cell, variable)
            if not (low <= x <= high or variable.levels):
                _gaps(values).outside[name] = 1

    return read


def _label(cell: Any) -> str:
    text = clean(str(cell)) if isinstance(cell, str | int) else ""
    if text in MISSING or text in MARKS:  # it could pass for another spelling of a level
        raise LookupError
    return text


def _number(cell: Any, variable: Variable) -> float:
    if variable.type == "date":
        certain = isinstance(cell, date) or (isinstance(cell, str) and cell[4:5] == "-")
    elif type(cell) is np.float32 and variable.type == "number":
        certain, cell = True, float(str(cell))  # 6.1, not 6.0999999
    else:
        certain = type(cell) in _NUMERIC and (variable.type == "number" or cell in (0, 1))
    if not certain or (number := as_number(cell, variable.type)) is None:
        raise LookupError
    return standalone.finite(number)


@dataclass(frozen=True)
class _Slope:
    """A column's part, in a form that `total` adds up without a call for each."""

    column: str
    weight: float
    centre: float

    def __call__(self, values: Values) -> Any:
        return self.weight * (values[self.column] - self.centre)


class _Functions(Language[Compiled]):
    def number(self, value: float) -> Compiled:
        return lambda values: value

    def slope(self, weight: float, expression: Expression, centre: float) -> Compiled:
        if expression[0] == "column":
            return _Slope(expression[1], weight, centre)
        value = self.value(expression)
        return lambda values: weight * (value(values) - centre)

    def total(self, parts: Iterable[Compiled]) -> Compiled:
        every = list(parts)
        slopes = [astuple(part) for part in every if isinstance(part, _Slope)]
        others = [part for part in every if not isinstance(part, _Slope)]

        def add(values: Values) -> Any:
            total = 0.0
            for column, weight, centre in slopes:
                total += weight * (values[column] - centre)
            for part in others:
                total += part(values)
            return total

        return add

    def times(self, a: Compiled, b: Compiled) -> Compiled:
        return lambda values: a(values) * b(values)

    def curve(self, factor: Factor, basis: Basis, coefficients: Floats) -> Compiled:
        x, breaks = self.value(factor.expression), basis.breaks.tolist()
        pieces = np.column_stack([basis.origins, coefficients[:, ::-1]]).tolist()
        return lambda values: standalone.curve(x(values), breaks, pieces)

    def value(self, expression: Expression) -> Compiled:
        head, first = expression[:2]
        if head == "number":
            return self.number(first)
        if head == "column":
            return itemgetter(first)
        if head == "is":
            return self._is_among(expression)
        arguments = [self.value(argument) for argument in expression[1:]]
        if head == "where":
            test, then, otherwise = arguments
            return lambda values: then(values) if test(values) else otherwise(values)
        if OPERATIONS[head].takes_gaps:
            arguments[0] = _nan_if_missing(arguments[0])
        function = OPERATIONS[head].scalar
        return lambda values: standalone.finite(float(function(*[a(values) for a in arguments])))

    def _is_among(self, expression: Expression) -> Compiled:
        column = expression[1]
        if (kind := self.encoding.variables[column].type) == "label":
            find = choices_as_labels(expression).find
            return lambda values: float(find(values[column]) >= 0)
        choices = set(choices_as_numbers(expression, kind))
        return lambda values: float(values[column] in choices)

    def by_levels(self, factors: Sequence[Factor], table: Floats) -> Compiled:
        places, effects = list(map(self._place, factors)), table.tolist()

        def effect(values: Values) -> Any:
            entry = effects
            for place in places:
                entry = entry[place(values)]
            return entry

        return effect

    def _place(self, factor: Factor) -> Compiled:
        if factor.parts:
            steps = list(zip(factor.strides, map(self._place, factor.parts), strict=True))
            cells = {cell: place for place, cell in enumerate(factor.values)}
            return lambda values: cells.get(
                sum(stride * place(values) for stride, place in steps), factor.unseen_place
            )
        value = self.value(factor.expression)
        places = {level: place for place, level in enumerate(factor.values or factor.levels)}

        def place(values: Values) -> int:
            try:
                level = value(values)
            except KeyError:
                if factor.missing_place is None:
                    raise
                return factor.missing_place
            found = places.get(level)
            return self._place_of_other(factor, level, values) if found is None else found

        return place

    def _place_of_other(self, factor: Factor, level: Any, values: Values) -> int:
        """Of another spelling of a level, or of a value that training lacked."""
        if not factor.values and (found := factor.lookup.find(level)) >= 0:
            return found
        place = self.unseen_place(factor)
        # A computed level may differ from NumPy's in its last digit.
        if place is None or factor.expression[0] != "column":
            raise ValueError
        if not factor.pools:
            gaps, name = _gaps(values), factor.variables[0]
            gaps.averaged[name] = 1
            gaps.examples[name] = (
                spell(level, self.encoding.types[name]) if factor.values else level
            )
        return place


def _nan_if_missing(value: Compiled) -> Compiled:
    def or_nan(values: Values) -> Any:
        try:
            return value(values)
        except KeyError:
            return np.nan

    return or_nan
