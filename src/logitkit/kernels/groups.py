"""Sums of rows by group."""

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels.jit import kernel


@kernel(writes="out", strided="dense")
def add_by_group(dense: Array, centre: Floats, values: Floats, groups: Ints, out: Floats) -> None:
    """Add each centred row, after a 1 and times its value, to its group's row of `out`."""
    for i in range(len(values)):
        value, row, total = values[i], dense[i], out[groups[i]]
        total[0] += value
        for j in range(len(centre)):
            total[j + 1] += value * (row[j] - centre[j])
