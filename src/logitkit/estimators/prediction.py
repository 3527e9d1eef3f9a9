"""Predictions by scikit-learn's rules: its types, its refusal of NaN, a number for each row."""

from functools import partial
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data.dask_source import by_chunk, is_dask
from logitkit.data.from_arrays import whole_block
from logitkit.data.linear_scores import linear_scores
from logitkit.data.threads import on_this_thread
from logitkit.estimators import inputs
from logitkit.feedback import notify
from logitkit.lazy import special

if TYPE_CHECKING:
    from logitkit.inference.estimate import Estimate


def scores(
    X: Any, coef: Floats, probabilities: bool, dtype: Any, estimator_name: str,
    estimate: "Estimate | None",
) -> Any:  # fmt: skip
    """Lazy for Dask. `estimate` is given if the fit dropped dependent columns."""
    if type(X) is not np.ndarray and is_dask(X):
        arguments = coef, probabilities, dtype, estimator_name, estimate
        columns = len(coef)
        if columns == 1:  # two classes, whose log odds are a vector
            columns = 2 if probabilities else 0
        return by_chunk(partial(_on_chunk, arguments=arguments), X, columns, dtype)
    out, total = linear_scores(X, coef, probabilities)
    if not isfinite(total):
        inputs.refuse_non_finite(estimator_name, X)
    if estimate is not None:
        _notify_of_arbitrary_rows(X, estimate)
    return out.astype(dtype, copy=False)


def _on_chunk(X: Any, arguments: tuple[Any, ...]) -> Any:
    with on_this_thread():
        return scores(inputs.checked_chunk(X), *arguments)


def _notify_of_arbitrary_rows(X: Any, estimate: "Estimate") -> None:
    """They get numbers, not NaN, because scikit-learn's metrics and meta-estimators refuse NaN."""
    arbitrary = estimate.not_estimable(whole_block(X))
    if arbitrary is not None and (count := np.count_nonzero(arbitrary)):
        notify(
            f"The predictions for {count:,} of the rows are arbitrary: they rest on a column that "
            "was dropped as dependent and given a coefficient of 0. Fit with a finite C, or use "
            "to_model().probability(), which gives them NaN."
        )


def labels(classes: Array, z: Array) -> Array:
    return classes.take(z > 0 if z.ndim == 1 else z.argmax(axis=1))


def log_probabilities(z: Array) -> Array:
    result: Array = (
        special.log_expit(np.column_stack([-z, z])) if z.ndim == 1 else special.log_softmax(z, 1)
    )
    return result
