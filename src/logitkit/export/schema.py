"""Format 2 of a stored model, field by field. docs/shipping.md says what the fields mean.

These records are the format, whatever the library's own classes are called or hold. A field that
is added needs a default that means what older files meant; any other change is a new format.
"""

import math
import sys
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct, field

from logitkit.arrays import Floats

FORMAT, FORMAT_VERSION = "logitkit model", 2

Whole: TypeAlias = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Size: TypeAlias = Annotated[int, Meta(ge=0, lt=2**31)]
#: A whole number stays whole, so that it prints as one.
Number: TypeAlias = Whole | float
Finite: TypeAlias = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
Share: TypeAlias = Annotated[float, Meta(ge=0, le=1 + 1e-9)]
Label: TypeAlias = bool | int | float | str
ColumnType: TypeAlias = Literal["number", "boolean", "date", "label"]
#: What labels ignore: nothing; case; width, a final stop and a word's case; those and any case.
Folding: TypeAlias = Literal[0, 1, 2, 3]
#: An operation and then its arguments, such as ["log", ["column", "x"]].
Expression: TypeAlias = list[Any]
#: A term or, in a multinomial model, a class and a term.
CoefficientName: TypeAlias = str | tuple[Label, str]
FamilyName: TypeAlias = Literal["binomial", "multinomial", "ordinal", "matched", "mixed"]


class Record(Struct, forbid_unknown_fields=True):
    pass


class PackedArray(Record):
    """How each `Floats` is written: in row-major order, as numbers or as little-endian float64."""

    shape: Annotated[list[Size], Meta(min_length=1, max_length=3)]
    values: list[float] | None = None
    base64: bytes = b""


# What was asked for


class Roles(Record):
    positive: Label | tuple[Label, ...] | None = None
    multinomial: bool = False
    trials: str | None = None
    weights: str | None = None
    offset: str | None = None
    cluster: str | None = None
    keep_case: bool = False
    sampling: bool = False
    ordinal: bool | tuple[Label, ...] = False
    matched: str | None = None
    strata: str | None = None
    fpc: str | None = None
    subset: str | None = None
    incomplete: Literal["drop", "indicator"] = "drop"


class Options(Record):
    intercept: bool
    cov: str | None
    separation: str
    firth: bool | str
    prevalence: float | None
    alpha: Number | str
    l1_ratio: Number
    standardize: bool | str
    penalty_factor: dict[str, Number] | None
    bounds: dict[str, tuple[Number | None, Number | None]] | None
    alpha_rule: str
    #: A number of folds, or the name of a splitter.
    cv: Whole | str | None
    seed: int
    solver: str
    learning_rate: Number | None
    max_iter: Whole | None
    threshold: float
    costs: tuple[Number, Number] | None
    sampling: bool
    clustered: bool
    quadrature: Size | None = None


class Outcome(Record):
    name: str
    kind: Literal["binary", "counts", "multinomial", "ordinal"]
    classes: tuple[Label, ...]
    pooled: bool
    expression: Expression | None
    folded: Folding = 1
    events: tuple[Label, ...] = ()
    rates: bool = False


# How a row becomes columns


class Variable(Record):
    type: ColumnType
    low: Finite | None
    high: Finite | None
    mean: Finite | None
    binary: bool
    levels: tuple[str, ...]
    shares: tuple[Share, ...]
    reference: str | None
    folded: Folding
    takes_gaps: bool = False


class Basis(Record):
    breaks: Floats
    origins: Floats
    coefficients: Floats
    first: Size
    spans_intercept: bool


class Factor(Record):
    name: str
    text: str
    expression: Expression
    basis: Basis | None
    levels: tuple[str, ...]
    values: tuple[Finite, ...]
    shares: tuple[Share, ...]
    reference: Size
    folded: Folding
    knots: tuple[Finite, ...] = ()
    pools: bool = False
    takes_gaps: bool = False
    parts: tuple["Factor", ...] = ()


class Conventions(Record):
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    case: str | None = None


class Grouping(Record):
    columns: tuple[str, ...]
    types: tuple[ColumnType, ...]
    folded: tuple[Folding, ...]
    values: tuple[tuple[str | Finite, ...], ...]
    within: tuple[Size, ...]


class RandomTerm(Record):
    grouping: Size
    intercept: bool
    products: list[list[str]]
    correlated: bool


class RandomPart(Record):
    groupings: list[Grouping]
    terms: list[RandomTerm]


class FormulaEncoding(Record, tag_field="kind", tag="formula"):
    intercept: bool
    variables: dict[str, Variable]
    factors: list[Factor]
    #: Each is the names of the factors that it multiplies.
    terms: list[list[str]]
    offset: Factor | None
    conventions: Conventions = field(default_factory=Conventions)
    random: RandomPart | None = None


class ArrayEncoding(Record, tag_field="kind", tag="arrays"):
    n_columns: Size
    intercept: bool
    labels: tuple[str, ...] | None
    has_offset: bool


# The numbers that score a row


class Dependences(Record):
    combinations: Floats
    tolerances: Floats
    scales: Floats
    refuse_rows: bool = True


