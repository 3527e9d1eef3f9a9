"""Parts kept in a temporary file, for rows that do not fit in memory."""

import io
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from logitkit.data.source import Part, Result, Source, reduce_on_threads
from logitkit.errors import LogitkitError
from logitkit.feedback import progress

_ALIGNMENT = 64
#: A thread holds a part, what it makes of it, and scratch arrays.
_COPIES_PER_THREAD = 12


def threads_within(memory_limit: int, part_bytes: int) -> int:
    """How many parts of this size may be worked on at once."""
    return max(1, memory_limit // (_COPIES_PER_THREAD * max(part_bytes, 1)))


class Ticket(NamedTuple):
    """Where an object lies in a spool: its pickle, then each of its arrays."""

    offset: int
    sizes: tuple[int, ...]


class Spool:
    """A private temporary file with no name, which therefore vanishes however the process ends.

    It is read into buffers and never mapped, since mapped pages count as the process's memory.
    """

    def __init__(self) -> None:
        try:
            self._file = tempfile.TemporaryFile(prefix="logitkit-", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from error
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.size = 0

    def append(self, *pieces: bytes | memoryview) -> int:
        """Add bytes, from any thread, and return where they start."""
        with self._lock:
            start = self._file.seek(self.size)
            try:
                for piece in [memoryview(piece) for piece in pieces]:
                    while piece.nbytes:
                        piece = piece[self._file.write(piece) :]
            except OSError as error:
                raise _no_room(error) from error
            self.size = self._file.tell()
        return start

    def read_into(self, buffer: memoryview, offset: int) -> int:
        """Fill `buffer` from `offset` as far as the file goes, and return the bytes read."""
        done = 0
        while done < buffer.nbytes and (count := self._read_some(buffer[done:], offset + done)):
            done += count
        return done

    def _read_some(self, buffer: memoryview, offset: int) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self._file.fileno(), [buffer], offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.readinto(buffer) or 0

    def put(self, part: Any) -> Ticket:
        arrays: list[pickle.PickleBuffer] = []
        pieces = [memoryview(pickle.dumps(part, 5, buffer_callback=arrays.append))]
        pieces += [array.raw() for array in arrays]
        padded = [x for piece in pieces for x in (piece, bytes(-piece.nbytes % _ALIGNMENT))]
        return Ticket(self.append(*padded), tuple(piece.nbytes for piece in pieces))

    def get(self, ticket: Ticket) -> Any:
        starts = np.cumsum([0, *(size + -size % _ALIGNMENT for size in ticket.sizes)]).tolist()
        buffer = np.empty(starts[-1], np.uint8).data
        self.read_into(buffer, ticket.offset)
        pieces = [buffer[at : at + size] for at, size in zip(starts, ticket.sizes, strict=False)]
        return pickle.loads(pieces[0], buffers=pieces[1:])

    def open(self) -> BinaryIO:
        """The bytes as a file with a position of its own."""
        return io.BufferedReader(_SpoolView(self))


class _SpoolView(io.RawIOBase):
    def __init__(self, spool: Spool) -> None:
        self._spool, self._position = spool, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._spool.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        count = self._spool.read_into(memoryview(buffer), self._position)
        self._position += count
        return count


def _no_room(error: OSError) -> LogitkitError:
    return LogitkitError(
        f"Cannot keep the rows in a temporary file: {error.strerror or error}. Free some disk "
        "space, set TMPDIR to a folder with more room, or raise memory_limit (--memory-limit)."
    )


class DiskSource(Source[Part]):
    """Parts in a spool, read back a few at a time and worked on by threads."""

    def __init__(
        self,
        spool: Spool,
        tickets: Sequence[Ticket],
        memory_limit: int,
        make: Callable[[Any], Part] | None = None,
    ) -> None:
        self._spool = spool
        self._tickets = tickets
        self._memory_limit = memory_limit
        self._make = make

    @property
    def n_parts(self) -> int:
        return len(self._tickets)

    def _part(self, index: int) -> Part:
        part: Part = self._spool.get(self._tickets[index])
        return part if self._make is None else self._make(part)

    def reduce(
        self, function: Callable[[Part], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        largest = max(sum(ticket.sizes) for ticket in self._tickets)
        threads = threads_within(self._memory_limit, largest)
        with progress("Going over the rows", len(self._tickets)) as advance:

            def compute(index: int) -> Result:
                result = function(self._part(index))
                advance(1)
                return result

            return reduce_on_threads(compute, len(self._tickets), combine, threads)

    def derive(self, function: Callable[[Part], Result]) -> Source[Result]:
        make = self._make
        both = function if make is None else lambda part: function(make(part))
        return DiskSource(self._spool, self._tickets, self._memory_limit, both)

    def store(self) -> Source[Part]:
        if self._make is None:
            return self
        spool = Spool()
        return DiskSource(spool, self.map(spool.put), self._memory_limit)

    def __iter__(self) -> Iterator[Part]:
        return map(self._part, range(len(self._tickets)))
