"""What one round over scored rows collects: exact sums, and a ranking for each event."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array, Floats, Ints
from logitkit.data.block import NOTHING
from logitkit.data.source import Source, add
from logitkit.evaluate.ranking import Ranking, merge, rank
from logitkit.families.family import to_probabilities
from logitkit.kernels import link
from logitkit.lazy import special

#: Distinct scores kept exactly, over all classes, for rows that are streamed or on a cluster.
MOST_SCORES_STREAMED = 1 << 20
#: The same for several classes in memory. Two classes in memory are always exact.
MOST_SCORES_IN_MEMORY = 1 << 25
_FEWEST_SCORES = 256
_LARGEST_SCORE = 1e150


class Scored(NamedTuple):
    #: Log odds; for more than two classes, a column each.
    scores: Floats
    y: Floats
    weight: Floats | None
    cluster: Ints | None = None
    #: How many rows were left out because the model cannot say what their scores are.
    not_estimable: int = 0
    #: Each row's place in the user's data.
    positions: Ints | None = None

    def weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weight is None else np.ascontiguousarray(self.weight)

    def take(self, rows: Ints) -> "Scored":
        def taken(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        weight, cluster = taken(self.weight), taken(self.cluster)
        return Scored(self.scores[rows], self.y[rows], weight, cluster, 0, taken(self.positions))


def joined(parts: Sequence[Scored]) -> Scored:
    """The rows of several parts as one."""
    parts = [part for part in parts if len(part.y)] or parts[:1]
    if len(parts) == 1:
        return parts[0]

    def whole(name: str) -> Any:
        values = [getattr(part, name) for part in parts]
        return None if values[0] is None else np.concatenate(values)

    return Scored(
        whole("scores"), whole("y"), whole("weight"), whole("cluster"), 0, whole("positions")
    )


class Sums(NamedTuple):
    rows: int
    #: How many of them have a cluster.
    clustered: int
    not_estimable: int
    squared_weights: float
    #: The weight of the pairs of an event and a non-event that are trials of one row.
    same_row_pairs: float
    loss: float
    brier: float
    #: Observed classes by predicted classes.
    confusion: Floats


class Totals(NamedTuple):
    sums: Sums
    #: For the event, or for each class against the rest: rankings that are yet to be merged.
    pieces: list[list[Ranking]]
    #: How many entries each merged ranking may have.
    most: float

    def join(self, other: "Totals") -> "Totals":
        def thinned(pieces: list[Ranking]) -> list[Ranking]:
            crowded = sum(len(piece.scores) for piece in pieces) > 1.5 * self.most
            return [merge(pieces, self.most)] if crowded else pieces

        pieces = [thinned(a + b) for a, b in zip(self.pieces, other.pieces, strict=True)]
        return Totals(add(self.sums, other.sums), pieces, self.most)

    def rankings(self) -> list[Ranking]:
        return [merge(pieces, self.most) for pieces in self.pieces]


def collect(source: Source[Scored], classes: int, threshold: float, folds: int = 1) -> Totals:
    """One round. Memory is bounded, for all `folds` together, unless the rows are in memory."""
    if classes == 2 and source.in_memory:
        parts, sums = source.sum(lambda part: ([part], _binary_sums(part, threshold)))
        rows = joined([Scored(*part[:3]) for part in parts])
        return Totals(sums, [[rank(_bounded(rows.scores), rows.y, rows.weight)]], math.inf)
    budget = MOST_SCORES_IN_MEMORY if source.in_memory else MOST_SCORES_STREAMED
    most = max(budget // folds // (1 if classes == 2 else classes), _FEWEST_SCORES)

    def on_part(part: Scored) -> Totals:
        if classes > 2:
            return _class_totals(part, most)
        ranking = merge([rank(_bounded(part.scores), part.y, part.weight)], most)
        return Totals(_binary_sums(part, threshold), [[ranking]], most)

    return source.reduce(on_part, Totals.join)


def _bounded(scores: Floats) -> Floats:
    return scores.clip(-_LARGEST_SCORE, _LARGEST_SCORE)


def _binary_sums(part: Scored, threshold: float) -> Sums:
    z, y, weight = _bounded(part.scores), np.ascontiguousarray(part.y), part.weights()
    p, terms = to_probabilities(z), np.empty((3, len(z)))
    link.row_terms(z, y, weight, terms)
    events = weight * y
    others, called = weight - events, (p > threshold).astype(np.float64)
    uncalled = 1 - called
    confusion = np.array([[w @ uncalled, w @ called] for w in (others, events)])
    brier = float(others @ np.square(p) + events @ np.square(1 - p))
    sums = _sums(part, weight, float(terms[0].sum()), brier, confusion)
    return sums._replace(same_row_pairs=float(events @ others))


def _sums(part: Scored, weight: Floats, loss: float, brier: float, confusion: Floats) -> Sums:
    clustered = 0 if part.cluster is None else len(weight)
    squares = float(weight @ weight)
    return Sums(len(weight), clustered, part.not_estimable, squares, 0.0, loss, brier, confusion)


def _class_totals(part: Scored, most: int) -> Totals:
    y, weight = np.ascontiguousarray(part.y), part.weights()
    logits, p = np.array(part.scores.T, np.float64, order="C"), _class_probabilities(part)
    classes, observed = len(p), y.astype(np.intp)
    loss = link.softmax(logits, y, weight, np.empty_like(p))
    called, own = p.argmax(axis=0), p[observed, np.arange(len(y))]
    confusion = np.bincount(observed * classes + called, weight, classes**2).astype(np.float64)
    brier = float(weight @ (np.einsum("ki,ki->i", p, p) - 2 * own + 1))
    sums = _sums(part, weight, loss, brier, confusion.reshape(classes, classes))
    pieces = [[merge([rank(*pair, part.weight)], most)] for pair in _against_the_rest(p, y)]
    return Totals(sums, pieces, most)


def _class_probabilities(part: Scored) -> Floats:
    """Computed without the outcomes, on which rounding would depend: equal rows must stay tied."""
    p = np.array(part.scores.T, np.float64, order="C")
    link.softmax(p, NOTHING, NOTHING, np.empty((0, 0)))
    return p


def _against_the_rest(p: Floats, y: Floats) -> Iterator[tuple[Floats, Floats]]:
    for k in range(len(p)):
        yield special.logit(p[k]).clip(-750, 40), (y == k).astype(np.float64)


def as_ranked(part: Scored) -> Iterable[tuple[Floats, Floats]]:
    """The scores and outcomes that went into each of the rankings."""
    if part.scores.ndim == 1:
        return [(_bounded(part.scores), part.y)]
    return _against_the_rest(_class_probabilities(part), part.y)
