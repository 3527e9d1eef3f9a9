"""What a mixed model refuses, and what it warns of."""

from collections.abc import Iterator
from dataclasses import fields
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data.design import DesignMatrix
from logitkit.errors import DataError, FormulaError, OptionError, SeparationError
from logitkit.fitting.options import Options
from logitkit.formula.encoded import Rows
from logitkit.formula.encoding import Encoding
from logitkit.formula.random_terms import RandomPart
from logitkit.formula.roles import Roles
from logitkit.words import listed

#: Rows × fixed columns, which the fit holds in full.
MOST_VALUES = 500_000_000
#: With fewer of the rarer outcome for each effect of a typical group, Laplace's method is biased.
_FEW_EVENTS = 2.5
#: With fewer groups, Wald's intervals are noticeably too narrow.
_FEW_GROUPS = 10

#: Any other option or role is refused, so that a new one cannot be silently ignored.
_SUPPORTED = frozenset({
    "separation", "cv", "seed", "max_iter", "threshold", "costs", "quadrature", "standardize",
    "positive", "trials", "weights", "offset", "keep_case", "subset", "incomplete",
})  # fmt: skip
_SANDWICH = "the random effects already allow for the groups, and there is no sandwich for them"
_TWO_CLASSES = "they are fitted for an outcome with one event"
_PENALTY = "a mixed model takes no penalty"
_WHY_NOT = {
    "multinomial": _TWO_CLASSES,
    "ordinal": _TWO_CLASSES,
    "matched": "conditioning on the sets removes their effects",
    "strata": "a survey's design has no likelihood",
    "fpc": "a survey's design has no likelihood",
    "cluster": _SANDWICH,
    "cov": _SANDWICH,
    "firth": _PENALTY,
    "alpha": _PENALTY,
    "bounds": _PENALTY,
    "solver": "gradient descent minimises the plain cost",
    "prevalence": "sampling by the outcome also distorts the groups' effects",
}
_DEFAULTS = {field.name: field.default for record in (Roles, Options) for field in fields(record)}


def random_part(rows: Rows) -> RandomPart | None:
    return rows.encoding.random if isinstance(rows.encoding, Encoding) else None


def check_request(rows: Rows, options: Options) -> None:
    """Before any fitting."""
    if (random := random_part(rows)) is None:
        if options.quadrature is not None:
            raise OptionError("quadrature has no effect without a random effect, such as (1 | g).")
        return
    given = vars(rows.roles) | vars(options)
    used = [name for name, default in _DEFAULTS.items() if given[name] != default]
    for name in used:
        if name in _SUPPORTED or name == "sampling" or (name == "cov" and options.cov == "model"):
            continue
        reason = _WHY_NOT.get(name, "that is implemented for models without them")
        raise OptionError(f"Random effects and {name} cannot be used together: {reason}.")
    if options.sampling or (rows.roles.sampling and options.cov != "model"):
        raise OptionError(
            "Random effects and sampling_weights, or weights that are not whole, cannot be used "
            "together: a group's likelihood needs its rows counted. Give the groups as cluster=."
        )
    if not rows.blocks.in_memory:
        raise OptionError(
            "Random effects need the rows in memory, since a group's rows may lie anywhere. Raise "
            "memory_limit or, on Dask, compute the table first."
        )
    if options.quadrature not in (None, 1) and not takes_quadrature(random):
        raise OptionError(
            "quadrature above 1 needs one grouping with one or two effects. Other mixed models are "
            "fitted by Laplace's approximation, which is quadrature=1."
        )
    if rows.blocks.sum(len) * rows.encoding.width > MOST_VALUES:
        raise OptionError(
            f"A mixed model may have up to {MOST_VALUES:,} rows × fixed columns. Make a factor "
            "with many levels a random effect, as in (1 | f)."
        )


def takes_quadrature(random: RandomPart) -> bool:
    return len(random.groupings) == 1 and len(random.effects) <= 2


class Grouped(NamedTuple):
    """All the rows, as far as the random effects go."""

    #: Groupings by rows, and rows by effects.
    groups: Ints
    columns: Floats
    y: Floats
    weight: Floats

    @classmethod
    def of(cls, design: DesignMatrix) -> "Grouped":
        parts = ((b.random_groups, b.random_columns, b.y, b.weights()) for b in design.source)
        groups, *rest = map(np.concatenate, zip(*parts, strict=True))
        return cls(groups.T, *rest)


def check_identified(random: RandomPart, rows: Grouped) -> None:
    for place, grouping in enumerate(random.groupings):
        if len(grouping) < 2:
            raise DataError(f"{grouping.name} has one group, and a variance needs several.")
        for other in (random.groupings[k] for k in grouping.within):
            if len(other) == len(grouping):
                raise FormulaError(
                    f"{grouping.name} and {other.name} make the same groups, so their variances "
                    "cannot be told apart. Keep one."
                )
        if (grouping.name, "Intercept") in random.effects:
            _check_outcomes_vary(grouping.name, rows.groups[place], rows)
    first = 0
    for term in random.terms:
        for effect in range(first + 1, first + term.size) if term.intercept else ():
            if term.correlated and _marks_groups(
                rows.columns[:, effect], rows.groups[term.grouping]
            ):
                group, name = random.effects[effect]
                raise FormulaError(
                    f"{name} never varies within a group of {group}, so the groups have no slopes "
                    "by it. Leave it out of the random term."
                )
        first += term.size


def _check_outcomes_vary(name: str, groups: Ints, rows: Grouped) -> None:
    events = np.bincount(groups, rows.weight * rows.y)
    totals = np.bincount(groups, rows.weight)
    if ((events > 0) & (events < totals)).any():
        return
    if totals.max() <= 1:
        raise DataError(
            f"Each group of {name} has one row, so its effect cannot be told from chance. Leave "
            "that random effect out."
        )
    raise SeparationError(
        f"No group of {name} has both outcomes, so the SD of their effects has no finite best "
        "value. Fit one row for each group, or leave the random effect out and give cluster=."
    )


def _marks_groups(column: Floats, groups: Ints) -> bool:
    """Whether it has two values and one in each group: two variances for three parameters."""
    if not ((column == column.min()) | (column == column.max())).all():
        return False
    by_group = np.empty(groups.max() + 1)
    by_group[groups] = column
    return bool((by_group[groups] == column).all())


def laplace_warnings(random: RandomPart, rows: Grouped) -> Iterator[str]:
    share = rows.weight @ rows.y / rows.weight.sum()
    small = []
    for place, grouping in enumerate(random.groupings):
        size = float(np.median(np.bincount(rows.groups[place], rows.weight)))
        effects = sum(name == grouping.name for name, _ in random.effects)
        if size * min(share, 1 - share) < _FEW_EVENTS * effects:
            small.append(f"{grouping.name} (median size {size:,g})")
    if small:
        remedy = (
            "Leave quadrature= out."
            if takes_quadrature(random)
            else "A model with one grouping and one or two effects is fitted exactly."
        )
        yield (
            f"The groups of {listed(small)} have too few rows or events for Laplace's "
            f"approximation, so the SDs and the coefficients may be well off. {remedy}"
        )


def few_groups(random: RandomPart) -> Iterator[str]:
    for grouping in random.groupings:
        if len(grouping) < _FEW_GROUPS:
            yield (
                f"{grouping.name} has only {len(grouping)} groups. Their SD tends to come out too "
                "small, and so do the errors of terms that vary between groups."
            )
