"""Judging a model: on its training rows, on new ones, or by cross-validation."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.analysis import scoring
from logitkit.data.block import Block
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import DataError, LogitkitError, OptionError, did_you_mean
from logitkit.evaluate.evaluation import Evaluation, Fold, from_folds
from logitkit.evaluate.totals import Scored, collect
from logitkit.feedback import notify, progress
from logitkit.fitting import restore
from logitkit.fitting.folds import make_folds
from logitkit.fitting.options import check_options
from logitkit.fitting.record import Fit
from logitkit.fitting.refit import refit, units
from logitkit.formula.encoded import Rows
from logitkit.formula.encoding import check_unseen
from logitkit.inference.estimate import NOT_ESTIMABLE, Estimate
from logitkit.words import listed

if TYPE_CHECKING:
    from logitkit.tables.reading import Reading

_OPTIONS = ("threshold", "costs", "cv", "unseen")
#: How the notices begin that tell of outcomes pooled and of categories averaged.
_AFFECT_THE_SCORES = ("These values of", "The mean effect")


def evaluate(
    fit: Fit,
    data: Any = None,
    *,
    reading: Reading | None = None,
    memory_limit: str | int | None = None,
    unseen: str | None = None,
    **options: Any,
) -> Evaluation:
    """Score the model on `data`, or on its training rows.

    Options: `threshold`, or the `costs` of a false positive and a false negative, in place of
    the model's; `cv`, a number of folds in which to refit on the training rows.

    A row with a category that is new to the model is left out, or with `unseen="average"` scored
    at the mean effect. That is the default for a category that is new to a fold.
    """
    fit.require("probabilities", "evaluate")
    for name in options.keys() - _OPTIONS:
        raise OptionError(f"evaluate has no option {name!r}.{did_you_mean(name, _OPTIONS)}")
    if unseen is None:
        unseen = "missing" if options.get("cv") is None else "average"
    check_unseen(unseen)
    given = check_options(options, fit.roles.kinds())
    cut = _cut(fit)
    if given.costs is not None:
        cut = given.costs[0] / sum(given.costs), given.costs
    elif options.get("threshold") is not None:
        cut = given.threshold, None
    rows = restore.rows_for(fit, data, reading, memory_limit, unseen)
    if given.cv is not None:
        if data is not None:
            restore.restored(fit, rows)  # refuses any but the training rows
        return _cross_validate(fit, rows, given.cv, cut, unseen)
    if data is None:
        return evaluate_rows(fit, rows, True, cut)
    scores = evaluate_rows(fit, rows, False, cut)
    scores.notes[:0] = rows.warnings + [n for n in rows.notices if n.startswith(_AFFECT_THE_SCORES)]
    for warning in rows.warnings:
        notify(warning)
    return scores


def cross_validate(fit: Fit, k: int) -> Evaluation:
    """Score each of k folds by a model fitted to the others."""
    return _cross_validate(fit, fit.training().rows, k, _cut(fit), "average")


#: A threshold, and the costs that set it.
Cut = tuple[float, tuple[float, float] | None]


def _cut(fit: Fit) -> Cut:
    costs = fit.options.costs
    current = costs is not None and costs[0] / sum(costs) == fit.threshold
    return fit.threshold, costs if current else None


def _is_sampled(fit: Fit, rows: Rows) -> bool:
    """New rows may have sampling weights although the model's rows did not."""
    if fit.options.cov == "model":  # which says that fractional weights are counts all the same
        return False
    return fit.options.sampling or rows.roles.sampling


def evaluate_rows(fit: Fit, rows: Rows, fitted_on: bool, cut: Cut | None = None) -> Evaluation:
    cut, estimate = cut or _cut(fit), fit.estimate
    if fitted_on:  # these rows define the dependences, so none can break one
        estimate = replace(estimate, dependences=None)
    with borrowed_cores_for(rows.blocks):
        scored = rows.blocks.derive(lambda block: _scored(estimate, block))
        whole = Fold(scored, collect(scored, len(fit.classes), cut[0]))
        scores = _finish(fit, rows, [whole], cut, "training" if fitted_on else "new")
    if fitted_on:
        scores.notes.insert(
            0, "A model tends to score better on the rows it was fitted on than on new ones."
        )
    return scores


def _scored(estimate: Estimate, block: Block) -> Scored:
    classes, left_out = estimate.family.classes, 0
    if len(block) and (unknown := estimate.not_estimable(block)) is not None and unknown.any():
        block, left_out = block.take(np.flatnonzero(~unknown)), int(unknown.sum())
    scores = np.empty(0 if classes == 2 else (0, classes))
    if not len(block):
        return Scored(scores, np.empty(0), block.weight, None, left_out)
    scores = estimate.log_odds(block)
    return Scored(scores, block.outcomes(), block.weight, block.cluster, left_out)


