"""What a summary says of a mixed model's random effects."""

import math

import numpy as np

from logitkit.analysis import mixed
from logitkit.analysis.mixed_privacy import withheld_note
from logitkit.fitting.record import Fit
from logitkit.words import listed, number

#: A matrix of correlations with an eigenvalue below this is singular.
_SINGULAR = 1e-6


def method(fit: Fit) -> str:
    terms, _, found = mixed.parts(fit)
    effects = listed(dict.fromkeys(f"{name} by {group}" for group, name in terms.effects))
    how = "Laplace's approximation"
    if found.points > 1:
        most = "up to " if fit.options.quadrature is None else ""
        each = " for each effect" if len(terms.effects) > 1 else ""
        how = f"adaptive quadrature with {most}{found.points} points{each}"
    return f"maximum likelihood by {how}, with random effects of {effects}"


def facts(fit: Fit, level: float) -> list[tuple[str, str]]:
    terms, _, found = mixed.parts(fit)
    counts = zip(found.counts, terms.groupings, strict=True)
    lines = [("Groups", listed(f"{count:,} of {grouping.name}" for count, grouping in counts))]
    sds, limits = mixed.sds_and_correlations(fit)[0], mixed.sd_limits(fit, level)
    for (group, name), sd, (lower, upper) in zip(terms.effects, sds, limits, strict=True):
        interval = f" ({100 * level:g}% interval {number(lower, 3)} to {number(upper, 3)})"
        spread = number(sd) if math.isnan(lower + upper) else number(sd) + interval
        lines.append(("SD", f"{spread} for {name} by {group}"))
    for (group, first, second), value in mixed.correlated_pairs(fit).items():
        if not math.isnan(value):
            lines.append(("Correlation", f"{value:z.3f} for {first} and {second} by {group}"))
    return lines


def findings(fit: Fit) -> list[str]:
    """How much each grouping matters."""
    found = []
    for spread in mixed.spreads(fit):
        if spread.median_odds_ratio == 1:
            found.append(
                f"The variance by {spread.group} is estimated at zero: its groups differ no more "
                "than chance would make them."
            )
            continue
        where = ", at the mean variance over the rows" if spread.has_slopes else ""
        found.append(
            f"Between two groups of {spread.group}, the median odds ratio is "
            f"{number(spread.median_odds_ratio, 3)} for rows that are otherwise alike. The "
            f"intraclass correlation is {spread.icc:.3f}{where}."
        )
    return found


def notes(fit: Fit) -> list[str]:
    within = (
        "The odds ratios hold within a group, or between groups with the same effects. Those of "
        "the whole population are nearer 1; margins() and effect() average over the groups."
    )
    return [within, *findings(fit), *_singular(fit), *filter(None, [withheld_note(fit)])]


def _singular(fit: Fit) -> list[str]:
    (terms, family, _), (sds, correlations) = mixed.parts(fit), mixed.sds_and_correlations(fit)
    found = []
    for run, (grouping, _) in enumerate(family.layout.runs):
        own = np.flatnonzero(family.layout.run == run)
        if sds[own].all() and np.linalg.eigvalsh(correlations[np.ix_(own, own)])[0] < _SINGULAR:
            found.append(
                f"The random effects by {terms.groupings[grouping].name} are estimated to be "
                "perfectly related: one of them adds nothing to the others."
            )
    return found
