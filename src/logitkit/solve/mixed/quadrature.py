"""The likelihood of one grouping with one or two effects, by adaptive quadrature."""

import math
from bisect import bisect_right
from functools import cache
from itertools import pairwise

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block, part_bounds
from logitkit.data.source import MemorySource
from logitkit.kernels import quadrature as kernels
from logitkit.kernels.quadrature import CHOLESKY, ERROR, LOST_SPREAD, MEAN_SLOPE, MODE, PADDING
from logitkit.lazy import special
from logitkit.solve.mixed.rows import Effects, MixedRows, Point

#: By the number of effects, the points for each that a group is given in turn.
LADDERS = {1: (5, 7, 10, 14, 20, 30, 45, 70, 110, 180, 300), 2: (4, 6, 8, 11, 15, 21, 30, 45, 70)}
#: A group that this many of Hermite's points do not settle is far from normal.
_MOST_HERMITE = 20
#: A group gets more points while its error is above this, which overstates that of its loss.
_ROUGH, _CLOSE = 3e-3, 1e-6
#: About the most by which one rung divides the error.
_RUNG_GAIN = 200
#: Up to this error in each group, the quadrature of the derivatives is as good as exact.
_TRUSTED = 1e-5
#: The tolerance for a fixed number of points. It leaves the modes exact, as that gradient needs.
_EXACT_MODE = 1e-18
#: Rows × nodes that the kernel works on at once, to stay within the cache.
_WORK = 1 << 15
#: Among the kernel's moments, the places of u and v, and of their products.
_FIRST, _SECOND = (1, 3), ((2, 4), (4, 5))


def _hermite(points: int) -> tuple[Floats, Floats]:
    """Nodes, and the logs of their weights over the normal density."""
    x, weights = special.roots_hermitenorm(points)
    return x, np.log(weights / weights.sum()) + x * x / 2


def _stretched(points: int) -> tuple[Floats, Floats]:
    """The same for the trapezoid rule in t, where x is a multiple of sinh(t).

    A small group with a large SD has a cliff near its mode and a long tail beyond. These nodes
    crowd at the first and reach the second, and match Hermite's with under half as many.
    """
    reach, end = 3.1 * points ** (1 / 3), min(math.log(points / 2.5), 3.6)
    t, step = np.linspace(-end, end, points, retstep=True)
    scale = reach / math.sinh(end)
    return scale * np.sinh(t), np.log(step * scale * np.cosh(t) / math.sqrt(2 * math.pi))


@cache
def _rules(ladder: tuple[int, ...], effects: int) -> tuple[Floats, Ints]:
    rules = []
    for points in ladder:
        far_from_normal = len(ladder) > 1 and points > _MOST_HERMITE
        x, logs = _stretched(points) if far_from_normal else _hermite(points)
        y, y_logs = (x, logs) if effects == 2 else (np.zeros(1), np.zeros(1))
        rule = np.broadcast_arrays(x[:, None], y, logs[:, None] + y_logs)
        rules.append(np.stack(rule, axis=-1).reshape(-1, 3))
    return np.concatenate(rules), np.cumsum([0, *map(len, rules)])


def _kind(rows: MixedRows) -> int:
    if rows.weighted:
        return kernels.WEIGHTED
    if rows.random.shape[1] == 2:
        return kernels.TWO_EFFECTS
    return kernels.ONE_SLOPE if np.ptp(rows.random) else kernels.INTERCEPT


