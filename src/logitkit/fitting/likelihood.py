"""Fits without a penalty of the user's: by maximum likelihood, Firth's method or descent."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from logitkit.data.design import DesignMatrix
from logitkit.errors import ConvergenceError, SeparationError
from logitkit.fitting import corrections
from logitkit.fitting.descent import descend
from logitkit.fitting.options import Options
from logitkit.fitting.record import coefficient_names, coefficient_places
from logitkit.fitting.result import Result, Training
from logitkit.formula.encoded import Rows
from logitkit.inference import remedies, robust
from logitkit.inference.dependence import Dependences
from logitkit.inference.estimate import Estimate
from logitkit.inference.profile import Surface
from logitkit.inference.remedies import Separation
from logitkit.inference.stats import summarise
from logitkit.inference.wald import ChiSquared
from logitkit.solve.firth import fit_firth
from logitkit.solve.maximum import Maximum, Optimum, maximise_likelihood
from logitkit.solve.objective import Objective
from logitkit.solve.optimise import MAX_ITER
from logitkit.words import listed

#: Past this many rows × dimensions², the signs of diverging terms are found only if needed.
_MOST_SIGN_WORK = 2e6


def by_likelihood(
    rows: Rows, design: DesignMatrix, objective: Objective, options: Options
) -> tuple[Result, Training]:
    max_iter = options.max_iter or MAX_ITER
    maximum = maximise_likelihood(objective, rows.encoding.slots, max_iter)
    optimum = best = maximum.optimum
    found, separation, loss = _estimate(maximum, best), None, best.loss
    stats = summarise(design, objective, best.loss, int(found.estimated.sum()))
    pearson = best.objective.pearson(best.theta) if best.pearson is None else best.pearson
    stats = replace(stats, iterations=best.iterations, pearson_chi2=pearson)
    if (separated := maximum.separated) is not None:
        facts = remedies.column_facts(design)
        separation = _describe_separation(rows, design, maximum, facts, options)
        if options.separation == "shrink":
            row_weight = robust.mean_sampling_weight(design) if options.sampling else 1.0
            optimum = remedies.shrink(maximum, facts, max_iter, row_weight)
            root = remedies.shrunk_root(optimum, separated.flat, best.root, 1.0)
            found = replace(found, theta=optimum.theta, root=root)
        else:
            found = replace(found, theta=remedies.at_the_limit(maximum), flat=separated.flat)
        loss = objective.evaluate(found.theta).loss
    training = Training(rows, design, objective, found.theta, loss, maximum, optimum)
    return Result(found, stats, separation), training


def by_firth(
    rows: Rows, design: DesignMatrix, objective: Objective, options: Options
) -> tuple[Result, Training]:
    # The plain fit comes first: it finds the dependent columns and the separation.
    max_iter, separation = options.max_iter or MAX_ITER, None
    maximum = maximise_likelihood(
        objective, rows.encoding.slots, max(max_iter, MAX_ITER), with_errors=False
    )
    if maximum.separated is not None:
        facts = remedies.column_facts(design)
        separation = _describe_separation(rows, design, maximum, facts, options)
    optimum, value = fit_firth(maximum, max_iter)
    found, loss = _estimate(maximum, optimum), optimum.loss
    if options.firth == "flic":
        found = corrections.with_intercept_moved(found, corrections.refitted_intercept(optimum))
        loss = objective.evaluate(found.theta).loss
    chi2, slopes = np.nan, np.flatnonzero(found.estimated[1:]) + 1
    if len(slopes):
        surface = Surface(optimum, optimum.objective, optimum.theta, value)
        with suppress(ConvergenceError):  # the estimate stands without this test
            chi2 = surface.chi2(np.eye(objective.size)[:, slopes], start=objective.start())
    test = ChiSquared.of(chi2, len(slopes), "penalised likelihood ratio")
    stats = summarise(design, objective, loss, int(found.estimated.sum()))
    stats = replace(
        stats, penalised_loglik=stats.loglik + loss - value, lr_chi2=test.chi2, lr_p=test.p,
        iterations=optimum.iterations, pearson_chi2=objective.pearson(found.theta),
    )  # fmt: skip
    training = Training(rows, design, objective, optimum.theta, optimum.loss, maximum, optimum)
    return Result(found, stats, separation), training


def by_descent(
    rows: Rows, design: DesignMatrix, objective: Objective, options: Options
) -> tuple[Result, Training]:
    # Descent cannot see dependent columns or separation, so Newton's method looks first.
    result, training = by_likelihood(rows, design, objective, replace(options, max_iter=None))
    assert training.optimum is not None
    if result.separation is not None and options.separation == "limit":
        raise SeparationError("Gradient descent cannot reach a limit at infinity. Use 'shrink'.")
    theta, history = descend(training.optimum.objective, options)
    stats = result.stats
    if result.separation is None:
        stats = summarise(design, objective, objective.evaluate(theta).loss, stats.rank)
        steps = len(history["costs"]) - 1
        stats = replace(stats, iterations=steps, pearson_chi2=objective.pearson(theta))
    estimate = replace(result.estimate, theta=theta)
    return Result(estimate, stats, result.separation, **history), training


def _estimate(maximum: Maximum, optimum: Optimum) -> Estimate:
    objective, design = maximum.objective, maximum.objective.design
    return Estimate(
        optimum.theta, design.centre, objective.family, design.width, objective.free_mask(),
        optimum.root, dependences=Dependences.among(design, maximum.rank),
    )  # fmt: skip


def _describe_separation(
    rows: Rows,
    design: DesignMatrix,
    maximum: Maximum,
    facts: remedies.ColumnFacts,
    options: Options,
) -> Separation:
    separated, objective = maximum.separated, maximum.objective
    assert separated is not None
    family, width = objective.family, design.width
    names = coefficient_names(rows.encoding, rows.outcome, family)
    places = coefficient_places(rows.encoding, family)
    chosen = np.flatnonzero(separated.diverging[places])
    terms = [names[index] for index in chosen]
    if options.separation == "limit" and len(terms) == objective.free_mask().sum():
        raise SeparationError(
            "The outcome is perfectly predicted, and no coefficient has a finite limit: "
            f"{listed(terms, 10)} all diverge. "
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
        counted = slot > 0 and facts.indicator[slot] and not family.extras
        events.append((float(totals[equation + 1]), float(totals.sum())) if counted else None)
    kind = "complete" if separated.complete else "quasi-complete"
    remedy = "firth" if options.firth else options.separation
    slots = places[chosen] % width
    # To split one middle class from the rest is not to separate ordered classes.
    suspects = np.unique(slots[slots > 0]) if not family.extras else slots[:0]
    suffice = remedies.separating_alone(design, suspects)
    alone = [terms[index] for slot in suffice for index in np.flatnonzero(slots == slot)]
    return Separation(terms, kind, remedy, separated.n_perfect, status, events, alone)  # type: ignore[arg-type]
