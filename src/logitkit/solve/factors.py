"""Hessians in a form that can be solved with: exact triangles and cheaper approximations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Floats, Ints, Mask, least
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.families.family import MatrixFree
from logitkit.lazy import blas, lapack
from logitkit.solve import constants
from logitkit.solve.objective import Curved, Objective

#: Multiplies by an inverse Hessian, and gives zero for the parameters that are not free.
Inverse: TypeAlias = Callable[[Floats], Floats]


@dataclass
class Triangle:
    """An upper triangle R with R'R the Hessian of the free parameters."""

    upper: Floats
    free: Mask | None
    #: Whether R came from QR, because the columns are too nearly dependent for Cholesky.
    by_qr: bool = False
    #: The objective and the theta of which this is the exact Hessian, if known.
    exact_at: tuple[Objective, Floats] | None = None

    def __call__(self, vector: Floats) -> Floats:
        if self.free is None:
            return self._solve(vector)
        out = np.zeros_like(vector)
        if len(self.upper):
            out[self.free] = self._solve(vector[self.free])
        return out

    def _solve(self, vector: Floats) -> Floats:
        if vector.ndim == 1 and len(vector) > 50:  # LAPACK's is several times slower on a vector
            return np.asarray(blas.dtrsv(self.upper, blas.dtrsv(self.upper, vector, trans=1)))
        return np.asarray(lapack.dpotrs(self.upper, vector)[0])

    def root(self) -> tuple[Floats, float]:
        """F with FF' the inverse Hessian, and the largest variance inflation of any column."""
        inverse = lapack.dtrtri(self.upper)[0] if len(self.upper) else self.upper
        inflation = np.square(inverse).sum(axis=1) * np.square(self.upper).sum(axis=0)
        if self.free is not None:
            inverse, rows = np.zeros((len(self.free), len(inverse))), inverse
            inverse[self.free] = rows
        return inverse, float(inflation.max(initial=1.0))


def cholesky(hessian: Floats, free: Mask | None, least_pivot: float) -> Triangle | None:
    """None if earlier columns explain all but `least_pivot` of some column's sum of squares."""
    matrix = hessian if free is None else hessian[np.ix_(free, free)]
    if not len(matrix):
        return Triangle(matrix, free)
    upper, failed = lapack.dpotrf(matrix.T)
    if failed or not least(np.square(upper.diagonal()) / matrix.diagonal()) > least_pivot:
        return None
    return Triangle(upper, free)


def lifted_cholesky(hessian: Floats, free: Mask | None) -> Triangle | None:
    """A factor that ignores flat directions, for when any good start will do."""
    diagonal = hessian.diagonal()
    return cholesky(hessian + np.diag(np.where(diagonal > 0, 1e-5 * diagonal, 1.0)), free, 0.0)


def barely_lifted(matrix: Floats) -> Triangle | None:
    """A factor of a matrix that may be singular, whose diagonal is raised in place to get one."""
    diagonal = matrix.diagonal().copy()
    for lift in constants.LIFTS:
        np.fill_diagonal(matrix, np.where(diagonal > 0, (1 + lift) * diagonal, 1e-100))
        upper, failed = lapack.dpotrf(matrix.T, clean=False)
        if not failed:
            return Triangle(upper, None)
    return None


def on_core(objective: Objective, curved: Curved, core: Mask) -> Inverse | None:
    """The inverse of the exact Hessian in a few parameters, the others being held."""
    slots = np.union1d(np.flatnonzero(objective.by_slot(core).any(axis=0)), [0])
    family, kept = objective.family, core[objective.places(slots)]
    hessian = curved.sum(
        lambda part: family.hessian(products.narrowed(part[0], slots), part[1], 0.0, False)
    )[np.ix_(kept, kept)]
    if objective.ridge is not None:
        hessian.flat[:: len(hessian) + 1] += objective.ridge[core]
    factor = barely_lifted(hessian)
    return None if factor is None else Triangle(factor.upper, core)


def holding(inverse: Inverse, held: Floats | None) -> Inverse:
    """The inverse within the directions that leave the linear functions `held` unchanged."""
    if held is None:
        return inverse
    if isinstance(inverse, Triangle):
        return _holding_by_projection(inverse, held)
    leaning = np.column_stack([inverse(np.ascontiguousarray(column)) for column in held.T])
    correction = leaning @ np.linalg.inv(held.T @ leaning)

    def constrained(vector: Floats) -> Floats:
        solved = inverse(vector)
        return solved - correction @ (held.T @ solved)

    return constrained


def _holding_by_projection(factor: Triangle, held: Floats) -> Inverse:
    """By a projection between the two triangular solves, which keeps twice the digits."""
    upper, free = factor.upper, slice(None) if factor.free is None else factor.free
    axes = np.linalg.qr(lapack.dtrtrs(upper, held[free], trans=1)[0])[0]

    def constrained(vector: Floats) -> Floats:
        out, whitened = np.zeros_like(vector), lapack.dtrtrs(upper, vector[free], trans=1)[0]
        for _ in range(2):  # once leaves the rounding error of all that it removed
            whitened -= axes @ (axes.T @ whitened)
        out[free] = lapack.dtrtrs(upper, whitened)[0]
        return out

    return constrained


