"""Profiles of the levels of a large factor, each from its own rows.

Moving a level's coefficient moves that level's rows and the reference level's. All other rows move
only through the *common* parameters, those of no level, and so little that their loss is all but a
quadratic. With that quadratic in their place, the other levels drop out, and what is left is a
problem of a few rows and parameters. A bound on the quadratic's error says whether its answer
stands, or is only a start for the search over all the rows.

Points are whitened, as in `secant_profile`.
"""

from typing import Self

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block, join
from logitkit.inference.secant_profile import Ends, follow
from logitkit.solve.objective import Objective

#: It pays with at least so many levels, and at most so many parameters in each one's problem.
_FEWEST_LEVELS, _MOST_PARAMETERS = 20, 64
#: With fewer rows times classes, a round over all of them is as quick as a small problem.
_FEWEST_OUTCOMES = 10_000
#: The reference level's rows hardly move either once there are this many for each of the level's.
_LARGE_REFERENCE = 200
#: In chi-squared. It moves a 95% limit by about 5e-6 standard errors.
_MOST_ERROR = 2e-5


class LevelProfiles:
    """Around the minimum `theta` of an objective whose inverse Hessian there is root root'."""

    @classmethod
    def of(cls, objective: Objective, theta: Floats, root: Floats) -> Self | None:
        """None unless one factor has most of the parameters, and the loss is a sum over rows."""
        design, family = objective.design, objective.family
        source, width = design.source, design.width
        if not source.in_memory or not family.can_be_sampled:
            return None
        if design.n_rows * family.classes < _FEWEST_OUTCOMES or not _has_codes(next(iter(source))):
            return None
        counts = source.sum(
            lambda block: np.array([np.bincount(c, minlength=width) for c in block.columns[2].T])
        )
        factor = int(np.count_nonzero(counts, axis=1).argmax())
        n_levels = int(np.count_nonzero(counts[factor, 1:]))
        size = family.size(width - n_levels + 1)
        if n_levels < _FEWEST_LEVELS or size > _MOST_PARAMETERS:
            return None
        return cls(objective, theta, root, factor, counts[factor])

    def __init__(
        self, objective: Objective, theta: Floats, root: Floats, factor: int, counts: Ints
    ) -> None:
        """`factor` is a column of the rows' codes, and `counts` has its rows by slot."""
        self._objective, self._theta, self._root = objective, theta, root
        whole = join(list(objective.design.source))
        codes = whole.columns[2]
        self._levels = 1 + np.flatnonzero(counts[1:])
        self._rows_by_slot = np.split(np.argsort(codes[:, factor]), np.cumsum(counts)[:-1])

        # In the small problems, the first level's slot serves every level.
        self._slots = np.setdiff1d(np.arange(whole.width), self._levels[1:])
        self._own_slot = int(np.searchsorted(self._slots, self._levels[0]))
        renumbered = np.searchsorted(self._slots, np.arange(whole.width)).astype(np.int32)
        renumbered[self._levels] = self._own_slot
        self._rows = whole.replace(codes=renumbered[codes], width=len(self._slots))

        places, is_free = objective.places(self._slots), np.asarray(root.any(axis=1))
        self._own = objective.family.places(np.array([self._own_slot]), len(self._slots))
        common = np.setdiff1d(np.flatnonzero(is_free[places]), self._own)
        # The constants go last. Their axes then move no other parameter, nor any level's rows.
        constants = np.isin(common, self._own - self._own_slot)
        self._common = np.concatenate([common[~constants], common[constants]])
        self._common_axes, self._common_root = np.linalg.qr(root[places[self._common]].T)
        self._is_free = np.all(objective.by_slot(is_free), axis=0)

        others = whole.replace(weight=whole.weights() * (codes[:, factor] != 0))
        self._level_moves = self._largest_moves(others)
        self._reference_moves = self._largest_moves(whole.take(self._rows_by_slot[0]))

    def _largest_moves(self, rows: Block) -> Floats:
        """For a unit along each common axis, the most that any of these rows moves."""
        steps = self._common_axes.T @ self._root.T
        family = self._objective.family
        return np.array([family.largest_move(rows, self._theta, step) for step in steps])

    def levels_of(self, functions: Floats) -> Ints:
        """The slot of the one level that each function involves, or else 0."""
        involved = np.any(self._objective.by_slot(functions)[:, self._levels], axis=0)
        slots = self._levels[involved.argmax(axis=0)]
        return np.where((involved.sum(axis=0) == 1) & self._is_free[slots], slots, 0)

    def follow(self, levels: Ints, axes: Floats, starts: Floats, z: Floats) -> Ends:
        """As `secant_profile.follow`, given the level of each axis. Unproved ends are unsettled."""
        distinct, numbers = np.unique(levels, return_inverse=True)
        known = [self._problem(slot) for slot in distinct]
        problems = [known[number] for number in numbers]
        bases = [problem.axes for problem in problems]

        def heights(points: Floats, active: Ints) -> tuple[Floats, Floats]:
            found = [problems[k].height(point) for k, point in zip(active, points, strict=True)]
            return np.array([rise for rise, _ in found]), np.array([slope for _, slope in found])

        def inward(points: Floats) -> Floats:
            return np.array([point @ basis for point, basis in zip(points, bases, strict=True)])

        points, chi2, settled = follow(heights, inward(axes), inward(starts), z)
        errors = np.array([one.error(point) for one, point in zip(problems, points, strict=True)])
        outward = np.array([basis @ point for basis, point in zip(bases, points, strict=True)])
        return Ends(outward, chi2, settled & (errors < _MOST_ERROR))

    def _problem(self, level: int) -> "_LevelProblem":
        slots = self._slots.copy()
        slots[self._own_slot] = level
        places, n_common = self._objective.places(slots), len(self._common)
        own_root = self._root[places[self._own]]
        shared = own_root @ self._common_axes
        own_axes, apart = np.linalg.qr(own_root.T - self._common_axes @ shared.T)
        root = np.zeros((len(places), n_common + len(self._own)))
        root[self._common, :n_common] = self._common_root.T
        root[self._own] = np.hstack([shared, apart.T])

        rows, reference, moves = self._rows_by_slot[level], self._rows_by_slot[0], self._level_moves
        if len(reference) < _LARGE_REFERENCE * len(rows):
            rows = np.concatenate([reference, rows])
        else:
            moves = np.maximum(moves, self._reference_moves)
        axes = np.hstack([self._common_axes, own_axes])
        objective, theta = self._objective, self._theta[places]
        return _LevelProblem(objective, self._rows.take(rows), places, theta, root, axes, moves)


