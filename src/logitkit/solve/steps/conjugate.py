"""Newton's method without the matrix: conjugate gradients on products with the Hessian.

This is the step for correlated designs too wide for a Hessian. Each product is one fused pass.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from logitkit.arrays import Floats
from logitkit.families.family import MatrixFree
from logitkit.solve import factors
from logitkit.solve.factors import Inverse
from logitkit.solve.loop import Proposal, Step
from logitkit.solve.objective import Objective, Point

#: The share of its gain by which a solve may fall short: the scale and the limit of the usual
#: rule, and the share once the stopping test has failed.
_FORCING_SCALE, _LEAST_FORCING, _DOUBTED_FORCING = 0.3, 0.003, 1e-4
_MOST_PRODUCTS = 2000


class ConjugateGradient(Step):
    def propose(self, point: Point, target: float) -> Proposal:
        objective = self.objective
        precondition, self.stiff = factors.centred_diagonal(objective, objective.curved(point))
        forcing = self._decrements.forcing(point.value, _FORCING_SCALE, _LEAST_FORCING)
        forcing = forcing if self.margin == 1 else _DOUBTED_FORCING

        def enough(decrement: float, gain: float, residual: float, first: float) -> bool:
            return residual <= forcing * first and gain <= 5 * forcing * decrement

        direction, decrement = conjugate_gradients(
            partial(hessian_times, objective, point), precondition, -point.gradient, enough
        )
        self._decrements.append(decrement)
        return Proposal(direction, decrement, forcing * decrement)


def hessian_times(objective: Objective, point: Point, vector: Floats) -> Floats:
    family, ridge = objective.family, objective.ridge
    assert isinstance(family, MatrixFree)
    product = objective.curved(point).sum(lambda part: family.hessian_times(*part, vector))
    return product if ridge is None else product + ridge * vector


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
    for _ in range(min(4 * len(residual) + 20, _MOST_PRODUCTS)):
        product = times(search)
        curvature = float(search @ product)
        if not (curvature > 0 and size > 0):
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
