"""An encoding: a formula with all that it learnt from the rows. It turns frames into blocks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from logitkit.arrays import Ints, Mask
from logitkit.data.block import Block
from logitkit.errors import DataError, FormulaError, OptionError, did_you_mean
from logitkit.formula.design import (
    Evaluated,
    Piece,
    add_slopes,
    evaluate_factor,
    factor_slope,
    fill,
    lay_out,
)
from logitkit.formula.expression import columns_of, evaluate_column, slope
from logitkit.formula.factors import (
    MISSING_LEVEL,
    Coding,
    Factor,
    Term,
    Variable,
    column_names,
    count_columns,
    full_rank,
)
from logitkit.formula.gaps import Gaps
from logitkit.formula.levels import as_number, spell_cell
from logitkit.formula.operations import HUGE
from logitkit.formula.random_terms import RandomPart
from logitkit.tables.columns import Column, ColumnType, Frame, Labels, Numbers
from logitkit.tables.reading import Conventions
from logitkit.tables.values import clean

MAX_COLUMNS = 2_000_000
MAX_DENSE_COLUMNS = 20_000
NO_CONVENTIONS = Conventions()


def check_unseen(unseen: str) -> None:
    if unseen not in ("missing", "average"):
        raise OptionError(f"unseen is 'missing' or 'average', not {unseen!r}.")


@dataclass(frozen=True, eq=False)
class Encoding:
    #: The coefficients' names in formulaic's order, and the slot of each in a block.
    names: tuple[str, ...]
    slots: Ints
    width: int
    n_dense: int
    intercept: bool
    terms: tuple[Term, ...]
    #: The raw columns that scoring needs.
    variables: dict[str, Variable]
    offset: Factor | None
    #: The factors of each term as written, those that came to no column included.
    products: tuple[tuple[Factor, ...], ...] = field(repr=False)
    pieces: tuple[Piece, ...] = field(repr=False)
    #: What the training table's cells meant. New tables are read with these.
    conventions: Conventions = NO_CONVENTIONS
    random: RandomPart | None = None

    @classmethod
    def build(
        cls,
        products: Sequence[Sequence[Factor]],
        intercept: bool,
        variables: Mapping[str, Variable],
        offset: Factor | None = None,
        conventions: Conventions = NO_CONVENTIONS,
        random: RandomPart | None = None,
    ) -> Encoding:
        by_term = [[c for c in term if count_columns(c)] for term in full_rank(products, intercept)]
        pieces = lay_out([coding for term in by_term for coding in term])
        n_dense = sum(piece.size for piece in pieces if piece.storage == "dense")
        width = 1 + sum(piece.size for piece in pieces)
        if width > MAX_COLUMNS or n_dense > MAX_DENSE_COLUMNS:
            widest = max(pieces, key=lambda piece: piece.size)
            raise FormulaError(
                f"The formula comes to {width:,} columns, {widest.size:,} of them from "
                f"{':'.join(factor.name for factor, _ in widest.coding)}. The limit is "
                f"{MAX_COLUMNS:,}, of which {MAX_DENSE_COLUMNS:,} may be numeric."
            )
        terms = tuple(
            Term(
                ":".join(factor.name for factor in factors),
                ":".join(factor.text for factor in factors),
                tuple(chain.from_iterable(map(column_names, codings))),
                frozenset(part.name for factor in factors for part in factor.parts or [factor]),
                _variables_with_columns(factors, codings),
                tuple(codings),
            )
            for factors, codings in zip(products, by_term, strict=True)
            if codings
        )
        slopes = tuple(chain.from_iterable(term.columns for term in terms))
        names = ("Intercept", *slopes) if intercept else slopes
        if len(set(names)) < len(names):
            ((twice, _),) = Counter(names).most_common(1)
            raise FormulaError(f"Two coefficients would be named {twice!r}. Rename that column.")
        if not names and not random:
            raise FormulaError("The formula has neither an intercept nor a predictor.")
        ranges = [np.arange(piece.start, piece.start + piece.size) for piece in pieces]
        slots = np.concatenate([np.arange(int(intercept)), *ranges])
        used = [f.expression for piece in pieces for f, _ in piece.coding]
        needed = {n: variables[n] for n in columns_of(*used, offset.expression if offset else None)}
        if random:
            needed |= {n: v for n, v in random.variables(variables).items() if n not in needed}
        written = tuple(map(tuple, products))
        return cls(
            names, slots, width, n_dense, intercept, terms, needed, offset, written,
            tuple(pieces), conventions, random,
        )  # fmt: skip

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        """Every factor that is in a column, each after its parts, and then the offset."""
        in_columns = (factor for piece in self.pieces for factor, _ in piece.coding)
        found = dict.fromkeys(one for factor in in_columns for one in (*factor.parts, factor))
        found |= dict.fromkeys(self.random.factors if self.random else ())
        return (*found, self.offset) if self.offset else tuple(found)

    @cached_property
    def references(self) -> dict[str, str]:
        """The reference level of each categorical factor that has one."""
        reduced = (f for piece in self.pieces for f, reduced in piece.coding if reduced)
        return {f.name: f.levels[f.reference] for f in reduced if f.levels and not f.parts}

    @cached_property
    def only_random(self) -> list[str]:
        """The variables that have a random slope and no coefficient."""
        fixed = {name for term in self.terms if not term.marks_gaps for name in term.variables}
        return [n for n in self.random.slope_variables if n not in fixed] if self.random else []

    @property
    def knots(self) -> dict[str, tuple[float, ...]]:
        """Each spline's knots from bound to bound, in the units of what the spline encloses."""
        return {factor.name: factor.knots for factor in self.factors if factor.knots}

    @property
    def types(self) -> dict[str, ColumnType]:
        return {name: variable.type for name, variable in self.variables.items()}

    @cached_property
    def had_gaps(self) -> set[str]:
        """The columns for whose missing values there is an indicator or a level."""
        marking = (f for f in self.factors if f.marks_gaps or f.missing_place not in (None, f.size))
        return {name for factor in marking for name in factor.variables}

    def training_block(self, frame: Frame) -> Block:
        """The block of rows that are known to be usable."""
        return self._fill(self._evaluate(frame), frame)

    def block(self, frame: Frame, unseen: str = "missing") -> tuple[Block, Gaps]:
        """The block of every row. Those that `Gaps.unusable` marks hold harmless values."""
        check_unseen(unseen)
        gaps = Gaps(np.zeros(len(frame), bool))
        absent = {name: self._check_column(name, frame, gaps) for name in self.variables}
        values = self._evaluate(frame)
        for factor in self.factors:
            inputs = [mask for name in factor.variables if (mask := absent[name]) is not None]
            if factor.levels:
                _check_levels(factor, values[factor], frame, inputs, gaps, unseen == "average")
            elif factor.basis or factor.expression[0] != "column":
                undefined = np.asarray(~(np.abs(values[factor]) <= HUGE).all(axis=1))
                _refuse(gaps, gaps.undefined, factor.name, _without(undefined, inputs))
        if count := int(np.count_nonzero(gaps.unusable)):
            for factor, columns in values.items():
                blank = gaps.unusable if factor.levels else gaps.unusable[:, None]
                values[factor] = np.where(blank, 0, columns)
        block = self._fill(values, frame)
        if self.random:
            gaps.new_groups.update(self.random.count_new(block, gaps.unusable))
        return block, replace(gaps, n_unusable=count)

    def _evaluate(self, frame: Frame) -> Evaluated:
        return {factor: evaluate_factor(factor, frame) for factor in self.factors}

    def _fill(self, values: Evaluated, frame: Frame) -> Block:
        block = fill(self.pieces, values, len(frame))
        block.positions = frame.positions
        if self.offset:
            block.offset = np.array(values[self.offset][:, 0])
        if self.random:
            self.random.add_to(block, values, frame)
        return block

    def _check_column(self, name: str, frame: Frame, gaps: Gaps) -> Mask | None:
        """Count a raw column's gaps, and return the rows that they make unusable, if any."""
        variable, column = self.variables[name], frame.columns[name]
        if self.random and variable.type == "label" and not variable.levels:  # of groups
            absent = column.missing()
            _refuse(gaps, gaps.missing, name, absent)
            return absent
        if isinstance(column, Labels) != (variable.type == "label"):
            raise DataError(f"{name!r} held {variable.type}s in training, not {column.type}s.")
        if not len(frame):
            return None
        if isinstance(column, Labels):
            if column.codes.min() >= 0:
                return None
            absent = column.missing()
        else:
            x, (low, high) = column.values, variable.bounds
            if x.min() >= low and x.max() <= high:
                return None
            absent = ~(np.abs(x) <= HUGE)
            _count(gaps.undefined, name, np.abs(x) > HUGE)
            if not variable.levels:
                _count(gaps.outside, name, ((x < low) | (x > high)) & ~absent)
        if not variable.takes_gaps:
            _count(gaps.missing, name, column.missing())
        else:
            absent &= ~column.missing()
            if name not in self.had_gaps:
                _count(gaps.filled, name, column.missing())
        gaps.unusable[absent] = True
        return absent

    def with_value(self, frame: Frame, variable: str, value: Any) -> Frame:
        """The frame with `variable` set to one level or number in every row."""
        if variable not in self.variables:
            hint = did_you_mean(variable, self.variables)
            raise DataError(f"The model does not use {variable!r}.{hint}")
        kind = self.variables[variable].type
        column: Column
        if kind == "label":
            column = Labels(np.zeros(len(frame), np.int32), (clean(str(value)),))
        elif value == MISSING_LEVEL and self.variables[variable].takes_gaps:
            column = Numbers(np.full(len(frame), np.nan), kind)
        else:
            known = (
                number
                for factor in self.factors
                if factor.expression == ("column", variable) and factor.values
                for level, number in zip(factor.levels, factor.values, strict=True)
                if level == value
            )
            if (number := next(known, as_number(value, kind))) is None:
                raise DataError(f"{variable!r} holds {kind}s, so it cannot be {value!r}.")
            column = Numbers(np.full(len(frame), number), kind)
        return Frame(frame.columns | {variable: column}, frame.positions)

    def slope_block(self, frame: Frame, variable: str) -> Block:
        """Each column's and the offset's derivative by a numeric variable; ignore slot 0."""
        values = self._evaluate(frame)
        moving = [f for f in self.factors if variable in f.variables and not f.levels]
        slopes = {factor: factor_slope(factor, frame, variable) for factor in moving}
        total = Block(np.zeros((len(frame), self.n_dense), order="F"), self.width)
        total.positions = frame.positions
        if n_coded := sum(piece.storage == "coded" for piece in self.pieces):
            total.codes = np.zeros((len(frame), n_coded), np.int32)
        total.sparse = add_slopes(total.dense, self.pieces, values, slopes)
        if self.offset:
            total.offset = np.array(slope(self.offset.expression, frame, variable))
        if self.random:
            self.random.add_slopes_to(total, values, slopes)
        return total


