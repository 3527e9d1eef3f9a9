"""A block: some rows of the design, with their outcome, weight and offset.

Coefficients are numbered by *slot*. Slot 0 is always the constant, which a model without an
intercept holds at zero. Then come the dense columns, the coded columns and the sparse columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.data.averaged import Averaged
from logitkit.kernels.passes import by_rows as by_rows
from logitkit.kernels.rows import gather_rows

#: What kernels take in place of an absent array.
NOTHING: Floats = np.empty(0)
_NO_CODES: Ints = np.empty((0, 0), np.int32)
_NO_INDICES: Ints = np.empty(0, np.int32)
_PER_ROW = (
    "codes", "averaged", "y", "weight", "trials", "offset", "cluster", "stratum", "group",
    "random_groups", "random_columns", "positions",
)  # fmt: skip
_CACHED = ("columns", "group_starts")


@dataclass
class Block:
    #: Rows by dense columns; float64 or float32, in any memory order. It may have no columns.
    dense: Array
    #: The number of slots, the constant's included.
    width: int
    #: Rows by factors, int32 in C order: the slot in which the row has a 1, or 0 for none.
    codes: Ints | None = None
    #: The last columns, as a SciPy CSR array of float64. A row's entries are in any order.
    sparse: Any = None
    #: The share of the row's trials that are events, or the number of its class.
    y: Floats | None = None
    #: The row's weight in the likelihood, which includes its trials. None means 1.
    weight: Floats | None = None
    trials: Floats | None = None
    offset: Floats | None = None
    #: A number for each cluster, the same in every block of a source.
    cluster: Ints | None = None
    #: The number of each row's stratum in a survey. A cluster then lies within one.
    stratum: Ints | None = None
    #: The number of each row's matched set. Once `sets` has put them in order, none is ever cut.
    group: Ints | None = None
    #: In a mixed model: rows by groupings, -1 for a new group; and rows by random effects.
    random_groups: Ints | None = None
    random_columns: Floats | None = None
    #: Each row's place in the user's data, from 0. None means consecutive from `start`.
    positions: Ints | None = None
    start: int = 0
    #: What every product subtracts from the dense columns. None means nothing.
    centre: Floats | None = None
    #: In scoring alone: what rows with an unseen category add to the coded and sparse columns.
    averaged: Averaged | None = None
    #: The centred dense columns as small integers, and their units. The products that a fit
    #: repeats then read these, and are only approximate.
    coarse: tuple[Array, Array] | None = None

    def __len__(self) -> int:
        return len(self.dense)

    @cached_property
    def columns(self) -> tuple[Array, Floats, Ints, Ints, Ints, Floats, int]:
        """The design as kernels take it."""
        dense, sparse = self.dense, self.sparse
        if not dense.shape[1]:  # one type of nothing needs only one set of kernels
            dense = np.empty(dense.shape)
        elif dense.itemsize not in dense.strides:
            dense = np.array(dense, order="C")
        centre = np.zeros(dense.shape[1]) if self.centre is None else self.centre
        codes = _NO_CODES if self.codes is None else np.ascontiguousarray(self.codes)
        if sparse is None:
            return dense, centre, codes, _NO_INDICES, _NO_INDICES, NOTHING, self.width
        first = self.width - sparse.shape[1]
        return dense, centre, codes, sparse.indptr, sparse.indices, sparse.data, first

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _CACHED}

    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    def copies(self) -> Floats:
        """How many times each row occurred, if its weight is a count."""
        if self.weight is None or self.trials is None:
            return self.weights()
        return np.divide(self.weight, self.trials, out=np.zeros(len(self)), where=self.trials > 0)

    def outcomes(self) -> Floats:
        assert self.y is not None
        return self.y

    def groups(self) -> Ints:
        assert self.group is not None
        return self.group

    @cached_property
    def group_starts(self) -> Ints:
        """Where each run of one group's rows begins, and then the number of rows."""
        return (
            np.flatnonzero(np.diff(self.groups(), prepend=-1, append=-1))
            if len(self)
            else np.zeros(1, np.intp)
        )

    def row_positions(self) -> Ints:
        if self.positions is None:
            return np.arange(self.start, self.start + len(self))
        return self.positions

    def replace(self, **changes: Any) -> Block:
        copy = object.__new__(Block)
        copy.__dict__ = vars(self) | changes
        for name in _CACHED:
            copy.__dict__.pop(name, None)
        if "dense" in changes:
            copy.coarse = None
        return copy

    def empty_dense(self, rows: int, columns: int) -> Array:
        """Room for a copy of some of the dense values, in their type and order."""
        return np.empty((rows, columns), self.dense.dtype, "C" if by_rows(self.columns[0]) else "F")

    def take(self, rows: slice | Ints) -> Block:
        """The given rows: a view for a slice of consecutive rows, a copy for row numbers."""
        if isinstance(rows, slice) and rows.step not in (None, 1):
            rows = np.arange(*rows.indices(len(self)))
        present = (name for name in _PER_ROW if getattr(self, name) is not None)
        taken = {name: getattr(self, name)[rows] for name in present}
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self))
            sparse = None if self.sparse is None else csr_rows(self.sparse, start, stop)
            shifted = self.start + start
            return self.replace(dense=self.dense[rows], sparse=sparse, start=shifted, **taken)
        rows = np.ascontiguousarray(rows, np.int64)
        dense = self.empty_dense(len(rows), self.dense.shape[1])
        if dense.size:
            gather_rows(self.columns[0], rows, dense)
        taken.setdefault("positions", rows + self.start)
        sparse = None if self.sparse is None else self.sparse[rows]
        return self.replace(dense=dense, sparse=sparse, **taken)


def csr_view(values: Floats, indices: Ints, indptr: Ints, columns: int) -> Any:
    """A CSR array on these very buffers. SciPy's constructor would check and copy them."""
    import scipy.sparse

    matrix = scipy.sparse.csr_array((len(indptr) - 1, columns))
    matrix.data, matrix.indices, matrix.indptr = values, indices, indptr
    matrix.has_canonical_format = True  # or SciPy might sort the user's own arrays in place
    return matrix


def csr_rows(matrix: Any, start: int, stop: int) -> Any:
    indptr = matrix.indptr[start : max(start, stop) + 1]
    entries = slice(indptr[0], indptr[-1])
    columns = matrix.shape[1]
    return csr_view(matrix.data[entries], matrix.indices[entries], indptr - indptr[0], columns)


def join(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks as one."""
    first = blocks[0]
    if len(blocks) == 1:
        return first
    present = (name for name in ("dense", *_PER_ROW) if getattr(first, name) is not None)
    joined = {name: np.concatenate([getattr(b, name) for b in blocks]) for name in present}
    if first.sparse is not None:
        import scipy.sparse

        joined["sparse"] = scipy.sparse.vstack([block.sparse for block in blocks], "csr")
    return first.replace(**joined)


def part_bounds(n_rows: int, values_per_row: float, width: int = 0) -> Sequence[slice]:
    """Cut rows into parts for threads: enough to share out, each worth more than its overhead."""
    # Every part returns a gradient and, unless it is too wide for one, a Hessian.
    result = 16 * width if width > 3000 else width * width / max(1.0, values_per_row / 16)
    values = n_rows * (values_per_row + 8)
    count = min(values / max(1 << 19, result), max(16, values / 4e6), 64, n_rows // 200 + 2, n_rows)
    count = 1 << (max(int(count), 1).bit_length() - 1)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
