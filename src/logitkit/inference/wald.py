"""Wald tests and intervals for linear functions of the parameters and for predictions.

A *function* is a vector whose product with theta is wanted. Several are the columns of a matrix.
"""

import math
from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.errors import OptionError
from logitkit.families.family import to_probabilities
from logitkit.inference import pooling
from logitkit.inference.dependence import rows_moved_by
from logitkit.inference.estimate import NEGLIGIBLE, NOT_ESTIMABLE, NOTHING_MISSED, Estimate
from logitkit.lazy import lapack, linalg, special

_LEAST_RECIPROCAL_CONDITION = 1e-13

#: An average over the rows keeps its error if what a sandwich misses of it is at most this share,
#: which understates the error by 3%.
_MOST_MISSED = 0.25


@dataclass(frozen=True)
class ChiSquared:
    """A test of several coefficients at once."""

    chi2: float
    df: int
    p: float
    #: "likelihood ratio", "penalised likelihood ratio" or "Wald".
    test: str
    #: If this is finite, `p` comes from `f` and the F distribution.
    df_denominator: float = math.inf

    @classmethod
    def of(cls, chi2: float, df: int, test: str, df_denominator: float = math.inf) -> "ChiSquared":
        chi2 = max(float(chi2), 0.0) if df else math.nan
        if math.isinf(df_denominator) or not df:
            p = special.chdtrc(df, chi2)
        else:
            p = special.fdtrc(df, df_denominator, chi2 / df)
        return cls(chi2, int(df), float(p), test, df_denominator)

    @property
    def f(self) -> float:
        return self.chi2 / self.df if self.df else math.nan


def critical_value(level: float, df: float = math.inf) -> float:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise OptionError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    upper = 0.5 + level / 2
    return float(special.ndtri(upper) if math.isinf(df) else special.stdtrit(df, upper))


def two_sided_p(z: Floats, df: float = math.inf) -> Floats:
    tail: Floats = special.ndtr(-np.abs(z)) if math.isinf(df) else special.stdtr(df, -np.abs(z))
    return 2 * tail


def degrees_of_freedom(estimate: Estimate, functions: Floats) -> Floats | float:
    """Of each function's t. They are all the same unless imputations are pooled."""
    if not estimate.imputations:
        return estimate.df
    return pooling.barnard_rubin_df(estimate, pooling.variance_increase(estimate, functions))


def not_estimable(estimate: Estimate, functions: Floats) -> Mask:
    """Which functions would have another value if another dependent column had been dropped."""
    if estimate.dependences is None:
        return np.zeros(functions.shape[1], bool)
    by_equation = estimate.family.by_slot(functions)
    return np.asarray(np.any(list(map(estimate.dependences.broken_by, by_equation)), axis=0))


def undetermined(estimate: Estimate, functions: Floats) -> Mask:
    """Which functions change along the directions in which the fit diverges."""
    return _moved_by(estimate.flat, functions)


def _moved_by(directions: Floats | None, functions: Floats) -> Mask:
    if directions is None:
        return np.zeros(functions.shape[1], bool)
    moves, added = functions.T @ directions, abs(functions.T) @ abs(directions)
    return np.asarray((np.abs(moves) > NEGLIGIBLE * added).any(axis=1))


def _on_one_cluster(estimate: Estimate, functions: Floats, averaged: bool = False) -> Mask:
    if estimate.one_cluster is None or estimate.root is None:
        return np.zeros(functions.shape[1], bool)
    missed = np.linalg.norm(functions.T @ estimate.one_cluster, axis=1)
    seen = np.linalg.norm(functions.T @ estimate.root, axis=1)
    return np.asarray(missed > (_MOST_MISSED if averaged else NOTHING_MISSED) * seen)


def standard_errors(estimate: Estimate, functions: Floats, averaged: bool = False) -> Floats:
    """NaN where there is none. `averaged` functions are gradients of means over all the rows."""
    if estimate.root is None:
        return np.full(functions.shape[1], np.nan)
    errors: Floats = np.linalg.norm(functions.T @ estimate.root, axis=1)
    errors[not_estimable(estimate, functions) | _moved_by(estimate.withheld, functions)] = np.nan
    errors[_on_one_cluster(estimate, functions, averaged)] = np.nan
    return errors


def values_and_errors(estimate: Estimate, functions: Floats) -> tuple[Floats, Floats]:
    values, errors = estimate.theta @ functions, standard_errors(estimate, functions)
    blank = not_estimable(estimate, functions) | undetermined(estimate, functions)
    values[blank] = errors[blank] = np.nan
    return values, errors


