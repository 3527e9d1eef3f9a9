"""What a reader of any file format offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from logitkit.tables.header import Header
from logitkit.tables.stored import Stored


class Style(NamedTuple):
    """How a table is written, so that scored rows can be written alike."""

    separator: str = ","
    decimal: str = "."
    byte_order_mark: bool = False


class Batch(NamedTuple):
    n_rows: int
    columns: list[Any]
    #: The rows of only empty cells that were passed over.
    n_empty: int = 0


class Reader(ABC):
    """One file. Its chunks come one after another, and can then be parsed side by side."""

    file: Stored
    header: Header
    #: The number of rows, or a guess at it.
    about_rows: int
    style = Style()
    hints: Collection[str] = ()
    separator: str | None = None
    declared: Collection[str] = ()
    #: Whether its columns are text whatever they hold, as in CSV.
    untyped = False
    #: False for text that could as well be prose.
    plainly_a_table = True
    headerless = False

    @abstractmethod
    def chunks(self, places: Sequence[int], size: int) -> Iterator[Any]:
        """At least one chunk, each of about `size` bytes and with the columns at `places`."""

    @abstractmethod
    def parse(self, chunk: Any, places: Sequence[int], keep_empty: bool) -> Batch:
        """A chunk's columns at `places`. `keep_empty` keeps rows of only empty cells."""

    def locate(self, row: int, keep_empty: bool) -> str | int:
        """Where a row is, for messages; or the number of rows, if the file has too few."""
        return f"row {row + 1} of {self.file.name}" if row < self.about_rows else self.about_rows

    @abstractmethod
    def loaders(self, places: Sequence[int], size: int) -> list[Callable[[], Any]]:
        """Picklable functions that each fetch a chunk, for workers that can see the file."""


class WholeReader(Reader):
    """A format that is read in one piece."""

    def chunks(self, places: Sequence[int], size: int) -> Iterator[None]:
        yield None

    def loaders(self, places: Sequence[int], size: int) -> list[Callable[[], Any]]:
        return [lambda: None]
