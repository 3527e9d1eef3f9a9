"""The `Model` behind an estimator, which has its summary and any inference."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data.block import Block
from logitkit.data.design import design_matrix
from logitkit.data.from_arrays import whole_block
from logitkit.data.source import MemorySource
from logitkit.data.threads import borrowed_cores
from logitkit.errors import DataError
from logitkit.estimators.record import FitRecord
from logitkit.estimators.training import TrainingRows
from logitkit.families.binomial import BINOMIAL
from logitkit.families.multinomial import Multinomial
from logitkit.fitting.by_c import Solved, coef_shape
from logitkit.fitting.estimation import fit_rows
from logitkit.fitting.options import Options
from logitkit.fitting.result import Penalty, Result
from logitkit.formula.array_rows import has_fractional_weights
from logitkit.formula.encoded import Rows
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.formula.roles import Roles
from logitkit.inference.estimate import Estimate
from logitkit.inference.privacy import without_rare_rows
from logitkit.inference.stats import summarise
from logitkit.model.fitting import finished
from logitkit.model.model import Model
from logitkit.solve.objective import Objective

_EDITED = (
    "coef_ or intercept_ was changed after the fit, so its errors, tests and likelihood no longer "
    "hold and are left out."
)


def _encoding(estimator: Any, intercept: bool) -> MatrixEncoding:
    names = tuple(getattr(estimator, "feature_names_in_", ())) or None
    labels = getattr(estimator, "_column_labels", names)
    return MatrixEncoding(estimator.n_features_in_, intercept, labels)


def _outcome(classes: Array) -> Outcome:
    return Outcome("y", "binary" if len(classes) == 2 else "multinomial", tuple(classes.tolist()))


def _roles(classes: Array, weighted: bool) -> Roles:
    return Roles(None, len(classes) > 2, weights="weights" if weighted else None)


@borrowed_cores()
def fit_unpenalised(estimator: Any, rows: TrainingRows, max_iter: int) -> tuple[Solved, Model]:
    """The fit of `fit_arrays`, and its model without the rows."""
    encoding = _encoding(estimator, bool(estimator.fit_intercept))
    blocks = rows.blocks_with_weight(type(estimator).__name__)
    roles = _roles(rows.classes, rows.weighted)
    # Class weights are not counts of rows, so the errors must be those of a weighted sample.
    options = Options(
        encoding.intercept, max_iter=max_iter, sampling=rows.class_factors is not None
    )
    roles = replace(roles, sampling=rows.weighted and any(blocks.map(has_fractional_weights)))
    found = finished(fit_rows(Rows(encoding, _outcome(rows.classes), roles, blocks), options))
    # The rows are about to go, and only they can say which covariances would give one away.
    design, sampling = found.training(checked=False).design, found.options.sampling
    safe = without_rare_rows(found.estimate, design, encoding.slots, sampling)
    result = replace(found.result, estimate=safe)
    model = Model(None, encoding, found.outcome, roles, found.options, result)
    iterations = max(model.stats.iterations, 1)
    return Solved(coefficients_of(model), iterations, "converged", -model.stats.loglik), model


def coefficients_of(model: Model) -> Floats:
    """An unpenalised model's coefficients in scikit-learn's form: summing to zero over classes."""
    estimate = model.estimate
    coef = estimate.for_user_columns(estimate.theta).reshape(-1, estimate.width)
    if len(model.classes) > 2:
        coef = np.vstack([np.zeros(estimate.width), coef])
        coef -= coef.mean(axis=0)
    return coef


def record_after_edit(found: Model | FitRecord) -> FitRecord:
    """What is still true of a fit once its coefficients have been changed by hand."""
    if isinstance(found, FitRecord):
        return found._replace(loss=math.nan, notices=[_EDITED])
    stats = found.stats
    return FitRecord(
        C=math.inf,
        l1_ratio=0.0,
        intercept=found.encoding.intercept,
        iterations=stats.iterations,
        loss=math.nan,
        n_rows=stats.rows_used,
        class_weights=list(stats.class_counts),
        weighted=found.roles.weights is not None,
        notices=[_EDITED],
    )


def model_from_record(estimator: Any, coef: Floats, record: FitRecord) -> Model:
    """A model with the fit's coefficients and likelihood, and no standard errors."""
    classes, nothing = estimator.classes_, np.empty(0)
    if coef.shape != coef_shape(len(classes), estimator.n_features_in_):
        raise DataError("coef_ does not have the shape that classes_ and n_features_in_ call for.")
    if not np.isfinite(coef).all():
        raise DataError("coef_ or intercept_ holds a missing or infinite value.")
    if coef[:, 0].any():  # even if none was fitted
        record = record._replace(intercept=True)
    width, total = coef.shape[1], float(sum(record.class_weights))
    no_rows = MemorySource[Block]([whole_block(np.empty((0, width - 1)), y=nothing)])
    design = design_matrix(no_rows, len(classes), record.intercept, np.zeros(width - 1))
    design = replace(
        design,
        n_rows=record.n_rows,
        class_weights=np.array(record.class_weights, float),
        total_weight=total,
    )
    family = BINOMIAL if len(classes) == 2 else Multinomial(np.eye(len(classes)))
    estimate = Estimate(coef.ravel(), nothing, family, width, np.ones(coef.size, bool))
    rank = min(int(np.count_nonzero(coef)), (len(classes) - 1) * (width - 1 + record.intercept))
    stats = summarise(design, Objective(design, family), record.loss, rank, testable=False)
    stats = replace(stats, iterations=record.iterations)
    alpha, slopes = 1 / (record.C * total), coef[:, 1:]
    options = Options(record.intercept, alpha=alpha, l1_ratio=record.l1_ratio, standardize=False)
    result = Result(estimate, stats, converged=estimator.converged_, notices=list(record.notices))
    nonzero = int(np.count_nonzero(slopes))
    result.penalty = Penalty(alpha, record.l1_ratio, False, slopes.size, nonzero)
    if alpha:
        result.notices.append(f"C = {record.C:.4g}, and alpha is 1 / (C × the total weight).")
    encoding, roles = _encoding(estimator, record.intercept), _roles(classes, record.weighted)
    return Model(None, encoding, _outcome(classes), roles, options, result)
