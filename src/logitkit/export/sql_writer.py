"""A row's cells, expressions and levels in SQL, for `formula.walk`."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count, repeat

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.export.sql_dialects import Dialect
from logitkit.export.sql_labels import Match, label_matches, trimmed
from logitkit.export.sql_text import bounded, filled, first_of, joined
from logitkit.formula.basis import Basis
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import (
    Expression,
    choices_as_labels,
    choices_as_numbers,
    columns_of,
    nodes,
)
from logitkit.formula.factors import Factor
from logitkit.formula.operations import HUGE, OPERATIONS
from logitkit.formula.walk import MISSING_AMONG_LABELS, Language
from logitkit.tables.marks import marked_values
from logitkit.tables.values import MARKS, MISSING

#: `Dialect.pick`, or a stand-in that reads the values from a table.
Pick = Callable[[str, Sequence[str | float], Sequence[float]], str]

_FALSE, _TRUE = ("0", "0.0", "false", "f", "no", "n"), ("1", "1.0", "true", "t", "yes", "y")
#: How far a database's log or exp may be from NumPy's, as a share of the value.
_LAST_DIGITS = 1e-13


class SqlWriter(Language[str]):
    """Every text that a method returns can stand as an operand without brackets."""

    def __init__(self, encoding: Encoding, dialect: Dialect, pick: Pick, average: bool) -> None:
        super().__init__(encoding, average)
        self.dialect, self.pick = dialect, pick
        self._read_as_printed = _columns_read_as_printed(encoding)
        self._matches: dict[Factor, list[Match]] = {}

    def number(self, value: float) -> str:
        return self.dialect.number(value)

    def total(self, parts: Iterable[str]) -> str:
        return joined("+", parts)

    def times(self, a: str, b: str) -> str:
        if " * " in a:  # else it is a coefficient, which is safe as it stands
            a = filled(self.dialect.OPERAND, a)
        return filled(":a * :b", a, filled(self.dialect.OPERAND, b))

    def curve(self, factor: Factor, basis: Basis, coefficients: Floats) -> str:
        x = self.value(factor.expression)
        pieces = map(self._polynomial, repeat(x), basis.origins, coefficients)
        *texts, last = bounded(pieces)
        pairs = zip(map(self.number, basis.breaks), texts, strict=True)
        cases = " ".join(bounded(f"WHEN {x} < {end} THEN {text}" for end, text in pairs))
        return f"CASE {cases} ELSE {last} END" if cases else last

    def _polynomial(self, x: str, origin: float, coefficients: Floats) -> str:
        """By Horner's rule. A constant still mentions x, to lack a value where x does."""
        degree = max(1, int(np.flatnonzero(coefficients).max(initial=0)))
        result, *lower = map(self.number, np.append(coefficients, 0.0)[degree::-1])
        distance = self.total([x, self.number(-origin)])
        for coefficient in lower:
            result = self.total([self.times(result, distance), coefficient])
        return result

    def value(self, expression: Expression) -> str:
        head, first = expression[:2]
        if head == "number":
            return self.dialect.double(self.number(first))
        if head in OPERATIONS:
            return self.dialect.operation(head, *map(self.value, expression[1:]))
        if head == "is":
            value = f"CASE WHEN {self._is_among(expression)} THEN 1e0 ELSE 0e0 END"
        else:
            value = self._column(first)
        if self.encoding.variables[first].takes_gaps:  # else `has_values` refuses the whole row
            return f"CASE WHEN {self._is_present(first)} THEN {value} END"
        return value

    def _is_among(self, expression: Expression) -> str:
        column = expression[1]
        kind = self.encoding.variables[column].type
        if kind == "label":
            matches = label_matches(self.dialect, column, choices_as_labels(expression))
            return joined("OR", (f"{s} IN ({self.dialect.listed(keys)})" for s, keys in matches))
        choices = choices_as_numbers(expression, kind)
        return f"{self._column(column)} IN ({self.dialect.listed(choices)})"

    def _column(self, column: str) -> str:
        dialect, name = self.dialect, self.dialect.quoted(column)
        kind = self.encoding.variables[column].type
        if kind == "date":
            return f"({filled(dialect.DAYS, name)})"
        if kind == "boolean":
            text = filled(dialect.EXACT, f"LOWER({trimmed(dialect, column)})")
            false, true = _FALSE + dialect.more_booleans[0], _TRUE + dialect.more_booleans[1]
            return dialect.pick(text, false + true, [0.0] * len(false) + [1.0] * len(true))
        if column in self._read_as_printed:
            return filled(dialect.PRINTED_NUMBER, name)
        return dialect.double(name)

    def by_levels(self, factors: Sequence[Factor], table: Floats) -> str:
        return self._entry(factors, table, np.ones(table.shape, bool))

    def by_levels_or_zero(self, factors: Sequence[Factor], table: Floats) -> str:
        """Shorter where most entries are 0, which it also gives to a row that has no level."""
        return first_of([self._entry(factors, table, table != 0), "0e0"])

    def _entry(self, factors: Sequence[Factor], table: Floats, wanted: Array) -> str:
        if len(factors) == 1:
            return self._by_level(factors[0], table.tolist(), wanted)
        # Each factor's level is found once, and together they give a place in the flat table.
        steps, stride = [], table.size
        for factor, size in zip(factors, table.shape, strict=True):
            stride //= size
            steps.append(self._by_level(factor, range(0, size * stride, stride), np.ones(size)))
        reachable = np.zeros(table.shape, bool)
        reachable[tuple(slice(self.n_places(factor)) for factor in factors)] = True
        places = np.flatnonzero(wanted & reachable)
        if not len(places):
            return "NULL"
        return self.pick(self.total(steps), places.tolist(), table.ravel()[places].tolist())

    def _by_level(self, factor: Factor, values: Sequence[float], wanted: Array) -> str:
        """`values` has one for each level, and a last one for the mean effect."""
        unseen, is_column = self.unseen_place(factor), factor.expression[0] == "column"
        default = (
            self.dialect.literal(values[unseen]) if unseen is not None and wanted[unseen] else ""
        )
        if not is_column and any(number % 1 for number in factor.values):
            ways = [self._by_computed_level(factor, values)]
        else:
            ways = []
            for subject, places in self._matches_of(factor):
                if kept := {k: values[p] for k, p in places.items() if wanted[p] or default}:
                    ways.append(self.pick(subject, list(kept), list(kept.values())))
        if default:
            ways.append(default)
        found = first_of(ways or ["NULL"])
        if factor.missing_place is not None:
            otherwise = f" ELSE {self.dialect.literal(values[factor.missing_place])}"
        elif default and not is_column:  # `has_values` tests the columns themselves
            otherwise = ""
        else:
            return found
        if is_column:
            has_value = self._is_present(factor.variables[0])
        else:
            has_value = f"{self._number_of(factor)} IS NOT NULL"
        return f"CASE WHEN {has_value} THEN {found}{otherwise} END"

    def _number_of(self, factor: Factor) -> str:
        """What is looked up among `factor.values`."""
        if not factor.parts:
            return self.value(factor.expression)
        return self.total(
            self._by_level(part, [*np.arange(part.size + 1.0) * stride], np.ones(part.size + 1))
            for part, stride in zip(factor.parts, factor.strides, strict=True)
        )

    def _by_computed_level(self, factor: Factor, values: Sequence[float]) -> str:
        x = self.value(factor.expression)
        cases = bounded(
            f"WHEN ABS({x} - {self.number(level)}) <= {self.number(abs(level) * _LAST_DIGITS)}"
            f" THEN {self.dialect.literal(value)}"
            for level, value in zip(factor.values, values, strict=False)
        )
        return f"CASE {' '.join(cases)} END"

    def _matches_of(self, factor: Factor) -> list[Match]:
        if factor.values:
            places: dict[str | float, int] = dict(zip(map(float, factor.values), count()))
            return [Match(self._number_of(factor), places)]
        if factor not in self._matches:
            self._matches[factor] = label_matches(self.dialect, factor.expression[1], factor.lookup)
        return self._matches[factor]

    def has_values(self) -> list[str]:
        """Tests that each column has a value, where the linear predictor could hide its lack."""
        factors = self.encoding.factors
        # Any label gives these a value.
        open_to_any = {n[1] for factor in factors for n in nodes(factor.expression) if n[0] == "is"}
        open_to_any.update(name for factor in factors if factor.pools for name in factor.variables)
        tests = []
        for column, variable in self.encoding.variables.items():
            if variable.type != "label":
                tests.append(self._is_usable_number(column))
            elif not variable.takes_gaps:
                tests += self._has_label(column, takes_any=self.average or column in open_to_any)
        for factor in factors:
            may_overflow = any(node[0] in ("*", "/", "//") for node in nodes(factor.expression))
            if may_overflow and not (factor.parts or factor.takes_gaps):
                tests.append(self._is_finite(self.value(factor.expression)))
        return tests

    def _is_finite(self, value: str) -> str:
        return f"ABS({value}) <= {self.number(HUGE)}"  # false for NaN, too

    def _is_present(self, column: str) -> str:
        if self.encoding.variables[column].type == "label":
            return joined("AND", self._has_label(column, takes_any=True))
        return joined("AND", [*self._is_number(column), *self._is_unmarked(column)])

    def _is_usable_number(self, column: str) -> str:
        if not self.encoding.variables[column].takes_gaps:
            return self._is_present(column)
        # A gap will do, and NaN is one, but an infinite or unreadable cell is not.
        text = filled(self.dialect.EXACT, trimmed(self.dialect, column))
        marks = sorted(MISSING.union(MARKS, self.encoding.conventions.missing))
        is_gap = f"COALESCE({text} IN ({self.dialect.listed(marks)}), TRUE)"
        return f"CASE WHEN {joined('AND', self._is_number(column))} THEN TRUE ELSE {is_gap} END"

    def _is_number(self, column: str) -> list[str]:
        kind, value = self.encoding.variables[column].type, self._column(column)
        tests = [self._is_finite(value)]
        if self.dialect.name == "sqlite" and kind == "number":
            tests.append(f"{value} = {self.dialect.quoted(column)}")  # it casts any word to 0
        return tests

    def _is_unmarked(self, column: str) -> list[str]:
        kind = self.encoding.variables[column].type
        marked = marked_values(self.encoding.conventions.missing, kind)
        if kind != "boolean" and (finite := list(filter(np.isfinite, marked.values()))):
            return [f"{self._column(column)} NOT IN ({self.dialect.listed(finite)})"]
        return []

    def _has_label(self, column: str, takes_any: bool) -> list[str]:
        dialect, own_marks = self.dialect, self.encoding.conventions.missing
        usual_marks = MISSING_AMONG_LABELS.difference(self.encoding.variables[column].levels)
        marks = sorted(usual_marks.union(own_marks))
        if not takes_any:  # then a mark has no level, unless it is another spelling of one
            own = [f.lookup for f in self.encoding.factors if f.expression == ("column", column)]
            marks = [mark for mark in marks if any(lookup.find(mark) >= 0 for lookup in own)]
        text, tests = trimmed(dialect, column), []
        if marks:
            tests.append(f"{filled(dialect.EXACT, text)} NOT IN ({dialect.listed(marks)})")
        if takes_any and (finite := list(filter(np.isfinite, marked_values(own_marks).values()))):
            number = filled(dialect.SPELT_NUMBER, text)
            tests.append(f"COALESCE({number} NOT IN ({dialect.listed(finite)}), TRUE)")
        return tests


def _columns_read_as_printed(encoding: Encoding) -> set[str]:
    """Those where a float32's last digit could decide a level, a step or a mark, and those of 0
    and 1, which may be booleans. Reading through text is too slow to do for all."""
    if any(value % 1 for value in marked_values(encoding.conventions.missing).values()):
        return set(encoding.variables)
    columns = {
        name for name, variable in encoding.variables.items() if set(variable.bounds) <= {0, 1}
    }
    for factor in encoding.factors:
        if factor.levels:
            columns.update(factor.variables)
        for node in nodes(factor.expression):
            is_step = node[0] in OPERATIONS and OPERATIONS[node[0]].partials is None
            if is_step or node[0] in ("is", "%"):
                columns.update(columns_of(node))
    return columns
