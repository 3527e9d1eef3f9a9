"""Scores and probabilities in one threaded pass, straight into the result."""

from collections.abc import Callable
from functools import partial
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.data.dask_source import is_dask
from logitkit.data.from_arrays import split, whole_block
from logitkit.data.threads import on_this_thread
from logitkit.estimators import inputs
from logitkit.feedback import notify
from logitkit.kernels.link import softmax

if TYPE_CHECKING:
    from logitkit.inference.estimate import Estimate

#: Values of X that stay in cache while one class after another is scored.
_CACHEFUL = 1 << 17


def scores(X: Any, coef: Floats, probabilities: bool, dtype: Any, estimator_name: str) -> Any:
    """`coef` has a row for each class, or one for two, with the intercept first. Lazy for Dask."""
    columns = len(coef) if len(coef) > 1 else 2 * probabilities
    if type(X) is not np.ndarray and is_dask(X):
        on_chunk = partial(_on_chunk, arguments=(coef, probabilities, dtype, estimator_name))
        return by_chunk(on_chunk, X, columns, dtype)
    block = whole_block(X)
    out = np.empty((len(block), columns) if columns else len(block))
    write = _write_binary if len(coef) == 1 else _write_classes
    if X.size < _CACHEFUL:
        total = write(block, coef, probabilities, out)
    else:
        total = split(block).sum(
            lambda b: write(b, coef, probabilities, out[b.start : b.start + len(b)])
        )
    if not isfinite(total):
        inputs.refuse_non_finite(estimator_name, X)
    return out.astype(dtype, copy=False)


def with_dependence_notice(scores: Any, X: Any, estimate: "Estimate") -> Any:
    """The same scores, with a notice of the rows whose scores rest on a dropped column.

    They are numbers, not NaN, because scikit-learn's metrics and meta-estimators refuse NaN.
    """
    if is_dask(X):
        import dask.array as da

        axes = "ik"[: scores.ndim]
        return da.blockwise(
            partial(with_dependence_notice, estimate=estimate), axes, scores, axes, X, "ij",
            concatenate=True, meta=scores._meta,
        )  # fmt: skip
    arbitrary = estimate.not_estimable(whole_block(inputs.checked_chunk(X)))
    if arbitrary is not None and (count := np.count_nonzero(arbitrary)):
        notify(
            f"The predictions for {count:,} of the rows are arbitrary: they rest on a column that "
            "was dropped as dependent and given a coefficient of 0. Fit with a finite C, or use "
            "to_model().probability(), which gives them NaN."
        )
    return scores


def labels(classes: Array, z: Array) -> Array:
    return classes.take(z > 0 if z.ndim == 1 else z.argmax(axis=1))


def log_probabilities(z: Array) -> Array:
    from scipy import special

    result: Array = (
        special.log_expit(np.column_stack([-z, z])) if z.ndim == 1 else special.log_softmax(z, 1)
    )
    return result


def by_chunk(function: Callable[[Any], Array], rows: Any, columns: int, dtype: Any) -> Any:
    """`function(rows)`, lazily for Dask. It gives each row `columns` values or, for 0, one."""
    if type(rows) is np.ndarray:
        return function(rows)
    import dask.array as da

    if rows.ndim == 2 and rows.numblocks[1] > 1:
        rows = rows.rechunk({1: -1})
    return da.blockwise(
        function, "ik" if columns else "i", rows, "ij"[: rows.ndim],
        new_axes={"k": columns} if columns else None, concatenate=True,
        meta=np.empty((0, 0) if columns else 0, dtype),
    )  # fmt: skip


def _on_chunk(X: Any, arguments: tuple[Any, ...]) -> Array:
    with on_this_thread():
        result: Array = scores(inputs.checked_chunk(X), *arguments)
    return result


def _write_binary(block: Block, coef: Floats, probabilities: bool, out: Floats) -> float:
    return products.write_scores(block, coef[0], out.ravel())


def _write_classes(block: Block, coef: Floats, probabilities: bool, out: Floats) -> float:
    # A matrix product would not give equal rows equal bits.
    total, step = 0.0, max(_CACHEFUL // (block.dense.shape[1] + len(coef)), 64)
    for start in range(0, len(block), step):
        part = block if len(block) <= step else block.take(slice(start, start + step))
        z = np.empty((len(coef), len(part)))
        total += sum(products.write_scores(part, row, z[k]) for k, row in enumerate(coef))
        if probabilities:
            softmax(z, NOTHING, NOTHING, np.empty((0, 0)))
        out[start : start + step] = z.T
    return total
