"""The options of a fit, checked singly and in pairs before any data is read."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any, Literal

from logitkit.errors import OptionError, did_you_mean
from logitkit.fitting.splitter import Splitter, as_splitter


@dataclass(frozen=True)
class Options:
    """Everything that shapes a fit except the columns' roles. docs/fitting.md describes each."""

    intercept: bool = True
    cov: Literal["model", "hc0", "hc1", "hc2", "hc3"] | None = None
    separation: Literal["shrink", "limit"] = "shrink"
    firth: bool | Literal["flic"] = False
    prevalence: float | None = None
    alpha: float | Literal["cv"] = 0.0
    l1_ratio: float = 0.0
    standardize: bool | Literal["numeric"] = "numeric"
    penalty_factor: Mapping[str, float] | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None
    alpha_rule: Literal["best", "1se"] = "best"
    cv: int | Splitter | None = None
    seed: int = 0
    solver: Literal["auto", "gd"] = "auto"
    learning_rate: float | None = None
    max_iter: int | None = None
    quadrature: int | None = None
    threshold: float = 0.5
    #: The costs of a false positive and of a false negative, which then set the threshold.
    costs: tuple[float, float] | None = None
    #: Whether the rows are a survey's: `sampling_weights=`, `strata=` or `fpc=` was given.
    sampling: bool = False
    #: Whether `cluster=` was given.
    clustered: bool = False

    @property
    def penalised(self) -> bool:
        return self.alpha != 0 or bool(self.bounds)

    @property
    def decision_threshold(self) -> float:
        """The one that minimises the expected cost, if there are costs."""
        return self.threshold if self.costs is None else self.costs[0] / sum(self.costs)

    @property
    def robust(self) -> bool:
        """Whether the errors, if the fit has any, come from the sandwich."""
        return self.sampling or self.clustered or self.cov not in (None, "model")


def _number(value: Any, low: float = -math.inf, high: float = math.inf) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def _whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _not_negative(value: Any) -> bool:
    return _number(value, -1) and value >= 0


def _pair(value: Any, test: Callable[[Any], bool]) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2 and all(map(test, value))


def _bound(value: Any) -> bool:
    return value is None or _number(value) or value in (math.inf, -math.inf)


def _one_of(*choices: Any) -> tuple[Callable[[Any], bool], str]:
    def test(value: Any) -> bool:
        return isinstance(value, str | bool) and value in choices

    return test, " or ".join(map(repr, choices))


def _by_term(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Mapping) and all(map(test, value.values()))


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "intercept": _one_of(True, False),
    "cov": _one_of("model", "hc0", "hc1", "hc2", "hc3"),
    "separation": _one_of("shrink", "limit"),
    "firth": _one_of(False, True, "flic"),
    "prevalence": (lambda v: _number(v, 0, 1), "between 0 and 1"),
    "alpha": (
        lambda v: _not_negative(v) or (isinstance(v, str) and v == "cv"),
        "0, a positive number or 'cv'",
    ),
    "l1_ratio": (lambda v: _not_negative(v) and v <= 1, "from 0 (ridge) to 1 (lasso)"),
    "standardize": _one_of("numeric", True, False),
    "penalty_factor": (
        _by_term(_not_negative),
        "a dict from terms to numbers that are not negative",
    ),
    "bounds": (_by_term(lambda v: _pair(v, _bound)), "a dict from terms to (lowest, highest)"),
    "alpha_rule": _one_of("best", "1se"),
    "cv": (
        lambda v: _whole(v, 2) or isinstance(v, Splitter),
        "a number of folds, at least 2, or 'time:5', or a scikit-learn splitter",
    ),
    "seed": (lambda v: _whole(v, 0), "a whole number that is not negative"),
    "solver": _one_of("auto", "gd"),
    "learning_rate": (lambda v: _number(v, 0), "a positive number"),
    "max_iter": (lambda v: _whole(v, 1), "a positive whole number"),
    "quadrature": (lambda v: _whole(v, 1) and v <= 300, "a number of points from 1 to 300"),
    "threshold": (lambda v: _number(v, 0, 1), "between 0 and 1"),
    "costs": (lambda v: _pair(v, lambda c: _number(c, 0)), "two positive numbers"),
}
_DEFAULT = Options()

