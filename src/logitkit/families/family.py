"""What a kind of model must say of itself. Everything above asks a `Family`, and guesses nothing.

Parameters are one flat vector, theta: a set of coefficients by slot for each *equation*, then any
*extras* that belong to no column. A block's *curvature* is what its Hessian needs from each row.
An *output* is the event or, for more than two classes, each class.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from logitkit.arrays import Array, Floats, Ints, Mask
from logitkit.data import products
from logitkit.data.block import NOTHING, Block
from logitkit.data.design import DesignMatrix, uncentred
from logitkit.kernels import link

#: A step that moves no row's log odds by more than this keeps the Hessian good for a proof.
SAFE_MOVE = 0.5
#: Beyond these log odds a row's curvature is exactly zero.
UNDERFLOW = 708.0
#: An offset of this size makes an outcome certain, or impossible.
CERTAIN = 1e30


class Link(NamedTuple):
    """How the columns become probabilities, for a program in another language to follow."""

    kind: Literal["logistic", "softmax", "cumulative"]
    #: By centred slot: a vector or, for the softmax, a column for each class.
    coefficients: Floats
    #: For "cumulative": the logit of P(Y > k) is the linear predictor less the k-th of these.
    cuts: Floats = NOTHING


class Family(ABC):
    name: ClassVar[str]
    classes: int
    equations: int = 1
    extras = 0
    #: Whether the constant's coefficient is reported among the others, as "Intercept".
    has_intercept = True
    #: Whether the loss is a sum over rows, so that a sample of them can stand for all.
    can_be_sampled = False
    #: What it cannot give, of "leverage", "probabilities" by row and "boundary", with the reason.
    lacks: ClassVar[Mapping[str, str]] = {}

    # The layout of theta

    def size(self, width: int) -> int:
        return self.equations * width + self.extras

    def by_slot(self, values: Array) -> Array:
        """A view of a row for each parameter as equations by slots, without the extras."""
        width = (len(values) - self.extras) // self.equations
        return values[: self.equations * width].reshape(self.equations, width, *values.shape[1:])

    def by_parameter(self, by_slot: Array, extras: Any = 0) -> Array:
        """The same values for each equation, and then one value for all the extras."""
        return np.concatenate(
            [*[by_slot] * self.equations, np.full(self.extras, extras, by_slot.dtype)]
        )

    def directions(self, by_slot: Floats) -> Floats:
        """Combinations of the slots, in columns, as directions in theta for each equation."""
        directions = np.kron(np.eye(self.equations), by_slot)
        return np.vstack([directions, np.zeros((self.extras, directions.shape[1]))])

    def places(self, slots: Ints, width: int) -> Ints:
        """Where in theta these slots are, for one equation after another."""
        return (width * np.arange(self.equations)[:, None] + slots).ravel()

    def reported(self, values: Floats, centre: Floats) -> Floats:
        """Theta, or a matrix with a row for each parameter, as users know it: without centring."""
        values = values.copy()
        for equation in self.by_slot(values):
            equation[:] = uncentred(equation, centre)
        return values

    # The likelihood. The abstract methods are all that exact Newton needs.

    @property
    def outcomes_compared(self) -> int:
        """How many outcomes each row's scores choose among, by which the solver counts its work."""
        return self.classes - self.extras

    def fitted_rows(self, design: DesignMatrix) -> DesignMatrix:
        """The rows in the form that the likelihood takes."""
        return design

    @abstractmethod
    def start(self, design: DesignMatrix) -> Floats:
        """The theta that fits when every slope is zero."""

    @abstractmethod
    def evaluate(self, block: Block, theta: Floats, curved: bool) -> tuple[float, Floats, Floats]:
        """The loss, which may be infinite, its gradient and, if `curved`, the rows' curvature."""

    @abstractmethod
    def hessian(self, block: Block, curvature: Floats, damping: float, rough: bool) -> Floats:
        """`damping` is added to every row's p (1 - p), which shortens steps where that is tiny.

        A `rough` one may be computed in float32.
        """

    @abstractmethod
    def moves(self, block: Block, step: Floats) -> Floats:
        """The most that a step changes any log odds in each row."""

    def largest_move(self, block: Block, theta: Floats, step: Floats) -> float:
        """An m such that the step from theta leaves every row exp(-m) of its Hessian or more."""
        moves = self.moves(block, step)
        if block.weight is not None:
            moves[block.weight == 0] = 0.0
        largest = float(moves.max(initial=0))
        if not largest > SAFE_MOVE:
            return largest
        far = np.flatnonzero(moves > SAFE_MOVE)
        if len(far) > len(block) / 8 + 100:  # worth a second look only if they are all outliers
            farthest = block.take(far[[moves[far].argmax()]])
            if self._moves_with_curvature(farthest, theta, step)[0] > SAFE_MOVE:
                return largest
        moves[far] = self._moves_with_curvature(block.take(far), theta, step)
        return float(moves.max())

    def _moves_with_curvature(self, block: Block, theta: Floats, step: Floats) -> Floats:
        """`moves`, less those of log odds so far out at theta that they have no curvature."""
        return self.moves(block, step)

    def least_curvature(self, block: Block, curvature: Floats) -> float:
        """A lower bound on the weight in the Hessian of any row's largest change in log odds."""
        return 0.0

    def pearson(self, block: Block, theta: Floats) -> float:
        """Pearson's chi-squared."""
        return np.nan

    def hessian_rows(
        self, block: Block, curvature: Floats, damping: float, rows: int
    ) -> Iterator[Floats]:
        """A matrix A with A'A the Hessian, about `rows` rows at a time.

        Made from the rows themselves, it has twice the digits of this one.
        """
        hessian = self.hessian(block, curvature, damping, False)
        scale = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0))
        values, vectors = np.linalg.eigh(hessian / scale / scale[:, None])
        yield np.sqrt(np.where(values > 1e-15, values, 0.0))[:, None] * vectors.T * scale

    def null_loss(self, design: DesignMatrix) -> float:
        """The loss with no slopes, for a design that has no offset."""
        counts, total = design.class_weights.tolist(), design.total_weight
        if not design.intercept:
            return total * float(np.log(len(counts)))
        return -sum(count * float(np.log(count / total)) for count in counts if count > 0)

    @abstractmethod
    def residuals(self, block: Block, theta: Floats) -> tuple[Floats, Any]:
        """The score of a unit of each row's weight.

        That is X times the first result, which is equations by rows, and for the extras the
        second, a sparse array of rows by extras or None.
        """

    # Separation

    def pairs(self, block: Block) -> Block:
        """Each row's own outcome against one other, as binary rows whose last slots are theta.

        A direction separates if it lowers no pair's log odds and raises some.
        """
        return block

    @abstractmethod
    def in_the_limit(self, block: Block, perfect: Mask) -> Block:
        """The block once these of its pairs are predicted perfectly."""

    # Predictions. Blocks are centred.

    def coefficients(self, theta: Floats) -> Floats:
        """By slot, or by slot and class."""
        return theta[: len(theta) - self.extras]

    def link(self, theta: Floats) -> Link:
        return Link("logistic", self.coefficients(theta))

    def predictors(self, block: Block, theta: Floats) -> Floats:
        """Equations by rows."""
        return products.scores(block, self.coefficients(theta))[None]

    def log_odds(self, block: Block, theta: Floats) -> Floats:
        """The event's or, for more than two classes, a column each whose softmax is wanted."""
        return products.scores(block, self.coefficients(theta))

    def logits_and_errors(self, block: Block, theta: Floats, root: Floats) -> tuple[Floats, Floats]:
        """Each output's log odds against all else, and their standard errors: outputs by rows."""
        errors = np.sqrt(products.quadratic_forms(block, root))
        return self.predictors(block, theta), errors[None]

    def probability_sums(self, block: Block, weight: Floats, z: Floats, theta: Floats) -> Floats:
        """Each output's weighted sum over rows with the predictors z, then its gradient."""
        raise NotImplementedError

    def slope_sums(
        self, block: Block, weight: Floats, z: Floats, theta: Floats, change: Floats
    ) -> Floats:
        """The same of each output's derivative when the predictors change so, at a fixed change."""
        raise NotImplementedError


class MatrixFree(Family):
    """A likelihood without extras whose Hessian can be used without forming it."""

    can_be_sampled = True

    @abstractmethod
    def hessian_times(self, block: Block, curvature: Floats, vector: Floats) -> Floats: ...

    @abstractmethod
    def factored(self, block: Block, curvature: Floats) -> tuple[Floats, Floats]:
        """Row weights h and a matrix C with the Hessian near (C / sum h) ⊗ X' diag(h) X."""


def to_probabilities(log_odds: Floats) -> Floats:
    """From what `Family.log_odds` gives, in the same shape."""
    if log_odds.ndim == 1:
        out = np.empty(len(log_odds))
        link.sigmoid(np.ascontiguousarray(log_odds, np.float64), out)
        return out
    by_class = np.array(log_odds.T, np.float64, order="C")
    link.softmax(by_class, NOTHING, NOTHING, np.empty((0, 0)))
    return np.ascontiguousarray(by_class.T)


def class_shares(y: Floats, classes: int) -> list[Array]:
    """For each class, its share of each row. A group of trials is partly in both of two."""
    return [1 - y, y] if classes == 2 else [y == k for k in range(classes)]
