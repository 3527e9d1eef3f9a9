"""`fit`, `path`, `load` and `Model`: the front, which nothing below imports."""
