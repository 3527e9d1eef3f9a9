"""When a process stops running kernels uncompiled, and loads numba.

Loading numba takes half a second, and compiling several more, which is longer than a small job.
So a process runs uncompiled until that has cost it about as much as loading would have.

The costs are estimated from the arguments' sizes, and never measured. The switch changes results
in their last bits, and must come at the same point in every run and at any number of threads.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

#: The seconds that an uncompiled kernel takes for each value in its arguments.
BY_LOOPS, BY_ARRAYS = 1e-6, 3e-9
_CALL_SECONDS, _LOADING_SECONDS = 5e-5, 0.5
_MOST_FITS = 4
#: About how many times a fit reads its rows.
_READS = 7


@dataclass
class _Budget:
    seconds: float = _LOADING_SECONDS
    fits: list[str] = field(default_factory=list)
    #: Once False, it stays so.
    uncompiled: bool = True


_budget, _thread = _Budget(), threading.local()


def is_uncompiled() -> bool:
    return _budget.uncompiled


def affords(seconds: float) -> bool:
    """Whether to run a kernel uncompiled, at this cost."""
    _budget.seconds -= seconds + _CALL_SECONDS
    if getattr(_thread, "in_step", False) and _budget.seconds > -2 * _LOADING_SECONDS:
        return seconds < _LOADING_SECONDS
    settle()
    return _budget.uncompiled


def settle() -> None:
    if _budget.seconds <= 0:
        _budget.uncompiled = False


@contextmanager
def in_step() -> Iterator[None]:
    """Put the switch off while this thread takes parts of a pass, whose order is chance."""
    before, _thread.in_step = getattr(_thread, "in_step", False), True
    try:
        yield
    finally:
        _thread.in_step = before


def expect_fit(values: float) -> None:
    """Switch before a fit that reads this many values, if the budget would not last through it."""
    if values * _READS * BY_ARRAYS > _budget.seconds:
        use_compiled()


def count_fit(*job: object) -> None:
    """Note a fit that the user asked for. `job` is its shape and options.

    The same job twice is a loop, over folds, resamples or simulations, and so are many fits.
    """
    if _budget.uncompiled:
        repeated = repr(job) in _budget.fits
        _budget.fits.append(repr(job))
        if repeated or len(_budget.fits) > _MOST_FITS:
            use_compiled()


def use_compiled() -> None:
    _budget.uncompiled = False
