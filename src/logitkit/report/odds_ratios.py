"""The odds ratios that sentences and forest plots show, each with a name and a readable step."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.analysis.ratios import Ratios
from logitkit.analysis.steps import steps
from logitkit.analysis.variable_ratios import check_step, per_words
from logitkit.errors import OptionError, did_you_mean
from logitkit.fitting.record import Fit
from logitkit.formula.matrix import MatrixEncoding
from logitkit.inference import contrasts
from logitkit.inference.contrasts import Comparison, Predictor
from logitkit.report.quoting import checked_steps, checked_wording, odds_notes, separation_note
from logitkit.report.wording import Wording

if TYPE_CHECKING:
    import pandas as pd


#: A predictor with more ratios in its interactions is left to the publication table.
MOST_BY_SUBGROUP = 60
_FIGURES = ["coef", "lower", "upper", "p"]


class Change(NamedTuple):
    """A change in one variable that is `step` times the one that a ratio is for."""

    words: str
    step: float
    #: How many such steps the variable's range holds, if known.
    reach: float = 1.0
    #: Where the ratio holds, if not everywhere.
    subgroup: str = ""


class Naming(NamedTuple):
    """A ratio as a table or a plot names it, with the user's labels."""

    #: The variable and, for a number, its step.
    title: str
    step: float = 1.0
    #: Empty for a number.
    level: str = ""
    reference: str = ""
    subgroup: str = ""

    def in_full(self) -> str:
        compared = f"{self.title}: {self.level} vs {self.reference}" if self.level else self.title
        return f"{compared}, at {self.subgroup}" if self.subgroup else compared


@dataclass
class OddsRatios:
    """A *row* is a coefficient's name, or a name such as "age at sex = male" for a contrast."""

    #: Log odds ratios per unit, with columns coef lower upper p diverges. By row or, in a
    #: multinomial model, by class and row, each against the `baseline` class.
    table: pd.DataFrame
    #: The part of it that is contrasts and not coefficients.
    contrasted: pd.DataFrame
    level: float
    baseline: Any
    #: What to say of the ratios that diverge.
    separation_note: str
    #: By numeric term, where it is not 1.
    steps: dict[str, float]
    #: What the odds are of, where that is not plain.
    notes: list[str]
    #: By row, in the formula's order.
    names: dict[str, Naming] = field(default_factory=dict)
    #: By row, for the ratios that can be put in words.
    changes: dict[str, Change] = field(default_factory=dict)
    #: Each predictor's rows.
    labels: dict[str, list[str]] = field(default_factory=dict)
    #: The variables that the formula transforms or combines.
    tangled: list[str] = field(default_factory=list)
    #: The variables whose ratio changes along a curve.
    curves: list[str] = field(default_factory=list)
    #: The titles of the predictors that have no rows: curves, and those with too many subgroups.
    left_out: list[str] = field(default_factory=list)


def odds_ratios(
    fit: Fit,
    ci: Any = None,
    level: float = 0.95,
    labels: Mapping[str, str] | None = None,
    per: Mapping[str, float] | None = None,
) -> OddsRatios:
    ratios = Ratios(fit, ci, level)
    table = _as_table(ratios, list(fit.columns), ratios.figures, ratios.diverging)
    found = OddsRatios(
        table,
        table[:0],
        level,
        fit.classes[0],
        separation_note(fit, ci),
        steps(fit),
        odds_notes(fit),
    )
    if isinstance(fit.encoding, MatrixEncoding):
        _name_columns(found, fit.encoding, dict(labels or {}), dict(per or {}))
    else:
        found.steps |= checked_steps(fit.encoding, per)
        _name_predictors(found, checked_wording(fit.encoding, labels), ratios)
    rows = found.table.index.get_level_values(-1).tolist()
    found.table = found.table[np.array([row in found.names for row in rows], bool)]
    return found


def _as_table(ratios: Ratios, rows: list[str], figures: Any, diverging: Any) -> pd.DataFrame:
    """From arrays of outcomes by rows."""
    import pandas as pd

    index: pd.Index[Any] = pd.Index(rows)
    if ratios.outcomes[0] is not None:
        index = pd.MultiIndex.from_product([ratios.outcomes, rows], names=["class", "term"])
    table = pd.DataFrame(np.concatenate(figures)[:, : len(_FIGURES)], index, _FIGURES)
    return table.assign(diverges=np.ravel(diverging))


def _name_columns(
    found: OddsRatios, encoding: MatrixEncoding, labels: dict[str, str], per: dict[str, float]
) -> None:
    """Arrays may be far too wide to treat as a formula."""
    for name in (labels.keys() | per.keys()) - set(encoding.slope_names):
        hint = did_you_mean(str(name), encoding.slope_names)
        raise OptionError(f"The model has no column {name!r}.{hint}")
    found.steps |= {name: check_step(name, units) for name, units in per.items()}
    words = {
        step: (with_step("", step), f"An increase of {step:,.10g} in ")
        for step in {1.0, *found.steps.values()}
    }
    for name in encoding.slope_names:
        step = found.steps.get(name, 1.0)
        per_step, increase = words[step]
        found.names[name] = Naming(f"{labels.get(name, name)}{per_step}", step)
        found.changes[name] = Change(increase + name, step)
        found.labels[name] = [name]


