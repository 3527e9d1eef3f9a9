"""Grouped outcomes: so many trials a row, with the successes as a count or as a proportion."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Mask

#: How far a proportion may lie from successes over trials: it may be rounded to two decimals.
_ROUNDED_RATE = 0.005 + 1e-9


def snapped(values: Floats) -> Floats:
    """Values without the rounding error that keeps them from being whole: 0.07 * 100 is 7."""
    nearest = np.rint(values)
    if (nearest == values).all():
        return values
    with np.errstate(invalid="ignore"):
        tolerance = np.minimum(2e-7 * np.abs(values), 1e-3)  # a float32's last digit
        return np.where(np.abs(values - nearest) <= tolerance, nearest, values)


def fractional(values: Floats) -> Mask:
    """Which values are not whole. NaN is not among them."""
    values = snapped(values)
    return np.floor(values) < values


class CountTotals(NamedTuple):
    """What both readings of a grouped outcome need to know of some rows. Totals add by field."""

    trials: float
    #: The successes, if the outcome counts them and if it is their proportion.
    if_counts: float
    if_rates: float
    n_fractional: int
    n_above_one: int

    @classmethod
    def of(cls, values: Floats, trials: Floats, weights: Floats | None = None) -> "CountTotals":
        """Rows that lack a value are passed over."""
        known = np.isfinite(values) & np.isfinite(trials)
        values, trials = values[known], trials[known]
        weight = 1.0 if weights is None else weights[known]
        return cls(
            float((weight * trials).sum()),
            float((weight * values).sum()),
            float((weight * values * trials).sum()),
            int(np.count_nonzero(fractional(values))),
            int(np.count_nonzero(snapped(values) > 1)),
        )

    @property
    def are_rates(self) -> bool:
        return self.n_fractional > 0 and self.n_above_one == 0

    def successes(self, rates: bool) -> float:
        return self.if_rates if rates else self.if_counts


def trial_problems(values: Floats, trials: Floats) -> list[tuple[Mask, str]]:
    """For each rule that counts and rates must both keep, the rows that break it."""
    return [
        (np.isinf(trials) | (trials < 0), "The number of trials is negative or infinite"),
        (fractional(trials), "The number of trials is not a whole number"),
        (values < 0, "The number of successes is negative"),
        (snapped(values) > snapped(trials), "There are more successes than trials"),
    ]


def count_problems(values: Floats, trials: Floats, rates: bool = False) -> list[tuple[Mask, str]]:
    """The same with the rules of one reading. NaN breaks none."""
    problems = trial_problems(values, trials)
    if not rates:
        return [*problems, (fractional(values), "The outcome is not a whole number of successes")]
    with np.errstate(invalid="ignore"):
        missed = np.abs(values * trials - np.rint(values * trials)) > _ROUNDED_RATE * trials
    return [
        *problems,
        (snapped(values) > 1, "The model's outcome is a proportion, but it is above 1"),
        (missed, "The proportion does not come to a whole number of successes"),
    ]


def success_shares(values: Floats, trials: Floats, rates: bool) -> Floats:
    """The share of each row's trials that succeeded."""
    trials = snapped(trials)
    return snapped(values * trials if rates else values) / np.maximum(trials, 1)
