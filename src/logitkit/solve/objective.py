"""What is minimised: the summed log loss of a design, plus a penalty."""

import operator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data.block import Block
from logitkit.data.design import Design
from logitkit.data.source import Source
from logitkit.solve.likelihood import BINARY, Likelihood


class Point(NamedTuple):
    """The objective at theta. The gradient and Hessian are those of its smooth part."""

    theta: Floats
    value: float
    loss: float
    gradient: Floats
    hessian: Floats | None = None
    #: With a Hessian: the least weight that any row's log odds have in it.
    faintest: float = 0.0
    #: With a Hessian, where rounds are costly: Pearson's chi-squared, to save the fit a round.
    pearson: float | None = None


@dataclass
class Objective:
    """loss + Σ ridge θ² / 2 + Σ lasso |θ|, over the free parameters and within bounds."""

    design: Design
    likelihood: Likelihood = BINARY
    ridge: Floats | None = None
    lasso: Floats | None = None
    bounds: tuple[Floats, Floats] | None = None
    #: The parameters that may move. The others keep their starting values. None means all.
    free: Mask | None = None

    def __post_init__(self) -> None:
        self.size = self.design.width * self.likelihood.equations
        if not self.design.intercept:
            slopes = np.arange(self.size) % self.design.width != 0
            self.free = slopes if self.free is None else self.free & slopes

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def free_mask(self) -> Mask:
        return np.ones(self.size, bool) if self.free is None else self.free

    def start(self) -> Floats:
        """The model with intercepts alone."""
        theta = np.zeros(self.size)
        if self.design.intercept:
            theta[:: self.design.width] = self.likelihood.start(self.design.class_weights)
        return theta if self.free is None else np.where(self.free, theta, 0.0)

    def evaluate(self, theta: Floats, hessian: bool = False, damping: float = 0.0) -> Point:
        """One round over the rows."""
        likelihood = self.likelihood

        if not hessian:
            loss, gradient = self.design.source.sum(
                lambda b: likelihood.evaluate(b, theta, False)[:2]
            )
            return self.point(theta, loss, gradient)

        costly = not self.design.source.in_memory

        def on_block(block: Block) -> tuple[float, Floats, Floats, list[float], float | None]:
            loss, gradient, curvature = likelihood.evaluate(block, theta, True)
            matrix = likelihood.hessian(block, curvature, damping, False)
            pearson = likelihood.pearson(block, theta) if costly else None
            return loss, gradient, matrix, [likelihood.faintest(block, curvature)], pearson

        loss, gradient, matrix, faintest, pearson = self.design.source.sum(on_block)
        return self.point(theta, loss, gradient, matrix, min(faintest), pearson)

    def point(
        self,
        theta: Floats,
        loss: float,
        gradient: Floats,
        hessian: Floats | None = None,
        faintest: float = 0.0,
        pearson: float | None = None,
    ) -> Point:
        """Add the penalty to the loss and its derivatives, which are changed in place."""
        value = loss
        if self.ridge is not None:
            pull = self.ridge * theta
            value += 0.5 * float(pull @ theta)
            gradient += pull
            if hessian is not None:
                hessian.flat[:: self.size + 1] += self.ridge
        if self.lasso is not None:
            value += float(self.lasso @ np.abs(theta))
        return Point(theta, value, loss, gradient, hessian, faintest, pearson)

    def curved(self, theta: Floats) -> Source[tuple[Block, Floats]]:
        """Each block with its rows' curvature at theta, computed in each round."""
        likelihood = self.likelihood
        return self.design.source.derive(lambda b: (b, likelihood.evaluate(b, theta, True)[2]))

    def hessian(self, theta: Floats, damping: float = 0.0, rough: bool = False) -> Floats:
        likelihood = self.likelihood
        matrix: Floats = self.curved(theta).reduce(
            lambda part: likelihood.hessian(*part, damping, rough), operator.iadd
        )
        if self.ridge is not None:
            matrix.flat[:: self.size + 1] += self.ridge
        return matrix

    def hessian_root(self, theta: Floats, damping: float = 0.0) -> Floats:
        """A triangle R with R'R the free parameters' Hessian, by QR: slow, but twice the digits."""
        likelihood, free, rows = self.likelihood, self.free_mask(), max(4 * self.size, 2048)

        def stack(top: Floats, bottom: Floats) -> Floats:
            return np.asarray(np.linalg.qr(np.vstack([top, bottom]), mode="r"))

        def on_block(part: tuple[Block, Floats]) -> Floats:
            root = np.zeros((free.sum(), free.sum()))
            for matrix in likelihood.hessian_rows(*part, damping, rows):
                root = stack(root, matrix[:, free])
            return root

        root = self.curved(theta).reduce(on_block, stack)
        return root if self.ridge is None else stack(root, np.diag(np.sqrt(self.ridge[free])))

    def largest_move(self, point: Point, step: Floats, negligible: float) -> float:
        """The most that a Newton step changes any row's log odds, or a negligible bound on it."""
        # The decrement is the sum of weight × change² over the rows, so it often settles this.
        if abs(point.gradient @ step) < negligible**2 * point.faintest:
            return negligible
        likelihood = self.likelihood

        def on_block(block: Block) -> float:
            return float(likelihood.moves(block, step)[block.weights() > 0].max(initial=0))

        return self.design.source.reduce(on_block, max)
