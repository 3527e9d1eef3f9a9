"""The groups of a mixed model: learning them from the rows, and recognising them again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, count, permutations
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints, Mask, search
from logitkit.errors import DataError
from logitkit.formula.labels import HOW_TO_KEEP_APART, Folding
from logitkit.formula.levels import Lookup, Tally, distinct, group_numbers, spell
from logitkit.formula.roles import Roles
from logitkit.formula.summaries import Learning, together
from logitkit.tables.columns import ColumnType, Frame, Labels

#: The number of a group that was not seen in training.
NEW = -1


@dataclass(frozen=True, eq=False)
class Grouping:
    """One column's values, or the combinations of several columns' values that occurred."""

    columns: tuple[str, ...]
    types: tuple[ColumnType, ...]
    folded: tuple[Folding, ...]
    #: For each column, each group's label or number.
    values: tuple[tuple[str | float, ...], ...]
    #: The model's other groupings, by their place, in which this one is nested.
    within: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.values[0])

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    def labels(self) -> list[Any]:
        """As users know them. Whole numbers of one column stay numbers."""
        first: tuple[Any, ...] = self.values[0]
        if self.types == ("number",) and all(value == int(value) for value in first):
            return list(map(int, first))
        spelt = [
            [value if isinstance(value, str) else spell(value, kind) for value in values]
            for values, kind in zip(self.values, self.types, strict=True)
        ]
        return list(map(":".join, zip(*spelt, strict=True)))

    def only(self, kept: Mask) -> "Grouping":
        return replace(self, values=tuple(tuple(compress(v, kept)) for v in self.values))

    def numbers(self, frame: Frame) -> Ints:
        """Each row's group, from 0, or `NEW`."""
        if len(self.columns) == 1:
            return self._lookups[0](frame.columns[self.columns[0]])
        codes = _combined(self._lookups, self.columns, frame)
        known, order = self._combinations
        nearest = search(known, codes)
        return np.where(known[nearest] == codes, order[nearest], NEW)

    def clusters(self, frame: Frame, numbers: Ints) -> Ints:
        """`numbers`, with the new groups told apart too, alike in every part of a table."""
        new = np.flatnonzero(numbers == NEW)
        if not len(new):
            return numbers
        hashes = np.zeros(len(new), np.int64)
        for name, folding in zip(self.columns, self.folded, strict=True):
            column = frame.columns[name].take(new)
            if not isinstance(column, Labels) or column.levels:  # it may have no value at all
                hashes = 1_000_003 * hashes + group_numbers(column, folding)
        clusters = numbers.astype(np.int64)
        clusters[new] = hashes | np.iinfo(np.int64).min  # negative, unlike any known group's
        return clusters

    @cached_property
    def _lookups(self) -> list[Lookup]:
        several = len(self.columns) > 1
        return [
            Lookup(list(dict.fromkeys(values)) if several else values, folding)
            for values, folding in zip(self.values, self.folded, strict=True)
        ]

    @cached_property
    def _combinations(self) -> tuple[Ints, Ints]:
        """The groups' codes in rising order, then one that no row has; and each one's group."""
        codes = np.zeros(len(self), np.int64)
        for lookup, values in zip(self._lookups, self.values, strict=True):
            places = dict(zip(lookup.levels, count()))
            codes = codes * len(places) + np.fromiter(map(places.get, values), np.int64)
        order = np.argsort(codes)
        return np.append(codes[order], np.iinfo(np.int64).max), np.append(order, NEW)


def _combined(lookups: Sequence[Lookup], columns: Sequence[str], frame: Frame) -> Ints:
    """A code for each row's combination of values, or -1 if one of them is unknown."""
    codes, known = np.zeros(len(frame), np.int64), np.ones(len(frame), bool)
    for lookup, name in zip(lookups, columns, strict=True):
        places = lookup(frame.columns[name])
        codes, known = codes * len(lookup.levels) + places, known & (places >= 0)
    return np.where(known, codes, -1)


def learn_groups(name: str | None, roles: Roles, notices: list[str]) -> Learning[Lookup | None]:
    """What numbers one column's groups alike in every part."""
    if name is None:
        return None
    tally = yield lambda frame, weights: Tally.of(name, frame.columns[name], None, math.inf)
    groups: Lookup = tally.lookup(roles.keep_case)
    if (n_merged := len(tally.labels()) - len(groups.levels)) > 0:
        # Notices are saved with the model, and a group's label may be a person's name.
        notices.append(
            f"The groups in {name!r} have other spellings of one label ({n_merged:,}), which "
            f"are read alike. {HOW_TO_KEEP_APART}"
        )
    return groups


def learn_groupings(
    wanted: Sequence[tuple[str, ...]], roles: Roles, notices: list[str]
) -> Learning[tuple[Grouping, ...]]:
    if not wanted:
        return ()
    names = list(dict.fromkeys(name for columns in wanted for name in columns))
    learners = [learn_groups(name, roles, notices) for name in names]
    types, *found = yield from together([_learn_types(names), *learners])
    lookups = dict(zip(names, found, strict=True))
    groupings = yield from together([_learn_one(columns, lookups, types) for columns in wanted])
    pairs = list(permutations(range(len(groupings)), 2))
    nested = yield from together([_is_nested(groupings[a], groupings[b]) for a, b in pairs])
    inside = list(compress(pairs, nested))
    return tuple(
        replace(grouping, within=tuple(outer for inner, outer in inside if inner == place))
        for place, grouping in enumerate(groupings)
    )


def _learn_types(names: list[str]) -> Learning[dict[str, ColumnType]]:
    by_part = yield lambda frame, _: [{name: frame.columns[name].type for name in names}]
    return dict(by_part[0])


def _learn_one(
    columns: tuple[str, ...], lookups: dict[str, Lookup], types: dict[str, ColumnType]
) -> Learning[Grouping]:
    own = [lookups[name] for name in columns]
    levels = [np.array(lookup.levels, object) for lookup in own]
    if len(columns) > 1:
        sizes = list(map(len, levels))
        if math.prod(sizes) >= 2**62:
            raise DataError(
                f"{':'.join(columns)} has too many possible combinations. Make one column that "
                "names each group."
            )
        by_part = yield lambda frame, _: [distinct(_combined(own, columns, frame))]
        places = np.unravel_index(distinct(np.concatenate(by_part)), sizes)
        levels = [values[chosen] for values, chosen in zip(levels, places, strict=True)]
    return Grouping(
        columns,
        tuple(types[name] for name in columns),
        tuple(lookup.folded for lookup in own),
        tuple(tuple(values.tolist()) for values in levels),
    )


def _is_nested(inner: Grouping, outer: Grouping) -> Learning[bool]:
    if len(inner) < len(outer):
        return False

    def pairs(frame: Frame, _: Floats | None) -> list[Ints]:
        return [distinct(inner.numbers(frame) * np.int64(len(outer)) + outer.numbers(frame))]

    by_part = yield pairs
    return len(distinct(np.concatenate(by_part))) == len(inner)
