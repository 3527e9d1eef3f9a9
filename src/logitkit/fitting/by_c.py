"""Penalised fits of a matrix on scikit-learn's scale: C times the loss, plus the penalty.

Coefficients are passed about as one matrix: a row for each class (one row for two classes),
with the intercept first and then the user's columns.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix, design_matrix, uncentred
from logitkit.data.from_arrays import column_slots, compress, mostly_zero_columns
from logitkit.data.source import Source
from logitkit.errors import DataError
from logitkit.families.binomial import BINOMIAL
from logitkit.families.family import Family
from logitkit.families.multinomial import Multinomial
from logitkit.solve.loop import PRACTICAL, Accuracy, Solution
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER, optimise
from logitkit.solve.path import follow_path
from logitkit.solve.penalised import solve_penalised

#: The log odds against a class that has no weight.
_NEVER = 30.0
#: Past this C the penalty may be lost in the Hessian's rounding error.
_HUGE_C = 1e10


def coef_shape(classes: int, columns: int) -> tuple[int, int]:
    return classes if classes > 2 else 1, columns + 1


class Settings(NamedTuple):
    C: float
    l1_ratio: float
    accuracy: Accuracy
    max_iter: int

    @classmethod
    def of(cls, C: float, l1_ratio: float, tol: float, max_iter: int) -> "Settings":
        # Most of our iterations are cheaper and shorter than a Newton step, so scikit-learn's
        # usual 100 must not stop a fit that its Newton solver would finish.
        limit = int(max_iter if max_iter < 100 else max(max_iter, MAX_ITER))
        return cls(C, l1_ratio, _accuracy(tol), limit)


def _accuracy(tol: float) -> Accuracy:
    """A `tol` below scikit-learn's 1e-4 tightens both limits, down to full accuracy at 1e-8."""
    if tol >= 1e-4:
        return PRACTICAL
    share = max(tol / 1e-4, 1e-4)
    return Accuracy(PRACTICAL.standard_errors * share, PRACTICAL.relative_objective * share)


class Solved(NamedTuple):
    coef: Floats
    iterations: int
    #: Why the solver stopped: "converged", "max_iter", or at the limits of double precision.
    status: str
    loss: float


