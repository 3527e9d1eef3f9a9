"""Scoring new rows, whatever holds them, in order and without dropping any."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import cluster as dask_rows
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.data.from_arrays import split, whole_block
from logitkit.data.labels import check_paired, frame_labels, has_plain_labels, in_training_order
from logitkit.errors import DataError, OptionError
from logitkit.feedback import notify
from logitkit.formula.design import Gaps
from logitkit.formula.encoding import Encoding, check_unseen
from logitkit.formula.matrix import MatrixEncoding
from logitkit.inference.estimate import Estimate
from logitkit.kernels import link
from logitkit.model import matrices
from logitkit.tables.columns import Frame

if TYPE_CHECKING:
    from logitkit.tables.reading import Reading

#: From a block, not centred, to a value or a row of values for each of its rows.
Scorer: TypeAlias = Callable[[Block], Floats]


def log_odds(estimate: Estimate, block: Block) -> Floats:
    """Each row's linear predictor; for several classes, a column each."""
    block, coef = estimate.centred(block), estimate.by_slot
    if coef.ndim == 1:
        return products.scores(block, coef)
    return np.column_stack([products.scores(block, column) for column in coef.T])


def to_probabilities(scores: Floats) -> Floats:
    if scores.ndim == 1:
        out = np.empty(len(scores))
        link.sigmoid(np.ascontiguousarray(scores, np.float64), out)
        return out
    by_class = np.array(scores.T, np.float64, order="C")
    link.softmax(by_class, NOTHING, NOTHING, np.empty((0, 0)))
    return np.ascontiguousarray(by_class.T)


def score_frame(
    encoding: Encoding, scorer: Scorer, unseen: str, frame: Frame
) -> tuple[Floats, Gaps]:
    block, gaps = encoding.block(frame, unseen)
    return _blanked(scorer(block), gaps.unusable), gaps


def score(
    encoding: Encoding | MatrixEncoding,
    scorer: Scorer,
    width: int | None,
    data: Any,
    unseen: str = "missing",
    offset: Any = None,
    reading: "Reading | None" = None,
) -> Any:
    """`scorer`'s values, `width` to a row, NaN where a row cannot be scored. Lazy for Dask."""
    from logitkit.tables.table import open_table

    check_unseen(unseen)
    if isinstance(encoding, MatrixEncoding) and _is_matrix(encoding, data, offset):
        return _score_matrix(encoding, scorer, width, data, offset)
    if offset is not None:
        raise OptionError("With a table, the offset is computed from its columns.")
    tabular = encoding.for_tables if isinstance(encoding, MatrixEncoding) else encoding
    table, names = open_table(data, reading=reading), list(tabular.variables)

    def on_frame(frame: Frame) -> tuple[Floats, Gaps]:
        return score_frame(tabular, scorer, unseen, frame)

    if dask_rows.is_dask(data):
        return table.map_rows(names, tabular.types, lambda frame: on_frame(frame)[0], width)
    from logitkit.formula.rows import cut_for_threads

    values, gaps = zip(
        *cut_for_threads(table.frames(names, tabular.types)).map(on_frame), strict=True
    )
    for notice in sum(gaps[1:], gaps[0]).notices():
        notify(notice)
    return values[0] if len(values) == 1 else np.concatenate(values)


def _is_matrix(encoding: MatrixEncoding, data: Any, offset: Any) -> bool:
    """Whether to take `data` as `fit_arrays` took X, and not to read it as a table."""
    if labels := frame_labels(data):
        is_named = encoding.labels is not None or "x0" in labels
        return not is_named or offset is not None or not has_plain_labels(data)
    if isinstance(data, list | tuple):
        return not (data and isinstance(data[0], dict | str))
    return hasattr(data, "ndim")


def _is_labelled_row(encoding: MatrixEncoding, data: Any) -> bool:
    """Whether `data` is a pandas series that can only be one row, as from `X.iloc[0]`."""
    is_series = hasattr(type(data), "iloc") and data.ndim == 1
    return is_series and encoding.n_columns > 1


def _score_matrix(
    encoding: MatrixEncoding, scorer: Scorer, width: int | None, data: Any, offset: Any
) -> Any:
    if _is_labelled_row(encoding, data):
        data = data.to_frame().T
    check_paired({"X": data, "offset": offset})
    names = encoding.columns if "x0" in frame_labels(data) else encoding.labels
    X = matrices.as_matrix(in_training_order(data, names))
    if X.shape == (encoding.n_columns, 1) and np.ndim(data) == 1:
        X = X.T  # one row
    if X.shape[1] != encoding.n_columns:
        raise DataError(f"The model has {encoding.n_columns} columns, but X has {X.shape[1]}.")
    if encoding.has_offset != (offset is not None):
        with_or_without = "with" if encoding.has_offset else "without"
        raise OptionError(f"The model was fitted {with_or_without} offset=, so score it alike.")

    def on_block(block: Block) -> tuple[list[Floats], int]:
        values = scorer(block)  # a gap in X makes its row's scores NaN, or 0 and 1 if infinite
        if values.size == 0 or (values.min() > 0 and values.max() < 1):
            return [values], 0
        unusable = ~np.isfinite(products.scores(block, np.zeros(block.width)))
        return [_blanked(values, unusable)], int(unusable.sum())

    def block_of(X: Any, offset: Any) -> Block:
        shift = None if offset is None else matrices.per_row(offset, "offset", X.shape[0])
        return whole_block(matrices.as_matrix(X), offset=shift)

    if dask_rows.is_dask(X):
        parts = dask_rows.from_arrays({"X": X, "offset": offset})
        return parts.to_array(lambda rows: on_block(block_of(**rows.arrays))[0][0], width)
    values, unusable = split(block_of(X, offset)).sum(on_block)
    if unusable:
        notify(f"No probability for {unusable:,} of the rows: a value is missing or infinite.")
    return values[0] if len(values) == 1 else np.concatenate(values)


def _blanked(values: Floats, unusable: Mask) -> Floats:
    values[unusable] = np.nan
    return values
