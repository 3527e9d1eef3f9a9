"""`model.compare_auc`: two models scored on the rows that both can score."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from logitkit.analysis.judging import is_sampled, scored
from logitkit.analysis.validation import are_training_rows
from logitkit.errors import DataError, OptionError
from logitkit.evaluate import paired
from logitkit.evaluate.paired import AucComparison
from logitkit.evaluate.totals import Scored, joined
from logitkit.feedback import notify
from logitkit.fitting import restore
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.formula.encoding import check_unseen
from logitkit.tables.reading import Reading
from logitkit.tables.table import open_table


def compare_auc(
    fit: Fit,
    other: Fit,
    data: Any = None,
    *,
    unseen: str = "missing",
    reading: Reading | None = None,
    memory_limit: str | int | None = None,
) -> AucComparison:
    """Without `data`, each model is scored on its own training rows, which must be one table's."""
    if not isinstance(other, Fit):
        raise OptionError(f"compare_auc takes another model, not a {type(other).__name__}.")
    check_unseen(unseen)
    for model in (fit, other):
        model.require("probabilities", "compare_auc")
    if len(fit.classes) != len(other.classes):
        raise _different_outcomes(fit, other)
    if data is not None and not isinstance(data, tuple | np.ndarray):  # a stream is read once
        data = open_table(data, reading=reading, memory_limit=memory_limit)
    rows = [restore.rows_for(model, data, unseen=unseen) for model in (fit, other)]
    whole = [_in_memory(*pair) for pair in zip((fit, other), rows, strict=True)]
    first, second = _paired(*whole)
    if not np.allclose(first.y, second.y, rtol=1e-12, atol=0):
        raise _different_outcomes(fit, other)
    if not np.allclose(first.weights(), second.weights(), rtol=1e-12, atol=0):
        raise OptionError("The models weigh the rows differently. Fit both with the same weights.")
    if first.cluster is None:
        first = first._replace(cluster=second.cluster)
    sampling = is_sampled(fit, rows[0]) or is_sampled(other, rows[1])
    found = paired.compare(first, second, sampling)

    if unpaired := sum(len(part.y) for part in whole) - 2 * len(first.y):
        found.notes.append(
            f"Rows that only one of the models can score are left out: {unpaired:,}."
        )
        notify(found.notes[-1])
    if data is None or any(map(are_training_rows, (fit, other), rows)):
        found.notes.append(
            "These are training rows, and the test is meant for new ones: here it is conservative "
            "for nested models, which compare() tests, and favours the model with more terms."
        )
    if first.cluster is not None or sampling:
        found.notes.append("The test allows for the clusters or the sampling weights.")
    if len(fit.classes) > 2:
        found.notes.append("Each AUC is the mean of those of a class against the rest.")
    return found


def _different_outcomes(fit: Fit, other: Fit) -> OptionError:
    return OptionError(
        "compare_auc needs the same outcome in the same rows, and the models differ: "
        f"{fit.outcome.describe()} and {other.outcome.describe()}. If they were fitted on "
        "different tables, give the one to compare them on as data."
    )


def _in_memory(fit: Fit, rows: Rows) -> Scored:
    return joined(rows.blocks.map(partial(scored, fit.estimate)))


def _paired(first: Scored, second: Scored) -> tuple[Scored, Scored]:
    assert first.positions is not None and second.positions is not None
    if len(first.y) and np.array_equal(first.positions, second.positions):
        return first, second
    _, ours, theirs = np.intersect1d(
        first.positions, second.positions, assume_unique=True, return_indices=True
    )
    if not len(ours):
        raise DataError("There is no row that both models can score.")
    return first.take(ours), second.take(theirs)
