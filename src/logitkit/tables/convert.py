"""A column from NumPy, pandas, Arrow or plain Python, as numbers or as cells of text."""

import contextlib
import datetime as dt
import decimal
import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from logitkit.arrays import Array, Ints
from logitkit.errors import DataError
from logitkit.kernels.float32 import as_printed
from logitkit.tables.bulk import FEW, codes_of, days, from_text
from logitkit.tables.cells import Cells, from_distinct, without_marked
from logitkit.tables.columns import Declared, Numbers
from logitkit.tables.values import Kind, Value, is_absent, spell

_TEXT = (pa.string(), pa.large_string())
_NUMBERS = (float, int, np.floating, np.integer, decimal.Decimal)
#: Up to this many strings are coded sooner by Python than by handing them to Arrow.
_FEW_OBJECTS = 5_000


class ColumnRequest(NamedTuple):
    """One column to read."""

    name: str
    #: Whether it must come with each value's spelling, even if it holds numbers.
    as_text: bool = False
    #: Whether it may end up as labels, so that distinct values must stay distinct.
    lenient: bool = False
    #: Whether it is categorical, with an order that is meant.
    declared: bool = False
    missing: tuple[str, ...] = ()


def convert(column: Any, request: ColumnRequest) -> Numbers | Cells:
    try:
        if isinstance(column, np.ndarray):
            read = _from_numpy(column, request)
        elif isinstance(column, pa.Array | pa.ChunkedArray):
            read = _from_arrow(column, request)
        elif isinstance(column, list):
            read = _from_objects(column, request)
        else:
            read = _from_pandas(column, request)
    except (pa.ArrowException, UnicodeError, OverflowError) as error:
        raise DataError(f"Cannot read column {request.name!r}: {error}") from error
    return without_marked(read, request.missing) if request.missing else read


