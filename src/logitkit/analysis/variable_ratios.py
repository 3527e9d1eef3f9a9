"""`model.odds_ratios`: one variable's ratios through all its terms, by subgroup or on a curve."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.analysis import coefficients, steps
from logitkit.analysis.hypotheses import Tester, notify_causes, test_name, why_untested
from logitkit.analysis.ratios import Ratio, Ratios
from logitkit.analysis.slices import as_written
from logitkit.arrays import Floats
from logitkit.errors import DataError, OptionError, did_you_mean
from logitkit.feedback import notify
from logitkit.fitting.record import Fit
from logitkit.formula.encoding import Encoding
from logitkit.formula.factors import Factor, Term
from logitkit.formula.levels import Lookup, as_number, spell
from logitkit.formula.matrix import MatrixEncoding
from logitkit.inference import contrasts, wald
from logitkit.inference.contrasts import Predictor, Quantity, Setting
from logitkit.inference.wald import ChiSquared
from logitkit.lazy import linalg
from logitkit.tables.values import clean
from logitkit.words import listed

if TYPE_CHECKING:
    import pandas as pd

CURVE_POINTS = 50
_MOST_RATIOS = 10_000
#: A combination of contrasts this small beside the largest follows from the others.
_DEPENDENT = 1e-9


class Compared(NamedTuple):
    """Values of a quantity, each against the reference."""

    quantity: Quantity
    reference: Any
    values: Sequence[Any]
    #: "levels"; "curve" for points on a number's scale; "step" if the one value is a change from 0.
    kind: str


class JointTest(NamedTuple):
    found: ChiSquared
    why_blank: str | None


@dataclass
class VariableRatios:
    predictor: Predictor
    compared: Compared
    #: The variables that define the subgroups. Without any, there is one empty subgroup.
    by: list[str]
    subgroups: list[Setting]
    outcomes: Sequence[Any]
    #: By outcome, then for each value in one subgroup after another.
    ratios: list[list[Ratio]]
    #: That the ratios are the same in all the subgroups.
    interaction: JointTest | None
    level: float

    def rows(self) -> list[tuple[Any, Setting, Any, Ratio]]:
        """Each ratio after its outcome, its subgroup and the value that it compares."""
        keys = itertools.product(self.outcomes, self.subgroups, self.compared.values)
        ratios = itertools.chain(*self.ratios)
        return [
            (outcome, at, value, r) for (outcome, at, value), r in zip(keys, ratios, strict=True)
        ]


def variable_ratios(
    fit: Fit,
    variable: str,
    by: Any = None,
    values: Any = None,
    reference: Any = None,
    per: float | None = None,
    ci: Any = None,
    level: float = 0.95,
    usual_steps: Mapping[str, float] | None = None,
) -> VariableRatios:
    """Without `per`, a number's ratio is for its step in `usual_steps`, or else for one unit."""
    encoding = fit.table_encoding
    check_predictor(encoding, variable)
    compared = _compared(fit, variable, values, reference)
    if not compared.values:
        raise DataError(f"{variable!r} has one level in this model, and so no odds ratio.")
    if per is None and compared.kind == "step":
        per = (usual_steps or {}).get(variable)
    if per is not None:
        if compared.kind != "step":
            raise OptionError(
                f"per= is for a number with one ratio per unit. For {variable!r}, choose what to "
                "compare with values= and reference=."
            )
        compared = compared._replace(values=[check_step(variable, per)])
    predictor, modifiers = contrasts.whole_variable(encoding, variable), _modifiers(by)
    settings = dict(_settings(fit, predictor, name, given) for name, given in modifiers.items())
    if (count := len(compared.values) * math.prod(map(len, settings.values()))) > _MOST_RATIOS:
        raise OptionError(f"That is {count:,} odds ratios, and the limit is {_MOST_RATIOS:,}.")
    subgroups: list[Setting] = [
        dict(zip(settings, chosen, strict=True)) for chosen in itertools.product(*settings.values())
    ]
    changes = _changes(encoding, compared, subgroups)
    ratios = Ratios(fit, ci, level)
    test = None
    if modifiers and fit.estimate.root is not None:
        name = test_name(fit, None if fit.has_rows else "wald")
        test = interaction_test(fit, Tester(fit, name), variable, list(modifiers))
    found = ratios.of_changes(list(changes.reshape(-1, encoding.width)))
    return VariableRatios(
        predictor, compared, list(modifiers), subgroups, ratios.outcomes, found, test, level
    )


