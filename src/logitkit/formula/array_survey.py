"""`subset=`, `strata=` and `fpc=` as arrays, on each chunk before it becomes a block."""

from collections.abc import Collection
from typing import Any

import numpy as np

from logitkit.arrays import Array, Ints
from logitkit.data.dask_source import Chunk
from logitkit.data.from_arrays import whole_block
from logitkit.data.source import Source
from logitkit.errors import DataError
from logitkit.formula.arrays import as_column, as_matrix, per_row
from logitkit.formula.roles import Roles
from logitkit.formula.survey import Survey, learn_survey
from logitkit.tables.columns import Column, Frame, Numbers

#: The roles that `chosen_rows` uses up.
SELECTING = ("subset", "strata", "fpc")
_DESIGN = ("strata", "cluster", "fpc")
_EXACT_INTEGERS = 2**53


def survey_of(chunks: Source[Chunk], given: Collection[str]) -> Survey:
    named: dict[str, Any] = {role: role for role in _DESIGN if role in given}
    return learn_survey(chunks.derive(_design_frame).store(), Roles(keep_case=True, **named))


def _design_frame(chunk: Chunk) -> Frame:
    n = chunk.arrays["X"].shape[0]
    columns: dict[str, Column] = {}
    for role in chunk.arrays.keys() & _DESIGN:
        values = per_row(chunk.arrays[role], role, n, numeric=role == "fpc")
        if values.dtype.kind in "iu" and np.abs(values).max(initial=0) > _EXACT_INTEGERS:
            values = values.astype(str)  # as floats, such identifiers would run together
        columns[role] = Numbers(values) if role == "fpc" else as_column(values)
    return Frame(columns, chunk.start + np.arange(n))


def chosen_rows(survey: Survey | None, chunk: Chunk) -> Chunk:
    """The subset's rows, with their "positions", "stratum", and clusters nested in strata."""
    arrays = {name: values for name, values in chunk.arrays.items() if name not in SELECTING}
    n = arrays["X"].shape[0]
    if survey is not None and survey.strata is not None:
        arrays |= survey.numbers(_design_frame(chunk))
        if "cluster" in arrays:
            arrays["cluster"] = np.where(arrays["cluster"] < 0, np.nan, arrays["cluster"])
    if "subset" not in chunk.arrays:
        return Chunk(arrays, chunk.start)
    members = _members(per_row(chunk.arrays["subset"], "subset", n))
    block = whole_block(as_matrix(arrays.pop("X"))).take(members)
    arrays = {name: _taken(values, name, n, members) for name, values in arrays.items()}
    X = block.dense if block.sparse is None else block.sparse
    return Chunk(arrays | {"X": X, "positions": chunk.start + members}, chunk.start)


def _members(subset: Array) -> Ints:
    if not (np.isin(subset, (0, 1)) | np.isnan(subset)).all():
        raise DataError("With arrays, subset is true or false for each row, not rows' numbers.")
    return np.flatnonzero(subset == 1)


def _taken(values: Any, name: str, n: int, members: Ints) -> Any:
    """pandas' own types are kept, since they hold the order of categories and missing values."""
    array = per_row(values, name, n, numeric=False)
    return values.take(members) if hasattr(values, "isna") else array[members]
