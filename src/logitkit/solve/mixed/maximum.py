"""The maximum of a mixed model's likelihood, starting from the fit without random effects."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data.threads import borrowed_cores, borrowed_cores_for
from logitkit.families.mixed import RandomLayout
from logitkit.lazy import linalg
from logitkit.solve.maximum import Optimum
from logitkit.solve.mixed.newton import FLAT, MAX_ITER, Minimum, minimise
from logitkit.solve.mixed.quadrature import Quadrature
from logitkit.solve.mixed.rows import Effects, Likelihood, MixedRows, Point

#: A column of the factor that is worth less than this in the loss is zero.
_WORTHLESS = 1e-5
#: The least and most SDs to start from. At zero the loss has no slope to follow.
LEAST_START, _MOST_START = 0.05, 2.5
#: Averaging over random effects of variance v divides log odds by about the root of 1 + this × v.
_ATTENUATION = 0.346


@dataclass(frozen=True)
class MixedProblem:
    """All that makes a likelihood. That copies the rows, so it is made when needed and not kept."""

    #: The same rows' optimum without random effects. Its prior, if it has one, is kept.
    plain: Optimum
    layout: RandomLayout
    counts: tuple[int, ...]
    #: 1 is Laplace's approximation, and None as many as each group needs.
    points: int | None
    #: With a prior, the slope of a plane to add to the loss.
    tilt: Floats | None = None

    @property
    def n_fixed(self) -> int:
        return int(self.plain.root.shape[1])

    @property
    def size(self) -> int:
        return self.n_fixed + int(self.layout.entries.shape[1])

    def likelihood(self) -> Likelihood:
        rows = MixedRows.of(self.plain, self.layout, self.counts)
        found: Likelihood
        if self.points == 1:
            from logitkit.solve.mixed.laplace import Laplace  # SciPy's sparse arrays load slowly

            found = Laplace(rows)
        else:
            found = Quadrature(rows, self.points)
        return found if self.plain.objective.ridge is None else _WithPrior(found, self)

    def cores(self) -> AbstractContextManager[Any]:
        """Laplace's method alternates between two BLAS libraries, whose threads would compete."""
        source = self.plain.objective.design.source
        return borrowed_cores() if self.points == 1 else borrowed_cores_for(source)

    def axes(self) -> Floats:
        """The parameters that move, as columns: the fixed ones and the factors' lower triangles."""
        return np.eye(self.size)[:, [*range(self.n_fixed), *(self.n_fixed + self.layout.free)]]

    def theta(self, parameters: Floats) -> Floats:
        theta = self.to_theta(parameters)
        theta[: len(self.plain.theta)] += self.plain.theta
        return theta

    def to_theta(self, changes: Floats) -> Floats:
        """A change in the parameters, or several in columns, as changes in theta."""
        fixed = self.plain.root @ changes[: self.n_fixed]
        return np.concatenate([fixed, changes[self.n_fixed :]])

    def from_theta(self, changes: Floats) -> Floats:
        """The reverse. Changes that have no rows for the extras leave those alone."""
        width, free = len(self.plain.theta), self.plain.objective.free_mask()
        found = np.zeros((self.size, *changes.shape[1:]))
        found[: self.n_fixed] = self.plain.factor.upper @ changes[:width][free]
        found[self.n_fixed :][: len(changes) - width] = changes[width:]
        return found


class _WithPrior:
    def __init__(self, likelihood: Likelihood, problem: MixedProblem) -> None:
        self._likelihood, self._problem, self.rows = likelihood, problem, likelihood.rows
        plain, extras = problem.plain, problem.size - problem.n_fixed
        assert plain.objective.ridge is not None
        pulls = plain.root.T * plain.objective.ridge
        self._curvature = linalg.block_diag(pulls @ plain.root, np.zeros((extras, extras)))
        self._slope = np.append(pulls @ plain.theta, np.zeros(extras))
        if problem.tilt is not None:
            self._slope += problem.tilt

    @property
    def most_points(self) -> int:
        return self._likelihood.most_points

    @property
    def error(self) -> float:
        return self._likelihood.error

    def at(self, parameters: Floats, rough: bool = False) -> Point:
        point, pull = self._likelihood.at(parameters, rough), self._curvature @ parameters
        return point._replace(
            loss=point.loss + float(parameters @ (self._slope + pull / 2)),
            gradient=point.gradient + self._slope + pull,
            hessian=point.hessian + self._curvature,
        )

    def gradient(self, parameters: Floats) -> Floats:
        pull: Floats = self._slope + self._curvature @ parameters
        return self._likelihood.gradient(parameters) + pull

    def effects(self, parameters: Floats) -> list[Effects]:
        return self._likelihood.effects(parameters)


