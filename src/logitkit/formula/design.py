"""Where each product of factors lives in a block, and how its rows are filled in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import starmap
from typing import Any, Literal

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.data.averaged import Averaged
from logitkit.data.block import Block
from logitkit.formula.expression import evaluate, evaluate_column, slope
from logitkit.formula.factors import Coding, Factor, count_columns
from logitkit.tables.columns import Column, Frame, Numbers

MOST_DENSE = 16  # columns of numbers by categories that are quicker dense than sparse

#: For each factor, its level in each row (-1 for none) or its columns.
Evaluated = dict[Factor, Array]


@dataclass(frozen=True)
class Piece:
    """A product of factors in consecutive slots."""

    coding: Coding
    storage: Literal["dense", "coded", "sparse"]
    start: int
    size: int

    def effects(self, coef: Floats) -> tuple[list[Factor], list[Factor], Floats]:
        """The categorical factors, the others, and their coefficients with an axis for each.

        References are filled in as zeros, and one more level at the end has the mean effect.
        """
        shape = [factor.size - reduced for factor, reduced in self.coding]
        table = coef[self.start : self.start + self.size].reshape(shape, order="F")
        for axis, (factor, reduced) in enumerate(self.coding):
            if reduced:
                table = np.insert(table, factor.reference, 0.0, axis)
            if factor.levels:
                mean = np.average(table, axis, np.array(factor.shares), keepdims=True)
                table = np.concatenate([table, mean], axis)
        factors = [factor for factor, _ in self.coding]
        axes = sorted(range(len(factors)), key=lambda axis: not factors[axis].levels)
        categorical = [factor for factor in factors if factor.levels]
        return categorical, [f for f in factors if not f.levels], table.transpose(axes)


def lay_out(codings: Sequence[Coding]) -> list[Piece]:
    """Give out slots: dense, then coded, then sparse. The pieces keep the order of `codings`."""

    def storage(coding: Coding) -> str:
        categorical = [bool(factor.levels) for factor, _ in coding]
        if all(categorical):
            return "coded"
        return "sparse" if any(categorical) and count_columns(coding) > MOST_DENSE else "dense"

    kinds, pieces, start = list(map(storage, codings)), {}, 1
    for kind in ("dense", "coded", "sparse"):
        for index, coding in enumerate(codings):
            if kinds[index] == kind:
                pieces[index] = Piece(coding, kind, start, count_columns(coding))
                start += pieces[index].size
    return [pieces[index] for index in range(len(codings))]


def evaluate_factor(factor: Factor, frame: Frame) -> Array:
    if factor.levels:
        return _places(factor, frame)
    x = evaluate(factor.expression, frame)
    return factor.basis(x) if factor.basis else x[:, None]


def _places(factor: Factor, frame: Frame) -> Ints:
    if factor.parts:
        column: Column = Numbers(cell_numbers(factor, frame))
    else:
        column = evaluate_column(factor.expression, frame)
    places = factor.lookup(column)
    if factor.unseen_place is not None and (unknown := places < 0).any():
        absent = column.missing()
        if factor.unseen_place < factor.size:
            places[unknown & ~absent] = factor.unseen_place
        if factor.missing_place is not None and factor.missing_place < factor.size:
            places[absent] = factor.missing_place
    return places


def cell_numbers(factor: Factor, frame: Frame) -> Floats:
    """Which combination of a factor's parts each row has."""
    numbers = np.zeros(len(frame))
    for part, stride in zip(factor.parts, factor.strides, strict=True):
        places = _places(part, frame)
        numbers += float(stride) * np.where(places < 0, part.size, places)
    return numbers


def factor_slope(factor: Factor, frame: Frame, variable: str) -> Floats:
    inner = slope(factor.expression, frame, variable)[:, None]
    if factor.basis:
        return factor.basis.derivative()(evaluate(factor.expression, frame)) * inner
    return inner


def fill(pieces: Sequence[Piece], values: Evaluated, n_rows: int) -> Block:
    """The block of `pieces`. A row without a level has the average of the training rows."""
    average = n_rows > 0 and any(f.levels and at[at.argmin()] < 0 for f, at in values.items())
    dense, coded, sparse = (
        [piece for piece in pieces if piece.storage == kind]
        for kind in ("dense", "coded", "sparse")
    )
    n_dense = sum(piece.size for piece in dense)
    block = Block(np.empty((n_rows, n_dense), order="F"), 1 + sum(piece.size for piece in pieces))
    for piece in dense:
        columns = _product(piece.coding, values, slice(None), average)
        block.dense[:, piece.start - 1 : piece.start - 1 + piece.size] = columns
    if average:
        block.averaged = _averaged(coded + sparse, values, n_rows)
    if coded:
        block.codes = np.empty((n_rows, len(coded)), np.int32)
        for codes, piece in zip(block.codes.T, coded, strict=True):
            codes[:] = _slots(piece, values)
    if sparse:
        from scipy.sparse import hstack

        parts = [_sparse(piece.coding, values, n_rows) for piece in sparse]
        block.sparse = parts[0] if len(parts) == 1 else hstack(parts, format="csr")
    return block


