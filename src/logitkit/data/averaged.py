"""Rows that stand for the average over a factor's levels, held without writing every level out."""

from dataclasses import dataclass, replace
from typing import Any

from logitkit.arrays import Floats, Ints


@dataclass(frozen=True)
class Averaged:
    """The matrix `uses @ means + known`, of CSR arrays, over the coded and sparse columns."""

    #: Rows by means: how much of each mean a row has.
    uses: Any
    #: Each mean's share of every column.
    means: Any
    known: Any = None

    def plus(self, known: Any) -> "Averaged":
        return replace(self, known=known)

    def __getitem__(self, rows: slice | Ints) -> "Averaged":
        known = None if self.known is None else self.known[rows]
        return Averaged(self.uses[rows], self.means, known)

    def __abs__(self) -> "Averaged":
        known = None if self.known is None else abs(self.known)
        return Averaged(abs(self.uses), self.means, known)

    def __matmul__(self, matrix: Floats) -> Floats:
        product: Floats = self.uses @ (self.means @ matrix)
        if self.known is not None:
            product += self.known @ matrix
        return product

    def toarray(self) -> Floats:
        full: Floats = (self.uses @ self.means).toarray()
        if self.known is not None:
            full += self.known.toarray()
        return full
