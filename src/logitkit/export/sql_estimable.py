"""Tests in SQL that a row obeys the dependences among the training columns."""

import math
from collections.abc import Sequence

import numpy as np

from logitkit.arrays import Floats
from logitkit.export.sql_writer import SqlWriter
from logitkit.formula.design import Piece
from logitkit.formula.factors import Factor
from logitkit.formula.walk import addends, pieces_in
from logitkit.inference.dependence import ROUNDING, Dependences

#: The most combinations of levels that are judged here, one by one, rather than by the database.
_MOST_COMBINATIONS = 1_000_000


class _SparseSqlWriter(SqlWriter):
    """Lists only the levels that have a weight. The predictor is NULL for a row that has none."""

    def by_levels(self, factors: Sequence[Factor], table: Floats) -> str:
        return self.by_levels_or_zero(factors, table)


def estimable(writer: SqlWriter, dependences: Dependences, centre: Floats) -> list[str]:
    sparse = _SparseSqlWriter(writer.encoding, writer.dialect, writer.pick, writer.average)
    tests = []
    # Empty cells and nested factors give many dependences, but one table of verdicts for them all.
    broken: dict[tuple[Factor, ...], Floats] = {}
    pairs = zip(dependences.combinations.T, dependences.tolerances, strict=True)
    for weights, tolerance in pairs:
        pieces = pieces_in(writer.encoding, weights)
        used = {factor for piece in pieces for factor, _ in piece.coding}
        factors = tuple(factor for factor in writer.encoding.factors if factor in used)
        n_combinations = math.prod(factor.size + 1 for factor in factors)
        if factors and all(f.levels for f in factors) and n_combinations <= _MOST_COMBINATIONS:
            misses = np.abs(_by_combination(factors, pieces, weights))
            allowed = tolerance + ROUNDING * _by_combination(factors, pieces, np.abs(weights))
            broken[factors] = np.maximum(broken.get(factors, 0.0), misses > allowed)
        else:
            parts = addends(sparse, pieces, weights, centre)
            sizes = writer.total(f"ABS({part})" for part in parts)
            rounding = writer.times(writer.number(ROUNDING), sizes)
            tests.append(f"ABS({writer.total(parts)}) <= {writer.number(tolerance)} + {rounding}")
    for factors, table in broken.items():
        if table.mean() <= 0.5:
            tests.append(f"{writer.by_levels_or_zero(factors, table)} = 0e0")
        else:
            tests.append(f"{writer.by_levels_or_zero(factors, 1 - table)} = 1e0")
    return tests


def _by_combination(factors: tuple[Factor, ...], pieces: list[Piece], weights: Floats) -> Floats:
    """A row times `weights`, with an axis for each factor."""
    total = np.full([factor.size + 1 for factor in factors], weights[0])
    for piece in pieces:
        own, _, table = piece.effects(weights)
        in_order = table.transpose(np.argsort([factors.index(factor) for factor in own]))
        total += in_order.reshape([factor.size + 1 if factor in own else 1 for factor in factors])
    return total
