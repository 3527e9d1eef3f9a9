"""What charts need to know of observed values: where most lie, and how sure a rate is."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.wald import critical_value

#: A value is far if it lies this many interquartile ranges beyond a quartile.
_FENCE = 4


def bulk_of(values: Floats) -> tuple[float, float]:
    """The whole range, unless far values would squeeze the others into a third of it."""
    distinct = np.unique(values)
    lower, upper = np.quantile(distinct, [0.25, 0.75], method="nearest")
    fence = _FENCE * (upper - lower)
    near = distinct[(distinct >= lower - fence) & (distinct <= upper + fence)]
    kept = near if len(near) > 2 and np.ptp(distinct) > 3 * np.ptp(near) else distinct
    return float(kept[0]), float(kept[-1])


def wilson_limits(rate: Floats, rows: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
    """Wilson's (1927) score interval, which stays within 0 to 1 and holds for a few rows."""
    pull = critical_value(level) ** 2 / rows
    middle = (rate + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * np.abs(rate * (1 - rate)) + pull**2 / 4) / (1 + pull)
    return middle - reach, middle + reach