class Quadrature:
    """With no fixed number of `points`, each group gets more until its integral has settled."""

    def __init__(self, rows: MixedRows, points: int | None) -> None:
        self.rows, self._effects = rows, len(rows.layout.grouping)
        self._ladder = LADDERS[self._effects] if points is None else (points,)
        self._last_hermite = bisect_right(self._ladder, _MOST_HERMITE, 1) - 1
        self._kind, self.error = _kind(rows), 0.0
        # Each group's mode and rung are kept from one point to the next.
        self._records = np.zeros((rows.counts[0], kernels.RECORD))
        self._rungs = np.zeros(rows.counts[0], np.intp)
        even = [part.start for part in part_bounds(len(rows), rows.size + 16, rows.size)]
        cuts = sorted({*rows.starts.searchsorted(even).tolist(), rows.counts[0]})
        self._parts = MemorySource[slice]([slice(*ends) for ends in pairwise(cuts)])

    @property
    def most_points(self) -> int:
        return self._ladder[int(self._rungs.max())]

    def at(self, parameters: Floats, rough: bool = False) -> Point:
        tolerance = _EXACT_MODE if len(self._ladder) == 1 else _ROUGH if rough else _CLOSE
        self._move_rungs(tolerance)
        factor = self.rows.layout.factor(parameters)
        loss, gradient, hessian = self._parts.sum(
            lambda groups: self._integrate(groups, parameters, factor, tolerance)
        )
        self.error = float(self._records[:, ERROR].max())
        if not (exact := self.error <= max(tolerance, _TRUSTED)):
            gradient += self._moving_nodes(parameters, factor)
        noise = float(np.minimum(self._records[:, ERROR], tolerance).sum())
        return Point(parameters, loss, gradient, hessian, exact, noise)

    def gradient(self, parameters: Floats) -> Floats:
        return self.at(parameters).gradient

    def effects(self, parameters: Floats) -> list[Effects]:
        factor = self.rows.layout.factor(parameters)

        def find(groups: slice) -> None:
            _, starts, by_row = self._by_row(groups, parameters, factor)
            kernels.find_modes(by_row, starts, 1e-10, self._records[groups])

        self._parts.map(find)
        inverse = self._inverse_cholesky()
        return [Effects(self._pair(MODE).copy(), np.einsum("gba,gbc->gac", inverse, inverse))]

    def _move_rungs(self, tolerance: float) -> None:
        """Up from those that are sure to fail, and down from those that an earlier point needed."""
        if self.error <= tolerance and self.most_points <= _MOST_HERMITE:
            return
        excess = self._records[:, ERROR] / tolerance
        self._rungs += (excess > 1).astype(np.intp) + (excess > _RUNG_GAIN)
        self._rungs -= (excess < 1 / _RUNG_GAIN) & (self._rungs > self._last_hermite)
        np.minimum(self._rungs, len(self._ladder) - 1, out=self._rungs)

    def _by_row(
        self, groups: slice, parameters: Floats, factor: Floats
    ) -> tuple[slice, Ints, Floats]:
        """Some groups' rows, where each group begins in them, and the rows as kernels take them."""
        rows, starts = self.rows, self.rows.starts[groups.start : groups.stop + 1]
        own = slice(starts[0], starts[-1])
        by_row = np.empty((5, own.stop - own.start))
        # One product gives the predictor and both loadings.
        coefficients = np.zeros((3, rows.columns.shape[1]))
        coefficients[kernels.PREDICTOR, : rows.n_fixed] = parameters[: rows.n_fixed]
        coefficients[kernels.LOADINGS :, rows.n_fixed :][: self._effects] = factor.T
        np.dot(coefficients, rows.columns[own].T, out=by_row[:3])
        by_row[kernels.PREDICTOR] += rows.offset[own]
        by_row[kernels.OUTCOME], by_row[kernels.WEIGHT] = rows.y[own], rows.weight[own]
        return own, starts - own.start, by_row

    def _integrate(
        self, groups: slice, parameters: Floats, factor: Floats, tolerance: float
    ) -> tuple[float, Floats, Floats]:
        rows, (own, starts, by_row) = self.rows, self._by_row(groups, parameters, factor)
        gradient, covariance = np.zeros(rows.size), np.zeros((rows.size, rows.size))
        moments = np.empty((3 * self._effects, by_row.shape[1]))
        work = np.empty((2, max(_WORK, PADDING * self._ladder[-1] ** self._effects)))
        loss = kernels.integrate(
            rows.columns[own.start : own.stop + PADDING], by_row, self._kind, starts, factor,
            rows.layout.entries, *_rules(self._ladder, self._effects), tolerance,
            self._records[groups], self._rungs[groups], work, gradient, covariance, moments,
        )  # fmt: skip
        return loss, gradient, self._information(own, moments) - covariance

    def _information(self, own: slice, moments: Floats) -> Floats:
        """The rows' Hessian at given effects, averaged over the effects' posterior."""
        rows, fixed = self.rows, self.rows.n_fixed
        columns, out = rows.columns[own], np.empty((rows.size, rows.size))
        gram = products.gram(Block(columns, 1 + columns.shape[1]), moments[0])
        out[:fixed, :fixed] = gram[1 : 1 + fixed, 1 : 1 + fixed]
        entries = rows.layout.entries.T.tolist()
        for j, (row, across) in enumerate(entries, fixed):
            # An entry's column is a random column times one of u and v.
            powers = [_FIRST[across], *_SECOND[across][: self._effects]]
            sums = np.dot(moments[powers] * columns[:, fixed + row], columns)
            out[j, :fixed] = out[:fixed, j] = sums[0, :fixed]
            out[j, fixed:] = [sums[1 + b, fixed + a] for a, b in entries]
        return out

    def _pair(self, first: int) -> Floats:
        return self._records[:, first : first + self._effects]

    def _inverse_cholesky(self) -> Floats:
        first, below, second = self._records[:, CHOLESKY : CHOLESKY + 3].T
        inverse = np.zeros((len(first), 2, 2))
        inverse[:, 0, 0], inverse[:, 1, 1] = 1 / first, 1 / second
        inverse[:, 1, 0] = -below / (first * second)
        return inverse[:, : self._effects, : self._effects]

    def _moving_nodes(self, parameters: Floats, factor: Floats) -> Floats:
        """The nodes follow the parameters. With too few of them, that adds to the gradient."""
        rows, effects, inverse = self.rows, self._effects, self._inverse_cholesky()
        groups, loadings = rows.groups[0], rows.random @ factor
        lost = self._records[:, LOST_SPREAD + np.array([[0, 1], [1, 2]])][:, :effects, :effects]
        by_curvature = inverse.transpose(0, 2, 1) @ lost @ inverse / 2

        def solve(by_row: Floats) -> Floats:
            sums = np.column_stack([np.bincount(groups, c, len(inverse)) for c in by_row.T])
            whitened = np.einsum("gab,gb->ga", inverse, sums) + self._pair(MEAN_SLOPE)
            adjoint: Floats = np.einsum("gba,gb->ga", inverse, whitened)[groups]
            return adjoint

        modes = self._pair(MODE)[groups]
        log_odds = rows.predictors(parameters) + np.einsum("ij,ij->i", loadings, modes)
        sensitivity = np.einsum("iab,ib->ia", by_curvature[groups], loadings)
        return rows.through_modes(log_odds, loadings, modes, sensitivity, solve)
