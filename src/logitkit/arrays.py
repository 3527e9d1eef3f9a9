"""Names for the array types used throughout, and a quick minimum."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def least(values: Floats) -> float:
    """Infinite for no values. `min` takes four times as long on few, which a small fit feels."""
    return values.item(values.argmin()) if values.size else np.inf