class Estimate(Record):
    """The parameters are each equation's constant and `columns`, and then any of the family's."""

    #: None for a model of arrays, whose columns are in their own order.
    columns: list[str] | None
    equations: Size
    theta: Floats
    #: Subtracted from as many of the first columns as it has values.
    centre: Floats
    #: The places of the parameters whose columns were dropped as dependent.
    dropped: list[Size]
    root: Floats | None
    flat: Floats | None
    dependences: Dependences | None = None
    df: Number = math.inf
    one_cluster: Floats | None = None
    withheld: Floats | None = None
    own_errors: Floats | None = None


class GroupEffects(Record):
    """Of a mixed model. The last parameters are the entries of its covariances' factors."""

    #: The random columns times this are those that the factors and the modes refer to.
    whitener: Floats
    #: For each of the encoding's groupings, its groups by its effects.
    modes: tuple[Floats, ...]


# What else the fit found


class Stats(Record):
    nobs: Number
    class_counts: tuple[Number, ...]
    rank: Whole
    df_residual: Number
    df_null: Number
    loglik: float
    loglik_kernel: float
    deviance: float
    null_deviance: float
    aic: float
    bic: float
    mcfadden_r2: float
    lr_chi2: float
    lr_df: Whole
    lr_p: float
    rows_used: Whole
    pearson_chi2: float
    rows_dropped: Whole
    missing: dict[str, Whole]
    iterations: Whole
    penalised_loglik: float | None


class Separation(Record):
    terms: list[CoefficientName]
    type: Literal["complete", "quasi-complete"]
    remedy: Literal["shrink", "limit", "firth"]
    n_perfectly_predicted: Whole
    status: list[str]
    events: list[tuple[Number, Number] | None]
    alone: list[CoefficientName] = []


class Penalty(Record):
    alpha: Number
    l1_ratio: Number
    standardize: bool | Literal["numeric"]
    slopes: Whole
    nonzero: Whole
    at_bounds: Whole | None
    rule: str | None
    folds: Whole | None
    alphas: Floats | None
    cv_mean: Floats | None
    cv_se: Floats | None
    path: Floats | None


class SurveyCounts(Record):
    strata: Whole
    units: Whole
    strata_used: Whole
    units_used: Whole


class SetCounts(Record):
    n: Whole
    n_informative: Whole
    n_rows_informative: Whole
    n_events_informative: Whole
    largest: Whole
    most_events: Whole


class Profile(Record):
    level: float
    lower: Floats
    upper: Floats
    p: Floats


class RandomFit(Record):
    points: Size
    chi2: float
    counts: tuple[Size, ...]
    errors: tuple[Floats, ...]
    limits: Floats | None


class Result(Record):
    stats: Stats
    separation: Separation | None
    penalty: Penalty | None
    costs: Floats | None
    learning_rate: Number | None
    converged: bool
    notices: list[str]
    cov: str
    clusters: Whole | None
    prevalence_shift: float
    profile: Profile | None
    #: A column for the constant and for each of the estimate's `columns`.
    digest: Floats | None
    warnings: list[str] = []
    sets: SetCounts | None = None
    random: RandomFit | None = None
    survey: SurveyCounts | None = None


# Scores on held-out rows


class HosmerLemeshow(Record):
    chi2: float
    df: Whole
    p: float
    group_sizes: tuple[Number, ...]


class _Rates(Record, kw_only=True):
    auc: float
    auc_se: float
    auc_ci: tuple[float, float]
    auc_error: float
    average_precision: float
    sensitivity: float
    specificity: float
    ppv: float
    npv: float
    f1: float
    calibration_intercept: float
    calibration_slope: float
    ks: float = math.nan
    calibration_intercept_ci: tuple[float, float] = (math.nan, math.nan)
    calibration_slope_ci: tuple[float, float] = (math.nan, math.nan)


class ClassScores(_Rates):
    label: str
    count: Number
    roc: Floats
    precision_recall: Floats
    calibration: Floats
    smooth_calibration: Floats | None = None
    tenths: Floats | None = None


class Evaluation(_Rates):
    rows: Literal["training", "new", "cross-validation"]
    outcome: str
    classes: tuple[str, ...]
    nobs: Number
    rows_used: Whole
    rows_dropped: Whole
    log_loss: float
    brier: float
    null_log_loss: float
    null_brier: float
    accuracy: float
    confusion: Floats
    by_class: list[ClassScores]
    hosmer_lemeshow: HosmerLemeshow | None
    threshold: float | None
    by_threshold: Floats | None
    costs: tuple[Number, Number] | None
    mean_cost: float | None
    folds: Whole | None
    notes: list[str]
    split_by: str | None = None
    decision_curve: Floats | None = None


class StoredModel(Record):
    format: str
    format_version: int
    written_by: str
    formula: str | None
    family: FamilyName
    #: For readers of the file. Scoring uses `estimate`, which keeps more digits.
    coefficients: dict[str, float] | None
    threshold: float
    outcome: Outcome
    roles: Roles
    options: Options
    encoding: FormulaEncoding | ArrayEncoding
    estimate: Estimate
    result: Result
    cv_scores: Evaluation | None
    group_effects: GroupEffects | None = None