def _finish(
    fit: Fit, rows: Rows, scored: list[Fold], cut: Cut, kind: str, **about: Any
) -> Evaluation:
    sums = [fold.totals.sums for fold in scored]
    used, not_estimable = sum(s.rows for s in sums), sum(s.not_estimable for s in sums)
    if not used:
        cause = NOT_ESTIMABLE if not_estimable else "it lacks a value or has no weight"
        raise DataError(f"There are no rows to score. For each, {cause}.")
    outcome, sampling = fit.outcome, _is_sampled(fit, rows)
    labels = ("failure", "success") if outcome.kind == "counts" else map(str, outcome.classes)
    about = {"rows_used": used, "rows_dropped": rows.n_dropped + not_estimable} | about
    scores = from_folds(
        scored, tuple(labels), cut[0], sampling, rows=kind, costs=cut[1],
        outcome=outcome.describe() if len(outcome.classes) == 2 else outcome.name, **about,
    )  # fmt: skip
    notes = scores.notes
    if rows.missing:
        gaps = listed(f"{name} {n:,}" for name, n in rows.missing.items())
        notes.append(f"Rows with a missing value or an unseen category are not scored: {gaps}.")
    if not_estimable:
        notes.append(scoring.not_estimable_notice(not_estimable))
        notify(notes[-1])
    notes.extend(_method_notes(scores))
    if any(s.clustered for s in sums):
        notes.append("Intervals and tests allow for the clusters.")
    elif fit.roles.cluster is not None:
        notes.append("These rows have no clusters, so intervals treat them as independent.")
    if sampling:
        notes.append("Intervals and tests take the weights as sampling weights.")
    if fit.options.prevalence is not None and kind != "new":
        notes.append("The intercept suits the population, so it is miscalibrated on this sample.")
    return scores


def _method_notes(scores: Evaluation) -> Iterator[str]:
    """Why a score is undefined or inexact, and what it is a mean of."""
    counts = dict(zip(scores.classes, scores.confusion.sum(axis=1), strict=True))
    if absent := [label for label, count in counts.items() if not count]:
        yield f"No row has the outcome {listed(absent)}, so some scores are undefined."
    elif unranked := [each.label for each in scores.by_class if math.isnan(each.auc)]:
        yield (
            f"No fold has a row with the outcome {listed(unranked)} and another without it. Rows "
            "are compared only within a fold, so there is no AUC, average precision or "
            "calibration slope. Use fewer folds."
        )
    if scores.auc_error:
        yield (
            "There were too many distinct scores to hold, so close ones were pooled. That "
            f"changes the AUC by at most {scores.auc_error:.1e}."
        )
    if len(counts) > 2:
        yield "AUC, precision, rates and calibration are means over the classes."


def _cross_validate(fit: Fit, rows: Rows, k: int, cut: Cut, unseen: str) -> Evaluation:
    classes, sampling = len(fit.classes), _is_sampled(fit, rows)
    options = replace(fit.options, sampling=sampling)
    with borrowed_cores_for(rows.blocks), progress("Cross-validating", k) as advance:
        folds = make_folds(units(rows), classes, k, options.seed, frequencies=not sampling)

        def on_fold(fold: int) -> Fold:
            try:
                found = refit(rows, options, lambda block: 1 - folds.held_out(block, fold))
            except LogitkitError as error:
                raise type(error)(
                    f"Cross-validation cannot fit the model without fold {fold + 1} of {k}. {error}"
                ) from error
            blocks = found.blocks(lambda block: folds.held_out(block, fold), unseen)
            held_out = blocks.derive(partial(_scored, found.estimate))
            totals = collect(held_out, classes, cut[0], k)
            advance(1)
            return Fold(held_out, totals)

        scored = [on_fold(fold) for fold in range(k)]
        not_estimable = sum(fold.totals.sums.not_estimable for fold in scored)
        # A row with a frequency weight is in several folds, so their counts cannot be added up.
        about = {"folds": k, "rows_used": max(fit.stats.rows_used - not_estimable, 1)}
        scores = _finish(fit, rows, scored, cut, "cross-validation", **about)
    if (lost := sum(fit.stats.class_counts) - scores.nobs) > 1e-9 * scores.nobs:
        scores.notes.append(f"{lost:,.6g} rows in all had no prediction from their fold's model.")
    return scores
