"""One factor's text, such as `log(x + 1)`, to a tree. Python's parser reads it; nothing runs it."""

import ast
import inspect
import math
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from logitkit.errors import FormulaError, LogitkitError, did_you_mean
from logitkit.formula.expression import MAX_DEPTH, Expression, columns_of
from logitkit.formula.labels import Folding
from logitkit.formula.levels import as_number
from logitkit.formula.operations import HUGE, OPERATIONS
from logitkit.tables.columns import ColumnType
from logitkit.tables.values import clean

MAX_FACTOR_LENGTH = 10_000
STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_WORD = re.compile(rf"{STRING}|`([^`]*)`|(?<![\w.])([\w.]++)(?!\s*(?:\(|=(?!=)))")
_LOGICAL_SIGN = re.compile("[&|~]")
_AND_OR = re.compile(rf"{STRING}|[&|]")
_INFINITY = re.compile(r"-?((np|numpy|math)\.)?[iI]nf")
_PLAIN_NUMBER = re.compile(r"[\d._]+([eE]\d*)?")
_SYMBOLS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.FloorDiv: "//",
    ast.Mod: "%", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==",
    ast.NotEq: "!=", ast.In: "==", ast.NotIn: "!=", ast.And: "and", ast.Or: "or",
}  # fmt: skip
_ALIASES = {"power": "**", "absolute": "abs", "ln": "log", "pmin": "minimum", "pmax": "maximum"}
_FUNCTIONS = [name for name in OPERATIONS if name.isalnum() and not OPERATIONS[name].logical]
_HINTS = {
    "factor": "Write C(x).",
    "as.factor": "Write C(x).",
    "relevel": "Write C(x, Treatment('level')).",
    "offset": "Give the offset as an option, such as offset='log(x)'.",
    "cbind": "Put the successes on the left and name the column of trials with trials=.",
    "ifelse": "Write where(test, a, b).",
}


# Signatures of the transforms, as formulaic has them or, for cut, ns and rcs, as R does.
def _C(data: Any, contrasts: Any = None, *, levels: Any = None, min_count: Any = None) -> None: ...
def _cut(x: Any, breaks: Any, labels: Any = None, right: Any = True) -> None: ...
def _Treatment(reference: Any = None, *, base: Any = None) -> None: ...
def _poly(x: Any, degree: Any = 1, raw: Any = False) -> None: ...
def _center(data: Any) -> None: ...
def _scale(data: Any, center: Any = True, scale: Any = True, ddof: Any = 1) -> None: ...
def _standardize(x: Any, center: Any = True, rescale: Any = True, ddof: Any = 0) -> None: ...
def _rcs(x: Any, k: Any = None, *, knots: Any = None) -> None: ...
def _ns(
    x: Any, df: Any = None, knots: Any = None, intercept: Any = False, Boundary_knots: Any = None,
) -> None: ...  # fmt: skip
def _bs(
    x: Any, df: Any = None, knots: Any = None, degree: Any = 3, include_intercept: Any = False,
    lower_bound: Any = None, upper_bound: Any = None, extrapolation: Any = "extend",
) -> None: ...  # fmt: skip
def _cr(
    x: Any, df: Any = None, knots: Any = None, lower_bound: Any = None, upper_bound: Any = None,
    constraints: Any = None, *, extrapolation: Any = "extend",
) -> None: ...  # fmt: skip


_TRANSFORMS: dict[str, Callable[..., None]] = {
    "C": _C, "cut": _cut, "bs": _bs, "cr": _cr, "cs": _cr, "ns": _ns, "rcs": _rcs, "poly": _poly,
}  # fmt: skip
_SCALINGS: dict[str, Callable[..., None]] = {
    "center": _center,
    "scale": _scale,
    "standardize": _standardize,
}


