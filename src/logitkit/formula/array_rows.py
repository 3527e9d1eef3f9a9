"""Arrays as `Rows`, in memory or on Dask, and the dropping of those that are incomplete."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data.block import Block
from logitkit.data.dask_source import Chunk, from_arrays, is_dask
from logitkit.data.from_arrays import split, whole_block
from logitkit.data.source import MemorySource, Source
from logitkit.errors import DataError
from logitkit.formula import arrays
from logitkit.formula.array_survey import SELECTING, chosen_rows, survey_of
from logitkit.formula.counts import fractional
from logitkit.formula.dask_arrays import dask_blocks
from logitkit.formula.dropped import class_totals, lost_rows_warnings
from logitkit.formula.encoded import Rows
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.operations import HUGE
from logitkit.formula.outcome import Outcome, RatesError
from logitkit.formula.roles import ROW_ROLES, Roles


def array_rows(
    encoding: MatrixEncoding, X: Any, y: Any, roles: Roles, given: dict[str, Any],
    outcome: Outcome | None = None,
) -> tuple[Rows, bool]:  # fmt: skip
    """The rows, and whether they are known to need `complete`.

    X is from `as_matrix`, and `given` has an array or None for each role. The outcome is found
    unless it is known.
    """
    given = {role: values for role, values in given.items() if values is not None}
    if not X.shape[0]:
        raise DataError("X has no rows.")
    for role, values in given.items():
        arrays.refuse_column_name(values, role)
    named_arrays = {"X": X, "y": y, **given}
    whole: Source[Chunk] = (
        from_arrays(named_arrays).store() if is_dask(X) else MemorySource([Chunk(named_arrays, 0)])
    )
    chunks, survey = whole, survey_of(whole, given) if "strata" in given else None
    if given.keys() & SELECTING:
        chunks = whole.derive(partial(chosen_rows, survey)).store()
        if not chunks.sum(_n_rows):
            raise DataError("No row is in the subset.")
    try:
        if is_dask(X):
            found, blocks, gaps = dask_blocks(chunks, outcome or roles, "trials" in given)
        else:
            found, blocks, gaps = _memory_blocks(next(iter(chunks)), outcome or roles)
    except RatesError:
        if "weights" not in given or roles.sampling:
            raise
        # As in R, the weight of a proportion is its number of trials.
        return array_rows(
            encoding, X, y, roles, given | {"trials": given["weights"], "weights": None}
        )
    if given or outcome:
        named: dict[str, Any] = {role: role if role in given else None for role in ROW_ROLES}
        sampling = roles.sampling or (
            "weights" in given and any(blocks.map(has_fractional_weights))
        )
        roles = replace(roles, sampling=sampling, **named)
    if roles.sampling and survey is None:
        survey = survey_of(whole, given)
    n_read = whole.sum(_n_rows) if "subset" in given else 0
    notices = [] if outcome else [*found.notices]
    rows = Rows(encoding, found, roles, blocks, n_read=n_read, notices=notices, survey=survey)
    return rows, gaps


def _n_rows(chunk: Chunk) -> int:
    return int(chunk.arrays["X"].shape[0])


def _memory_blocks(chunk: Chunk, meaning: arrays.Meaning) -> tuple[Outcome, Source[Block], bool]:
    given = dict(chunk.arrays)
    X, y = given.pop("X"), given.pop("y")
    found, columns = arrays.row_columns(X.shape[0], y, meaning, given)
    return found, split(whole_block(X, only_scored=False, **columns)), arrays.has_gaps(columns)


def has_fractional_weights(block: Block) -> bool:
    return bool(fractional(block.copies()).any())


def _missing_rows(block: Block, names: tuple[str, ...]) -> Mask:
    """The rows of X with a NaN. An infinity is an error."""
    rows, columns = np.nonzero(
        ~(np.abs(block.dense) <= min(HUGE, float(np.finfo(block.dense.dtype).max)))
    )
    values = block.dense[rows, columns]
    if block.sparse is not None:
        entries = np.flatnonzero(~(np.abs(block.sparse.data) <= HUGE))
        rows = np.searchsorted(block.sparse.indptr, entries, "right") - 1
        columns, values = block.sparse.indices[entries], block.sparse.data[entries]
    if len(huge := np.flatnonzero(~np.isnan(values))):
        first, row = huge[0], block.row_positions()[rows[huge[0]]] + 1
        raise DataError(
            f"{names[columns[first]]} is {values[first]:g} in row {row}, which is too large to "
            "fit. Correct or remove that row."
        )
    missing = np.zeros(len(block), bool)
    missing[rows] = True
    return missing


class _Losses(NamedTuple):
    rows: int
    dropped: int
    by_array: Floats
    #: Each class in the dropped rows and in the rest: by weight, and with each row counted once.
    weighted: Floats
    unweighted: Floats


_ARRAYS = ("X", "y", "weights", "offset", "cluster", "matched", "strata")


def complete(rows: Rows) -> Rows:
    """Without the rows that have a missing value or no weight, and with an account of those."""
    assert isinstance(rows.encoding, MatrixEncoding)
    drop = partial(_drop_gaps, names=rows.encoding.columns, outcome=rows.outcome)
    found = rows.blocks.derive(drop).store()
    losses = found.sum(lambda part: part[1])
    missing = {name: int(n) for name, n in zip(_ARRAYS, losses.by_array, strict=True) if n}
    lost, kept = losses.unweighted if rows.roles.sampling else losses.weighted
    warnings = lost_rows_warnings(rows.outcome, losses.rows, losses.dropped, missing, lost, kept)
    blocks = found.derive(lambda part: part[0])
    return replace(
        rows, blocks=blocks, n_dropped=losses.dropped, n_read=rows.n_read or losses.rows,
        missing=missing, warnings=warnings,
    )  # fmt: skip


def _drop_gaps(block: Block, names: tuple[str, ...], outcome: Outcome) -> tuple[Block, _Losses]:
    gaps = np.zeros((len(_ARRAYS), len(block)), bool)
    gaps[0] = _missing_rows(block, names)
    for row, values in enumerate((block.y, block.weight, block.offset), 1):
        gaps[row] = values is not None and np.isnan(values)
    for row, groups in enumerate((block.cluster, block.group, block.stratum), 4):
        gaps[row] = groups is not None and groups < 0
    incomplete, counted = gaps.any(axis=0), block.weights() > 0
    lost, keep = incomplete & counted, ~incomplete & counted

    def totals(weights: Floats | None) -> Floats:
        y, weights = block.outcomes(), np.ones(len(block)) if weights is None else weights
        return np.array([class_totals(outcome, y[rows], weights[rows]) for rows in (lost, keep)])

    weighted = totals(block.weight)
    unweighted = weighted if block.weight is block.trials else totals(block.trials)
    kept = block if keep.all() else block.take(np.flatnonzero(keep))
    dropped, by_array = int(incomplete.sum()), gaps.sum(axis=1)
    return kept, _Losses(len(block), dropped, by_array, weighted, unweighted)
