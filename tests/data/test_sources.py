"""One contract for parts in memory, on disk and on Dask."""

import errno
import io
import os
import signal
import tempfile

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

from logitkit.data.block import Block
from logitkit.data.dask_source import DaskSource, from_arrays
from logitkit.data.disk import DiskSource, Spool
from logitkit.data.source import MemorySource
from logitkit.errors import DataError, LogitkitError

PARTS = [np.arange(start, stop, dtype=float) for start, stop in [(0, 5), (5, 5), (5, 12), (12, 13)]]


def on_disk(parts):
    spool = Spool()
    return DiskSource(spool, [spool.put(part) for part in parts], 1 << 20)


def on_dask(parts):
    return DaskSource([dask.delayed(part) for part in parts])


@pytest.fixture(params=[MemorySource, on_disk, on_dask])
def source(request):
    return request.param(PARTS)


def test_results_come_in_order(source):
    assert source.map(len) == [5, 0, 7, 1]
    assert source.sum(lambda part: (part.sum(), len(part))) == (78, 13)
    assert source.reduce(lambda part: str(len(part)), lambda a, b: f"({a}{b})") == "(((50)7)1)"
    assert np.concatenate(list(source)).tolist() == list(range(13))


def test_stored_parts_are_made_once(source):
    noisy = source.derive(lambda part: part + 1).derive(lambda part: (part.sum(), os.urandom(8)))
    assert noisy.map(tuple) != noisy.map(tuple)
    stored = noisy.store()
    assert stored.map(tuple) == stored.map(tuple) == list(stored)
    assert stored.sum(lambda part: part[0]) == 91


def test_errors_keep_their_type(source):
    def refuse(part):
        raise DataError("no")

    with pytest.raises(DataError, match="no"):
        source.derive(refuse).store().map(len)


@pytest.mark.parametrize("order", "CF")
def test_blocks_come_back_from_disk_as_they_were(order):
    dense = np.arange(15, dtype=np.float32).reshape((5, 3), order=order)
    (block,) = on_disk([Block(dense, 4, y=np.arange(10.0)[::2])])
    assert np.array_equal(block.dense, dense) and block.y.tolist() == [0, 2, 4, 6, 8]
    assert block.dense.strides == dense.strides
    assert block.dense.flags.aligned and block.dense.flags.writeable


def test_the_spool_has_no_name(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    source = on_disk(PARTS)
    assert source.map(len) and not list(tmp_path.iterdir())


def test_a_full_disk_is_explained(monkeypatch, tmp_path):
    class Full(io.FileIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: Full(tmp_path / "f", "w+"))
    with pytest.raises(LogitkitError, match=r"No space left.*TMPDIR"):
        on_disk(PARTS)


def test_arrays_are_cut_at_the_same_rows():
    X = np.arange(40.0).reshape(10, 4)
    keep = da.from_array(np.arange(10) != 2, chunks=3)
    unknown = da.from_array(X, chunks=(3, 2))[keep]
    y = da.from_array(np.delete(X[:, 0], 2), chunks=4)
    source = from_arrays({"X": unknown, "y": y, "w": np.arange(9), "offset": None})
    for rows in source:
        assert np.array_equal(rows.arrays["X"], rows.arrays["y"][:, None] + np.arange(4))
        assert rows.arrays["w"][0] == rows.start and rows.arrays["offset"] is None
    assert source.map(lambda rows: rows.start) == [0, 2, 5, 8]
    assert source.rounds == 2 and np.isnan(unknown.shape[0])
    with pytest.raises(DataError, match="one value for each row"):
        from_arrays({"X": y, "y": np.zeros(3)})


def test_stored_parts_survive_a_killed_worker():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        source = from_arrays({"x": da.arange(1000.0, chunks=125)})
        stored = source.derive(lambda rows: (rows.arrays["x"], os.getpid())).store()
        makers = set(stored.map(lambda part: part[1]))
        assert makers <= set(client.run(os.getpid).values())
        os.kill(victim := makers.pop(), signal.SIGKILL)
        assert stored.sum(lambda part: part[0].sum()) == 499_500
        assert victim not in stored.map(lambda part: part[1])
