"""The figures of a publication table: events, and crude and adjusted odds ratios."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from logitkit.analysis.hypotheses import Tester, test_name
from logitkit.analysis.ratios import Ratio, Ratios
from logitkit.analysis.variable_ratios import (
    JointTest,
    holds_differences,
    interaction_test,
    test_of_terms,
)
from logitkit.arrays import Floats, Mask
from logitkit.data.block import Block
from logitkit.data.design import design_matrix
from logitkit.data.source import Source
from logitkit.errors import ConvergenceError, SeparationError
from logitkit.fitting.crude import fit_alone
from logitkit.fitting.pooled import imputed_fits, pooled
from logitkit.fitting.record import Fit
from logitkit.formula.factors import Term
from logitkit.inference import contrasts, remedies
from logitkit.inference.contrasts import Predictor


class ClassTotals(NamedTuple):
    """Each class's total."""

    #: Observations, which a sampling weight does not multiply.
    observed: Floats
    weighted: Floats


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
    #: For each level, the reference first, or for 0 and 1. None for other numbers.
    counts: list[ClassTotals] | None


class Interaction(NamedTuple):
    """All the terms that join the same variables."""

    terms: list[Term]
    test: JointTest


class Publication(NamedTuple):
    entries: list[Entry]
    interactions: list[Interaction]
    totals: ClassTotals


def publication(fit: Fit, ci: Any, level: float) -> Publication:
    """The model must hold its rows."""
    encoding, adjusted = fit.table_encoding, _FigureReader(fit, ci, level)
    # A pool of imputations has crude fits of each, and their mean counts.
    tables = [(one, one.training().rows) for one in imputed_fits(fit)]
    flags, counted = zip(*(_counts(one, rows.blocks) for one, rows in tables), strict=True)
    indicators, by_slot = np.all(flags, axis=0), np.mean(counted, axis=0)
    slot_of = dict(zip(encoding.names, encoding.slots, strict=True))
    indicator_terms = [term for term in encoding.terms if term.marks_gaps]
    entries, totals = [], by_slot[0]
    for predictor in contrasts.predictors(encoding):
        own, crude, counts = _own_terms(predictor), None, None
        if own:
            # Without the indicator of its gaps, a number's crude ratio would rest on their filling.
            gaps = [
                t for t in indicator_terms if t.variables == predictor.variables and t not in own
            ]
            try:
                alone = pooled([fit_alone(one, rows, own + gaps) for one, rows in tables])
                reader = _FigureReader(alone, ci, level)
            except (ConvergenceError, SeparationError):  # as when no limit is finite
                pass
            else:
                crude = reader.figures(contrasts.predictors(reader.fit.table_encoding)[0])
            slots = [slot_of[column] for column in own[0].columns]
            if predictor.factor is not None and indicators[slots].all():
                reference = totals - by_slot[slots].sum(axis=0)
                by_level = np.array([reference, *by_slot[slots]])
                for term in gaps if contrasts.is_number(predictor.factor) else ():
                    _, _, (_, filling) = predictor.factor.expression
                    by_level[round(filling)] -= by_slot[slot_of[term.columns[0]]]
                counts = [ClassTotals(*level) for level in by_level]
        entries.append(Entry(predictor, adjusted.figures(predictor), crude, counts))
    return Publication(entries, interactions(fit, adjusted.tester), ClassTotals(*totals))


def _counts(fit: Fit, blocks: Source[Block]) -> tuple[Mask, Floats]:
    """By slot, whether the column is 0 or 1, and the fields of `ClassTotals` where it is 1."""

    def facts(source: Source[Block]) -> remedies.ColumnFacts:
        return remedies.column_facts(design_matrix(source, len(fit.classes)))

    weighted = facts(blocks)
    observed = facts(blocks.derive(_unweighted)) if fit.options.sampling else weighted
    totals = np.stack([observed.class_totals.T, weighted.class_totals.T], axis=1)
    return weighted.indicator, totals


def _unweighted(block: Block) -> Block:
    trials = 1.0 if block.trials is None else block.trials
    return block.replace(weight=np.where(block.weights() > 0, trials, 0.0))


def _own_terms(predictor: Predictor) -> list[Term]:
    alone = (term for term in predictor.terms if len(term.factors) == 1)
    return [term for term in alone if term.variables == predictor.variables]


class _FigureReader:
    def __init__(self, fit: Fit, ci: Any, level: float) -> None:
        self.fit, self._ratios = fit, Ratios(fit, ci, level)
        self.tester = Tester(fit, test_name(fit, None))

    def figures(self, predictor: Predictor) -> Figures:
        if predictor.factor is None:
            return Figures(test=test_of_terms(self.fit, self.tester, list(predictor.terms), []))
        return Figures(self._ratios.of(predictor))


def interactions(fit: Fit, tester: Tester) -> list[Interaction]:
    """Each is tested in the model that lacks the interactions which contain it."""
    groups: dict[frozenset[str], list[Term]] = defaultdict(list)
    for term in fit.table_encoding.terms:
        if len(term.factors) > 1 and len(term.variables) > 1:
            groups[frozenset(term.variables)].append(term)
    found = []
    for names, terms in groups.items():
        if len(names) == 2 and not all(map(holds_differences, terms)):
            first, second = terms[0].variables
            test = interaction_test(fit, tester, first, [second])
        else:
            aside = [term for wider in groups if names < wider for term in groups[wider]]
            test = test_of_terms(fit, tester, terms, aside)
        found.append(Interaction(terms, test))
    return found
