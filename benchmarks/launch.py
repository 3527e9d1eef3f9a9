"""What contenders start for themselves: whole commands and a Dask cluster."""

import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

LOGITKIT = Path(sys.executable).with_name("logitkit")


def command(*arguments, **options):
    """A call that runs a whole process."""
    return partial(subprocess.run, arguments, check=True, stdout=subprocess.DEVNULL, **options)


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
