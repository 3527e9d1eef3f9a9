"""What takes refits of a mixed model: tests of terms, profiles, and comparing random effects."""

from dataclasses import replace

import numpy as np

from logitkit.analysis.mixed import mixed_training, parts
from logitkit.arrays import Floats, Mask
from logitkit.errors import OptionError
from logitkit.feedback import progress
from logitkit.fitting.record import Fit
from logitkit.inference.mixed import MixedSurface, boundary_test
from logitkit.inference.profile import Profile
from logitkit.inference.wald import ChiSquared
from logitkit.solve.maximum import Maximum, maximise_likelihood
from logitkit.solve.mixed.maximum import MixedProblem, maximise


class SmallerMixedModels:
    """Those that lack some coefficients, with the random effects estimated anew."""

    def __init__(self, fit: Fit) -> None:
        self._fit, self._training = fit, mixed_training(fit)
        self._surface = MixedSurface(self._training.chosen)

    def chi2(self, lacking: Mask, functions: Floats) -> float:
        training = self._training
        if training.plain.separated is None:
            with training.chosen.problem.cores():
                return self._surface.chi2(functions)
        # The smaller model may separate other rows, or none.
        objective = training.objective
        free = objective.free_mask() & ~lacking[: objective.size]
        smaller = maximise_likelihood(objective.but(free=free), self._fit.encoding.slots)
        loss = _least_loss(training.chosen.problem, smaller)
        return max(2 * (loss + self._fit.stats.loglik_kernel), 0.0)

    def try_together(self, terms: list[Mask]) -> None:
        """Each needs a refit of its own."""


def _least_loss(problem: MixedProblem, plain: Maximum) -> float:
    if plain.separated is not None and plain.separated.complete:
        return 0.0
    problem = replace(problem, plain=plain.optimum, tilt=None)
    with problem.cores():
        return maximise(problem, problem.likelihood(), errors=False).loss


def profile(fit: Fit, functions: Floats, level: float, penalised: bool) -> Floats:
    """Rows of lower limits, upper limits and, for what the prior has shrunk, p-values."""
    if fit.estimate.flat is not None:
        raise OptionError(
            "Profile intervals are not available for mixed models with separation='limit'. Use "
            "ci='wald', or the default remedy."
        )
    training, found = mixed_training(fit), np.empty((3, functions.shape[1]))
    # Under separation, what is estimable keeps the limit's figures.
    surface = MixedSurface(training.chosen if penalised else training.best or training.chosen)
    with training.chosen.problem.cores(), progress("Profiling", found.shape[1]) as advance:
        for j, function in enumerate(functions.T):
            found[:, j] = surface.profile(function, level, penalised)
            advance(1)
    return found


def coefficient_profile(fit: Fit, chosen: Mask, level: float, tested: Mask) -> Profile:
    found, chosen = np.full((3, len(chosen)), np.nan), chosen & fit.estimated
    for which, penalised in ((chosen & tested, True), (chosen & ~tested, False)):
        found[:, which] = profile(fit, fit.functions(which), level, penalised)
    return Profile(level, *found)


def diverging_directions(fit: Fit) -> Floats:
    separated = mixed_training(fit).plain.separated
    assert separated is not None
    return np.pad(separated.flat, ((0, fit.family.extras), (0, 0)))


def compare_random(small: Fit, large: Fit, test: str) -> ChiSquared | None:
    """Of models whose fixed parts are nested. None if their random parts are fitted alike."""
    ours, theirs = _correlated_effects(small), _correlated_effects(large)
    if not all(any(run <= other for other in theirs) for run in ours):
        raise OptionError(
            "The models are not nested: the one with fewer parameters has a random effect or a "
            "correlation that the other lacks. Compare such models by their AIC."
        )
    by_one_method = not ours or _points(small) == _points(large)
    if ours == theirs and (by_one_method or test == "Wald"):
        return None
    if small.stats.rank == large.stats.rank:
        return None
    if test == "Wald":
        raise OptionError("Wald's test fails for a variance, which may be zero. Leave test= out.")
    kernel = small.stats.loglik_kernel
    if not by_one_method:  # or the difference would be mostly that of the approximations
        training = mixed_training(small)
        problem = replace(training.chosen.problem, points=_points(large))
        kernel = -_least_loss(problem, training.plain)
    chi2, df = 2 * (large.stats.loglik_kernel - kernel), large.stats.rank - small.stats.rank
    same_effects = set().union(*ours) == set().union(*theirs)
    return ChiSquared.of(chi2, df, test) if same_effects else boundary_test(chi2, df)


def _correlated_effects(fit: Fit) -> set[frozenset[tuple[frozenset[str], str]]]:
    """Each run of correlated effects, as their grouping's columns and their names."""
    if fit.result.random is None:
        return set()
    terms, family, _ = parts(fit)
    runs: dict[int, set[tuple[frozenset[str], str]]] = {}
    for effect, (_, name) in enumerate(terms.effects):
        columns = terms.groupings[family.layout.grouping[effect]].columns
        runs.setdefault(family.layout.run[effect], set()).add((frozenset(columns), name))
    return set(map(frozenset, runs.values()))


def _points(fit: Fit) -> int | None:
    return 1 if parts(fit).found.points == 1 else fit.options.quadrature
