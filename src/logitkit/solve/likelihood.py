"""The two likelihoods, as the few operations on a block that the solver needs.

Parameters are one flat vector, theta: a set of coefficients by slot for each *equation*. A
binary model has one equation. A block's *curvature* is what its Hessian needs from each row.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import Protocol

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.kernels.link import softmax

#: Products of smaller probabilities could be subnormal, and so very slow.
_LEAST_PROBABILITY = 1e-40


class Likelihood(Protocol):
    classes: int
    equations: int

    def start(self, class_weights: Floats) -> Floats:
        """The intercepts that fit when there is nothing else."""

    def coefficients(self, theta: Floats) -> Floats:
        """Coefficients by slot, or by slot and class."""

    def evaluate(self, block: Block, theta: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        """The loss, its gradient and, if `curved`, the rows' curvature."""

    def hessian(self, block: Block, curvature: Floats, damping: float, rough: bool) -> Floats:
        """`damping` is added to every row's p (1 - p), which shortens steps where that is tiny."""

    def hessian_times(self, block: Block, curvature: Floats, vector: Floats) -> Floats: ...

    def hessian_rows(
        self, block: Block, curvature: Floats, damping: float, rows: int
    ) -> Iterator[Floats]:
        """A matrix A with A'A the Hessian, about `rows` rows at a time."""

    def factored(self, block: Block, curvature: Floats) -> tuple[Floats, Floats]:
        """Row weights h and a matrix C with the Hessian near (C / sum h) ⊗ X' diag(h) X."""

    def faintest(self, block: Block, curvature: Floats) -> float:
        """A lower bound on the weight in the Hessian of any row's largest change in log odds."""

    def pearson(self, block: Block, theta: Floats) -> float:
        """Pearson's chi-squared."""

    def moves(self, block: Block, step: Floats) -> Floats:
        """The most that a step changes any log odds in each row."""


