"""A file's bytes, wherever they come from and however they are packed."""

import bz2
import gzip
import lzma
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from logitkit.data.disk import Spool
from logitkit.errors import DataError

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
