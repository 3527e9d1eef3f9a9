"""A row's cells, expressions and levels as Python source, for `formula.walk`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, product, zip_longest

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.basis import Basis
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import Expression, choices_as_labels, choices_as_numbers
from logitkit.formula.factors import Factor
from logitkit.formula.labels import Folding
from logitkit.formula.levels import Lookup
from logitkit.formula.operations import OPERATIONS
from logitkit.formula.walk import MISSING_AMONG_LABELS, Language

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_FUNCTIONS = ("log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "floor", "ceil")
#: Each of `OPERATIONS`. Only `where` may leave an argument uncomputed, as it may have no value.
TEMPLATES = {
    **{symbol: f"float({{0}} {symbol} {{1}})" for symbol in _COMPARISONS},
    **{name: f"math.{name}({{0}})" for name in _FUNCTIONS},
    "+": "({0} + {1})",
    "-": "({0} - {1})",
    "*": "finite({0} * {1})",
    "/": "finite({0} / {1})",
    "**": "finite(math.pow({0}, {1}))",
    "//": "math.floor(finite({0} / {1}))",
    "%": "remainder({0}, {1})",
    "and": "float(all([{0}, {1}]))",
    "or": "float(any([{0}, {1}]))",
    "not": "float(not {0})",
    "exp": "finite(math.exp({0}))",
    "expm1": "finite(math.expm1({0}))",
    "abs": "abs({0})",
    "sign": "sign({0})",
    "minimum": "min({0}, {1})",
    "maximum": "max({0}, {1})",
    "where": "({1} if {0} else {2})",
    "or_else": "or_else({0}, {1})",
    "missing": "float({0} is None)",
}
_READERS = {"number": "number", "boolean": "boolean", "date": "days", "label": "label"}
_IGNORING = {
    Folding.NONE: "nothing",
    Folding.CASE: "case",
    Folding.WORDS: "form",
    Folding.ALL: "all",
}


def as_lines(
    items: Iterable[str], comments: Iterable[str] = (), depth: int = 0, brackets: str = "[]"
) -> str:
    """An item on each line, in a statement that is indented `depth` times."""
    margin, lines = "    " * depth, [brackets[0]]
    for item, comment in zip_longest(items, comments):
        lines.append(f"    {item}," + (f"  # {repr(comment)[1:-1]}" if comment else ""))
    return f"\n{margin}".join([*lines, brackets[1]])


def _as_dict(entries: Iterable[tuple[str, str]], depth: int = 0) -> str:
    return as_lines((f"{key}: {value}" for key, value in entries), depth=depth, brackets="{}")


class PythonWriter(Language[str]):
    """Its code finds the row's cells in the dict `x`, and its factors' levels in `level`."""

    def __init__(self, encoding: Encoding, average: bool, tables: dict[str, str]) -> None:
        super().__init__(encoding, average)
        #: The module's constants: the name of each by its source.
        self.tables = tables

    def _table(self, kind: str, subject: str, source: str) -> str:
        if source not in self.tables:
            stem = "_".join([kind, *re.findall(r"[A-Z0-9]+", subject.upper())])[:50]
            taken = set(self.tables.values())
            names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            self.tables[source] = next(name for name in names if name not in taken)
        return self.tables[source]

    def readings(self) -> Iterator[str]:
        """The statements that make `x` and `level`."""
        cells = ((repr(name), self._cell(name)) for name in self.encoding.variables)
        yield f"x = {_as_dict(cells, depth=1)}"
        if categorical := [factor for factor in self.encoding.factors if factor.levels]:
            yield "level = {}"
            yield from (f"level[{f.name!r}] = {self._level(f)}" for f in categorical)

    def _cell(self, name: str) -> str:
        variable, arguments = self.encoding.variables[name], f"row[{name!r}]"
        if variable.type == "label" and (odd := MISSING_AMONG_LABELS.intersection(variable.levels)):
            arguments += f", {tuple(sorted(odd))!r}"
        cell = f"{_READERS[variable.type]}({arguments})"
        return cell if variable.takes_gaps else f"known({cell})"

    def _level(self, factor: Factor) -> str:
        places = {"unseen": self.unseen_place(factor), "missing": factor.missing_place}
        others = "".join(
            f", {case}={_key(factor, place)}" for case, place in places.items() if place is not None
        )
        names, expression = list(map(repr, factor.levels)), factor.expression
        if factor.parts:
            combinations = (_combination(factor, int(cell)) for cell in factor.values[1:])
            levels = f"Values({_as_dict(zip(combinations, names[1:], strict=True))}{others})"
            value = f"({_levels_in_row(factor.parts)})"
        else:
            value = self._or_none(expression)
            if factor.values:
                if expression[0] != "column" and any(number % 1 for number in factor.values):
                    others += ", rounded=True"
                numbers = map(self.number, factor.values)
                levels = f"Values({_as_dict(zip(numbers, names, strict=True))}{others})"
            else:
                levels = _labels(factor.lookup, others)
        return f"{self._table('LEVELS_OF', factor.name, levels)}.of({value})"

    def number(self, value: float) -> str:
        return repr(float(value) + 0.0)

    def total(self, parts: Iterable[str]) -> str:
        first, *rest = parts
        rest = [part for part in rest if part != "0.0"]
        signed = (f"- {part[1:]}" if part.startswith("-") else f"+ {part}" for part in rest)
        return f"({' '.join([first, *signed])})" if rest else first

    def times(self, a: str, b: str) -> str:
        return f"{a} * {b}"

    def curve(self, factor: Factor, basis: Basis, coefficients: Floats) -> str:
        pieces = np.column_stack([basis.origins, coefficients[:, ::-1]]).tolist()
        source = f"{basis.breaks.tolist()!r}, {as_lines(map(repr, pieces))}"
        name = self._table("CURVE_OF", factor.name, source)
        return f"curve({self.value(factor.expression)}, *{name})"

    def value(self, expression: Expression) -> str:
        head, first = expression[:2]
        if head == "number":
            return self.number(first)
        if head not in OPERATIONS:
            leaf = self._or_none(expression)
            return f"known({leaf})" if self.encoding.variables[first].takes_gaps else leaf
        written = self._or_none if head in ("or_else", "missing") else self.value
        return TEMPLATES[head].format(written(first), *map(self.value, expression[2:]))

    def _or_none(self, expression: Expression) -> str:
        """The value, or None where it has none."""
        head, first = expression[:2]
        if head == "column":
            return f"x[{first!r}]"
        if head != "is":
            return f"if_defined(lambda: {self.value(expression)})"
        if (kind := self.encoding.variables[first].type) == "label":
            choices = _labels(choices_as_labels(expression))
        else:
            numbers = choices_as_numbers(expression, kind)
            choices = f"Values({ {number: str(number) for number in numbers}!r})"
        return f"{self._table('CHOICES_OF', first, choices)}.has(x[{first!r}])"

    def by_levels(self, factors: Sequence[Factor], table: Floats) -> str:
        places = product(*(range(self.n_places(factor)) for factor in factors))
        return f"{self._effects(factors, table, places)}[{_levels_in_row(factors)}]"

    def _effects(
        self, factors: Sequence[Factor], table: Floats, places: Iterable[Sequence[int]]
    ) -> str:
        def entry(place: Sequence[int]) -> tuple[str, str]:
            key = ", ".join(map(_key, factors, place))
            return key if len(factors) == 1 else f"({key})", self.number(table[tuple(place)])

        subject = " ".join(factor.name for factor in factors)
        return self._table("EFFECTS_OF", subject, _as_dict(map(entry, places)))


class SparsePythonWriter(PythonWriter):
    """Lists only the levels that have a weight."""

    def by_levels(self, factors: Sequence[Factor], table: Floats) -> str:
        name = self._effects(factors, table, np.argwhere(table).tolist())
        return f"{name}.get(({_levels_in_row(factors)}), 0.0)"


def _key(factor: Factor, place: int) -> str:
    return "AVERAGE" if place == factor.size else repr(factor.levels[place])


def _levels_in_row(factors: Sequence[Factor]) -> str:
    return ", ".join(f"level[{factor.name!r}]" for factor in factors)


def _combination(factor: Factor, cell: int) -> str:
    return f"({', '.join(map(_key, factor.parts, factor.places_in(cell)))})"


def _labels(lookup: Lookup, others: str = "") -> str:
    ignoring = _IGNORING[lookup.folded]
    return f"Labels({as_lines(map(repr, lookup.levels))}, ignoring={ignoring!r}{others})"
