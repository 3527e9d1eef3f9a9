"""Covariance, intervals, tests, marginal effects and influence."""
