"""Keeping rows that lack a predictor: a number gets its median and an indicator, a factor a level.

All else is learnt from the rows that have the values concerned. The gaps are then filled inside the
factors' own expressions, so that whatever can score a formula can score these too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.expression import (
    Expression,
    choices_as_numbers,
    columns_of,
    evaluate_column,
    nodes,
)
from logitkit.formula.factors import MISSING_LEVEL, Factor, Variable
from logitkit.formula.operations import HUGE, OPERATIONS
from logitkit.formula.roles import Roles
from logitkit.formula.summaries import (
    Learning,
    Learnt,
    Request,
    by_trials,
    moments_of,
    quantiles,
    together,
    values_of,
)
from logitkit.tables.columns import Frame


def where_known(
    learner: Learning[Learnt], expression: Expression, roles: Roles
) -> Learning[Learnt]:
    """`learner`, kept from the rows in which a gap leaves `expression` without a value."""
    if roles.incomplete == "drop":
        return (yield from learner)
    results: list[Learnt] = yield from together([learner], partial(_on_known_rows, expression))
    return results[0]


def _on_known_rows(expression: Expression, request: Request) -> Request:
    def on_known_rows(frame: Frame, weights: Floats | None) -> Any:
        frame = frame.only(columns_of(expression))
        lacking = np.any([column.missing() for column in frame.columns.values()], axis=0)
        if not lacking.any():
            return request(frame, weights)
        known = ~(lacking & evaluate_column(expression, frame).missing())
        return request(frame.take(known), None if weights is None else weights[known])

    return on_known_rows


class _Filler(NamedTuple):
    """What stands in for a missing value in a column or a comparison."""

    value: float
    #: Whether any training row needed it.
    used: bool


def fill_gaps(
    factors: Sequence[Factor], variables: Mapping[str, Variable], roles: Roles
) -> Learning[tuple[list[Factor], list[Factor]]]:
    """The factors, able to take a gap in the variables that allow one, and the indicators."""
    optional = {name for name, variable in variables.items() if variable.takes_gaps}
    affected = [factor for factor in factors if optional.intersection(factor.variables)]
    categorical = [factor for factor in affected if factor.levels]
    numeric = [factor for factor in affected if not factor.levels]
    leaves = {
        node: None
        for factor in numeric
        for node in nodes(factor.expression)
        if node[0] in ("column", "is") and node[1] in optional
    }
    with_levels, found = yield from together(
        [
            by_trials(together(list(map(_with_missing_level, categorical))), roles.trials),
            together([_filler(leaf, variables[leaf[1]], roles) for leaf in leaves]),
        ]
    )
    fillers: dict[Expression, _Filler] = dict(zip(leaves, found, strict=True))
    filled = [replace(f, expression=_filled(f.expression, fillers)) for f in numeric]
    # Refuse a row in which a median leaves a function without a result, as it could log(a - b).
    computed = [factor for factor in filled if factor.expression[0] != "or_else"]
    yield from together([moments_of(factor.name, factor.expression) for factor in computed])

    own_level = {factor.variables[0] for factor in categorical if len(factor.variables) == 1}
    gapped = {leaf[1]: leaf for leaf, filler in fillers.items() if filler.used}
    indicators = [
        Factor(f"missing({name})", f"missing({name})", ("missing", leaf))
        for name, leaf in gapped.items()
        if name not in own_level
    ]
    changed = dict(zip(categorical + numeric, with_levels + filled, strict=True))
    return [changed.get(factor, factor) for factor in factors], indicators


def _share_missing(expression: Expression) -> Learning[float]:
    def add_up(frame: Frame, weights: Floats | None) -> tuple[float, float]:
        absent = evaluate_column(expression, frame).missing()
        if weights is None:
            return float(np.count_nonzero(absent)), len(frame)
        return float(weights[absent].sum()), float(weights.sum())

    missing, total = yield add_up
    return min(float(missing / total), 1.0)


def _with_missing_level(factor: Factor) -> Learning[Factor]:
    factor = replace(factor, takes_gaps=True)
    share = yield from _share_missing(factor.expression)
    return factor.with_level(MISSING_LEVEL, share, bool(factor.values)) if share else factor


def _filler(leaf: Expression, variable: Variable, roles: Roles) -> Learning[_Filler]:
    """A number's median, or what a comparison makes of it. A missing label equals no label."""
    name = leaf[1]
    if variable.type == "label":
        return _Filler(0.0, (yield from _share_missing(leaf)) > 0)
    column = ("column", name)
    middle = quantiles(values_of(name, column), np.array([0.5]), -HUGE, HUGE, roles.sampling)
    share, found = yield from together([_share_missing(column), where_known(middle, column, roles)])
    median = float(found[0]) if len(found) else 0.0
    if leaf[0] == "is":
        return _Filler(float(median in choices_as_numbers(leaf, variable.type)), share > 0)
    return _Filler(median, share > 0)


def _filled(expression: Expression, fillers: Mapping[Expression, _Filler]) -> Expression:
    if expression[0] in OPERATIONS:
        return (expression[0], *(_filled(argument, fillers) for argument in expression[1:]))
    if expression in fillers:
        return ("or_else", expression, ("number", fillers[expression].value))
    return expression
