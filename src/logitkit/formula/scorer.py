"""One row's linear predictor in plain Python, which for so little work beats NumPy."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from operator import itemgetter, mul
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.design import Piece
from logitkit.formula.expression import Expression, choices_as_labels, choices_as_numbers
from logitkit.formula.factors import Factor, Variable
from logitkit.formula.levels import Lookup, as_number
from logitkit.formula.operations import HUGE, OPERATIONS
from logitkit.tables.marks import is_marked, marked_values
from logitkit.tables.values import MARKS, MISSING, clean

#: A function of a row's clean values. It raises where the row has no result.
Compiled: TypeAlias = Callable[[dict[str, Any]], Any]
_NUMERIC = frozenset({float, int, bool, np.float64, np.int64, np.int32, np.bool_})


def row_scorer(
    pieces: Sequence[Piece],
    offset: Factor | None,
    variables: dict[str, Variable],
    marks: tuple[str, ...],
    coef: Floats,
    centre: Floats,
) -> Callable[[Mapping[str, Any]], float | None]:
    """The scorer gives None for a row that needs a notice or a closer reading, as a table has."""
    numbers = [(name, *v.bounds) for name, v in variables.items() if v.type == "number"]
    others = [(name, _reader(v, marks)) for name, v in variables.items() if v.type != "number"]
    marked = set(marked_values(marks).values())
    constant, plain, parts = float(coef[0]), [], []
    for piece in pieces:
        factor = piece.coding[0][0]
        if piece.storage == "dense":
            weights = coef[piece.start : piece.start + piece.size]
            means = centre[piece.start - 1 : piece.start - 1 + piece.size]
            if len(piece.coding) == 1 and factor.expression[0] == "column" and not factor.basis:
                plain.append((factor.expression[1], float(weights[0]), float(means[0])))
                continue
            constant -= float(weights @ means)
        parts.append(_piece(piece, coef, variables))
    if offset:
        parts.append(_compile(offset.expression, variables))

    def score(row: Mapping[str, Any]) -> float | None:
        values: dict[str, Any] = {}
        total = constant
        try:
            for name, low, high in numbers:
                value: Any = row.get(name)
                if type(value) not in _NUMERIC:
                    if type(value) is not np.float32:
                        return None
                    value = str(value)  # 6.1, not 6.0999999
                if not low <= (x := float(value)) <= high:
                    return None
                values[name] = x
            if marked and not marked.isdisjoint(values.values()):
                return None
            for name, read in others:
                values[name] = read(row.get(name))
            for name, weight, mean in plain:
                total += weight * (values[name] - mean)
            for part in parts:
                total += part(values)
        except (LookupError, ValueError, ArithmeticError):
            return None
        return total if -HUGE <= total <= HUGE else None

    return score


def _reader(variable: Variable, marks: tuple[str, ...]) -> Callable[[Any], Any]:
    """Turns a label, boolean or date into a level or number, where that is beyond doubt."""
    lookup, levels = Lookup(variable.levels, variable.folded), set(variable.levels)
    low, high = variable.bounds

    def label(value: Any) -> str:
        if type(value) is str and value in levels:
            return value
        text = clean(str(value)) if isinstance(value, str | int) else ""
        # A mark for a missing value could pass for another spelling of a level.
        absent = text in MISSING or text in MARKS or is_marked(text, marks)
        if absent or (place := lookup.find(text)) < 0:
            raise LookupError
        return variable.levels[place]

    def number(value: Any) -> float:
        if variable.type == "boolean":
            known = type(value) in _NUMERIC and value in (0, 1)
        else:
            known = isinstance(value, date) or (isinstance(value, str) and value[4:5] == "-")
        result = as_number(value, variable.type) if known else None
        if result is None or not low <= result <= high or is_marked(value, marks):
            raise LookupError
        return result

    return label if variable.type == "label" else number


def _compile(expression: Expression, variables: dict[str, Variable]) -> Compiled:
    head, first = expression[:2]
    if head == "number":
        return lambda values: first
    if head == "column":
        return itemgetter(first)
    if head == "is":
        if variables[first].type == "label":
            find = choices_as_labels(expression).find
            return lambda values: float(find(values[first]) >= 0)
        choices = set(choices_as_numbers(expression, variables[first].type))
        return lambda values: float(values[first] in choices)
    function = OPERATIONS[head].scalar
    arguments = [_compile(argument, variables) for argument in expression[1:]]

    def apply(values: dict[str, Any]) -> float:
        result = float(function(*[argument(values) for argument in arguments]))
        if not -HUGE <= result <= HUGE:
            raise OverflowError
        return result

    return apply


def _level(factor: Factor, variables: dict[str, Variable]) -> Compiled:
    value = _compile(factor.expression, variables)
    places = {level: place for place, level in enumerate(factor.values or factor.levels)}
    return lambda values: places[value(values)]


def _columns(factor: Factor, variables: dict[str, Variable]) -> Compiled:
    value = _compile(factor.expression, variables)
    if factor.basis is None:
        return lambda values: (value(values),)
    breaks, origins = factor.basis.breaks.tolist(), factor.basis.origins.tolist()
    tables = factor.basis.coefficients.transpose(0, 2, 1).tolist()
    exponents = range(factor.basis.coefficients.shape[1])

    def columns(values: dict[str, Any]) -> list[float]:
        x = value(values)
        piece = bisect_right(breaks, x)
        distance = x - origins[piece]
        powers = [distance**k for k in exponents]
        return [sum(map(mul, column, powers)) for column in tables[piece]]

    return columns


def _piece(piece: Piece, coef: Floats, variables: dict[str, Variable]) -> Compiled:
    categorical, numeric, table = piece.effects(coef)
    levels = [_level(factor, variables) for factor in categorical]
    columns = [_columns(factor, variables) for factor in numeric]
    effects = table.reshape(*table.shape[: len(levels)], -1).tolist()

    def effect(values: dict[str, Any]) -> Any:
        weights = effects
        for level in levels:
            weights = weights[level(values)]
        if not columns:
            return weights[0]
        product = columns[0](values)
        for more in columns[1:]:
            row = more(values)
            product = [a * b for a in product for b in row]
        return sum(map(mul, weights, product))

    return effect
