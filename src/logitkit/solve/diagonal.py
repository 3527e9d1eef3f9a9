"""The first step to try on a design too wide for a Hessian: L-BFGS on its centred diagonal."""

from logitkit.solve import factors
from logitkit.solve.factors import Inverse
from logitkit.solve.loop import Accuracy, Decrements, Proposal, Step
from logitkit.solve.objective import Objective, Point
from logitkit.solve.secants import Secants

#: The iterations at which the diagonal is computed. Later on it hardly changes.
_RENEWALS = (0, 8)


class DiagonalQuasiNewton(Step):
    """Gives up as "slow" after `budget` iterations, which means the columns are correlated."""

    def __init__(self, objective: Objective, accuracy: Accuracy, budget: float) -> None:
        self.objective, self.accuracy, self._budget = objective, accuracy, budget
        self._secants = Secants(
            min(max(1_000_000 // objective.size, 6), 50), (1e-3, 10.0), boost=1.4
        )
        self._decrements = Decrements()
        self._last: Point | None = None
        self._inverse: Inverse

    def propose(self, point: Point) -> Proposal:
        iteration = len(self._decrements)
        if iteration in _RENEWALS:
            self._inverse = factors.centred_diagonal(
                self.objective, self.objective.curved(point.theta)
            )
        if self._last is not None:
            if point.value < 0.8 * self._last.value:
                self._secants.clear()  # the curvature has changed too much since
            self._secants.remember(self._last, point)
        self._last = point
        direction = self._secants.solve(self._inverse, -point.gradient)
        decrement = max(-float(point.gradient @ direction), 0.0)
        self._decrements.append(decrement)
        if self._arrived(self.accuracy.decrement(self.objective, point.value)):
            return Proposal(direction, decrement, "converged")
        return Proposal(direction, decrement, "slow" if iteration >= self._budget else None)

    def _arrived(self, target: float) -> bool:
        """A diagonal understates the distance, so add up the decrements that are yet to come."""
        seen = self._decrements
        if seen[-1] > 0.2 * target or len(seen) < 8:
            return seen[-1] <= 1e-4 * target
        recent, earlier = sum(seen[-4:]), sum(seen[-8:-4])
        return recent * recent <= 0.4 * target * (earlier - recent)
