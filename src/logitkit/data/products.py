"""The products of a block's design matrix X: all that anything above needs to know about rows.

X has a column for every slot, the constant first, and its dense columns are centred.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.data.block import NOTHING, Block, by_rows
from logitkit.data.source import MemorySource
from logitkit.kernels import budget, coarse, passes, several
from logitkit.kernels import gram as gram_kernels
from logitkit.kernels.coordinate import gather_columns
from logitkit.kernels.groups import add_by_group

#: Up to this many dense columns, our own Gram product beats that of BLAS.
MOST_NARROW = 64
#: About what a processor's cache holds.
_TILE_VALUES = 200_000


def _given(values: Floats | None) -> Floats:
    return NOTHING if values is None else values


def scores(block: Block, coef: Floats, with_offset: bool = True) -> Floats:
    """X coef + offset. Equal rows get equal bits."""
    out = np.empty(len(block))
    write_scores(block, coef, out, with_offset)
    return out


def write_scores(block: Block, coef: Floats, out: Floats, with_offset: bool = True) -> float:
    """Write scores, or both probabilities if `out` is twice as long; return the scores' sum."""
    offset = _given(block.offset if with_offset else None)
    if block.averaged is not None:
        stand_ins = block.averaged @ coef[1 + block.dense.shape[1] :]
        offset = offset + stand_ins if len(offset) else stand_ins
    return passes.scores(*block.columns, np.ascontiguousarray(coef), offset, out)


def loss_and_gradient(
    block: Block, coef: Floats, curvature: Floats = NOTHING
) -> tuple[float, Floats]:
    """The binary log loss and its gradient. Fills `curvature`, if given, with w p (1 - p)."""
    gradient = np.zeros(block.width)
    rows = _given(block.offset), _given(block.y), _given(block.weight)
    return _binary_pass(block, coef, *rows, gradient, curvature), gradient


def _binary_pass(block: Block, coef: Floats, *others: Floats) -> float:
    if block.coarse is not None and len(coef):
        return coarse.binary_pass(*block.coarse, coef, *others)
    return passes.binary_pass(*block.columns, coef, *others)


def gram_times(block: Block, weight: Floats, vector: Floats) -> Floats:
    """X' diag(weight) X vector, without forming the matrix."""
    out = np.zeros(block.width)
    _binary_pass(block, vector, NOTHING, NOTHING, weight, out, NOTHING)
    return out


def transposed(block: Block, values: Floats) -> Floats:
    """X' values."""
    return gram_times(block, np.ascontiguousarray(values), NOTHING)


def transposed_several(block: Block, values: Floats) -> Floats:
    """values @ X, for `values` with a column for each row."""
    # Writing the codes out as a sparse array takes longer than a few passes.
    if len(values) <= (1 if block.codes is None else several.GROUP):
        return np.array([transposed(block, row) for row in values]).reshape(-1, block.width)
    dense, centre = block.columns[:2]
    count = len(values) + -len(values) % several.GROUP
    out = np.zeros((count, block.width))
    if by_rows(dense) and block.width == 1 + len(centre):
        padded = np.zeros((len(block), count))
        padded[:, : len(values)] = values.T
        several.add_transposed(dense, centre, padded, out)
        out[:, 0] = padded.sum(axis=0)
    else:
        for part, tile, rest in pieces(block):
            add_piece_transposed(tile, rest, values[:, part], out[: len(values)])
    return out[: len(values)]


def group_sums(block: Block, values: Floats, groups: Ints, count: int) -> tuple[Floats, Any]:
    """X' values within each group: a row each for the constant and dense columns, and the rest."""
    dense, rest = np.zeros((count, 1 + block.dense.shape[1])), sparse_part(block)
    add_by_group(*block.columns[:2], np.ascontiguousarray(values), groups, dense)
    if rest is not None:
        rest = (by_group(values, groups, count) @ rest).tocsr()
        rest.sum_duplicates()
    return dense, rest


def sums_by_group(block: Block, values: Floats, groups: Ints, count: int) -> Floats:
    """The same as groups by slots."""
    dense, rest = group_sums(block, values, groups, count)
    return dense if rest is None else np.hstack([dense, rest.toarray()])


