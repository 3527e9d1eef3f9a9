"""A file's bytes, wherever they come from, and what a reader of any format offers."""

import bz2
import gzip
import lzma
import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from logitkit.data.disk import Spool
from logitkit.errors import DataError
from logitkit.tables.base import Header

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh91AY": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
#: No table's first megabyte unpacks to this much, as that of a file made to exhaust memory does.
_MOST_UNPACKED = 500 << 20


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
        with self._open_both() as (_, stream):
            yield stream

    @contextmanager
    def _open_both(self) -> Iterator[tuple[Any, Any]]:
        try:
            with (
                self.place.open("rb") if isinstance(self.place, Path) else self.place.open() as raw
            ):
                start = raw.read(8)
                raw.seek(0)
                unpack = next((f for m, f in _DECOMPRESSORS.items() if start.startswith(m)), None)
                yield raw, unpack(raw) if unpack else raw
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise DataError(f"{self.name} is truncated or damaged: {error}.") from error
        except OSError as error:
            raise DataError(f"Cannot read {self.name}: {error.strerror or error}.") from error

    def estimate_size(self) -> int:
        """The number of bytes once decompressed, judged by the first megabyte."""
        with self._open_both() as (raw, stream):
            unpacked = 0
            while stream is not raw and raw.tell() < 1 << 20 and (block := stream.read(1 << 20)):
                if (unpacked := unpacked + len(block)) > _MOST_UNPACKED:
                    raise DataError(
                        f"{self.name} unpacks to over 500 times its size, which is past the "
                        "limit. If it really is a table, unpack it first."
                    )
            ratio = unpacked / raw.tell() if unpacked else 1
            return int(ratio * raw.seek(0, os.SEEK_END))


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

    header: Header
    #: The number of rows, or a guess at it.
    about_rows: int
    style = Style()
    hints: Collection[str] = ()
    separator: str | None = None
    declared: Collection[str] = ()
    #: Whether its columns are text whatever they hold, as in CSV.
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
