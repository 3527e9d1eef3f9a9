"""A model as points, which add up to a score that is higher where the event is less likely."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING

from logitkit.analysis.contributions import BASE, one_equation
from logitkit.analysis.scoring import table_centre
from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.fitting.record import Fit
from logitkit.formula.design import Piece
from logitkit.formula.factors import MISSING_LEVEL, OTHER_LEVEL, Factor
from logitkit.formula.operations import OPERATIONS

if TYPE_CHECKING:
    import pandas as pd

PER_UNIT = "per unit"


def scorecard(fit: Fit, points: float, odds: float, double: float) -> pd.DataFrame:
    import pandas as pd

    for name, value, least in (
        ("points", points, -math.inf),
        ("odds", odds, 0),
        ("double", double, 0),
    ):
        if not (isinstance(value, Real) and least < value < math.inf):
            kind = "a number" if least else "a positive number"
            raise OptionError(f"{name} must be {kind}, not {value!r}.")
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
    lines += [line for piece in encoding.pieces for line in _lines(piece, coef)]
    if encoding.offset:
        lines.append((encoding.offset.name, PER_UNIT, 1.0))
    card = pd.DataFrame(lines, columns=["variable", "level", "points"])
    card["points"] = 0.0 - card["points"] * double / math.log(2)
    card.loc[0, "points"] += points
    return card


def _lines(piece: Piece, coef: Floats) -> Iterator[tuple[str, str, float]]:
    """The log odds for each combination of the piece's levels."""
    categorical, numeric, table = piece.effects(coef)
    factors = [*categorical, *numeric]
    variable = ":".join(map(_variable, factors))
    for choices in product(*map(_choices, factors)):
        levels, places = zip(*choices, strict=True)
        yield variable, ":".join(levels), float(table[places])
    if len(factors) == 1 and factors[0].expression[0] == "or_else" and _is_plain(factors[0]):
        filler = factors[0].expression[2][1]
        yield variable, f"{MISSING_LEVEL}, as {filler:.15g}", float(table[0]) * filler


def _is_plain(factor: Factor) -> bool:
    return bool(factor.expression[1][0] == "column")


def _variable(factor: Factor) -> str:
    """A category or a range is its column's. A number that is computed keeps its expression."""
    return factor.variables[0] if factor.marks_gaps or _names_its_values(factor) else factor.name


def _names_its_values(factor: Factor) -> bool:
    head = factor.expression[0]
    return bool(factor.levels) and len(factor.variables) == 1 and head in ("column", "where")


def _choices(factor: Factor) -> list[tuple[str, int]]:
    """Each line's level and its place among the factor's effects."""
    if not factor.levels:
        head = factor.expression[0]
        logical = head == "is" or (head in OPERATIONS and OPERATIONS[head].logical)
        return [(MISSING_LEVEL if factor.marks_gaps else "True" if logical else PER_UNIT, 0)]
    choices = list(zip(factor.levels, range(factor.size), strict=True))
    if factor.missing_place == factor.size:
        choices.append((MISSING_LEVEL, factor.size))
    if factor.unseen_place == factor.size and factor.expression[0] == "column":
        choices.append((OTHER_LEVEL, factor.size))
    return choices
