"""How well probabilities fit outcomes: discrimination, calibration and decisions."""
