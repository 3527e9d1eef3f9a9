"""Ordered classes with proportional odds (McCullagh 1980): logit P(Y <= k) = cutpoint k - x'b.

The constant's coefficient is minus the first cutpoint, so that the columns are centred as in any
other model. The extras are the later cutpoints' distances from the first.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.data.from_arrays import whole_block
from logitkit.families.family import CERTAIN, UNDERFLOW, Family, Link
from logitkit.kernels.ordinal import ordinal_terms
from logitkit.lazy import special

#: Values of rows by classes that are held at once.
_TILE_VALUES = 400_000


@dataclass(frozen=True)
class Ordinal(Family):
    """In the limit of a separated fit, a block's offset is rows by their lower and upper cuts."""

    classes: int
    name = "ordinal"
    has_intercept = False
    can_be_sampled = True
    lacks: ClassVar[Mapping[str, str]] = {
        "leverage": "a row has a residual at each of its two cutpoints",
        "boundary": "it predicts the most probable class; plot.boundary() draws each one's region",
    }

    def __post_init__(self) -> None:
        object.__setattr__(self, "extras", self.classes - 2)

    def reported(self, values: Floats, centre: Floats) -> Floats:
        """The constant's place and the extras' hold the cutpoints."""
        values = super().reported(values, centre)
        values[0] *= -1
        values[len(values) - self.extras :] += values[0]
        return values

    def _cuts(self, theta: Floats) -> Floats:
        """Class k lies between cuts k and k + 1."""
        return np.concatenate([[-CERTAIN, 0.0], theta[len(theta) - self.extras :], [CERTAIN]])

    def start(self, design: DesignMatrix) -> Floats:
        weights = np.maximum(design.class_weights, 1e-12 * design.total_weight)
        cutpoints = np.log(np.cumsum(weights)[:-1] / np.cumsum(weights[::-1])[-2::-1])
        theta = np.concatenate([np.zeros(design.width), cutpoints[1:] - cutpoints[0]])
        theta[0] = -cutpoints[0]
        return theta

    def _at_both_cuts(self, block: Block, theta: Floats) -> tuple[Floats, Floats]:
        if block.offset is None or block.offset.ndim == 1:
            z = products.scores(block, self.coefficients(theta))
            return z, z
        z = products.scores(block, self.coefficients(theta), with_offset=False)
        return z + block.offset[:, 0], z + block.offset[:, 1]

    def _terms(self, block: Block, theta: Floats, weight: Floats) -> tuple[float, Floats, Floats]:
        cuts, rows = self._cuts(theta), np.empty((6, len(block)))
        by_cut, gaps = np.zeros(len(cuts)), np.diff(cuts)
        with np.errstate(all="ignore"):
            slopes = -1 / np.expm1(gaps)
            losses = np.where(gaps > 0, -np.log(-np.expm1(-gaps)), np.inf)
            own = np.array([losses, slopes, slopes * (slopes - 1)])
        y, predictors = np.ascontiguousarray(block.outcomes()), self._at_both_cuts(block, theta)
        return ordinal_terms(*predictors, y, weight, cuts, own, rows, by_cut), rows, by_cut

    def evaluate(self, block: Block, theta: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        loss, rows, by_cut = self._terms(block, theta, block.weights())
        gradient = np.concatenate([products.transposed(block, rows[0] + rows[1]), by_cut[2:-1]])
        return loss, gradient, rows[2:]

    def hessian(self, block: Block, curvature: Floats, damping: float, rough: bool) -> Floats:
        """The cutpoints' part is tridiagonal, so the rows' work does not grow with the classes."""
        lower, upper, _, gap = curvature
        if damping:
            lower, upper = curvature[:2] + damping * block.weights() * self._has_cuts(block)
        y, width, count = block.outcomes().astype(np.intp), block.width, self.classes + 1
        across = products.sums_by_group(block, lower, y, count)
        across += products.sums_by_group(block, upper, y + 1, count)
        between = np.bincount(y, gap, self.classes)
        among = np.diag(across[:, 0] + np.append(between, 0) + np.append(0, between))
        among -= np.diag(between, 1) + np.diag(between, -1)
        hessian = np.empty((self.size(width),) * 2)
        hessian[:width, :width] = products.gram(block, lower + upper, rough)
        hessian[width:, :width], hessian[:width, width:] = -across[2:-1], -across[2:-1].T
        hessian[width:, width:] = among[2:-1, 2:-1]
        return hessian

    def _has_cuts(self, block: Block) -> Mask:
        """Whether each row's lower cut counts, and whether its upper one does."""
        y = block.outcomes()
        counting = np.array([y > 0, y < self.classes - 1])
        if block.offset is not None and block.offset.ndim == 2:
            counting &= np.abs(block.offset.T) < CERTAIN / 2
        return counting

    def _moves_at_cuts(self, block: Block, step: Floats) -> Floats:
        y, cuts = block.outcomes().astype(np.intp), self._cuts(step)
        z = products.scores(block, self.coefficients(step), with_offset=False)
        return np.where(self._has_cuts(block), np.abs([z - cuts[y], z - cuts[y + 1]]), 0.0)

    def moves(self, block: Block, step: Floats) -> Floats:
        return np.asarray(self._moves_at_cuts(block, step).max(axis=0))

    def _moves_with_curvature(self, block: Block, theta: Floats, step: Floats) -> Floats:
        y, cuts = block.outcomes().astype(np.intp), self._cuts(theta)
        near = np.abs(np.subtract(self._at_both_cuts(block, theta), [cuts[y], cuts[y + 1]]))
        return np.asarray((self._moves_at_cuts(block, step) * (near < UNDERFLOW)).max(axis=0))

    def largest_move(self, block: Block, theta: Floats, step: Floats) -> float:
        """A gap's curvature, too, changes: by coth(gap / 2) times the gap's own change."""
        between = self._has_cuts(block).all(axis=0) & (block.weights() > 0)
        used = np.bincount(block.outcomes().astype(np.intp), between, self.classes) > 0
        gaps, changes = np.diff(self._cuts(theta))[used], np.diff(self._cuts(step))[used]
        of_gaps = float(np.abs(changes / np.tanh(gaps / 2)).max(initial=0))
        return max(super().largest_move(block, theta, step), of_gaps)

    def residuals(self, block: Block, theta: Floats) -> tuple[Floats, Any]:
        below, above, _, _, gap, _ = self._terms(block, theta, np.sign(block.weights()))[1]
        y = block.outcomes().astype(np.intp)
        by_extra = self._at_extras(y, below + gap) + self._at_extras(y + 1, above - gap)
        return -(below + above)[None], by_extra

    def _at_extras(self, cuts: Ints, values: Floats) -> Any:
        """A sparse array of rows by extras, with each row's value at its cut if that is one."""
        from scipy.sparse import csr_array

        shape = len(cuts), self.classes + 1
        return csr_array((values, cuts, np.arange(len(cuts) + 1)), shape)[:, 2:-1]

    def pairs(self, block: Block) -> Block:
        """Each row against the classes below it, and then each against those above."""
        import scipy.sparse

        y, ones = block.outcomes().astype(np.intp), np.ones(len(block))
        matrix = products.with_constant(block)
        sides = [[matrix, self._at_extras(y, -ones)], [-matrix, self._at_extras(y + 1, ones)]]
        weight = (block.weights() * self._has_cuts(block)).ravel()
        pairs = scipy.sparse.block_array(sides, format="csr")
        return whole_block(pairs, y=np.ones(len(weight)), weight=weight)

    def in_the_limit(self, block: Block, perfect: Mask) -> Block:
        offset = np.zeros(len(block)) if block.offset is None else block.offset
        both = np.where(perfect.reshape(2, -1).T, [CERTAIN, -CERTAIN], offset[:, None])
        return block.replace(offset=both)

    def link(self, theta: Floats) -> Link:
        return Link("cumulative", self.coefficients(theta), self._cuts(theta)[1:-1])

    def log_odds(self, block: Block, theta: Floats) -> Floats:
        z = super().log_odds(block, theta)
        return z if self.classes == 2 else self._log_probabilities(z, theta).T

    def _log_probabilities(self, z: Floats, theta: Floats) -> Floats:
        cuts = self._cuts(theta)[:, None]
        logs: Floats = special.log_expit(z - cuts[:-1]) + special.log_expit(cuts[1:] - z)
        return logs + np.log(-np.expm1(-np.diff(cuts, axis=0)))

    def _outputs(self, by_class: Floats) -> Floats:
        return by_class[1:] if self.classes == 2 else by_class

    def logits_and_errors(self, block: Block, theta: Floats, root: Floats) -> tuple[Floats, Floats]:
        cuts, (z,) = self._cuts(theta)[:, None], self.predictors(block, theta)
        of_cuts = np.pad(root[block.width :], ((2, 1), (0, 0)))
        logits, errors = np.empty((2, self.classes, len(block)))
        for part, whitened in products.times(block, root[: block.width]):
            above, below = special.log_expit([z[part] - cuts, cuts - z[part]])
            own, rest = self._log_probabilities(z[part], theta), np.logaddexp(below[:-1], above[1:])
            # The logit is a difference of the two cuts' logits, with these weights.
            densities = above + below
            lower, upper = np.exp([densities[:-1] - own - rest, densities[1:] - own - rest])
            shared = np.einsum("ij,ij->i", whitened, whitened) - 2 * of_cuts @ whitened.T
            variances = shared + np.square(of_cuts).sum(axis=1)[:, None]
            between = (of_cuts[:-1] * of_cuts[1:]).sum(axis=1)[:, None]
            covariances = (shared[:-1] + shared[1:]) / 2 + between
            variance = lower**2 * variances[:-1] + upper**2 * variances[1:]
            logits[:, part] = own - rest
            errors[:, part] = np.sqrt((variance - 2 * lower * upper * covariances).clip(min=0))
        return self._outputs(logits), self._outputs(errors)

    def probability_sums(self, block: Block, weight: Floats, z: Floats, theta: Floats) -> Floats:
        sums = np.zeros((self.classes + 1, 1 + block.width))
        for part, above, density in self._by_cut(z[0], theta):
            sums += _sums(block.take(part), above * weight[part], density * weight[part])
        return self._by_class(sums)

    def slope_sums(
        self, block: Block, weight: Floats, z: Floats, theta: Floats, change: Floats
    ) -> Floats:
        sums, weight = np.zeros((self.classes + 1, 1 + block.width)), weight * change[0]
        for part, above, density in self._by_cut(z[0], theta):
            slopes = density * weight[part]
            sums += _sums(block.take(part), slopes, slopes * (1 - 2 * above))
        return self._by_class(sums)

    def _by_cut(self, z: Floats, theta: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        """For a few rows at a time, the probability of being above each cut, and its slope."""
        cuts, rows = self._cuts(theta)[:, None], max(_TILE_VALUES // self.classes, 64)
        for start in range(0, len(z), rows):
            above = special.expit(z[start : start + rows] - cuts)
            yield slice(start, start + rows), above, above * (1 - above)

    def _by_class(self, by_cut: Floats) -> Floats:
        """A class is what lies above one cut and not the next. A cut acts as minus the constant."""
        by_cut = np.hstack([by_cut, np.diag(-by_cut[:, 1])[:, 2:-1]])
        return self._outputs(-np.diff(by_cut, axis=0))


def _sums(block: Block, values: Floats, slopes: Floats) -> Floats:
    return np.column_stack([values.sum(axis=1), products.transposed_several(block, slopes)])
