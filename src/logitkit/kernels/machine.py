"""Operations that numba lacks, in plain Python. `intrinsics` holds their machine code."""

from logitkit.arrays import Array


def contiguous(vector: Array) -> Array:
    """Promise that a vector's elements are adjacent, so that loops over it vectorise."""
    return vector


def power_of_two(exponent: float) -> float:
    """2 ** exponent, for a whole exponent from -1022 to 1023."""
    return float(2.0**exponent)


def prefetch(matrix: Array, row: int, column: int) -> None:
    """Ask the processor to start loading an element, which need not exist."""
