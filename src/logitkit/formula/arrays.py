"""Arrays from the user, checked and turned into blocks."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Array, Floats, Mask
from logitkit.data.dask_source import is_dask
from logitkit.errors import DataError, OptionError, OutcomeError
from logitkit.formula.counts import CountTotals, count_problems, snapped, success_shares
from logitkit.formula.levels import Tally
from logitkit.formula.operations import HUGE
from logitkit.formula.outcome import Outcome, choose_outcome, count_ones, grouped_outcome
from logitkit.formula.roles import Roles
from logitkit.tables.columns import Column, Labels, Numbers
from logitkit.tables.values import clean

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
        if is_dask(X):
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
        advice = " For text and dates, use logitkit.fit with a formula." if name == "X" else ""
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


def read_outcome_array(
    y: Array, roles: Roles, trials: Array | None = None
) -> tuple[Outcome, Floats]:
    """The outcome of a 1-D array, and each row's class or share of successes; NaN if missing."""
    plain = roles.positive is None and not roles.multinomial and not roles.ordinal
    if plain and trials is None and y.dtype.kind in "biuf":
        ones = count_ones(y)
        if ones is not None and 0 < ones < len(y):
            classes = (False, True) if y.dtype.kind == "b" else (0, 1)
            return Outcome("y", "binary", classes), y.astype(float, copy=False)
    column = as_column(y)
    if isinstance(column, Numbers):
        _refuse_first(np.isinf(column.values), "The outcome is infinite")
    if trials is None:
        tally = Tally.of("y", column.take(~column.missing()), None)
        outcome = choose_outcome(tally, roles)
        return outcome, outcome.encode(column)
    if isinstance(column, Labels):
        raise OutcomeError("With trials=, the outcome must count successes, but it holds text.")
    values, trials = column.values, np.asarray(trials, float)
    totals = CountTotals.of(values, trials)
    for bad, problem in count_problems(values, trials, totals.are_rates):
        _refuse_first(bad, problem)
    return grouped_outcome("y", totals), success_shares(values, trials, totals.are_rates)


def _refuse_first(bad: Array, problem: str) -> None:
    if bad.any():
        raise OutcomeError(f"{problem} in row {bad.argmax() + 1}.")


def as_column(y: Array) -> Column:
    if y.dtype.kind in "biuf":
        return Numbers(y.astype(float, copy=False), "boolean" if y.dtype.kind == "b" else "number")
    import pandas as pd

    codes, distinct = pd.factorize(y.astype(str) if y.dtype.kind == "S" else y)
    if all(isinstance(value, int | float | np.number | np.bool_) for value in distinct):
        boolean = all(isinstance(value, bool | np.bool_) for value in distinct)
        values = np.append(distinct.astype(float), np.nan)[codes]
        return Numbers(values, "boolean" if boolean else "number")
    places: dict[str, int] = {}
    labels = (clean(str(value)) for value in distinct)
    table = [places.setdefault(label, len(places)) if label else -1 for label in labels]
    return Labels(np.array([*table, -1], np.int32)[codes], tuple(places))
