"""The solver. It sees a source of blocks, never a table or a name."""
