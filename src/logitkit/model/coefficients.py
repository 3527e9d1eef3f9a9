"""A model's coefficients as pandas objects."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.model.estimation import parameter_names, parameter_places

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.model.model import Model

COLUMNS = ("coef", "se", "z", "p", "lower", "upper", "odds_ratio", "or_lower", "or_upper")
_LIMITS = {"+inf": np.inf, "-inf": -np.inf}


def values_and_errors(model: Model) -> tuple[Floats, Floats]:
    """In the order of `model.coef`."""
    estimate, separation = model.estimate, model.separation
    places = parameter_places(model.encoding, estimate.equations)
    coef, se = estimate.coefficients()[places], estimate.standard_errors()[places]
    if separation is not None and separation.remedy == "limit":
        diverging = index(model).get_indexer(separation.terms)  # type: ignore[arg-type]
        coef[diverging] = [_LIMITS.get(status, np.nan) for status in separation.status]
        se[diverging] = np.nan
    return coef, se


def index(model: Model) -> pd.Index[Any]:
    import pandas as pd

    if model.outcome.kind == "multinomial":
        pairs = parameter_names(model, model.estimate.equations)
        return pd.MultiIndex.from_tuples(pairs, names=["class", "term"])
    names = model.encoding.names
    return _small_index(names).view() if len(names) < 200 else pd.Index(names)


@lru_cache(maxsize=32)
def _small_index(names: tuple[str, ...]) -> pd.Index[Any]:
    """Building an index takes as long as a small fit does."""
    import pandas as pd

    return pd.Index(names)


def as_series(model: Model) -> pd.Series[float]:
    import pandas as pd

    return pd.Series(values_and_errors(model)[0], index(model), name="coef")


def as_table(model: Model, ci: str | None, level: float, data: Any) -> pd.DataFrame:
    import pandas as pd

    if ci not in (None, "wald", "profile"):
        raise OptionError(f"ci must be 'wald' or 'profile', not {ci!r}.")
    if not isinstance(level, float) or not 0 < level < 1:
        raise OptionError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    coef, se = values_and_errors(model)
    table = np.empty((len(COLUMNS), len(coef)))
    reach = special.ndtri(0.5 + level / 2) * se
    with np.errstate(all="ignore"):
        z = coef / se
        table[:6] = coef, se, z, 2 * special.ndtr(-np.abs(z)), coef - reach, coef + reach
        table[6:] = coef, table[4], table[5]
        np.exp(table[6:], out=table[6:])
    return pd.DataFrame(table.T, index(model), _small_index(COLUMNS).view(), copy=False)
