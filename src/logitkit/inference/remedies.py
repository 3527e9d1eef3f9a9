"""What to report when the data is separated."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import Design
from logitkit.data.source import Source
from logitkit.solve.maximum import Maximum, Optimum, exact_optimum

#: The prior's standard deviation (Gelman, Jakulin, Pittau and Su 2008 use this scale).
PRIOR_SD = 2.5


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


@dataclass(frozen=True)
class ColumnFacts:
    """By slot."""

    sd: Floats
    indicator: Mask
    #: For an indicator, each class's total where it is 1: classes by slots.
    class_totals: Floats


def column_facts(design: Design) -> ColumnFacts:
    classes = len(design.class_weights)

    def on_block(block: Block) -> Floats:
        raw, y, weight = block.replace(centre=None), block.outcomes(), block.weights()
        shares = [1 - y, y] if classes == 2 else [y == k for k in range(classes)]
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

    def odd(values: Floats) -> Any:
        return ((values != 0) & (values != 1) & counted[: len(values)]).any(axis=0)

    others, dense = np.zeros(block.width), odd(block.dense[:16])  # most columns tell at once
    dense[~dense] = odd(block.dense[:, ~dense])
    others[1 : 1 + len(dense)] = dense
    if block.sparse is not None:
        values, first = block.sparse.data, block.width - block.sparse.shape[1]
        others[first + block.sparse.indices[(values != 0) & (values != 1)]] = 1
    return others


def shrink(maximum: Maximum, facts: ColumnFacts, max_iter: int, row_weight: float = 1.0) -> Optimum:
    """Give the diverging slopes a normal prior: per unit of an indicator, else per two SDs.

    `row_weight` is the weight that stands for one observation.
    """
    assert maximum.separated is not None
    objective = maximum.objective
    unit = np.where(facts.indicator | (facts.sd == 0), 1.0, 2 * facts.sd)
    precision = row_weight * np.square(unit / PRIOR_SD)
    precision[0] = 0.0
    ridge = np.tile(precision, objective.likelihood.equations) * maximum.separated.diverging
    return exact_optimum(objective.but(ridge=ridge), max_iter=max_iter)


def at_the_limit(maximum: Maximum) -> Floats:
    """Finite coefficients that give the separated rows a probability of exactly 0 or 1."""
    assert maximum.separated is not None
    optimum, design = maximum.optimum, maximum.objective.design
    finite_part = design.source.reduce(
        lambda b: float(optimum.objective.likelihood.moves(b, optimum.theta).max(initial=0)), max
    )
    return optimum.theta + (750 + finite_part) * maximum.separated.direction
