"""What every table does: read the columns asked for, settle their types, and give frames."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.data.source import Source
from logitkit.feedback import notify
from logitkit.tables.cells import Cells, Evidence, evidence_of
from logitkit.tables.columns import ColumnType, Frame, Numbers
from logitkit.tables.convert import ColumnRequest, convert
from logitkit.tables.header import Header
from logitkit.tables.reading import Conventions, Reading
from logitkit.tables.settle import Judge, Plan, explain, follow
from logitkit.tables.values import MISSING, clean


class PartEvidence(NamedTuple):
    n_rows: int
    columns: list[Evidence]


@dataclass
class RawPart:
    """Some rows of the requested columns, not yet typed."""

    number: int
    n_rows: int
    columns: list[Numbers | Cells]

    @classmethod
    def of(
        cls, number: int, n_rows: int, columns: Sequence[Any], requests: Sequence[ColumnRequest]
    ) -> "RawPart":
        return cls(number, n_rows, list(map(convert, columns, requests)))

    def evidence(self) -> PartEvidence:
        return PartEvidence(self.n_rows, [evidence_of(column) for column in self.columns])

    def frame(self, plans: Mapping[str, Plan], starts: Sequence[int]) -> Frame:
        typed = dict(zip(plans, map(follow, plans.values(), self.columns), strict=True))
        return Frame(typed, np.arange(starts[self.number], starts[self.number] + self.n_rows))


class Table(ABC):
    header: Header
    reading: Reading
    #: The conventions of the model that is to score this table.
    known = Conventions()
    #: The decimal marks that a file's first rows show, and its separator.
    hints: Collection[str] = ()
    separator: str | None = None
    _plans: Collection[Plan] = ()
    #: The columns that were categorical, with an order that is meant, though Arrow does not say so.
    declared: Collection[str] = ()

    @property
    def names(self) -> list[str]:
        return self.header.names

    @property
    def conventions(self) -> Conventions:
        """What the user said, or else what the columns that were last read agree on."""

        def agreed(column_type: ColumnType) -> str | None:
            ways = {plan.convention for plan in self._plans if plan.type == column_type} - {None}
            return ways.pop() if len(ways) == 1 else None

        said, known = self.reading, self.known
        return Conventions(
            self._marks,
            said.decimal or agreed("number") or known.decimal,
            said.date_order or agreed("date") or known.date_order,
            said.case or known.case,
        )

    @property
    def _marks(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.known.missing, *self.reading.missing]))

    @abstractmethod
    def _read(
        self, requests: Sequence[ColumnRequest], scoring: bool
    ) -> tuple[Source[RawPart], list[PartEvidence]]:
        """Read the columns once, keep the parts, and gather the evidence of each."""

    def describe_row(self, position: int) -> str:
        """A row, for messages: "line 12 of heart.csv", "row 11"."""
        return f"row {position + 1}"

    def frames(
        self,
        columns: Sequence[str],
        types: Mapping[str, ColumnType] | None = None,
        lenient: Collection[str] = (),
    ) -> Source[Frame]:
        """The named columns, typed, parsed once and safe to go over many times.

        `types` forces a column's type. A `lenient` column becomes labels, instead of raising,
        when it mixes numbers and words.
        """
        types = types or {}
        requests = self._requests(columns, types, lenient)
        scoring = all(request.name in types for request in requests)
        judge = Judge(self.reading, self.known, self.hints, self.separator, self.describe_row)
        while True:
            parts, by_part = self._read(requests, scoring)
            starts = [0, *accumulate(part.n_rows for part in by_part)]
            found = {r.name: _pooled_evidence(by_part, starts, i) for i, r in enumerate(requests)}
            plans = {n: judge.plan(n, e, types.get(n), n in lenient) for n, e in found.items()}
            # A word late in a column can make labels of numbers whose spelling was not kept.
            lost = {n for n, plan in plans.items() if plan.type == "label" and not found[n].spelt}
            if not lost:
                break
            requests = [r._replace(as_text=r.as_text or r.name in lost) for r in requests]
        for name in plans.keys() - types.keys():
            explain(name, found[name], plans[name], name in lenient)
        if not types:
            _report_idle_marks(self.reading.missing, found.values())
        self._plans = list(plans.values())
        frames = parts.derive(partial(RawPart.frame, plans=plans, starts=starts))
        return frames.store() if frames.in_memory else frames

    def map_rows(
        self,
        columns: Sequence[str],
        types: Mapping[str, ColumnType],
        function: Callable[[Frame], Array],
        width: int | None = None,
    ) -> Any:
        """`function`'s values for all rows, in order: 1-D, or with `width` columns.

        The result is a NumPy array, or a lazy Dask array for a Dask table.
        """
        results = self.frames(columns, types).map(function)
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _requests(
        self, columns: Sequence[str], types: Mapping[str, ColumnType], lenient: Collection[str]
    ) -> list[ColumnRequest]:
        found = {name: self.header.resolve(name) for name in columns}
        uses = Counter(found.values())
        renamed = {name: own for name, own in found.items() if own not in (name, clean(name))}
        for name, own in found.items():
            # One column must not stand in for two, such as for both x and X.
            self.header.place(name, loosely=name not in renamed or uses[own] == 1)
        if renamed:
            pairs = [f"{own!r} for {name!r}" for name, own in renamed.items()]
            notify(f"Taking the column {', '.join(pairs[:5])}{', ...' if len(pairs) > 5 else ''}.")
        as_text = {name for name in columns if types.get(name) in ("label", "boolean")}
        return [
            ColumnRequest(name, name in as_text, name in lenient, own in self.declared, self._marks)
            for name, own in found.items()
        ]


def _report_idle_marks(marks: Sequence[str], columns: Collection[Evidence]) -> None:
    matched = {mark for evidence in columns for mark in evidence.matched}
    for mark in marks:
        if mark not in matched and mark not in MISSING:
            notify(f"No cell of the columns used is {mark!r}, the mark for a missing value.")


def _pooled_evidence(
    by_part: Sequence[PartEvidence], starts: Sequence[int], column: int
) -> Evidence:
    if len(by_part) == 1:
        return by_part[0].columns[column]
    total = Evidence()
    for part, start in zip(by_part, starts, strict=False):
        total.absorb(part.columns[column], start)
    return total
