"""Fitting a model again on other weights: the one way to a fold's or a resample's fit."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.block import Block
from logitkit.data.design import design_matrix
from logitkit.data.source import Source
from logitkit.errors import OutcomeError
from logitkit.feedback import Notice
from logitkit.fitting.estimation import fit_rows
from logitkit.fitting.mixed_checks import random_part
from logitkit.fitting.options import Options
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows, outcome_block
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import numbers_in
from logitkit.formula.labels import Folding
from logitkit.formula.levels import group_numbers
from logitkit.formula.operations import OPERATIONS
from logitkit.formula.prepare import prepare_frames
from logitkit.inference.estimate import Estimate
from logitkit.solve.loop import Accuracy
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER, optimise
from logitkit.tables.columns import Frame, Numbers

#: From a block of `units` to what each of its rows' weights is multiplied by.
Shares: TypeAlias = Callable[[Block], Floats]

#: For a refit that needs no errors. To prove it so near an optimum is to rule out separation.
_NEAR = Accuracy(1e-4)
_WEIGHT = "\0weight"  # no column of a formula can have this name


def units(rows: Rows) -> Source[Block]:
    """What folds and resamples are drawn by: the rows' outcomes, weights and clusters."""
    return rows.blocks if rows.typed is None else rows.typed.derive(lambda f: _unit_block(rows, f))


def _unit_block(rows: Rows, frame: Frame) -> Block:
    block, roles = outcome_block(rows.outcome, rows.roles, frame), rows.roles
    if rows.survey is not None and rows.survey.strata is not None:
        return block.replace(**rows.survey.numbers(frame))
    if (random := random_part(rows)) is not None:
        groups = random.groupings[random.outermost]
        return block.replace(cluster=groups.clusters(frame, groups.numbers(frame)))
    if roles.cluster is None:
        return block
    folding = Folding.NONE if roles.keep_case else Folding.ALL
    return block.replace(cluster=group_numbers(frame.columns[roles.cluster], folding))


@dataclass
class Refit:
    #: All the rows, as the whole model had them.
    rows: Rows
    #: What the refit learnt anew from a table; None if the rows' own blocks serve.
    encoding: Encoding | None
    estimate: Estimate

    def blocks(self, shares: Shares, unseen: str = "average") -> Source[Block]:
        """The rows on other weights as this fit encodes them, less those that it cannot."""
        rows, encoding = self.rows, self.encoding
        if encoding is None:
            return rows.blocks.derive(lambda block: _weighed(block, shares(block)))

        def encoded(frame: Frame) -> Block:
            bare = _unit_block(rows, frame)
            share = shares(bare)
            bare = _weighed(bare, share)
            block, gaps = encoding.block(frame.take(np.flatnonzero(share)), unseen)
            block = block.replace(y=bare.y, weight=bare.weight, cluster=bare.cluster)
            return block.take(np.flatnonzero(~gaps.unusable))

        return rows.frames.derive(encoded)


def refit(rows: Rows, options: Options, shares: Shares) -> Refit:
    """Every step is taken anew: levels, centres, knots and the choice of a penalty."""
    # Errors are not needed, and an infinite coefficient would make a held-out loss infinite.
    inner_folds = options.cv if options.alpha == "cv" else None
    options = replace(options, cv=inner_folds, cov="model", separation="shrink", clustered=False)
    with warnings.catch_warnings(action="ignore", category=Notice):
        if rows.typed is None or rows.formula is None:
            kept = rows.blocks.derive(lambda block: _weighed(block, shares(block))).store()
            part = replace(rows, blocks=kept, n_read=0)
            return Refit(rows, None, fit_rows(part, options).estimate)
        relearnt = _relearnt(rows, rows.formula, shares)
        assert isinstance(relearnt.encoding, Encoding)
        return Refit(rows, relearnt.encoding, fit_rows(relearnt, options).estimate)


@dataclass
class Refitter:
    """Many refits of one model. Each gives what `refit` does, from the model's optimum if it can.

    It can where the fit is by plain maximum likelihood and the columns are the same on any rows.
    A refit that meets separation or a level with no rows then goes the long way.
    """

    fit: Fit
    rows: Rows
    #: The same with the blocks that `Shares` take; None if no refit can take the short way.
    settled: Rows | None

    @classmethod
    def of(cls, fit: Fit) -> "Refitter":
        training, options = fit.training(), fit.options
        rows, maximum = training.rows, training.maximum
        plain = not options.firth and options.solver == "auto" and options.prevalence is None
        regular = maximum is not None and maximum.separated is None and maximum.rank is None
        if not plain or not regular or _learns_from_rows(rows):
            return cls(fit, rows, None)
        if rows.typed is None or rows.roles.cluster is None:
            return cls(fit, rows, rows)
        numbered_as_units = Refit(rows, fit.table_encoding, fit.estimate).blocks(all_rows).store()
        return cls(fit, rows, replace(rows, blocks=numbered_as_units))

    def refit(self, options: Options, shares: Shares) -> Refit:
        found = None if self.settled is None else self._nearby(self.settled, options, shares)
        return found or refit(self.rows, options, shares)

    def _nearby(self, rows: Rows, options: Options, shares: Shares) -> Refit | None:
        whole, encoding = self.fit.estimate, rows.encoding
        kept = rows.blocks.derive(lambda block: _weighed(block, shares(block)))
        design = design_matrix(kept, whole.family.classes, encoding.intercept, whole.centre)
        if not design.class_weights.all():
            return None
        objective, max_iter = Objective(design, whole.family), options.max_iter or MAX_ITER
        solution = optimise(
            objective, _NEAR, whole.theta, max_iter, if_singular="stop", stop_if_diverging=True
        )
        if solution.status != "converged":
            return None
        found = Estimate(solution.theta, whole.centre, whole.family, whole.width, whole.estimated)
        return Refit(rows, None, found)


def all_rows(block: Block) -> Floats:
    return np.ones(len(block))


def _learns_from_rows(rows: Rows) -> bool:
    """Whether other rows might give other columns: by knots, centres, pooling or medians."""
    if not isinstance(rows.encoding, Encoding):
        return False
    written = " ".join(factor.text for factor in rows.encoding.factors)
    calls = set(re.findall(r"(\w+)\s*\(", written)) - {"C", "I", *OPERATIONS}
    return bool(calls) or "min_count" in written or rows.roles.incomplete != "drop"


def _relearnt(rows: Rows, formula: str, shares: Shares) -> Rows:
    weights = rows.roles.weights

    def reweighted(frame: Frame) -> Frame:
        share = shares(_unit_block(rows, frame))
        weight = Numbers(share if weights is None else share * numbers_in(frame, weights))
        return Frame(frame.columns | {_WEIGHT: weight}, frame.positions).take(np.flatnonzero(share))

    roles = replace(rows.roles, weights=_WEIGHT)
    found = prepare_frames(formula, rows.frames.derive(reweighted), roles, rows.outcome)
    for label in rows.outcome.classes:
        if label not in found.outcome.classes:
            raise OutcomeError(f"No row with the outcome {label!r} is left.")
    return replace(found, n_read=0)


def _weighed(block: Block, share: Floats) -> Block:
    if block.weight is not None or ((share != 0) & (share != 1)).any():
        block = block.replace(weight=block.weights() * share)
    return block if share.all() else block.take(np.flatnonzero(share > 0))
