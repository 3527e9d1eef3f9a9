"""Logistic regression: the right model from the table as it arrived.

>>> import logitkit as lk
>>> model = lk.fit("disease ~ age + sex", lk.example("heart"))
>>> print(model.summary())  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logitkit.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    LogitkitError,
    ModelFileError,
    OptionError,
    OutcomeError,
    SeparationError,
)
from logitkit.feedback import Notice
from logitkit.version import __version__ as __version__

if TYPE_CHECKING:
    from logitkit import textbook
    from logitkit.estimators.cross_validated import LogisticRegressionCV
    from logitkit.estimators.logistic import LogisticRegression
    from logitkit.examples import example, example_path
    from logitkit.model.fitting import fit, fit_arrays
    from logitkit.model.model import Model, load
    from logitkit.model.paths import path
    from logitkit.model.pooled import Pooled, pool
    from logitkit.tables.reading import Reading

__all__ = [
    "ConvergenceError", "DataError", "FormulaError", "LogisticRegression", "LogisticRegressionCV",
    "LogitkitError", "Model", "ModelFileError", "Notice", "OptionError", "OutcomeError", "Pooled",
    "Reading", "SeparationError", "example", "example_path", "fit", "fit_arrays", "load", "path",
    "pool", "textbook",
]  # fmt: skip

# Imported on first use: pandas, numba and scikit-learn take longer to load than most fits take.
_HOMES = {
    "LogisticRegression": "estimators.logistic",
    "LogisticRegressionCV": "estimators.cross_validated",
    "Model": "model.model",
    "Pooled": "model.pooled",
    "Reading": "tables.reading",
    "example": "examples",
    "example_path": "examples",
    "fit": "model.fitting",
    "fit_arrays": "model.fitting",
    "load": "model.model",
    "path": "model.paths",
    "pool": "model.pooled",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "textbook":
            return import_module("logitkit.textbook")
        if name not in _HOMES:
            raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"logitkit.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
