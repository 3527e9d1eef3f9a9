"""The one stopping test: a bound on how far the objective can still fall.

The loss lies above a plane for every vector of residuals, by convex duality, and the least of
that plane plus the penalty is a lower limit on the optimum. Both proofs here take the residuals
that a Newton step would give if they were linear in it. These are valid residuals only while the
step moves no row's log odds far (Bach 2010), which is what exposes a far outlier: its curvature
makes the decrement tiny, but each step moves it by 1. Bounds are on the decrement's scale, which
is twice the objective's excess.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.source import MemorySource
from logitkit.families.binomial import BINOMIAL
from logitkit.families.family import SAFE_MOVE, MatrixFree
from logitkit.solve import constants, costs, factors
from logitkit.solve.factors import Inverse
from logitkit.solve.objective import Curved, Objective, Point, Terms
from logitkit.solve.quadratic import Quadratic


class Proof(NamedTuple):
    """Twice the objective's excess at theta is at most `bound`."""

    theta: Floats
    bound: float = math.inf
    #: How far the proof's residuals are from theta's: a bound on 4 Σ change² / weight.
    residual_shift: float = 0.0


class Reach(NamedTuple):
    """The longest row, which bounds how far a step moves any log odds without reading them."""

    #: What each column is divided by, and the length of the longest row after that.
    scale: Floats
    length: float

    @classmethod
    def of(cls, objective: Objective, scale: Floats) -> "Reach":
        squares = partial(products.row_squares, factors=scale**-2)
        longest = objective.design.source.reduce(lambda b: squares(b).max(initial=0.0), max)
        return cls(scale, math.sqrt(longest))

    def most_move(self, step: Floats) -> float:
        return self.length * float(np.linalg.norm(step * self.scale))


@dataclass
class Floor:
    """The Hessian of some `rows` at `theta`, `share` of which is at most the true one there.

    It is given either as an inverse, with the ridge, or as the loss's own matrix.
    """

    rows: Objective
    theta: Floats
    share: float = 1.0
    inverse: Inverse | None = None
    matrix: Quadratic | None = None
    #: Whether it is the true one.
    exact: bool = False
    #: The least weight that any row's log odds have in it, if known.
    least_curvature: float = 0.0
    #: The rows' curvature at theta, and their reach, if known. Both save reading the rows.
    curved: Curved | None = None
    reach: Reach | None = None


class _Model(NamedTuple):
    """The step to the minimum of a quadratic model, its rate of fall and its curvature."""

    goal: Floats
    step: Floats
    decrement: float
    curvature: float


class _Strain(NamedTuple):
    """What it takes to change the residuals as a floor's step says, at the rows' curvature now."""

    #: How many times the floor's own estimate that costs.
    cost: float
    #: The largest change in any row's residual, as a multiple of its curvature.
    move: float
    #: A typical p (1 - p) of the rows that it changes, in the floor, over the most that can be.
    variance: float = 1.0


def by_hessian(
    objective: Objective, point: Point, floor: Floor, target: float, in_place: bool
) -> Proof:
    """Prove the point or, given its exact Hessian and unless `in_place`, a Newton step beyond."""
    theta = point.theta
    if not floor.share or (model := _minimum(objective, point, floor, target)) is None:
        return Proof(theta)
    exact = floor.exact and floor.theta is theta
    least_left = constants.LEFT_BY_LIFT if floor.inverse is None else constants.LEFT_BY_ROUNDING

    def proof(strain: _Strain) -> Proof:
        cost, move = max(strain.cost / floor.share, 1.0), strain.move / floor.share
        if not move <= SAFE_MOVE:
            return Proof(theta)
        if exact and not in_place:
            bound = model.decrement * max(move**2 / 2, least_left)
            return Proof(model.goal, bound, bound)
        bound = 2 * (model.decrement - model.curvature) + (1 + move) * cost * model.curvature
        return Proof(theta, bound, strain.variance * model.curvature / floor.share)

    best = proof(_Strain(1.0, 0.0))
    if best.bound <= target or exact:
        for strain in _strains(objective, point, floor, model):
            if (best := proof(strain)).bound <= target:
                break
    return best


