"""The curvature H = I + Z'WZ of all the groups' effects at once, where Z has the rows' loadings.

The main grouping's part of H is a small block C C' for each group, and is eliminated directly. The
*rest* of the effects are left with the Schur complement S, which is their own part less V'V. Here V
is C⁻¹ times the part between the two, and has an entry for each *link*: a main group and an effect
of the rest that share a row. Only S is handed to a library to factor.
"""

from functools import cached_property
from typing import Any

import numpy as np

from logitkit import lazy
from logitkit.arrays import Floats, Ints
from logitkit.errors import OptionError
from logitkit.kernels.mixed import subtract_gram, times_symmetric
from logitkit.solve.mixed.rows import MixedRows
from logitkit.solve.mixed.symmetric import Full, Sparse

#: The most effects of the rest that may be tied together by crossing. S can fill in wholly.
MOST_CROSSED = 15_000
#: S is held in full if it has at most this size, or if its factor is filled by this share.
_ALWAYS_FULL, _FILLED = 200, 0.15


class Pattern:
    """Where H has entries. Effects are numbered by grouping, the main one first, then by group."""

    def __init__(self, rows: MixedRows) -> None:
        layout, self.n_groups = rows.layout, rows.counts[rows.main]
        self.groups, self.main = rows.groups[rows.main], layout.effects_of(rows.main)
        self.rest = np.flatnonzero(layout.grouping != rows.main)
        #: By grouping, the numbers of its effects as groups by columns; and the same by row.
        self.numbers: dict[int, Ints] = {}
        self.by_row, self.size = np.empty((len(rows), len(layout.grouping)), np.intp), 0
        for grouping in sorted(range(len(rows.counts)), key=lambda k: k != rows.main):
            effects, count = layout.effects_of(grouping), rows.counts[grouping]
            numbers = self.size + np.arange(count * len(effects)).reshape(count, -1)
            self.by_row[:, effects] = numbers[rows.groups[grouping]]
            self.numbers[grouping], self.size = numbers, self.size + numbers.size
        self.n_main = self.n_groups * len(self.main)
        self.n_rest, in_rest = self.size - self.n_main, self.by_row[:, self.rest] - self.n_main
        links, self.link = np.unique(
            self.groups[:, None] * self.n_rest + in_rest, return_inverse=True
        )
        self.link_groups, self.link_columns = np.divmod(links, max(self.n_rest, 1))
        self.link_starts = self.link_groups.searchsorted(np.arange(self.n_groups + 1))
        self.storage = self._choose_storage()
        #: Rows by pairs of the rest's effects: the pair's place in S.
        self.pairs = self.places(in_rest)
        self.diagonal = self.storage.places(np.arange(self.n_rest) * (self.n_rest + 1))

    def places(self, effects: Ints) -> Ints:
        """For each row of numbers among the rest, a square of where their pairs are in S."""
        a, b = effects[:, :, None], effects[:, None, :]
        return self.storage.places(np.maximum(a, b) * self.n_rest + np.minimum(a, b))

    def links(self, values: Floats) -> Any:
        """The sparse matrix of main groups by the rest's effects that has a value for each link."""
        shape = self.n_groups, self.n_rest
        return lazy.sparse.csr_array((values, self.link_columns, self.link_starts), shape)

    def _choose_storage(self) -> Full | Sparse:
        size, sizes = self.n_rest, np.diff(self.link_starts)
        crowded = sizes @ sizes > _FILLED * size * size
        if size <= _ALWAYS_FULL or (crowded and size <= MOST_CROSSED / 4):
            return Full(size)
        links = self.links(np.ones(len(self.link_columns)))
        if sizes.max() > len(self.rest):  # crossed, since a nested group links to one of each
            ends = self.link_columns, self.link_columns[self.link_starts[self.link_groups]]
            graph = lazy.sparse.csr_array((links.data, ends), (size, size))
            tied = np.bincount(
                lazy.sparse.csgraph.connected_components(graph, directed=False)[1]
            ).max()
            if tied > MOST_CROSSED:
                raise OptionError(
                    f"Besides the grouping with the most effects, {tied:,} effects are crossed "
                    f"with one another, and the limit is {MOST_CROSSED:,}. Leave a grouping out."
                )
        rows, columns = (links.T @ links).nonzero()
        keys = np.sort((rows.astype(np.int64) * size + columns)[rows >= columns])
        if size <= MOST_CROSSED and 2 * len(keys) > _FILLED * size * size:
            return Full(size)
        sparse = Sparse(size, keys)
        return Full(size) if size <= MOST_CROSSED and sparse.filled_share > _FILLED else sparse


