"""Conversion by skl2onnx, through its own converter for linear classifiers."""

from typing import Any

import skl2onnx
from skl2onnx._parse import _parse_sklearn_simple_model
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from skl2onnx.operator_converters.linear_classifier import convert_sklearn_linear_classifier

output_shapes = calculate_linear_classifier_output_shapes


def register(kind: type) -> None:
    """Unless the user has. By now it is too late to add a ZipMap, so none is ever added."""
    try:
        skl2onnx.get_model_alias(kind)
    except RuntimeError:
        options = {"zipmap": [True, False], "nocl": [True, False], "raw_scores": [True, False]}
        skl2onnx.update_registered_converter(
            kind, f"Logitkit{kind.__name__}", output_shapes, convert, options=options,
            parser=_parse,
        )  # fmt: skip


def _parse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    return _parse_sklearn_simple_model(scope, model, inputs, custom_parsers)


def convert(scope: Any, operator: Any, container: Any) -> None:
    # That converter reads `solver`, and would take "liblinear" to mean one class against the rest.
    estimator = operator.raw_operator
    solver, estimator.solver = estimator.solver, "lbfgs"
    try:
        convert_sklearn_linear_classifier(scope, operator, container)
    finally:
        estimator.solver = solver
