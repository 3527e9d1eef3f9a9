"""The outcome: which value is the event, or what the classes are, and each row's number for it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.errors import OptionError, OutcomeError, did_you_mean
from logitkit.formula.counts import CountTotals
from logitkit.formula.expression import Expression
from logitkit.formula.labels import PAIRS, Folding, label_key, outcome_folding, spelling_notices
from logitkit.formula.levels import Lookup, Tally, as_number, spell
from logitkit.formula.roles import Roles, as_tuple
from logitkit.tables.columns import Column, Declared, Labels
from logitkit.tables.values import clean

MAX_CLASSES = 1_000
_MOST_LISTED = 20
#: Ways to write false and true, as keys. New rows may use any of them for a model that used one.
_TRUTHS = ((0.0, 1.0), ("no", "yes"), ("n", "y"))


class RatesError(OutcomeError):
    """The outcome holds proportions, and nothing says of how many trials."""


@dataclass(frozen=True)
class Outcome:
    name: str
    kind: Literal["binary", "counts", "multinomial", "ordinal"]
    #: In the user's own values. Binary: the other value, then the event. Counts: 0 and 1.
    classes: tuple[Any, ...]
    #: Whether every value but the event belongs to the first class.
    pooled: bool = False
    #: How it is computed, unless it is the column `name`.
    expression: Expression | None = None
    #: Which other spellings match a class.
    folded: Folding = Folding.CASE
    #: The values that make up the event, where there are several.
    events: tuple[Any, ...] = ()
    #: Counts: whether it is the proportion of successes rather than their number.
    rates: bool = False
    #: What the user should know of how it was read. They are saved with the fit, not here.
    notices: tuple[str, ...] = field(default=(), compare=False)

    @property
    def by_class(self) -> bool:
        """Whether no one value is the event, so that each class has a probability of its own."""
        return self.kind in ("multinomial", "ordinal")

    def describe(self) -> str:
        if self.kind == "counts":
            return f"a success, as {'a proportion' if self.rates else 'counted'} in {self.name}"
        if self.kind == "multinomial":
            return f"{self.name}, in {len(self.classes)} classes against {self.classes[0]}"
        if self.kind == "ordinal":
            first, *_, last = self.classes
            return f"{self.name}, in {len(self.classes)} ordered classes from {first} to {last}"
        return f"{self.name} = {self.classes[1]}"

    def encode(self, column: Column) -> Floats:
        """Each row's class number; NaN where the value is missing or is no class."""
        other = 0.0 if self.pooled else np.nan
        if isinstance(column, Labels):
            table = [self._by_key.get(_key(label, self.folded), other) for label in column.levels]
            return np.array([*table, np.nan], float).take(column.codes)
        if self.classes == (0, 1) and count_ones(column.values) is not None:
            return column.values
        kind: Literal["date", "boolean"] = "date" if column.type == "date" else "boolean"
        known = self._class_of_values
        by_number = {n: number for v, number in known if (n := as_number(v, kind)) is not None}
        if not by_number:  # numbers cannot say which of them is an event that has a name
            return np.full(len(column.values), np.nan)
        places = Lookup(list(by_number))(column)
        classes = np.array([*by_number.values(), other], float).take(places)
        return np.where(column.missing(), np.nan, classes) if self.pooled else classes

    @cached_property
    def _by_key(self) -> dict[Any, int]:
        return {_key(value, self.folded): number for value, number in self._class_of_values}

    @cached_property
    def _class_of_values(self) -> list[tuple[Any, int]]:
        known = [(value, number) for number, value in enumerate(self.classes)]
        if self.events:
            known[1:] = [(value, 1) for value in self.events]
        if self.pooled:
            return known[1:]
        if len(known) == 2 and tuple(_key(v, Folding.ALL) for v in self.classes) in _TRUTHS:
            known += [(value, number) for pair in _TRUTHS for number, value in enumerate(pair)]
        return known

    def pooling_notices(self, tally: Tally) -> list[str]:
        """List the values in `tally` that count as no event only because they are not the event."""
        if not self.pooled:
            return []
        weights = tally.present(partial(_key, folding=self.folded))
        classes = self.encode(tally.column(list(weights)))
        others = {v: w for (v, w), k in zip(weights.items(), classes, strict=True) if k == 0}
        if not others:
            return []
        return [f"These values of {self.name} count as no event: {_listed(others, tally)}."]


