"""Mixed models. The fit without random effects comes first.

It finds the dependent columns and the separation, which random effects do not change, and gives
the start, the scale of each coefficient, and the likelihood to test the random effects against.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import FormulaError
from logitkit.families.mixed import Mixed, RandomLayout
from logitkit.fitting import mixed_checks as checks
from logitkit.fitting.record import Fit
from logitkit.fitting.result import Training
from logitkit.formula.random_terms import RandomPart
from logitkit.inference.estimate import Estimate
from logitkit.inference.mixed import RandomFit
from logitkit.inference.stats import Stats
from logitkit.solve.maximum import Maximum
from logitkit.solve.mixed.maximum import (
    MixedOptimum,
    MixedProblem,
    maximise,
    shrink,
    without_variance,
)
from logitkit.solve.mixed.newton import MAX_ITER
from logitkit.solve.mixed.rows import Likelihood

#: A random column of which the earlier ones leave less than this share is dependent on them.
_DEPENDENT = 1e-11
#: An error in one group's integral that is worth a warning.
_INEXACT = 1e-2


@dataclass(kw_only=True)
class MixedTraining(Training):
    """Its `objective` has no random effects. `maximum` and `optimum` would mislead, so are None."""

    plain: Maximum
    #: The likelihood's maximum or, under separation, its limit's. None if no row is left there.
    best: MixedOptimum | None
    #: The optimum that the estimate came from.
    chosen: MixedOptimum


def with_random_effects(plain: Fit) -> Fit:
    training, options, random = plain.training(), plain.options, plain.table_encoding.random
    maximum, max_iter = training.maximum, options.max_iter or MAX_ITER
    assert random is not None and maximum is not None and training.optimum is not None
    grouped, separated = checks.Grouped.of(training.design), maximum.separated
    checks.check_identified(random, grouped)
    points = options.quadrature if checks.takes_quadrature(random) else 1
    counts = tuple(map(len, random.groupings))
    problem = MixedProblem(maximum.optimum, _layout(random, grouped), counts, points)
    with problem.cores():
        if separated is not None and separated.complete:  # no variance could do better
            best, chosen = None, without_variance(replace(problem, plain=training.optimum))
            likelihood = chosen.problem.likelihood()
        else:
            likelihood = problem.likelihood()
            best = chosen = maximise(problem, likelihood, max_iter)
            if separated is not None and options.separation == "shrink":
                posterior = replace(problem, plain=training.optimum)
                chosen, likelihood = shrink(chosen, posterior, separated.flat, max_iter)
        modes, errors = _group_effects(chosen, likelihood)
    gain = 0.0 if best is None else max(maximum.optimum.loss - best.loss, 0.0)
    warnings = checks.laplace_warnings(random, grouped) if points == 1 else _inexact(likelihood)
    result = replace(
        plain.result,
        estimate=_estimate(plain.estimate, chosen, Mixed(problem.layout, modes)),
        stats=_stats(plain.stats, gain, len(problem.layout.free), (best or chosen).iterations),
        random=RandomFit(likelihood.most_points, 2 * gain, counts, errors),
        warnings=[*plain.result.warnings, *warnings],
        notices=[*plain.result.notices, *checks.few_groups(random)],
    )
    kept: dict[str, Any] = vars(training) | {"maximum": None, "optimum": None}
    return Fit.of(plain, result, MixedTraining(**kept, plain=maximum, best=best, chosen=chosen))


def _layout(random: RandomPart, rows: checks.Grouped) -> RandomLayout:
    layout = RandomLayout(random.covariances, np.eye(len(random.effects)))
    if len(random.effects) == len(random.groupings) and not random.factors:  # intercepts alone
        return layout
    scaled = rows.columns * np.sqrt(rows.weight / rows.weight.sum())[:, None]
    for grouping in range(len(random.groupings)):
        effects = layout.effects_of(grouping)
        upper = np.asarray(np.linalg.qr(scaled[:, effects], mode="r"))
        own = np.abs(np.pad(upper.diagonal(), (0, len(effects) - len(upper))))
        for effect in effects[own <= _DEPENDENT * np.linalg.norm(upper, axis=0)]:
            group, name = random.effects[effect]
            raise FormulaError(
                f"Among the random effects of {group}, {name} is zero, is there twice, or follows "
                "from the earlier ones. Leave it out. A term has an intercept unless it starts "
                "with '0 +'."
            )
        for run in np.unique(layout.run[effects]):
            inside = layout.run[effects] == run
            triangle = np.asarray(np.linalg.qr(upper[:, inside], mode="r"))
            inverse = np.linalg.inv(triangle) * np.sign(triangle.diagonal())
            layout.whitener[np.ix_(effects[inside], effects[inside])] = inverse
    return layout


def _group_effects(
    optimum: MixedOptimum, likelihood: Likelihood
) -> tuple[tuple[Floats, ...], tuple[Floats, ...]]:
    """By grouping: the modes on the whitened columns, and their errors on the given ones."""
    layout, modes, errors = optimum.problem.layout, [], []
    factor = layout.factor(optimum.parameters)
    for grouping, found in enumerate(likelihood.effects(optimum.parameters)):
        own = layout.grouping == grouping
        given = (layout.whitener @ factor)[own][:, own]
        modes.append(found.modes @ factor[own][:, own].T + 0.0)  # adding zero turns -0.0 into 0.0
        errors.append(np.sqrt(np.einsum("ab,gbc,ac->ga", given, found.covariances, given)))
    return tuple(modes), tuple(errors)


def _estimate(plain: Estimate, optimum: MixedOptimum, family: Mixed) -> Estimate:
    problem, flat = optimum.problem, plain.flat
    return replace(
        plain,
        theta=np.append(plain.theta, np.zeros(family.extras))
        + problem.to_theta(optimum.parameters),
        family=family,
        estimated=np.append(plain.estimated, np.ones(family.extras, bool)),
        root=problem.to_theta(optimum.root),
        flat=None if flat is None else np.pad(flat, ((0, family.extras), (0, 0))),
    )


def _stats(plain: Stats, gain: float, parameters: int, iterations: int) -> Stats:
    """The null model keeps having no random effects, and so gives no test of the predictors."""
    kernel, null = plain.loglik_kernel + gain, plain.loglik_kernel - plain.lr_chi2 / 2
    return replace(
        plain,
        rank=plain.rank + parameters,
        df_residual=plain.df_residual - parameters,
        loglik=plain.loglik + gain,
        loglik_kernel=kernel,
        deviance=max(plain.deviance - 2 * gain, 0.0),
        aic=plain.aic + 2 * parameters - 2 * gain,
        bic=plain.bic + math.log(plain.nobs) * parameters - 2 * gain,
        mcfadden_r2=1 - kernel / null,
        lr_chi2=math.nan,
        lr_p=math.nan,
        pearson_chi2=math.nan,
        iterations=iterations,
    )


def _inexact(likelihood: Likelihood) -> list[str]:
    if not likelihood.error > _INEXACT:
        return []
    return [
        f"{likelihood.most_points} quadrature points are too few for some of these groups, so the "
        "SDs and the coefficients may be off."
    ]
