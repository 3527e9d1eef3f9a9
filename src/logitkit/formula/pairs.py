"""Interactions of large factors, with a column only for each combination of levels that occurs.

Such an interaction becomes one factor, whose levels are the combinations. Its reference stands for
those that training lacked, which is what a penalty would have made of their empty columns.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.design import cell_numbers
from logitkit.formula.factors import OTHER_LEVEL, Factor
from logitkit.formula.levels import Tally
from logitkit.formula.summaries import Learning, together
from logitkit.tables.columns import Frame, Numbers

#: Up to this many combinations, or where most of them occur, each has its column as usual.
MOST_CROSSED = 10_000
#: Floating point holds every whole number up to this.
MOST_CELLS = 2**53


def learn_pairs(products: Sequence[Sequence[Factor]]) -> Learning[list[Sequence[Factor]]]:
    """The terms, with the categorical factors of each large interaction joined into one."""
    crossed = [tuple(factor for factor in term if factor.levels) for term in products]
    large = {
        frozenset(parts): parts
        for parts in crossed
        if len(parts) > 1 and math.prod(part.size for part in parts) > MOST_CROSSED
    }
    found = yield from together(list(map(_joined, large.values())))
    joined = dict(zip(large, found, strict=True))
    terms: list[Sequence[Factor]] = []
    for term, parts in zip(products, crossed, strict=True):
        if whole := joined.get(frozenset(parts)):
            term = list(dict.fromkeys(whole if factor.levels else factor for factor in term))
        terms.append(term)
    return terms


def _joined(parts: tuple[Factor, ...]) -> Learning[Factor | None]:
    if math.prod(part.size + 1 for part in parts) > MOST_CELLS:
        return None
    name, text = ":".join(part.name for part in parts), ":".join(part.text for part in parts)
    factor = Factor(name, text, ("cell", *(part.expression for part in parts)), parts=parts)

    def count(frame: Frame, weights: Floats | None) -> Tally:
        return Tally.of(name, Numbers(cell_numbers(factor, frame)), weights)

    tally = yield count
    if 2 * len(tally.values) > math.prod(part.size for part in parts):
        return None
    cells = tally.values.astype(np.int64)
    by_part = [
        np.array(part.names(reduced=False), object)[places]
        for part, places in zip(parts, factor.places_in(cells), strict=True)
    ]
    return replace(
        factor,
        levels=(OTHER_LEVEL, *map(":".join, zip(*by_part, strict=True))),
        values=(-1.0, *tally.values.tolist()),
        shares=(0.0, *(tally.weights / tally.weights.sum()).tolist()),
        pools=True,
    )
