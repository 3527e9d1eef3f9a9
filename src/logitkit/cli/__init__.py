"""The `logitkit` command. Start-up is most of a small job, so imports wait until needed."""

import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from logitkit.cli import terminal
from logitkit.cli.arguments import parse
from logitkit.errors import LogitkitError

#: What a shell reports for a command that a signal ended.
_INTERRUPTED, _CLOSED_PIPE = 130, 141
#: By name, since each system has only some of them.
_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv`, it is the whole process's job."""
    if argv is None:
        with _as_the_process() as signals:
            try:
                return main(sys.argv[1:])
            except Exception:
                if not signals:
                    raise
                return 128 + signals[0]  # an import that is cut short fails in its own way
    try:
        arguments = parse(argv)
        module, function = arguments.run.split(":")
        with terminal.reporting():
            getattr(import_module(f"logitkit.cli.{module}"), function)(arguments)
            sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        return _CLOSED_PIPE
    except LogitkitError as error:
        return terminal.fail(terminal.with_flags(str(error)))
    except MemoryError:
        return terminal.fail("There is not enough memory. Try a lower --memory-limit.")
    except OSError as error:
        return terminal.fail(f"{error.filename or 'Input or output'}: {error.strerror or error}.")
    return 0


@contextmanager
def _as_the_process() -> Iterator[list[int]]:
    """Set the process up for one job, and give the list of the signals that it receives."""
    # Importing makes many objects and no garbage. Searching them takes a fifth of a small job.
    gc.set_threshold(100_000, 50, 100)
    signals: list[int] = []

    def unwind(number: int, frame: Any) -> None:
        """End by an exception, which removes half-written files on its way out."""
        signals.append(number)
        # A closing terminal hangs up twice, and the second must not cut the removal short.
        if len(signals) == 1 or number == signal.SIGINT:
            raise SystemExit(128 + number)

    if threading.current_thread() is threading.main_thread():
        for number in signal.Signals:
            if number.name in _ENDING_SIGNALS and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, unwind)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # What goes to a file or a pipe is data, which must not depend on the locale.
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    yield signals
    try:
        sys.stdout.flush()
    except OSError:  # already reported, and Python would try again as it exits
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    gc.freeze()
