"""The encoding of a model fitted on arrays: each column is a term, as it stands."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logitkit.arrays import Ints
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.formula.encoding import Encoding
from logitkit.formula.factors import Factor, Variable
from logitkit.formula.operations import HUGE
from logitkit.tables.columns import Column, Frame, Numbers


@dataclass(frozen=True)
class MatrixEncoding:
    n_columns: int
    intercept: bool = True
    #: The names that a data frame gave its columns. None means x0, x1, ...
    labels: tuple[str, ...] | None = None
    has_offset: bool = False

    @property
    def width(self) -> int:
        return self.n_columns + 1

    @property
    def slots(self) -> Ints:
        return np.arange(0 if self.intercept else 1, self.width)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """What a table calls the columns."""
        return self.labels or tuple([f"x{j}" for j in range(self.n_columns)])

    @cached_property
    def slope_names(self) -> tuple[str, ...]:
        """The columns' names, except that "Intercept" always means the model's own constant."""
        if not self.labels or "Intercept" not in self.labels:
            return self.columns
        renamed = "Intercept_"
        while renamed in self.labels:
            renamed += "_"
        return tuple(renamed if label == "Intercept" else label for label in self.labels)

    @property
    def names(self) -> tuple[str, ...]:
        return ("Intercept", *self.slope_names) if self.intercept else self.slope_names

    @cached_property
    def for_tables(self) -> Encoding:
        """The same model as a formula, in which the offset is a column named "offset"."""
        anything = Variable("number", -HUGE, HUGE, 0.0)
        factors = [
            Factor(name, f"`{column}`", ("column", column))
            for name, column in zip(self.slope_names, self.columns, strict=True)
        ]
        offset = Factor("offset", "offset", ("column", "offset")) if self.has_offset else None
        variables = dict.fromkeys((*self.columns, "offset"), anything)
        return Encoding.build([[factor] for factor in factors], self.intercept, variables, offset)

    def frame(self, block: Block) -> Frame:
        """A block's columns under their names."""
        rest = products.sparse_part(block)
        matrix = block.dense if rest is None else rest.toarray()
        columns: dict[str, Column] = {
            name: Numbers(np.asarray(values, np.float64))
            for name, values in zip(self.columns, matrix.T, strict=True)
        }
        if block.offset is not None:
            columns["offset"] = Numbers(block.offset)
        return Frame(columns, block.row_positions())
