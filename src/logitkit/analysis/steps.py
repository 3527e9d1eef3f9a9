"""The change in a number that an odds ratio is quoted for.

One unit may be a sliver of a column's range, which gives a ratio of 1.00, or many times that
range, which gives 3e-137. A step is a power of ten that the range holds a few times.
"""

import math
import statistics
from collections.abc import Mapping

import numpy as np

from logitkit.fitting.record import Fit
from logitkit.formula.factors import Variable
from logitkit.formula.matrix import MatrixEncoding
from logitkit.inference import contrasts, remedies

#: A range holds at least this many steps, so that a step is about a standard deviation or less.
_FEWEST_STEPS = 3
#: Readers know the unit, so it is kept until the range holds more of them than this.
_MOST_UNITS = 100
#: Columns whose ranges are within this factor of each other share a step.
_ALIKE = 2
#: The bulk of a column lies within this many times the distance from its mean to its nearer end.
_LONGEST_TAIL = 3
_SDS_IN_A_RANGE = 6


def sensible_step(span: float) -> float:
    """For values that range over `span`. A whole span of 2 or more is taken to be a count's."""
    fewest = 2 if float(span).is_integer() else _FEWEST_STEPS
    if fewest <= span <= _MOST_UNITS or not 0 < span < math.inf:
        return 1.0
    return 10.0 ** math.floor(math.log10(span / _FEWEST_STEPS))


def bulk(variable: Variable) -> tuple[float, float]:
    """A number's range without a long tail, which shows in a mean that is close to one end."""
    low, high = variable.bounds
    mean = variable.mean or 0.0
    reach = _LONGEST_TAIL * min(mean - low, high - mean)
    return (max(low, mean - reach), min(high, mean + reach)) if reach > 0 else (low, high)


def steps(fit: Fit) -> dict[str, float]:
    """By name, for the numeric columns that are terms as they stand and whose step is not 1."""
    if isinstance(fit.encoding, MatrixEncoding):
        found = _shared_steps(_array_spans(fit, fit.encoding))
        return {name: step for name, step in found.items() if step != 1}
    columns = {
        factor.name: fit.encoding.variables[factor.variables[0]]
        for factor in fit.encoding.factors
        if contrasts.is_number(factor)
    }
    spans = {name: float(np.ptp(bulk(v))) for name, v in columns.items() if not v.binary}
    found = _shared_steps(spans)
    for name in found:
        low, high = columns[name].bounds
        if float(low).is_integer() and float(high).is_integer() and high - low >= 2:
            found[name] = max(found[name], 1.0)  # a count has no tenths
    return {name: step for name, step in found.items() if step != 1}


def needed_steps(fit: Fit) -> dict[str, float]:
    """Those of `steps` without which a ratio would be for several times the column's range."""
    return {name: step for name, step in steps(fit).items() if step < 0.1}


def _array_spans(fit: Fit, encoding: MatrixEncoding) -> dict[str, float]:
    """A model of arrays knows its columns only while it has their rows."""
    if not fit.has_rows:
        return {}
    design = fit.training().design
    spans = _SDS_IN_A_RANGE * design.moments()[1][1:]
    indicators = remedies.indicators(fit.training().rows.blocks)[1:]
    columns = zip(encoding.slope_names, spans.tolist(), indicators, strict=True)
    return {name: span for name, span, is_indicator in columns if not is_indicator}


def _shared_steps(spans: Mapping[str, float]) -> dict[str, float]:
    """Columns on one scale get one step, even if chance puts their ranges on both sides of 3."""
    groups: list[list[str]] = []
    for name in sorted(spans, key=spans.__getitem__):
        if not groups or spans[name] > _ALIKE * spans[groups[-1][0]]:
            groups.append([])
        groups[-1].append(name)
    found: dict[str, float] = {}
    for group in groups:
        step = sensible_step(statistics.median_high(spans[name] for name in group))
        found |= dict.fromkeys(group, step)
    return found
