"""Judging a model: on its training rows, on new ones, by cross-validation or by the bootstrap."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from logitkit.analysis.bootstrap import corrected_for_optimism
from logitkit.analysis.cross_validation import cross_validated
from logitkit.analysis.judging import Cut, Judging
from logitkit.analysis.row_groups import row_groups
from logitkit.errors import LogitkitError, OptionError, did_you_mean
from logitkit.evaluate.evaluation import Evaluation
from logitkit.evaluate.scores import ON_TRAINING_ROWS
from logitkit.evaluate.totals import Sums
from logitkit.feedback import Notice, notify
from logitkit.fitting import restore
from logitkit.fitting.options import check_options
from logitkit.fitting.record import Fit
from logitkit.fitting.splitter import Splitter
from logitkit.formula.encoded import Rows
from logitkit.formula.encoding import check_unseen
from logitkit.tables.reading import Reading
from logitkit.tables.table import open_table

_OPTIONS = ("threshold", "costs", "cv", "seed")
_MOST_RESAMPLES = 1_000_000
#: How the notices begin that tell of outcomes pooled, categories averaged and rows left out.
_AFFECT_THE_SCORES = ("These values of", "The mean effect", "The subset ")


def evaluate(
    fit: Fit,
    data: Any = None,
    *,
    bootstrap: int | None = None,
    by: Any = None,
    reading: Reading | None = None,
    memory_limit: str | int | None = None,
    unseen: str | None = None,
    **options: Any,
) -> Evaluation:
    """Score the model on `data`, or on its training rows.

    `bootstrap` is a number of resamples by which to correct for optimism, and `by` a column by
    whose groups or periods to score as well. Other options: `threshold`, or the `costs` of a false
    positive and a false negative, in place of the model's; `cv`, a number of folds or a splitter by
    which to refit on the training rows; and the `seed` of the folds or resamples.

    A row with a category that is new to the model is left out, or with `unseen="average"` scored
    at the mean effect. That is the default for a category that is new to a fold or a resample.
    """
    fit.require("probabilities", "evaluate")
    if unknown := sorted(options.keys() - _OPTIONS):
        hint = did_you_mean(unknown[0], (*_OPTIONS, "bootstrap", "by", "unseen"))
        raise OptionError(f"evaluate has no option {unknown[0]!r}.{hint}")
    given = check_options(options, fit.roles.kinds())
    refits = _check_refits(fit, bootstrap, given.cv, by)
    unseen = unseen or ("average" if refits else "missing")
    check_unseen(unseen)
    cut = Cut.of(fit)
    if given.costs is not None or options.get("threshold") is not None:
        cut = Cut(given.decision_threshold, given.costs)

    table = None
    if isinstance(by, str) and data is not None and not isinstance(data, tuple):
        known = fit.table_encoding.conventions
        data = table = open_table(data, reading=reading, memory_limit=memory_limit, known=known)
    rows = restore.rows_for(fit, data, reading, memory_limit, unseen)
    if refits and data is not None:
        fit = restore.restored(fit, rows)  # which refuses any but the training rows
    judging = Judging(fit, rows, cut, None if by is None else row_groups(by, data, table, rows))

    seed = fit.options.seed if options.get("seed") is None else given.seed
    if given.cv is not None:
        return cross_validated(judging, given.cv, seed, unseen)
    if bootstrap is not None:
        return corrected_for_optimism(judging, _as_fitted(judging, True), bootstrap, seed, unseen)
    if data is None:
        return _as_fitted(judging, True)
    scores = _as_fitted(judging, False)
    scores.notes[:0] = rows.warnings + [n for n in rows.notices if n.startswith(_AFFECT_THE_SCORES)]
    for warning in rows.warnings:
        notify(warning)
    return scores


def _check_refits(fit: Fit, bootstrap: Any, cv: int | Splitter | None, by: Any) -> bool:
    """Whether the model is to be fitted again."""
    if bootstrap is None and cv is None:
        return False
    if fit.estimate.root is None and fit.result.penalty is None:
        raise OptionError(
            "A recalibrated model cannot be refitted by cv= or bootstrap=: its coefficients come "
            "from rows that it does not have. Evaluate it on further rows."
        )
    if bootstrap is None:
        return True
    if not isinstance(bootstrap, Integral) or not 2 <= int(bootstrap) <= _MOST_RESAMPLES:
        raise OptionError(
            f"bootstrap must be a number of resamples from 2 to {_MOST_RESAMPLES:,}, such as 200, "
            f"not {bootstrap!r}."
        )
    fit.require("resampling", "evaluate(bootstrap=)")
    if cv is not None:
        raise OptionError("bootstrap and cv cannot be used together: each corrects for optimism.")
    if by is not None:
        raise OptionError(
            "bootstrap and by cannot be used together: the optimism is that of all the rows. "
            "For groups, use cv=."
        )
    return True


def cross_validate(fit: Fit, cv: int | Splitter) -> Evaluation:
    """Score each fold by a model fitted to the others."""
    judging = Judging(fit, fit.training().rows, Cut.of(fit))
    return cross_validated(judging, cv, fit.options.seed, "average")


def evaluate_rows(fit: Fit, rows: Rows, fitted_on: bool) -> Evaluation:
    return _as_fitted(Judging(fit, rows, Cut.of(fit)), fitted_on)


def _as_fitted(judging: Judging, fitted_on: bool) -> Evaluation:
    """Without refits. Rows not known to be those that were `fitted_on` may turn out to be."""
    fit, rows, estimate = judging.fit, judging.rows, judging.fit.estimate
    if fitted_on:  # these rows define the dependences, so none can break one
        estimate = replace(estimate, dependences=None)
    whole = judging.fold(estimate, rows.blocks)
    fitted_on = fitted_on or are_training_rows(fit, rows, whole.totals.sums)
    scores = judging.scores([whole], "training" if fitted_on else "new")
    if fitted_on:
        scores.notes.insert(0, ON_TRAINING_ROWS)
    return scores


def are_training_rows(fit: Fit, rows: Rows, sums: Sums | None = None) -> bool:
    """A saved model holds no row, but only its own have its counts and its likelihood."""
    stats = fit.stats
    sums = sums or Judging(fit, rows, Cut.of(fit)).fold(fit.estimate, rows.blocks).totals.sums
    same_counts = np.allclose(sums.confusion.sum(axis=1), stats.class_counts, rtol=1e-9, atol=0)
    if not same_counts or math.isnan(stats.loglik_kernel):
        return False
    if math.isclose(sums.loss, -stats.loglik_kernel, rel_tol=1e-7):
        return True
    if fit.separation is None and fit.options.prevalence is None and fit.result.random is None:
        return False
    # The likelihood that these keep is not their predictions' own, so it takes a refit to tell.
    try:
        with warnings.catch_warnings(action="ignore", category=Notice):
            restore.restored(fit, rows)
    except LogitkitError:
        return False
    return True
