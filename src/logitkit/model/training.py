"""Getting rows for a fitted model: new ones, or its training rows again."""

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.data.design import survey
from logitkit.data.labels import check_paired, in_training_order
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import ConvergenceError, DataError
from logitkit.feedback import notify
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.prepare import apply_encoding
from logitkit.model import comparison, corrections, intervals, matrices
from logitkit.model.estimation import estimate
from logitkit.model.result import Training
from logitkit.model.rows import Rows
from logitkit.solve.objective import Objective

if TYPE_CHECKING:
    from logitkit.model.model import Model
    from logitkit.tables.reading import Reading

_ROLES = ("trials", "weights", "sampling_weights", "offset", "cluster")
#: How the notices begin that tell of outcomes pooled and of categories averaged.
_AFFECT_THE_SCORES = ("These values of", "The mean effect")
_AS_A_PAIR = "Give arrays as one tuple: (X, y), or (X, y, {'weights': ..., 'offset': ...})."


@dataclass
class NewRows(Rows):
    """Rows that a model was not fitted on, with what an evaluation should say about them."""

    notes: list[str] = field(default_factory=list)
    #: Whether their weights are said to be sampling weights, or are not all whole.
    sampling: bool = False


def new_rows(
    model: "Model",
    data: Any,
    reading: "Reading | None" = None,
    memory_limit: str | int | None = None,
    unseen: str = "missing",
) -> NewRows:
    """Encode rows as in training. Those that cannot be scored are dropped and counted."""
    from logitkit.tables.table import open_table

    encoding, roles = model.encoding, model.roles
    if isinstance(encoding, MatrixEncoding) and isinstance(data, tuple):
        return _matrix_rows(model, encoding, data)
    if isinstance(encoding, MatrixEncoding) and (
        isinstance(data, np.ndarray) or matrices.is_sparse(data)
    ):
        raise DataError(_AS_A_PAIR)
    known = model.table_encoding.conventions
    table = open_table(data, reading=reading, memory_limit=memory_limit, known=known)
    if roles.cluster not in table.names:
        roles = replace(roles, cluster=None)
    if roles.weights is not None and roles.weights not in table.names:
        notify(f"The data has no column {roles.weights!r}, so each row counts once.")
        roles = replace(roles, weights=None)
    roles = replace(roles, sampling=model.options.sampling)
    found = apply_encoding(model.table_encoding, model.outcome, table, roles, unseen)
    notes = [notice for notice in found.notices if notice.startswith(_AFFECT_THE_SCORES)]
    return NewRows(
        encoding, model.outcome, found.blocks, found.frames, found.n_dropped, found.missing,
        warnings=found.warnings, notes=notes, sampling=found.roles.sampling,
    )  # fmt: skip


def _matrix_rows(model: "Model", encoding: MatrixEncoding, data: tuple[Any, ...]) -> NewRows:
    if not (len(data) == 2 or (len(data) == 3 and isinstance(data[2], dict))):
        raise DataError(_AS_A_PAIR)
    named = data[2] if len(data) == 3 else {}
    for role in named.keys() - _ROLES:
        raise DataError(f"{role!r} cannot go with (X, y). The choices are {', '.join(_ROLES)}.")
    given = {role: values for role, values in named.items() if values is not None}
    if "sampling_weights" in given:
        if "weights" in given:
            raise DataError("Give weights or sampling_weights: a row has one kind of weight.")
        given["weights"] = given.pop("sampling_weights")
    if model.outcome.rates and "trials" not in given and "weights" in given:
        given["trials"] = given.pop("weights")  # a proportion's weight is its trials, as in the fit
    for role in ("trials", "offset"):
        if (getattr(model.roles, role) is None) != (given.get(role) is None):
            raise DataError(f"Give {role} as in training: (X, y, {{{role!r}: ...}}) or not at all.")
    check_paired({"X": data[0], "y": data[1], **given})
    X = matrices.as_matrix(in_training_order(data[0], encoding.labels))
    if X.shape[1] != encoding.n_columns:
        raise DataError(f"The model has {encoding.n_columns} columns, but X has {X.shape[1]}.")
    blocks = matrices.blocks_of(X, data[1], model.outcome, given)[1]
    sampling = model.options.sampling or named.get("sampling_weights") is not None
    found = matrices.complete(blocks, encoding.columns, model.outcome, sampling)
    return NewRows(
        encoding, model.outcome, found.blocks, None, found.n_dropped, found.missing,
        warnings=found.warnings, sampling=found.sampling,
    )  # fmt: skip


def has_whole_weights(rows: Rows) -> bool:
    """Whether the weights can be counts of rows. It takes one round."""
    return all(rows.blocks.map(matrices.has_whole_weights))


def refitted(model: "Model", rows: Rows) -> Training:
    """The state of the fit, made again from rows whose likelihood shows them to be the same."""
    stats, penalised = model.stats, model.estimate.root is None
    with borrowed_cores_for(rows.blocks):
        if penalised:
            training = _at_the_estimate(model, rows)
            loglik = -training.probe_loss
        else:
            result, training = estimate(rows, replace(model.options, cov=None, clustered=False))
            loglik = result.stats.loglik_kernel
    total, fitted = training.objective.design.total_weight, sum(stats.class_counts)
    # An estimator's coefficients may be float32, and its last step is not evaluated.
    same = _same(loglik, stats.loglik_kernel, 1e-6 if penalised else 1e-8)
    was_edited = math.isnan(stats.loglik_kernel)  # then only the rows' total can be compared
    if not (same or was_edited) or not _same(total, fitted):
        raise DataError(
            f"These are not the rows that the model was fitted on: they count as {total:,.10g} "
            f"with a log-likelihood of {loglik:.10g}, and those as {fitted:,.10g} with "
            f"{stats.loglik_kernel:.10g}."
        )
    return training


def _at_the_estimate(model: "Model", rows: Rows) -> Training:
    """A penalised model has no errors to compute, and so needs no refit."""
    found = corrections.with_intercept_moved(model.estimate, -model.result.prevalence_shift)
    design = survey(rows.blocks, found.classes, model.encoding.intercept)
    objective = Objective(
        replace(design, source=rows.blocks.derive(found.centred)), found.likelihood
    )
    return Training(rows, objective, found.theta, objective.evaluate(found.theta).loss)


def finish(model: "Model") -> None:
    if not model.has_rows or model.estimate.root is None:
        return
    try:
        comparison.digest(model)
        if intervals.profiled_by_default(model):
            intervals.default_profile(model)
    except (DataError, ConvergenceError) as error:  # no reason to lose the model itself
        notify(f"The model is saved without its profile intervals or its rows' digest. {error}")


def check_unchanged(model: "Model", training: Training) -> None:
    """A model refers to the caller's arrays instead of copying them, so they may have changed."""
    if not isinstance(model.encoding, MatrixEncoding) or not training.rows.blocks.in_memory:
        return
    if not _same(training.objective.evaluate(training.probe).loss, training.probe_loss):
        raise DataError(
            "The arrays that the model was fitted on have been changed since. Give the original "
            "ones as data=(X, y), or fit again."
        )


def _same(a: float, b: float, within: float = 1e-8) -> bool:
    return math.isclose(a, b, rel_tol=within, abs_tol=1e-9)
