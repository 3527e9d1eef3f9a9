"""How many rows to sample for a start and a first Hessian."""

from logitkit.data.design import SAMPLED_VALUES, Design
from logitkit.solve.objective import Objective


def sample_size(objective: Objective, hessian_cost: float, least: int) -> float | None:
    """Rows enough for a good Hessian, and few enough that it costs only some passes.

    `hessian_cost` is that of all the rows, in passes. None means that a sample would not pay.
    """
    design = objective.design
    if not design.source.in_memory:
        return min(SAMPLED_VALUES / (design.values_per_row + 8), design.n_rows)
    ample = max(design.n_rows / 16, 40 * objective.likelihood.classes * design.width)
    rows = max(min(ample, 5 * design.n_rows / hessian_cost), least)
    return rows if rows < design.n_rows / 3 else None


def rarest_weight(design: Design) -> float:
    return float(design.class_weights[design.class_weights > 0].min())


def gives_a_start(design: Design, sample: Design) -> bool:
    """Whether a sample has rows enough of each class for its optimum to be near the real one."""
    rarest_rows = rarest_weight(design) / design.total_weight * design.n_rows
    return min(sample.n_rows / len(design.class_weights), rarest_rows) >= 10 * design.width
