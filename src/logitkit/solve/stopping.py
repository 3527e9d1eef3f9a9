"""The one stopping test: a bound on how far the objective can still fall.

The loss lies above a plane for every vector of residuals, by convex duality, and the least of
that plane plus the penalty is a lower limit on the optimum. Both proofs here take the residuals
that a Newton step would give if they were linear in it. These are valid residuals only while the
step moves no row's log odds far (Bach 2010), which is what exposes a far outlier: its curvature
makes the decrement tiny, but each step moves it by 1. Bounds are on the decrement's scale, which
is twice the objective's excess.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.families.family import SAFE_MOVE, MatrixFree
from logitkit.solve import constants, costs, factors
from logitkit.solve.factors import Inverse
from logitkit.solve.objective import Objective, Point, Terms
from logitkit.solve.quadratic import minimise_quadratic


class Proof(NamedTuple):
    """Twice the objective's excess at theta is at most `bound`."""

    theta: Floats
    bound: float = math.inf
    #: How far the proof's residuals are from theta's, as a sum of squares in standard deviations.
    residual_shift: float = 0.0


@dataclass
class Floor:
    """The Hessian of some `rows` at `theta`, `share` of which is at most the true one there.

    It is given either as an inverse, with the ridge, or as the loss's own matrix.
    """

    rows: Objective
    theta: Floats
    share: float = 1.0
    inverse: Inverse | None = None
    matrix: Array | None = None
    #: Whether it is the true one.
    exact: bool = False
    #: The least weight that any row's log odds have in it, if known.
    least_curvature: float = 0.0


class _Model(NamedTuple):
    """The step to the minimum of a quadratic model, its rate of fall and its curvature."""

    goal: Floats
    step: Floats
    decrement: float
    curvature: float


def by_hessian(
    objective: Objective, point: Point, floor: Floor, target: float, in_place: bool
) -> Proof:
    """Prove the point or, given its exact Hessian and unless `in_place`, a Newton step beyond."""
    theta, fresh = point.theta, floor.theta is point.theta
    share = floor.share
    if not fresh:  # a move of m in a row's log odds leaves at least exp(-m) of its curvature
        share *= math.exp(-floor.rows.largest_move(floor.theta, theta - floor.theta))
    model = _minimum(objective, point, floor, share, target) if share > 1e-12 else None
    if model is None:
        return Proof(theta)
    stepping = fresh and floor.exact and not in_place
    least_left = constants.LEFT_BY_LIFT if floor.inverse is None else constants.LEFT_BY_ROUNDING

    def proof(move: float) -> Proof:
        if stepping:
            bound = model.decrement * max(move**2 / 2, least_left)
            return Proof(model.goal, bound, bound)
        return Proof(theta, 2 * model.decrement - (1 - move) * model.curvature, model.curvature)

    # The curvature is the sum of weight × move² over the rows, which often saves reading them.
    move = math.inf
    if fresh and floor.least_curvature > 0:
        move = math.sqrt(model.curvature / floor.least_curvature)
    if move > SAFE_MOVE or proof(move).bound > target:
        if proof(0.0).bound > target and not (fresh and floor.exact):
            return proof(0.0)
        move = floor.rows.largest_move(floor.theta, model.step)
    return proof(move) if move <= SAFE_MOVE else Proof(theta)


def _minimum(
    objective: Objective, point: Point, floor: Floor, share: float, target: float
) -> _Model | None:
    theta = point.theta
    if floor.inverse is not None:
        step = floor.inverse(point.gradient) / -share
        decrement = abs(float(point.gradient @ step))
        return _Model(theta + step, step, decrement, decrement)
    assert floor.matrix is not None
    terms, matrix = Terms.of(objective, theta), share * floor.matrix
    slope, width = point.gradient - terms.ridge * theta, objective.design.width
    goal, solved = minimise_quadratic(matrix, width, terms, theta, slope, 0.0, 1e-3 * target)
    if not solved:
        return None
    step = goal - theta
    curvature = abs(float(step @ (matrix @ step.astype(matrix.dtype) + terms.ridge * step)))
    return _Model(goal, step, max(terms.fall(point, goal), curvature), curvature)


def by_gap(objective: Objective, point: Point, stiff: Ints, target: float, effort: float) -> Proof:
    """The duality gap, which needs a penalty but no Hessian.

    The gradient of an unpenalised parameter must vanish, and rounding keeps that of a `stiff`
    slot large, so a Newton step on these few is taken first. So it is on all that are off zero
    and their bounds, once that costs fewer passes than `effort`.
    """
    theta, family = point.theta, objective.family
    if not objective.is_penalised or not isinstance(family, MatrixFree):
        return Proof(theta)
    terms = Terms.of(objective, theta)
    lower, upper = terms.orthant(theta)
    core = (lower < theta) & (theta < upper)
    if not effort or costs.of_core(objective, int(core.sum())) > effort:
        chosen = (terms.ridge == 0) & (terms.lasso == 0)
        chosen[objective.places(stiff)] = True
        core &= chosen
    # The loss's gradient at which the core is optimal.
    slope = point.gradient - terms.ridge * theta
    balanced = -(terms.ridge * theta + terms.lasso * np.sign(theta))
    guess = _gap(terms, point, np.where(core, balanced, slope))
    if not core.any() or (guess > target and core.sum() <= family.equations):
        return Proof(theta, guess)
    curved = objective.curved(point)
    inverse = factors.on_core(objective, curved, core)
    if inverse is None:
        return Proof(theta)
    step = inverse(balanced - slope)
    decrement = abs(float(step @ (balanced - slope)))
    if decrement > target:
        return Proof(theta, decrement)
    if objective.largest_move(theta, step) > SAFE_MOVE:
        return Proof(theta)
    slope += curved.sum(lambda part: family.hessian_times(*part, step))
    gap = _gap(terms, point, np.where(core, balanced, slope))
    return Proof(theta, gap + (1 + SAFE_MOVE) * decrement, decrement)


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
