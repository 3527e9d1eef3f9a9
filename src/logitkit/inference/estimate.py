"""A model's numbers, in the centred coordinates in which they keep their digits."""

import math
from dataclasses import dataclass

import numpy as np

from logitkit.arrays import Floats, Ints, Mask
from logitkit.data.block import Block
from logitkit.families.family import Family
from logitkit.inference.dependence import Dependences

#: A move this small, as a share of the terms that cancelled in it, is rounding error.
NEGLIGIBLE = 1e-7
#: The share of a standard error that only rounding puts along `one_cluster`.
NOTHING_MISSED = 1e-5
NOT_ESTIMABLE = "it rests on a column that was dropped as dependent, so the data cannot say"


@dataclass(frozen=True)
class Estimate:
    """Everything is by parameter, in the order that `family` gives them."""

    theta: Floats
    centre: Floats
    family: Family
    width: int
    #: False for a dependent column, which has no figures.
    estimated: Mask
    #: F with FF' the covariance of theta. None for a penalised fit.
    root: Floats | None = None
    #: For the limit of a separated fit: in columns, the directions that it leaves undetermined.
    flat: Floats | None = None
    #: How the dependent columns follow from the others.
    dependences: Dependences | None = None
    #: Of Student's t and of F's denominator. Infinite for the normal and chi-squared.
    df: float = math.inf
    #: In columns, the directions that one cluster alone informs, so that a sandwich sees no
    #: variance in them. Each is one of the model's own standard errors long.
    one_cluster: Floats | None = None
    #: In columns, the directions that a saved `root` leaves out, since they rest on a row or two.
    withheld: Floats | None = None
    #: With `withheld`: the standard errors of the coefficients, which `root` no longer gives.
    own_errors: Floats | None = None
    #: If it pools imputations, their number. That many last columns of `root` are then the part
    #: of the covariance between them, and `df` is what complete data would have had.
    imputations: int = 0

    @property
    def equations(self) -> int:
        return self.family.equations

    def centred(self, block: Block) -> Block:
        """A block ready for `family`. Arrays may be sparse in training and dense now, or not."""
        if len(self.centre) > block.dense.shape[1]:
            block = block.replace(dense=block.sparse.toarray(), sparse=None)
        return block.replace(centre=self.centre if len(self.centre) else None)

    def for_user_columns(self, values: Floats) -> Floats:
        """Turn theta, or a matrix with a row for each parameter, to the columns as given."""
        return self.family.reported(values, self.centre)

    def functions(self, places: Ints) -> Floats:
        """For the coefficients at these places, a column each whose product with theta is it."""
        functions = np.zeros((len(self.theta), len(places)))
        functions[places, np.arange(len(places))] = 1.0
        for column in np.flatnonzero(places % self.width == 0):
            functions[places[column] + 1 :][: len(self.centre), column] = -self.centre
        return functions

    def log_odds(self, block: Block) -> Floats:
        """Of rows that are not centred, as `Family.log_odds` gives them."""
        return self.family.log_odds(self.centred(block), self.theta)

    def coefficients(self) -> Floats:
        return np.where(self.estimated, self.for_user_columns(self.theta), np.nan)

    def standard_errors(self) -> Floats:
        if self.own_errors is not None:
            return self.own_errors
        if self.root is None:
            return np.full(len(self.theta), np.nan)
        errors = np.sqrt(np.square(self.for_user_columns(self.root)).sum(axis=1))
        if self.one_cluster is not None:
            missed = np.linalg.norm(self.for_user_columns(self.one_cluster), axis=1)
            errors[missed > NOTHING_MISSED * errors] = np.nan
        return np.where(self.estimated, errors, np.nan)

    def moved_by(self, directions: Floats) -> Mask:
        """Which coefficients change along any of the directions."""
        moves, sizes = self.for_user_columns(directions), np.abs(directions)
        added = sizes + np.abs(self.family.reported(sizes, -np.abs(self.centre)))
        return np.asarray((np.abs(moves) > NEGLIGIBLE * added).any(axis=1))

    def not_estimable(self, block: Block) -> Mask | None:
        """The rows whose prediction would rest on a dropped column. None if none was dropped."""
        if self.dependences is None:
            return None
        return self.dependences.broken_by_rows(self.centred(block))
