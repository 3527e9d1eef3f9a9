"""`LogisticRegression`."""

from __future__ import annotations

import copy
import math
import zlib
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.data.dask_source import by_chunk, is_dask
from logitkit.data.labels import check_paired
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import ConvergenceError, DataError
from logitkit.estimators import inputs, prediction, record
from logitkit.estimators.callbacks import run_with_callbacks
from logitkit.estimators.parameters import CONSTRAINTS, settings_of
from logitkit.estimators.record import FitRecord
from logitkit.estimators.training import TrainingRows, training_rows
from logitkit.feedback import notify
from logitkit.fitting.by_c import Problem, Settings, Solved, coef_shape
from logitkit.kernels import budget
from logitkit.solve.costs import MOST_HESSIAN_SIZE
from logitkit.solve.loop import NotFiniteError

if TYPE_CHECKING:
    from logitkit.layout import Summary
    from logitkit.model.model import Model


def _checksum(coef: Floats) -> int:
    return zlib.crc32((coef + 0.0).data)  # adding 0 makes -0 plain 0, as `sparsify` does


class LogisticRegression(linear_model.LogisticRegression):  # type: ignore[misc]
    """A drop-in for scikit-learn's classifier that needs no scaling and has a `summary()`.

    It minimises C Σ wᵢ lossᵢ + ρ ‖β‖₁ + (1 - ρ) ‖β‖² / 2, where ρ is `l1_ratio`. The intercept
    is not penalised. More than two classes get a multinomial model.

    Args:
        penalty: "l2", "l1", "elasticnet" or None. If given, it overrules `l1_ratio` or `C`.
        C: The inverse of the penalty's strength. With `inf`, `summary()` has full inference.
        l1_ratio: From 0 (ridge) to 1 (lasso).
        tol: A fit ends within 0.01 standard errors of the optimum; below 1e-4, nearer still.
        fit_intercept: Whether there is an intercept.
        class_weight: A dict from labels to weights, or "balanced".
        max_iter: A fit that reaches it warns, and `converged_` is False.
        warm_start: Start from the last fit's coefficients.
        solver, dual, intercept_scaling, random_state, verbose, n_jobs: Accepted, and without
            effect. The method is chosen from the data, and is not random.

    Attributes:
        classes_: The sorted labels.
        coef_: Classes by columns; one row, for the second class, if there are two.
        intercept_: One for each row of `coef_`.
        n_iter_: The number of iterations, in an array of one.
        converged_: Whether the optimum was reached.
        n_features_in_, feature_names_in_: The number of X's columns, and a frame's names for them.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = CONSTRAINTS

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
        settings = settings_of(self)
        check_paired({"X": X, "y": y, "sample_weight": sample_weight})
        fit = partial(self._fit, X, y, sample_weight, settings)
        run_with_callbacks(self, fit, X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, settings: Settings) -> None:
        X = inputs.checked_matrix(self, X, reset=True)
        budget.count_fit(X.shape, settings)
        rows = training_rows(X, y, sample_weight, self.class_weight)
        try:
            with borrowed_cores_for(rows.blocks):
                fit = self._solve(rows, settings, self._warm_start(rows))
        except NotFiniteError:
            rows.refuse_non_finite(type(self).__name__)
            raise
        self._adopt(rows, fit, np.float32 if X.dtype.char == "f" else np.float64)
        self.n_iter_ = np.array([min(fit.iterations, self.max_iter)], np.int32)

    def _warm_start(self, rows: TrainingRows) -> Floats | None:
        if not self.warm_start or not hasattr(self, "coef_"):
            return None
        start = self._coefficients()
        fits = start.shape == coef_shape(len(rows.classes), rows.X.shape[1])
        return start if fits and np.isfinite(start).all() else None

    def _solve(
        self,
        rows: TrainingRows,
        settings: Settings,
        start: Floats | None,
        problem: Problem | None = None,
    ) -> Solved:
        """Fit, with inference if there is no penalty, and keep what the summary needs."""
        notices = []
        if math.isinf(settings.C):
            from logitkit.estimators import models

            size = (len(rows.classes) - 1) * (rows.X.shape[1] + 1)
            if size > MOST_HESSIAN_SIZE:
                notices.append(
                    f"There are {size:,} coefficients. Standard errors are computed, and "
                    f"separation is looked for, for at most {MOST_HESSIAN_SIZE:,}."
                )
                notify(notices[0])
            elif settings.max_iter:
                try:
                    fit, model = models.fit_unpenalised(self, rows, settings.max_iter)
                    self._found: Model | FitRecord = model
                    return fit
                except NotFiniteError:
                    raise
                except (ConvergenceError, DataError) as error:  # scikit-learn would fit it
                    notices.append(f"There is no inference. {error}")
        problem = problem or rows.problem(bool(self.fit_intercept))
        fit = problem.solve(settings, start)
        self._found = FitRecord.of(problem.design, rows.weighted, settings, fit, notices)
        return fit

    def _adopt(self, rows: TrainingRows, fit: Solved, dtype: type) -> None:
        self.classes_ = rows.classes
        self.coef_: Any = fit.coef[:, 1:].astype(dtype, order="C")
        self.intercept_: Any = fit.coef[:, 0].astype(dtype)
        self._fitted_checksum = _checksum(self._coefficients())
        self.converged_ = fit.status == "converged"
        if not self.converged_:
            self._warn_not_converged("The fit", fit.status)

    def _warn_not_converged(self, what: str, status: str) -> None:
        advice = (
            f" in max_iter={self.max_iter} iterations. Raise max_iter, or lower C"
            if status == "max_iter"
            else ": the optimum is too flat to find in double precision. Lower C"
        )
        notify(f"{what} failed to converge{advice}.", ConvergenceWarning)

    def to_model(self) -> Model:
        """The fit as a `logitkit.Model`, for its table, its SQL or a model file.

        It has `coef_` and `intercept_` as they are now. If they were edited, it has no errors or
        likelihood. It holds no rows, so give its `anova`, `margins` and the like `data=(X, y)`.
        """
        from logitkit.estimators import models

        check_is_fitted(self, "_found")
        coef, found = self._coefficients(), self._found
        if self._was_edited(coef):
            return models.model_from_record(self, coef, models.record_after_edit(found))
        if isinstance(found, FitRecord):
            return models.model_from_record(self, coef, found)
        return copy.deepcopy(found)

    def _was_edited(self, coef: Floats) -> bool:
        if hasattr(self, "_fitted_checksum"):
            return _checksum(coef) != self._fitted_checksum
        if isinstance(self._found, FitRecord):  # pickled by 0.1.0, which kept nothing to compare
            return False
        from logitkit.estimators.models import coefficients_of

        fitted = coefficients_of(self._found)
        return coef.shape != fitted.shape or not np.allclose(coef, fitted, rtol=1e-7, atol=0)

    def summary(self) -> Summary:
        """The coefficients and odds ratios; with `C=inf`, their errors, tests and intervals too."""
        return self.to_model().summary()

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
        estimate = getattr(vars(self).get("_found"), "estimate", None)
        if estimate is not None and (estimate.dependences is None or self._was_edited(coef)):
            estimate = None
        return prediction.scores(X, coef, probabilities, dtype, type(self).__name__, estimate)

    def decision_function(self, X: Any) -> Any:
        """The log odds of the second class or, for more classes, a column of scores each."""
        return self._scores(X, probabilities=False)

    def predict_proba(self, X: Any) -> Any:
        """A column for each class, in the order of `classes_`. Lazy if X is Dask's."""
        return self._scores(X, probabilities=True)

    def predict_log_proba(self, X: Any) -> Any:
        """The logs of the probabilities, finite even where those round to zero."""
        z = self._scores(X, probabilities=False)
        return by_chunk(prediction.log_probabilities, z, len(self.classes_), z.dtype)

    def predict(self, X: Any) -> Any:
        """Each row's most probable label."""
        z, classes = self._scores(X, probabilities=False), np.asarray(self.classes_)
        return by_chunk(partial(prediction.labels, classes), z, 0, classes.dtype)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """The share of rows, or of their weight, that are predicted correctly."""
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._score_by(get_scorer("accuracy"), X, y, weights)

    def _score_by(self, scorer: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
        check_paired({"X": X, "y": y, **params})
        if not is_dask(X):
            return scorer(self, X, y, **params)
        # Metrics need arrays of known length, and those have no column names.
        X = inputs.checked_matrix(self, X, reset=False).persist().compute_chunk_sizes()
        nameless: Any = copy.copy(self)
        vars(nameless).pop("feature_names_in_", None)
        params = {name: np.asarray(v) if is_dask(v) else v for name, v in params.items()}
        return scorer(nameless, X, np.asarray(y), **params)

    def to_sklearn(self) -> Any:
        """scikit-learn's own class with these coefficients, which needs no logitkit to load.

        Its parameters are the nearest that it has, so that a refit solves the same problem.
        """
        check_is_fitted(self, "_found")
        C, l1_ratio = math.inf, 0.0
        if isinstance(self._found, FitRecord):
            C, l1_ratio = self._found.C, self._found.l1_ratio
        plain = linear_model.LogisticRegression(
            C=C, l1_ratio=l1_ratio, solver="saga" if l1_ratio else "lbfgs", tol=self.tol,
            fit_intercept=self.fit_intercept, class_weight=copy.copy(self.class_weight),
            max_iter=self.max_iter,
        )  # fmt: skip
        if plain.penalty == "l2":  # before scikit-learn 1.8, this overruled l1_ratio
            plain.set_params(**({"penalty": "elasticnet"} if l1_ratio else {"l1_ratio": None}))
        for name in ("classes_", "coef_", "intercept_", "n_features_in_", "feature_names_in_"):
            if hasattr(self, name):
                setattr(plain, name, copy.deepcopy(getattr(self, name)))
        plain.n_iter_ = np.array([np.max(self.n_iter_)], np.int32)
        return plain

    def onnx_parser(self) -> None:
        """skl2onnx calls this and the next two, which is how it converts a class it lacks."""
        from logitkit.estimators import onnx

        onnx.register(type(self))

    def onnx_shape_calculator(self) -> Any:
        from logitkit.estimators import onnx

        return onnx.output_shapes

    def onnx_converter(self) -> Any:
        from logitkit.estimators import onnx

        return onnx.convert

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if "_found" in state:
            state["_found"] = record.to_plain(state["_found"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_found" in state:
            self._found = record.from_plain(state["_found"])

    def set_callbacks(self, *callbacks: Any) -> Any:
        """These work whatever `solver` is."""
        return super(linear_model.LogisticRegression, self).set_callbacks(*callbacks)

    def __sklearn_tags__(self) -> Any:
        # The parent's own depend on `solver`.
        tags = super(linear_model.LogisticRegression, self).__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
