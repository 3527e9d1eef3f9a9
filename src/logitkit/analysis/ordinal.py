"""What only an ordinal model has: its cutpoints, and the test that its odds are proportional."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import OptionError
from logitkit.feedback import notify
from logitkit.fitting.record import Fit
from logitkit.inference.brant import brant, separate_logits
from logitkit.inference.wald import ChiSquared
from logitkit.solve.costs import MOST_HESSIAN_SIZE
from logitkit.words import listed

if TYPE_CHECKING:
    import pandas as pd


def _require_ordinal(fit: Fit, what: str) -> None:
    if fit.outcome.kind != "ordinal":
        raise OptionError(f"Only an ordinal model has {what}. Fit with ordinal=.")


def cutpoint_names(fit: Fit) -> list[str]:
    return [f"{low}|{high}" for low, high in pairwise(fit.classes)]


def cutpoint_figures(fit: Fit) -> Floats:
    """A row for each cutpoint, of its value and error. One that has no finite limit is NaN."""
    _require_ordinal(fit, "cutpoints")
    estimate = fit.estimate
    figures = np.column_stack([estimate.coefficients(), estimate.standard_errors()])
    if estimate.flat is not None:
        figures[estimate.moved_by(estimate.flat)] = np.nan
    return figures[[0, *range(estimate.width, len(figures))]]


def cutpoints(fit: Fit) -> pd.DataFrame:
    import pandas as pd

    figures = cutpoint_figures(fit)
    return pd.DataFrame(figures, pd.Index(cutpoint_names(fit), name="cutpoint"), ["coef", "se"])


def proportional_odds(fit: Fit) -> pd.DataFrame:
    import pandas as pd

    _require_ordinal(fit, "proportional odds to test")
    fit.require_likelihood("tests of proportional odds", "a fit with the model's own errors")
    slots, logits = fit.places[fit.estimated], len(fit.classes) - 1
    if logits < 2 or not len(slots):
        raise OptionError("Brant's test needs at least three classes and a predictor.")
    if logits * len(slots) > MOST_HESSIAN_SIZE:
        raise OptionError(
            f"Brant's test would compare {logits * len(slots):,} coefficients, and the limit is "
            f"{MOST_HESSIAN_SIZE:,}. Test a model with the classes in fewer groups."
        )
    design, free = fit.training().design, fit.estimate.estimated[: fit.estimate.width]
    found = separate_logits(design, free, fit.encoding.slots)
    finite = [logit for logit in found if logit is not None]
    if len(finite) == logits:
        tests = brant(design, finite, slots)
    else:
        names = (name for name, logit in zip(cutpoint_names(fit), found, strict=True) if not logit)
        notify(f"There is no Brant's test: the rows are separated at {listed(names)}.")
        sizes = [len(slots)] + [1] * len(slots)
        tests = [ChiSquared.of(np.nan, size * (logits - 1), "Wald") for size in sizes]
    index = pd.Index(["omnibus", *np.array(fit.columns)[fit.estimated].tolist()], name="term")
    return pd.DataFrame([(t.chi2, t.df, t.p) for t in tests], index, ["chi2", "df", "p"])
