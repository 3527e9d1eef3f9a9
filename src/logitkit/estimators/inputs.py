"""X, y and weights by scikit-learn's rules.

Its checks take longer than a small fit, so input that would plainly pass goes round them. The
rest is handed to them, and gets their conversions, warnings and errors.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from logitkit.arrays import Array, Floats
from logitkit.data.dask_source import is_dask
from logitkit.data.labels import column_labels, has_plain_labels, in_training_order
from logitkit.errors import DataError, OptionError
from logitkit.feedback import notify

# The solver's and the scorer's own passes find NaN and infinity.
_CONVERSION = {
    "accept_sparse": "csr",
    "dtype": [np.float64, np.float32],
    "ensure_all_finite": False,
}


def checked_matrix(estimator: Any, X: Any, reset: bool) -> Any:
    """X as floats, or a Dask array. Its columns are recorded if `reset`, and else compared."""
    matrix, names, fitted = X, None, vars(estimator)
    if reset:
        fitted.pop("_column_labels", None)
    if type(X) is not np.ndarray:
        X = _matched_by_label(estimator, X, reset)
        if is_dask(X):
            return _dask_matrix(estimator, X, reset)
        if type(X).__name__ == "DataFrame" and hasattr(type(X), "to_pandas"):
            X = X.to_pandas()  # older scikit-learn does not see the names of a polars frame
        matrix, names = _frame_values(X)
    if matrix is not None and matrix.ndim == 2 and matrix.size and _is_float(matrix.dtype):
        if reset:
            estimator.n_features_in_ = matrix.shape[1]
            fitted.pop("feature_names_in_", None)
            if names is not None:
                estimator.feature_names_in_ = np.array(names, object)
            return matrix
        known = fitted.get("feature_names_in_")
        same_names = names == (None if known is None else list(known))
        if same_names and matrix.shape[1] == fitted.get("n_features_in_"):
            return matrix
    return validate_data(estimator, X, reset=reset, **_CONVERSION)


def _matched_by_label(estimator: Any, X: Any, reset: bool) -> Any:
    """scikit-learn compares labels that are text, and would take any others by their order."""
    if not reset and not hasattr(estimator, "_column_labels"):
        return X
    if has_plain_labels(X):
        return X
    if reset:
        estimator._column_labels = column_labels(X)
    return in_training_order(X, estimator._column_labels)


def _is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.char in "df" and dtype.isnative


def _frame_values(X: Any) -> tuple[Array | None, list[str] | None]:
    """The values and names of a pandas frame of plain numbers; a view if it has one dtype."""
    if type(X).__name__ != "DataFrame" or not hasattr(X, "iloc"):
        return None, None
    names, dtypes = X.columns.tolist(), set(X.dtypes.tolist())
    named = set(map(type, names)) == {str} and len(set(names)) == len(names)
    if not named or not all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
        return None, None
    single = np.result_type(*dtypes) == np.float32
    return X.to_numpy(np.float32 if single else np.float64), names


def _dask_matrix(estimator: Any, X: Any, reset: bool) -> Any:
    if X.ndim != 2:
        raise DataError(f"X must have rows and columns, but it has {X.ndim} dimensions.")
    is_frame = hasattr(X, "to_dask_array")
    no_rows = X._meta if is_frame else np.empty((0, X.shape[1]))
    validate_data(estimator, no_rows, reset=reset, skip_check_array=True)
    if not is_frame:
        return X
    return (X if set(X.dtypes) == {np.dtype("float32")} else X.astype(float)).to_dask_array()


def checked_chunk(X: Any) -> Any:
    """Some rows of a Dask array, perhaps none, as floats."""
    if type(X) is np.ndarray and _is_float(X.dtype):
        return X
    return check_array(X, ensure_min_samples=0, input_name="X", **_CONVERSION)


def refuse_non_finite(estimator_name: str, X: Any) -> None:
    """Look for the NaN or infinity that a pass over X has run into."""
    try:
        assert_all_finite(X, input_name="X", estimator_name=estimator_name)
    except ValueError as error:
        raise DataError(str(error)) from None


def encode_labels(y: Any) -> tuple[Array, Floats]:
    """The sorted classes and each row's place among them, without sorting the rows."""
    dtype = getattr(y, "dtype", None)
    # pandas hashes its own text and categories far faster than it turns them into objects.
    if isinstance(dtype, np.dtype) or not (hasattr(y, "factorize") and y.ndim == 1):
        if isinstance(dtype, np.dtype) and hasattr(y, "to_numpy"):
            y = y.to_numpy()
        if type(y) is not np.ndarray or y.ndim != 1:
            y = column_or_1d(y, warn=True)
        if len(y) and y.dtype.kind in "biufU" and (found := _two_classes(y)) is not None:
            return found
    return _hashed_classes(y)


