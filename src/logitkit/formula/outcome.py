"""The outcome: which value is the event, or what the classes are, and each row's number for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.errors import OptionError, OutcomeError, did_you_mean
from logitkit.formula.expression import Expression
from logitkit.formula.labels import PAIRS
from logitkit.formula.levels import Lookup, Tally, as_number, spell
from logitkit.tables.columns import Column, Labels, Numbers
from logitkit.tables.values import clean

MAX_CLASSES = 1_000


@dataclass(frozen=True)
class Outcome:
    name: str
    kind: Literal["binary", "counts", "multinomial"]
    #: In the user's own values. Binary: the other value, then the event. Counts: 0 and 1.
    classes: tuple[Any, ...]
    #: Whether every value but the event belongs to the first class.
    pooled: bool = False
    #: How it is computed, unless it is the column `name`.
    expression: Expression | None = None

    def describe(self) -> str:
        if self.kind == "counts":
            return f"a success, as counted in {self.name}"
        if self.kind == "multinomial":
            return f"{self.name}, in {len(self.classes)} classes against {self.classes[0]}"
        return f"{self.name} = {self.classes[1]}"

    def encode(self, column: Column) -> Floats:
        """Each row's class number; NaN where the value is missing or is no class."""
        classes = self.classes[1:] if self.pooled else self.classes
        if isinstance(column, Labels):
            known = {_key(value): place for place, value in enumerate(classes)}
            table = np.array([known.get(_key(label), -1) for label in column.levels] + [-1])
            places = table.take(column.codes)
        elif self.classes == (0, 1) and _zeros_and_ones(column.values) is not None:
            return column.values
        else:
            kind = "date" if column.type == "date" else "boolean"
            numbers = [as_number(value, kind) for value in classes]  # type: ignore[arg-type]
            places = Lookup([np.nan if n is None else n for n in numbers])(column)
        if self.pooled:
            return np.where(column.missing(), np.nan, places >= 0)
        return np.where(places < 0, np.nan, places)

    def to_json(self) -> dict[str, Any]:
        from logitkit.formula.saved import as_lists

        return {key: as_lists(value) for key, value in vars(self).items()}

    @classmethod
    def from_json(cls, record: Any) -> Outcome:
        from logitkit.formula.saved import outcome_fields

        return cls(*outcome_fields(record))


def _key(value: Any) -> Any:
    """What is the same about "Yes" and "yes", and about 1, "1.0" and True."""
    number = as_number(value, "boolean")
    return clean(str(value)).casefold() if number is None else number


def check_roles(positive: Any, multinomial: bool, has_trials: bool) -> None:
    given = {"positive": positive is not None, "multinomial": multinomial, "trials": has_trials}
    if len(clash := [name for name, chosen in given.items() if chosen]) > 1:
        raise OptionError(f"{clash[0]}= and {clash[1]}= cannot be used together. Choose one.")


def choose_outcome(tally: Tally, positive: Any, multinomial: bool) -> Outcome:
    """Decide on the classes from the values that occur, or say what must be specified."""
    name, weights = tally.name, tally.present(_key)
    if not weights:
        raise OutcomeError(f"The outcome {name!r} has no values.")
    shown = list(weights)[: MAX_CLASSES + 1]
    values = [_own(value, tally) for value in shown]
    counts = ", ".join(
        f"{value!r} ({weights[raw]:,.10g})" for value, raw in zip(values[:8], shown, strict=False)
    )
    found = f"{len(weights):,} values: {counts}{', ...' * (len(weights) > 8)}"
    if len(values) == 1:
        raise OutcomeError(
            f"The outcome {name!r} has only one value, {counts}, in the rows used. "
            "A model needs rows with the event and rows without."
        )
    if multinomial:
        if len(values) > MAX_CLASSES:
            raise OutcomeError(f"{name!r} has {found}. The limit is {MAX_CLASSES:,} classes.")
        return Outcome(name, "multinomial", tuple(values))
    keys = [_key(value) for value in weights]
    if positive is not None:
        wanted = as_number(positive, "date") if tally.type == "date" else _key(positive)
        if wanted not in keys:
            hint = did_you_mean(str(positive), map(str, values))
            raise OutcomeError(f"No row has {name} = {positive!r}. It has {found}.{hint}")
        place = keys.index(wanted)
        event = _own(list(weights)[place], tally)
        if len(keys) > 2:
            return Outcome(name, "binary", (f"not {event}", event), pooled=True)
        return Outcome(name, "binary", (values[1 - place], event))
    if len(keys) == 2 and tally.type != "date":
        if all(isinstance(key, float) for key in keys):
            return Outcome(name, "binary", tuple(values if keys[0] < keys[1] else values[::-1]))
        if tuple(keys) in PAIRS or tuple(keys[::-1]) in PAIRS:
            return Outcome(name, "binary", tuple(values if tuple(keys) in PAIRS else values[::-1]))
    # The later of the two commonest, so that a stray typo is never offered as the event.
    commonest = sorted(range(len(shown)), key=lambda place: weights[shown[place]])[-2:]
    advice = f"Name the event, as in positive={values[max(commonest)]!r}"
    if len(keys) > 2:
        advice += ", or ask for a class each with multinomial=True"
        advice += ", or give trials= if it counts successes" * (tally.type == "number")
    raise OutcomeError(f"The outcome {name!r} has {found}. {advice}.")


