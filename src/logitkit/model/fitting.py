"""`fit` and `fit_arrays`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from logitkit.data.labels import check_paired, column_labels
from logitkit.data.threads import borrowed_cores
from logitkit.errors import DataError, OptionError
from logitkit.feedback import notify
from logitkit.fitting.estimation import fit_rows, on_complete_rows
from logitkit.fitting.options import Options, check_options
from logitkit.fitting.record import Fit
from logitkit.formula.array_rows import array_rows
from logitkit.formula.arrays import as_matrix
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.prepare import prepare
from logitkit.formula.roles import ROW_ROLES, Roles, class_order
from logitkit.kernels import budget
from logitkit.model.model import Model
from logitkit.tables.reading import Reading
from logitkit.tables.table import open_table


@borrowed_cores()
def fit(
    formula: str,
    data: Any,
    *,
    positive: Any = None,
    multinomial: bool = False,
    ordinal: bool | Sequence[Any] = False,
    matched: str | None = None,
    trials: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    offset: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    fpc: str | None = None,
    subset: str | None = None,
    incomplete: Literal["drop", "indicator"] = "drop",
    reading: Reading | None = None,
    memory_limit: str | int | None = None,
    **options: Any,
) -> Model:
    """Fit a logistic regression to a table.

    Args:
        formula: Such as "disease ~ age + sex".
        data: A path, glob or folder, or a pandas, polars, Arrow or Dask table.
        positive: The outcome's value that is the event, or a list of such values.
        multinomial: Give each of the outcome's classes its own equation.
        ordinal: The classes from low to high, for proportional odds. True takes their order
            from numbers or an ordered categorical.
        matched: A column of matched sets, for the conditional likelihood.
        trials: A column of trials; the outcome then counts successes.
        weights: A column that says how many times each row occurred.
        sampling_weights: A column of survey or inverse-probability weights.
        offset: An expression, such as "log(x)", added to the log odds.
        cluster: A column whose groups are not independent, for clustered errors.
        strata: A column of a survey's strata. Clusters are then its units, nested in them.
        fpc: A column with the number of units in each stratum's population, or the share sampled.
        subset: A condition, such as "age >= 18", on the rows to use. A survey keeps its design.
        incomplete: "indicator" keeps rows that lack a predictor, and gives every new row a score.
        reading: How to read an ambiguous file.
        memory_limit: Such as "1GB". Larger files are streamed.
        **options: For inference, `cov`, `separation`, `firth` and `prevalence`. For a penalty,
            `alpha`, `l1_ratio`, `standardize`, `penalty_factor`, `bounds` and `alpha_rule`.
            Also `cv`, `seed`, `solver`, `learning_rate`, `max_iter`, `quadrature`, `threshold` and
            `costs`.
    """
    if not isinstance(formula, str):
        raise OptionError("The formula comes first, as text: fit('disease ~ age', data).")
    if "intercept" in options:
        raise OptionError("To leave the intercept out, start the formula's right side with '0 +'.")
    roles, columns, checked = _request(locals(), options)
    roles = replace(roles, incomplete=incomplete, **columns)
    budget.count_fit(formula, roles, checked)
    table = open_table(data, reading=reading, memory_limit=memory_limit)
    return finished(fit_rows(prepare(formula, table, roles), checked))


@borrowed_cores()
def fit_arrays(
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    multinomial: bool = False,
    ordinal: bool | Sequence[Any] = False,
    matched: Any = None,
    trials: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    strata: Any = None,
    fpc: Any = None,
    subset: Any = None,
    memory_limit: str | int | None = None,
    **options: Any,
) -> Model:
    """Fit a logistic regression to NumPy, SciPy sparse or Dask arrays.

    It adds an intercept unless `intercept=False`, and names the terms x0, x1, ... or after a data
    frame's columns. The options are those of `fit`, with arrays in place of column names. X is
    not copied, so `memory_limit` has nothing to limit.
    """
    if options.pop("incomplete", "drop") != "drop":
        raise OptionError("incomplete= needs a formula: fit('y ~ .', table, incomplete=...).")
    roles, columns, checked = _request(locals(), options)
    check_paired({"X": X, "y": y, **columns})
    labels, X = column_labels(X), as_matrix(X)
    budget.count_fit(X.shape, roles, checked)
    if not X.shape[1] and not checked.intercept:
        raise DataError("X has no columns and there is no intercept, so there is nothing to fit.")
    encoding = MatrixEncoding(X.shape[1], checked.intercept, labels, offset is not None)
    rows, gaps = array_rows(encoding, X, y, roles, columns)
    return finished(on_complete_rows(lambda rows: fit_rows(rows, checked), rows, gaps))


def _request(
    arguments: Mapping[str, Any], options: Mapping[str, Any]
) -> tuple[Roles, dict[str, Any], Options]:
    """The outcome's roles, the column or array of each of `ROW_ROLES`, and the options."""
    positive, multinomial = arguments["positive"], arguments["multinomial"]
    ordinal = class_order(arguments["ordinal"])
    columns = {role: arguments[role] for role in (*ROW_ROLES, "sampling_weights")}
    of_the_outcome = {
        "positive": positive is not None,
        "multinomial": multinomial,
        "ordinal": ordinal,
    }
    checked = check_options(options, of_the_outcome | columns)
    if (sampling_weights := columns.pop("sampling_weights")) is not None:
        columns["weights"] = sampling_weights
    roles = Roles(positive, bool(multinomial), sampling=checked.sampling, ordinal=ordinal)
    return roles, columns, checked


def finished(fit: Fit) -> Model:
    """The model, cross-validated if that was asked for, once its warnings have been given."""
    model, options = Model.of(fit), fit.options
    if options.cv is not None and options.alpha != "cv":
        from logitkit.analysis.validation import cross_validate

        model.cv_scores = cross_validate(model, options.cv)
    for warning in model.warnings():
        notify(warning)
    return model
