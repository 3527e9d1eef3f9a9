"""From rows and options to a `Fit`: the one place that chooses a family and a method."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from logitkit.data.design import DesignMatrix, design_matrix
from logitkit.data.sets import count_sets
from logitkit.errors import OptionError, OutcomeError
from logitkit.families.binomial import BINOMIAL
from logitkit.families.conditional import Conditional
from logitkit.families.family import Family
from logitkit.families.multinomial import Multinomial
from logitkit.families.ordinal import Ordinal
from logitkit.fitting import cautions, corrections, likelihood
from logitkit.fitting.mixed import with_random_effects
from logitkit.fitting.mixed_checks import check_request, random_part
from logitkit.fitting.options import Options, as_sampled
from logitkit.fitting.penalised import by_penalty
from logitkit.fitting.record import Fit
from logitkit.formula.array_rows import complete
from logitkit.formula.encoded import Rows
from logitkit.inference.stats import for_sampled_rows
from logitkit.solve.costs import MOST_HESSIAN_SIZE
from logitkit.solve.loop import NotFiniteError
from logitkit.solve.objective import Objective

Found = TypeVar("Found")

_FRACTIONAL_WEIGHTS = (
    "The weights are not all whole, so they cannot count rows. They are taken as sampling "
    "weights, whose scale does not matter and which give robust errors."
)


def family_of(rows: Rows) -> Family:
    classes = len(rows.outcome.classes)
    if rows.roles.matched is not None:
        if not rows.blocks.in_memory:
            raise OptionError(
                "matched= needs the rows in memory, since a set's rows may lie anywhere. Raise "
                "memory_limit or, on Dask, compute the table first."
            )
        return Conditional()
    if rows.outcome.kind == "ordinal":
        return Ordinal(classes)
    return BINOMIAL if classes == 2 else Multinomial.with_baseline(classes)


def fit_rows(rows: Rows, options: Options) -> Fit:
    check_request(rows, options)
    family, notices = family_of(rows), list(rows.notices)
    _check_intercept(rows, family, options)
    if rows.roles.sampling and not options.sampling and options.cov != "model":
        options, notices = as_sampled(options), [*notices, _FRACTIONAL_WEIGHTS]
    design = centred(rows)
    objective = Objective(family.fitted_rows(design), family)
    if objective.size > MOST_HESSIAN_SIZE and not options.penalised:
        raise OptionError(
            f"The model has {objective.size:,} coefficients, and standard errors are computed "
            f"for at most {MOST_HESSIAN_SIZE:,}. Fit it with a penalty, such as alpha='cv', or "
            "with fewer terms or levels."
        )
    if options.penalised:
        method = by_penalty
    elif options.solver == "gd":
        method = likelihood.by_descent
    else:
        method = likelihood.by_firth if options.firth else likelihood.by_likelihood
    result, training = method(rows, design, objective, options)
    if rows.n_dropped:
        result.stats = replace(result.stats, rows_dropped=rows.n_dropped, missing=rows.missing)
    if rows.roles.matched is not None:
        result.sets = count_sets(rows.blocks)
    if options.sampling:
        result.stats = for_sampled_rows(result.stats, family.outcomes_compared - 1)
    if options.robust and not options.penalised:
        corrections.make_robust(result, training, options)
    if options.prevalence is not None:
        corrections.correct_for_prevalence(result, options.prevalence)
    if rows.roles.incomplete == "indicator" and (found := result.estimate.dependences) is not None:
        # Columns that were only ever missing together must not cost a later row its score.
        result.estimate = replace(result.estimate, dependences=replace(found, refuse_rows=False))
    fit = Fit(rows.formula, rows.encoding, rows.outcome, rows.roles, options, result, training)
    result.notices = notices + result.notices + cautions.few_events(fit)
    result.warnings = rows.warnings + result.warnings + cautions.tiny_levels(fit)
    return fit if random_part(rows) is None else with_random_effects(fit)


def _check_intercept(rows: Rows, family: Family, options: Options) -> None:
    if rows.encoding.intercept:
        return
    if not family.has_intercept:
        raise OptionError(
            f"The columns of {family.name} models are coded as if there were an intercept, which "
            "is then left out for you. Do not leave it out yourself."
        )
    if options.prevalence or options.firth == "flic":
        option = "prevalence" if options.prevalence else "firth='flic'"
        raise OptionError(f"{option} corrects the intercept, and this model has none.")


def centred(rows: Rows) -> DesignMatrix:
    design = design_matrix(rows.blocks, len(rows.outcome.classes), rows.encoding.intercept)
    if not design.class_weights.all():
        absent = rows.outcome.classes[design.class_weights.argmin()]
        raise OutcomeError(
            f"None of the rows used has the outcome {absent!r}, once those with a missing value "
            "or no weight are left out. A model needs rows of each class."
        )
    return design


def on_complete_rows(fit: Callable[[Rows], Found], rows: Rows, known_gaps: bool) -> Found:
    """Fit the complete rows of arrays. The solver's first pass is the check on X."""
    if not known_gaps and rows.roles.matched is None:  # whose uninformative sets it never reads
        try:
            return fit(rows)
        except NotFiniteError:
            pass
    return fit(complete(rows))
