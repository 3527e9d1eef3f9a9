"""Average marginal effects and adjusted curves: what a variable does on the probability scale."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.analysis import coefficients
from logitkit.analysis.averages import Averages
from logitkit.analysis.hypotheses import notify_causes
from logitkit.analysis.subgroups import subgroups
from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.fitting.record import Fit
from logitkit.formula.levels import spell
from logitkit.inference import wald
from logitkit.inference.contrasts import examples_of_ranges
from logitkit.lazy import special

if TYPE_CHECKING:
    import pandas as pd


_CURVE_POINTS = 50
SCALES = ("difference", "ratio")
_FIGURES = ["estimate", "se", "z", "p", "lower", "upper"]


def _by_class(fit: Fit, sums: Floats, total: float) -> Floats:
    """Add the first of two named classes, whose figure and the second's add up to `total`."""
    if not fit.outcome.by_class or sums.shape[-2] > 1:
        return sums
    first = -sums
    first[..., 0] += total
    return np.concatenate([first, sums], axis=-2)


def _values_and_errors(fit: Fit, sums: Floats, names: list[str]) -> tuple[Floats, Floats]:
    """By name and then by class, from values and their gradients. A notice explains any blank."""
    estimate, by_name = fit.estimate, np.repeat(names, sums.shape[1])
    sums = sums.reshape(-1, sums.shape[-1])
    values, gradients = sums[:, 0].copy(), sums[:, 1:].T
    errors = wald.standard_errors(estimate, gradients, averaged=True)
    values[wald.not_estimable(estimate, gradients)] = np.nan
    if estimate.root is not None and (blank := np.isnan(errors)).any():
        causes = wald.why_blank(estimate, gradients[:, blank], averaged=True)
        notify_causes("Figures are left blank for", dict(zip(by_name[blank], causes, strict=True)))
    return values, errors


def _outputs(fit: Fit) -> Sequence[Any]:
    return fit.classes if fit.outcome.by_class else [None]


class _Effect(NamedTuple):
    #: The subgroup's values, the variable, and what is compared.
    key: tuple[Any, ...]
    #: Outputs by (1 + parameters): a difference of probabilities, or the logarithm of their ratio.
    sums: Floats


def margins(
    fit: Fit,
    variables: Any = None,
    level: float = 0.95,
    scale: str = "difference",
    by: Any = None,
    subset: str | None = None,
    data: Any = None,
) -> pd.DataFrame:
    """`data` is the training table, for columns of `by` and `subset` that the model lacks."""
    if scale not in SCALES:
        raise OptionError(f"scale must be 'difference' or 'ratio', not {scale!r}.")
    return margins_by_scale(fit, [scale], variables, level, by, subset, data)[scale]


def margins_by_scale(
    fit: Fit,
    scales: Sequence[str],
    variables: Any = None,
    level: float = 0.95,
    by: Any = None,
    subset: str | None = None,
    data: Any = None,
) -> dict[str, pd.DataFrame]:
    """Several scales share their rounds over the rows."""
    wald.critical_value(level)
    whole, by = Averages(fit), _names("by", by)
    names = _names("variables", variables) or list(whole.terms)
    for name in names:
        whole.check(name)
    found: dict[str, list[_Effect]] = {scale: [] for scale in scales}
    for group, rows in subgroups(fit, by, subset, data).items():
        averages = whole if rows is whole.rows else Averages(fit, rows)
        for name in names:
            for scale, contrast, sums in _effects_of(averages, name, scales):
                found[scale].append(_Effect((*group, name, contrast), sums))
    if not all(found.values()):
        raise OptionError("The model has no predictors, so it has no marginal effects.")
    return {scale: _margins_table(fit, found[scale], by, scale, level) for scale in scales}


def _names(option: str, given: Any) -> list[str]:
    if given is None:
        return []
    names = [given] if isinstance(given, str) else given
    if not np.iterable(names) or not all(isinstance(name, str) for name in names):
        raise OptionError(f"{option} is a column's name or a list of names, not {given!r}.")
    return list(dict.fromkeys(names))


def _margins_table(
    fit: Fit, effects: list[_Effect], by: list[str], scale: str, level: float
) -> pd.DataFrame:
    import pandas as pd

    labels = []
    for (*group, name, contrast), _ in effects:
        where = "".join(f", {column} = {value}" for column, value in zip(by, group, strict=True))
        labels.append(f"{name} ({contrast}{where})")
    values, errors = _values_and_errors(fit, np.array([sums for _, sums in effects]), labels)
    # Without a spread the effect is no estimate: its columns were dropped, or cancel.
    values[errors == 0] = errors[errors == 0] = np.nan
    figures = coefficients.wald_table(values, errors, level, fit.estimate.df)[: len(_FIGURES)]
    table = pd.DataFrame(figures.T, None, _FIGURES)
    if scale == "ratio":
        with np.errstate(over="ignore"):
            table[["estimate", "lower", "upper"]] = np.exp(table[["estimate", "lower", "upper"]])
    own = ["variable", "contrast", *(["class"] if fit.outcome.by_class else [])]
    headings = [f"by_{name}" if name in own + _FIGURES else name for name in by] + own
    keys = [(*key, output) for key, _ in effects for output in _outputs(fit)]
    for place, column in enumerate(headings):
        table.insert(place, column, [key[place] for key in keys])
    return table


