"""The table that papers print: crude and adjusted odds ratios on the same rows, with events/n."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from logitkit.analysis.intervals import wants_profile
from logitkit.analysis.publication import ClassTotals, Entry, Interaction, Publication, publication
from logitkit.analysis.ratios import Ratio
from logitkit.analysis.steps import needed_steps
from logitkit.analysis.variable_ratios import JointTest, per_words
from logitkit.atomic import atomic_write
from logitkit.errors import OptionError
from logitkit.fitting.record import Fit
from logitkit.fitting.restore import with_rows
from logitkit.report import markup
from logitkit.report.quoting import (
    check_digits,
    checked_steps,
    checked_wording,
    ratio_text,
    separation_note,
)
from logitkit.report.summary import method_facts
from logitkit.report.wording import Wording
from logitkit.words import count, p_value, sentences_by_cause

if TYPE_CHECKING:
    import pandas as pd


_BLANK, _REFERENCE = ["", ""], ["Reference", ""]


def publication_table(
    fit: Fit,
    format: str | None = None,
    *,
    path: str | os.PathLike[str] | None = None,
    labels: Mapping[str, str] | None = None,
    per: Mapping[str, float] | None = None,
    digits: int | None = None,
    level: float = 0.95,
    ci: Literal["wald", "profile"] | None = None,
    data: Any = None,
) -> pd.DataFrame | str | bytes:
    """A DataFrame of text or, given a format or a path whose ending names one, that file's content.

    `labels` renames variables ("sex") and levels ("sex=male"). `per` gives a number's odds ratio
    for that many units.
    """
    import pandas as pd

    write = markup.writer(format, path)
    fit.require_errors("intervals for a publication table")
    if not fit.encoding.intercept or not fit.table_encoding.terms:
        raise OptionError("A publication table needs a model with an intercept and a predictor.")
    check_digits(digits)
    words, per = checked_wording(fit.table_encoding, labels), checked_steps(fit.table_encoding, per)
    fit = with_rows(fit, data)
    found, has_events = publication(fit, ci, level), fit.outcome.kind != "ordinal"
    layout = _Layout(
        found, words, needed_steps(fit) | per, digits, has_events, fit.options.sampling
    )
    share = f"({100 * level:g}% CI)"
    header, figures = ["Variable", "Level"], ["Events/n" if has_events else "n"]
    if fit.options.sampling:
        figures.append("Weighted %")
    figures += [f"Crude OR {share}", "Crude p", f"Adjusted OR {share}", "Adjusted p"]
    if fit.outcome.kind == "multinomial":
        header.insert(0, "Outcome")
        outcomes = enumerate(fit.classes[1:])
        rows = [[str(name), *row] for equation, name in outcomes for row in layout.rows(equation)]
    else:
        rows = list(layout.rows(0))
    notes = _notes_on_method(fit, found, ci) + _notes_on_terms(found)
    notes += sentences_by_cause("Figures are left blank for", layout.blanks)
    if layout.any_diverges:
        notes.append(f"† {separation_note(fit, ci)}")
    if write is None:
        table = pd.DataFrame(rows, columns=header + figures)
        table.attrs["notes"] = notes
        return table
    content = write(markup.TextTable(header + figures, rows, len(header), notes))
    if path is not None:
        with atomic_write(path) as file:
            file.write(content.encode() if isinstance(content, str) else content)
    return content


@dataclass
class _Layout:
    found: Publication
    words: Wording
    per: dict[str, float]
    digits: int | None
    #: False where no one class is the event, so that only the rows are counted.
    has_events: bool
    #: Whether there are sampling weights, and so a column of weighted percentages.
    weighted: bool
    #: What the rows so far need footnotes for.
    blanks: dict[str, str] = field(default_factory=dict)
    any_diverges: bool = False

    def rows(self, equation: int) -> Iterator[list[str]]:
        for entry in self.found.entries:
            title = self.words.title(entry.predictor)
            if entry.adjusted.test is None:
                yield from self._ratio_rows(title, entry, equation)
                continue
            alone = None if entry.crude is None else entry.crude.test
            crude = self._test(f"{title} (crude)", "Curve", alone)
            adjusted = self._test(title, "Curve", entry.adjusted.test)
            yield [title, "", *self._counts(self.found.totals, equation), *crude, *adjusted]
        for interaction in self.found.interactions:
            title = self._title(interaction)
            test = self._test(title, "Interaction", interaction.test)
            yield [title, "", *self._counts(None, equation), *_BLANK, *test]

    def _ratio_rows(self, title: str, entry: Entry, equation: int) -> Iterator[list[str]]:
        """A row for each level and then, in an interaction, for each level in each subgroup."""
        predictor, factor = entry.predictor, entry.predictor.factor
        assert factor is not None
        units = self.per.get(factor.name, 1)
        reference, levels = self._levels(entry, units)
        shares, uncounted = (
            [self._counts(self.found.totals, equation)],
            self._counts(None, equation),
        )
        if reference is not None:
            shares = [uncounted] * (1 + len(levels))
            if entry.counts is not None:
                shares = [self._counts(counts, equation) for counts in entry.counts]
            crude = _BLANK if entry.crude is None else _REFERENCE
            yield [title, reference, *shares.pop(0), *crude, *_REFERENCE]
        ratios = entry.adjusted.ratios[equation]
        if predictor.is_plain or entry.crude is not None or entry.counts is not None:
            for k, (level, share) in enumerate(zip(levels, shares, strict=True)):
                crude = adjusted = _BLANK
                if entry.crude is not None:
                    ratio = entry.crude.ratios[equation][k].times(units)
                    crude = self._ratio(f"{title} ({level}, crude)", ratio)
                if predictor.is_plain:
                    adjusted = self._ratio(f"{title} ({level})", ratios[k].times(units))
                yield [title, level, *share, *crude, *adjusted]
        if not predictor.is_plain:
            for k, comparison in enumerate(predictor.comparisons()):
                subgroup = self.words.subgroup(predictor, comparison.at)
                level = f"{levels[k % len(levels)]}, {subgroup}"
                adjusted = self._ratio(f"{title} ({level})", ratios[k].times(units))
                yield [title, level, *uncounted, *_BLANK, *adjusted]

    def _levels(self, entry: Entry, units: float) -> tuple[str | None, list[str]]:
        """The names of the reference, if there is one, and of what is compared with it."""
        factor = entry.predictor.factor
        assert factor is not None
        if factor.levels:
            levels = [self.words.level(factor, level) for level in factor.levels]
            return levels.pop(factor.reference), levels
        if entry.counts is not None and units == 1:
            return "0", ["1"]
        return None, [per_words(units)]

    def _counts(self, counts: ClassTotals | None, equation: int) -> list[str]:
        """Events/n and, with sampling weights, the weighted percentage."""
        cells = ["", ""]
        if counts is not None:
            observed, weighted = counts
            shown, part, whole = [observed.sum()], weighted.sum(), self.found.totals.weighted.sum()
            if self.has_events:
                shown.insert(0, observed[equation + 1])
                part, whole = weighted[equation + 1], weighted.sum()
            cells[0] = "/".join(count(round(float(total), 2) + 0.0) for total in shown)
            cells[1] = f"{100 * part / whole:z.1f}" if whole > 0 else ""
        return cells if self.weighted else cells[:1]

    def _title(self, interaction: Interaction) -> str:
        first = interaction.terms[0]
        by_variable = " × ".join(map(self.words.name, first.variables))
        return self.words.labels.get(first.name, by_variable)

    def _test(self, name: str, kind: str, test: JointTest | None) -> list[str]:
        if test is None:
            return _BLANK
        if test.why_blank is not None:
            self.blanks[name] = test.why_blank
        return [kind, p_value(test.found.p)]

    def _ratio(self, name: str, ratio: Ratio) -> list[str]:
        self.any_diverges |= ratio.diverges
        if ratio.why_blank is not None:
            self.blanks[name] = ratio.why_blank
        text = ratio_text(ratio, self.digits) or "Not estimable"
        return [f"{text} †" if ratio.diverges else text, p_value(ratio.p)]


def _notes_on_method(fit: Fit, found: Publication, ci: str | None) -> list[str]:
    stats, what = fit.stats, f"The event is {fit.outcome.describe()}"
    if fit.outcome.kind == "multinomial":
        what = f"Odds are of each outcome against {fit.classes[0]}"
    elif fit.outcome.kind == "ordinal":
        what = f"Odds are of a higher class of {fit.outcome.describe()}"
    profiled = ci == "profile" or (ci is None and fit.options.firth and wants_profile(fit))
    rows = f"{count(round(float(found.totals.observed.sum()), 2))} observations"
    if stats.rows_dropped:
        rows += f" ({stats.rows_dropped:,} with a missing value left out)"
    notes = [
        f"OR, odds ratio; CI, {'profile-likelihood' if profiled else 'Wald'} confidence interval. "
        f"{what}. All models use the same {rows}. Adjusted ratios allow for every term shown."
    ]
    notes += [f"{name}: {text}." for name, text in method_facts(fit)]
    if (sets := fit.result.sets) is not None:
        notes.append(
            f"Counts are of all {sets.n:,} matched sets. The ratios, crude ones too, compare rows "
            f"within the {sets.n_informative:,} that have both outcomes."
        )
    if fit.options.sampling:
        share = "the row's share of all" if fit.outcome.kind == "ordinal" else "the rate of events"
        notes.append(f"Counts are unweighted. Weighted % is {share}, by the sampling weights.")
    return notes


def _notes_on_terms(found: Publication) -> list[str]:
    notes = []
    if curves := [entry.adjusted.test for entry in found.entries if entry.adjusted.test]:
        notes.append(
            "Curve: no one ratio describes the variable. Its p-value is from one "
            f"{curves[0].found.test} test of all the terms that have it."
        )
    if any(entry.predictor.terms[0].marks_gaps for entry in found.entries):
        notes.append(
            "missing(): the rows that lack the number. Its crude ratio is against all the other "
            "rows, and its adjusted ratio against those at the number's median."
        )
    if found.interactions:
        notes.append(
            "Interaction: each variable's adjusted ratio depends on the others, so it is given by "
            "their levels or at their means. The p-value is from the "
            f"{found.interactions[0].test.found.test} test that the ratios do not differ."
        )
    return notes
