"""Parts that live on Dask workers. Functions travel to the rows; only results come back."""

import functools
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Array
from logitkit.data.source import Part, Result, Source
from logitkit.data.threads import on_this_thread
from logitkit.errors import DataError
from logitkit.feedback import progress


def is_dask(data: Any) -> bool:
    """Whether `data` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


class _Held:
    """A stored part. Dask would move it between workers freely if it did not know its size."""

    def __init__(self, part: Any) -> None:
        arrays: list[pickle.PickleBuffer] = []
        self.part = part
        self.size = len(pickle.dumps(part, 5, buffer_callback=arrays.append))
        self.size += sum(array.raw().nbytes for array in arrays)

    def __sizeof__(self) -> int:
        return self.size


class _Steps:
    """Functions to apply in turn, in an object that Dask does not search for collections."""

    def __init__(self, *functions: Callable[[Any], Any]) -> None:
        self.functions = functions

    def __call__(self, part: Any) -> Any:
        value = part.part if isinstance(part, _Held) else part
        with on_this_thread():
            for function in self.functions:
                value = function(value)
        return value


@dataclass
class _Tally:
    rounds: int = 0


class DaskSource(Source[Part]):
    """Delayed objects or futures, one a part. It uses the current client, or else local threads."""

    def __init__(
        self,
        parts: Sequence[Any],
        steps: tuple[Callable[[Any], Any], ...] = (),
        tally: _Tally | None = None,
        stored: bool = False,
    ) -> None:
        self._parts = parts
        self._steps = steps
        self._tally = tally or _Tally()
        self._stored = stored

    @property
    def rounds(self) -> int:
        """The rounds so far over this source and all that share its origin."""
        return self._tally.rounds

    @property
    def n_parts(self) -> int:
        return len(self._parts)

    def delayed(self, *functions: Callable[[Any], Any]) -> list[Any]:
        """One lazy task a part, which applies `functions` in turn."""
        import dask

        task = dask.delayed(_Steps(*self._steps, *functions), pure=False, traverse=False)
        return [task(part) for part in self._parts]

    def reduce(
        self, function: Callable[[Part], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        import dask

        self._tally.rounds += 1
        with progress("Going over the rows on the workers"):
            results: Sequence[Result] = dask.compute(*self.delayed(function))
        return functools.reduce(combine, results)

    def derive(self, function: Callable[[Part], Result]) -> "DaskSource[Result]":
        return DaskSource(self._parts, (*self._steps, function), self._tally)

    def store(self) -> "DaskSource[Part]":
        """Persist the parts. A client does not wait, and remakes those of a worker that dies."""
        import dask

        if self._stored:
            return self
        return DaskSource(dask.persist(*self.delayed(_Held)), (), self._tally, stored=True)

    def __iter__(self) -> Iterator[Part]:
        self._tally.rounds += 1
        return (task.compute() for task in self.delayed())

    def to_array(self, function: Callable[[Part], Array], width: int | None = None) -> Any:
        """A lazy float64 Dask array of `function(part)`: 1-D, or with `width` columns."""
        import dask.array as da

        shape = (np.nan,) if width is None else (np.nan, width)
        return da.concatenate([da.from_delayed(t, shape, float) for t in self.delayed(function)])


@dataclass(frozen=True)
class Chunk:
    """The same rows of several arrays."""

    arrays: dict[str, Any]
    #: The first row's place in the whole, from 0.
    start: int


def from_arrays(arrays: Mapping[str, Any]) -> DaskSource[Chunk]:
    """Cut arrays, of which at least one is Dask's, along that one's row chunks. None stays None."""
    import dask
    import dask.array as da

    given = {name: _as_array(array) for name, array in arrays.items() if array is not None}
    leader = next(name for name, array in given.items() if is_dask(array))
    sizes = given[leader].chunks[0]
    for name, array in given.items():
        if not array.ndim or array.shape[0] != sum(sizes):
            raise DataError(
                f"{name} has shape {array.shape} but {leader} has {sum(sizes):,} rows. "
                "Give one value for each row."
            )
    blocks = {}
    for name, array in given.items():
        chunks = (sizes, *array.shape[1:])
        cut = array.rechunk(chunks) if is_dask(array) else da.from_array(array, chunks, name=False)
        blocks[name] = cut.to_delayed().ravel()
    starts = np.cumsum([0, *sizes[:-1]]).tolist()
    gather = dask.delayed(_gather, pure=False)
    return DaskSource(
        [
            gather(start, *arrays, **{name: cut[i] for name, cut in blocks.items()})
            for i, start in enumerate(starts)
        ]
    )


def _gather(start: int, /, *names: str, **arrays: Any) -> Chunk:
    return Chunk({name: arrays.get(name) for name in names}, start)


def _as_array(array: Any) -> Any:
    """A NumPy array, or a Dask array whose chunk sizes are known."""
    if not is_dask(array):
        return np.asarray(array)
    if hasattr(array, "to_dask_array"):
        array = array.to_dask_array()
    # Counting computes every chunk, so keep them. It also works in place, on this new array.
    return array.persist().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def by_chunk(function: Callable[[Any], Array], rows: Any, columns: int, dtype: Any) -> Any:
    """`function(rows)`, lazily for Dask. It gives each row `columns` values or, for 0, one."""
    if isinstance(rows, np.ndarray):
        return function(rows)
    import dask.array as da

    if rows.ndim == 2 and rows.numblocks[1] > 1:
        rows = rows.rechunk({1: -1})
    return da.blockwise(
        function, "ik" if columns else "i", rows, "ij"[: rows.ndim],
        new_axes={"k": columns} if columns else None, concatenate=True,
        meta=np.empty((0, 0) if columns else 0, dtype),
    )  # fmt: skip
