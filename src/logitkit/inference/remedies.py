"""What to report when the data is separated."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.data.source import Source
from logitkit.families.family import class_shares
from logitkit.lazy import linalg
from logitkit.solve.loop import EXACT, PRACTICAL, Solution
from logitkit.solve.maximum import Maximum, Optimum, exact_optimum, not_converged
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise

#: The prior's standard deviation (Gelman, Jakulin, Pittau and Su 2008 use this scale).
PRIOR_SD = 2.5
#: The log-likelihood that keeping the limits may cost, against the posterior's own mode.
_LEEWAY = 10.0
#: Limits so many of the prior's SDs from zero come from a far origin, as in `timestamp * group`.
_BEYOND_THE_PRIOR = 1e4
#: The SD of the prior for such a coefficient, as a multiple of its size.
_WIDE = 10
#: More of Newton's steps than a fit under the prior takes, unless the limits are wild.
_PLENTY_OF_STEPS = 30
#: Log odds whose probability is exactly 0 or 1 in double precision.
_CERTAIN = 750


@dataclass(frozen=True)
class Separation:
    """Some rows can be predicted perfectly, so some coefficients have no finite maximum."""

    #: Those coefficients, named as in `model.coef`.
    terms: list[str] | list[tuple[Any, str]]
    type: Literal["complete", "quasi-complete"]
    remedy: Literal["shrink", "limit", "firth"]
    #: Rows or, for a multinomial outcome, pairs of a row and a class that it does not have.
    n_perfectly_predicted: int
    #: For each term "+inf", "-inf", "either", or "unknown" where finding out would take long.
    status: list[str]
    #: For each term whose column is 0 or 1, the events and the total where it is 1.
    events: list[tuple[float, float] | None] = field(default_factory=list)
    #: The terms whose column separates by itself, without any other's help.
    alone: list[str] | list[tuple[Any, str]] = field(default_factory=list)


@dataclass(frozen=True)
class ColumnFacts:
    """By slot."""

    sd: Floats
    indicator: Mask
    #: For an indicator, each class's total where it is 1: classes by slots.
    class_totals: Floats


def column_facts(design: DesignMatrix) -> ColumnFacts:
    classes = len(design.class_weights)

    def on_block(block: Block) -> Floats:
        raw, y, weight = block.replace(centre=None), block.outcomes(), block.weights()
        shares = class_shares(y, classes)
        return np.array([products.transposed(raw, weight * share) for share in shares])

    totals, others = design.source.sum(lambda block: (on_block(block), _other_values(block)))
    sd = design.moments()[1]
    n = design.total_weight
    return ColumnFacts(sd * np.sqrt(n / (n - 1) if n > 1 else 1), others == 0, totals)


def indicators(source: Source[Block]) -> Mask:
    """By slot: whether the column holds nothing but 0 and 1."""
    return source.sum(_other_values) == 0  # type: ignore[no-any-return]


def _other_values(block: Block) -> Floats:
    """By slot: 1 if some row that counts has a value other than 0 or 1."""
    counted = (block.weights() > 0)[:, None]

    def has_other_values(values: Floats) -> Any:
        return ((values != 0) & (values != 1) & counted[: len(values)]).any(axis=0)

    others, dense = (
        np.zeros(block.width),
        has_other_values(block.dense[:16]),
    )  # most columns tell at once
    dense[~dense] = has_other_values(block.dense[:, ~dense])
    others[1 : 1 + len(dense)] = dense
    if block.sparse is not None:
        values, first = block.sparse.data, block.width - block.sparse.shape[1]
        others[first + block.sparse.indices[(values != 0) & (values != 1)]] = 1
    return others


def shrink(maximum: Maximum, facts: ColumnFacts, max_iter: int, row_weight: float = 1.0) -> Optimum:
    """Settle the directions that diverge by a normal prior on their slopes, and move no other.

    The prior is per unit of an indicator, else per two SDs. `row_weight` is the weight that stands
    for one observation. Left to itself, the posterior's mode would also move the estimable
    functions from their limits. The objective returned is tilted just enough to prevent that, so
    it has its minimum at the estimate, and its profiles allow for every coefficient's uncertainty.
    """
    assert maximum.separated is not None
    objective, flat = maximum.objective, maximum.separated.flat
    unit = np.where(facts.indicator | (facts.sd == 0), 1.0, 2 * facts.sd)
    precision = row_weight * np.square(unit / PRIOR_SD)
    precision[0] = 0.0
    ridge = objective.family.by_parameter(precision) * maximum.separated.diverging
    posterior = objective.but(ridge=ridge)
    if maximum.separated.complete:
        return exact_optimum(posterior, max_iter=max_iter)

    limit, scale = maximum.optimum, np.sqrt(ridge)
    start = limit.theta - flat @ np.linalg.lstsq(flat * scale[:, None], limit.theta * scale)[0]
    found = _mode_near_zero(maximum, posterior, start, max_iter, row_weight)
    posterior, solution = found or _mode_near_null(maximum, posterior, max_iter, row_weight)
    if solution.status != "converged":
        raise not_converged(solution)
    # The flat directions are flat only to rounding error, which a long way along them adds up.
    theta = solution.theta - limit.factor(limit.objective.evaluate(solution.theta).gradient)
    tilt = -posterior.evaluate(theta).gradient
    return exact_optimum(posterior.but(tilt=tilt, level=-float(tilt @ theta)), theta, max_iter)


def _mode_near_zero(
    maximum: Maximum, posterior: Objective, start: Floats, max_iter: int, row_weight: float
) -> tuple[Objective, Solution] | None:
    """The posterior, widened if it must be, and its mode at the limit; None if zero is too far."""
    assert maximum.separated is not None and posterior.ridge is not None
    objective, limit, ridge = maximum.objective, maximum.optimum, posterior.ridge
    direction, dimensions = maximum.separated.direction, maximum.separated.flat.shape[1]
    farthest = _BEYOND_THE_PRIOR**2 * row_weight
    if ridge @ start**2 > farthest:
        return None
    start = _pushed_apart(posterior, start, direction, -math.inf)
    solution = _mode_at_the_limit(maximum, posterior, start, min(max_iter, _PLENTY_OF_STEPS))
    # A limit that rests on few rows can be wild, and the separated rows are then predicted well
    # only by slopes far outside the prior. It is widened until such slopes are typical of it.
    loss, leeway = solution.point.loss, (_LEEWAY + dimensions) * row_weight
    suspect = loss > limit.loss + leeway
    if suspect and loss > optimise(posterior, PRACTICAL, max_iter=max_iter).point.value + leeway:
        start = _pushed_apart(objective, start, direction, limit.loss + leeway)
        if (distance := float(ridge @ start**2)) > farthest:
            return None
        posterior = objective.but(ridge=ridge * min(row_weight / distance, 1.0))
        solution = _mode_at_the_limit(maximum, posterior, start, max_iter)
    elif solution.status == "max_iter":
        solution = _mode_at_the_limit(maximum, posterior, solution.theta, max_iter)
    return posterior, solution


def _mode_near_null(
    maximum: Maximum, posterior: Objective, max_iter: int, row_weight: float
) -> tuple[Objective, Solution]:
    """The same with the prior centred where the log odds are nearest to the null model's."""
    assert maximum.separated is not None and posterior.ridge is not None
    objective, theta, flat = maximum.objective, maximum.optimum.theta, maximum.separated.flat
    null, free, ridge = objective.start(), objective.free_mask(), posterior.ridge
    root = objective.hessian_root(null)
    moves = root @ flat[free]
    sizes = np.linalg.norm(moves, axis=0)
    mean = theta - flat @ (np.linalg.lstsq(moves / sizes, root @ (theta - null)[free])[0] / sizes)
    solution = _mode_at_the_limit(maximum, posterior.but(prior_mean=mean), mean, max_iter)
    # A centre taken from the data is no evidence, so the errors come from a wide prior about zero.
    widened = ridge / (1 + ridge * np.square(_WIDE * solution.theta) / row_weight)
    return posterior.but(ridge=widened), solution


