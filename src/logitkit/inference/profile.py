"""Profile likelihood: how far the objective rises when some coefficients are held elsewhere."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block, join
from logitkit.data.design import SAMPLED_VALUES
from logitkit.data.threads import borrowed_cores, run_each
from logitkit.errors import ConvergenceError
from logitkit.families.family import MatrixFree
from logitkit.feedback import progress
from logitkit.inference.level_profile import LevelProfiles
from logitkit.inference.secant_profile import Ends, follow
from logitkit.lazy import linalg, special
from logitkit.solve import costs, firth
from logitkit.solve.factors import holding
from logitkit.solve.loop import Accuracy, NotFiniteError, Solution, minimise
from logitkit.solve.maximum import Optimum
from logitkit.solve.objective import Objective, Point
from logitkit.solve.optimise import MAX_ITER, optimise
from logitkit.solve.separation import Separated

# The objective is flat at a minimum, so these leave errors near their squares in its value.
_CLOSE, _CLOSE_BY_SCORING, _ROUGH = Accuracy(2e-4), Accuracy(5e-3), Accuracy(3e-3)
#: A first guess that is this much too high is not worth refining.
_FAR_TOO_HIGH = 25.0
#: Functions that share each product with the Hessian's root.
_AT_ONCE = 32
#: Fewer functions would not repay sorting the rows by level.
_FEWEST_BY_LEVEL = 8
#: More shrunk terms than this are profiled only when asked for.
MOST_SHRUNK_TERMS = 1000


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
    separated_rows: Block | None = None

    @classmethod
    @borrowed_cores()
    def around(cls, optimum: Optimum, separated: Separated | None = None) -> Self:
        """Knowing how the rows are `separated` makes a shrunk fit's profiles quicker."""
        objective, theta = optimum.objective, optimum.theta
        rows = None
        if separated is not None and not isinstance(objective, firth.Firth):
            rows = _few_separated_rows(objective, separated)
        return cls(optimum, objective, theta, objective.evaluate(theta).value, separated_rows=rows)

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
        held = linalg.solve_triangular(upper, functions.T, "T").T
        if start is None:
            gaps = linalg.solve_triangular(upper, target - self.theta @ functions, "T")
            start = self.theta + self.optimum.root @ (axes @ gaps)
            if target == 0 and not self._is_near_quadratic(self.objective):
                is_better = self.objective.evaluate(start).value < self._at_zero
                start = start if is_better else np.zeros_like(start)
            if self._approximation is not None:
                with suppress(ConvergenceError):
                    start = self._lowest(self._approximation, start, held).theta
        return max(2 * (self._lowest(self.objective, start, held).value - self.value), 0.0)

    def limit(self, function: Floats, z: float) -> float:
        """The function's value where the signed root of twice the rise is z."""
        whitened = function @ self.optimum.root
        se = math.copysign(float(np.linalg.norm(whitened)), z)
        place = abs(z), self.optimum.root @ whitened / se
        if self._approximation is not None:
            with suppress(ConvergenceError):
                near = self._search(self._approximation, function, abs(z), *place)
                place = near if near[0] < 3 * abs(z) else place
        distance = self._search(self.objective, function, abs(z), *place)[0]
        return float(function @ self.theta) + se * distance

    def heights(self, points: Floats, _numbers: Ints) -> tuple[Floats, Floats]:
        """The rises and gradients at whitened points: a round over the rows for each."""
        thetas = self.theta + points @ self.optimum.root.T
        rises, gradients = np.empty(len(points)), np.empty_like(thetas)

        def evaluate(k: int) -> None:
            point = self.objective.evaluate(thetas[k])
            rises[k], gradients[k] = point.value - self.value, point.gradient

        _for_each(self.objective, evaluate, range(len(points)))
        return rises, gradients @ self.optimum.root

    def near_heights(self, points: Floats, _numbers: Ints) -> tuple[Floats, Floats]:
        """The same from the separated rows alone, with a quadratic in place of all the others.

        A shrunk term's profile hardly moves the others, so one exact round then confirms it.
        """
        rows, family = self.separated_rows, self.objective.family
        assert rows is not None and isinstance(family, MatrixFree)
        loss, gradient, curvature = family.evaluate(rows, self.theta, True)
        changes = points @ self.optimum.root.T
        rises, excess = 0.5 * np.square(points).sum(axis=1), np.empty_like(changes)
        for k, change in enumerate(changes):
            moved_loss, moved_gradient, _ = family.evaluate(rows, self.theta + change, False)
            expected = family.hessian_times(rows, curvature, change)
            rises[k] += moved_loss - loss - change @ (gradient + expected / 2)
            excess[k] = moved_gradient - gradient - expected
        return rises, points + excess @ self.optimum.root

    @cached_property
    def _at_zero(self) -> float:
        return self.objective.evaluate(0 * self.theta).value

    @cached_property
    def _approximation(self) -> Objective | None:
        """A cheaper objective with which to get close first."""
        objective = self.objective
        if not isinstance(objective, firth.Firth) or not objective.design.source.in_memory:
            return None
        worth_it = (
            objective.penalty_curvature < 0.5 and objective.design.n_rows * objective.size > 50_000
        )
        return objective.linearised(self.theta) if worth_it else None

    def _search(
        self, objective: Objective, function: Floats, z: float, distance: float, direction: Floats
    ) -> tuple[float, Floats]:
        """Newton's method on the signed root, which is nearly straight, kept within a bracket.

        `distance` is in standard errors, and `direction` is the change in theta for each of them.
        """
        inside, outside, last, anchor = 0.0, math.inf, 0.0, self.theta
        near_quadratic = self._is_near_quadratic(objective)
        enough = 2e-2 if near_quadratic or objective is self._approximation else 3e-4
        if isinstance(objective, firth.Firth) and objective.penalty_curvature < firth.STRAIGHT:
            enough = 2e-3  # the slope may be that of the penalty's tangent, which is less exact
        highest = self.value + z * z + _FAR_TOO_HIGH
        for _ in range(200):
            start = anchor + (distance - last) * direction
            if not (near_quadratic or objective.evaluate(start).value < highest):
                distance = last + (distance - last) / 3  # the path bends: follow it more closely
                continue
            point = self._lowest(objective, start, function[:, None])
            if abs(distance - last) > (1e-2 if near_quadratic else 1e-7) * distance:
                direction = (point.theta - anchor) / (distance - last)
            last, anchor = distance, point.theta
            root = math.sqrt(max(2 * (point.value - self.value), 0))
            slope = float(point.gradient @ direction)
            inside, outside = (distance, outside) if root < z else (inside, distance)
            step = (z - root) * root / slope if slope > 0 and root > 0 else math.inf
            if abs(z - root) < enough and abs(step) < enough * distance / z:
                # The parabola through the minimum says how the root bends within this last step.
                bend = (1 - root * root / (slope * distance)) / distance
                return distance + step * (1 - bend * step), direction
            if outside - inside < 1e-9 * distance:
                return distance, direction
            if inside < distance + step < min(outside, 2.5 * distance):
                distance += step
            else:
                distance = min((inside + outside) / 2, 2.5 * distance)
            if distance > 1e12:
                return math.inf, direction
        raise _lost()

    def _is_near_quadratic(self, objective: Objective) -> bool:
        """Whether it is known to be so near a quadratic that a first guess needs no check."""
        whole = self.objective if objective is self._approximation else objective
        return isinstance(whole, firth.Firth) and whole.has_even_leverage

    def _lowest(self, objective: Objective, start: Floats, held: Floats) -> Point:
        """The minimum with the functions held. The gradient is from one short step before it."""
        try:
            if isinstance(objective, firth.Firth):
                solution = self._by_scoring(objective, start, held)
            else:
                reuse = self.quadratic and not costs.is_small(objective)
                accuracy = _ROUGH if objective is self._approximation else _CLOSE
                inverse = self.optimum.factor if reuse else None
                limit = 20 if objective is self._approximation else MAX_ITER
                solution = optimise(objective, accuracy, start, limit, held=held, inverse=inverse)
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
        # Asking for the approximation would build it, which the one test of a fit does not need.
        tangent = vars(self).get("_approximation")
        if tangent and objective.penalty_curvature < firth.STRAIGHT:
            quick = firth.Scoring(objective.but(tilt=tangent.tilt), _CLOSE_BY_SCORING, held)
            if (solution := minimise(quick, start, 1)).status == "converged":
                return solution
        return firth.descend(objective, start, _CLOSE_BY_SCORING, MAX_ITER, held)


