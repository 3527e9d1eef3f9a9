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

#: The decrement, as a share of the objective, that is lost in the error of the coarse columns, of
#: float32 products, and of either once it has been corrected.
_COARSE_ERROR, _FLOAT32_ERROR, _CORRECTED_ERROR = 1e-9, 1e-9, 1e-13
_MOST_CORRECTIONS = 3
#: A copy pays from so many columns and values, and past the last figure would take over 2 GB.
_LEAST_COLUMNS, _LEAST_VALUES, _MOST_VALUES = 64, 1e6, 1e9


@dataclass(frozen=True)
class RoughPasses:
    _objective: Objective
    #: The share of the objective below which a decrement says nothing.
    error: float
    #: The error last measured is the plane `_level + _tilt · θ`.
    _tilt: Floats | None = None
    _level: float = 0.0
    _corrections: int = 0

    @classmethod
    def on_coarse_columns(cls, objective: Objective, copy: Source[Block]) -> "RoughPasses":
        return cls(objective.but(design=replace(objective.design, source=copy)), _COARSE_ERROR)

    @classmethod
    def in_float32(cls, objective: Objective) -> "RoughPasses":
        assert isinstance(objective.family, Multinomial)
        return cls(objective.but(family=objective.family.in_float32()), _FLOAT32_ERROR)

    def evaluate(self, theta: Floats, keep_curvature: bool) -> Point:
        point = self._objective.evaluate(theta, keep_curvature=keep_curvature)._replace(rough=True)
        if self._tilt is None:
            return point
        value = point.value + self._level + float(self._tilt @ theta)
        return point._replace(value=value, gradient=point.gradient + self._tilt)

    def corrected(self, rough: Point, exact: Point) -> "RoughPasses | None":
        """Passes that agree with the exact one at this point; None if that has been no use."""
        if self._corrections == _MOST_CORRECTIONS:
            return None
        change = exact.gradient - rough.gradient
        return replace(
            self,
            error=_CORRECTED_ERROR,
            _tilt=change if self._tilt is None else self._tilt + change,
            _level=self._level + exact.value - rough.value - float(change @ exact.theta),
            _corrections=self._corrections + 1,
        )


def can_be_coarsened(objective: Objective) -> bool:
    design = objective.design
    columns = len(design.centre)
    if objective.family is not BINOMIAL or not objective.is_convex or budget.is_uncompiled():
        return False
    if not design.source.in_memory or design.width > 1 + columns or columns < _LEAST_COLUMNS:
        return False
    return _LEAST_VALUES <= design.n_rows * columns <= _MOST_VALUES
