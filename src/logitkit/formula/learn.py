"""What a formula takes from the training rows: levels, centres, spreads, knots and ranges."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import DataError, FormulaError, did_you_mean
from logitkit.formula.basis import Basis, b_spline, natural_spline, polynomial
from logitkit.formula.expression import (
    Expression,
    choices_as_labels,
    evaluate,
    evaluate_checked,
    nodes,
    refuse_rows,
)
from logitkit.formula.factors import Factor, Variable
from logitkit.formula.labels import Folding, case_notices, column_folding, is_word
from logitkit.formula.levels import Lookup, Tally, as_number, spell
from logitkit.formula.operations import HUGE, OPERATIONS
from logitkit.formula.summaries import Learning, Moments, Values, quantiles, together, weight_unit
from logitkit.formula.syntax import Written
from logitkit.tables.columns import Frame, Labels

MAX_DEGREE = 12
MAX_KNOTS = 100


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
    if written.transform == "poly":
        return replace(factor, basis=(yield from _polynomial(written, expression, sampling)))
    if written.transform is not None:
        return (yield from _spline(written, factor, notices, sampling))
    if expression[0] == "column":
        return None
    if written.expression[0] != "scale":
        yield from _moments(name, expression)  # for its check that every row has a value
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


def _values(name: str, expression: Expression) -> Values:
    def values(frame: Frame) -> Floats:
        column = evaluate_checked(name, expression, frame)
        return evaluate(expression, frame) if isinstance(column, Labels) else column.values

    return values


def _moments(name: str, expression: Expression) -> Learning[Moments]:
    values = _values(name, expression)
    moments: Moments = yield lambda frame, weights: Moments.of(values(frame), weights, True)
    return moments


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
    moments, unit = yield from together([_moments(name, result), weight_unit(sampling)])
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


def _whole(written: Written, option: str, least: int, most: int) -> int:
    value = written.options[option]
    if not isinstance(value, int) or not least <= value <= most:
        raise FormulaError(
            f"In {written.name}, {option} must be a whole number, {least} to {most}."
        )
    return int(value)


def _too_few(written: Written) -> DataError:
    return DataError(f"{written.name} needs more different values than the data has in its range.")


class _Triangle:
    """The R of a QR decomposition of rows; adding two gives that of both sets of rows."""

    def __init__(self, rows: Floats) -> None:
        self.r = np.linalg.qr(rows, mode="r") if len(rows) else rows

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return _Triangle(np.vstack([self.r, other.r]))


def _polynomial(written: Written, expression: Expression, sampling: bool) -> Learning[Basis]:
    degree = _whole(written, "degree", 1, MAX_DEGREE)
    moments, unit = yield from together([_moments(written.name, expression), weight_unit(sampling)])
    raw = written.options["raw"]
    centre = 0.0 if raw else moments.mean
    reach = max(moments.high - centre, centre - moments.low)
    if reach and abs(math.log(reach)) * degree > math.log(HUGE):
        raise DataError(f"The powers in {written.name} are out of range. Change the units.")
    if raw:
        return polynomial(0.0, np.eye(degree + 1)[:, 1:], first=0)
    if not reach:
        raise _too_few(written)

    def decompose(frame: Frame, weights: Floats | None) -> _Triangle:
        powers = np.vander((evaluate(expression, frame) - centre) / reach, degree + 1, True)
        return _Triangle(powers if weights is None else powers * np.sqrt(weights / unit)[:, None])

    r = (yield decompose).r
    if len(r) <= degree or (np.abs(np.diag(r)) <= 1e-11 * np.linalg.norm(r, axis=0)).any():
        raise _too_few(written)
    orthonormal = np.linalg.inv(r * np.sign(np.diag(r))[:, None])
    return polynomial(centre, orthonormal[:, 1:] / reach ** np.arange(degree + 1)[:, None], first=1)


def _spline(
    written: Written, factor: Factor, notices: list[str], sampling: bool
) -> Learning[Factor]:
    options, name, expression = written.options, written.name, factor.expression
    natural, centred = written.transform == "cr", options.get("constraints") is not None
    if centred and options["constraints"] != "center":
        raise FormulaError(f"In {name}, constraints can only be 'center'.")
    if options["extrapolation"] not in ("extend", "clip", "raise", "na"):
        raise FormulaError(f"In {name}, extrapolation is 'extend', 'clip', 'raise' or 'na'.")
    degree = 3 if natural else _whole(written, "degree", 0, MAX_DEGREE)
    least = 2 - centred if natural else degree + bool(options["include_intercept"])
    knots = yield from _knots(written, expression, least, sampling)
    if options["df"] is not None and (df := least + len(knots) - 2) < options["df"]:
        notices.append(f"{name} has df={df}, as tied values leave no room for more knots.")
    low, high = ("number", float(knots[0])), ("number", float(knots[-1]))
    if options["extrapolation"] == "clip":
        expression = ("minimum", ("maximum", expression, low), high)
    elif options["extrapolation"] != "extend":  # dividing by 0 leaves it undefined outside
        expression = ("/", expression, ("and", (">=", expression, low), ("<=", expression, high)))
        yield from _moments(name, expression)
    if np.diff(np.unique(knots)).min() < HUGE ** (-1 / max(degree, 1)):
        raise DataError(f"The knots of {name} are too close together. Change the units.")
    if natural:
        basis = natural_spline(np.unique(knots))
    else:
        basis = b_spline(knots, degree, bool(options["include_intercept"]))
    if not basis.coefficients.size:
        raise _too_few(written)
    if centred:

        def add_up(frame: Frame, weights: Floats | None) -> Any:
            columns = basis(evaluate(expression, frame))
            return columns.sum(axis=0) if weights is None else weights @ columns

        others = np.linalg.qr((yield add_up)[:, None], mode="complete")[0][:, 1:]
        basis = replace(basis, coefficients=basis.coefficients @ others, spans_intercept=False)
    # Formulaic keeps all the columns of cr, of which the last is then the dependent one.
    reference = basis.coefficients.shape[2] - 1 if natural and not centred else 0
    return replace(
        factor, expression=expression, basis=basis, reference=reference, knots=tuple(knots.tolist())
    )


def _knots(
    written: Written, expression: Expression, least_df: int, sampling: bool
) -> Learning[Floats]:
    """The bounds with the inner knots between them. Without inner knots df is `least_df`."""
    options, name, natural = written.options, written.name, written.transform == "cr"
    given, df = options["knots"], options["df"]
    if (df is not None and given is not None) or (natural and df is None and given is None):
        raise FormulaError(f"{name} takes either df or knots.")
    low = -HUGE if options["lower_bound"] is None else options["lower_bound"]
    high = HUGE if options["upper_bound"] is None else options["upper_bound"]
    listed = [] if given is None else given if isinstance(given, list) else [given]
    numbers = [
        as_number(v, "date" if isinstance(v, str) else "number") for v in (low, high, *listed)
    ]
    if None in numbers or len(listed) > MAX_KNOTS:
        raise FormulaError(
            f"In {name}, bounds and knots are numbers or dates, {MAX_KNOTS} at most."
        )
    low, high, *inner = np.array(numbers, float).tolist()
    learners: list[Learning[Any]] = [_moments(name, expression)]
    if df is not None and (count := _whole(written, "df", least_df, MAX_KNOTS) - least_df):
        shares = np.linspace(0, 1, count + 2)[1:-1]
        learners.append(quantiles(_values(name, expression), shares, low, high, sampling))
    moments, *found = yield from together(learners)
    low, high = moments.low if low == -HUGE else low, moments.high if high == HUGE else high
    if not low < high or (found and not len(found[0])):
        raise _too_few(written)
    if outside := [knot for knot in inner if not low <= knot <= high]:
        raise DataError(f"The knot {outside[0]:g} of {name} is outside {low:g} to {high:g}.")
    if found:
        inner = np.unique(found[0]).tolist()
        if inner[0] <= low or inner[-1] >= high:
            # Where many rows lie on a bound, as the zeros of a dose do, the rest place the knots.
            within = math.nextafter(low, high), math.nextafter(high, low)
            others = yield from quantiles(_values(name, expression), shares, *within, sampling)
            inner = np.unique(others).tolist()
    return np.array([low, *sorted(knot for knot in inner if low < knot < high), high])
