"""What is minimised: the summed log loss of a design, plus a penalty."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from logitkit.arrays import Array, Floats, Ints, Mask
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.data.source import MemorySource, Source
from logitkit.families.binomial import BINOMIAL
from logitkit.families.family import Family

#: Each block with its rows' curvature at some theta.
Curved: TypeAlias = Source[tuple[Block, Floats]]


class Point(NamedTuple):
    """The objective at theta. The gradient and Hessian are those of its smooth part."""

    theta: Floats
    value: float
    loss: float
    gradient: Floats
    hessian: Floats | None = None
    #: With a Hessian: the least weight that any row's log odds have in it.
    least_curvature: float = 0.0
    #: With a Hessian, where rounds are costly: Pearson's chi-squared, to save the fit a round.
    pearson: float | None = None
    curved: Curved | None = None
    #: Whether it is from a rough pass, and so can prove nothing.
    rough: bool = False


@dataclass
class Objective:
    """loss + Σ ridge θ² / 2 + Σ lasso |θ|, over the free parameters and within bounds."""

    is_convex: ClassVar[bool] = True

    design: DesignMatrix
    family: Family = BINOMIAL
    ridge: Floats | None = None
    lasso: Floats | None = None
    bounds: tuple[Floats, Floats] | None = None
    #: The parameters that may move. The others keep their starting values. None means all.
    free: Mask | None = None
    #: A plane to add, level + tilt · θ.
    tilt: Floats | None = None
    level: float = 0.0
    #: Where the ridge pulls theta, if not to zero. It is for Newton's method alone.
    prior_mean: Floats | None = None

    def __post_init__(self) -> None:
        self.size = self.family.size(self.design.width)
        if not self.design.intercept:
            self.free = self.free_mask().copy()
            self.by_slot(self.free)[:, 0] = False

    @cached_property
    def is_smooth(self) -> bool:
        return self.bounds is None and (self.lasso is None or not self.lasso.any())

    @property
    def is_penalised(self) -> bool:
        return self.ridge is not None or not self.is_smooth

    @cached_property
    def unpenalised(self) -> Mask:
        """The parameters that have neither a ridge nor a lasso."""
        mask = np.ones(self.size, bool)
        for penalty in (self.ridge, self.lasso):
            mask &= True if penalty is None else penalty == 0
        return mask

    @cached_property
    def prior_variances(self) -> Floats:
        """The reciprocal of the ridge, for the free parameters that have one, and otherwise 0."""
        out = np.zeros(self.size)
        if self.ridge is not None:
            np.divide(1.0, self.ridge, out=out, where=self.free_mask() & (self.ridge > 0))
        return out

    def by_slot(self, values: Array) -> Array:
        """A view of one value a parameter, as equations by slots, less any extra parameters."""
        return self.family.by_slot(values)

    def places(self, slots: Ints) -> Ints:
        """Where in theta these slots are, for each equation, and then the extra parameters."""
        extras = np.arange(self.size - self.family.extras, self.size)
        return np.concatenate([self.family.places(slots, self.design.width), extras])

    def feasible(self, theta: Floats) -> Floats:
        if self.bounds is None:
            return theta
        return np.where(self.free_mask(), np.clip(theta, *self.bounds), theta)

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def free_mask(self) -> Mask:
        return np.ones(self.size, bool) if self.free is None else self.free

    def start(self) -> Floats:
        """The model with intercepts alone."""
        theta = self.family.start(self.design)
        return theta if self.free is None else np.where(self.free, theta, 0.0)

    def evaluate(
        self, theta: Floats, hessian: bool = False, damping: float = 0.0,
        keep_curvature: bool = False,
    ) -> Point:  # fmt: skip
        """One round over the rows. Their curvature can be kept only if they are in memory."""
        family, source = self.family, self.design.source
        if not hessian:
            keep = keep_curvature and source.in_memory

            def plain(block: Block) -> tuple[float, Floats, list[tuple[Block, Floats]] | None]:
                loss, gradient, curvature = family.evaluate(block, theta, keep)
                return loss, gradient, [(block, curvature)] if keep else None

            loss, gradient, kept = source.sum(plain)
            point = self.point(theta, loss, gradient)
            return point if kept is None else point._replace(curved=MemorySource(kept))

        costly = not self.design.source.in_memory

        def on_block(block: Block) -> tuple[float, Floats, Floats, list[float], float | None]:
            loss, gradient, curvature = family.evaluate(block, theta, True)
            matrix = family.hessian(block, curvature, damping, False)
            pearson = family.pearson(block, theta) if costly else None
            return loss, gradient, matrix, [family.least_curvature(block, curvature)], pearson

        loss, gradient, matrix, least, pearson = source.sum(on_block)
        if self.ridge is not None:
            matrix.flat[:: self.size + 1] += self.ridge
        value = self._add_penalty(theta, loss, gradient)
        return Point(theta, value, loss, gradient, matrix, min(least), pearson)

    def point(self, theta: Floats, loss: float, gradient: Floats) -> Point:
        return Point(theta, self._add_penalty(theta, loss, gradient), loss, gradient)

    def _add_penalty(self, theta: Floats, loss: float, gradient: Floats) -> float:
        """Add the penalty to the loss and to its gradient, which is changed in place."""
        value = loss
        if self.ridge is not None:
            away = theta if self.prior_mean is None else theta - self.prior_mean
            pull = self.ridge * away
            value += 0.5 * float(pull.dot(away))
            gradient += pull
        if self.lasso is not None:
            value += float(self.lasso @ np.abs(theta))
        if self.tilt is not None:
            value += self.level + float(self.tilt @ theta)
            gradient += self.tilt
        return value

    def curved(self, at: Floats | Point) -> Curved:
        """The curvature that a point kept, or else one that is computed in each round."""
        if isinstance(at, Point):
            return self.curved(at.theta) if at.curved is None else at.curved
        family = self.family
        return self.design.source.derive(lambda b: (b, family.evaluate(b, at, True)[2]))

    def hessian(self, at: Floats | Point, damping: float = 0.0, rough: bool = False) -> Floats:
        family = self.family
        matrix: Floats = self.curved(at).reduce(
            lambda part: family.hessian(*part, damping, rough), operator.iadd
        )
        if self.ridge is not None:
            matrix.flat[:: self.size + 1] += self.ridge
        return matrix

    def hessian_root(self, theta: Floats, damping: float = 0.0) -> Floats:
        """A triangle R with R'R the free parameters' Hessian, by QR: slow, but twice the digits."""
        family, free, rows = self.family, self.free_mask(), max(4 * self.size, 2048)

        def stack(top: Floats, bottom: Floats) -> Floats:
            return np.asarray(np.linalg.qr(np.vstack([top, bottom]), mode="r"))

        def on_block(part: tuple[Block, Floats]) -> Floats:
            root = np.zeros((free.sum(), free.sum()))
            for matrix in family.hessian_rows(*part, damping, rows):
                root = stack(root, matrix[:, free])
            return root

        root = self.curved(theta).reduce(on_block, stack)
        return root if self.ridge is None else stack(root, np.diag(np.sqrt(self.ridge[free])))

    def pearson(self, theta: Floats) -> float:
        family = self.family
        return self.design.source.sum(lambda block: family.pearson(block, theta))

    def largest_move(self, theta: Floats, step: Floats) -> float:
        """The most that a step changes the log odds of any row that has curvature at theta."""
        family = self.family
        return self.design.source.reduce(lambda b: family.largest_move(b, theta, step), max)


class Terms(NamedTuple):
    """An objective's penalties and bounds, for every parameter."""

    ridge: Floats
    lasso: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, objective: Objective, theta: Floats) -> "Terms":
        """Parameters that are not free are bounded to their values in `theta`."""
        zeros, far = np.zeros(objective.size), np.full(objective.size, np.inf)
        lower, upper = objective.bounds or (-far, far)
        if (free := objective.free) is not None:
            lower, upper = np.where(free, lower, theta), np.where(free, upper, theta)
        ridge, lasso = objective.ridge, objective.lasso
        return cls(
            zeros if ridge is None else ridge, zeros if lasso is None else lasso, lower, upper
        )

    def orthant(self, signs: Floats) -> tuple[Floats, Floats]:
        """The bounds within which the lasso's coefficients keep these signs."""
        kinked = self.lasso > 0
        lower = np.where(kinked & (signs >= 0), np.maximum(self.lower, 0.0), self.lower)
        return lower, np.where(kinked & (signs <= 0), np.minimum(self.upper, 0.0), self.upper)

    def shifted(self, theta: Floats, classes: int) -> Floats:
        """Subtract from all the classes' coefficients of a column what least penalises them.

        The loss does not change, so steps scaled by its curvature are slow to find this. The
        amount is a median (Li and Osher 2009), if the classes are penalised alike.
        """
        by_class = theta.reshape(classes, -1).copy()
        used = np.flatnonzero(by_class.any(axis=0) & (self.lasso[: by_class.shape[1]] > 0))
        ridge, lasso, lower, upper = (values.reshape(classes, -1)[:, used] for values in self)
        alike = (ridge == ridge[0]) & (lasso == lasso[0]) & np.isinf(lower) & np.isinf(upper)
        keep = alike.all(axis=0)
        values, ridge, lasso = by_class[:, used[keep]], ridge[0, keep], lasso[0, keep]
        reach = lasso / np.maximum(ridge, 1e-100 * lasso)
        marks = np.outer(np.arange(-classes, classes + 1, 2) / classes, reach)
        marks += values.mean(axis=0) * (ridge > 0)
        by_class[:, used[keep]] -= np.sort(np.vstack([values, marks]), axis=0)[classes]
        return by_class.ravel()

    def pull(self, gradient: Floats, theta: Floats) -> Floats:
        """How hard the gradient pulls each parameter away from its value, net of the lasso."""
        up = -gradient - np.where(theta < 0, -self.lasso, self.lasso)
        down = gradient + np.where(theta > 0, self.lasso, -self.lasso)
        return np.maximum(up * (theta < self.upper), down * (theta > self.lower)).clip(0)

    def fall(self, point: Point, goal: Floats) -> float:
        """The objective's rate of fall towards a goal, which counts the lasso's change too."""
        lasso = self.lasso @ (np.abs(goal) - np.abs(point.theta))
        return -float(point.gradient @ (goal - point.theta) + lasso)
