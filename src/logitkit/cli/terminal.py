"""Standard error: notices, errors and progress, worded for the command line."""

import json
import math
import re
import shlex
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from logitkit.feedback import Advance, Notice, showing_progress
from logitkit.words import printable

#: Seconds that a job must have lasted before progress is shown.
PATIENCE = 0.7

#: The library's keywords that are flags of the same name. A test keeps these complete.
KEYWORDS = (
    "alpha", "alpha_rule", "bootstrap", "bounds", "by", "ci", "cluster", "costs", "cov",
    "cv", "date_order", "decimal", "digits", "encoding", "firth", "fpc", "incomplete", "l1_ratio",
    "learning_rate", "level", "lookup", "matched", "max_iter", "memory_limit", "missing",
    "multinomial", "offset", "ordinal", "penalty_factor", "per", "positive", "prevalence",
    "quadrature", "reference", "sampling_weights", "scale", "seed", "separation", "separator",
    "sheet", "solver", "standardize", "strata", "subset", "threshold", "trials", "unseen",
    "weights",
)  # fmt: skip
#: What the command line has in place of a method, or of an option of another name.
_COUNTERPARTS = {
    "margins()": "--margins",
    "odds_ratios()": "--odds-ratios",
    "proportional_odds()": "--diagnostics",
    "publication_table()": "--table",
    "slope=False": "--recalibrate intercept",
}
_OPTION = f"(?:{'|'.join(KEYWORDS)})"
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_LIBRARY_WORDING = re.compile(
    rf"Reading\(\w+=(?:{_QUOTED}|True|False)\), or (?P<ready>--.+?) on the command line"
    rf"|memory_limit \((?P<beside>--memory-limit)\)"
    rf"|(?<![\w(\[.-])(?P<name>{_OPTION})=(?P<value>{_QUOTED}|True|False|-?\d+(?:\.\d+)?)?"
    rf"|(?:^|(?<=[Rr]aise )|(?<=effect without )|(?<= and ))(?P<bare>{_OPTION})"
    rf"(?= must be| has no effect| cannot be used| and \S+ cannot be used| or the|\.$)"
    rf"|(?<![\w.])(?:{'|'.join(map(re.escape, _COUNTERPARTS))})"
    rf"|(?<!\w){_QUOTED}|\w\([^()]*\)"  # the user's own text and terms, which stay as they are
)


def with_flags(message: str) -> str:
    """A message of the library's, with `positive='yes'` and the like turned into flags."""

    def reword(match: re.Match[str]) -> str:
        if not (name := match["name"] or match["bare"]):
            return match["ready"] or match["beside"] or _COUNTERPARTS.get(match[0], match[0])
        flag, value = name.replace("_", "-"), match["value"]
        if name != "positive" and value in ("True", "False"):
            return f"--{flag}" if value == "True" else f"--no-{flag}"
        if value and value[0] in "'\"":
            value = shlex.quote(value[1:-1])
        return f"--{flag} {value}" if value else f"--{flag}"

    return _LIBRARY_WORDING.sub(reword, message)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def fail(message: str) -> int:
    say(f"logitkit: error: {message}")
    return 1


_already_shown: set[str] = set()


def mark_as_shown(notices: list[str]) -> None:
    """These are among the results, so they are not repeated on the same screen."""
    if sys.stdout.isatty() and sys.stderr.isatty():
        _already_shown.update(notices)


@contextmanager
def reporting() -> Iterator[None]:
    """Show progress during a job and its notices after it, where no results scroll them away."""
    _already_shown.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        if sys.stderr.isatty():
            with showing_progress(_display.task), _display.when_slow():
                yield
        else:
            yield
    for text in dict.fromkeys(str(warning.message) for warning in caught):
        if text not in _already_shown:
            say(f"Notice: {with_flags(text)}")


@dataclass(eq=False)
class _Task:
    label: str
    total: float | None
    done: float = 0.0


class _Display:
    """One line about the innermost stretch of work, drawn by a thread that starts late."""

    def __init__(self) -> None:
        self._tasks: list[_Task] = []
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    @contextmanager
    def task(self, label: str, total: float | None) -> Iterator[Advance]:
        task = _Task(printable(label)[:60], total)

        def advance(amount: float) -> None:
            task.done += amount

        self._tasks.append(task)
        try:
            yield advance
        finally:
            self._tasks.remove(task)

    @contextmanager
    def when_slow(self) -> Iterator[None]:
        self._stopped.clear()
        self._thread = threading.Thread(target=self._draw, daemon=True)
        self._thread.start()
        try:
            yield
        finally:
            self.stop()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread is not None:
            self._thread.join()

    def _draw(self) -> None:
        while not self._stopped.wait(PATIENCE):
            if self._tasks:
                self._draw_until_stopped()

    def _draw_until_stopped(self) -> None:
        from rich import progress
        from rich.console import Console

        columns: list[Any] = [
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
        ]
        with progress.Progress(
            *columns, console=Console(stderr=True), transient=True, auto_refresh=False,
            redirect_stdout=False,
        ) as bar:  # fmt: skip
            line = bar.add_task("")
            while not self._stopped.is_set():
                running = self._tasks.copy()  # another thread ends them
                task = running[-1] if running else _Task("Working", None)
                # A total can be a guess, and rich stops the clock on reaching it.
                done = min(task.done, 0.99 * task.total) if task.total else 0
                bar.tasks[0].total = task.total or None
                bar.update(line, description=task.label, completed=done, refresh=True)
                self._stopped.wait(0.1)


_display = _Display()


def before_results() -> None:
    """Clear the progress line if results are about to go to the same screen."""
    if sys.stdout.isatty():
        _display.stop()


def show(text: str) -> None:
    before_results()
    print(text)


def show_json(value: Any) -> None:
    """Strict JSON, with null for NaN and the strings "inf" and "-inf"."""
    show(json.dumps(_strict(value), indent=2, allow_nan=False))


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    return list(map(_strict, value)) if isinstance(value, list | tuple) else value
