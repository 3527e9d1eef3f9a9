"""One formula gives one model, wherever its rows are."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import logitkit as lk
from logitkit.tables.table import open_table

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.Notice")

N = 3000
EVERY_KIND = "y ~ x + whole + flag + day + colour + C(grade) + x:flag + log(size)"
CASES = {
    "every kind of column": (EVERY_KIND, {}),
    "splines and centres": ("y ~ bs(x, df=5) + cr(size, df=3) + scale(whole) + poly(z, 2)", {}),
    "weights and offset": ("y ~ x + colour", {"weights": "w", "offset": "log(size)"}),
    "trials": ("hits ~ x + colour", {"trials": "tries"}),
    "multinomial": ("kind ~ x + flag", {"multinomial": True}),
    "robust errors": ("y ~ x + C(grade)", {"cov": "hc3"}),
    "clustered errors": ("y ~ x + C(grade)", {"cluster": "site"}),
    "sampling weights": ("y ~ x + flag", {"sampling_weights": "size"}),
    "dependent columns": ("y ~ x + z + I(x - 2 * z) + flag", {}),
    "separation shrunk": ("y ~ x + late", {}),
    "separation's limit": ("y ~ x + late", {"separation": "limit"}),
    "firth": ("y ~ x + flag", {"firth": True}),
    "ridge": ("y ~ x + z + colour", {"alpha": 0.05}),
    "lasso": ("y ~ x + z + colour + late", {"alpha": 0.01, "l1_ratio": 1}),
}


@pytest.fixture(scope="module")
def table():
    """Sorted by outcome, with gaps, and with a level that only the last row has."""
    rng = np.random.default_rng(0)
    x, z, tries = rng.normal(size=N), rng.normal(size=N), rng.integers(1, 9, N)
    p = 1 / (1 + np.exp(-x + 0.3 * z))
    frame = pd.DataFrame({
        "y": np.where(rng.random(N) < p, "yes", "no"), "x": x, "z": z,
        "whole": rng.integers(0, 50, N), "flag": rng.random(N) < 0.4,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D"),
        "colour": rng.choice(["red", "green", "None"], N), "grade": rng.integers(1, 4, N),
        "size": rng.uniform(0.5, 4, N), "w": rng.integers(0, 4, N), "tries": tries,
        "hits": rng.binomial(tries, p), "site": [f"s{i}" for i in rng.integers(0, 40, N)],
        "kind": np.array(list("abc"))[np.digitize(x + rng.logistic(size=N), [-1, 1])],
        "late": rng.choice(["early", "middle"], N),
    }).sort_values("y", kind="stable", ignore_index=True)  # fmt: skip
    frame.loc[::97, "x"] = np.nan
    frame.loc[5::211, "colour"] = None
    frame.loc[N - 1, "late"] = "last"
    return frame


@pytest.fixture(scope="module")
def sources(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    table.to_csv(folder / "rows.csv", index=False)
    (folder / "parts").mkdir()
    for i in range(3):
        table[i * N // 3 : (i + 1) * N // 3].to_parquet(folder / f"parts/{i}.parquet", index=False)
    return {
        "csv": folder / "rows.csv",
        "parquet": folder / "parts",
        "dask": dd.from_pandas(table, 3),
    }


def assert_same(model, expected):
    pd.testing.assert_frame_equal(model.table(), expected.table(), rtol=1e-6, atol=1e-7)
    assert model.stats.loglik == pytest.approx(expected.stats.loglik, rel=1e-8)
    for name in ("nobs", "rows_used", "rows_dropped", "missing", "rank", "class_counts"):
        assert getattr(model.stats, name) == pytest.approx(getattr(expected.stats, name)), name
    assert model.separation == expected.separation


@pytest.mark.parametrize("case", CASES)
def test_every_source_gives_the_model_from_memory(table, sources, case):
    formula, options = CASES[case]
    expected = lk.fit(formula, table, **options)
    assert (expected.separation is not None) == case.startswith("separation")
    for name, data in sources.items():
        model = lk.fit(formula, data, memory_limit="100kB", **options)
        assert not model.training().rows.blocks.in_memory, name
        assert_same(model, expected)


def test_every_source_is_scored_and_evaluated_alike(table, sources):
    model = lk.fit(EVERY_KIND, table)
    expected, scores = model.probability(table), model.evaluate(table)
    for data in sources.values():
        streamed = (
            data if isinstance(data, dd.DataFrame) else open_table(data, memory_limit="100kB")
        )
        np.testing.assert_allclose(np.asarray(model.probability(streamed)), expected, rtol=1e-12)
        found = model.evaluate(streamed)
        assert found.log_loss == pytest.approx(scores.log_loss, rel=1e-12)
        assert found.auc == pytest.approx(scores.auc, abs=1e-12 + found.auc_error)


ARRAY_CASES = {
    "plain": ("y", {}, {}),
    "weights and offset": ("y", {"weights": "w", "offset": "z"}, {}),
    "trials": ("hits", {"trials": "tries"}, {}),
    "clusters": ("flag", {"cluster": "site"}, {}),
    "multinomial": ("kind", {}, {"multinomial": True}),
    "one class against the rest": ("kind", {}, {"positive": "b"}),
    "elastic net": ("y", {}, {"alpha": 0.01, "l1_ratio": 0.5}),
}


@pytest.mark.parametrize("case", ARRAY_CASES)
def test_dask_arrays_give_the_model_from_numpy(table, case):
    outcome, roles, options = ARRAY_CASES[case]
    X, y = table[["x", "size", "whole"]].to_numpy(), table[outcome].to_numpy()
    y = y.astype(str) if y.dtype == object else y
    options = options | {role: table[name].to_numpy() for role, name in roles.items()}
    chunked = da.from_array(X, ((1000, 0, 1500, 500), 2))
    model = lk.fit_arrays(chunked, da.from_array(y, 700), **options)
    assert_same(model, lk.fit_arrays(X, y, **options))


def test_dask_arrays_of_other_forms(table):
    rows = table.dropna()
    X, y = rows[["x", "whole"]], rows["y"]
    expected, frame = lk.fit_arrays(X, y), dd.from_pandas(rows, 3)
    assert_same(lk.fit_arrays(frame[["x", "whole"]], frame["y"]), expected)
    sparse = da.from_array(X.to_numpy(), (1000, -1)).map_blocks(scipy.sparse.csr_matrix)
    np.testing.assert_allclose(lk.fit_arrays(sparse, y).coef, expected.coef, rtol=1e-7)
    whole = lk.fit_arrays(da.from_array(rows["whole"].to_numpy(), 1000), y)
    assert_same(whole, lk.fit_arrays(rows["whole"].to_numpy(), y))


def test_a_bad_value_in_a_dask_array_is_named_by_its_row():
    X, y, bad = np.arange(100.0)[:, None], np.arange(100) % 2, np.ones(100)
    bad[73] = -np.inf
    chunked = da.from_array(X, 30)
    for arguments, options in [
        ((chunked, y), {"weights": bad}),
        ((chunked, y), {"offset": bad}),
        ((chunked, y), {"trials": bad}),
        ((chunked, y * bad), {}),
        ((da.from_array(bad, 30), y), {}),
    ]:
        with pytest.raises(lk.DataError, match="row 74"):
            lk.fit_arrays(*arguments, **options)
    with pytest.raises(lk.OutcomeError, match="only one value"):
        lk.fit_arrays(chunked, np.ones(100))


def test_dask_is_scored_lazily(table):
    computed = []

    def spy(part):
        computed.append(len(part))
        return part

    X = table[["x", "z"]].to_numpy()
    arrays = lk.fit_arrays(X, table["kind"], multinomial=True)
    formula = lk.fit("y ~ x + colour", table)
    chunked = da.from_array(X, (1000, -1)).map_blocks(spy, meta=X[:0])
    frame = dd.from_pandas(table, 3)
    frame = frame.map_partitions(spy, meta=frame._meta)
    lazy = [arrays.probability(chunked), arrays.predict(chunked)]
    lazy += [formula.probability(frame), formula.predict(frame)]
    assert not computed
    np.testing.assert_allclose(lazy[0].compute(), arrays.probability(X), rtol=1e-13)
    np.testing.assert_allclose(lazy[2].compute(), formula.probability(table), rtol=1e-13)
    assert list(lazy[1].compute()) == list(arrays.predict(X))
    assert list(lazy[3].compute()) == list(formula.predict(table))
