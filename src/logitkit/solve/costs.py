"""Rough costs of the solver's choices, in passes over the rows. They never affect the answer."""

import math

from logitkit.data.design import SAMPLED_VALUES, DesignMatrix
from logitkit.solve.constants import MOST_HESSIAN_SIZE as MOST_HESSIAN_SIZE
from logitkit.solve.objective import Objective

# The unit below is one value read from memory, in which time BLAS does about 16 operations.
_PYTHON_OVERHEAD = 60_000


def _pass(objective: Objective) -> float:
    design, classes = objective.design, objective.family.outcomes_compared
    per_row = len(design.centre) + 4 * design.sparse_per_row + 12
    return design.n_rows * per_row * (1 if classes == 2 else 1.5 + classes / 6) + _PYTHON_OVERHEAD


def _exact_hessian(objective: Objective) -> float:
    grams = _pairs(objective) * _gram(objective.design, rough=False)
    return grams + _factorisation(objective.size)


def is_small(objective: Objective) -> bool:
    """Whether a Newton iteration is so quick that converging fully costs nothing."""
    return _pass(objective) + _exact_hessian(objective) < 3e6


def hessian_is_cheap(objective: Objective) -> bool:
    """Whether one at every step costs less than the steps that making do without would add."""
    return _exact_hessian(objective) < 1.3e6 and is_small(objective)


def is_tall(objective: Objective) -> bool:
    """Whether work on a Hessian costs little beside a pass over the rows."""
    return objective.design.n_rows * (objective.design.values_per_row + 12) > 20 * objective.size**2


def _gram(design: DesignMatrix, rough: bool) -> float:
    dense, sparse = len(design.centre), design.sparse_per_row
    per_row = 3 * dense + dense**2 / (28 if rough else 14) + sparse * (8 + dense + 2 * sparse) + 8
    return design.n_rows * per_row + 8 * design.width**2


def _factorisation(size: int) -> float:
    return size**3 / 40 + 10 * size**2


def _pairs(objective: Objective) -> float:
    """A Hessian takes a Gram product for every two outcomes."""
    classes = objective.family.outcomes_compared
    return classes * (classes - 1) / 2


def gram(objective: Objective, rough: bool = False) -> float:
    return _gram(objective.design, rough) / _pass(objective)


def factorisation(objective: Objective, size: int | None = None) -> float:
    return _factorisation(objective.size if size is None else size) / _pass(objective)


def hessian(objective: Objective, rough: bool = False) -> float:
    return _pairs(objective) * gram(objective, rough) + factorisation(objective)


def of_core(objective: Objective, size: int) -> float:
    """The Hessian of so many of the parameters, and its factor; infinite if it would not fit."""
    if size > MOST_HESSIAN_SIZE:
        return math.inf
    products = hessian(objective) - factorisation(objective)
    return 5 + products * (size / objective.size) ** 2 + factorisation(objective, size)


def row_space(objective: Objective) -> float:
    """The products of every two rows, and their factor."""
    design = objective.design
    return design.n_rows**2 * (design.width + design.n_rows) / 20 / _pass(objective)


def sample_size(objective: Objective) -> float | None:
    """Rows enough for a good Hessian, and few enough that it costs only some passes.

    None means that a sample would not pay.
    """
    design, classes = objective.design, objective.family.outcomes_compared
    if is_small(objective) or not objective.family.can_be_sampled:
        return None
    if not design.source.in_memory:
        return min(SAMPLED_VALUES / (design.values_per_row + 8), design.n_rows)
    ample = max(design.n_rows / 16, 40 * classes * design.width)
    rows = max(min(ample, 5 * design.n_rows / _products(objective)), 4 * classes * design.width)
    return rows if rows < design.n_rows / 3 else None


def first_hessian(objective: Objective) -> float:
    """What Newton's method spends before its first step; infinite if that would not fit."""
    design, equations = objective.design, objective.family.equations
    if objective.is_smooth:  # it starts with a factor for each equation
        fits = min(equations, 2) * MOST_HESSIAN_SIZE**2 >= equations * design.width**2
        solving = factorisation(objective) / equations**2
    else:  # coordinate descent seldom needs the factorisation
        fits, solving = objective.size <= MOST_HESSIAN_SIZE, factorisation(objective) / 4
    if not fits or design.width > MOST_HESSIAN_SIZE:
        return math.inf
    if is_small(objective) or (objective.size <= 100 and not objective.is_smooth):
        return 0.0
    share = (sample_size(objective) or design.n_rows) / design.n_rows
    return share * _products(objective) + solving


def _products(objective: Objective) -> float:
    """The Gram products of the first Hessian."""
    if objective.is_smooth:
        return gram(objective, rough=True)
    return hessian(objective, rough=True) - factorisation(objective)


def rarest_weight(design: DesignMatrix) -> float:
    return float(design.class_weights[design.class_weights > 0].min())
