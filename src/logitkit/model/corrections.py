"""What is done to a finished fit: cautions, robust errors, and moving the intercept."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import survey, without_columns
from logitkit.errors import DataError, OptionError
from logitkit.inference import remedies, robust
from logitkit.inference.estimate import Estimate
from logitkit.inference.lone_clusters import one_cluster_directions
from logitkit.solve.loop import FULL
from logitkit.solve.maximum import Optimum
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise

if TYPE_CHECKING:
    from logitkit.model.options import Options
    from logitkit.model.result import Result, Training

#: With fewer events for each slope, estimates are often biased (Peduzzi et al. 1996).
FEW_EVENTS = 10


def note_few_events(result: Result, options: Options, intercept: bool) -> None:
    stats = result.stats
    slopes, events = stats.rank // result.estimate.equations - intercept, min(stats.class_counts)
    if options.sampling:
        events = round(events * stats.rows_used / sum(stats.class_counts))
    if events < FEW_EVENTS * slopes:
        advice = "" if options.firth else " Consider fewer terms, firth=True or a penalty."
        result.notices.append(
            f"Few events per parameter: the rarest outcome occurs {events:,g} times for {slopes:,} "
            f"slope{'s' * (slopes > 1)}, and {FEW_EVENTS} for each is the usual minimum. The "
            f"estimates may be unstable.{advice}"
        )


def make_robust(result: Result, training: Training, options: Options) -> None:
    maximum, optimum, stats = training.maximum, training.optimum, result.stats
    assert maximum is not None and optimum is not None
    kind, n, k = options.cov, stats.nobs, stats.rank / result.estimate.equations
    if kind in ("hc2", "hc3") and result.estimate.classes > 2:
        raise OptionError(f"cov={kind!r} needs two classes. For more, use 'hc0' or 'hc1'.")
    if n <= k:
        raise DataError(
            f"Robust errors come from the residuals, and {n:,g} rows leave none for {k:,g} "
            "coefficients. Use fewer terms, or a row for each observation."
        )
    separated, design = maximum.separated, maximum.objective.design
    shrunk = separated is not None and not options.firth and options.separation == "shrink"
    # What is estimable under a prior is the limit's, and so is its sandwich.
    scored, df = maximum.optimum if shrunk else optimum, math.inf
    if options.clustered:
        meat, count = robust.cluster_meat(scored, training.rows.n_clusters)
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
    if (options.clustered or design.has_trials) and (has_gaps or optimum is not maximum.optimum):
        one_cluster = one_cluster_directions(optimum, by_row=not options.clustered)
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

    bare = survey(optimum.objective.design.source.derive(as_offset))
    return float(optimise(Objective(bare), FULL, np.zeros(1)).theta[0])
