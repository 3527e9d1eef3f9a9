"""From a formula's terms and the training rows to an encoding."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from logitkit.errors import DataError
from logitkit.formula.encoding import Encoding
from logitkit.formula.expression import columns_of
from logitkit.formula.factors import OTHER_LEVEL, Factor, Variable
from logitkit.formula.groupings import learn_groupings
from logitkit.formula.incomplete import fill_gaps, where_known
from logitkit.formula.labels import column_folding
from logitkit.formula.learn import (
    absent_choices,
    categories,
    learn_comparisons,
    learn_factor,
    learn_variable,
)
from logitkit.formula.levels import Tally
from logitkit.formula.pairs import learn_pairs
from logitkit.formula.parse import Formula
from logitkit.formula.random_terms import RandomPart, wanted_groupings
from logitkit.formula.roles import Roles
from logitkit.formula.summaries import Learning, by_trials, together
from logitkit.formula.syntax import Written, written_column


def learn_encoding(
    formula: Formula,
    offset: Written | None,
    roles: Roles,
    optional: Collection[str],
    notices: list[str],
) -> Learning[Encoding]:
    """The rows may have gaps in the `optional` columns."""
    written = formula.factors + ([offset] if offset else [])
    folding_of = partial(column_folding, keep_case=roles.keep_case)
    written = yield from together([learn_comparisons(factor, folding_of) for factor in written])
    names = columns_of(*(factor.expression for factor in written))
    of_columns = [where_known(learn_variable(name), ("column", name), roles) for name in names]
    groupings, *found = yield from together(
        [
            learn_groupings(wanted_groupings(formula.random), roles, notices),
            *(by_trials(learner, roles.trials) for learner in of_columns),
            *(learn_factor(factor, notices, roles) for factor in written),
        ]
    )
    variables = {name: pair[0] for name, pair in zip(names, found, strict=False)}
    tallies = {name: pair[1] for name, pair in zip(names, found, strict=False) if pair[1]}
    factors = []
    for source, factor in zip(written, found[len(names) :], strict=True):
        source.check_date(lambda name: variables[name].type)
        notices.extend(absent_choices(source, tallies))
        if factor is None and (tally := tallies.get(source.expression[1])):
            factor = categories(source, source.expression, tally, notices, roles.keep_case)
        factors.append(factor or Factor(source.name, source.text, source.expression))
    shift = factors.pop() if offset else None
    if shift and shift.levels:
        raise DataError(f"An offset needs numbers, but {shift.name!r} holds categories.")
    indicators: list[Factor] = []
    if optional:
        variables = {n: replace(v, takes_gaps=n in optional) for n, v in variables.items()}
        factors, indicators = yield from fill_gaps(factors, variables, roles)
    _add_levels(variables, factors, tallies, roles.keep_case)
    by_name = {factor.name: factor for factor in factors}
    products = [[by_name[factor.name] for factor in term] for term in formula.terms]
    terms = yield from by_trials(learn_pairs(products), roles.trials)
    terms += [[indicator] for indicator in indicators]
    random = RandomPart.of(formula.random, groupings, by_name) if groupings else None
    encoding = Encoding.build(terms, formula.intercept, variables, shift, random=random)
    notices.extend(
        f"{factor.name} is {factor.levels[0]!r} in every row used, so it is left out."
        for factor in factors
        if len(factor.levels) == 1 and factor not in encoding.factors
    )
    return encoding


def _add_levels(
    variables: dict[str, Variable],
    factors: list[Factor],
    tallies: dict[str, Tally],
    keep_case: bool,
) -> None:
    """Note on each raw column the levels that it has as a factor."""
    direct = {f.expression[1]: f for f in factors[::-1] if f.levels and f.expression[0] == "column"}
    smooth = {name for factor in factors if not factor.levels for name in factor.variables}
    for name in (smooth & direct.keys()) - tallies.keys():
        if OTHER_LEVEL in direct[name].levels:  # which is no value that the number could be given
            del direct[name]
    for name in tallies.keys() - direct.keys():  # labels that are only compared
        direct[name] = categories(
            written_column(name), ("column", name), tallies[name], [], keep_case
        )
    for name, factor in direct.items():
        reference = factor.levels[factor.reference]
        variables[name] = replace(
            variables[name],
            levels=factor.levels,
            shares=factor.shares,
            reference=reference,
            folded=factor.folded,
        )
