"""Names for the array types used throughout, and quicker forms of two of NumPy's functions."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Mask: TypeAlias = NDArray[np.bool_]

#: Up to this many values, sorting what is searched for takes longer than it saves.
_FEW = 256


def least(values: Floats) -> float:
    """Infinite for no values. `min` takes four times as long on few, which a small fit feels."""
    return values.item(values.argmin()) if values.size else np.inf


def search(rising: Array, wanted: Array) -> Ints:
    """`np.searchsorted`. Among many values it is several times as quick if asked in order."""
    if min(len(rising), len(wanted)) <= _FEW:
        return rising.searchsorted(wanted)
    order, places = wanted.argsort(), np.empty(len(wanted), np.intp)
    places[order] = rising.searchsorted(wanted.take(order))
    return places
