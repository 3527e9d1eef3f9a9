"""From rows and options to an estimate: the one place that chooses how a model is fitted."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.data.design import Design, survey
from logitkit.errors import OptionError, OutcomeError, SeparationError
from logitkit.feedback import notify
from logitkit.inference import remedies
from logitkit.inference.estimate import Estimate
from logitkit.inference.remedies import Separation
from logitkit.inference.stats import Stats, summarise
from logitkit.model.options import Options
from logitkit.model.rows import Rows
from logitkit.solve.costs import MOST_HESSIAN_SIZE
from logitkit.solve.descent import GradientDescent
from logitkit.solve.likelihood import BINARY, Multinomial
from logitkit.solve.loop import minimise
from logitkit.solve.maximum import Maximum, Optimum, maximise_likelihood
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER

if TYPE_CHECKING:
    from logitkit.model.penalised import Penalty

MAX_DESCENT_STEPS = 100_000
#: Past this many rows × dimensions², the signs of diverging terms are found only if needed.
_MOST_SIGN_WORK = 2e7


@dataclass
class Result:
    """What a fit found. All of it is saved with the model."""

    estimate: Estimate
    stats: Stats
    separation: Separation | None = None
    penalty: "Penalty | None" = None
    #: With gradient descent: the mean cost at each step from zero on, and the rate used.
    costs: Floats | None = None
    learning_rate: float | None = None
    converged: bool = True
    notices: list[str] = field(default_factory=list)


@dataclass
class Training:
    """What it takes to refit on the training rows. None of it is saved."""

    rows: Rows
    #: The likelihood of the centred rows, without any penalty.
    objective: Objective
    #: A theta and that objective's loss there, by which to notice a change in the rows.
    probe: Floats
    probe_loss: float
    #: For an unpenalised fit: the maximum, and the optimum that the estimate came from.
    maximum: Maximum | None = None
    optimum: Optimum | None = None


def parameter_names(rows_or_model: Any, equations: int) -> list[Any]:
    """The labels of `model.coef`: terms or, for several classes, (class, term) pairs."""
    names, outcome = rows_or_model.encoding.names, rows_or_model.outcome
    if outcome.kind != "multinomial":
        return list(names)
    return [(label, name) for label in outcome.classes[-equations:] for name in names]


def parameter_places(encoding: Any, equations: int) -> Any:
    """Where each of those is in theta."""
    if equations == 1:
        return encoding.slots
    return (encoding.width * np.arange(equations)[:, None] + encoding.slots).ravel()


def estimate(rows: Rows, options: Options) -> tuple[Result, Training]:
    classes = len(rows.outcome.classes)
    design = survey(rows.blocks, classes, rows.encoding.intercept)
    if not design.class_weights.all():
        absent = rows.outcome.classes[design.class_weights.argmin()]
        raise OutcomeError(
            f"None of the rows used has the outcome {absent!r}, once those with a missing value "
            "or no weight are left out. A model needs rows of each class."
        )
    objective = Objective(design, BINARY if classes == 2 else Multinomial.with_baseline(classes))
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
) -> Stats:
    return summarise(
        objective, theta, loss, design, rank=rank, testable=testable, iterations=iterations,
        rows_dropped=rows.n_dropped, missing=rows.missing,
    )  # fmt: skip


def _by_likelihood(
    rows: Rows, objective: Objective, options: Options, max_iter: int
) -> tuple[Result, Training]:
    maximum = maximise_likelihood(objective, rows.encoding.slots, max_iter)
    best, design, free = maximum.optimum, objective.design, maximum.objective.free_mask()
    stats = statistics(
        rows, design, best.objective, best.theta, best.loss, int(free.sum()), best.iterations
    )
    optimum, theta, separation = best, best.theta, None
    if maximum.separated is not None:
        facts = remedies.column_facts(design)
        separation = _describe_separation(rows, maximum, facts, options)
        if options.separation == "shrink":
            optimum = remedies.shrink(maximum, facts, max_iter)
            theta = optimum.theta
        else:
            theta = remedies.at_the_limit(maximum)
    found = Estimate(
        theta, design.centre, len(design.class_weights), design.width, free, optimum.root
    )
    probe = optimum.theta, optimum.loss
    if separation is not None:
        probe = theta, objective.evaluate(theta).loss
    return Result(found, stats, separation), Training(rows, objective, *probe, maximum, optimum)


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
    return Separation(terms, kind, options.separation, separated.n_perfect, status, events)  # type: ignore[arg-type]


def descend(objective: Objective, options: Options) -> tuple[Floats, dict[str, Any]]:
    """Gradient descent from zero: where it ended, and the fields of `Result` that describe it."""
    step = GradientDescent(objective, options.learning_rate)
    limit = options.max_iter or MAX_DESCENT_STEPS
    solution = minimise(step, np.zeros(objective.size), limit)
    converged = solution.status == "converged"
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
