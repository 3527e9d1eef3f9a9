"""The thread pool. Kernels release the GIL, so plain threads scale, and they survive a fork."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from types import FunctionType
from typing import Any, Protocol, TypeVar

from logitkit.kernels import budget

Called = TypeVar("Called", bound=Callable[..., Any])

_LIMIT_VARIABLES = ("LOGITKIT_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS")
_MOST_THREADS = 256


class _BlasLoan:
    """Holds BLAS libraries to one thread from the first borrower's entry to the last one's exit."""

    def __init__(self, libraries: list[Any]) -> None:
        self._libraries = libraries
        self._lock = threading.Lock()
        self._borrowers = 0
        self.found: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._borrowers:
                self.found = [library.get_num_threads() or 1 for library in self._libraries]
                self._set([1] * len(self.found))
            self._borrowers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._borrowers -= 1
            if not self._borrowers:
                self._set(self.found)

    def abandon(self) -> None:
        if self._borrowers:
            self._set(self.found)

    def _set(self, limits: list[int]) -> None:
        for library, found, limit in zip(self._libraries, self.found, limits, strict=True):
            if found > 1:
                # From threadpoolctl 3.8, the first thread to call `set_num_threads` owns OpenBLAS
                # and the rest are ignored. A loan can end on any thread, and must own nothing.
                getattr(library, "_real_set_num_threads", library.set_num_threads)(limit)


class _Shared:
    """State for the whole process, made anew in a forked child, which inherits no threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="logitkit")
        self.loan: _BlasLoan | None = None


_shared = _Shared()
_local = threading.local()


def _reset_after_fork() -> None:
    global _shared
    if _shared.loan:
        _shared.loan.abandon()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


@cache
def _blas_libraries() -> tuple[list[Any], list[Any]]:
    """Those with one limit for the process, and those with a limit for each calling thread."""
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    by_thread = [
        library
        for library in libraries
        if library.internal_api == "mkl"
        or (library.internal_api == "openblas" and library.threading_layer == "openmp")
    ]
    return [library for library in libraries if library not in by_thread], by_thread


@contextmanager
def borrowed_cores() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the most threads that the user allows in its place.

    BLAS's own limit is the user's word on threads, whether it came from threadpoolctl, joblib
    or the environment. Left alone, its idle threads would spin on the cores that ours need.

    It decorates each of the users' calls too. NumPy and SciPy each bring a BLAS, whose idle threads
    spin against each other's, so that work which alternates between them takes many times as long.
    """
    with _shared.lock:
        by_process, by_thread = _blas_libraries()
        loan = _shared.loan = _shared.loan or _BlasLoan(by_process)
    own_loan = _local.loan = getattr(_local, "loan", None) or _BlasLoan(by_thread)
    with loan, own_loan:
        yield min([*loan.found, *own_loan.found, *_environment_limits(), _MOST_THREADS])


def methods_holding_blas(*exempt: str) -> Callable[[Called], Called]:
    """Decorate each public method of a class with `borrowed_cores`."""

    def decorate(kind: Called) -> Called:
        for name, member in list(vars(kind).items()):
            if isinstance(member, FunctionType) and not name.startswith("_") and name not in exempt:
                setattr(kind, name, borrowed_cores()(member))
        return kind

    return decorate


class Parts(Protocol):
    @property
    def n_parts(self) -> int: ...

    @property
    def in_memory(self) -> bool: ...


def borrowed_cores_for(source: Parts) -> AbstractContextManager[Any]:
    """Borrow the cores for a whole job, unless it is one part, which needs no threads."""
    return borrowed_cores() if source.in_memory and source.n_parts > 1 else nullcontext()


@cache
def usable_cores() -> int:
    """The cores within the process's affinity and its container's CPU quota."""
    import joblib  # slow to import, so ask only when there is work to share

    return int(joblib.cpu_count())


def _environment_limits() -> list[int]:
    values = (os.environ.get(name, "") for name in _LIMIT_VARIABLES)
    return [int(value) for value in values if value.isdecimal() and int(value)]


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep nested work off the pool: its threads, or a cluster's, are busy with its siblings."""
    before = getattr(_local, "nested", False)
    _local.nested = True
    try:
        yield
    finally:
        _local.nested = before


def run_each(task: Callable[[int], None], count: int, most_threads: int | None = None) -> None:
    """Call `task(0)` to `task(count - 1)`, started in order, on this thread and the pool's.

    If several tasks fail, the earliest one's error is raised, so errors name the first bad row.
    """
    if count <= 1 or getattr(_local, "nested", False):
        for index in range(count):
            task(index)
        return
    budget.settle()
    indices = iter(range(count))
    errors: dict[int, BaseException] = {}

    def drain() -> None:
        with on_this_thread(), budget.in_step():
            while not errors and (index := next(indices, None)) is not None:
                try:
                    task(index)
                except BaseException as error:
                    errors[index] = error

    def help_out() -> None:
        with borrowed_cores():  # for a BLAS that has a limit for each thread
            drain()

    with borrowed_cores() as allowed:
        threads = min(allowed, count, most_threads or count)
        extra = min(threads, usable_cores()) - 1 if threads > 1 else 0
        helpers = [_shared.pool.submit(help_out) for _ in range(extra)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[min(errors)]
