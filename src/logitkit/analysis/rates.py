"""The uncertainty of an observed rate."""

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.wald import critical_value


def wilson_limits(rate: Floats, rows: Floats, level: float = 0.95) -> tuple[Floats, Floats]:
    """Wilson's (1927) score interval, which stays within 0 to 1 and holds for a few rows."""
    pull = critical_value(level) ** 2 / rows
    middle = (rate + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * np.abs(rate * (1 - rate)) + pull**2 / 4) / (1 + pull)
    return middle - reach, middle + reach
