"""Tables of odds ratios by subgroup and of risk differences and ratios, as text not yet escaped."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.analysis import effects
from logitkit.analysis.associations import MOST_TESTED_TERMS
from logitkit.analysis.hypotheses import Tester, test_name
from logitkit.analysis.publication import interactions
from logitkit.analysis.ratios import Ratio
from logitkit.analysis.slices import spelt
from logitkit.analysis.variable_ratios import JointTest, VariableRatios, per_words
from logitkit.fitting.record import Fit
from logitkit.inference.contrasts import Quantity, Setting, name_of
from logitkit.layout import Sections
from logitkit.report.odds_ratios import OddsRatios
from logitkit.report.quoting import odds_notes, ratio_text, separation_note
from logitkit.report.summary import MOST_ROWS, spelt_test
from logitkit.report.wording import Wording
from logitkit.words import number, p_value, sentences_by_cause

if TYPE_CHECKING:
    import pandas as pd

#: What `margins` calls a number's contrast, on each scale.
_SLOPES = ("dY/dX", "per unit")
_HEADINGS = {"difference": "effect", "ratio": "risk ratio"}
_MEANINGS = {
    "difference": "An effect of 0.05 is five percentage points.",
    "ratio": "A risk ratio of 1.2 is a fifth more.",
}


@dataclass
class VariableWords:
    """Names for the parts of one variable's ratios."""

    fit: Fit
    found: VariableRatios
    words: Wording

    @property
    def title(self) -> str:
        return self.words.name(self.found.compared.quantity)

    def outcome(self, label: Any) -> str:
        return "" if label is None else f"{label} vs {self.fit.classes[0]}"

    def value(self, value: Any) -> str:
        if self.found.compared.kind == "step":
            return per_words(value)
        return self._spelt(self.found.compared.quantity, value)

    def comparison(self, value: Any) -> str:
        if self.found.compared.kind == "step":
            return f"{self.title}, {self.value(value)}"
        return f"{self.title}: {self.value(value)} vs {self.value(self.found.compared.reference)}"

    def subgroup(self, at: Setting) -> str:
        return ", ".join(f"{self.words.name(k)} = {self._spelt(k, v)}" for k, v in at.items())

    def _spelt(self, quantity: Quantity, value: Any) -> str:
        if isinstance(value, float):
            variable = self.words.encoding.variables[name_of(quantity)]
            value = bool(value) if variable.type == "boolean" else spelt(variable, value)
        return self.words.level(quantity, value)

    def notes(self) -> list[str]:
        """What is held where, and the test of interaction."""
        found, notes = self.found, []
        unset = set(found.predictor.left_open(found.subgroups[0]))
        partners = tuple(f for f in found.predictor.partners if unset.intersection(f.variables))
        if held := self.words.subgroup(replace(found.predictor, partners=partners), {}):
            notes.append(f"In its other interactions: {held}.")
        notes += odds_notes(self.fit)
        if found.interaction is not None:
            notes.append(_test_sentence("Interaction", found.interaction))
        return notes


def _test_sentence(name: str, test: JointTest) -> str:
    if test.why_blank is not None:
        return f"{name} has no test: {test.why_blank}."
    return f"{name} ({test.found.test}): {spelt_test(test.found)}."


def _ratio_cells(ratio: Ratio) -> list[str]:
    value, _, interval = ratio_text(ratio).partition(" ")
    value = value or "not estimable"
    return [f"{value} *" if ratio.diverges else value, interval.strip("()"), p_value(ratio.p)]


def _ratio_table(
    names: list[str], rows: list[list[str]], level: float, notes: list[str]
) -> Sections:
    """Without intervals, as in a penalised fit, their columns are left out."""
    header = [*names, "odds ratio", f"{100 * level:g}% interval", "p"]
    if not any(row[-2] for row in rows):
        header, rows = header[:-2], [row[:-2] for row in rows]
    return Sections([], [], header, rows, notes)


def of_variable(fit: Fit, found: VariableRatios, wording: Wording, ci: Any = None) -> Sections:
    words, rows, blanks = VariableWords(fit, found, wording), [], {}
    for outcome, at, value, ratio in found.rows():
        names = list(filter(None, [words.outcome(outcome), words.subgroup(at), words.value(value)]))
        rows.append(names + _ratio_cells(ratio))
        blanks[f"({', '.join(names)})"] = ratio.why_blank
    header = [] if found.outcomes[0] is None else ["classes"]
    header += ["subgroup", words.title] if found.by else [words.title]
    notes = words.notes() + sentences_by_cause("Figures are left blank for", blanks)
    if found.compared.kind != "step":
        notes.insert(0, f"Against {words.title} = {words.value(found.compared.reference)}.")
    if any(ratio.diverges for *_, ratio in found.rows()):
        notes.append(f"* {separation_note(fit, ci)}")
    return _ratio_table(header, rows, found.level, notes)


