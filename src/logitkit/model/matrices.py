"""Arrays from the user, checked and turned into blocks."""

from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Array, Floats, Mask
from logitkit.data import cluster as dask_rows
from logitkit.data.block import Block
from logitkit.data.from_arrays import split, whole_block
from logitkit.data.source import Source
from logitkit.errors import DataError, OptionError
from logitkit.formula.counts import count_problems, snapped, success_shares
from logitkit.formula.dropped import class_totals, lost_rows_warnings
from logitkit.formula.operations import HUGE
from logitkit.formula.outcome import Outcome, as_column, read_outcome_array
from logitkit.inference.fitted import copies

#: A known outcome, or the `positive` and `multinomial` by which to find it.
Meaning: TypeAlias = Outcome | tuple[Any, bool]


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


def training_blocks(
    X: Any, y: Any, positive: Any, multinomial: bool, **roles: Any
) -> tuple[Outcome, Source[Block], bool]:
    """The outcome, the blocks, and whether a row is known to need `complete`."""
    given = {name: values for name, values in roles.items() if values is not None}
    if not X.shape[0]:
        raise DataError("X has no rows.")
    return blocks_of(X, y, (positive, multinomial), given)


def blocks_of(
    X: Any, y: Any, meaning: Meaning, given: dict[str, Any]
) -> tuple[Outcome, Source[Block], bool]:
    """The same, where the outcome may be known already. X comes from `as_matrix`."""
    if dask_rows.is_dask(X):
        from logitkit.model.chunked import dask_blocks

        return dask_blocks(X, y, meaning, given)
    outcome, columns = row_columns(X.shape[0], y, meaning, given)
    return outcome, split(whole_block(X, **columns)), has_gaps(columns)


def has_gaps(columns: dict[str, Array]) -> bool:
    gaps = any(
        np.isnan(values.sum()) or (name == "weight" and not values.all())
        for name, values in columns.items()
    )
    return gaps or ("cluster" in columns and bool(columns["cluster"].min(initial=0) < 0))


def row_columns(
    n: int, y: Any, meaning: Meaning, given: dict[str, Any], start: int = 0
) -> tuple[Outcome, dict[str, Array]]:
    """A block's per-row fields. `start` is the first row's place in the whole, for messages."""

    def refuse(bad: Mask, problem: str) -> None:
        if bad.any():
            raise DataError(f"{problem} in row {start + bad.argmax() + 1}.")

    y = per_row(y, "y", n, numeric=False)
    arrays = {name: per_row(v, name, n, name != "cluster") for name, v in given.items()}
    if not isinstance(meaning, Outcome):
        outcome, shares = read_outcome_array(y, *meaning, arrays.get("trials"))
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
    if (weights := arrays.get("weights")) is not None:
        refuse((weights < 0) | (weights > HUGE), "A weight is negative or infinite")
        columns["weight"] = weights
    if (trials := arrays.get("trials")) is not None:
        trials = snapped(trials)
        columns |= {"trials": trials, "weight": trials if weights is None else trials * weights}
    if (offset := arrays.get("offset")) is not None:
        refuse(np.abs(offset) > HUGE, "The offset is infinite")
        columns["offset"] = offset
    if (labels := arrays.get("cluster")) is not None:
        import pandas as pd

        columns["cluster"] = pd.factorize(labels)[0]
    return outcome, columns


def missing_rows(block: Block, names: tuple[str, ...] | None = None) -> Mask:
    """The rows of X with a NaN. With `names`, an infinity is an error instead of another gap."""
    rows, columns = np.nonzero(
        ~(np.abs(block.dense) <= min(HUGE, float(np.finfo(block.dense.dtype).max)))
    )
    values = block.dense[rows, columns]
    if block.sparse is not None:
        entries = np.flatnonzero(~(np.abs(block.sparse.data) <= HUGE))
        rows = np.searchsorted(block.sparse.indptr, entries, "right") - 1
        columns, values = block.sparse.indices[entries], block.sparse.data[entries]
    if names is not None and len(huge := np.flatnonzero(~np.isnan(values))):
        first, row = huge[0], block.row_positions()[rows[huge[0]]] + 1
        raise DataError(
            f"{names[columns[first]]} is {values[first]:g} in row {row}, which is too large to "
            "fit. Correct or remove that row."
        )
    missing = np.zeros(len(block), bool)
    missing[rows] = True
    return missing


class Complete(NamedTuple):
    """The rows that have every value and some weight, and an account of the others."""

    blocks: Source[Block]
    #: The rows with a missing value, in all and by array.
    n_dropped: int
    missing: dict[str, int]
    warnings: list[str]
    #: Whether the weights are sampling weights: said to be, or not all whole.
    sampling: bool


class _Losses(NamedTuple):
    rows: int
    dropped: int
    by_array: Floats
    #: Each class in the dropped rows and in the rest: by weight, and with each row counted once.
    weighted: Floats
    unweighted: Floats
    fractional_weights: int


_ARRAYS = ("X", "y", "weights", "offset", "cluster")


def complete(
    blocks: Source[Block], names: tuple[str, ...], outcome: Outcome, sampling: bool
) -> Complete:
    """`sampling` says that the weights are no counts of rows, even if they are whole."""
    found = blocks.derive(partial(_drop_gaps, names=names, outcome=outcome)).store()
    losses = found.sum(lambda part: part[1])
    missing = {name: int(n) for name, n in zip(_ARRAYS, losses.by_array, strict=True) if n}
    sampling = sampling or losses.fractional_weights > 0
    lost, kept = losses.unweighted if sampling else losses.weighted
    warnings = lost_rows_warnings(outcome, losses.rows, losses.dropped, missing, lost, kept)
    return Complete(found.derive(lambda part: part[0]), losses.dropped, missing, warnings, sampling)


def _drop_gaps(block: Block, names: tuple[str, ...], outcome: Outcome) -> tuple[Block, _Losses]:
    gaps = np.zeros((len(_ARRAYS), len(block)), bool)
    gaps[0] = missing_rows(block, names)
    for row, values in enumerate((block.y, block.weight, block.offset), 1):
        gaps[row] = values is not None and np.isnan(values)
    gaps[4] = block.cluster is not None and block.cluster < 0
    incomplete, counted = gaps.any(axis=0), block.weights() > 0
    lost, keep = incomplete & counted, ~incomplete & counted

    def totals(weights: Floats | None) -> Floats:
        y, weights = block.outcomes(), np.ones(len(block)) if weights is None else weights
        return np.array([class_totals(outcome, y[rows], weights[rows]) for rows in (lost, keep)])

    weighted = totals(block.weight)
    unweighted = weighted if block.weight is block.trials else totals(block.trials)
    kept = block if keep.all() else block.take(np.flatnonzero(keep))
    fractional = int(not has_whole_weights(kept))
    dropped, by_array = int(incomplete.sum()), gaps.sum(axis=1)
    return kept, _Losses(len(block), dropped, by_array, weighted, unweighted, fractional)


def has_whole_weights(block: Block) -> bool:
    """Whether the weights can be counts of rows."""
    if block.weight is None:
        return True
    counts = copies(block, sampling=False)
    return bool(np.allclose(counts, np.rint(counts), rtol=1e-12, atol=0))