def _own(value: Any, tally: Tally) -> Any:
    if tally.type == "number":
        return int(value) if abs(value) < 2**53 and value == int(value) else value
    if tally.type == "date":
        return spell(value, "date")
    return bool(value) if tally.type == "boolean" else value


def count_problems(successes: Floats, trials: Floats) -> list[tuple[Array, str]]:
    """For each rule that counts must keep, the rows that break it. NaN breaks none."""
    return [
        (np.isinf(trials) | (trials < 0), "The number of trials is negative or infinite"),
        (np.floor(trials) < trials, "The number of trials is not a whole number"),
        (successes < 0, "The number of successes is negative"),
        (np.floor(successes) < successes, "The outcome is not a whole number of successes"),
        (successes > trials, "There are more successes than trials"),
    ]


def counts_outcome(name: str, successes: float, trials: float) -> Outcome:
    if not 0 < successes < trials:
        raise OutcomeError(
            f"{name!r} counts {'only' if successes else 'no'} successes in the rows used. "
            "A model needs both successes and failures."
        )
    return Outcome(name, "counts", (0, 1))


def read_outcome_array(
    y: Array, positive: Any = None, multinomial: bool = False, trials: Array | None = None
) -> tuple[Outcome, Floats]:
    """The outcome of a 1-D array, and each row's class or share of successes; NaN if missing."""
    check_roles(positive, multinomial, trials is not None)
    numeric = y.dtype.kind in "biuf"
    if numeric and positive is None and trials is None and not multinomial:
        ones = _zeros_and_ones(y)
        if ones is not None and 0 < ones < len(y):
            classes = (False, True) if y.dtype.kind == "b" else (0, 1)
            return Outcome("y", "binary", classes), y.astype(float, copy=False)
    column = as_column(y)
    if isinstance(column, Numbers):
        _refuse_first(np.isinf(column.values), "The outcome is infinite")
    if trials is None:
        tally = Tally.of("y", column.take(~column.missing()), None)
        outcome = choose_outcome(tally, positive, multinomial)
        return outcome, outcome.encode(column)
    if isinstance(column, Labels):
        raise OutcomeError("With trials=, the outcome must count successes, but it holds text.")
    successes, trials = column.values, np.asarray(trials, float)
    for bad, problem in count_problems(successes, trials):
        _refuse_first(bad, problem)
    known = ~np.isnan(successes + trials)
    outcome = counts_outcome("y", successes[known].sum(), trials[known].sum())
    return outcome, successes / np.maximum(trials, 1)


def _zeros_and_ones(y: Array) -> int | None:
    """The number of ones, if all else is zero."""
    ones = int(np.count_nonzero(y == 1))
    return ones if ones + np.count_nonzero(y == 0) == len(y) else None


def _refuse_first(bad: Array, problem: str) -> None:
    if bad.any():
        raise OutcomeError(f"{problem} in row {bad.argmax() + 1}.")


def as_column(y: Array) -> Column:
    if y.dtype.kind in "biuf":
        return Numbers(y.astype(float, copy=False), "boolean" if y.dtype.kind == "b" else "number")
    import pandas as pd

    codes, distinct = pd.factorize(y.astype(str) if y.dtype.kind == "S" else y)
    if all(isinstance(value, int | float | np.number | np.bool_) for value in distinct):
        boolean = all(isinstance(value, bool | np.bool_) for value in distinct)
        values = np.append(distinct.astype(float), np.nan)[codes]
        return Numbers(values, "boolean" if boolean else "number")
    places: dict[str, int] = {}
    labels = (clean(str(value)) for value in distinct)
    table = [places.setdefault(label, len(places)) if label else -1 for label in labels]
    return Labels(np.array([*table, -1], np.int32)[codes], tuple(places))
