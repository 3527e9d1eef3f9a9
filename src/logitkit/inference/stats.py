"""The figures that describe a whole fit, by R's conventions."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.lazy import special
from logitkit.solve.loop import Accuracy
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import optimise


@dataclass(frozen=True)
class Stats:
    """A frequency weight counts as that many rows, and a group of trials as one."""

    nobs: float
    #: The total of each class: (others, events) for a binary outcome.
    class_counts: tuple[float, ...]
    #: The number of parameters estimated.
    rank: int
    df_residual: float
    df_null: float
    loglik: float
    #: The log-likelihood without the binomial coefficients of grouped data.
    loglik_kernel: float
    deviance: float
    null_deviance: float
    aic: float
    bic: float
    mcfadden_r2: float
    #: The likelihood-ratio test against the null model.
    lr_chi2: float
    lr_df: int
    lr_p: float
    rows_used: int
    pearson_chi2: float = math.nan
    rows_dropped: int = 0
    #: How many rows lacked a value, by column.
    missing: dict[str, int] = field(default_factory=dict)
    iterations: int = 0
    #: With Firth's method: the log-likelihood plus half the log determinant of the information.
    penalised_loglik: float | None = None

    @property
    def events(self) -> float:
        return self.class_counts[-1]


def summarise(
    design: DesignMatrix, whole: Objective, loss: float, rank: int, testable: bool = True
) -> Stats:
    """Of a fit with this loss, to rows that `whole` has in the form that their family takes.

    Without `testable`, the number of parameters does not measure the model's freedom.
    """
    family = whole.family
    nobs, saturated, log_binomials = design.total_weight, 0.0, 0.0
    if design.has_trials:
        nobs, saturated, log_binomials = design.source.sum(_group_terms)
    null_loss, loglik = null_model_loss(whole), log_binomials - loss
    intercepts = family.classes - 1 if whole.design.intercept else 0
    chi2, df = max(2 * (null_loss - loss), 0.0), rank - intercepts
    parameters = rank if testable else math.nan
    return Stats(
        nobs=_plain(nobs),
        class_counts=tuple(map(_plain, design.class_weights.tolist())),
        rank=rank,
        df_residual=_plain(nobs * (family.outcomes_compared - 1) - rank),
        df_null=_plain(nobs * (family.outcomes_compared - 1) - intercepts),
        loglik=loglik,
        loglik_kernel=-loss,
        deviance=max(2 * (loss - saturated), 0.0),
        null_deviance=max(2 * (null_loss - saturated), 0.0),
        aic=2 * parameters - 2 * loglik,
        bic=math.log(nobs) * parameters - 2 * loglik,
        mcfadden_r2=1 - loss / null_loss if null_loss else math.nan,
        lr_chi2=chi2 if testable else math.nan,
        lr_df=df,
        lr_p=float(special.chdtrc(df, chi2)) if testable and df > 0 else math.nan,
        rows_used=design.n_rows,
    )


def for_sampled_rows(stats: Stats, equations: int) -> Stats:
    """With sampling weights a row is one observation, and the likelihood supports no test."""
    fewer = (stats.nobs - stats.rows_used) * equations
    return replace(
        stats, nobs=stats.rows_used, df_residual=round(stats.df_residual - fewer),
        df_null=round(stats.df_null - fewer), aic=math.nan, bic=math.nan, lr_chi2=math.nan,
        lr_p=math.nan,
    )  # fmt: skip


def null_model_loss(objective: Objective) -> float:
    """The loss with intercepts alone, or with nothing if the model has none. Offsets stay."""
    design, family = objective.design, objective.family
    if not design.has_offset:
        return family.null_loss(design)
    found = optimise(Objective(design.without_columns(), family), Accuracy(1e-4))
    # Half the last step's decrement is what that step gains.
    return found.point.loss + float(found.point.gradient @ (found.theta - found.point.theta)) / 2


def _group_terms(block: Block) -> tuple[float, float, float]:
    """The groups' number, their saturated loss and the logs of their binomial coefficients."""
    assert block.trials is not None
    y, weight, trials = block.outcomes(), block.weights(), block.trials
    copies, successes = block.copies(), np.rint(y * trials)
    ways = -np.log1p(trials) - special.betaln(trials - successes + 1, successes + 1)
    entropy = special.entr(y) + special.entr(1 - y)
    return float(copies.sum()), float(weight @ entropy), float(copies @ ways)


def _plain(count: float) -> float:
    """An int where the count is whole, so that it prints as one."""
    whole, rounding = round(count), 1e-13 * count
    return whole if abs(count - whole) <= rounding and count < 1e15 else count
