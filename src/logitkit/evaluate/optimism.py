"""Correcting scores for optimism (Efron 1983; Harrell, Lee and Mark 1996).

A model refitted to a resample scores better there than on the rows that the resample came from.
The mean of that gap estimates how far the model's own rows flatter it.
"""

import math
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.source import Source
from logitkit.evaluate import calibration_line
from logitkit.evaluate.discrimination import area_under_roc
from logitkit.evaluate.evaluation import Evaluation, mean_of_defined
from logitkit.evaluate.ranking import Ranking, grouped
from logitkit.evaluate.scores import Bootstrap, ClassScores, Correction
from logitkit.evaluate.totals import Scored, collect
from logitkit.families.family import to_probabilities
from logitkit.kernels import link

_BY_CLASS = ("auc", "calibration_intercept", "calibration_slope")
_OVERALL = ("log_loss", "brier")
#: For a refit's calibration, beside the noise of resampling.
_REFIT_TOLERANCE = 1e-5
_RANGES = {"auc": (0.0, 1.0), "log_loss": (0.0, math.inf), "brier": (0.0, math.inf)}


def figures(rows: Source[Scored], classes: int) -> Floats:
    """The scores to correct, `_BY_CLASS` and then `_OVERALL`, with a column for each class."""
    totals = collect(rows, classes, 0.5)
    overall = np.array([totals.sums.loss, totals.sums.brier]) / totals.sums.confusion.sum()
    return np.array([[*_of_ranking(ranking), *overall] for ranking in totals.rankings()]).T


def both_figures(rows: Scored, shares: Floats) -> tuple[Floats, Floats]:
    """For two classes: the `figures` of a resample with these shares, and those of all the rows.

    They take one sort, and one loss for each row.
    """
    order = np.argsort(rows.scores)
    z, y, shares = rows.scores[order], rows.y[order], shares[order]
    weight = rows.weights()[order]
    events, p, terms = weight * y, to_probabilities(z), np.empty((3, len(y)))
    others = weight - events
    link.row_terms(z, y, weight, terms)
    terms[1], terms[2] = others * np.square(p) + events * np.square(1 - p), weight
    drawn = np.flatnonzero(shares > 0)
    times = shares[drawn]
    own = grouped(z[drawn], events[drawn] * times, others[drawn] * times)

    def column(ranking: Ranking, sums: Floats) -> Floats:
        return np.array([*_of_ranking(ranking), *(sums[:2] / sums[2])])[:, None]

    return column(own, terms @ shares), column(grouped(z, events, others), terms.sum(axis=1))


def _of_ranking(ranking: Ranking) -> tuple[float, float, float]:
    return (
        area_under_roc(ranking),
        calibration_line.intercept([ranking], tolerance=_REFIT_TOLERANCE).value,
        calibration_line.slope([ranking], tolerance=_REFIT_TOLERANCE).value,
    )


def corrected(apparent: Evaluation, on_resamples: Floats, on_all_rows: Floats) -> Evaluation:
    """The last two have each refit's `figures`."""
    by_class, table = list(apparent.by_class), {}
    for row, name in enumerate(_BY_CLASS):
        found = [
            _correction(
                name, getattr(scores, name), on_resamples[:, row, k], on_all_rows[:, row, k]
            )
            for k, scores in enumerate(by_class)
        ]
        by_class = [_moved(scores, name, one) for scores, one in zip(by_class, found, strict=True)]
        # The mean of the classes' Monte Carlo errors is a bound on the error of their mean.
        table[name] = Correction(*map(mean_of_defined, zip(*found, strict=True)))
    for row, name in enumerate(_OVERALL, len(_BY_CLASS)):
        pair = on_resamples[:, row, 0], on_all_rows[:, row, 0]
        table[name] = _correction(name, getattr(apparent, name), *pair)
    changes = {name: found.corrected for name, found in table.items()}
    if len(by_class) == 1:
        changes |= {f"{name}_ci": getattr(by_class[0], f"{name}_ci") for name in _BY_CLASS}
    scores = replace(apparent, by_class=by_class, **changes)  # type: ignore[arg-type]
    scores.tails, scores.bootstrap = apparent.tails, Bootstrap(len(on_resamples), table)
    return scores


def _correction(name: str, apparent: float, own: Floats, tested: Floats) -> Correction:
    own, tested = own[np.isfinite(tested)], tested[np.isfinite(tested)]
    if not len(tested) or math.isnan(apparent):
        return Correction(apparent, math.nan, math.nan, math.nan)
    # On separated rows the calibration slope is infinite, which says nothing of the optimism. The
    # refit's slope on all the rows is then itself the estimate of the corrected slope.
    if math.isinf(apparent):
        estimates = tested
    else:
        estimates = apparent - np.where(np.isfinite(own), own, apparent) + tested
    value = float(np.clip(estimates.mean(), *_RANGES.get(name, (-math.inf, math.inf))))
    error = float(estimates.std(ddof=1)) / math.sqrt(len(tested)) if len(tested) > 1 else math.nan
    return Correction(apparent, apparent - value, value, error)


def _moved(scores: ClassScores, name: str, found: Correction) -> ClassScores:
    """The interval moves with the score (Noma and others 2021)."""
    limits = np.subtract(getattr(scores, f"{name}_ci"), found.optimism)
    low, high = limits.clip(*_RANGES.get(name, (-math.inf, math.inf))).tolist()
    return replace(scores, **{name: found.corrected, f"{name}_ci": (low, high)})  # type: ignore[arg-type]
