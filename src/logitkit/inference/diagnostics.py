"""Leverage, influence and residuals of rows, and variance inflation of terms."""

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.inference.fitted import copies
from logitkit.lazy import special


def influence(theta: Floats, root: Floats, sampling: bool, block: Block) -> Floats:
    """Rows by leverage, Cook's distance, and the deviance and Pearson residuals, as in R."""
    z, y, repeats = products.scores(block, theta), block.outcomes(), copies(block, sampling)
    size = np.divide(block.weights(), repeats, out=np.zeros(len(block)), where=repeats > 0)
    log_p, log_q = special.log_expit(z), special.log_expit(-z)
    hat = size * np.exp(log_p + log_q) * products.quadratic_forms(block, root)
    root_odds = np.exp(0.5 * z.clip(-1400, 1400))
    pearson = np.sqrt(size) * (y / root_odds - (1 - y) * root_odds)
    excess = -y * log_p - (1 - y) * log_q - special.entr(y) - special.entr(1 - y)
    deviance = np.copysign(np.sqrt(2 * size * excess.clip(min=0)), pearson)
    with np.errstate(all="ignore"):
        cooks = np.where(hat < 1 - 1e-10, (pearson / (1 - hat)) ** 2 * hat, np.nan) / root.shape[1]
    return np.column_stack([hat, cooks, deviance, pearson])


def _triangle(matrix: Floats) -> Floats:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def variance_inflation(root: Floats, groups: list[Ints]) -> list[float]:
    """Fox and Monette's (1992) generalised factor for each group of rows of the root."""
    rows = root[np.concatenate(groups)]
    upper = _triangle((rows / np.linalg.norm(rows, axis=1, keepdims=True)).T)
    inverse = np.asarray(np.linalg.inv(upper).T, float)

    def log_determinant(columns: Floats) -> float:
        return float(2 * np.log(np.abs(_triangle(columns).diagonal())).sum())

    # det(R₂₂) / det(R) is the determinant of the group's block of R⁻¹.
    ends = np.cumsum([len(group) for group in groups])
    spans = [slice(end - len(group), end) for group, end in zip(groups, ends, strict=True)]
    return [
        float(np.exp(log_determinant(upper[:, span]) + log_determinant(inverse[:, span])))
        if span.stop > span.start
        else np.nan
        for span in spans
    ]
