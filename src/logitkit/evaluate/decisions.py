"""Acting on a threshold: the rates at each, and net benefit (Vickers and Elkin 2006)."""

from typing import Any, Literal

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.evaluate.ranking import Ranking
from logitkit.lazy import special

_ROUND_THRESHOLDS = np.array([0.01, 0.02, 0.05, *np.arange(1, 10) / 10])
#: A table should have a threshold that comes near each of these sensitivities.
_SENSITIVITIES = np.array([*np.arange(1, 10) / 10, 0.95])
_NEAR = 0.05
_CURVE_POINTS = 100


class Tails:
    """A ranking's events and other rows above any threshold."""

    def __init__(self, ranking: Ranking) -> None:
        self._log_odds = ranking.middles()
        #: Events and others among the k highest scores.
        self._from_the_top = np.zeros((2, len(ranking.scores) + 1))
        for running, values in zip(
            self._from_the_top, (ranking.events, ranking.others), strict=True
        ):
            np.cumsum(values[::-1], out=running[1:])
        self.events, self.others = map(float, self._from_the_top[:, -1])

    def flagged(self, thresholds: Floats, side: Literal["left", "right"] = "right") -> Floats:
        """Rows of events and of others. With "left", those at a threshold are included."""
        below = np.searchsorted(self._log_odds, special.logit(thresholds), side)
        return self._from_the_top[:, len(self._log_odds) - below]

    def risk_that_catches(self, shares: Floats) -> Floats:
        """The probabilities down to which rows must be flagged to catch these shares of events."""
        count = np.searchsorted(self._from_the_top[0], shares * self.events)
        return np.asarray(special.expit(self._log_odds[-count.clip(1, len(self._log_odds))]))

    @property
    def event_rate(self) -> float:
        return self.events / (self.events + self.others)


def _rounded(probability: float) -> float:
    """To two significant digits of it or, near 1, of what it lacks."""
    if probability > 0.9:
        return round(1 - float(f"{1 - probability:.2g}"), 15)
    return float(f"{probability:.2g}")


def useful_thresholds(tails: Tails, in_use: float) -> Floats:
    """Round ones, the one in use, the event rate, and others from the scores to fill the gaps."""
    chosen = np.array([*_ROUND_THRESHOLDS, _rounded(tails.event_rate)])
    if tails.events:
        reached = tails.flagged(chosen)[0] / tails.events
        lacking = np.abs(_SENSITIVITIES[:, None] - reached).min(axis=1) > _NEAR
        risks = tails.risk_that_catches(_SENSITIVITIES[lacking])
        chosen = np.append(chosen, [_rounded(risk) for risk in risks])
    kept = (chosen > 0) & (chosen < 1) & ~np.isclose(chosen, in_use, rtol=1e-12, atol=0)
    return np.unique([*chosen[kept], in_use])


def rates_at(tails: Tails, thresholds: Floats) -> Floats:
    """Columns of threshold, share called events, sensitivity, specificity, PPV and NPV."""
    caught, alarms = tails.flagged(thresholds)
    missed, cleared = tails.events - caught, tails.others - alarms
    called, uncalled = caught + alarms, missed + cleared
    with np.errstate(invalid="ignore"):
        rates = caught / tails.events, cleared / tails.others
        values = caught / called, cleared / uncalled
    return np.column_stack([thresholds, called / (called + uncalled), *rates, *values])


def checked_thresholds(thresholds: Any) -> Floats:
    try:
        values = np.array(thresholds, np.float64, ndmin=1)
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if values.ndim != 1 or not ((values >= 0) & (values < 1)).all():
        raise OptionError("thresholds are probabilities, from 0 up to but not including 1.")
    return values


def net_benefit(tails: Tails, thresholds: Floats) -> Floats:
    """Of treating the rows at or above each threshold, in true positives for each row."""
    caught, alarms = tails.flagged(thresholds, "left")
    benefit: Floats = caught - alarms * thresholds / (1 - thresholds)
    return benefit / (tails.events + tails.others)


def benefit_of_treating_all(event_rate: float, thresholds: Floats) -> Floats:
    return event_rate - (1 - event_rate) * thresholds / (1 - thresholds)


def decision_curve(tails: Tails) -> Floats:
    """Rows of thresholds and net benefit, up to where few events are left to catch."""
    top = max(float(tails.risk_that_catches(np.array([0.1]))[0]), 2 * tails.event_rate)
    thresholds = np.linspace(0, min(top, 0.95), _CURVE_POINTS + 1)
    return np.array([thresholds, net_benefit(tails, thresholds)])
