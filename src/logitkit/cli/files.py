"""A command's input and outputs."""

import glob
import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from logitkit.errors import DataError, LogitkitError, OptionError

if TYPE_CHECKING:
    from logitkit.tables.files import FileTable
    from logitkit.tables.stored import Stored

_SECONDS_TO_CONNECT = 10


def check_outputs(outputs: dict[str, str | None], inputs: Sequence[str]) -> None:
    """Refuse, before any long work, an output that cannot be written or would lose something."""
    taken: dict[str, str] = {}
    for flag, name in outputs.items():
        if name is None:
            continue
        if name == "-":
            raise OptionError(f"{flag} needs the name of a file.")
        path = Path(os.path.realpath(os.path.expanduser(name)))
        if path.is_dir() or name.endswith(("/", os.sep)):
            raise OptionError(f"{flag} {name!r} is a folder. Give the name of a file.")
        if os.path.exists(name) and not os.path.isfile(name):
            continue  # a pipe or device
        if not path.parent.is_dir():
            raise OptionError(f"Cannot write {name!r}: there is no folder {str(path.parent)!r}.")
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise OptionError(f"Cannot write {name!r}: permission denied.")
        if path.exists() and any(_is_read(path, source) for source in inputs):
            raise OptionError(f"{flag} {name!r} would overwrite the input. Choose another name.")
        if taken.setdefault(str(path), flag) != flag:
            raise OptionError(f"{taken[str(path)]} and {flag} both name {name!r}.")


def _is_read(path: Path, source: str) -> bool:
    from logitkit.tables.paths import find_files

    with suppress(OSError, LogitkitError):
        if source == "-":
            return os.path.samestat(path.stat(), os.fstat(0))
        if os.path.isdir(source) or (glob.has_magic(source) and not os.path.exists(source)):
            return any(path.samefile(str(f.place)) and _is_data(f) for f in find_files([source]))
        return path.samefile(os.path.expanduser(source))
    return False


def _is_data(file: "Stored") -> bool:
    """An earlier run's model or report may lie in the data's folder, and be replaced."""
    from logitkit.tables.formats import reader_for
    from logitkit.tables.reading import Reading
    from logitkit.tables.stored import NoTableError

    try:
        reader_for(file, Reading())
    except LogitkitError as error:
        return not (file.incidental and isinstance(error, NoTableError))
    return True


@contextmanager
def opened(paths: Sequence[str], arguments: Namespace) -> Iterator["FileTable"]:
    """The table, read as the flags say: here, or by the workers of a Dask cluster."""
    from logitkit.tables.files import FileTable
    from logitkit.tables.memory_limit import parse_memory_limit
    from logitkit.tables.reading import Reading

    reading = Reading(**{f.name: getattr(arguments, f.name) for f in fields(Reading)})
    address = getattr(arguments, "scheduler", None)
    limit = parse_memory_limit(arguments.memory_limit)
    table = FileTable(paths, reading, limit, distributed=bool(address))
    with _connected(address) if address else nullcontext():
        try:
            yield table
        except DataError as error:
            if not (table.headerless and str(error).startswith("There is no column")):
                raise
            raise DataError(
                f"{str(error).partition(' Did you mean')[0]} The first row of {table.header.owner} "
                f"is read as data, so the columns are x0 to {table.names[-1]}. If it has the "
                "names, use --header."
            ) from error


@contextmanager
def _connected(address: str) -> Iterator[None]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise LogitkitError("--scheduler needs Dask: pip install 'logitkit[dask]'.") from None
    try:
        client = Client(address, timeout=_SECONDS_TO_CONNECT)
    except (OSError, ValueError) as error:
        raise OptionError(f"Cannot reach a Dask scheduler at {address!r}: {error}.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _SECONDS_TO_CONNECT)
        except TimeoutError:
            raise OptionError(f"The Dask scheduler at {address!r} has no workers.") from None
        try:
            yield
        except (KilledWorker, CancelledError) as error:
            raise LogitkitError(
                f"The Dask cluster lost the job ({type(error).__name__}). Its logs say why: most "
                "often the workers ran out of memory, or lack this release of logitkit."
            ) from None
