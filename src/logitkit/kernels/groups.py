"""Sums of rows by group."""

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels import plain
from logitkit.kernels.jit import kernel
from logitkit.kernels.machine import contiguous
from logitkit.kernels.passes import by_rows


@kernel(writes="out", strided="dense", plain=plain.add_by_group)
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
