"""Judging a model: on its training rows, on new ones, or by cross-validation."""

from __future__ import annotations

import hashlib
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import DataError, LogitkitError, OptionError, OutcomeError, did_you_mean
from logitkit.evaluate.folds import Folds, make_folds
from logitkit.evaluate.totals import Scored, collect
from logitkit.feedback import Notice, notify, progress
from logitkit.formula.encoding import check_unseen
from logitkit.formula.expression import numbers_in
from logitkit.formula.labels import Folding, label_key
from logitkit.formula.prepare import prepare_frames
from logitkit.inference.estimate import NOT_ESTIMABLE, Estimate
from logitkit.model import estimation, scoring, slices, training
from logitkit.model.evaluation import Evaluation, Fold, from_folds
from logitkit.model.options import Options, check_options
from logitkit.model.rows import Rows
from logitkit.report.text import listed
from logitkit.tables.columns import Column, Frame, Numbers

if TYPE_CHECKING:
    from logitkit.model.model import Model
    from logitkit.tables.reading import Reading

_OPTIONS = ("threshold", "costs", "cv", "unseen")
_FOLD_WEIGHT = "\0weight"  # no column of a formula can have this name


def evaluate(
    model: Model,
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
    for name in options.keys() - _OPTIONS:
        raise OptionError(f"evaluate has no option {name!r}.{did_you_mean(name, _OPTIONS)}")
    if unseen is None:
        unseen = "missing" if options.get("cv") is None else "average"
    check_unseen(unseen)
    given = check_options(options, {"multinomial": model.roles.multinomial})
    cut = _cut(model)
    if given.costs is not None:
        cut = given.costs[0] / sum(given.costs), given.costs
    elif options.get("threshold") is not None:
        cut = given.threshold, None
    if data is None:
        if given.cv is None:
            return evaluate_rows(model, model.rows(), True, cut)
        return _cross_validate(model, model.rows(), given.cv, cut, unseen)
    rows = training.new_rows(model, data, reading, memory_limit, unseen)
    if given.cv is not None:
        training.refitted(model, rows)  # refuses any but the training rows
        return _cross_validate(model, rows, given.cv, cut, unseen)
    scores = evaluate_rows(model, rows, False, cut)
    scores.notes[:0] = rows.warnings + rows.notes
    for warning in rows.warnings:
        notify(warning)
    return scores


def cross_validate(model: Model, k: int) -> Evaluation:
    """Score each of k folds by a model fitted to the others."""
    return _cross_validate(model, model.rows(), k, _cut(model), "average")


#: A threshold, and the costs that set it.
Cut = tuple[float, tuple[float, float] | None]


def _cut(model: Model) -> Cut:
    costs = model.options.costs
    current = costs is not None and costs[0] / sum(costs) == model.threshold
    return model.threshold, costs if current else None


def _is_sampled(model: Model, rows: Rows) -> bool:
    """New rows may have sampling weights although the model's rows did not."""
    if model.options.cov == "model":  # which says that fractional weights are counts all the same
        return False
    return model.options.sampling or (isinstance(rows, training.NewRows) and rows.sampling)


def evaluate_rows(model: Model, rows: Rows, fitted_on: bool, cut: Cut | None = None) -> Evaluation:
    cut, estimate = cut or _cut(model), model.estimate
    if fitted_on:  # these rows define the dependences, so none can break one
        estimate = replace(estimate, dependences=None)
    with borrowed_cores_for(rows.blocks):
        scored = rows.blocks.derive(lambda block: _scored(estimate, block))
        whole = Fold(scored, collect(scored, len(model.classes), cut[0]))
        scores = _finish(model, rows, [whole], cut, "training" if fitted_on else "new")
    if fitted_on:
        scores.notes.insert(
            0, "A model tends to score better on the rows it was fitted on than on new ones."
        )
    return scores


def _scored(estimate: Estimate, block: Block) -> Scored:
    classes, left_out = estimate.classes, 0
    if len(block) and (unknown := estimate.not_estimable(block)) is not None and unknown.any():
        block, left_out = block.take(np.flatnonzero(~unknown)), int(unknown.sum())
    scores = np.empty(0 if classes == 2 else (0, classes))
    if not len(block):
        return Scored(scores, np.empty(0), block.weight, None, left_out)
    scores = scoring.log_odds(estimate, block)
    return Scored(scores, block.outcomes(), block.weight, block.cluster, left_out)


def _finish(
    model: Model, rows: Rows, scored: list[Fold], cut: Cut, kind: str, **about: Any
) -> Evaluation:
    sums = [fold.totals.sums for fold in scored]
    used, not_estimable = sum(s.rows for s in sums), sum(s.not_estimable for s in sums)
    if not used:
        cause = NOT_ESTIMABLE if not_estimable else "it lacks a value or has no weight"
        raise DataError(f"There are no rows to score. For each, {cause}.")
    outcome, sampling = model.outcome, _is_sampled(model, rows)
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
    elif model.roles.cluster is not None:
        notes.append("These rows have no clusters, so intervals treat them as independent.")
    if sampling:
        notes.append("Intervals and tests take the weights as sampling weights.")
    if model.options.prevalence is not None and kind != "new":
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


def _cross_validate(model: Model, rows: Rows, k: int, cut: Cut, unseen: str) -> Evaluation:
    options, classes, sampling = model.options, len(model.classes), _is_sampled(model, rows)
    # Errors are not needed, and an infinite coefficient would make a held-out loss infinite.
    inner_folds = options.cv if options.alpha == "cv" else None
    options = replace(
        options, cv=inner_folds, cov=None, separation="shrink", clustered=False, sampling=sampling
    )
    refit = _refit_arrays if rows.typed is None else partial(_refit_table, unseen=unseen)
    blocks = rows.blocks if rows.typed is None else rows.typed.derive(_fold_block(model))
    with borrowed_cores_for(rows.blocks), progress("Cross-validating", k) as advance:
        folds = make_folds(blocks, classes, k, options.seed, frequencies=not sampling)

        def on_fold(fold: int) -> Fold:
            try:
                with warnings.catch_warnings(action="ignore", category=Notice):
                    held_out = refit(model, rows, options, folds, fold)
            except LogitkitError as error:
                raise type(error)(
                    f"Cross-validation cannot fit the model without fold {fold + 1} of {k}. {error}"
                ) from error
            totals = collect(held_out, classes, cut[0], k)
            advance(1)
            return Fold(held_out, totals)

        scored = [on_fold(fold) for fold in range(k)]
        not_estimable = sum(fold.totals.sums.not_estimable for fold in scored)
        # A row with a frequency weight is in several folds, so their counts cannot be added up.
        about = {"folds": k, "rows_used": max(model.stats.rows_used - not_estimable, 1)}
        scores = _finish(model, rows, scored, cut, "cross-validation", **about)
    if (lost := sum(model.stats.class_counts) - scores.nobs) > 1e-9 * scores.nobs:
        scores.notes.append(f"{lost:,.6g} rows in all had no prediction from their fold's model.")
    return scores


def _refit_arrays(
    model: Model, rows: Rows, options: Options, folds: Folds, fold: int
) -> Source[Scored]:
    def part(block: Block, held_out: bool) -> Block:
        share = folds.held_out(block, fold)
        return _weighed(block, share if held_out else 1 - share)

    kept = rows.blocks.derive(lambda block: part(block, False)).store()
    estimate = estimation.estimate(Rows(rows.encoding, rows.outcome, kept), options)[0].estimate
    return rows.blocks.derive(lambda block: _scored(estimate, part(block, True)))


def _weighed(block: Block, share: Floats) -> Block:
    if block.weight is not None:
        block = block.replace(weight=block.weight * share)
    return block.take(np.flatnonzero(share))


def _refit_table(
    model: Model, rows: Rows, options: Options, folds: Folds, fold: int, unseen: str
) -> Source[Scored]:
    """Levels, centres and knots are learnt anew."""
    bare, weights = _fold_block(model), model.roles.weights

    def without_fold(frame: Frame) -> Frame:
        share = 1 - folds.held_out(bare(frame), fold)
        if weights is not None:
            weight = Numbers(numbers_in(frame, weights) * share)
            frame = Frame(frame.columns | {_FOLD_WEIGHT: weight}, frame.positions)
        return frame.take(np.flatnonzero(share))

    assert model.formula is not None
    roles = replace(model.roles, weights=None if weights is None else _FOLD_WEIGHT)
    found = prepare_frames(model.formula, rows.frames.derive(without_fold), roles, model.outcome)
    if len(found.outcome.classes) < len(model.classes):
        absent = next(label for label in model.classes if label not in found.outcome.classes)
        raise OutcomeError(f"That fold has every row with the outcome {absent!r}.")
    encoding = found.encoding
    kept = Rows(encoding, found.outcome, found.blocks, found.frames)
    estimate = estimation.estimate(kept, options)[0].estimate

    def held_out(frame: Frame) -> Scored:
        outcomes = bare(frame)
        share = folds.held_out(outcomes, fold)
        outcomes = _weighed(outcomes, share)
        block, gaps = encoding.block(frame.take(np.flatnonzero(share)), unseen)
        block = block.replace(y=outcomes.y, weight=outcomes.weight, cluster=outcomes.cluster)
        return _scored(estimate, block.take(np.flatnonzero(~gaps.unusable)))

    return rows.frames.derive(held_out)


def _fold_block(model: Model) -> Callable[[Frame], Block]:
    """What folds are dealt by: a frame's outcomes, weights and clusters."""
    outcomes, cluster = slices.outcomes_of(model), model.roles.cluster
    if cluster is None:
        return outcomes
    folding = Folding.NONE if model.roles.keep_case else Folding.ALL

    def with_clusters(frame: Frame) -> Block:
        return outcomes(frame).replace(cluster=_cluster_numbers(frame.columns[cluster], folding))

    return with_clusters


def _cluster_numbers(column: Column, folding: Folding) -> Ints:
    """Numbers that every part agrees on without a round to list the clusters."""
    if isinstance(column, Numbers):
        return (column.values + 0.0).view(np.int64)
    used, places = np.unique(column.codes, return_inverse=True)
    keys = (label_key(column.levels[i], folding).encode() for i in used)
    digests = (hashlib.blake2b(key, digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), np.int64)[places]
