"""When to compute a Hessian, and how good a one: the policy of both Newton steps.

A Hessian that is old, rounded to float32 or taken from a sample still points nearly the right way.
A better one is computed when it would cost fewer passes than it saves, on the way to the optimum
or in proving that it has been reached.
"""

import math
from abc import abstractmethod
from typing import Literal, NamedTuple

from logitkit.arrays import Floats
from logitkit.data.design import DesignMatrix
from logitkit.families.binomial import BINOMIAL
from logitkit.families.multinomial import Multinomial
from logitkit.solve import constants, costs
from logitkit.solve.loop import Accuracy, Failure, Step
from logitkit.solve.objective import Objective, Point

#: Damping is multiplied by these after a whole step and after a tiny one, and below the last is 0.
_EASING, _STIFFENING, _NO_DAMPING = 0.1, 100, 1e-9
#: It is dropped within so many times the target, since a damped Hessian proves nothing.
_UNDAMPED_WITHIN = 1e6
#: The limits on the share of the decrement that an iteration is expected to leave.
_BEST_RATE, _WORST_RATE = 1e-9, 0.99


class Grade(NamedTuple):
    """A stand-in for the exact Hessian."""

    kind: Literal["kronecker", "float32"]
    #: The rows that it is computed from, and what that costs in passes over all of them.
    design: DesignMatrix
    cost: float