class Binary:
    classes, equations = 2, 1

    def start(self, class_weights: Floats) -> Floats:
        other, events = class_weights
        return np.log([events / other if events > 0 < other else 1.0])

    def coefficients(self, theta: Floats) -> Floats:
        return theta

    def evaluate(self, block: Block, theta: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        curvature = np.empty(len(block)) if curved else NOTHING
        return *products.loss_and_gradient(block, theta, curvature), curvature

    def hessian(self, block: Block, curvature: Floats, damping: float, rough: bool) -> Floats:
        weight = curvature + damping * block.weights() if damping else curvature
        return products.gram(block, weight, rough)

    def hessian_times(self, block: Block, curvature: Floats, vector: Floats) -> Floats:
        return products.gram_times(block, curvature, vector)

    def hessian_rows(
        self, block: Block, curvature: Floats, damping: float, rows: int
    ) -> Iterator[Floats]:
        root = np.sqrt(curvature + damping * block.weights())
        for part, matrix in products.matrices(block, rows):
            yield matrix * root[part, None]

    def factored(self, block: Block, curvature: Floats) -> tuple[Floats, Floats]:
        return curvature, np.full((1, 1), curvature.sum())

    def faintest(self, block: Block, curvature: Floats) -> float:
        return float(curvature.min(initial=np.inf))

    def pearson(self, block: Block, theta: Floats) -> float:
        # (y - p)² / (p (1 - p)) is (y e^(-z/2) - (1 - y) e^(z/2))², where nothing rounds to 0 or 1.
        y, root_odds = block.outcomes(), products.scores(block, theta)
        np.exp(0.5 * np.maximum(np.minimum(root_odds, 600), -600), out=root_odds)
        residual = y / root_odds - (1 - y) * root_odds
        return float(residual @ (residual if block.weight is None else block.weight * residual))

    def moves(self, block: Block, step: Floats) -> Floats:
        return np.abs(products.scores(block, step, with_offset=False))


BINARY = Binary()


class Multinomial:
    """Softmax regression. The classes' coefficients are `contrast` times the equations'.

    A block's curvature is its probabilities, and its offset, if any, is rows by classes.
    """

    def __init__(self, contrast: Floats) -> None:
        self.contrast = contrast
        self.classes, self.equations = contrast.shape

    @classmethod
    def with_baseline(cls, classes: int) -> "Multinomial":
        """The first class's coefficients are zero."""
        return cls(np.eye(classes)[:, 1:])

    @classmethod
    def summing_to_zero(cls, classes: int) -> "Multinomial":
        """Orthonormal contrasts: a ridge on them is a ridge on all classes, with no flat way."""
        from scipy.linalg import helmert

        return cls(helmert(classes).T)

    def start(self, class_weights: Floats) -> Floats:
        logs = np.log(np.maximum(class_weights, 1e-12 * class_weights.max()))
        centring = np.eye(self.classes) - 1 / self.classes
        return np.asarray(np.linalg.lstsq(centring @ self.contrast, centring @ logs)[0])

    def coefficients(self, theta: Floats) -> Floats:
        return theta.reshape(self.equations, -1).T @ self.contrast.T

    def evaluate(self, block: Block, theta: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        coef, y, weight = self.coefficients(theta), block.outcomes(), block.weights()
        kept = np.empty((self.classes, len(block))) if curved else NOTHING
        loss, gradient = 0.0, np.zeros((self.classes, block.width))
        for part, tile, rest in products.pieces(block):
            z = products.piece_times(tile, rest, coef)
            z = np.ascontiguousarray(z.T if block.offset is None else (z + block.offset[part]).T)
            residual = np.empty_like(z)
            loss += softmax(z, y[part], weight[part], residual)
            if curved:
                np.maximum(z, _LEAST_PROBABILITY, out=kept[:, part])
                if z.min(initial=1.0) < _LEAST_PROBABILITY:
                    # Raised in the Hessian alone, it would shorten the step that shows separation.
                    raised, own = (kept[:, part] - z) * weight[part], y[part].astype(np.intp)
                    raised[own, np.arange(len(own))] -= raised.sum(axis=0)
                    residual += raised
            products.add_piece_transposed(tile, rest, residual, gradient)
        return loss, (self.contrast.T @ gradient).ravel(), kept

    def hessian(self, block: Block, curvature: Floats, damping: float, rough: bool) -> Floats:
        # diag(p) - pp' is the sum over pairs of p_k p_l (e_k - e_l)(e_k - e_l)': no cancellation.
        width, weight = block.width, block.weights()
        by_class = np.zeros((self.classes, self.classes, width, width))
        for a, b in combinations(range(self.classes), 2):
            gram = products.gram(block, weight * (curvature[a] * curvature[b] + damping), rough)
            by_class[a, b] = by_class[b, a] = -gram
            by_class[a, a] += gram
            by_class[b, b] += gram
        half = np.tensordot(self.contrast, by_class, (0, 1))
        whole = np.tensordot(self.contrast, half, (0, 1)).transpose(0, 2, 1, 3)
        return whole.reshape(self.equations * width, -1)

    def hessian_times(self, block: Block, curvature: Floats, vector: Floats) -> Floats:
        coef, weight = self.coefficients(vector), block.weights()
        out = np.zeros((self.classes, block.width))
        for part, tile, rest in products.pieces(block):
            p, z = curvature[:, part], products.piece_times(tile, rest, coef).T
            change = weight[part] * p * (z - (p * z).sum(axis=0))
            products.add_piece_transposed(tile, rest, change, out)
        return (self.contrast.T @ out).ravel()

    def hessian_rows(
        self, block: Block, curvature: Floats, damping: float, rows: int
    ) -> Iterator[Floats]:
        weight = block.weights()
        for part, matrix in products.matrices(block, rows):
            p = (curvature[:, part] + damping) / (1 + self.classes * damping)
            for k in range(self.classes):
                away = p.T @ (self.contrast[k] - self.contrast)
                away *= np.sqrt(weight[part] * p[k])[:, None]
                yield (away[:, :, None] * matrix[:, None, :]).reshape(len(matrix), -1)

    def factored(self, block: Block, curvature: Floats) -> tuple[Floats, Floats]:
        weighted = curvature * block.weights()
        pairs = weighted @ curvature.T
        np.fill_diagonal(pairs, 0.0)
        between = self.contrast.T @ (np.diag(pairs.sum(axis=0)) - pairs) @ self.contrast
        return (weighted * (1 - curvature)).sum(axis=0), between

    def faintest(self, block: Block, curvature: Floats) -> float:
        return float((block.weights() * curvature.min(axis=0)).min(initial=np.inf)) / 2

    def pearson(self, block: Block, theta: Floats) -> float:
        p = self.evaluate(block, theta, True)[2]
        own = p[block.outcomes().astype(np.intp), np.arange(len(block))]
        return float(block.weights() @ ((1 - own) / own))

    def moves(self, block: Block, step: Floats) -> Floats:
        out = np.empty(len(block))
        for part, z in products.times(block, self.coefficients(step)):
            out[part] = np.ptp(z, axis=1)
        return out
