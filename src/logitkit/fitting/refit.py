"""Fitting a model again on other weights: the one way to a fold's or a resample's fit."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.errors import OutcomeError
from logitkit.feedback import Notice
from logitkit.fitting.estimation import fit_rows
from logitkit.fitting.options import Options
from logitkit.formula.encoded import Rows, outcome_block
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import numbers_in
from logitkit.formula.labels import Folding
from logitkit.formula.levels import group_numbers
from logitkit.formula.prepare import prepare_frames
from logitkit.inference.estimate import Estimate
from logitkit.tables.columns import Frame, Numbers

#: From a block of `units` to what each of its rows' weights is multiplied by.
Shares: TypeAlias = Callable[[Block], Floats]

_WEIGHT = "\0weight"  # no column of a formula can have this name


def units(rows: Rows) -> Source[Block]:
    """What folds and resamples are drawn by: the rows' outcomes, weights and clusters."""
    return rows.blocks if rows.typed is None else rows.typed.derive(lambda f: _unit_block(rows, f))


def _unit_block(rows: Rows, frame: Frame) -> Block:
    block, roles = outcome_block(rows.outcome, rows.roles, frame), rows.roles
    if roles.cluster is None:
        return block
    folding = Folding.NONE if roles.keep_case else Folding.ALL
    return block.replace(cluster=group_numbers(frame.columns[roles.cluster], folding))


@dataclass
class Refit:
    #: All the rows, as the whole model had them.
    rows: Rows
    #: What the refit learnt anew from a table; None for arrays.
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
            return Refit(rows, None, fit_rows(replace(rows, blocks=kept), options).estimate)
        relearnt = _relearnt(rows, rows.formula, shares)
        assert isinstance(relearnt.encoding, Encoding)
        return Refit(rows, relearnt.encoding, fit_rows(relearnt, options).estimate)


def _relearnt(rows: Rows, formula: str, shares: Shares) -> Rows:
    weights = rows.roles.weights

    def reweighted(frame: Frame) -> Frame:
        share = shares(_unit_block(rows, frame))
        weight = Numbers(share if weights is None else share * numbers_in(frame, weights))
        return Frame(frame.columns | {_WEIGHT: weight}, frame.positions).take(np.flatnonzero(share))

    roles = replace(rows.roles, weights=_WEIGHT)
    found = prepare_frames(formula, rows.frames.derive(reweighted), roles, rows.outcome)
    for absent in (label for label in rows.outcome.classes if label not in found.outcome.classes):
        raise OutcomeError(f"No row with the outcome {absent!r} is left.")
    return found


def _weighed(block: Block, share: Floats) -> Block:
    if block.weight is not None or ((share != 0) & (share != 1)).any():
        block = block.replace(weight=block.weights() * share)
    return block.take(np.flatnonzero(share))
