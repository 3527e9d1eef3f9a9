"""A mixed model's likelihood-ratio tests and profile intervals."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import ConvergenceError, SeparationError
from logitkit.inference.wald import ChiSquared, critical_value
from logitkit.lazy import linalg, special
from logitkit.solve.mixed.maximum import LEAST_START, MixedOptimum
from logitkit.solve.mixed.newton import Minimum, minimise
from logitkit.solve.mixed.rows import Likelihood

#: If an SD's error is a smaller share of it, the profile of its log is as good as a parabola.
_WELL_KNOWN = 0.05
#: The decrement at which a refit's loss is known well enough, given the gain of its last step.
_NEAR = 1e-4
#: A step towards a limit that is this share of the way leaves about its square, and so is the last.
_LAST_STEP = 0.01
#: A refit starts from the nearest one, so none goes more than this many times as far.
_MOST_GROWTH = 2.5
#: From a distance, to the root of twice the least rise in the loss there, and that root's slope.
_Rise: TypeAlias = Callable[[float], tuple[float, float]]


@dataclass
class RandomFit:
    """What a mixed model found besides its `Estimate`, whose family has the groups' modes."""

    #: The most quadrature points for each effect that any group had. 1 is Laplace's approximation.
    points: int
    #: Twice the gain in log-likelihood over the fit without random effects.
    chi2: float
    #: By grouping: how many groups were fitted; and the errors of the modes, in the given units.
    counts: tuple[int, ...]
    errors: tuple[Floats, ...]
    #: Each effect's 95% limits for its SD. They take refits, and so wait until used or saved.
    limits: Floats | None = None


def boundary_test(chi2: float, df: int) -> ChiSquared:
    """Of parameters among which is a variance, which cannot be negative.

    The equal mixture of chi-squared on df - 1 and df is right for one more random effect (Stram and
    Lee 1994), and for several it overstates p (Kodde and Palm 1986).
    """
    chi2 = max(float(chi2), 0.0)
    fewer = special.chdtrc(df - 1, chi2) if df > 1 else float(chi2 == 0)
    return ChiSquared(chi2, df, float(fewer + special.chdtrc(df, chi2)) / 2, "likelihood ratio")


