"""A fit as it is saved or pickled: complete, and with nothing that gives a row away."""

from dataclasses import replace

import numpy as np

from logitkit.analysis import comparison, intervals
from logitkit.analysis.mixed_privacy import without_small_groups
from logitkit.arrays import Floats
from logitkit.errors import ConvergenceError, DataError
from logitkit.feedback import notify
from logitkit.fitting.record import Fit
from logitkit.fitting.result import Result
from logitkit.inference import privacy


def storable(fit: Fit) -> Fit:
    return without_small_groups(Fit.of(fit, _storable_result(fit)))


def _storable_result(fit: Fit) -> Result:
    try:
        result = _without_rare_rows(fit)
    except DataError as error:
        return _without_what_needs_rows(fit, str(error))
    except Exception as error:  # Dask has several errors for a cluster that has closed
        if fit.training().rows.blocks.in_memory:
            raise
        return _without_what_needs_rows(fit, f"Its rows are no longer there ({error!r:.60}).")
    try:
        if fit.has_rows and fit.estimate.root is not None and intervals.profiled_by_default(fit):
            intervals.default_profile(fit)
    except ConvergenceError as error:
        notify(f"The model is saved without its profile intervals. {error}")
    return replace(result, profile=fit.result.profile)


def _without_what_needs_rows(fit: Fit, reason: str) -> Result:
    """That the rows are gone is no reason to lose the model itself."""
    if fit.estimate.root is None:
        notify(f"The model is saved without the means that contributions are against. {reason}")
        return fit.result
    notify(f"The model is saved without its covariances or profile intervals. {reason}")
    return replace(fit.result, estimate=privacy.without_covariances(fit.estimate), digest=None)


def shown_digest(fit: Fit) -> Floats | None:
    """The columns' sums as a saved model has them: NaN where one would give a row away."""
    return _without_rare_rows(fit).digest


def _without_rare_rows(fit: Fit) -> Result:
    estimate = fit.estimate
    if not fit.has_rows:
        return fit.result
    if estimate.root is None:
        if fit.result.digest is None:
            rare = privacy.rare_columns(fit.training().rows.blocks)
            fit.result.digest = np.where(rare, np.nan, comparison.digest(fit))
        return fit.result
    design, digest = fit.training().objective.design, comparison.digest(fit)
    estimate = privacy.without_rare_rows(estimate, design, fit.encoding.slots, fit.options.sampling)
    if estimate.withheld is not None:
        revealing = (estimate.withheld.any(axis=1) | ~estimate.estimated)[: estimate.width]
        revealing[0] = False
        digest = np.where(revealing, np.nan, digest)
    return replace(fit.result, estimate=estimate, digest=digest)
