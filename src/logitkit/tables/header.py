"""A table's column names, and finding a column by a name that is nearly its own."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from logitkit.errors import DataError, did_you_mean
from logitkit.tables.values import clean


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
