"""A mixed model's rows, in the order of one grouping and in coordinates that are well scaled.

The likelihood's *parameters* are the coefficients of the fixed columns, then the factor's entries.
The fixed columns are whitened by the fit without random effects, whose log odds are the offset. So
zero is that fit, a unit is one of its standard errors, and dependent columns are gone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Protocol

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.source import MemorySource
from logitkit.families.mixed import RandomLayout
from logitkit.kernels import link
from logitkit.kernels.mixed import place_by_group
from logitkit.kernels.quadrature import PADDING
from logitkit.solve.maximum import Optimum


class Point(NamedTuple):
    parameters: Floats
    loss: float
    gradient: Floats
    hessian: Floats
    #: Whether the Hessian is the loss's own, and not only near it.
    exact: bool
    #: How far the loss may be from what a closer computation would give.
    noise: float


class Effects(NamedTuple):
    """A grouping's standard normal effects given its rows: groups by effects (by effects)."""

    modes: Floats
    covariances: Floats


class Likelihood(Protocol):
    rows: "MixedRows"

    @property
    def most_points(self) -> int:
        """For each effect, in any group. 1 is Laplace's approximation."""

    @property
    def error(self) -> float:
        """At the last point, about the most by which any group's integral is off, if known."""

    def at(self, parameters: Floats, rough: bool = False) -> Point:
        """A `rough` point is quicker, and good for a step from far away."""

    def gradient(self, parameters: Floats) -> Floats:
        """Close to the last point."""

    def effects(self, parameters: Floats) -> list[Effects]: ...


@dataclass
class MixedRows:
    layout: RandomLayout
    #: Rows, and `PADDING` more of zeros, by the fixed columns and then the random ones.
    columns: Floats
    offset: Floats
    y: Floats
    weight: Floats
    weighted: bool
    #: Groupings by rows, and each grouping's number of groups.
    groups: Ints
    counts: tuple[int, ...]
    #: The grouping with the most effects in all. Its groups' rows are consecutive, from `starts`.
    main: int
    starts: Ints

    @classmethod
    def of(cls, plain: Optimum, layout: RandomLayout, counts: tuple[int, ...]) -> "MixedRows":
        blocks = list(plain.objective.design.source)
        groups = np.concatenate([_groups(block).T for block in blocks], axis=1)
        main = int((np.bincount(layout.grouping) * counts).argmax())
        starts = np.zeros(counts[main] + 1, np.intp)
        np.bincount(groups[main], minlength=counts[main]).cumsum(out=starts[1:])
        n, fixed = groups.shape[1], plain.root.shape[1]
        places = np.empty(n, np.intp)
        place_by_group(groups[main].astype(np.intp), starts.copy(), places)
        columns = np.empty((n + PADDING, fixed + len(layout.grouping)))
        columns[n:] = 0.0
        weighted = any(b.weight is not None and (b.weight != 1).any() for b in blocks)
        rows = cls(
            layout, columns, np.empty(n), np.empty(n), np.ones(n), weighted,
            np.empty(groups.shape, np.intp), counts, main, starts,
        )  # fmt: skip
        rows.groups[:, places] = groups
        ends = accumulate(map(len, blocks))
        parts = [(b, places[end - len(b) : end]) for b, end in zip(blocks, ends, strict=True)]
        MemorySource[tuple[Block, Ints]](parts).map(lambda part: rows._fill(plain, *part))
        return rows

    def _fill(self, plain: Optimum, block: Block, places: Ints) -> None:
        self.offset[places] = products.scores(block, plain.theta)
        self.y[places] = block.outcomes()
        if block.weight is not None:
            self.weight[places] = block.weight
        self.columns[places, self.n_fixed :] = self.layout.whitened(block)
        for part, whitened in products.times(block, plain.root):
            self.columns[places[part], : self.n_fixed] = whitened

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def n_fixed(self) -> int:
        return int(self.columns.shape[1]) - len(self.layout.grouping)

    @cached_property
    def size(self) -> int:
        return self.n_fixed + len(self.layout.entries.T)

    @property
    def fixed(self) -> Floats:
        return self.columns[: len(self), : self.n_fixed]

    @property
    def random(self) -> Floats:
        return self.columns[: len(self), self.n_fixed :]

    def predictors(self, parameters: Floats) -> Floats:
        """The log odds without the random effects."""
        return self.offset + self.fixed @ parameters[: self.n_fixed]

    def terms(self, log_odds: Floats) -> Floats:
        """Each row's loss, and its first and second derivatives."""
        out = np.empty((3, len(self)))
        link.row_terms(log_odds, self.y, self.weight, out)
        return out

    def by_parameter(self, by_predictor: Floats, by_loading: Floats) -> Floats:
        """A gradient, from those by each row's predictor and loadings (its columns × factor)."""
        rows, across = self.layout.entries
        return np.append(by_predictor @ self.fixed, (self.random.T @ by_loading)[rows, across])

    def through_modes(
        self, log_odds: Floats, loadings: Floats, modes: Floats, sensitivity: Floats,
        solve: Callable[[Floats], Floats],
    ) -> Floats:  # fmt: skip
        """The gradient of a function of the modes and of their curvature H, which both move.

        Args:
            log_odds: At the modes.
            modes: Like `loadings` and `sensitivity`, rows by effects.
            sensitivity: A times each row's loadings, where the function changes by tr(A dH).
            solve: From what the rows add to the function's gradient by the modes, to H⁻¹ times
                all of that gradient, by row again.
        """
        _, residual, curvature = self.terms(log_odds)
        skew = -curvature * np.tanh(log_odds / 2)  # the curvature's derivative
        through_curvature = skew * np.einsum("ij,ij->i", loadings, sensitivity)
        adjoint = solve(through_curvature[:, None] * loadings)
        by_predictor = through_curvature - curvature * np.einsum("ij,ij->i", loadings, adjoint)
        by_loading = by_predictor[:, None] * modes - residual[:, None] * adjoint
        return self.by_parameter(by_predictor, by_loading + 2 * curvature[:, None] * sensitivity)

    def rough_variances(self) -> Floats:
        """Each effect's, from how much more its groups' scores vary than they would without it."""
        _, residual, curvature = self.terms(self.offset)
        variances = np.empty(len(self.layout.grouping))
        for effect, column in enumerate(self.random.T):
            groups = self.groups[self.layout.grouping[effect]]
            score = np.bincount(groups, residual * column)
            information = np.bincount(groups, curvature * column * column)
            weight = np.square(1 / (2 + information))
            excess = weight @ (np.square(score) - information)
            variances[effect] = excess / max(float(weight @ np.square(information)), 1e-300)
        return variances


def _groups(block: Block) -> Ints:
    assert block.random_groups is not None
    return block.random_groups
