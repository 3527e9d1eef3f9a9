"""The table that papers print: crude and adjusted odds ratios on the same rows, with events/n."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from logitkit.analysis.intervals import wants_profile
from logitkit.analysis.publication import Entry, Interaction, JointTest, Publication, publication
from logitkit.analysis.ratios import Ratio
from logitkit.arrays import Floats
from logitkit.atomic import atomic_write
from logitkit.errors import OptionError, did_you_mean
from logitkit.fitting.record import Fit
from logitkit.fitting.restore import with_rows
from logitkit.formula.encoding import Encoding
from logitkit.inference.contrasts import name_of
from logitkit.report import markup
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
) -> pd.DataFrame | str:
    """A DataFrame of text or, given a format or a path whose ending names one, that text.

    `labels` renames variables ("sex") and levels ("sex=male"). `per` gives a number's odds ratio
    for that many units.
    """
    import pandas as pd

    write = markup.writer(format, path)
    fit.require_errors("intervals for a publication table")
    if not fit.encoding.intercept or not fit.table_encoding.terms:
        raise OptionError("A publication table needs a model with an intercept and a predictor.")
    if digits is not None and not (isinstance(digits, int) and 0 <= digits <= 15):
        raise OptionError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    encoding, labels, per = fit.table_encoding, dict(labels or {}), dict(per or {})
    _check_names(encoding, labels, per)
    found = publication(with_rows(fit, data), ci, level)
    layout = _Layout(found, Wording(encoding, labels), per, digits, fit.outcome.kind != "ordinal")
    share = f"({100 * level:g}% CI)"
    header = ["Variable", "Level", "Events/n", f"Crude OR {share}", "Crude p"]
    header += [f"Adjusted OR {share}", "Adjusted p"]
    if fit.outcome.kind == "multinomial":
        header.insert(0, "Outcome")
        outcomes = enumerate(fit.classes[1:])
        rows = [[str(name), *row] for equation, name in outcomes for row in layout.rows(equation)]
    else:
        rows = list(layout.rows(0))
    if fit.outcome.kind == "ordinal":
        header[2] = "n"
    notes = _notes_on_method(fit, ci) + _notes_on_terms(found)
    notes += sentences_by_cause("Figures are left blank for", layout.blanks)
    if layout.any_diverges:
        notes.append(f"† The ratio has no finite maximum (separation); {_remedy(fit, ci)}.")
    if write is None:
        table = pd.DataFrame(rows, columns=header)
        table.attrs["notes"] = notes
        return table
    text = write(markup.Table(header, rows, len(header) - 5, notes))
    if path is not None:
        with atomic_write(path) as file:
            file.write(text.encode())
    return text


def _check_names(encoding: Encoding, labels: dict[str, str], per: dict[str, float]) -> None:
    factors = [f for f in encoding.factors if f is not encoding.offset]
    known = [name_of(f) for f in factors] + [f.name for f in factors]
    known += [f"{name_of(f)}={level}" for f in factors for level in f.levels]
    known += [name for term in encoding.terms for name in (term.name, *term.variables)]
    for name in labels.keys() - set(known):
        raise OptionError(f"There is no {name!r} to label.{did_you_mean(str(name), known)}")
    numbers = [f.name for f in factors if not f.levels and not f.basis]
    for name, units in per.items():
        if name not in numbers:
            hint = did_you_mean(str(name), numbers)
            raise OptionError(f"per= is for numeric terms, and {name!r} is none.{hint}")
        if not isinstance(units, int | float | np.number) or not 0 < units < math.inf:
            raise OptionError(f"per= needs a positive number for {name!r}, not {units!r}.")


@dataclass
class _Layout:
    found: Publication
    words: Wording
    per: dict[str, float]
    digits: int | None
    #: False where no one class is the event, so that only the rows are counted.
    has_events: bool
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
            yield [title, "", self._share(self.found.totals, equation), *crude, *adjusted]
        for interaction in self.found.interactions:
            title = self._title(interaction)
            yield [title, "", "", *_BLANK, *self._test(title, "Interaction", interaction.test)]

    def _ratio_rows(self, title: str, entry: Entry, equation: int) -> Iterator[list[str]]:
        """A row for each level and then, in an interaction, for each level in each subgroup."""
        predictor, factor = entry.predictor, entry.predictor.factor
        assert factor is not None
        units = self.per.get(factor.name, 1)
        reference, levels = self._levels(entry, units)
        shares = [self._share(self.found.totals, equation)]
        if reference is not None:
            shares = [""] * (1 + len(levels))
            if entry.counts is not None:
                shares = [self._share(totals, equation) for totals in entry.counts.T]
            crude = _BLANK if entry.crude is None else _REFERENCE
            yield [title, reference, shares.pop(0), *crude, *_REFERENCE]
        ratios = entry.adjusted.ratios[equation]
        if predictor.is_plain or entry.crude is not None or entry.counts is not None:
            for k, (level, share) in enumerate(zip(levels, shares, strict=True)):
                crude = adjusted = _BLANK
                if entry.crude is not None:
                    ratio = entry.crude.ratios[equation][k].times(units)
                    crude = self._ratio(f"{title} ({level}, crude)", ratio)
                if predictor.is_plain:
                    adjusted = self._ratio(f"{title} ({level})", ratios[k].times(units))
                yield [title, level, share, *crude, *adjusted]
        if not predictor.is_plain:
            for k, comparison in enumerate(predictor.comparisons()):
                subgroup = self.words.subgroup(predictor, comparison.at)
                level = f"{levels[k % len(levels)]}, {subgroup}"
                adjusted = self._ratio(f"{title} ({level})", ratios[k].times(units))
                yield [title, level, "", *_BLANK, *adjusted]

    def _levels(self, entry: Entry, units: float) -> tuple[str | None, list[str]]:
        """The names of the reference, if there is one, and of what is compared with it."""
        factor = entry.predictor.factor
        assert factor is not None
        if factor.levels:
            levels = [self.words.level(factor, level) for level in factor.levels]
            return levels.pop(factor.reference), levels
        if entry.counts is not None and units == 1:
            return "0", ["1"]
        return None, ["per unit" if units == 1 else f"per {units:g}"]

    def _share(self, totals: Floats, equation: int) -> str:
        shown = [totals[equation + 1], totals.sum()] if self.has_events else [totals.sum()]
        return "/".join(count(round(float(total), 2) + 0.0) for total in shown)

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
        with np.errstate(over="ignore"):
            odds = np.exp(ratio[:3])
        digits = _enough_digits(*odds[1:]) if self.digits is None else self.digits
        value, lower, upper = (_odds(figure, digits) for figure in odds)
        text = f"{value} ({lower} to {upper})" if value and lower else value or "Not estimable"
        return [f"{text} †" if ratio.diverges else text, p_value(ratio.p)]


def _notes_on_method(fit: Fit, ci: str | None) -> list[str]:
    stats, what = fit.stats, f"The event is {fit.outcome.describe()}"
    if fit.outcome.kind == "multinomial":
        what = f"Odds are of each outcome against {fit.classes[0]}"
    elif fit.outcome.kind == "ordinal":
        what = f"Odds are of a higher class of {fit.outcome.describe()}"
    profiled = ci == "profile" or (ci is None and fit.options.firth and wants_profile(fit))
    rows = f"{count(stats.nobs)} observations"
    if stats.rows_dropped:
        rows += f" ({stats.rows_dropped:,} with a missing value left out)"
    notes = [
        f"OR, odds ratio; CI, {'profile-likelihood' if profiled else 'Wald'} confidence interval. "
        f"{what}. All models use the same {rows}. Adjusted ratios allow for every term shown."
    ]
    notes += [f"{name}: {text}." for name, text in method_facts(fit)]
    if fit.options.sampling:
        notes.append("Events/n are sums of sampling weights.")
    return notes


def _notes_on_terms(found: Publication) -> list[str]:
    notes = []
    if curves := [entry.adjusted.test for entry in found.entries if entry.adjusted.test]:
        notes.append(
            "Curve: no one ratio describes the variable. Its p-value is from one "
            f"{curves[0].found.test} test of all the terms that have it."
        )
    if found.interactions:
        notes.append(
            "Interaction: each variable's adjusted ratio depends on the others, so it is given by "
            "their levels or at their means. The p-value is from the "
            f"{found.interactions[0].test.found.test} test that the ratios do not differ."
        )
    return notes


def _remedy(fit: Fit, ci: str | None) -> str:
    if fit.options.firth:
        return "Firth's estimate is shown"
    if fit.options.separation == "limit":
        return "its limit is shown"
    if ci != "wald" and fit.result.cov == "model":
        return "it is shrunk by a weak prior and its interval is profiled"
    return "it is shrunk by a weak prior"


def _enough_digits(lower: float, upper: float) -> int:
    """Two, or as many more as keep an interval from reading 1.00 to 1.00."""
    narrow = lower > 0.5 and 1e-12 < upper - lower < 0.03
    return math.ceil(math.log10(3 / (upper - lower))) if narrow else 2


def _odds(value: float, digits: int) -> str:
    """To a fixed number of decimals, unless that would show a finite ratio as 0 or at length."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞"
    if value >= 1e6 or 0 < value < 0.5 * 10.0**-digits:
        return f"{value:.2g}"
    return f"{value:.{digits}f}"
