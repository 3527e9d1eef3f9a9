"""The rows in use: dropping the incomplete ones, and adding what the roles say to a block."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.block import Block, part_bounds
from logitkit.data.source import MemorySource, Source, add
from logitkit.errors import DataError, LogitkitError
from logitkit.formula.counts import fractional, snapped, success_shares, trial_problems
from logitkit.formula.dropped import worst_columns
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import (
    Expression,
    columns_of,
    evaluate,
    evaluate_column,
    numbers_in,
    refuse_rows,
)
from logitkit.formula.gaps import NO_GAPS, Gaps
from logitkit.formula.levels import Lookup
from logitkit.formula.operations import HUGE
from logitkit.formula.outcome import Outcome
from logitkit.formula.roles import Roles
from logitkit.formula.summaries import Learning, Learnt, Request
from logitkit.formula.survey import Survey
from logitkit.tables.columns import Frame, Labels, Numbers


class RowCounts(NamedTuple):
    rows: int
    dropped: int
    kept: int
    missing: Counter[str]
    gaps: Gaps
    #: The kept rows whose weight is not whole.
    fractional: int = 0

    def describe_dropped(self) -> str:
        """A sentence for the end of a message, since dropping rows can lose a class."""
        dropped = f" Missing values dropped {self.dropped:,} of the {self.rows:,} rows:"
        return f"{dropped} in {worst_columns(self.missing)}." if self.dropped else ""


class Parted(NamedTuple):
    """A frame's rows in use, and those dropped, of which only the outcome and roles are kept."""

    kept: Frame
    dropped: Frame
    counts: RowCounts


def cut_for_threads(frames: Source[Frame]) -> Source[Frame]:
    parts = list(frames) if frames.in_memory else []
    if not 0 < len(parts) < 16:
        return frames
    columns = parts[0].columns.values()
    width = sum(len(column.levels) if isinstance(column, Labels) else 1 for column in columns)
    bounds = [part_bounds(len(part), len(columns), width) for part in parts]
    if all(len(cuts) == 1 for cuts in bounds):
        return MemorySource(parts)
    return MemorySource([p.take(c) for p, cuts in zip(parts, bounds, strict=True) for c in cuts])


def complete_rows(
    frame: Frame,
    names: Sequence[str],
    roles: Roles,
    outcome: Expression,
    encoding: Encoding | None = None,
    unseen: str = "missing",
    optional: Collection[str] = (),
) -> Parted:
    """The named columns in the rows that count, that `encoding` can score, and that lack none of
    them but the `optional`."""
    n_rows, outcomes = len(frame), frame.only([*columns_of(outcome), *roles.columns()])
    frame = frame.only(names)
    missing: Counter[str] = Counter()
    incomplete = np.zeros(n_rows, bool)
    for name, column in frame.columns.items():
        if name in optional:
            continue
        absent = column.missing()
        if count := int(np.count_nonzero(absent)):
            missing[name] = count
            incomplete |= absent
    if missing:
        frame = frame.take(np.flatnonzero(~incomplete))
    gaps = NO_GAPS if encoding is None else encoding.block(frame, unseen)[1]
    if gaps.n_unusable:
        missing += gaps.undefined + gaps.unseen
        frame = frame.take(~gaps.unusable)
        incomplete[~incomplete] = gaps.unusable
    dropped = outcomes.take(np.flatnonzero(incomplete) if len(frame) < n_rows else slice(0))
    for name in [name for name in (roles.weights, roles.trials) if name is not None]:
        amounts = numbers_in(frame, name)
        if name == roles.weights:
            bad = (amounts < 0) | (amounts > HUGE)
            refuse_rows(frame, bad, "A weight is negative or infinite", [name])
        if name == roles.trials:
            for bad, problem in trial_problems(evaluate(outcome, frame), amounts):
                refuse_rows(frame, bad, problem, [*columns_of(outcome), name])
        if not amounts.all():
            frame = frame.take(amounts > 0)
    n_fractional = 0
    if roles.weights is not None:
        n_fractional = int(np.count_nonzero(fractional(numbers_in(frame, roles.weights))))
    if encoding is not None:
        gaps = replace(gaps, unusable=NO_GAPS.unusable)  # only the counts need leave this part
    counts = RowCounts(n_rows, len(dropped), len(frame), missing, gaps, n_fractional)
    return Parted(frame, dropped, counts)