def check_predictor(encoding: Encoding, name: Any) -> None:
    terms = [term for term in encoding.terms if not term.marks_gaps]
    known = list(dict.fromkeys(known for term in terms for known in term.variables))
    if isinstance(name, str) and name in encoding.only_random:
        raise DataError(
            f"{name!r} has only a random slope, so its odds ratio is 1 in the typical group. Add "
            "it to the fixed terms, or see group_effects() for each group's."
        )
    if not isinstance(name, str) or name not in known:
        raise DataError(f"The model has no predictor {name!r}.{did_you_mean(str(name), known)}")


def check_step(name: str, units: Any) -> float:
    if not isinstance(units, int | float | np.number) or not 0 < units < math.inf:
        raise OptionError(f"per= needs a positive number for {name!r}, not {units!r}.")
    return float(units)


def _compared(fit: Fit, name: str, values: Any, reference: Any) -> Compared:
    encoding = fit.table_encoding
    if np.ndim(reference):
        raise OptionError(f"reference is one value of {name!r}, not several.")
    given = [] if values is None else _as_list(name, values)
    given += [] if reference is None else _as_list(name, reference)
    quantity, levels, given = _resolved(fit, name, given)
    chosen = given if reference is None else given[:-1]
    if levels:
        start = _reference_level(encoding, quantity, levels) if reference is None else given[-1]
        return Compared(quantity, start, chosen or [v for v in levels if v != start], "levels")
    factors = contrasts.factors_with(encoding, name)
    if not given and all(map(contrasts.is_number, factors)):
        return Compared(name, 0.0, [1.0], "step")
    if isinstance(fit.encoding, MatrixEncoding) and (values is None or reference is None):
        raise OptionError("A model of arrays keeps no ranges, so give both values= and reference=.")
    variable = encoding.variables[name]
    start = contrasts.usual_value(variable) if reference is None else given[-1]
    chosen = chosen or np.linspace(*steps.bulk(variable), CURVE_POINTS).tolist()
    return Compared(name, start, chosen, "curve")


def _as_list(name: str, values: Any) -> list[Any]:
    import pandas as pd

    is_several = np.iterable(values) and not isinstance(values, str)
    given = list(values) if is_several else [values]
    if not given or any(np.ndim(value) or pd.isna(value) for value in given):
        raise OptionError(f"Give one or more values of {name!r}, and no missing one.")
    return given


def _resolved(fit: Fit, name: str, given: list[Any]) -> tuple[Quantity, Sequence[Any], list[Any]]:
    """What the given values are values of, its levels if any, and the values as it spells them."""
    encoding = fit.table_encoding
    variable, (quantity, levels) = encoding.variables[name], contrasts.categories(encoding, name)
    if isinstance(quantity, Factor) and quantity.levels and all(str(v) in levels for v in given):
        return quantity, levels, list(map(str, given))
    if not given:
        return quantity, levels, given
    if variable.type == "label":
        places = [Lookup(variable.levels, variable.folded).find(clean(str(v))) for v in given]
        for value in (value for value, place in zip(given, places, strict=True) if place < 0):
            hint = did_you_mean(str(value), variable.levels)
            raise DataError(f"{name!r} has no level {value!r}.{hint}")
        return name, variable.levels, [variable.levels[place] for place in places]
    numbers = []
    for value in given:
        if (number := as_number(value, variable.type)) is None or not math.isfinite(number):
            raise DataError(f"{name!r} holds {variable.type}s, so it cannot be {value!r}.")
        numbers.append(number)
    if variable.levels:
        return name, variable.levels, [spell(number, variable.type) for number in numbers]
    low, high = variable.bounds
    if outside := [spell(n, variable.type) for n in numbers if not low <= n <= high]:
        ends = f"{spell(low, variable.type)} to {spell(high, variable.type)}"
        notify(f"The ratios at {name} = {listed(outside, 5)} extrapolate: the rows have {ends}.")
    return name, (0, 1) if variable.binary and set(numbers) <= {0, 1} else (), numbers


