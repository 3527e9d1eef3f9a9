"""Finding the rows that can be predicted perfectly, and the coefficients that diverge to do it.

If an exact Newton step changes no row's log odds by as much as 1, no direction separates those
rows (Stiemke's lemma). That clears ordinary data at no cost. Otherwise the rows that the step
does move are set aside until the rest, the core, are cleared. A separating direction must leave
the core unmoved, so the linear program is over the core's null space and the rows set aside
alone: for a level with no events, one variable.
"""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.families.binomial import BINOMIAL
from logitkit.solve import factors
from logitkit.solve.cone import LEAST_MARGIN, Cone
from logitkit.solve.loop import Accuracy
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise
from logitkit.solve.pairs import Pairs, RowTest, signs
from logitkit.solve.rank import Rank, find_rank

#: The lemma asks for less than 1. The rest is room for rounding.
CLEARED_BELOW = 0.5
#: Beyond these log odds a row is too faint in the Hessian for the lemma to be trusted with it.
_FAINT = 18.0
#: After this many tries to clear a core, the linear program gets every row.
_MOST_ATTEMPTS = 10


@dataclass
class Separated:
    #: Along this direction every row that can be is predicted perfectly, by a margin of at least 1.
    direction: Floats
    #: The objective that is left in the limit, over the parameters that still matter.
    limit: Objective
    #: The parameters, on uncentred columns, that have no finite maximum.
    diverging: Mask
    #: The rows, or for more classes the pairs of a row and another class, predicted perfectly.
    n_perfect: int
    complete: bool
    #: In columns, the directions in which the limit's likelihood does not change.
    flat: Floats
    _cone: Cone
    _functions: Floats
    _inside: Floats
    _perfect_weight: float

    @property
    def sign_work(self) -> float:
        """A measure of how long `signs` may take, the same for repeated rows as for weights."""
        return self._perfect_weight * len(self._inside) ** 2

    def signs(self) -> Floats:
        """For each diverging parameter +1 or -1, or NaN if separating directions go both ways."""
        return self._cone.signs(self._functions, self._inside)


def find_separation(objective: Objective, theta: Floats, order: Ints) -> Separated | None:
    """`theta` is as far as Newton's method has got, and `order` lists the free slots."""
    pairs = Pairs(objective, order)
    binary, theta = pairs.binary, np.concatenate([np.zeros(pairs.extra), theta])
    aside, rank = _find_core(binary, theta, pairs.order)
    if not len(rank.dropped):
        return None
    spread = np.hypot(*binary.design.moments())[rank.dropped]
    null, noise = rank.null_space / spread, max(1e-9, 8 * binary.design.precision)

    def constraints(block: Block) -> tuple[Ints, Floats, Floats]:
        return _constraints(block, aside(block), null, noise)

    rows = binary.design.source.derive(lambda block: constraints(block)[1])
    cone = Cone(rows.store() if rows.in_memory else rows, len(spread))
    found = cone.widest(guess=theta[rank.dropped] * spread)
    if found is None:
        return None
    inside = found

    def margins(block: Block) -> Floats:
        """How far the direction moves each row's log odds its own way: 0 unless it is separated."""
        (which, units, lengths), out = constraints(block), np.zeros(len(block))
        out[which] = np.where(units @ inside > LEAST_MARGIN, units @ inside * lengths, 0.0)
        return out

    def tally(block: Block) -> list[tuple[int, int, float, float]]:
        moved, weight = margins(block), block.weights()
        least = moved.min(where=moved > 0, initial=np.inf)
        counts = int(np.count_nonzero(moved)), int(np.count_nonzero(weight))
        return [(*counts, float(weight @ (moved > 0)), least)]

    perfect, counted, weight, least = np.array(binary.design.source.sum(tally)).T
    # Rows set aside that no direction moves rejoin the core, which may shrink its null space.
    core = binary.design.derive(lambda block: BINOMIAL.in_the_limit(block, margins(block) > 0))
    rank = find_rank(core, pairs.order)
    if not len(rank.dropped):  # a far outlier made the other rows' margins look like zero
        return None
    own = slice(pairs.extra, None)
    limit = pairs.without(lambda block: margins(block) > 0).but(free=rank.independent[own])
    diverging = np.count_nonzero(_uncentred(objective, rank.null_space[own]), axis=1) > 0
    return Separated(
        (null @ inside)[own] / least.min(), limit, diverging, int(perfect.sum()),
        perfect.sum() == counted.sum(), rank.null_space[own], cone,
        _uncentred(objective, null[own])[diverging],
        inside, float(weight.sum()),
    )  # fmt: skip


