"""Several classes in no order, each with an equation of its own."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import ClassVar

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.data.design import DesignMatrix
from logitkit.data.from_arrays import whole_block
from logitkit.families.family import CERTAIN, Link, MatrixFree, to_probabilities
from logitkit.kernels.link import softmax
from logitkit.lazy import special

#: Products of smaller probabilities could be subnormal, and so very slow.
_LEAST_PROBABILITY = 1e-40
#: A class this far behind in log odds belongs to an outlier, which that least probability would
#: give a false curvature. It gets none.
_HOPELESS = 1e6
#: About what a processor's cache holds.
_TILE_VALUES = 200_000


class Multinomial(MatrixFree):
    """Softmax regression. The classes' coefficients are `contrast` times the equations'.

    A block's curvature is its probabilities, and its offset, if any, is rows by classes.
    """

    name = "multinomial"
    lacks: ClassVar[Mapping[str, str]] = {
        "leverage": "a row has a residual for each class",
        "boundary": "it predicts the most probable class; plot.boundary() draws each one's region",
    }

    #: Whether `evaluate` makes its products in float32.
    rough = False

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

    def in_float32(self) -> "Multinomial":
        family = Multinomial(self.contrast)
        family.rough = True
        return family

    def start(self, design: DesignMatrix) -> Floats:
        logs = np.log(np.maximum(design.class_weights, 1e-12 * design.class_weights.max()))
        centring = np.eye(self.classes) - 1 / self.classes
        theta = np.zeros(self.size(design.width))
        theta[:: design.width] = np.linalg.lstsq(centring @ self.contrast, centring @ logs)[0]
        return theta

    def coefficients(self, theta: Floats) -> Floats:
        return theta.reshape(self.equations, -1).T @ self.contrast.T

    def evaluate(self, block: Block, theta: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        y, weight, losses = block.outcomes(), block.weights(), []
        kept = np.empty((self.classes, len(block))) if curved else NOTHING

        def residuals(part: slice, z: Floats) -> Floats:
            if block.offset is not None:
                z += block.offset[part].T
            residual = np.empty_like(z)
            losses.append(softmax(z, y[part], weight[part], residual))
            if curved:
                np.maximum(z, _LEAST_PROBABILITY, out=kept[:, part])
                if z.min(initial=1.0) < _LEAST_PROBABILITY:
                    kept[:, part] *= self._possible(block.take(part), theta)
                    # Raised in the Hessian alone, it would shorten the step that shows separation.
                    raised, own = (kept[:, part] - z) * weight[part], y[part].astype(np.intp)
                    raised[own, np.arange(len(own))] -= raised.sum(axis=0)
                    residual += raised
            return residual

        gradient = products.through(block, self.coefficients(theta), residuals, self.rough)
        return float(sum(losses)), (self.contrast.T @ gradient.T).ravel(), kept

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
        weight = block.weights()

        def changes(part: slice, z: Floats) -> Floats:
            p = curvature[:, part]
            z -= np.einsum("ki,ki->i", p, z)
            z *= weight[part]
            return np.multiply(z, p, out=z)

        product = products.through(block, self.coefficients(vector), changes)
        return (self.contrast.T @ product.T).ravel()

    def class_sums(self, block: Block, curvature: Floats) -> Floats:
        """Classes by slots: the sums of the columns, weighted by each class's own curvature."""
        own, sums = (
            block.weights() * curvature * (1 - curvature),
            np.zeros((self.classes, block.width)),
        )
        for part, tile, rest in products.pieces(block):
            products.add_piece_transposed(tile, rest, own[:, part], sums)
        return sums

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

    def residuals(self, block: Block, theta: Floats) -> tuple[Floats, None]:
        z = self._scores(block, theta).T + (0.0 if block.offset is None else block.offset)
        observed = block.outcomes() == np.arange(self.classes)[:, None]
        return self.contrast.T @ (observed - to_probabilities(z).T), None

    def pairs(self, block: Block) -> Block:
        import scipy.sparse

        own, contrast = block.outcomes().astype(np.intp), self.contrast
        matrix, stacked = products.with_constant(block), []
        for shift in range(1, self.classes):
            against = contrast[own] - contrast[(own + shift) % self.classes]
            stacked.append([scipy.sparse.diags_array(column) @ matrix for column in against.T])
        pairs = scipy.sparse.block_array(stacked, format="csr")
        pairs.eliminate_zeros()
        weight = np.tile(block.weights(), len(stacked))
        return whole_block(pairs, y=np.ones(len(weight)), weight=weight)

    def in_the_limit(self, block: Block, perfect: Mask) -> Block:
        shifts, rows = np.divmod(np.flatnonzero(perfect), len(block) or 1)
        beaten = (block.outcomes()[rows].astype(np.intp) + shifts + 1) % self.classes
        offset = np.zeros((len(block), self.classes))
        offset[rows, beaten] = -CERTAIN
        return block.replace(offset=offset)

    # From here on, the equations are the last classes' own, after a baseline if there is one.

    def link(self, theta: Floats) -> Link:
        return Link("softmax", self.coefficients(theta))

    def predictors(self, block: Block, theta: Floats) -> Floats:
        return np.array([products.scores(block, coef, False) for coef in self.by_slot(theta)])

    def log_odds(self, block: Block, theta: Floats) -> Floats:
        return self._with_baseline(self.predictors(block, theta)).T

    def _with_baseline(self, by_equation: Floats) -> Floats:
        return np.pad(by_equation, ((self.classes - self.equations, 0), (0, 0)))

    def logits_and_errors(self, block: Block, theta: Floats, root: Floats) -> tuple[Floats, Floats]:
        scores = self.log_odds(block, theta).T
        logits, errors = np.empty_like(scores), np.empty_like(scores)
        for part, product in products.times(block, np.hstack(list(self.by_slot(root)))):
            by_equation = product.reshape(len(product), self.equations, -1)
            for k in range(self.classes):
                others = scores[:, part].copy()
                others[k] = -np.inf
                rest = special.logsumexp(others, axis=0)
                slopes = -np.exp(others - rest)
                slopes[k] = 1.0
                logits[k, part] = scores[k, part] - rest
                whitened = np.einsum("iek,ei->ik", by_equation, slopes[-self.equations :])
                errors[k, part] = np.linalg.norm(whitened, axis=1)
        return logits, errors

    def probability_sums(self, block: Block, weight: Floats, z: Floats, theta: Floats) -> Floats:
        """By class l's score, p_k changes by -p_k p_l, and by its own, p_k (1 - p_k)."""
        p = to_probabilities(self._with_baseline(z).T).T
        weighted = weight * p
        return self._sums(block, weighted, 1 - p, -_between_classes(block, weighted, p))

    def slope_sums(
        self, block: Block, weight: Floats, z: Floats, theta: Floats, change: Floats
    ) -> Floats:
        """By l's score, the slope s_k changes by -s_k p_l - p_k s_l; by its own, s_k (1 - 2p_k)."""
        p, change = to_probabilities(self._with_baseline(z).T).T, self._with_baseline(change)
        weighted = weight * p * (change - (p * change).sum(axis=0))
        between = _between_classes(block, weighted, p)
        return self._sums(block, weighted, 1 - 2 * p, -between - between.swapaxes(0, 1))

    def _sums(self, block: Block, values: Floats, own: Floats, between: Floats) -> Floats:
        """Each class's total and gradient. By its own score, a value changes by `own` times it."""
        for k in range(self.classes):
            between[k, k] = products.transposed(block, values[k] * own[k])
        gradients = between[:, -self.equations :].reshape(self.classes, -1)
        return np.column_stack([values.sum(axis=1), gradients])


def _between_classes(block: Block, left: Floats, right: Floats) -> Floats:
    """The sums over rows of left_k right_l x, as classes by classes by slots.

    No array has a value for each row and pair of classes.
    """
    classes, width = len(left), block.width
    if width > classes:
        return np.array([products.transposed_several(block, values * right) for values in left])
    total = np.zeros((classes, classes * width))
    for part, matrix in products.matrices(block, max(_TILE_VALUES // (classes * width), 64)):
        by_class_and_slot = right[:, None, part] * np.ascontiguousarray(matrix.T)
        total += left[:, part] @ by_class_and_slot.reshape(classes * width, -1).T
    return total.reshape(classes, classes, width)
