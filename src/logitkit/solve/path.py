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
from logitkit.solve import costs
from logitkit.solve.columns import Columns
from logitkit.solve.loop import FULL, Accuracy, NotFiniteError, Solution
from logitkit.solve.methods import Method, feasible, hessian_cost, is_smooth
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER
from logitkit.solve.proximal import is_tall
from logitkit.solve.quadratic import Terms

#: The most penalties solved between checks, and the most that they may fall.
_BATCH, _BATCH_FALL = 10, 0.45
#: A column is brought in when its gradient is expected to reach this share of its penalty.
_NEARLY = 0.85
#: How many columns may be brought in at once, if fewer are in use.
_LEAST_GROWTH = 100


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
    if costs.is_small(objective):
        accuracy = FULL
    walk = _Walk(objective, np.asarray(strengths, np.float64), accuracy, max_iter, start)
    while walk.done < len(strengths):
        yield from walk.advance()


class _Walk:
    def __init__(
        self, objective: Objective, strengths: Floats, accuracy: Accuracy, max_iter: int,
        start: Floats | None,
    ) -> None:  # fmt: skip
        self._objective, self._strengths = objective, strengths
        self._accuracy, self._max_iter, self._cold = accuracy, max_iter, start is None
        self._start = feasible(objective, objective.start() if start is None else start)
        self.done = 0
        #: The last two strengths solved, and their thetas.
        self._trail: list[tuple[float, Floats]] = []
        #: Solutions that failed the check, from which to start again, and their iterations.
        self._retries: list[tuple[Floats, int]] = []
        #: The slots that the last failed batch had, and those that it most needed.
        self._needed: Ints = np.zeros(1, np.intp)
        self._gradient: Floats | None = None
        self._whole: tuple[Columns, Method] | None = None
        cheap = hessian_cost(objective) < 12 and is_tall(objective) and len(strengths) < 20
        if (
            objective.lasso is None
            or is_smooth(objective)
            or objective.design.width < 64
            or cheap
            or (not objective.design.source.in_memory and objective.size <= 1000)
        ):
            self._working_set(np.arange(objective.design.width), 0)

    def advance(self) -> list[Solution]:
        """Solve the next batch, and return as much of it as passes the check."""
        left = self._strengths[self.done :]
        batch = left[:_BATCH][left[:_BATCH] >= _BATCH_FALL * left[0]]
        if self._retries:
            batch = batch[: len(self._retries)]
        columns, method = self._whole or self._working_set(self._screen(batch[-1]), len(batch))
        trail, solutions = list(self._trail), []
        for index, strength in enumerate(batch[:1] if columns.is_whole else batch):
            objective = columns.narrow(at_strength(self._objective, strength))
            start, spent = self._retries[index] if self._retries else (None, 0)
            start = self._extrapolated(trail, strength) if start is None else start
            cold = self._cold and not trail and not self._retries
            found = method.solve(objective, start[columns.places], cold)
            found.iterations += spent
            solutions.append(columns.widened(found))
            trail = [*trail[-1:], (strength, solutions[-1].theta)]
        passed = len(solutions) if columns.is_whole else self._check(columns, batch, solutions)
        self._retries = [(found.theta, found.iterations) for found in solutions[passed:]]
        self._trail += [(batch[index], solutions[index].theta) for index in range(passed)]
        self._trail, self.done = self._trail[-2:], self.done + passed
        return solutions[:passed]

    def _working_set(self, slots: Ints, uses: int) -> tuple[Columns, Method]:
        objective, width = self._objective, self._objective.design.width
        # A copy of most of the columns would cost memory, and save little.
        if len(slots) > (0.3 if is_tall(objective) else 0.6) * width:
            slots, uses = np.arange(width), len(self._strengths) - self.done
        columns = Columns(objective, slots)
        chosen = columns, Method(columns.narrow(objective), self._accuracy, self._max_iter, uses)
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
        in_use = kept.reshape(-1, width).any(axis=0)
        in_use[self._needed] = True
        terms = Terms.of(at_strength(objective, _NEARLY * weakest), theta)
        with np.errstate(divide="ignore", invalid="ignore"):
            pull = terms.pull(self._gradient, theta) / objective.lasso
        urgency = np.where(in_use, 0.0, np.nan_to_num(pull).reshape(-1, width).max(axis=0))
        entering, room = (
            np.flatnonzero(urgency),
            max(in_use.sum() // (1 + bool(self._retries)), _LEAST_GROWTH),
        )
        if len(entering) > 20 * room and objective.design.sparse_per_row and not self._trail:
            return np.arange(width)  # growing to so many would take more rounds than it saves
        in_use[entering[np.argsort(-urgency[entering], kind="stable")[:room]]] = True
        return np.flatnonzero(in_use)

    def _check(self, columns: Columns, batch: Floats, solutions: list[Solution]) -> int:
        """How many of the solutions, from the first, leave out no column that should be in."""
        gradients = columns.gradients([found.theta[columns.places] for found in solutions])
        width, passed = self._objective.design.width, len(solutions)
        self._gradient, self._needed = gradients[-1], columns.slots[:1]
        excess = np.zeros(self._objective.size)
        for index in reversed(range(len(solutions))):
            found = solutions[index]
            terms = Terms.of(at_strength(self._objective, batch[index]), found.theta)
            pull = terms.pull(gradients[index], found.theta)
            pull[columns.places] = 0.0
            violated = pull > 1e-10 * terms.lasso
            if violated.any() and found.status == "converged":
                passed = index
                excess[violated] = pull[violated] / np.maximum(terms.lasso[violated], 1e-100)
        if passed < len(solutions):
            # The set only grows until a batch passes, so it must pass in the end.
            by_slot = excess.reshape(-1, width).max(axis=0)
            worst = np.argsort(-by_slot, kind="stable")[: len(columns.slots) // 2 + 1]
            self._needed = np.union1d(columns.slots, worst[by_slot[worst] > 0])
        return passed

    def _extrapolated(self, trail: list[tuple[float, Floats]], strength: float) -> Floats:
        if len(trail) < 2:
            return trail[-1][1] if trail else self._start
        (earlier, before), (last, theta) = trail
        if not 0.5 * earlier < last < earlier or strength < 0.5 * last:
            return theta
        # Coefficients are linear in the strength at first, and in its logarithm near separation.
        reach = (strength**0.25 - last**0.25) / (last**0.25 - earlier**0.25)
        guess = theta + min(reach, 2.0) * (theta - before)
        if self._objective.lasso is None:
            return guess
        return np.where((guess * theta > 0) | (self._objective.lasso == 0), guess, 0.0)