class MixedSurface:
    """The loss around an optimum. A *function* is a vector whose product with theta counts."""

    def __init__(self, optimum: MixedOptimum) -> None:
        self._optimum, self._problem = optimum, optimum.problem
        self._theta = self._problem.theta(optimum.parameters)

    def chi2(self, functions: Floats) -> float:
        """Twice the rise when these functions of the coefficients, one a column, are zero."""
        optimum, fixed = self._optimum, self._problem.n_fixed
        held = self._of_parameters(functions)
        whitened = np.linalg.lstsq(held.T @ optimum.root, -self._theta @ functions)[0]
        start = optimum.parameters.copy()
        start[:fixed] += optimum.root[:fixed] @ whitened
        return max(2 * (self._lowest(start, _across(optimum.axes, held)).loss - optimum.loss), 0.0)

    def profile(self, function: Floats, level: float, tested: bool) -> tuple[float, float, float]:
        """The limits of a function of the coefficients and, if asked, its p. NaN if lost."""
        optimum, z = self._optimum, critical_value(level)
        held, value = self._of_parameters(function[:, None]), float(self._theta @ function)
        whitened = held[:, 0] @ optimum.root
        error = float(np.linalg.norm(whitened))
        way = optimum.root @ whitened / error**2
        rise, p = self._along(way, _across(optimum.axes, held), optimum.hessian), math.nan
        if tested:
            with suppress(ConvergenceError, SeparationError):
                p = float(special.chdtrc(1, self.chi2(function[:, None])))
        return value + _reach(rise, -error, z), value + _reach(rise, error, z), p

    def sd_limits(self, effect: int, level: float) -> tuple[float, float]:
        """An effect's SD is the length of w'L, so holding that row of numbers holds the SD."""
        optimum, problem, z = self._optimum, self._problem, critical_value(level)
        layout, fixed = problem.layout, problem.n_fixed
        weights, (rows, columns) = layout.whitener[effect], layout.entries
        own = np.flatnonzero(layout.run == layout.run[effect])
        held = np.zeros((problem.size, len(own)))
        held[fixed:] = weights[rows, None] * (columns[:, None] == own)
        row = optimum.parameters @ held
        sd, unit = float(np.linalg.norm(row)), float(np.linalg.norm(weights))
        function = held @ (row / sd if sd else np.eye(len(own))[0])
        error = float(np.linalg.norm(function @ optimum.root))
        if error < _WELL_KNOWN * sd:
            return sd * math.exp(-z * error / sd), sd * math.exp(z * error / sd)
        # The rest of this factor must be free to turn, so its upper triangle moves too.
        moving = np.asarray(optimum.axes.any(axis=1))
        moving[fixed:] |= np.isin(rows, own)
        axes = _across(np.eye(problem.size)[:, moving], held)
        known = optimum.hessian if len(own) == 1 and optimum.root[fixed:].any() else None
        rise, scale = self._along(function / unit**2, axes, known), min(error or unit / 10, unit)
        return sd + _reach(rise, -scale, z, sd), sd + _reach(rise, scale, z)

    @cached_property
    def _likelihood(self) -> Likelihood:
        return self._problem.likelihood()

    def _of_parameters(self, functions: Floats) -> Floats:
        problem = self._problem
        return problem.to_theta(np.eye(problem.size)).T @ functions

    def _lowest(self, start: Floats, axes: Floats, known: Floats | None = None) -> Minimum:
        """A variance of zero is first raised, as far as the axes allow, in case it should grow."""
        fixed, (rows, columns) = self._problem.n_fixed, self._problem.layout.entries
        lift = np.zeros(len(start))
        lift[fixed:] = LEAST_START * ((rows == columns) & (np.abs(start[fixed:]) < LEAST_START / 5))
        return minimise(
            self._likelihood, start + axes @ (lift @ axes), axes, known=known, done=_NEAR
        )

    def _along(self, way: Floats, axes: Floats, known: Floats | None) -> _Rise:
        optimum = self._optimum
        solved = {0.0: optimum.parameters}

        def rise(distance: float) -> tuple[float, float]:
            nearest = min(solved, key=lambda other: abs(other - distance))
            found = self._lowest(solved[nearest] + (distance - nearest) * way, axes, known)
            solved[distance] = found.parameters
            height = math.sqrt(max(2 * (found.loss - optimum.loss), 0.0))
            across = way - axes @ (way @ axes)
            return height, float(found.gradient @ across) / height if height else 0.0

        return rise


def _across(axes: Floats, held: Floats) -> Floats:
    """The directions among the axes that change none of the functions `held`."""
    within = axes.T @ held
    free: Floats = axes @ linalg.null_space((within / np.linalg.norm(within, axis=0)).T)
    return free


def _reach(rise: _Rise, error: float, z: float, most: float = math.inf) -> float:
    """The distance, on the side of `error` and up to `most`, where the rise is z. NaN if lost.

    It takes Newton's steps, or halves what is known to hold the answer if they would leave that.
    """
    side, inside, outside = math.copysign(1, error), 0.0, math.inf
    distance = min(z * abs(error), most)
    for _ in range(40):
        try:
            height, slope = rise(side * distance)
        except SeparationError:  # the likelihood levels off before it has fallen so far
            break
        except ConvergenceError:
            return math.nan
        if height > z:
            outside = distance
        elif (inside := distance) == most:
            break
        aim = distance + (z - height) / (side * slope) if side * slope > 0 else math.inf
        if abs(aim - distance) < _LAST_STEP * distance and abs(z - height) < _LAST_STEP * z:
            return side * min(aim, most)
        if outside - inside < 1e-4 * distance:
            return side * distance
        if outside == math.inf:
            distance = min(aim, _MOST_GROWTH * distance, most)
        else:
            distance = aim if inside < aim < outside else (inside + outside) / 2
    return side * most
