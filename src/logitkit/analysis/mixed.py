"""A mixed model's random effects: their spread, and each group's own."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import OptionError, did_you_mean
from logitkit.families.mixed import Mixed
from logitkit.feedback import progress
from logitkit.fitting.mixed import MixedTraining
from logitkit.fitting.record import Fit
from logitkit.formula.random_terms import RandomPart
from logitkit.inference.mixed import MixedSurface, RandomFit, boundary_test
from logitkit.inference.wald import ChiSquared, critical_value
from logitkit.words import listed

if TYPE_CHECKING:
    import pandas as pd

#: The variance of the logistic distribution, which is a row's own on the scale of log odds.
_ROW_VARIANCE = math.pi**2 / 3
#: The median distance between two standard normal values.
_MEDIAN_GAP = math.sqrt(2) * NormalDist().inv_cdf(0.75)
_USUAL_LEVEL = 0.95


class Parts(NamedTuple):
    """Where a mixed model keeps what concerns its random effects."""

    terms: RandomPart
    family: Mixed
    found: RandomFit


def parts(fit: Fit) -> Parts:
    if not isinstance(fit.family, Mixed):
        raise OptionError("The model has no random effects. Add them as in 'y ~ x + (1 | g)'.")
    terms, found = fit.table_encoding.random, fit.result.random
    assert terms is not None and found is not None
    return Parts(terms, fit.family, found)


def mixed_training(fit: Fit) -> MixedTraining:
    training = fit.training()
    assert isinstance(training, MixedTraining)
    return training


def sds_and_correlations(fit: Fit) -> tuple[Floats, Floats]:
    """By effect, and by pair of them: NaN unless the two are correlated and both vary."""
    layout = parts(fit).family.layout
    factor = layout.whitener @ layout.factor(fit.estimate.theta)
    sds = np.linalg.norm(factor, axis=1)
    units = factor / np.where(sds > 0, sds, np.nan)[:, None]
    correlations = (units @ units.T).round(14).clip(-1, 1)
    return sds, np.where(layout.run[:, None] == layout.run, correlations, np.nan)


def sd_limits(fit: Fit, level: float = _USUAL_LEVEL) -> Floats:
    """Effects by lower and upper. At the usual level they are kept, and saved with the model."""
    terms, _, found = parts(fit)
    if level == _USUAL_LEVEL and found.limits is not None:
        return found.limits
    limits = np.full((len(terms.effects), 2), np.nan)
    if fit.has_rows and (best := mixed_training(fit).best) is not None:
        surface = MixedSurface(best)
        with best.problem.cores(), progress("Profiling", len(limits)) as advance:
            for effect in range(len(limits)):
                limits[effect] = surface.sd_limits(effect, level)
                advance(1)
        if level == _USUAL_LEVEL:
            found.limits = limits
    return limits


def correlated_pairs(fit: Fit) -> dict[tuple[str, str, str], float]:
    """By grouping and two terms."""
    (terms, family, _), correlations = parts(fit), sds_and_correlations(fit)[1]
    return {
        (*terms.effects[first], terms.effects[second][1]): float(correlations[first, second])
        for first, second in family.layout.entries.T
        if first < second
    }


def random_table(fit: Fit) -> pd.DataFrame:
    """`correlation` is with the first effect of the same term. Its `attrs` have every pair's."""
    import pandas as pd

    (terms, family, _), (sds, correlations) = parts(fit), sds_and_correlations(fit)
    run, effects = family.layout.run, np.arange(len(sds))
    firsts = run.searchsorted(run)
    table = pd.DataFrame(terms.effects, columns=["group", "term"])
    table["sd"] = sds
    table[["lower", "upper"]] = sd_limits(fit)
    table["correlation"] = np.where(effects > firsts, correlations[effects, firsts], np.nan)
    by_grouping = spreads(fit)
    table.attrs = {
        "correlations": correlated_pairs(fit),
        "icc": {spread.group: spread.icc for spread in by_grouping},
        "median_odds_ratio": {spread.group: spread.median_odds_ratio for spread in by_grouping},
        "test": test_against_none(fit),
    }
    return table


class Spread(NamedTuple):
    """How much one grouping matters. With random slopes, at the mean variance over the rows."""

    group: str
    #: Of two rows in one group, which also share any groups that it is nested in.
    icc: float
    #: Between two groups that differ in this grouping's effects alone, the riskier one first.
    median_odds_ratio: float
    has_slopes: bool


def spreads(fit: Fit) -> list[Spread]:
    terms, family, _ = parts(fit)
    layout = family.layout
    # The whitened columns are orthonormal, so this is the mean over the rows.
    by_effect = np.square(layout.factor(fit.estimate.theta)).sum(axis=1)
    variances = np.bincount(layout.grouping, by_effect)
    return [
        Spread(
            grouping.name,
            float(variances[[place, *grouping.within]].sum() / (variances.sum() + _ROW_VARIANCE)),
            math.exp(_MEDIAN_GAP * math.sqrt(variances[place])),
            any(term.pieces for term in terms.terms if term.grouping == place),
        )
        for place, grouping in enumerate(terms.groupings)
    ]


def test_against_none(fit: Fit) -> ChiSquared:
    _, family, found = parts(fit)
    return boundary_test(found.chi2, len(family.layout.free))


def grouping_named(fit: Fit, group: str | None) -> int:
    """Its place. `a:b` may be written `b:a`, and one that is nested by its last column."""
    groupings = parts(fit).terms.groupings
    names = [grouping.name for grouping in groupings]
    if group is None and len(names) == 1:
        return 0
    if not isinstance(group, str):
        raise OptionError(f"Say which groups, by name: {listed(map(repr, names))}.")
    for matches in (
        [group == name for name in names],
        [set(group.split(":")) == set(grouping.columns) for grouping in groupings],
        [group == grouping.columns[-1] for grouping in groupings],
    ):
        if sum(matches) == 1:
            return matches.index(True)
    hint = did_you_mean(group, names) or f" It has {listed(map(repr, names))}."
    raise OptionError(f"The model has no random effects by {group!r}.{hint}")


def group_effects(fit: Fit, group: str | None, level: float = _USUAL_LEVEL) -> pd.DataFrame:
    """A row for each group and term, on the scale of log odds and without the fixed effect."""
    import pandas as pd

    (terms, family, found), place = parts(fit), grouping_named(fit, group)
    grouping, own = terms.groupings[place], family.layout.effects_of(place)
    modes = (family.modes[place] @ family.layout.whitener[np.ix_(own, own)].T).ravel()
    errors = found.errors[place].ravel()
    reach = critical_value(level) * errors
    columns = {
        "term": [terms.effects[effect][1] for effect in own] * len(grouping),
        "mode": modes, "se": errors, "lower": modes - reach, "upper": modes + reach,
    }  # fmt: skip
    return pd.DataFrame(columns, pd.Index(grouping.labels(), name=grouping.name).repeat(len(own)))
