"""Two outcomes: an event or not, or a share of successes in a group of trials."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Mask, least
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.data.design import DesignMatrix
from logitkit.families.family import UNDERFLOW, MatrixFree, to_probabilities


@dataclass(frozen=True)
class Binomial(MatrixFree):
    name = "binomial"
    classes = 2

    def start(self, design: DesignMatrix) -> Floats:
        theta, (others, events) = np.zeros(design.width), design.class_weights
        if events > 0 and others > 0:
            theta[0] = np.log(events / others)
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

    def least_curvature(self, block: Block, curvature: Floats) -> float:
        return least(curvature)

    def pearson(self, block: Block, theta: Floats) -> float:
        # (y - p)² / (p (1 - p)) is (y e^(-z/2) - (1 - y) e^(z/2))², where nothing rounds to 0 or 1.
        y, root_odds = block.outcomes(), products.scores(block, theta)
        np.exp(0.5 * np.maximum(np.minimum(root_odds, 600), -600), out=root_odds)
        residual = y / root_odds - (1 - y) * root_odds
        return float(residual @ (residual if block.weight is None else block.weight * residual))

    def moves(self, block: Block, step: Floats) -> Floats:
        return np.abs(products.scores(block, step, with_offset=False))

    def _moves_with_curvature(self, block: Block, theta: Floats, step: Floats) -> Floats:
        return self.moves(block, step) * (np.abs(products.scores(block, theta)) < UNDERFLOW)

    def residuals(self, block: Block, theta: Floats) -> tuple[Floats, None]:
        return (block.outcomes() - to_probabilities(self.log_odds(block, theta)))[None], None

    def in_the_limit(self, block: Block, perfect: Mask) -> Block:
        return block.replace(weight=np.where(perfect, 0.0, block.weights()))

    def probability_sums(self, block: Block, weight: Floats, z: Floats, theta: Floats) -> Floats:
        p = to_probabilities(z[0])
        return np.append(p @ weight, products.transposed(block, weight * p * (1 - p)))[None]

    def slope_sums(
        self, block: Block, weight: Floats, z: Floats, theta: Floats, change: Floats
    ) -> Floats:
        p = to_probabilities(z[0])
        slopes = weight * p * (1 - p) * change[0]
        return np.append(slopes.sum(), products.transposed(block, slopes * (1 - 2 * p)))[None]


BINOMIAL = Binomial()