class Curvature:
    """H, factored."""

    def __init__(self, pattern: Pattern, loadings: Floats, weight: Floats) -> None:
        self._pattern, groups = pattern, pattern.groups
        main, self._rest = loadings[:, pattern.main], loadings[:, pattern.rest]
        blocks = _outer_sums(groups, main * weight[:, None], main, pattern.n_groups)
        cholesky = np.linalg.cholesky(blocks + np.eye(len(pattern.main)))
        self._inverse = np.linalg.inv(cholesky)
        #: Each row's main loadings times C⁻¹.
        self._whitened: Floats = np.einsum("iab,ib->ia", self._inverse[groups], main)
        weighted, n_links = self._rest * weight[:, None], len(pattern.link_columns)
        #: V, as main effects by links.
        self._links = np.array(
            [
                np.bincount(pattern.link.ravel(), (column[:, None] * weighted).ravel(), n_links)
                for column in self._whitened.T
            ],
            np.float64,
        )
        self._matrices = list(map(pattern.links, self._links))
        self._transposes = [matrix.T for matrix in self._matrices]
        self._schur = pattern.storage.factor(self._schur_complement(weighted))
        pivots = cholesky.diagonal(axis1=1, axis2=2)
        self.log_determinant = 2 * float(np.log(pivots).sum()) + self._schur.log_determinant

    def _schur_complement(self, weighted: Floats) -> Floats:
        pattern, storage = self._pattern, self._pattern.storage
        a, b = np.tril_indices(len(pattern.rest))
        products = weighted[:, a] * self._rest[:, b]
        sums = np.bincount(pattern.pairs[:, a, b].ravel(), products.ravel(), storage.length)
        values = sums.astype(np.float64, copy=False)  # sums of nothing come as integers
        values[pattern.diagonal] += 1.0
        for links in self._links:
            subtract_gram(
                pattern.link_starts, pattern.link_columns, links, storage.size, storage.keys, values
            )
        return values

    def solve(self, right: Floats) -> Floats:
        """H⁻¹ times a vector, or a matrix."""
        pattern, more = self._pattern, right.shape[1:]
        by_group = right[: pattern.n_main].reshape(pattern.n_groups, -1, *more)
        main = np.einsum("gab,gb...->ag...", self._inverse, by_group)
        through_main = sum(v @ own for v, own in zip(self._transposes, main, strict=True))
        rest = self._schur.solve(right[pattern.n_main :] - through_main)
        left = [own - v @ rest for v, own in zip(self._matrices, main, strict=True)]
        main = np.einsum("gba,bg...->ga...", self._inverse, left)
        return np.concatenate([main.reshape(-1, *more), rest])

    @cached_property
    def _inverse_parts(self) -> tuple[Floats, Floats, Floats]:
        """S⁻¹ on its pattern, V S⁻¹ by link, and each main group's block of I + V S⁻¹ V'."""
        pattern, storage = self._pattern, self._pattern.storage
        inverse, solved = self._schur.inverse(), np.zeros_like(self._links)
        for links, out in zip(self._links, solved, strict=True):
            times_symmetric(
                pattern.link_starts, pattern.link_columns, links, storage.size, storage.keys,
                inverse, out,
            )  # fmt: skip
        blocks = _outer_sums(pattern.link_groups, self._links.T, solved.T, pattern.n_groups)
        return inverse, solved.T, blocks + np.eye(len(pattern.main))

    def times_loadings(self) -> Floats:
        """H⁻¹ times each row's loadings, at that row's own effects."""
        pattern, (inverse, solved, blocks) = self._pattern, self._inverse_parts
        out, solved = np.empty(pattern.by_row.shape), solved[pattern.link]
        out[:, pattern.rest] = np.einsum("icd,id->ic", inverse[pattern.pairs], self._rest)
        out[:, pattern.rest] -= np.einsum("ica,ia->ic", solved, self._whitened)
        main = np.einsum("iab,ib->ia", blocks[pattern.groups], self._whitened)
        main -= np.einsum("ica,ic->ia", solved, self._rest)
        out[:, pattern.main] = np.einsum("iba,ib->ia", self._inverse[pattern.groups], main)
        return out

    def covariances(self, grouping: int) -> Floats:
        """Each group's block of H⁻¹."""
        pattern, (inverse, _, blocks) = self._pattern, self._inverse_parts
        numbers = pattern.numbers[grouping]
        if numbers[0, 0] >= pattern.n_main:
            return inverse[pattern.places(numbers - pattern.n_main)]
        return self._inverse.transpose(0, 2, 1) @ blocks @ self._inverse


def _outer_sums(groups: Ints, left: Floats, right: Floats, count: int) -> Floats:
    """Each group's sum of its rows' outer products, which is symmetric."""
    out = np.empty((count, left.shape[1], left.shape[1]))
    for a, b in zip(*np.tril_indices(left.shape[1]), strict=True):
        out[:, a, b] = out[:, b, a] = np.bincount(groups, left[:, a] * right[:, b], count)
    return out