def _few_separated_rows(objective: Objective, separated: Separated) -> Block | None:
    """None unless they are few enough to be worth treating apart from the others."""
    design, family, direction = objective.design, objective.family, separated.direction
    most = min(design.n_rows / 10, SAMPLED_VALUES / (design.values_per_row + 8))
    if (
        separated.n_perfect > most
        or costs.is_small(objective)
        or not isinstance(family, MatrixFree)
    ):
        return None

    def moved(block: Block) -> Block:
        return block.take(np.flatnonzero(family.moves(block, direction) > 0.5))

    return join(design.source.map(moved))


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
    by_secants = not isinstance(surface.objective, firth.Firth)  # whose Hessian is not the root's
    by_level = None
    if by_secants and count >= _FEWEST_BY_LEVEL:
        by_level = LevelProfiles.of(surface.objective, surface.theta, surface.optimum.root)

    def finish(j: int) -> None:
        function = np.ascontiguousarray(functions[:, j])
        try:
            for side, signed_z in enumerate((-z, z)):
                if np.isnan(found[side, j]):
                    found[side, j] = surface.limit(function, signed_z)
            if nulls is not None and np.isnan(found[2, j]):
                found[2, j] = surface.chi2(function[:, None], nulls[j])
        except ConvergenceError:
            found[:, j] = np.nan

    with progress("Profiling", count) as advance:
        for first in range(0, count, _AT_ONCE):
            batch = slice(first, first + _AT_ONCE)
            if by_secants:
                tested = None if nulls is None else nulls[batch]
                found[:, batch] = _by_secants(surface, by_level, functions[:, batch], z, tested)
            _for_each(surface.objective, finish, range(count)[batch])
            advance(len(range(count)[batch]))
    found[2] = special.chdtrc(1, found[2])
    return found