def joined(array: Any) -> Any:
    """An Arrow array in one chunk, copied only if it had several."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    too_long = array.type == pa.string() and array.nbytes >= 2**31
    return (array.cast(pa.large_string()) if too_long else array).combine_chunks()


def _unusable(request: ColumnRequest, what: object) -> DataError:
    return DataError(
        f"Column {request.name!r} holds values of type {what}. "
        "Give one number, date or label in each cell."
    )


def _from_pandas(series: Any, request: ColumnRequest) -> Numbers | Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(series.values, request)
    array = series.array
    if dtype.name == "category":
        declared = Declared.RANKING if array.ordered else Declared.LISTING
        return _from_categories(
            array.codes.astype(np.int32), _listed(array.categories), request, declared
        )
    if dtype.kind in "fiubM" and getattr(dtype, "fill_value", None) is None:
        return _from_arrow(pa.array(array), request)
    if getattr(dtype, "storage", "").startswith("pyarrow"):
        return _from_arrow(array.__arrow_array__(), request)
    return _from_numpy(np.asarray(array), request)


def _from_numpy(array: Array, request: ColumnRequest) -> Numbers | Cells:
    kind = array.dtype.kind
    if isinstance(array, np.ma.MaskedArray) or kind in "OUST":
        return _from_objects(
            array if kind == "O" and type(array) is np.ndarray else array.tolist(), request
        )
    if kind not in "fiubMm":
        raise _unusable(request, array.dtype)
    if kind == "m":
        return _from_numpy(array / np.timedelta64(1, "D"), request)
    too_long = request.lenient and kind in "iu" and np.abs(array).max(initial=0) >= 2**53
    if request.as_text or too_long:
        distinct, codes = np.unique(array, return_inverse=True)
        return _from_coded(codes.astype(np.int32), distinct, request)
    if kind == "M":
        return Numbers(days(array), "date")
    values = as_printed(array) if array.dtype == np.float32 else array.astype(float, copy=False)
    return Numbers(values, "boolean" if kind == "b" else "number")


def _from_arrow(array: Any, request: ColumnRequest) -> Numbers | Cells:
    array = joined(array)
    kind, types = array.type, pa.types
    if request.declared and not types.is_dictionary(kind):
        coded = array.dictionary_encode()  # the order of the categories was not stored
        return _from_categories(
            codes_of(coded), _listed(coded.dictionary), request, Declared.NOTHING
        )
    if kind in _TEXT:
        return from_text(array, request.missing, request.as_text)
    if types.is_string_view(kind):
        return _from_arrow(array.cast(pa.large_string()), request)
    if types.is_dictionary(kind):
        listed = Declared.LISTING if request.declared else Declared.NOTHING
        declared = Declared.RANKING if kind.ordered else listed
        return _from_categories(codes_of(array), _listed(array.dictionary), request, declared)
    if types.is_nested(kind):
        raise _unusable(request, kind)
    if types.is_decimal(kind):
        text = array.cast(pa.string())  # Arrow's direct conversion is not correctly rounded
        return _from_arrow(text.cast(pa.float64()) if kind.scale else text, request)
    if types.is_boolean(kind) and not request.as_text:
        return Numbers(array.cast(pa.float64()).to_numpy(zero_copy_only=False), "boolean")
    if types.is_integer(kind) and array.null_count and (request.as_text or request.lenient):
        return from_text(array.cast(pa.string()), request.missing, request.as_text)
    if types.is_null(kind):
        return _from_numpy(np.full(len(array), np.nan), request)
    return _from_numpy(array.to_numpy(zero_copy_only=False), request)


def _listed(levels: Any) -> list[Any]:
    """An Arrow array's or a pandas index's values. A float32 stays one, to be spelt as one."""
    narrow = levels.type == pa.float32() if hasattr(levels, "type") else levels.dtype == np.float32
    return list(np.asarray(levels) if narrow else levels.tolist())


def _from_categories(
    codes: Ints, levels: Iterable[Any], request: ColumnRequest, declared: Declared
) -> Cells:
    cells = _from_coded(codes, levels, request)
    cells.evidence.categorical, cells.declared = True, declared
    return cells


def _from_objects(values: Any, request: ColumnRequest) -> Numbers | Cells:
    if len(values) > 16 and isinstance(values[0], str | None):
        if len(values) <= _FEW_OBJECTS and (cells := _from_few_labels(values, request)):
            return cells
        with contextlib.suppress(pa.ArrowException, UnicodeError):
            return _from_arrow(pa.array(values, pa.large_string(), from_pandas=True), request)
    types = set(map(type, values))
    if types <= {float, type(None)} or (types <= {float, int} and not request.lenient):
        return _from_numpy(np.array(values, np.float64), request)
    # The type is part of the key because True == 1.
    seen: dict[tuple[type, Any], int] = {}
    try:
        codes = [seen.setdefault((type(value), value), len(seen)) for value in values]
    except TypeError:
        odd = sorted(kind.__name__ for kind in types if kind.__hash__ is None)
        raise _unusable(request, odd[0] if odd else "tuple") from None
    return _from_coded(np.array(codes, np.int32), [value for _, value in seen], request)


def _from_few_labels(values: Any, request: ColumnRequest) -> Cells | None:
    """None unless the values are text or absent, and few are different."""
    places: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = np.frombuffer(bytes(map(places.__getitem__, values)), np.uint8)
    except (TypeError, ValueError):  # a value has no hash, or its place is past a byte
        return None
    if len(places) > FEW or not all(type(value) is str or is_absent(value) for value in places):
        return None
    return from_distinct(codes.astype(np.int32), list(map(spell, places)), request.missing)


def _from_coded(codes: Ints, distinct: Iterable[Any], request: ColumnRequest) -> Cells:
    texts, known = [], {}
    for index, value in enumerate(distinct):
        if isinstance(value, np.datetime64):
            value = value.astype("M8[us]").item()
        elif isinstance(value, np.floating):
            value = float(str(value))  # a float32's 0.1 is spelt 0.1
        elif isinstance(value, dt.timedelta):
            value = value / dt.timedelta(days=1)
        texts.append(spell(value))
        # A real number is never taken for text with a thousands mark.
        if isinstance(value, _NUMBERS) and "." in texts[-1] and math.isfinite(value):
            known[index] = Value(Kind.NATIVE, float(value), float(value))
    return from_distinct(codes, texts, request.missing, known)
