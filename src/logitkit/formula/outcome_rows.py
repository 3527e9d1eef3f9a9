"""The outcome in a table's rows: learning it, checking it, and counting its classes."""

from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.counts import CountTotals, count_problems
from logitkit.formula.dropped import class_totals, lost_rows_warnings
from logitkit.formula.expression import (
    Expression,
    columns_of,
    evaluate,
    evaluate_checked,
    evaluate_column,
    numbers_in,
    refuse_rows,
)
from logitkit.formula.gaps import HOW_TO_KEEP_ROWS
from logitkit.formula.levels import Tally
from logitkit.formula.outcome import Outcome, choose_outcome, grouped_outcome
from logitkit.formula.roles import Roles
from logitkit.formula.rows import CompleteRows, outcome_expression
from logitkit.formula.summaries import Learning
from logitkit.formula.syntax import Written
from logitkit.tables.columns import Frame

#: An outcome's values, added up before it is known what they mean.
OutcomeTotals: TypeAlias = Tally | CountTotals


def learn_outcome(
    written: Written, roles: Roles, whole: Outcome | None
) -> Learning[tuple[Outcome, OutcomeTotals]]:
    """`whole` is the outcome of a larger set of rows, whose reading holds in these too."""
    expression = written.expression
    name = expression[1] if expression[0] == "column" else written.text
    totals = yield partial(_totals, name, expression, roles.trials)
    if isinstance(totals, Tally):
        outcome = choose_outcome(totals, roles)
        # A class's commonest spelling, and so its place, could be another in these rows.
        if whole is not None and len(whole.classes) == len(outcome.classes):
            outcome = whole
    else:
        if totals.n_fractional:  # only now is it known which rule these rows must keep
            yield lambda frame, _: _check_counts(expression, roles, totals.are_rates, frame)
        outcome = grouped_outcome(name, totals, whole is not None and whole.rates)
    return outcome if expression[0] == "column" else replace(outcome, expression=expression), totals


def check_outcome(outcome: Outcome, roles: Roles) -> Learning[OutcomeTotals]:
    """Refuse a row whose outcome is none that the model knows."""
    expression = outcome_expression(outcome)

    def checked_totals(frame: Frame, weights: Floats | None) -> OutcomeTotals:
        totals = _totals(outcome.name, expression, roles.trials, frame, weights)
        if outcome.kind == "counts":
            _check_counts(expression, roles, outcome.rates, frame)
        else:
            unknown = np.isnan(outcome.encode(evaluate_column(expression, frame)))
            known = ", ".join(map(repr, outcome.classes[:8]))
            problem = f"The outcome is none of the model's classes, {known},"
            refuse_rows(frame, unknown, problem, columns_of(expression))
        return totals

    totals: OutcomeTotals = yield checked_totals
    return totals


def _totals(
    name: str, expression: Expression, trials: str | None, frame: Frame, weights: Floats | None
) -> OutcomeTotals:
    column = evaluate_checked(name, expression, frame)
    if trials is None:
        return Tally.of(name, column, weights)
    return CountTotals.of(evaluate(expression, frame), numbers_in(frame, trials), weights)


def _check_counts(expression: Expression, roles: Roles, rates: bool, frame: Frame) -> int:
    """The number of rows checked."""
    assert roles.trials is not None
    values, trials = evaluate(expression, frame), numbers_in(frame, roles.trials)
    for bad, problem in count_problems(values, trials, rates):
        refuse_rows(frame, bad, problem, [*columns_of(expression), roles.trials])
    return len(frame)


def dropped_totals(
    expression: Expression, trials: str | None, frame: Frame, weights: Floats | None
) -> OutcomeTotals:
    """The totals of rows that nothing has checked, and that may lack any value."""
    if weights is not None:
        weights = np.where(np.isfinite(weights) & (weights > 0), weights, 0.0)
    if trials is not None:
        return CountTotals.of(evaluate(expression, frame), numbers_in(frame, trials), weights)
    return Tally.of_known("", evaluate_column(expression, frame), weights)


def dropped_warnings(
    outcome: Outcome, rows: CompleteRows, kept: OutcomeTotals, roles: Roles
) -> list[str]:
    counts = rows.counts
    if not counts.dropped:
        return []
    sides = np.array([_by_class(outcome, rows.of_dropped), _by_class(outcome, kept)])
    if roles.sampling:  # such weights say nothing of how much evidence there is
        sides *= counts.kept / sides[1].sum()
    warnings = lost_rows_warnings(outcome, counts.rows, counts.dropped, counts.missing, *sides)
    gapped = set(counts.missing).difference(counts.gaps.unseen, counts.gaps.undefined)
    predictors = gapped.difference(columns_of(outcome_expression(outcome)), roles.columns())
    if predictors and roles.incomplete == "drop":
        return [f"{warning} {HOW_TO_KEEP_ROWS}" for warning in warnings]
    return warnings


def _by_class(outcome: Outcome, totals: OutcomeTotals) -> Floats:
    if isinstance(totals, Tally):
        return class_totals(outcome, outcome.encode(totals.column(totals.values)), totals.weights)
    successes = totals.successes(outcome.rates)
    return np.maximum([totals.trials - successes, successes], 0.0)
