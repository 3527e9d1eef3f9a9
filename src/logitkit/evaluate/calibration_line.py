"""The calibration intercept and slope: the outcome refitted on the log odds (Cox 1958)."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.block import NOTHING, Block
from logitkit.data.design import design_matrix, uncentred
from logitkit.data.from_arrays import split
from logitkit.errors import LogitkitError
from logitkit.evaluate.ranking import Ranking, merge
from logitkit.families.family import to_probabilities
from logitkit.solve.loop import FULL
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise

#: Plain Newton steps are tried on so many scores, none of them farther than this from even odds.
_FEW_SCORES, _MODERATE_LOG_ODDS = 50_000, 30.0
_TOLERANCE = 1e-10


class CalibrationLine(NamedTuple):
    """The refitted log odds are a fold's intercept plus the slope times the model's own."""

    #: The figure reported: the intercept, or the slope.
    value: float
    #: By fold; NaN for one that took no part. Empty if the value is not finite.
    intercepts: Floats = NOTHING
    #: None where it is held at 1.
    slope: float | None = None


class Influence(NamedTuple):
    """At each score of a fold: the refitted probability, and how far a residual moves the value."""

    p: Floats
    per_residual: Floats


def intercept(folds: Sequence[Ranking], tolerance: float = _TOLERANCE) -> CalibrationLine:
    """The shift in log odds that makes the mean probability right."""
    ranking = merge(folds)
    if not ranking.pairs > 0:
        return CalibrationLine(math.nan)
    if (found := _by_newton_steps(ranking, tolerance, free_slope=False)) is None:
        weight = ranking.events + ranking.others
        rows = Block(np.empty((len(weight), 0)), 1, y=ranking.events / weight, weight=weight)
        found = _by_solver(rows.replace(offset=ranking.middles()))
    if found is None:
        return CalibrationLine(math.nan)
    return CalibrationLine(float(found[0]), np.full(len(folds), found[0]))


def slope(
    folds: Sequence[Ranking], rows_per_weight: float = 1.0, tolerance: float = _TOLERANCE
) -> CalibrationLine:
    """The slope of the outcome on the log odds, with an intercept for each fold."""
    takes_part = np.array([ranking.pairs > 0 and len(ranking.scores) > 1 for ranking in folds])
    informative = list(compress(folds, takes_part))
    if not informative:
        return CalibrationLine(math.nan)
    if all(_all_below(ranking.others, ranking.events) for ranking in informative):
        return CalibrationLine(math.inf)
    if all(_all_below(ranking.events, ranking.others) for ranking in informative):
        return CalibrationLine(-math.inf)
    found = (
        _by_newton_steps(informative[0], tolerance, free_slope=True)
        if len(informative) == 1
        else None
    )
    if found is None and (found := _by_solver(_with_fold_columns(informative))) is None:
        return CalibrationLine(math.nan)
    intercepts, value = np.full(len(folds), np.nan), float(found[1])
    intercepts[takes_part] = found[0] + np.append(0.0, found[2:])
    if len(informative) > 1:
        # An intercept for every m rows inflates a slope by about m / (m - 1): twofold for pairs.
        weight = sum(float(ranking.events.sum() + ranking.others.sum()) for ranking in informative)
        value *= 1 - 1 / max(weight * rows_per_weight / len(informative), 2.0)
    return CalibrationLine(value, intercepts, float(found[1]))


def _with_fold_columns(folds: Sequence[Ranking]) -> Block:
    z = np.concatenate([ranking.middles() for ranking in folds])
    events = np.concatenate([ranking.events for ranking in folds])
    weight = events + np.concatenate([ranking.others for ranking in folds])
    rows = Block(z[:, None], 1 + len(folds), y=events / weight, weight=weight)
    if len(folds) == 1:
        return rows
    slots = np.array([0, *range(2, 1 + len(folds))], np.int32)  # the first fold is the reference
    return rows.replace(codes=np.repeat(slots, [len(ranking.scores) for ranking in folds])[:, None])


def _all_below(low: Floats, high: Floats) -> bool:
    """Whether two classes are apart or meet at one score, so that no finite slope is best."""
    return bool(len(low) - 1 - (low[::-1] > 0).argmax() <= (high > 0).argmax())


def _by_newton_steps(ranking: Ranking, tolerance: float, free_slope: bool) -> Floats | None:
    """The intercept and slope, if a few Newton steps from perfect calibration find them.

    A bootstrap needs a thousand such small fits, for which the solver's planning is too slow.
    """
    z, events = ranking.middles(), ranking.events
    if len(z) > _FEW_SCORES or max(-z[0], z[-1]) > _MODERATE_LOG_ODDS:
        return None
    weight, middle = events + ranking.others, float(z[len(z) // 2])
    x, level, slope = z - middle, middle, 1.0
    for _ in range(8):
        p = to_probabilities(level + slope * x)
        expected = weight * p
        residual, curvature = events - expected, expected * (1 - p)
        score, information, slope_step = float(residual.sum()), float(curvature.sum()), 0.0
        if not information > 0:
            break
        if free_slope:
            curvature *= x
            mean = float(curvature.sum()) / information
            if not (spread := float(curvature @ x) - information * mean * mean) > 0:
                break
            slope_step = (float(residual @ x) - mean * score) / spread
            score -= information * mean * slope_step
        level_step = score / information
        level, slope = level + level_step, slope + slope_step
        length = abs(level_step) + abs(slope_step)
        if length < math.sqrt(tolerance):  # a Newton step leaves an error of about its square
            return np.array([level - slope * middle, slope])
        if not length < _MODERATE_LOG_ODDS:
            break
    return None


def _by_solver(block: Block) -> Floats | None:
    """The coefficients by slot: sought from perfect calibration, then from the solver's start."""
    design = design_matrix(split(block))
    perfect = np.zeros(block.width)
    if len(design.centre):
        perfect[:2] = design.centre[0], 1.0
    for start in (perfect, None):
        try:
            solution = optimise(Objective(design), FULL, start, 100)
        except LogitkitError:
            continue
        if solution.status == "converged":
            return uncentred(solution.theta, design.centre)
    return None


