"""Fitting by plain gradient descent, which keeps the cost at each step."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.feedback import notify
from logitkit.fitting.options import Options
from logitkit.solve.loop import minimise
from logitkit.solve.objective import Objective
from logitkit.solve.steps.descent import GradientDescent

MAX_DESCENT_STEPS = 100_000


def descend(objective: Objective, options: Options) -> tuple[Floats, dict[str, Any]]:
    """Gradient descent from zero: where it ended, and the fields of `Result` that describe it."""
    step = GradientDescent(objective, options.learning_rate)
    limit = options.max_iter or MAX_DESCENT_STEPS
    solution = minimise(step, np.zeros(objective.size), limit)
    converged = solution.status == "converged"
    step.report_rise(converged)
    if not converged:
        notify(
            f"Gradient descent had not converged after {limit:,} steps, so the coefficients are "
            "not the optimum. Raise max_iter or the learning rate, or use the default solver."
        )
    history = {"costs": np.array(step.costs), "learning_rate": step.rate, "converged": converged}
    return solution.theta, history
