"""Cheap stand-ins for the exact Hessian, from the cheapest to the best."""

from collections.abc import Callable
from typing import NamedTuple

from logitkit.arrays import Floats
from logitkit.data.design import Design
from logitkit.solve import costs, factors
from logitkit.solve.factors import Inverse
from logitkit.solve.objective import Objective


class Estimate(NamedTuple):
    #: In passes over all the rows.
    cost: float
    #: From theta and the damping; None if the estimate is too nearly singular to trust.
    make: Callable[[Floats, float], Inverse | None]
    #: Whether to use it again at the next renewal, having nothing better short of exact.
    repeats: bool = False


def ladder(objective: Objective, sample: Design | None) -> list[Estimate]:
    rungs = []
    full_cost = costs.hessian(objective, rough=True)
    sampled = objective if sample is None else objective.but(design=sample)
    share = sampled.design.n_rows / objective.design.n_rows
    sampled_cost = share * full_cost + (1 - share) * costs.factorisation(objective)
    if objective.likelihood.equations > 1 and sampled_cost > 3:
        cost = 2 * share * (1 + costs.gram(objective))
        rungs += [Estimate(cost, lambda theta, _: factors.kronecker(sampled, theta))] * 2
    if objective.size > costs.MOST_HESSIAN_SIZE:
        whole = Estimate(20, lambda theta, _: factors.kronecker(objective, theta), repeats=True)
        return [*rungs, whole]
    if sample is not None:
        rungs.append(
            Estimate(sampled_cost, lambda *at: _rough(sampled, *at) or _fine(sampled, *at))
        )
    rungs.append(Estimate(full_cost, lambda *at: _rough(objective, *at), repeats=True))
    return rungs


def _rough(objective: Objective, theta: Floats, damping: float) -> Inverse | None:
    # float32 has 7 digits, so it would misjudge any direction much flatter than this.
    return factors.cholesky(objective.hessian(theta, damping, rough=True), objective.free, 1e-4)


def _fine(objective: Objective, theta: Floats, damping: float) -> Inverse | None:
    return factors.cholesky(objective.hessian(theta, damping), objective.free, 1e-11)
