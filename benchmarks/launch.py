"""What contenders start for themselves: whole commands, R and a Dask cluster."""

import os
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

from .cache import CACHE
from .timing import SelfTimed

LOGITKIT = Path(sys.executable).with_name("logitkit")


def command(*arguments, **options):
    """A call that runs a whole process."""
    return partial(subprocess.run, arguments, check=True, stdout=subprocess.DEVNULL, **options)


_ESTIMATOR_SCRIPT = """
import sys, numpy
from {module} import LogisticRegression
X, y = map(numpy.load, sys.argv[1:])
print(LogisticRegression().fit(X, y).predict_proba(X[:5]))
"""


def estimator_script(problem, module, cold=False):
    """A new process that imports `module`'s estimator, fits and scores five rows."""
    text = _ESTIMATOR_SCRIPT.format(module=module)
    run = command(sys.executable, "-c", text, problem.folder / "X.npy", problem.folder / "y.npy")

    def run_cold():
        with tempfile.TemporaryDirectory() as empty:
            run(env=os.environ | {"NUMBA_CACHE_DIR": empty})

    return run_cold if cold else run


def in_r(problem, setup, call):
    """A call that R runs and times. R holds the table between calls, and ends with this process."""
    program = [CACHE / "envs/r/bin/Rscript", "--vanilla", Path(__file__).with_name("peer.R")]
    arguments = [problem.folder / "table.csv", problem.formula, setup, call]
    r = subprocess.Popen(
        program + arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )

    def reply():
        if not (line := r.stdout.readline()):
            raise RuntimeError("R stopped")
        return line

    def run():
        print(file=r.stdin, flush=True)
        return SelfTimed(float(reply()))

    reply()  # R has loaded the table, which must not count against the time cap
    return run


@cache
def _client(threads):
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=threads, host="127.0.0.1", dashboard_address=None
    )
    return Client(cluster)


def on_cluster(problem):
    """X and y, resident on two worker processes on loopback that end with this process."""
    import dask.array as da
    from distributed import wait

    threads = max(1, os.cpu_count() // 2)
    client = _client(threads)
    rows = -(-len(problem.y) // (4 * threads))
    arrays = [da.from_array(problem.X, (rows, -1)), da.from_array(problem.y, rows)]
    resident = client.persist(arrays)
    wait(resident)
    client.rebalance()
    return resident
