"""Scoring new rows, whatever holds them, in order and without dropping any."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from logitkit.arrays import Array, Floats, Mask
from logitkit.data import dask_source, products
from logitkit.data.block import Block
from logitkit.data.from_arrays import split, whole_block
from logitkit.data.labels import check_paired, frame_labels, has_plain_labels, in_training_order
from logitkit.errors import DataError, OptionError
from logitkit.families.family import to_probabilities
from logitkit.feedback import notify
from logitkit.fitting.record import Fit
from logitkit.formula import arrays as matrices
from logitkit.formula import standalone
from logitkit.formula.encoding import Encoding, check_unseen
from logitkit.formula.gaps import Gaps
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.rows import cut_for_threads
from logitkit.formula.scorer import predictor_scorer
from logitkit.inference.estimate import NOT_ESTIMABLE, Estimate
from logitkit.tables.columns import Frame
from logitkit.tables.reading import Reading
from logitkit.tables.table import open_table

if TYPE_CHECKING:
    import pandas as pd

#: From a block, not centred, to a value or a row of values for each of its rows.
Scorer: TypeAlias = Callable[[Block], Floats]
#: From one row to its probabilities in plain Python, or to None where the general path must say.
DictScorer: TypeAlias = Callable[[Mapping[str, Any]], Floats | None]
_NO_GAPS = Gaps()
#: More dependences than this are checked sooner by NumPy, even for one row.
_MOST_CHECKS = 100


def block_probabilities(fit: Fit, block: Block) -> Floats:
    z = fit.estimate.log_odds(block)
    if z.ndim == 1 and fit.outcome.by_class:
        return np.column_stack([to_probabilities(-z), to_probabilities(z)])
    return to_probabilities(z)


def probabilities(fit: Fit, data: Any, unseen: str, offset: Any, reading: Reading | None) -> Any:
    width = len(fit.classes) if fit.outcome.by_class else None
    return score(fit, partial(block_probabilities, fit), width, data, unseen, offset, reading)


def class_numbers(fit: Fit, probabilities: Floats) -> Array:
    """The place in `classes` of each row's prediction, or -1."""
    if probabilities.ndim == 1:
        return np.where(np.isnan(probabilities), -1, probabilities > fit.threshold)
    return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))


def labels(fit: Fit, probabilities: Floats) -> Array:
    numbers, classes = class_numbers(fit, probabilities), fit.classes
    plain = len({type(label) for label in classes}) == 1 and not isinstance(classes[0], str)
    if plain and (numbers >= 0).all():
        return np.array(classes)[numbers]
    return np.array([*classes, None], object)[numbers]


def dict_scorer(fit: Fit, unseen: str) -> DictScorer:
    dependences = fit.estimate.dependences
    checks = []
    if dependences is not None and dependences.refuse_rows:
        checks = list(zip(dependences.combinations.T, dependences.tolerances.tolist(), strict=True))
    if {"probabilities", "equation"} & fit.family.lacks.keys() or len(checks) > _MOST_CHECKS:
        return lambda row: None
    kind, coefficients, cuts = fit.family.link(fit.estimate.theta)
    equations = coefficients.T if kind == "softmax" else [coefficients]
    predictors = predictor_scorer(fit.table_encoding, equations, table_centre(fit), unseen, checks)
    by_class, cutpoints = fit.outcome.by_class, cuts.tolist()

    def score_row(row: Mapping[str, Any]) -> Floats | None:
        if (z := predictors(row)) is None:
            return None
        if not by_class:
            return np.array((standalone.logistic(z[0]),))
        if kind == "cumulative":
            return np.array([standalone.between_cuts(z[0], cutpoints)])
        return np.array([standalone.softmax(z if kind == "softmax" else [0.0, *z])])

    return score_row


def table_centre(fit: Fit) -> Floats:
    """The centre for `table_encoding`, whose columns are dense even if the arrays were sparse."""
    centre = fit.estimate.centre
    return centre if len(centre) else np.zeros(fit.table_encoding.n_dense)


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
        return Unscored(
            self.gaps + other.gaps,
            self.not_finite + other.not_finite,
            self.not_estimable + other.not_estimable,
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
    fit: Fit, scorer: Scorer, width: int | None, data: Any, unseen: str, offset: Any,
    reading: Reading | None,
) -> Any:  # fmt: skip
    """`scorer`'s values, `width` to a row, NaN where a row cannot be scored. Lazy for Dask."""
    encoding, estimate = fit.encoding, fit.estimate
    check_unseen(unseen)
    if isinstance(encoding, MatrixEncoding) and _is_matrix(encoding, data, offset):
        return _score_matrix(encoding, estimate, scorer, width, data, offset)
    on_frame = partial(score_rows, fit.table_encoding, estimate, scorer, unseen)
    return score_table(fit, on_frame, width, data, offset, reading)


def score_table(
    fit: Fit, on_frame: Callable[[Frame], tuple[Floats, Unscored]], width: int | None, data: Any,
    offset: Any, reading: Reading | None,
) -> Any:  # fmt: skip
    if offset is not None:
        raise OptionError("With a table, the offset is computed from its columns.")
    tabular = fit.table_encoding
    table = open_table(data, reading=reading, known=tabular.conventions)
    names = list(tabular.variables)
    if dask_source.is_dask(data):
        return table.map_rows(
            names, tabular.types, lambda frame: _on_worker(*on_frame(frame)), width
        )
    return _gathered(cut_for_threads(table.frames(names, tabular.types)).map(on_frame))


def as_frame(values: Any, columns: Any, data: Any) -> "pd.DataFrame":
    """What `score` gave, with the index of a pandas `data`. Lazy for Dask."""
    import pandas as pd

    if not isinstance(values, np.ndarray):
        return values.to_dask_dataframe(columns=list(columns))  # type: ignore[no-any-return]
    return pd.DataFrame(values, data.index if isinstance(data, pd.DataFrame) else None, columns)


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

    if dask_source.is_dask(X):
        parts = dask_source.from_arrays({"X": X, "offset": offset})
        return parts.to_array(lambda rows: _on_worker(*on_block(block_of(**rows.arrays))), width)
    return _gathered(split(block_of(X, offset)).map(on_block))


def _blank(values: Floats, unusable: Mask, estimate: Estimate, block: Block) -> int:
    """Write NaN over the unusable rows, and over any others that are not estimable. Count those."""
    values[unusable] = np.nan
    if (arbitrary := estimate.not_estimable(block)) is None:
        return 0
    values[arbitrary] = np.nan
    return int(np.count_nonzero(arbitrary & ~unusable))
