"""The planner: which steps to try on an objective, from the cheapest, and where to start.

A step that gives up, or cannot pass the stopping test, hands its point to the next.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.copies import coarsened
from logitkit.data.design import DesignMatrix
from logitkit.data.source import Source
from logitkit.data.threads import borrowed_cores
from logitkit.families.family import MatrixFree
from logitkit.solve import constants, costs
from logitkit.solve.columns import Recentred
from logitkit.solve.factors import Inverse
from logitkit.solve.loop import EXACT, FULL, Accuracy, Solution, Step, minimise
from logitkit.solve.objective import Objective
from logitkit.solve.rough import RoughPasses, can_be_coarsened
from logitkit.solve.steps import columnwise, rowspace
from logitkit.solve.steps.conjugate import ConjugateGradient
from logitkit.solve.steps.diagonal import DiagonalQuasiNewton, expected_passes
from logitkit.solve.steps.newton import IfSingular, Newton
from logitkit.solve.steps.projected import ProjectedNewton
from logitkit.solve.steps.proximal import ProximalNewton
from logitkit.solve.steps.renewal import rounds_are_costly

MAX_ITER = 500


def optimise(
    objective: Objective,
    accuracy: Accuracy,
    start: Floats | None = None,
    max_iter: int = MAX_ITER,
    *,
    held: Floats | None = None,
    inverse: Inverse | None = None,
    if_singular: IfSingular = "qr",
    stop_if_diverging: bool = False,
) -> Solution:
    """Minimise by the quickest steps.

    The last four arguments are `Newton`'s, and apply to smooth objectives alone.
    """
    small = costs.is_small(objective)
    if small and accuracy.relative_objective < math.inf:
        accuracy = FULL
    plainly_newton = small and objective.is_smooth and not objective.design.sparse_per_row
    if held is not None or inverse is not None or plainly_newton:
        newton = Newton(
            objective, accuracy, inverse=inverse, held=held, if_singular=if_singular,
            stop_if_diverging=stop_if_diverging,
        )  # fmt: skip
        return minimise(newton, objective.start() if start is None else start, max_iter)
    planner = Planner(accuracy, max_iter, 1, if_singular, stop_if_diverging)
    # An exact fit's Hessian is wanted in the columns as they are, and QR gives it the digits.
    if accuracy is EXACT or (moved := Recentred.of(objective)) is None:
        return planner.solve(objective, start)
    start = None if start is None else moved.inward(start)
    return moved.outward(planner.solve(moved.objective, start))


@dataclass
class Planner:
    """Solves about `uses` objectives that differ only in their penalty."""

    accuracy: Accuracy
    max_iter: int
    uses: int
    if_singular: IfSingular = "qr"
    stop_if_diverging: bool = False
    #: The step that solved the last one, if what it has computed can serve again.
    _kept: ProximalNewton | columnwise.ColumnNewton | rowspace.RowSpace | None = None
    _coarse: Source[Block] | None = None

    def solve(
        self, objective: Objective, start: Floats | None, guess: Floats | None = None
    ) -> Solution:
        """`guess` is tried before `start`, and may lie where the loss is infinite."""
        if costs.is_small(objective) or not objective.design.source.in_memory:
            return self._solve(objective, start, guess)
        # Even for one part: NumPy and SciPy each bring a BLAS, whose idle threads would spin
        # against each other's and make every alternating call take milliseconds.
        with borrowed_cores():
            return self._solve(objective, start, guess)

    def _solve(self, objective: Objective, start: Floats | None, guess: Floats | None) -> Solution:
        iterations, cold = 0, start is None
        start = objective.feasible(objective.start() if start is None else start)
        for step, better in self._steps(objective, cold):
            guess = guess if better is None else better
            guess = None if guess is None else objective.feasible(guess)
            solution = minimise(step, start, self.max_iter, guess)
            solution.iterations = iterations = iterations + solution.iterations
            if solution.status in ("converged", "max_iter"):
                break
            start, guess = solution.theta, None
        return _on_bounds(solution, objective)

    def _steps(self, objective: Objective, cold: bool) -> Iterator[tuple[Step, Floats | None]]:
        """Each step, with a better start if it has one. Resumed only when the last has failed."""
        accuracy, kept = self.accuracy, self._kept
        if isinstance(kept, ProximalNewton):
            yield kept, kept.retarget(objective)
            return
        cost = costs.first_hessian(objective)
        for step in self._steps_without_a_hessian(objective, cost):
            yield step, None
            cold = False
        if cost == math.inf and self._can_do_without_a_hessian(objective):
            return
        sample = self._sample(objective)
        first = _fit_sample(objective, sample) if cold and sample is not None else None
        better = None if first is None else first.theta
        if objective.is_smooth and (self.uses == 1 or objective.size > constants.MOST_HESSIAN_SIZE):
            newton = Newton(
                objective, accuracy, sample=sample, if_singular=self.if_singular,
                stop_if_diverging=self.stop_if_diverging,
            )  # fmt: skip
            rows = (sample or objective.design).n_rows
            if rows < constants.FEW_ROWS_A_COLUMN * objective.size:
                newton.rough = self._rough_passes(objective)
            if first is not None:
                newton.inherit(first.step)
            yield newton, better
        else:
            self._kept = ProximalNewton(objective, accuracy, sample)
            yield self._kept, better

    def _can_do_without_a_hessian(self, objective: Objective) -> bool:
        return isinstance(objective.family, MatrixFree) and self.accuracy is not EXACT

    def _steps_without_a_hessian(self, objective: Objective, cost: float) -> Iterator[Step]:
        accuracy = self.accuracy
        provable = objective.is_penalised or not accuracy.proved or cost == math.inf
        if not provable or not self._can_do_without_a_hessian(objective):
            return
        if objective.is_smooth:
            yield from self._smooth_steps(objective, cost)
            return
        sparse = objective.design.sparse_per_row
        passes = constants.SPARSE_LASSO_PASSES if sparse else constants.DENSE_LASSO_PASSES
        # A lasso's Hessian is factorised for each proof, however seldom it is renewed.
        proof = constants.PROOF_WEIGHT * costs.factorisation(objective) if sparse else 0.0
        if cost <= passes * min(self.uses, 3) and proof <= passes:
            return
        if by_columns := columnwise.suits(objective):
            yield self._keeping(objective, partial(columnwise.ColumnNewton, objective, accuracy))
        yield ProjectedNewton(objective, accuracy, budget=3 * cost, settled=by_columns)

    def _smooth_steps(self, objective: Objective, cost: float) -> Iterator[Step]:
        accuracy, wide = self.accuracy, rowspace.suits(objective) and not costs.is_small(objective)
        in_row_space = partial(rowspace.RowSpace, objective, accuracy, self._solve_narrow)
        cheap = wide and costs.row_space(objective) < constants.CHEAP_ROW_SPACE * self.uses
        if cheap:
            yield self._keeping(objective, in_row_space)
        if self.uses > 1 and cost <= constants.SPARSE_LASSO_PASSES * min(self.uses, 3):
            return
        if cost > constants.FREE_HESSIAN:
            passes = expected_passes(objective)
            # The usual figure is no forecast: it stands for any correlation that is strong.
            cheap_passes = passes < constants.USUAL_PASSES and can_be_coarsened(objective)
            price = constants.COARSE_PASS if cheap_passes else 1.0
            if cost > price * (passes - constants.NEWTON_PASSES):
                rough = self._rough_passes(objective)
                yield DiagonalQuasiNewton(objective, accuracy, cost, passes, rough)
        if wide and not cheap:
            yield self._keeping(objective, in_row_space)
        if cost > constants.COSTLY_HESSIAN:
            conjugate = ConjugateGradient(objective, accuracy)
            conjugate.rough = self._rough_passes(objective)
            yield conjugate

    def _rough_passes(self, objective: Objective) -> RoughPasses | None:
        if not self.accuracy.proved or not can_be_coarsened(objective):
            return None
        self._coarse = self._coarse or coarsened(objective.design.source)
        return RoughPasses.on_coarse_columns(objective, self._coarse)

    def _keeping(
        self, objective: Objective, make: Callable[[], columnwise.ColumnNewton | rowspace.RowSpace]
    ) -> Step:
        """A step that is costly to set up, and so serves one objective after another."""
        self._kept = self._kept or make()
        self._kept.retarget(objective)
        return self._kept

    def _solve_narrow(
        self, objective: Objective, accuracy: Accuracy, start: Floats | None
    ) -> Floats:
        return Planner(accuracy, self.max_iter, 1).solve(objective, start).theta

    def _sample(self, objective: Objective) -> DesignMatrix | None:
        if (rows := costs.sample_size(objective)) is None:
            return None
        # Over many penalties, a Hessian of all the rows saves more passes than it costs.
        repaid = (
            rounds_are_costly(objective) or costs.hessian(objective, rough=True) < self.uses / 2
        )
        return None if self.uses > 1 and repaid else objective.design.sample(rows)


def _fit_sample(objective: Objective, sample: DesignMatrix) -> Solution | None:
    """The sample's own optimum, if it has rows enough of each class to be near the real one."""
    design, classes = objective.design, objective.family.classes
    rarest = costs.rarest_weight(design)
    rows_a_class = min(sample.n_rows / classes, rarest / design.total_weight * design.n_rows)
    if rows_a_class < 10 * design.width or (design.sparse_per_row and not objective.is_smooth):
        return None
    ridge = np.zeros(objective.size) if objective.ridge is None else objective.ridge.copy()
    row_weight = classes * rarest / sample.n_rows
    if design.sparse_per_row:
        objective.by_slot(ridge)[:] += _rare_column_ridge(sample, row_weight)
    # Solving the sample much closer than its sampling error would gain nothing.
    noise = objective.size * row_weight / min(1.0, design.total_weight / sample.n_rows)
    planner = Planner(Accuracy(math.sqrt(0.05 * noise), proved=False), 25, 1, "ignore")
    return planner.solve(objective.but(design=sample, ridge=ridge), None)


def _rare_column_ridge(sample: DesignMatrix, row_weight: float) -> Floats:
    """Half a row's pull towards zero, since a sample soon separates on a rare level."""
    sums, squares = sample.source.sum(lambda block: products.moments(block, block.weights()))
    typical = np.divide(squares, sums, out=np.ones_like(sums), where=sums != 0)
    ridge = np.where(squares > 0, np.minimum(typical**2, squares / row_weight), 1)
    ridge[: 1 + len(sample.centre)] = 0.0
    return 0.5 * row_weight * ridge


def _on_bounds(solution: Solution, objective: Objective) -> Solution:
    """Adding a step to theta can miss a bound by a rounding error."""
    for bound in objective.bounds or ():
        theta = solution.theta
        near = np.abs(theta - bound) <= 1e-14 * (np.abs(theta) + np.abs(solution.point.theta))
        solution.theta = objective.feasible(np.where(near & objective.free_mask(), bound, theta))
    return solution
