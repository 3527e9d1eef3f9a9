"""Which penalties to try, and choosing among them by the log loss on held-out folds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.data.threads import borrowed_cores
from logitkit.errors import OptionError, OutcomeError
from logitkit.families.family import Family
from logitkit.feedback import progress
from logitkit.fitting.folds import Folds
from logitkit.fitting.penalty_terms import Scheme
from logitkit.fitting.splits import folds_for
from logitkit.solve.columns import Columns
from logitkit.solve.loop import FULL, Accuracy, Solution
from logitkit.solve.maximum import not_converged
from logitkit.solve.objective import Objective, Terms
from logitkit.solve.optimise import MAX_ITER
from logitkit.solve.path import follow_path
from logitkit.solve.penalised import solve_penalised

#: The objective's excess is half the decrement, so this aims four times closer than 1e-6.
ALONG_A_PATH = Accuracy(math.inf, 5e-7)
ALPHAS = 100
#: Cross-validation looks at its curve after every so many alphas, and tries at most so many.
_STRETCH, _MOST_ALPHAS = 20, 300


def affordable(objective: Objective, otherwise: Accuracy) -> Accuracy:
    """Full accuracy where that is quick."""
    design = objective.design
    values = design.n_rows * design.values_per_row * objective.family.equations
    return FULL if values <= 500_000 else otherwise


def converged(
    objective: Objective, alphas: Floats, accuracy: Accuracy, max_iter: int | None,
    start: Floats | None = None,
) -> Iterator[Solution]:  # fmt: skip
    for solution in follow_path(objective, alphas, accuracy, max_iter or MAX_ITER, start):
        if solution.status != "converged":
            raise not_converged(solution)
        yield solution


def default_alphas(scheme: Scheme, objective: Objective, count: int = ALPHAS) -> Floats:
    """glmnet's: evenly spaced in the logarithm, down from the least that zeroes every slope."""
    design, l1_ratio = objective.design, scheme.options.l1_ratio
    if objective.ridge is None and objective.lasso is None:
        raise OptionError("No column is penalised, so there is no alpha to choose.")
    # Ridge zeroes nothing, so its range is set by the lasso's.
    lasso = replace(scheme, options=replace(scheme.options, l1_ratio=1.0)).objective(design)
    assert lasso.lasso is not None
    penalised, plain = lasso.lasso > 0, lasso.but(lasso=None)
    theta = plain.feasible(plain.start())
    loose = np.flatnonzero(~penalised[: design.width])
    if len(loose) > 1 or design.has_offset:
        columns = Columns(plain, loose)
        start = theta[columns.places]
        null = solve_penalised(columns.narrow(plain), FULL, start)
        theta[columns.places] = null.theta
    pull = Terms.of(plain, theta).pull(plain.evaluate(theta).gradient, theta)
    largest = float((pull[penalised] / lasso.lasso[penalised]).max()) or 1.0
    share = 1e-4 if design.n_rows > design.width else 1e-2
    return np.geomspace(
        largest / max(l1_ratio, 1e-3) * (1 + 1e-9), share * largest / max(l1_ratio, 0.1), count
    )


@dataclass(frozen=True)
class Curve:
    """The mean held-out log loss at each alpha, and its standard error over the folds."""

    alphas: Floats
    mean: Floats
    se: Floats
    folds: int

    def choice(self, rule: str) -> int:
        best = int(self.mean.argmin())
        if rule == "best":
            return best
        return int((self.mean <= self.mean[best] + self.se[best]).argmax())

    def settled(self) -> bool:
        """Whether weaker penalties are not worth trying."""
        best, gain = self.choice("best"), self.mean[-10] - self.mean[-1]
        if len(self.alphas) >= ALPHAS:
            return best < len(self.alphas) - 1 or bool(gain < 1e-4 * self.mean[0])
        return best < len(self.alphas) - 15 and self.mean[-1] > self.mean[best] + 3 * self.se[best]


@borrowed_cores()  # between so many small products, BLAS's idle threads would spin
def cross_validate(scheme: Scheme, objective: Objective, table_rows: int = 0) -> Curve:
    """Weaken the penalty until the held-out loss has clearly turned upwards or levelled off."""
    design, options = objective.design, scheme.options
    folds = folds_for(design.source, len(design.class_weights), options, table_rows)
    if folds.count == 1 and options.alpha_rule == "1se":
        raise OptionError("alpha_rule='1se' needs the spread over several splits, and cv= has one.")
    first, second = default_alphas(scheme, objective)[:2]
    alphas = first * (second / first) ** np.arange(_MOST_ALPHAS)
    losses, weights = np.zeros((folds.count, _MOST_ALPHAS)), np.zeros(folds.count)
    starts: list[Floats | None] = [None] * folds.count
    with progress("Cross-validating") as advance:
        for stop in range(_STRETCH, _MOST_ALPHAS + 1, _STRETCH):
            stretch = slice(stop - _STRETCH, stop)
            for fold in range(folds.count):
                training = scheme.objective(_without_fold(design, folds, fold))
                found = converged(
                    training, alphas[stretch], ALONG_A_PATH, options.max_iter, starts[fold]
                )
                thetas = [solution.theta for solution in found]
                score = partial(_held_out_losses, folds, fold, training.family, thetas)
                losses[fold, stretch], weights[fold] = design.source.sum(score)
                starts[fold] = thetas[-1]
                advance(1)
            curve = _curve(alphas[:stop], losses[:, :stop], weights)
            if curve.settled():
                break
    return curve


def _without_fold(design: DesignMatrix, folds: Folds, fold: int) -> DesignMatrix:
    def fitted(block: Block) -> Block:
        share = folds.fitted_on(block, fold)
        if block.group is not None:  # the conditional likelihood takes no weights
            return block.take(np.flatnonzero(share))
        return block.replace(weight=block.weights() * share)

    rest = design.derive(fitted)
    if not rest.class_weights.all():
        raise OutcomeError(
            "alpha='cv' needs each class in at least two rows, or in two clusters if there are "
            "clusters, and among the rows that each split of a splitter fits, so that every fold "
            "is fitted on all the classes. Give alpha as a number."
        )
    return rest


def _held_out_losses(
    folds: Folds, fold: int, family: Family, thetas: list[Floats], block: Block
) -> tuple[Floats, float]:
    weight = block.weights() * folds.held_out(block, fold)
    held = block.replace(weight=weight).take(np.flatnonzero(weight))
    losses = [family.evaluate(held, theta, False)[0] for theta in thetas]
    return np.array(losses), float(weight.sum())


def _curve(alphas: Floats, losses: Floats, weights: Floats) -> Curve:
    losses, weights = losses[weights > 0], weights[weights > 0]
    mean = losses.sum(axis=0) / weights.sum()
    variance = weights @ np.square(losses / weights[:, None] - mean) / weights.sum()
    return Curve(alphas, mean, np.sqrt(variance / max(len(weights) - 1, 1)), len(weights))