def _pushed_apart(objective: Objective, theta: Floats, push: Floats, enough: float) -> Floats:
    """Along the separating direction in doubling steps, while that helps and until it is enough.

    Newton's steps are short where the loss is linear, and crossed cutpoints make it infinite.
    """
    value = objective.evaluate(theta).value
    while value > enough:
        if not (further := objective.evaluate(theta + push).value) < value and value < math.inf:
            break
        theta, push, value = theta + push, 2 * push, further
    return theta


def _mode_at_the_limit(
    maximum: Maximum, posterior: Objective, start: Floats, max_iter: int
) -> Solution:
    """The posterior's mode among the thetas at which every estimable function has its limit."""
    assert maximum.separated is not None
    flat = maximum.separated.flat
    moving = flat.any(axis=1)
    # Each direction is 1 in a parameter that the limit dropped, and 0 in the others dropped.
    dropped = moving & ~maximum.separated.limit.free_mask()
    kept = np.flatnonzero(moving & ~dropped)
    estimable = np.zeros((posterior.size, len(kept)))
    estimable[kept, np.arange(len(kept))] = 1.0
    estimable[dropped] = -np.linalg.solve(flat[dropped].T, flat[kept].T)
    held = estimable if len(kept) else None
    return optimise(posterior.but(free=moving), EXACT, start, max_iter, held=held)


