"""A multinomial Hessian as C ⊗ X'HX, which costs one Gram product where the exact one takes K²/2.

That treats the probabilities as unrelated to the columns. Its worst error is that each class's
curvature lies about that class's own mean, so each class's columns are centred there.
"""

from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Mask
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.families.multinomial import Multinomial
from logitkit.solve import constants, factors
from logitkit.solve.factors import Triangle
from logitkit.solve.objective import Objective, Point

#: Eigenvalues of C within this factor of each other share a Cholesky factor.
_ALIKE = 1.25


@dataclass
class Kronecker:
    """An `Inverse`."""

    #: Classes by equations. It turns a gradient into the classes', and back a step in theirs.
    lift: Floats
    #: Each class's mean less that of all, by slot.
    shifts: Floats
    #: The eigenvectors of C, and the factor that serves each group of them.
    axes: Floats
    groups: list[tuple[Mask, Triangle]]
    #: By slot, the inverse Hessian for a change in all classes alike, if theta can make one.
    common: Floats | None
    free: Mask | None
    #: Whether the columns are distinct enough for float32 products.
    suits_float32: bool

    @classmethod
    def of(cls, objective: Objective, point: Point, rough: bool = True) -> "Kronecker | None":
        family, width = objective.family, objective.design.width
        assert isinstance(family, Multinomial)

        def on_block(part: tuple[Block, Floats]) -> tuple[Floats, Floats, Floats]:
            weight, between = family.factored(*part)
            return products.gram(part[0], weight, rough), between, family.class_sums(*part)

        gram, between, sums = objective.curved(point).sum(on_block)
        if rough and not factors.fits_float32(gram):
            return cls.of(objective, point, rough=False)
        free = np.count_nonzero(objective.by_slot(objective.free_mask()), axis=0) > 0
        totals = np.maximum(sums[:, 0], 1e-300)
        shifts = (sums / totals[:, None] - gram[0] / gram[0, 0]) * (free & free[0])
        shifts[:, 0] = 0.0

        lift = np.linalg.pinv(family.contrast - family.contrast.mean(axis=0), 1e-9).T
        # Centring stirs up the change in all classes alike, so that must not look flat.
        between = lift @ between @ lift.T + np.outer(totals, totals / totals.sum())
        strengths, axes = np.linalg.eigh(between / gram[0, 0])
        strengths = np.maximum(strengths / strengths[-1], 1e-12) * strengths[-1]
        levels = np.round(np.log(strengths) / np.log(_ALIKE))
        ridge, groups = factors.shared(objective.ridge, width), []
        least_pivot = constants.ROUGH_PIVOT if rough else constants.FINE_PIVOT
        for level in np.unique(levels)[::-1]:
            matrix = strengths[levels == level].mean() * gram + np.diag(ridge)
            factor = factors.cholesky(matrix, None if free.all() else free, least_pivot)
            if factor is None:
                return cls.of(objective, point, rough=False) if rough else None
            groups.append((levels == level, factor))
        common = None
        if family.equations == family.classes:
            common = np.divide(1.0, ridge, out=np.zeros(width), where=ridge > 0)
        return cls(lift, shifts, axes, groups, common, objective.free, rough)

    def __call__(self, vector: Floats) -> Floats:
        rows = (vector if self.free is None else vector * self.free).reshape(-1, len(self.shifts.T))
        by_class = self.lift @ rows
        by_axis = self.axes.T @ (by_class - by_class[:, :1] * self.shifts)
        for group, factor in self.groups:
            by_axis[group] = factor(by_axis[group].T).T
        by_class = self.axes @ by_axis
        by_class[:, 0] -= np.einsum("ij,ij->i", by_class, self.shifts)
        solved: Floats = self.lift.T @ by_class
        if self.common is not None:
            solved += rows.mean(axis=0) * self.common
        return solved.ravel() if self.free is None else solved.ravel() * self.free
