"""Rough passes: cheap evaluations that lead a step most of the way, and prove nothing.

Their error hardly changes near a point. So an exact pass measures it there, and it is taken from
the rough passes that follow (defect correction). Two exact passes are then usually enough.
"""

from dataclasses import dataclass, replace

from logitkit.arrays import Floats
from logitkit.data.block import Block
from logitkit.data.source import Source
from logitkit.families.binomial import BINOMIAL
from logitkit.families.multinomial import Multinomial
from logitkit.kernels import budget
from logitkit.solve.objective import Objective, Point

#: The decrement, as a share of the objective, that is lost in the error of the coarse columns, and
#: in that of float32 arithmetic, which is all that remains once they are corrected.
_COARSE_ERROR, _FLOAT32_ERROR = 1e-9, 1e-13
#: A copy pays from so many columns and values, and past the last figure would take over 2 GB.
_LEAST_COLUMNS, _LEAST_VALUES, _MOST_VALUES = 64, 1e6, 1e9


@dataclass(frozen=True)
class RoughPasses:
    objective: Objective
    #: Whether they are too far off to lead all the way, until they are corrected.
    biased: bool

    @classmethod
    def on_coarse_columns(cls, objective: Objective, copy: Source[Block]) -> "RoughPasses":
        return cls(objective.but(design=replace(objective.design, source=copy)), True)

    @classmethod
    def in_float32(cls, objective: Objective) -> "RoughPasses":
        assert isinstance(objective.family, Multinomial)
        return cls(objective.but(family=objective.family.in_float32()), False)

    def evaluate(self, theta: Floats, keep_curvature: bool) -> Point:
        return self.objective.evaluate(theta, keep_curvature=keep_curvature)._replace(rough=True)

    def hides(self, decrement: float, point: Point) -> bool:
        return decrement < (_COARSE_ERROR if self.biased else _FLOAT32_ERROR) * point.value

    def corrected(self, rough: Point, exact: Point) -> "RoughPasses":
        """Passes that agree with the exact one at this point."""
        objective, change = self.objective, exact.gradient - rough.gradient
        tilt = change if objective.tilt is None else objective.tilt + change
        level = objective.level + exact.value - rough.value - float(change @ exact.theta)
        return RoughPasses(objective.but(tilt=tilt, level=level), False)


def can_be_coarsened(objective: Objective) -> bool:
    design = objective.design
    columns = len(design.centre)
    if objective.family is not BINOMIAL or not objective.is_convex or budget.is_uncompiled():
        return False
    if not design.source.in_memory or design.width > 1 + columns or columns < _LEAST_COLUMNS:
        return False
    return _LEAST_VALUES <= design.n_rows * columns <= _MOST_VALUES
