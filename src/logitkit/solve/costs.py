"""Rough costs of the solver's choices, in passes over the rows. They never affect the answer."""

from logitkit.solve.objective import Objective

#: No Hessian is formed for more parameters than this: it would take 200 MB.
MOST_HESSIAN_SIZE = 5000

# The unit below is one value read from memory, in which time BLAS does about 16 operations.
_PYTHON_OVERHEAD = 60_000


def _pass(objective: Objective) -> float:
    design, classes = objective.design, objective.likelihood.classes
    per_row = len(design.centre) + 4 * design.sparse_per_row + 12
    return design.n_rows * per_row * (1 if classes == 2 else 1.5 + classes / 6) + _PYTHON_OVERHEAD


def is_small(objective: Objective) -> bool:
    """Whether a Newton iteration is so quick that converging fully costs nothing."""
    return _pass(objective) * (1 + hessian(objective)) < 3e6


def gram(objective: Objective, rough: bool = False) -> float:
    design = objective.design
    dense, sparse = len(design.centre), design.sparse_per_row
    per_row = 3 * dense + dense**2 / (28 if rough else 14) + sparse * (8 + dense + 2 * sparse) + 8
    return (design.n_rows * per_row + 8 * design.width**2) / _pass(objective)


def factorisation(objective: Objective) -> float:
    return (objective.size**3 / 40 + 10 * objective.size**2) / _pass(objective)


def hessian(objective: Objective, rough: bool = False) -> float:
    classes = objective.likelihood.classes
    return classes * (classes - 1) / 2 * gram(objective, rough) + factorisation(objective)