def _reference_level(encoding: Encoding, quantity: Quantity, levels: Sequence[Any]) -> Any:
    if isinstance(quantity, Factor):
        return levels[quantity.reference]
    return encoding.variables[quantity].reference or levels[0]


def _modifiers(by: Any) -> dict[str, Any]:
    """Each variable that defines subgroups, with the values asked for or None."""
    if by is None or isinstance(by, Mapping):
        return dict(by or {})
    names = [by] if isinstance(by, str) else by
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise OptionError("by is a variable, a list of them, or a dict such as {'age': [40, 60]}.")
    return dict.fromkeys(names)


def _settings(
    fit: Fit, predictor: Predictor, name: str, given: Any
) -> tuple[Quantity, Sequence[Any]]:
    """A modifier's levels or, for a number, three round values across its range."""
    encoding, own = fit.table_encoding, predictor.name
    check_predictor(encoding, name)
    if name == own:
        raise OptionError(f"The ratios of {own!r} cannot be by itself. Choose points with values=.")
    if not any(name in term.variables for term in predictor.terms):
        raise OptionError(
            f"The model makes the odds ratio of {own!r} the same whatever {name!r} is. For "
            f"subgroups, fit it with their interaction: {own} * {name}."
        )
    quantity, levels, values = _resolved(fit, name, [] if given is None else _as_list(name, given))
    if values or levels:
        return quantity, values or levels
    low, high = steps.bulk(encoding.variables[name])
    decimals = 1 - math.floor(math.log10((high - low) / 2)) if high > low else 15
    if encoding.variables[name].type == "date":
        decimals = min(decimals, 0) if high - low > 4 else decimals
    return name, np.unique(np.linspace(low, high, 5)[1:-1].round(decimals)).tolist()


def _changes(encoding: Encoding, compared: Compared, subgroups: Sequence[Setting]) -> Floats:
    """Subgroups by values by slots."""
    quantity, start = compared.quantity, compared.reference
    changes = np.array(
        [
            [contrasts.contrast(encoding, quantity, start, end, at) for end in compared.values]
            for at in subgroups
        ]
    ).reshape(len(subgroups), len(compared.values), encoding.width)
    for subgroup, value in np.argwhere(~np.isfinite(changes).all(axis=2))[:1]:
        where = "".join(f", {contrasts.name_of(k)} = {v}" for k, v in subgroups[subgroup].items())
        raise DataError(
            f"The model has no odds ratio for {contrasts.name_of(quantity)} = "
            f"{compared.values[value]} against {start}{where}: a level is unknown, or the formula "
            "is undefined there."
        )
    return changes


def interaction_test(fit: Fit, tester: Tester, variable: str, by: Sequence[str]) -> JointTest:
    """That a variable's ratios do not depend on others. Wider interactions are set aside."""
    encoding = fit.table_encoding
    own = contrasts.whole_variable(encoding, variable).terms
    joining = [term for term in own if not set(by).isdisjoint(term.variables)]
    terms = [term for term in joining if set(term.variables) <= {variable, *by}] or joining
    if all(holds_differences(term) for term in terms):
        return test_of_terms(fit, tester, terms, [term for term in joining if term not in terms])
    predictor = contrasts.whole_variable(encoding, variable)
    settings = dict(_settings(fit, predictor, name, None) for name in by)
    subgroups = [dict(zip(settings, v, strict=True)) for v in itertools.product(*settings.values())]
    changes = _changes(encoding, _compared(fit, variable, None, None), subgroups)
    return _test_of_differences(fit, (changes[1:] - changes[0]).reshape(-1, encoding.width))


