"""A model as points, which add up to a score that is higher where the event is less likely."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.analysis.contributions import BASE, one_equation
from logitkit.analysis.scoring import table_centre
from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.fitting.record import Fit
from logitkit.formula.design import Piece
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import evaluate
from logitkit.formula.factors import MISSING_LEVEL, OTHER_LEVEL, Factor
from logitkit.formula.operations import OPERATIONS
from logitkit.tables.columns import Column, Frame, Labels, Numbers

if TYPE_CHECKING:
    import pandas as pd

PER_UNIT = "per unit"


def scorecard(fit: Fit, points: float, odds: float, double: float) -> pd.DataFrame:
    import pandas as pd

    if not (isinstance(points, Real) and math.isfinite(points)):
        raise OptionError(f"points must be a number, not {points!r}.")
    for name, value in ("odds", odds), ("double", double):
        if not (isinstance(value, Real) and 0 < value < math.inf):
            raise OptionError(f"{name} must be a positive number, not {value!r}.")
    fit.require("probabilities", "A scorecard")
    if fit.outcome.by_class:
        raise OptionError(
            f"A scorecard is not available for {fit.outcome.kind} models: it needs one event."
        )
    coef, centre, encoding = one_equation(fit, "A scorecard"), table_centre(fit), fit.table_encoding
    if curved := [factor.name for factor in encoding.factors if factor.basis]:
        raise OptionError(
            f"A scorecard has points by level, by range or per unit, and {curved[0]} is a curve. "
            "Fit ranges instead, as in cut(age, [30, 45, 60])."
        )
    intercept = coef[0] - coef[1 : 1 + len(centre)] @ centre
    lines = [(BASE, "", intercept + math.log(odds))]
    lines += [line for piece in encoding.pieces for line in _lines(piece, coef, encoding)]
    if encoding.offset:
        lines.append((encoding.offset.name, PER_UNIT, 1.0))
    card = pd.DataFrame(lines, columns=["variable", "level", "points"])
    # A missing number counts as its median, and also has an indicator.
    card = card.groupby(["variable", "level"], sort=False).sum().reset_index()
    card["points"] = np.where(card.index == 0, points, 0.0) - card["points"] * double / math.log(2)
    return card


class _Choice(NamedTuple):
    level: str
    #: Among the factor's effects, and how many times that effect counts.
    place: int
    times: float = 1.0


def _lines(piece: Piece, coef: Floats, encoding: Encoding) -> Iterator[tuple[str, str, float]]:
    """The log odds for each combination of the piece's levels."""
    categorical, numeric, table = piece.effects(coef)
    choices = [*map(_levels, categorical), *(_amounts(factor, encoding) for factor in numeric)]
    variable = ":".join(map(_variable, [*categorical, *numeric]))
    for combination in product(*choices):
        levels, places, times = zip(*combination, strict=True)
        yield variable, ":".join(levels), float(table[places]) * math.prod(times)


def _variable(factor: Factor) -> str:
    """Levels, ranges and gaps go by their column's name. Anything computed keeps its own."""
    by_value = factor.levels and factor.expression[0] in ("column", "where")
    is_of_column = len(factor.variables) == 1 and (by_value or factor.marks_gaps)
    return factor.variables[0] if is_of_column else factor.name


def _levels(factor: Factor) -> list[_Choice]:
    choices = [_Choice(level, place) for place, level in enumerate(factor.levels)]
    if factor.missing_place == factor.size:
        choices.append(_Choice(MISSING_LEVEL, factor.size))
    if factor.unseen_place == factor.size and factor.expression[0] == "column":
        choices.append(_Choice(OTHER_LEVEL, factor.size))
    return choices


def _amounts(factor: Factor, encoding: Encoding) -> list[_Choice]:
    if factor.marks_gaps:
        return [_Choice(MISSING_LEVEL, 0)]
    head = factor.expression[0]
    is_condition = head == "is" or (head in OPERATIONS and OPERATIONS[head].logical)
    choices = [_Choice("True" if is_condition else PER_UNIT, 0)]
    names = factor.variables
    if len(names) == 1 and (variable := encoding.variables[names[0]]).takes_gaps:
        gap: Column = Labels(np.full(1, -1, np.int32), ())
        if variable.type != "label":
            gap = Numbers(np.full(1, np.nan), variable.type)
        filled = evaluate(factor.expression, Frame({names[0]: gap}, np.zeros(1, np.int64)))
        choices.append(_Choice(MISSING_LEVEL, 0, float(filled[0])))
    return choices
