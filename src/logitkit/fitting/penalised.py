"""A fit with a penalty or bounds."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.design import DesignMatrix
from logitkit.fitting import tuning
from logitkit.fitting.descent import descend
from logitkit.fitting.options import Options
from logitkit.fitting.penalty_terms import Scheme
from logitkit.fitting.record import coefficient_places
from logitkit.fitting.result import Penalty, Result, Training
from logitkit.formula.encoded import Rows
from logitkit.inference.estimate import Estimate
from logitkit.inference.stats import summarise
from logitkit.solve.loop import Accuracy
from logitkit.solve.maximum import not_converged
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER
from logitkit.solve.path import at_strength
from logitkit.solve.penalised import solve_penalised

_ACCURACY = Accuracy(2e-5, 1e-11)
#: A path of more values than this is not kept with the model.
_MOST_PATH_VALUES = 200_000


def by_penalty(
    rows: Rows, design: DesignMatrix, objective: Objective, options: Options
) -> tuple[Result, Training]:
    scheme = Scheme.of(rows.encoding, objective.family, options)
    scheme, unit = scheme.checked(scheme.objective(design))
    tuned: dict[str, Any] = {}
    history: dict[str, Any] = {}
    if options.alpha == "cv":
        alpha, start, tuned = _tune(scheme, unit, rows.n_read)
    else:
        alpha, start = float(options.alpha), None
    penalised = at_strength(unit, alpha)
    if options.solver == "gd":
        theta, history = descend(penalised, options)
        iterations = len(history["costs"]) - 1
    else:
        accuracy = tuning.affordable(penalised, _ACCURACY)
        solution = solve_penalised(penalised, accuracy, start, options.max_iter or MAX_ITER)
        theta, iterations = solution.theta, solution.iterations
    notices = scheme.check_within_bounds(penalised, theta)
    if not history and solution.status != "converged":
        raise not_converged(solution)

    found = as_estimate(scheme, unit, theta)
    reported = Objective(design, found.family)
    loss, slopes = reported.evaluate(found.theta).loss, found.family.by_slot(found.theta)[:, 1:]
    nonzero, held = int(np.count_nonzero(slopes)), None
    if scheme.bounds is not None:
        held = int(((slopes == scheme.bounds[0][1:]) | (slopes == scheme.bounds[1][1:])).sum())
    constants = objective.family.classes - 1 if design.intercept else 0
    rank = min(nonzero, objective.family.equations * (design.width - 1)) + constants
    stats = summarise(design, objective, loss, rank, testable=False)
    stats = replace(stats, iterations=iterations, pearson_chi2=reported.pearson(found.theta))
    penalty = Penalty(
        alpha, float(options.l1_ratio), options.standardize, slopes.size, nonzero, held
    )
    result = Result(found, stats, penalty=replace(penalty, **tuned), notices=notices, **history)
    return result, Training(rows, design, reported, found.theta, loss)


def as_estimate(scheme: Scheme, objective: Objective, theta: Floats) -> Estimate:
    design, theta = objective.design, scheme.reported(objective, theta)
    estimated = scheme.independent.copy()
    estimated[0] = design.intercept
    estimated = scheme.family.by_parameter(estimated, True)
    return Estimate(
        theta, design.centre, scheme.family, design.width, estimated, dependences=scheme.dependences
    )


def _tune(
    scheme: Scheme, unit: Objective, table_rows: int
) -> tuple[float, Floats | None, dict[str, Any]]:
    """The alpha chosen, its solution on all the rows, and the fields of `Penalty` that say why."""
    options, curve = scheme.options, tuning.cross_validate(scheme, unit, table_rows)
    chosen, path = curve.choice(options.alpha_rule), []
    keeping = len(curve.alphas) * unit.size <= _MOST_PATH_VALUES
    alphas = curve.alphas if keeping else curve.alphas[: chosen + 1]
    solutions = tuning.converged(unit, alphas, tuning.ALONG_A_PATH, options.max_iter)
    for index, solution in enumerate(solutions):
        if index == chosen:
            start = solution.theta
        if keeping:
            found = as_estimate(scheme, unit, solution.theta)
            path.append(found.coefficients()[coefficient_places(scheme.encoding, found.family)])
    fields = {
        "rule": options.alpha_rule, "folds": curve.folds, "alphas": curve.alphas,
        "cv_mean": curve.mean, "cv_se": curve.se, "path": np.array(path) if keeping else None,
    }  # fmt: skip
    return float(curve.alphas[chosen]), start, fields