@dataclass
class Problem:
    design: DesignMatrix
    #: The slot of the intercept and of each column, if one-hot columns were stored sparsely.
    slots: Ints | None
    #: Whether each class has coefficients of its own.
    multinomial: bool

    @classmethod
    def of(cls, X: Any, blocks: Source[Block], classes: int, intercept: bool) -> "Problem":
        slots = None
        if (sparse := mostly_zero_columns(X)) is not None:
            blocks = blocks.derive(lambda block: compress(block, sparse))
            slots = np.concatenate([[0], column_slots(X.shape[1], sparse)])
        return cls(design_matrix(blocks, classes, intercept), slots, classes > 2)

    def fold(self, times: Floats) -> "Problem":
        """The same rows, in memory, each counted `times` times: 0 leaves it out."""

        def counted(block: Block) -> Block:
            own = times[block.start : block.start + len(block)]
            return block.replace(weight=own if block.weight is None else own * block.weight)

        return replace(self, design=self.design.derive(counted))

    def solve(self, settings: Settings, start: Floats | None = None) -> Solved:
        if self._lacks_a_class():
            return next(self._without_absent_classes(np.array([settings.C]), settings))
        C, l1_ratio, accuracy, max_iter = settings
        objective = self._objective(1 / C, l1_ratio)
        if C > _HUGE_C:
            objective = _with_visible_ridge(objective)
        theta = None if start is None else self._theta(objective, start)
        if objective.lasso is None:
            solution = optimise(objective, accuracy, theta, max_iter)
        else:
            solution = solve_penalised(objective, accuracy, theta, max_iter)
        return self._fit(objective, solution)

    def path(self, Cs: Floats, settings: Settings) -> Iterator[Solved]:
        """A fit for each of the rising `Cs`, which replace the settings' C."""
        if self._lacks_a_class():
            yield from self._without_absent_classes(Cs, settings)
            return
        objective, moderate = self._objective(1.0, settings.l1_ratio), Cs[Cs <= _HUGE_C]
        coef = None
        if len(moderate):
            for found in follow_path(objective, 1 / moderate, settings.accuracy, settings.max_iter):
                coef = self._coef(objective, found.theta)
                yield Solved(coef, found.iterations, found.status, found.point.loss)
        for C in Cs[len(moderate) :].tolist():
            yield self.solve(settings._replace(C=C), coef)

    def loss(self, coef: Floats) -> float:
        objective = self._objective(1.0, 1.0)
        return objective.evaluate(self._theta(objective, coef)).loss

    def _lacks_a_class(self) -> bool:
        weights = self.design.class_weights.tolist()
        if not any(weights):
            raise DataError("Every sample weight is zero, so there is nothing to fit.")
        return self.design.intercept and not all(weights)

    def _without_absent_classes(self, Cs: Floats, settings: Settings) -> Iterator[Solved]:
        """A fold or a bootstrap may give a class no weight. Its intercept then tends to -inf."""
        design, present = self.design, self.design.class_weights > 0
        of_one_class = Solved(np.zeros((1, design.width)), 1, "converged", 0.0)
        fits: Iterable[Solved] = [of_one_class] * len(Cs)
        if present.sum() > 1:
            numbers = np.maximum(present.cumsum() - 1.0, 0.0)
            blocks = design.source.derive(
                lambda block: block.replace(y=numbers.take(block.outcomes().astype(np.intp)))
            )
            rest = design_matrix(blocks, int(present.sum()), True, design.centre)
            fits = replace(self, design=rest).path(Cs, settings)
        typical_row = np.zeros(design.width)
        typical_row[: 1 + len(design.centre)] = 1.0, *design.centre
        typical_row = typical_row if self.slots is None else typical_row[self.slots]
        for fit in fits:
            coef = np.zeros((len(present), design.width))
            coef[present] = fit.coef
            coef[~present, 0] = (fit.coef @ typical_row).mean() - _NEVER
            coef[:, 0] -= coef[:, 0].mean()
            yield fit._replace(coef=coef if self.multinomial else np.diff(coef, axis=0))

    def _objective(self, strength: float, l1_ratio: float) -> Objective:
        design, classes = self.design, len(self.design.class_weights)
        family = _multinomial(classes, strength * l1_ratio > 0) if self.multinomial else BINOMIAL
        shape = family.equations, design.width
        ridge = _on_slopes(strength * (1 - l1_ratio), *shape)
        return Objective(design, family, ridge, _on_slopes(strength * l1_ratio, *shape))

    def _fit(self, objective: Objective, solution: Solution) -> Solved:
        # The last step is not evaluated. Along it the objective falls at half its first rate.
        point, theta = solution.point, solution.theta
        loss = point.value + 0.5 * point.gradient.dot(theta - point.theta)
        if objective.ridge is not None:
            loss -= 0.5 * theta.dot(objective.ridge * theta)
        if objective.lasso is not None:
            loss -= 0.5 * objective.lasso.dot(np.abs(theta) + np.abs(point.theta))
        coef = self._coef(objective, theta)
        return Solved(coef, solution.iterations, solution.status, max(float(loss), 0.0))

    def _coef(self, objective: Objective, theta: Floats) -> Floats:
        centre = self.design.centre
        if self.multinomial:
            coef = uncentred(objective.family.coefficients(theta), centre).T
            coef[:, 0] -= coef[:, 0].mean()
        else:
            coef = uncentred(theta, centre)[None]
        return coef if self.slots is None else coef[:, self.slots]

    def _theta(self, objective: Objective, coef: Floats) -> Floats:
        centre, family = self.design.centre, objective.family
        theta = coef.copy() if self.slots is None else coef[:, self.slots.argsort()]
        theta[:, 0] += theta[:, 1 : 1 + len(centre)] @ centre
        if not self.design.intercept:
            theta[:, 0] = 0.0
        if isinstance(family, Multinomial):
            theta = family.contrast.T @ theta
        return theta.ravel()


def _on_slopes(strength: float, equations: int, width: int) -> Floats | None:
    if not strength:
        return None
    penalty = np.empty(equations * width)
    penalty.fill(strength)
    penalty[::width] = 0.0
    return penalty


def _with_visible_ridge(objective: Objective) -> Objective:
    """No ridge below the Hessian's last digit, so dependent or separating columns stay finite."""
    design = objective.design
    with np.errstate(invalid="ignore"):  # the solver reports what is not finite
        mean, deviation = design.moments()
    size = mean**2 + deviation**2
    least = 1e-16 * design.total_weight * np.where(size > 0, size, 1.0)
    least[0] = 0.0
    least = np.tile(least, objective.family.equations)
    return objective.but(
        ridge=np.maximum(least, 0.0 if objective.ridge is None else objective.ridge)
    )


@lru_cache(maxsize=8)
def _multinomial(classes: int, lasso: bool) -> Family:
    """A ridge is the same on any orthonormal contrasts, but a lasso is on the classes' own."""
    return Multinomial(np.eye(classes)) if lasso else Multinomial.summing_to_zero(classes)