def _find_core(objective: Objective, theta: Floats, order: Ints) -> tuple[RowTest, Rank]:
    """A test for the rows set aside, and the rank of the others, which are cleared."""
    aside = _favoured(theta, 0.0, with_offset=False)
    design = _without(objective.design, aside)
    if design.total_weight == 0:  # theta itself separates every row
        return aside, find_rank(design, order)
    aside = _favoured(theta, _FAINT, with_offset=True)
    for attempt in range(_MOST_ATTEMPTS):
        design = _without(objective.design, aside)
        rank = find_rank(design, order)
        if not rank.independent.any():
            return aside, rank
        core = objective.but(design=design, free=rank.independent)
        if attempt:
            theta = optimise(core, Accuracy(0.05, proved=False), theta, max_iter=12).theta
        point = core.evaluate(theta, hessian=True)
        assert point.hessian is not None
        factor = factors.cholesky(point.hessian, core.free, 1e-8) or factors.by_qr(core, theta)
        if factor is None:
            break
        moving = _favoured(-factor(point.gradient), CLEARED_BELOW / 2, with_offset=False)
        doubtful = _either(moving, _favoured(theta, 1.5 * _FAINT, with_offset=True))
        if not _count(design, doubtful):
            return aside, rank
        aside = _either(aside, doubtful)

    def every_row(block: Block) -> Mask:
        return signs(block) != 0  # type: ignore[no-any-return]

    return every_row, find_rank(_without(objective.design, every_row), order)


def _favoured(coef: Floats, beyond: float, with_offset: bool) -> RowTest:
    return lambda block: signs(block) * products.scores(block, coef, with_offset) > beyond


def _either(first: RowTest, second: RowTest) -> RowTest:
    return lambda block: first(block) | second(block)


def _without(design: DesignMatrix, test: RowTest) -> DesignMatrix:
    return design.derive(lambda block: BINOMIAL.in_the_limit(block, test(block)))


def _count(design: DesignMatrix, test: RowTest) -> int:
    return design.source.sum(lambda block: int(test(block).sum()))


def _constraints(
    block: Block, rows: Mask, null: Floats, noise: float
) -> tuple[Ints, Floats, Floats]:
    """The rows that the null space moves: their numbers, and their moves' directions and sizes."""
    which = np.flatnonzero(rows)
    chosen, moves = block.take(which), np.empty((len(which), null.shape[1]))
    for part, tile, rest in products.pieces(chosen):
        moves[part] = products.piece_times(tile, rest, null)
        cancelled = products.piece_times(abs(tile), None if rest is None else abs(rest), abs(null))
        moves[part][np.abs(moves[part]) <= noise * cancelled] = 0.0
    lengths = np.linalg.norm(moves, axis=1)
    moved = lengths > 0
    units = moves[moved] * (signs(chosen)[moved] / lengths[moved])[:, None]
    return which[moved], units, lengths[moved]


def _uncentred(objective: Objective, directions: Floats) -> Floats:
    """Directions (in columns) for the user's own columns, with exact zeros where terms cancel."""
    directions, design = directions.copy(), objective.design
    for equation in objective.by_slot(directions):
        slopes = equation[1 : 1 + len(design.centre)]
        cancelled = np.abs(equation[0]) + np.abs(design.centre) @ np.abs(slopes)
        equation[0] -= design.centre @ slopes
        equation[0, np.abs(equation[0]) <= 1e-9 * cancelled] = 0.0
    return directions
