"""Testing a model against one nested in it, once it is sure that they share their rows."""

from __future__ import annotations

import math

import numpy as np

from logitkit.analysis import hypotheses
from logitkit.analysis.mixed_refits import compare_random
from logitkit.arrays import Floats, Ints
from logitkit.data import products
from logitkit.data.block import Block
from logitkit.errors import DataError, OptionError
from logitkit.fitting.record import Fit
from logitkit.formula.matrix import MatrixEncoding
from logitkit.formula.rows import make_block
from logitkit.inference.wald import ChiSquared
from logitkit.solve import factors
from logitkit.tables.columns import Frame

_SAME_ROWS = (
    "so their likelihoods cannot be compared. A missing value in a column that only one of them "
    "uses is the usual cause: drop those rows first, and fit both again."
)


def digest(fit: Fit) -> Floats:
    """The slots' sums of squares, sums, and sums by outcome: a fingerprint that holds no row."""
    if fit.result.digest is None:

        def on_block(block: Block) -> Floats:
            raw, weight = block.replace(centre=None), block.weights()
            sums, squares = products.moments(raw, weight)
            return np.array([squares, sums, products.transposed(raw, weight * block.outcomes())])

        fit.result.digest = fit.training().rows.blocks.sum(on_block)
    return fit.result.digest


def compare(first: Fit, second: Fit, test: str | None) -> ChiSquared:
    small, large = sorted((first, second), key=lambda fit: fit.stats.rank)
    test = hypotheses.test_name(large, test)
    _check_alike(small, large)
    matches = _matching_columns(small, large)
    subset = (matches >= 0).all() and small.roles.offset == large.roles.offset
    if not subset:
        _check_spanned(small, large)
    if (of_random_effects := compare_random(small, large, test)) is not None:
        return of_random_effects
    if small.stats.rank == large.stats.rank:
        raise OptionError("The models are the same but for their coding: there is nothing to test.")
    if test == "likelihood ratio":
        gain = large.stats.loglik - small.stats.loglik
        if gain < -1e-7 * (1 + abs(large.stats.loglik)):
            raise OptionError("The model with fewer terms fits better, so it is not nested.")
        return ChiSquared.of(2 * gain, large.stats.rank - small.stats.rank, test)
    extra = ~np.isin(large.places % large.encoding.width, matches)
    chi2, df = hypotheses.Tester(large, test).dropping(extra) if subset else (0.0, 0)
    if df != large.stats.rank - small.stats.rank:
        raise OptionError(
            f"A {test} test needs the smaller model's columns to be among the larger one's. "
            "Write the larger formula as the smaller one plus further terms."
        )
    return ChiSquared.of(chi2, df, test, large.estimate.df)


def error_kind(fit: Fit) -> tuple[str | None, ...]:
    return fit.result.cov, fit.roles.cluster, fit.roles.strata, fit.roles.fpc


def _check_alike(small: Fit, large: Fit) -> None:
    hypotheses.test_name(small, None)
    if bool(small.options.firth) != bool(large.options.firth):
        raise OptionError("Only one of the models was fitted by Firth's method. Fit both alike.")
    if error_kind(small) != error_kind(large):
        raise OptionError("The models have different kinds of standard errors. Fit both alike.")
    one_is_ordinal = (small.outcome.kind == "ordinal") != (large.outcome.kind == "ordinal")
    if one_is_ordinal or small.roles.matched != large.roles.matched:
        raise OptionError(
            "The models are of different kinds, or matched differently. Fit both alike."
        )
    if (small.outcome.name, small.classes) != (large.outcome.name, large.classes):
        outcomes = f"{small.outcome.describe()} and {large.outcome.describe()}"
        raise OptionError(f"The models have different outcomes: {outcomes}.")
    a, b = small.stats, large.stats
    if a.rows_used != b.rows_used:
        raise DataError(
            f"The models were fitted on different rows, {a.rows_used:,} and {b.rows_used:,}, "
            + _SAME_ROWS
        )
    if not np.allclose(a.class_counts, b.class_counts, rtol=1e-10, atol=0):
        raise DataError(f"The models were fitted on different rows or weights, {_SAME_ROWS}")


