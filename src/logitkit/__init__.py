"""Logistic regression: the right model from the table as it arrived."""
