"""From a formula and a table to an encoding, an outcome and blocks that are ready to fit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from logitkit.data.source import MemorySource, Source
from logitkit.errors import DataError, FormulaError, OptionError, OutcomeError, did_you_mean
from logitkit.formula.dot import unfit_columns
from logitkit.formula.encoded import Rows
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import BadRow, columns_of, compares_text, nodes
from logitkit.formula.groupings import learn_groups
from logitkit.formula.labels import outcome_folding
from logitkit.formula.learn import learn_comparisons
from logitkit.formula.levels import Tally
from logitkit.formula.outcome import Outcome, RatesError
from logitkit.formula.outcome_rows import (
    OutcomeTotals,
    check_outcome,
    dropped_totals,
    dropped_warnings,
    learn_outcome,
)
from logitkit.formula.parse import Formula, parse
from logitkit.formula.roles import ROW_ROLES, Roles
from logitkit.formula.rows import (
    CompleteRows,
    GroupLookups,
    complete_rows,
    detached,
    make_block,
    outcome_expression,
)
from logitkit.formula.subset import Selection, select
from logitkit.formula.summaries import Learning, together
from logitkit.formula.survey import learn_survey
from logitkit.formula.syntax import Written, read_factor, written_column
from logitkit.formula.terms import learn_encoding
from logitkit.tables.columns import Frame
from logitkit.tables.table import Table, open_table


def prepare(formula: str, table: Table, roles: Roles) -> Rows:
    if roles.incomplete not in ("drop", "indicator"):
        raise OptionError(f"incomplete is 'drop' or 'indicator', not {roles.incomplete!r}.")
    if (keep_case := table.conventions.case == "keep") != roles.keep_case:
        roles = replace(roles, keep_case=keep_case)
    prepared = _prepare(formula, table.names, table, roles)
    assert isinstance(prepared.encoding, Encoding)
    if (conventions := table.conventions) != prepared.encoding.conventions:
        prepared.encoding = replace(prepared.encoding, conventions=conventions)
    return prepared


def prepare_frames(
    formula: str, frames: Source[Frame], roles: Roles, whole: Outcome | None = None
) -> Rows:
    """The same from typed frames, with every level, centre and knot learnt from these alone.

    `whole` is the outcome of the rows that these were drawn from, which is then read alike.
    """
    if frames.in_memory:
        names = list(next(iter(frames)).columns)
    else:
        names = frames.reduce(lambda frame: list(frame.columns), lambda first, _: first)
    return _prepare(formula, names, frames, roles, whole)


def apply_encoding(
    encoding: Encoding, outcome: Outcome, table: Table, roles: Roles, unseen: str = "missing"
) -> Rows:
    """Encode rows as in training. Those that cannot be scored are dropped and counted."""
    if (outcome.kind == "counts") != (roles.trials is not None):
        raise OptionError("trials= is needed for a model of counts, and for no other.")
    table = open_table(table, known=encoding.conventions)
    expression = outcome_expression(outcome)
    names = [*columns_of(expression), *encoding.variables, *roles.columns()]
    names = list(dict.fromkeys(names))
    lenient = [] if roles.trials or outcome.expression else [outcome.name]
    lenient += filter(None, [roles.cluster, roles.matched, roles.strata])
    lenient = [name for name in lenient if name not in encoding.variables]
    selection = select(table, roles.subset, roles.keep_case, names, encoding.types, lenient)

    optional = {name for name, variable in encoding.variables.items() if variable.takes_gaps}
    complete = partial(
        complete_rows, names=names, roles=roles, outcome=expression, optional=optional
    )
    with _naming_rows(table):
        rows = CompleteRows(
            selection.frames, partial(complete, encoding=encoding, unseen=unseen), roles.weights
        )
        groups, totals = rows.learn(
            together([_learn_lookups(roles, []), check_outcome(outcome, roles)]),
            partial(dropped_totals, expression, roles.trials),
        )
    prepared = _finish(rows, encoding, outcome, totals, roles, groups, selection)
    prepared.notices[:0] = selection.notices
    if isinstance(totals, Tally):
        prepared.notices += outcome.pooling_notices(totals)
    return prepared


@contextmanager
def _naming_rows(origin: Table | Source[Frame]) -> Iterator[None]:
    try:
        yield
    except BadRow as error:
        position, problem = error.args
        row = f"row {position + 1}" if isinstance(origin, Source) else origin.describe_row(position)
        raise DataError(f"{problem} in {row}. Correct or remove that row.") from None


def _prepare(
    text: str,
    names: Sequence[str],
    origin: Table | Source[Frame],
    roles: Roles,
    whole: Outcome | None = None,
) -> Rows:
    offset = _read_offset(roles, names)
    role_of = dict.fromkeys(columns_of(offset.expression) if offset else (), "offset")
    role_of |= roles.columns()
    formula = parse(text, names, role_of)
    used = _used_columns(formula, role_of, names)
    if isinstance(origin, Source):  # these are the subset's rows already
        selection = Selection(origin, origin)
    else:
        lenient = _lenient(formula, offset, roles)
        selection = select(origin, roles.subset, roles.keep_case, used, lenient=lenient)
    frames = selection.frames
    left_out: dict[str, str] = {}
    notices: list[str] = []
    if formula.has_dot:
        outcome, keep_gaps = columns_of(formula.outcome.expression), roles.incomplete != "drop"
        found, notices = unfit_columns(frames, _in_dot(formula), outcome, keep_gaps)
        left_out = {
            n: f"it gives the {r}" for n, r in role_of.items() if n not in formula.mentioned
        }
        if found:
            formula, left_out = parse(text, names, role_of | found), left_out | found
        text, used = str(formula), _used_columns(formula, role_of, names)

    with _naming_rows(origin):
        try:
            prepared = _learn(formula, offset, selection, used, roles, whole)
        except RatesError:
            if roles.weights is None or roles.sampling:
                raise
            # As in R, the weight of a proportion is its number of trials.
            grouped = replace(roles, trials=roles.weights, weights=None)
            prepared = _learn(formula, offset, selection, used, grouped, whole)
    notices[:0] = [f"{name} is left out: {why}." for name, why in left_out.items()]
    prepared.formula = text.strip()
    prepared.notices = list(dict.fromkeys(notices + prepared.notices))
    return prepared


def _learn(
    formula: Formula,
    offset: Written | None,
    selection: Selection,
    used: Sequence[str],
    roles: Roles,
    whole: Outcome | None,
) -> Rows:
    optional, left_side = _optional_columns(formula, offset, roles), formula.outcome.expression
    complete = partial(complete_rows, names=used, roles=roles, outcome=left_side, optional=optional)
    rows = CompleteRows(selection.frames, complete, roles.weights)
    folding_of = partial(outcome_folding, keep_case=roles.keep_case)
    left = rows.learn(learn_comparisons(formula.outcome, folding_of))
    notices: list[str] = []
    learners: list[Learning[Any]] = [
        learn_encoding(formula, offset, roles, optional, notices),
        learn_outcome(left, roles, whole),
        _learn_lookups(roles, notices),
    ]
    try:
        encoding, (outcome, totals), groups = rows.learn(
            together(learners), partial(dropped_totals, left.expression, roles.trials)
        )
    except OutcomeError as error:
        raise type(error)(f"{error}{rows.counts.describe_dropped()}") from None
    prepared = _finish(rows, encoding, outcome, totals, roles, groups, selection)
    prepared.notices = [*selection.notices, *outcome.notices, *notices]
    return prepared


def _finish(
    rows: CompleteRows,
    encoding: Encoding,
    outcome: Outcome,
    totals: OutcomeTotals,
    roles: Roles,
    groups: GroupLookups,
    selection: Selection,
) -> Rows:
    counts = rows.counts
    if counts.fractional:
        roles = replace(roles, sampling=True)
    if roles.sampling:
        groups = groups._replace(survey=learn_survey(selection.whole, roles))
    make = partial(make_block, encoding=encoding, outcome=outcome, roles=roles, groups=groups)
    frames, blocks = rows.frames, rows.frames.derive(make).store()
    if frames.in_memory:
        frames = MemorySource(
            [detached(*pair, encoding) for pair in zip(frames, blocks, strict=True)]
        )
    return Rows(
        encoding, outcome, roles, blocks, frames,
        n_dropped=counts.dropped,
        n_read=counts.rows + selection.n_outside,
        missing=dict(counts.missing),
        n_clusters=None if groups.clusters is None else len(groups.clusters.levels),
        notices=counts.gaps.notices(),
        warnings=dropped_warnings(outcome, rows, totals, roles),
        survey=groups.survey,
    )  # fmt: skip


def _read_offset(roles: Roles, names: Sequence[str]) -> Written | None:
    for role in ROW_ROLES:  # a subset has its own message
        if role != "subset" and not isinstance(getattr(roles, role), str | None):
            raise OptionError(f"With a formula, {role}= is text that names a column of the data.")
    if roles.offset is None:
        return None
    if roles.offset in names:
        return written_column(roles.offset)
    offset = read_factor(roles.offset, set(names))
    if offset.transform is not None:
        raise FormulaError(f"An offset is one number for each row, which {offset.name} is not.")
    return offset


def _used_columns(formula: Formula, role_of: dict[str, str], names: Sequence[str]) -> list[str]:
    outcome = formula.outcome.expression
    right = formula.predictors + formula.group_columns
    if outcome[0] == "column" and outcome[1] in right:
        raise FormulaError(f"The outcome {outcome[1]!r} cannot also be a predictor.")
    used, known = list(dict.fromkeys([*columns_of(outcome), *right, *role_of])), set(names)
    for name in (*used, *formula.mentioned):
        if name not in known:
            listed = ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")
            hint = did_you_mean(name[:200], names) or f" The columns are {listed}."
            raise DataError(f"There is no column {name!r}.{hint}")
    return used


def _optional_columns(formula: Formula, offset: Written | None, roles: Roles) -> set[str]:
    """Those that a row may lack and still be fitted."""
    if roles.incomplete == "drop":
        return set()
    needed = columns_of(formula.outcome.expression, offset.expression if offset else None)
    return set(formula.predictors).difference(needed, roles.columns(), formula.group_columns)


def _lenient(formula: Formula, offset: Written | None, roles: Roles) -> list[str]:
    """The columns that are only ever categories, so that words among numbers are no fault."""
    categorical = [roles.cluster, roles.matched, roles.strata, *formula.group_columns]
    numeric = [roles.weights, roles.trials, roles.fpc]
    for factor in [formula.outcome, *formula.factors, *([offset] if offset else [])]:
        as_classes = factor is formula.outcome and roles.trials is None
        if factor.expression[0] == "column" and (factor.transform == "C" or as_classes):
            categorical.append(factor.expression[1])
            continue
        for node in nodes(factor.expression):
            if compares_text(node):
                categorical.append(node[1])
            elif node[0] in ("column", "is"):
                numeric.append(node[1])
    return [name for name in categorical if name is not None and name not in numeric]


def _in_dot(formula: Formula) -> list[str]:
    """The columns that only the dot brings in."""
    named = set(formula.mentioned)
    return [name for name in formula.predictors if name not in named]


def _learn_lookups(roles: Roles, notices: list[str]) -> Learning[GroupLookups]:
    columns = roles.cluster, roles.matched
    found = yield from together([learn_groups(name, roles, notices) for name in columns])
    return GroupLookups(*found)