def shrunk_root(shrunk: Optimum, flat: Floats, limit_root: Floats, row_weight: float) -> Floats:
    """The covariance's root: the limit's for what is estimable, and the posterior's given that.

    `limit_root` may be a sandwich. The separated rows need none: their residuals are near zero
    whatever the truth is, so only the model can speak for them.
    """
    upper, free = shrunk.factor.upper, shrunk.objective.free_mask()
    axes, triangle = np.linalg.qr(upper @ flat[free])
    settled = linalg.solve_triangular(triangle, flat.T, "T").T
    following = limit_root - settled @ (axes.T @ (upper @ limit_root[free]))
    return np.hstack([following, np.sqrt(row_weight) * settled])


def separating_alone(design: DesignMatrix, slots: Ints) -> Ints:
    """Those slots whose column has some class all on one side of a value, cleanest gap first."""
    classes = len(design.class_weights)

    def ranges(block: Block) -> Floats:
        """By class, the highest value of each column and of its negative."""
        y, counted = block.outcomes(), block.weights() > 0
        members = [share > 0 for share in class_shares(y, classes)]
        highest = np.full((classes, 2, block.width), -np.inf)
        for part, tile, rest in products.pieces(block):
            for k, rows in enumerate(member[part] & counted[part] for member in members):
                if rows.any():
                    pieces = [tile[rows]] if rest is None else [tile[rows], rest[rows]]
                    ends = [np.hstack([_highest(s * p) for p in pieces]) for s in (1, -1)]
                    np.maximum(highest[k], ends, out=highest[k])
        return highest[:, :, slots]

    highest = design.source.reduce(ranges, lambda a, b: np.maximum(a, b))
    gaps = np.full(len(slots), -np.inf)
    for k in range(classes):
        own, others = highest[k], np.delete(highest, k, axis=0).max(axis=0)
        gaps = np.maximum(gaps, (-own - others[::-1]).max(axis=0))
    order = np.argsort(gaps <= 0, kind="stable")
    return slots[order[gaps[order] >= 0]]


def _highest(matrix: Any) -> Floats:
    highest = matrix.max(axis=0)
    return np.ravel(highest if isinstance(highest, np.ndarray) else highest.toarray())


def at_the_limit(maximum: Maximum) -> Floats:
    """Finite coefficients that give the separated rows a probability of exactly 0 or 1."""
    assert maximum.separated is not None
    optimum = maximum.optimum
    finite_part = largest_log_odds(maximum.objective, optimum.theta)
    return optimum.theta + (_CERTAIN + finite_part) * maximum.separated.direction


def largest_log_odds(objective: Objective, theta: Floats) -> float:
    """In size, of any row and without its offset."""
    family = objective.family
    return objective.design.source.reduce(
        lambda block: float(family.moves(block, theta).max(initial=0)), max
    )
