"""Logistic regression as the introductory lesson writes it, one function for each formula.

`X` has a row for each of m examples and a column for each of k features, with no column of ones;
a vector is one feature. `theta` has k + 1 numbers, the intercept first. `y` holds 0 and 1.
The sigmoid and the cost are the solver's own, so nothing here overflows.
"""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from logitkit.arrays import Floats, Ints
from logitkit.errors import DataError, OptionError, OutcomeError
from logitkit.feedback import notify
from logitkit.kernels import link

__all__ = [
    "Descent", "cost", "gradient", "gradient_descent", "hypothesis", "predict", "row_cost",
    "safe_learning_rate", "sigmoid", "sigmoid_derivative",
]  # fmt: skip


def sigmoid(z: ArrayLike) -> Any:
    """g(z) = 1 / (1 + e^-z), for a number or an array."""
    z = _numbers(z, "z")
    g = np.empty(z.size)
    link.sigmoid(z.ravel(), g)
    return g.reshape(z.shape)[()]


def sigmoid_derivative(z: ArrayLike) -> Any:
    """g'(z) = g(z) (1 - g(z)). Since 1 - g(z) is g(-z), no digits are lost to subtraction."""
    z = _numbers(z, "z")
    return sigmoid(z) * sigmoid(-z)


def hypothesis(theta: ArrayLike, X: ArrayLike) -> Floats:
    """h(x) = g(θ₀ + Σ θⱼ xⱼ) for each row: the probability that y = 1."""
    h: Floats = sigmoid(_z(theta, X))
    return h


def row_cost(z: ArrayLike, y: ArrayLike) -> Any:
    """-log h when y = 1, and -log(1 - h) when y = 0, where h = g(z).

    It takes z because h rounds to 1 once z passes 37, and log(1 - h) would then be infinite.
    """
    z, y = np.broadcast_arrays(_numbers(z, "z"), _numbers(y, "y"))
    terms = np.empty((3, z.size))  # each row's cost, and its two derivatives
    link.row_terms(z.flatten(), y.flatten(), np.ones(z.size), terms)
    return terms[0].reshape(z.shape)[()]


def cost(theta: ArrayLike, X: ArrayLike, y: ArrayLike, *, penalty: float = 0.0) -> float:
    """J(θ), the mean of the rows' costs, plus (λ/2m) Σ θⱼ² over the slopes. λ is `penalty`."""
    z = _z(theta, X)
    m = len(z)
    log_loss = np.sum(row_cost(z, _outcomes(y, m)) / m)
    with np.errstate(over="ignore"):
        ridge = _shrinkage(theta, penalty, m) @ np.ravel(theta) / 2
    return float(log_loss + min(ridge, _LARGEST))


def gradient(theta: ArrayLike, X: ArrayLike, y: ArrayLike, *, penalty: float = 0.0) -> Floats:
    """∂J/∂θⱼ = (1/m) Σ (h(xᵢ) - yᵢ) xᵢⱼ, with x₀ = 1, plus (λ/m) θⱼ for each slope."""
    X = _features(X, np.size(theta) - 1)
    m = len(X)
    error = hypothesis(theta, X) - _outcomes(y, m)
    return np.append(error.sum(), error @ X) / m + _shrinkage(theta, penalty, m)


def predict(theta: ArrayLike, X: ArrayLike, threshold: float = 0.5) -> Ints:
    """1 where h > threshold, which is where z > log(threshold / (1 - threshold)); else 0."""
    if not 0 < threshold < 1:
        raise OptionError(f"threshold must be between 0 and 1, not {threshold!r}.")
    return np.where(_z(theta, X) > np.log(threshold / (1 - threshold)), 1, 0)


@dataclass(frozen=True)
class Descent:
    #: θ and J(θ) at the start and after each step.
    thetas: Floats
    costs: Floats

    @property
    def theta(self) -> Floats:
        """Where it ended."""
        last: Floats = self.thetas[-1]
        return last

    @property
    def first_rise(self) -> int | None:
        """The first step at which the cost rose by more than rounding, if any did."""
        rose = np.flatnonzero(self.costs[1:] > self.costs[:-1] * (1 + 1e-12))
        return int(rose[0]) + 1 if len(rose) else None


