"""Judging a model: on its training rows, on new ones, or by cross-validation."""

from __future__ import annotations

import hashlib
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import DataError, LogitkitError, OptionError, OutcomeError, did_you_mean
from logitkit.evaluate.folds import Folds, make_folds
from logitkit.evaluate.totals import Scored, Totals, collect
from logitkit.feedback import Notice, progress
from logitkit.formula.expression import numbers_in
from logitkit.formula.prepare import prepare_frames
from logitkit.inference.estimate import Estimate
from logitkit.model import estimation, scoring, slices, training
from logitkit.model.evaluation import Evaluation, from_totals
from logitkit.model.options import Options, check_options
from logitkit.model.rows import Rows
from logitkit.report.text import listed
from logitkit.tables.columns import Column, Frame, Numbers

if TYPE_CHECKING:
    from logitkit.model.model import Model
    from logitkit.tables.reading import Reading

_OPTIONS = ("threshold", "costs", "cv")
_FOLD_WEIGHT = "\0weight"  # no column of a formula can have this name


def evaluate(
    model: Model,
    data: Any = None,
    *,
    reading: Reading | None = None,
    memory_limit: str | int | None = None,
    **options: Any,
) -> Evaluation:
    """Score the model on `data`, or on its training rows.

    Options: `threshold`, or the `costs` of a false positive and a false negative, in place of
    the model's; `cv`, a number of folds in which to refit on the training rows.
    """
    for name in options.keys() - _OPTIONS:
        raise OptionError(f"evaluate has no option {name!r}.{did_you_mean(name, _OPTIONS)}")
    given = check_options(options, {"multinomial": model.roles.multinomial})
    cut = _cut(model)
    if given.costs is not None:
        cut = given.costs[0] / sum(given.costs), given.costs
    elif options.get("threshold") is not None:
        cut = given.threshold, None
    rows = model.rows() if data is None else training.new_rows(model, data, reading, memory_limit)
    if given.cv is None:
        return evaluate_rows(model, rows, data is None, cut)
    if data is not None:
        training.refitted(model, rows)  # refuses any but the training rows
    return _cross_validate(model, rows, given.cv, cut)


def cross_validate(model: Model, k: int) -> Evaluation:
    """Score each of k folds by a model fitted to the others, and pool the predictions."""
    return _cross_validate(model, model.rows(), k, _cut(model))


#: A threshold, and the costs that set it.
Cut = tuple[float, tuple[float, float] | None]


def _cut(model: Model) -> Cut:
    costs = model.options.costs
    current = costs is not None and costs[0] / sum(costs) == model.threshold
    return model.threshold, costs if current else None


def evaluate_rows(model: Model, rows: Rows, fitted_on: bool, cut: Cut | None = None) -> Evaluation:
    cut, estimate = cut or _cut(model), model.estimate
    with borrowed_cores_for(rows.blocks):
        scored = rows.blocks.derive(lambda block: _scored(estimate, block))
        totals = collect(scored, len(model.classes), cut[0])
        clustered = [scored] if totals.sums.clustered else []
        scores = _finish(model, rows, totals, clustered, cut, "training" if fitted_on else "new")
    if fitted_on:
        scores.notes.insert(
            0, "A model tends to score better on the rows it was fitted on than on new ones."
        )
    return scores


def _scored(estimate: Estimate, block: Block) -> Scored:
    classes = estimate.classes
    if not len(block):
        return Scored(np.empty(0 if classes == 2 else (0, classes)), np.empty(0), block.weight)
    return Scored(scoring.log_odds(estimate, block), block.outcomes(), block.weight, block.cluster)


def _finish(
    model: Model, rows: Rows, totals: Totals, clustered: list[Source[Scored]], cut: Cut,
    kind: str, **about: Any,
) -> Evaluation:  # fmt: skip
    if not totals.sums.rows:
        raise DataError("There are no rows to score: each lacks a value or has no weight.")
    outcome, sampling = model.outcome, model.options.sampling
    labels = ("failure", "success") if outcome.kind == "counts" else map(str, outcome.classes)
    about = {"rows_used": totals.sums.rows, "rows_dropped": rows.n_dropped} | about
    scores = from_totals(
        totals, tuple(labels), cut[0], sampling, clustered, rows=kind, costs=cut[1],
        outcome=outcome.describe() if len(outcome.classes) == 2 else outcome.name, **about,
    )  # fmt: skip
    counts, notes = scores.confusion.sum(axis=1), scores.notes
    if rows.missing:
        gaps = listed(f"{name} {n:,}" for name, n in rows.missing.items())
        notes.append(f"Rows with a missing value or an unseen category are not scored: {gaps}.")
    if absent := [label for label, n in zip(scores.classes, counts, strict=True) if not n]:
        notes.append(f"No row has the outcome {listed(absent)}, so some scores are undefined.")
    if scores.auc_error:
        notes.append(
            "There were too many distinct scores to hold, so close ones were pooled. That "
            f"changes the AUC by at most {scores.auc_error:.1e}."
        )
    if len(counts) > 2:
        notes.append("AUC, precision, rates and calibration are means over the classes.")
    if sampling:
        notes.append("Intervals and tests use the sampling weights' effective number of rows.")
    if clustered:
        notes.append("The AUC's interval allows for clusters; the calibration's checks do not.")
    elif model.roles.cluster is not None:
        notes.append("These rows have no clusters, so intervals treat them as independent.")
    if model.options.prevalence is not None and kind != "new":
        notes.append("The intercept suits the population, so it is miscalibrated on this sample.")
    return scores


