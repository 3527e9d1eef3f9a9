"""From a path, glob, folder or stream to a reader for each file."""

import glob
import os
import re
import sys
from pathlib import Path
from typing import Any

from logitkit.errors import DataError, did_you_mean
from logitkit.tables.reading import Reading
from logitkit.tables.stored import Reader, Stored

_TABLE_NAME = re.compile(r"\.(csv|tsv|parquet|parq|pq|xlsx)(\.(gz|bz2|xz))?$", re.I)


def find_files(source: Any) -> list[Stored]:
    if hasattr(source, "read"):
        name = getattr(source, "name", None)
        stream = getattr(source, "buffer", source) if source is sys.stdin else source
        return [Stored.copy_of(stream, name if isinstance(name, str) else "the input")]
    text = os.fsdecode(source)
    if text == "-":
        return [Stored.copy_of(getattr(sys.stdin, "buffer", sys.stdin), "standard input")]
    if re.match(r"[a-z][a-z0-9]+://", text):
        raise DataError(f"Cannot read {text!r}: only local files are read. Download it first.")
    try:
        path = Path(os.path.expanduser(text))
        if text and path.exists() and not path.is_dir() and not path.is_file():
            with path.open("rb") as pipe:
                return [Stored.copy_of(pipe, text)]
        found = [path] if path.is_file() else _search(text, path)
    except OSError as error:
        raise DataError(f"Cannot read {text[:200]!r}: {error.strerror or error}.") from error
    return [Stored(p.name if len(found) == 1 else str(p), p.absolute()) for p in found]


def _search(text: str, path: Path) -> list[Path]:
    if text and path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if _TABLE_NAME.search(file.name)
            and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
        ]
        problem = f"There are no CSV, TSV, Parquet or Excel files in the folder {text!r}."
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)] if text else []
        beside = os.listdir(path.parent) if path.parent.is_dir() and not found else []
        problem = f"There is no file {text[:200]!r}.{did_you_mean(path.name, beside[:2000])}"
    if not (files := [file for file in found if file.is_file()]):
        raise DataError(problem)
    # part-2 comes before part-10.
    return sorted(files, key=lambda p: re.sub(r"\d+", lambda m: m[0].zfill(20), str(p)))


def partition_values(files: list[Stored]) -> list[dict[str, str]]:
    """The columns that folders such as year=2024 give to the files below their common folder."""
    from urllib.parse import unquote

    paths = [file.place for file in files if isinstance(file.place, Path)]
    if len(set(paths)) < max(len(files), 2):
        return [{} for _ in files]
    root = os.path.commonpath(paths)
    folders = ([part.partition("=") for part in p.parent.relative_to(root).parts] for p in paths)
    return [
        {
            k: unquote(v).replace("__HIVE_DEFAULT_PARTITION__", "")
            for k, equals, v in parts
            if equals
        }
        for parts in folders
    ]


def reader_for(file: Stored, reading: Reading) -> Reader:
    """A reader chosen by the file's first bytes, since extensions are often wrong."""
    with file.open() as stream:
        start = stream.read(8)
    if start.startswith(b"PAR1") and not start[4:].isalnum() and start[4:5] not in b",;\t":
        from logitkit.tables.parquet import ParquetReader

        return ParquetReader(file)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from logitkit.tables.workbook import WorkbookReader

        return WorkbookReader(file, reading)
    from logitkit.tables.delimited import DelimitedReader

    return DelimitedReader(file, reading)
