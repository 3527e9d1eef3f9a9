"""Random effects as lme4 writes them: `(1 + x | g)`, `(1 + x || g)`, `(1 | a/b)`, `(1 | a:b)`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from logitkit.errors import FormulaError
from logitkit.formula.syntax import Written, written_column

Tokens: TypeAlias = list[Written | str]
Products: TypeAlias = tuple[tuple[Written, ...], ...]
#: From tokens to whether they have an intercept, and their terms.
Expand: TypeAlias = Callable[[Tokens], tuple[bool, Products]]

MAX_RANDOM_TERMS = 20
_BARS = ("|", "||")
_HOW_TO_WRITE = (
    "A random effect stands in brackets of its own and is added to the other terms, as in "
    "'y ~ x + (1 | g)' or 'y ~ x + (1 + x | g)'. For a logical or, write I(a | b)."
)


@dataclass(frozen=True)
class WrittenRandom:
    #: The columns whose combinations are the groups.
    group: tuple[str, ...]
    intercept: bool
    terms: Products
    correlated: bool = True

    def __str__(self) -> str:
        terms = [":".join(factor.text for factor in term) for term in self.terms]
        effects = " + ".join(["1" if self.intercept else "0", *terms])
        group = ":".join(written_column(name).text for name in self.group)
        return f"({effects} {'|' if self.correlated else '||'} {group})"


def take_random(tokens: Tokens, expand: Expand) -> tuple[Tokens, tuple[WrittenRandom, ...]]:
    """A formula's right side without its random effects, and those."""
    if not any(token in _BARS for token in tokens):
        return tokens, ()
    fixed: Tokens = []
    random: list[WrittenRandom] = []
    for sign, summand in _summands(tokens):
        if not any(token in _BARS for token in summand):
            fixed += [sign, *summand] if fixed or sign == "-" else summand
        elif sign == "-" or summand[0] != "(" or summand[-1] != ")":
            raise FormulaError(_HOW_TO_WRITE)
        else:
            random += _read(summand[1:-1], expand)
        if len(random) > MAX_RANDOM_TERMS:
            raise FormulaError(f"A formula may have at most {MAX_RANDOM_TERMS} random terms.")
    return fixed or ["1"], tuple({str(term): term for term in random}.values())


def _depths(tokens: Tokens) -> list[int]:
    """How many brackets are open after each token."""
    depths = [0]
    for token in tokens:
        depths.append(depths[-1] + (token == "(") - (token == ")"))
    return depths[1:]


def _summands(tokens: Tokens) -> list[tuple[Written | str, Tokens]]:
    """What lies between the signs outside all brackets, each with the sign before it."""
    summands: list[tuple[Written | str, Tokens]] = [("+", [])]
    for token, depth in zip(tokens, _depths(tokens), strict=True):
        if token in ("+", "-") and not depth:
            summands.append((token, []))
        else:
            summands[-1][1].append(token)
    return summands


def _read(tokens: Tokens, expand: Expand) -> list[WrittenRandom]:
    bars = [place for place, token in enumerate(tokens) if token in _BARS]
    bar, depths = bars[0], _depths(tokens)
    if len(bars) > 1 or min(depths) < 0 or depths[bar] or bar in (0, len(tokens) - 1):
        raise FormulaError(_HOW_TO_WRITE)
    effects, groups = tokens[:bar], tokens[bar + 1 :]
    if "." in effects:
        raise FormulaError("A dot cannot stand in a random effect. Name the columns.")
    if effects[:2] == ["1", "+"] and len(effects) > 2:  # what is left needs no parser of operators
        effects = effects[2:]
    intercept, terms = (True, ()) if effects == ["1"] else expand(effects)
    if not intercept and not terms:
        raise FormulaError("A random effect needs an intercept or a slope left of its |.")
    for token in groups:
        if not _is_column(token) and token not in (":", "/", "(", ")"):
            raise FormulaError(
                "Right of | come the columns of groups: g, a:b for combinations, or a/b for b "
                "nested in a. Write crossed groups apart, as (1 | a) + (1 | b)."
            )
    return [
        WrittenRandom(tuple(f.expression[1] for f in group), intercept, terms, tokens[bar] == "|")
        for group in expand(groups)[1]
    ]


def _is_column(token: Written | str) -> bool:
    if isinstance(token, str):
        return False
    return token.expression[0] == "column" and token.transform in (None, "C")