#: Features that do not go together, and why.
_CONFLICTS = [
    ("firth", "alpha", "each is a penalty of its own"),
    ("firth", "bounds", "Firth's estimate is unconstrained"),
    ("firth", "multinomial", "Firth's method is implemented for two classes"),
    ("firth", "solver='gd'", "gradient descent minimises the plain cost"),
    ("firth", "sampling_weights", "Firth's penalty needs a true likelihood"),
    ("firth", "separation", "Firth's estimates are finite already"),
    *[
        (penalty, errors, "a penalised fit has no standard errors")
        for penalty in ("alpha", "bounds")
        for errors in ("cov", "separation")
    ],
    ("solver='gd'", "l1_ratio", "the lasso's cost has no gradient at zero"),
    ("solver='gd'", "bounds", "gradient descent is unconstrained"),
    ("solver='gd'", "alpha='cv'", "the path has a solver of its own"),
    *[
        ("cov='model'", role, "the model's own errors would be wrong")
        for role in ("cluster", "sampling_weights")
    ],
    *[
        (kind, "cluster", "clustered errors come as 'hc0' (the default) or 'hc1'")
        for kind in ("cov='hc2'", "cov='hc3'")
    ],
    ("weights", "sampling_weights", "a row has one kind of weight"),
    *[
        (design, other, reason)
        for design in ("strata", "fpc")
        for other, reason in (
            ("weights", "a survey's weights are given as sampling_weights"),
            ("cov", "the survey's design decides the errors"),
            ("firth", "Firth's penalty needs a true likelihood"),
            ("matched", "the conditional likelihood counts each row once"),
        )
    ],
    *[
        (penalty, "fpc", "a penalised fit has no standard errors")
        for penalty in ("alpha", "bounds")
    ],
    ("threshold", "costs", "the costs set the threshold"),
    *[
        ("multinomial", other, "that needs an outcome with one event")
        for other in ("positive", "trials", "offset", "prevalence", "threshold", "costs")
    ],
    *[
        ("ordinal", other, "that needs an outcome with one event")
        for other in ("positive", "trials", "prevalence", "threshold", "costs", "matched")
    ],
    ("ordinal", "multinomial", "the classes have an order or they do not"),
    ("matched", "multinomial", "a set's rows are events or not"),
    *[
        (family, other, "that is implemented for ordinary logistic models")
        for family in ("ordinal", "matched")
        for other in ("firth", "solver='gd'")
    ],
    *[
        ("matched", other, "the conditional likelihood counts each row once")
        for other in ("trials", "weights", "sampling_weights")
    ],
    *[("matched", other, "a matched fit takes no penalty") for other in ("alpha", "bounds")],
    *[
        ("matched", other, "a row has no probability of its own")
        for other in ("prevalence", "cv", "costs")
    ],
    ("trials", "positive", "with trials, the outcome counts the events"),
]
_NEEDS = [
    ("learning_rate", "solver='gd'"),
    ("l1_ratio", "alpha"),
    ("penalty_factor", "alpha"),
    ("alpha_rule", "alpha='cv'"),
]


def check_options(given: Mapping[str, Any], roles: Mapping[str, Any]) -> Options:
    """`roles` are the outcome's and columns' options, which are only checked for conflicts."""
    chosen: dict[str, Any] = {}
    for name, value in given.items():
        if name not in _RULES:
            advice = did_you_mean(name, [*_RULES, *roles])
            raise OptionError(f"There is no option {name!r}.{advice}")
        if hasattr(value, "tolist"):  # NumPy's scalars and arrays, and pandas' series
            value = value.to_dict() if hasattr(value, "to_dict") else value.tolist()
        if name == "cv":
            value = as_splitter(value)
        if value is not None:
            value = value.lower() if isinstance(value, str) else value
            test, allowed = _RULES[name]
            if not test(value):
                raise OptionError(f"{name} must be {allowed}, not {value!r}.")
            chosen[name] = tuple(value) if isinstance(value, list) else value
    if roles.get("multinomial") not in (None, False, True):
        raise OptionError(f"multinomial must be True or False, not {roles['multinomial']!r}.")
    if not chosen and not any(value is not None and value is not False for value in roles.values()):
        return _DEFAULT
    options = Options(**chosen)
    used = {f.name for f in fields(Options) if getattr(options, f.name) != f.default}
    used |= {name for name, value in roles.items() if value is not None and value is not False}
    used |= {f"{name}={value!r}" for name, value in chosen.items() if isinstance(value, str)}
    for first, second, reason in _CONFLICTS:
        if first in used and second in used:
            raise OptionError(f"{first} and {second} cannot be used together: {reason}.")
    for option, needed in _NEEDS:
        # alpha=0 with an l1_ratio is the unpenalised end of a search, not a slip.
        if option in used and needed not in used and needed not in chosen:
            raise OptionError(f"{option} has no effect without {needed}.")
    if {"strata", "fpc"} <= used and "sampling_weights" not in used:
        raise OptionError(
            "strata with fpc needs sampling_weights, since strata are sampled at different rates. "
            "A row's weight is its stratum's population over the number of units sampled there."
        )
    sampling = bool(used & {"sampling_weights", "strata", "fpc"})
    return replace(options, sampling=sampling, clustered="cluster" in used)


def as_sampled(options: Options) -> Options:
    """The options for `weights=` that are not all whole, and so cannot be counts."""
    if options.firth:
        raise OptionError(
            "The weights are not all whole, so they are sampling weights, and Firth's penalty "
            "needs a true likelihood. If they do count rows, say so with cov='model'."
        )
    return replace(options, sampling=True)
