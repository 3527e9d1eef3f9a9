"""A report's charts of the fitted probability, each with a caption that says what was drawn."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from logitkit.analysis import response, slices
from logitkit.analysis.response import Plane, Response
from logitkit.errors import LogitkitError
from logitkit.fitting.record import Fit
from logitkit.formula.encoded import Rows
from logitkit.formula.matrix import MatrixEncoding
from logitkit.report import fits, style
from logitkit.report.html import Plate, chart

#: Curves are drawn for the first few variables, unless the model is too wide to slice.
MOST_CURVES, _MOST_VARIABLES = 6, 1000
_FAR_VALUES = "Some far values lie off the chart; the fit uses them."


def shapes(
    fit: Fit, rows: Rows | None, strongest: Sequence[str], threshold: float, level: float
) -> list[Plate]:
    names, plates = slices.predictors(fit), []
    unknown = rows is None and isinstance(fit.encoding, MatrixEncoding)
    if unknown or len(names) > _MOST_VARIABLES or "probabilities" in fit.family.lacks:
        return []
    pair = sorted(names, key=lambda name: not slices.is_continuous(fit, name))
    # In a mixed model, each group has a boundary of its own.
    drawable = len(fit.classes) <= style.MOST_SERIES and not fit.result.random
    if len(names) == 2 and drawable and slices.is_continuous(fit, pair[0]):
        with suppress(LogitkitError):  # too many levels to draw
            plates.append(_plane(fit, response.plane(fit, rows, pair), threshold))
    for name in strongest[:MOST_CURVES]:
        with suppress(LogitkitError):
            found = _response(fit, rows, name, level, alone=len(names) == 1)
            picture = chart(partial(fits.plot_response, fit, found))
            plates.append(Plate(picture, f"By {name}", _caption(found)))
    return plates


def _response(fit: Fit, rows: Rows | None, name: str, level: float, alone: bool) -> Response:
    if fit.has_rows and not alone:
        with suppress(LogitkitError):  # too many coefficients
            return response.averaged(fit, name, level)
    found = response.at_typical_values(fit, rows, name, level)
    # Observed rates are not adjusted for other variables, so they would not lie on this curve.
    return found if alone else found._replace(rates=None)


def _caption(found: Response) -> str:
    what = "fitted probability"
    if found.held is None:
        what = "mean probability if every row had that value"
    limits = f", with {100 * found.level:g}% limits" if fits.shows_limits(found) else ""
    sentences = [f"The {what}{limits}.", found.outcomes.remark]
    if fits.shows_rates(found):
        sentences.append("Open dots are the observed rates.")
    if fits.probability_range(found) != (0, 1):
        sentences.append("The axis shows only part of 0 to 1.")
    if found.trimmed:
        sentences.append(_FAR_VALUES)
    return " ".join(filter(None, sentences))


def _plane(fit: Fit, plane: Plane, threshold: float) -> Plate:
    title = "The decision boundary"
    if not plane.has_boundary(threshold):
        title, caption = "No decision boundary", "The prediction is the same everywhere shown."
    elif len(fit.classes) > 2:
        caption = "Each shade is where a class is the most probable."
    else:
        caption = f"At a threshold of {threshold:.3g}, the prediction changes at the black line."
    if plane.trimmed:
        caption += f" {_FAR_VALUES}"
    return Plate(chart(partial(fits.plot_plane, fit, plane, threshold)), title, caption)
