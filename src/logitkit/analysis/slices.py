"""Slices through a model and its rows along one or two variables, which is what plots show.

A variable is handled as numbers throughout: a label is its place among the variable's levels.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.families.family import class_shares
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows, outcome_block
from logitkit.formula.factors import Variable
from logitkit.formula.groupings import NEW
from logitkit.formula.levels import Lookup, spell
from logitkit.formula.matrix import MatrixEncoding
from logitkit.tables.columns import Column, ColumnType, Frame, Labels, Numbers


class Observed(NamedTuple):
    #: Rows by the variables asked for.
    values: Floats
    y: Floats
    weight: Floats


def predictors(fit: Fit) -> list[str]:
    """The raw columns in the model's terms."""
    if isinstance(fit.encoding, MatrixEncoding):
        return list(fit.encoding.columns)
    fixed = (name for term in fit.encoding.terms for name in term.variables)
    return list(dict.fromkeys([*fixed, *fit.encoding.only_random]))


def describe(fit: Fit, name: str) -> Variable:
    """A variable as it was in training. Of an array's column, nothing is known."""
    encoding = fit.encoding
    return Variable("number") if isinstance(encoding, MatrixEncoding) else encoding.variables[name]


def is_continuous(fit: Fit, name: str) -> bool:
    variable = describe(fit, name)
    return not (variable.levels or variable.binary)


def as_numbers(values: Array) -> Floats:
    """Numbers as they are, and dates as days."""
    if values.dtype.kind in "MOU":
        values = values.astype("M8[s]").astype(np.int64) / 86_400
    return values.astype(np.float64)


def as_written(number: float, kind: ColumnType) -> Any:
    """A number as the user's table has it: 2 and not 2.0, a date and not a count of days."""
    import pandas as pd

    if kind == "date":
        return pd.to_datetime(number, unit="D").round("s")
    if kind == "boolean":
        return bool(number)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def spelt(variable: Variable, value: float) -> str:
    """A point on a variable's scale, with digits enough to place it: 2019.37, not 2019."""
    if not math.isfinite(value):
        return "undefined"
    if variable.type == "date" and abs(value) < 700_000:
        return spell(float(round(value)), "date")
    span = (variable.high or 0.0) - (variable.low or 0.0)
    extra = math.floor(math.log10(abs(value) / span)) if 0 < span < abs(value) < 1e12 * span else 0
    return f"{float(f'{value:.{4 + extra}g}'):.15g}"


def level_values(fit: Fit, name: str) -> Floats:
    """The numbers that stand for a variable's levels."""
    factors = (f for f in fit.table_encoding.factors if f.expression == ("column", name))
    own = next((factor.values for factor in factors if factor.values), None)
    return np.array(own or range(len(describe(fit, name).levels)), np.float64)


def typical_values(fit: Fit, rows: Rows | None) -> dict[str, float]:
    """Each variable's mean, or its commonest value if it has levels or is only 0 and 1."""
    if isinstance(encoding := fit.encoding, MatrixEncoding):
        assert rows is not None
        sums = rows.blocks.sum(lambda block: products.transposed(block, block.weights()))
        return dict(zip(encoding.columns, (sums[1:] / sums[0]).tolist(), strict=True))
    typical = {}
    for name, variable in encoding.variables.items():
        if variable.levels:
            typical[name] = float(level_values(fit, name)[np.argmax(variable.shares)])
        else:
            mean = variable.mean or 0.0
            typical[name] = float(mean > 0.5) if variable.binary else mean
    return typical


def log_odds_at(
    fit: Fit, varied: Mapping[str, Floats], held: Mapping[str, float]
) -> tuple[Floats, Block]:
    """Made-up rows' log odds, NaN where the formula is undefined, and their block."""
    n, encoding = len(next(iter(varied.values()))), fit.encoding

    def values(name: str) -> Floats:
        return varied[name] if name in varied else np.full(n, held[name])

    if isinstance(encoding, MatrixEncoding):
        block = Block(np.column_stack([values(name) for name in encoding.columns]), encoding.width)
        return fit.estimate.log_odds(block), block
    columns: dict[str, Column] = {
        name: Labels(values(name).astype(np.int32), variable.levels)
        if variable.type == "label"
        else Numbers(values(name), variable.type)
        for name, variable in encoding.variables.items()
    }
    block, gaps = encoding.block(Frame(columns, np.arange(n)))
    if block.random_groups is not None:  # made-up rows are averaged over the groups
        block.random_groups[:] = NEW
    scores = fit.estimate.log_odds(block)
    scores[gaps.unusable] = np.nan
    return scores, block


