"""Every data set by name. Each is made once, so that all contenders read the same bytes."""

import json
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from . import workloads as w
from .cache import CACHE
from .frames import FRAMES


def _labelled(rng, X):
    return X, w._labels(rng, X / X.std(axis=0) @ rng.standard_normal(X.shape[1]), -1, 1.5)


def _sorted():
    X, y = w.dense(500_000, 40, 0.5, intercept=-1, seed=2)
    order = np.lexsort((X[:, 0], y))
    return X[order], y[order]


def _skewed():
    rng = np.random.default_rng(3)
    return _labelled(rng, np.exp(1.5 * w._correlated(rng, 500_000, 40, 0.5)))


def _heavy_tailed():
    rng = np.random.default_rng(4)
    return _labelled(rng, rng.standard_t(2, (500_000, 40)))


def _indicators():
    rng = np.random.default_rng(5)
    X = w._correlated(rng, 500_000, 40, 0.5)
    X[:, 10:] = rng.random((len(X), 30)) < np.geomspace(1e-2, 2e-5, 30)
    return X, w._labels(rng, X @ rng.standard_normal(40), -1, 1.5)


def _stored_as(dtype, order):
    X, y = w.dense(500_000, 40, 0.5, seed=6)
    return X.astype(dtype, order=order), y


def _common_factors(n, p, factors, strength):
    rng = np.random.default_rng(16)
    shared = rng.standard_normal((n, factors)) @ rng.normal(1, 1, (factors, p))
    return _labelled(rng, rng.standard_normal((n, p)) + strength * shared)


def _blocks():
    rng = np.random.default_rng(17)
    shared = np.repeat(rng.standard_normal((50_000, 30)), 10, axis=1)
    return _labelled(rng, shared + 0.2 * rng.standard_normal(shared.shape))


def _images():
    """Smooth 20 × 20 pictures with a dark background, each near its class's own."""
    rng = np.random.default_rng(18)
    y = rng.integers(10, size=10_000)
    noise = 0.4 * rng.standard_normal((10, 20, 20))[y] + rng.standard_normal((len(y), 20, 20))
    return (5 * gaussian_filter(noise, (0, 1.5, 1.5))).clip(0, 1).reshape(len(y), -1), y


def _unit_length(X, y):
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def _parquet(folder: Path, millions: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(7)
    coef = rng.standard_normal(20) / 3

    def million():
        columns = rng.standard_normal((20, 1_000_000))
        y = (rng.random(1_000_000) < expit(coef @ columns)).astype(np.int8)
        return pa.table({"y": y} | {f"x{j}": column for j, column in enumerate(columns)})

    first = million()
    with pq.ParquetWriter(folder / "table.parquet", first.schema) as writer:
        writer.write_table(first)
        for _ in range(millions - 1):
            writer.write_table(million())


ARRAYS = w.WORKLOADS | {
    "cv": lambda: w.dense(100_000, 100, 0.7),
    "firth": lambda: w.dense(20_000, 30, 0.5),
    "sorted": _sorted,
    "skewed": _skewed,
    "heavy-tailed": _heavy_tailed,
    "indicators": _indicators,
    "float32": lambda: _stored_as(np.float32, "C"),
    "column-order": lambda: _stored_as(np.float64, "F"),
    "3-columns": lambda: w.dense(1_000_000, 3, 0.5, seed=8),
    "5000-columns": lambda: w.dense(4_000, 5_000, 0.5, seed=9),
    "200-rows": lambda: w.dense(200, 8, 0.5, seed=10),
    "20m-rows": lambda: w.dense(20_000_000, 5, 0.5, seed=11),
    "3-classes": lambda: w.multiclass(300_000, 30, 3, seed=12),
    "100-classes": lambda: w.multiclass(30_000, 50, 100, seed=13),
    "lasso-dense": lambda: w.few_signals(50_000, 200, seed=14),
    "lasso-sparse": lambda: w.word_counts(100_000, 50_000, 40, seed=15),
    "factors": lambda: _common_factors(200_000, 100, 5, 2.0),
    "one-factor": lambda: _common_factors(20_000, 800, 1, 0.7),
    "blocks": _blocks,
    "10000-rows": lambda: _common_factors(10_000, 30, 2, 1.0),
    "3000-rows": lambda: _common_factors(3_000, 200, 3, 0.5),
    "embeddings": lambda: w.embeddings(20_000, 768, 2, seed=19),
    "embeddings-5": lambda: w.embeddings(20_000, 384, 5, seed=20),
    "images": _images,
    "tf-idf": lambda: w.tf_idf(30_000, 50_000, 2, seed=21),
    "lasso-genes": lambda: w.few_signals(200, 10_000, seed=22),
    "lasso-weak": lambda: w.tf_idf(15_000, 30_000, 2, seed=23),
    "multi-weak": lambda: w.tf_idf(10_000, 30_000, 10, seed=24),
    "probe-weak": lambda: _unit_length(*w.embeddings(10_000, 256, 50, seed=25)),
    "script-small": lambda: w.dense(1_000, 20, 0.5),
    "script-tall": lambda: w.dense(1_000_000, 20, 0.5),
}
MILLIONS_OF_ROWS = {"stream": 20, "stream-tenth": 2}


@dataclass
class Problem:
    """A data set and the penalty to fit it with, on scikit-learn's scale."""

    name: str
    C: float = 1.0
    lasso: bool = False

    @property
    def folder(self) -> Path:
        return CACHE / ("tables" if self.name in FRAMES else "data") / self.name

    @cached_property
    def formula(self) -> str:
        return (self.folder / "formula.txt").read_text()

    @cached_property
    def options(self) -> dict:
        return json.loads((self.folder / "options.json").read_text())

    @cached_property
    def X(self):
        sparse = self.folder / "X.npz"
        return sp.load_npz(sparse) if sparse.exists() else np.load(self.folder / "X.npy")

    @cached_property
    def y(self):
        return np.load(self.folder / "y.npy")

    @cached_property
    def frame(self):
        import pandas as pd

        return pd.read_csv(self.folder / "table.csv")

    @cached_property
    def alphas(self):
        return w.path_alphas(self.X, self.y)

    @cached_property
    def clusters(self):
        return np.random.default_rng(1).integers(1_000, size=len(self.y))

    def make(self) -> None:
        draft = self.folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        if self.name in MILLIONS_OF_ROWS:
            _parquet(draft, MILLIONS_OF_ROWS[self.name])
        elif self.name in FRAMES:
            frame, formula, options = FRAMES[self.name]()
            frame.to_csv(draft / "table.csv", index=False)
            (draft / "formula.txt").write_text(formula)
            (draft / "options.json").write_text(json.dumps(options))
        else:
            X, y = ARRAYS[self.name]()
            np.save(draft / "y.npy", y)
            if sp.issparse(X):
                sp.save_npz(draft / "X.npz", X, compressed=False)
            else:
                np.save(draft / "X.npy", X)
        draft.rename(self.folder)
