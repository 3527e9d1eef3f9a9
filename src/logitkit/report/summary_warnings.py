"""What anyone who reads a model's coefficients must know first."""

from __future__ import annotations

from itertools import compress

import numpy as np

from logitkit.analysis import coefficients
from logitkit.fitting.record import Fit
from logitkit.words import count, label, listed


def warnings_of(fit: Fit) -> list[str]:
    found = []
    if (separation := fit.separation) is not None:
        events = dict(zip(separation.terms, separation.events, strict=True))
        terms = [
            label(term) + (f" ({count(n[0])}/{count(n[1])} events)" if (n := events[term]) else "")
            for term in dict.fromkeys([*separation.alone, *separation.terms])
        ]
        blame = ""
        if separation.alone and len(terms) > len(separation.alone) + 1:
            blame = f"Enough by itself to cause it: {listed(map(label, separation.alone), 5)}. "
        remedy = {
            "shrink": "The slopes among these (marked *) are shrunk towards zero by a weak prior, "
            "so their size says more about the prior than about the data.",
            "limit": "They are shown at their limits, blank where the sign is open.",
            "firth": "Firth's method gives them finite estimates.",
        }[separation.remedy]
        found.append(
            f"Separation ({separation.type}): some outcomes can be predicted perfectly, so there "
            f"is no finite best value for {listed(terms)}. {blame}{remedy}"
        )
        if separation.remedy == "firth" and (against := _against_the_data(fit)):
            found.append(
                f"The sign of Firth's estimate contradicts the data for {listed(against)}. The "
                "penalty pulls a small group's risk towards one half, which can make no events "
                "look like harm. Do not report it as an effect; the default remedy keeps the sign."
            )
    estimate = fit.estimate
    if (dropped := ~fit.estimated[: len(fit.columns)]).any():
        cause = "constant or a linear combination of earlier columns"
        if fit.roles.matched is not None:
            cause = f"{cause} within every set that informs"
        found.append(
            f"Dropped, being {cause}: {listed(compress(fit.columns, dropped))}. "
            "A prediction, contrast or effect that rests on a dropped column is left blank."
        )
    if estimate.one_cluster is not None:
        blank = np.isnan(estimate.standard_errors()[fit.places]) & fit.estimated
        names = compress(fit.names, blank)
        unit = "matched set" if fit.roles.matched else "group of trials"
        unit = "cluster" if fit.result.cov == "cluster" else unit
        found.append(
            f"No error, test or interval for {listed(map(label, names))}: each rests on one "
            f"{unit}, and robust errors come from the variation between several."
        )
    return found + fit.result.warnings


def _against_the_data(fit: Fit) -> list[str]:
    """The slopes whose sign is opposite to that of the infinity that the likelihood wants."""
    separation, coef, found = fit.separation, coefficients.as_series(fit), []
    assert separation is not None
    for term, status, events in zip(
        map(str, separation.terms), separation.status, separation.events, strict=True
    ):
        sign = {"+inf": 1, "-inf": -1}.get(status, 0)
        if status == "unknown" and events is not None:
            if events[0] == 0:
                sign = -1
            elif events[0] == events[1]:
                sign = 1
        if term != "Intercept" and sign * coef[term] < 0:
            found.append(term)
    return found
