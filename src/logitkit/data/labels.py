"""The labels of a data frame's rows and columns, which its values' order must not contradict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from logitkit.data.dask_source import is_dask
from logitkit.errors import DataError


def check_paired(inputs: Mapping[Any, Any]) -> None:
    """Refuse pandas or Dask inputs whose indexes hold the same labels in different orders.

    Rows are paired by position. Indexes with other labels say nothing against that.
    """
    indexes: dict[Any, Any] = {}
    for name, values in inputs.items():
        is_indexed = hasattr(type(values), "loc") and hasattr(values, "index")
        if is_indexed and not any(_identical(values.index, seen) for seen in indexes.values()):
            indexes[name] = values.index
    if len(indexes) < 2:
        return
    digests = dict(zip(indexes, _digests(list(indexes.values())), strict=True))
    for first, second in combinations(digests, 2):
        (labels, order), (other_labels, other_order) = digests[first], digests[second]
        if labels == other_labels and order != other_order:
            raise DataError(
                f"The indexes of {first} and {second} hold the same labels in different orders, "
                "so their rows would be paired wrongly. Put them in one order, with .loc or "
                ".sort_index(), or pair them by position with .to_numpy()."
            )


def _identical(index: Any, other: Any) -> bool:
    """Whether two indexes are known to be equal, without computing a lazy one."""
    return not is_dask(index) and not is_dask(other) and bool(index.equals(other))


def _digests(indexes: list[Any]) -> list[tuple[int, int]]:
    """For each, a hash of its labels and one of their order. Dask's stay on the workers."""
    if not any(map(is_dask, indexes)):
        return [_combined([_hash_sums(index)]) for index in indexes]
    import dask

    parts = [
        list(map(dask.delayed(_hash_sums), index.to_delayed()))
        if is_dask(index)
        else [_hash_sums(index)]
        for index in indexes
    ]
    return [_combined(sums) for sums in dask.compute(*parts)]


def _combined(parts: list[tuple[int, int, int]]) -> tuple[int, int]:
    """The same however the rows were cut into parts."""
    labels = order = start = 0
    for rows, plain, by_position in parts:
        labels += plain
        order += by_position + start * plain
        start += rows
    return labels % 2**64, order % 2**64


def _hash_sums(index: Any) -> tuple[int, int, int]:
    """The number of labels, their hashes' sum, and that sum weighted by position."""
    from pandas.util import hash_pandas_object

    hashes = hash_pandas_object(index).to_numpy()
    return len(hashes), int(hashes.sum()), int(hashes @ np.arange(len(hashes), dtype=np.uint64))


def frame_labels(X: Any) -> list[Any]:
    """A data frame's column labels as they are. An array has none."""
    if type(X) is np.ndarray:
        return []
    return list(X.column_names if hasattr(type(X), "column_names") else getattr(X, "columns", ()))


def column_labels(X: Any) -> tuple[str, ...] | None:
    """A distinct name for each of a data frame's columns. pandas' own 0, 1, ... are x0, x1, ..."""
    labels = frame_labels(X)
    if _are_positions(labels):
        return tuple(f"x{j}" for j in labels) or None
    return _as_names(labels)


def has_plain_labels(X: Any) -> bool:
    """Whether every label is text, and no two are the same."""
    labels = frame_labels(X)
    return len({label for label in labels if isinstance(label, str)}) == len(labels)


def _are_positions(labels: list[Any]) -> bool:
    return all(type(label) is int and label == j for j, label in enumerate(labels))


def _as_names(labels: list[Any]) -> tuple[str, ...]:
    """As text, with a repeated label numbered as pandas does on reading a file: a, a.1, a.2."""
    names = [str(label) for label in labels]
    taken, repeats = set(names), Counter[str]()
    if len(taken) == len(names):
        return tuple(names)
    for place, name in enumerate(names):
        while repeats[name] and names[place] in taken:
            names[place] = f"{name}.{repeats[name]}"
            if names[place] in taken:
                repeats[name] += 1
        repeats[name] += 1
        taken.add(names[place])
    return tuple(names)


def in_training_order(X: Any, names: Sequence[str] | None) -> Any:
    """A frame's columns that `column_labels` gave these names. X itself if either has no names."""
    labels = frame_labels(X)
    if not names or not labels:
        return X
    places = {f"x{label}": j for j, label in enumerate(labels) if type(label) is int}
    places |= {name: j for j, name in enumerate(_as_names(labels))}
    absent = [name for name in names if name not in places]
    if len(absent) == len(names) and _are_positions(labels):
        return X  # pandas numbered the columns of a plain array
    if absent:
        raise DataError(f"X has no column {absent[0]!r}.")
    chosen = [places[name] for name in names]
    if chosen == list(range(len(labels))):
        return X
    return X.iloc[:, chosen] if hasattr(type(X), "iloc") else X.select(list(names))
