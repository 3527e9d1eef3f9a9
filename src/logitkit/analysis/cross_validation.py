"""Scoring each fold of the training rows by a model that was fitted without it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.analysis.judging import Judging, is_sampled
from logitkit.arrays import Floats
from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.errors import LogitkitError
from logitkit.evaluate.evaluation import Evaluation, Fold
from logitkit.feedback import progress
from logitkit.fitting.folds import Folds
from logitkit.fitting.refit import refit, units
from logitkit.fitting.splits import folds_for
from logitkit.fitting.splitter import Splitter


def cross_validated(judging: Judging, cv: int | Splitter, seed: int, unseen: str) -> Evaluation:
    fit, rows = judging.fit, judging.rows
    options = replace(fit.options, sampling=is_sampled(fit, rows))
    asked = replace(options, cv=cv, seed=seed)
    folds = folds_for(units(rows), len(fit.classes), asked, rows.n_read)

    def on_fold(fold: int) -> Fold:
        try:
            found = refit(rows, options, partial(folds.fitted_on, fold=fold))
        except LogitkitError as error:
            raise type(error)(
                f"Cross-validation cannot fit the model without fold {fold + 1} of "
                f"{folds.count}. {error}"
            ) from error
        held_out = found.blocks(partial(folds.held_out, fold=fold), unseen)
        advance(1)
        return judging.fold(found.estimate, held_out, folds.count)

    with progress("Cross-validating", folds.count) as advance:
        scored = [on_fold(fold) for fold in range(folds.count)]
    about: dict[str, Any] = {"folds": folds.count}
    n_rows, weight, notes = fit.stats.rows_used, sum(fit.stats.class_counts), []
    if isinstance(cv, Splitter):
        n_rows, once, weight = units(rows).sum(partial(_held_out_totals, folds))
        about |= {"split_by": cv.describe(), "repeats": weight / once}
        about |= {"all_fitted": n_rows == fit.stats.rows_used}
        notes = _splitter_notes(units(rows), folds, fit.stats.rows_used - n_rows, weight / once)
    # A row with a frequency weight is in several folds, so their counts cannot be added up.
    not_estimable = sum(fold.totals.sums.not_estimable for fold in scored)
    about["rows_used"] = max(int(n_rows) - not_estimable, 1)
    scores = judging.scores(scored, "cross-validation", **about)
    if (lost := weight - scores.nobs) > 1e-9 * scores.nobs:
        notes.append(f"{lost:,.6g} rows in all had no prediction from their fold's model.")
    scores.notes.extend(notes)
    return scores


def _held_out_totals(folds: Folds, block: Block) -> Floats:
    """The rows that some fold scores, their weight, and their weight in all the folds."""
    times = sum((folds.held_out(block, fold) for fold in range(folds.count)), np.zeros(len(block)))
    weight = block.weights()
    return np.array([np.count_nonzero(times), weight @ (times > 0), weight @ times])


def _splitter_notes(
    blocks: Source[Block], folds: Folds, never_scored: float, repeats: float
) -> list[str]:
    notes = []
    if never_scored:
        notes.append(f"No split scores {never_scored:,.0f} of the rows.")
    if repeats > 1 + 1e-9:
        notes.append(
            f"A row is scored {repeats:.3g} times on average. Counts include each time; intervals "
            "and tests do not."
        )
    if any(_cuts_a_cluster(blocks, folds, fold) for fold in range(folds.count)):
        notes.append(
            "The splits put rows of one cluster on both sides, so these scores are for new rows of "
            "known clusters. A number of folds, or GroupKFold, keeps clusters whole."
        )
    return notes


def _cuts_a_cluster(blocks: Source[Block], folds: Folds, fold: int) -> bool:
    def sides(block: Block) -> tuple[list[Any], list[Any]]:
        if (cluster := block.cluster) is None:
            return [], []
        fitted, scored = folds.fitted_on(block, fold), folds.held_out(block, fold)
        return np.unique(cluster[fitted > 0]).tolist(), np.unique(cluster[scored > 0]).tolist()

    fitted, scored = blocks.sum(sides)
    return not set(fitted).isdisjoint(scored)
