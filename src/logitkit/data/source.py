"""A source is rows in parts. It applies a function to each part, wherever the part lives.

Parts are fixed by the data alone and results are combined in order, so an answer has the same
bits at any thread count. The parts are frames of typed columns at first and blocks later.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from logitkit.data.threads import run_each

Part = TypeVar("Part")
Result = TypeVar("Result")


def add(total: Any, more: Any) -> Any:
    """Add numbers or arrays, join lists, or do so field by field in tuples. None stays None."""
    if isinstance(total, tuple):
        fields = [add(a, b) for a, b in zip(total, more, strict=True)]
        return type(total)(*fields) if hasattr(total, "_fields") else tuple(fields)
    return None if total is None else total + more


class Source(ABC, Generic[Part]):
    """One or more parts, some of which may have no rows. Functions must not change a part."""

    #: Whether the rows are in this process's memory. If not, each round over them is costly.
    in_memory: bool = False

    @abstractmethod
    def reduce(
        self, function: Callable[[Part], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        """Apply `function` to every part and combine the results in order: one round."""

    @abstractmethod
    def derive(self, function: Callable[[Part], Result]) -> "Source[Result]":
        """A source of `function(part)`, computed anew in each round."""

    @abstractmethod
    def store(self) -> "Source[Part]":
        """The same parts, computed once and kept: in memory, on disk or on the workers."""

    @abstractmethod
    def __iter__(self) -> Iterator[Part]:
        """The parts one at a time, brought to this process."""

    @property
    @abstractmethod
    def n_parts(self) -> int: ...

    def sum(self, function: Callable[[Part], Result]) -> Result:
        total: Result = self.reduce(function, add)
        return total

    def map(self, function: Callable[[Part], Result]) -> list[Result]:
        return self.sum(lambda part: [function(part)])


class MemorySource(Source[Part]):
    """Parts in a list, worked on by threads."""

    in_memory = True

    def __init__(self, parts: Sequence[Any], make: Callable[[Any], Part] | None = None) -> None:
        self._parts = parts
        self._make = make

    @property
    def n_parts(self) -> int:
        return len(self._parts)

    def _part(self, index: int) -> Part:
        part: Part = self._parts[index]
        return part if self._make is None else self._make(part)

    def reduce(
        self, function: Callable[[Part], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        if len(self._parts) == 1:
            return function(self._part(0))
        return reduce_on_threads(lambda i: function(self._part(i)), len(self._parts), combine)

    def derive(self, function: Callable[[Part], Result]) -> Source[Result]:
        make = self._make
        return MemorySource(self._parts, function if make is None else lambda p: function(make(p)))

    def store(self) -> Source[Part]:
        return self if self._make is None else MemorySource(self.map(lambda part: part))

    def __iter__(self) -> Iterator[Part]:
        return map(self._part, range(len(self._parts)))


def reduce_on_threads(
    compute: Callable[[int], Result],
    count: int,
    combine: Callable[[Result, Result], Result],
    most_threads: int | None = None,
) -> Result:
    """Combine `compute(0)` to `compute(count - 1)` in order, keeping few results at a time."""
    lock = threading.Lock()
    waiting: dict[int, Result] = {}
    total: list[Result] = []
    combined = 0

    def task(index: int) -> None:
        nonlocal combined
        result = compute(index)
        with lock:
            waiting[index] = result
            while combined in waiting:
                ready = waiting.pop(combined)
                total[:] = [combine(total[0], ready) if total else ready]
                combined += 1

    run_each(task, count, most_threads)
    return total[0]
