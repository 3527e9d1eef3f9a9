"""Scores or probabilities of a plain matrix in one threaded pass, straight into the result.

`coef` has a row for each class, or one row for two classes, with the intercept first.
"""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.data.from_arrays import split, whole_block
from logitkit.kernels.link import softmax

#: Values of X that stay in cache while one class after another is scored.
_VALUES_IN_CACHE = 1 << 17


def linear_scores(X: Any, coef: Floats, probabilities: bool) -> tuple[Floats, float]:
    """The result, and the sum of the scores, which is finite only if X is."""
    block = whole_block(X)
    if len(coef) > 1:
        out: Floats = np.empty((len(block), len(coef)))
    else:
        out = np.empty((len(block), 2) if probabilities else len(block))
    if X.size < _VALUES_IN_CACHE:
        return out, _write(block, coef, probabilities, out)
    return out, split(block).sum(
        lambda part: _write(part, coef, probabilities, out[part.start : part.start + len(part)])
    )


def _write(block: Block, coef: Floats, probabilities: bool, out: Floats) -> float:
    if len(coef) == 1:  # the size of `out` says whether probabilities are wanted
        return products.write_scores(block, coef[0], out.ravel())
    # A matrix product would not give equal rows equal bits.
    total, step = 0.0, max(_VALUES_IN_CACHE // (block.dense.shape[1] + len(coef)), 64)
    for start in range(0, len(block), step):
        part = block if len(block) <= step else block.take(slice(start, start + step))
        z = np.empty((len(coef), len(part)))
        total += sum(products.write_scores(part, row, z[k]) for k, row in enumerate(coef))
        if probabilities:
            softmax(z, NOTHING, NOTHING, np.empty((0, 0)))
        out[start : start + step] = z.T
    return total
