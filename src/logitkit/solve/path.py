"""Following the optimum as the penalty weakens, on the columns that are likely to matter.

Most of a lasso's coefficients are zero, so it is solved on a working set: the columns in use and
those whose gradient is heading for the penalty. The gradient of all the columns then shows
whether any that was left out should have come in, and if so the set grows and the work is redone.
One matrix product checks a whole batch of penalties in this way.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.threads import borrowed_cores
from logitkit.solve import constants, costs
from logitkit.solve.columns import Columns, Recentred
from logitkit.solve.loop import FULL, Accuracy, NotFiniteError, Solution
from logitkit.solve.objective import Objective, Terms
from logitkit.solve.optimise import MAX_ITER, Planner
from logitkit.solve.steps.renewal import rounds_are_costly

_FEW_ROWS = 2000


def at_strength(objective: Objective, strength: float) -> Objective:
    ridge, lasso = objective.ridge, objective.lasso
    return objective.but(
        ridge=None if ridge is None else strength * ridge,
        lasso=None if lasso is None else strength * lasso,
    )


def follow_path(
    objective: Objective,
    strengths: Sequence[float] | Floats,
    accuracy: Accuracy,
    max_iter: int = MAX_ITER,
    start: Floats | None = None,
) -> Iterator[Solution]:
    """The optimum at each of the falling `strengths`, by which the penalties are multiplied.

    A solution's `step` is that of its working set, outside which its gradient is given as zero.
    """
    # Full accuracy takes two exact Hessians for each penalty, which only few rows make free.
    if costs.is_small(objective) and (len(strengths) == 1 or objective.design.n_rows <= _FEW_ROWS):
        accuracy = FULL
    if (moved := Recentred.of(objective)) is not None:
        objective, start = moved.objective, None if start is None else moved.inward(start)
    walk = _Walk(objective, np.asarray(strengths, np.float64), accuracy, max_iter, start)
    while walk.done < len(strengths):
        yield from walk.advance() if moved is None else map(moved.outward, walk.advance())


class _Walk:
    def __init__(
        self, objective: Objective, strengths: Floats, accuracy: Accuracy, max_iter: int,
        start: Floats | None,
    ) -> None:  # fmt: skip
        self._objective, self._strengths = objective, strengths
        self._accuracy, self._max_iter, self._cold = accuracy, max_iter, start is None
        self._start = objective.feasible(objective.start() if start is None else start)
        self.done, self._batch = 0, constants.BATCH
        #: The last two strengths solved, and their thetas.
        self._trail: list[tuple[float, Floats]] = []
        #: Solutions that failed the check, from which to start again, and their iterations.
        self._retries: list[tuple[Floats, int]] = []
        #: The slots that the last failed batch had, and those that it most needed.
        self._needed: Ints = np.zeros(1, np.intp)
        #: The loss's gradient, the strength at which it was seen, and its slope in the strength.
        self._gradient: Floats | None = None
        self._seen_at, self._trend = 0.0, np.zeros(1)
        self._whole: tuple[Columns, Planner] | None = None
        #: By parameter, the root of the most curvature that the column can have.
        self._norms: Floats | None = None
        cheap = len(strengths) < 20 and costs.is_tall(objective)
        if (
            objective.lasso is None
            or objective.is_smooth
            or objective.design.width < 64
            or (cheap and costs.first_hessian(objective) < 12)
            or rounds_are_costly(objective)
        ):
            self._working_set(np.arange(objective.design.width), 0)

    @borrowed_cores()  # between so many small products, BLAS's idle threads would spin
    def advance(self) -> list[Solution]:
        """Solve the next batch, and return as much of it as passes the check."""
        left = self._strengths[self.done :]
        batch = left[: self._batch][left[: self._batch] >= constants.BATCH_FALL * left[0]]
        columns, planner = self._whole or self._working_set(self._screen(batch[-1]), len(batch))
        narrow, solutions = columns.narrow(self._objective), []
        trail = [(strength, theta[columns.places]) for strength, theta in self._trail]
        for index, strength in enumerate(batch[:1] if columns.is_whole else batch):
            objective = at_strength(narrow, strength)
            again = index < len(self._retries)
            start, spent = self._retries[index] if again else (self._start, 0)
            start, guess = start[columns.places], None
            if trail and not again:
                start, guess = trail[-1][1], _extrapolated(trail, strength, narrow.lasso)
            cold = self._cold and not trail and not self._retries
            found = planner.solve(objective, None if cold else start, guess)
            found.iterations += spent
            solutions.append(columns.widened(found))
            trail = [*trail[-1:], (strength, found.theta)]
        passed = len(solutions) if columns.is_whole else self._check(columns, batch, solutions)
        self._retries = [(found.theta, found.iterations) for found in solutions[passed:]]
        self._trail += [(batch[index], solutions[index].theta) for index in range(passed)]
        self._batch = constants.BATCH if passed else max(len(solutions) // 2, 1)
        self._trail, self.done = self._trail[-2:], self.done + passed
        return solutions[:passed]

    def _working_set(self, slots: Ints, uses: int) -> tuple[Columns, Planner]:
        objective, width = self._objective, self._objective.design.width
        # A copy of most of the columns would cost memory, and save little.
        if len(slots) > (0.3 if costs.is_tall(objective) else 0.6) * width:
            slots, uses = np.arange(width), len(self._strengths) - self.done
        columns = Columns(objective, slots)
        chosen = columns, Planner(self._accuracy, self._max_iter, uses)
        self._whole = chosen if columns.is_whole else None
        return chosen

    def _screen(self, weakest: float) -> Ints:
        """The slots in use, and those likely to come into use by the strength `weakest`."""
        objective, width = self._objective, self._objective.design.width
        assert objective.lasso is not None
        if self._gradient is None:
            self._gradient = objective.but(ridge=None).evaluate(self._start).gradient
            if not math.isfinite(self._gradient.sum()):
                raise NotFiniteError("The data holds a missing, infinite or overflowing value.")
        theta = self._trail[-1][1] if self._trail else self._start
        kept = (theta != 0) | ((objective.lasso == 0) & objective.free_mask())
        in_use = np.count_nonzero(objective.by_slot(kept), axis=0) > 0
        in_use[self._needed] = True
        # Without a penalised column the set would pass for smooth, and the classes have a flat way.
        in_use[objective.by_slot(objective.lasso).max(axis=0).argmax()] = True
        terms = Terms.of(at_strength(objective, constants.NEARLY_IN * weakest), theta)
        with np.errstate(divide="ignore", invalid="ignore"):
            pull = (
                terms.pull(self._gradient + self._trend * (weakest - self._seen_at), theta)
                / objective.lasso
            )
        urgency = np.where(in_use, 0.0, objective.by_slot(np.nan_to_num(pull)).max(axis=0))
        entering, room = (
            np.flatnonzero(urgency),
            max(int(in_use.sum() * constants.GROWTH), constants.LEAST_GROWTH),
        )
        if len(entering) > 8 * room and objective.design.sparse_per_row and not self._trail:
            return np.arange(width)  # growing to so many would take more rounds than it saves
        in_use[entering[np.argsort(-urgency[entering], kind="stable")[:room]]] = True
        return np.flatnonzero(in_use)

    def _column_norms(self) -> Floats:
        if self._norms is None:
            objective, self._norms = self._objective, np.zeros(self._objective.size)
            squares = objective.design.source.sum(lambda b: products.moments(b, b.weights())[1])
            objective.by_slot(self._norms)[:] = np.sqrt(squares / 4)  # p (1 - p) is at most 1/4
        return self._norms

    def _check(self, columns: Columns, batch: Floats, solutions: list[Solution]) -> int:
        """How many of the solutions, from the first, leave out no column that should be in."""
        gradients = columns.gradients([found.theta[columns.places] for found in solutions])
        passed = len(solutions)
        self._gradient, self._needed = gradients[-1], columns.slots[:1]
        back = max(len(solutions) - 4, 0)
        self._seen_at, span = batch[-1], batch[-1] - batch[back]
        self._trend = (gradients[-1] - gradients[back]) / span if span else np.zeros(1)
        excess = np.zeros(self._objective.size)
        terms, left_out = Terms.of(self._objective, excess.copy()), np.ones(len(excess), bool)
        left_out[columns.places] = False
        for index in reversed(range(len(solutions))):
            lasso = batch[index] * terms.lasso
            # The proof's residuals are near theta's own, and it is their gradient that counts.
            doubt = self._column_norms() * math.sqrt(solutions[index].residual_shift)
            size = np.abs(gradients[index]) + doubt
            suspect = np.flatnonzero(left_out & (size > (1 + 1e-10) * lasso))
            slope = gradients[index, suspect]
            # A bound at zero excuses a gradient that points through it.
            violated = suspect[np.where(slope > 0, terms.lower[suspect], terms.upper[suspect]) != 0]
            if len(violated) and solutions[index].status == "converged":
                passed = index
                excess[violated] = size[violated] / (lasso[violated] + 1e-100)
        if passed < len(solutions):
            by_slot = self._objective.by_slot(excess).max(axis=0)
            worst = np.argsort(-by_slot, kind="stable")[: len(columns.slots) // 2 + 1]
            used = self._objective.by_slot(solutions[-1].theta).any(axis=0)
            # Until something passes the set only grows, so something must pass in the end.
            kept = np.union1d(np.flatnonzero(used), [0]) if passed else columns.slots
            self._needed = np.union1d(kept, worst[by_slot[worst] > 0])
        return passed


def _extrapolated(
    trail: list[tuple[float, Floats]], strength: float, lasso: Floats | None
) -> Floats:
    """A guess at the next optimum from the last two, if the steps are short enough for one."""
    (earlier, before), (last, theta) = trail[0], trail[-1]
    if not 0.5 * earlier < last < earlier or strength < 0.5 * last:
        return theta
    # Coefficients are linear in the strength at first, and in its logarithm near separation.
    reach = (strength**0.25 - last**0.25) / (last**0.25 - earlier**0.25)
    guess: Floats = theta + min(reach, 2.0) * (theta - before)
    return guess if lasso is None else np.where((guess * theta > 0) | (lasso == 0), guess, 0.0)
