"""Opening what release 0.1.0 stored. Its pickles become its files, and its files format 2."""

import base64
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from logitkit import stand_ins
from logitkit.errors import ModelFileError
from logitkit.formula.design import Piece
from logitkit.formula.labels import is_yes_no

#: The classes that its pickles name and that are no longer there.
_GONE = (
    "logitkit.formula.rows.Roles",
    "logitkit.model.evaluation.ClassScores",
    "logitkit.model.evaluation.Evaluation",
    "logitkit.model.options.Options",
    "logitkit.model.penalised.Penalty",
    "logitkit.model.result.Result",
    "logitkit.solve.likelihood.Binary",
    "logitkit.solve.likelihood.Multinomial",
)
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
        if file["formula"] is None:
            encoding, estimate["columns"] = file["encoding"] | {"kind": "arrays"}, None
        else:
            encoding = _encoding(file["encoding"])
            estimate["columns"] = _columns(encoding)
        if result["clusters"]:  # it had no degrees of freedom, and its intervals were too short
            estimate["df"] = result["clusters"] - 1
        return file | {
            "format_version": 2,
            "family": "binomial" if classes == 2 else "multinomial",
            "roles": file["roles"] | {"sampling": file["options"]["sampling"]},
            "outcome": file["outcome"] | {"expression": _expression(file["outcome"]["expression"])},
            "encoding": encoding,
            "estimate": estimate,
            "result": result,
        }
    except ModelFileError:
        raise
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError) as error:
        raise ModelFileError(f"it is not as format 1 was written ({error!r:.100})") from None


def _places_of_false(mask: dict[str, Any]) -> list[int]:
    values = mask["values"] if "values" in mask else base64.b64decode(mask["base64"])
    return [place for place, value in enumerate(values) if not value]


def _encoding(stored: dict[str, Any]) -> dict[str, Any]:
    variables = {
        name: variable
        | {"folded": int(variable["type"] == "label" and is_yes_no(variable["levels"]))}
        for name, variable in stored["variables"].items()
    }
    return stored | {
        "kind": "formula",
        "variables": variables,
        "factors": list(map(_factor, stored["factors"])),
        "offset": stored["offset"] and _factor(stored["offset"]),
    }


def _factor(stored: dict[str, Any]) -> dict[str, Any]:
    basis = stored["basis"] and {
        name: _plain(np.array(value, float)) if isinstance(value, list) else value
        for name, value in stored["basis"].items()
    }
    expression = _expression(stored["expression"])
    return stored | {"expression": expression, "basis": basis, "folded": int(stored["folded"])}


def _expression(tree: Any) -> Any:
    """Whether a comparison ignored case was true or false."""
    if isinstance(tree, list):
        return list(map(_expression, tree))
    return int(tree) if isinstance(tree, bool) else tree


def _columns(stored: Any) -> list[str]:
    """Its order was implied: numbers, then categories, then large products of the two."""
    # Every model imports this module, and few need these.
    from logitkit.export.records import from_plain
    from logitkit.export.schema import FormulaEncoding
    from logitkit.export.stored_encoding import to_formula_encoding

    def rank(piece: Piece) -> int:
        categorical = [bool(factor.levels) for factor, _ in piece.coding]
        if all(categorical):
            return 1
        return 2 if any(categorical) and piece.size > _MOST_DENSE else 0

    encoding = to_formula_encoding(from_plain(stored, FormulaEncoding))
    ranks = [rank(piece) for piece in encoding.pieces for _ in range(piece.size)]
    names = encoding.names[int(encoding.intercept) :]
    return [names[place] for place in np.argsort(ranks, kind="stable")]


# Its pickles held the model's own objects.


def provide_classes() -> None:
    """Let `pickle` find a holder of attributes under each name that is gone."""
    stand_ins.provide(SimpleNamespace, _GONE)


def as_file(state: dict[str, Any]) -> dict[str, Any]:
    """From the attributes of a pickled model."""
    parts = ("formula", "outcome", "roles", "options", "result", "cv_scores")
    return {name: _plain(state[name]) for name in parts} | {
        "format": "logitkit model",
        "format_version": 1,
        "written_by": "logitkit 0.1.0",
        "coefficients": None,
        "threshold": state["_threshold"],
        "encoding": _pickled_encoding(vars(state["encoding"])),
    }


def _pickled_encoding(fields: dict[str, Any]) -> Any:
    if "n_columns" in fields:
        names = ("n_columns", "intercept", "labels", "has_offset")
        return {name: _plain(fields[name]) for name in names}
    factors = {factor.name: factor for product in fields["products"] for factor in product}
    return {name: _plain(fields[name]) for name in ("intercept", "variables", "offset")} | {
        "factors": _plain(list(factors.values())),
        "terms": [[factor.name for factor in product] for product in fields["products"]],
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
