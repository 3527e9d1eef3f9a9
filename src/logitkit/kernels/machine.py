"""Operations that numba lacks, in plain Python. `intrinsics` holds their machine code.

*Lanes* are the float64 values in one register, with +, - and *. The compiler vectorises long
loops well by itself, but a row of a few dozen columns is over before its loop gets going.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats


def _count_lanes() -> int:
    extensions = np.show_config(mode="dicts").get("SIMD Extensions", {})
    names = [*extensions.get("baseline", ()), *extensions.get("found", ())]
    return 8 if any(name.startswith(("AVX512", "X86_V4")) for name in names) else 4


LANES = _count_lanes()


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


def spread(value: float | np.float32) -> Floats:
    return np.full(LANES * (2 if isinstance(value, np.float32) else 1), value)


def load(vector: Array, index: int) -> Floats:
    return vector[index : index + LANES].astype(np.float64)


def load_last(vector: Array, index: int) -> Floats:
    """`load`, with zeros for the lanes past the vector's end."""
    return np.concatenate([vector[index:], np.zeros(LANES)])[:LANES]


def load_singles(vector: Array, index: int) -> Array:
    """Twice as many lanes, of float32."""
    return vector[index : index + 2 * LANES].astype(np.float32)


def store(vector: Floats, index: int, lanes: Floats) -> None:
    vector[index : index + len(lanes)] = lanes


def add_at(vector: Floats, index: int, lanes: Floats) -> None:
    """Add to the vector from this index on, leaving out the lanes past its end."""
    vector[index : index + LANES] += lanes[: len(vector) - index]


def add_sums(vector: Floats, index: int, a: Floats, b: Floats, c: Floats, d: Floats) -> None:
    """Add the sum of each argument's lanes to four places, or as many as the vector has left."""
    vector[index : index + 4] += [a.sum(), b.sum(), c.sum(), d.sum()][: len(vector) - index]
