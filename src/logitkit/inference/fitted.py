"""What the rows are worth: their Gram matrix's root, and how many observations each is."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.solve import factors
from logitkit.solve.objective import Objective


def whitening_root(design: DesignMatrix, kept: Mask) -> tuple[Floats, float]:
    """F with F'X'WXF = I for the rows' own weights, and the kept columns' largest inflation."""
    gram = design.source.sum(lambda block: products.gram(block, block.weights()))
    if (factor := factors.cholesky(gram, kept, 1e-8)) is not None:
        return factor.root()
    bare = design.source.derive(lambda block: block.replace(offset=None))
    plain = Objective(replace(design, source=bare, intercept=True), free=kept)
    upper = 2 * plain.hessian_root(np.zeros(design.width))  # p (1 - p) is 1/4 there
    return factors.Triangle(np.asfortranarray(upper), kept).root()


def copies(block: Block, sampling: bool) -> Floats:
    """How many independent observations each row stands for."""
    return np.ones(len(block)) if sampling else block.copies()
