"""Operations that numba lacks, in plain Python. `intrinsics` holds their machine code.

*Lanes* are four float64 values in one register, with +, - and *. The compiler vectorises long
loops well by itself, but a row of a few dozen columns is over before its loop gets going.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats

LANES = 4


def contiguous(vector: Array) -> Array:
    """Promise that a vector's elements are adjacent, so that loops over it vectorise."""
    return vector


def each(count: int) -> Iterable[Any]:
    """`range`, for a loop that takes each row by itself. Uncompiled, it takes them all at once."""
    return [slice(0, count)] if count else []


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice between two floats, for the body of such a loop."""
    if isinstance(condition, np.ndarray):
        return np.where(condition, if_true, if_false)
    return if_true if condition else if_false


def power_of_two(exponent: float) -> float:
    """2 ** exponent, for a whole exponent from -1022 to 1023."""
    return float(2.0**exponent)


def prefetch(vector: Array, index: int) -> None:
    """Ask the processor to start loading an element, which need not exist."""


def spread(value: float) -> Floats:
    return np.full(LANES, value)


def load(vector: Array, index: int) -> Floats:
    return vector[index : index + LANES].astype(np.float64)


def load_last(vector: Array, index: int) -> Floats:
    """`load`, with zeros for the lanes past the vector's end."""
    return np.concatenate([vector[index:], np.zeros(LANES)])[:LANES]


def store(vector: Floats, index: int, lanes: Floats) -> None:
    vector[index : index + LANES] = lanes


def lane_sums(a: Floats, b: Floats, c: Floats, d: Floats) -> Floats:
    """The sum of each argument's lanes, as lanes."""
    return np.array([a.sum(), b.sum(), c.sum(), d.sum()])
