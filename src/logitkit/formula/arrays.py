"""Arrays from the user, checked and turned into blocks."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Array, Mask
from logitkit.data import dask_source as dask_rows
from logitkit.errors import DataError, OptionError
from logitkit.formula.counts import count_problems, snapped, success_shares
from logitkit.formula.operations import HUGE
from logitkit.formula.outcome import Outcome, as_column, read_outcome_array
from logitkit.formula.roles import Roles

#: A known outcome, or the roles by which to find it.
Meaning: TypeAlias = Outcome | Roles
#: The roles that say which rows go together, and the field of a block that each fills.
_GROUPINGS = {"cluster": "cluster", "matched": "group"}
#: Fields of a block that a subset or strata have filled already.
_SETTLED = ("positions", "stratum")


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr")


def as_matrix(X: Any) -> Any:
    """X as a 2-D float array, or as it is if sparse or Dask's. A vector is one column."""
    if not (type(X) is np.ndarray and X.dtype.char in "df" and X.dtype.isnative):
        if dask_rows.is_dask(X):
            X = X.to_dask_array() if hasattr(X, "to_dask_array") else X
        elif not is_sparse(X):
            X = _floats(X, "X")
        elif X.dtype.kind == "c":
            raise DataError("X holds complex numbers.")
    if X.ndim == 1:
        X = X.reshape(-1, 1)
    if X.ndim != 2:
        raise DataError(f"X must have rows and columns, but its shape is {X.shape}.")
    return X


def _floats(values: Any, name: str) -> Array:
    try:
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(float), np.nan)
        array = np.asarray(values)
        if array.dtype.kind == "O" and hasattr(values, "isna"):  # pandas' own missing value
            array = np.where(values.isna(), np.nan, array)
        if array.dtype.kind in "cmMV":
            raise TypeError(f"it holds {array.dtype}")
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        advice = " For text and dates, use logitkit.fit with a formula." * (name == "X")
        raise DataError(f"{name} must hold numbers: {error}.{advice}") from None


def refuse_column_name(values: Any, name: str) -> None:
    if isinstance(values, str):
        raise OptionError(f"With arrays, {name} is an array with a value for each row.")


def per_row(values: Any, name: str, n_rows: int, numeric: bool = True) -> Array:
    refuse_column_name(values, name)
    if np.ma.isMaskedArray(values) and values.dtype.kind in "biuf":
        numeric = True
    array = (
        np.ascontiguousarray(_floats(values, name), np.float64) if numeric else np.asarray(values)
    )
    if array.shape != (n_rows,):
        if array.shape != (n_rows, 1):
            raise DataError(f"{name} has shape {array.shape}, but X has {n_rows:,} rows.")
        array = array[:, 0]
    return array


def has_gaps(columns: dict[str, Array]) -> bool:
    """Whether a row is known to lack a value or a weight."""
    for name, values in columns.items():
        if name in (*_GROUPINGS.values(), "stratum"):
            if values.min(initial=0) < 0:
                return True
        elif np.isnan(values.sum()) or (name == "weight" and not values.all()):
            return True
    return False


def row_columns(
    n: int, y: Any, meaning: Meaning, given: dict[str, Any], start: int = 0
) -> tuple[Outcome, dict[str, Array]]:
    """A block's per-row fields. `start` is the first row's place in the whole, for messages."""

    def refuse(bad: Mask, problem: str) -> None:
        if bad.any():
            row = given["positions"][bad.argmax()] if "positions" in given else start + bad.argmax()
            raise DataError(f"{problem} in row {row + 1}.")

    if isinstance(meaning, Roles) and meaning.ordinal is True and _is_ordered(y):
        meaning = replace(meaning, ordinal=tuple(y.dtype.categories))
    y = per_row(y, "y", n, numeric=False)
    as_given = (*_GROUPINGS, *_SETTLED)
    arrays = {name: per_row(v, name, n, name not in as_given) for name, v in given.items()}
    if not isinstance(meaning, Outcome):
        outcome, shares = read_outcome_array(y, meaning, arrays.get("trials"))
    elif meaning.kind == "counts":
        successes = per_row(y, "With trials=, y", n)
        for bad, problem in count_problems(successes, arrays["trials"], meaning.rates):
            refuse(bad, problem)
        outcome, shares = meaning, success_shares(successes, arrays["trials"], meaning.rates)
    else:
        column = as_column(y)
        outcome, shares = meaning, meaning.encode(column)
        refuse(np.isnan(shares) & ~column.missing(), "y is none of the model's classes")
    columns: dict[str, Array] = {"y": np.ascontiguousarray(shares)}
    columns |= {name: arrays[name] for name in _SETTLED if name in arrays}
    if (weights := arrays.get("weights")) is not None:
        refuse((weights < 0) | (weights > HUGE), "A weight is negative or infinite")
        columns["weight"] = weights
    if (trials := arrays.get("trials")) is not None:
        trials = snapped(trials)
        columns |= {"trials": trials, "weight": trials if weights is None else trials * weights}
    if (offset := arrays.get("offset")) is not None:
        refuse(np.abs(offset) > HUGE, "The offset is infinite")
        columns["offset"] = offset
    for role in arrays.keys() & _GROUPINGS:
        import pandas as pd

        columns[_GROUPINGS[role]] = pd.factorize(arrays[role])[0]
    return outcome, columns


def _is_ordered(y: Any) -> bool:
    return bool(getattr(getattr(y, "dtype", None), "ordered", False))
