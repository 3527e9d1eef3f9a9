"""A real cluster: two worker processes on loopback."""

import json
import logging
import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import logitkit as lk
from logitkit.cli import main
from logitkit.data.dask_source import DaskSource

FORMULA = "y ~ a + b + c + group"


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster) as connected,
    ):  # fmt: skip
        yield connected


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(1), 200_000
    frame = pd.DataFrame(rng.normal(size=(n, 3)) * [1, 100, 1e-3], columns=list("abc"))
    frame["group"], frame["site"] = rng.choice(list("pqrs"), n), rng.integers(0, 50, n)
    return frame.assign(y=(frame.a + (frame.group == "q") - 1 > rng.logistic(size=n)).astype(int))


def assert_same(model, expected):
    found, wanted = model.table(), expected.table()
    assert (abs(found.coef - wanted.coef) < 1e-6 * wanted.se).all()
    np.testing.assert_allclose(found.se, wanted.se, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}], ids=["plain", "clustered"])
def test_a_frame_is_fitted_in_few_rounds(client, table, options):
    model = lk.fit(FORMULA, dd.from_pandas(table, 4), **options)
    assert model.training().rows.blocks.rounds < 10
    assert_same(model, lk.fit(FORMULA, table, **options))


def test_arrays_are_fitted_in_few_rounds_and_stay_on_the_workers(client, table, monkeypatch):
    X, y = table[["a", "b", "c"]].to_numpy(), table.y.to_numpy()
    monkeypatch.delattr(DaskSource, "__iter__")  # the only way to fetch a part
    model = lk.fit_arrays(da.from_array(X, (50_000, 3)), da.from_array(y, 50_000))
    assert model.training().rows.blocks.rounds < 10
    assert_same(model, lk.fit_arrays(X, y))


def test_the_command_line_uses_the_scheduler(client, table, tmp_path, capsys):
    path = tmp_path / "rows.csv"
    table[:20_000].to_csv(path, index=False)

    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    before = tasks_run()
    assert main(["fit", str(path), FORMULA, "--json", "--scheduler", client.scheduler.address]) == 0
    assert tasks_run() > before
    found = json.loads(capsys.readouterr().out)["coefficients"]
    expected = lk.fit(FORMULA, table[:20_000]).coef.to_dict()
    assert {term: row["coef"] for term, row in found.items()} == pytest.approx(expected, rel=1e-6)


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, table, monkeypatch):
    victim = min(client.run(os.getpid).values())
    reduce, killed = DaskSource.reduce, []

    def reduce_with_a_death(source, function, combine):
        if source.rounds == 4:
            os.kill(victim, signal.SIGKILL)
            killed.append(victim)
        return reduce(source, function, combine)

    frame = dd.from_pandas(table, 4)
    expected = lk.fit(FORMULA, frame)
    monkeypatch.setattr(DaskSource, "reduce", reduce_with_a_death)
    model = lk.fit(FORMULA, frame)
    assert killed
    pd.testing.assert_frame_equal(model.table(), expected.table(), check_exact=True)
