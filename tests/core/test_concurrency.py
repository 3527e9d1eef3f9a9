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
from threadpoolctl import threadpool_limits

import logitkit as lk
from logitkit.data import threads
from logitkit.data.source import MemorySource
from logitkit.kernels import budget, jit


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


def test_many_threads_at_once_give_the_same_bits():
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(table, range(16))) == {table()}


def run(program, **variables):
    command = [sys.executable, "-c", program]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
    assert result.returncode == 0, result.stderr
    return result


def test_blas_is_left_as_found_when_the_first_thread_in_is_not_the_last_out():
    program = """
from concurrent.futures import ThreadPoolExecutor
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits
from logitkit.data.threads import borrowed_cores
def limits(): return {library["num_threads"] for library in threadpool_info()}
with ThreadPoolExecutor(1) as setter:
    setter.submit(threadpool_limits, 3).result()
threads = [(ThreadPoolExecutor(1), borrowed_cores()) for _ in range(2)]
for thread, loan in threads:
    thread.submit(loan.__enter__).result()
for thread, loan in threads:
    assert thread.submit(limits).result() == {1}
    thread.submit(loan.__exit__, None, None, None).result()
assert limits() == {3}
with threadpool_limits(2):
    assert limits() == {2}
"""
    run(program)


def test_a_blas_with_a_limit_for_each_thread_is_left_as_found_on_each(monkeypatch):
    class Library(threading.local):
        limit = 4

        def get_num_threads(self):
            return self.limit

        def set_num_threads(self, limit):
            self.limit = limit

    library, together = Library(), threading.Barrier(3)
    monkeypatch.setattr(threads, "_blas_libraries", lambda: ([], [library]))
    monkeypatch.setattr(threads, "_shared", threads._Shared())

    def work(_):
        with threads.borrowed_cores():
            together.wait(60)
            during = library.limit
        return during, library.limit

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(work, range(3))) == {(1, 4)}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_after_the_pool_has_run():
    expected = table()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(table).get(120) == expected


def test_under_joblib():
    X = np.random.default_rng(0).standard_normal((150_000, 12))

    def compiled_fit():
        budget.use_compiled()  # a new worker would start uncompiled
        return lk.fit_arrays(X, X[:, 0] + X[::-1, 1] > 0)

    (remote,) = joblib.Parallel(2)([joblib.delayed(compiled_fit)()])
    assert remote.coef.equals(compiled_fit().coef)


@pytest.mark.parametrize(
    "by", ["threadpoolctl", "LOGITKIT_NUM_THREADS", "OMP_NUM_THREADS", "quota"]
)
def test_a_limit_of_one_thread_is_obeyed(by, monkeypatch):
    monkeypatch.setenv(by, "1")
    if by == "quota":
        monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
        monkeypatch.setattr(threads, "usable_cores", threads.usable_cores.__wrapped__)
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


ONE_KERNEL = """
import numpy as np
from logitkit.kernels import budget, link
budget.use_compiled()
def call():
    out = np.empty(1)
    link.sigmoid(np.zeros(1), out)
    assert out[0] == 0.5
"""


def test_kernels_run_where_no_cache_can_be_written():
    program = """
import numba.core.caching as caching
def refuse(self): raise PermissionError
caching._CacheLocator.ensure_cache_path = refuse
call()
"""
    assert "NUMBA_CACHE_DIR" in run(ONE_KERNEL + program).stderr


def test_workers_that_start_together_compile_once(tmp_path):
    program = ONE_KERNEL + "call()\nprint(len(link.sigmoid._compiled.stats.cache_hits))"
    with ThreadPoolExecutor(3) as pool:
        runs = pool.map(lambda _: run(program, NUMBA_CACHE_DIR=str(tmp_path)), range(3))
    assert sorted(int(each.stdout) for each in runs) == [0, 1, 1]


def test_a_damaged_cache_heals(tmp_path):
    program = """
import os, pathlib
def loads_from_cache():
    link.sigmoid._compiled = None
    call()
    return bool(link.sigmoid._compiled.stats.cache_hits)
call()
for pattern, kept in [("*.nbi", 0), ("*.nbi", 60), ("*.nbc", 200)]:
    (file,) = pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).rglob(pattern)
    os.truncate(file, kept)
    assert not loads_from_cache()
    assert loads_from_cache()
(index,) = file.parent.glob("*.nbi")
index.unlink()
index.mkdir()  # which not even root can read or replace
assert not loads_from_cache()
"""
    run(ONE_KERNEL + program, NUMBA_CACHE_DIR=str(tmp_path))


def test_a_fit_with_compilation_switched_off():
    program = """
import logitkit as lk
print(lk.fit("disease ~ age + sex", lk.example("heart")).coef["age"])
"""
    expected = lk.fit("disease ~ age + sex", lk.example("heart")).coef["age"]
    assert float(run(program, NUMBA_DISABLE_JIT="1").stdout) == pytest.approx(expected, 1e-10)


def test_the_cache_notices_an_edit_to_whatever_a_kernel_imports(tmp_path):
    (tmp_path / "outer.py").write_text("from logitkit.kernels.middle import f")
    (tmp_path / "middle.py").write_text("from logitkit.kernels import outer, inner")
    digests = set()
    for source in ("LANES = 4", "LANES = 8"):
        (tmp_path / "inner.py").write_text(source)
        digests.add(jit._source_digest.__wrapped__(tmp_path / "outer.py"))
    assert len(digests) == 2