def by_qr(objective: Objective, theta: Floats, damping: float = 0.0) -> Triangle | None:
    upper = objective.hessian_root(theta, damping)
    if (np.abs(upper.diagonal()) > 1e-14 * np.linalg.norm(upper, axis=0)).all():
        return Triangle(np.asfortranarray(upper), objective.free, by_qr=True)
    return None


def fits_float32(matrix: Floats) -> bool:
    """Whether a Hessian's products stay well inside the range of float32."""
    diagonal = matrix.diagonal()
    return bool(((diagonal == 0) | ((diagonal > 1e-20) & (diagonal < 1e30))).all())


class Spread(NamedTuple):
    """The Hessian is near `between` ⊗ the Gram matrix of columns with these weighted moments."""

    between: Floats
    means: Floats
    squares: Floats

    @classmethod
    def of(cls, objective: Objective, curved: Curved) -> "Spread":
        family = objective.family
        assert isinstance(family, MatrixFree)

        def on_block(part: tuple[Block, Floats]) -> tuple[Floats, Floats, Floats]:
            weight, between = family.factored(*part)
            return *products.moments(part[0], weight), between

        sums, squares, between = curved.sum(on_block)
        total = max(sums[0], 1e-300)
        return cls(between / total, sums / total, squares)

    def about(self, means: Floats) -> Floats:
        """The sums of squares about `means`, each of which is the column's own or zero."""
        about: Floats = self.squares - self.squares[0] * means**2
        return np.maximum(about, 1e-12 * self.squares)

    def stiff(self) -> Ints:
        """The few slots with far more curvature than is usual, such as those of raw timestamps."""
        squares = self.squares[1:]
        usual = np.median(squares[squares > 0]) if squares.any() else np.inf
        stiff = np.flatnonzero(squares > constants.STIFFNESS * usual)
        return 1 + np.sort(stiff[np.argsort(-squares[stiff])[: constants.MOST_STIFF]])


def centred_diagonal(objective: Objective, curved: Curved) -> tuple[Inverse, Ints]:
    """The diagonal that the Hessian would have if every column had weighted mean zero.

    Counts and indicators all correlate with the constant. Centring them here removes that
    one huge eigenvalue and leaves the columns themselves sparse. Stiff columns, whose slots are
    returned too, get their exact Hessian: the ridge is too weak to hide a flat direction in them.
    """
    moments, width = Spread.of(objective, curved), objective.design.width
    mean = moments.means.copy() if objective.design.intercept else np.zeros(width)
    mean[0] = 0.0
    spread, stiff, exact = moments.about(mean), moments.stiff(), None
    # Evening out small differences would only spread the eigenvalues that the ridge makes equal.
    typical = np.median(spread[1 :: width // 1000 + 1]) if width > 1 else 0.0
    spread[1:][(spread[1:] > typical / 2) & (spread[1:] < 2 * typical)] = typical
    strengths, axes = np.linalg.eigh(moments.between)
    strengths = np.maximum(strengths, 1e-12 * strengths[-1])
    if alike := strengths[-1] < 2 * strengths[0]:  # then the equations need not be rotated
        strengths = strengths.mean(keepdims=True)
    diagonal = np.outer(strengths, spread) + shared(objective.ridge, width)
    reciprocal = np.divide(1.0, diagonal, out=np.zeros_like(diagonal), where=diagonal > 0)
    if len(stiff):
        slots = np.r_[0, stiff]
        core = np.isin(np.arange(objective.size), objective.places(slots)) & objective.free_mask()
        if core.any() and (exact := on_core(objective, curved, core)) is not None:
            reciprocal[:, slots] = 0.0

    @cache
    def in_type(dtype: Any) -> list[Floats]:
        """A long vector may come in float32, and is then quicker to work on as it is."""
        with np.errstate(over="ignore"):
            return [values.astype(dtype, copy=False) for values in (mean, reciprocal, axes)]

    def inverse(vector: Floats) -> Floats:
        rows, (means, factors, rotation) = vector.reshape(-1, width), in_type(vector.dtype)
        rows = rows if alike else rotation.T @ rows
        solved: Floats = np.multiply(rows[:, :1], -means)
        solved += rows
        solved *= factors
        solved = solved if alike else rotation @ solved
        if objective.free is not None:
            solved[:, 1:] *= objective.free.reshape(-1, width)[:, 1:]
        solved[:, 0] -= solved @ means
        return solved.ravel() if exact is None else solved.ravel() + exact(vector)

    return only_free(inverse, objective.free), stiff


def shared(ridge: Floats | None, width: int) -> Floats:
    """By slot, the mean of the equations' ridges."""
    return np.zeros(width) if ridge is None else ridge.reshape(-1, width).mean(axis=0)


def only_free(inverse: Inverse, free: Mask | None) -> Inverse:
    return inverse if free is None else lambda vector: inverse(vector * free) * free
