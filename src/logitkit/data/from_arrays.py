"""NumPy and SciPy matrices as blocks, without copying them where that can be avoided."""

from typing import Any, Final

import numpy as np

from logitkit.arrays import Array, Ints
from logitkit.data.block import Block, by_rows, csr_view, part_bounds
from logitkit.data.source import MemorySource, Source
from logitkit.errors import DataError
from logitkit.kernels.rows import has_repeats, split_columns

_READABLE: Final = ("C_CONTIGUOUS", "ALIGNED")


def whole_block(X: Any, *, only_scored: bool = False, **per_row: Any) -> Block:
    """One block of a 2-D float array or any SciPy sparse matrix. Slot j + 1 is column j.

    If it is `only_scored`, a sparse row may keep two entries for one column.
    """
    width = X.shape[1] + 1
    if isinstance(X, np.ndarray):
        return Block(X, width, **per_row)
    if X.format in ("csr", "csc"):
        _check_indices(X)
    matrix = X.tocsr()
    sparse = _readable(matrix)
    # Sorting each row's entries would take as long as ten passes, and only repeats do harm.
    may_harm = not only_scored and not matrix.has_canonical_format
    if may_harm and has_repeats(sparse.indptr, sparse.indices, X.shape[1]):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        sparse = _readable(matrix)
    # Its dtype tells the search for dependent columns how precisely the values were stored.
    no_dense = np.empty((X.shape[0], 0), np.float32 if X.dtype == np.float32 else np.float64)
    return Block(no_dense, width, sparse=sparse, **per_row)


def _readable(matrix: Any) -> Any:
    """A CSR matrix as kernels take it. Indices in 32 bits need no kernels of their own."""
    entries, columns = slice(matrix.nnz), matrix.shape[1]
    index_type = np.int32 if max(matrix.nnz, columns) < 2**31 else np.int64
    values = np.require(matrix.data[entries], np.float64, _READABLE)
    indices = np.require(matrix.indices[entries], index_type, _READABLE)
    return csr_view(values, indices, np.require(matrix.indptr, index_type, _READABLE), columns)


def _check_indices(matrix: Any) -> None:
    """SciPy builds a matrix from any indices, and neither its loops nor the kernels check them."""
    indptr, indices = matrix.indptr, matrix.indices
    lines, places = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    fits = len(indptr) == lines + 1 and indptr[-1] <= min(len(indices), len(matrix.data))
    if not fits or indptr[0] or (indptr[1:] < indptr[:-1]).any():
        raise DataError("The sparse matrix X is damaged: its indptr does not match its entries.")
    # Read as unsigned, a negative index is too large, so one pass finds both kinds.
    if indptr[-1] and indices[: indptr[-1]].view(f"u{indices.itemsize}").max() >= places:
        raise DataError(
            f"The sparse matrix X has an index outside 0 to {places - 1:,}. Check its shape, and "
            "that its indices count from 0."
        )


def split(block: Block) -> Source[Block]:
    """A block cut into views for threads."""
    n, values = block.dense.shape
    if block.sparse is not None:
        values += 2 * len(block.sparse.data) // max(n, 1)
    bounds = part_bounds(n, values, block.width)
    return MemorySource([block] if len(bounds) == 1 else [block.take(rows) for rows in bounds])


def mostly_zero_columns(X: Any) -> Ints | None:
    """The columns of a large dense matrix to store sparsely, if most of it is one-hot coding."""
    if not isinstance(X, np.ndarray) or X.shape[1] < 16 or X.size < 1 << 19:
        return None
    if np.count_nonzero(X[len(X) // 3]) > X.shape[1] // 2:
        return None
    rows = (np.arange(256) * (5**0.5 - 1) / 2 % 1 * len(X)).astype(np.intp)
    density = (X[rows] != 0).mean(axis=0)
    sparse = density < 0.5
    # Stay under a quarter of X's size, at 12 bytes for a sparse entry.
    size = 12 * density[sparse].sum() + X.itemsize * (~sparse).sum()
    return np.flatnonzero(sparse) if size < 0.22 * X.itemsize * X.shape[1] else None


def column_slots(columns: int, sparse_columns: Ints | None) -> Ints:
    """The slot of each column once `compress` has moved the sparse ones to the end."""
    if sparse_columns is None:
        return np.arange(1, columns + 1)
    is_sparse = np.isin(np.arange(columns), sparse_columns)
    return 1 + np.argsort(np.argsort(is_sparse, kind="stable"))


def compress(block: Block, sparse_columns: Ints) -> Block:
    """A wholly dense block with some columns made sparse."""
    dense: Array = block.columns[0]
    (n, columns), n_sparse = dense.shape, len(sparse_columns)
    place = column_slots(columns, sparse_columns) - 1 - (columns - n_sparse)
    place = np.where(place < 0, ~(place + columns - n_sparse), place)
    kept, indptr = np.empty((n, columns - n_sparse), dense.dtype), np.zeros(n + 1, np.int32)
    pieces: list[tuple[Array, Array]] = []
    step = max(65536 // columns, 1 if by_rows(dense) else 64)
    indices, values = np.empty(step * columns, np.int32), np.empty(step * columns)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        count = split_columns(dense[rows], place, kept[rows], indptr[start:], indices, values)
        pieces.append((indices[:count].copy(), values[:count].copy()))
    all_indices, all_values = map(
        np.concatenate, zip((indices[:0], values[:0]), *pieces, strict=True)
    )
    return block.replace(dense=kept, sparse=csr_view(all_values, all_indices, indptr, n_sparse))
