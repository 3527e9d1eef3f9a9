"""How tables and plots quote an odds ratio: the user's labels and steps, its digits, its marks."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from logitkit.analysis.ratios import Ratio
from logitkit.analysis.variable_ratios import check_step
from logitkit.errors import OptionError, did_you_mean
from logitkit.fitting.record import Fit
from logitkit.formula.encoding import Encoding
from logitkit.inference.contrasts import name_of
from logitkit.report.wording import Wording

_MOST_DIGITS = 15


def checked_wording(encoding: Encoding, labels: Mapping[str, str] | None) -> Wording:
    labels = _as_dict("labels", labels, "{'age': 'Age, years', 'sex=male': 'Men'}")
    if labels:
        factors = [f for f in encoding.factors if f is not encoding.offset]
        known = [name_of(f) for f in factors] + [f.name for f in factors]
        known += [f"{name_of(f)}={level}" for f in factors for level in f.levels]
        known += [name for term in encoding.terms for name in (term.name, *term.variables)]
        for name, variable in encoding.variables.items():
            if variable.binary:
                both = ("false", "true") if variable.type == "boolean" else ("0", "1")
                known += [f"{name}={value}" for value in both]
        for name in labels.keys() - set(known):
            raise OptionError(f"There is no {name!r} to label.{did_you_mean(str(name), known)}")
    return Wording(encoding, {name: str(text) for name, text in labels.items()})


def checked_steps(encoding: Encoding, per: Mapping[str, float] | None) -> dict[str, float]:
    per = _as_dict("per", per, "{'age': 10}")
    factors = (f for f in encoding.factors if f is not encoding.offset)
    numbers = [f.name for f in factors if not f.levels and not f.basis]
    for name in per.keys() - set(numbers):
        hint = did_you_mean(str(name), numbers)
        raise OptionError(f"per= is for numeric terms, and {name!r} is none.{hint}")
    return {name: check_step(name, units) for name, units in per.items()}


def _as_dict(option: str, given: Any, example: str) -> dict[str, Any]:
    if given is not None and not hasattr(given, "keys"):
        raise OptionError(f"{option} is a dict such as {example}, not {given!r}.")
    return {} if given is None else dict(given)


def check_digits(digits: Any) -> None:
    if digits is not None and not (isinstance(digits, int) and 0 <= digits <= _MOST_DIGITS):
        raise OptionError(
            f"digits must be a whole number from 0 to {_MOST_DIGITS}, not {digits!r}."
        )


def ratio_text(ratio: Ratio, digits: int | None = None) -> str:
    """Such as "1.52 (1.08 to 2.14)". Empty if it has no value."""
    with np.errstate(over="ignore"):
        odds = np.exp(ratio[:3])
    digits = _enough_digits(*odds) if digits is None else digits
    value, lower, upper = (_odds(figure, digits) for figure in odds)
    return f"{value} ({lower} to {upper})" if value and lower else value


def _enough_digits(value: float, lower: float, upper: float) -> int:
    """Two, or as many more as keep it from reading 1.00 (1.00 to 1.00)."""
    spread = 6 * abs(value - 1) if math.isnan(lower) else float(upper) - float(lower)
    narrow = value > 0.5 and 1e-12 < spread < 0.03
    return math.ceil(math.log10(3 / spread)) if narrow else 2


def _odds(value: float, digits: int) -> str:
    """To a fixed number of decimals, unless that would show a finite ratio as 0 or at length."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞"
    if value >= 1e6 or 0 < value < 0.5 * 10.0**-digits:
        return f"{value:.2g}"
    return f"{value:.{digits}f}"


def odds_notes(fit: Fit) -> list[str]:
    if fit.outcome.kind == "ordinal":
        return [f"Odds are of a higher class of {fit.outcome.name}."]
    if fit.result.random is not None:
        return ["Ratios compare rows with the same random effects."]
    return [] if fit.roles.matched is None else ["Ratios compare rows within a matched set."]


def separation_note(fit: Fit, ci: str | None) -> str:
    """What to say of the ratios that diverge, after their mark."""
    remedy = "it is shrunk by a weak prior"
    if fit.options.firth:
        remedy = "Firth's estimate is shown"
    elif fit.options.separation == "limit":
        remedy = "its limit is shown"
    elif ci != "wald" and fit.result.cov == "model":
        remedy += " and its interval is profiled"
    return f"The ratio has no finite maximum (separation); {remedy}."
