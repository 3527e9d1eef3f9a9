"""A spec and rows to a `Fit`: by likelihood, Firth's method, a penalty or gradient descent."""
