"""An encoding and an outcome from the schema's records, with the checks that types cannot make."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from logitkit.errors import ModelFileError
from logitkit.export import schema
from logitkit.export.consistency import require
from logitkit.export.records import to_library
from logitkit.formula.basis import Basis
from logitkit.formula.encoding import MAX_COLUMNS, Encoding
from logitkit.formula.expression import MAX_DEPTH, Expression, choices_as_numbers, nodes
from logitkit.formula.factors import Factor, Variable
from logitkit.formula.groupings import Grouping
from logitkit.formula.labels import Folding
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.operations import OPERATIONS
from logitkit.formula.outcome import Outcome
from logitkit.formula.parse import MAX_ORDER, MAX_TERMS
from logitkit.formula.random_terms import RandomPart, RandomTerm
from logitkit.tables.reading import Reading

#: How the leaves of an expression start.
_LEAVES = {
    "column": tuple[str, str],
    "number": tuple[str, schema.Finite],
    "is": tuple[str, str, schema.Folding],
}


def stored_encoding(encoding: Encoding | MatrixEncoding) -> Any:
    """Terms name their factors, each of which is stored once."""
    if isinstance(encoding, MatrixEncoding):
        return encoding
    random, products = None, list(encoding.products)
    if encoding.random:
        products += [product for term in encoding.random.terms for product in term.products]
        terms = [
            schema.RandomTerm(term.grouping, term.intercept, _names(term.products), term.correlated)
            for term in encoding.random.terms
        ]
        groupings: Any = encoding.random.groupings
        random = schema.RandomPart(groupings, terms)
    parts: dict[str, Any] = {
        "intercept": encoding.intercept,
        "variables": encoding.variables,
        "factors": list({f.name: f for product in products for f in product}.values()),
        "terms": _names(encoding.products),
        "offset": encoding.offset,
        "conventions": encoding.conventions,
        "random": random,
    }
    return schema.FormulaEncoding(**parts)


def _names(products: Sequence[Sequence[Factor]]) -> list[list[str]]:
    return [[factor.name for factor in product] for product in products]


def to_encoding(stored: schema.FormulaEncoding | schema.ArrayEncoding) -> Encoding | MatrixEncoding:
    if isinstance(stored, schema.FormulaEncoding):
        return to_formula_encoding(stored)
    labels, count = stored.labels, stored.n_columns
    named = labels is None or (_distinct(labels) and len(labels) == count)
    require(named and count <= 50 * MAX_COLUMNS, "the columns' labels do not fit their number")
    encoding: MatrixEncoding = to_library(stored)
    return encoding


def to_formula_encoding(stored: schema.FormulaEncoding) -> Encoding:
    variables = {name: _variable(variable) for name, variable in stored.variables.items()}
    factors = {factor.name: _factor(factor, variables) for factor in stored.factors}
    offset = None if stored.offset is None else _factor(stored.offset, variables)
    require(not (offset and (offset.levels or offset.basis)), "the offset is not a number")
    conventions = to_library(stored.conventions)
    Reading(**vars(conventions))  # for its checks
    random = None if stored.random is None else _random(stored.random, factors)
    groups = {name for g in (random.groupings if random else ()) for name in g.columns}
    labels = (v for name, v in variables.items() if v.type == "label" and name not in groups)
    require(all(variable.levels for variable in labels), "a column of labels has no levels")
    products = _products(stored.terms, factors)
    try:
        return Encoding.build(products, stored.intercept, variables, offset, conventions, random)
    except KeyError as error:
        raise ModelFileError(f"the encoding lacks the variable {error}") from None


def _products(
    terms: list[list[str]], factors: Mapping[str, Factor]
) -> tuple[tuple[Factor, ...], ...]:
    require(len(terms) <= MAX_TERMS, "it has too many terms")
    for term in terms:
        known = factors.keys() >= set(term)
        require(known and _distinct(term) and 0 < len(term) <= MAX_ORDER, "a term is malformed")
    return tuple(tuple(factors[name] for name in term) for term in terms)


def _distinct(values: Sequence[Any]) -> bool:
    return len(set(values)) == len(values)


def _check_levels(levels: tuple[str, ...], shares: tuple[float, ...]) -> None:
    require(_distinct(levels) and len(levels) == len(shares), "levels repeat or lack shares")
    require(not shares or abs(sum(shares) - 1) < 1e-6, "shares do not add up to 1")


def _variable(stored: schema.Variable) -> Variable:
    _check_levels(stored.levels, stored.shares)
    lacking = {value is None for value in (stored.low, stored.high, stored.mean)}
    require(lacking == {stored.type == "label"}, "a column's range does not fit its type")
    require(stored.reference in (stored.levels or [None]), "a reference is not among the levels")
    variable: Variable = to_library(stored, folded=Folding(stored.folded))
    return variable


def _expression(tree: Any, depth: int = 0) -> Expression:
    require(depth <= 2 * MAX_DEPTH, "an expression is nested too deep")
    require(type(tree) is list and len(tree) > 1, "an expression is malformed")
    head = msgspec.convert(tree[0], str)
    if head in ("column", "number"):
        leaf: Expression = msgspec.convert(tree, _LEAVES[head])
        return leaf
    if head == "is":
        _, column, folded = msgspec.convert(tree[:3], _LEAVES[head])
        choices = msgspec.convert(tree[3:], list[str | schema.Finite])
        require(choices, "a comparison has nothing to compare with")
        return (head, column, Folding(folded), *choices)
    known = head in OPERATIONS and OPERATIONS[head].arity == len(tree) - 1
    require(known, f"the operation {head!r} is unknown")
    return (head, *(_expression(argument, depth + 1) for argument in tree[1:]))


def _basis(stored: schema.Basis) -> Basis:
    arrays = breaks, origins, coefficients = stored.breaks, stored.origins, stored.coefficients
    require(
        [array.ndim for array in arrays] == [1, 1, 3]
        and all(np.isfinite(array).all() for array in arrays)
        and coefficients.size
        and len(coefficients) == len(origins) == len(breaks) + 1
        and (np.diff(breaks) > 0).all(),
        "a basis is malformed",
    )
    basis: Basis = to_library(stored)
    return basis


def _factor(stored: schema.Factor, variables: Mapping[str, Variable]) -> Factor:
    problem = f"the factor {stored.name!r} is inconsistent"
    require(not any(part.parts for part in stored.parts), problem)
    parts = tuple(_factor(part, variables) for part in stored.parts)
    cell = ("cell", *(part.expression for part in parts))
    factor: Factor = to_library(
        stored,
        expression=cell if parts else _expression(stored.expression),
        basis=None if stored.basis is None else _basis(stored.basis),
        folded=Folding(stored.folded),
        parts=parts,
    )
    levels, values = factor.levels, factor.values
    _check_levels(levels, factor.shares)
    require(factor.reference < factor.size and not (levels and factor.basis), problem)
    require(_distinct(values) and len(values) in (0, len(levels)), problem)
    require(levels or not (factor.pools or factor.takes_gaps), problem)
    if parts:
        require(values and factor.unseen_place == 0 and not factor.folded, problem)
        require(len(parts) <= MAX_ORDER and all(part.levels for part in parts), problem)
        return factor
    labelled = bool(levels) and not values
    require(factor.expression[0] == "column" if labelled else not factor.folded, problem)
    for node in nodes(factor.expression):
        # A factor of one level may have come to no column, and then its variable is not kept.
        if node[0] in ("column", "is") and (variable := variables.get(node[1])):
            if node[0] == "column":
                require((variable.type == "label") == labelled, problem)
            elif variable.type != "label":
                choices_as_numbers(node, variable.type)
    return factor


def _random(stored: schema.RandomPart, factors: Mapping[str, Factor]) -> RandomPart:
    terms = tuple(
        RandomTerm(t.grouping, t.intercept, _products(t.products, factors), t.correlated)
        for t in stored.terms
    )
    places, used = set(range(len(stored.groupings))), {term.grouping for term in terms}
    nested = all(places.issuperset(grouping.within) for grouping in stored.groupings)
    require(terms and used == places and nested, "its random terms do not fit its groups")
    return RandomPart(tuple(map(_grouping, stored.groupings)), terms)


def _grouping(stored: schema.Grouping) -> Grouping:
    by_column = (stored.types, stored.folded, stored.values)
    require(
        stored.columns
        and all(len(entries) == len(stored.columns) for entries in by_column)
        and all(len(values) == len(stored.values[0]) for values in stored.values)
        and all(
            set(map(type, values)) <= {str if kind == "label" else float}
            for values, kind in zip(stored.values, stored.types, strict=True)
        )
        and _distinct(list(zip(*stored.values, strict=True))),
        "its groups are malformed",
    )
    grouping: Grouping = to_library(stored, folded=tuple(map(Folding, stored.folded)))
    return grouping


def to_outcome(stored: schema.Outcome) -> Outcome:
    expression = None if stored.expression is None else _expression(stored.expression)
    outcome: Outcome = to_library(stored, expression=expression, folded=Folding(stored.folded))
    count = len(outcome.classes)
    fits = _distinct(outcome.classes) and (count >= 2 if outcome.by_class else count == 2)
    require(fits, "the outcome's classes do not fit its kind")
    has_event = outcome.pooled or outcome.events
    require(outcome.kind == "binary" or not has_event, "only a binary outcome names its events")
    return outcome
