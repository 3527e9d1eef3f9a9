"""The random part of an encoding: whose effects vary, and over which groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitkit.arrays import Mask
from logitkit.data.block import Block
from logitkit.errors import FormulaError
from logitkit.formula.design import Evaluated, Piece, add_slopes, fill
from logitkit.formula.expression import columns_of
from logitkit.formula.factors import Factor, Variable, column_names, count_columns, full_rank
from logitkit.formula.groupings import NEW, Grouping
from logitkit.formula.levels import as_number
from logitkit.formula.operations import HUGE
from logitkit.formula.random_syntax import WrittenRandom
from logitkit.tables.columns import Frame, Labels, Numbers

MAX_EFFECTS = 30


@dataclass(frozen=True, eq=False)
class RandomTerm:
    #: The place of its groups among the model's groupings.
    grouping: int
    intercept: bool
    products: tuple[tuple[Factor, ...], ...]
    correlated: bool = True

    @cached_property
    def pieces(self) -> list[Piece]:
        pieces, start = [], 1
        for coding in (c for term in full_rank(self.products, self.intercept) for c in term):
            if size := count_columns(coding):
                pieces.append(Piece(coding, "dense", start, size))
                start += size
        return pieces

    @property
    def size(self) -> int:
        return self.intercept + sum(piece.size for piece in self.pieces)

    @cached_property
    def names(self) -> list[str]:
        slopes = [name for piece in self.pieces for name in column_names(piece.coding)]
        return ["Intercept", *slopes] if self.intercept else slopes


@dataclass(frozen=True, eq=False)
class RandomPart:
    """An *effect* is one column of one term. Effects are numbered through all the terms."""

    groupings: tuple[Grouping, ...]
    terms: tuple[RandomTerm, ...]

    def __post_init__(self) -> None:
        for term in self.terms:
            if not term.size:
                name = self.groupings[term.grouping].name
                raise FormulaError(f"A random term of {name} has no column that varies.")
        if (count := sum(term.size for term in self.terms)) > MAX_EFFECTS:
            raise FormulaError(
                f"The random terms come to {count:,} effects, and the limit is {MAX_EFFECTS}. For "
                "an effect of each level of f within g, write (1 | g/f) and not (f | g)."
            )

    @classmethod
    def of(
        cls,
        written: Sequence[WrittenRandom],
        groupings: Sequence[Grouping],
        factors: Mapping[str, Factor],
    ) -> "RandomPart":
        places = {frozenset(grouping.columns): k for k, grouping in enumerate(groupings)}
        terms = (
            RandomTerm(
                places[frozenset(term.group)],
                term.intercept,
                tuple(tuple(factors[f.name] for f in product) for product in term.terms),
                term.correlated,
            )
            for term in written
        )
        return cls(tuple(groupings), tuple(terms))

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        codings = (piece.coding for term in self.terms for piece in term.pieces)
        return tuple(dict.fromkeys(factor for coding in codings for factor, _ in coding))

    @cached_property
    def slope_variables(self) -> list[str]:
        return columns_of(*(factor.expression for factor in self.factors))

    @cached_property
    def effects(self) -> list[tuple[str, str]]:
        """Each effect's grouping and column, by name."""
        return [(self.groupings[t.grouping].name, name) for t in self.terms for name in t.names]

    @cached_property
    def covariances(self) -> tuple[tuple[int, int], ...]:
        """The grouping and the size of each run of effects that are correlated."""
        return tuple(
            (term.grouping, size)
            for term in self.terms
            for size in ([term.size] if term.correlated else [1] * term.size)
        )

    @cached_property
    def outermost(self) -> int:
        """What folds keep whole: the first grouping or, if it is nested, the widest around it."""
        return min([0, *self.groupings[0].within], key=lambda k: len(self.groupings[k]))

    def variables(self, known: Mapping[str, Variable]) -> dict[str, Variable]:
        """The raw columns that it needs. Groups that were numbers may be given any label."""
        groups = {
            name: Variable("label")
            if kind in ("label", "number")
            else Variable(kind, -HUGE, HUGE, 0.0)
            for grouping in self.groupings
            for name, kind in zip(grouping.columns, grouping.types, strict=True)
        }
        return groups | {name: known[name] for name in self.slope_variables}

    def as_in_training(self, frame: Frame) -> Frame:
        """With numbers again for the groups that were numbers, and were read as labels."""
        columns = dict(frame.columns)
        for grouping in self.groupings:
            for name, kind in zip(grouping.columns, grouping.types, strict=True):
                if kind == "number" and isinstance(labels := columns[name], Labels):
                    numbers = np.array([*map(as_number, labels.levels), None], float)
                    columns[name] = Numbers(numbers[labels.codes])
        return Frame(columns, frame.positions)

    def add_to(self, block: Block, values: Evaluated, frame: Frame) -> None:
        """Give the block its rows' groups and random columns."""
        numbers = [grouping.numbers(frame) for grouping in self.groupings]
        block.random_groups = np.array(numbers).T
        block.cluster = self.groupings[self.outermost].clusters(frame, numbers[self.outermost])
        columns = []
        for term in self.terms:
            if term.intercept:
                columns.append(np.ones(len(frame)))
            if term.pieces:
                columns += list(fill(term.pieces, values, len(frame)).dense.T)
        block.random_columns = np.array(columns).T

    def count_new(self, block: Block, unusable: Mask) -> dict[str, int]:
        """By grouping, the usable rows whose group is new, if there are any."""
        assert block.random_groups is not None
        counts = np.count_nonzero(block.random_groups[~unusable] == NEW, axis=0).tolist()
        return {g.name: count for g, count in zip(self.groupings, counts, strict=True) if count}

    def add_slopes_to(self, block: Block, values: Evaluated, slopes: Evaluated) -> None:
        """Give a block of derivatives those of the random columns."""
        by_term = [np.zeros((len(block), term.size)) for term in self.terms]
        for term, columns in zip(self.terms, by_term, strict=True):
            add_slopes(columns[:, int(term.intercept) :], term.pieces, values, slopes)
        block.random_columns = np.hstack(by_term)


def wanted_groupings(written: Sequence[WrittenRandom]) -> list[tuple[str, ...]]:
    """Each set of grouping columns once, as it was first written."""
    first: dict[frozenset[str], tuple[str, ...]] = {}
    for term in written:
        first.setdefault(frozenset(term.group), term.group)
    return list(first.values())
