"""Everything a formula may compute: one row an operation, for arrays, for one number and in SQL.

A result that is undefined, or beyond `HUGE`, is NaN in arrays, an exception for one number and
NULL in SQL, where the guards also keep the database from raising.
"""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

#: Larger values count as infinite. Below it, squares and cubes stay within floating point.
HUGE = 1e100


@dataclass(frozen=True)
class Operation:
    array: Callable[..., Any]
    scalar: Callable[..., Any]
    #: The arguments are :a, :b and :c.
    sql: str
    #: The derivative by each argument. None for a step function.
    partials: Callable[..., tuple[Any, ...]] | None = None
    #: Whether the result is 0 or 1.
    logical: bool = False
    #: Whether it can have a result although an argument has none.
    takes_gaps: bool = False

    @property
    def arity(self) -> int:
        return sum(mark in self.sql for mark in (":a", ":b", ":c"))


def _comparison(test: Callable[..., Any], symbol: str) -> Operation:
    sql = f"CASE WHEN :a {symbol} :b THEN 1e0 WHEN NOT (:a {symbol} :b) THEN 0e0 END"
    return Operation(test, test, sql, logical=True)


def _logarithm(name: str, base: float) -> Operation:
    divisor = math.log(base)
    sql = "LN(NULLIF(GREATEST(:a, 0e0), 0e0))" + ("" if base == math.e else f" / {divisor!r}e0")
    return Operation(getattr(np, name), getattr(math, name), sql, lambda a: (1 / (a * divisor),))


def _power_partials(a: Any, b: Any) -> tuple[Any, Any]:
    return np.where(b == 0, 0.0, b * a ** (b - 1)), np.where(a == 0, 0.0, a**b * np.log(a))


# PostgreSQL raises on underflow too. 230.2585... is ln HUGE.
_EXP = "CASE WHEN :a < -5e2 THEN 0e0 WHEN :a <= 230.25850929940458e0 THEN EXP(:a) END"
_POWER = """CASE WHEN :a = 0e0 THEN CASE WHEN :b > 0e0 THEN 0e0 WHEN :b = 0e0 THEN 1e0 END
    WHEN :a < 0e0 AND :b <> FLOOR(:b) THEN NULL WHEN :b * LN(ABS(:a)) < -5e2 THEN 0e0
    WHEN :b * LN(ABS(:a)) <= 230.25850929940458e0 THEN POWER(:a, :b) END"""
_QUOTIENT = "FLOOR(:a / NULLIF(:b, 0e0))"

OPERATIONS: dict[str, Operation] = {
    "+": Operation(np.add, operator.add, ":a + :b", lambda a, b: (1, 1)),
    "-": Operation(np.subtract, operator.sub, ":a - :b", lambda a, b: (1, -1)),
    "*": Operation(np.multiply, operator.mul, ":a * :b", lambda a, b: (b, a)),
    "/": Operation(
        np.divide, operator.truediv, ":a / NULLIF(:b, 0e0)", lambda a, b: (1 / b, -a / b**2)
    ),
    "**": Operation(operator.pow, math.pow, _POWER, _power_partials),
    # Spelt with floor, as SQL must, so that all three agree on which side of a step a value is.
    "//": Operation(lambda a, b: np.floor(a / b), lambda a, b: math.floor(a / b), _QUOTIENT),
    "%": Operation(
        lambda a, b: a - b * np.floor(a / b),
        lambda a, b: a - b * math.floor(a / b),
        f":a - :b * {_QUOTIENT}",
        lambda a, b: (1, -np.floor(a / b)),
    ),
    "<": _comparison(operator.lt, "<"),
    "<=": _comparison(operator.le, "<="),
    ">": _comparison(operator.gt, ">"),
    ">=": _comparison(operator.ge, ">="),
    "==": _comparison(operator.eq, "="),
    "!=": _comparison(operator.ne, "<>"),
    "and": Operation(np.logical_and, lambda a, b: bool(a and b), "ABS(SIGN(:a * :b))", None, True),
    "or": Operation(
        np.logical_or, lambda a, b: bool(a or b), "SIGN(ABS(:a) + ABS(:b))", None, True
    ),
    "not": Operation(np.logical_not, operator.not_, "1e0 - ABS(SIGN(:a))", None, True),
    "log": _logarithm("log", math.e),
    "log2": _logarithm("log2", 2),
    "log10": _logarithm("log10", 10),
    "log1p": Operation(
        np.log1p, math.log1p, "LN(NULLIF(GREATEST(1e0 + :a, 0e0), 0e0))", lambda a: (1 / (1 + a),)
    ),
    "exp": Operation(np.exp, math.exp, _EXP, lambda a: (np.exp(a),)),
    "expm1": Operation(np.expm1, math.expm1, f"{_EXP} - 1e0", lambda a: (np.exp(a),)),
    "sqrt": Operation(
        np.sqrt, math.sqrt, "CASE WHEN :a >= 0e0 THEN SQRT(:a) END", lambda a: (0.5 / np.sqrt(a),)
    ),
    "abs": Operation(np.abs, abs, "ABS(:a)", lambda a: (np.sign(a),)),
    "sin": Operation(np.sin, math.sin, "SIN(:a)", lambda a: (np.cos(a),)),
    "cos": Operation(np.cos, math.cos, "COS(:a)", lambda a: (-np.sin(a),)),
    "floor": Operation(np.floor, math.floor, "FLOOR(:a)"),
    "ceil": Operation(np.ceil, math.ceil, "CEIL(:a)"),
    "sign": Operation(np.sign, lambda a: (a > 0) - (a < 0), "SIGN(:a)"),
    "minimum": Operation(
        np.minimum,
        min,
        "CASE WHEN :a <= :b THEN :a WHEN :a > :b THEN :b END",
        lambda a, b: (a <= b, a > b),
    ),
    "maximum": Operation(
        np.maximum,
        max,
        "CASE WHEN :a >= :b THEN :a WHEN :a < :b THEN :b END",
        lambda a, b: (a >= b, a < b),
    ),
    "where": Operation(
        lambda a, b, c: np.where(np.isnan(a), np.nan, np.where(a, b, c)),
        lambda a, b, c: b if a else c,
        "CASE WHEN :a <> 0e0 THEN :b WHEN :a = 0e0 THEN :c END",
        lambda a, b, c: (0, a != 0, a == 0),
        takes_gaps=True,
    ),
    # These two are not for writing in a formula: incomplete="indicator" adds them. A filled row
    # has the slope of the value that it was given.
    "or_else": Operation(
        lambda a, b: np.where(np.isnan(a), b, a),
        lambda a, b: b if math.isnan(a) else a,
        "COALESCE(:a, :b)",
        lambda a, b: (1, 0),
        takes_gaps=True,
    ),
    "missing": Operation(
        np.isnan,
        math.isnan,
        "CASE WHEN :a IS NULL THEN 1e0 ELSE 0e0 END",
        logical=True,
        takes_gaps=True,
    ),
}
