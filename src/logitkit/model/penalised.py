"""A fit with a penalty or bounds."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from logitkit.arrays import Floats
from logitkit.inference.estimate import Estimate
from logitkit.model import tuning
from logitkit.model.estimation import descend, statistics
from logitkit.model.options import Options
from logitkit.model.penalty_terms import Scheme
from logitkit.model.result import Result, Training, parameter_places
from logitkit.model.rows import Rows
from logitkit.solve.loop import Accuracy
from logitkit.solve.maximum import not_converged
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER
from logitkit.solve.path import at_strength
from logitkit.solve.penalised import solve_penalised

_ACCURACY = Accuracy(2e-5, 1e-11)
#: A path of more values than this is not kept with the model.
_MOST_PATH_VALUES = 200_000
_SCALED = {
    "numeric": "standardised numbers and unscaled 0/1 columns",
    True: "standardised columns",
    False: "unscaled columns",
}


@dataclass(frozen=True)
class Penalty:
    alpha: float
    l1_ratio: float
    standardize: bool | Literal["numeric"]
    #: How many slopes there are, how many are not zero, and how many are held by a bound.
    slopes: int
    nonzero: int
    at_bounds: int | None = None
    #: With alpha="cv": the rule, the number of folds, and the held-out log loss at each alpha.
    rule: str | None = None
    folds: int | None = None
    alphas: Floats | None = None
    cv_mean: Floats | None = None
    cv_se: Floats | None = None
    #: Alphas by coefficients, in the order of `model.coef`; None if it would be too large.
    path: Floats | None = None

    def describe(self) -> str:
        parts = []
        if self.alpha:
            mixed = f"elastic net (l1_ratio {self.l1_ratio:g})"
            kind = {0.0: "ridge", 1.0: "lasso"}.get(self.l1_ratio, mixed)
            parts.append(f"{kind} on {_SCALED[self.standardize]}, alpha {self.alpha:.4g}")
        if self.folds:
            rule = "the best" if self.rule == "best" else "within one standard error of the best"
            parts[0] += f" ({rule} in {self.folds}-fold cross-validation)"
        if self.l1_ratio and self.alpha:
            parts.append(f"{self.nonzero:,} of {self.slopes:,} slopes are not zero")
        if self.at_bounds is not None:
            parts.append(f"bounds hold {self.at_bounds:,} of {self.slopes:,} slopes")
        return "; ".join(parts) or "none"


def estimate_penalised(rows: Rows, plain: Objective, options: Options) -> tuple[Result, Training]:
    design, classes = plain.design, plain.likelihood.classes
    scheme = Scheme.of(rows.encoding, options)
    scheme, unit = scheme.checked(scheme.objective(design))
    tuned: dict[str, Any] = {}
    history: dict[str, Any] = {}
    if options.alpha == "cv":
        alpha, start, tuned = _tune(scheme, unit)
    else:
        alpha, start = float(options.alpha), None
    objective = at_strength(unit, alpha)
    if options.solver == "gd":
        theta, history = descend(objective, options)
        iterations = len(history["costs"]) - 1
    else:
        accuracy = tuning.affordable(objective, _ACCURACY)
        solution = solve_penalised(objective, accuracy, start, options.max_iter or MAX_ITER)
        theta, iterations = solution.theta, solution.iterations
    notices = scheme.check_within_bounds(objective, theta)
    if not history and solution.status != "converged":
        raise not_converged(solution)

    found, plain = as_estimate(scheme, unit, theta), Objective(design, scheme.likelihood(classes))
    loss, slopes = plain.evaluate(found.theta).loss, found.theta.reshape(-1, design.width)[:, 1:]
    nonzero, held = int(np.count_nonzero(slopes)), None
    if scheme.bounds is not None:
        held = int(((slopes == scheme.bounds[0][1:]) | (slopes == scheme.bounds[1][1:])).sum())
    rank = min(nonzero, (classes - 1) * (design.width - 1)) + design.intercept * (classes - 1)
    stats = statistics(rows, design, plain, found.theta, loss, rank, iterations, testable=False)
    penalty = Penalty(
        alpha, float(options.l1_ratio), options.standardize, slopes.size, nonzero, held
    )
    result = Result(found, stats, penalty=replace(penalty, **tuned), notices=notices, **history)
    return result, Training(rows, plain, found.theta, loss)


def as_estimate(scheme: Scheme, objective: Objective, theta: Floats) -> Estimate:
    design, theta = objective.design, scheme.reported(objective, theta)
    estimated = np.tile(scheme.independent, len(theta) // design.width)
    estimated[:: design.width] = design.intercept
    return Estimate(theta, design.centre, objective.likelihood.classes, design.width, estimated)


def _tune(scheme: Scheme, unit: Objective) -> tuple[float, Floats | None, dict[str, Any]]:
    """The alpha chosen, its solution on all the rows, and the fields of `Penalty` that say why."""
    options, curve = scheme.options, tuning.cross_validate(scheme, unit)
    chosen, path = curve.choice(options.alpha_rule), []
    keeping = len(curve.alphas) * unit.size <= _MOST_PATH_VALUES
    alphas = curve.alphas if keeping else curve.alphas[: chosen + 1]
    solutions = tuning.converged(unit, alphas, tuning.ALONG_A_PATH, options.max_iter)
    for index, solution in enumerate(solutions):
        if index == chosen:
            start = solution.theta
        if keeping:
            found = as_estimate(scheme, unit, solution.theta)
            path.append(found.coefficients()[parameter_places(scheme.encoding, found.equations)])
    fields = {
        "rule": options.alpha_rule, "folds": curve.folds, "alphas": curve.alphas,
        "cv_mean": curve.mean, "cv_se": curve.se, "path": np.array(path) if keeping else None,
    }  # fmt: skip
    return float(curve.alphas[chosen]), start, fields
