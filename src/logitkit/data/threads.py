"""The thread pool. Kernels release the GIL, so plain threads scale, and they survive a fork."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logitkit.data.source import Source

_LIMIT_VARIABLES = ("LOGITKIT_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS")


class _Shared:
    """State for the whole process, made anew in a forked child, which inherits no threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="logitkit")
        self.blas: list[Any] | None = None
        self.blas_threads: list[int] = []
        self.borrowers = 0

    def restore_blas(self) -> None:
        for library, threads in zip(self.blas or (), self.blas_threads, strict=True):
            library.set_num_threads(threads)


_shared = _Shared()
_local = threading.local()


def _reset_after_fork() -> None:
    global _shared
    if _shared.borrowers:
        _shared.restore_blas()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


@contextmanager
def borrowed_cores() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many threads logitkit may run in its place.

    BLAS's own limit is the user's word on threads, whether it came from threadpoolctl, joblib
    or the environment. Left alone, its idle threads would spin on the cores that ours need.
    """
    shared = _shared
    with shared.lock:
        if shared.blas is None:
            import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)
            from threadpoolctl import ThreadpoolController

            shared.blas = ThreadpoolController().select(user_api="blas").lib_controllers
        if not shared.borrowers:
            shared.blas_threads = [library.get_num_threads() or 1 for library in shared.blas]
            for library in shared.blas:
                library.set_num_threads(1)
        shared.borrowers += 1
    try:
        yield max(1, min(_usable_cores(), *shared.blas_threads, *_environment_limits(), 256))
    finally:
        with shared.lock:
            shared.borrowers -= 1
            if not shared.borrowers:
                shared.restore_blas()


def borrowed_cores_for(source: "Source[Any]") -> AbstractContextManager[Any]:
    """Borrow the cores for a whole job, unless it is one part, which needs no threads."""
    return borrowed_cores() if source.in_memory and source.n_parts > 1 else nullcontext()


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
    indices = iter(range(count))
    errors: dict[int, BaseException] = {}

    def drain() -> None:
        with on_this_thread():
            while not errors and (index := next(indices, None)) is not None:
                try:
                    task(index)
                except BaseException as error:
                    errors[index] = error

    with borrowed_cores() as threads:
        extra = min(threads, count, most_threads or count) - 1
        helpers = [_shared.pool.submit(drain) for _ in range(extra)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:
        raise errors[min(errors)]
