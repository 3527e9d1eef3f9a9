"""Getting past a far outlier, which makes a solver seem to have converged.

A value like 999999999 in one well-classified row gives its column an enormous curvature. Each
step then adds about 1 to that row's log odds, the decrement falls towards zero, and the slope is
nowhere near its optimum. Only when the row is far enough out to weigh nothing do the others speak.
"""

from collections.abc import Callable

import numpy as np

from logitkit.arrays import Floats
from logitkit.solve.loop import Solution

_LEAP, _MOST_LEAPS = 300.0, 20


def past_outliers(solve: Callable[[Floats], Solution], solution: Solution) -> Solution:
    """Solve again from further on, for as long as that is lower. The optimum must be finite."""
    for _ in range(_MOST_LEAPS):
        if solution.status != "converged" or (start := _leap(solution)) is None:
            break
        solution = solve(start).after(solution.iterations)
    return solution


def _leap(solution: Solution) -> Floats | None:
    objective, point, before = solution.step.objective, solution.point, solution.last_move
    if before is None or not before.any():
        return None
    step = solution.theta - point.theta
    gains = np.abs(point.gradient * step)
    j = int(gains.argmax())
    # Steps towards a true optimum shrink quickly. These stay the same size.
    if step[j] * before[j] <= 0.3 * before[j] ** 2 or abs(step[j]) < 1e-3 * abs(point.theta[j]):
        return None
    theta, column = (
        solution.theta.copy(),
        slice(j % objective.design.width, None, objective.design.width),
    )
    theta[column] += _LEAP * step[column]
    if objective.bounds is not None:
        theta[column] = np.clip(theta[column], *(bound[column] for bound in objective.bounds))
    return theta if objective.evaluate(theta).value <= point.value * (1 + 1e-13) else None
