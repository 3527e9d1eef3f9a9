"""What a fit says about each row. Arrays here have a row for each equation or class."""

from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.data.design import Design
from logitkit.kernels import link
from logitkit.solve import factors
from logitkit.solve.likelihood import Likelihood
from logitkit.solve.objective import Objective


def linear_predictors(block: Block, theta: Floats) -> Floats:
    if len(theta) == block.width:
        return products.scores(block, theta)[None]
    bare = block.replace(offset=None)
    return np.array([products.scores(bare, coef) for coef in theta.reshape(-1, block.width)])


def from_predictors(classes: int, z: Floats, offset: Floats | None = None) -> Floats:
    """The probability of the event or, for more than two classes, of each."""
    if classes == 2:
        p = np.empty(z.shape)
        link.sigmoid(np.ascontiguousarray(z[0]), p[0])
        return p
    p = np.zeros((classes, z.shape[1]))
    p[classes - len(z) :] = z
    if offset is not None:
        p += offset.T
    link.softmax(p, NOTHING, NOTHING, np.empty((0, 0)))
    return p


def probabilities(likelihood: Likelihood, block: Block, theta: Floats) -> Floats:
    return from_predictors(likelihood.classes, linear_predictors(block, theta), block.offset)


def residuals(likelihood: Likelihood, block: Block, p: Floats) -> Floats:
    """Observed less expected, for each equation."""
    if likelihood.classes == 2:
        return block.outcomes() - p
    classes = np.arange(likelihood.classes)[:, None]
    return ((block.outcomes() == classes) - p)[-likelihood.equations :]  # type: ignore[no-any-return]


def whitening_root(design: Design, kept: Mask) -> tuple[Floats, float]:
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
    if sampling or block.weight is None:
        return np.ones(len(block))
    return block.weight if block.trials is None else block.weight / block.trials
