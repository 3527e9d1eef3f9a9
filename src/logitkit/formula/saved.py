"""Encodings and outcomes as JSON. Nothing read is trusted: each field is checked before use."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import ModelFileError
from logitkit.formula.basis import Basis
from logitkit.formula.expression import MAX_DEPTH, Expression, choices_as_numbers, nodes
from logitkit.formula.factors import Factor, Variable
from logitkit.formula.groupings import Grouping
from logitkit.formula.labels import Folding, is_yes_no
from logitkit.formula.operations import OPERATIONS
from logitkit.formula.parse import MAX_ORDER, MAX_TERMS
from logitkit.formula.random_terms import RandomPart, RandomTerm
from logitkit.tables.reading import Conventions, Reading


def as_lists(value: Any) -> Any:
    if isinstance(value, tuple):
        return [as_lists(item) if isinstance(item, tuple) else item for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value


def encoding_to_json(
    products: Sequence[Sequence[Factor]],
    intercept: bool,
    variables: Mapping[str, Variable],
    offset: Factor | None,
    conventions: Conventions,
    random: RandomPart | None = None,
) -> dict[str, Any]:
    """From the arguments of `Encoding.build`."""
    every = [*products, *(p for term in (random.terms if random else ()) for p in term.products)]
    factors = {factor.name: factor for product in every for factor in product}
    return {
        "intercept": intercept,
        "variables": {name: _fields(variable) for name, variable in variables.items()},
        "factors": [_fields(factor) for factor in factors.values()],
        "terms": [[factor.name for factor in product] for product in products],
        "offset": _fields(offset) if offset else None,
        "conventions": _fields(conventions),
        "random": _random_to_json(random) if random else None,
    }


def _random_to_json(random: RandomPart) -> dict[str, Any]:
    terms = [
        _fields(term) | {"products": [[f.name for f in product] for product in term.products]}
        for term in random.terms
    ]
    return {"groupings": list(map(_fields, random.groupings)), "terms": terms}


def _fields(record: Any) -> dict[str, Any]:
    values = {name: getattr(record, name) for name in record.__dataclass_fields__}
    if isinstance(record, Factor):
        values["parts"] = tuple(map(_fields, record.parts))
    return {k: _fields(v) if isinstance(v, Basis) else as_lists(v) for k, v in values.items()}


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelFileError(f"The model file's {what} is damaged: {problem[:200]}.") from None


@contextmanager
def encoding_parts(record: Any) -> Iterator[tuple[Any, ...]]:
    """The arguments of `Encoding.build`. Its errors, too, become those of a damaged file."""
    with _reading("encoding"):
        variables = {name: _variable(fields) for name, fields in record["variables"].items()}
        factors = {f.name: f for f in (_factor(fields, variables) for fields in record["factors"])}
        terms = [_items(term, str) for term in _items(record["terms"], list)]
        _require(len(terms) <= MAX_TERMS, "it has too many terms")
        _require(all(0 < len(set(t)) == len(t) <= MAX_ORDER for t in terms), "a term is malformed")
        offset = None if record["offset"] is None else _factor(record["offset"], variables)
        _require(not (offset and (offset.levels or offset.basis)), "the offset is not a number")
        products = [[factors[name] for name in term] for term in terms]
        conventions = _conventions(record.get("conventions", {"missing": []}))
        random = _random(record["random"], factors) if record.get("random") else None
        groups = {name for g in (random.groupings if random else ()) for name in g.columns}
        labels = (v for name, v in variables.items() if v.type == "label" and name not in groups)
        _require(all(variable.levels for variable in labels), "a column of labels has no levels")
        yield products, _typed(record["intercept"], bool), variables, offset, conventions, random


def _random(record: Any, factors: Mapping[str, Factor]) -> RandomPart:
    groupings = tuple(map(_grouping, record["groupings"]))
    terms = tuple(
        RandomTerm(
            _typed(term["grouping"], int),
            _typed(term["intercept"], bool),
            tuple(tuple(factors[name] for name in _items(p, str)) for p in term["products"]),
            _typed(term["correlated"], bool),
        )
        for term in record["terms"]
    )
    places, used = set(range(len(groupings))), {term.grouping for term in terms}
    nested = all(places.issuperset(grouping.within) for grouping in groupings)
    _require(terms and used == places and nested, "its random terms do not fit its groups")
    return RandomPart(groupings, terms)


def _grouping(fields: Any) -> Grouping:
    columns, types = _items(fields["columns"], str), _items(fields["types"], str)
    _require(set(types) <= {"label", "number", "boolean", "date"}, "a column's type is unknown")
    values = tuple(
        _items(values, str if kind == "label" else float)
        for values, kind in zip(fields["values"], types, strict=True)
    )
    folded, groups = tuple(map(_folding, fields["folded"])), list(zip(*values, strict=True))
    alike = 0 < len(columns) == len(types) == len(folded)
    _require(alike and len(set(groups)) == len(groups), "its groups are malformed")
    return Grouping(columns, types, folded, values, _items(fields["within"], int))


def _conventions(fields: Any) -> Conventions:
    conventions = Conventions(**fields | {"missing": _items(fields["missing"], str)})
    Reading(**vars(conventions))  # for its checks
    return conventions


def outcome_fields(record: Any) -> tuple[Any, ...]:
    with _reading("outcome"):
        kind, classes = record["kind"], _items(record["classes"], bool, int, float, str)
        _require(kind in ("binary", "counts", "multinomial", "ordinal"), "its kind is unknown")
        fitting = len(classes) >= 2 if kind in ("multinomial", "ordinal") else len(classes) == 2
        _require(fitting and len(set(classes)) == len(classes), "its classes do not fit its kind")
        pooled = _typed(record["pooled"], bool)
        _require(kind == "binary" or not pooled, "only a binary outcome can be pooled")
        expression = None if record["expression"] is None else _expression(record["expression"])
        folded = _folding(record.get("folded", Folding.CASE))
        events = _items(record.get("events", []), bool, int, float, str)
        _require(kind == "binary" or not events, "only a binary outcome has events")
        rates = _typed(record.get("rates", False), bool)
        return _typed(record["name"], str), kind, classes, pooled, expression, folded, events, rates


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _typed(value: Any, *types: type) -> Any:
    if type(value) is int and float in types and int not in types:
        value = float(value)  # some programs write 1.0 as 1
    if type(value) not in types or (type(value) is float and not math.isfinite(value)):
        raise ValueError(f"a {type(value).__name__} stands where a {types[0].__name__} should")
    return value


def _items(values: Any, *types: type) -> tuple[Any, ...]:
    return tuple(_typed(value, *types) for value in _typed(values, list))


def _array(values: Any, dimensions: int) -> Floats:
    array = np.array(_typed(values, list), float)
    _require(array.ndim == dimensions and np.isfinite(array).all(), "a basis is malformed")
    return array


def _levels(fields: Any) -> tuple[tuple[str, ...], tuple[float, ...]]:
    levels, shares = _items(fields["levels"], str), _items(fields["shares"], float)
    _require(len(set(levels)) == len(levels) == len(shares), "levels repeat or lack shares")
    whole = not shares or (min(shares) >= 0 and abs(sum(shares) - 1) < 1e-6)
    _require(whole, "shares do not add up to 1")
    return levels, shares


def _variable(fields: Any) -> Variable:
    kind, reference = fields["type"], fields["reference"]
    _require(kind in ("number", "boolean", "date", "label"), "a column's type is unknown")
    expected = type(None) if kind == "label" else float
    low, high, mean = (_typed(fields[key], expected) for key in ("low", "high", "mean"))
    levels, shares = _levels(fields)
    _require(reference in (levels or [None]), "a reference is not among the levels")
    folded = _folding(fields.get("folded", kind == "label" and is_yes_no(levels)))
    binary = _typed(fields["binary"], bool)
    takes_gaps = _typed(fields.get("takes_gaps", False), bool)
    return Variable(kind, low, high, mean, binary, levels, shares, reference, folded, takes_gaps)


def _folding(value: Any) -> Folding:
    return Folding(_typed(value, int, bool, Folding))


def _expression(tree: Any, depth: int = 0) -> Expression:
    _require(depth <= 2 * MAX_DEPTH, "an expression is nested too deep")
    head, first, *rest = _typed(tree, list)
    if head in ("column", "number") and not rest:
        return (head, _typed(first, str if head == "column" else float))
    if head == "is" and len(rest) > 1:
        return (head, _typed(first, str), _folding(rest[0]), *_items(rest[1:], str, float))
    known = _typed(head, str) in OPERATIONS and OPERATIONS[head].arity == 1 + len(rest)
    _require(known, f"the operation {head!r} is unknown")
    return (head, *(_expression(argument, depth + 1) for argument in (first, *rest)))


def _basis(fields: Any) -> Basis:
    breaks, origins = _array(fields["breaks"], 1), _array(fields["origins"], 1)
    coefficients = _array(fields["coefficients"], 3)
    fitting = coefficients.size and len(coefficients) == len(origins) == len(breaks) + 1
    _require(fitting and (np.diff(breaks) > 0).all(), "a basis is malformed")
    first, spans = _typed(fields["first"], int), _typed(fields["spans_intercept"], bool)
    return Basis(breaks, origins, coefficients, first, spans)


def _factor(fields: Any, variables: dict[str, Variable]) -> Factor:
    levels, shares = _levels(fields)
    listed = _items(fields.get("parts", []), dict)
    _require(not any(part.get("parts") for part in listed), "a factor's parts have parts")
    parts = tuple(_factor(part, variables) for part in listed)
    factor = Factor(
        _typed(fields["name"], str),
        _typed(fields["text"], str),
        ("cell", *(p.expression for p in parts)) if parts else _expression(fields["expression"]),
        None if fields["basis"] is None else _basis(fields["basis"]),
        levels,
        _items(fields["values"], float),
        shares,
        _typed(fields["reference"], int),
        _folding(fields["folded"]),
        _items(fields.get("knots", []), float),
        _typed(fields.get("pools", False), bool),
        _typed(fields.get("takes_gaps", False), bool),
        parts,
    )
    problem = f"the factor {factor.name!r} is inconsistent"
    _require(0 <= factor.reference < factor.size and not (levels and factor.basis), problem)
    _require(len(factor.values) == len(set(factor.values)) in (0, len(levels)), problem)
    _require(levels or not (factor.pools or factor.takes_gaps), problem)
    if parts:
        _require(factor.values and factor.unseen_place == 0 and not factor.folded, problem)
        _require(len(parts) <= MAX_ORDER and all(part.levels for part in parts), problem)
        return factor
    labelled = bool(levels) and not factor.values
    _require(factor.expression[0] == "column" if labelled else not factor.folded, problem)
    for node in nodes(factor.expression):
        # A factor of one level may have come to no column, and then its variable is not kept.
        if node[0] in ("column", "is") and (variable := variables.get(node[1])):
            if node[0] == "column":
                _require((variable.type == "label") == labelled, problem)
            elif variable.type != "label":
                choices_as_numbers(node, variable.type)
    return factor
