"""Ways to propose a direction. None decides when to stop: `solve.stopping` does."""