def _effects_of(
    averages: Averages, name: str, scales: Sequence[str]
) -> Iterator[tuple[str, str, Floats]]:
    """The scale, the contrast's name and its sums."""
    fit, variable = averages.fit, averages.encoding.variables[name]
    compared = _levels_to_compare(averages, name)
    if not variable.levels and variable.type != "boolean":
        slope = _by_class(fit, averages.slope(name), 0.0)
        if slope.any():
            # An infinite coefficient times a vanishing p (1 - p) has no one value.
            slope = slope * np.nan if _diverges(averages, name) else slope
            if "difference" in scales:
                yield "difference", "dY/dX", slope
            if "ratio" in scales and not compared:
                yield "ratio", "per unit", _quotient(slope, _by_class(fit, averages.mean, 1.0))
        elif not compared:  # it enters only through a step such as I(age > 50)
            compared = {spell(end, variable.type): end for end in averages.range_of(name)}
    if len(compared) < 2:
        return
    (first, *texts), values = compared, list(compared.values())
    start, *ends = _by_class(fit, averages.at(name, values), 1.0)
    for text, value, end in zip(texts, values[1:], ends, strict=True):
        for scale in scales:
            sums = end - start if scale == "difference" else _log_ratio(end, start)
            if _diverges(averages, name, [values[0], value]):
                sums[:, 1:] = np.nan
            yield scale, f"{text} {'-' if scale == 'difference' else '/'} {first}", sums


def _levels_to_compare(averages: Averages, name: str) -> dict[str, Any]:
    """The value behind each level's name, the reference first. Most numbers have none."""
    variable = averages.encoding.variables[name]
    if variable.levels:
        return {v: v for v in sorted(variable.levels, key=lambda v: v != variable.reference)}
    if averages.is_binary(name):
        return {spell(value, variable.type): value for value in (0.0, 1.0)}
    return {} if averages.is_plain(name) else examples_of_ranges(averages.encoding, name)


def _log_ratio(top: Floats, bottom: Floats) -> Floats:
    with np.errstate(all="ignore"):
        found = top / top[:, :1] - bottom / bottom[:, :1]
        found[:, 0] = np.log(top[:, 0] / bottom[:, 0])
    return found


def _quotient(top: Floats, bottom: Floats) -> Floats:
    """A mean probability's slope over that probability is the slope of its logarithm."""
    with np.errstate(all="ignore"):
        value = top[:, :1] / bottom[:, :1]
        return np.hstack([value, (top[:, 1:] - value * bottom[:, 1:]) / bottom[:, :1]])


def _diverges(averages: Averages, name: str, values: list[Any] | None = None) -> bool:
    """Whether, with separation="limit", the effect rests on an infinite coefficient."""
    estimate, slots = averages.fit.estimate, averages.slots[name]
    if estimate.flat is None:
        return False
    if values is not None and averages.is_additive(name):
        slots = slots[np.ptp(averages.settings_at(name, values), axis=0) != 0]
    return bool(estimate.family.by_slot(estimate.flat)[:, slots].any())


def effect(fit: Fit, name: str, values: Any = None, level: float = 0.95) -> pd.DataFrame:
    import pandas as pd

    z, averages = wald.critical_value(level, fit.estimate.df), Averages(fit)
    averages.check(name)
    variable = averages.encoding.variables[name]
    if values is not None:
        shown = values = np.atleast_1d(np.asarray(values, object)).tolist()
        if not values or pd.isna(values).any():
            raise OptionError("values must hold at least one value, and no missing one.")
        values = [v if isinstance(v, str | int | float) else str(v) for v in values]
        averages.check_values(name, values)
    elif variable.levels or averages.is_binary(name):
        shown = values = list(variable.levels) or [0.0, 1.0]
    else:
        shown = values = np.linspace(*averages.range_of(name), _CURVE_POINTS).tolist()
        if variable.type == "date":
            shown = list(pd.to_datetime(values, unit="D").round("s"))
    means = averages.at(name, values)
    labels = [f"{name} = {v:.6g}" if isinstance(v, float) else f"{name} = {v}" for v in shown]
    p, errors = _values_and_errors(fit, _by_class(fit, means, 1.0), labels)
    with np.errstate(all="ignore"):
        reach = z * errors / (p * (1 - p))
        lower, upper = special.expit([special.logit(p) - reach, special.logit(p) + reach])
    certain = ((p == 0) | (p == 1)) & ~np.isnan(errors)  # as for a diverging prediction
    lower[certain], upper[certain] = 0.0, 1.0
    table = pd.DataFrame({"prob": p, "lower": lower, "upper": upper})
    table.insert(0, "value", [value for value in shown for _ in _outputs(fit)])
    if fit.outcome.by_class:
        table.insert(1, "class", list(fit.classes) * len(shown))
    return table
