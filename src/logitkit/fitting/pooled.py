"""Fits of imputed tables as one `Fit`, once it is sure that their coefficients mean the same."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.errors import DataError, OptionError
from logitkit.fitting.record import Fit
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.roles import ROW_ROLES
from logitkit.inference.pooling import pooled_estimate
from logitkit.words import label, listed

_OF_A_LIKELIHOOD = (
    "loglik", "loglik_kernel", "deviance", "null_deviance", "aic", "bic", "mcfadden_r2", "lr_chi2",
    "lr_p", "pearson_chi2",
)  # fmt: skip
#: A factor's fields that may differ without changing what its coefficients mean.
_INCIDENTAL = ("text", "shares", "folded")


class PooledFit(Fit):
    """It has Wald's figures only. Its training rows, if any, are the first fit's.

    Of a mixed model only the fixed effects mean anything here.
    """

    fits: Sequence[Fit]


def imputed_fits(fit: Fit) -> Sequence[Fit]:
    """The fits that it pools, or itself alone."""
    return fit.fits if isinstance(fit, PooledFit) else [fit]


def pooled(fits: Sequence[Fit]) -> Fit:
    """One fit is returned as it is. Several must pass `check_poolable`."""
    if len(fits) == 1:
        return fits[0]
    first = fits[0]
    estimate = pooled_estimate([fit.estimate for fit in fits], min(map(_complete_df, fits)))
    counts = np.mean([fit.stats.class_counts for fit in fits], axis=0)
    blanks: dict[str, Any] = dict.fromkeys(_OF_A_LIKELIHOOD, math.nan)
    result = replace(
        first.result, estimate=estimate, separation=None, profile=None, digest=None,
        stats=replace(first.stats, class_counts=tuple(counts.tolist()), **blanks),
        converged=all(fit.converged for fit in fits),
        warnings=first.result.warnings + _separation_warnings(fits),
    )  # fmt: skip
    found = PooledFit.of(first, result)
    found.fits, found.encoding, found.cv_scores = fits, _with_mean_values(fits), None
    return found


def _complete_df(fit: Fit) -> float:
    """What the fit would have had if nothing had been missing. Each trial is an observation."""
    if math.isfinite(fit.estimate.df):
        return fit.estimate.df
    observations = fit.stats.nobs if fit.options.sampling else sum(fit.stats.class_counts)
    return max(observations - fit.stats.rank, 1)


def _with_mean_values(fits: Sequence[Fit]) -> Encoding | MatrixEncoding:
    """An interaction's ratios are quoted at a variable's mean, which is then that of them all."""
    encoding = fits[0].encoding
    if isinstance(encoding, MatrixEncoding):
        return encoding
    variables = dict(encoding.variables)
    for name, variable in encoding.variables.items():
        if variable.mean is not None:
            means = [fit.table_encoding.variables[name].mean or 0.0 for fit in fits]
            variables[name] = replace(variable, mean=float(np.mean(means)))
    return replace(encoding, variables=variables)


def _separation_warnings(fits: Sequence[Fit]) -> list[str]:
    separated = [fit.separation for fit in fits if fit.separation is not None]
    if not separated:
        return []
    terms = Counter(term for separation in separated for term in separation.terms)
    remedy = "Firth's penalty" if fits[0].options.firth else "a weak prior"
    return [
        f"Separation in {len(separated):,} of the {len(fits):,} fits: there is no finite best "
        f"value for {listed(map(label, terms))}. Their pooled figures rest on {remedy}, and "
        "Rubin's rules hold poorly for them."
    ]


def check_poolable(fits: Sequence[Fit]) -> None:
    for number, fit in enumerate(fits, 1):
        fit.require_errors("standard errors to pool")
        if fit.estimate.flat is not None:
            raise OptionError(
                f"Model {number} has infinite coefficients, which have no mean. Fit without "
                "separation='limit'."
            )
        if fit.estimate.withheld is not None:
            raise OptionError(
                f"Model {number} was saved without the covariances that rest on one or two rows, "
                "and pooling needs them. Pool the models as they are fitted."
            )
        if difference := _difference(fits[0], fit):
            raise OptionError(f"Models 1 and {number} cannot be pooled: {difference}")
        rows = fits[0].stats.rows_used, fit.stats.rows_used
        if rows[0] != rows[1] and fit.roles.subset is None:  # which may rest on imputed values
            raise DataError(
                f"Models 1 and {number} were fitted on {rows[0]:,} and {rows[1]:,} rows, and "
                "imputations of one table have the same rows. To choose rows by an imputed value, "
                "use subset=."
            )


def _difference(first: Fit, other: Fit) -> str | None:
    if first.family.name != other.family.name:
        return f"one is {first.family.name} and the other {other.family.name}."
    outcomes = [(f.outcome.describe(), f.outcome.kind, f.classes) for f in (first, other)]
    if outcomes[0] != outcomes[1]:
        spelt = (f"{text} (classes {listed(classes)})" for text, _, classes in outcomes)
        return f"their outcomes are {' and '.join(spelt)}."
    settings = [_settings(fit) for fit in (first, other)]
    if unlike := [name for name, value in settings[0].items() if settings[1][name] != value]:
        return f"they differ in {listed(unlike)}. Fit them all alike."
    if first.columns != other.columns:
        unshared = sorted(set(first.columns) ^ set(other.columns))
        if not unshared:
            return "their terms are in different orders. Use one formula."
        return (
            f"their terms differ, and only one has {listed(unshared)}. Use one formula, and see "
            "that every table has each level, with the same reference."
        )
    if (dropped := first.estimated != other.estimated).any():
        name = label(first.names[dropped.argmax()])
        return f"only one dropped {name} as dependent on other columns."
    theirs = {factor.name: factor for factor in other.table_encoding.factors}
    for factor in first.table_encoding.factors:
        if not _alike(factor, theirs.get(factor.name)):
            return (
                f"{factor.name} means something else in each, since its reference, knots, centre "
                "or scale came from that table's values. Write those in the formula, as in "
                "bs(x, knots=[40, 60], lower_bound=20, upper_bound=80) or I((x - 50) / 10)."
            )
    return None


def _settings(fit: Fit) -> dict[str, Any]:
    roles, options, random = fit.roles, fit.options, fit.table_encoding.random
    return {name: getattr(roles, name) for name in ROW_ROLES} | {
        "sampling_weights": options.sampling,
        "cov": fit.result.cov,
        "firth": options.firth,
        "prevalence": options.prevalence,
        "random effects": None if random is None else (random.effects, random.covariances),
    }


def _alike(first: Any, other: Any) -> bool:
    """Whether two factors, or two of their fields, are equal but for rounding."""
    if isinstance(first, float | np.ndarray) and isinstance(other, float | np.ndarray):
        if np.shape(first) != np.shape(other):
            return False
        floor = 1e-12 * np.abs(first).max(initial=0.0, where=np.isfinite(first))
        return np.allclose(first, other, rtol=1e-9, atol=floor)
    if isinstance(first, tuple) and isinstance(other, tuple):
        return len(first) == len(other) and all(map(_alike, first, other))
    if dataclasses.is_dataclass(first) and type(first) is type(other):
        names = (field.name for field in dataclasses.fields(first))
        return all(
            _alike(getattr(first, name), getattr(other, name))
            for name in names
            if name not in _INCIDENTAL
        )
    return bool(first == other)
