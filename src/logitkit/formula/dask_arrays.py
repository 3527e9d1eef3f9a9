"""Dask arrays as blocks that stay on the workers. One round learns all that they must share."""

from functools import partial
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Array
from logitkit.data.block import Block
from logitkit.data.dask_source import Chunk
from logitkit.data.from_arrays import whole_block
from logitkit.data.source import Source, add
from logitkit.errors import OutcomeError
from logitkit.formula.arrays import (
    Meaning,
    as_column,
    as_matrix,
    has_gaps,
    is_sparse,
    per_row,
    row_columns,
)
from logitkit.formula.counts import CountTotals
from logitkit.formula.levels import Lookup, Tally
from logitkit.formula.outcome import Outcome, choose_outcome, grouped_outcome

#: Stand-ins, with which to check weights and offsets before the outcome is known.
_COUNTS, _ANY_BINARY = Outcome("y", "counts", (0, 1)), Outcome("y", "binary", (0, 1))
#: A part's outcomes and clusters, counted, and whether any of its rows is unusable.
_PartCounts: TypeAlias = tuple[Any, Tally | None, bool]


def dask_blocks(
    parts: Source[Chunk], meaning: Meaning, has_trials: bool
) -> tuple[Outcome, Source[Block], bool]:
    outcomes, clusters, gaps = parts.reduce(_count_part, _add_counts)
    if isinstance(meaning, Outcome):
        outcome = meaning
    elif has_trials:
        outcome = grouped_outcome("y", outcomes)
    elif outcomes is None:
        raise OutcomeError("The outcome 'y' has no values.")
    else:
        outcome = choose_outcome(outcomes, meaning)
    lookup = None if clusters is None else Lookup(list(clusters.present()))
    return outcome, parts.derive(partial(_block, outcome, lookup)).store(), gaps


def _count_part(rows: Chunk) -> _PartCounts:
    arrays = dict(rows.arrays)
    X = as_matrix(arrays.pop("X"))
    n, y, labels = X.shape[0], arrays.pop("y"), arrays.pop("cluster", None)
    outcomes: Any
    if "trials" in arrays:
        columns = row_columns(n, np.zeros(n), _COUNTS, arrays, rows.start)[1]
        values = per_row(y, "With trials=, y", n)
        outcomes, gaps = CountTotals.of(values, columns["trials"]), bool(np.isnan(values).any())
    else:
        columns = row_columns(n, np.zeros(n), _ANY_BINARY, arrays, rows.start)[1]
        values = per_row(y, "y", n, numeric=False)
        if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
            positions = arrays.get("positions", rows.start + np.arange(n))
            raise OutcomeError(f"The outcome is infinite in row {positions[infinite][0] + 1}.")
        outcomes, gaps = _tally("y", values)
    clusters = None
    if labels is not None:
        clusters, unclustered = _tally("cluster", per_row(labels, "cluster", n, False))
        gaps |= unclustered
    values = X.tocsr().data if is_sparse(X) else X
    with np.errstate(all="ignore"):
        gaps |= has_gaps(columns) or not np.isfinite(values.sum())
    return outcomes, clusters, gaps


def _tally(name: str, values: Array) -> tuple[Tally | None, bool]:
    """None for a part without values, whose type means nothing."""
    column = as_column(values)
    missing = column.missing()
    tally = None if missing.all() else Tally.of_known(name, column)
    return tally, bool(missing.any())


def _add_counts(first: _PartCounts, second: _PartCounts) -> _PartCounts:
    def total(a: Any, b: Any) -> Any:
        if a is None or b is None:
            return b if a is None else a
        return add(a, b)

    return total(first[0], second[0]), total(first[1], second[1]), first[2] or second[2]


def _block(outcome: Outcome, clusters: Lookup | None, rows: Chunk) -> Block:
    arrays = dict(rows.arrays)
    X = as_matrix(arrays.pop("X"))
    n, y, labels = X.shape[0], arrays.pop("y"), arrays.pop("cluster", None)
    columns = row_columns(n, y, outcome, arrays, rows.start)[1]
    if labels is not None:
        column = as_column(per_row(labels, "cluster", n, numeric=False))
        empty = clusters is None or column.missing().all()
        columns["cluster"] = np.full(n, -1, np.int32) if empty else clusters(column)  # type: ignore[misc]
    return whole_block(X, only_scored=False, start=rows.start, **columns)
