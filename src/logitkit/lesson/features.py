"""One of the lesson's columns: where the bulk of it lies, and how its values are written."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from logitkit.analysis.observed import bulk_of
from logitkit.analysis.steps import sensible_step
from logitkit.arrays import Floats, Mask
from logitkit.formula.factors import Variable

_MINUTES_A_DAY = 1440


@dataclass(frozen=True)
class Feature:
    name: str
    #: A date is held as days since 1970.
    is_date: bool
    #: For a column with just two values, each one's name. Otherwise empty.
    levels: dict[float, str]
    #: The bulk of the values, which is what the charts show.
    low: float
    high: float

    @classmethod
    def of(cls, name: str, variable: Variable, values: Floats) -> Feature:
        distinct = np.unique(values)
        feature = cls(name, variable.type == "date", {}, *bulk_of(distinct))
        if len(distinct) == 2:
            names = ("false", "true") if variable.type == "boolean" else variable.levels
            names = names or tuple(map(feature.spelt, distinct))
            feature.levels.update(zip(distinct.tolist(), names, strict=True))
        return feature

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def step(self) -> float:
        """A round change to quote an odds ratio for: 1, unless that is a sliver or a leap."""
        return self.span if self.levels else sensible_step(self.span)

    def in_bulk(self, values: Floats) -> Mask:
        return (values >= self.low) & (values <= self.high)

    def spelt(self, value: float, beside: float | None = None) -> str:
        """With digits enough to place it in the bulk, and to tell it from the value `beside`."""
        precision = self.span / 1000
        if beside is not None and beside != value:
            precision = min(precision, abs(value - beside) / 2)
        if self.is_date:
            moment = np.datetime64(round(value * _MINUTES_A_DAY), "m")
            return str(moment if self.span < 10 else moment.astype("M8[D]")).replace("T", " ")
        return figure(round(value, -math.floor(math.log10(precision))), 15)


def figure(value: float, digits: int = 4) -> str:
    """A number as it is printed in a book: 2019, 45,000, −0.25, 3e−09."""
    value = float(f"{value:.{digits}g}") + 0.0  # adding 0 turns −0 into 0
    if abs(value) >= 1e10:
        return np.format_float_scientific(value, trim="-").replace("-", "−")
    return format(value, ",.15g" if abs(value) >= 10_000 else ".15g").replace("-", "−")
