"""Scoring new rows, whatever holds them, in order and without dropping any."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
from logitkit.inference.estimate import NOT_ESTIMABLE, Estimate
from logitkit.kernels import link
from logitkit.model import matrices
from logitkit.tables.columns import Frame

if TYPE_CHECKING:
    from logitkit.tables.reading import Reading

#: From a block, not centred, to a value or a row of values for each of its rows.
Scorer: TypeAlias = Callable[[Block], Floats]
_NO_GAPS = Gaps()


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


def not_estimable_notice(count: int) -> str:
    rows = "1 row" if count == 1 else f"{count:,} rows"
    return f"No probability for {rows} whose combination of values is new: {NOT_ESTIMABLE}."


@dataclass(frozen=True)
class Unscored:
    """The rows that scoring could not treat as ordinary, counted by cause. These add."""

    #: Those of a table.
    gaps: Gaps = _NO_GAPS
    #: Rows of an array with a missing or infinite value.
    not_finite: int = 0
    not_estimable: int = 0

    def __add__(self, other: "Unscored") -> "Unscored":
        not_finite = self.not_finite + other.not_finite
        return Unscored(
            self.gaps + other.gaps, not_finite, self.not_estimable + other.not_estimable
        )

    def notices(self) -> list[str]:
        notices = [] if self.gaps is _NO_GAPS else self.gaps.notices()
        if self.not_finite:
            notices.append(
                f"No probability for {self.not_finite:,} of the rows: a value is missing or "
                "infinite."
            )
        if self.not_estimable:
            notices.append(not_estimable_notice(self.not_estimable))
        return notices


_ALL_SCORED = Unscored()


def score_rows(
    encoding: Encoding, estimate: Estimate, scorer: Scorer, unseen: str, frame: Frame
) -> tuple[Floats, Unscored]:
    block, gaps = encoding.block(frame, unseen)
    values = scorer(block)
    not_estimable = _blank(values, gaps.unusable, estimate, block)
    return values, Unscored(gaps, not_estimable=not_estimable)


def score(
    encoding: Encoding | MatrixEncoding,
    scorer: Scorer,
    width: int | None,
    data: Any,
    unseen: str,
    offset: Any,
    reading: "Reading | None",
    estimate: Estimate,
) -> Any:
    """`scorer`'s values, `width` to a row, NaN where a row cannot be scored. Lazy for Dask."""
    from logitkit.tables.table import open_table

    check_unseen(unseen)
    if isinstance(encoding, MatrixEncoding) and _is_matrix(encoding, data, offset):
        return _score_matrix(encoding, estimate, scorer, width, data, offset)
    if offset is not None:
        raise OptionError("With a table, the offset is computed from its columns.")
    tabular = encoding.for_tables if isinstance(encoding, MatrixEncoding) else encoding
    table = open_table(data, reading=reading, known=tabular.conventions)
    names, on_frame = (
        list(tabular.variables),
        partial(score_rows, tabular, estimate, scorer, unseen),
    )
    if dask_rows.is_dask(data):
        return table.map_rows(
            names, tabular.types, lambda frame: _on_worker(*on_frame(frame)), width
        )
    from logitkit.formula.rows import cut_for_threads

    return _gathered(cut_for_threads(table.frames(names, tabular.types)).map(on_frame))


def _gathered(parts: list[tuple[Floats, Unscored]]) -> Floats:
    values, unscored = zip(*parts, strict=True)
    for notice in sum(unscored[1:], unscored[0]).notices():
        notify(notice)
    whole: Floats = values[0] if len(values) == 1 else np.concatenate(values)
    return whole


def _on_worker(values: Floats, unscored: Unscored) -> Floats:
    """A lazy result has no total. Each part names the one cause that its rows do not show."""
    if unscored.not_estimable:
        notify(not_estimable_notice(unscored.not_estimable))
    return values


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
    if not hasattr(type(data), "iloc") or data.ndim != 1:
        return False
    return encoding.n_columns != 1 or encoding.columns[0] in data.index


def _score_matrix(
    encoding: MatrixEncoding, estimate: Estimate, scorer: Scorer, width: int | None,
    data: Any, offset: Any,
) -> Any:  # fmt: skip
    if _is_labelled_row(encoding, data):
        data = data.to_frame().T
    if offset is not None:
        check_paired({"X": data, "offset": offset})
    if labels := frame_labels(data):
        data = in_training_order(data, encoding.columns if "x0" in labels else encoding.labels)
    X = matrices.as_matrix(data)
    if X.shape == (encoding.n_columns, 1) and np.ndim(data) == 1:
        X = X.T  # one row
    if X.shape[1] != encoding.n_columns:
        raise DataError(f"The model has {encoding.n_columns} columns, but X has {X.shape[1]}.")
    if encoding.has_offset != (offset is not None):
        with_or_without = "with" if encoding.has_offset else "without"
        raise OptionError(f"The model was fitted {with_or_without} offset=, so score it alike.")

    def on_block(block: Block) -> tuple[Floats, Unscored]:
        values = scorer(block)  # a gap in X makes its row's scores NaN, or 0 and 1 if infinite
        all_finite = values.size == 0 or (values.min() > 0 and values.max() < 1)
        if all_finite and estimate.dependences is None:
            return values, _ALL_SCORED
        not_finite = ~np.isfinite(products.scores(block, np.zeros(block.width)))
        not_estimable = _blank(values, not_finite, estimate, block)
        return values, Unscored(_NO_GAPS, int(np.count_nonzero(not_finite)), not_estimable)

    def block_of(X: Any, offset: Any) -> Block:
        shift = None if offset is None else matrices.per_row(offset, "offset", X.shape[0])
        return whole_block(matrices.as_matrix(X), offset=shift)

    if dask_rows.is_dask(X):
        parts = dask_rows.from_arrays({"X": X, "offset": offset})
        return parts.to_array(lambda rows: _on_worker(*on_block(block_of(**rows.arrays))), width)
    return _gathered(split(block_of(X, offset)).map(on_block))


def _blank(values: Floats, unusable: Mask, estimate: Estimate, block: Block) -> int:
    """Write NaN over the unusable rows, and over any others that are not estimable. Count those."""
    values[unusable] = np.nan
    if (arbitrary := estimate.not_estimable(block)) is None:
        return 0
    values[arbitrary] = np.nan
    return int(np.count_nonzero(arbitrary & ~unusable))