def _minimum(objective: Objective, point: Point, floor: Floor, target: float) -> _Model | None:
    theta = point.theta
    if floor.inverse is not None:
        step = -floor.inverse(point.gradient)
        decrement = abs(float(point.gradient @ step))
        return _Model(theta + step, step, decrement, decrement)
    assert floor.matrix is not None
    terms = Terms.of(objective, theta)
    slope = point.gradient - terms.ridge * theta
    goal, solved = floor.matrix.minimum(
        terms, theta, slope, 0.0, constants.MODEL_SHORTFALL * floor.share * target
    )
    if not solved:
        return None
    step = goal - theta
    curvature = abs(float(step @ (floor.matrix.times(step) + terms.ridge * step)))
    # Along a flat direction the terms cancel, and their rounding error may hide an outlier's.
    sizes = np.abs(step) @ np.sqrt(np.abs(floor.matrix.hessian.diagonal()))
    curvature += constants.CANCELLATION * float(sizes) ** 2
    return _Model(goal, step, max(terms.fall(point, goal), curvature), curvature)


def _strains(objective: Objective, point: Point, floor: Floor, model: _Model) -> Iterator[_Strain]:
    """Upper bounds, from the cheapest to the tightest."""
    rows, step = floor.rows, model.step
    if floor.theta is point.theta:
        if floor.least_curvature > 0:  # the curvature is the sum of weight × move² over the rows
            yield _Strain(1.0, math.sqrt(model.curvature / floor.least_curvature))
        if floor.reach is not None:
            yield _Strain(1.0, floor.reach.most_move(step))
        yield _Strain(1.0, rows.largest_move(floor.theta, step))
    elif rows.family is BINOMIAL and rows.design.source.in_memory:
        floor.curved = floor.curved or rows.curved(floor.theta).store()
        now = rows.curved(point if rows.design is objective.design else point.theta).store()
        pairs = [(*then, new) for then, (_, new) in zip(floor.curved, now, strict=True)]
        if floor.reach is not None:
            worst = max(float(_shrinkage(old, new).max(initial=0.0)) for _, old, new in pairs)
            yield _Strain(worst, worst * floor.reach.most_move(step))
        parts = MemorySource[tuple[Block, Floats, Floats]](pairs)
        found = np.array(parts.map(lambda part: _row_strain(*part, step)))
        then, since, squares = found[:, :3].sum(axis=0) + 1e-300
        yield _Strain(since / then, found[:, 3].max(), min(4 * squares / then, 1.0))
    else:  # a move of m in a row's log odds leaves at least exp(-m) of its curvature
        drift = rows.largest_move(floor.theta, point.theta - floor.theta)
        worst = math.exp(drift) if drift < 100 else math.inf
        yield _Strain(worst, worst * rows.largest_move(floor.theta, step))


def _shrinkage(old: Floats, new: Floats) -> Floats:
    """By how many times each row's curvature has fallen; 0 if the floor does not rest on it."""
    with np.errstate(over="ignore"):
        return old / np.maximum(new, 5e-324)


def _row_strain(block: Block, old: Floats, new: Floats, step: Floats) -> Floats:
    """The squared changes in residuals over the old curvature, over the new and over the weights,
    and then the largest move."""
    moves = BINOMIAL.moves(block, step)
    with np.errstate(over="ignore", invalid="ignore"):
        change, strained = old * moves, _shrinkage(old, new) * moves
        by_weight = change if block.weight is None else change / np.maximum(block.weight, 5e-324)
        sums = change @ moves, change @ strained, change @ by_weight
        return np.array([*sums, strained.max(initial=0.0)])


