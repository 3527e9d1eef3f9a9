"""How well probabilities fit outcomes: scores, calibration and cross-validation."""
