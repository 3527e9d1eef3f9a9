"""The evidence for each of a model's variables as a whole, whatever its reference level."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.analysis import coefficients, hypotheses
from logitkit.analysis.ratios import arbitrary
from logitkit.fitting.record import Fit
from logitkit.inference import contrasts, wald
from logitkit.inference.contrasts import Predictor

if TYPE_CHECKING:
    import pandas as pd

#: Each likelihood-ratio test takes a refit, so a larger model gets none unless they are asked for.
MOST_TESTED_TERMS = 50


class Association(NamedTuple):
    predictor: Predictor
    #: Of the joint test of all the terms that have it; NaN if there is none.
    p: float
    #: The statistic for each degree of freedom, which orders p-values that underflow.
    statistic: float
    #: Whether separation leaves all of its coefficients without a finite maximum.
    diverges: bool


class Pair(NamedTuple):
    """The log odds ratio of one level against another, with Wald's limits."""

    level: str
    against: str
    value: float
    lower: float
    upper: float


def can_test_each_term(fit: Fit) -> bool:
    """Whether `anova` is possible and quick."""
    if fit.estimate.root is None or not fit.has_rows:
        return False
    terms = fit.table_encoding.terms
    return bool(terms) and (fit.result.cov != "model" or len(terms) <= MOST_TESTED_TERMS)


def associations(fit: Fit, anova: pd.DataFrame | None = None) -> list[Association]:
    """Strongest first, by the test that `anova` used or, without that table, by Wald's.

    A variable that was dropped is left out, and a penalised fit has no tests.
    """
    if fit.estimate.root is None:
        return []
    tester = hypotheses.Tester(fit, "Wald" if anova is None else anova.attrs["test"])
    own_tests = coefficients.as_table(fit)[["p", "z"]].to_numpy()
    places = {column: place for place, column in enumerate(fit.columns)}
    equations = len(places) * np.arange(fit.estimate.equations)
    estimated, diverging, found = fit.estimated, fit.diverging, []
    for predictor in contrasts.predictors(fit.table_encoding):
        terms = predictor.terms
        chosen = np.add.outer(equations, [places[c] for t in terms for c in t.columns]).ravel()
        if not estimated[chosen].any():
            continue
        if anova is not None and len(terms) == 1:
            p, chi2, df = anova.loc[[terms[0].name], ["p", "chi2", "df"]].to_numpy()[0]
            statistic = chi2 / max(df, 1)
        elif len(chosen) == 1:
            p, z = own_tests[chosen[0]]
            statistic = z * z
        else:
            test = tester.of_terms(terms)
            p, statistic = test.p, test.f
        diverges = bool(diverging[chosen[estimated[chosen]]].all())
        found.append(Association(predictor, float(p), float(statistic), diverges))
    return sorted(found, key=lambda one: (2, 0) if math.isnan(one.p) else (one.p, -one.statistic))


def clearest_pair(fit: Fit, predictor: Predictor, level: float) -> Pair | None:
    """The two levels whose difference is the most standard errors, among those that have one.

    For a factor that is in no interaction, in a model with one equation.
    """
    factor, estimate = predictor.factor, fit.estimate
    assert factor is not None and estimate.root is not None
    chosen = fit.coefficients_in(predictor.terms)
    usable = np.insert(~(fit.diverging | arbitrary(fit))[chosen], factor.reference, True)
    labels = [label for label, kept in zip(factor.levels, usable, strict=True) if kept]
    functions = np.insert(fit.functions(chosen), factor.reference, 0.0, axis=1)[:, usable]
    values, spread = estimate.theta @ functions, functions.T @ estimate.root
    covariance = spread @ spread.T
    variances = np.add.outer(covariance.diagonal(), covariance.diagonal()) - 2 * covariance
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.nan_to_num(np.subtract.outer(values, values) / np.sqrt(variances), posinf=0)
    higher, lower = np.unravel_index(z.argmax(), z.shape)
    if labels[higher] == factor.levels[factor.reference]:  # the way round that the table has it
        higher, lower = lower, higher
    difference = functions[:, [higher]] - functions[:, [lower]]
    (value,), (error,) = wald.values_and_errors(estimate, difference)
    if not error > 0:
        return None
    reach = wald.critical_value(level, estimate.df) * error
    return Pair(labels[higher], labels[lower], value, value - reach, value + reach)
