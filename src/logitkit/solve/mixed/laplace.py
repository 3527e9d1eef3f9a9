"""The likelihood of any random effects by Laplace's approximation, with its exact gradient.

The loss is the rows' loss at the modes u of the effects, plus |u|² / 2, plus half the log
determinant of the curvature there.
"""

from typing import Any, NamedTuple

import numpy as np

from logitkit import lazy
from logitkit.arrays import Floats
from logitkit.errors import ConvergenceError
from logitkit.solve.mixed.curvature import Curvature, Pattern
from logitkit.solve.mixed.rows import Effects, MixedRows, Point

#: The decrements at which the modes are found. The determinant's error is of the order of its root.
_ROUGH, _CLOSE = 1e-4, 1e-15
#: An old factor of the curvature serves while each step leaves at most this share of the decrement.
_SLOW = 0.05


class _Modes(NamedTuple):
    modes: Floats
    #: Rows by effects, and the same as a sparse matrix with a column for each group's effect.
    loadings: Floats
    design: Any
    log_odds: Floats
    #: From `MixedRows.terms`.
    terms: Floats
    #: The rows' loss plus |u|² / 2.
    loss: float


class Laplace:
    most_points, error = 1, np.nan

    def __init__(self, rows: MixedRows) -> None:
        self.rows, self._pattern = rows, Pattern(rows)
        self._curvature: Curvature | None = None
        # The modes at the last point and their derivatives, from which to guess the next.
        self._last, self._modes = np.zeros(rows.size), np.zeros(self._pattern.size)
        self._slopes = np.zeros((self._pattern.size, rows.size))

    def at(self, parameters: Floats, rough: bool = False) -> Point:
        tolerance = _ROUGH if rough else _CLOSE
        found = self._find_modes(parameters, tolerance)
        curvature = self._renewed(found)
        hessian, self._slopes = self._information(found, curvature)
        self._last, self._modes = parameters, found.modes
        loss, gradient = found.loss + curvature.log_determinant / 2, self._slope(found, curvature)
        return Point(parameters, loss, gradient, hessian, False, 10 * tolerance**0.5)

    def gradient(self, parameters: Floats) -> Floats:
        found = self._find_modes(parameters, _CLOSE)
        return self._slope(found, self._renewed(found))

    def effects(self, parameters: Floats) -> list[Effects]:
        """The last point is so near that its curvature serves."""
        found = self._find_modes(parameters, _CLOSE)
        curvature = self._curvature or self._renewed(found)
        return [
            Effects(found.modes[numbers], curvature.covariances(grouping))
            for grouping, numbers in sorted(self._pattern.numbers.items())
        ]

    def _renewed(self, found: _Modes) -> Curvature:
        self._curvature = Curvature(self._pattern, found.loadings, found.terms[2])
        return self._curvature

    def _find_modes(self, parameters: Floats, tolerance: float) -> _Modes:
        rows, pattern = self.rows, self._pattern
        predictors = rows.predictors(parameters)
        loadings = rows.random @ rows.layout.factor(parameters)
        starts = np.arange(0, loadings.size + 1, loadings.shape[1])
        shape = len(rows), pattern.size
        design = lazy.sparse.csr_array((loadings.ravel(), pattern.by_row.ravel(), starts), shape)
        transposed = design.T

        def at(modes: Floats) -> _Modes:
            log_odds = predictors + design @ modes
            terms = rows.terms(log_odds)
            loss = float(terms[0].sum() + modes @ modes / 2)
            return _Modes(modes, loadings, design, log_odds, terms, loss)

        here = at(self._modes + self._slopes @ (parameters - self._last))
        curvature, before = self._curvature or self._renewed(here), np.inf
        for _ in range(500):
            gradient = transposed @ here.terms[1] + here.modes
            step = curvature.solve(gradient)
            if gradient @ step < tolerance:
                return here
            if gradient @ step > _SLOW * before:
                curvature = self._renewed(here)
                step = curvature.solve(gradient)
            before = float(gradient @ step)
            while (there := at(here.modes - step)).loss > here.loss * (1 + 1e-12):
                step /= 2
            here = there
        raise ConvergenceError("The groups' effects could not be found in double precision.")

    def _slope(self, found: _Modes, curvature: Curvature) -> Floats:
        rows, by_row, size = self.rows, self._pattern.by_row, self._pattern.size
        residual, modes = found.terms[1], found.modes[by_row]

        def solve(values: Floats) -> Floats:
            sums = np.bincount(by_row.ravel(), values.ravel(), size).astype(np.float64)
            return curvature.solve(sums)[by_row]

        of_determinant = rows.through_modes(
            found.log_odds, found.loadings, modes, curvature.times_loadings() / 2, solve
        )
        return rows.by_parameter(residual, residual[:, None] * modes) + of_determinant

    def _information(self, found: _Modes, curvature: Curvature) -> tuple[Floats, Floats]:
        """The average information (Gilmour and others 1995), and the modes' derivatives.

        It treats a factor's entry as the coefficient of a random column times its modes.
        """
        rows, by_row, (_, residual, weight) = self.rows, self._pattern.by_row, found.terms
        entries, across = rows.layout.entries
        of_entries = rows.random[:, entries] * found.modes[by_row[:, across]]
        columns = np.hstack([rows.fixed, of_entries])
        weighted = weight[:, None] * columns
        shared = found.design.T @ weighted
        through_loadings = [
            np.bincount(by_row[:, b], residual * rows.random[:, a], self._pattern.size)
            for a, b in zip(entries, across, strict=True)
        ]
        solved = curvature.solve(np.column_stack([shared, *through_loadings]))
        slopes = -solved[:, : rows.size]
        hessian = columns.T @ weighted + shared.T @ slopes
        slopes[:, rows.n_fixed :] -= solved[:, rows.size :]
        return hessian, slopes
