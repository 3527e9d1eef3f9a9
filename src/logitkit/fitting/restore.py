"""Getting rows for a fit: new ones, or its training rows again."""

import math
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from logitkit.data.design import design_matrix
from logitkit.data.labels import check_paired, in_training_order
from logitkit.errors import DataError
from logitkit.feedback import notify
from logitkit.fitting import corrections
from logitkit.fitting.estimation import fit_rows
from logitkit.fitting.record import Fit
from logitkit.fitting.result import Training
from logitkit.formula import arrays
from logitkit.formula.array_rows import array_rows, complete
from logitkit.formula.encoded import Rows
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.prepare import apply_encoding, prepare_frames
from logitkit.formula.roles import ROW_ROLES
from logitkit.formula.subset import Condition
from logitkit.solve.objective import Objective
from logitkit.tables.reading import Reading
from logitkit.tables.table import open_table

AnyFit = TypeVar("AnyFit", bound=Fit)

_ROLES = (*ROW_ROLES, "sampling_weights")
_AS_A_PAIR = "Give arrays as one tuple: (X, y), or (X, y, {'weights': ..., 'offset': ...})."


def rows_for(
    fit: Fit,
    data: Any,
    reading: Reading | None = None,
    memory_limit: str | int | None = None,
    unseen: str = "missing",
) -> Rows:
    """The training rows, or `data` encoded as they were, less the rows that cannot be scored."""
    if data is None:
        return fit.training().rows
    encoding, roles = fit.encoding, replace(fit.roles, sampling=fit.options.sampling)
    if isinstance(encoding, MatrixEncoding) and isinstance(data, tuple):
        return _matrix_rows(fit, encoding, data)
    if isinstance(encoding, MatrixEncoding) and (
        isinstance(data, np.ndarray) or arrays.is_sparse(data)
    ):
        raise DataError(_AS_A_PAIR)
    known = fit.table_encoding.conventions
    table = open_table(data, reading=reading, memory_limit=memory_limit, known=known)
    if roles.strata is not None and roles.strata not in table.names:
        roles = replace(roles, strata=None, cluster=None)  # whose labels hold within a stratum
    if roles.fpc not in table.names:
        roles = replace(roles, fpc=None)
    if roles.subset is not None:
        needed = Condition.read(roles.subset, table.names).columns
        if absent := [name for name in needed if name not in table.names]:
            notify(f"The data has no column {absent[0]!r}, so the subset is not applied.")
            roles = replace(roles, subset=None)
    if roles.cluster not in table.names:
        roles = replace(roles, cluster=None)
    if roles.weights is not None and roles.weights not in table.names:
        notify(f"The data has no column {roles.weights!r}, so each row counts once.")
        roles = replace(roles, weights=None)
    rows = apply_encoding(fit.table_encoding, fit.outcome, table, roles, unseen)
    return replace(rows, encoding=encoding, formula=fit.formula)


def _matrix_rows(fit: Fit, encoding: MatrixEncoding, data: tuple[Any, ...]) -> Rows:
    if not (len(data) == 2 or (len(data) == 3 and isinstance(data[2], dict))):
        raise DataError(_AS_A_PAIR)
    named = data[2] if len(data) == 3 else {}
    for role in named:
        if role not in _ROLES:
            choices = ", ".join(_ROLES)
            raise DataError(f"{role!r} cannot go with (X, y). The choices are {choices}.")
    given = {role: values for role, values in named.items() if values is not None}
    if "sampling_weights" in given:
        if "weights" in given:
            raise DataError("Give weights or sampling_weights: a row has one kind of weight.")
        given["weights"] = given.pop("sampling_weights")
    if fit.outcome.rates and "trials" not in given and "weights" in given:
        given["trials"] = given.pop("weights")  # a proportion's weight is its trials, as in the fit
    for role in ("trials", "offset", "matched"):
        if (getattr(fit.roles, role) is None) != (given.get(role) is None):
            raise DataError(f"Give {role} as in training: (X, y, {{{role!r}: ...}}) or not at all.")
    check_paired({"X": data[0], "y": data[1], **given})
    X = arrays.as_matrix(in_training_order(data[0], encoding.labels))
    if X.shape[1] != encoding.n_columns:
        raise DataError(f"The model has {encoding.n_columns} columns, but X has {X.shape[1]}.")
    sampling = fit.options.sampling or named.get("sampling_weights") is not None
    roles = replace(fit.roles, sampling=sampling)
    return complete(array_rows(encoding, X, data[1], roles, given, fit.outcome)[0])


def with_rows(fit: AnyFit, data: Any) -> AnyFit:
    """The fit holding its training rows: as it is, or given them again as `data`."""
    return fit if data is None else restored(fit, rows_for(fit, data))


def restored(fit: AnyFit, rows: Rows) -> AnyFit:
    """The same, from rows whose likelihood shows them to be those that it was fitted on."""
    result, penalised = fit.result, fit.estimate.root is None
    corrections.check_same_survey(result, fit.roles, rows)
    if result.random is not None:
        return _with_every_group(fit, rows)
    if penalised:
        training = _at_the_estimate(fit, rows)
        loglik = -training.probe_loss
    else:
        withheld = fit.estimate.withheld is not None  # the rows give back what a file left out
        options = fit.options if withheld else replace(fit.options, cov="model", clustered=False)
        again = fit_rows(rows, options)
        training, loglik = again.training(), again.stats.loglik_kernel
        result = replace(result, estimate=again.estimate) if withheld else result
    # An estimator's coefficients may be float32, and its last step is not evaluated.
    _check_same_rows(fit, training, loglik, 1e-6 if penalised else 1e-8)
    return fit.of(fit, result, training)


def _with_every_group(fit: AnyFit, rows: Rows) -> AnyFit:
    """A saved mixed model lacks its smallest groups, so the groups are learnt again."""
    random = fit.table_encoding.random
    assert fit.formula is not None and random is not None
    frames = rows.frames.derive(random.as_in_training)
    rows = prepare_frames(fit.formula, frames, rows.roles, fit.outcome)
    again = fit_rows(rows, fit.options)
    _check_same_rows(fit, again.training(), again.stats.loglik_kernel, 1e-8)
    result = replace(fit.result, estimate=again.estimate, random=again.result.random)
    whole = fit.of(fit, result, again.training())
    whole.encoding = replace(again.table_encoding, conventions=fit.table_encoding.conventions)
    return whole


def _check_same_rows(fit: Fit, training: Training, loglik: float, within: float) -> None:
    stats = fit.stats
    total, fitted = training.design.total_weight, sum(stats.class_counts)
    same = math.isclose(loglik, stats.loglik_kernel, rel_tol=within, abs_tol=1e-9)
    was_edited = math.isnan(stats.loglik_kernel)  # then only the rows' total can be compared
    if not (same or was_edited) or not math.isclose(total, fitted, rel_tol=1e-8):
        raise DataError(
            f"These are not the rows that the model was fitted on: they count as {total:,.10g} "
            f"with a log-likelihood of {loglik:.10g}, and those as {fitted:,.10g} with "
            f"{stats.loglik_kernel:.10g}."
        )


def _at_the_estimate(fit: Fit, rows: Rows) -> Training:
    """A penalised model has no errors to compute, and so needs no refit."""
    found = corrections.with_intercept_moved(fit.estimate, -fit.result.prevalence_shift)
    design = design_matrix(rows.blocks, len(fit.classes), fit.encoding.intercept)
    design = replace(design, source=rows.blocks.derive(found.centred))
    objective = Objective(design, found.family)
    return Training(rows, design, objective, found.theta, objective.evaluate(found.theta).loss)
