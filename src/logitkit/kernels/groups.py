"""Sums and differences of rows by group."""

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels.jit import kernel
from logitkit.kernels.machine import contiguous
from logitkit.kernels.passes import by_rows

#: Rows taken at a time from a matrix stored by columns, so that their results stay in cache.
_TILE = 256


@kernel(writes="out", strided="dense")
def add_by_group(dense: Array, centre: Floats, values: Floats, groups: Ints, out: Floats) -> None:
    """Add each centred row, after a 1 and times its value, to its group's row of `out`."""
    for i in range(len(values)):
        value, total = values[i], out[groups[i]]
        total[0] += value
        if by_rows(dense):
            row, sums = contiguous(dense[i]), total[1:]
            for j in range(len(centre)):
                sums[j] += value * (row[j] - centre[j])
        else:
            for j in range(len(centre)):
                total[j + 1] += value * (dense[i, j] - centre[j])


@kernel(writes="out", strided="dense")
def subtract_rows(dense: Array, rows: Ints, anchors: Ints, out: Floats) -> None:
    """out = dense[rows] - dense[anchors], in float64."""
    for start in range(0, len(rows), _TILE):
        for j in range(dense.shape[1]):
            column = dense[:, j]
            for i in range(start, min(start + _TILE, len(rows))):
                out[i, j] = float(column[rows[i]]) - float(column[anchors[i]])
