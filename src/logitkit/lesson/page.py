"""The page that teaches logistic regression on one or two of the user's columns."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit import textbook
from logitkit.analysis import slices
from logitkit.errors import DataError, OptionError
from logitkit.feedback import Notice
from logitkit.formula.syntax import written_column
from logitkit.lesson import conclusion, sketches, words
from logitkit.lesson.facts import Lesson
from logitkit.lesson.features import Feature, figure
from logitkit.lesson.race import STEPS
from logitkit.model.fitting import fit
from logitkit.report.findings import Findings
from logitkit.report.html import Plate, chart, write_page
from logitkit.report.odds_ratios import odds_ratios
from logitkit.words import listed

if TYPE_CHECKING:
    from logitkit.model.model import Model

#: A larger table is sampled: the least of these sizes, or more to get that many of a rare outcome.
_SAMPLE_SIZES, _RARER_ROWS = (10_000, 100_000), 100
#: How a warning starts that does not apply: the lesson teaches separation without a prior.
_ABOUT_THE_PRIOR = "Separation"


def write_explanation(
    data: Any,
    target: str,
    features: str | Sequence[str],
    positive: Any,
    out: str | os.PathLike[str],
) -> Model:
    """Write the lesson for `target` on one or two `features`, and return the model behind it."""
    names = [features] if isinstance(features, str) else list(dict.fromkeys(features))
    if not 1 <= len(names) <= 2:
        raise OptionError(
            f"The lesson takes one or two features, not {len(names)}. For more, fit the model "
            "and write its report."
        )
    terms = " + ".join(written_column(name).text for name in names)
    formula = f"{written_column(target).text} ~ {terms}"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _ABOUT_THE_PRIOR, Notice)
        model = fit(formula, data, positive=positive)
    _check_features(model, names)
    write_page("explain.html", out, **_content(model, _lesson(model, names)))
    return model


def _check_features(model: Model, names: list[str]) -> None:
    used = slices.predictors(model)
    for name in names:
        if name in used and len(levels := slices.describe(model, name).levels) > 2:
            raise DataError(
                f"The lesson needs a number or a column with two values, but {name!r} has "
                f"{len(levels):,} categories ({listed(levels, 4)}). Choose another feature."
            )
    missing = model.coef.isna().to_numpy()[1:]
    dependent = [name for name, lost in zip(used, missing, strict=True) if lost]
    for name in [name for name in names if name not in used] + dependent:
        raise DataError(f"{name!r} is constant or repeats the other feature. Choose another.")


def _lesson(model: Model, names: list[str]) -> Lesson:
    counts = model.stats.class_counts
    size = int(np.clip(_RARER_ROWS * sum(counts) / min(counts), *_SAMPLE_SIZES))
    X, y, _ = slices.sample(slices.observed(model, model.training().rows, names), size)
    if not (np.ptp(X, axis=0).all() and np.ptp(y)):
        raise DataError(
            f"The lesson works on a sample of {size:,} rows, in which the outcome or a "
            "feature never varies. Give it a table in which the rare value is less rare."
        )
    features = [
        Feature.of(n, slices.describe(model, n), x) for n, x in zip(names, X.T, strict=True)
    ]
    order = sorted(range(len(names)), key=lambda j: bool(features[j].levels))
    classes = tuple(map(str, model.outcome.classes))
    return Lesson([features[j] for j in order], X[:, order], y, model.outcome.name, classes)


def _plate(title: str, sketch: Callable[..., str], *given: Any) -> Plate:
    captions = []
    picture = chart(lambda ax: captions.append(sketch(*given, ax)))
    return Plate(picture, title, captions[0])


def _plates(lesson: Lesson) -> dict[str, list[Plate]]:
    """By step."""
    groups, line = lesson.layout == "groups", []
    if not groups:
        line.append(_plate("The line", sketches.straight_line, lesson))
    if lesson.pull is None:
        line.append(_plate("The line against the rates", sketches.line_and_rates, lesson))
    else:
        line.append(_plate("The pull of far rows", sketches.pulled_line, lesson))
    return {
        "line": line,
        "rates": [
            _plate(f"The rate by {'group' if groups else 'range'}", sketches.rates, lesson),
            _plate("The same, as log odds", sketches.log_odds, lesson),
        ],
        "sigmoid": [
            _plate("The sigmoid", sketches.sigmoid),
            _plate("Its derivative", sketches.derivative),
        ],
        "cost": [_plate(f"When y = {y}", sketches.row_cost, y) for y in (1, 0)],
        "decision": [_plate("The decision", sketches.decision, lesson)],
    }


def _content(model: Model, lesson: Lesson) -> dict[str, Any]:
    names, fitted = [feature.name for feature in lesson.features], lesson.fit
    runs = list(zip(lesson.race.runs, sketches.RUN_COLOURS, strict=True))
    live = {
        "fit": _plate("The fit at this step", sketches.backdrop, lesson),
        "surface": _plate("The cost, seen from above", sketches.surface, lesson),
        "history": _plate("The cost by step", sketches.histories, lesson),
    }
    sampled = len(lesson.y) < model.stats.rows_used
    return {
        "title": f"Predicting {lesson.outcome} from {' and '.join(names)}",
        "stats": model.stats,
        "lesson": lesson,
        "names": names,
        "words": words,
        "conclusion": conclusion,
        "plates": _plates(lesson),
        "live": live,
        "runs": runs,
        "steps": STEPS,
        "raw_rate": figure(textbook.safe_learning_rate(lesson.X)),
        "warnings": [w for w in model.warnings() if not w.startswith(_ABOUT_THE_PRIOR)],
        "sampled": sampled,
        "all_rows": _all_rows(model) if sampled else [],
        "script": {
            "layout": lesson.layout,
            "held": lesson.rates.X.tolist() if lesson.layout == "groups" else lesson.held,
            "mean": fitted.mean.tolist(),
            "sd": fitted.sd.tolist(),
            "frames": {name: plate.chart.frame for name, plate in live.items()},
            "runs": [
                {
                    "colour": colour,
                    "wild": run.overshoots,
                    "thetas": run.descent.thetas.round(6).tolist(),
                    "costs": run.descent.costs.round(6).tolist(),
                }
                for run, colour in runs
            ],
        },
    }


def _all_rows(model: Model) -> list[str]:
    if model.separation is not None:
        return ["They are separated too, so they have no best θ either."]
    coefficients = ", ".join(f"{term} {figure(value, 6)}" for term, value in model.coef.items())
    found = Findings(model, odds_ratios(model))
    return [f"The coefficients are: {coefficients}.", *found.sentences()]