def _key(value: Any, folding: Folding) -> Any:
    """What is the same about "Yes" and "yes", and about 1, "1.0" and True."""
    if isinstance(value, int | float):
        return float(value)
    text = label_key(clean(str(value)), folding)
    number = as_number(text if isinstance(value, str) else value, "boolean")
    return text if number is None else number


def choose_outcome(tally: Tally, roles: Roles) -> Outcome:
    """Decide on the classes from the values that occur, or say what must be specified."""
    labels, positive = tally.labels(), roles.positive
    by_class = roles.multinomial or bool(roles.ordinal)
    folding = outcome_folding(labels, roles.keep_case, binary=not by_class)
    key = partial(_key, folding=folding)
    name, weights = tally.name, tally.present(key)
    if not weights:
        raise OutcomeError(f"The outcome {name!r} has no values.")
    if positive is None and not by_class and _are_rates(tally, list(weights)):
        raise RatesError(
            f"The outcome {name!r} holds proportions: {_listed(weights, tally, 8)}. Give the "
            "number of trials behind each as trials=, or name the event with positive=."
        )
    if len(weights) == 1:
        needed = "at least two classes" if by_class else "rows with the event and rows without"
        raise OutcomeError(
            f"The outcome {name!r} has only one value, {_listed(weights, tally)}, in the rows "
            f"used. A model needs {needed}."
        )
    if by_class and len(weights) > MAX_CLASSES:
        raise OutcomeError(
            f"{name!r} has {_found(weights, tally)}. The limit is {MAX_CLASSES:,} classes."
        )
    if roles.ordinal:
        outcome = _ordered_classes(weights, tally, roles.ordinal, folding)
    elif by_class:
        outcome = Outcome(name, "multinomial", tuple(_as_given(value, tally) for value in weights))
    elif positive is None:
        outcome = Outcome(name, "binary", _plain_classes(weights, tally))
    else:
        outcome = _named_event(weights, tally, as_tuple(positive), folding)
    outcome = replace(outcome, folded=folding)
    level_by_key = {key(level): level for level in weights} if len(labels) > len(weights) else {}
    merged = {label: level_by_key[key(label)] for label in labels if label not in weights}
    notices = spelling_notices(name, merged) + outcome.pooling_notices(tally)
    return replace(outcome, notices=(*outcome.notices, *notices))


def _ordered_classes(
    weights: Mapping[Any, float], tally: Tally, order: bool | tuple[Any, ...], folding: Folding
) -> Outcome:
    name, values = tally.name, list(weights)
    if not isinstance(order, tuple):
        if tally.type == "label" and tally.declared != Declared.RANKING:
            raise OutcomeError(
                f"The outcome {name!r} has no order of its own. It has {_found(weights, tally)}. "
                "Give its classes from low to high as ordinal=."
            )
        return Outcome(name, "ordinal", tuple(_as_given(value, tally) for value in values))
    keys = [as_number(v, "date") if tally.type == "date" else _key(v, folding) for v in order]
    if len(set(keys)) < len(keys):
        raise OptionError(f"ordinal= lists a class twice: {list(order)!r}.")
    by_key = {_key(value, folding): value for value in values}
    if unlisted := {v: weights[v] for key, v in by_key.items() if key not in keys}:
        raise OutcomeError(
            f"ordinal= does not list these values of {name!r}: {_listed(unlisted, tally)}."
        )
    classes = tuple(_as_given(by_key[key], tally) for key in keys if key in by_key)
    absent = [repr(value) for value, key in zip(order, keys, strict=True) if key not in by_key]
    notices = [f"No row has {name} = {', '.join(absent)}, so the model has no such class."]
    return Outcome(name, "ordinal", classes, notices=tuple(notices) if absent else ())


def _are_rates(tally: Tally, values: Sequence[float]) -> bool:
    if tally.type != "number" or values[0] < 0 or values[-1] > 1:
        return False
    return any(0 < value < 1 for value in values)


