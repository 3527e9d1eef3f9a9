"""The odds ratios that sentences and forest plots show, each with a name and a readable step."""

from __future__ import annotations

import math
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.analysis import coefficients, slices
from logitkit.analysis.ratios import Ratios, arbitrary
from logitkit.fitting.record import Fit
from logitkit.formula.matrix import MatrixEncoding
from logitkit.inference import contrasts
from logitkit.inference.contrasts import Comparison, Predictor
from logitkit.report.wording import Wording

if TYPE_CHECKING:
    import pandas as pd


#: A predictor with more ratios in its interactions is left to the publication table.
MOST_BY_SUBGROUP = 60
_COLUMNS = ["coef", "lower", "upper", "p", "diverges"]


class Change(NamedTuple):
    """A change in one variable that is `step` times the one that a ratio is for."""

    words: str
    step: float
    #: How many such steps the variable's range holds, if known.
    reach: float = 1.0
    #: Where the ratio holds, if not everywhere.
    subgroup: str = ""


class OddsRatios(NamedTuple):
    #: Log odds ratios, indexed as `table()` is, with columns coef lower upper p diverges.
    table: pd.DataFrame
    #: Those of its rows that are contrasts and not coefficients.
    contrasted: pd.DataFrame
    #: By name in the table, for the ratios that can be put in words.
    changes: dict[str, Change]
    #: The variables that the formula transforms or combines.
    tangled: list[str]


def odds_ratios(fit: Fit) -> OddsRatios:
    import pandas as pd

    table = coefficients.as_table(fit).assign(diverges=fit.diverging)[_COLUMNS]
    table = table[~arbitrary(fit)]
    if isinstance(encoding := fit.encoding, MatrixEncoding):
        table = table[table.index.get_level_values(-1) != "Intercept"]
        changes = {name: Change(f"One unit more of {name}", 1) for name in encoding.columns}
        return OddsRatios(table, table[:0], changes, [])
    words, predictors = Wording(encoding), contrasts.predictors(encoding)
    labels = [(p, _labels(words, p)) for p in predictors if p.is_plain or _has_few_ratios(p)]
    changes = {
        label: _change(fit, predictor, comparison, words.subgroup(predictor, comparison.at))
        for predictor, names in labels
        if _is_column(predictor)
        for label, comparison in zip(names, predictor.comparisons(), strict=True)
    }
    tangled = [name for p in predictors if p.partners or not _is_column(p) for name in p.variables]
    table = table[table.index.get_level_values(-1).isin(contrasts.readable_columns(encoding))]
    contrasted = table[:0]
    if interacting := [(p, names) for p, names in labels if not p.is_plain]:
        contrasted = _contrasted(fit, interacting)
        table = pd.concat([table, contrasted])
    return OddsRatios(table, contrasted, changes, list(dict.fromkeys(tangled)))


def _is_column(predictor: Predictor) -> bool:
    return predictor.factor is not None and predictor.factor.expression[0] == "column"


def _has_few_ratios(predictor: Predictor) -> bool:
    return 0 < len(list(islice(predictor.comparisons(), MOST_BY_SUBGROUP + 1))) <= MOST_BY_SUBGROUP


def _contrasted(fit: Fit, labels: list[tuple[Predictor, list[str]]]) -> pd.DataFrame:
    import pandas as pd

    ratios, outcomes = Ratios(fit), fit.classes[-fit.estimate.equations :]
    keys, rows = [], []
    for predictor, names in labels:
        for outcome, found in zip(outcomes, ratios.of(predictor), strict=True):
            keys += [(outcome, name) for name in names]
            rows += [ratio[: len(_COLUMNS)] for ratio in found]
    table = pd.DataFrame(rows, pd.MultiIndex.from_tuples(keys), _COLUMNS)
    return table if fit.outcome.kind == "multinomial" else table.droplevel(0)


def _labels(words: Wording, predictor: Predictor) -> list[str]:
    if predictor.is_plain:
        return list(predictor.terms[0].columns)
    return [_label(words, predictor, comparison) for comparison in predictor.comparisons()]


def _label(words: Wording, predictor: Predictor, comparison: Comparison) -> str:
    assert predictor.factor is not None
    level = f"[T.{comparison.end}]" if predictor.factor.levels else ""
    subgroup = words.subgroup(predictor, comparison.at)
    return f"{predictor.name}{level} at {subgroup}" if subgroup else predictor.name + level


def _change(fit: Fit, predictor: Predictor, comparison: Comparison, subgroup: str) -> Change:
    assert predictor.factor is not None
    if not predictor.factor.levels:
        return _step(fit, predictor.name)._replace(subgroup=subgroup)
    words = f"Having {predictor.name} = {comparison.end} rather than {comparison.start}"
    return Change(words, 1, subgroup=subgroup)


def _step(fit: Fit, name: str) -> Change:
    """One unit, unless that is a sliver of the variable's range or a large part of it."""
    variable = slices.describe(fit, name)
    if variable.binary:
        high, low = ("true", "false") if variable.type == "boolean" else (1, 0)
        return Change(f"Having {name} = {high} rather than {low}", 1)
    span = (variable.high or 0.0) - (variable.low or 0.0)
    natural = (2 if span == round(span) else 8) <= span <= 100
    step = 1.0 if natural or not span > 0 else 10.0 ** math.floor(math.log10(span / 8))
    unit = "" if variable.type != "date" else " day" if step == 1 else " days"
    return Change(f"An increase of {step:,.10g}{unit} in {name}", step, span / step or 1.0)


def strengths(table: pd.DataFrame, changes: dict[str, Change]) -> pd.Series[float]:
    """Each value over its interval's width or, without one, its effect over the column's range."""
    known = (changes.get(term, Change("", 1)) for term in table.index.get_level_values(-1))
    spans = np.array([change.step * change.reach for change in known])
    clarity = table["coef"] / (table["upper"] - table["lower"])
    if clarity.isna().all():
        clarity = table["coef"] * spans
    return clarity.abs().fillna(0)


def worth_drawing(table: pd.DataFrame) -> pd.DataFrame:
    """Without what has no value, and without a lasso's zeros."""
    zeroed = (table["coef"] == 0) & table["lower"].isna()
    return table[table["coef"].notna() & ~zeroed]