def _has_codes(block: Block) -> bool:
    return block.codes is not None and block.codes.shape[1] > 0


class _LevelProblem:
    """Some rows' own loss and a quadratic for the rest, at the parameters theta + root @ point."""

    def __init__(
        self, objective: Objective, rows: Block, places: Ints, theta: Floats, root: Floats,
        axes: Floats, moves: Floats,
    ) -> None:  # fmt: skip
        #: This problem's axes among the whole's: the common ones, then the level's own.
        self.axes = axes
        self._family, self._rows, self._theta, self._root = objective.family, rows, theta, root
        self._moves = moves
        self._loss, self._gradient, curvature = self._family.evaluate(rows, theta, True)
        hessian = self._family.hessian(rows, curvature, 0.0, False)
        #: The whitened Hessian of all but these rows, and the part of it that is a penalty's.
        self._rest = np.eye(root.shape[1]) - root.T @ hessian @ root
        ridge = np.zeros(len(places)) if objective.ridge is None else objective.ridge[places]
        self._penalty = (root.T * ridge) @ root

    def height(self, point: Floats) -> tuple[float, Floats]:
        change, pull = self._root @ point, self._rest @ point
        loss, gradient, _ = self._family.evaluate(self._rows, self._theta + change, False)
        rise = loss - self._loss - self._gradient @ change + pull @ point / 2
        return float(rise), (gradient - self._gradient) @ self._root + pull

    def error(self, point: Floats) -> float:
        """A bound on the quadratic's error in chi-squared.

        A row that moves by m keeps its curvature within a factor of exp(m).
        """
        largest_move = float(np.abs(point[: len(self._moves)]) @ self._moves)
        quadratic = float(point @ (self._rest - self._penalty) @ point)
        return abs(quadratic) * float(np.expm1(min(largest_move, 100.0))) / 3
