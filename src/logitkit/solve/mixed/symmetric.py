"""Positive definite matrices of a fixed pattern: solving, determinants, and the inverse's entries.

A matrix is the values of its lower triangle. The entry (i, j) has the key i * size + j. A full one
goes to LAPACK and holds each value at its key. A sparse one goes to SuperLU, and holds them in the
order of its sorted keys.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.errors import ConvergenceError
from logitkit.kernels.mixed import selected_inverse
from logitkit.lazy import blas, lapack


class Factored(NamedTuple):
    log_determinant: float
    #: For a vector, or for a matrix of them in columns.
    solve: Callable[[Floats], Floats]
    #: The inverse, wherever the matrix has an entry.
    inverse: Callable[[], Floats]


class Full:
    def __init__(self, size: int) -> None:
        self.size, self.length = size, size * size
        self.keys: Ints = np.empty(0, np.int64)

    def places(self, keys: Ints) -> Ints:
        return keys

    def factor(self, values: Floats) -> Factored:
        """It overwrites the values."""
        if not self.size:
            return Factored(0.0, lambda right: right, lambda: values)
        upper, failed = lapack.dpotrf(values.reshape(self.size, -1).T, clean=0, overwrite_a=1)
        if failed:
            raise ConvergenceError("The groups' effects cannot be told apart in double precision.")

        def solve(right: Floats) -> Any:
            if right.ndim == 1:  # several times as quick as LAPACK's call for matrices
                return blas.dtrsv(upper, blas.dtrsv(upper, right, trans=1))
            return lapack.dpotrs(upper, right)[0]

        log_determinant = 2 * float(np.log(upper.diagonal()).sum())
        return Factored(log_determinant, solve, lambda: lapack.dpotri(upper)[0].T.ravel())


class Sparse:
    def __init__(self, size: int, keys: Ints) -> None:
        from scipy.sparse import csc_array

        self.size, self.length, self.keys = size, len(keys), keys
        rows, columns = np.divmod(keys, size)
        off = np.flatnonzero(rows != columns)
        both = np.append(rows, columns[off]), np.append(columns, rows[off])
        self._pattern = csc_array((np.append(np.arange(len(keys)), off), both), (size, size))
        # SuperLU's factor leaves out zeros. Nothing cancels in a graph's Laplacian, so its factor
        # shows every entry that any other can have.
        degrees = np.diff(self._pattern.indptr) - 1
        found = self._decompose(np.where(rows == columns, degrees[rows] + 1e-6, -1.0))
        self._fill = found.L
        self._fill.sort_indices()
        self._fill_keys = self._keys_by_column(self._fill)
        ends = np.sort([found.perm_c[rows], found.perm_c[columns]], axis=0).astype(np.int64)
        self._in_fill = self._fill_keys.searchsorted(ends[0] * size + ends[1])

    @property
    def filled_share(self) -> float:
        """Of the factor's lower triangle."""
        return 2 * len(self._fill_keys) / self.size**2

    def places(self, keys: Ints) -> Ints:
        return self.keys.searchsorted(keys)

    def factor(self, values: Floats) -> Factored:
        found = self._decompose(values)
        pivots, fill = found.U.diagonal(), self._fill

        def inverse() -> Floats:
            lower, out = np.zeros(fill.nnz), np.zeros(fill.nnz)
            own = found.L
            lower[self._fill_keys.searchsorted(self._keys_by_column(own))] = own.data
            selected_inverse(fill.indptr, fill.indices, lower, pivots, out)
            return np.asarray(out[self._in_fill])

        return Factored(float(np.log(pivots).sum()), found.solve, inverse)

    def _decompose(self, values: Floats) -> Any:
        """L D L' as SuperLU's L and U, in an order that depends on the pattern alone."""
        from scipy.sparse import csc_array
        from scipy.sparse.linalg import splu

        pattern = self._pattern
        matrix = csc_array((values[pattern.data], pattern.indices, pattern.indptr), pattern.shape)
        return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})

    def _keys_by_column(self, matrix: Any) -> Ints:
        columns = np.repeat(np.arange(self.size), np.diff(matrix.indptr))
        keys: Ints = columns * self.size + matrix.indices
        return keys
