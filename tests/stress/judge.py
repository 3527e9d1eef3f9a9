"""Checks on a fit that share no code with it: extended precision and a linear program."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

LONG = np.longdouble


def with_constant(X):
    return np.column_stack([np.ones(len(X)), X])


def perfectly_predicted(scaled, y):
    """A row with both outcomes is two rows, which hold each other still."""
    A, mixed = with_constant(scaled), (y > 0) & (y < 1)
    return separable(np.vstack([A * np.where(y > 0, 1, -1)[:, None], -A[mixed]]))[: len(y)]


def separable(signed):
    """The rows that some direction separates: maximise Σt with margin >= t and 0 <= t <= 1."""
    signed = signed / np.maximum(np.linalg.norm(signed, axis=1, keepdims=True), 1e-300)
    n, p = signed.shape
    program = {
        "c": np.concatenate([np.zeros(p), -np.ones(n)]),
        "A_ub": sp.hstack([-signed, sp.eye_array(n)]),
        "b_ub": np.zeros(n),
        "bounds": [(None, None)] * p + [(0, 1)] * n,
    }
    solution = linprog(**program).x
    return (linprog(**program, method="highs-ipm").x if solution is None else solution)[p:] > 0.5


def inverse_triangle(A):
    """R⁻¹ for A = QR, by Gram-Schmidt applied twice in extended precision."""
    Q, inverse = A.astype(LONG), np.eye(A.shape[1], dtype=LONG)
    for j in range(A.shape[1]):
        for _ in range(2):
            shares = Q[:, j] @ Q[:, :j]
            Q[:, j] -= Q[:, :j] @ shares
            inverse[:, j] -= inverse[:, :j] @ shares
        size = np.sqrt(Q[:, j] @ Q[:, j])
        Q[:, j] /= size
        inverse[:, j] /= size
    return inverse


def newton(X, y, weights, offset, coef, ridge):
    """At `coef`: the Newton step, the standard errors, and the step's moves of the rows."""
    A, coef, uncentre = centred(X, coef)
    p, q = probabilities(A @ coef + offset)
    root = inverse_triangle(np.vstack([A * np.sqrt(weights * p * q)[:, None], np.diag(ridge**0.5)]))
    step = root @ ((weights * (y * q - (1 - y) * p)) @ (A @ root) - (ridge * coef) @ root)
    se = np.sqrt(((uncentre @ root) ** 2).sum(axis=1))
    return (uncentre @ step).astype(float), se.astype(float), (A @ step).astype(float)


def centred(X, coef):
    """The design about its medians, its coefficients, and the matrix that takes them back."""
    middle = np.median(X, axis=0).astype(LONG)
    uncentre, coef = np.eye(len(coef), dtype=LONG), coef.astype(LONG)
    uncentre[0, 1:] = -middle
    coef[0] += middle @ coef[1:]
    return with_constant(X - middle), coef, uncentre


def probabilities(z):
    z = np.clip(z, -5000, 5000)
    return 1 / (1 + np.exp(-z)), 1 / (1 + np.exp(z))


def firth_distance(X, y, weights, offset, coef):
    """The length of the scoring step on Firth's modified score, and the standard errors."""
    A, coef, uncentre = centred(X, coef)
    p, q = probabilities(A @ coef + offset)
    root = inverse_triangle(A * np.sqrt(weights * p * q)[:, None])
    leverage = weights * p * q * ((A @ root) ** 2).sum(axis=1)
    score = (weights * (y * q - (1 - y) * p) + leverage * (0.5 - p)) @ (A @ root)
    return float(score @ score) ** 0.5, np.sqrt(((uncentre @ root) ** 2).sum(axis=1)).astype(float)


def lasso_distance(X, y, weights, offset, coef, ridge, lasso):
    """The most, in standard errors, that one coefficient would move along with the intercept."""
    A, coef, _ = centred(X, coef)
    p, q = probabilities(A @ coef + offset)
    h, slopes = weights * p * q, coef[1:]
    A[:, 1:] -= h @ A[:, 1:] / h.sum()
    pull = (weights * (y * q - (1 - y) * p)) @ A - np.r_[0, ridge * slopes]
    curvature = h @ A**2 + np.r_[0, ridge + 0 * slopes] + 1e-300
    aim = slopes * curvature[1:] + pull[1:]
    best = np.sign(aim) * np.maximum(abs(aim) - lasso, 0) / curvature[1:]
    return float((abs(np.r_[pull[0] / curvature[0], best - slopes]) * curvature**0.5).max())


def separable_pairs(scaled, y, classes):
    """Of each row against each other class, the pairs that some direction separates."""
    A, sides = with_constant(scaled), np.eye(classes)[:, 1:]
    against = [sides[y] - sides[(y + shift) % classes] for shift in range(1, classes)]
    return separable(np.vstack([_by_equation(side, A) for side in against]))


def _by_equation(side, A):
    return (side[:, :, None] * A[:, None, :]).reshape(len(A), -1)


def multinomial_newton(X, y, weights, coef, contrast, ridge):
    """The Newton step's length and the standard errors, for `coef` by term and equation."""
    A, coef, uncentre = centred(X, coef)
    z = A @ coef @ contrast.T
    p = np.exp(np.maximum(z - z.max(axis=1, keepdims=True), -5000))
    p /= p.sum(axis=1, keepdims=True)
    away = [p @ (row - contrast) for row in contrast]
    rows = [_by_equation(a * np.sqrt(weights * p[:, k])[:, None], A) for k, a in enumerate(away)]
    ridge = np.tile(ridge, coef.shape[1])
    root = inverse_triangle(np.vstack([*rows, np.diag(ridge**0.5)]))
    own = _by_equation(np.array(away)[y, np.arange(len(y))], A)
    score = weights @ (own @ root) - (ridge * coef.T.ravel()) @ root
    se = np.sqrt(((np.kron(np.eye(coef.shape[1]), uncentre) @ root) ** 2).sum(axis=1))
    return float(score @ score) ** 0.5, se.astype(float)
