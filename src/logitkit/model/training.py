"""Getting rows for a fitted model: new ones, or its training rows again."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import ConvergenceError, DataError
from logitkit.feedback import notify
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.prepare import apply_encoding
from logitkit.model import comparison, intervals, matrices
from logitkit.model.estimation import estimate
from logitkit.model.result import Training
from logitkit.model.rows import Rows

if TYPE_CHECKING:
    from logitkit.model.model import Model
    from logitkit.tables.reading import Reading


def new_rows(model: "Model", data: Any, reading: "Reading | None" = None) -> Rows:
    """Encode rows as in training. Those that cannot be scored are dropped and counted."""
    from logitkit.tables.table import open_table

    encoding, roles = model.encoding, model.roles
    if isinstance(encoding, MatrixEncoding) and isinstance(data, tuple):
        return _matrix_rows(model, encoding, data)
    table = open_table(data, reading=reading)
    if roles.cluster not in table.names:
        roles = replace(roles, cluster=None)
    if roles.weights is not None and roles.weights not in table.names:
        notify(f"The data has no column {roles.weights!r}, so each row counts once.")
        roles = replace(roles, weights=None)
    found = apply_encoding(model.table_encoding, model.outcome, table, roles)
    return Rows(encoding, model.outcome, found.blocks, found.frames, found.n_dropped, found.missing)


def _matrix_rows(model: "Model", encoding: MatrixEncoding, data: tuple[Any, ...]) -> Rows:
    if not (len(data) == 2 or (len(data) == 3 and isinstance(data[2], dict))):
        raise DataError("Give arrays as (X, y), or as (X, y, {'weights': ..., 'offset': ...}).")
    given = data[2] if len(data) == 3 else {}
    for role in ("trials", "offset"):
        if (getattr(model.roles, role) is None) != (given.get(role) is None):
            raise DataError(f"Give {role} as in training: (X, y, {{{role!r}: ...}}) or not at all.")
    X, labels = data[0], matrices.column_labels(data[0])
    if labels and encoding.labels and labels != encoding.labels:
        if absent := [name for name in encoding.labels if name not in labels]:
            raise DataError(f"X has no column {absent[0]!r}.")
        X = X[list(encoding.labels)]
    X = matrices.as_matrix(X)
    if X.shape[1] != encoding.n_columns:
        raise DataError(f"The model has {encoding.n_columns} columns, but X has {X.shape[1]}.")
    blocks = matrices.blocks_of(X, data[1], model.outcome, given)[1]
    return Rows(encoding, model.outcome, blocks).complete()


def refitted(model: "Model", data: Any) -> Training:
    rows = new_rows(model, data)
    with borrowed_cores_for(rows.blocks):
        result, training = estimate(rows, replace(model.options, cov=None, clustered=False))
    if not _same(result.stats.loglik, model.stats.loglik) or not _same(
        result.stats.nobs, model.stats.nobs
    ):
        raise DataError(
            f"These are not the rows that the model was fitted on: they are {result.stats.nobs:,} "
            f"with a log-likelihood of {result.stats.loglik:.6g}, and those were "
            f"{model.stats.nobs:,} with {model.stats.loglik:.6g}."
        )
    return training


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


def _same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=1e-8, abs_tol=1e-9)
