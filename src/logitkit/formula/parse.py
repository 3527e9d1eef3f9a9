"""A formula's text to its outcome and terms.

Factors are read here and handed to formulaic under plain names, so that it expands the operators
and never sees an expression. The size of the expansion is bounded first.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from logitkit.errors import FormulaError, LogitkitError
from logitkit.formula.expression import MAX_DEPTH, columns_of, is_scaled
from logitkit.formula.random_syntax import WrittenRandom, take_random
from logitkit.formula.syntax import STRING, Written, read_factor, written_column

MAX_LENGTH = 1_000_000
MAX_TERMS = 20_000
MAX_ORDER = 8
_MAX_STEPS = 5_000_000  # formulaic handles a term in each; about a second in all
_STEPS_PER_PRODUCT = 50

_TOKEN = re.compile(r"\s*(?:`([^`]*)`|([\w.]+)(\s*\()?|(\{)|(\*\*|%in%|\|\||[-+*/:^~()|])|(\S))")
_SUM_OF_PRODUCTS = re.compile(r"(0 \+ )?factor( [+:] factor)*+")
_INSIDE = re.compile(rf"""{STRING}|`[^`]*`|[(){{}}'"`]""")


@dataclass(frozen=True)
class Formula:
    outcome: Written
    intercept: bool
    terms: tuple[tuple[Written, ...], ...]
    has_dot: bool
    #: The columns that the right side names, even if only to take them away.
    mentioned: tuple[str, ...]
    random: tuple[WrittenRandom, ...] = ()

    @property
    def group_columns(self) -> list[str]:
        return [name for term in self.random for name in term.group]

    @property
    def factors(self) -> list[Written]:
        """Those of the terms, each once."""
        terms = [*self.terms, *(term for random in self.random for term in random.terms)]
        return list({factor.name: factor for term in terms for factor in term}.values())

    @property
    def predictors(self) -> list[str]:
        """The columns that its factors use."""
        return columns_of(*(factor.expression for factor in self.factors))

    def __str__(self) -> str:
        terms = [":".join(factor.text for factor in term) for term in self.terms]
        right = " + ".join(terms if self.intercept else ["0", *terms])
        return " + ".join([f"{self.outcome.text} ~ {right or 1}", *map(str, self.random)])


def parse(formula: str, columns: Sequence[str], not_in_dot: Collection[str] = ()) -> Formula:
    """Expand `formula`. A dot stands for `columns` less the outcome's and those `not_in_dot`."""
    if not isinstance(formula, str):
        raise FormulaError(f"A formula is text, such as 'y ~ x', not {type(formula).__name__}.")
    if len(formula) > MAX_LENGTH:
        raise FormulaError(f"The formula is longer than {MAX_LENGTH:,} characters.")
    tokens = list(_tokens(formula, set(columns)))
    if tokens.count("~") != 1 or tokens[0] == "~" or tokens[-1] == "~":
        raise FormulaError(
            f"A formula is an outcome, ~ and predictors, such as 'y ~ a + b', not {formula[:80]!r}."
        )
    outcome, right = tokens[0], tokens[2:]
    if tokens[1] != "~" or isinstance(outcome, str):
        raise FormulaError(
            "One outcome goes left of ~: a column, in `backticks` if its name has spaces or signs, "
            "or an expression such as I(x > 3)."
        )
    if outcome.transform not in (None, "C") or is_scaled(outcome.expression):
        raise FormulaError(f"{outcome.name} cannot be the outcome.")
    mentioned = columns_of(*(token.expression for token in right if isinstance(token, Written)))
    right, random = take_random(right, lambda tokens: _expand(tokens, []))
    dot = []
    if "." in right:
        used = columns_of(outcome.expression) + [name for term in random for name in term.group]
        dot = [written_column(c) for c in columns if c not in used and c not in not_in_dot]
    intercept, terms = _expand(right, dot)
    _check_size(len(terms))
    if any(len(term) > MAX_ORDER for term in terms):
        raise FormulaError(f"An interaction may have at most {MAX_ORDER} factors.")
    if not terms and not intercept and not random:
        raise FormulaError("The formula has neither an intercept nor a predictor.")
    return Formula(outcome, intercept, terms, "." in right, tuple(mentioned), random)


def _check_size(n_terms: float, steps: float = 0) -> None:
    if n_terms > MAX_TERMS or steps > _MAX_STEPS:
        raise FormulaError(
            f"The formula is too large to expand: the limit is {MAX_TERMS:,} terms, and fewer "
            "where they are multiplied out. Use fewer interactions, or fit_arrays."
        )


