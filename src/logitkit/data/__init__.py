"""Blocks of rows, and the sources that hold them."""
