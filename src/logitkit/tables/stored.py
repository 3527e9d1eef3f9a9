"""A file's bytes, wherever they come from, and what a reader of any format offers."""

import bz2
import gzip
import lzma
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from logitkit.data.disk import Spool
from logitkit.errors import DataError
from logitkit.tables.base import Header

#: Names that operating systems, Excel, Spark and Hive give to what is not data.
HIDDEN = re.compile(r"\.|~\$|_[^=]*$").match
#: Names of what comes with data: its description, code and backups.
COMPANION = re.compile(
    r"(?i)(readme|licen[cs]e)(\.\w+)?|.*~"
    r"|.*\.(md|names|pdf|docx?|pptx?|png|jpe?g|py|r|do|sql|sh|log|ya?ml|toml|bak|orig|tmp)"
).fullmatch
#: No table's first megabyte unpacks to this much, as that of a file made to exhaust memory does.
_MOST_UNPACKED = 500 << 20


class NoTableError(DataError):
    """A file holds something other than a table, or nothing."""


@dataclass(frozen=True)
class Stored:
    """Bytes that can be read more than once."""

    name: str
    place: Path | Spool
    #: The columns that its folders give it, such as year=2024.
    keys: Mapping[str, str] = field(default_factory=dict)
    #: Whether it only happens to lie in a folder that was named, and so need not be a table.
    incidental: bool = False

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
                yield raw, self._unpacking(raw)
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, BadZipFile) as error:
            raise DataError(f"{self.name} is truncated or damaged: {error}.") from error
        except OSError as error:
            raise DataError(f"Cannot read {self.name}: {error.strerror or error}.") from error

    def _unpacking(self, raw: Any) -> Any:
        start = raw.read(8)
        raw.seek(0)
        if start.startswith(b"\x1f\x8b"):
            return gzip.open(raw)
        if re.match(rb"BZh\d1AY", start):
            return bz2.open(raw)
        if start.startswith(b"\xfd7zXZ"):
            return lzma.open(raw)
        if start.startswith(b"PK\x03\x04"):
            try:
                return self._only_member(raw)
            except (RuntimeError, UnicodeError) as error:  # such as a password, or a rare method
                raise DataError(f"Cannot unpack {self.name}: {error!a}.") from error
        return raw

    def _only_member(self, raw: Any) -> Any:
        """The one table in a zip archive. A workbook, which is a zip archive too, stays packed."""
        archive = ZipFile(raw)
        if {"[Content_Types].xml", "mimetype"}.intersection(archive.namelist()):
            raw.seek(0)
            return raw
        names = [
            name
            for name in archive.namelist()
            if not name.endswith("/")
            and not any(map(HIDDEN, name.split("/")))
            and not COMPANION(name.split("/")[-1])
        ]
        if len(names) != 1:
            raise DataError(
                f"{self.name} is a zip archive of {len(names):,} files, not of one table: "
                f"{', '.join(map(repr, names[:5])) or 'none is data'}. Unpack it first."
            )
        return archive.open(names[0])

    def unpacked(self) -> "Stored":
        """The file itself or, if it is compressed, a plain copy that can be read in any order."""
        with self._open_both() as (raw, stream):
            if stream is raw:
                return self
            self.estimate_size()  # refuses what unpacks past the limit
            return replace(self, place=Stored.copy_of(stream, self.name).place)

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

    @abstractmethod
    def locate(self, row: int, keep_empty: bool) -> str | int:
        """Where a row is, for messages; or the number of rows, if the file has too few."""

    @abstractmethod
    def loaders(self, places: Sequence[int], size: int) -> list[Callable[[], Any]]:
        """Picklable functions that each fetch a chunk, for workers that can see the file."""


class WholeReader(Reader):
    """A format that is read in one piece."""

    def chunks(self, places: Sequence[int], size: int) -> Iterator[None]:
        yield None

    def loaders(self, places: Sequence[int], size: int) -> list[Callable[[], Any]]:
        return [lambda: None]