def by_group(values: Floats, groups: Ints, count: int) -> Any:
    """A sparse array of groups by rows that sums rows, each times its value."""
    from scipy.sparse import csc_array

    return csc_array((values, groups, np.arange(len(values) + 1)), (count, len(values)))


def moments(block: Block, weight: Floats) -> tuple[Floats, Floats]:
    """Each column's weighted sum and sum of squares."""
    sums, squares = np.zeros(block.width), np.zeros(block.width)
    if block.coarse is None:
        gram_kernels.add_moments(*block.columns, weight, sums, squares)
    else:
        coarse.add_moments(*block.coarse, weight, sums, squares)
    sums[0] = squares[0] = weight.sum()
    return sums, squares


def dense_tiles(
    block: Block, root: Floats | None = None, scale: Floats | None = None, rows: int = 0
) -> Iterator[tuple[slice, Array]]:
    """The constant and the dense columns, a cacheful of rows at a time, in one reused buffer.

    Rows are multiplied by `root`. With a `scale` for the columns, tiles are float32.
    """
    dense, centre = block.columns[:2]
    n, columns = dense.shape
    rows = max(min(rows or max(40_000 // (columns + 1), 512), n), 1)
    dtype = np.float64 if scale is None else np.float32
    buffer = np.empty((rows, columns + 1), dtype, order="C" if by_rows(dense) else "F")
    scale = np.ones(columns + 1) if scale is None else scale
    ones = np.ones(rows) if root is None else root
    for start in range(0, n, rows):
        part = slice(start, min(start + rows, n))
        tile = buffer[: part.stop - start]
        gram_kernels.fill_tile(
            dense[part], centre, scale, ones if root is None else root[part], tile
        )
        yield part, tile


def gram(block: Block, weight: Floats, rough: bool = False) -> Floats:
    """X' diag(weight) X for weights >= 0. A `rough` one is twice as quick and has 5 digits."""
    front = 1 + block.dense.shape[1]
    if front <= MOST_NARROW and not budget.is_uncompiled():
        dense_part = np.empty((front, front))
        gram_kernels.narrow_gram(*block.columns[:2], weight, dense_part)
    else:
        dense_part = _wide_gram(block, np.sqrt(weight), rough)
    if front == block.width:
        return dense_part
    if budget.is_uncompiled():
        rest = sparse_part(block)
        weighted = rest.multiply(weight[:, None]).T.tocsr()
        across = weighted @ np.column_stack([np.ones(len(block)), block.dense - block.columns[1]])
        return np.block([[dense_part, across.T], [across, (weighted @ rest).toarray()]])
    triangles = np.zeros((block.width, block.width))
    gram_kernels.add_sparse_gram(*block.columns, weight, triangles)
    out = triangles + triangles.T
    np.fill_diagonal(out, triangles.diagonal())
    out[:front, :front] = dense_part
    return out


def _wide_gram(block: Block, root: Floats, rough: bool) -> Floats:
    scale, total = _float32_scale(block, root) if rough else None, None
    if rough:  # these rows add nothing, and their subnormal products would be very slow
        root[root < 1e-10 * root.max(initial=0.0)] = 0.0
    for _, tile in dense_tiles(block, root, scale):
        product = tile.T @ tile
        total = product if total is None else np.add(total, product, out=total)
    if total is None:
        return np.zeros((1 + block.dense.shape[1],) * 2)
    if scale is not None:
        total = np.multiply(total, 1 / scale, dtype=np.float64)
        total *= 1 / scale[:, None]
    return total


def _float32_scale(block: Block, root: Floats) -> Floats:
    """Factors that bring typical entries near 1, far from both ends of float32's range."""
    dense, centre = block.columns[:2]
    size = np.abs(dense[:: len(dense) // 8 + 1] - centre).max(axis=0, initial=0.0)
    size = np.concatenate([[1.0], np.where(size > 0, size, 1.0)])
    return np.asarray(1 / (size * (float(root.max(initial=0.0)) or 1.0)))


def row_gram(blocks: Sequence[Block], scale: Floats) -> Floats:
    """The products of every two rows, once each dense column is multiplied by its `scale`."""
    n, columns = sum(map(len, blocks)), blocks[0].dense.shape[1]
    step, ones = max(_TILE_VALUES // n, 256), np.ones(n)

    def of_columns(starts: Ints) -> Floats:
        total = np.zeros((n, n))
        for start in starts:
            some, first = slice(start, start + step), 0
            factors = np.r_[0.0, scale[1:][some]]
            tile = np.empty((n, len(factors)), order="C" if by_rows(blocks[0].columns[0]) else "F")
            for block in blocks:
                dense, centre = block.columns[:2]
                own = tile[first : first + len(block)]
                gram_kernels.fill_tile(dense[:, some], centre[some], factors, ones, own)
                first += len(block)
            total += tile @ tile.T
        return total

    shares = np.array_split(np.arange(0, columns, step), 4)
    return MemorySource[Ints](shares).reduce(of_columns, operator.iadd)


def sparse_part(block: Block) -> Any:
    """The coded and sparse columns as one CSR array, or None if there are none."""
    front, first = 1 + block.dense.shape[1], block.columns[-1]
    if first == front:
        return block.sparse
    import scipy.sparse

    codes = block.columns[2]
    used = codes != 0
    indptr = np.concatenate([[0], np.cumsum(used.sum(axis=1))])
    parts = np.ones(indptr[-1]), codes[used] - front, indptr
    coded = scipy.sparse.csr_array(parts, shape=(len(block), first - front))
    return coded if block.sparse is None else scipy.sparse.hstack([coded, block.sparse], "csr")


def as_sparse(block: Block) -> Any:
    """Every column but the constant as one CSR array."""
    import scipy.sparse

    rest, (dense, centre) = sparse_part(block), block.columns[:2]
    if rest is not None and not len(centre):
        return rest
    front = scipy.sparse.csr_array(dense - centre)
    return front if rest is None else scipy.sparse.hstack([front, rest], "csr")


def with_constant(block: Block) -> Any:
    """All of X as a CSR array."""
    import scipy.sparse

    constant = scipy.sparse.csr_array(np.ones((len(block), 1)))
    return scipy.sparse.hstack([constant, as_sparse(block)], "csr")


def narrowed(block: Block, slots: Ints, dense: Array | None = None) -> Block:
    """A copy with only these rising slots, which include slot 0, and its dense ones in `dense`."""
    source, front = block.columns[0], 1 + block.dense.shape[1]
    columns = slots[(slots > 0) & (slots < front)] - 1
    if dense is None:
        dense = block.empty_dense(len(block), len(columns))
    if len(columns):
        gather_columns(source, columns, dense)
    rest = sparse_part(block) if slots[-1] >= front else None
    return block.replace(
        dense=dense,
        width=len(slots),
        codes=None,
        sparse=None if rest is None else rest[:, slots[slots >= front] - front],
        centre=None if block.centre is None else block.centre[columns],
    )


def far_origins(block: Block) -> Floats | None:
    """By slot, a middle value of each sparse column that a few rows show to be far from zero."""
    if block.sparse is None or len(block) < 2:
        return None
    indptr, indices, values, first = block.columns[3:]
    rows = [slice(indptr[i], indptr[i + 1]) for i in range(0, len(block), len(block) // 16 + 1)]
    common = indices[rows[0]]
    for row in rows[1:]:
        common = np.intersect1d(common, indices[row], assume_unique=True)
        if not len(common):
            return None
    places = [np.intersect1d(indices[row], common, True, return_indices=True)[1] for row in rows]
    seen = np.array([values[row][place] for row, place in zip(rows, places, strict=True)])
    middle, spread = np.sort(seen, axis=0)[len(seen) // 2], np.ptp(seen, axis=0)
    origins = np.zeros(block.width)
    origins[first + common] = np.where((spread > 0) & (np.abs(middle) > 3 * spread), middle, 0.0)
    return origins if origins.any() else None


def shifted(block: Block, origins: Floats) -> Block:
    """A copy with `origins`, by slot, subtracted from the sparse columns."""
    import scipy.sparse

    row = scipy.sparse.csr_array(origins[None, block.columns[-1] :])
    return block.replace(sparse=block.sparse - row[np.zeros(len(block), np.intp)])


def pieces(block: Block, rows: int = 0, rough: bool = False) -> Iterator[tuple[slice, Array, Any]]:
    """X a few rows at a time, as a dense tile, float32 if `rough`, and a CSR remainder or None."""
    rest = sparse_part(block)
    if block.averaged is not None:
        rest = block.averaged.plus(rest)
    if rest is not None and not rows:  # slicing CSR is slow, so take many rows
        rows = max(2_000_000 // (1 + block.dense.shape[1]), 512)
    scale = np.ones(1 + block.dense.shape[1]) if rough else None
    for part, tile in dense_tiles(block, scale=scale, rows=rows):
        yield part, tile, rest if rest is None or len(tile) == len(block) else rest[part]


def piece_times(tile: Array, rest: Any, matrix: Floats) -> Floats:
    product: Floats = tile @ matrix[: tile.shape[1]]
    if rest is not None:
        product += rest @ matrix[tile.shape[1] :]
    return product


def add_piece_transposed(tile: Array, rest: Any, values: Floats, out: Floats) -> None:
    """out += values @ X, for `values` with a column for each of the piece's rows."""
    out[:, : tile.shape[1]] += values @ tile
    if rest is not None:
        out[:, tile.shape[1] :] += (rest.T @ values.T).T


def through(
    block: Block, coef: Floats, respond: Callable[[slice, Floats], Floats], rough: bool = False
) -> Floats:
    """X' respond(X coef) in one read of X, for `coef` with a column for each class.

    `respond` takes some rows and their scores, and gives values for them, both as classes by rows.
    If `rough`, the dense columns' products are made in float32.
    """
    front, out = 1 + block.dense.shape[1], np.zeros(coef.shape)
    dense_coef = np.ascontiguousarray(coef[:front].T, np.float32 if rough else np.float64)
    # Enough rows to hide Python's overhead, and few enough for BLAS's routines for small matrices.
    rows = max(900_000 // (front * max(len(dense_coef), 8)), 512) if front == block.width else 0
    for part, tile, rest in pieces(block, rows, rough):
        scores = (dense_coef @ tile.T).astype(np.float64, copy=False)
        if rest is not None:
            entries, by_row = (rest.indptr, rest.indices, rest.data), np.zeros(scores.shape[::-1])
            several.add_sparse_product(*entries, False, coef[front:], by_row)
            scores += by_row.T
        values = respond(part, scores)
        # The addition keeps float32 clear of subnormal numbers, which are very slow.
        out[:front] += (((values + 1e-25).astype(np.float32) if rough else values) @ tile).T
        if rest is not None:
            several.add_sparse_product(*entries, True, np.ascontiguousarray(values.T), out[front:])
    return out


def times(block: Block, matrix: Floats) -> Iterator[tuple[slice, Floats]]:
    """X matrix, a few rows at a time, without the offset."""
    rows = max(_TILE_VALUES // (1 + block.dense.shape[1] + matrix.shape[1]), 256)
    matrix = np.ascontiguousarray(matrix)
    if block.sparse is not None or block.averaged is not None:
        for part, tile, rest in pieces(block, rows):
            yield part, piece_times(tile, rest, matrix)
        return
    # A code picks a row of the matrix, which is quicker than to make a CSR array of the codes.
    for part, tile in dense_tiles(block, rows=rows):
        product = tile @ matrix[: tile.shape[1]]
        for codes in block.columns[2][part].T:
            picked = matrix.take(codes, axis=0)
            picked[codes == 0] = 0.0
            product += picked
        yield part, product


def quadratic_forms(block: Block, root: Floats) -> Floats:
    """x' A x for each row x, where A = root root'. The root keeps digits that A would lose."""
    out = np.empty(len(block))
    for part, product in times(block, root):
        out[part] = np.einsum("ij,ij->i", product, product)
    return out


def row_squares(block: Block, factors: Floats) -> Floats:
    """Each row's sum of squares, with a factor for each slot."""
    out = np.empty(len(block))
    for part, tile, rest in pieces(block):
        squares = np.square(tile, out=tile), None if rest is None else rest.power(2)
        out[part] = piece_times(*squares, factors)
    return out


def matrices(block: Block, rows: int) -> Iterator[tuple[slice, Floats]]:
    """X written out in full, `rows` rows at a time."""
    for part, tile, rest in pieces(block, rows):
        yield part, tile if rest is None else np.hstack([tile, rest.toarray()])
