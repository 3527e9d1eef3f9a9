"""`LogisticRegression`."""

from __future__ import annotations

import math
from functools import lru_cache
from numbers import Integral, Real
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model._base import LinearClassifierMixin, SparseCoefMixin
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import ConvergenceError, OptionError, OutcomeError
from logitkit.estimators import inputs, prediction
from logitkit.estimators.problem import Fit, Problem, Settings, accuracy_for
from logitkit.estimators.training import TrainingRows, training_rows
from logitkit.feedback import notify
from logitkit.solve.costs import MOST_HESSIAN_SIZE
from logitkit.solve.loop import NotFiniteError

if TYPE_CHECKING:
    from logitkit.model.model import Model
    from logitkit.report.text import Summary

_SOLVERS = {"auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"}
_CONSTRAINTS: dict[str, list[Any]] = {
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
_parameter_values = attrgetter(*_CONSTRAINTS)


@lru_cache(maxsize=256, typed=True)
def _check_parameters(caller: str, *values: Any) -> None:
    """Remembers the values that have passed, since checking them takes as long as a small fit."""
    given = dict(zip(_CONSTRAINTS, values, strict=True))
    validate_parameter_constraints(_CONSTRAINTS, given, caller)


class LogisticRegression(LinearClassifierMixin, SparseCoefMixin, BaseEstimator):  # type: ignore[misc]
    """scikit-learn's `LogisticRegression`, with `summary()`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = _CONSTRAINTS

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to arrays, frames, sparse matrices or Dask collections, and keep none of them."""
        settings = self._settings()
        X = inputs.checked_matrix(self, X, reset=True)
        rows = training_rows(X, y, sample_weight, self.class_weight)
        try:
            with borrowed_cores_for(rows.blocks):
                fit = self._fit_rows(rows, settings, self._warm_start(rows))
        except NotFiniteError:
            rows.refuse_non_finite(type(self).__name__)
            raise
        self.n_iter_ = np.array([fit.iterations], np.int32)
        return self

    def _settings(self) -> Settings:
        try:
            _check_parameters(type(self).__name__, *_parameter_values(self))
        except TypeError:  # a value that cannot be remembered, or one that is refused
            self._validate_params()
        C, l1_ratio, penalty = float(self.C), self.l1_ratio, self.penalty
        if penalty in (None, "none"):
            if C not in (1, math.inf):
                notify("Setting penalty=None will ignore the C and l1_ratio parameters.")
            C = math.inf
        elif penalty in ("l1", "l2"):
            if l1_ratio and l1_ratio != (penalty == "l1"):
                notify(
                    "l1_ratio parameter is only used when penalty is 'elasticnet'. "
                    f"Got (penalty={penalty})."
                )
            l1_ratio = penalty == "l1"
        elif penalty == "elasticnet" and l1_ratio is None:
            raise OptionError("l1_ratio must be specified when penalty is 'elasticnet'.")
        return Settings(C, float(l1_ratio or 0), accuracy_for(self.tol), self.max_iter)

    def _warm_start(self, rows: TrainingRows) -> Floats | None:
        if not self.warm_start or not hasattr(self, "coef_"):
            return None
        start, classes = self._coefficients(), len(rows.classes)
        fits = start.shape == (classes if classes > 2 else 1, rows.X.shape[1] + 1)
        return start if fits and np.isfinite(start).all() else None

    def _fit_rows(
        self,
        rows: TrainingRows,
        settings: Settings,
        start: Floats | None,
        problem: Problem | None = None,
    ) -> Fit:
        intercept, model, notices = bool(self.fit_intercept), None, []
        if settings.C == math.inf:
            from logitkit.estimators import models

            if (len(rows.classes) - 1) * (rows.X.shape[1] + 1) > MOST_HESSIAN_SIZE:
                notices.append("too wide")
            else:
                try:
                    encoding = models.encoding_of(self, intercept)
                    fit, model = models.fit_unpenalised(rows, encoding, settings.max_iter)
                except (ConvergenceError, OutcomeError) as error:
                    notices.append(str(error))
        if model is None:
            problem = problem or Problem.of(rows, intercept)
            fit = problem.solve(settings, start)
        self.classes_ = rows.classes
        self.coef_ = fit.coef[:, 1:].astype(rows.dtype, order="C")
        self.intercept_ = fit.coef[:, 0].astype(rows.dtype)
        self.converged_ = fit.status == "converged"
        if not self.converged_:
            notify("failed to converge", ConvergenceWarning)
        return fit

    def _coefficients(self) -> Floats:
        """Read at each use, since users edit `coef_` and `intercept_`."""
        slopes = self.coef_
        if type(slopes) is not np.ndarray:
            slopes = slopes.toarray() if hasattr(slopes, "toarray") else np.asarray(slopes)
        coef = np.empty((len(slopes) if slopes.ndim == 2 else 1, slopes.shape[-1] + 1))
        coef[:, 0], coef[:, 1:] = self.intercept_, slopes
        return coef

    def _scores(self, X: Any, probabilities: bool) -> Any:
        if "coef_" not in vars(self):
            check_is_fitted(self, "coef_")
        X, coef = inputs.checked_matrix(self, X, reset=False), self._coefficients()
        single = X.dtype.char == "f" and getattr(self.coef_, "dtype", None) == np.float32
        dtype = np.float32 if single else np.float64
        return prediction.scores(X, coef, probabilities, dtype, type(self).__name__)

    def decision_function(self, X: Any) -> Any:
        return self._scores(X, False)

    def predict_proba(self, X: Any) -> Any:
        return self._scores(X, True)

    def predict_log_proba(self, X: Any) -> Any:
        return np.log(self._scores(X, True))

    def predict(self, X: Any) -> Any:
        z = self._scores(X, False)
        return self.classes_.take(z > 0 if z.ndim == 1 else z.argmax(axis=1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
