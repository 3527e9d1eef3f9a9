"""Checks on a fit that share no code with it: extended precision and a linear program."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

LONG = np.longdouble


def with_constant(X):
    return np.column_stack([np.ones(len(X)), X])


def perfectly_predicted(tame, y):
    """The rows that some direction separates: maximise Σt with margin >= t and 0 <= t <= 1."""
    signed = with_constant(tame) * (2 * y - 1)[:, None]
    signed /= np.linalg.norm(signed, axis=1, keepdims=True)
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
    middle = np.median(X, axis=0).astype(LONG)
    A, coef = with_constant(X - middle), coef.astype(LONG)
    uncentre = np.eye(len(coef), dtype=LONG)
    uncentre[0, 1:] = -middle
    z = np.clip(A[:, 1:] @ coef[1:] + (coef[0] + middle @ coef[1:]) + offset, -5000, 5000)
    p, q = 1 / (1 + np.exp(-z)), 1 / (1 + np.exp(z))
    root = inverse_triangle(np.vstack([A * np.sqrt(weights * p * q)[:, None], np.diag(ridge**0.5)]))
    step = root @ ((weights * (y * q - (1 - y) * p)) @ (A @ root) - (ridge * coef) @ root)
    se = np.sqrt(((uncentre @ root) ** 2).sum(axis=1))
    return (uncentre @ step).astype(float), se.astype(float), (A @ step).astype(float)