class HessianStep(Step):
    """`sample` has rows from which to estimate the first Hessians."""

    def __init__(
        self,
        objective: Objective,
        accuracy: Accuracy,
        sample: DesignMatrix | None,
        always_exact: bool,
    ) -> None:
        super().__init__(objective, accuracy)
        self._always_exact = self._exact_next = always_exact
        #: The stand-ins still worth trying, from the cheapest. The first is the one in use.
        self._grades = [] if always_exact else _grades(objective, sample)
        self._renew_next, self._upgrade_next = True, False
        self._age = 0  # iterations on this objective since the Hessian was computed
        self._wasted = 0  # passes that a fresh Hessian might have saved
        #: The damping wanted, that of the last point visited, and that of the Hessian in use.
        self._damping = self._visited_damping = self._hessian_damping = 0.0
        #: What an iteration costs, in passes.
        self._iteration_cost = 1.0

    @abstractmethod
    def _estimate(self, point: Point, grade: Grade) -> bool:
        """Adopt a stand-in, or return False if it is too nearly singular to trust."""

    @abstractmethod
    def _adopt_exact(self, point: Point, hessian: Floats | None) -> None:
        """Adopt the exact Hessian, which is computed here unless it came with the point."""

    def visit(self, theta: Floats) -> Point:
        self._visited_damping = self._damping
        objective = self.objective
        on_all_rows = not self._grades or self._grades[0].design is objective.design
        keep = on_all_rows and objective.family is BINOMIAL
        if self.rough is not None and not self._exact_next:
            return self.rough.evaluate(theta, keep)
        return objective.evaluate(theta, self._exact_next, self._damping, keep)

    def moved(self, length: float) -> bool:
        if length == 1:
            self._damping = _EASING * self._damping if self._damping > _NO_DAMPING else 0.0
        elif length < constants.SHORT_STEP and self._age > 1 and not self._by_kronecker():
            self._renew_next = True
        elif length < constants.TINY_STEP:
            # Rows far out on the sigmoid have next to no curvature, so steps are far too long.
            self._damping = max(_STIFFENING * self._damping, constants.LEAST_DAMPING)
            self._renew_next = self._upgrade_next = True
        return self._damping < constants.MOST_DAMPING

    def doubted(self, margin: float) -> Failure | None:
        self.margin = margin
        if self._hessian_damping:
            self._damping, self._renew_next = 0.0, True
        elif not margin:  # this Hessian can prove nothing
            self._renew_next = True
            self._upgrade_next |= self._age == 1 or self.floor is None
        return None

    def _refresh(self, point: Point) -> bool:
        """Compute a Hessian if one is due, and say whether it was."""
        if point.hessian is None and not self._renew_next:
            self._age += 1
            self._wasted += self._age > 1
            return False
        if self._upgrade_next and self._can_upgrade():
            del self._grades[0]
        self._age, self._wasted, self.margin, self.floor = 1, 0, 1.0, None
        self._renew_next = self._upgrade_next = False
        self._hessian_damping, visited = self._damping, self._visited_damping
        while point.hessian is None and self._grades:
            if self._estimate(point, self._grades[0]):
                return True
            del self._grades[0]
        # The point's own Hessian will do if it is damped enough, and not damped to no purpose.
        usable = visited >= self._damping if self._damping else not visited
        if point.hessian is not None and usable:
            self._hessian_damping = visited
        self._adopt_exact(point, point.hessian if usable else None)
        return True

    def _on_rows(self, point: Point, design: DesignMatrix) -> Point:
        """The point with the curvature of these rows, if that is worth keeping."""
        if design is self.objective.design:
            return point
        return point._replace(curved=self.objective.but(design=design).curved(point.theta).store())

    def _by_kronecker(self) -> bool:
        return bool(self._grades) and self._grades[0].kind == "kronecker"

    def _can_upgrade(self) -> bool:
        return len(self._grades) > (self.objective.size > constants.MOST_HESSIAN_SIZE)

    def _plan(self, decrement: float, target: float) -> None:
        """Decide whether the next iteration computes a Hessian, and whether a better one."""
        aim = self.margin * target
        if self._hessian_damping and decrement < _UNDAMPED_WITHIN * target:
            self._damping, self._renew_next = 0.0, True
        if self._always_exact or self._age < 2 or not 0 < aim < decrement:
            return
        seen, span = self._decrements, min(self._age - 1, 3)
        rate = min(max(seen.mean_rate(span), _BEST_RATE), _WORST_RATE)
        near = decrement < constants.NEAR_THE_OPTIMUM * self.objective.design.total_weight
        upgrade = False
        if self._can_upgrade():
            kind, design, _ = self._grades[0]
            sampled = design is not self.objective.design
            upgrade = kind == "kronecker" or (near and (sampled or rate > constants.SLOW_RATE))
        elif self._by_kronecker():  # a new one would be no better
            return
        coming = self._grades[1:] if upgrade else self._grades
        cost = (coming[0].cost if coming else costs.hessian(self.objective)) / self._iteration_cost
        # One iteration says little about the rate.
        after = constants.ITERATIONS_AFTER_RENEWAL * (1 if self._age > 2 else 3)
        to_come = math.log(aim / decrement) / math.log(rate)
        if to_come > cost + after or self._wasted > 2 * cost + constants.MOST_WASTED:
            self._renew_next, self._upgrade_next = True, upgrade


def rounds_are_costly(objective: Objective) -> bool:
    """Off this machine's memory, a round costs more than any Hessian that fits in one."""
    streamed = not objective.design.source.in_memory
    return streamed and objective.size <= constants.MOST_STREAMED_SIZE


def _grades(objective: Objective, sample: DesignMatrix | None) -> list[Grade]:
    design, grades = objective.design, []
    # Coordinate descent seldom needs the factorisation.
    solving = costs.factorisation(objective) if objective.is_smooth else 0.0
    products = costs.hessian(objective, rough=True) - costs.factorisation(objective)
    share = 1.0 if sample is None else sample.n_rows / design.n_rows
    family = objective.family
    factored = objective.is_smooth and isinstance(family, Multinomial)
    kronecker = 2 * (1 + costs.gram(objective))
    if factored and share * products + solving > constants.WORTH_A_KRONECKER:
        grades.append(Grade("kronecker", sample or design, share * kronecker))
    if objective.size > constants.MOST_HESSIAN_SIZE:
        on_all_rows = [] if sample is None else [Grade("kronecker", design, kronecker)]
        return [*grades, *on_all_rows] if grades else []
    if sample is not None:
        grades.append(Grade("float32", sample, share * products + solving))
    return [*grades, Grade("float32", design, products + solving)]
