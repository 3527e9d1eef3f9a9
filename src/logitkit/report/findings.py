"""What a model found, in sentences for a reader who is no statistician."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from logitkit.analysis import coefficients
from logitkit.fitting.record import Fit
from logitkit.report.odds_ratios import Change, OddsRatios, odds_ratios, strengths
from logitkit.report.summary import odds_of
from logitkit.words import label, listed

if TYPE_CHECKING:
    from logitkit.evaluate.evaluation import Evaluation

_MOST_SENTENCES = 6


def findings(fit: Fit, ratios: OddsRatios | None = None) -> list[str]:
    """`ratios` spares finding the model's again."""
    if len(fit.encoding.slots) == fit.encoding.intercept:
        return ["The model has no predictors, so it gives every row the same probability."]
    ratios = ratios or odds_ratios(fit)
    changes, penalised, found = ratios.changes, fit.estimate.root is None, []
    table = ratios.table[ratios.table["coef"].notna() & ~ratios.table["diverges"]]
    if fit.separation is not None:
        found.append("The data cannot put a size on the separated terms named above.")
    coef = coefficients.as_series(fit)
    slopes = coef[coef.index.get_level_values(-1) != "Intercept"]
    if penalised and (zeros := int((slopes == 0).sum())):
        found.append(f"The penalty sets {zeros:,} of the {len(slopes):,} slopes to exactly zero.")
    table = table[table.index.get_level_values(-1).isin(changes.keys()) & (table["coef"] != 0)]
    unclear = (table["lower"] <= 0) & (table["upper"] >= 0)
    untested = table["lower"].isna() & (not penalised)
    strength = strengths(table, changes)[~unclear & ~untested]
    for term in strength.nlargest(_MOST_SENTENCES).index:
        found.append(_sentence(fit, term, changes, table.loc[term]))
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
    if ratios.tangled:
        found.append(
            f"No single odds ratio describes {listed(ratios.tangled, 6)}, which the formula "
            "transforms or combines. Read the curves rather than the coefficients."
        )
    return found


def _sentence(fit: Fit, term: Any, changes: dict[str, Change], row: Any) -> str:
    odds = "the odds" if fit.family.has_intercept else odds_of(fit)
    if isinstance(term, tuple):
        baseline = fit.estimate.equations < len(fit.classes)
        odds += f" of {term[0]} against {fit.classes[0]}" if baseline else f" of {term[0]}"
        term = term[1]
    words, step, _, subgroup = changes[term]
    logs = [step * row[column] for column in ("coef", "lower", "upper")]
    ratio, lower, upper = (_ratio(value, min(map(abs, logs))) for value in logs)
    interval = "" if math.isnan(row["lower"]) else f" (95% interval {lower} to {upper})"
    where = f", at {subgroup}" if subgroup else ""
    return f"{words} goes with {ratio} times {odds}{interval}{where}."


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
