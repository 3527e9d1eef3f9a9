"""The page that teaches logistic regression on one or two of the user's columns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit import textbook
from logitkit.errors import DataError, OptionError
from logitkit.formula.syntax import written_column
from logitkit.model import slices
from logitkit.model.fitting import fit
from logitkit.report import findings, fits, sketches, style, text
from logitkit.report.html import chart, write_page
from logitkit.report.lesson import STEPS, Lesson

if TYPE_CHECKING:
    from logitkit.model.model import Model
    from logitkit.tables.reading import Reading

#: The straight line and the descents use at most this many rows. The model uses them all.
MOST_ROWS = 10_000
_RATE_COLOURS = (style.PURPLE, style.ORANGE, style.GREEN, style.INK)


def write_explanation(
    data: Any,
    target: str,
    features: str | Sequence[str],
    positive: Any,
    out: str | os.PathLike[str],
    reading: Reading | None = None,
) -> Model:
    """Write the lesson for `target` on one or two `features`, and return the model behind it."""
    names = [features] if isinstance(features, str) else list(dict.fromkeys(features))
    if not 1 <= len(names) <= 2:
        raise OptionError(
            f"The lesson takes one or two features, not {len(names)}. For more, fit the model "
            "and write its report."
        )
    terms = " + ".join(written_column(name).text for name in names)
    model = fit(
        f"{written_column(target).text} ~ {terms}", data, positive=positive, reading=reading
    )
    _check_features(model, names)
    coef = model.coef.to_numpy()
    order = sorted(range(len(names)), key=lambda j: not slices.is_continuous(model, names[j]))
    names, theta = [names[j] for j in order], np.append(coef[0], coef[1:][order])
    drawn = slices.sample(slices.observed(model, model.rows(), names), MOST_ROWS)
    if not (np.ptp(drawn.values, axis=0).all() and np.ptp(drawn.y)):
        raise DataError(
            f"The lesson works on a sample of {MOST_ROWS:,} rows, in which the outcome or a "
            "feature never varies. Give it a table in which the rare value is less rare."
        )
    lesson = Lesson(drawn.values, drawn.y, theta)
    write_page("explain.html", out, **_content(model, names, lesson))
    return model


def _check_features(model: Model, names: list[str]) -> None:
    used = slices.predictors(model)
    for name in names:
        if name in used and len(levels := slices.describe(model, name).levels) > 2:
            raise DataError(
                f"The lesson needs a number or a column with two values, but {name!r} has "
                f"{len(levels):,} categories ({text.listed(levels, 4)}). Choose another feature."
            )
    missing = model.coef.isna().to_numpy()[1:]
    dependent = [name for name, lost in zip(used, missing, strict=True) if lost]
    for name in [name for name in names if name not in used] + dependent:
        raise DataError(f"{name!r} is constant or repeats the other feature. Choose another.")


def _content(model: Model, names: list[str], lesson: Lesson) -> dict[str, Any]:
    first, rows, scores = names[0], model.rows(), model.evaluate()
    x, line, far = lesson.X[:, 0], lesson.line, lesson.far_point
    pair = len(names) == 2
    labels = (first, fits.probability_of(model))
    dressed = partial(sketches.over_feature, model, first)
    charts = {
        "line": chart(dressed(partial(sketches.straight_line, lesson, model.classes), *labels)),
        "far": chart(dressed(partial(sketches.far_point, lesson, model.classes), *labels)),
        "rates": chart(dressed(partial(sketches.rates, lesson), *labels)),
        "odds": chart(dressed(partial(sketches.log_odds, lesson), first, "Log odds")),
        "sigmoid": chart(sketches.sigmoid),
        "derivative": chart(sketches.derivative),
        "cost_one": chart(partial(sketches.row_cost, 1)),
        "cost_zero": chart(partial(sketches.row_cost, 0)),
        "surface": chart(partial(sketches.surface, lesson)),
        "fit": chart(partial(sketches.backdrop, model, lesson, names)),
        "history": chart(partial(sketches.histories, lesson, _RATE_COLOURS)),
    }
    if pair:
        charts["boundary"] = chart(partial(fits.plot_boundary, model, rows, names))
    else:
        charts["boundary"] = chart(partial(sketches.decision, model, rows, first))
    heights = line.at(x)
    codings = [
        f"{name} is 0 for {levels[0]} and 1 for {levels[1]}"
        for name in names
        if (levels := slices.describe(model, name).levels)
    ]
    return {
        "title": f"Predicting {model.outcome.name} from {' and '.join(names)}",
        "model": model,
        "event": model.outcome.describe(),
        "names": names,
        "codings": codings,
        "warnings": model.warnings(),
        "n": len(x),
        "charts": charts,
        "value": partial(slices.spelt, slices.describe(model, first)),
        "line": line,
        "outside": int(np.count_nonzero((heights < -1e-9) | (heights > 1 + 1e-9))),
        "far": far,
        "equation": _equation(lesson.theta, names),
        "findings": findings.findings(model),
        "boundary": model.boundary().text,
        "verdict": findings.verdict(scores),
        "scores": scores,
        "runs": _runs(lesson, model.separation is not None),
        "steps": STEPS,
        "raw_rate": textbook.safe_learning_rate(lesson.X),
        "script": {
            "mean": lesson.mean.tolist(),
            "sd": lesson.sd.tolist(),
            "frames": {name: charts[name].frame for name in ("surface", "fit", "history")},
            "runs": [
                {
                    "colour": colour,
                    "thetas": d.thetas.round(6).tolist(),
                    "costs": d.costs.round(6).tolist(),
                }
                for d, colour in zip(lesson.descents.values(), _RATE_COLOURS, strict=True)
            ],
        },
    }


def _equation(theta: Any, names: list[str]) -> str:
    terms = (
        f" {'−' if slope < 0 else '+'} {abs(slope):.4g} × {name}"
        for slope, name in zip(theta[1:], names, strict=True)
    )
    return f"{theta[0]:.4g}".replace("-", "−") + "".join(terms)


def _runs(lesson: Lesson, separated: bool) -> list[dict[str, Any]]:
    best = textbook.cost(lesson.best, lesson.standardised, lesson.y)
    runs = []
    for (rate, descent), colour in zip(lesson.descents.items(), _RATE_COLOURS, strict=True):
        away = np.flatnonzero(descent.costs > best + 1e-4)
        arrival = int(away[-1]) + 1 if len(away) else 0
        if arrival <= STEPS and not separated:
            fate = f"arrives in {arrival} step{'s' * (arrival != 1)}"
            fate += ", after overshooting" * (descent.first_rise is not None)
        else:
            bouncing = (np.diff(descent.costs[-20:]) > 0).any()
            fate = "too large: it bounces" if bouncing else "still falling"
        runs.append({"rate": f"{rate:g}", "colour": colour, "fate": fate})
    return runs
