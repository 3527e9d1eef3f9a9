"""`model.recalibrate`: the intercept and one overall slope, refitted to new rows.

The new log odds are a + b × the old (Steyerberg and others 2004). An offset keeps its coefficient
of 1, and the cutpoints of an ordinal model or the intercepts of a multinomial one are all refitted.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.analysis.judging import is_sampled
from logitkit.arrays import Floats
from logitkit.data.block import Block
from logitkit.data.design import design_matrix, uncentred, without_columns
from logitkit.errors import DataError, OptionError, OutcomeError, SeparationError
from logitkit.families.multinomial import Multinomial
from logitkit.feedback import notify
from logitkit.fitting import restore
from logitkit.fitting.options import Options
from logitkit.fitting.record import Fit
from logitkit.fitting.result import Result, Training
from logitkit.formula.encoded import Rows
from logitkit.formula.encoding import check_unseen
from logitkit.inference.estimate import Estimate
from logitkit.inference.stats import Stats, for_sampled_rows, summarise
from logitkit.solve.loop import EXACT
from logitkit.solve.maximum import not_converged
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise
from logitkit.tables.reading import Reading
from logitkit.words import listed

#: The slope of K classes is found among K² coefficients.
_MOST_CLASSES = 40
_NO_ERRORS = (
    "A recalibrated model has no standard errors, tests or likelihood: those of the original fit "
    "no longer hold. Its counts are those of the rows that it was recalibrated on."
)


def recalibrate(
    fit: Fit,
    data: Any,
    slope: bool = True,
    *,
    unseen: str = "missing",
    reading: Reading | None = None,
    memory_limit: str | int | None = None,
) -> Fit:
    _check(fit, data, slope)
    check_unseen(unseen)
    rows = _estimable(fit, restore.rows_for(fit, data, reading, memory_limit, unseen))
    shifts, factor, extras = _refitted(fit, rows, slope)
    estimate = _rescaled(fit.estimate, shifts, factor, extras)
    design = design_matrix(rows.blocks, len(fit.classes))
    design = replace(design, source=rows.blocks.derive(estimate.centred))
    objective = Objective(design, estimate.family)
    loss = objective.evaluate(estimate.theta).loss
    stats = _stats(fit, rows, objective, loss, len(fit.classes) - 1 + int(slope))
    if factor <= 0:
        notify(
            f"The recalibration slope is {factor:.3g}, which reverses every effect: on these rows "
            "the model ranks no better than chance. Check the outcome's coding, or fit anew."
        )
    for warning in rows.warnings:
        notify(warning)
    account = _account(fit, stats, shifts, factor if slope else None)
    result = Result(estimate, stats, notices=[_NO_ERRORS], warnings=[account, *rows.warnings])
    options = Options(
        cov="model" if fit.options.cov == "model" else None, threshold=fit.options.threshold,
        costs=fit.options.costs, sampling=is_sampled(fit, rows),
    )  # fmt: skip
    training = Training(rows, design, objective, estimate.theta, loss)
    new = Fit(fit.formula, fit.encoding, fit.outcome, fit.roles, options, result, training)
    if new.threshold != fit.threshold:
        new.threshold = fit.threshold
    return new


def _check(fit: Fit, data: Any, slope: Any) -> None:
    fit.require("probabilities", "recalibrate")
    fit.require("equation", "recalibrate")
    if not isinstance(slope, bool | np.bool_):
        raise OptionError(f"slope must be True or False, not {slope!r}.")
    if data is None:
        raise OptionError("recalibrate needs data: the new rows, with their outcomes.")
    if not fit.encoding.intercept:
        raise OptionError("recalibrate refits the intercept, and this model has none.")
    if fit.remedy == "limit":
        raise OptionError(
            "recalibrate cannot scale the infinite coefficients of separation='limit'. Fit with "
            "separation='shrink'."
        )
    if fit.family.equations > 1 and len(fit.classes) > _MOST_CLASSES:
        raise OptionError(
            f"recalibrate takes multinomial models of up to {_MOST_CLASSES} classes, not "
            f"{len(fit.classes):,}."
        )


def _estimable(fit: Fit, rows: Rows) -> Rows:
    estimate = fit.estimate
    if estimate.dependences is None:
        return rows

    def kept(block: Block) -> Block:
        unknown = estimate.not_estimable(block) if len(block) else None
        return block if unknown is None else block.take(np.flatnonzero(~unknown))

    blocks = rows.blocks.derive(kept).store()
    if not (lost := rows.blocks.sum(len) - blocks.sum(len)):
        return rows
    frames = rows.typed
    if frames is not None:
        encode = fit.table_encoding.block
        frames = frames.derive(
            lambda frame: frame.take(
                np.isin(frame.positions, kept(encode(frame, "average")[0]).row_positions())
            )
        )
    notify(f"Rows whose probability is not estimable are left out: {lost:,}.")
    return replace(rows, blocks=blocks, typed=frames, n_dropped=rows.n_dropped + lost)


def _as_predictors(estimate: Estimate, block: Block) -> Block:
    """The old linear predictors as the only columns: each class's against the first, if several."""
    family, columns = estimate.family, estimate.centred(block).replace(offset=None)
    if not len(block):
        dense = np.empty((0, family.outcomes_compared - 1))
    elif family.equations == 1:
        dense = family.predictors(columns, estimate.theta).T
    else:
        by_class = family.log_odds(columns, estimate.theta)
        dense = by_class[:, 1:] - by_class[:, :1]
    bare = without_columns(block).replace(averaged=None)
    return bare.replace(dense=np.ascontiguousarray(dense), width=1 + dense.shape[1])