def _two_classes(y: Array) -> tuple[Array, Floats] | None:
    is_first = y == y[0]
    other = is_first.argmin()
    first, second = y.item(0), y.item(other)
    is_second = y == y[other]
    if np.count_nonzero(is_first) + np.count_nonzero(is_second) != len(y) or first == second:
        return None
    if y.dtype.kind == "f" and not (float(first).is_integer() and float(second).is_integer()):
        return None
    if first < second:
        return np.array((first, second), y.dtype), is_second.astype(np.float64)
    return np.array((second, first), y.dtype), is_first.astype(np.float64)


def _hashed_classes(y: Any) -> tuple[Array, Floats]:
    import pandas as pd

    if isinstance(y, np.ndarray) and not y.dtype.isnative:
        y = y.astype(y.dtype.newbyteorder("="))
    codes, distinct = pd.factorize(y)
    if not len(codes):
        return np.asarray(y), np.empty(0)
    if codes.min() < 0:
        raise DataError(f"Input y contains NaN: row {codes.argmin() + 1} has no label.")
    if isinstance(y, np.ndarray):
        distinct = distinct.astype(y.dtype, copy=False)
    else:
        distinct = column_or_1d(pd.Series(distinct))
    if distinct.dtype == object and len({isinstance(label, str) for label in distinct}) > 1:
        raise DataError("y mixes text with other labels. Make them all text, or all numbers.")
    if distinct.dtype.kind not in "biuU":
        assert_all_finite(distinct, input_name="y")
        # Twice over, or it would warn that every row has a class of its own.
        check_classification_targets(np.tile(distinct, 2))
    if len(codes) > 20 and len(distinct) > round(len(codes) / 2):
        notify(
            "The number of unique classes is greater than 50% of the number of samples. "
            "If y is a quantity, this is not the model for it."
        )
    order = distinct.argsort()
    return distinct[order], order.argsort().astype(np.float64).take(codes)


def checked_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weight: Floats = np.asarray(sample_weight, np.float64)
    if not weight.ndim:
        weight = np.full(n_rows, weight)
    if weight.shape != (n_rows,):
        raise DataError(f"sample_weight has shape {weight.shape}, but X has {n_rows:,} rows.")
    if n_rows and not (weight.min() >= 0 and weight.max() < np.inf):
        row = (~((weight >= 0) & (weight < np.inf))).argmax()
        raise DataError(
            f"sample_weight is {weight[row]:g} in row {row + 1}. "
            "Weights must be finite and not negative."
        )
    return np.ascontiguousarray(weight)


def class_factors(class_weight: Any, classes: Array, totals: Floats) -> Floats:
    """What each class's rows are multiplied by. `totals` are their summed sample weights."""
    if not isinstance(class_weight, Mapping):  # "balanced"
        return float(totals.sum()) / len(classes) / np.where(totals > 0, totals, np.inf)
    labels = classes.tolist()
    unweighted = [label for label in labels if label not in class_weight]
    # A key for no class is harmless, as when a fold lacks one, unless it looks like a slip.
    if unweighted and len(labels) - len(unweighted) < len(class_weight):
        raise OptionError(
            f"The classes, {unweighted}, are not in class_weight, whose keys are "
            f"{list(class_weight)}. Use the labels in y as keys."
        )
    factors = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not (factors.min() >= 0 and factors.max() < np.inf):
        raise OptionError(f"Class weights must be finite and not negative: {class_weight}.")
    return factors