@dataclass(frozen=True)
class MixedOptimum:
    problem: MixedProblem
    parameters: Floats
    loss: float
    hessian: Floats
    #: F with FF' the covariance of the parameters. A variance of zero is taken as known.
    root: Floats
    #: In orthonormal columns, the directions that were free.
    axes: Floats
    iterations: int = 0


def maximise(
    problem: MixedProblem, likelihood: Likelihood, max_iter: int = MAX_ITER, errors: bool = True
) -> MixedOptimum:
    axes, start = problem.axes(), _start(problem, likelihood.rows)
    found = minimise(likelihood, start, axes, max_iter, errors=errors)
    zero = _zero_entries(problem, found)
    if zero[problem.n_fixed :].all():
        return replace(without_variance(problem), axes=axes, iterations=found.iterations)
    parameters = np.where(zero, 0.0, found.parameters)
    root = _root(found.hessian, axes[:, np.flatnonzero(~axes[zero].any(axis=0))])
    return MixedOptimum(
        problem, parameters, found.loss, found.hessian, root, axes, found.iterations
    )


def without_variance(problem: MixedProblem) -> MixedOptimum:
    """The plain fit, exactly."""
    axes, parameters = np.eye(problem.size, problem.n_fixed), np.zeros(problem.size)
    return MixedOptimum(problem, parameters, problem.plain.loss, np.eye(problem.size), axes, axes)


def shrink(
    limit: MixedOptimum, problem: MixedProblem, flat: Floats, max_iter: int = MAX_ITER
) -> tuple[MixedOptimum, Likelihood]:
    """As for any separated fit: the prior settles the `flat` directions, and moves no other.

    `limit` is the optimum without the separated rows, and `problem` has them and the prior.
    """
    likelihood, moving = problem.likelihood(), np.linalg.qr(problem.from_theta(flat))[0]
    start = problem.from_theta(limit.problem.to_theta(limit.parameters))
    parameters = minimise(likelihood, start, moving, max_iter).parameters
    # Tilted so, the posterior has its minimum at the estimate, and can be profiled.
    problem = replace(problem, tilt=-likelihood.at(parameters).gradient)
    likelihood, axes = problem.likelihood(), problem.axes()
    found = minimise(likelihood, parameters, axes, max_iter, errors=True)
    settled, following = _root(found.hessian, moving), limit.problem.to_theta(limit.root)
    following = problem.from_theta(following)
    following -= settled @ (settled.T @ found.hessian @ following)
    root = np.hstack([following, settled])
    return MixedOptimum(problem, parameters, found.loss, found.hessian, root, axes), likelihood


def _start(problem: MixedProblem, rows: MixedRows) -> Floats:
    variances = rows.rough_variances().clip(LEAST_START**2, _MOST_START**2)
    stretch = np.sqrt(1 + _ATTENUATION * variances.sum())
    start = problem.from_theta((stretch - 1) * problem.plain.theta)
    start[problem.n_fixed :] = np.diag(np.sqrt(variances))[tuple(problem.layout.entries)]
    return start


def _zero_entries(problem: MixedProblem, found: Minimum) -> Mask:
    """Which parameters lie in a column of the factor that is zero but for the last step."""
    fixed, columns = problem.n_fixed, problem.layout.entries[1]
    squares = np.square(found.parameters[fixed:])
    worth = np.bincount(columns, squares * np.abs(found.hessian.diagonal()[fixed:]))
    is_zero = (worth < _WORTHLESS) & (np.bincount(columns, squares) < LEAST_START**2)
    return np.append(np.zeros(fixed, bool), is_zero[columns])


def _root(hessian: Floats, axes: Floats) -> Floats:
    """Of the inverse along the axes. A singular factor can turn freely, which changes nothing."""
    values, vectors = np.linalg.eigh(axes.T @ hessian @ axes)
    curved = values > FLAT
    root: Floats = axes @ vectors[:, curved] / np.sqrt(values[curved])
    return root