class CompleteRows:
    """The complete rows of a source, and the rounds over them that learning asks for."""

    def __init__(
        self, frames: Source[Frame], complete: Callable[[Frame], Parted], weights: str | None
    ) -> None:
        self._parts: Source[Any] = cut_for_threads(frames)
        self._complete: Callable[[Any], Parted] = complete
        self._weights = weights
        self.counts = RowCounts(0, 0, 0, Counter(), NO_GAPS)
        #: The total of what `learn` last asked of the dropped rows.
        self.of_dropped: Any = None
        if frames.in_memory:  # drop rows once, not in each round
            self._parts = self._parts.derive(complete).store()
            self._complete = lambda parted: parted
        part_rows: Callable[[Any], Parted] = self._complete
        self.frames: Source[Frame] = self._parts.derive(lambda part: part_rows(part).kept)

    def learn(self, learner: Learning[Learnt], on_dropped: Request = lambda *_: 0) -> Learnt:
        answer = None
        while True:
            try:
                request = learner.send(answer)
            except StopIteration as stop:
                result: Learnt = stop.value
                return result
            ask = partial(_ask, request, on_dropped, self._complete, self._weights)
            total = self._parts.reduce(ask, _add_or_first_error)
            if isinstance(total, LogitkitError):
                raise total
            self.counts, answer, self.of_dropped = total
            if not self.counts.kept:
                raise DataError(_why_no_rows(self.counts))


def _ask(
    request: Request,
    on_dropped: Request,
    complete: Callable[[Any], Parted],
    weights: str | None,
    part: Any,
) -> Any:
    """Errors are returned, so that the earliest part's is reported and no worker logs a failure."""

    def weights_of(frame: Frame) -> Floats | None:
        return None if weights is None else numbers_in(frame, weights)

    try:
        kept, dropped, counts = complete(part)
        return counts, request(kept, weights_of(kept)), on_dropped(dropped, weights_of(dropped))
    except LogitkitError as error:
        return error


def _add_or_first_error(total: Any, more: Any) -> Any:
    errors = [result for result in (total, more) if isinstance(result, LogitkitError)]
    return errors[0] if errors else add(total, more)


def _why_no_rows(counts: RowCounts) -> str:
    if not counts.rows:
        return "The data has no rows."
    if counts.dropped < counts.rows:
        return "No rows are left: the weights or trials of all complete rows are zero."
    worst = worst_columns(counts.missing)
    return (
        f"No rows are left: each of the {counts.rows:,} lacks a usable value. Most do in {worst}."
    )


def outcome_expression(outcome: Outcome) -> Expression:
    return outcome.expression or ("column", outcome.name)


class GroupLookups(NamedTuple):
    """What numbers the clusters and the matched sets alike in every part."""

    clusters: Lookup | None = None
    sets: Lookup | None = None
    survey: Survey | None = None


NO_GROUPS = GroupLookups()


def make_block(
    frame: Frame,
    encoding: Encoding,
    outcome: Outcome,
    roles: Roles,
    groups: GroupLookups = NO_GROUPS,
) -> Block:
    block = encoding.training_block(frame)
    weight: Floats | None = None if roles.weights is None else numbers_in(frame, roles.weights)
    if roles.trials is None:
        y = outcome.encode(evaluate_column(outcome_expression(outcome), frame))
    else:
        block.trials = trials = np.array(snapped(numbers_in(frame, roles.trials)))
        y = success_shares(evaluate(outcome_expression(outcome), frame), trials, outcome.rates)
        weight = trials if weight is None else weight * trials
    # Copies, so that the block does not change with the caller's table.
    block.y, block.weight = np.array(y), None if weight is None else np.array(weight)
    if groups.clusters is not None and roles.cluster is not None:
        block.cluster = groups.clusters(frame.columns[roles.cluster])
    if groups.sets is not None and roles.matched is not None:
        block.group = groups.sets(frame.columns[roles.matched])
    if groups.survey is not None:  # whose strata number the clusters anew
        block = block.replace(**groups.survey.numbers(frame))
    return block


def detached(frame: Frame, block: Block, encoding: Encoding) -> Frame:
    """The frame apart from the caller's table, which may change. It shares the block's copies."""
    copies = {
        factor.expression[1]: block.dense[:, piece.start - 1]
        for piece in encoding.pieces
        if piece.storage == "dense" and len(piece.coding) == 1
        if not (factor := piece.coding[0][0]).basis and factor.expression[0] == "column"
    }
    columns = {
        name: Numbers(copies[name] if name in copies else column.values.copy(), column.type)
        for name, column in frame.columns.items()
        if isinstance(column, Numbers)
    }
    return Frame(frame.columns | columns, frame.positions)
