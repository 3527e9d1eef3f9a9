"""The estimators' parameters: what they may be, and what they mean to the solver."""

import math
from functools import lru_cache
from numbers import Integral, Real
from operator import attrgetter
from typing import Any

from logitkit.errors import OptionError
from logitkit.estimators.sklearn_private import Interval, StrOptions, validate_parameter_constraints
from logitkit.feedback import notify
from logitkit.fitting.by_c import Settings

_SOLVERS = {"auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}
CONSTRAINTS: dict[str, list[Any]] = {
    "penalty": [StrOptions({"l1", "l2", "elasticnet", "none", "deprecated"}), None],
    "C": [Interval(Real, 0, None, closed="right")],
    "l1_ratio": [Interval(Real, 0, 1, closed="both"), None],
    "dual": ["boolean"],
    "tol": [Interval(Real, 0, None, closed="left")],
    "fit_intercept": ["boolean"],
    "intercept_scaling": [Interval(Real, 0, None, closed="neither")],
    "class_weight": [dict, StrOptions({"balanced"}), None],
    "random_state": ["random_state"],
    "solver": [StrOptions(_SOLVERS)],
    "max_iter": [Interval(Integral, 0, None, closed="left")],
    "verbose": ["verbose"],
    "warm_start": ["boolean"],
    "n_jobs": [Integral, None],
}
_values_of = attrgetter(*CONSTRAINTS)


@lru_cache(maxsize=256, typed=True)
def _check(caller: str, *values: Any) -> None:
    """Remembers the values that have passed, since checking them takes as long as a small fit."""
    validate_parameter_constraints(CONSTRAINTS, dict(zip(CONSTRAINTS, values, strict=True)), caller)


def settings_of(estimator: Any) -> Settings:
    """Check a `LogisticRegression`'s parameters. `penalty`, if given, overrules the others."""
    try:
        _check(type(estimator).__name__, *_values_of(estimator))
        passed = estimator._parameter_constraints is CONSTRAINTS
    except TypeError:  # a value that cannot be remembered, or one that is refused
        passed = False
    if not passed:
        estimator._validate_params()
    C, l1_ratio, penalty = float(estimator.C), estimator.l1_ratio, estimator.penalty
    if penalty in (None, "none"):
        if C not in (1, math.inf):
            notify("Setting penalty=None will ignore the C and l1_ratio parameters.")
        C = math.inf
    elif penalty in ("l1", "l2"):
        implied = 1.0 if penalty == "l1" else 0.0
        if l1_ratio and l1_ratio != implied:
            overruled("l1_ratio", penalty)
        l1_ratio = implied
    elif penalty == "elasticnet" and l1_ratio is None:
        raise OptionError("l1_ratio must be specified when penalty is 'elasticnet'.")
    return Settings.of(C, float(l1_ratio or 0), estimator.tol, estimator.max_iter)


def overruled(name: str, penalty: str) -> None:
    notify(f"{name} parameter is only used when penalty is 'elasticnet'. Got (penalty={penalty}).")
