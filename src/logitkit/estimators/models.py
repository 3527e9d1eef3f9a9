"""The `Model` behind an estimator, which has its summary and any inference."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data.block import Block
from logitkit.data.design import survey
from logitkit.data.from_arrays import whole_block
from logitkit.data.source import MemorySource
from logitkit.estimators.problem import Fit, Record
from logitkit.estimators.training import TrainingRows
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.formula.rows import Roles
from logitkit.inference.estimate import Estimate
from logitkit.inference.stats import summarise
from logitkit.model.fitting import fit_rows
from logitkit.model.model import Model
from logitkit.model.options import Options
from logitkit.model.penalised import Penalty
from logitkit.model.result import Result
from logitkit.model.rows import Rows
from logitkit.solve.objective import Objective


def _encoding(estimator: Any, intercept: bool) -> MatrixEncoding:
    names = tuple(getattr(estimator, "feature_names_in_", ())) or None
    labels = getattr(estimator, "_column_labels", names)
    return MatrixEncoding(estimator.n_features_in_, intercept, labels)


def _outcome(classes: Array) -> Outcome:
    return Outcome("y", "binary" if len(classes) == 2 else "multinomial", tuple(classes.tolist()))


def _roles(classes: Array, weighted: bool) -> Roles:
    return Roles(None, len(classes) > 2, weights="weights" if weighted else None)


def fit_unpenalised(estimator: Any, rows: TrainingRows, max_iter: int) -> tuple[Fit, Model]:
    """The fit of `fit_arrays`, and its model without the rows."""
    encoding = _encoding(estimator, bool(estimator.fit_intercept))
    blocks = rows.blocks_with_weight(type(estimator).__name__)
    roles = _roles(rows.classes, rows.weighted)
    # Class weights are not counts of rows, so the errors must be those of a weighted sample.
    options = Options(
        encoding.intercept, max_iter=max_iter, sampling=rows.class_factors is not None
    )
    found = fit_rows(Rows(encoding, _outcome(rows.classes), blocks), None, roles, options, [])
    model = Model(None, encoding, found.outcome, roles, options, found.result)
    estimate = model.estimate
    coef = estimate.for_user_columns(estimate.theta).reshape(-1, estimate.width)
    if len(rows.classes) > 2:
        coef = np.vstack([np.zeros(estimate.width), coef])
        coef -= coef.mean(axis=0)
    iterations = max(model.stats.iterations, 1)
    return Fit(coef, iterations, "converged", -model.stats.loglik), model


def model_from_record(estimator: Any, coef: Floats, record: Record) -> Model:
    """A model with the fit's coefficients and likelihood, and no standard errors."""
    classes, settings, nothing = estimator.classes_, record.settings, np.empty(0)
    width, total = coef.shape[1], float(record.class_weights.sum())
    no_rows = MemorySource[Block]([whole_block(np.empty((0, width - 1)), y=nothing)])
    design = survey(no_rows, len(classes), record.intercept, np.zeros(width - 1))
    design = replace(
        design, n_rows=record.n_rows, class_weights=record.class_weights, total_weight=total
    )
    estimate = Estimate(coef.ravel(), nothing, len(classes), width, np.ones(coef.size, bool))
    rank = min(int(np.count_nonzero(coef)), (len(classes) - 1) * (width - 1 + record.intercept))
    stats = summarise(
        Objective(design, estimate.likelihood), estimate.theta, record.loss, design,
        rank=rank, testable=False, iterations=record.iterations,
        rows_dropped=0, missing={},
    )  # fmt: skip
    alpha, slopes = 1 / (settings.C * total), coef[:, 1:]
    options = Options(record.intercept, alpha=alpha, l1_ratio=settings.l1_ratio, standardize=False)
    stats = replace(stats, pearson_chi2=np.nan)  # it would cost the fit one more pass
    result = Result(estimate, stats, converged=estimator.converged_, notices=list(record.notices))
    nonzero = int(np.count_nonzero(slopes))
    result.penalty = Penalty(alpha, settings.l1_ratio, False, slopes.size, nonzero)
    if alpha:
        result.notices.append(f"C = {settings.C:.4g}, and alpha is 1 / (C × the total weight).")
    encoding, roles = _encoding(estimator, record.intercept), _roles(classes, record.weighted)
    return Model(None, encoding, _outcome(classes), roles, options, result)
