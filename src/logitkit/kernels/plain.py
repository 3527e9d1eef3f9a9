"""Matrix products as NumPy writes them, to stand in for hand-tuned loops until those are compiled.

Each takes the arguments of the function that names it as its `plain` form.
"""

import numpy as np

from logitkit.arrays import Array, Floats, Ints

#: Values of X to take at a time: enough to hide Python's overhead, and few enough for the cache.
_TILE_VALUES = 160_000


def exp_of_negative(x: Floats) -> Floats:
    return np.exp(x) * ~np.less_equal(x, -708.0)


def tile_rows(dense: Array, sparse_entries: int) -> int:
    return max(min(len(dense), _TILE_VALUES // (dense.shape[1] + 8)), 1)


def _entries(indptr: Ints, start: int, size: int) -> tuple[Ints, slice]:
    """For some rows of a CSR matrix, each entry's row and where the entries are."""
    starts = indptr[start : start + size + 1]
    return np.repeat(np.arange(size), np.diff(starts)), slice(starts[0], starts[-1])


def scores(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, coef: Floats, offset: Floats, start: int, size: int, z: Floats,
) -> None:  # fmt: skip
    rows = slice(start, start + size)
    # Unlike BLAS, einsum gives equal rows equal bits.
    z[:size] = coef[0] + np.einsum("ij,j->i", dense[rows] - centre, coef[1 : 1 + len(centre)])
    if len(offset):
        z[:size] += offset[rows]
    for slots in codes[rows].T:
        z[:size] += coef[slots] * (slots != 0)
    if len(indptr):
        own, entries = _entries(indptr, start, size)
        z[:size] += np.bincount(own, values[entries] * coef[first:][indices[entries]], size)


def add_gradient(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, r: Floats, start: int, size: int, out: Floats,
) -> None:  # fmt: skip
    rows, r = slice(start, start + size), r[:size]
    out[0] += r.sum()
    out[1 : 1 + len(centre)] += r @ (dense[rows] - centre)
    for slots in codes[rows].T:
        np.add.at(out, slots, r * (slots != 0))
    if len(indptr):
        own, entries = _entries(indptr, start, size)
        np.add.at(out[first:], indices[entries], values[entries] * r[own])


def add_moments(
    dense: Array, centre: Floats, codes: Ints, indptr: Ints, indices: Ints, values: Floats,
    first: int, weight: Floats, sums: Floats, squares: Floats,
) -> None:  # fmt: skip
    rest = first, weight, 0, len(dense)
    add_gradient(dense, centre, codes, indptr, indices, values, *rest, sums)
    squared = (
        (dense - centre) ** 2,
        0 * centre,
        codes,
        indptr,
        indices,
        np.square(values, dtype=float),
    )
    add_gradient(*squared, *rest, squares)


def fill_tile(dense: Array, centre: Floats, scale: Floats, root: Floats, tile: Array) -> None:
    root = root[: len(dense)]
    tile[:, 0], tile[:, 1:] = root * scale[0], (dense - centre) * scale[1:] * root[:, None]


def add_transposed(dense: Array, centre: Floats, vectors: Floats, out: Floats) -> None:
    out[:, 1:] += vectors.T @ (dense - centre)


def add_by_group(dense: Array, centre: Floats, values: Floats, groups: Ints, out: Floats) -> None:
    for j, column in enumerate([1.0, *(dense - centre).T]):
        out[:, j] += np.bincount(groups, values * column, len(out))


def gather_rows(dense: Array, rows: Ints, out: Array) -> None:
    out[:] = dense[rows]


def gather_columns(dense: Array, columns: Ints, out: Array) -> None:
    out[:] = dense[:, columns]