def holds_differences(term: Term) -> bool:
    """False for `g:x` without `x`, whose coefficients are each group's own slope."""
    return not any(
        factor.spans_intercept and not reduced
        for coding in term.codings
        for factor, reduced in coding
    )


def test_of_terms(fit: Fit, tester: Tester, terms: list[Term], aside: list[Term]) -> JointTest:
    found, cause = tester.of_terms(terms, aside), None
    if not found.df:
        cause = "its columns follow from the others"
    elif np.isnan(found.p):
        cause = why_untested(fit, found.test, terms + aside)
    return JointTest(found, cause)


def _test_of_differences(fit: Fit, differences: Floats) -> JointTest:
    """Wald's test that these changes in the columns, by slot, all leave the odds as they are."""
    estimate = fit.estimate
    if not differences.any():
        untested = ChiSquared.of(np.nan, 0, "Wald", estimate.df)
        return JointTest(untested, "there is only one subgroup or level")
    sizes = np.abs(differences).max(axis=0)
    scaled = differences / np.where(sizes > 0, sizes, 1.0)
    triangle, order = linalg.qr(scaled.T, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > _DEPENDENT * abs(triangle[0, 0]))
    functions = estimate.family.directions(differences[order[:rank]].T)
    found = wald.joint_test(estimate, functions)
    cause = next(filter(None, wald.why_blank(estimate, functions)), None)
    if cause is not None:
        found = ChiSquared.of(np.nan, found.df, found.test, estimate.df)
    elif np.isnan(found.p):
        cause = "there are too few clusters to test so many coefficients at once"
    return JointTest(found, cause)


def as_given(encoding: Encoding, quantity: Quantity, value: Any) -> Any:
    """A value as the user's table has it, unless it is a level that the formula made."""
    if isinstance(quantity, Factor) and quantity.column is None:
        return value
    kind = encoding.variables[contrasts.name_of(quantity)].type
    if kind == "label" or (number := as_number(value, kind)) is None:
        return value
    return as_written(number, kind)


def as_frame(fit: Fit, found: VariableRatios) -> pd.DataFrame:
    """Columns as in `model.table()`. A notice explains any blank."""
    import pandas as pd

    encoding, compared, name = fit.table_encoding, found.compared, found.predictor.name
    is_step, by_class = compared.kind == "step", found.outcomes[0] is not None
    keys, figures, blanks = [], [], {}
    for outcome, at, value, ratio in found.rows():
        key = [outcome] if by_class else []
        key += [as_given(encoding, *setting) for setting in at.items()]
        key.append(per_words(value) if is_step else as_given(encoding, compared.quantity, value))
        keys.append(tuple(key))
        figures.append([ratio.value, ratio.se, np.nan, ratio.p, ratio.lower, ratio.upper])
        blanks[f"{name} ({', '.join(map(str, key))})"] = ratio.why_blank
    if found.interaction is not None:
        blanks["the test of interaction"] = found.interaction.why_blank
    notify_causes("Figures are left blank for", blanks)
    table = np.empty((len(coefficients.COLUMNS), len(keys)))
    table[:6] = np.transpose(figures)
    with np.errstate(all="ignore"):
        table[2] = table[0] / table[1]
    names = [*(["class"] if by_class else []), *found.by, name]
    index = pd.MultiIndex.from_tuples(keys, names=names)
    frame = coefficients.as_frame(table, index if len(names) > 1 else index.get_level_values(0))
    frame.attrs = {
        "reference": None if is_step else as_given(encoding, compared.quantity, compared.reference),
        "interaction": None if found.interaction is None else found.interaction.found,
        "averaged_over": found.predictor.left_open(found.subgroups[0]),
    }
    return frame


def per_words(step: float) -> str:
    return "per unit" if step == 1 else f"per {step:,.10g}"
