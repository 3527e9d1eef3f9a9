"""`path`: the coefficients at each of many penalties."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.labels import check_paired, column_labels
from logitkit.data.threads import borrowed_cores
from logitkit.errors import DataError, OptionError
from logitkit.feedback import notify, progress
from logitkit.fitting import tuning
from logitkit.fitting.estimation import centred, family_of, on_complete_rows
from logitkit.fitting.options import Options, check_options
from logitkit.fitting.penalised import as_estimate
from logitkit.fitting.penalty_terms import Scheme
from logitkit.formula.array_rows import array_rows
from logitkit.formula.arrays import as_matrix
from logitkit.formula.encoded import Rows
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.roles import Roles
from logitkit.kernels import budget
from logitkit.solve.path import at_strength

_ROLES = ("positive", "multinomial", "trials", "weights", "offset")
_OPTIONS = {*_ROLES, "intercept", "penalty_factor", "bounds", "max_iter"}


@dataclass(frozen=True, repr=False)
class Path:
    """Coefficients on the columns' own scale, for each alpha."""

    alphas: Floats
    #: Alphas by columns or, for a multinomial outcome, alphas by classes by columns.
    coefs: Floats
    #: One for each alpha, or alphas by classes.
    intercepts: Floats
    #: The outcome's values. Of two, the second is the event.
    classes: tuple[Any, ...]
    encoding: MatrixEncoding

    @property
    def names(self) -> tuple[str, ...]:
        return self.encoding.slope_names

    def plot(self, ax: Any = None) -> Any:
        """Draw each coefficient against alpha, on `ax` or on new axes, which are returned."""
        from logitkit.report.charts import plot_path

        coefs, names = self.coefs.reshape(len(self.alphas), -1), list(self.names)
        if self.coefs.ndim == 3:
            names = [f"{label}: {name}" for label in self.classes for name in names]
        order = np.argsort(-self.alphas)
        order = order[self.alphas[order] > 0]  # the axis is logarithmic
        return plot_path(self.alphas[order], coefs[order], names, ax)

    def __repr__(self) -> str:
        return (
            f"<logitkit.Path: {self.coefs.shape[-1]:,} columns, {len(self.alphas)} alphas "
            f"from {self.alphas.max():.4g} to {self.alphas.min():.4g}>"
        )


@borrowed_cores()
def path(
    X: Any, y: Any, alphas: Any = None, l1_ratio: float = 1.0,
    standardize: bool | Literal["numeric"] = "numeric", **options: Any,
) -> Path:  # fmt: skip
    """Fit a penalised model at many penalties, each starting from the last.

    Args:
        X: A NumPy, SciPy sparse or Dask array, or a data frame of numbers.
        y: The outcome.
        alphas: Penalties on glmnet's scale, in any order, which the result keeps. Or how many
            to choose, 100 unless given, down from the least that makes every slope zero.
        l1_ratio: From 0 (ridge) to 1 (lasso).
        standardize: Scale numbers but not 0/1 columns to unit variance for the penalty. True
            scales all, as glmnet does, and False none.
        **options: `positive`, `multinomial`, `trials`, `weights`, `offset`, `intercept`,
            `penalty_factor`, `bounds` and `max_iter`, as in `fit_arrays`.
    """
    if unknown := sorted(options.keys() - _OPTIONS):
        raise OptionError(
            f"path has no option {unknown[0]!r}. It takes alphas, l1_ratio, standardize, "
            f"{', '.join(sorted(_OPTIONS))}."
        )
    wanted, roles = _checked_alphas(alphas), {name: options.pop(name, None) for name in _ROLES}
    penalty = {"alpha": 1.0, "l1_ratio": l1_ratio, "standardize": standardize}
    checked = check_options(options | penalty, roles)
    check_paired({"X": X, "y": y, **roles})
    labels, X = column_labels(X), as_matrix(X)
    budget.count_fit(X.shape, checked, wanted)
    if not X.shape[1]:
        raise DataError("X has no columns, so there is nothing to penalise.")
    encoding = MatrixEncoding(X.shape[1], checked.intercept, labels)
    outcome_roles = Roles(roles.pop("positive"), bool(roles.pop("multinomial")))
    rows, gaps = array_rows(encoding, X, y, outcome_roles, roles)
    return on_complete_rows(lambda rows: _follow(rows, checked, wanted), rows, gaps)


def _checked_alphas(alphas: Any) -> Floats | int:
    if alphas is None:
        return tuning.ALPHAS
    if isinstance(alphas, Integral) and int(alphas) >= 2:
        return int(alphas)
    try:
        values = np.array(alphas, np.float64, ndmin=1)
    except (TypeError, ValueError):
        values = np.empty(0)
    if isinstance(alphas, Integral) or values.ndim != 1 or not len(values):
        raise OptionError("alphas is a list of penalties, or how many to choose: at least 2.")
    if len(bad := values[~(np.isfinite(values) & (values >= 0))]):
        raise OptionError(f"alphas must be finite and not negative, but one is {bad[0]}.")
    return values


def _follow(rows: Rows, options: Options, wanted: Floats | int) -> Path:
    if rows.n_dropped:
        notify(f"Rows with a missing value were left out: {rows.n_dropped:,}.")
    design, scheme = centred(rows), Scheme.of(rows.encoding, family_of(rows), options)
    scheme, unit = scheme.checked(scheme.objective(design))
    alphas = tuning.default_alphas(scheme, unit, wanted) if isinstance(wanted, int) else wanted
    if not alphas.all():  # the end of such a path has no penalty to keep it finite
        replace(scheme, factors=0 * scheme.factors).checked(unit)
    classes, order = rows.outcome.classes, np.argsort(-alphas, kind="stable")
    equations = scheme.family.equations
    coefs = np.zeros((len(alphas), equations, design.width - 1))
    intercepts = np.zeros((len(alphas), equations))
    accuracy = tuning.affordable(unit, tuning.ALONG_A_PATH)
    with progress("Following the path", len(alphas)) as advance:
        solutions = tuning.converged(unit, alphas[order], accuracy, options.max_iter)
        for index, solution in zip(order, solutions, strict=True):
            found = as_estimate(scheme, unit, solution.theta).coefficients().reshape(equations, -1)
            # Pages of zeros that are never written take no memory.
            np.copyto(coefs[index], found[:, 1:], where=found[:, 1:] != 0)
            intercepts[index] = found[:, 0] if design.intercept else 0.0
            advance(1)
    for notice in scheme.check_within_bounds(at_strength(unit, alphas.min()), solution.theta):
        notify(notice)
    if equations == 1:
        coefs, intercepts = coefs[:, 0], intercepts[:, 0]
    assert isinstance(scheme.encoding, MatrixEncoding)
    return Path(alphas, coefs, intercepts, classes, scheme.encoding)
