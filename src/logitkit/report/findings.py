"""What a model found, in sentences for a reader who is no statistician."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.formula.matrix import MatrixEncoding
from logitkit.model import slices
from logitkit.report.text import label, listed

if TYPE_CHECKING:
    import pandas as pd

    from logitkit.model.evaluation import Evaluation
    from logitkit.model.model import Model

_MOST_SENTENCES = 6


class Change(NamedTuple):
    """A change in one variable that moves one column, and that column alone, by `step`."""

    words: str
    step: float
    #: How many such steps the variable's range holds, if known.
    reach: float = 1.0


def findings(model: Model) -> list[str]:
    table, separation = model.table(), model.separation
    table = table[(table.index.get_level_values(-1) != "Intercept") & table["coef"].notna()]
    if not len(table) and separation is None:
        return ["The model has no predictors, so it gives every row the same probability."]
    found, penalised = [], model.estimate.root is None
    if separation is not None:
        table = table[~table.index.isin(separation.terms)]
        found.append("The data cannot put a size on the separated terms named above.")
    changes, tangled = readable_changes(model)
    if penalised and (zeros := int((table["coef"] == 0).sum())):
        found.append(f"The penalty sets {zeros:,} of the {len(table):,} slopes to exactly zero.")
    table = table[table.index.get_level_values(-1).isin(changes.keys()) & (table["coef"] != 0)]
    unclear = (table["lower"] <= 0) & (table["upper"] >= 0)
    strength = strengths(table, changes)[~unclear]
    for term in strength.nlargest(_MOST_SENTENCES).index:
        found.append(_sentence(model, term, changes, table.loc[term]))
    if (more := len(strength) - _MOST_SENTENCES) > 0:
        kind = "term is" if more == 1 else "terms are"
        found.append(
            f"{more:,} more {kind} {'kept' if penalised else 'clearly associated'}; see the table."
        )
    if unclear.any():
        found.append(
            f"The direction is uncertain for {listed(map(label, table.index[unclear]), 6)}. "
            "That is not the same as having no association."
        )
    if tangled:
        found.append(
            f"No single odds ratio describes {listed(tangled, 6)}, which the formula transforms "
            "or combines. Read the curves rather than the coefficients."
        )
    return found


def strengths(table: pd.DataFrame, changes: dict[str, Change]) -> pd.Series[float]:
    """|z| or, for a fit that has none, the change in log odds over each column's range."""
    known = (changes.get(term, Change("", 1)) for term in table.index.get_level_values(-1))
    spans = np.array([change.step * change.reach for change in known])
    return table["z"].fillna(table["coef"] * spans).abs().fillna(0)


def readable_changes(model: Model) -> tuple[dict[str, Change], list[str]]:
    """The columns whose odds ratio can be read alone, and the variables for which none can."""
    encoding = model.encoding
    if isinstance(encoding, MatrixEncoding):
        return {name: Change(f"One unit more of {name}", 1) for name in encoding.columns}, []
    uses = Counter(name for term in encoding.terms for name in term.variables)
    changes, read = {}, set()
    for term in encoding.terms:
        (factor, reduced), *others = term.codings[0]
        name = term.variables[0] if term.variables else ""
        if others or uses[name] > 1 or factor.basis or factor.expression != ("column", name):
            continue
        read.add(name)
        if not factor.levels:
            changes[term.columns[0]] = _step(model, name)
        elif reduced:
            levels = list(factor.levels)
            reference = levels.pop(factor.reference)
            for column, level in zip(term.columns, levels, strict=True):
                changes[column] = Change(f"Having {name} = {level} rather than {reference}", 1)
    return changes, [name for name in uses if name not in read]


def _step(model: Model, name: str) -> Change:
    """One unit, unless that is a sliver of the variable's range or a large part of it."""
    variable = slices.describe(model, name)
    if variable.binary:
        high, low = ("true", "false") if variable.type == "boolean" else (1, 0)
        return Change(f"Having {name} = {high} rather than {low}", 1)
    span = (variable.high or 0.0) - (variable.low or 0.0)
    natural = (2 if span == round(span) else 8) <= span <= 100
    step = 1.0 if natural or not span > 0 else 10.0 ** math.floor(math.log10(span / 8))
    days = " day" + "s" * (step != 1) if variable.type == "date" else ""
    return Change(f"An increase of {step:,.10g}{days} in {name}", step, span / step or 1.0)


def _sentence(model: Model, term: Any, changes: dict[str, Change], row: Any) -> str:
    odds = "the odds"
    if isinstance(term, tuple):
        baseline = model.estimate.equations < len(model.classes)
        odds += f" of {term[0]}" + f" against {model.classes[0]}" * baseline
        term = term[1]
    words, step, _ = changes[term]
    logs = [step * row[column] for column in ("coef", "lower", "upper")]
    ratio, lower, upper = (_ratio(value, min(map(abs, logs))) for value in logs)
    interval = "" if math.isnan(row["lower"]) else f" (95% interval {lower} to {upper})"
    return f"{words} goes with {ratio} times {odds}{interval}."


def _ratio(log_ratio: float, nearest: float) -> str:
    """With digits enough to tell from 1 the `nearest` log ratio shown beside it."""
    ratio = math.exp(min(log_ratio, 700))
    if 0 < nearest < 0.01 and abs(log_ratio) < 0.5:
        return f"{ratio:.{min(-math.floor(math.log10(nearest)), 12)}f}"
    return f"{ratio:,.0f}" if 100 <= ratio < 1e7 else f"{ratio:#.3g}"


def verdict(scores: Evaluation) -> list[str]:
    """How well the predictions did."""
    counts = scores.confusion.sum(axis=1)
    start = f"On {scores.describe_rows()}, the model"
    found = [
        f"{start} is right {scores.accuracy:.1%} of the time. Always answering "
        f"“{scores.classes[counts.argmax()]}” would get {counts.max() / scores.nobs:.1%}."
    ]
    if scores.threshold is None or math.isnan(scores.auc):
        return found
    found.append(
        f"Given one row with the event and one without, it ranks the first higher in "
        f"{scores.auc:.1%} of such pairs. At a threshold of {scores.threshold:.3g} it catches "
        f"{scores.sensitivity:.1%} of the events and clears {scores.specificity:.1%} of the others."
    )
    if scores.rows != "training":
        size, predicted, seen = scores.by_class[0].calibration
        found.append(
            f"Its probabilities average {100 * size @ predicted / size.sum():.3g}%, and the event "
            f"occurs in {100 * size @ seen / size.sum():.3g}% of these rows."
        )
    return found
