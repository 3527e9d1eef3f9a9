"""What each factor takes from the training rows: levels, centres, spreads and ranges."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import compress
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
from logitkit.formula.factors import MISSING_LEVEL, OTHER_LEVEL, Factor, Variable
from logitkit.formula.incomplete import where_known
from logitkit.formula.labels import Folding, case_notices, column_folding, is_word
from logitkit.formula.levels import Lookup, Tally, as_number, spell, tally_present
from logitkit.formula.operations import HUGE, OPERATIONS
from logitkit.formula.ranges import learn_ranges
from logitkit.formula.roles import Roles
from logitkit.formula.summaries import (
    Learning,
    Moments,
    by_trials,
    moments_of,
    together,
    weight_unit,
)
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
        return None, moments, [column.type]

    tally, moments, kinds = yield summarise
    if tally is not None:
        return Variable("label"), tally
    if not moments.rows:
        return Variable(kinds[0], 0.0, 0.0, 0.0), None
    return Variable(kinds[0], moments.low, moments.high, moments.mean, moments.binary), None


def learn_comparisons(
    written: Written, folding_of: Callable[[Collection[str]], Folding]
) -> Learning[Written]:
    """The factor with each comparison set to match labels as the column's own levels do."""
    if written.expression[0] == "column":
        return written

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
            labels = (yield partial(tally_present, name)).labels()
        return ("is", name, folding_of(labels), *choices)

    return replace(written, expression=(yield from settled(written.expression)))


def learn_factor(written: Written, notices: list[str], roles: Roles) -> Learning[Factor | None]:
    """None for a bare column or C() of one, which `learn_variable` may have counted already."""
    name = written.name
    if written.transform is None and written.expression[0] == "column":
        return None
    expression = yield from _resolved(name, written.expression, roles)
    factor = Factor(name, written.text, expression)
    learner: Learning[Factor | None]
    if written.transform == "C":
        learner = _learn_categories(written, expression, notices, roles)
    elif written.transform == "cut":
        learner = learn_ranges(written, factor, notices)
    elif written.transform is not None:
        curve = learn_curve(written, factor, notices, roles.sampling)
        return (yield from where_known(curve, expression, roles))
    else:
        if written.expression[0] != "scale":  # for its check that every row has a value
            yield from where_known(moments_of(name, expression), expression, roles)
        return factor
    return (yield from by_trials(where_known(learner, expression, roles), roles.trials))


def _learn_categories(
    written: Written, expression: Expression, notices: list[str], roles: Roles
) -> Learning[Factor | None]:
    name, min_count = written.name, written.options["min_count"]
    if min_count is not None and (type(min_count) is not int or min_count < 1):
        raise FormulaError(f"In {name}, min_count must be a whole number, 1 or more.")

    def count(frame: Frame, weights: Floats | None) -> Tally | None:
        column = evaluate_checked(name, expression, frame)
        counted_already = isinstance(column, Labels) and min_count is None
        return None if counted_already else Tally.of(name, column, weights)

    if (tally := (yield count)) is None:
        return None
    least = None if min_count is None else min_count * (yield from weight_unit(roles.sampling))
    return categories(written, expression, tally, notices, roles.keep_case, least)


def categories(
    written: Written,
    expression: Expression,
    tally: Tally,
    notices: list[str],
    keep_case: bool,
    least_weight: float | None = None,
) -> Factor:
    """With `least_weight`, the lighter levels are pooled, and so will new ones be."""
    labelled = tally.type == "label"
    folded = column_folding(tally.labels(), keep_case) if labelled else Folding.NONE
    values, weights = tally.weighed_levels(folded)
    n_levels, whole = len(values), weights.sum()
    name, text, pools = written.name, written.text, least_weight is not None
    if not values:
        empty = Factor(name, text, expression, folded=folded, pools=pools)
        return empty.with_level(MISSING_LEVEL, 1.0, not labelled)
    lookup = Lookup(values, folded)
    if folded:
        notices.extend(tally.spelling_notices(lookup) + case_notices(tally.name, values))

    def place(level: Any) -> int:
        if not labelled:
            return lookup.places.get(as_number(level, tally.type), -1)
        return lookup.find(str(level))

    def spelt() -> list[str]:
        return values if labelled else [spell(value, tally.type) for value in values]

    chosen = written.options.get("contrasts")
    if least_weight is not None:
        # A level that was chosen as the reference stays, and rounding makes no level rare.
        exempt, enough = -1 if chosen is None else place(chosen), least_weight * (1 - 1e-12)
        common = (weights >= enough) | (np.arange(n_levels) == exempt)
        values, weights = list(compress(values, common)), weights[common]
        lookup = Lookup(values, folded)
    if (listed := written.options.get("levels")) is not None:
        if not isinstance(listed, list):
            raise FormulaError(f"In {written.name}, levels is a list such as ['a', 'b'].")
        order = [found for found in dict.fromkeys(map(place, listed)) if found >= 0]
        if unlisted := set(range(len(values))).difference(order):
            raise DataError(f"{written.name} does not list the level {spelt()[min(unlisted)]!r}.")
        values, weights = [values[found] for found in order], weights[order]
        lookup = Lookup(values, folded)
    levels = spelt()
    reference = 0 if chosen is None else place(chosen)
    if reference < 0:
        hint = did_you_mean(str(chosen), levels[:1000]) or f" The levels begin {levels[:5]}."
        raise DataError(f"No row has {chosen!r}, the reference level of {written.name}.{hint}")
    numbers, shares = () if labelled else tuple(values), tuple((weights / weights.sum()).tolist())
    factor = Factor(
        name, text, expression, None, tuple(levels), numbers, shares, reference, folded, pools=pools
    )
    if n_rare := n_levels - len(values):
        notices.append(
            f"In {written.name}, {n_rare:,} of the {n_levels:,} levels are rare, and are "
            f"pooled as {OTHER_LEVEL}."
        )
        share = float(1 - weights.sum() / whole)
        factor = factor.with_level(OTHER_LEVEL, share, not labelled)
    return factor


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


def _resolved(name: str, expression: Expression, roles: Roles) -> Learning[Expression]:
    """The expression with numbers in place of the centres and spreads that it asks for."""
    head = expression[0]
    if head in OPERATIONS:
        arguments = yield from together([_resolved(name, a, roles) for a in expression[1:]])
        return (head, *arguments)
    if head != "scale":
        return expression
    _, inner, centre, spread, ddof = expression
    result = yield from _resolved(name, inner, roles)
    summaries = together([moments_of(name, result), weight_unit(roles.sampling)])
    moments, unit = yield from where_known(summaries, result, roles)
    if not moments.rows:
        raise DataError(f"{name} cannot be scaled: it is missing in every row. Leave it out.")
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
