"""Wald tests and intervals for linear functions of the parameters and for predictions."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.errors import OptionError
from logitkit.inference.estimate import Estimate
from logitkit.inference.fitted import from_predictors, linear_predictors


@dataclass(frozen=True)
class ChiSquared:
    """A test of several coefficients at once."""

    chi2: float
    df: int
    p: float
    #: "likelihood ratio", "penalised likelihood ratio" or "Wald".
    test: str

    @classmethod
    def of(cls, chi2: float, df: int, test: str) -> "ChiSquared":
        chi2 = max(float(chi2), 0.0) if df else np.nan
        return cls(chi2, int(df), float(special.chdtrc(df, chi2)), test)


def critical_value(level: float) -> float:
    if not isinstance(level, float | np.floating) or not 0 < level < 1:
        raise OptionError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return float(special.ndtri(0.5 + level / 2))


def undetermined(estimate: Estimate, functions: Floats) -> Mask:
    """Which functions, one a column, change along the directions in which the fit diverges."""
    if estimate.flat is None:
        return np.zeros(functions.shape[1], bool)
    moves, cancelled = functions.T @ estimate.flat, abs(functions.T) @ abs(estimate.flat)
    return np.asarray((np.abs(moves) > 1e-7 * cancelled).any(axis=1))


def joint_chi2(estimate: Estimate, functions: Floats, targets: Floats | float = 0.0) -> float:
    """NaN where the covariance of the functions is singular, as with too few clusters."""
    assert estimate.root is not None
    if not functions.shape[1]:
        return 0.0
    whitened, gaps = functions.T @ estimate.root, estimate.theta @ functions - targets
    errors = np.linalg.norm(whitened, axis=1)
    if not errors.all() or undetermined(estimate, functions).any():
        return np.nan
    solved, _, rank, _ = np.linalg.lstsq(whitened / errors[:, None], gaps / errors, 1e-12)
    return float(solved @ solved) if rank == len(gaps) else np.nan


def prediction_intervals(estimate: Estimate, z: float, block: Block) -> Floats:
    """The probabilities, lower limits and upper limits side by side, formed on the logit scale."""
    assert estimate.root is not None
    block = estimate.centred(block)
    scores = linear_predictors(block, estimate.theta)
    p = from_predictors(estimate.classes, scores)
    if estimate.classes == 2:
        logits, errors = scores, np.sqrt(products.quadratic_forms(block, estimate.root))[None]
    else:
        logits, errors = _class_logits(estimate, block, scores)
    limits = special.expit([logits - z * errors, logits + z * errors])
    if estimate.flat is not None:  # the Wald interval of a diverging prediction tends to 0 to 1
        limits[:, :, _diverging_rows(estimate, block)] = np.array([0.0, 1.0])[:, None, None]
    return np.vstack([p, *limits]).T.copy()


def _class_logits(estimate: Estimate, block: Block, scores: Floats) -> tuple[Floats, Floats]:
    """Each class's log odds against all the others, and their standard errors."""
    assert estimate.root is not None
    scores = np.vstack([np.zeros(len(block)), scores])
    logits, errors = np.empty_like(scores), np.empty_like(scores)
    side_by_side = np.hstack(np.split(estimate.root, estimate.equations))
    for part, product in products.times(block, side_by_side):
        by_equation = product.reshape(len(product), estimate.equations, -1)
        for k in range(estimate.classes):
            others = scores[:, part].copy()
            others[k] = -np.inf
            rest = special.logsumexp(others, axis=0)
            slopes = -np.exp(others - rest)
            slopes[k] = 1.0
            logits[k, part] = scores[k, part] - rest
            whitened = np.einsum("iek,ei->ik", by_equation, slopes[1:])
            errors[k, part] = np.linalg.norm(whitened, axis=1)
    return logits, errors


def _diverging_rows(estimate: Estimate, block: Block) -> Mask:
    assert estimate.flat is not None
    flat = np.hstack(np.split(estimate.flat, estimate.equations))
    found = np.zeros(len(block), bool)
    for part, tile, rest in products.pieces(block):
        cancelled = products.piece_times(abs(tile), None if rest is None else abs(rest), abs(flat))
        found[part] = (abs(products.piece_times(tile, rest, flat)) > 1e-7 * cancelled).any(axis=1)
    return found
