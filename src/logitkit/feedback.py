"""What logitkit tells the user besides results: notices, and progress on long work."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeAlias


class Notice(UserWarning):
    """Something about the data or the fit that the user should know."""


def notify(text: str, category: type[Warning] = Notice) -> None:
    """Issue a warning that points at the caller's line rather than at logitkit's."""
    package = os.path.dirname(__file__)
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)


Advance: TypeAlias = Callable[[float], None]
Display: TypeAlias = Callable[[str, float | None], AbstractContextManager[Advance]]

_SILENT: AbstractContextManager[Advance] = nullcontext(lambda amount: None)
_displays: list[Display] = []


def progress(label: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Mark a stretch of work. Call the value with each amount done, from any thread."""
    return _displays[-1](label, total) if _displays else _SILENT


@contextmanager
def showing_progress(display: Display) -> Iterator[None]:
    """Send the whole process's progress to `display`. Without one, work is silent."""
    _displays.append(display)
    try:
        yield
    finally:
        _displays.remove(display)