def _column_of_level(factor: Factor, reduced: bool, first: int = 0, none: int = -1) -> Ints:
    """Each level's column, counted from `first`, and a last entry for no level."""
    columns = np.arange(first, first + factor.size + 1, dtype=np.int32)
    if reduced:
        columns[factor.reference :] -= 1
        columns[factor.reference] = none
    columns[-1] = none
    return columns


def _first_columns(coding: Coding, values: Evaluated) -> tuple[Any, Any, Ints]:
    """Each row's first column, whether it has one, and where the numbers lie from there."""
    first: Any = 0
    present: Any = True
    stride, spread = 1, np.zeros(1, np.int32)
    for factor, reduced in coding:
        size = factor.size - reduced
        if factor.levels:
            column = _column_of_level(factor, reduced).take(values[factor])
            first, present = first + stride * column, present & (column >= 0)
        else:
            spread = (stride * np.arange(size, dtype=np.int32)[:, None] + spread).ravel()
        stride *= size
    return first, present, spread


def _slots(piece: Piece, values: Evaluated) -> Any:
    if len(piece.coding) == 1:
        ((factor, reduced),) = piece.coding
        return _column_of_level(factor, reduced, piece.start, 0).take(values[factor])
    first, present, _ = _first_columns(piece.coding, values)
    return np.where(present, first + piece.start, 0)


def _product(coding: Coding, values: Evaluated, rows: slice | Ints, average: bool) -> Floats:
    """The dense columns of a product, in the given rows."""
    result = None
    for factor, reduced in coding:
        columns = values[factor][rows]
        if factor.levels:
            level, columns = columns, np.equal.outer(columns, np.arange(factor.size)).astype(float)
            if average:
                columns[level < 0] = factor.shares
        if reduced:
            columns = np.delete(columns, factor.reference, axis=1)
        if result is not None:
            shape = (len(columns), columns.shape[1] * result.shape[1])
            columns = (columns[:, :, None] * result[:, None, :]).reshape(shape)
        result = columns
    assert result is not None
    return result


def _sparse(coding: Coding, values: Evaluated, n_rows: int) -> Any:
    """The columns of a product as a CSR array. A row without a level is empty."""
    from scipy.sparse import csr_array

    first, present, spread = _first_columns(coding, values)
    first, present = np.broadcast_to(first, n_rows), np.broadcast_to(present, n_rows)
    rows = np.flatnonzero(present)
    numeric = tuple(pair for pair in coding if not pair[0].levels)
    data = _product(numeric, values, rows, False) if numeric else np.ones(len(rows))
    index = np.int32 if n_rows * len(spread) < 2**31 else np.int64
    starts = (np.append(0, np.cumsum(present)) * len(spread)).astype(index)
    columns = (first[rows, None] + spread).ravel()
    return csr_array((data.ravel(), columns, starts), shape=(n_rows, count_columns(coding)))


def _averaged(pieces: Sequence[Piece], values: Evaluated, n_rows: int) -> Averaged | None:
    """What the rows that lack a level have in pieces whose slots follow one another."""
    from scipy.sparse import block_diag, csr_array, diags_array, hstack, vstack

    uses, means = [], []
    for piece in pieces:
        categorical = [factor for factor, _ in piece.coding if factor.levels]
        # A bit for each factor that is unseen in the row.
        patterns = sum((values[factor] < 0) << bit for bit, factor in enumerate(categorical))
        piece_means = [csr_array((0, piece.size))]
        for pattern in np.flatnonzero(np.bincount(patterns)[1:]) + 1:
            unseen = {factor for bit, factor in enumerate(categorical) if pattern >> bit & 1}
            rest = tuple(pair for pair in piece.coding if pair[0] not in unseen)
            in_pattern = diags_array(np.where(patterns == pattern, 1.0, 0.0))
            uses.append(in_pattern @ _sparse(rest, values, n_rows))
            piece_means.append(_means(piece.coding, unseen))
        means.append(vstack(piece_means))
    if not uses:
        return None
    return Averaged(csr_array(hstack(uses)), csr_array(block_diag(means)))


def _means(coding: Coding, unseen: set[Factor]) -> Any:
    """For each column of the other factors' product, its spread over the levels of `unseen`."""
    from scipy.sparse import csr_array, eye_array, kron

    def spread(factor: Factor, reduced: bool) -> Any:
        if factor not in unseen:
            return eye_array(factor.size - reduced)
        shares = np.array([factor.shares])
        return csr_array(np.delete(shares, factor.reference, axis=1) if reduced else shares)

    # The first factor's levels change fastest.
    return reduce(lambda inner, outer: kron(outer, inner, "csr"), starmap(spread, coding))


def add_slopes(dense: Floats, pieces: Sequence[Piece], values: Evaluated, slopes: Evaluated) -> Any:
    """Apply the product rule: add to `dense`, and return the sparse part if there is one."""
    parts = []
    for piece in pieces:
        changed = [values | {f: slopes[f]} for f, _ in piece.coding if f in slopes]
        if piece.storage == "dense":
            columns = dense[:, piece.start - 1 : piece.start - 1 + piece.size]
            for one in changed:
                columns += _product(piece.coding, one, slice(None), False)
        elif piece.storage == "sparse":
            from scipy.sparse import csr_array, hstack

            nothing = csr_array((len(dense), piece.size))
            parts.append(sum((_sparse(piece.coding, one, len(dense)) for one in changed), nothing))
    return hstack(parts, format="csr") if parts else None
