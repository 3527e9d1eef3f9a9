"""Choosing the step for a penalised objective, and keeping it from one penalty to the next."""

import math

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.design import Design
from logitkit.solve import columnwise, costs, sampling
from logitkit.solve.loop import Accuracy, Solution, minimise
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise
from logitkit.solve.outliers import past_outliers
from logitkit.solve.projected import ProjectedNewton
from logitkit.solve.proximal import ProximalNewton, is_always_exact
from logitkit.solve.quadratic import Terms


def is_smooth(objective: Objective) -> bool:
    return objective.bounds is None and (objective.lasso is None or not objective.lasso.any())


def feasible(objective: Objective, theta: Floats) -> Floats:
    if objective.bounds is None:
        return theta
    terms = Terms.of(objective, theta)
    return np.clip(theta, terms.lower, terms.upper)


def _sample_rows(objective: Objective) -> float | None:
    cost = costs.hessian(objective, rough=True) - costs.factorisation(objective)
    return sampling.sample_size(objective, cost, 8 * objective.size)


def hessian_cost(objective: Objective) -> float:
    """What a first Hessian costs, in passes; infinite if it would not fit."""
    if objective.size > costs.MOST_HESSIAN_SIZE:
        return math.inf
    if objective.size <= 100 or costs.is_small(objective):
        return 0.0
    rows, factorisation = _sample_rows(objective), costs.factorisation(objective)
    share = 1.0 if rows is None else rows / objective.design.n_rows
    # Coordinate descent seldom needs the factorisation.
    return share * (costs.hessian(objective, rough=True) - factorisation) + factorisation / 4


class Method:
    """Solves objectives that differ only in their penalty, about `uses` of them."""

    def __init__(self, objective: Objective, accuracy: Accuracy, max_iter: int, uses: int) -> None:
        self.accuracy, self._max_iter, self._uses = accuracy, max_iter, uses
        self._cost = hessian_cost(objective)
        self._newton: ProximalNewton | None = None
        self._by_columns = columnwise.suits(objective)
        self._columns: columnwise.ColumnNewton | None = None
        # What doing without a Hessian usually takes: dense columns tend to be more correlated.
        passes = 40 if objective.design.sparse_per_row or is_smooth(objective) else 100
        self._matrix_free = self._cost > passes * min(uses, 3)

    def solve(self, objective: Objective, start: Floats, cold: bool = False) -> Solution:
        """A `cold` start is far enough from the optimum for a sample's optimum to be nearer."""

        def afresh(start: Floats) -> Solution:
            self._newton = None
            return self._solve(objective, start, False)

        return past_outliers(afresh, self._solve(objective, start, cold))

    def _solve(self, objective: Objective, start: Floats, cold: bool) -> Solution:
        start = feasible(objective, start)
        if self._matrix_free:
            if is_smooth(objective):
                return optimise(objective, self.accuracy, None if cold else start, self._max_iter)
            if self._by_columns:
                self._columns = self._columns or columnwise.ColumnNewton(objective, self.accuracy)
                self._columns.retarget(objective)
                solution = minimise(self._columns, start, self._max_iter)
                if solution.status in ("converged", "max_iter"):
                    return _tidied(solution, objective)
                self._by_columns, self._columns, start = False, None, solution.theta
            step = ProjectedNewton(objective, self.accuracy, budget=3 * self._cost)
            solution = minimise(step, start, self._max_iter)
            if solution.status in ("converged", "max_iter") or self._cost == math.inf:
                return _tidied(solution, objective)
            self._matrix_free, start, cold = False, solution.theta, False
        if self._newton is None:
            sample = self._sample(objective)
            self._newton = ProximalNewton(objective, self.accuracy, sample)
            if cold and sample is not None:
                start = _start_from(objective, sample, start)
        elif (predicted := self._newton.retarget(objective)) is not None:
            start = predicted
        return _tidied(minimise(self._newton, start, self._max_iter), objective)

    def _sample(self, objective: Objective) -> Design | None:
        if is_always_exact(objective, self.accuracy) and self._uses > 1:
            return None
        # Over many penalties, a Hessian of all the rows saves more passes than it costs.
        if costs.is_small(objective) or costs.hessian(objective, rough=True) < self._uses / 2:
            return None
        rows = _sample_rows(objective)
        return None if rows is None else objective.design.sample(rows)


def _start_from(objective: Objective, sample: Design, start: Floats) -> Floats:
    """The sample's own optimum, if it has rows enough for that to be near the real one."""
    if sample.sparse_per_row or not sampling.gives_a_start(objective.design, sample):
        return start
    sampled = objective.but(design=sample)
    rough = Accuracy(math.inf, 0.1 * objective.size / sample.n_rows)
    solution = minimise(ProximalNewton(sampled, rough, None), start, 15)
    return feasible(objective, solution.theta) if solution.status == "converged" else start


def _tidied(solution: Solution, objective: Objective) -> Solution:
    """Adding a step to theta can miss a bound by a rounding error."""
    if objective.bounds is not None:
        theta, reach = solution.theta, 4e-16 * np.abs(solution.point.theta)
        for bound in objective.bounds:
            near = np.abs(theta - bound) <= reach + 4e-16 * np.abs(theta)
            theta = np.where(near & objective.free_mask(), bound, theta)
        solution.theta = theta
    return solution