def _refitted(
    line: CalibrationLine, folds: Sequence[Ranking]
) -> Iterator[tuple[Floats, Floats, float]]:
    """By fold: the probabilities, the column that informs the value, and its information."""
    for ranking, level in zip(folds, line.intercepts, strict=True):
        z = ranking.middles()
        if math.isnan(level):
            yield np.zeros(len(z)), np.zeros(len(z)), 0.0
            continue
        p = to_probabilities(level + (z if line.slope is None else line.slope * z))
        curvature = (ranking.events + ranking.others) * p * (1 - p)
        total = float(curvature.sum())
        if line.slope is None or not total:
            yield p, np.broadcast_to(float(total > 0), len(z)), total
        else:
            column = z - float(curvature @ z) / total  # what the fold's intercept leaves of it
            yield p, column, float((curvature * column) @ column)


def _shrinkage(line: CalibrationLine) -> float:
    return line.value / line.slope if line.slope else 1.0


def standard_error(
    line: CalibrationLine, folds: Sequence[Ranking], rows_per_weight: float
) -> float:
    """Wald's, for independent rows."""
    if not math.isfinite(line.value):
        return math.nan
    information = rows_per_weight * sum(part[2] for part in _refitted(line, folds))
    return _shrinkage(line) / math.sqrt(information) if information > 0 else math.nan


def influences(line: CalibrationLine, folds: Sequence[Ranking]) -> list[Influence]:
    """By fold, for a sandwich. They are zero where the value has no error."""
    parts = list(_refitted(line, folds)) if math.isfinite(line.value) else []
    if not (information := sum(part[2] for part in parts)) > 0:
        return [Influence(*np.zeros((2, len(ranking.scores)))) for ranking in folds]
    return [Influence(p, column * (_shrinkage(line) / information)) for p, column, _ in parts]
