"""The rows in equal slices by risk: the gains by tenth, and the smooth calibration curve.

Rows that tie across a cut are shared between its sides. Over folds, a slice joins the same slice
of each, for the reason that `discrimination` gives.
"""

from collections.abc import Sequence

import numpy as np

from logitkit.arrays import Floats
from logitkit.evaluate.calibration import probabilities
from logitkit.evaluate.ranking import Ranking

_SLICES, _CURVE_POINTS = 200, 60
#: The share of the rows that each point of the curve rests on (Austin and Steyerberg 2014).
_SPAN = 0.75
#: With fewer distinct predictions than this, the groups of risk say all that there is to say.
_FEWEST_SCORES = 20


def risk_slices(folds: Sequence[Ranking]) -> Floats:
    """Rows of each slice's weight, expected events and observed events, from the lowest risk."""
    slices = np.zeros((3, _SLICES))
    for ranking in folds:
        weight = ranking.events + ranking.others
        running = np.zeros((2, len(weight) + 1))
        np.cumsum(weight, out=running[0, 1:])
        cuts = np.linspace(0, running[0, -1], _SLICES + 1)
        slices[0] += np.diff(cuts)
        for row, values in enumerate((weight * probabilities(ranking), ranking.events), 1):
            np.cumsum(values, out=running[1, 1:])
            slices[row] += np.diff(np.interp(cuts, running[0], running[1]))
    return slices


def tenths(slices: Floats) -> Floats:
    """The same for ten slices, from the highest risk."""
    return np.asarray(slices[:, ::-1].reshape(3, 10, -1).sum(axis=2))


def smooth_calibration(folds: Sequence[Ranking], slices: Floats, n_rows: float) -> Floats | None:
    """Rows of the independent rows that each point is worth, its prediction and the observed rate.

    It is loess of degree 1 on the probabilities, which has no bias where calibration is perfect.
    `n_rows` is what all the rows are worth.
    """
    risk, rate = slices[1:] / slices[0]
    if sum(len(ranking.scores) for ranking in folds) < _FEWEST_SCORES:
        return None
    if not np.ptp(risk) > 1e-6 * risk.max():
        return None
    points = np.linspace(risk.min(), risk.max(), _CURVE_POINTS)
    gaps = (risk - points[:, None]) / np.ptp(risk)
    distances = np.abs(gaps)
    # A little past the last slice within reach, so that it counts even if all the rest tie.
    reach = 1.001 * np.sort(distances, axis=1)[:, int(_SPAN * _SLICES), None] + 1e-9
    kernel = _cube(1 - _cube(np.minimum(distances / reach, 1)))
    kernel /= kernel.sum(axis=1, keepdims=True)
    mean = np.vecdot(kernel, gaps)[:, None]
    variance = np.vecdot(kernel, np.square(gaps - mean))[:, None]
    smoother = kernel * (1 - (gaps - mean) * (mean / np.maximum(variance, 1e-12)))
    worth = n_rows / _SLICES / np.square(smoother).sum(axis=1)
    return np.array([worth, points, (smoother @ rate).clip(0, 1)])


def _cube(values: Floats) -> Floats:
    return values * values * values  # many times as quick as a power