def observed(fit: Fit, rows: Rows, names: Sequence[str]) -> Source[Observed]:
    if isinstance(encoding := fit.encoding, MatrixEncoding):
        slots, width = [1 + encoding.columns.index(name) for name in names], encoding.width

        def of_block(block: Block) -> Observed:
            picks = ((np.arange(width) == slot).astype(np.float64) for slot in slots)
            columns = [products.scores(block, pick, with_offset=False) for pick in picks]
            return Observed(np.column_stack(columns), block.outcomes(), block.weights())

        return rows.blocks.derive(of_block)
    variables, outcomes = encoding.variables, partial(outcome_block, rows.outcome, rows.roles)

    def of_frame(frame: Frame) -> Observed:
        block = outcomes(frame)
        columns = [_column_values(frame.columns[name], variables[name]) for name in names]
        values = np.column_stack(columns)
        known = ~np.isnan(values).any(axis=1)  # a row with a gap has no place in a plot
        return Observed(values[known], block.outcomes()[known], block.weights()[known])

    return rows.frames.derive(of_frame)


def _column_values(column: Column, variable: Variable) -> Floats:
    if isinstance(column, Numbers):
        return column.values
    places = Lookup(variable.levels, variable.folded)(column)
    return np.where(places < 0, np.nan, places)


def sample(source: Source[Observed], most: int) -> Observed:
    """All the rows, or `most` of them drawn evenly at random; the same ones each time."""

    def lowest(keys: Floats, part: Observed) -> tuple[Floats, Observed]:
        if len(keys) <= most:
            return keys, part
        kept = np.sort(np.argpartition(keys, most)[:most])
        return keys[kept], Observed(*(field[kept] for field in part))

    def draw(part: Observed) -> tuple[Floats, Observed]:
        seed = np.frombuffer(part.values[:8].tobytes(), np.uint32)
        return lowest(np.random.default_rng([len(part.y), *seed]).random(len(part.y)), part)

    def join(a: tuple[Floats, Observed], b: tuple[Floats, Observed]) -> tuple[Floats, Observed]:
        joined = Observed(*map(np.concatenate, zip(a[1], b[1], strict=True)))
        return lowest(np.concatenate([a[0], b[0]]), joined)

    return source.reduce(draw, join)[1]


def range_edges(values: Floats, weight: Floats) -> Floats:
    """Where to cut values into a few ranges of about equal weight, never between equal values."""
    distinct, places = np.unique(values, return_inverse=True)
    edges: Floats = distinct[:-1] + np.diff(distinct) / 2
    if len(distinct) <= 12 or (len(distinct) <= 30 and weight.sum() >= 30 * len(distinct)):
        return edges
    ranges = int(np.clip(max(weight.sum(), len(weight)) ** 0.4, 4, 20))
    cumulative = np.bincount(places, weight).cumsum()
    cuts = np.searchsorted(cumulative, cumulative[-1] * np.arange(1, ranges) / ranges)
    return edges.take(np.unique(np.minimum(cuts, len(edges) - 1)))


def rates_by_range(
    source: Source[Observed], edges: Floats, classes: int
) -> tuple[Floats, Floats, Floats]:
    """For each occupied range of the first variable: its mean, weight and each class's share."""

    def totals(part: Observed) -> Floats:
        x, (_, y, weight) = part.values[:, 0], part
        shares = class_shares(y, classes)
        ranges = np.searchsorted(edges, x)
        return np.array([np.bincount(ranges, weight * v, len(edges) + 1) for v in (x, *shares)])

    sums = source.sum(totals)
    sums = sums[:, sums[1:].sum(axis=0) > 0]
    weight = sums[1:].sum(axis=0)
    return sums[0] / weight, weight, sums[1:] / weight
