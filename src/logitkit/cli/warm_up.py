"""`logitkit compile`: run a job of every kind, so that its kernels are in the cache."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import logitkit as lk
from logitkit import lazy
from logitkit.feedback import progress
from logitkit.kernels import budget


def compile_kernels(arguments: Namespace) -> None:
    budget.use_compiled()
    jobs = list(_jobs())
    with warnings.catch_warnings(action="ignore"), progress("Compiling", len(jobs)) as advance:
        for job in jobs:
            job()
            advance(1)


def _jobs() -> Iterator[Callable[[], Any]]:
    """Some are large, since the solver chooses its method by the size."""
    rng = np.random.default_rng(0)

    def classes(X: Any, count: int) -> Any:
        scores = X @ rng.normal(size=(X.shape[1], count)) + rng.gumbel(size=(X.shape[0], count))
        return scores.argmax(axis=1)

    def estimate(X: Any, y: Any, **parameters: Any) -> None:
        lk.LogisticRegression(**parameters).fit(X, y).predict_proba(X)

    for dtype in (np.float64, np.float32):
        tall, wide = rng.normal(size=(60_000, 30)) / 4, rng.normal(size=(1_000, 1_500)) / 20
        one_hot = np.eye(200)[rng.integers(0, 200, 20_000)]
        text = lazy.sparse.random_array((5_000, 20_000), density=2e-3, format="csr", rng=rng)
        yield partial(lk.path, wide.astype(dtype), classes(wide, 2), np.geomspace(0.05, 0.03, 4))
        unsorted = text[:, rng.permutation(text.shape[1])]
        yield partial(estimate, unsorted, classes(unsorted, 2))
        for X in (tall, wide, one_hot, text):
            for count, l1_ratio in ((2, 0), (2, 1), (4, 0), (4, 1)):
                yield partial(estimate, X.astype(dtype), classes(X, count), l1_ratio=l1_ratio)

        X, y = tall[:2_000, :3].astype(dtype), classes(tall[:2_000], 2)
        table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
            y=y, grade=classes(X, 4), kind=rng.choice(["p", "q", "r"], len(y)),
            pair=np.arange(len(y)) // 4, site=np.arange(len(y)) % 40,
        )  # fmt: skip
        yield partial(lk.fit_arrays, X, table["grade"], ordinal=True)
        yield partial(lk.fit_arrays, X, y, cluster=table["site"])
        yield partial(lk.fit, "y ~ a + kind", table, matched="pair")
        yield partial(_study, "y ~ a + kind", table, cluster="site")
        yield partial(_study, "grade ~ a + kind", table, multinomial=True)
        yield partial(_study, "grade ~ a + kind", table, ordinal=True)
        for random in ("(1 | site)", "(1 | ward/pair)"):
            yield partial(_mixed, f"y ~ a + {random}", table.assign(ward=np.arange(len(y)) // 8))


def _mixed(formula: str, table: pd.DataFrame) -> None:
    lk.fit(formula, table).margins()


def _study(formula: str, table: pd.DataFrame, **options: Any) -> None:
    model = lk.fit(formula, table, **options)
    for method in (model.anova, model.margins, model.evaluate, partial(model.interval, table)):
        method()
