"""float32 values as the numbers that they print as: 6.1, not 6.099999904632568.

The method is that of Giulietti's Schubfach. Take the finest grid of decimals that is still coarser
than the gap between floats. If its nearest point rounds to the float, that is the shortest decimal
that does. If not, the nearest point of the next finer grid is.
"""

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.kernels.jit import kernel

#: The coarser grid's decimal places, by a float32's exponent bits. Subnormals share one gap.
_PLACES = np.ceil((150 - np.arange(256).clip(1)) * np.log10(2)) - 1
#: Powers of ten below 1 are inexact, so the grid is given as a fraction of two whole ones.
_UP, _DOWN = 10 ** _PLACES.clip(0), 10 ** (-_PLACES).clip(0)
_STRETCH = 512


def as_printed(values: Array) -> Floats:
    values, printed = np.ascontiguousarray(values), np.empty(len(values))
    _shorten(values, values.view(np.uint32), _UP, _DOWN, printed)
    return printed


@kernel(writes="printed")
def _shorten(values: Array, bits: Array, ups: Floats, downs: Floats, printed: Floats) -> None:
    scales, steps = ups / downs, downs / ups
    # Looking the grids up first, a stretch at a time, lets the arithmetic be vectorised.
    scale, step = np.empty(_STRETCH), np.empty(_STRETCH)
    up, down = np.empty(_STRETCH), np.empty(_STRETCH)
    for start in range(0, len(values), _STRETCH):
        some, out = values[start : start + _STRETCH], printed[start : start + _STRETCH]
        their_bits = bits[start : start + _STRETCH]
        for i in range(len(some)):
            exponent = (their_bits[i] >> 23) & 0xFF
            scale[i], step[i] = scales[exponent], steps[exponent]
            up[i], down[i] = ups[exponent], downs[exponent]
        for i in range(len(some)):
            scaled = np.float64(some[i]) * scale[i]
            coarse, fine = np.rint(scaled), np.rint(10 * scaled)
            tenths = 10 * coarse if np.float32(coarse * step[i]) == some[i] else fine
            out[i] = tenths * down[i] / (10 * up[i])
