"""What `cv=` holds when it is not a number of folds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_IN_TIME = re.compile(r"time(?::(\d{1,6}))?")
_TIME_SPLITS = 5


@dataclass(frozen=True)
class Splitter:
    """A model that is saved or pickled keeps the name alone, which for "time:5" says it all."""

    name: str
    #: A scikit-learn splitter, pairs of row numbers to fit and to score, or `Folds` already made.
    source: Any = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def of(cls, name: str, source: Any) -> "Splitter":
        splitter = cls(name)
        object.__setattr__(splitter, "source", source)
        return splitter

    def __reduce__(self) -> tuple[Any, ...]:
        return Splitter, (self.name,)

    @property
    def time_splits(self) -> int | None:
        """How many later stretches of the table are each scored by a fit to the rows before."""
        match = _IN_TIME.fullmatch(self.name)
        return None if match is None else int(match[1] or _TIME_SPLITS)

    def describe(self) -> str:
        return "time, in the table's order" if self.time_splits else self.name


def as_splitter(cv: Any) -> Any:
    """`cv=` as a `Splitter` if it is any kind of one, and otherwise as it was given."""
    if isinstance(cv, str):
        named = Splitter(cv.lower())
        return named if named.time_splits else cv
    if callable(getattr(cv, "split", None)) and not isinstance(cv, type | bytes):
        # Its repr may hold a number for each row, as PredefinedSplit's does.
        return Splitter.of(type(cv).__name__, cv)
    if isinstance(cv, list | tuple | Iterator):
        cv = list(cv)
        if cv and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in cv):
            return Splitter.of("the splits given", cv)
    return cv