def _plain_classes(weights: Mapping[Any, float], tally: Tally) -> tuple[Any, Any]:
    """The other value and the event, where there are two values and their order is beyond doubt."""
    if len(weights) == 2 and tally.type != "date":
        first, second = (_as_given(value, tally) for value in weights)
        keys = tuple(_key(value, Folding.ALL) for value in weights)
        if all(isinstance(key, float) for key in keys):
            return (first, second) if keys[0] < keys[1] else (second, first)
        if keys in PAIRS or keys[::-1] in PAIRS:
            return (first, second) if keys in PAIRS else (second, first)
    advice = f"Name the event, as in positive={_as_given(_likely_event(weights), tally)!r}"
    if len(weights) > 2:
        advice += (
            ", or ask for a class each with multinomial=True or, if they have an order, ordinal="
        )
        if tally.type == "number":
            advice += ", or give trials= if it counts successes"
    raise OutcomeError(f"The outcome {tally.name!r} has {_found(weights, tally)}. {advice}.")


def _likely_event(weights: Mapping[Any, float]) -> Any:
    """One of the two commonest values, so that a stray typo is never offered as the event."""
    commonest = sorted(weights, key=weights.__getitem__)[-2:]

    def affirmation(value: Any) -> int:
        words = set(re.findall(r"[a-z]{2,}", str(value).casefold()))
        if words & {"not", "non", *(other for other, _ in PAIRS)}:
            return -1
        return int(any(event in words for _, event in PAIRS))

    return max((value for value in reversed(list(weights)) if value in commonest), key=affirmation)


def _named_event(
    weights: Mapping[Any, float], tally: Tally, named: Sequence[Any], folding: Folding
) -> Outcome:
    name, by_key = tally.name, {_key(value, folding): value for value in weights}
    if not named:
        raise OptionError("positive= is an empty list. Name the value or values of the event.")
    chosen = {}
    for value in named:
        key = as_number(value, "date") if tally.type == "date" else _key(value, folding)
        if key not in by_key:
            known = (str(_as_given(other, tally)) for other in list(weights)[:MAX_CLASSES])
            hint = did_you_mean(str(value), known)
            raise OutcomeError(
                f"No row has {name} = {value!r}. It has {_found(weights, tally)}.{hint}"
            )
        chosen[key] = _as_given(by_key[key], tally)
    events = tuple(chosen.values())
    others = [value for key, value in by_key.items() if key not in chosen]
    if not others:
        raise OutcomeError(
            f"positive= names every value of {name!r}. A model needs rows without the event too."
        )
    if len(events) == 1:
        event, rest, events = events[0], f"not {events[0]}", ()
    else:
        event = " or ".join(map(str, events))
        rest = f"not ({event})"
    if len(others) > 1:
        return Outcome(name, "binary", (rest, event), pooled=True, events=events)
    return Outcome(name, "binary", (_as_given(others[0], tally), event), events=events)


def _found(weights: Mapping[Any, float], tally: Tally) -> str:
    return f"{len(weights):,} values: {_listed(weights, tally, 8)}"


def _listed(weights: Mapping[Any, float], tally: Tally, most: int = _MOST_LISTED) -> str:
    shown = [
        f"{_as_given(value, tally)!r} ({weights[value]:,.10g})" for value in list(weights)[:most]
    ]
    return ", ".join(shown) + (f" and {len(weights) - most:,} more" if len(weights) > most else "")


def _as_given(value: Any, tally: Tally) -> Any:
    if tally.type == "number":
        return int(value) if abs(value) < 2**53 and value == int(value) else value
    if tally.type == "date":
        return spell(value, "date")
    return bool(value) if tally.type == "boolean" else value


def grouped_outcome(name: str, totals: CountTotals, rates: bool = False) -> Outcome:
    """Counts, unless the values are proportions or `rates` says that they are."""
    rates = rates or totals.are_rates
    if not 0 < (successes := totals.successes(rates)) < totals.trials:
        raise OutcomeError(
            f"{name!r} counts {'only' if successes else 'no'} successes in the rows used. "
            "A model needs both successes and failures."
        )
    notices = [f"{name} holds proportions, so each row is a group of trials."] if rates else []
    return Outcome(name, "counts", (0, 1), rates=rates, notices=tuple(notices))


def count_ones(y: Array) -> int | None:
    """The number of ones, if all else is zero."""
    ones = int(np.count_nonzero(y == 1))
    return ones if ones + np.count_nonzero(y == 0) == len(y) else None
