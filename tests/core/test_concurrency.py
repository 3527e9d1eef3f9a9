"""Threads, forks, limits and hostile installs change neither the answer nor the caller's data."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import logitkit as lk
from logitkit.data.source import MemorySource


def table(_=None):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((150_000, 12))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    X.flags.writeable = y.flags.writeable = False
    return lk.fit_arrays(X, y).table().to_numpy().tobytes()


def test_the_same_bits_at_any_thread_count():
    with threadpool_limits(1):
        alone = table()
    assert table() == alone


def test_many_threads_at_once_leave_blas_as_it_was():
    expected, before = table(), threadpool_info()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(table, range(16))) == {expected}
    assert threadpool_info() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_after_the_pool_has_run():
    expected = table()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(table).get(120) == expected


def test_under_joblib():
    X = np.random.default_rng(0).standard_normal((150_000, 12))
    job = joblib.delayed(lk.fit_arrays)(X, X[:, 0] + X[::-1, 1] > 0)
    (remote,) = joblib.Parallel(2)([job])
    assert remote.coef.equals(job[0](*job[1]).coef)


@pytest.mark.parametrize("by", ["threadpoolctl", "LOGITKIT_NUM_THREADS", "OMP_NUM_THREADS"])
def test_a_limit_of_one_thread_is_obeyed(by, monkeypatch):
    monkeypatch.setenv(by, "1")
    with threadpool_limits(1 if by == "threadpoolctl" else None):
        used = MemorySource(range(200)).map(lambda _: (os.sched_yield(), threading.get_ident())[1])
    assert set(used) == {threading.get_ident()}


def test_an_interrupt_stops_the_round():
    started = []

    def work(part):
        started.append(part)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        MemorySource(range(1000)).map(work)
    assert len(started) <= os.cpu_count()


def test_kernels_run_where_no_cache_can_be_written():
    program = """
import numba.core.caching as caching, numpy as np
from logitkit.kernels import link
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
out = np.empty(1)
link.sigmoid(np.zeros(1), out)
print(out[0])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout == "0.5\n"
    assert "compiling" in result.stderr
