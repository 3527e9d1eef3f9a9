"""From a penalty's options to an objective on glmnet's scale, checked to have one optimum."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data.design import DesignMatrix, uncentred
from logitkit.errors import OptionError, SeparationError, did_you_mean
from logitkit.families.family import Family
from logitkit.families.multinomial import Multinomial
from logitkit.fitting.options import Options
from logitkit.fitting.penalty_units import numeric_units
from logitkit.formula.encoding import Encoding
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.operations import HUGE
from logitkit.inference.dependence import Dependences
from logitkit.inference.remedies import largest_log_odds
from logitkit.solve.columns import Columns
from logitkit.solve.costs import MOST_HESSIAN_SIZE
from logitkit.solve.loop import NotFiniteError
from logitkit.solve.maximum import maximise_likelihood
from logitkit.solve.objective import Objective
from logitkit.words import listed

Value = TypeVar("Value")

#: Log odds this large suggest that the fit is running off to infinity.
_DIVERGING = 18


@dataclass(frozen=True)
class Scheme:
    """Which slots are penalised, how much, and within what bounds."""

    encoding: Encoding | MatrixEncoding
    #: That of the same model without a penalty.
    plain: Family
    options: Options
    factors: Floats
    bounds: tuple[Floats, Floats] | None
    #: False for an unpenalised column that earlier ones make redundant.
    independent: Mask
    dependences: Dependences | None = None

    @classmethod
    def of(cls, encoding: Encoding | MatrixEncoding, plain: Family, options: Options) -> "Scheme":
        factors = np.ones(encoding.width)
        factors[0] = 0.0
        for _, slots, factor in _by_slots(encoding, options.penalty_factor, "penalty_factor"):
            factors[slots] = factor
        if options.alpha == 0:  # there are only bounds
            factors[:] = 0.0
        lower, upper = np.full(encoding.width, -np.inf), np.full(encoding.width, np.inf)
        for name, slots, (low, high) in _by_slots(encoding, options.bounds, "bounds"):
            low, high = -math.inf if low is None else low, math.inf if high is None else high
            if low > high or low == math.inf or high == -math.inf:
                raise OptionError(f"No value lies within the bounds of {name}: {low} to {high}.")
            lower[slots], upper[slots] = low, high
        bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
        everything = np.ones(encoding.width, bool)
        return cls(
            encoding, plain, options, factors, (lower, upper) if bounded else None, everything
        )

    @property
    def unbounded(self) -> Mask:
        if self.bounds is None:
            return np.ones(len(self.factors), bool)
        return np.isinf(self.bounds[0]) & np.isinf(self.bounds[1])

    @property
    def _by_class(self) -> bool:
        """A penalty needs no baseline class, and so treats them all alike."""
        return self.plain.equations > 1 and self.options.alpha != 0

    @property
    def family(self) -> Family:
        """That of the coefficients reported."""
        return Multinomial(np.eye(self.plain.classes)) if self._by_class else self.plain

    def objective(self, design: DesignMatrix) -> Objective:
        """The objective at alpha = 1, standardised by these rows. It takes one round."""
        with np.errstate(all="ignore"):
            mean, sd = design.moments()
        if not (np.abs(mean) <= 2 * HUGE).all() or not (sd <= 2 * HUGE).all():
            raise NotFiniteError("The data holds a missing, infinite or overflowing value.")
        l1_ratio, family = self.options.l1_ratio, self.family
        if self._by_class and not l1_ratio and self.bounds is None:
            family = Multinomial.summing_to_zero(family.classes)
        # Without an intercept, a constant column stands in for it, and has no spread to penalise.
        constant = (sd == 0) & (design.intercept | (mean == 0))
        constant[0] = False
        unit = np.where(constant, 1.0, self._units(design, mean, sd))
        weights, each = design.total_weight * self.factors, family.by_parameter
        ridge, lasso = (1 - l1_ratio) * weights * unit**2, l1_ratio * weights * unit
        free = self.independent & ~(constant & self.unbounded)
        return Objective(
            design,
            family,
            each(ridge) if ridge.any() else None,
            each(lasso) if lasso.any() else None,
            self.bounds and (each(self.bounds[0], -np.inf), each(self.bounds[1], np.inf)),
            None if free.all() else each(free, True),
        )

    def _units(self, design: DesignMatrix, mean: Floats, sd: Floats) -> Floats:
        """What each coefficient is multiplied by before it is penalised."""
        if self.options.standardize == "numeric":
            return numeric_units(self.encoding, design.centre, mean, sd)
        return sd if self.options.standardize else np.ones(len(sd))

    def reported(self, objective: Objective, theta: Floats) -> Floats:
        """Theta for `family`. What every class could share freely is made to sum to zero."""
        if not self._by_class:
            return theta
        by_class = objective.family.coefficients(theta).T
        shared = (self.factors == 0) & self.unbounded
        by_class = by_class - by_class.mean(axis=0) * shared
        # The intercepts that sum to zero are those of the columns as given, not as centred.
        by_class[:, 0] -= uncentred(by_class.T, objective.design.centre)[0].mean()
        return np.ravel(by_class)

    def checked(self, objective: Objective) -> tuple["Scheme", Objective]:
        """Drop the dependent columns that nothing restrains, and refuse if those separate."""
        unpenalised = _unpenalised(objective) | (self.factors == 0)
        independent, dependences = self._examine(objective, unpenalised & self.unbounded)
        if independent.all():
            return self, objective
        free = objective.free_mask() & objective.family.by_parameter(independent, True)
        checked = replace(self, independent=independent, dependences=dependences)
        return checked, objective.but(free=free)

    def check_within_bounds(self, objective: Objective, theta: Floats) -> list[str]:
        """A bound restrains a column only if the optimum is on it. Returns any notice."""
        unpenalised = _unpenalised(objective)
        if objective.bounds is None or not (unpenalised & ~self.unbounded).any():
            return []
        inside = (objective.bounds[0] < theta) & (theta < objective.bounds[1])
        inside = objective.by_slot(inside)
        # With some classes held by a bound, a direction that separates may yet be ruled out.
        partly = (inside.any(axis=0) & ~inside.all(axis=0) & unpenalised).any()
        if partly and largest_log_odds(objective, theta) < _DIVERGING:
            return []
        chosen = unpenalised & inside.any(axis=0) & self.independent
        if (independent := self._examine(objective, chosen)[0]).all():
            return []
        return [
            "Other coefficients fit equally well, because these columns are constant or linear "
            f"combinations of earlier ones: {self._named(~independent)}."
        ]

    def _examine(self, objective: Objective, chosen: Mask) -> tuple[Mask, Dependences | None]:
        """Fit the chosen slots alone and without a penalty. False marks the dependent ones."""
        design, independent = objective.design, np.ones(len(chosen), bool)
        slots: Ints = np.union1d(np.flatnonzero(chosen), [0])
        if len(slots) == 1:
            return independent, None
        if self.plain.size(len(slots)) > MOST_HESSIAN_SIZE:
            raise OptionError(
                f"{len(slots) - 1:,} columns have no penalty, and at most {MOST_HESSIAN_SIZE:,} "
                "coefficients can be fitted without one. Give them a penalty, however small."
            )
        plain = Objective(design, self.plain)
        order = self.encoding.slots[np.isin(self.encoding.slots, slots)]
        found = maximise_likelihood(Columns(plain, slots).narrow(plain), slots.searchsorted(order))
        if found.separated is not None:
            diverging = np.zeros(len(chosen), bool)
            diverging[slots] = self.plain.by_slot(found.separated.diverging).any(axis=0)
            diverging[0] = False
            raise SeparationError(
                "Some outcomes can be predicted perfectly by columns that no penalty or bound "
                f"restrains, so there is no finite best value for {self._named(diverging)}. "
                "Penalise them, with alpha and a penalty_factor above 0, or bound them."
            )
        independent[slots[1:]] = found.objective.free_mask()[1 : len(slots)]
        if independent.all() or found.rank is None:
            return independent, None
        combinations = np.zeros((len(chosen), len(found.rank.dropped)))
        combinations[slots] = found.rank.null_space
        return independent, Dependences.of(design, combinations)

    def _named(self, chosen: Mask) -> str:
        return listed(self.encoding.names[i] for i in np.flatnonzero(chosen[self.encoding.slots]))


def _unpenalised(objective: Objective) -> Mask:
    """By slot."""
    unpenalised = np.ones(objective.design.width, bool)
    for penalty in (objective.ridge, objective.lasso):
        if penalty is not None:
            unpenalised &= penalty[: len(unpenalised)] == 0
    return unpenalised


def _by_slots(
    encoding: Any, given: Mapping[str, Value] | None, option: str
) -> Iterator[tuple[str, list[int], Value]]:
    """Each name, its slots and its value. Terms come first, so a coefficient's own value wins."""
    if not given:
        return
    slot_of = dict(zip(encoding.names, encoding.slots.tolist(), strict=True))
    terms = {term.name: term.columns for term in getattr(encoding, "terms", ())}
    terms |= {term.text: term.columns for term in getattr(encoding, "terms", ())}
    for name in sorted(given, key=lambda name: name in slot_of):
        if name == "Intercept" and slot_of.get(name) == 0:
            if option == "penalty_factor" and not given[name]:
                continue
            raise OptionError(f"{option} cannot name the intercept, which is always free.")
        if name not in slot_of and name not in terms:
            advice = did_you_mean(str(name), [*terms, *encoding.names[:5000]])
            raise OptionError(f"{option} names {name!r}, which is no term or coefficient.{advice}")
        columns = (name,) if name in slot_of else terms[name]
        yield name, [slot_of[column] for column in columns], given[name]
