"""Dataclasses to JSON values and back, led by their type hints. Nothing read is trusted."""

import base64
import dataclasses
import math
import typing
from collections.abc import Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal

import numpy as np

from logitkit.arrays import Array, Floats, Mask
from logitkit.families.family import Family

#: Longer arrays are written as bytes, which take half the room and a fiftieth of the time.
MOST_LISTED = 100_000
_NOT_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}


class Misfit(ValueError):
    """A value is not what its place in the file calls for."""


def encode(value: Any) -> Any:
    """Plain JSON values. Numbers that JSON lacks become "nan", "inf" and "-inf"."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, Family):
        return value.name
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value):
            return {key: encode(item) for key, item in value.items()}
        return encode(list(value.items()))
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if dataclasses.is_dataclass(value):
        return {f.name: encode(getattr(value, f.name)) for f in dataclasses.fields(value) if f.init}
    return str(value)  # a label of some other type, such as a date


def _encode_array(array: Array) -> dict[str, Any]:
    if array.size > MOST_LISTED:
        data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        return {"shape": list(array.shape), "base64": base64.b64encode(data).decode()}
    values = array.ravel().tolist()
    finite = np.isfinite(array).all()
    return {"shape": list(array.shape), "values": values if finite else encode(values)}


def decode(kind: Any, value: Any, where: str) -> Any:
    """`value` as an instance of the type hint `kind`, or `Misfit` with the path to the fault."""
    if kind is Family and isinstance(value, Family):
        return value
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, UnionType):
        return _decode_either(arguments, value, where)
    if origin is Literal:
        if any(type(value) is type(choice) and value == choice for choice in arguments):
            return value
    elif kind in (Floats, Mask):
        return _decode_array(np.dtype(float if kind == Floats else bool), value, where)
    elif dataclasses.is_dataclass(origin):
        return _decode_record(origin, value, where)
    elif origin in (dict, Mapping):
        pairs = list(map(list, value.items())) if type(value) is dict else value
        return dict(decode(list[tuple[arguments]], pairs, where))  # type: ignore[valid-type]
    elif origin in (list, Sequence, tuple):
        fixed = origin is tuple and arguments[-1] is not Ellipsis
        if type(value) is list and (not fixed or len(value) == len(arguments)):
            kinds = arguments if fixed else arguments[:1] * len(value)
            items = [decode(k, item, where) for k, item in zip(kinds, value, strict=True)]
            return items if origin is list else tuple(items)
    elif origin is float and type(value) is str and value in _NOT_FINITE:
        return _NOT_FINITE[value]
    elif type(value) in _json_types(origin) and (type(value) is not int or abs(value) < 2**128):
        return value
    raise Misfit(f"{where} cannot be {str(value)[:40]!r}")


def _json_types(kind: Any) -> tuple[type, ...]:
    if kind is Any:
        return (NoneType, bool, int, float, str)
    return (float, int) if kind is float else (kind,)


def _decode_either(kinds: tuple[Any, ...], value: Any, where: str) -> Any:
    if value is None and NoneType in kinds:
        return None
    problems = []
    for kind in kinds:
        try:
            return decode(kind, value, where)
        except Misfit as problem:
            problems.append(problem)
    raise problems[0]


@cache
def _hints(record: type) -> dict[str, Any]:
    return typing.get_type_hints(record)


def _decode_record(record: Any, value: Any, where: str) -> Any:
    """A field that has a default may be absent, so that a release can add one."""
    if type(value) is not dict:
        raise Misfit(f"{where} is not an object")
    hints, fields = _hints(record), {f.name: f for f in dataclasses.fields(record) if f.init}
    if unknown := value.keys() - fields.keys():
        raise Misfit(f"{where} has the unknown field {min(unknown)[:40]!r}")
    for name, field in fields.items():
        if name not in value and field.default is field.default_factory is dataclasses.MISSING:
            raise Misfit(f"{where} lacks {name!r}")
    return record(**{name: decode(hints[name], v, f"{where}.{name}") for name, v in value.items()})


def _decode_array(dtype: np.dtype[Any], value: Any, where: str) -> Array:
    match value:
        case {"shape": list(shape), "values": list(values)}:
            kind = bool if dtype.kind == "b" else float
            if set(map(type, values)) != {kind}:
                values = [decode(kind, item, where) for item in values]
            array = np.array(values, dtype)
        case {"shape": list(shape), "base64": str(text)}:
            try:
                data = base64.b64decode(text, validate=True)
                array = np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype)
            except ValueError:
                raise Misfit(f"{where} is not base64 of {dtype}") from None
        case _:
            raise Misfit(f"{where} is not an array")
    sizes = 0 < len(shape) <= 3 and all(type(size) is int and 0 <= size < 2**31 for size in shape)
    if not sizes or math.prod(shape) != array.size or (len(shape) > 2 and not array.size):
        raise Misfit(f"{where} does not have the shape that it states")
    return array.reshape(shape)
