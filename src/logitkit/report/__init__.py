"""Models as text, plots and pages."""
