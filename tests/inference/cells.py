"""Small tables of counts."""

import pandas as pd


def with_an_empty_cell():
    """There are no rows with g = c and h = v."""
    return pd.DataFrame({"g": list("aabbc"), "h": list("uvuvu"), "k": [10, 12, 8, 17, 7], "n": 20})
