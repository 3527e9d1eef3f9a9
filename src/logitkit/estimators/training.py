"""An estimator's training rows as blocks, from memory or from Dask."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length

from logitkit.arrays import Array, Floats
from logitkit.data import dask_source
from logitkit.data.block import Block
from logitkit.data.from_arrays import split, whole_block
from logitkit.data.source import Source
from logitkit.errors import OutcomeError
from logitkit.estimators import inputs
from logitkit.fitting.by_c import Problem


@dataclass
class TrainingRows:
    X: Any
    classes: Array
    #: Slot j + 1 is column j. The weights include the classes' and may be zero.
    blocks: Source[Block]
    weighted: bool
    #: What the rows of each class were multiplied by, if anything.
    class_factors: Floats | None

    def problem(self, intercept: bool) -> Problem:
        return Problem.of(self.X, self.blocks, len(self.classes), intercept)

    def refuse_non_finite(self, estimator_name: str) -> None:
        self.blocks.map(partial(_refuse_non_finite, estimator_name=estimator_name))

    def blocks_with_weight(self, estimator_name: str) -> Source[Block]:
        """The rows whose weight is positive. The others must be finite all the same."""
        if not self.weighted:
            return self.blocks
        return self.blocks.derive(partial(_with_weight, estimator_name=estimator_name)).store()


def _refuse_non_finite(block: Block, estimator_name: str) -> None:
    values = block.dense if block.sparse is None else block.sparse.data
    inputs.refuse_non_finite(estimator_name, values)


def _with_weight(block: Block, estimator_name: str) -> Block:
    weight = block.weights()
    if weight.all():
        return block
    _refuse_non_finite(block, estimator_name)
    return block.take(np.flatnonzero(weight))


def training_rows(X: Any, y: Any, sample_weight: Any, class_weight: Any) -> TrainingRows:
    """`X` comes from `checked_matrix`; the rest are as the user gave them."""
    if y is None:
        raise OutcomeError("This estimator requires y to be passed, but the target y is None.")
    if type(X) is not np.ndarray and dask_source.is_dask(X):
        classes, blocks, totals = _from_dask(X, y, sample_weight)
    else:
        classes, block = _labelled_block(X, y, sample_weight)
        blocks, totals = split(block), None
        if class_weight is not None:
            totals = _class_totals(block, len(classes))
    if len(classes) < 2:
        raise OutcomeError(
            "A model needs samples of at least 2 classes, but y has "
            + (f"only one class: {classes.tolist()[0]!r}." if len(classes) else "no rows.")
        )
    factors = None
    if class_weight is not None:
        assert totals is not None
        factors = inputs.class_factors(class_weight, classes, totals)
        blocks = blocks.derive(partial(_class_weighted, factors=factors)).store()
    weighted = sample_weight is not None or class_weight is not None
    return TrainingRows(X, classes, blocks, weighted, factors)


def _labelled_block(X: Any, y: Any, sample_weight: Any, start: int = 0) -> tuple[Array, Block]:
    classes, codes = inputs.encode_labels(y)
    if len(codes) != X.shape[0]:
        check_consistent_length(X, codes)
    weight = inputs.checked_weights(sample_weight, len(codes))
    return classes, whole_block(X, y=codes, weight=weight, start=start)


def _class_totals(block: Block, classes: int) -> Floats:
    return np.bincount(block.outcomes().astype(np.intp), block.weight, classes).astype(np.float64)


def _class_weighted(block: Block, factors: Floats) -> Block:
    weight = factors.take(block.outcomes().astype(np.intp))
    return block.replace(weight=weight if block.weight is None else weight * block.weight)


def _from_dask(X: Any, y: Any, sample_weight: Any) -> tuple[Array, Source[Block], Floats]:
    """Each chunk numbers the classes that it has, and one round makes the numbers agree."""
    is_one_number = np.isscalar(sample_weight) or getattr(sample_weight, "ndim", None) == 0
    arrays = {"X": X, "y": y, "weight": None if is_one_number else sample_weight}
    common_weight = sample_weight if is_one_number else None

    def labelled(rows: dask_source.Chunk) -> tuple[Array, Block]:
        X, y, weight = rows.arrays.values()
        weight = common_weight if weight is None else weight
        return _labelled_block(inputs.checked_chunk(X), y, weight, rows.start)

    parts = dask_source.from_arrays(arrays).derive(labelled).store()
    tallies = parts.map(lambda part: (part[0], _class_totals(part[1], len(part[0]))))
    seen, weights = map(np.concatenate, zip(*tallies, strict=True))
    classes, places = np.unique(seen, return_inverse=True)
    blocks = parts.derive(partial(_renumbered, classes=classes))
    return classes, blocks, np.bincount(places, weights).astype(float)


def _renumbered(part: tuple[Array, Block], classes: Array) -> Block:
    own, block = part
    if len(own) == len(classes):
        return block
    numbers = classes.searchsorted(own).astype(np.float64)
    return block.replace(y=numbers.take(block.outcomes().astype(np.intp)))
