"""A fit as it is saved or pickled: complete, and with nothing that gives a row away."""

from dataclasses import replace

import numpy as np

from logitkit.analysis import comparison, intervals
from logitkit.errors import ConvergenceError, DataError
from logitkit.feedback import notify
from logitkit.fitting.record import Fit
from logitkit.fitting.result import Result
from logitkit.inference import privacy


def storable(fit: Fit) -> Fit:
    return Fit.of(fit, storable_result(fit))


def storable_result(fit: Fit) -> Result:
    estimate = fit.estimate
    if not fit.has_rows or estimate.root is None:
        return fit.result
    try:
        design, digest = fit.training().objective.design, comparison.digest(fit)
    except DataError as error:  # no reason to lose the model itself
        notify(f"The model is saved without its covariances or profile intervals. {error}")
        return replace(fit.result, estimate=privacy.without_covariances(estimate), digest=None)
    try:
        if intervals.profiled_by_default(fit):
            intervals.default_profile(fit)
    except ConvergenceError as error:
        notify(f"The model is saved without its profile intervals. {error}")
    estimate = privacy.without_rare_rows(estimate, design, fit.encoding.slots, fit.options.sampling)
    if estimate.withheld is not None:
        telling = (estimate.withheld.any(axis=1) | ~estimate.estimated)[: estimate.width]
        telling[0] = False
        digest = np.where(telling, np.nan, digest)
    return replace(fit.result, estimate=estimate, digest=digest)
