"""A table with every kind of column, formulas of every kind, and blocks as plain matrices."""

import re

import numpy as np
import pandas as pd

from logitkit.formula.encoded import Rows
from logitkit.formula.prepare import Roles, prepare
from logitkit.tables.table import open_table

_rng, _n = np.random.default_rng(1), 300
ROWS = pd.DataFrame(
    {
        "y": _rng.integers(0, 2, _n),
        "x": _rng.uniform(0.5, 5, _n),
        "z": _rng.normal(size=_n),
        "w": _rng.integers(1, 4, _n),
        "g": _rng.choice(["a", "b", "c"], _n),
        "h": _rng.choice(["u", "v"], _n),
        "k": _rng.integers(1, 5, _n),
        "many": _rng.choice([f"m{i}" for i in range(20)], _n),
        "flag": _rng.random(_n) < 0.4,
        "my col": _rng.uniform(1, 2, _n),
        "ordered": pd.Categorical(_rng.choice(["low", "high"], _n), ["low", "high"]),
    }
)
FORMULAS = [
    "1",
    "x + z + g + flag + ordered",
    "0 + g + h",
    "g * h * C(k)",
    "g:h",
    "h:g + x + g:h + x:x",
    "0 + g:h:C(k)",
    "g + g:h:C(k) + x:h",
    "x * g + z:h - 1",
    "g / x + z %in% h",
    "(x + z + g) ** 2 - x:z",
    "x * many",
    "many:bs(x, df=4):h + z:many",
    "log(x) + np.log10(x) + np.log2(x) + exp(z) + sqrt(x) + abs(z) + log1p(x) + np.expm1(z)",
    "I(x**2) + I(x*z) + {x / (1 + z**2)} + I(-x) + I(x ** z) + I(x // 2) + I(x % 2)",
    "np.sin(2 * np.pi * x) + np.cos(x) + np.floor(x) + np.ceil(z) + np.sign(z)",
    "np.minimum(x, 2) + np.maximum(x, z) + np.clip(x, 1, 3) + np.where(z > 0, x, -1)",
    "I(x > 3) + I((x <= 2) & (z >= 0)) + I((g == 'a') | ~(k != 2)) + I(g.isin(['a', 'c']))",
    "C(k) + C(x > 2) + C(flag)",
    "C(g, contr.treatment('b')) + C(k, Treatment(reference=3)):x",
    "C(g, contr.treatment(base='c')) * h + C(k, levels=[4, 3, 2, 1])",
    "`my col` + log(`my col`):g + Q('my col'):x",
    "bs(x, df=6) + bs(z, knots=[-0.5, 0.5], degree=2)",
    "bs(x, df=5, include_intercept=True) + bs(z, df=3, degree=1):g",
    "bs(x, df=4, lower_bound=1, upper_bound=4, extrapolation='clip')",
    "0 + cr(x, df=5)",
    "cr(log(x), df=3, constraints='center') * h",
    "poly(x, 4) + poly(z, 2, raw=True)",
    "poly(x, degree=2):poly(z, 2):g + x:log(x)",
    "center(x) + scale(z) + I(center(x) ** 2) + standardize(w) + scale(x, center=False)",
    "bs(scale(log(x)), df=4)",
]


def prepared(formula, rows=ROWS, **roles):
    return prepare(formula, open_table(rows), Roles(**roles))


def n_used(result):
    return result.blocks.sum(len)


def left_out(result):
    """Why each column is left out, as the notices say."""
    found = (re.fullmatch(r"(.*) is left out: (.*)\.", notice) for notice in result.notices)
    return dict(match.groups() for match in found if match)


def frame_of(rows, encoding):
    (frame,) = open_table(rows).frames(list(encoding.variables), encoding.types)
    return frame


def matrix(block, encoding=None):
    """The columns of a block, or of all that was prepared, in the order of the names."""
    if isinstance(block, Rows):
        return np.vstack([matrix(part, block.encoding) for part in block.blocks])
    full = np.zeros((len(block), block.width))
    full[:, 1 : 1 + block.dense.shape[1]] = block.dense
    if block.codes is not None:
        np.put_along_axis(full, block.codes, 1, axis=1)
    if block.sparse is not None:
        full[:, block.width - block.sparse.shape[1] :] += block.sparse.toarray()
    if block.averaged is not None:
        full[:, 1 + block.dense.shape[1] :] += block.averaged.toarray()
    full[:, 0] = 1
    return full[:, encoding.slots]
