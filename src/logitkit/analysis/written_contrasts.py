"""Contrasts as users write them, in text, dicts or vectors, as functions of theta."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import OptionError, did_you_mean
from logitkit.fitting.record import Fit
from logitkit.words import label


def read_contrasts(fit: Fit, spec: Any) -> tuple[list[str], Floats, Floats]:
    """Names, functions of theta in columns, and the values that they are tested against."""
    labels = [label(name) for name in fit.names]
    names, rows = [], []
    for item in _one_by_one(spec):
        if isinstance(item, str):
            names.append(item)
            rows.append(_parse(item, labels))
            continue
        if hasattr(item, "keys"):
            by_label = {label(name): weight for name, weight in item.items()}
            if unknown := by_label.keys() - set(labels):
                raise _no_coefficient(min(unknown), labels)
            item = [by_label.get(name, 0) for name in labels]
        try:
            rows.append(np.append(np.asarray(item, float).reshape(len(labels)), 0.0))
        except (TypeError, ValueError):
            raise OptionError(
                "A contrast is text such as 'a - b', a dict from coefficients to weights, or "
                f"{len(labels)} weights in the order of model.coef."
            ) from None
        pairs = [(w, name) for w, name in zip(rows[-1], labels, strict=False) if w]
        names.append(" + ".join(f"{w:g} * {name}" for w, name in pairs).replace("+ -", "- "))
    matrix = np.array(rows).reshape(-1, len(labels) + 1)
    used = np.count_nonzero(matrix[:, :-1], axis=0) > 0
    if not len(matrix) or not np.isfinite(matrix).all() or not matrix[:, :-1].any(axis=1).all():
        raise OptionError("A contrast needs finite weights, at least one of which is not zero.")
    # A file of format 1 does not say how its dropped columns follow from the others.
    if fit.estimate.dependences is None and (dropped := used & ~fit.estimated).any():
        raise OptionError(f"{labels[dropped.argmax()]} was dropped as dependent on other columns.")
    return names, fit.functions(used) @ matrix[:, :-1][:, used].T, matrix[:, -1]


def _one_by_one(spec: Any) -> list[Any]:
    if np.ndim(spec) == 2:
        return list(np.asarray(spec))
    if isinstance(spec, list | tuple) and all(isinstance(item, str | Mapping) for item in spec):
        return list(spec)
    return [spec]


def _parse(text: str, labels: list[str]) -> Floats:
    """Weights, then the target. Names are swapped for plain ones, as they may hold operators."""
    from formulaic.utils.constraints import LinearConstraints

    placeholders: dict[str, str] = {}
    known = "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
    pattern = rf"`({known})`|(?<![\w.])({known})(?![\w.])"
    plain = re.sub(
        pattern, lambda m: placeholders.setdefault(m[1] or m[2], f"_{len(placeholders)}_"), text
    )
    if word := re.search(r"(?<![\w.])(?!_\d+_)[^\W\d][^\s+*/=-]*", plain):
        raise _no_coefficient(word[0], labels)
    exponent = r"(?<![\w.])(\d+\.?\d*|\.\d+)[eE][+-]?\d+"  # which formulaic cannot read
    plain = re.sub(exponent, lambda m: np.format_float_positional(float(m[0]), trim="0"), plain)
    try:
        found = LinearConstraints.from_spec(plain, list(placeholders.values()))
        (weights,), (target,) = found.constraint_matrix, found.constraint_values
    except Exception:  # formulaic raises errors of many kinds
        raise OptionError(
            f"{text!r} is not one linear function of the coefficients, such as 'a - 2 * b = 1'."
        ) from None
    row = np.zeros(len(labels) + 1)
    row[[*map(labels.index, placeholders), -1]] = [*weights, target]
    return row


def _no_coefficient(name: str, labels: list[str]) -> OptionError:
    if by_class := [label for label in labels if label.endswith(f": {name}")]:
        return OptionError(f"There is no coefficient {name!r}. Name its class: {by_class[0]!r}.")
    return OptionError(f"There is no coefficient {name!r}.{did_you_mean(name, labels)}")
