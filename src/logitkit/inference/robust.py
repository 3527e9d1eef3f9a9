"""Sandwich covariances, by the conventions of R's sandwich package (Zeileis 2006).

With FF' the inverse Hessian and s the scores, the covariance is F (Σ F's s'F) F'. The middle
factor is near the identity, so its root loses no digits however the columns are scaled.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.data.design import DesignMatrix
from logitkit.errors import DataError
from logitkit.families.binomial import BINOMIAL
from logitkit.families.family import Family
from logitkit.inference.fitted import copies
from logitkit.solve.maximum import Maximum, Optimum
from logitkit.solve.objective import Objective

#: Gives the number of each row's cluster, or of whatever else is one observation.
Units: TypeAlias = Callable[[Block], Ints]

#: Clusters × parameters summed in one round: 200 MB.
_MOST_SUMS = 25_000_000
#: A share of the largest variance that counts as next to none.
_NO_VARIANCE = 1e-8


def row_meat(optimum: Optimum, kind: str, sampling: bool) -> Floats:
    """The middle factor for independent rows, without any factor for degrees of freedom."""
    objective, theta, root = optimum.objective, optimum.theta, optimum.root
    family, power = objective.family, {"hc2": 0.5, "hc3": 1.0}.get(kind)
    whiten_first = optimum.factor.by_qr or family != BINOMIAL

    def on_block(block: Block) -> Floats:
        repeats, (residuals, of_extras) = copies(block, sampling), family.residuals(block, theta)
        each = np.divide(block.weights(), repeats, out=np.zeros(len(block)), where=repeats > 0)
        scale = each * np.sqrt(repeats)
        if power is not None:
            p = block.outcomes() - residuals[0]
            free = 1 - each * p * (1 - p) * products.quadratic_forms(block, root)
            if (free < 1e-9).any():
                raise DataError(
                    f"Row {block.row_positions()[free.argmin()] + 1} has a leverage of 1, so "
                    f"cov={kind!r} is undefined. Use 'hc0' or 'hc1'."
                )
            scale /= free**power
        if not whiten_first:
            return products.gram(block, np.square(scale * residuals[0]))
        meat = np.zeros((root.shape[1],) * 2)
        for part, product in products.times(block, np.hstack(list(family.by_slot(root)))):
            by_equation = product.reshape(len(product), family.equations, -1)
            whitened = np.einsum("iek,ei->ik", by_equation, residuals[:, part])
            if of_extras is not None:
                whitened += of_extras[part] @ root[len(root) - family.extras :]
            whitened *= scale[part, None]
            meat += whitened.T @ whitened
        return meat

    meat = objective.design.source.sum(on_block)
    return meat if whiten_first else root.T @ meat @ root


def cluster_meat(optimum: Optimum, units: Units, end: int | None = None) -> tuple[Floats, int]:
    """The middle factor for independent clusters, numbered below `end`, and their number."""
    objective, root = optimum.objective, optimum.root
    source = objective.design.source
    end = end or 1 + source.reduce(lambda block: int(units(block).max(initial=0)), max)
    meat, count, batch = np.zeros((root.shape[1],) * 2), 0, max(_MOST_SUMS // objective.size, 1)
    for first in range(0, end, batch):
        span = range(first, min(first + batch, end))
        on_block = partial(_cluster_sums, objective.family, optimum.theta, units, span)
        present, sums = source.reduce(on_block, partial(_merge, len(span)))
        whitened = sums @ root
        meat += whitened.T @ whitened
        count += len(present)
    return meat, count


def clusters_of(block: Block) -> Ints:
    if block.cluster is None:
        raise DataError("Clustered errors need the cluster of each row, which this data lacks.")
    return block.cluster


def _cluster_sums(
    family: Family, theta: Floats, units: Units, span: range, block: Block
) -> tuple[Ints, Floats]:
    """The clusters in `span` that the block has, counted from its start, and their scores."""
    groups = units(block)
    if len(block) and (groups.min() < span.start or groups.max() >= span.stop):
        block = block.take(np.flatnonzero((groups >= span.start) & (groups < span.stop)))
    groups = units(block) - span.start
    seen = np.zeros(len(span), bool)
    seen[groups] = True
    present, groups = np.flatnonzero(seen), (np.cumsum(seen) - 1)[groups]
    (residuals, of_extras), weight = family.residuals(block, theta), block.weights()
    sums = [products.sums_by_group(block, r * weight, groups, len(present)) for r in residuals]
    if of_extras is not None:
        sums.append((products.by_group(weight, groups, len(present)) @ of_extras).toarray())
    return present, np.hstack(sums)


def _merge(size: int, total: tuple[Ints, Floats], more: tuple[Ints, Floats]) -> tuple[Ints, Floats]:
    """Add in place to sums that have a row for every cluster, whether it has been met or not."""
    present, sums = total
    if len(sums) < size or not sums.flags.writeable:
        sums = np.zeros((size, sums.shape[1]))
        sums[present if len(total[1]) < size else slice(None)] = total[1]
    sums[more[0]] += more[1]
    seen = np.zeros(size, bool)
    seen[present] = seen[more[0]] = True
    return np.flatnonzero(seen), sums


def separated_share(maximum: Maximum, optimum: Optimum) -> Floats:
    """The part of the whitened Hessian that comes from the separated rows.

    Their residuals are near zero whatever the truth is, so a plain sandwich would give a
    diverging term the smallest error in the table. The model's variance stands in for theirs.
    """
    assert maximum.separated is not None
    core: Objective = maximum.separated.limit
    root = optimum.root
    shares, axes = np.linalg.eigh(root.T @ core.hessian(optimum.theta) @ root)
    return (axes * (1 - shares).clip(0, 1)) @ axes.T  # type: ignore[no-any-return]


def mean_sampling_weight(design: DesignMatrix) -> float:
    def trials(block: Block) -> float:
        return len(block) if block.trials is None else float(block.trials.sum())

    return design.total_weight / (design.source.sum(trials) if design.has_trials else design.n_rows)


def sandwich_root(root: Floats, meat: Floats) -> tuple[Floats, bool]:
    """The covariance's root, and whether it has next to no variance in some direction."""
    # Cholesky is ten times as quick. No eigenvalue is above the largest sum of a row.
    margin = _NO_VARIANCE * np.abs(meat).sum(axis=1).max(initial=1.0)
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(meat - margin * np.eye(len(meat)))
        return np.asarray(root @ np.linalg.cholesky(meat)), False
    sizes, axes = np.linalg.eigh(meat)
    # Fewer clusters than parameters leave directions with no variance but rounding error.
    sizes[sizes < 1e-13 * sizes.max(initial=0.0)] = 0.0
    has_gaps = sizes.min(initial=np.inf) <= _NO_VARIANCE * max(sizes.max(initial=0.0), 1.0)
    return np.asarray(root @ (axes * np.sqrt(sizes))), bool(has_gaps)
