"""What a model found, in sentences for a reader who is no statistician."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from logitkit.analysis import coefficients
from logitkit.analysis.associations import Association, associations, clearest_pair
from logitkit.fitting.record import Fit
from logitkit.inference.contrasts import Predictor
from logitkit.report.odds_ratios import Change, OddsRatios, strengths
from logitkit.report.sections import LIMIT, SHRUNK, marked
from logitkit.report.summary import odds_of
from logitkit.words import listed, p_phrase

if TYPE_CHECKING:
    import pandas as pd

_MOST_SENTENCES, _MOST_LISTED = 6, 10


@dataclass
class Findings:
    fit: Fit
    #: With limits by `ci` and `level`.
    ratios: OddsRatios
    #: The tests by term, if they were made.
    anova: pd.DataFrame | None = None
    ci: str | None = None
    level: float = 0.95

    def sentences(self) -> list[str]:
        fit = self.fit
        if len(fit.encoding.slots) == fit.encoding.intercept:
            return ["The model has no predictors."]
        found = self._penalised() if fit.estimate.root is None else self._tested()
        if fit.separation is not None:
            found.insert(0, "The data cannot put a size on the separated terms named above.")
        return found

    def basis(self) -> str:
        """What the sentences rest on."""
        text = (
            "These are associations, each with the model's other terms held fixed. They do not "
            "show what causes what."
        )
        if not self._associations:
            return text
        test = "the coefficient's own test or, for several, a Wald test"
        if self.anova is not None:
            test = f"a {self.anova.attrs['test']} test of all of the variable's terms at once"
        return (
            f"{text} Each p is from {self._of_the_tests(test)}. The clearest of a variable's "
            "several ratios tends to overstate it."
        )

    def strongest_variables(self) -> list[str]:
        """In order, without those that a lasso dropped."""
        if self.fit.estimate.root is not None:
            names = [name for one in self._associations for name in one.predictor.variables]
            return list(dict.fromkeys(names))
        table = coefficients.as_table(self.fit)
        by_column = strengths(table, self.ratios.changes).groupby(level=-1, sort=False).max()
        terms = {column: term for term in self.fit.table_encoding.terms for column in term.columns}
        kept = by_column[by_column > 0].sort_values(ascending=False, kind="stable").index
        return list(dict.fromkeys(n for c in kept if c in terms for n in terms[c].variables))

    @cached_property
    def _associations(self) -> list[Association]:
        return associations(self.fit, self.anova)

    def _of_the_tests(self, text: str) -> str:
        by_likelihood = self.anova is not None and self.anova.attrs["test"] != "Wald"
        return marked(self.fit, text, LIMIT if by_likelihood else SHRUNK)

    @cached_property
    def _finite(self) -> pd.DataFrame:
        table = self.ratios.table
        return table[table["coef"].notna() & (table["coef"] != 0) & ~table["diverges"]]

    def _penalised(self) -> list[str]:
        """Without tests, the ratios that change the odds most over their variables' ranges."""
        coef, changes, found = coefficients.as_series(self.fit), self.ratios.changes, []
        slopes = coef[coef.index.get_level_values(-1) != "Intercept"]
        if zeros := int((slopes == 0).sum()):
            found.append(
                f"The penalty sets {zeros:,} of the {len(slopes):,} slopes to exactly zero."
            )
        rows = strengths(self._finite, changes).sort_values(ascending=False, kind="stable").index
        for_one_class = rows[~rows.get_level_values(-1).duplicated()]
        found += [f"{self._row_in_words(row)}." for row in for_one_class[:_MOST_SENTENCES]]
        if len(rows) > min(len(for_one_class), _MOST_SENTENCES):
            found.append(
                f"Those are the strongest of the {len(rows):,} odds ratios that are not 1."
            )
        if left_out := self.ratios.left_out:
            found.append(f"No single odds ratio describes {listed(left_out, _MOST_LISTED)}.")
        return found

    def _tested(self) -> list[str]:
        alpha = 1 - self.level
        clear = [one for one in self._associations if one.p < alpha]
        spare = [one for one in self._associations if self._is_spare(one)]
        unclear = [one for one in self._associations if one.p >= alpha and not self._is_spare(one)]
        untested = [one for one in self._associations if math.isnan(one.p) and not one.diverges]
        sized = [one for one in clear if not one.diverges]
        found = [self._of_variable(one) for one in sized[:_MOST_SENTENCES]]
        if more := sized[_MOST_SENTENCES:]:
            found.append(f"Also associated with {self.fit.outcome.name}: {_with_p(more)}.")
        if diverging := [one for one in clear if one.diverges]:
            opening = self._of_the_tests(f"Separated, and associated with {self.fit.outcome.name}")
            found.append(f"{opening}: {_with_p(diverging)}.")
        if spare:
            found.append(
                f"The rows are separated just as well without any one of {_names(spare)}, so the "
                "tests cannot tell whether those matter."
            )
        if unclear:
            given = "Given the other terms, there" if len(self._associations) > 1 else "There"
            found.append(
                f"{given} is no clear evidence for {_with_p(unclear)}. That is not the same as "
                "having no association."
            )
        if untested:
            found.append(f"There is no test for {_names(untested)}.")
        tested = len(clear) + len(unclear)
        if clear and (by_chance := tested * alpha) >= 1:
            found.append(
                f"With {tested:,} variables tested, chance alone would give about {by_chance:.0f} "
                f"of them a p below {alpha:.3g}."
            )
        return found

    def _is_spare(self, association: Association) -> bool:
        """Whether the other variables predict every row perfectly without it."""
        separation = self.fit.separation
        return separation is not None and separation.type == "complete" and association.p > 0.999

    def _of_variable(self, association: Association) -> str:
        predictor, p = association.predictor, p_phrase(association.p)
        labels = self.ratios.labels.get(predictor.name, [])
        rows = self._finite[self._finite.index.get_level_values(-1).isin(labels)]
        one_ratio = len(labels) * self.fit.estimate.equations == 1
        if one_ratio and not predictor.partners and len(rows):
            lower, upper = rows.iloc[0][["lower", "upper"]]
            doubt = " The interval includes 1, so this is borderline." if lower < 0 < upper else ""
            return f"{self._row_in_words(rows.index[0], p)}.{doubt}"
        opening = f"{predictor.name} is associated with {self.fit.outcome.name}"
        if predictor.partners:
            partners = dict.fromkeys(name for f in predictor.partners for name in f.variables)
            opening += f", counting its interaction with {listed(partners)}"
        opening += f" ({p})."
        if predictor.factor is None:
            return f"{opening} No single odds ratio describes its curve."
        if example := self._clearest(predictor, rows):
            return f"{opening} Most clearly: {example[0].lower()}{example[1:]}."
        return opening

    def _clearest(self, predictor: Predictor, rows: pd.DataFrame) -> str | None:
        """The ratio that is the most clearly not 1, if any is."""
        factor = predictor.factor
        assert factor is not None
        if factor.levels and predictor.is_plain and self.fit.outcome.kind != "multinomial":
            return self._clearest_levels(predictor)
        clear = rows[(rows["lower"] > 0) | (rows["upper"] < 0)]
        if clear.empty:
            return None
        return self._row_in_words(strengths(clear, self.ratios.changes).idxmax())

    def _clearest_levels(self, predictor: Predictor) -> str | None:
        pair = clearest_pair(self.fit, predictor, self.level)
        if pair is None or pair.lower < 0 < pair.upper:
            return None
        logs, kind = [pair.value, pair.lower, pair.upper], ""
        columns = zip(predictor.comparisons(), predictor.terms[0].columns, strict=True)
        in_table = {(one.end, one.start): column for one, column in columns}
        if (column := in_table.get((pair.level, pair.against))) is not None:
            logs = [self.ratios.table[figure][column] for figure in ("coef", "lower", "upper")]
        elif self.ci == "profile" or (self.ci is None and self.fit.options.firth):
            kind = "Wald "
        change = f"Having {predictor.name} = {pair.level} rather than {pair.against}"
        return self._in_words(change, logs, self._odds(), kind=kind)

    def _odds(self) -> str:
        is_plain = self.fit.family.has_intercept and not self.fit.result.random
        return "the odds" if is_plain else odds_of(self.fit)

    def _row_in_words(self, row: Any, p: str = "") -> str:
        figures, odds, label = self.ratios.table.loc[row], self._odds(), row
        if isinstance(row, tuple):
            odds, label = f"{odds} of {row[0]} against {self.ratios.baseline}", row[1]
        change = self._change(label)
        logs = [change.step * figures[column] for column in ("coef", "lower", "upper")]
        where = f", at {change.subgroup}" if change.subgroup else ""
        return self._in_words(change.words, logs, odds, p) + where

    def _change(self, label: str) -> Change:
        """An expression such as log(age) or cut(age, …) changes on its own scale."""
        if label in self.ratios.changes:
            return self.ratios.changes[label]
        name = self.ratios.names[label]
        words = f"An increase of 1 in {name.title}"
        for term in self.fit.table_encoding.terms:
            if term.marks_gaps and term.name == label:
                words = f"Having no value of {listed(term.variables)}"
        if name.level:
            words = f"Having {name.title} = {name.level} rather than {name.reference}"
        return Change(words, 1, subgroup=name.subgroup)

    def _in_words(
        self, change: str, logs: list[float], odds: str, p: str = "", kind: str = ""
    ) -> str:
        """`logs` are the logarithms of a ratio and of its limits."""
        ratio, lower, upper = (_ratio(value, min(map(abs, logs))) for value in logs)
        interval = f"{100 * self.level:g}% {kind}interval {lower} to {upper}"
        details = "; ".join(filter(None, ["" if math.isnan(logs[1]) else interval, p]))
        return f"{change} goes with {ratio} times {odds}" + (f" ({details})" if details else "")


def _names(found: Sequence[Association]) -> str:
    return listed((one.predictor.name for one in found), _MOST_LISTED)


def _with_p(found: Sequence[Association]) -> str:
    return listed((f"{a.predictor.name} ({p_phrase(a.p)})" for a in found), _MOST_LISTED)


def _ratio(log_ratio: float, nearest: float) -> str:
    """With digits enough to tell from 1 the `nearest` log ratio shown beside it."""
    ratio = math.exp(min(log_ratio, 700))
    if 0 < nearest < 0.01 and abs(log_ratio) < 0.5:
        return f"{ratio:.{min(-math.floor(math.log10(nearest)), 12)}f}"
    return f"{ratio:,.0f}" if 99.95 <= ratio < 1e7 else f"{ratio:#.3g}"
