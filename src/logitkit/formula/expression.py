"""Expressions as trees of tuples, and their values and derivatives on a frame.

A tree is `("column", name)`, `("number", value)`, `("is", name, folding, *choices)`, or the name of
an operation followed by its arguments. Until they are learnt from the rows, trees may also hold
`("scale", argument, centre, spread, ddof)`. A factor with parts has `("cell", *their trees)`, which
only says which columns it needs.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.errors import DataError, FormulaError
from logitkit.formula.levels import Lookup, as_number, spell, spell_cell
from logitkit.formula.operations import HUGE, OPERATIONS
from logitkit.tables.columns import Column, ColumnType, Frame, Labels, Numbers

Expression: TypeAlias = tuple[Any, ...]
MAX_DEPTH = 50


class BadRow(DataError):
    """A row that cannot be fitted. The arguments are its position and what is wrong with it."""


def refuse_rows(frame: Frame, bad: Mask, problem: str, shown: Sequence[str]) -> None:
    """Raise for the first bad row, if any, with its values in the columns `shown`."""
    if bad.any():
        row = int(bad.argmax())
        values = [_described(name, frame.columns[name], row) for name in shown]
        details = f" ({', '.join(values)})" if values else ""
        raise BadRow(int(frame.positions[row]), problem + details)


def _described(name: str, column: Column, row: int) -> str:
    if column.missing()[row]:
        return f"{name} is missing"
    value = spell_cell(column, row)
    return f"{name} = {value!r}" if isinstance(column, Labels) else f"{name} = {value}"


def nodes(expression: Expression) -> Iterator[Expression]:
    yield expression
    for argument in expression[1:]:
        if isinstance(argument, tuple):
            yield from nodes(argument)


def columns_of(*expressions: Expression | None) -> list[str]:
    names: dict[str, None] = {}
    for expression in filter(None, expressions):
        if expression[0] in ("column", "is"):
            names[expression[1]] = None
        else:
            names |= dict.fromkeys(columns_of(*(a for a in expression[1:] if isinstance(a, tuple))))
    return list(names)


def is_scaled(expression: Expression) -> bool:
    """Whether it needs a centre or a spread from the rows."""
    return any(node[0] == "scale" for node in nodes(expression))


def compares_text(node: Expression) -> bool:
    return node[0] == "is" and any(isinstance(choice, str) for choice in node[3:])


def choices_as_labels(expression: Expression) -> Lookup:
    """The choices of an "is" node, for a column of labels."""
    _, _, folded, *choices = expression
    return Lookup([c if isinstance(c, str) else spell(c) for c in choices], folded)


def choices_as_numbers(expression: Expression, kind: ColumnType) -> list[float]:
    """The choices of an "is" node, for a numeric column."""
    numbers = []
    for choice in expression[3:]:
        if (number := as_number(choice, kind)) is None:
            raise FormulaError(f"{expression[1]!r} holds {kind}s, so it is never {choice!r}.")
        numbers.append(number)
    return numbers


def numbers_in(frame: Frame, name: str) -> Floats:
    column = frame.columns[name]
    if isinstance(column, Labels):
        example = f" such as {column.levels[0]!r}" if column.levels else ""
        raise DataError(f"Numbers are needed in {name!r}, but it holds categories{example}.")
    return column.values


def evaluate(expression: Expression, frame: Frame) -> Floats:
    """The value in each row: NaN where an input is missing or the result is undefined."""
    if expression[0] == "column":
        return numbers_in(frame, expression[1])
    return _on_rows(expression, frame, None)[0]


def slope(expression: Expression, frame: Frame, variable: str) -> Floats:
    """The derivative by a numeric column in each row."""
    return _on_rows(expression, frame, variable)[1]


def evaluate_column(expression: Expression, frame: Frame) -> Column:
    """As `evaluate`, but a column of labels is allowed and the type is kept."""
    head = expression[0]
    if head == "column":
        return frame.columns[expression[1]]
    logical = head == "is" or (head in OPERATIONS and OPERATIONS[head].logical)
    return Numbers(evaluate(expression, frame), "boolean" if logical else "number")


def evaluate_checked(name: str, expression: Expression, frame: Frame) -> Column:
    """As `evaluate_column`, on rows without missing values, all of which must have a result."""
    column = evaluate_column(expression, frame)
    if isinstance(column, Numbers) and not np.abs(column.values).max(initial=0.0) <= HUGE:
        bad = ~(np.abs(column.values) <= HUGE)
        refuse_rows(frame, bad, f"{name} is undefined or infinite", columns_of(expression))
    return column


def _on_rows(expression: Expression, frame: Frame, variable: str | None) -> tuple[Floats, Floats]:
    with np.errstate(all="ignore"):
        value, change = _forward(expression, frame, variable)
    change = 0.0 if change is None else change
    return np.broadcast_to(value, len(frame)), np.broadcast_to(change, len(frame))


def _forward(expression: Expression, frame: Frame, variable: str | None) -> tuple[Any, Any]:
    """The value and its derivative, which is None where it does not depend on `variable`."""
    head = expression[0]
    if head == "number":
        return np.float64(expression[1]), None
    if head == "column":
        return numbers_in(frame, expression[1]), 1.0 if expression[1] == variable else None
    if head == "is":
        column = frame.columns[expression[1]]
        if isinstance(column, Labels):
            found = choices_as_labels(expression)(column) >= 0
        else:
            found = np.isin(column.values, choices_as_numbers(expression, column.type))
        return np.where(column.missing(), np.nan, found), None
    operation = OPERATIONS[head]
    values, changes = zip(*(_forward(a, frame, variable) for a in expression[1:]), strict=True)
    result = operation.array(*values)
    defined = np.abs(result) <= HUGE
    if not operation.takes_gaps:
        for value in values:  # a comparison or a power could hide a NaN
            defined = defined & ~np.isnan(value)
    change = None
    if operation.partials is not None and any(inner is not None for inner in changes):
        change = sum(
            np.where((outer == 0) | (inner == 0), 0.0, outer * inner)  # the other may be NaN
            for outer, inner in zip(operation.partials(*values), changes, strict=True)
            if inner is not None
        )
    return np.where(defined, result, np.nan), change
