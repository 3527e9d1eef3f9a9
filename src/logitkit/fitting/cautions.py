"""Signs in a fit that another method would serve better."""

from logitkit.fitting.record import Fit
from logitkit.formula.encoding import Encoding

#: With fewer events for each slope, estimates are often biased (Peduzzi et al. 1996).
FEW_EVENTS = 10
#: With n rows for each of many levels, other slopes are about n / (n - 1) times too large.
_MANY_LEVELS, _FEW_ROWS_A_LEVEL = 15, 10


def few_events(fit: Fit) -> list[str]:
    stats, family, options = fit.stats, fit.family, fit.options
    if options.penalised:
        return []
    total, events = sum(stats.class_counts), min(stats.class_counts)
    slopes = (stats.rank - family.extras) // family.equations - int(fit.estimate.estimated[0])
    what, advice = "the rarest outcome occurs", "fewer terms, firth=True or a penalty"
    if fit.result.sets is not None:
        sets, what, advice = fit.result.sets, "in sets that inform, it occurs", "fewer terms"
        events = min(sets.n_events_informative, sets.n_rows_informative - sets.n_events_informative)
    elif family.extras:  # ordered classes share their slopes, so a rare one does no harm
        events, what = total - max(stats.class_counts), "a class other than the commonest occurs"
        advice = "fewer terms or a penalty"
    if options.sampling:
        events = round(events * stats.rows_used / total)
    if events >= FEW_EVENTS * slopes:
        return []
    notice = (
        f"Few events per parameter: {what} {events:,g} times for {slopes:,} "
        f"{'slope' if slopes == 1 else 'slopes'}, and {FEW_EVENTS} for each is the usual minimum. "
        "The estimates may be unstable."
    )
    return [notice if options.firth else f"{notice} Consider {advice}."]


def tiny_levels(fit: Fit) -> list[str]:
    """A coefficient for each matched set biases all the others (Neyman and Scott 1948)."""
    encoding, options = fit.encoding, fit.options
    plain = fit.outcome.kind == "binary" and fit.roles.matched is None
    if not plain or options.penalised:
        return []
    if not isinstance(encoding, Encoding) or len(encoding.terms) < 2:
        return []
    return [
        f"{factor.name} has {len(factor.levels):,} levels of about "
        f"{fit.stats.nobs / len(factor.levels):.2g} rows each, which biases the other odds ratios "
        "away from 1. If they are matched sets or repeated measures, leave it out and give "
        f"matched={factor.variables[0]!r}."
        for factor in encoding.factors
        if len(factor.levels) >= max(_MANY_LEVELS, fit.stats.nobs / _FEW_ROWS_A_LEVEL)
    ]
