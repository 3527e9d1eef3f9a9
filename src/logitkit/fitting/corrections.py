"""What is done to a finished fit: robust errors, and moving the intercept."""

import math
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import design_matrix, without_columns
from logitkit.errors import DataError, OptionError
from logitkit.fitting.options import Options
from logitkit.fitting.result import Result, Training
from logitkit.formula.encoded import Rows
from logitkit.formula.roles import Roles
from logitkit.formula.survey import survey_of_rows
from logitkit.inference import remedies, robust
from logitkit.inference.estimate import Estimate
from logitkit.inference.lone_clusters import one_cluster_directions
from logitkit.inference.survey import SurveyCounts, survey_meat, whole_counts
from logitkit.solve.loop import FULL
from logitkit.solve.maximum import Optimum
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise


def make_robust(result: Result, training: Training, options: Options) -> None:
    if options.cov == "model":  # a refit, which needs no errors
        return
    maximum, optimum = training.maximum, training.optimum
    assert maximum is not None and optimum is not None
    separated, design = maximum.separated, maximum.objective.design
    shrunk = separated is not None and not options.firth and options.separation == "shrink"
    # What is estimable under a prior is the limit's, and so is its sandwich.
    scored = maximum.optimum if shrunk else optimum
    meat, df = _meat(result, training.rows, scored, options)
    row_weight = robust.mean_sampling_weight(design) if options.sampling else 1.0
    if separated is not None and options.firth:
        meat += row_weight * robust.separated_share(maximum, optimum)
    root, has_gaps = robust.sandwich_root(scored.root, meat)
    units: robust.Units | None = None
    if options.clustered:
        units = robust.clusters_of
    elif result.sets is not None:
        units = Block.groups
    elif design.has_trials:  # a single trial alone in its direction is separated instead
        units = Block.row_positions
    one_cluster = None
    if units is not None and (has_gaps or optimum is not maximum.optimum):
        one_cluster = one_cluster_directions(optimum, units)
    if shrunk:
        assert separated is not None
        root = remedies.shrunk_root(optimum, separated.flat, root, row_weight)
    if one_cluster is not None:
        one_cluster *= math.sqrt(row_weight)
    result.estimate = replace(result.estimate, root=root, df=df, one_cluster=one_cluster)


def _meat(result: Result, rows: Rows, scored: Optimum, options: Options) -> tuple[Floats, float]:
    """The sandwich's middle factor and its degrees of freedom. Its kind is noted in `result`."""
    kind, family = options.cov, result.estimate.family
    n = result.stats.nobs if result.sets is None else result.sets.n_informative
    k = result.stats.rank / family.equations
    if kind in ("hc2", "hc3") and (reason := family.lacks.get("leverage")):
        raise OptionError(
            f"cov={kind!r} needs each row's leverage, and here {reason}. Use 'hc0' or 'hc1'."
        )
    if n <= k:
        raise DataError(
            f"Robust errors come from the residuals, and {n:,g} rows leave none for {k:,g} "
            "coefficients. Use fewer terms, or a row for each observation."
        )
    if options.sampling and kind is None:
        survey = rows.survey or survey_of_rows(result.stats.rows_used)
        meat, result.survey = survey_meat(scored, survey, options.clustered)
        result.cov = "cluster" if options.clustered else "sampling"
        result.clusters = result.survey.units_used if options.clustered else None
        return meat, _survey_df(result, result.survey)
    if options.clustered:
        meat, count = robust.cluster_meat(scored, robust.clusters_of, rows.n_clusters)
        if count < 2:
            raise DataError("Clustered errors need at least two clusters, and there is one.")
        result.cov, result.clusters = "cluster", count
        return meat * count / (count - 1) * ((n - 1) / (n - k) if kind == "hc1" else 1), count - 1
    assert kind is not None
    result.cov = kind
    if result.sets is not None:  # a set's rows are one observation, with the sum of their scores
        meat = robust.cluster_meat(scored, Block.groups)[0]
    else:
        meat = robust.row_meat(scored, kind, options.sampling)
    return meat * (n / (n - k) if kind == "hc1" else 1), math.inf


def _survey_df(result: Result, counts: SurveyCounts) -> int:
    """R's: the design's degrees of freedom, plus one, less the columns of one equation."""
    if counts.df < 1:
        raise DataError(
            "A survey's errors need at least two clusters in one stratum, and the rows used lie "
            f"in {counts.units_used:,} in {counts.strata_used:,}. Use a larger subset, or merge "
            "strata."
        )
    family = result.estimate.family
    columns = (result.stats.rank - family.extras) // family.equations
    if columns <= counts.df:
        return counts.df + 1 - columns
    result.warnings.append(
        f"The survey's design has {counts.df:,} degrees of freedom, too few for {columns:,} "
        f"coefficients, so R would give no p-values. Tests and intervals here use all "
        f"{counts.df:,}, as Stata's do, and are too bold for a predictor that varies mostly "
        "between clusters. Consider fewer terms."
    )
    return counts.df


def check_same_survey(result: Result, roles: Roles, rows: Rows) -> None:
    """Training rows given again must bring their design, which crude models and refits use."""
    if (counts := result.survey) is None or (roles.strata is None and roles.fpc is None):
        return
    columns = roles.strata, roles.cluster, roles.fpc
    same_roles = columns == (rows.roles.strata, rows.roles.cluster, rows.roles.fpc)
    whole = None if rows.survey is None else whole_counts(rows.survey)
    if not same_roles or whole != (counts.strata, counts.units):
        needed = ", ".join(repr(name) for name in columns if name)
        raise DataError(
            f"These rows lack the design of {counts.units:,} units that the model was fitted with. "
            f"Give the whole survey, rows that were left out included, with {needed}."
        )


def with_intercept_moved(estimate: Estimate, shift: float) -> Estimate:
    theta = estimate.theta.copy()
    theta[0] += shift
    return replace(estimate, theta=theta)


def correct_for_prevalence(result: Result, prevalence: float) -> None:
    """Sampling on the outcome changes the intercept alone (Prentice and Pyke 1979)."""
    others, events = result.stats.class_counts
    result.prevalence_shift = math.log(prevalence / (1 - prevalence) * others / events)
    result.estimate = with_intercept_moved(result.estimate, result.prevalence_shift)


def refitted_intercept(optimum: Optimum) -> float:
    """The shift that makes the probabilities average to the observed rate (Puhr et al. 2017)."""
    theta = optimum.theta

    def as_offset(block: Block) -> Block:
        return without_columns(block).replace(offset=products.scores(block, theta))

    bare = design_matrix(optimum.objective.design.source.derive(as_offset))
    return float(optimise(Objective(bare), FULL, np.zeros(1)).theta[0])
