"""Opening what release 0.1.0 stored. Its pickles become its files, and its files format 2."""

import base64
import sys
from dataclasses import is_dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from logitkit.errors import ModelFileError
from logitkit.formula.design import Piece
from logitkit.formula.encoding import Encoding

#: The classes that its pickles name and that are no longer there.
_GONE = {
    "logitkit.formula.rows": ("Roles",),
    "logitkit.model.evaluation": ("ClassScores", "Evaluation"),
    "logitkit.model.options": ("Options",),
    "logitkit.model.penalised": ("Penalty",),
    "logitkit.model.result": ("Result",),
    "logitkit.solve.likelihood": ("Binary", "Multinomial"),
}
#: What its objects computed when first asked, and then held.
_CACHED = ("by_slot", "likelihood", "lookup", "variables")
#: It stored a product of numbers and categories last if that had more columns than this.
_MOST_DENSE = 16


def upgraded(file: dict[str, Any]) -> dict[str, Any]:
    """Fields that are new in format 2 are left to the schema's defaults."""
    try:
        result = dict(file["result"])
        estimate = dict(result.pop("estimate"))
        classes, width, estimated = map(estimate.pop, ("classes", "width", "estimated"))
        estimate["equations"] = estimate["theta"]["shape"][0] // width
        estimate["dropped"] = _places_of_false(estimated)
        estimate["columns"] = None if file["formula"] is None else _columns(file["encoding"])
        if result["clusters"]:  # it had no degrees of freedom, and its intervals were too short
            estimate["df"] = result["clusters"] - 1
        return file | {
            "format_version": 2,
            "family": "binomial" if classes == 2 else "multinomial",
            "roles": file["roles"] | {"sampling": file["options"]["sampling"]},
            "estimate": estimate,
            "result": result,
        }
    except ModelFileError:
        raise
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        raise ModelFileError(f"it is not as format 1 was written ({error!r:.100})") from None


def _places_of_false(mask: dict[str, Any]) -> list[int]:
    values = mask["values"] if "values" in mask else base64.b64decode(mask["base64"])
    return [place for place, value in enumerate(values) if not value]


def _columns(stored: Any) -> list[str]:
    """Its order was implied: numbers, then categories, then large products of the two."""

    def rank(piece: Piece) -> int:
        categorical = [bool(factor.levels) for factor, _ in piece.coding]
        if all(categorical):
            return 1
        return 2 if any(categorical) and piece.size > _MOST_DENSE else 0

    encoding = Encoding.from_json(stored)
    ranks = [rank(piece) for piece in encoding.pieces for _ in range(piece.size)]
    names = encoding.names[int(encoding.intercept) :]
    return [names[place] for place in np.argsort(ranks, kind="stable")]


# Its pickles held the model's own objects.


def provide_classes(
    gone: dict[str, tuple[str, ...]] = _GONE, stand_in: type = SimpleNamespace
) -> None:
    """Let `pickle` find a holder of attributes under each of these names, by module."""
    for module_name, names in gone.items():
        if module_name not in sys.modules and find_spec(module_name) is None:
            sys.modules[module_name] = ModuleType(module_name)
        module = import_module(module_name)
        for name in names:
            vars(module).setdefault(name, stand_in)


def as_file(state: dict[str, Any]) -> dict[str, Any]:
    """From the attributes of a pickled model."""
    parts = ("formula", "outcome", "roles", "options", "result", "cv_scores")
    return {name: _plain(state[name]) for name in parts} | {
        "format": "logitkit model",
        "format_version": 1,
        "written_by": "logitkit 0.1.0",
        "coefficients": None,
        "threshold": state["_threshold"],
        "encoding": _encoding(vars(state["encoding"])),
    }


def _encoding(fields: dict[str, Any]) -> dict[str, Any]:
    if "n_columns" in fields:
        return {
            key: _plain(fields[key]) for key in ("n_columns", "intercept", "labels", "has_offset")
        }

    def factor(held: Any) -> dict[str, Any]:
        values: dict[str, Any] = _plain(held)
        if held.basis is not None:
            values["basis"] = {k: np.asarray(v).tolist() for k, v in vars(held.basis).items()}
        return values

    factors = {held.name: held for product in fields["products"] for held in product}
    return {
        "intercept": fields["intercept"],
        "variables": _plain(fields["variables"]),
        "factors": [factor(held) for held in factors.values()],
        "terms": [[held.name for held in product] for product in fields["products"]],
        "offset": fields["offset"] and factor(fields["offset"]),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {"shape": list(value.shape), "values": value.ravel().tolist()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, SimpleNamespace) or is_dataclass(value):
        return {key: _plain(item) for key, item in vars(value).items() if key not in _CACHED}
    return value if isinstance(value, int | float | str | None) else str(value)