@dataclass(frozen=True, eq=False)
class Written:
    """A factor as the formula has it, before any row is seen."""

    #: As in the names of coefficients.
    name: str
    #: As it can be written in a formula.
    text: str
    expression: Expression
    #: The name of the transform, such as "C" or "bs", where one encloses the expression.
    transform: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    #: A date that it compares or counts from, as it was typed.
    date: str | None = None

    def check_date(self, type_of: Callable[[str], ColumnType]) -> None:
        """A date is days since 1970, unlike a spreadsheet's serial numbers or 20240131."""
        names = columns_of(self.expression) if self.date else []
        if names and "date" not in map(type_of, names):
            raise FormulaError(
                f"{self.name} has the date {self.date!r}, but no column of dates: {names[0]!r} "
                f"holds {type_of(names[0])}s. Save it as dates, or use one of its own values."
            )


def written_column(name: str) -> Written:
    if re.fullmatch(r"[^\W\d][\w.]*", name):
        return Written(name, name, ("column", name))
    return Written(name, f"Q({name!r})" if "`" in name else f"`{name}`", ("column", name))


def read_factor(text: str, columns: Collection[str]) -> Written:
    """Read a call or the inside of braces."""
    if len(text) > MAX_FACTOR_LENGTH:
        raise FormulaError(f"{text[:40]}... is longer than {MAX_FACTOR_LENGTH:,} characters.")
    try:
        return _FactorReader(text, columns).factor()
    except LogitkitError:
        raise
    except (SyntaxError, ValueError, TypeError, OverflowError, RecursionError, MemoryError):
        raise FormulaError(f"Cannot read {text!r}. Put unusual names in `backticks`.") from None


class _NegatedComparisons(ast.NodeTransformer):
    """Reads `~x > 1` as `not x > 1`. Elsewhere `~` binds tightly, as in `~flag * x`."""

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        left = node.left
        unbracketed = left.col_offset == node.col_offset
        if unbracketed and isinstance(left, ast.UnaryOp) and isinstance(left.op, ast.Invert):
            node.left = left.operand
            return ast.UnaryOp(ast.Not(), self.generic_visit(node))  # type: ignore[arg-type]
        self.generic_visit(node)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        operator = ast.Not() if isinstance(node.op, ast.Invert) else node.op
        return ast.UnaryOp(operator, self.visit(node.operand))


def _as_meant(code: str) -> ast.expr:
    """Python binds & and | tighter than comparisons, which nobody who writes a > 1 & b means."""
    words = {"&": " and ", "|": " or "}
    code = _AND_OR.sub(lambda match: words.get(match[0], match[0]), code)
    tree: ast.expr = _NegatedComparisons().visit(ast.parse(code, mode="eval").body)
    return tree


def _as_shown(code: str, meant: ast.expr) -> ast.expr:
    """The tree that names a factor: with the user's own signs, if it can be read back so."""
    if not _LOGICAL_SIGN.search(code):
        return meant
    with suppress(SyntaxError):
        written = ast.parse(code, mode="eval").body
        if ast.dump(_as_meant(ast.unparse(written))) == ast.dump(meant):
            return written
    return meant


