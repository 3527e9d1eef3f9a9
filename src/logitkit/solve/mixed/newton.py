"""Minimising a mixed model's loss over some directions of its parameters.

A factor's columns may have either sign, so a variance of zero is an ordinary minimum and needs no
bound. The loss is not convex in them. Where the likelihood has no exact Hessian, its approximate
one is corrected by the last steps' secants, and the one for the errors comes from differences.
"""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, least
from logitkit.errors import ConvergenceError, SeparationError
from logitkit.lazy import lapack
from logitkit.solve.mixed.rows import Likelihood, Point

MAX_ITER = 200
#: An SD of the log odds beyond which every group's outcomes are as good as certain.
_MOST_SD = 30.0
#: Past this, a fit that stalls was on its way there, with integrands too steep for any rule.
_ROUGH_SD = 8.0
#: Decrements, which are squared distances in standard errors: rough points end, and the fit ends.
_NEAR, _DONE = 2.0, 1e-6
#: The fit also ends with a step that changes the errors by less than this share, if its
#: decrement is below the second.
_SLIGHT, _LAST_STEP = 3e-4, 1e-3
#: Less curvature than this is none. Units are standard errors, or log odds for the factor.
FLAT = 1e-7
#: A Hessian is far from that if the diagonal of its Cholesky factor is above this.
_WELL_CURVED = 0.1
#: Differences are taken over this many standard errors.
_DIFFERENCE = 1e-4
#: Secant steps after which the Hessian is differenced, and the secants that are remembered.
_PATIENCE, _MEMORY = 12, 6


class Minimum(NamedTuple):
    parameters: Floats
    loss: float
    #: It is about zero along the directions that were free.
    gradient: Floats
    #: It is zero outside the directions that were free.
    hessian: Floats
    iterations: int


def minimise(
    likelihood: Likelihood,
    start: Floats,
    axes: Floats,
    max_iter: int = MAX_ITER,
    *,
    known: Floats | None = None,
    errors: bool = False,
    done: float = _DONE,
) -> Minimum:
    """Move from `start` along the orthonormal columns of `axes`.

    `known` is the Hessian at a point nearby. With `errors`, the result's Hessian is exact. It
    ends at the decrement `done`.
    """
    rough = known is None
    point = likelihood.at(start, rough)
    base = None if known is None else axes.T @ known @ axes
    secants: list[tuple[Floats, Floats]] = []
    differenced = False
    for iteration in range(max_iter + 1):
        gradient = point.gradient @ axes
        hessian = axes.T @ point.hessian @ axes
        if not point.exact:
            hessian = _with_secants(hessian if base is None else base, secants[-_MEMORY:])
        step, downhill = _newton_step(hessian, gradient)
        decrement = -float(gradient @ step)
        settled = not rough and (decrement < done or _is_slight(likelihood, point, axes @ step))
        rough = rough and decrement > _NEAR and iteration < 2 * _PATIENCE
        trusted = point.exact or differenced
        if settled and (trusted or not errors):
            there = None if downhill is None else _escape(likelihood, point, axes @ downhill)
            if there is None:
                move = axes @ step
                return Minimum(
                    point.parameters + move, point.loss - decrement / 2,
                    point.gradient + point.hessian @ move, axes @ hessian @ axes.T, iteration + 1,
                )  # fmt: skip
        elif not trusted and (settled or len(secants) >= _PATIENCE):
            there = None
        else:
            there = _search(likelihood, point, axes @ step, rough)
            if there is None and trusted:
                _check_spread(point.parameters[likelihood.rows.n_fixed :], _ROUGH_SD)
                raise ConvergenceError(
                    "The mixed model cannot converge in double precision. Give it fewer random "
                    "effects."
                )
        if differenced := there is None:
            point, rough = likelihood.at(point.parameters) if point.noise > 1e-3 else point, False
            base, secants = _differenced(likelihood, point, axes, hessian), []
        if there is not None:
            moved, turned = there.parameters - point.parameters, there.gradient - point.gradient
            secants.append((moved @ axes, turned @ axes))
            point = there
            _check_spread(point.parameters[likelihood.rows.n_fixed :], _MOST_SD)
    raise ConvergenceError(
        f"The fit had not converged after {max_iter} iterations. Raise max_iter."
    )


