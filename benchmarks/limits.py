"""Figures that are held to a fixed limit and not to a peer."""

import os
import resource
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from importlib.resources import files
from time import perf_counter
from typing import NamedTuple

import numpy as np

from .launch import LOGITKIT, command
from .timing import once, warm_median

MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    limit: float | None = None


def memory(problem):
    import psutil

    import logitkit as lk

    X, y = problem.X, problem.y
    for _ in range(2):  # a repeated fit loads the kernels, which are no cost of the data
        lk.fit_arrays(X[:100_000], y[:100_000])
    before = psutil.Process().memory_info().rss
    lk.fit_arrays(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_BYTES
    return [Figure("extra peak memory", 100 * (peak - before) / X.nbytes, "% of X", 25)]


def serve(problem):
    import pandas as pd

    import logitkit as lk

    # The intercept, 15 numbers and a five-level factor make 20 terms.
    frame = pd.DataFrame(problem.X[:, :15]).add_prefix("x")
    frame["group"] = np.resize(list("abcde"), len(frame))
    model = lk.fit("y ~ .", frame.assign(y=problem.y))
    seconds, _ = warm_median(partial(model.probability, frame.head(1).to_dict("records")[0]))
    return [Figure("one row as a dict, 20 terms", seconds * 1e6, "µs", 50)]


def sql(problem):
    import duckdb

    import logitkit as lk

    model = lk.fit(problem.formula, problem.frame, **problem.options)
    query = f"SELECT {model.to_sql('duckdb')} AS p FROM applicants"
    database = duckdb.connect()
    database.from_df(problem.frame).create("applicants")
    seconds, answer = warm_median(lambda: database.execute(query).fetchnumpy())
    # A query with a join may give its rows in any order.
    expected = np.sort(model.probability(problem.frame))
    if not np.allclose(np.sort(answer["p"]), expected, rtol=0, atol=1e-10):
        raise ValueError("DuckDB's probabilities differ from Python's")
    return [Figure("200,000 rows of a 2,600-level model in DuckDB", seconds, "s", 2)]


def _peak_allocated(call) -> int:
    """Bytes from Python, NumPy and numba. Resident size would hide what reuses freed memory."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def growth(problem):
    """Time and memory on a tenth of the groups (or of the rows, if it has none) and on all."""
    import logitkit as lk

    def table(frame):
        return lk.fit(problem.formula, frame, **problem.options).table()

    whole = problem.frame
    tenth = whole[whole.get("g", whole.index) % 10 == 0]
    figures, peaks = [], []
    for frame in (tenth, whole):
        call = partial(table, frame)
        call()  # loading the kernels is no cost of the data
        peaks.append(_peak_allocated(call))
        figures += [
            Figure(f"time, {len(frame):,} rows", once(call)[0], "s"),
            Figure(f"extra peak memory, {len(frame):,} rows", peaks[-1] / 1e6, "MB"),
        ]
    growth_per_row = (peaks[1] / len(whole)) / (peaks[0] / len(tenth))
    return [*figures, Figure("memory a row, the larger over the smaller", growth_per_row, "×", 1.2)]


def _seconds_and_peak(*arguments):
    start = perf_counter()
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"status {os.waitstatus_to_exitcode(status)} from logitkit fit")
    return perf_counter() - start, usage.ru_maxrss * MAXRSS_BYTES


def stream(problem):
    fit = (LOGITKIT, "fit", problem.folder / "table.parquet", "--target", "y", "--memory-limit")
    _seconds_and_peak(*fit, "1GB")  # fills the page cache and numba's
    streamed, peak = _seconds_and_peak(*fit, "1GB")
    in_memory, _ = _seconds_and_peak(*fit, "1000GB")
    return [
        Figure("peak memory with `--memory-limit 1GB`", peak / 1e6, "MB", 1000),
        Figure("time with the limit", streamed, "s"),
        Figure("time in memory", in_memory, "s"),
        Figure("the first over the second", streamed / in_memory, "×", 3),
    ]


def _cold_and_warm(what, arguments, limit=None):
    with tempfile.TemporaryDirectory() as empty:
        call = command(*arguments, env=os.environ | {"NUMBA_CACHE_DIR": empty})
        return [
            Figure(f"{what}, nothing compiled", once(call)[0], "s", limit),
            Figure(f"{what}, in the next process", once(call)[0], "s"),
        ]


def first_call(problem):
    demo = [LOGITKIT, "fit", files("logitkit") / "examples/heart.csv", "disease ~ age + sex"]
    script = "import sys, numpy, logitkit; logitkit.fit_arrays(*map(numpy.load, sys.argv[1:]))"
    large = [sys.executable, "-c", script, problem.folder / "X.npy", problem.folder / "y.npy"]
    return _cold_and_warm("the demo", demo, 10) + _cold_and_warm(
        "loading and fitting `tall`", large
    )
