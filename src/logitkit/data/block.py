"""A block: some rows of the design, with their outcome, weight and offset.

Coefficients are numbered by *slot*. Slot 0 is always the constant, which a model without an
intercept holds at zero. Then come the dense columns, the coded columns and the sparse columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats, Ints

NO_CODES: Ints = np.empty((0, 0), np.int32)
_PER_ROW = ("y", "weight", "trials", "offset", "cluster", "positions")


@dataclass
class Block:
    #: Rows by dense columns; float64 or float32, in any memory order. It may have no columns.
    dense: Array
    #: The number of slots, the constant's included.
    width: int
    #: Rows by factors, int32 in C order: the slot in which the row has a 1, or 0 for none.
    codes: Ints | None = None
    #: The last columns, as a SciPy CSR array of float64.
    sparse: Any = None
    #: The share of the row's trials that are events, or the number of its class.
    y: Floats | None = None
    #: The row's weight in the likelihood, which includes its trials. None means 1.
    weight: Floats | None = None
    trials: Floats | None = None
    offset: Floats | None = None
    #: A number for each cluster, the same in every block of a source.
    cluster: Ints | None = None
    #: Each row's place in the user's data, from 0. None means consecutive from `start`.
    positions: Ints | None = None
    start: int = 0
    #: What every product subtracts from the dense columns. None means nothing.
    centre: Floats | None = None

    def __len__(self) -> int:
        return len(self.dense)

    def replace(self, **changes: Any) -> Block:
        return Block(**{name: getattr(self, name) for name in self.__annotations__} | changes)

    def take(self, rows: slice | Ints) -> Block:
        """The given rows: a view for a slice, a copy for row numbers."""
        fields = {name: getattr(self, name) for name in ("dense", "codes", "sparse", *_PER_ROW)}
        return self.replace(**{name: v[rows] for name, v in fields.items() if v is not None})


def part_bounds(n_rows: int, values_per_row: float, width: int = 0) -> Sequence[slice]:
    """Cut rows into parts for threads: enough to share out, each worth more than its overhead."""
    least_values = max(1 << 19, 16 * width)  # every part returns `width` sums
    count = int(min(max(n_rows * (values_per_row + 8) // least_values, 1), 32, max(n_rows, 1)))
    count = 1 << (count.bit_length() - 1)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
