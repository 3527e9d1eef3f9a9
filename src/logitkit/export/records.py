"""Between the library's records, the schema's, and plain JSON values."""

import base64
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np

from logitkit.arrays import Floats
from logitkit.data.sets import SetCounts
from logitkit.evaluate.calibration import HosmerLemeshow
from logitkit.evaluate.evaluation import Evaluation
from logitkit.evaluate.scores import ClassScores
from logitkit.export import schema
from logitkit.fitting.options import Options
from logitkit.fitting.result import Penalty, Result
from logitkit.fitting.splitter import Splitter
from logitkit.formula.basis import Basis
from logitkit.formula.factors import Factor, Variable
from logitkit.formula.groupings import Grouping
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.formula.roles import Roles
from logitkit.inference.dependence import Dependences
from logitkit.inference.mixed import RandomFit
from logitkit.inference.profile import Profile
from logitkit.inference.remedies import Separation
from logitkit.inference.stats import Stats
from logitkit.inference.survey import SurveyCounts
from logitkit.tables.reading import Conventions

AnyRecord = TypeVar("AnyRecord", bound=schema.Record)

#: Longer arrays are written as bytes, which take half the room and a fiftieth of the time.
MOST_LISTED = 100_000

#: The library's class for each record of the schema whose fields it has under the same names.
CLASSES: dict[type[schema.Record], type] = {
    schema.Roles: Roles,
    schema.Options: Options,
    schema.Outcome: Outcome,
    schema.Variable: Variable,
    schema.Basis: Basis,
    schema.Factor: Factor,
    schema.Conventions: Conventions,
    schema.Grouping: Grouping,
    schema.ArrayEncoding: MatrixEncoding,
    schema.Dependences: Dependences,
    schema.Stats: Stats,
    schema.Separation: Separation,
    schema.Penalty: Penalty,
    schema.SetCounts: SetCounts,
    schema.SurveyCounts: SurveyCounts,
    schema.Profile: Profile,
    schema.RandomFit: RandomFit,
    schema.Result: Result,
    schema.HosmerLemeshow: HosmerLemeshow,
    schema.ClassScores: ClassScores,
    schema.Evaluation: Evaluation,
}
_RECORDS = {own: record for record, own in CLASSES.items()}


def to_plain(value: Any) -> Any:
    """JSON values, with the fields that the schema names. NaN and infinities become text."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int):
        return int(value)  # not a member of an enumeration, which a pickle would name
    if isinstance(value, Splitter):
        return value.name
    if isinstance(value, np.ndarray):
        return _packed(value)
    record = _RECORDS.get(type(value), type(value))
    if issubclass(record, schema.Record):
        fields = {name: to_plain(getattr(value, name)) for name in record.__struct_fields__}
        tag = record.__struct_config__.tag
        return fields if tag is None else {"kind": tag} | fields
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(value) if _all_plain(value) else [to_plain(item) for item in value]
    return str(value)  # a label of some other type, such as a date


def _all_plain(values: list[Any] | tuple[Any, ...]) -> bool:
    """Levels and coefficients come by the hundred thousand, too many to look at one by one."""
    types = set(map(type, values))
    return types == {str} or (types == {float} and math.isfinite(sum(values)))


def _packed(array: Floats) -> dict[str, Any]:
    array = array.astype("<f8", copy=False)
    if array.size > MOST_LISTED:
        return {"shape": list(array.shape), "base64": base64.b64encode(array.tobytes()).decode()}
    return {"shape": list(array.shape), "values": to_plain(array.ravel().tolist())}


def from_plain(values: Any, record: type[AnyRecord]) -> AnyRecord:
    """Raises `msgspec.ValidationError`, with the path to a field that is not as it should be."""
    # Not strict, so that "nan" and "inf" are numbers.
    return msgspec.convert(values, record, strict=False, dec_hook=_unpacked)


def _unpacked(_: type, values: Any) -> Floats:
    packed = msgspec.convert(values, schema.PackedArray, strict=False)
    flat = np.frombuffer(packed.base64, "<f8") if packed.values is None else packed.values
    return np.array(flat, np.float64).reshape(packed.shape)


def to_library(value: Any, **more: Any) -> Any:
    """A record of the schema as the library's own, with `more` fields, or other values for some."""
    if isinstance(value, list):
        return [to_library(item) for item in value]
    if not isinstance(value, schema.Record):
        return value
    fields = {name: to_library(item) for name, item in msgspec.structs.asdict(value).items()}
    return CLASSES[type(value)](**fields | more)
