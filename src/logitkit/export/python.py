"""A model as the source of a Python module that needs only the standard library.

Whatever comes from the data enters the source as a literal, through `repr`, or not at all.
"""

import ast
import inspect
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from logitkit.analysis.scoring import table_centre
from logitkit.arrays import Floats
from logitkit.export.python_writer import PythonWriter, SparsePythonWriter, as_lines
from logitkit.export.records import to_plain
from logitkit.families.family import Link
from logitkit.fitting.record import Fit
from logitkit.formula import standalone
from logitkit.formula.encoding import Encoding, check_unseen
from logitkit.formula.walk import MISSING_AMONG_LABELS, addends, pieces_in, predictor_parts
from logitkit.inference.dependence import ROUNDING
from logitkit.tables.marks import marked_values
from logitkit.tables.values import MARKS, MISSING, PADDING
from logitkit.version import __version__

_HEAD = f'''"""A model written by logitkit {__version__}. It needs only Python, from 3.9.

`probability(row)` and `predict(row)` take a mapping from each of `COLUMNS` to its value.
"""'''

_ONE_EVENT = '''def probability(row):
    """The probability of the second of `CLASSES`. NaN if the row has no score."""
    try:
        return logistic(log_odds(row))
    except (ValueError, ArithmeticError):
        return math.nan


def predict(row):
    """One of `CLASSES`. None if the row has no score."""
    p = probability(row)
    return None if math.isnan(p) else CLASSES[p > THRESHOLD]'''

_BY_CLASS = '''def probability(row):
    """A dict of the probability of each of `CLASSES`. They are NaN if the row has no score."""
    try:
        return dict(zip(CLASSES, {link}))
    except (ValueError, ArithmeticError):
        return dict.fromkeys(CLASSES, math.nan)


def predict(row):
    """The most probable of `CLASSES`. None if the row has no score."""
    p = probability(row)
    return None if math.isnan(p[CLASSES[0]]) else max(p, key=p.get)'''

_LINKS = {
    "logistic": "softmax([0.0, log_odds(row)])",
    "softmax": "softmax(log_odds(row))",
    "cumulative": "between_cuts(log_odds(row), CUTS)",
}


def to_python(fit: Fit, unseen: str = "missing") -> str:
    check_unseen(unseen)
    for ability in ("probabilities", "equation"):
        fit.require(ability, "A Python module")
    encoding, link = fit.table_encoding, fit.family.link(fit.estimate.theta)
    writer = PythonWriter(encoding, unseen == "average", {})
    log_odds = _log_odds(fit, writer, link)
    about = [
        f"FORMULA = {fit.formula!r}",
        f"COLUMNS = {as_lines(map(repr, encoding.variables))}",
        f"CLASSES = {to_plain(fit.classes)!r}",
    ]
    if not fit.outcome.by_class:
        about.append(f"THRESHOLD = {fit.threshold!r}")
    if link.kind == "cumulative":
        about.append(f"CUTS = {link.cuts.tolist()!r}")
    scoring = _BY_CLASS.format(link=_LINKS[link.kind]) if fit.outcome.by_class else _ONE_EVENT
    tables = [f"{name} = {source}" for source, name in writer.tables.items()]
    # The levels are instances of the helpers' classes, so they come last.
    imports, helpers = _helpers([scoring, log_odds, *tables], encoding)
    sections = [f"{_HEAD}\n\n{imports}\n\n" + "\n".join(about), scoring, log_odds, *helpers]
    return "\n\n\n".join([*sections, "\n\n".join(tables)]).rstrip() + "\n"


def _log_odds(fit: Fit, writer: PythonWriter, link: Link) -> str:
    encoding, centre = writer.encoding, table_centre(fit)
    names = [":".join(factor.name for factor, _ in piece.coding) for piece in encoding.pieces]

    def total(coef: Floats, depth: int) -> str:
        parts = predictor_parts(writer, coef, centre)
        comments = ["", *names, "offset"][: len(parts)]
        return f"sum({as_lines(parts, comments, depth)})"

    if link.kind == "softmax":
        by_class = [total(coef, 2) if coef.any() else "0.0" for coef in link.coefficients.T]
        result = as_lines(by_class, list(map(str, fit.classes)), depth=1)
    else:
        result = total(link.coefficients, 1)
    statements = [*writer.readings(), *_estimability(fit, writer), f"return {result}"]
    return "\n    ".join(["def log_odds(row):", *statements])


def _estimability(fit: Fit, writer: PythonWriter) -> Iterable[str]:
    dependences, centre = fit.estimate.dependences, table_centre(fit)
    if dependences is None or not dependences.refuse_rows:
        return
    sparse = SparsePythonWriter(writer.encoding, writer.average, writer.tables)
    for weights, tolerance in zip(dependences.combinations.T, dependences.tolerances, strict=True):
        parts = addends(sparse, pieces_in(writer.encoding, weights), weights, centre)
        yield f"check_estimable({as_lines(parts, depth=1)}, {float(tolerance)!r}, {ROUNDING!r})"


def _helpers(code: Sequence[str], encoding: Encoding) -> tuple[str, list[str]]:
    """The imports and the definitions of `standalone` that the code needs, however indirectly."""
    source = inspect.getsource(standalone)
    lines, statements = source.splitlines(), ast.parse(source).body[1:]
    needed = {name for text in code for name in re.findall(r"\w+", _without_text(text))}
    kept: list[ast.stmt] = []
    while more := [s for s in statements if s not in kept and needed & _defined_by(s)]:
        kept += more
        needed |= {n.id for s in more for n in ast.walk(s) if isinstance(n, ast.Name)}

    own_values, imports, constants, definitions = _constants(encoding), [], [], []
    for statement in sorted(kept, key=lambda statement: statement.lineno):
        text = "\n".join(lines[statement.lineno - 1 : statement.end_lineno])
        if isinstance(statement, ast.Import | ast.ImportFrom):
            imports.append(text)
        elif isinstance(statement, ast.FunctionDef | ast.ClassDef):
            definitions.append(text)
        else:
            (name,) = _defined_by(statement)
            if (comment := lines[statement.lineno - 2]).startswith("#:"):
                constants.append("#" + comment.removeprefix("#:"))
            constants.append(f"{name} = {own_values[name]}" if name in own_values else text)
    return "\n".join(imports), ["\n".join(constants), *definitions] if constants else definitions


def _without_text(code: str) -> str:
    """Less its strings and comments, whose words name no helper."""
    return re.sub(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|#.*""", "", code)


def _defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.name for alias in statement.names}
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def _constants(encoding: Encoding) -> dict[str, str]:
    """How this model's cells are read."""
    marks = encoding.conventions.missing

    def as_set(values: Iterable[Any]) -> str:
        items = ", ".join(map(repr, sorted(values)))
        return f"{{{items}}}" if items else "set()"

    return {
        "PADDING": ascii(PADDING),
        "NO_LABEL": as_set(MISSING_AMONG_LABELS.union(marks)),
        "NO_NUMBER": as_set(MISSING.union(MARKS, marks)),
        "MARKED_NUMBERS": as_set(filter(math.isfinite, marked_values(marks).values())),
        "MARKED_DAYS": as_set(marked_values(marks, "date").values()),
        "DECIMAL": repr(encoding.conventions.decimal or "."),
    }
