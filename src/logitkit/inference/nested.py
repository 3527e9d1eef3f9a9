"""Likelihood-ratio tests of a fit against the smaller models that lack some of its columns.

A smaller model is the whole one with some functions held at zero, which its Hessian makes quick.
Only one that may separate fewer rows has another limit, and needs a fit of its own.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.errors import ConvergenceError, SeparationError
from logitkit.families.binomial import BINOMIAL
from logitkit.families.family import Family
from logitkit.inference.dependence import Dependences
from logitkit.inference.estimate import Estimate
from logitkit.inference.profile import Surface
from logitkit.lazy import linalg
from logitkit.solve.maximum import Maximum, maximise_likelihood
from logitkit.solve.objective import Objective

#: Fewer terms than this are refitted one by one, without first trying them together.
_LEAST_GROUP = 4
#: A function and a direction with a smaller cosine are at right angles but for rounding.
_LEAST_COSINE = 1e-6


class _Span:
    """Some directions in theta, on columns of equal size so that units decide nothing."""

    def __init__(self, directions: Floats, scales: Floats, family: Family = BINOMIAL) -> None:
        """The directions are by parameter or, given a family, by slot for each of its equations."""
        # Beside a nearly dependent column, directions are nearly parallel and hide each other.
        axes = linalg.qr(directions * scales[:, None], mode="economic")[0]
        self._axes, self._scales = family.directions(axes), family.by_parameter(scales, 1.0)

    def unmoved_part(self, functions: Floats) -> Floats:
        """The combinations of the functions that no direction changes, in columns."""
        scaled = functions / self._scales[:, None]
        lengths = np.linalg.norm(scaled, axis=0)
        functions, moves = functions / lengths, (scaled / lengths).T @ self._axes
        moved = (np.abs(moves) > _LEAST_COSINE).any(axis=1)
        return np.hstack([functions[:, ~moved], functions[:, moved] @ _null(moves[moved].T)])

    def pivots(self, lacking: Mask) -> Ints:
        """A slope to drop for each dependence that is left among the columns not lacking."""
        left = self._axes[1:] @ _null(self._axes[lacking])
        return np.asarray(1 + linalg.qr(left.T, mode="r", pivoting=True)[1][: left.shape[1]])


def _null(cosines: Floats) -> Floats:
    _, sizes, axes = np.linalg.svd(cosines, full_matrices=len(cosines) < cosines.shape[1])
    return np.asarray(axes[np.count_nonzero(sizes > _LEAST_COSINE) :].T)


def estimable_part(estimate: Estimate, functions: Floats) -> Floats:
    """The combinations of the functions that the data fixes, whichever columns were dropped.

    They are what a test of the functions can test, and their number is its degrees of freedom.
    """
    if (dependences := estimate.dependences) is None:
        return functions[:, np.any(functions[estimate.estimated], axis=0)]
    span = _Span(dependences.combinations, dependences.scales, estimate.family)
    return span.unmoved_part(functions)


@dataclass
class SmallerModels:
    """A smaller model is named by a mask of the parameters that it lacks."""

    #: What `maximise_likelihood` was given, and what it found.
    objective: Objective
    order: Ints
    maximum: Maximum
    dependences: Dependences | None
    #: Models that are known to separate the same rows. So does any model between.
    _equally_separated: list[Mask] = field(default_factory=list)

    def chi2(self, lacking: Mask, functions: Floats) -> float:
        """`functions` is the estimable part of the coefficients that the model lacks."""
        held = functions if self._diverging is None else self._diverging.unmoved_part(functions)
        same_limit = held.shape[1] == functions.shape[1] or any(
            other[lacking].all() for other in self._equally_separated
        )
        if same_limit:
            with suppress(ConvergenceError):
                return self._surface.chi2(held) if held.shape[1] else 0.0
        return 2 * (self._refit(lacking).optimum.loss - self.maximum.optimum.loss)

    def try_together(self, terms: list[Mask]) -> None:
        """Spare refits: where one term separates the rows, all the others can go at once."""
        if (separated := self.maximum.separated) is not None:
            involved = [term for term in terms if (term & separated.diverging).any()]
            self._try_halves(sorted(involved, key=np.count_nonzero), separated.n_perfect)

    def _try_halves(self, terms: list[Mask], n_perfect: int) -> None:
        if len(terms) < _LEAST_GROUP:
            return
        columns = np.cumsum([np.count_nonzero(term) for term in terms])
        middle = int(np.searchsorted(columns, columns[-1] / 2, "right"))
        for half in (terms[:middle], terms[middle:]):
            if len(half) > 1:
                self._try_group(half, n_perfect)

    def _try_group(self, terms: list[Mask], n_perfect: int) -> None:
        lacking, separated = np.asarray(np.any(terms, axis=0)), None
        with suppress(ConvergenceError, SeparationError):
            separated = self._refit(lacking).separated
        if separated is not None and separated.n_perfect == n_perfect:
            self._equally_separated.append(lacking)
        else:
            self._try_halves(terms, n_perfect)

    def _refit(self, lacking: Mask) -> Maximum:
        """It takes back the columns that were dependent on those it lacks."""
        free = self.objective.free_mask() & ~lacking
        by_slot = self.objective.by_slot(free)
        if self.dependences is not None:
            span = _Span(self.dependences.combinations, self.dependences.scales)
            by_slot[:, span.pivots(~by_slot[0])] = False
        return maximise_likelihood(self.objective.but(free=free), self.order)

    @cached_property
    def _surface(self) -> Surface:
        return Surface.around(self.maximum.optimum)

    @cached_property
    def _diverging(self) -> _Span | None:
        if self.maximum.separated is None:
            return None
        sizes = np.hypot(*self.objective.design.moments())
        scales = self.objective.family.by_parameter(np.where(sizes > 0, sizes, 1.0), 1.0)
        return _Span(self.maximum.separated.flat, scales)
