"""A multinomial Hessian as C ⊗ X'HX, which costs one Gram product where the exact one takes K²/2.

That treats the probabilities as unrelated to the columns, which is far from true only along the
few directions that make the scores. With few classes the exact Hessian takes its place there. With
many, each class's columns are centred on that class's own mean, which mends the worst of it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.families.multinomial import Multinomial
from logitkit.lazy import linalg
from logitkit.solve import constants, factors
from logitkit.solve.factors import Inverse, Triangle
from logitkit.solve.objective import Objective, Point

#: With many classes, eigenvalues of C within this factor of each other share a Cholesky factor.
_ALIKE = 1.25
#: The most equations for which the directions of the scores get their exact Hessian.
_MOST_EXACT = 16


class Kronecker(NamedTuple):
    inverse: Inverse
    #: Whether the columns are distinct enough, and near enough to 1, for float32 products.
    suits_float32: bool


def kronecker(objective: Objective, point: Point, rough: bool = True) -> Kronecker | None:
    """None if the columns are too nearly dependent."""
    family, core = objective.family, _score_directions(objective, point.theta)
    assert isinstance(family, Multinomial)

    def on_block(part: tuple[Block, Floats]) -> tuple[Floats, Floats, Floats]:
        weight, between = family.factored(*part)
        detail = family.class_sums(*part) if core is None else _hessian_along(family, *part, core)
        return products.gram(part[0], weight, rough), between, detail

    gram, between, detail = objective.curved(point).sum(on_block)
    columns = _Columns(objective, gram, constants.ROUGH_PIVOT if rough else constants.FINE_PIVOT)
    if rough and not factors.fits_float32(gram):
        inverse = None
    elif core is None:
        inverse = _centred_by_class(columns, family.contrast, between, detail)
    else:
        inverse = _exact_along(columns, between, core, detail)
    if inverse is None:
        return kronecker(objective, point, rough=False) if rough else None
    return Kronecker(factors.only_free(inverse, objective.free), rough)


@dataclass
class _Columns:
    objective: Objective
    gram: Floats
    least_pivot: float

    def __post_init__(self) -> None:
        objective = self.objective
        self.ridge = factors.shared(objective.ridge, len(self.gram))
        self.free = np.count_nonzero(objective.by_slot(objective.free_mask()), axis=0) > 0

    def inverse(self, between: Floats, alike: float) -> Inverse | None:
        """The inverse of `between` ⊗ the Gram matrix plus the ridge, on rows of coefficients."""
        strengths, axes = np.linalg.eigh(between / self.gram[0, 0])
        strengths = np.maximum(strengths, 1e-12 * strengths[-1])
        levels = np.round(np.log(strengths) / np.log(alike)) if alike > 1 else strengths
        groups: list[tuple[Mask, Triangle]] = []
        for level in np.unique(levels)[::-1]:
            matrix = strengths[levels == level].mean() * self.gram + np.diag(self.ridge)
            if (factor := factors.cholesky(matrix, self.free, self.least_pivot)) is None:
                return None
            groups.append((levels == level, factor))

        def solve(rows: Floats) -> Floats:
            by_axis = axes.T @ rows
            for group, factor in groups:
                by_axis[group] = factor(by_axis[group].T).T
            return np.asarray(axes @ by_axis)

        return solve


def _centred_by_class(
    columns: _Columns, contrast: Floats, between: Floats, sums: Floats
) -> Inverse | None:
    gram, totals = columns.gram, np.maximum(sums[:, 0], 1e-300)
    shifts = (sums / totals[:, None] - gram[0] / gram[0, 0]) * (columns.free & columns.free[0])
    shifts[:, 0] = 0.0
    # This turns the equations' gradient into the classes', and a step in theirs back again.
    lift = np.linalg.pinv(contrast - contrast.mean(axis=0), 1e-9).T
    # Centring stirs up the change in all classes alike, so that must not look flat.
    between = lift @ between @ lift.T + np.outer(totals, totals / totals.sum())
    if (solve := columns.inverse(between, _ALIKE)) is None:
        return None
    # If theta can make that change, only the ridge resists it.
    resisted = (columns.ridge > 0) & (len(contrast) == len(contrast.T))
    common = np.divide(1.0, columns.ridge, out=np.zeros(len(gram)), where=resisted)

    def inverse(vector: Floats) -> Floats:
        rows = vector.reshape(-1, len(gram))
        by_class = lift @ rows
        by_class = solve(by_class - by_class[:, :1] * shifts)
        by_class[:, 0] -= np.einsum("ij,ij->i", by_class, shifts)
        return np.ravel(lift.T @ by_class + rows.mean(axis=0) * common)

    return inverse


def _exact_along(columns: _Columns, between: Floats, core: Floats, exact: Floats) -> Inverse | None:
    gram = columns.gram
    if (solve := columns.inverse(between, 1.0)) is None:
        return None
    penalty = np.kron(np.eye(len(between)), (core.T * columns.ridge) @ core)
    estimate = np.kron(between / gram[0, 0], core.T @ gram @ core)
    better, worse = (factors.cholesky(matrix + penalty, None, 1e-9) for matrix in (exact, estimate))

    def inverse(vector: Floats) -> Floats:
        rows = vector.reshape(-1, len(gram))
        solved = solve(rows)
        if better is not None and worse is not None:
            along = (rows @ core).ravel()
            solved += (better(along) - worse(along)).reshape(len(rows), -1) @ core.T
        return solved.ravel()

    return inverse


def _score_directions(objective: Objective, theta: Floats) -> Floats | None:
    """The constant and each equation's slopes, unless they are too many to treat exactly."""
    width, equations = objective.design.width, objective.family.equations
    slopes = theta.reshape(equations, width).T.copy()
    slopes[0] = 0.0
    too_many = equations > min(_MOST_EXACT, width / 2)
    if too_many or objective.free is not None or not slopes.any(axis=0).all():
        return None
    return np.column_stack([np.eye(width, 1), slopes])


def _hessian_along(family: Multinomial, block: Block, curvature: Floats, core: Floats) -> Floats:
    """diag(p) - pp' as two products. Their cancellation costs a stand-in nothing that matters."""
    classes, count, weight = family.classes, core.shape[1], block.weights()
    own, across = np.zeros((classes * count, count)), np.zeros((classes * count,) * 2)
    for rows, scores in products.times(block, core):
        scores = np.ascontiguousarray(scores.T) * np.sqrt(weight[rows])
        by_class = (curvature[:, None, rows] * scores).reshape(classes * count, -1)
        own += by_class @ scores.T
        across += by_class @ by_class.T
    hessian = linalg.block_diag(*own.reshape(classes, count, count)) - across
    contrast = np.kron(family.contrast, np.eye(count))
    return np.asarray(contrast.T @ hessian @ contrast)
