"""Keeping single rows out of a saved mixed model.

A group's mode is the sum of its rows' residuals, each times its random columns. That of one or two
rows tells their outcomes, so such a group is saved with neither its effect nor its label, and is
then scored as a new one.
"""

from dataclasses import replace

import numpy as np

from logitkit.analysis.mixed import parts, sd_limits
from logitkit.arrays import Floats, Ints, Mask
from logitkit.feedback import notify
from logitkit.fitting.mixed_checks import Grouped
from logitkit.fitting.record import Fit
from logitkit.words import listed

#: A frequency weight or a number of trials counts as that many rows.
_FEW_ROWS = 2


def without_small_groups(fit: Fit) -> Fit:
    """A model that holds no rows was loaded, and has none left."""
    if fit.result.random is None or not fit.has_rows:
        return fit
    (terms, family, found), rows = parts(fit), Grouped.of(fit.training().design)
    kept = []
    for grouping, groups in zip(terms.groupings, rows.groups, strict=True):
        sizes = np.bincount(groups, rows.weight).astype(np.float64)
        shown = sizes > _FEW_ROWS
        if found.points == 1:
            for wider in [np.zeros_like(groups), *rows.groups[list(grouping.within)]]:
                parents = np.empty(len(sizes), np.intp)
                parents[groups] = wider
                _withhold_a_sibling(shown, sizes, parents)
        kept.append(shown)

    def only_kept(by_grouping: tuple[Floats, ...]) -> tuple[Floats, ...]:
        return tuple(values[shown] for values, shown in zip(by_grouping, kept, strict=True))

    groupings = tuple(g.only(shown) for g, shown in zip(terms.groupings, kept, strict=True))
    result = replace(
        fit.result,
        estimate=replace(fit.estimate, family=replace(family, modes=only_kept(family.modes))),
        random=replace(found, errors=only_kept(found.errors), limits=sd_limits(fit)),
    )
    stored = Fit.of(fit, result)
    stored.encoding = replace(fit.table_encoding, random=replace(terms, groupings=groupings))
    if note := withheld_note(stored):
        notify(note)
    return stored


def _withhold_a_sibling(shown: Mask, sizes: Floats, parents: Ints) -> None:
    """By Laplace's method, a parent's modes have a known sum, which gives the last one away."""
    hidden = np.bincount(parents, np.where(shown, 0.0, sizes))
    exposed = np.flatnonzero(shown & ((hidden > 0) & (hidden <= _FEW_ROWS))[parents])
    by_size = exposed[np.argsort(sizes[exposed], kind="stable")]
    shown[by_size[np.unique(parents[by_size], return_index=True)[1]]] = False


def withheld_note(fit: Fit) -> str | None:
    terms, _, found = parts(fit)
    lost = [
        f"{grouping.name} ({count - len(grouping):,} of {count:,})"
        for grouping, count in zip(terms.groupings, found.counts, strict=True)
        if len(grouping) < count
    ]
    if not lost:
        return None
    return (
        "The effects that would give away one or two rows are not saved, for groups of "
        f"{listed(lost)}. The saved model scores those groups as new ones."
    )
