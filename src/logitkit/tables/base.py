"""What every table does: read the columns asked for, settle their types, and give frames."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.data.source import Source
from logitkit.errors import DataError, did_you_mean
from logitkit.feedback import notify
from logitkit.tables.cells import Cells, Evidence, evidence_of
from logitkit.tables.columns import ColumnType, Frame, Numbers
from logitkit.tables.convert import Request, convert
from logitkit.tables.reading import Conventions, Reading
from logitkit.tables.settle import Judge, Plan, explain, follow
from logitkit.tables.values import MISSING, clean


class Survey(NamedTuple):
    n_rows: int
    evidence: list[Evidence]


@dataclass
class Piece:
    """Some rows of the requested columns, not yet typed."""

    number: int
    n_rows: int
    columns: list[Numbers | Cells]

    @classmethod
    def of(
        cls, number: int, n_rows: int, columns: Sequence[Any], requests: Sequence[Request]
    ) -> "Piece":
        return cls(number, n_rows, list(map(convert, columns, requests)))

    def survey(self) -> Survey:
        return Survey(self.n_rows, [evidence_of(column) for column in self.columns])

    def frame(self, plans: Mapping[str, Plan], starts: Sequence[int]) -> Frame:
        typed = dict(zip(plans, map(follow, plans.values(), self.columns), strict=True))
        return Frame(typed, np.arange(starts[self.number], starts[self.number] + self.n_rows))


class Header:
    """A table's column names: as written, and cleaned for use."""

    def __init__(self, written: Sequence[str], owner: str, unused: Collection[int] = ()) -> None:
        self.written, self.owner, self._unused = list(written), owner, unused
        self.cleaned = [clean(name) or f"Unnamed: {i}" for i, name in enumerate(written)]
        self.names = list(dict.fromkeys(n for i, n in enumerate(self.cleaned) if i not in unused))
        self._places = {name: i for i, name in enumerate(self.cleaned)}
        repeats = len(self._places) < len(written)
        self._counts = Counter(self.cleaned if repeats else ())

    @cached_property
    def _by_loose_name(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {}
        for name in self._places:
            found[_loose(name)] = None if _loose(name) in found else name
        return found

    def resolve(self, name: str) -> str:
        """`name` or, failing that, the only column that differs from it in case and spacing."""
        if name in self._places or (name := clean(name)) in self._places:
            return name
        return self._by_loose_name.get(_loose(name)) or name

    def __contains__(self, name: str) -> bool:
        return self.resolve(name) in self._places

    def extended(self, names: Iterable[str]) -> "Header":
        """The header with those of `names` that it lacks, at the end."""
        if not (added := [name for name in names if name not in self]):
            return self
        return Header(self.written + added, self.owner, self._unused)

    def place(self, name: str, loosely: bool = True) -> int:
        name = self.resolve(name) if loosely else name
        if self._counts[name] > 1:
            raise DataError(
                f"There are {self._counts[name]} columns named {name!r} in {self.owner}. "
                "Rename all but one."
            )
        if name not in self._places:
            listed = ", ".join(repr(n[:40]) for n in self.names[:20])
            listed += ", ..." if len(self.names) > 20 else ""
            advice = did_you_mean(name, self.names) or f" Its columns are: {listed or 'none'}."
            raise DataError(f"There is no column {name!r} in {self.owner}.{advice}")
        return self._places[name]


def _loose(name: str) -> str:
    return re.sub(r"[\s_.]+", "_", name.casefold())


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
        self, requests: Sequence[Request], scoring: bool
    ) -> tuple[Source[Piece], list[Survey]]:
        """Read the columns once, keep the pieces, and survey each."""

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
            pieces, surveys = self._read(requests, scoring)
            starts = [0, *accumulate(survey.n_rows for survey in surveys)]
            found = {r.name: _pooled(surveys, starts, i) for i, r in enumerate(requests)}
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
        frames = pieces.derive(partial(Piece.frame, plans=plans, starts=starts))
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
    ) -> list[Request]:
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
            Request(name, name in as_text, name in lenient, own in self.declared, self._marks)
            for name, own in found.items()
        ]


def _report_idle_marks(marks: Sequence[str], columns: Collection[Evidence]) -> None:
    matched = {mark for evidence in columns for mark in evidence.matched}
    for mark in marks:
        if mark not in matched and mark not in MISSING:
            notify(f"No cell of the columns used is {mark!r}, the mark for a missing value.")


def _pooled(surveys: Sequence[Survey], starts: Sequence[int], column: int) -> Evidence:
    if len(surveys) == 1:
        return surveys[0].evidence[column]
    total = Evidence()
    for survey, start in zip(surveys, starts, strict=False):
        total.absorb(survey.evidence[column], start)
    return total
