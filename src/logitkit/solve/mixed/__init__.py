"""The likelihood of a mixed model, which integrates the random effects out, and its maximum."""
