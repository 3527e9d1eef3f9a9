"""A model's profile intervals, and its intervals for predictions."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.analysis.mixed_refits import coefficient_profile
from logitkit.analysis.scoring import Scorer, as_frame, score
from logitkit.arrays import Floats, Mask
from logitkit.feedback import notify
from logitkit.fitting.record import Fit
from logitkit.fitting.result import Training
from logitkit.inference import remedies, wald
from logitkit.inference.profile import MOST_SHRUNK_TERMS, Profile, Surface, profile
from logitkit.solve.optimise import MAX_ITER

if TYPE_CHECKING:
    import pandas as pd


USUAL_LEVEL = 0.95
#: Terms × rows × columns², where columns are so nearly dependent that each step takes a QR.
_MOST_QR_WORK = 1e9


def profiled_by_default(fit: Fit) -> bool:
    """A scikit-learn estimator's model keeps no rows, and so may have no profile to show."""
    if not wants_profile(fit):
        return False
    return fit.result.profile is not None or (fit.has_rows and not too_many_to_profile(fit))


def too_many_to_profile(fit: Fit) -> bool:
    """Firth's method was asked for, and its intervals with it, so those are never too many."""
    if fit.options.firth or fit.separation is None:
        return False
    count = len(fit.separation.terms)
    if fit.has_rows and (optimum := fit.training(checked=False).optimum) and optimum.factor.by_qr:
        return count * fit.stats.rows_used * fit.stats.rank**2 > _MOST_QR_WORK
    return count > MOST_SHRUNK_TERMS


def wants_profile(fit: Fit) -> bool:
    """Wald's intervals are poor for Firth's estimates and for shrunk terms."""
    return (fit.remedy == "shrink" or bool(fit.options.firth)) and fit.result.cov == "model"


def profile_tested(fit: Fit) -> Mask:
    """The coefficients whose limits and p-values come from the profile unless Wald's are asked."""
    if not fit.options.firth:
        return fit.diverging
    if fit.options.firth == "flic":  # whose intercept is not the profile's
        return fit.places > 0
    return np.ones(len(fit.places), bool)


def default_profile(fit: Fit, level: float = USUAL_LEVEL) -> Profile:
    """What `table` shows unasked. At the usual level it is kept, and saved with the model."""
    kept = fit.result.profile
    if kept is not None and kept.level == level:
        return kept
    chosen = profile_tested(fit)
    found = _profile(fit, fit.training(), chosen, level, tested=chosen)
    if level == USUAL_LEVEL:
        fit.result.profile = found
    return found


def full_profile(fit: Fit, level: float) -> Profile:
    fit.require_likelihood("profile intervals", "ci='wald'")
    if fit.options.firth:
        return default_profile(fit, level)
    tested = fit.diverging & wants_profile(fit)
    return _profile(fit, fit.training(), np.ones_like(tested), level, tested)


def _profile(fit: Fit, training: Training, chosen: Mask, level: float, tested: Mask) -> Profile:
    if fit.result.random is not None:
        return coefficient_profile(fit, chosen, level, tested)
    assert training.optimum is not None
    estimate, places = fit.estimate, fit.places
    intercepts, found = places % estimate.width == 0, np.full((3, len(places)), np.nan)
    chosen = chosen & estimate.estimated[places]
    shifts = intercepts * fit.result.prevalence_shift
    if fit.remedy == "limit":
        found[:2, fit.diverging] = _one_sided(fit, training, level)
        chosen &= ~fit.diverging
    assert training.maximum is not None
    if (which := chosen & tested).any():
        separated = None if fit.options.firth else training.maximum.separated
        surface = Surface.around(training.optimum, separated)
        found[:, which] = profile(surface, fit.functions(which), level, -shifts[which])
    if (which := chosen & ~tested).any():  # under separation, these keep the limit's figures
        surface = Surface.around(training.maximum.optimum)
        found[:, which] = profile(surface, fit.functions(which), level)
    if (lost := chosen & np.isnan(found[0])).any():
        names = np.array(list(map(str, fit.names)))[lost]
        notice = (
            f"The profile of {', '.join(names[:10])} could not be followed in double precision, "
            "so its interval and p-value are blank. ci='wald' gives Wald's, which are rough here."
        )
        notify(notice)
        if notice not in fit.result.notices:
            fit.result.notices.append(notice)
    return Profile(level, found[0] + shifts, found[1] + shifts, found[2])


def _one_sided(fit: Fit, training: Training, level: float) -> Floats:
    """A coefficient that runs to one infinity still has a finite limit on the other side."""
    maximum, z = training.maximum, wald.critical_value(level)
    assert maximum is not None and fit.separation is not None
    shrunk = remedies.shrink(maximum, remedies.column_facts(training.design), MAX_ITER)
    surface = Surface.near_the_limit(maximum.objective, shrunk, maximum.optimum.loss)
    pairs = zip(fit.functions(fit.diverging).T, fit.separation.status, strict=True)
    limits = [
        (
            surface.limit(function, -z) if status == "+inf" else -np.inf,
            surface.limit(function, z) if status == "-inf" else np.inf,
        )
        for function, status in pairs
    ]
    return np.array(limits).T


def interval_scorer(fit: Fit, level: float) -> Scorer:
    """From a block to the probabilities, lower limits and upper limits of its rows."""
    fit.require("probabilities", "interval")
    fit.require_errors("intervals")
    z = wald.critical_value(level, fit.estimate.df)
    scorer = partial(wald.prediction_intervals, fit.estimate, z)
    if not fit.outcome.by_class or len(fit.classes) > 2:
        return scorer

    def both_classes(block: Any) -> Floats:
        event = scorer(block)
        return np.stack([1 - event[:, [0, 2, 1]], event], axis=2).reshape(len(event), 6)

    return both_classes


def interval(fit: Fit, data: Any, level: float, *options: Any) -> pd.DataFrame:
    import pandas as pd

    columns: Any = ["prob", "lower", "upper"]
    if fit.outcome.by_class:
        columns = pd.MultiIndex.from_product([columns, fit.classes], names=[None, "class"])
    values = score(fit, interval_scorer(fit, level), len(columns), data, *options)
    return as_frame(values, columns, data)
