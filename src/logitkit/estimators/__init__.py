"""scikit-learn's estimators, by signature and objective, on logitkit's solver."""