def _for_each(objective: Objective, task: Callable[[int], None], items: range) -> None:
    if objective.design.source.in_memory and not costs.is_small(objective) and len(items) > 1:
        run_each(lambda k: task(items[k]), len(items))
    else:
        for item in items:
            task(item)


def _by_secants(
    surface: Surface, by_level: LevelProfiles | None, functions: Floats, z: float,
    nulls: Floats | None,
) -> Floats:  # fmt: skip
    """Rows of lower limits, upper limits and chi-squared, with NaN for what did not settle."""
    whitened, values = functions.T @ surface.optimum.root, surface.theta @ functions
    errors, count = np.linalg.norm(whitened, axis=1), len(whitened)
    distances, goals = [np.full(count, -z), np.full(count, z)], [z, z]
    if nulls is not None:
        distances.append((nulls - values) / errors)
        goals.append(np.nan)
    distance, goal = np.concatenate(distances)[:, None], np.repeat(goals, count)
    units = np.tile(whitened / errors[:, None], (len(goals), 1))
    axes, starts = np.copysign(1.0, distance) * units, distance * units
    ends, local = Ends.at(starts), np.zeros(len(goal), bool)
    if by_level is not None:
        levels = np.tile(by_level.levels_of(functions), len(goals))
        if (local := levels > 0).any():
            near = by_level.follow(levels[local], axes[local], starts[local], goal[local])
            ends.update(local, near)
    if surface.separated_rows is not None:
        near = follow(surface.near_heights, axes[~local], starts[~local], goal[~local])
        ends.points[~local] = near.points
    left = ~ends.settled
    ends.update(left, follow(surface.heights, axes[left], ends.points[left], goal[left]))
    reached = (ends.points * units).sum(axis=1).reshape(-1, count)
    found = np.full((3, count), np.nan)
    found[:2] = np.where(ends.settled.reshape(-1, count)[:2], values + errors * reached[:2], np.nan)
    if nulls is not None:
        found[2] = np.maximum(ends.chi2[2 * count :], 0.0)
    return found