def _count(counts: dict[str, int], name: str, rows: Mask) -> None:
    if count := int(np.count_nonzero(rows)):
        counts[name] += count


def _refuse(gaps: Gaps, counts: dict[str, int], name: str, rows: Mask) -> None:
    _count(counts, name, rows)
    gaps.unusable[rows] = True


def _variables_with_columns(
    factors: Sequence[Factor], codings: Sequence[Coding]
) -> tuple[str, ...]:
    """A factor of one level may have no column in its term, which then does not depend on it."""
    coded = {name for coding in codings for factor, _ in coding for name in factor.variables}
    written = (name for factor in factors for name in factor.variables)
    return tuple(dict.fromkeys(name for name in written if name in coded))


def _without(rows: Mask, others: list[Mask]) -> Mask:
    for other in others:
        rows = rows & ~other
    return rows


def _check_levels(
    factor: Factor, places: Ints, frame: Frame, absent: list[Mask], gaps: Gaps, average: bool
) -> None:
    """Count the rows in which a factor has no level although its inputs are usable."""
    unplaced = _without(places < 0, absent)
    if not unplaced.any():
        return
    column = evaluate_column(factor.expression, frame)
    if not factor.takes_gaps:
        _refuse(gaps, gaps.undefined, factor.name, unplaced & column.missing())
    unseen = unplaced & ~column.missing()
    if factor.pools or not unseen.any():
        return
    averaged = average or factor.takes_gaps
    counts = gaps.averaged if averaged else gaps.unseen
    name = factor.variables[0] if factor.expression[0] == "column" else factor.name
    if name not in counts:  # two factors of one column lack the same categories
        _count(counts, name, unseen)
        gaps.examples[name] = spell_cell(column, int(unseen.argmax()))
    if not averaged:
        gaps.unusable[unseen] = True
