"""A slow, sure solver for the binary elastic net that shares no code with logitkit.

It is an active-set Newton method with scores, gradients and values in extended precision.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import splu
from stress.judge import LONG, probabilities, with_constant


class Reference:
    """The summed log loss + ridge |b|² / 2 + lasso |b|, with a free intercept."""

    def __init__(self, X, y, weights=None):
        full = np.ones(X.shape[1], bool)
        if sp.issparse(X):
            full = (X != 0).sum(axis=0) > X.shape[0] / 2
        dense = X[:, full].toarray() if sp.issparse(X) else X
        self.order = np.r_[np.flatnonzero(full), np.flatnonzero(~full)]
        self.middle = np.median(dense, axis=0).astype(LONG)
        self.dense, self.sparse = with_constant(dense - self.middle), sp.csc_array(X[:, ~full])
        self.y, self.weights = y, np.ones(len(y)) if weights is None else weights
        self.front = self.dense.shape[1]

    def excess(self, intercept, slopes, ridge, lasso):
        """How far the objective at these coefficients is above its minimum, and that minimum."""
        theta = np.r_[intercept, slopes[self.order]].astype(LONG)
        theta[0] += self.middle @ theta[1 : self.front]
        ridge, lasso = (np.r_[0, np.full(len(slopes), value)] for value in (ridge, lasso))
        return self._fall(theta, ridge, lasso)

    def _scores(self, theta):
        return self.dense @ theta[: self.front] + self.sparse @ theta[self.front :]

    def _terms(self, theta, ridge, lasso):
        losses = self.weights * np.logaddexp(0, self._scores(theta) * (1 - 2 * self.y))
        return np.r_[losses, ridge * theta**2 / 2 + lasso * abs(theta)]

    def _fall(self, theta, ridge, lasso):
        terms, fall = self._terms(theta, ridge, lasso), 0.0
        for _ in range(100):
            p, q = probabilities(self._scores(theta))
            residual, h = self.weights * ((1 - self.y) * p - self.y * q), self.weights * p * q
            gradient = np.r_[residual @ self.dense, self.sparse.T @ residual] + ridge * theta
            signs = np.where(theta != 0, np.sign(theta), -np.sign(gradient)) * (lasso > 0)
            face = (theta != 0) | (abs(gradient) > lasso * (1 + 1e-12)) | (lasso == 0)
            gradient += lasso * signs
            while True:  # leave out those that would come in with the wrong sign
                step = self._newton(h.astype(float), gradient, ridge, face)
                if not (wrong := (theta == 0) & (step * signs < 0)).any():
                    break
                face &= ~wrong
            moves = abs(self._scores(step))[h > 1e-300]
            decrement, quadratic = -gradient @ step, moves.max() < 0.01
            if quadratic and decrement < max(1e-15 * self.weights.mean(), 1e-4 * fall):
                return float(fall + decrement / 2), float(terms.sum())
            crossing = np.flatnonzero((theta + step) * signs < 0)
            reaches = -theta[crossing] / step[crossing]
            for length in reaches.min(initial=1.0) * 0.5 ** np.arange(60):
                trial = theta + length * step
                trial[crossing[reaches <= length]] = 0
                found = self._terms(trial, ridge, lasso)
                gain = (terms - found).sum()
                if quadratic:  # rounding in the values could hide the gain
                    gain = decrement * length * (1 - length / 2)
                if gain >= -1e-18 * terms.sum():
                    break
            theta, terms, fall = trial, found, fall + gain
        raise AssertionError("The reference did not converge.")

    def _newton(self, h, gradient, ridge, face):
        """The sparse columns are eliminated, and QR solves for what they leave of the dense."""
        front, rest = np.flatnonzero(face[: self.front]), np.flatnonzero(face[self.front :])
        A, S = self.dense[:, front].astype(float), self.sparse[:, rest]
        rest, step = rest + self.front, np.zeros(len(gradient), LONG)
        leaning = np.zeros((len(rest), len(front)))
        if len(rest):
            weighted = sp.diags_array(h) @ S
            gram = S.T @ weighted
            lifted = gram + sp.diags_array(ridge[rest] + 1e-13 * gram.diagonal() + 1e-200)
            factor = splu(lifted.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
            leaning = factor.solve(weighted.T @ A)
            step[rest] = -factor.solve(gradient[rest].astype(float))
        rows = [
            (A - S @ leaning) * h[:, None] ** 0.5,
            leaning * ridge[rest, None] ** 0.5,
            np.diag(ridge[front] ** 0.5),
        ]
        upper = np.linalg.qr(np.vstack(rows), mode="r")
        pull = (gradient[front] - gradient[rest] @ leaning).astype(float)
        step[front] = -solve_triangular(upper, solve_triangular(upper, pull, "T"))
        step[rest] -= leaning @ step[front]
        return step
