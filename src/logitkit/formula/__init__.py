"""A formula and typed columns to an encoding, which makes blocks."""
