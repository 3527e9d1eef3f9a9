"""How kernels become machine code: on first use, once per machine, and only when it pays.

A `@kernel` is called from Python. An `@inner` function is called from kernels. Both are plain
Python too, which is how a short job runs them: see `budget`. Uncompiled, a loop over `each` row
runs on whole arrays, and a function with a `plain` form is replaced by it.
"""

import logging
import os
import re
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from logitkit.kernels import budget, machine

Function = TypeVar("Function", bound=Callable[..., Any])

# Single fastmath flags, so that NaN and infinity survive: the first pass is the input check.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_REORDERING = {"fastmath": {"contract", "reassoc", "nsz"}}
_UNCACHED = ". To keep the result, set NUMBA_CACHE_DIR to a writable folder"
_LONGEST_WAIT = 60
_IMPORTED = re.compile(r"from logitkit\.kernels(?:\.| import )(\w+(?:, \w+)*)")

_unregistered: list[tuple[Callable[..., Any], Callable[..., Any], dict[str, Any]]] = []
_lock = threading.Lock()


def _reset_after_fork() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def inner(
    *, sums: bool = False, inline: bool = False, plain: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """Mark a function for kernels to call. With `sums` it may reorder additions to vectorise."""

    def mark(function: Function) -> Function:
        # Without reference counts, a view of a row costs nothing; it also cannot allocate.
        options = _OPTIONS | (_REORDERING if sums else {}) | {"_nrt": False, "forceinline": inline}
        # A function of our own, since numba is told to compile calls to it as calls to `function`.
        called = function if plain is None else lambda *arguments: plain(*arguments)
        _unregistered.append((called, function, options))
        return cast(Function, called)

    return mark


def kernel(
    *, writes: str = "", strided: str = "", plain: Callable[..., Any] | None = None,
    cost: float | None = None,
) -> Callable[[Function], Function]:  # fmt: skip
    """Mark an entry point. Arrays are read-only and contiguous, except the named arguments.

    `cost` is the seconds that it takes uncompiled for each value in its arguments.
    """
    seconds = cost or (budget.BY_LOOPS if plain is None else budget.BY_ARRAYS)

    def mark(function: Function) -> Function:
        return cast(Function, _Kernel(function, writes.split(), strided.split(), plain, seconds))

    return mark


class _Kernel:
    def __init__(
        self, function: Any, writes: list[str], strided: list[str], plain: Any, cost: float
    ) -> None:
        self._function, self._writes, self._strided = function, writes, strided
        self._plain, self._cost = plain or function, cost
        self._compiled: Any = None
        self._name = function.__name__

    def __reduce__(self) -> str:
        return str(self._name)

    def __call__(self, *arguments: Any) -> Any:
        if budget.is_uncompiled():
            values = sum(getattr(argument, "size", 1) for argument in arguments)
            if budget.affords(self._cost * values):
                return self._interpret(*arguments)
        if self._compiled is not None:
            try:
                return self._compiled(*arguments)
            except TypeError:
                pass  # not compiled for these types yet
        with _lock:
            self._compiled = self._compile(arguments)
        return self._compiled(*arguments)

    def _interpret(self, *arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return self._plain(*arguments)

    def _compile(self, arguments: tuple[Any, ...]) -> Any:
        import numba
        from numba.extending import overload

        if numba.config.DISABLE_JIT:
            return self._interpret
        from logitkit.kernels import intrinsics  # noqa: F401

        while _unregistered:
            called, function, options = _unregistered.pop()
            overload(called, jit_options=options, strict=False)(_giving(function))
        # numba's cache notices edits to the kernel's own file only, not to what it calls.
        digest = _source_digest(Path(self._function.__code__.co_filename))
        self._function.__qualname__ = f"{self._name}_{digest}_{machine.LANES}"

        # One signature serves every layout and read-only flag, which would each compile anew.
        signature = []
        for name, argument in zip(self._function.__code__.co_varnames, arguments, strict=False):
            kind = numba.typeof(argument)
            if isinstance(kind, numba.types.Array):
                strided, readonly = name in self._strided, name not in self._writes
                # An array that came over the network lies at any byte.
                aligned = kind.aligned and not (strided and readonly)
                layout = "A" if strided else "C"
                kind = numba.types.Array(kind.dtype, kind.ndim, layout, readonly, aligned=aligned)
            signature.append(kind)
        # A damaged cache file can raise anything. A fault in the kernel fails the last try too.
        with suppress(Exception):
            return self._dispatcher(tuple(signature), cached=True)
        with suppress(Exception):
            # With nothing compiled yet, `recompile` only empties this kernel's cache.
            numba.njit(cache=True)(self._function).recompile()
            return self._dispatcher(tuple(signature), cached=True)
        return self._dispatcher(tuple(signature), cached=False)

    def _dispatcher(self, signature: tuple[Any, ...], cached: bool) -> Any:
        """A new dispatcher each time, because other threads may be calling the old one."""
        import numba

        dispatcher = numba.njit(nogil=True, cache=cached, **_OPTIONS)(self._function)
        for earlier in self._compiled.overloads.values() if self._compiled else ():
            dispatcher.add_overload(earlier)
        if not _loads_from_cache(dispatcher, signature):
            _announce(cached)
            try:
                with _in_turn(dispatcher.stats.cache_path, self._name):
                    dispatcher.compile(signature)
            except OSError:
                if signature not in dispatcher.overloads:  # else only saving failed, on a full disk
                    raise
        dispatcher.disable_compile()
        return dispatcher


class _NotCachedError(Exception):
    pass


def _loads_from_cache(dispatcher: Any, signature: tuple[Any, ...]) -> bool:
    from numba.core import event

    class Refusal(event.Listener):  # type: ignore[misc]
        def on_start(self, compilation: Any) -> None:
            if compilation.data["dispatcher"] is dispatcher:
                raise _NotCachedError

        def on_end(self, _: object) -> None: ...

    with suppress(_NotCachedError), event.install_listener("numba:compile", Refusal()):
        dispatcher.compile(signature)
    return signature in dispatcher.overloads


@contextmanager
def _in_turn(cache_folder: str | None, name: str) -> Iterator[None]:
    """Let one of a machine's workers compile a kernel, while the others wait to load it."""
    from filelock import FileLock

    with ExitStack() as stack:
        if cache_folder is not None:
            with suppress(OSError, NotImplementedError):  # no lock costs only time
                stack.enter_context(FileLock(Path(cache_folder, f"{name}.lock"), _LONGEST_WAIT))
        yield


def _giving(function: Function) -> Callable[..., Function]:
    return lambda *types, **named: function


@cache
def _source_digest(kernel_file: Path) -> str:
    """A checksum of a kernel's file and of every file of kernels that its imports lead to."""
    sources: dict[Path, str] = {}
    unread = [kernel_file]
    while unread:
        if (path := unread.pop()) not in sources:
            sources[path] = path.read_text("utf-8")
            names = (name for line in _IMPORTED.findall(sources[path]) for name in line.split(", "))
            unread += [path.with_name(f"{name}.py") for name in names]
    return f"{zlib.crc32(''.join(sources.values()).encode()):08x}"


@cache
def _announce(cached: bool) -> None:
    advice = "; `logitkit compile` does it ahead" if cached else _UNCACHED
    logging.getLogger("logitkit").warning(
        "logitkit is compiling its kernels for this machine. This takes a few seconds%s.", advice
    )