def by_subgroup(fit: Fit, ratios: OddsRatios) -> Sections | None:
    """The ratios in a model's interactions, with their tests. None if there are none."""
    if ratios.contrasted.empty:
        return None
    rows = []
    for key, value, lower, upper, p, diverges in ratios.contrasted.itertuples():
        naming = ratios.names[key[1] if isinstance(key, tuple) else key]
        classes = f"{key[0]} vs {ratios.baseline}; " if isinstance(key, tuple) else ""
        ratio = Ratio(value, lower, upper, p, diverges=diverges).times(naming.step)
        rows.append([classes + naming.in_full(), *_ratio_cells(ratio)])
    notes = ["In an interaction, a variable's ratio depends on the others."]
    if fit.estimate.root is not None:
        refits = fit.has_rows and len(fit.table_encoding.terms) <= MOST_TESTED_TERMS
        tester = Tester(fit, test_name(fit, None if refits else "wald"))
        for terms, test in interactions(fit, tester):
            notes.append(_test_sentence(f"Interaction {' × '.join(terms[0].variables)}", test))
    if ratios.contrasted["diverges"].any():
        notes.append(f"* {ratios.separation_note}")
    return _ratio_table(["ratio"], rows, ratios.level, notes)


def marginal_effects(
    fit: Fit,
    level: float = 0.95,
    per: Mapping[str, float] | None = None,
    scale: str | None = None,
    by: Any = None,
    subset: str | None = None,
    data: Any = None,
) -> Sections:
    """On one scale or else on both, side by side. `per` has the numbers' steps."""
    scales = effects.SCALES if scale is None else [scale]
    tables = effects.margins_by_scale(fit, scales, None, level, by, subset, data)
    if scale is None:
        tables["difference"] = _those_with_ratios(tables["difference"], tables["ratio"])
    first = tables[scales[0]]
    keys, rows = list(first.columns[: list(first.columns).index("estimate")]), []
    for records in zip(
        *(tables[one][:MOST_ROWS].to_dict("records") for one in scales), strict=True
    ):
        names, step = {key: str(records[0][key]) for key in keys}, 1.0
        if names["contrast"] in _SLOPES:
            step = (per or {}).get(names["variable"], 1.0)
            names["contrast"] = per_words(step)
        cells = [
            _effect_cells(one, record, step) for one, record in zip(scales, records, strict=True)
        ]
        rows.append([*names.values(), *chain(*cells), p_value(records[0]["p"])])
    notes = [
        "The change in the probability, averaged over the rows, for a number's step or for a level "
        "against its reference.",
        *(_MEANINGS[one] for one in scales),
    ]
    notes += ["The p-value is the effect's."] if scale is None else []
    notes += [] if subset is None else [f"Only the rows with {subset} are averaged."]
    notes = [" ".join(notes)]
    if len(first) > MOST_ROWS:
        notes.append(f"The first {MOST_ROWS} of {len(first):,} rows are shown.")
    figures = [[_HEADINGS[one], f"{100 * level:g}% interval"] for one in scales]
    return Sections([], [], [*keys, *chain(*figures), "p"], rows, notes)


def _those_with_ratios(differences: pd.DataFrame, ratios: pd.DataFrame) -> pd.DataFrame:
    """A 0/1 number has both a slope and a difference, and only the difference has a ratio."""
    keys = list(ratios.columns[: list(ratios.columns).index("contrast")])
    sloped = ratios[ratios["contrast"].isin(_SLOPES)].set_index(keys).index
    has_ratio = differences.set_index(keys).index.isin(sloped)
    return differences[~differences["contrast"].isin(_SLOPES) | has_ratio]


def _effect_cells(scale: str, record: Mapping[Any, Any], step: float) -> list[str]:
    figures = np.array([record["estimate"], record["lower"], record["upper"]])
    if scale == "difference":
        value, lower, upper = (number(figure, 3) for figure in step * figures)
        return [value or "-", f"{lower} to {upper}" if lower else ""]
    with np.errstate(divide="ignore"):
        log, low, high = step * np.log(figures)
    return ["-", ""] if math.isnan(log) else _ratio_cells(Ratio(log, low, high, math.nan))[:2]
