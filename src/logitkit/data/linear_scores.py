"""Scores or probabilities of a plain matrix in one threaded pass, straight into the result.

`coef` has a row for each class, or one row for two classes, with the intercept first.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.data.from_arrays import split, whole_block
from logitkit.kernels.class_scores import GROUP, class_scores
from logitkit.kernels.link import softmax
from logitkit.kernels.several import add_sparse_product

#: Values of X and of scores that stay in cache while they are worked on.
_VALUES_IN_CACHE = 1 << 17
#: With fewer of X's values for each column, turning `coef` round takes longer than it saves.
_FEWEST_A_COLUMN = 4


def linear_scores(X: Any, coef: Floats, probabilities: bool) -> tuple[Floats, float]:
    """The result, and the sum of the scores, which is finite only if X is."""
    block = whole_block(X, only_scored=True)
    if len(coef) > 1:
        out: Floats = np.empty((len(block), len(coef)))
        score: Callable[[Block], Floats] = partial(_class_by_class, coef)
        if X.size >= _FEWEST_A_COLUMN * block.width:
            score = partial(_all_classes_at_once, coef[:, 0], _by_column(coef, block))
        write = partial(_write_classes, score, probabilities)
    else:
        out = np.empty((len(block), 2) if probabilities else len(block))
        write = partial(_write_event, coef[0])
    if X.size < _VALUES_IN_CACHE:
        return out, write(block, out)
    return out, split(block).sum(lambda part: write(part, out[part.start : part.start + len(part)]))


def _write_event(coef: Floats, block: Block, out: Floats) -> float:
    """The size of `out` says whether probabilities are wanted."""
    return products.write_scores(block, coef, out.ravel())


def _class_by_class(coef: Floats, block: Block) -> Floats:
    return np.array([products.scores(block, row) for row in coef])


def _by_column(coef: Floats, block: Block) -> Floats:
    """The slopes as columns by classes, in the whole groups that dense rows need."""
    classes, width = coef.shape
    padding = -classes % GROUP if block.sparse is None else 0
    slopes = np.zeros((width - 1, classes + padding))
    slopes[:, :classes] = coef[:, 1:].T
    return slopes


def _all_classes_at_once(intercepts: Floats, slopes: Floats, block: Block) -> Floats:
    by_row, sparse = np.zeros((len(block), slopes.shape[1])), block.sparse
    if sparse is None:
        class_scores(block.dense, slopes, by_row)
    else:
        add_sparse_product(sparse.indptr, sparse.indices, sparse.data, False, slopes, by_row)
    return np.asarray(np.add(by_row.T[: len(intercepts)], intercepts[:, None], order="C"))


def _write_classes(
    score: Callable[[Block], Floats], probabilities: bool, block: Block, out: Floats
) -> float:
    """`score` gives classes by rows."""
    total, step = 0.0, max(_VALUES_IN_CACHE // (block.dense.shape[1] + 2 * out.shape[1]), 64)
    for start in range(0, len(block), step):
        z = score(block if len(block) <= step else block.take(slice(start, start + step)))
        with np.errstate(over="ignore", invalid="ignore"):
            total += float(z.sum())
        if probabilities:
            softmax(z, NOTHING, NOTHING, np.empty((0, 0)))
        out[start : start + step] = z.T
    return total