def _refitted(fit: Fit, rows: Rows, slope: bool) -> tuple[Floats, float, Floats]:
    """What is added to each equation, what multiplies them all, and the new extra parameters."""
    estimate, classes = fit.estimate, len(fit.classes)
    family = fit.family if fit.family.equations == 1 else Multinomial.with_baseline(classes)
    design = design_matrix(rows.blocks.derive(partial(_as_predictors, estimate)).store(), classes)
    if absent := [c for c, n in zip(fit.classes, design.class_weights, strict=True) if not n]:
        raise OutcomeError(f"recalibrate needs rows of each class, and none has {listed(absent)}.")
    if slope and not design.moments()[1][1:].any():
        raise DataError(
            "The model gives all these rows the same log odds, so there is no slope to refit. Use "
            "slope=False."
        )
    objective, start = Objective(design, family), family.start(design)
    if slope:
        solution = optimise(objective, EXACT, start, held=_ties(objective), stop_if_diverging=True)
    else:
        family.by_slot(start)[:, 1:] = np.eye(family.equations)
        constants = family.by_parameter(np.arange(design.width) == 0, True)
        solution = optimise(objective.but(free=constants), EXACT, start)
    if solution.status != "converged" and not slope:
        raise not_converged(solution)
    if solution.status != "converged":
        raise SeparationError(
            "The model's log odds separate the outcomes of these rows, so no slope is best. Use "
            "slope=False, or more rows."
        )
    by_slot = family.by_slot(solution.theta)
    extras = solution.theta[len(solution.theta) - family.extras :]
    return uncentred(by_slot.T, design.centre)[0], float(by_slot[0, 1]), extras


def _ties(objective: Objective) -> Floats | None:
    """The functions that are zero if each equation has the same slope, on its own column alone."""
    if objective.family.equations == 1:
        return None
    functions, slopes = np.eye(objective.size), objective.by_slot(np.arange(objective.size))[:, 1:]
    functions[slopes[0, 0], slopes.diagonal()] = -1.0
    return functions[:, slopes.ravel()[1:]]


def _rescaled(estimate: Estimate, shifts: Floats, factor: float, extras: Floats) -> Estimate:
    family, theta = estimate.family, factor * estimate.theta
    if family.equations > len(shifts):  # without a baseline class, the intercepts sum to zero
        shifts = np.append(0.0, shifts) - shifts.sum() / family.equations
    family.by_slot(theta)[:, 0] += shifts
    theta[len(theta) - family.extras :] = extras
    return Estimate(
        theta, estimate.centre, family, estimate.width, estimate.estimated,
        dependences=estimate.dependences,
    )  # fmt: skip


def _stats(fit: Fit, rows: Rows, objective: Objective, loss: float, rank: int) -> Stats:
    """Those of the new rows. The loss is kept only so that the rows can be known again."""
    stats = summarise(objective.design, objective, loss, rank, testable=False)
    if is_sampled(fit, rows):
        stats = for_sampled_rows(stats, fit.family.outcomes_compared - 1)
    return replace(
        stats, loglik=math.nan, deviance=math.nan, null_deviance=math.nan, mcfadden_r2=math.nan,
        rows_dropped=rows.n_dropped, missing=rows.missing,
    )  # fmt: skip


def _account(fit: Fit, stats: Stats, shifts: Floats, factor: float | None) -> str:
    done = [] if factor is None else [f"the log odds were multiplied by {factor:.4g}"]
    if fit.outcome.by_class:
        constants = "intercepts" if fit.family.has_intercept else "cutpoints"
        done.append(f"the {constants} were refitted")
    else:
        done.append(f"{shifts[0]:+.4g} was added to {'them' if done else 'the log odds'}")
    return (
        f"Recalibrated on {stats.rows_used:,} rows, from a model of {fit.stats.rows_used:,}: "
        f"{', and '.join(done)}."
    )
