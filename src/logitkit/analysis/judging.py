"""What every kind of evaluation shares: scoring the rows, and saying what the scores rest on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.analysis import scoring
from logitkit.analysis.row_groups import RowGroups
from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.errors import DataError
from logitkit.evaluate.evaluation import Evaluation, Fold, from_folds
from logitkit.evaluate.scores import ScoresByGroup
from logitkit.evaluate.totals import Scored, collect
from logitkit.feedback import notify
from logitkit.fitting.mixed_checks import random_part
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.inference.estimate import NOT_ESTIMABLE, Estimate
from logitkit.words import listed


class Cut(NamedTuple):
    threshold: float
    #: Those that set it, if any did.
    costs: tuple[float, float] | None = None

    @classmethod
    def of(cls, fit: Fit) -> "Cut":
        unchanged = fit.threshold == fit.options.decision_threshold
        return cls(fit.threshold, fit.options.costs if unchanged else None)


def is_sampled(fit: Fit, rows: Rows) -> bool:
    """New rows may have sampling weights although the model's rows did not."""
    if fit.options.cov == "model":  # which says that fractional weights are counts all the same
        return False
    return fit.options.sampling or rows.roles.sampling


def scored(estimate: Estimate, block: Block) -> Scored:
    """The rows whose scores the model can estimate."""
    classes, left_out = estimate.family.classes, 0
    if len(block) and (unknown := estimate.not_estimable(block)) is not None and unknown.any():
        block, left_out = block.take(np.flatnonzero(~unknown)), int(unknown.sum())
    positions = block.row_positions()
    if not len(block):
        nothing = np.empty(0 if classes == 2 else (0, classes))
        return Scored(nothing, np.empty(0), block.weight, None, left_out, positions)
    scores = estimate.log_odds(block)
    return Scored(scores, block.outcomes(), block.weight, block.cluster, left_out, positions)


@dataclass(frozen=True)
class Judging:
    """A model, the rows to judge it on, and how."""

    fit: Fit
    rows: Rows
    cut: Cut
    groups: RowGroups | None = None

    def fold(self, estimate: Estimate, blocks: Source[Block], folds: int = 1) -> Fold:
        """Score some rows, which are one of so many `folds`."""
        rows = blocks.derive(partial(scored, estimate))
        return self._collected(rows if self.groups is None else rows.store(), folds)

    def _collected(self, rows: Source[Scored], folds: int) -> Fold:
        return Fold(rows, collect(rows, len(self.fit.classes), self.cut.threshold, folds))

    def scores(self, folds: Sequence[Fold], kind: str, /, **about: Any) -> Evaluation:
        """`about` goes to `from_folds`."""
        sums = [fold.totals.sums for fold in folds]
        used, not_estimable = sum(s.rows for s in sums), sum(s.not_estimable for s in sums)
        if not used:
            cause = NOT_ESTIMABLE if not_estimable else "it lacks a value or has no weight"
            raise DataError(f"There are no rows to score. For each, {cause}.")
        about = {"rows_used": used, "rows_dropped": self.rows.n_dropped + not_estimable} | about
        scores = self._from_folds(folds, kind, about)
        if self.rows.missing:
            gaps = listed(f"{name} {n:,}" for name, n in self.rows.missing.items())
            scores.notes.append(
                f"Rows with a missing value or an unseen category are not scored: {gaps}."
            )
        if not_estimable:
            scores.notes.append(scoring.not_estimable_notice(not_estimable))
            notify(scores.notes[-1])
        scores.notes.extend(_method_notes(scores))
        scores.notes.extend(self._design_notes(kind, any(s.clustered for s in sums)))
        if self.groups is not None:
            by_label = dict(self._by_group(self.groups, folds, kind, about))
            scores.grouping = ScoresByGroup(self.groups.name, by_label)
        return scores

    def _from_folds(self, folds: Sequence[Fold], kind: str, about: dict[str, Any]) -> Evaluation:
        outcome = self.fit.outcome
        labels = ("failure", "success") if outcome.kind == "counts" else map(str, outcome.classes)
        return from_folds(
            folds, tuple(labels), self.cut.threshold, is_sampled(self.fit, self.rows),
            rows=kind, costs=self.cut.costs,
            outcome=outcome.describe() if len(outcome.classes) == 2 else outcome.name, **about,
        )  # fmt: skip

    def _by_group(
        self, groups: RowGroups, folds: Sequence[Fold], kind: str, about: dict[str, Any]
    ) -> Iterator[tuple[str, Evaluation]]:
        for number, label in enumerate(groups.labels):
            members = partial(_members, groups, number)
            parts = [self._collected(fold.rows.derive(members), len(folds)) for fold in folds]
            if not (used := sum(part.totals.sums.rows for part in parts)):
                continue
            if len(folds) > 1:  # a row may be in several
                found = (fold.rows.map(lambda part: part.positions) for fold in parts)
                used = len(np.unique(np.concatenate([p for each in found for p in each])))
            own = {"rows_used": used, "rows_dropped": 0, "all_fitted": False}
            scores = self._from_folds(parts, kind, about | own)
            scores.notes.extend(_method_notes(scores))
            yield label, scores

    def _design_notes(self, kind: str, clustered: bool) -> Iterator[str]:
        if clustered:
            yield "Intervals and tests allow for the clusters."
        elif self.fit.roles.cluster is not None:
            yield "These rows have no clusters, so intervals treat them as independent."
        if (random := random_part(self.rows)) is not None:
            yield (
                f"The clusters are the groups of {random.groupings[random.outermost].name}. A "
                "group that was fitted is scored with its effect, and a new one by averaging."
            )
        if is_sampled(self.fit, self.rows):
            yield "Intervals and tests take the weights as sampling weights."
        if self.fit.options.prevalence is not None and kind != "new":
            yield "The intercept suits the population, so it is miscalibrated on this sample."


def _members(groups: RowGroups, number: int, part: Scored) -> Scored:
    return part.take(np.flatnonzero(groups.numbers[part.positions] == number))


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
