"""Newton's method without the matrix: conjugate gradients on products with the Hessian.

This is the step for correlated designs too wide for a Hessian. Each product is one fused pass.
"""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.block import Block
from logitkit.data.source import MemorySource, Source
from logitkit.solve import factors
from logitkit.solve.factors import Inverse
from logitkit.solve.loop import Accuracy, Decrements, Proposal, Step
from logitkit.solve.objective import Objective, Point


class ConjugateGradient(Step):
    def __init__(self, objective: Objective, accuracy: Accuracy) -> None:
        self.objective, self.accuracy = objective, accuracy
        self._decrements = Decrements()
        self._curved: Source[tuple[Block, Floats]]

    def visit(self, theta: Floats) -> Point:
        likelihood, source = self.objective.likelihood, self.objective.design.source
        if not source.in_memory:
            self._curved = self.objective.curved(theta)
            return self.objective.evaluate(theta)

        def on_block(block: Block) -> tuple[float, Floats, list[tuple[Block, Floats]]]:
            loss, gradient, curvature = likelihood.evaluate(block, theta, True)
            return loss, gradient, [(block, curvature)]

        loss, gradient, curved = source.sum(on_block)
        self._curved = MemorySource(curved)
        return self.objective.point(theta, loss, gradient)

    def propose(self, point: Point) -> Proposal:
        target = self.accuracy.decrement(self.objective, point.value)
        direction, decrement = self.solve(
            point, factors.centred_diagonal(self.objective, self._curved), target
        )
        self._decrements.append(decrement)
        arrived = decrement <= 0.1 * target or self._decrements.left(1) <= target
        return Proposal(direction, decrement, "converged" if arrived else None)

    def hessian_times(self, vector: Floats) -> Floats:
        """At the point last visited."""
        likelihood, ridge = self.objective.likelihood, self.objective.ridge
        product = self._curved.sum(lambda curved: likelihood.hessian_times(*curved, vector))
        return product if ridge is None else product + ridge * vector

    def solve(self, point: Point, precondition: Inverse, target: float) -> tuple[Floats, float]:
        forcing = self._decrements.forcing(point.value, scale=0.3, least=0.003)

        def enough(decrement: float, gain: float, residual: float, first: float) -> bool:
            if decrement < 50 * target:
                # This may be the last step, and a small residual can hide a flat direction.
                return residual <= 3e-3 * target and gain <= 0.1 * target
            return residual <= forcing * first and gain <= 5 * forcing * decrement

        return conjugate_gradients(self.hessian_times, precondition, -point.gradient, enough)


def conjugate_gradients(
    times: Callable[[Floats], Floats],
    precondition: Inverse,
    residual: Floats,
    enough: Callable[[float, float, float, float], bool],
) -> tuple[Floats, float]:
    """Solve H x = residual until `enough(x'Hx, its last gain, residual's size, its first size)`."""
    solution, search = np.zeros_like(residual), precondition(residual)
    first = size = float(residual @ search)
    energy = 0.0
    for _ in range(min(4 * len(residual) + 20, 2000)):
        product = times(search)
        curvature = float(search @ product)
        if not curvature > 0 < size:
            break
        length = size / curvature
        solution += length * search
        residual = residual - length * product
        energy += length * size
        preconditioned = precondition(residual)
        previous, size = size, float(residual @ preconditioned)
        if enough(energy, length * previous, size, first):
            break
        search = preconditioned + size / previous * search
    return solution, energy