def _is_slight(likelihood: Likelihood, point: Point, step: Floats) -> bool:
    """With many rows, a step of some size in standard errors still leaves the Hessian as it is."""
    # The loss stands for the rows' information, so this bounds the typical change in log odds.
    if not point.exact or -point.gradient @ step > min(_SLIGHT**2 * point.loss / 2, _LAST_STEP):
        return False
    layout = likelihood.rows.layout
    least_sd = np.linalg.norm(layout.factor(point.parameters), axis=1).min()
    return bool(np.abs(layout.factor(step)).max() < _SLIGHT * least_sd)


def _check_spread(entries: Floats, most: float) -> None:
    if np.abs(entries).max() > most:
        raise SeparationError(
            f"The SD of the random effects grows past {most:g} and has no finite best value: "
            "within each group, the outcome is all but certain. Leave the random effect "
            "out, and give its groups as cluster=."
        )


def _newton_step(hessian: Floats, gradient: Floats) -> tuple[Floats, Floats | None]:
    """A step that descends whatever the Hessian's signs, and a direction of negative curvature."""
    if len(gradient):  # near a minimum, Cholesky's method serves, in a fifth of the time
        upper, step, failed = lapack.dposv(hessian, -gradient)
        if not failed and least(upper.diagonal()) > _WELL_CURVED:
            return step, None
    values, vectors = np.linalg.eigh(hessian)
    step = -vectors @ (gradient @ vectors / np.maximum(np.abs(values), FLAT))
    return step, vectors[:, 0] if len(values) and values[0] < -1e3 * FLAT else None


def _with_secants(hessian: Floats, secants: list[tuple[Floats, Floats]]) -> Floats:
    """The BFGS update, by each step along which the loss curved upwards."""
    if not secants:
        return hessian
    values, vectors = np.linalg.eigh(hessian)
    hessian = np.asarray(vectors * np.maximum(np.abs(values), FLAT) @ vectors.T)
    for moved, turned in secants:
        if moved @ turned > 0:
            expected = hessian @ moved
            hessian += np.outer(turned, turned) / (moved @ turned)
            hessian -= np.outer(expected, expected) / (moved @ expected)
    return hessian


def _search(likelihood: Likelihood, point: Point, step: Floats, rough: bool) -> Point | None:
    """The first of ever shorter steps that lowers the loss. None moves an SD very far."""
    fixed = likelihood.rows.n_fixed
    reach = max(0.5, np.abs(point.parameters[fixed:]).max() / 2)
    step = step * (reach / max(np.abs(step[fixed:]).max(), reach))
    for _ in range(20):
        there = likelihood.at(point.parameters + step, rough)
        slack = point.noise + there.noise + 1e-13 * abs(point.loss)
        if there.loss <= point.loss + 1e-4 * (point.gradient @ step) + slack:
            return there
        step = step / 3
    return None


def _escape(likelihood: Likelihood, point: Point, direction: Floats) -> Point | None:
    """A lower point, if this one is a saddle: as zero is for a variance that should be more."""
    for length in (0.3, 0.03, 0.003):
        there = likelihood.at(point.parameters + length * direction)
        if there.loss < point.loss - _DONE:
            return there
    return None


def _differenced(likelihood: Likelihood, point: Point, axes: Floats, near: Floats) -> Floats:
    """The Hessian from gradients. Steps along the axes of one `near` it keep every digit useful."""
    values, vectors = np.linalg.eigh(near)
    in_factor = np.abs(axes[likelihood.rows.n_fixed :] @ vectors).max(axis=0)
    lengths = _DIFFERENCE / np.maximum(np.sqrt(np.abs(values) + FLAT), in_factor)
    steps = axes @ vectors * lengths
    turns = np.array([likelihood.gradient(point.parameters + step) for step in steps.T])
    scaled = (turns - point.gradient) @ steps
    hessian: Floats = vectors / lengths @ ((scaled + scaled.T) / 2) @ (vectors / lengths).T
    return hessian
