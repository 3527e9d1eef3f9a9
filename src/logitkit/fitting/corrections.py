"""What is done to a finished fit: robust errors, and moving the intercept."""

import math
from dataclasses import replace

import numpy as np

from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import design_matrix, without_columns
from logitkit.errors import DataError, OptionError
from logitkit.fitting.options import Options
from logitkit.fitting.result import Result, Training
from logitkit.inference import remedies, robust
from logitkit.inference.estimate import Estimate
from logitkit.inference.lone_clusters import one_cluster_directions
from logitkit.solve.loop import FULL
from logitkit.solve.maximum import Optimum
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise


def make_robust(result: Result, training: Training, options: Options) -> None:
    maximum, optimum, stats = training.maximum, training.optimum, result.stats
    assert maximum is not None and optimum is not None
    kind, n, k = options.cov, stats.nobs, stats.rank / result.estimate.equations
    if kind in ("hc2", "hc3") and (reason := result.estimate.family.lacks.get("leverage")):
        raise OptionError(
            f"cov={kind!r} needs each row's leverage, and here {reason}. Use 'hc0' or 'hc1'."
        )
    # The rows of a matched set are one observation, whose score is the sum of theirs.
    by_set = result.sets is not None and not options.clustered
    if result.sets is not None:
        n = result.sets.n_informative
    if n <= k:
        raise DataError(
            f"Robust errors come from the residuals, and {n:,g} rows leave none for {k:,g} "
            "coefficients. Use fewer terms, or a row for each observation."
        )
    separated, design = maximum.separated, maximum.objective.design
    shrunk = separated is not None and not options.firth and options.separation == "shrink"
    # What is estimable under a prior is the limit's, and so is its sandwich.
    scored, df = maximum.optimum if shrunk else optimum, math.inf
    if by_set:
        result.cov, meat = kind or "hc0", robust.cluster_meat(scored, Block.groups)[0]
        meat *= n / (n - k) if kind == "hc1" else 1
    elif options.clustered:
        meat, count = robust.cluster_meat(scored, robust.clusters_of, training.rows.n_clusters)
        if count < 2:
            raise DataError("Clustered errors need at least two clusters, and there is one.")
        meat *= count / (count - 1) * ((n - 1) / (n - k) if kind == "hc1" else 1)
        result.cov, result.clusters, df = "cluster", count, count - 1
    else:
        result.cov = kind or "sampling"
        meat = robust.row_meat(scored, result.cov, options.sampling)
        meat *= {"hc1": n / (n - k), "sampling": n / (n - 1)}.get(result.cov, 1)
    row_weight = robust.mean_sampling_weight(design) if options.sampling else 1.0
    if separated is not None and options.firth:
        meat += row_weight * robust.separated_share(maximum, optimum)
    root, has_gaps = robust.sandwich_root(scored.root, meat)
    one_cluster = None
    # A single trial alone in its direction is separated, which the remedy has dealt with.
    grouped = options.clustered or by_set or design.has_trials
    if grouped and (has_gaps or optimum is not maximum.optimum):
        units = (
            robust.clusters_of
            if options.clustered
            else Block.groups
            if by_set
            else Block.row_positions
        )
        one_cluster = one_cluster_directions(optimum, units)
    if shrunk:
        assert separated is not None
        root = remedies.shrunk_root(optimum, separated.flat, root, row_weight)
    if one_cluster is not None:
        one_cluster *= math.sqrt(row_weight)
    result.estimate = replace(result.estimate, root=root, df=df, one_cluster=one_cluster)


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
