"""What a formula takes from the training rows: levels, centres, spreads, knots and ranges."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import DataError, FormulaError, did_you_mean
from logitkit.formula.curves import learn_curve
from logitkit.formula.expression import (
    Expression,
    choices_as_labels,
    evaluate_checked,
    nodes,
    refuse_rows,
)
from logitkit.formula.factors import Factor, Variable
from logitkit.formula.labels import Folding, case_notices, column_folding, is_word
from logitkit.formula.levels import Lookup, Tally, as_number, spell
from logitkit.formula.operations import HUGE, OPERATIONS
from logitkit.formula.summaries import Learning, Moments, moments_of, together, weight_unit
from logitkit.formula.syntax import Written
from logitkit.tables.columns import Frame, Labels


def learn_variable(name: str) -> Learning[tuple[Variable, Tally | None]]:
    """A raw column's record, with its tally if it holds labels."""

    def summarise(frame: Frame, weights: Floats | None) -> tuple[Any, ...]:
        column = frame.columns[name]
        if isinstance(column, Labels):
            return Tally.of(name, column, weights), None, None
        moments = Moments.of(column.values, weights)
        if max(-moments.low, moments.high) > HUGE:
            refuse_rows(frame, np.abs(column.values) > HUGE, f"{name!r} is infinite", [name])
        return None, moments, Counter([column.type])

    tally, moments, kinds = yield summarise
    if tally is not None:
        return Variable("label"), tally
    return Variable(
        next(iter(kinds)), moments.low, moments.high, moments.mean, moments.binary
    ), None


def learn_comparisons(
    written: Written, folding_of: Callable[[Collection[str]], Folding]
) -> Learning[Written]:
    """The factor with each comparison set to match labels as the column's own levels do."""

    def settled(node: Expression) -> Learning[Expression]:
        if node[0] != "is":
            arguments = []
            for argument in node[1:]:
                nested = isinstance(argument, tuple)
                arguments.append((yield from settled(argument)) if nested else argument)
            return (node[0], *arguments)
        _, name, _, *choices = node
        labels = [choice for choice in choices if isinstance(choice, str)]
        # Only short labels depend on the rest of the column, and so need a round.
        if any(not is_word(label) and label.lower() != label.upper() for label in labels):
            tally = yield lambda frame, _: Tally.of(name, frame.columns[name], None, math.inf)
            labels = tally.labels()
        return ("is", name, folding_of(labels), *choices)

    return replace(written, expression=(yield from settled(written.expression)))


def learn_factor(written: Written, notices: list[str], sampling: bool) -> Learning[Factor | None]:
    """None for a bare column or C() of one, which `learn_variable` may have counted already."""
    name = written.name
    expression = yield from _resolved(name, written.expression, sampling)
    factor = Factor(name, written.text, expression)
    if written.transform == "C":

        def count(frame: Frame, weights: Floats | None) -> Tally | None:
            column = evaluate_checked(name, expression, frame)
            return None if isinstance(column, Labels) else Tally.of(name, column, weights)

        tally = yield count
        return None if tally is None else categories(written, expression, tally, notices)
    if written.transform is not None:
        return (yield from learn_curve(written, factor, notices, sampling))
    if expression[0] == "column":
        return None
    if written.expression[0] != "scale":
        yield from moments_of(name, expression)  # for its check that every row has a value
    return factor


def categories(
    written: Written,
    expression: Expression,
    tally: Tally,
    notices: list[str],
    keep_case: bool = False,
) -> Factor:
    labelled = tally.type == "label"
    folded = column_folding(tally.labels(), keep_case) if labelled else Folding.NONE
    weights = tally.levels(folded)
    values = list(weights)
    lookup = Lookup(values, folded)
    if folded:
        notices.extend(tally.spelling_notices(lookup) + case_notices(tally.name, values))

    def place(level: Any) -> int:
        if not labelled:
            return lookup.places.get(as_number(level, tally.type), -1)
        return lookup.find(str(level))

    def spelt() -> list[str]:
        return values if labelled else [spell(value, tally.type) for value in values]

    if (listed := written.options.get("levels")) is not None:
        if not isinstance(listed, list):
            raise FormulaError(f"In {written.name}, levels is a list such as ['a', 'b'].")
        order = [found for found in dict.fromkeys(map(place, listed)) if found >= 0]
        if unlisted := set(range(len(values))).difference(order):
            raise DataError(f"{written.name} does not list the level {spelt()[min(unlisted)]!r}.")
        values = [values[found] for found in order]
        lookup = Lookup(values, folded)
    levels, chosen = spelt(), written.options.get("contrasts")
    reference = 0 if chosen is None else place(chosen)
    if reference < 0:
        hint = did_you_mean(str(chosen), levels[:1000]) or f" The levels begin {levels[:5]}."
        raise DataError(f"No row has {chosen!r}, the reference level of {written.name}.{hint}")
    total = sum(weights.values())
    shares = tuple(weights[value] / total for value in values)
    numbers = () if labelled else tuple(values)
    name, text = written.name, written.text
    return Factor(name, text, expression, None, tuple(levels), numbers, shares, reference, folded)


def absent_choices(written: Written, tallies: dict[str, Tally]) -> list[str]:
    """Notices for comparisons with a label that no row has, which is usually a slip."""
    notices = []
    for node in nodes(written.expression):
        if node[0] == "is" and node[1] in tallies:
            labels, choices = tallies[node[1]].labels(), choices_as_labels(node)
            found = set(map(choices.find, labels))
            for choice in (c for place, c in enumerate(choices.levels) if place not in found):
                hint = did_you_mean(choice, labels[:1000])
                notices.append(f"In {written.name}, no row has {node[1]} = {choice!r}.{hint}")
    return notices


def _resolved(name: str, expression: Expression, sampling: bool) -> Learning[Expression]:
    """The expression with numbers in place of the centres and spreads that it asks for."""
    head = expression[0]
    if head in OPERATIONS:
        return (
            head,
            *(yield from together([_resolved(name, a, sampling) for a in expression[1:]])),
        )
    if head != "scale":
        return expression
    _, inner, centre, spread, ddof = expression
    result = yield from _resolved(name, inner, sampling)
    moments, unit = yield from together([moments_of(name, result), weight_unit(sampling)])
    centre = moments.mean if centre is True else float(centre)
    if spread is True:
        count = moments.weight / unit
        mean_square = moments.squares / moments.weight + (moments.mean - centre) ** 2
        spread = math.sqrt(mean_square * count / (count - ddof)) if count > ddof else 0.0
    result = ("-", result, ("number", centre))
    if spread is False:
        return result
    if not max(abs(moments.low - centre), abs(moments.high - centre)) < abs(spread) * HUGE:
        raise DataError(f"{name} cannot be scaled: its spread is zero. Leave it out.")
    return ("/", result, ("number", float(spread)))
