"""The directions that one cluster alone informs, such as a level that occurs in no other.

Along such a direction the cluster's scores sum to zero, since all the scores do. A sandwich then
sees no variance there, however much there is.

To find them without a Gram product for each cluster, give each cluster a different mark. In
coordinates that make X'X the identity, a direction that moves one cluster's rows alone is an
eigenvector of X' diag(marks) X, and the marks have no variance over the rows that it moves.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.inference.fitted import whitening_root
from logitkit.inference.robust import Units
from logitkit.solve.maximum import Optimum

#: Its multiples' fractional parts are as far apart as any can be.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
#: A variance of the marks, which lie from 0 to 1, that only rounding gives.
_NO_VARIANCE = 1e-12


def one_cluster_directions(optimum: Optimum, units: Units) -> Floats | None:
    """In columns, each one of the model's standard errors long; None if there are none."""
    objective, root = optimum.objective, optimum.root
    design, free = objective.design, objective.free_mask()
    if not free.any():
        return None
    whitening, inflation = whitening_root(design, np.asarray(objective.by_slot(free).any(axis=0)))

    def marked_grams(block: Block) -> Floats:
        marks = units(block) * _GOLDEN_RATIO % 1
        return np.array([products.gram(block, block.weights() * marks**k) for k in (1, 2)])

    first, second = whitening.T @ design.source.sum(marked_grams) @ whitening
    means, axes = np.linalg.eigh(first)
    variances = np.einsum("ij,ij->j", axes, second @ axes) - np.square(means)
    alone = variances < max(_NO_VARIANCE, 100 * np.finfo(float).eps * inflation)
    if not alone.any():
        return None
    directions = objective.family.directions(whitening @ axes[:, alone])
    whitened = np.linalg.qr(optimum.factor.upper @ directions[free])[0]
    return np.asarray(root @ whitened)
