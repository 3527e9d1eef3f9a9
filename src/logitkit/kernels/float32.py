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


def as_printed(values: Array) -> Floats:
    values, printed = np.ascontiguousarray(values), np.empty(len(values))
    _shorten(values, values.view(np.uint32), _UP, _DOWN, printed)
    return printed


@kernel(writes="printed")
def _shorten(values: Array, bits: Array, ups: Floats, downs: Floats, printed: Floats) -> None:
    # Copies cannot overlap the output, which lets the loop be vectorised.
    ups, downs, scales, steps = ups.copy(), downs.copy(), ups / downs, downs / ups
    for i in range(len(values)):
        exponent = (bits[i] >> 23) & 0xFF
        scaled = np.float64(values[i]) * scales[exponent]
        coarse, fine = np.rint(scaled), np.rint(10 * scaled)
        fits = np.float32(coarse * steps[exponent]) == values[i]
        tenths = 10 * coarse if fits else fine
        printed[i] = tenths * downs[exponent] / (10 * ups[exponent])