def by_gap(
    objective: Objective, point: Point, stiff: Ints, target: float, effort: float,
    overestimate: float,
) -> tuple[Proof, float]:  # fmt: skip
    """The duality gap, which needs a penalty but no Hessian.

    The gradient of an unpenalised parameter must vanish, and rounding keeps that of a `stiff`
    slot large, so a Newton step on these few, the *core*, is taken first. So it is on all that are
    off zero and their bounds, once that costs fewer passes than `effort`.

    That takes passes, and waits until the gap without it is within `overestimate` times the
    target. The second result is that figure for the next time.
    """
    theta, family = point.theta, objective.family
    if not objective.is_penalised or not isinstance(family, MatrixFree):
        return Proof(theta), overestimate
    gap = (_RidgeGap if objective.is_smooth else _LassoGap)(objective, point)
    core = gap.inside
    if not effort or costs.of_core(objective, int(core.sum())) > effort:
        core = core & _core(objective, stiff)
    else:
        overestimate = math.inf
    estimate, only_intercepts = gap.of(core, None), np.count_nonzero(core) <= family.equations
    if not core.any() or estimate > target * (1.0 if only_intercepts else overestimate):
        return Proof(theta, estimate), overestimate

    def corrected(rows: Curved) -> Proof:
        """Change these rows' residuals so that the core is optimal."""
        if (inverse := factors.on_core(objective, rows, core)) is None:
            return Proof(theta)
        step = -inverse(gap.imbalance)
        decrement = abs(float(step @ gap.imbalance))
        if decrement > target:
            return Proof(theta, decrement)
        if rows.reduce(lambda part: family.largest_move(part[0], theta, step), max) > SAFE_MOVE:
            return Proof(theta)
        change = rows.sum(lambda part: family.hessian_times(*part, step))
        return Proof(theta, gap.of(core, change) + (1 + SAFE_MOVE) * decrement, decrement)

    curved, proof = objective.curved(point), Proof(theta)
    if only_intercepts and curved.in_memory:  # a few rows can usually bear so small a change
        proof = corrected(_first_rows(objective, point))
    if not proof.bound <= target:
        proof = corrected(curved)
    return proof, max(2 * estimate / max(proof.bound, target), 1.0)


def gap_estimate(objective: Objective, point: Point, stiff: Ints) -> float:
    """What `by_gap` is likely to find for a ridge, without reading the rows."""
    if objective.ridge is None:
        return math.inf
    return _RidgeGap(objective, point).of(_core(objective, stiff), None)


def _core(objective: Objective, stiff: Ints) -> Mask:
    core = objective.unpenalised.copy()
    core[objective.places(stiff)] = True
    return core


def _first_rows(objective: Objective, point: Point) -> Curved:
    few = slice(int(constants.FEW_ROWS * objective.design.n_rows) + 1)
    block = next(iter(objective.design.source)).take(few)
    if point.curved is None:
        return MemorySource([(block, objective.family.evaluate(block, point.theta, True)[2])])
    return MemorySource([(block, next(iter(point.curved))[1][..., few])])


class _RidgeGap:
    """`_LassoGap` without a lasso or bounds, which is much quicker on a long theta."""

    def __init__(self, objective: Objective, point: Point) -> None:
        self.inside, self.imbalance = objective.free_mask(), point.gradient
        self._variances = objective.prior_variances

    def of(self, core: Mask, change: Floats | None) -> float:
        gradient = self.imbalance if change is None else self.imbalance + change
        step = gradient * self._variances
        step[core] = 0.0
        return float(gradient @ step)


class _LassoGap:
    def __init__(self, objective: Objective, point: Point) -> None:
        theta, terms = point.theta, Terms.of(objective, point.theta)
        self._terms, self._point = terms, point
        lower, upper = terms.orthant(theta)
        #: The parameters that are off zero and their bounds, and the objective's gradient in them.
        self.inside: Mask = (lower < theta) & (theta < upper)
        self.imbalance = point.gradient + terms.lasso * np.sign(theta)

    def of(self, core: Mask, change: Floats | None) -> float:
        """The gap once the loss's gradient has changed so, which makes the core optimal."""
        theta, (ridge, lasso, _, _) = self._point.theta, self._terms
        gradient = self._point.gradient if change is None else self._point.gradient + change
        slope = np.where(core, -lasso * np.sign(theta), gradient)
        return _gap(self._terms, self._point, slope - ridge * theta)


def _gap(terms: Terms, point: Point, slope: Floats) -> float:
    """Twice the most that the objective can fall, if the loss lies above a plane of this slope."""
    ridge, lasso, lower, upper = terms
    theta, size = point.theta, np.abs(slope)
    edge = np.where(slope > 0, lower, upper)
    # A plane steeper than the lasso falls for ever, so it is mixed with the plane at zero loss.
    steep = (size > lasso) & (ridge == 0) & np.isinf(edge)
    mix = float((lasso[steep] / size[steep]).min(initial=1.0))
    excess = np.where(steep, 0.0, np.maximum(mix * size - lasso, 0.0))
    best = np.clip(-np.sign(slope) * excess / np.maximum(ridge, 1e-150), lower, upper)
    fall = (theta - best) * (mix * slope + ridge * (theta + best) / 2)
    fall += lasso * (np.abs(theta) - np.abs(best))
    return 2 * ((1 - mix) * point.loss + float(np.abs(fall).sum()))