def _cross_validate(model: Model, rows: Rows, k: int, cut: Cut) -> Evaluation:
    options, classes = model.options, len(model.classes)
    # Errors are not needed, and an infinite coefficient would make a held-out loss infinite.
    inner_folds = options.cv if options.alpha == "cv" else None
    options = replace(options, cv=inner_folds, cov=None, separation="shrink", clustered=False)
    refit = _refit_arrays if rows.typed is None else _refit_table
    blocks = rows.blocks if rows.typed is None else rows.typed.derive(_fold_block(model))
    with borrowed_cores_for(rows.blocks), progress("Cross-validating", k) as advance:
        folds = make_folds(blocks, classes, k, options.seed, frequencies=not options.sampling)
        clustered: list[Source[Scored]] = []

        def on_fold(fold: int) -> Totals:
            try:
                with warnings.catch_warnings(action="ignore", category=Notice):
                    held_out = refit(model, rows, options, folds, fold)
            except LogitkitError as error:
                raise type(error)(
                    f"Cross-validation cannot fit the model without fold {fold + 1} of {k}. {error}"
                ) from error
            totals = collect(held_out, classes, cut[0])
            clustered.extend([held_out] if totals.sums.clustered else [])
            advance(1)
            return totals

        totals = reduce(Totals.join, map(on_fold, range(k)))
        about = {"folds": k, "rows_used": model.stats.rows_used}
        scores = _finish(model, rows, totals, clustered, cut, "cross-validation", **about)
    if (lost := sum(model.stats.class_counts) - scores.nobs) > 1e-9 * scores.nobs:
        scores.notes.append(f"{lost:,.6g} rows had no prediction from their fold's model.")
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
    model: Model, rows: Rows, options: Options, folds: Folds, fold: int
) -> Source[Scored]:
    """Levels, centres and knots are learnt anew. A level that is new to the fold is averaged."""
    bare, weights = _fold_block(model), model.roles.weights

    def without_fold(frame: Frame) -> Frame:
        share = 1 - folds.held_out(bare(frame), fold)
        if weights is not None:
            weight = Numbers(numbers_in(frame, weights) * share)
            frame = Frame(frame.columns | {_FOLD_WEIGHT: weight}, frame.positions)
        return frame.take(np.flatnonzero(share))

    assert model.formula is not None
    roles = replace(model.roles, weights=None if weights is None else _FOLD_WEIGHT)
    found = prepare_frames(model.formula, rows.frames.derive(without_fold), roles)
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
        block, gaps = encoding.block(frame.take(np.flatnonzero(share)), "average")
        block = block.replace(y=outcomes.y, weight=outcomes.weight, cluster=outcomes.cluster)
        return _scored(estimate, block.take(np.flatnonzero(~gaps.unusable)))

    return rows.frames.derive(held_out)


def _fold_block(model: Model) -> Callable[[Frame], Block]:
    """What folds are dealt by: a frame's outcomes, weights and clusters."""
    outcomes, cluster = slices.outcomes_of(model), model.roles.cluster
    if cluster is None:
        return outcomes
    return lambda frame: outcomes(frame).replace(cluster=_cluster_numbers(frame.columns[cluster]))


def _cluster_numbers(column: Column) -> Ints:
    """Numbers that every part agrees on without a round to list the clusters."""
    if isinstance(column, Numbers):
        return (column.values + 0.0).view(np.int64)
    used, places = np.unique(column.codes, return_inverse=True)
    digests = (hashlib.blake2b(column.levels[i].encode(), digest_size=8).digest() for i in used)
    return np.frombuffer(b"".join(digests), np.int64)[places]