def _matching_columns(small: Fit, large: Fit) -> Ints:
    """For each of the smaller model's columns, the slot that holds it in the larger, or -1."""
    ours, theirs = digest(small), digest(large)[:, large.encoding.slots]
    by_name = {name: place for place, name in enumerate(large.encoding.names)}
    # Columns of arrays are named by their place, which says nothing about what they hold.
    named = all(getattr(fit.encoding, "labels", True) for fit in (small, large))
    matches = []
    for name, slot in zip(small.encoding.names, small.encoding.slots, strict=True):
        squares = ours[0, slot]
        largest_sum = math.sqrt(squares * ours[0, 0]) * len(small.classes)
        scale = np.array([squares, largest_sum, largest_sum])
        # A saved model withholds the sums that rest on a row or two, and those differ from none.
        same = ~(np.abs(theirs.T - ours[:, slot]) > 1e-12 * scale).any(axis=1)
        if name in by_name and (named or same[by_name[name]]):
            if not same[by_name[name]]:
                raise DataError(
                    f"The models were fitted on different rows ({name} differs), {_SAME_ROWS}"
                )
            matches.append(large.encoding.slots[by_name[name]])
        else:
            matches.append(large.encoding.slots[same.argmax()] if same.any() and not named else -1)
    return np.array(matches)


def _check_spanned(small: Fit, large: Fit) -> None:
    """Models can be nested without sharing columns: a line and a spline, say."""
    ours, theirs = small.encoding, large.encoding
    if isinstance(ours, MatrixEncoding) or isinstance(theirs, MatrixEncoding):
        raise OptionError(
            "The models are not nested, or not on the same rows: the smaller has a column or an "
            "offset that the larger lacks. Compare models that are not nested by their AIC."
        )
    not_nested = "The models are not nested{}. Compare such models by their AIC."
    if unshared := ours.variables.keys() - theirs.variables.keys():
        raise OptionError(not_nested.format(f": only the smaller one uses {min(unshared)}"))
    estimate, frames = small.estimate, large.training().rows.frames
    assert estimate.root is not None
    # One generic combination of the columns stands for them all.
    mix = estimate.root[: estimate.width] @ np.cos(np.arange(estimate.root.shape[1]))
    centred, outcome, roles = large.estimate.centred, large.outcome, large.roles
    free = large.estimate.estimated[: large.estimate.width].copy()
    free[0] |= not large.family.has_intercept

    def both(frame: Frame) -> tuple[Block, Block, Floats]:
        """The two designs, and a combination of the smaller's columns for the larger to match."""
        block, inner = make_block(frame, theirs, outcome, roles), ours.block(frame)[0]
        target = products.scores(estimate.centred(inner), mix)
        return centred(block), inner, target - (0 if block.offset is None else block.offset)

    def normal_equations(frame: Frame) -> tuple[Floats, Floats, Floats]:
        block, inner, target = both(frame)
        by_outcome = products.transposed(inner, block.weights() * block.outcomes())
        gram = products.gram(block, np.ones(len(block)))
        return gram, products.transposed(block, target), by_outcome

    def left_over(frame: Frame) -> Floats:
        block, _, target = both(frame)
        residual = target - products.scores(block, fitted, False)
        return np.array([residual @ residual, target @ target])

    gram, right_side, by_outcome = frames.sum(normal_equations)
    squares, _, expected = digest(small)
    if (np.abs(by_outcome - expected) > 1e-10 * np.sqrt(squares * squares[0])).any():
        raise DataError(f"The models were fitted on different rows, {_SAME_ROWS}")
    factor = factors.cholesky(gram, free, 0.0) or factors.lifted_cholesky(gram, free)
    assert factor is not None
    fitted = factor(right_side)
    residual, total = frames.sum(left_over)
    if residual > 1e-10 * total:
        raise OptionError(not_nested.format(": the larger cannot reproduce the smaller"))
