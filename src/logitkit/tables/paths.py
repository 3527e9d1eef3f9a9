"""From paths, globs, folders and streams to the files that make up a table."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from logitkit.errors import DataError, did_you_mean
from logitkit.feedback import notify
from logitkit.tables.stored import COMPANION, HIDDEN, Stored

_ENDING = re.compile(r"(?i)(\.(csv|tsv|parquet|parq|pq|xlsx|dta|sav|sas7bdat|gz|bz2|xz|zip))+$")
#: What Spark leaves beside its output, and a shell's out/* therefore names.
_SPARK_OWN = re.compile(
    r"_(SUCCESS|temporary|(common_)?metadata|(started|committed)_\d+)"
).fullmatch
#: Formats whose log says which rows count: what marks one, and the way to its Arrow table.
_LOGGED = {
    "a Delta Lake": ("_delta_log", "deltalake.DeltaTable(path).to_pyarrow_table()"),
    "an Iceberg": ("metadata/*.metadata.json", "PyIceberg's table.scan().to_arrow()"),
    "a Hudi": (".hoodie", "hudi-rs's read_snapshot()"),
}


def find_files(sources: Sequence[Any]) -> list[Stored]:
    files = [file for source in sources for file in _find(source)]
    paths = [file.place for file in files if isinstance(file.place, Path)]
    if len(sources) == 1 or len(paths) < max(len(files), 2):
        return files
    # Several paths are most often a glob that the shell has expanded.
    _refuse_logged(paths)
    root = Path(os.path.commonpath([path.parent for path in paths]))
    while "=" in root.name:
        root = root.parent
    return [
        replace(file, name=str(path.relative_to(root)), keys=_keys(path, root))
        for file, path in zip(files, paths, strict=True)
        if not any(map(_SPARK_OWN, path.relative_to(root).parts))
    ]


def _find(source: Any) -> list[Stored]:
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
        if path.is_file():
            return [Stored(path.name, path.absolute())]
        if path.exists() and not path.is_dir():
            with path.open("rb") as pipe:
                return [Stored.copy_of(pipe, text)]
        return _search(text, path)
    except OSError as error:
        name = os.fsdecode(error.filename or text)
        raise DataError(f"Cannot read {name[:200]!r}: {error.strerror or error}.") from error


def _search(text: str, path: Path) -> list[Stored]:
    """The files in a folder, or those that a glob matches or that lie in folders it matches."""
    if text and path.is_dir():
        root, matches = path, [path]
    else:
        root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
        matches = list(map(Path, glob.glob(str(path), recursive=True))) if text else []
    if not matches:
        beside = os.listdir(path.parent) if path.parent.is_dir() else []
        raise DataError(f"There is no file {text[:200]!r}.{did_you_mean(path.name, beside[:2000])}")
    asked_for = [part for part in path.relative_to(root).parts if HIDDEN(part)]

    def is_hidden(name: str) -> bool:
        return bool(HIDDEN(name)) and not any(fnmatchcase(name, part) for part in asked_for)

    shown = [match for match in matches if not any(map(is_hidden, match.relative_to(root).parts))]
    seen = set() if root in matches else {root.resolve()}  # a link may lead back to it
    found = [file for match in sorted(shown, key=_links_last) for file in _walk(match, seen)]
    # A glob such as *.log says what the files are called.
    if path.is_dir() or not COMPANION(path.name):
        found = [file for file in found if not COMPANION(file.name)]
    _refuse_logged([file.absolute() for file in found])
    _report_copies(found)
    if not found and not _SPARK_OWN(path.name):
        raise DataError(f"There are no tables in {text!r}.")
    # part-2 comes before part-10.
    found.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file)))
    return [
        Stored(str(file), file.absolute(), _keys(file, root), not _ENDING.search(file.name))
        for file in found
    ]


def _links_last(path: Path) -> tuple[bool, Path]:
    return any(part.is_symlink() for part in (path, *path.parents)), path


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    """The files at or below a path, each once however many links lead to it."""
    if (real := Path(os.path.realpath(path))) in seen:
        return
    seen.add(real)
    if path.is_dir():
        for entry in sorted(path.iterdir(), key=_links_last):
            if not HIDDEN(entry.name):
                yield from _walk(entry, seen)
    elif path.is_file() or not path.exists():
        yield path  # a broken link is reported when it is opened


def _refuse_logged(files: Sequence[Path]) -> None:
    for folder in sorted({folder for file in files for folder in file.parents}):
        for kind, (mark, way_in) in _LOGGED.items():
            if glob.glob(mark, root_dir=folder):
                raise DataError(
                    f"{str(folder)!r} is {kind} table, whose files also hold deleted and replaced "
                    f"rows. Give its current rows as an Arrow table, from {way_in}."
                )


def _report_copies(files: Sequence[Path]) -> None:
    by_stem: dict[tuple[Path, str], Path] = {}
    for file in files:
        first = by_stem.setdefault((file.parent, _ENDING.sub("", file.name)), file)
        if first != file:
            notify(f"Both {first} and {file} are read. If one is a copy, name only the other.")
            return


def _keys(file: Path, root: Path) -> dict[str, str]:
    """Hive's partition keys: the columns that folders such as year=2024 give to a file."""
    folders = [part.split("=", 1) for part in file.relative_to(root).parts[:-1] if "=" in part]
    return {
        unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in folders
    }
