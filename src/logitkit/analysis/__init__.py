"""Questions put to a `Fit` in its own names, answered by `inference` and `evaluate`."""
