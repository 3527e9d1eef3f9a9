"""The only numba code: loops over a block of rows."""