def why_blank(estimate: Estimate, functions: Floats, averaged: bool = False) -> list[str | None]:
    """For each function without a value or an error, the cause, to follow a colon."""
    causes = {
        NOT_ESTIMABLE: not_estimable(estimate, functions),
        "a coefficient in it diverges": undetermined(estimate, functions) & (not averaged),
        "it rests on one cluster, whose variation cannot be measured": _on_one_cluster(
            estimate, functions, averaged
        ),
        "it rests on one or two rows, whose covariances a saved model withholds": _moved_by(
            estimate.withheld, functions
        ),
    }
    return [
        next((cause for cause, applies in causes.items() if applies[j]), None)
        for j in range(functions.shape[1])
    ]


def joint_chi2(estimate: Estimate, functions: Floats, targets: Floats | float = 0.0) -> float:
    """NaN where the covariance of the functions is singular or unknown.

    The functions need not be estimable one by one: a term's kept columns are tested as a set.
    """
    assert estimate.root is not None
    if not functions.shape[1]:
        return 0.0
    whitened, gaps = functions.T @ estimate.root, estimate.theta @ functions - targets
    unknown = undetermined(estimate, functions) | _moved_by(estimate.withheld, functions)
    if unknown.any() or _on_one_cluster(estimate, functions).any():
        return np.nan
    return float(_squared_lengths(whitened, gaps[:, None])[0])


def _squared_lengths(root: Floats, vectors: Floats) -> Floats:
    """v' (RR')⁻¹ v for each column v, or NaN if RR' is singular."""
    errors = np.linalg.norm(root, axis=1, keepdims=True)
    if errors.all() and len(root) <= root.shape[1]:
        upper = np.linalg.qr((root / errors).T, mode="r")
        if lapack.dtrcon(upper)[0] > _LEAST_RECIPROCAL_CONDITION:
            solved = linalg.solve_triangular(upper, vectors / errors, "T", check_finite=False)
            return np.asarray(np.square(solved).sum(axis=0))
    return np.full(vectors.shape[1], np.nan)


def joint_test(estimate: Estimate, functions: Floats, targets: Floats | float = 0.0) -> ChiSquared:
    """For pooled imputations, D1 (Li, Raghunathan and Rubin 1991)."""
    chi2, size = joint_chi2(estimate, functions, targets), functions.shape[1]
    if not estimate.imputations or not size or math.isnan(chi2):
        return ChiSquared.of(chi2, size, "Wald", estimate.df)
    within, between = pooling.variance_roots(estimate, functions)
    gaps = estimate.theta @ functions - targets
    lengths = _squared_lengths(within, np.column_stack([gaps, between]))
    increase = float(lengths[1:].sum()) / size
    df_denominator = pooling.joint_df(estimate, increase, size)
    return ChiSquared.of(lengths[0] / (1 + increase), size, "Wald", df_denominator)


def prediction_intervals(estimate: Estimate, z: float, block: Block) -> Floats:
    """The probabilities, lower limits and upper limits side by side, formed on the logit scale."""
    assert estimate.root is not None
    block = estimate.centred(block)
    family, theta = estimate.family, estimate.theta
    p = np.atleast_2d(to_probabilities(family.log_odds(block, theta)).T)
    logits, errors = family.logits_and_errors(block, theta, estimate.root)
    limits = special.expit([logits - z * errors, logits + z * errors])
    if estimate.flat is not None:  # the Wald interval of a diverging prediction tends to 0 to 1
        diverging = _rows_moved_by(estimate, estimate.flat, block)
        limits[0, :, diverging], limits[1, :, diverging] = 0.0, 1.0
    if estimate.withheld is not None:
        limits[:, :, _rows_moved_by(estimate, estimate.withheld, block)] = np.nan
    if estimate.one_cluster is not None:
        missed, seen = (
            products.quadratic_forms(block, _side_by_side(estimate, root))
            for root in (estimate.one_cluster, estimate.root)
        )
        limits[:, :, missed > NOTHING_MISSED**2 * seen] = np.nan
    return np.vstack([p, *limits]).T.copy()


def _rows_moved_by(estimate: Estimate, directions: Floats, block: Block) -> Mask:
    if directions[len(directions) - estimate.family.extras :].any():  # every row has the extras
        return np.ones(len(block), bool)
    return rows_moved_by(block, _side_by_side(estimate, directions), 0.0, NEGLIGIBLE)


def _side_by_side(estimate: Estimate, by_parameter: Floats) -> Floats:
    """A row for each slot, with one equation's columns after another's."""
    return np.hstack(list(estimate.family.by_slot(by_parameter)))
