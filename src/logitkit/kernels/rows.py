"""Choosing and copying rows."""

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.kernels import plain
from logitkit.kernels.budget import BY_ARRAYS
from logitkit.kernels.jit import kernel
from logitkit.kernels.machine import contiguous, prefetch
from logitkit.kernels.passes import by_rows

_GOLDEN = (5**0.5 - 1) / 2


def _choose_at_once(
    y: Floats, weight: Floats, rates: Floats, phase: float, run: int, rows: Ints, weights: Floats
) -> int:
    own = weight if len(weight) else np.ones(len(y))
    chance = own * np.interp(y, range(len(rates)), rates)
    draws = (phase + _GOLDEN * np.arange(1, len(y) // run + 2)) % 1
    kept = np.flatnonzero(np.repeat(draws, run)[: len(y)] < chance)
    rows[: len(kept)], weights[: len(kept)] = kept, own[kept] / np.minimum(chance[kept], 1.0)
    return len(kept)


@kernel(writes="rows weights", plain=_choose_at_once)
def choose_rows(
    y: Floats, weight: Floats, rates: Floats, phase: float, run: int, rows: Ints, weights: Floats
) -> int:
    """Keep each row with chance weight × its class's rate, reweighted; return how many were kept.

    Multiples of the golden ratio stand in for random numbers: they spread evenly over sorted
    rows and fall in step with no period. One is drawn for each `run` rows, a power of two.
    """
    count, draw = 0, phase
    for i in range(len(y)):
        if i & (run - 1) == 0:
            draw += _GOLDEN if draw < 1.0 - _GOLDEN else _GOLDEN - 1.0
        w = weight[i] if len(weight) else 1.0
        two = len(rates) == 2
        chance = w * (rates[0] + y[i] * (rates[1] - rates[0]) if two else rates[int(y[i])])
        if draw < chance:
            rows[count], weights[count] = i, w / min(chance, 1.0)
            count += 1
    return count


@kernel(writes="out", strided="dense out", plain=plain.gather_rows, cost=BY_ARRAYS / 10)
def gather_rows(dense: Array, rows: Ints, out: Array) -> None:
    """out = dense[rows], reading along whichever axis is contiguous."""
    if by_rows(dense):
        for i in range(len(rows)):
            row, target = contiguous(dense[rows[i]]), contiguous(out[i])
            coming = contiguous(dense[rows[min(i + 4, len(rows) - 1)]])
            for j in range(0, min(len(row), 128), 8):
                prefetch(coming, j)
            for j in range(len(row)):
                target[j] = row[j]
    else:
        for j in range(dense.shape[1]):
            for i in range(len(rows)):
                out[i, j] = dense[np.uint64(rows[i]), j]


@kernel(writes="kept indptr indices values", strided="dense")
def split_columns(
    dense: Array, place: Ints, kept: Array, indptr: Ints, indices: Ints, values: Floats
) -> int:
    """Copy the columns with place < 0 to kept[:, ~place] and the rest to CSR, at `place`.

    Continues `indptr` from its first element, and returns the number of sparse entries.
    """
    n, columns = dense.shape
    found, count = np.empty(columns + 1, np.uint32), 0
    for i in range(n):
        nonzeros = np.uint32(0)
        for j in range(columns):  # no branch: it would be mispredicted at every nonzero
            found[nonzeros] = j
            nonzeros += np.uint32(dense[i, j] != 0)
        for j in range(kept.shape[1]):
            kept[i, j] = 0.0
        for k in range(nonzeros):
            column = found[k]
            if place[column] < 0:
                kept[i, ~place[column]] = dense[i, column]
            else:
                indices[count], values[count] = place[column], dense[i, column]
                count += 1
        indptr[i + 1] = indptr[0] + count
    return count


def _repeats_by_sorting(indptr: Ints, indices: Ints, columns: int) -> bool:
    rows = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    return not np.diff(np.sort(rows * columns + indices[: len(rows)])).all()


@kernel(plain=_repeats_by_sorting, cost=5 * BY_ARRAYS)
def has_repeats(indptr: Ints, indices: Ints, columns: int) -> bool:
    """Whether any row of a CSR matrix has two entries for one column."""
    last_row = np.zeros(columns, np.uint32)
    for i in range(1, len(indptr)):
        for k in range(np.uint64(indptr[i - 1]), np.uint64(indptr[i])):
            column = np.uint32(indices[k])
            if last_row[column] == i:
                return True
            last_row[column] = i
    return False
