"""Likelihoods, as the few operations on a block that the solver needs.

Parameters are one flat vector, theta: a set of coefficients by slot for each *equation*, then any
*extras* that belong to no column. A binary model has one equation. A block's *curvature* is what
its Hessian needs from each row.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.data.design import Design
from logitkit.kernels.link import softmax
from logitkit.solve.constants import SAFE_MOVE

#: Products of smaller probabilities could be subnormal, and so very slow.
_LEAST_PROBABILITY = 1e-40
#: A class this far behind in log odds belongs to an outlier, which that least probability would
#: give a false curvature. It gets none.
_HOPELESS = 1e6
#: Beyond these log odds a row's curvature is exactly zero.
_UNDERFLOW = 708.0


class Likelihood(ABC):
    """The abstract methods are all that exact Newton needs. The rest only make a fit quicker."""

    classes: int
    equations: int
    extras = 0
    #: Whether the loss is a sum over rows, so that a sample of them can stand for all.
    can_be_sampled = False

    def size(self, width: int) -> int:
        return self.equations * width + self.extras

    @abstractmethod
    def start(self, design: Design) -> Floats:
        """The theta that fits when every slope is zero."""

    @abstractmethod
    def evaluate(self, block: Block, theta: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        """The loss, which may be infinite, its gradient and, if `curved`, the rows' curvature."""

    @abstractmethod
    def hessian(self, block: Block, curvature: Floats, damping: float, rough: bool) -> Floats:
        """`damping` is added to every row's p (1 - p), which shortens steps where that is tiny.

        A `rough` one may be computed in float32.
        """

    @abstractmethod
    def moves(self, block: Block, step: Floats) -> Floats:
        """The most that a step changes any log odds in each row."""

    def largest_move(self, block: Block, theta: Floats, step: Floats) -> float:
        """An m such that the step from theta leaves every row exp(-m) of its Hessian or more."""
        moves = self.moves(block, step)
        if block.weight is not None:
            moves[block.weight == 0] = 0.0
        # Only outliers are worth a second look, and they are few.
        far = np.flatnonzero(moves > SAFE_MOVE)
        if 0 < len(far) <= len(block) / 8 + 100:
            moves[far] = self._moves_with_curvature(block.take(far), theta, step)
        return float(moves.max(initial=0))

    def _moves_with_curvature(self, block: Block, theta: Floats, step: Floats) -> Floats:
        """`moves`, less those of log odds so far out at theta that they have no curvature."""
        return self.moves(block, step)

    def coefficients(self, theta: Floats) -> Floats:
        """Coefficients by slot, or by slot and class."""
        return theta[: len(theta) - self.extras]

    def least_curvature(self, block: Block, curvature: Floats) -> float:
        """A lower bound on the weight in the Hessian of any row's largest change in log odds."""
        return 0.0

    def pearson(self, block: Block, theta: Floats) -> float:
        """Pearson's chi-squared."""
        return np.nan

    def hessian_rows(
        self, block: Block, curvature: Floats, damping: float, rows: int
    ) -> Iterator[Floats]:
        """A matrix A with A'A the Hessian, about `rows` rows at a time.

        Made from the rows themselves, it has twice the digits of this one.
        """
        hessian = self.hessian(block, curvature, damping, False)
        scale = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0))
        values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
        yield np.sqrt(np.where(values > 1e-15, values, 0.0))[:, None] * vectors.T * scale


class MatrixFree(Likelihood):
    """A likelihood without extras whose Hessian can be used without forming it."""

    can_be_sampled = True

    @abstractmethod
    def hessian_times(self, block: Block, curvature: Floats, vector: Floats) -> Floats: ...

    @abstractmethod
    def factored(self, block: Block, curvature: Floats) -> tuple[Floats, Floats]:
        """Row weights h and a matrix C with the Hessian near (C / sum h) ⊗ X' diag(h) X."""


class Binary(MatrixFree):
    classes, equations = 2, 1

    def start(self, design: Design) -> Floats:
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
        return float(curvature.min(initial=np.inf))

    def pearson(self, block: Block, theta: Floats) -> float:
        # (y - p)² / (p (1 - p)) is (y e^(-z/2) - (1 - y) e^(z/2))², where nothing rounds to 0 or 1.
        y, root_odds = block.outcomes(), products.scores(block, theta)
        np.exp(0.5 * np.maximum(np.minimum(root_odds, 600), -600), out=root_odds)
        residual = y / root_odds - (1 - y) * root_odds
        return float(residual @ (residual if block.weight is None else block.weight * residual))

    def moves(self, block: Block, step: Floats) -> Floats:
        return np.abs(products.scores(block, step, with_offset=False))

    def _moves_with_curvature(self, block: Block, theta: Floats, step: Floats) -> Floats:
        return self.moves(block, step) * (np.abs(products.scores(block, theta)) < _UNDERFLOW)


BINARY = Binary()


class Multinomial(MatrixFree):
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

    def start(self, design: Design) -> Floats:
        logs = np.log(np.maximum(design.class_weights, 1e-12 * design.class_weights.max()))
        centring = np.eye(self.classes) - 1 / self.classes
        theta = np.zeros(self.size(design.width))
        theta[:: design.width] = np.linalg.lstsq(centring @ self.contrast, centring @ logs)[0]
        return theta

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
                    kept[:, part] *= self._possible(block.take(part), theta)
                    # Raised in the Hessian alone, it would shorten the step that shows separation.
                    raised, own = (kept[:, part] - z) * weight[part], y[part].astype(np.intp)
                    raised[own, np.arange(len(own))] -= raised.sum(axis=0)
                    residual += raised
            products.add_piece_transposed(tile, rest, residual, gradient)
        return loss, (self.contrast.T @ gradient).ravel(), kept

    def _scores(self, block: Block, theta: Floats) -> Floats:
        """Classes by rows, without the offset."""
        out = np.empty((self.classes, len(block)))
        for part, z in products.times(block, self.coefficients(theta)):
            out[:, part] = z.T
        return out

    def _possible(self, block: Block, theta: Floats) -> Mask:
        z = self._scores(block, theta) + (0.0 if block.offset is None else block.offset.T)
        possible: Mask = z.max(axis=0) - z < _HOPELESS
        return possible

    def hessian(self, block: Block, curvature: Floats, damping: float, rough: bool) -> Floats:
        if block.width == 1 and not damping:
            return self.factored(block, curvature)[1]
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

    def least_curvature(self, block: Block, curvature: Floats) -> float:
        return float((block.weights() * curvature.min(axis=0)).min(initial=np.inf)) / 2

    def pearson(self, block: Block, theta: Floats) -> float:
        p = self.evaluate(block, theta, True)[2]
        own = p[block.outcomes().astype(np.intp), np.arange(len(block))]
        return float(block.weights() @ ((1 - own) / np.maximum(own, _LEAST_PROBABILITY)))

    def moves(self, block: Block, step: Floats) -> Floats:
        return np.asarray(np.ptp(self._scores(block, step), axis=0))

    def _moves_with_curvature(self, block: Block, theta: Floats, step: Floats) -> Floats:
        moves, possible = self._scores(block, step), self._possible(block, theta)
        highest = moves.max(axis=0, where=possible, initial=-np.inf)
        return np.asarray(highest - moves.min(axis=0, where=possible, initial=np.inf))