def _name_predictors(found: OddsRatios, words: Wording, ratios: Ratios) -> None:
    import pandas as pd

    contrasted = []
    for predictor in contrasts.predictors(words.encoding):
        marks_gaps = predictor.terms[0].marks_gaps
        if predictor.partners or not (_is_column(predictor) or marks_gaps):
            found.tangled += [name for name in predictor.variables if name not in found.tangled]
        if not predictor.is_plain and not _has_few_ratios(predictor):
            found.left_out.append(words.title(predictor))
            if predictor.factor is None and len(predictor.variables) == 1:
                found.curves += predictor.variables
            continue
        rows = found.labels[predictor.name] = _rows(words, predictor)
        for row, comparison in zip(rows, predictor.comparisons(), strict=True):
            found.names[row] = naming = _naming(words, predictor, comparison, found.steps)
            if _is_column(predictor):
                found.changes[row] = _change(words, predictor, comparison, naming)
        if not predictor.is_plain:
            by_outcome = ratios.of(predictor)
            figures = [[ratio[: len(_FIGURES)] for ratio in part] for part in by_outcome]
            diverging = [[ratio.diverges for ratio in part] for part in by_outcome]
            contrasted.append(_as_table(ratios, rows, figures, diverging))
    if contrasted:
        # A contrast has the name of a coefficient where there is no reference level.
        found.contrasted = pd.concat(contrasted)
        found.table = pd.concat([found.table, found.contrasted])
        found.table = found.table[~found.table.index.duplicated(keep="last")]


def _is_column(predictor: Predictor) -> bool:
    return predictor.factor is not None and predictor.factor.column is not None


def _has_few_ratios(predictor: Predictor) -> bool:
    return 0 < len(list(islice(predictor.comparisons(), MOST_BY_SUBGROUP + 1))) <= MOST_BY_SUBGROUP


def _rows(words: Wording, predictor: Predictor) -> list[str]:
    if predictor.is_plain:
        return list(predictor.terms[0].columns)
    assert predictor.factor is not None
    rows, unlabelled = [], Wording(words.encoding)
    for comparison in predictor.comparisons():
        row = predictor.name + (f"[T.{comparison.end}]" if predictor.factor.levels else "")
        subgroup = unlabelled.subgroup(predictor, comparison.at)
        rows.append(f"{row} at {subgroup}" if subgroup else row)
    return rows


def with_step(title: str, step: float) -> str:
    return title if step == 1 else f"{title}, {per_words(step)}"


def _naming(
    words: Wording, predictor: Predictor, comparison: Comparison, by_term: Mapping[str, float]
) -> Naming:
    factor, title = predictor.factor, words.title(predictor)
    assert factor is not None
    subgroup = words.subgroup(predictor, comparison.at)
    if not factor.levels:
        step = by_term.get(factor.name, 1.0)
        return Naming(with_step(title, step), step, subgroup=subgroup)
    level, reference = words.level(factor, comparison.end), words.level(factor, comparison.start)
    return Naming(title, 1.0, level, reference, subgroup)


def _change(words: Wording, predictor: Predictor, comparison: Comparison, naming: Naming) -> Change:
    name, step = predictor.name, naming.step
    variable, end, start = words.encoding.variables[name], comparison.end, comparison.start
    if naming.level or variable.binary:
        if not naming.level:
            end, start = ("true", "false") if variable.type == "boolean" else (1, 0)
        return Change(f"Having {name} = {end} rather than {start}", 1, subgroup=naming.subgroup)
    unit = "" if variable.type != "date" else " day" if step == 1 else " days"
    reach = float(np.ptp(variable.bounds)) / step or 1.0
    return Change(f"An increase of {step:,.10g}{unit} in {name}", step, reach, naming.subgroup)


def strengths(table: pd.DataFrame, changes: dict[str, Change]) -> pd.Series[float]:
    """Each value over its interval's width or, without one, its effect over the column's range."""
    clarity = table["coef"] / (table["upper"] - table["lower"])
    if clarity.isna().all():
        terms, unit = table.index.get_level_values(-1).tolist(), Change("", 1)
        known = (changes.get(term, unit) for term in terms)
        clarity = table["coef"] * np.array([change.step * change.reach for change in known])
    return clarity.abs().fillna(0)


def worth_drawing(table: pd.DataFrame) -> pd.DataFrame:
    """Without a lasso's zeros."""
    zeroed = (table["coef"] == 0) & table["lower"].isna()
    return table[~zeroed]
