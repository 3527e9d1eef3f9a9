"""The optimum under any mix of ridge, lasso and bounds."""

from logitkit.arrays import Floats
from logitkit.solve.loop import Accuracy, Solution
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER, optimise
from logitkit.solve.path import follow_path


def solve_penalised(
    objective: Objective, accuracy: Accuracy, start: Floats | None = None, max_iter: int = MAX_ITER
) -> Solution:
    if objective.is_smooth:
        return optimise(objective, accuracy, start, max_iter)
    return next(follow_path(objective, [1.0], accuracy, max_iter, start))
