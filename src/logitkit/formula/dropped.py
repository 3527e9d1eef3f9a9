"""When the rows that were dropped are too many, or too unlike the rest, to go unremarked."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np

from logitkit.arrays import Floats
from logitkit.formula.outcome import Outcome

_NOTABLE_SHARE = 1 / 20
#: Two rates differ clearly beyond the 1% point of chi-squared, if their odds differ by a fifth.
_CLEAR_CHI2, _CLEAR_ODDS_RATIO = 6.63, 1.2


def class_totals(outcome: Outcome, y: Floats, weights: Floats | None = None) -> Floats:
    """The weight of each class, from a block's `y` and `weight`. NaN in either adds nothing."""
    weights = np.ones(len(y)) if weights is None else weights
    known = ~np.isnan(y + weights)
    y, weights = y[known], weights[known]
    if outcome.by_class:
        return np.bincount(y.astype(np.intp), weights, len(outcome.classes)).astype(float)
    return np.array([weights @ (1 - y), weights @ y])


def lost_rows_warnings(
    outcome: Outcome,
    n_rows: int,
    n_dropped: int,
    missing: Mapping[str, int],
    lost: Floats,
    kept: Floats,
) -> list[str]:
    """One warning or none. `lost` and `kept` count each class in the dropped rows and the rest."""
    many = n_dropped > 0 and n_dropped >= _NOTABLE_SHARE * n_rows
    rates, differ = "", False
    if lost.sum() > 0 and kept.sum() > 0:
        place, differ = _most_changed_class(lost, kept)
        event = outcome.describe()
        if outcome.by_class:
            event = f"{outcome.name} = {outcome.classes[place]}"
        among_lost, among_kept = (_percent(side[place] / side.sum()) for side in (lost, kept))
        rates = f" The rate of {event} is {among_lost} among them and {among_kept} in the rest."
    if not many and not differ:
        return []
    columns = worst_columns(missing)
    verdict = "do not" if differ else "may not"
    return [
        f"{n_dropped:,} of the {n_rows:,} rows ({_percent(n_dropped / n_rows)}) are dropped for "
        f"want of a usable value in {columns}.{rates} The rows used {verdict} represent the whole."
    ]


def worst_columns(missing: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in Counter(missing).most_common(5))


def _most_changed_class(lost: Floats, kept: Floats) -> tuple[int, bool]:
    """The class whose rate differs most by the likelihood-ratio test, and whether clearly."""
    sides = np.array([lost, kept])
    # For each class, the 2 x 2 table of dropped or kept against that class or another.
    tables = np.stack([sides, sides.sum(axis=1, keepdims=True) - sides], axis=1)
    expected = tables.sum(axis=0) * tables.sum(axis=1, keepdims=True) / sides.sum()
    ratios = np.divide(tables, expected, out=np.ones_like(tables), where=tables > 0)
    chi2 = 2 * (tables * np.log(ratios)).sum(axis=(0, 1))
    place = 1 if len(lost) == 2 else int(chi2.argmax())
    (a, b), (c, d) = tables[:, :, place]
    sizeable = max(a * d, b * c) > _CLEAR_ODDS_RATIO * min(a * d, b * c)
    # Each further class is another chance of a fluke.
    return place, bool(sizeable and chi2[place] > _CLEAR_CHI2 + 2 * math.log(len(lost) - 1))


def _percent(share: float) -> str:
    return f"{100 * share:.2g}%" if 1e-6 < share < 0.1 else f"{share:.0%}"
