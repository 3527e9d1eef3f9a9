"""Models as JSON, as SQL and as Python."""
