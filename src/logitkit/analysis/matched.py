"""Scoring matched sets: each row's chance of being its set's one event."""

from collections import Counter
from typing import Any

import numpy as np

from logitkit.analysis.scoring import Unscored
from logitkit.arrays import Floats
from logitkit.data import sets
from logitkit.data.block import Block, join
from logitkit.data.dask_source import is_dask
from logitkit.errors import DataError, OptionError
from logitkit.feedback import notify
from logitkit.fitting.record import Fit
from logitkit.formula.gaps import Gaps
from logitkit.formula.labels import Folding
from logitkit.formula.levels import group_numbers
from logitkit.kernels.conditional import conditional_terms
from logitkit.tables.columns import Frame
from logitkit.tables.reading import Reading
from logitkit.tables.table import open_table


def chances(fit: Fit, data: Any, unseen: str, offset: Any, reading: Reading | None) -> Floats:
    """A row that cannot be scored gets NaN, and the others of its set share the chance."""
    encoding, name = fit.table_encoding, fit.roles.matched
    assert name is not None
    if offset is not None or unseen != "missing":
        option = "unseen" if offset is None else "offset"
        raise OptionError(f"A matched model is scored without {option}=.")
    if is_dask(data):
        raise OptionError("A matched model is scored in memory. Compute the Dask table first.")
    if hasattr(data, "ndim") and not hasattr(data, "columns"):
        raise DataError(f"A matched model scores a table, whose column {name!r} gives the sets.")
    folding = Folding.NONE if fit.roles.keep_case else Folding.ALL

    def usable(frame: Frame) -> tuple[int, list[Block], Gaps]:
        (block, gaps), column = encoding.block(frame), frame.columns[name]
        kept = np.flatnonzero(~(column.missing() | gaps.unusable))
        if unmatched := len(frame) - len(kept) - gaps.n_unusable:
            gaps += Gaps(n_unusable=unmatched, missing=Counter({name: unmatched}))
        groups = group_numbers(column.take(kept), folding)
        return len(frame), [block.take(kept).replace(group=groups)], gaps

    table = open_table(data, reading=reading, known=encoding.conventions)
    names = list(dict.fromkeys([*encoding.variables, name]))
    lenient = [] if name in encoding.variables else [name]
    n_rows, blocks, gaps = table.frames(names, encoding.types, lenient).sum(usable)
    whole = join(blocks)
    _, first, numbers = np.unique(whole.groups(), return_index=True, return_inverse=True)
    rows = np.argsort(numbers, kind="stable")
    block = sets.differences([whole.replace(group=numbers)], rows, first[numbers[rows]])
    # With any one row as its set's event, the likelihood's chances are the softmax that is wanted.
    events, found = np.zeros(len(block)), np.empty(len(block))
    events[block.group_starts[:-1]] = 1.0
    z = fit.family.log_odds(block, fit.estimate.theta)
    conditional_terms(z, events, block.group_starts, found, np.empty((0, 0)))
    if (broken := fit.estimate.not_estimable(block)) is not None:
        found[np.isin(block.groups(), block.groups()[broken])] = np.nan
    for notice in Unscored(gaps, not_estimable=int(np.isnan(found).sum())).notices():
        notify(notice)
    out = np.full(n_rows, np.nan)
    out[block.row_positions()] = found
    return out
