"""`fit` and `fit_arrays`."""

from typing import TYPE_CHECKING, Any

from logitkit.data.labels import check_paired, column_labels
from logitkit.data.threads import borrowed_cores_for
from logitkit.errors import DataError, OptionError
from logitkit.feedback import notify
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.outcome import RatesError
from logitkit.formula.prepare import Roles, prepare
from logitkit.model import matrices
from logitkit.model.estimation import estimate
from logitkit.model.model import Model
from logitkit.model.options import Options, as_sampled, check_options
from logitkit.model.rows import Rows
from logitkit.model.training import has_whole_weights

if TYPE_CHECKING:
    from logitkit.tables.reading import Reading

_FRACTIONAL_WEIGHTS = (
    "The weights are not all whole, so they cannot count rows. They are taken as sampling "
    "weights, whose scale does not matter and which give robust errors."
)


def fit(
    formula: str,
    data: Any,
    *,
    positive: Any = None,
    multinomial: bool = False,
    trials: str | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    offset: str | None = None,
    cluster: str | None = None,
    reading: "Reading | None" = None,
    memory_limit: str | int | None = None,
    **options: Any,
) -> Model:
    """Fit a logistic regression to a table.

    Args:
        formula: Such as "disease ~ age + sex".
        data: A path, glob or folder, or a pandas, polars, Arrow or Dask table.
        positive: The outcome's value that is the event, or a list of such values.
        multinomial: Give each of the outcome's classes its own equation.
        trials: A column of trials; the outcome then counts successes.
        weights: A column that says how many times each row occurred.
        sampling_weights: A column of survey or inverse-probability weights.
        offset: An expression, such as "log(x)", added to the log odds.
        cluster: A column whose groups are not independent, for clustered errors.
        reading: How to read an ambiguous file.
        memory_limit: Such as "1GB". Larger files are streamed.
        **options: For inference, `cov`, `separation`, `firth` and `prevalence`. For a penalty,
            `alpha`, `l1_ratio`, `standardize`, `penalty_factor`, `bounds` and `alpha_rule`.
            Also `cv`, `seed`, `solver`, `learning_rate`, `max_iter`, `threshold` and `costs`.
    """
    from logitkit.tables.table import open_table

    if not isinstance(formula, str):
        raise OptionError("The formula comes first, as text: fit('disease ~ age', data).")
    if "intercept" in options:
        raise OptionError("To leave the intercept out, start the formula's right side with '0 +'.")
    named = {"trials": trials, "weights": weights, "offset": offset, "cluster": cluster}
    extra = {"positive": positive is not None, "multinomial": multinomial}
    checked = check_options(options, named | extra | {"sampling_weights": sampling_weights})
    named["weights"] = weights if sampling_weights is None else sampling_weights
    roles = Roles(positive, bool(multinomial), **named, sampling=checked.sampling)
    prepared = prepare(formula, open_table(data, reading=reading, memory_limit=memory_limit), roles)
    rows = Rows(
        prepared.encoding, prepared.outcome, prepared.blocks, prepared.frames,
        prepared.n_dropped, prepared.missing, prepared.n_clusters, prepared.warnings,
    )  # fmt: skip
    left_out = [f"{name} is left out: {why}." for name, why in prepared.left_out.items()]
    return fit_rows(rows, prepared.formula, prepared.roles, checked, left_out + prepared.notices)


def fit_arrays(
    X: Any,
    y: Any,
    *,
    positive: Any = None,
    multinomial: bool = False,
    trials: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    memory_limit: str | int | None = None,
    **options: Any,
) -> Model:
    """Fit a logistic regression to NumPy, SciPy sparse or Dask arrays.

    It adds an intercept unless `intercept=False`, and names the terms x0, x1, ... or after a data
    frame's columns. The options are those of `fit`, with arrays in place of column names. X is
    not copied, so `memory_limit` has nothing to limit.
    """
    named = {"trials": trials, "weights": weights, "offset": offset, "cluster": cluster}
    extra = {"positive": positive is not None, "multinomial": multinomial}
    checked = check_options(options, named | extra | {"sampling_weights": sampling_weights})
    named["weights"] = weights if sampling_weights is None else sampling_weights
    check_paired({"X": X, "y": y, **named})
    labels, X = column_labels(X), matrices.as_matrix(X)
    if not X.shape[1] and not checked.intercept:
        raise DataError("X has no columns and there is no intercept, so there is nothing to fit.")
    encoding = MatrixEncoding(X.shape[1], checked.intercept, labels, offset is not None)
    try:
        outcome, blocks, gaps = matrices.training_blocks(X, y, positive, bool(multinomial), **named)
    except RatesError:
        if weights is None:
            raise
        named |= {
            "trials": weights,
            "weights": None,
        }  # as in R, a proportion's weight is its trials
        outcome, blocks, gaps = matrices.training_blocks(X, y, positive, bool(multinomial), **named)
    given = {name: name for name, values in named.items() if values is not None}
    roles, rows = Roles(positive, bool(multinomial), **given), Rows(encoding, outcome, blocks)
    return rows.fitted_by(
        lambda rows: fit_rows(rows, None, roles, checked, [*outcome.notices]),
        gaps,
        checked.sampling,
    )


def fit_rows(
    rows: Rows, formula: str | None, roles: Roles, options: Options, notices: list[str]
) -> Model:
    in_doubt = roles.weights is not None and not options.sampling and options.cov != "model"
    if in_doubt and not has_whole_weights(rows):
        options, notices = as_sampled(options), [*notices, _FRACTIONAL_WEIGHTS]
    with borrowed_cores_for(rows.blocks):
        result, training = estimate(rows, options)
    result.notices[:0] = notices
    result.warnings += rows.warnings
    model = Model(formula, rows.encoding, rows.outcome, roles, options, result, training)
    if options.cv is not None and options.alpha != "cv":
        from logitkit.model.validation import cross_validate

        model.cv_scores = cross_validate(model, options.cv)
    for warning in model.warnings():
        notify(warning)
    return model
