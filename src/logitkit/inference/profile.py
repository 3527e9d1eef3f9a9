"""Profile likelihood: how far the objective rises when some coefficients are held elsewhere."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from logitkit.arrays import Floats
from logitkit.data.threads import borrowed_cores, run_each
from logitkit.errors import ConvergenceError
from logitkit.feedback import progress
from logitkit.solve import costs, firth
from logitkit.solve.factors import holding
from logitkit.solve.loop import Accuracy, NotFiniteError, Solution, minimise
from logitkit.solve.maximum import Optimum
from logitkit.solve.newton import Newton
from logitkit.solve.objective import Objective, Point
from logitkit.solve.optimise import MAX_ITER, optimise

# The objective is flat at a minimum, so these leave errors near their squares in its value.
_CLOSE, _CLOSE_BY_SCORING, _ROUGH = Accuracy(2e-4), Accuracy(5e-3), Accuracy(3e-3)
#: A first guess that is this much too high is not worth refining.
_WILD = 25.0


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
    @borrowed_cores()
    def around(cls, optimum: Optimum) -> Self:
        objective, theta = optimum.objective, optimum.theta
        return cls(optimum, objective, theta, objective.evaluate(theta).value)

    @classmethod
    def near_the_limit(cls, objective: Objective, shrunk: Optimum, value: float) -> Self:
        """Separated rows have no minimum: go near it, and take scales from the shrunk fit."""
        assert shrunk.objective.ridge is not None
        # Too faint to change any limit, but enough to keep the Hessian from underflowing.
        objective = objective.but(ridge=1e-11 * shrunk.objective.ridge)
        theta = optimise(objective, Accuracy(0.1), shrunk.theta).theta
        return cls(shrunk, objective, theta, value, quadratic=False)

    @borrowed_cores()
    def chi2(self, functions: Floats, target: float = 0.0, start: Floats | None = None) -> float:
        """Twice the rise when the functions, one a column, are held at the target as in `start`."""
        # Uncorrelated functions hold the same things, and can be solved for without loss.
        axes, upper = np.linalg.qr(self.optimum.root.T @ functions)
        held = solve_triangular(upper, functions.T, "T").T
        if start is None:
            gaps = solve_triangular(upper, target - self.theta @ functions, "T")
            start = self.theta + self.optimum.root @ (axes @ gaps)
            if target == 0 and not self._is_tame(self.objective):
                start = start if self.objective.evaluate(start).value < self._at_zero else 0 * start
            if self._stand_in is not None:
                with suppress(ConvergenceError):
                    start = self._lowest(self._stand_in, start, held).theta
        return max(2 * (self._lowest(self.objective, start, held).value - self.value), 0.0)

    def limit(self, function: Floats, z: float) -> float:
        """The function's value where the signed root of twice the rise is z."""
        whitened = function @ self.optimum.root
        se = math.copysign(float(np.linalg.norm(whitened)), z)
        place = abs(z), self.optimum.root @ whitened / se
        if self._stand_in is not None:
            with suppress(ConvergenceError):
                near = self._search(self._stand_in, function, abs(z), *place)
                place = near if near[0] < 3 * abs(z) else place
        distance = self._search(self.objective, function, abs(z), *place)[0]
        return float(function @ self.theta) + se * distance

    @cached_property
    def _at_zero(self) -> float:
        return self.objective.evaluate(0 * self.theta).value

    @cached_property
    def _stand_in(self) -> firth.Tilted | None:
        """A cheaper objective with which to get close first."""
        objective = self.objective
        if not isinstance(objective, firth.Firth) or not objective.design.source.in_memory:
            return None
        worth_it = objective.bend < 0.5 and objective.design.n_rows * objective.size > 50_000
        return objective.linearised(self.theta) if worth_it else None

    def _search(
        self, objective: Objective, function: Floats, z: float, distance: float, way: Floats
    ) -> tuple[float, Floats]:
        """Newton's method on the signed root, which is nearly straight, kept within a bracket.

        `distance` is in standard errors, and `way` is the change in theta for each of them.
        """
        inside, outside, last, anchor = 0.0, math.inf, 0.0, self.theta
        tame = self._is_tame(objective)
        enough = 2e-2 if objective is self._stand_in else 2e-3 if tame else 3e-4
        for _ in range(200):
            start = anchor + (distance - last) * way
            if not tame and not objective.evaluate(start).value < self.value + z * z + _WILD:
                distance = last + (distance - last) / 3  # the path bends: follow it more closely
                continue
            point = self._lowest(objective, start, function[:, None])
            if abs(distance - last) > (1e-2 if tame else 1e-7) * distance:
                way = (point.theta - anchor) / (distance - last)
            last, anchor = distance, point.theta
            root = math.sqrt(max(2 * (point.value - self.value), 0))
            slope = float(point.gradient @ way)
            inside, outside = (distance, outside) if root < z else (inside, distance)
            step = (z - root) * root / slope if slope > 0 < root else math.inf
            if abs(z - root) < enough and abs(step) < enough * distance / z:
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

    def _is_tame(self, objective: Objective) -> bool:
        """Whether it is known to be so near a quadratic that a first guess needs no check."""
        whole = self.objective if objective is self._stand_in else objective
        return isinstance(whole, firth.Firth) and whole.even

    def _lowest(self, objective: Objective, start: Floats, held: Floats) -> Point:
        """The minimum with the functions held. The gradient is from one short step before it."""
        try:
            if isinstance(objective, firth.Firth):
                solution = self._by_scoring(objective, start, held)
            else:
                reuse = self.quadratic and not costs.is_small(objective)
                accuracy = _ROUGH if objective is self._stand_in else _CLOSE
                inverse = self.optimum.factor if reuse else None
                step = Newton(objective, accuracy, inverse=inverse, held=held)
                solution = minimise(step, start, 20 if objective is self._stand_in else MAX_ITER)
        except (NotFiniteError, np.linalg.LinAlgError):
            raise _lost() from None
        point = solution.point
        if solution.status != "converged":  # rounding error can stall it with nothing left to gain
            left = point.gradient @ holding(self.optimum.factor, held)(point.gradient)
            if not left < 1e-6:
                raise _lost()
        value = point.value + 0.5 * float(point.gradient @ (solution.theta - point.theta))
        return point._replace(theta=solution.theta, value=value)

    def _by_scoring(self, objective: firth.Firth, start: Floats, held: Floats) -> Solution:
        # Asking for the stand-in would build it, which the one test of a fit does not need.
        if objective.bend < firth.STRAIGHT and (tangent := vars(self).get("_stand_in")):
            quick = firth.Scoring(objective.but(tilt=tangent.tilt), _CLOSE_BY_SCORING, held)
            if (solution := minimise(quick, start, 1)).status == "converged":
                return solution
        return firth.descend(objective, start, _CLOSE_BY_SCORING, MAX_ITER, held)


def _lost() -> ConvergenceError:
    return ConvergenceError(
        "The profile likelihood could not be followed in double precision. Use ci='wald' or "
        "test='wald', or drop some of the terms that are almost dependent."
    )


@borrowed_cores()
def profile(
    surface: Surface, functions: Floats, level: float, nulls: Floats | None = None
) -> Floats:
    """Rows of lower limits, upper limits and, given the values to test, p-values. NaN if lost."""
    z, count = float(special.ndtri(0.5 + level / 2)), functions.shape[1]
    found = np.full((3, count), np.nan)

    with progress("Profiling", count) as advance:

        def task(j: int) -> None:
            function = np.ascontiguousarray(functions[:, j])
            with suppress(ConvergenceError):
                chi2 = np.nan if nulls is None else surface.chi2(function[:, None], nulls[j])
                limits = surface.limit(function, -z), surface.limit(function, z)
                found[:, j] = *limits, special.chdtrc(1, chi2)
            advance(1)

        objective = surface.objective
        shared = objective.design.source.in_memory and not costs.is_small(objective)
        if shared and count > 1:
            run_each(task, count)
        else:
            for j in range(count):
                task(j)
    return found
