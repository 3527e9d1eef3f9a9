"""Profile likelihood: how far the objective rises when some coefficients are held elsewhere."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from logitkit.arrays import Floats
from logitkit.data.threads import run_each
from logitkit.errors import ConvergenceError
from logitkit.feedback import progress
from logitkit.solve import costs, firth
from logitkit.solve.loop import Accuracy, NotFiniteError, minimise
from logitkit.solve.maximum import Optimum
from logitkit.solve.newton import Newton
from logitkit.solve.objective import Objective, Point
from logitkit.solve.optimise import MAX_ITER, optimise

# The objective is flat at a minimum, so these leave errors near their squares in its value.
_CLOSE, _CLOSE_BY_SCORING, _ROUGH = Accuracy(2e-4), Accuracy(5e-3), Accuracy(3e-3)


@dataclass(frozen=True)
class Profile:
    """Limits and likelihood-ratio p-values in the order of `model.coef`; NaN where not profiled."""

    level: float
    lower: Floats
    upper: Floats
    p: Floats


@dataclass
class Surface:
    """An objective around its minimum. A *function* is a vector whose product with theta counts."""

    optimum: Optimum
    objective: Objective
    theta: Floats
    value: float
    #: Whether the optimum's Hessian is that at theta.
    quadratic: bool = True

    @classmethod
    def around(cls, optimum: Optimum) -> Self:
        objective, theta = optimum.objective, optimum.theta
        return cls(optimum, objective, theta, objective.evaluate(theta).value)

    @classmethod
    def near_the_limit(cls, objective: Objective, shrunk: Optimum, value: float) -> Self:
        """Separated rows have no minimum: go near it, and take scales from the shrunk fit."""
        theta = optimise(objective, Accuracy(0.1), shrunk.theta).theta
        return cls(shrunk, objective, theta, value, quadratic=False)

    def chi2(self, functions: Floats, target: float = 0.0, start: Floats | None = None) -> float:
        """Twice the rise when the functions, one a column, are held at the target, as in `start`."""
        if start is None:
            whitened = functions.T @ self.optimum.root
            errors = np.linalg.norm(whitened, axis=1)
            gaps = (target - self.theta @ functions) / errors
            move = np.linalg.lstsq(whitened / errors[:, None], gaps, 1e-15)[0]
            start = self.theta + self.optimum.root @ move
            if self._stand_in is not None:
                start = self._lowest(self._stand_in, start, functions).theta
        return max(2 * (self._lowest(self.objective, start, functions).value - self.value), 0.0)

    def limit(self, function: Floats, z: float) -> float:
        """The function's value where the signed root of twice the rise is z."""
        whitened = function @ self.optimum.root
        se = math.copysign(float(np.linalg.norm(whitened)), z)
        place = abs(z), self.optimum.root @ whitened / se
        if self._stand_in is not None:
            place = self._search(self._stand_in, function, abs(z), *place)
        distance = self._search(self.objective, function, abs(z), *place)[0]
        return float(function @ self.theta) + se * distance

    @cached_property
    def _stand_in(self) -> Objective | None:
        """A cheaper objective with which to get close first."""
        if isinstance(self.objective, firth.Firth) and self.objective.even:
            return self.objective.linearised(self.theta)
        return None

    def _search(
        self, objective: Objective, function: Floats, z: float, distance: float, way: Floats
    ) -> tuple[float, Floats]:
        """Newton's method on the signed root, which is nearly straight, kept within a bracket.

        `distance` is in standard errors, and `way` is the change in theta for each of them.
        """
        inside, outside = 0.0, math.inf
        enough = 2e-2 if objective is self._stand_in else 2e-3 if self._stand_in else 3e-4
        for _ in range(100):
            point = self._lowest(objective, self.theta + distance * way, function[:, None])
            way = (point.theta - self.theta) / distance
            root, slope = math.sqrt(max(2 * (point.value - self.value), 0)), point.gradient @ way
            inside, outside = (distance, outside) if root < z else (inside, distance)
            step = (z - root) * root / slope if slope > 0 < root else math.inf
            if abs(z - root) < enough and abs(step) < enough * max(1.0, distance / z):
                return distance + step, way
            if outside - inside < 1e-9 * distance:
                return distance, way
            if inside < distance + step < min(outside, 2.5 * distance):
                distance += step
            else:
                distance = min((inside + outside) / 2, 2.5 * distance)
            if distance > 1e12:
                return math.inf, way
        raise _lost()

    def _lowest(self, objective: Objective, start: Floats, held: Floats) -> Point:
        """The minimum with the functions held. The gradient is from one short step before it."""
        try:
            if isinstance(objective, firth.Firth):
                solution = firth.descend(objective, start, _CLOSE_BY_SCORING, MAX_ITER, held)
            else:
                reuse = self.quadratic and not costs.is_small(objective)
                accuracy = _ROUGH if objective is self._stand_in else _CLOSE
                inverse = self.optimum.factor if reuse else None
                step = Newton(objective, accuracy, inverse=inverse, held=held)
                solution = minimise(step, start, MAX_ITER)
        except (NotFiniteError, np.linalg.LinAlgError):
            raise _lost() from None
        point = solution.point
        if solution.status != "converged":
            raise _lost()
        value = point.value + 0.5 * float(point.gradient @ (solution.theta - point.theta))
        return point._replace(theta=solution.theta, value=value)


def _lost() -> ConvergenceError:
    return ConvergenceError(
        "The profile likelihood could not be followed in double precision. Use ci='wald' or "
        "test='wald', or drop some of the terms that are almost dependent."
    )


def profile(
    surface: Surface, functions: Floats, level: float, nulls: Floats | None = None
) -> Floats:
    """Rows of lower limits, upper limits and, given the values to test, p-values."""
    z, count = float(special.ndtri(0.5 + level / 2)), functions.shape[1]
    found = np.full((3, count), np.nan)
    surface._stand_in  # noqa: B018  (made once, before the threads want it)

    with progress("Profiling", count) as advance:

        def task(j: int) -> None:
            function = np.ascontiguousarray(functions[:, j])
            found[:2, j] = surface.limit(function, -z), surface.limit(function, z)
            if nulls is not None:
                found[2, j] = special.chdtrc(1, surface.chi2(function[:, None], nulls[j]))
            advance(1)

        objective = surface.objective
        shared = objective.design.source.in_memory and not costs.is_small(objective)
        if shared and count > 1:
            run_each(task, count)
        else:
            for j in range(count):
                task(j)
    return found
