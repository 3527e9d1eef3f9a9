"""From rows and options to an estimate: the one place that chooses how a model is fitted."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.design import Design, survey
from logitkit.errors import ConvergenceError, OptionError, OutcomeError, SeparationError
from logitkit.feedback import notify
from logitkit.inference import remedies, robust
from logitkit.inference.dependence import Dependences
from logitkit.inference.estimate import Estimate
from logitkit.inference.profile import Surface
from logitkit.inference.remedies import Separation
from logitkit.inference.stats import Stats, for_sampled_rows, summarise
from logitkit.inference.wald import ChiSquared
from logitkit.model import corrections
from logitkit.model.options import Options
from logitkit.model.result import Result, Training, parameter_names, parameter_places
from logitkit.model.rows import Rows
from logitkit.solve.costs import MOST_HESSIAN_SIZE
from logitkit.solve.firth import fit_firth
from logitkit.solve.likelihood import BINARY, Multinomial
from logitkit.solve.loop import minimise
from logitkit.solve.maximum import Maximum, maximise_likelihood
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER
from logitkit.solve.steps.descent import GradientDescent

MAX_DESCENT_STEPS = 100_000
#: Past this many rows × dimensions², the signs of diverging terms are found only if needed.
_MOST_SIGN_WORK = 2e6


def estimate(rows: Rows, options: Options) -> tuple[Result, Training]:
    if not rows.encoding.intercept and (options.prevalence or options.firth == "flic"):
        option = "prevalence" if options.prevalence else "firth='flic'"
        raise OptionError(f"{option} corrects the intercept, and this model has none.")
    result, training = _fitted(rows, options)
    if training.maximum is not None and (rank := training.maximum.rank) and len(rank.dropped):
        dependences = Dependences.of(training.objective.design, rank.null_space)
        result.estimate = replace(result.estimate, dependences=dependences)
    if options.sampling:
        result.stats = for_sampled_rows(result.stats, len(rows.outcome.classes) - 1)
    if not options.penalised:
        corrections.note_few_events(result, options, rows.encoding.intercept)
        if options.robust:
            corrections.make_robust(result, training, options)
    if options.prevalence is not None:
        corrections.correct_for_prevalence(result, options.prevalence)
    return result, training


def surveyed(rows: Rows) -> Design:
    design = survey(rows.blocks, len(rows.outcome.classes), rows.encoding.intercept)
    if not design.class_weights.all():
        absent = rows.outcome.classes[design.class_weights.argmin()]
        raise OutcomeError(
            f"None of the rows used has the outcome {absent!r}, once those with a missing value "
            "or no weight are left out. A model needs rows of each class."
        )
    return design


def _fitted(rows: Rows, options: Options) -> tuple[Result, Training]:
    classes, design = len(rows.outcome.classes), surveyed(rows)
    likelihood = BINARY if classes == 2 else Multinomial.with_baseline(classes)
    objective = Objective(design, likelihood)
    if options.penalised:
        from logitkit.model.penalised import estimate_penalised

        return estimate_penalised(rows, objective, options)
    if objective.size > MOST_HESSIAN_SIZE:
        raise OptionError(
            f"The model has {objective.size:,} coefficients, and standard errors are computed for "
            f"at most {MOST_HESSIAN_SIZE:,}. Fit it with a penalty, such as alpha='cv', or with "
            "fewer terms or levels."
        )
    if options.solver == "gd":
        return _by_descent(rows, objective, options)
    if options.firth:
        return _by_firth(rows, objective, options, options.max_iter or MAX_ITER)
    return _by_likelihood(rows, objective, options, options.max_iter or MAX_ITER)


def statistics(
    rows: Rows,
    design: Design,
    objective: Objective,
    theta: Floats,
    loss: float,
    rank: int,
    iterations: int,
    testable: bool = True,
    pearson: float | None = None,
) -> Stats:
    return summarise(
        objective, theta, loss, design, rank=rank, testable=testable, iterations=iterations,
        rows_dropped=rows.n_dropped, missing=rows.missing, pearson=pearson,
    )  # fmt: skip


def _by_likelihood(
    rows: Rows, objective: Objective, options: Options, max_iter: int
) -> tuple[Result, Training]:
    maximum = maximise_likelihood(objective, rows.encoding.slots, max_iter)
    best, design, free = maximum.optimum, objective.design, maximum.objective.free_mask()
    stats = statistics(
        rows,
        design,
        best.objective,
        best.theta,
        best.loss,
        int(free.sum()),
        best.iterations,
        pearson=best.pearson,
    )
    optimum, theta, root, separation, flat = best, best.theta, best.root, None, None
    if maximum.separated is not None:
        facts = remedies.column_facts(design)
        separation = _describe_separation(rows, maximum, facts, options)
        if options.separation == "shrink":
            row_weight = robust.mean_sampling_weight(design) if options.sampling else 1.0
            optimum = remedies.shrink(maximum, facts, max_iter, row_weight)
            theta = optimum.theta
            root = remedies.shrunk_root(optimum, maximum.separated.flat, best.root, 1.0)
        else:
            theta, flat = remedies.at_the_limit(maximum), maximum.separated.flat
    found = Estimate(
        theta, design.centre, len(design.class_weights), design.width, free, root, flat
    )
    probe = optimum.theta, optimum.loss
    if separation is not None:
        probe = theta, objective.evaluate(theta).loss
    return Result(found, stats, separation), Training(rows, objective, *probe, maximum, optimum)


def _by_firth(
    rows: Rows, objective: Objective, options: Options, max_iter: int
) -> tuple[Result, Training]:
    # The plain fit comes first: it finds the dependent columns and the separation.
    maximum = maximise_likelihood(objective, rows.encoding.slots, max(max_iter, MAX_ITER))
    design, free, separation = objective.design, maximum.objective.free_mask(), None
    if maximum.separated is not None:
        separation = _describe_separation(rows, maximum, remedies.column_facts(design), options)
    optimum, value = fit_firth(maximum, max_iter)
    found, loss = (
        Estimate(optimum.theta, design.centre, 2, design.width, free, optimum.root),
        optimum.loss,
    )
    if options.firth == "flic":
        found = corrections.with_intercept_moved(found, corrections.refitted_intercept(optimum))
        loss = objective.evaluate(found.theta).loss
    stats = statistics(
        rows, design, objective, found.theta, loss, int(free.sum()), optimum.iterations
    )
    chi2, slopes = np.nan, np.flatnonzero(free[1:]) + 1
    if len(slopes):
        surface = Surface(optimum, optimum.objective, optimum.theta, value)
        start = objective.start() if design.intercept else np.zeros(objective.size)
        with suppress(ConvergenceError):  # the estimate stands without this test
            chi2 = surface.chi2(np.eye(objective.size)[:, slopes], start=start)
    test = ChiSquared.of(chi2, len(slopes), "penalised likelihood ratio")
    penalised = stats.loglik + loss - value
    stats = replace(stats, penalised_loglik=penalised, lr_chi2=test.chi2, lr_p=test.p)
    training = Training(rows, objective, optimum.theta, optimum.loss, maximum, optimum)
    return Result(found, stats, separation), training


def _describe_separation(
    rows: Rows, maximum: Maximum, facts: remedies.ColumnFacts, options: Options
) -> Separation:
    separated, objective = maximum.separated, maximum.objective
    assert separated is not None
    equations, width = objective.likelihood.equations, objective.design.width
    names, places = parameter_names(rows, equations), parameter_places(rows.encoding, equations)
    chosen = np.flatnonzero(separated.diverging[places])
    terms = [names[index] for index in chosen]
    if options.separation == "limit" and len(terms) == objective.free_mask().sum():
        raise SeparationError(
            "The outcome is perfectly predicted, and no coefficient has a finite limit: "
            f"{', '.join(map(str, terms[:10]))}{', ...' * (len(terms) > 10)} all diverge. "
            "Use separation='shrink' (the default), firth=True or a penalty."
        )
    status = ["unknown"] * len(terms)
    if options.separation == "limit" or separated.sign_work < _MOST_SIGN_WORK:
        signs = np.zeros(objective.size)
        signs[separated.diverging] = separated.signs()
        status = [{1: "+inf", -1: "-inf"}.get(sign, "either") for sign in signs[places[chosen]]]
    events: list[tuple[float, float] | None] = []
    for equation, slot in zip(*np.divmod(places[chosen], width), strict=True):
        totals = facts.class_totals[:, slot]
        counted = slot > 0 and facts.indicator[slot]
        events.append((float(totals[equation + 1]), float(totals.sum())) if counted else None)
    kind = "complete" if separated.complete else "quasi-complete"
    remedy = "firth" if options.firth else options.separation
    slots = places[chosen] % width
    suffice = remedies.separating_alone(objective.design, np.unique(slots[slots > 0]))
    alone = [terms[index] for slot in suffice for index in np.flatnonzero(slots == slot)]
    return Separation(terms, kind, remedy, separated.n_perfect, status, events, alone)  # type: ignore[arg-type]


def descend(objective: Objective, options: Options) -> tuple[Floats, dict[str, Any]]:
    """Gradient descent from zero: where it ended, and the fields of `Result` that describe it."""
    step = GradientDescent(objective, options.learning_rate)
    limit = options.max_iter or MAX_DESCENT_STEPS
    solution = minimise(step, np.zeros(objective.size), limit)
    converged = solution.status == "converged"
    step.report_rise(converged)
    if not converged:
        notify(
            f"Gradient descent had not converged after {limit:,} steps, so the coefficients are "
            "not the optimum. Raise max_iter or the learning rate, or use the default solver."
        )
    history = {"costs": np.array(step.costs), "learning_rate": step.rate, "converged": converged}
    return solution.theta, history


def _by_descent(rows: Rows, objective: Objective, options: Options) -> tuple[Result, Training]:
    # Descent cannot see dependent columns or separation, so Newton's method looks first.
    result, training = _by_likelihood(rows, objective, options, MAX_ITER)
    assert training.optimum is not None
    if result.separation is not None and options.separation == "limit":
        raise SeparationError("Gradient descent cannot reach a limit at infinity. Use 'shrink'.")
    theta, history = descend(training.optimum.objective, options)
    found, stats = result.estimate, result.stats
    if result.separation is None:
        loss, steps = objective.evaluate(theta).loss, len(history["costs"]) - 1
        stats = statistics(rows, objective.design, objective, theta, loss, stats.rank, steps)
    found = Estimate(theta, found.centre, found.classes, found.width, found.estimated, found.root)
    return Result(found, stats, result.separation, **history), training
