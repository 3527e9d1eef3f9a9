"""What the outcome means, and which columns are not predictors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.errors import OptionError

#: The roles that have a value for each row: a column or an expression or, with arrays, an array.
ROW_ROLES = ("trials", "weights", "offset", "cluster", "matched", "subset", "strata", "fpc")


@dataclass(frozen=True)
class Roles:
    """For arrays, a role that was given holds its own name."""

    #: One value, or several.
    positive: Any | tuple[Any, ...] = None
    multinomial: bool = False
    trials: str | None = None
    weights: str | None = None
    #: An expression.
    offset: str | None = None
    cluster: str | None = None
    #: Whether labels match only as they are spelt.
    keep_case: bool = False
    #: Whether the weights say how rows compare, and not how many times each occurred.
    sampling: bool = False
    #: True for the outcome's own order, or its classes from low to high.
    ordinal: bool | tuple[Any, ...] = False
    matched: str | None = None
    #: A survey's strata, and the size of each one's population or the share of it sampled.
    strata: str | None = None
    fpc: str | None = None
    #: A condition that the rows to use must meet.
    subset: str | None = None
    #: What becomes of a row with a missing predictor: "drop" it, or keep it with an "indicator".
    incomplete: str = "drop"

    def __post_init__(self) -> None:
        if self.positive is not None:
            values = as_tuple(self.positive)
            object.__setattr__(self, "positive", values[0] if len(values) == 1 else values)

    def columns(self) -> dict[str, str]:
        """The role of each column that is named directly."""
        named = {
            "trials": self.trials, "weights": self.weights, "cluster": self.cluster,
            "matched sets": self.matched, "strata": self.strata, "population sizes": self.fpc,
        }  # fmt: skip
        return {column: role for role, column in named.items() if column is not None}

    def kinds(self) -> dict[str, Any]:
        """The roles that choose the kind of model, with which a later option may conflict."""
        return {"multinomial": self.multinomial, "ordinal": self.ordinal, "matched": self.matched}


def class_order(ordinal: Any) -> bool | tuple[Any, ...]:
    """`ordinal=` as a role."""
    if ordinal is None or isinstance(ordinal, bool | np.bool_):
        return bool(ordinal)
    if np.ndim(ordinal) != 1 or len(ordinal) < 2:
        raise OptionError(
            "ordinal is True, or a list of the outcome's classes from low to high, such as "
            "['low', 'medium', 'high']."
        )
    return tuple(label.item() if isinstance(label, np.generic) else label for label in ordinal)


def as_tuple(positive: Any) -> tuple[Any, ...]:
    """The values that `positive` names: itself, or those in a list."""
    if isinstance(positive, set | frozenset):
        return tuple(sorted(positive, key=str))
    several = isinstance(positive, list | tuple) or np.ndim(positive) > 0
    return tuple(positive) if several else (positive,)