def gradient_descent(
    X: ArrayLike,
    y: ArrayLike,
    learning_rate: float,
    iterations: int,
    *,
    start: ArrayLike | None = None,
    penalty: float = 0.0,
) -> Descent:
    """Repeat θ ← θ - α ∇J(θ) from `start`, or from θ = 0, on the columns exactly as given.

    If the rate α makes the cost rise, a warning gives one that works. The history is returned
    either way.
    """
    if not (isinstance(learning_rate, Real) and 0 < learning_rate < np.inf):
        raise OptionError(f"learning_rate must be a positive number, not {learning_rate!r}.")
    if not (isinstance(iterations, Integral) and iterations >= 0):
        raise OptionError(f"iterations must be a whole number, 0 or more, not {iterations!r}.")
    X = _features(X)
    y = _outcomes(y, len(X))

    theta = np.zeros(X.shape[1] + 1) if start is None else _numbers(start, "start").ravel()
    thetas, costs = [theta], [cost(theta, X, y, penalty=penalty)]
    for _ in range(iterations):
        with np.errstate(over="ignore"):
            downhill = -gradient(theta, X, y, penalty=penalty)
            theta = (theta + learning_rate * downhill).clip(-_LARGEST, _LARGEST)
        thetas.append(theta)
        costs.append(cost(theta, X, y, penalty=penalty))

    descent = Descent(np.array(thetas), np.array(costs))
    if (step := descent.first_rise) is not None:
        notify(
            f"The learning rate {learning_rate:g} is too large: the cost rose from "
            f"{costs[step - 1]:.6g} to {costs[step]:.6g} at step {step}. A rate of "
            f"{safe_learning_rate(X, penalty=penalty):g} would work. "
            "Standardised columns need the fewest steps."
        )
    return descent


def safe_learning_rate(X: ArrayLike, *, penalty: float = 0.0) -> float:
    """A rate at which the cost falls at every step, whatever y is; to two digits.

    As g' is at most 1/4, J curves no more sharply than L = ‖[1 X]‖² / 4m + λ/m in any direction,
    and any rate below 2 / L lowers it.
    """
    X = _features(X)
    sharpest = np.linalg.norm(np.column_stack([np.ones(len(X)), X]), 2) ** 2 / (4 * len(X))
    sharpest += _penalty(penalty) / len(X)
    return float(f"{1.5 / sharpest:.2g}")


def _shrinkage(theta: ArrayLike, penalty: float, m: int) -> Floats:
    """The penalty's gradient. The intercept is never penalised."""
    return np.append(0.0, _penalty(penalty) / m * _numbers(theta, "theta").ravel()[1:])


# The rest checks the input.

_LARGEST = 1e300


def _z(theta: ArrayLike, X: ArrayLike) -> Floats:
    """θ₀ + Σ θⱼ xⱼ, kept finite."""
    theta = _numbers(theta, "theta").ravel()
    if not len(theta) or not np.isfinite(theta).all():
        raise DataError("theta must hold finite numbers: the intercept, then one for each feature.")
    X = _features(X, len(theta) - 1)
    # Dividing by a power of two is exact, and keeps terms of opposite sign from both overflowing.
    scale = 2.0**600 if np.abs(theta).max() > 1e150 else 1.0
    with np.errstate(over="ignore"):
        z: Floats = theta[0] / scale + X @ (theta[1:] / scale)
    z = z.clip(-_LARGEST / scale, _LARGEST / scale)
    return z * scale


def _penalty(penalty: float) -> float:
    if not (isinstance(penalty, Real) and 0 <= penalty < np.inf):
        raise OptionError(f"penalty must be a number, 0 or more, not {penalty!r}.")
    return penalty


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}.") from None


def _features(X: ArrayLike, k: int | None = None) -> Floats:
    X = _numbers(X, "X")
    if X.ndim < 2:
        X = X.reshape(1, -1) if X.size == k else X.reshape(-1, 1)
    if X.ndim > 2 or not len(X):
        raise DataError(f"X must have rows and columns, but its shape is {X.shape}.")
    if k not in (None, X.shape[1]):
        raise DataError(
            f"X has {X.shape[1]} columns, so theta needs {X.shape[1] + 1} numbers, the intercept "
            "first. X takes no column of ones."
        )
    if not np.isfinite(X).all():
        row = np.isfinite(X).all(axis=1).argmin() + 1
        raise DataError(f"X has a missing or infinite value in row {row}. Remove that row.")
    return X


def _outcomes(y: ArrayLike, m: int) -> Floats:
    y = _numbers(y, "y").ravel()
    if len(y) != m:
        raise DataError(f"y has {len(y):,} values, but X has {m:,} rows.")
    if (bad := (y != 0) & (y != 1)).any():
        row = bad.argmax()
        raise OutcomeError(f"y must hold only 0 and 1, but row {row + 1} has {y[row]:g}.")
    return y
