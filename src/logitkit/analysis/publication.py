"""The figures of a publication table: events, and crude and adjusted odds ratios."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from logitkit.analysis.hypotheses import Tester, test_name, why_untested
from logitkit.analysis.ratios import Ratio, Ratios
from logitkit.arrays import Floats
from logitkit.errors import ConvergenceError, SeparationError
from logitkit.fitting.crude import fit_alone
from logitkit.fitting.record import Fit
from logitkit.formula.factors import Term
from logitkit.inference import contrasts, remedies
from logitkit.inference.contrasts import Predictor
from logitkit.inference.wald import ChiSquared


class JointTest(NamedTuple):
    found: ChiSquared
    why_blank: str | None


@dataclass
class Figures:
    """What one model says of a predictor: ratios, by equation and comparison, or else a test."""

    ratios: list[list[Ratio]] = field(default_factory=list)
    test: JointTest | None = None


@dataclass
class Entry:
    predictor: Predictor
    adjusted: Figures
    #: None if it has no term to itself, or if that alone cannot be fitted.
    crude: Figures | None
    #: Classes by levels, the reference first, or by 0 and 1. None for other numbers.
    counts: Floats | None


class Interaction(NamedTuple):
    """All the terms that join the same variables."""

    terms: list[Term]
    test: JointTest


class Publication(NamedTuple):
    entries: list[Entry]
    interactions: list[Interaction]
    #: Each class's total.
    totals: Floats


def publication(fit: Fit, ci: Any, level: float) -> Publication:
    """The model must hold its rows."""
    training, encoding = fit.training(), fit.table_encoding
    facts, adjusted = remedies.column_facts(training.design), _Reader(fit, ci, level)
    slot_of = dict(zip(encoding.names, encoding.slots, strict=True))
    entries, totals = [], facts.class_totals[:, 0]
    for predictor in contrasts.predictors(encoding):
        own, crude, counts = _own_terms(predictor), None, None
        if own:
            try:
                reader = _Reader(fit_alone(fit, training.rows, own), ci, level)
            except (ConvergenceError, SeparationError):  # as when no limit is finite
                pass
            else:
                crude = reader.figures(contrasts.predictors(reader.fit.table_encoding)[0])
            slots = [slot_of[column] for column in own[0].columns]
            if predictor.factor is not None and facts.indicator[slots].all():
                others = facts.class_totals[:, slots]
                counts = np.column_stack([totals - others.sum(axis=1), others])
        entries.append(Entry(predictor, adjusted.figures(predictor), crude, counts))
    return Publication(entries, adjusted.interactions(), totals)


def _own_terms(predictor: Predictor) -> list[Term]:
    alone = (term for term in predictor.terms if len(term.factors) == 1)
    return [term for term in alone if term.variables == predictor.variables]


class _Reader:
    def __init__(self, fit: Fit, ci: Any, level: float) -> None:
        self.fit, self._ratios = fit, Ratios(fit, ci, level)
        self._tester = Tester(fit, test_name(fit, None))

    def figures(self, predictor: Predictor) -> Figures:
        if predictor.factor is None:
            return Figures(test=self._test(list(predictor.terms), []))
        return Figures(self._ratios.of(predictor))

    def interactions(self) -> list[Interaction]:
        """Each is tested in the model that lacks the interactions which contain it."""
        groups: dict[frozenset[str], list[Term]] = defaultdict(list)
        for term in self.fit.table_encoding.terms:
            if len(term.factors) > 1 and len(term.variables) > 1:
                groups[frozenset(term.variables)].append(term)
        found = []
        for names, terms in groups.items():
            aside = [term for wider in groups if names < wider for term in groups[wider]]
            found.append(Interaction(terms, self._test(terms, aside)))
        return found

    def _test(self, terms: list[Term], aside: list[Term]) -> JointTest:
        found, cause = self._tester.of_terms(terms, aside), None
        if not found.df:
            cause = "its columns follow from the others"
        elif np.isnan(found.p):
            cause = why_untested(self.fit, found.test, terms + aside)
        return JointTest(found, cause)
