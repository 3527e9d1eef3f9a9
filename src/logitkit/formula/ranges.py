"""`cut`: a number's ranges as levels."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import FormulaError
from logitkit.formula.curves import listed_numbers
from logitkit.formula.design import evaluate_factor
from logitkit.formula.expression import Expression, nodes
from logitkit.formula.factors import Factor, Variable
from logitkit.formula.levels import spell
from logitkit.formula.summaries import Learning, values_of
from logitkit.formula.syntax import Written
from logitkit.tables.columns import Frame, Numbers


def learn_ranges(written: Written, factor: Factor, notices: list[str]) -> Learning[Factor]:
    """`factor` with a level for each range. One without rows joins a neighbour, to have a score."""
    breaks, shown = _breaks(written)
    labels, right = _labels(written, len(breaks) + 1), bool(written.options["right"])
    values = values_of(written.name, factor.expression)

    def count(frame: Frame, weights: Floats | None) -> Floats:
        ranges = np.searchsorted(breaks, values(frame), "left" if right else "right")
        return np.bincount(ranges, weights, len(breaks) + 1).astype(float)

    totals = yield count
    if not totals.any():  # every value is missing
        totals[0] = 1.0
    occupied = np.flatnonzero(totals).tolist()
    if len(occupied) < len(totals):
        empty = ", ".join(np.array(labels or _intervals(shown, right))[totals == 0])
        notices.append(f"In {written.name}, ranges without rows are joined to the next: {empty}.")
    kept = occupied[:-1]  # the break at the top of each range
    levels = (
        [labels[k] for k in occupied] if labels else _intervals([shown[k] for k in kept], right)
    )
    return replace(
        factor,
        expression=_range_number(factor.expression, [breaks[k] for k in kept], right),
        levels=tuple(levels),
        values=tuple(map(float, range(len(levels)))),
        shares=tuple((totals[occupied] / totals.sum()).tolist()),
    )


def value_of_each_level(factor: Factor, variable: Variable) -> dict[str, float]:
    """A number that falls in each level of a step function of one column, such as `cut`.

    The levels come in their own order. It is empty unless a number is found for them all.
    """
    (name,) = factor.variables
    constants = np.array([node[1] for node in nodes(factor.expression) if node[0] == "number"])
    beside = (np.nextafter(constants, side) for side in (-np.inf, np.inf))
    tried = np.concatenate([variable.bounds, constants, *beside, [np.nan]])
    frame = Frame({name: Numbers(tried)}, np.arange(len(tried)))
    places, first = np.unique(evaluate_factor(factor, frame), return_index=True)
    found = tried[first[places >= 0]].tolist()
    return dict(zip(factor.levels, found, strict=True)) if len(found) == factor.size else {}


def _breaks(written: Written) -> tuple[list[float], list[str]]:
    """As numbers, and as the levels' names show them."""
    given = written.options["breaks"]
    breaks = listed_numbers(written, "breaks", given)
    if not isinstance(given, list) or not breaks or any(a >= b for a, b in pairwise(breaks)):
        raise FormulaError(
            f"In {written.name}, the breaks are a list from low to high, such as [30, 45, 60]."
        )
    return breaks, [value if isinstance(value, str) else spell(value) for value in given]


def _labels(written: Written, count: int) -> list[str] | None:
    if (given := written.options["labels"]) is None:
        return None
    labels = list(map(str, given)) if isinstance(given, list) else []
    if len(labels) != count or len(set(labels)) != count:
        raise FormulaError(
            f"{written.name} needs {count} different labels, with one for the values below the "
            "first break and one for those above the last."
        )
    return labels


def _intervals(breaks: Sequence[str], right: bool) -> list[str]:
    opens, closes = "(]" if right else "[)"
    starts = ["(-inf", *(opens + value for value in breaks)]
    ends = [*(value + closes for value in breaks), "inf)"]
    return [f"{start}, {end}" for start, end in zip(starts, ends, strict=True)]


def _range_number(x: Expression, breaks: Sequence[float], right: bool) -> Expression:
    """A binary search as an expression, which has no value where x has none."""

    def among(first: int, last: int) -> Expression:
        if first == last:
            return ("number", float(first))
        middle = (first + last) // 2
        test = ("<=" if right else "<", x, ("number", breaks[middle]))
        return ("where", test, among(first, middle), among(middle + 1, last))

    return among(0, len(breaks)) if breaks else ("*", x, ("number", 0.0))
