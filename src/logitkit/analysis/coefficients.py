"""A model's coefficients as pandas objects."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.analysis import intervals
from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.fitting.record import Fit
from logitkit.inference.profile import Profile
from logitkit.inference.wald import critical_value, degrees_of_freedom, two_sided_p

if TYPE_CHECKING:
    import pandas as pd


COLUMNS = ("coef", "se", "z", "p", "lower", "upper", "odds_ratio", "or_lower", "or_upper")
_LIMITS = {"+inf": np.inf, "-inf": -np.inf}


def values_and_errors(fit: Fit) -> tuple[Floats, Floats]:
    """In the order of `model.coef`."""
    estimate, separation = fit.estimate, fit.separation
    places = fit.places
    coef, se = estimate.coefficients()[places], estimate.standard_errors()[places]
    if separation is not None and separation.remedy == "limit":
        diverging = index(fit).get_indexer(separation.terms)  # type: ignore[arg-type]
        coef[diverging] = [_LIMITS.get(status, np.nan) for status in separation.status]
        se[diverging] = np.nan
    return coef, se


def index(fit: Fit) -> pd.Index[Any]:
    import pandas as pd

    if fit.outcome.kind == "multinomial":
        return pd.MultiIndex.from_tuples(fit.names, names=["class", "term"])
    names = fit.columns
    return _small_index(names).view() if len(names) < 200 else pd.Index(names)


@lru_cache(maxsize=32)
def _small_index(names: tuple[str, ...]) -> pd.Index[Any]:
    """Building an index takes as long as a small fit does."""
    import pandas as pd

    return pd.Index(names)


def as_series(fit: Fit) -> pd.Series[float]:
    import pandas as pd

    return pd.Series(values_and_errors(fit)[0], index(fit), name="coef")


def as_table(fit: Fit, ci: str | None = None, level: float = 0.95) -> pd.DataFrame:
    if ci not in (None, "wald", "profile"):
        raise OptionError(f"ci must be 'wald' or 'profile', not {ci!r}.")
    estimate = fit.estimate
    df = degrees_of_freedom(estimate, fit.functions()) if estimate.imputations else estimate.df
    table = wald_table(*values_and_errors(fit), level, df)
    if ci != "wald" and intervals.wants_profile(fit):  # Wald's figures would mislead here
        table[3:6, intervals.profile_tested(fit)] = np.nan
    if ci == "profile":
        _use_profile(table, intervals.full_profile(fit, level))
    elif ci is None and intervals.profiled_by_default(fit):
        _use_profile(table, intervals.default_profile(fit, level))
    return as_frame(table, index(fit))


def wald_table(coef: Floats, se: Floats, level: float, df: Floats | float = np.inf) -> Floats:
    """A row for each of `COLUMNS`; `as_frame` fills in the odds ratios."""
    if isinstance(df, np.ndarray):  # each has its own
        alone = zip(coef[:, None], se[:, None], df.tolist(), strict=True)
        return np.hstack([wald_table(value, error, level, own) for value, error, own in alone])
    table, reach = np.empty((len(COLUMNS), len(coef))), critical_value(level, df) * se
    with np.errstate(all="ignore"):
        z = coef / se
        table[:6] = coef, se, z, two_sided_p(z, df), coef - reach, coef + reach
    return table


def _use_profile(table: Floats, profile: Profile) -> None:
    found = np.array([profile.p, profile.lower, profile.upper])
    np.copyto(table[3:6], found, where=~np.isnan(found))


def as_frame(table: Floats, rows: pd.Index[Any]) -> pd.DataFrame:
    import pandas as pd

    table[6:] = table[0], table[4], table[5]
    with np.errstate(over="ignore"):
        np.exp(table[6:], out=table[6:])
    return pd.DataFrame(table.T, rows, _small_index(COLUMNS).view(), copy=False)


def covariance(fit: Fit) -> pd.DataFrame:
    import pandas as pd

    estimate, labels = fit.estimate, index(fit)
    root = estimate.for_user_columns(fit.require_errors("standard errors"))
    if estimate.withheld is not None:
        root[estimate.moved_by(estimate.withheld)] = np.nan
    root, errors = root[fit.places], values_and_errors(fit)[1]
    root[np.isnan(errors)] = np.nan
    matrix = root @ root.T
    np.fill_diagonal(matrix, np.square(errors))
    return pd.DataFrame(matrix, labels, labels)
