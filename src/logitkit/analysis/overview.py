"""The rows that a report is about, and the model's scores on them."""

from contextlib import suppress
from typing import Any, NamedTuple

from logitkit.analysis.validation import evaluate_rows
from logitkit.errors import DataError
from logitkit.evaluate.evaluation import Evaluation
from logitkit.fitting import restore
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows

_MOST_ORDERED_CLASSES = 20


class Overview(NamedTuple):
    #: The model, holding its training rows if they could be had.
    fit: Fit
    rows: Rows | None
    #: The most telling first: on new rows, on held-out folds, on the training rows.
    scores: list[Evaluation]


def is_like_a_number(fit: Fit) -> bool:
    """Whether an ordinal outcome has so many classes that figures for each would say nothing."""
    return fit.outcome.kind == "ordinal" and len(fit.classes) > _MOST_ORDERED_CLASSES


def overview(fit: Fit, data: Any) -> Overview:
    """`data` is a loaded model's training rows, new rows, or None for the model's own."""
    rows, is_training = None, data is None
    if data is not None or fit.has_rows:
        rows = restore.rows_for(fit, data)
    if rows is not None and not is_training and rows.blocks.sum(len) == fit.stats.rows_used:
        with suppress(DataError):  # as many rows, but others
            fit, is_training = restore.restored(fit, rows), True
            rows = fit.training().rows  # a mixed model has numbered its groups anew
    if not is_training:
        fit.require("probabilities", "A report on new rows")
    scores = [] if fit.cv_scores is None else [fit.cv_scores]
    pointless = is_training and is_like_a_number(fit)
    if rows is not None and "probabilities" not in fit.family.lacks and not pointless:
        own = evaluate_rows(fit, rows, is_training)
        scores = [*scores, own] if is_training else [own, *scores]
    return Overview(fit, rows, scores)
