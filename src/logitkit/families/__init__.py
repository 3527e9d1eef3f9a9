"""The kinds of logistic model. All that differs between them is asked of a `Family`."""
