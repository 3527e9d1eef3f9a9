"""The `Model` behind an estimator, which has its summary and any inference."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.data.block import Block
from logitkit.data.design import Design
from logitkit.data.source import MemorySource
from logitkit.estimators.problem import Fit, Settings
from logitkit.estimators.training import TrainingRows
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import Outcome
from logitkit.formula.rows import Roles
from logitkit.inference.estimate import Estimate
from logitkit.inference.stats import summarise
from logitkit.model.estimation import Result
from logitkit.model.fitting import fit_rows
from logitkit.model.model import Model
from logitkit.model.options import Options
from logitkit.model.rows import Rows
from logitkit.solve.objective import Objective


def encoding_of(estimator: Any, intercept: bool) -> MatrixEncoding:
    labels = tuple(getattr(estimator, "feature_names_in_", ()))
    usable = labels and "Intercept" not in labels and len(set(labels)) == len(labels)
    return MatrixEncoding(estimator.n_features_in_, intercept, labels if usable else None)


def _outcome(classes: Array) -> Outcome:
    return Outcome("y", "binary" if len(classes) == 2 else "multinomial", tuple(classes.tolist()))


def _roles(classes: Array, weighted: bool) -> Roles:
    return Roles(None, len(classes) > 2, weights="weights" if weighted else None)


def fit_unpenalised(
    rows: TrainingRows, encoding: MatrixEncoding, max_iter: int
) -> tuple[Fit, Model]:
    """The fit of `fit_arrays`, and its model without the rows."""
    blocks = rows.blocks.derive(_rows_with_weight).store() if rows.weighted else rows.blocks
    roles = _roles(rows.classes, rows.weighted)
    # Class weights are not counts of rows, so the errors must be those of a weighted sample.
    options = Options(encoding.intercept, max_iter=max_iter)
    found = fit_rows(Rows(encoding, _outcome(rows.classes), blocks), None, roles, options, [])
    model = Model(None, encoding, found.outcome, roles, options, found.result)
    estimate = model.estimate
    coef = estimate.for_user_columns(estimate.theta).reshape(-1, estimate.width)
    if len(rows.classes) > 2:
        coef = np.vstack([np.zeros(estimate.width), coef])
        coef -= coef.mean(axis=0)
    iterations = min(max(model.stats.iterations, 1), max_iter)
    return Fit(coef, iterations, "converged", -model.stats.loglik), model


def _rows_with_weight(block: Block) -> Block:
    weight = block.weights()
    if weight.all():
        return block
    return block.take(np.flatnonzero(weight))


def model_without_inference(
    encoding: MatrixEncoding,
    classes: Array,
    coef: Floats,
    fit: Fit,
    settings: Settings,
    totals: Design,
    weighted: bool,
    notices: list[str],
) -> Model:
    """`totals` is the fit's design without its rows."""
    nothing = np.empty(0)
    design = replace(
        totals, source=MemorySource([Block(np.empty((0, 0)), coef.shape[1], y=nothing)])
    )
    estimate = Estimate(
        coef.ravel(), nothing, len(classes), coef.shape[1], np.ones(coef.size, bool)
    )
    stats = summarise(
        Objective(design, estimate.likelihood), estimate.theta, fit.loss, design,
        rank=int(np.count_nonzero(coef)), testable=False, iterations=fit.iterations,
        rows_dropped=0, missing={},
    )  # fmt: skip
    alpha = 1 / (settings.C * design.total_weight)
    options = Options(
        encoding.intercept, alpha=alpha, l1_ratio=settings.l1_ratio, standardize=False
    )
    result = Result(
        estimate, replace(stats, pearson_chi2=np.nan), converged=fit.status == "converged",
        notices=notices,
    )  # fmt: skip
    return Model(None, encoding, _outcome(classes), _roles(classes, weighted), options, result)
