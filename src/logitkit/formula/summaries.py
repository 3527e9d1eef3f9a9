"""Summaries of all the rows in bounded memory, gathered in shared rounds over a source.

Whatever must be learnt is a generator. It yields a function of a frame and its weights, and is
sent that function's results added over the parts. `together` lets many share each round.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from logitkit.arrays import Array, Floats
from logitkit.formula.counts import fractional, snapped
from logitkit.formula.expression import Expression, evaluate, evaluate_checked, numbers_in
from logitkit.formula.operations import HUGE
from logitkit.tables.columns import Frame, Labels

Learnt = TypeVar("Learnt")
Request: TypeAlias = Callable[[Frame, Floats | None], Any]
Learning: TypeAlias = Generator[Request, Any, Learnt]
Values: TypeAlias = Callable[[Frame], Floats]

MAX_BINS = 1 << 16
_SIGN = np.uint64(1 << 63)


def together(
    learners: Sequence[Learning[Any]], adapt: Callable[[Request], Request] = lambda request: request
) -> Learning[list[Any]]:
    """The results of learners that share their rounds. `adapt` may change what each round does."""
    results: list[Any] = [None] * len(learners)
    answers: dict[int, Any] = dict.fromkeys(range(len(learners)))
    while True:
        requests = {}
        for index, answer in answers.items():
            try:
                requests[index] = learners[index].send(answer)
            except StopIteration as stop:
                results[index] = stop.value
        if not requests:
            return results
        totals = yield adapt(_all_of(tuple(requests.values())))
        answers = dict(zip(requests, totals, strict=True))


def _all_of(requests: tuple[Request, ...]) -> Request:
    return lambda frame, weights: tuple(request(frame, weights) for request in requests)


def by_trials(learner: Learning[Learnt], trials: str | None) -> Learning[Learnt]:
    """`learner`, to which a row of counts weighs as much as its trials would in rows of their own.

    That is for the shares of levels. Knots and scales go by the rows, as in R.
    """
    if trials is None:
        return (yield from learner)

    def weighted(request: Request) -> Request:
        return lambda frame, weights: request(
            frame, snapped(numbers_in(frame, trials)) * (1.0 if weights is None else weights)
        )

    results: list[Learnt] = yield from together([learner], weighted)
    return results[0]


def weight_unit(sampling: bool) -> Learning[float]:
    """The weight that counts as one row: 1 among frequencies, and else the mean weight."""

    def add_up(frame: Frame, weights: Floats | None) -> tuple[int, float, int]:
        if weights is None:
            return len(frame), len(frame), 0
        return len(frame), float(weights.sum()), int(np.count_nonzero(fractional(weights)))

    n_rows, total, n_fractional = yield add_up
    return total / n_rows if n_rows and (sampling or n_fractional) else 1.0


@dataclass(slots=True)
class Moments:
    rows: int = 0
    weight: float = 0.0
    mean: float = 0.0
    #: The weighted sum of squares about the mean, if asked for.
    squares: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    binary: bool = True

    @classmethod
    def of(cls, x: Floats, weights: Floats | None, squares: bool = False) -> Moments:
        if not len(x):
            return cls()
        low, high = float(x.min()), float(x.max())
        total = len(x) if weights is None else float(weights.sum())
        if max(-low, high) > HUGE:  # the caller refuses such rows, and their sum could overflow
            return cls(len(x), total, low=low, high=high, binary=False)
        mean = float((x if weights is None else x * weights).sum()) / total
        spread = float(np.average((x - mean) ** 2, weights=weights)) * total if squares else 0.0
        binary = low in (0, 1) and high in (0, 1) and bool(((x == 0) | (x == 1)).all())
        return cls(len(x), total, min(max(mean, low), high), spread, low, high, binary)

    def __add__(self, other: Moments) -> Moments:
        if not self.rows or not other.rows:
            return self if self.rows else other
        weight, gap = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        return Moments(
            self.rows + other.rows,
            weight,
            self.mean + gap * share,
            self.squares + other.squares + gap * gap * self.weight * share,
            min(self.low, other.low),
            max(self.high, other.high),
            self.binary and other.binary,
        )


def values_of(name: str, expression: Expression) -> Values:
    """A factor's numbers, which every row must have."""

    def values(frame: Frame) -> Floats:
        column = evaluate_checked(name, expression, frame)
        return evaluate(expression, frame) if isinstance(column, Labels) else column.values

    return values


def moments_of(name: str, expression: Expression) -> Learning[Moments]:
    values = values_of(name, expression)
    moments: Moments = yield lambda frame, weights: Moments.of(values(frame), weights, True)
    return moments