def _tokens(formula: str, columns: Collection[str]) -> Iterator[Written | str]:
    at, depth, count = 0, 0, 0
    formula = formula.rstrip()
    while match := _TOKEN.match(formula, at):
        quoted, word, call, brace, operator, other = match.groups()
        at, count = match.end(), count + 1
        _check_size(count // (2 * MAX_ORDER))
        if other is not None:
            raise FormulaError(
                f"Unexpected {other!r} at character {at} of the formula. Put an unusual name in "
                "`backticks`, and arithmetic or a comparison in I()."
            )
        if call or brace:
            at = _closing(formula, at)
            text = formula[match.start(2) : at] if call else formula[match.end() : at - 1]
            yield read_factor(text, columns)
        elif operator:
            depth += (operator == "(") - (operator == ")")
            if depth > MAX_DEPTH:
                raise FormulaError(f"The formula's brackets are nested more than {MAX_DEPTH} deep.")
            yield operator
        elif word and re.fullmatch(r"[0-9.]+", word):
            yield word
        else:
            yield written_column(word or quoted)


def _closing(formula: str, at: int) -> int:
    """The place after the bracket that closes the one just before `at`."""
    depth = 1
    for match in _INSIDE.finditer(formula, at):
        if match[0] in "'\"`":
            break
        depth += (match[0] in "({") - (match[0] in ")}")
        if not depth:
            return match.end()
    raise FormulaError(f"A bracket or quote after character {at - 1} of the formula is not closed.")


def _expand(
    tokens: list[Written | str], dot: list[Written]
) -> tuple[bool, tuple[tuple[Written, ...], ...]]:
    factors: dict[str, Written] = {}
    for factor in [token for token in tokens if isinstance(token, Written)] + dot:
        if factors.setdefault(factor.name, factor).expression != factor.expression:
            raise FormulaError(f"{factor.name} is both a column and an expression; rename it.")
    words = [token if isinstance(token, str) else "factor" for token in tokens]
    for index, (word, after) in enumerate(pairwise(words)):
        if word == "factor" and after == "factor":
            pair = " ".join(t.name for t in tokens[index : index + 2] if isinstance(t, Written))
            raise FormulaError(
                f"A + is missing in {pair!r}. A name with spaces goes in backticks: `{pair}`."
            )
    if words == ["."]:
        return True, tuple((factor,) for factor in dot)
    if _SUM_OF_PRODUCTS.fullmatch(" ".join(words)):
        return words[0] != "0", _listed_terms(tokens)
    _check_size(len(tokens))
    aliases = {name: f"v{number}" for number, name in enumerate(factors)}
    by_alias = dict(zip(aliases.values(), factors.values(), strict=True))
    text = " ".join(token if isinstance(token, str) else aliases[token.name] for token in tokens)
    terms = _formulaic_terms(text, [aliases[factor.name] for factor in dot], by_alias)
    for word in (word for term in terms if term != ["1"] for word in term):
        if word not in by_alias:
            raise FormulaError(
                f"The number {word} cannot be a factor. Write arithmetic as I(2 * x), and a "
                f"column of that name as `{word}`."
            )
    real = sorted((term for term in terms if term != ["1"]), key=len)
    return ["1"] in terms, tuple(tuple(by_alias[word] for word in term) for term in real)


def _listed_terms(tokens: list[Written | str]) -> tuple[tuple[Written, ...], ...]:
    """Terms that are written out need no expansion, whose cost grows with their number squared."""
    terms: dict[frozenset[str], tuple[Written, ...]] = {}
    for _, group in groupby(tokens, lambda token: token == "+"):
        if factors := {token.name: token for token in group if isinstance(token, Written)}:
            terms.setdefault(frozenset(factors), tuple(factors.values()))
    return tuple(sorted(terms.values(), key=len))


def _formulaic_terms(text: str, dot: list[str], factors: dict[str, Written]) -> list[list[str]]:
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser()
    context = {"__formulaic_variables_available__": dot}
    try:
        tree = parser.get_ast(text, context=context)
        _bound_expansion(tree, len(dot), factors)
        context["__formulaic_variables_used_lhs__"] = []
        terms = parser.get_terms_from_ast(tree, context=context).root
        return [[factor.expr for factor in term.factors] for term in terms]
    except LogitkitError:
        raise
    except Exception as error:  # on malformed operators formulaic raises many kinds
        reason = str(error).partition("\n")[0]
        reason = re.sub(
            r"\bv\d+\b", lambda m: factors[m[0]].name if m[0] in factors else "", reason
        )
        raise FormulaError(f"Cannot read the formula's right side. {reason}".strip()) from None


def _bound_expansion(root: Any, n_dot: int, factors: dict[str, Written]) -> None:
    order = [root]
    for node in order:
        order.extend(getattr(node, "args", ()))
    sizes: dict[int, float] = {}
    steps = 0.0
    for node in reversed(order):
        if not hasattr(node, "args"):
            sizes[id(node)] = 1
            continue
        symbol = node.operator.symbol
        a, b, *_ = [sizes[id(argument)] for argument in node.args] + [0, 0]
        products = {"*": a * b, ":": a * b, "/": a + b, "in": a + b}.get(symbol, 0)
        size = {".": n_dot, "-": a, ":": products, "*": a + b + products}.get(symbol, a + b)
        if symbol in ("**", "^"):
            size, products = _power_size(node, a, factors)
        sizes[id(node)] = size
        steps += size + _STEPS_PER_PRODUCT * products
        _check_size(0, steps)


def _power_size(node: Any, n_terms: float, factors: dict[str, Written]) -> tuple[float, float]:
    base, power = (getattr(argument, "token", "") for argument in node.args)
    if n_terms == 1:
        name = factors[base].text if base in factors else "x"
        raise FormulaError(
            f"In a formula {name}{node.operator.symbol}{power} means {name} crossed with itself, "
            f"which is {name} alone. For a power write I({name} ** {power or 2})."
        )
    if power not in [str(order) for order in range(1, MAX_ORDER + 1)]:
        raise FormulaError(f"The order of interactions is a whole number from 1 to {MAX_ORDER}.")
    products = n_terms ** int(power)
    return min(products, 2 ** min(n_terms, 64)), products
