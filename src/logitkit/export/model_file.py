"""The model file: strict JSON that holds no rows and no code. docs/shipping.md has the format."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from logitkit.atomic import atomic_write
from logitkit.errors import LogitkitError, ModelFileError, OptionError
from logitkit.export import consistency, stored
from logitkit.export.schema import FORMAT, FORMAT_VERSION
from logitkit.fitting.record import Fit

#: The largest covariance that a fit keeps takes about a quarter of this.
MAX_BYTES = 1_000_000_000


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    # A line for each key: readable at a glance, and far quicker than indenting every number.
    lines = (
        f' "{key}": {json.dumps(value, allow_nan=False)}'
        for key, value in stored.to_values(fit).items()
    )
    data = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if len(data) > MAX_BYTES:
        raise ModelFileError(
            f"The model would take {len(data):,} bytes, and a model file holds at most "
            f"{MAX_BYTES:,}. Fit it with fewer terms, levels or classes."
        )
    with atomic_write(_as_path(path)) as file:
        file.write(data)


def read(path: str | os.PathLike[str]) -> Fit:
    file = _as_path(path)
    name = repr(str(file))
    record = _read_json(file, name)
    if type(record) is not dict or record.get("format") != FORMAT:
        raise _foreign(name)
    version = record.get("format_version")
    if type(version) is int and version > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} comes from a newer logitkit: its format is version {version}, and this "
            f"release reads up to {FORMAT_VERSION}. Upgrade: pip install --upgrade logitkit."
        )
    try:
        consistency.require(type(version) is int and version > 0, "it has no format version")
        with np.errstate(all="ignore"):
            return _checked_fit(record)
    except (msgspec.ValidationError, UnicodeError, RecursionError, LogitkitError) as error:
        problem = str(error).rstrip(".")[:300]
        raise ModelFileError(f"{name} is damaged: {problem}. Save the model again.") from None


def _checked_fit(record: dict[str, Any]) -> Fit:
    model = stored.validated(record)
    fit = stored.to_fit(model)
    consistency.check_fit(fit)
    expected = stored.named_coefficients(fit) or {}
    consistency.check_named_coefficients(fit, model.coefficients or {}, expected)
    return fit


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"A model file is given by its path, not by a {type(path).__name__}.")
    return Path(os.path.expanduser(path))


def _foreign(name: str) -> ModelFileError:
    return ModelFileError(
        f"{name} is not a logitkit model. Give a file from model.save() or `logitkit fit --out`."
    )


def _read_json(path: Path, name: str) -> Any:
    try:
        with path.open("rb") as file:
            start = file.read(4096)
            # Nulls and byte-order marks: an editor or a shell may have saved it as UTF-16.
            if not start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
                raise _foreign(name) if start else ModelFileError(f"{name} is empty.")
            pieces, size = [start], max(len(start), os.fstat(file.fileno()).st_size)
            while size <= MAX_BYTES and (piece := file.read(1 << 24)):
                pieces.append(piece)
                size = max(size, sum(map(len, pieces)))
    except ModelFileError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ModelFileError(f"Cannot read the model {name}: {reason}.") from None
    if size > MAX_BYTES:
        raise ModelFileError(f"{name} is larger than a model file can be, {MAX_BYTES:,} bytes.")
    try:
        return json.loads(b"".join(pieces), parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{name} is truncated or damaged: it is not valid JSON ({str(error)[:100]})."
        ) from None


def _refuse_constant(word: str) -> None:
    raise ValueError(f"it holds {word}")