class _FactorReader:
    def __init__(self, text: str, columns: Collection[str]) -> None:
        self.text = text
        # Names that Python would not take as they are stand behind plain ones.
        self.prefix = "_column" + "_" * (1 + max(map(len, re.findall("_+", text)), default=0))
        self.hidden: list[tuple[str, str]] = []
        self.date: str | None = None

        def hide(match: re.Match[str]) -> str:
            quoted, bare = match.groups()
            if quoted is not None:
                self.hidden.append((quoted, quoted if quoted.isidentifier() else match[0]))
            elif bare in columns and not _PLAIN_NUMBER.fullmatch(bare):
                self.hidden.append((bare, bare))
            else:
                return match[0]
            return f" {self.prefix}{len(self.hidden) - 1} "

        code = " ".join(_WORD.sub(hide, text).strip().splitlines())
        code = re.sub(r"\bBoundary\.knots(?=\s*=)", "Boundary_knots", code)  # R's spelling
        self.root = _as_meant(code)
        self.shown = _as_shown(code, self.root)

    def show(self, node: ast.AST) -> str:
        restore = re.compile(rf"{self.prefix}(\d+)")
        return restore.sub(lambda match: self.hidden[int(match[1])][1], ast.unparse(node))

    def refuse(self, problem: str) -> FormulaError:
        return FormulaError(f"Cannot use {self.text!r}: {problem}")

    def factor(self) -> Written:
        root, name = self.root, self.show(self.shown)
        text = name if isinstance(root, ast.Call) else f"{{{name}}}"
        if not (isinstance(root, ast.Call) and (head := self.show(root.func)) in _TRANSFORMS):
            expression = self.tree(root, 0)
            return Written(name, text, expression, date=self.date)
        (_, argument), *rest = self.bind(root, _TRANSFORMS[head]).items()
        readers: dict[str, Callable[[Any], Any]] = {
            "contrasts": self.reference,
            "breaks": self.breaks,
        }
        options = {key: readers.get(key, self.literal)(value) for key, value in rest}
        for key, parameter in inspect.signature(_TRANSFORMS[head]).parameters.items():
            if isinstance(parameter.default, bool) and options[key] not in (True, False):
                raise self.refuse(f"{key} is True or False, not {options[key]!r}.")
        expression = self.tree(argument, 0)
        return Written(name, text, expression, "cr" if head == "cs" else head, options, self.date)

    def bind(self, call: ast.Call, signature: Callable[..., None]) -> dict[str, Any]:
        try:
            named = {keyword.arg or "**": keyword.value for keyword in call.keywords}
            bound = inspect.signature(signature).bind(*call.args, **named)
        except TypeError as error:
            raise self.refuse(f"{self.show(call.func)}(): {error}.") from None
        bound.apply_defaults()
        return bound.arguments

    def listed(self, node: Any) -> list[ast.expr] | None:
        """The items of a list, as Python or R writes one."""
        if isinstance(node, ast.Call) and self.show(node.func) == "c" and not node.keywords:
            return node.args
        return node.elts if isinstance(node, ast.List | ast.Tuple | ast.Set) else None

    def breaks(self, node: ast.expr) -> Any:
        """The outer ranges are open anyway, so infinite breaks add nothing."""
        if (items := self.listed(node)) is None:
            return self.literal(node)
        return [self.constant(item) for item in items if not _INFINITY.fullmatch(self.show(item))]

    def literal(self, node: Any) -> Any:
        if (items := self.listed(node)) is not None:
            return [self.constant(item) for item in items]
        if isinstance(node, ast.Constant) and node.value is None:
            return None
        return self.constant(node) if isinstance(node, ast.AST) else node

    def constant(self, node: ast.AST) -> Any:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return 0 - self.constant(node.operand)
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str):
                node.value.encode()  # a lone surrogate could not be saved
                return clean(node.value)
            if isinstance(node.value, int | float) and abs(node.value) <= HUGE:
                return node.value
        raise self.refuse(f"a plain number or quoted text is needed for {self.show(node)}.")

    def reference(self, node: ast.expr | None) -> Any:
        coding = node.func if isinstance(node, ast.Call) else node
        if coding is not None and self.show(coding) not in ("Treatment", "contr.treatment"):
            raise self.refuse("categories are compared with one level: C(x, Treatment('level')).")
        if not isinstance(node, ast.Call):
            return None
        reference, base = map(self.literal, self.bind(node, _Treatment).values())
        return base if reference is None else reference

    def tree(self, node: ast.AST, depth: int) -> Expression:
        if depth >= MAX_DEPTH:
            raise self.refuse(f"it is nested more than {MAX_DEPTH} deep.")
        depth += 1
        match node:
            case ast.Name(name) if name.startswith(self.prefix):
                return ("column", self.hidden[int(name.removeprefix(self.prefix))][0])
            case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", name := self.show(node)):
                constant = {"np.pi": math.pi, "pi": math.pi, "np.e": math.e}.get(name)
                return ("column", name) if constant is None else ("number", constant)
            case ast.Constant():
                value = self.constant(node)
                number = as_number(value, "date") if isinstance(value, str) else float(value)
                if number is None:
                    raise self.refuse(f"text such as {value!r} needs a column and == or !=.")
                if isinstance(value, str):
                    self.date = value
                return ("number", number)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.tree(operand, depth)
            case ast.UnaryOp(ast.USub(), operand):
                inner = self.tree(operand, depth)
                if inner[0] == "number":
                    return ("number", -inner[1])
                return ("-", ("number", 0.0), inner)
            case ast.UnaryOp(_, operand):
                return ("not", self.tree(operand, depth))
            case ast.BinOp(_, ast.BitXor(), _):
                raise self.refuse("write a power with **, as in I(x ** 2).")
            case ast.BinOp(left, op, right) if type(op) in _SYMBOLS:
                return (_SYMBOLS[type(op)], self.tree(left, depth), self.tree(right, depth))
            case ast.BoolOp(op, values):
                trees = [self.tree(value, depth + len(values)) for value in values]
                return reduce(lambda a, b: (_SYMBOLS[type(op)], a, b), trees)
            case ast.Compare(left, ops, rest) if len(ops) == 1:
                return self.comparison(left, ops[0], rest[0], depth)
            case ast.Compare(left, [first, second], [middle, right]):
                depth += MAX_DEPTH // 4  # the middle is copied, so nesting would double the tree
                lower = self.comparison(left, first, middle, depth)
                return ("and", lower, self.comparison(middle, second, right, depth))
            case ast.IfExp(test, body, other):
                return ("where", *(self.tree(part, depth) for part in (test, body, other)))
            case ast.Call():
                return self.call(node, depth)
        raise self.refuse(f"{self.show(node)} is not allowed in a formula.")

    def comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr, depth: int) -> Expression:
        if type(op) not in _SYMBOLS:
            raise self.refuse("compare with == or !=.")
        symbol, among = _SYMBOLS[type(op)], isinstance(op, ast.In | ast.NotIn)
        if symbol in ("==", "!=") and isinstance(left, ast.Constant):
            left, right = right, left
        subject = self.tree(left, depth)
        with_choices = among or (symbol in ("==", "!=") and isinstance(right, ast.Constant))
        if subject[0] != "column" or not with_choices:
            return (symbol, subject, self.tree(right, depth))
        listed = self.literal(right) if among else [self.constant(right)]
        if not isinstance(listed, list) or not listed:
            raise self.refuse("a list of values, such as ['a', 'b'], is needed.")
        choices = [str(c) if isinstance(c, str | bool) else float(c) for c in listed]
        test = ("is", subject[1], Folding.NONE, *choices)  # the rows decide the folding
        return test if symbol == "==" else ("not", test)

    def call(self, node: ast.Call, depth: int) -> Expression:
        name = re.sub(r"^(np|numpy|math)\.", "", self.show(node.func))
        if name in _SCALINGS:
            argument, *rest = self.bind(node, _SCALINGS[name]).values()
            centre, spread, ddof = map(self.literal, rest) if rest else (True, False, 0)
            if not all(isinstance(option, int | float) for option in (centre, spread, ddof)):
                raise self.refuse("its options are numbers, True or False.")
            return ("scale", self.tree(argument, depth + 1), centre, spread, ddof)
        if name in _TRANSFORMS:
            raise self.refuse(f"{name}() cannot stand inside another function.")
        if name.endswith(".isin") and isinstance(node.func, ast.Attribute) and len(node.args) == 1:
            return self.comparison(node.func.value, ast.In(), node.args[0], depth)
        arities = {"I": 1, "Q": 1, "square": 1, "clip": 3}
        if name not in (*arities, *_FUNCTIONS, *_ALIASES):
            known = [*_FUNCTIONS, *arities, *_TRANSFORMS, *_SCALINGS]
            hint = f" {_HINTS[name]}" if name in _HINTS else did_you_mean(name, known)
            hint = hint or f" These are: {', '.join(known)}."
            raise self.refuse(f"{name} is not one of a formula's functions.{hint}")
        head = _ALIASES.get(name, name)
        arity = arities.get(head) or OPERATIONS[head].arity
        if node.keywords or len(node.args) != arity:
            noun = "argument" if arity == 1 else "arguments"
            raise self.refuse(f"{name}() takes {arity} unnamed {noun}.")
        if head == "Q":
            return ("column", str(self.constant(node.args[0])))
        if head == "clip":  # which becomes two operations
            depth += 1
        first, *others = (self.tree(argument, depth) for argument in node.args)
        if head == "clip":
            return ("minimum", ("maximum", first, others[0]), others[1])
        if head == "square":
            return ("**", first, ("number", 2.0))
        return first if head == "I" else (head, first, *others)