@dataclass(frozen=True)
class Histogram:
    """Weights by the leading bits of values: as many bits as fit, and all if values are few."""

    shift: int
    bins: Array
    weights: Floats
    rows: int

    @classmethod
    def of(cls, keys: Array, weights: Floats | None, shift: int = 0, rows: int = 0) -> Histogram:
        rows = rows or len(keys)
        if weights is None:
            keys, weights = np.sort(keys), np.ones(len(keys))
        else:
            order = np.argsort(keys, kind="stable")
            keys, weights = keys[order], weights[order]
        # Neighbours fall in one bin once every bit in which they differ has been shifted out.
        differences, extra = keys[1:] ^ keys[:-1], 0
        if len(differences) >= MAX_BINS:
            extra = int(np.partition(differences, -MAX_BINS)[-MAX_BINS]).bit_length()
        starts = np.flatnonzero(np.append(len(keys), differences >> np.uint64(extra)))
        sums = np.add.reduceat(weights, starts) if len(keys) else weights
        return cls(shift + extra, keys[starts] >> np.uint64(extra), sums, rows)

    def __add__(self, other: Histogram) -> Histogram:
        shift = max(self.shift, other.shift)
        keys = np.concatenate([h.bins >> np.uint64(shift - h.shift) for h in (self, other)])
        weights = np.concatenate([self.weights, other.weights])
        return Histogram.of(keys, weights, shift, self.rows + other.rows)


def _keys(x: Floats) -> Array:
    """Unsigned integers in the order of the numbers."""
    bits = (x + 0.0).view(np.uint64)
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _numbers(keys: Array) -> Floats:
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64)


def _histogram(values: Values, low: float, high: float) -> Learning[Histogram]:
    def request(frame: Frame, weights: Floats | None) -> Histogram:
        x = values(frame)
        inside = (x >= low) & (x <= high)
        return Histogram.of(_keys(x[inside]), None if weights is None else weights[inside])

    histogram: Histogram = yield request
    return histogram


@dataclass(frozen=True)
class Distribution:
    """The values from `low` to `high`, with each row repeated as its weight says.

    Its histogram answers exactly if there are at most `MAX_BINS` different values. Otherwise each
    further round narrows an answer down to one of that many bins.
    """

    values: Values
    low: float
    high: float
    histogram: Histogram
    #: The weight that counts as one row.
    unit: float

    @classmethod
    def of(cls, values: Values, low: float, high: float, sampling: bool) -> Learning[Distribution]:
        found = yield from together([_histogram(values, low, high), weight_unit(sampling)])
        return cls(values, low, high, *found)

    @property
    def size(self) -> float:
        return float(self.histogram.weights.sum()) / self.unit

    def distinct(self) -> Floats | None:
        """The different values in order, unless they are very many."""
        return None if self.histogram.shift else _numbers(self.histogram.bins)

    def above(self, value: float) -> Learning[Distribution]:
        return self._between(math.nextafter(value, math.inf), self.high)

    def below(self, value: float) -> Learning[Distribution]:
        return self._between(self.low, math.nextafter(value, -math.inf))

    def quantiles(self, shares: Floats | Sequence[float]) -> Learning[Floats]:
        """As NumPy and R define them by default; none if there are no rows."""
        if not self.histogram.rows:
            return np.empty(0)
        ranks = max(self.size - 1, 0.0) * np.asarray(shares)
        # A rank that is whole but for rounding means that row's own value.
        ranks = np.where(np.isclose(ranks, np.rint(ranks), 1e-14, 1e-14), np.rint(ranks), ranks)
        below = np.floor(ranks)
        # Just short of each row's middle, where weights such as 0.5 would leave rounding to decide.
        wanted = (np.concatenate([below, below + 1]) + 0.4999) * self.unit
        lower, upper = np.split((yield from self._at_ranks(wanted)), 2)
        result: Floats = lower + (upper - lower) * (ranks - below)
        return result

    def frequent(self, share: float) -> Learning[list[float]]:
        """The values that each have at least this share of the rows."""
        return self._frequent(share, float(self.histogram.weights.sum()))

    def _frequent(self, share: float, total: float) -> Learning[list[float]]:
        places = np.flatnonzero(self.histogram.weights / total >= share)
        if (distinct := self.distinct()) is not None:
            return list(distinct[places])
        bins = yield from together([self._bin(place) for place in places.tolist()])
        found = yield from together([one._frequent(share, total) for one in bins])
        return [value for values in found for value in values]

    def _at_ranks(self, ranks: Floats) -> Learning[Floats]:
        weights = self.histogram.weights
        ends = np.cumsum(weights)
        places = np.minimum(np.searchsorted(ends, ranks), len(ends) - 1)
        if not self.histogram.shift:
            return _numbers(self.histogram.bins[places])

        def within(place: int) -> Learning[Floats]:
            finer = yield from self._bin(place)
            rest = ranks[places == place] - (ends[place] - weights[place])
            return (yield from finer._at_ranks(rest))

        result = np.empty(len(ranks))
        needed = np.unique(places).tolist()
        found = yield from together(list(map(within, needed)))
        for place, values in zip(needed, found, strict=True):
            result[places == place] = values
        return result

    def _bin(self, place: int) -> Learning[Distribution]:
        shift = self.histogram.shift
        key = int(self.histogram.bins[place]) << shift
        start, stop = _numbers(np.array([key, key + (1 << shift) - 1], np.uint64))
        return self._between(max(self.low, start), min(self.high, stop))

    def _between(self, low: float, high: float) -> Learning[Distribution]:
        histogram = yield from _histogram(self.values, low, high)
        return replace(self, low=low, high=high, histogram=histogram)


def quantiles(
    values: Values, shares: Floats, low: float, high: float, sampling: bool
) -> Learning[Floats]:
    distribution = yield from Distribution.of(values, low, high, sampling)
    return (yield from distribution.quantiles(shares))
