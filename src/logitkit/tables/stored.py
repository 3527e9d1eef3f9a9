"""A file's bytes, wherever they come from, and what a reader of any format offers."""

import bz2
import gzip
import lzma
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from logitkit.data.disk import Spool
from logitkit.errors import DataError
from logitkit.tables.base import Header, Style

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


@dataclass(frozen=True)
class Stored:
    """Bytes that can be read more than once."""

    name: str
    place: Path | Spool

    @classmethod
    def copy_of(cls, stream: Any, name: str) -> "Stored":
        spool = Spool()
        try:
            while block := stream.read(1 << 20):
                spool.append(block.encode() if isinstance(block, str) else block)
        except (OSError, UnicodeError) as error:
            raise DataError(f"Cannot read {name}: {error}.") from error
        return cls(name, spool)

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The bytes, decompressed. A failure to read them becomes a DataError."""
        try:
            with (
                self.place.open("rb") if isinstance(self.place, Path) else self.place.open() as raw
            ):
                start = raw.read(8)
                raw.seek(0)
                unpack = next((f for m, f in _DECOMPRESSORS.items() if start.startswith(m)), None)
                yield unpack(raw) if unpack else raw
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise DataError(f"{self.name} is truncated or damaged: {error}.") from error
        except OSError as error:
            raise DataError(f"Cannot read {self.name}: {error.strerror or error}.") from error

    @property
    def size(self) -> int:
        return self.place.stat().st_size if isinstance(self.place, Path) else self.place.size


class Batch(NamedTuple):
    n_rows: int
    columns: list[Any]


class Reader(ABC):
    """One file. Its chunks come one after another, and can then be parsed side by side."""

    header: Header
    #: The number of rows, or a guess at it.
    about_rows: int
    style = Style()
    hints: Collection[str] = ()
    declared: Collection[str] = ()
    untyped = False

    @abstractmethod
    def chunks(self, places: Sequence[int], size: int) -> Iterator[Any]:
        """At least one chunk, each of about `size` bytes and with the columns at `places`."""

    @abstractmethod
    def parse(self, chunk: Any, places: Sequence[int], keep_empty: bool) -> Batch:
        """A chunk's columns at `places`. `keep_empty` keeps rows of only empty cells."""

    @abstractmethod
    def locate(self, row: int, keep_empty: bool) -> str | int:
        """Where a row is, for messages; or the number of rows, if the file has too few."""

    @abstractmethod
    def loaders(self, places: Sequence[int], size: int) -> list[Callable[[], Any]]:
        """Picklable functions that each fetch a chunk, for workers that can see the file."""
