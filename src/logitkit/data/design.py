"""A design: a source of centred blocks, with the totals that the solver plans by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints, least
from logitkit.data import copies, products
from logitkit.data.block import NOTHING, Block, join, part_bounds
from logitkit.data.source import MemorySource, Source
from logitkit.errors import DataError
from logitkit.kernels import budget
from logitkit.kernels.rows import choose_rows

#: The size of a sample that is brought here from disk or from a cluster.
SAMPLED_VALUES = 4e6
#: A centre may be this many times as large as a value that it is taken from.
_FAR = 1e5


class Drawn(NamedTuple):
    """A sample of a source, and its `least_share`."""

    rows: Block
    source: Source[Block]
    least_share: float


@dataclass
class DesignMatrix:
    source: Source[Block]
    #: What the blocks subtract from their dense columns. Centring keeps x + 1.7e9 as good as x.
    centre: Floats
    width: int
    intercept: bool
    n_rows: int
    #: Coded and sparse entries in an average row.
    sparse_per_row: float
    #: The total weight of each class.
    class_weights: Floats
    total_weight: float
    has_offset: bool
    has_trials: bool
    #: The relative rounding error of the stored columns.
    precision: float
    #: Where rounds are costly, a sample that was drawn while the rows were being counted.
    drawn: Drawn | None = None
    #: Of a sample, the least share of a row's weight here that is its own, or 0 if unknown.
    least_share: float = 1.0

    @property
    def values_per_row(self) -> float:
        return len(self.centre) + self.sparse_per_row

    def derive(self, function: Callable[[Block], Block]) -> "DesignMatrix":
        """The same columns and centre with other weights or offsets: a fold, say."""
        return design_matrix(
            self.source.derive(function), len(self.class_weights), self.intercept, self.centre
        )

    def without_columns(self) -> "DesignMatrix":
        """The constant alone, with the same outcomes, weights and offsets."""
        source, drawn = self.source.derive(without_columns), self.drawn
        drawn = drawn and drawn._replace(rows=without_columns(drawn.rows))
        return replace(
            self, source=source, centre=NOTHING, width=1, sparse_per_row=0.0, drawn=drawn
        )

    def moments(self) -> tuple[Floats, Floats]:
        """Each slot's weighted mean, after centring, and standard deviation (divisor n)."""
        sums, squares = self.source.sum(lambda block: products.moments(block, block.weights()))
        mean, mean_square = sums / sums[0], squares / sums[0]
        variance = mean_square - mean**2
        # Sparse columns, and any without an intercept, are not centred, and may have cancelled.
        far = 1 + np.flatnonzero((variance < 1e-6 * mean_square)[1:])
        if len(far):
            middle = mean[far]
            shift, square = self.source.sum(lambda b: _moments_about(b, far, middle)) / sums[0]
            variance[far] = square - shift**2
        return mean, np.sqrt(np.where(variance > 1e-24 * mean_square, variance, 0.0))

    def sample(self, rows: float) -> "DesignMatrix":
        """About `rows` rows in memory, weighted to stand for all, rare classes favoured."""
        # A class with fewer rows than its share leaves the rest of that share to the others.
        counts = self.class_weights * (self.n_rows / self.total_weight)
        filled = np.minimum(counts, rows / np.count_nonzero(counts)).sum()
        rates = _rates(self.class_weights, rows * rows / filled)
        if self.source.in_memory:
            blocks, least_share = self._sample_in_memory(rates)
        else:
            drawn = self.drawn or _drawn(
                self.source.map(lambda block: _Pick.of(block, rates).taken()),
                self.source,
                self.centre,
            )
            # Once the rows have been changed, the sample is only like them.
            least_share = drawn.least_share if drawn.source is self.source else 0.0
            blocks = [drawn.rows]
        return replace(
            self, source=MemorySource(blocks), n_rows=sum(map(len, blocks)), drawn=None,
            least_share=least_share,
        )  # fmt: skip

    def _sample_in_memory(self, rates: Floats) -> tuple[list[Block], float]:
        picks = self.source.map(lambda block: _Pick.of(block, rates))
        weights = np.concatenate([pick.weights for pick in picks])
        # Tiny parts would spend their time adding up Hessians.
        most_parts = max(len(weights) // (8 * self.width), 2)
        parts = min(len(part_bounds(len(weights), self.values_per_row)), most_parts)
        blocks = copies.of_rows([(pick.block, pick.rows) for pick in picks], parts)
        by_block = zip(blocks, copies.cut(weights, list(map(len, blocks))), strict=True)
        least_share = min(pick.least_share for pick in picks)
        return [block.replace(weight=weight) for block, weight in by_block], least_share


def uncentred(coef: Floats, centre: Floats) -> Floats:
    """Coefficients by slot (along the first axis) for the columns as the user gave them."""
    result = coef.copy()
    result[0] -= centre @ coef[1 : 1 + len(centre)]
    return result


def without_columns(block: Block) -> Block:
    nothing = np.empty((len(block), 0))
    return block.replace(dense=nothing, codes=None, sparse=None, centre=None, width=1)


def _moments_about(block: Block, slots: Ints, middle: Floats) -> Floats:
    """Some slots' weighted sums and sums of squares, once `middle` is subtracted."""
    front, weight, out = 1 + block.dense.shape[1], block.weights(), np.zeros((2, len(slots)))
    for part, tile, rest in products.pieces(block, max(2_000_000 // (front + len(slots)), 1)):
        values = tile[:, slots[slots < front]]
        if rest is not None:
            values = np.hstack([values, rest[:, slots[slots >= front] - front].toarray()])
        values = values - middle
        out += [weight[part] @ values, weight[part] @ np.square(values)]
    return out


def _rates(class_weights: Floats, rows: float) -> Floats:
    """A class's part in the gradient's variance is about equal whatever its size."""
    present = class_weights > 0
    rates: Floats = rows / max(int(present.sum()), 1) / np.where(present, class_weights, np.inf)
    return rates


class _Pick(NamedTuple):
    """The rows of a block that are in a sample, and their weights there."""

    block: Block
    rows: Ints
    weights: Floats
    least_share: float

    @classmethod
    def of(cls, block: Block, rates: Floats) -> "_Pick":
        rows, weights = np.empty(len(block), np.int64), np.empty(len(block))
        first = block.positions[0] if block.positions is not None and len(block) else block.start
        phase = float(first) * 2**0.5 % 1
        # Column-major rows cost a cache line each, unless they are taken in runs.
        run = 8 if block.dense.strides[0] < block.dense.strides[1] else 1
        weight = NOTHING if block.weight is None else block.weight
        count = choose_rows(block.outcomes(), weight, rates, phase, run, rows, weights)
        rows, weights = rows[:count].copy(), weights[:count].copy()
        own = 1.0 if block.weight is None else block.weight[rows]
        bare = block.replace(weight=None, trials=None, cluster=None)
        return cls(bare, rows, weights, float((own / weights).min(initial=1.0)))

    def taken(self) -> tuple[Block, float]:
        return self.block.take(self.rows).replace(weight=self.weights), self.least_share


class _Census(NamedTuple):
    n_rows: int
    n_sparse: int
    class_weights: Floats
    #: By block: middle values, width, the dtype's size, and whether it has offsets and trials.
    layouts: list[tuple[Floats | None, int, int, bool, bool]]
    samples: list[tuple[Block, float]]


def design_matrix(
    source: Source[Block], classes: int = 2, intercept: bool = True, centre: Floats | None = None
) -> DesignMatrix:
    """Count a source's rows and choose its centre: one round, which reads few rows of X."""
    source = source.store() if source.in_memory else source
    centring = intercept and centre is None
    drawing = 0.0 if source.in_memory or centre is not None else SAMPLED_VALUES / source.n_parts
    census = source.sum(lambda block: _count(block, classes, centring, drawing))
    _, width, itemsize, has_offset, has_trials = census.layouts[0]
    if centre is None:
        middles = [layout[0] for layout in census.layouts if layout[0] is not None]
        if not middles:
            raise DataError("There are no rows to fit: every one is missing or has zero weight.")
        centre = middles[0] if len(middles) == 1 else _middle(np.array(middles))
    budget.expect_fit(census.n_rows * len(centre) + census.n_sparse)
    fixed = centre
    source = source.derive(lambda block: block.replace(centre=fixed))
    if isinstance(source, MemorySource):
        source = MemorySource(list(source))
    return DesignMatrix(
        source, centre, width, intercept, census.n_rows, census.n_sparse / max(census.n_rows, 1),
        census.class_weights, float(census.class_weights.sum()), has_offset, has_trials,
        2.0**-52 if itemsize == 8 else 2.0**-23,
        _drawn(census.samples, source, centre) if census.samples else None,
    )  # fmt: skip


def _drawn(taken: list[tuple[Block, float]], source: Source[Block], centre: Floats) -> Drawn:
    blocks, shares = zip(*taken, strict=True)
    return Drawn(join(blocks).replace(centre=centre), source, min(shares))


def _count(block: Block, classes: int, centring: bool, drawing: float) -> _Census:
    """`drawing` is how many values to take as a sample."""
    y, weight, (n, columns) = block.outcomes(), block.weight, block.dense.shape
    if classes > 2:
        class_weights = np.bincount(y.astype(np.intp), weight, classes).astype(np.float64)
    elif weight is None:
        events = y.sum()
        class_weights = np.array([n - events, events])
    else:
        class_weights = np.array([(weight * (1 - y)).sum(), (weight * y).sum()])
    middle: Floats | None = np.zeros(columns)
    if centring:
        step = n // 16 | 1
        rows = block.dense[::step]
        if weight is not None and not weight[::step].all():
            counted = np.flatnonzero(weight)
            rows = block.dense[counted[:: len(counted) // 16 | 1]]
        middle = _middle(rows) if len(rows) else None
    n_sparse = 0 if block.codes is None else block.codes.size
    n_sparse += 0 if block.sparse is None else len(block.sparse.data)
    has = block.offset is not None, block.trials is not None
    layout = middle, block.width, block.dense.itemsize, *has
    rows_wanted = drawing / (columns + n_sparse / max(n, 1) + 8)
    samples = [_Pick.of(block, _rates(class_weights, rows_wanted)).taken()] if drawing else []
    return _Census(n, n_sparse, class_weights, [layout], samples)


def _middle(rows: Floats) -> Floats:
    """A median, not a mean: outliers do not move it, and whole numbers stay whole."""
    middle = np.array(np.sort(rows, axis=0)[len(rows) // 2], np.float64)
    if least(-np.abs(middle)) < -_FAR:
        # A common code such as 999999999 can be the median, and would erase the others' digits.
        sizes = np.where(rows != 0, np.abs(rows), np.inf)
        smallest = rows[sizes.argmin(axis=0), np.arange(len(middle))]
        middle = np.where(np.abs(middle) / _FAR > sizes.min(axis=0), smallest, middle)
    return middle
