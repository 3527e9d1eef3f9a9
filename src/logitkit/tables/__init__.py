"""Files and data frames to typed columns, and scored rows back to files."""
