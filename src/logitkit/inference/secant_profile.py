"""Many profiles at once, by quasi-Newton steps from the Hessian at the minimum.

Each step moves the held function towards its limit and the other parameters towards their best
together (as Venzon and Moolgavkar 1988 do), so a limit costs a few gradients and no Hessian. It has
no line search: what does not settle quickly is left to the slower, safe search.

Points are rows, in coordinates in which the minimum is at zero and its Hessian is the identity.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from logitkit.arrays import Floats, Ints, Mask

#: From points, and the numbers of their profiles, to the rise at each and the gradient there.
Heights: TypeAlias = Callable[[Floats, Ints], tuple[Floats, Floats]]

_MOST_STEPS = 20
#: What is left to gain, in chi-squared, once the other parameters count as at their best.
_LEAST_GAIN = 1e-8
#: In standard errors. The last step is taken too, which leaves an error near the square of this.
_LAST_STEP = 5e-4


class Ends(NamedTuple):
    points: Floats
    #: Twice the rise.
    chi2: Floats
    settled: Mask

    @classmethod
    def at(cls, starts: Floats) -> "Ends":
        return cls(starts.copy(), np.full(len(starts), np.nan), np.zeros(len(starts), bool))

    def update(self, which: Mask, found: "Ends") -> None:
        self.points[which], self.chi2[which], self.settled[which] = found


def follow(heights: Heights, axes: Floats, starts: Floats, z: Floats) -> Ends:
    """For each unit axis, go out along the profile until the root of twice the rise is z.

    Where z is NaN, stay as far along the axis as the start is.
    """
    ends = Ends.at(starts)
    active, points = np.arange(len(z)), starts
    last_points = last_gradients = np.zeros_like(starts)
    secants: list[tuple[Floats, Floats]] = []
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        rises, gradients = heights(points, active)
        with np.errstate(all="ignore"):  # a profile that is lost turns to NaN, and is let go
            secants.append(_scaled(points - last_points, gradients - last_gradients))
            moves, chi2, settled = _step(secants, axes[active], z[active], points, rises, gradients)
        last_points, last_gradients, points = points, gradients, points + moves
        ends.points[active[settled]], ends.chi2[active[settled]] = points[settled], chi2[settled]
        ends.settled[active[settled]] = True
        going = ~settled & np.isfinite(points).all(axis=1)
        active, points = active[going], points[going]
        last_points, last_gradients = last_points[going], last_gradients[going]
        secants = [(move[going], change[going]) for move, change in secants]
    return ends


def _step(
    secants: list[tuple[Floats, Floats]],
    axes: Floats,
    z: Floats,
    points: Floats,
    rises: Floats,
    gradients: Floats,
) -> tuple[Floats, Floats, Mask]:
    """The moves, twice the profile's rise at these distances, and which moves are the last."""
    downhill, tangents = _solve(secants, gradients), _solve(secants, axes)
    slopes = _dot(axes, downhill) / _dot(axes, tangents)
    sideways = downhill - slopes * tangents
    gains = _dot(gradients - slopes * axes, sideways)
    chi2 = np.maximum(2 * rises[:, None] - gains, rises[:, None] / 2)
    # Newton's method on the root of the rise, which is nearly straight in the distance.
    roots, distances = np.sqrt(chi2), _dot(axes, points)
    steps = np.where(slopes > 0, (z[:, None] - roots) * roots / slopes, distances)
    steps = np.where(np.isnan(z[:, None]), 0.0, steps.clip(-0.7 * distances, 1.5 * distances))
    unbalanced = gradients - _dot(axes, gradients) * axes
    left = np.maximum(gains, _dot(unbalanced, unbalanced))
    settled = (left < _LEAST_GAIN) & (np.abs(steps) < _LAST_STEP)
    settled &= ~(np.abs(z[:, None] - roots) > _LAST_STEP)
    return steps * tangents / _dot(axes, tangents) - sideways, chi2[:, 0], settled[:, 0]


def _scaled(moves: Floats, changes: Floats) -> tuple[Floats, Floats]:
    """A move and the gradient's change, scaled so that their product is 1, or else zero."""
    curvatures = _dot(moves, changes)
    scales = np.where(curvatures > 0, curvatures**-0.5, 0.0)
    return scales * moves, scales * changes


def _solve(secants: list[tuple[Floats, Floats]], vectors: Floats) -> Floats:
    """Times each profile's own L-BFGS inverse Hessian (Nocedal and Wright, algorithm 7.4)."""
    vectors, shares = vectors.copy(), []
    for move, change in reversed(secants):
        shares.append(_dot(move, vectors))
        vectors -= shares[-1] * change
    for move, change in secants:
        vectors += (shares.pop() - _dot(change, vectors)) * move
    return vectors


def _dot(left: Floats, right: Floats) -> Floats:
    """Row by row, as a column."""
    return np.asarray(np.einsum("ij,ij->i", left, right)[:, None])
